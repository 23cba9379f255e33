"""An event study's periods, and the cohort of each unit: the period that holds its date of first treatment."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.calendar.clock import Clock, LabelTimes, label_times, on_a_weekend, refuse_packed
from leastwise.design.calendar.openings import UnitDates
from leastwise.design.calendar.periods import ONE, SECOND, WEEKDAY, ticks_of, wall_clock
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts, Rows, Selection
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.study import Study
from leastwise.notes import Note, note
from leastwise.sources.table import Table, level_names

_LATE = 0.25  # of a step, past which a treatment within a period gets a note
_PASS_WIDTH = 32  # values for each row, which sets the length of a block
_UNSEEN = -2  # in place of the code of first treatment, for a unit with no row; −1 is a missing value


@dataclass(frozen=True, eq=False)
class Cohorts:
    """The periods and the cohorts of a panel, each in order."""

    periods: Floats
    period_of_time: Integers  # for each label of the column of times
    firsts: Floats  # each cohort's first treated period; cohort 0 is the never treated, and has infinity
    cohort_of_unit: Integers  # for each label of the column of units
    names: list[str]  # of the cohorts, as the data label them
    period_names: list[str]
    notes: list[Note]

    @property
    def has_several_dates(self) -> bool:
        """Whether units date some period differently."""
        return len(self.periods) < len(self.period_of_time)


def _selected(selection: Selection, span: Span, known: RowCounts | None) -> tuple[RowCounts, Rows | None]:
    """Return a span's row counts, and its selected rows unless it has none or some are at fault."""
    row_counts, rows = selection(span, known)
    if not rows.size or row_counts.faults:
        return row_counts, None
    return row_counts, rows


def selected_rows(table: Table, selection: Selection, executor: Executor) -> Passes[Rows]:
    """Return the passes over the selected rows, before there is a design."""
    return Passes(table, executor, partial(_selected, selection), _PASS_WIDTH)


def _is_never(study: Study, labels: pl.Series) -> Flags:
    """Flag the label of first treatment that `never` names."""
    if study.never is None:
        return np.zeros(len(labels), dtype=bool)
    code = str(study.never)
    number = pl.Series([code]).cast(pl.Float64, strict=False)[0]
    names = pl.Series(level_names(labels), dtype=pl.String)
    # A number matches however it is spelt, so 0 matches 0.0.
    matches = (names == code) if number is None else (names.cast(pl.Float64, strict=False) == number)
    if not matches.any():
        raise LeastwiseError(f"never is {quoted(code)}, but no row of {quoted(study.first_treated)} holds that.")
    return np.asarray(matches.fill_null(False).to_numpy())


def _first_times(study: Study, table: Table, clock: Clock) -> LabelTimes:
    """Read each label of first treatment as a time. Never is infinity, and a last entry stands for a blank."""
    column = study.first_treated
    labels = table.schema.labels[column]
    is_never = _is_never(study, labels)
    if is_never.all():
        raise LeastwiseError(f"No unit is treated: {quoted(column)} holds no period in any row.")
    try:
        treated = label_times(column, labels.filter(~is_never), table.schema.zones.get(column))
    except LeastwiseError as error:
        raise LeastwiseError(f"{error} If it marks the units that are never treated, name it with never=.") from None
    if treated.are_dates != clock.has_dates:
        raise LeastwiseError(f"{quoted(column)} must hold periods of the same kind as {quoted(study.time)}.")
    times = np.full(len(labels) + 1, np.inf)
    times[:-1][~is_never] = treated.times
    return treated._replace(times=times)


def _as_ticks(firsts: LabelTimes, clock: Clock) -> Floats:
    """Count the dates of first treatment in the calendar's ticks."""
    tick = clock.calendar.step.tick
    is_dated = np.isfinite(firsts.times)
    dates = firsts.times[is_dated]
    if tick == SECOND and clock.zone and not firsts.zone:  # A time with no zone is in that of the periods.
        # The zone's offset is that at the instant sought, which a first guess comes close enough to.
        guesses = dates - (wall_clock(dates, clock.zone) - dates)
        dates = dates - (wall_clock(guesses, clock.zone) - guesses)
    ticks = ticks_of(dates, firsts.zone, tick)
    if tick == WEEKDAY:  # What begins on a weekend first shows on the Monday.
        for days_to_monday in (1, 2):
            ticks = np.where(np.isnan(ticks), ticks_of(dates + days_to_monday, firsts.zone, tick), ticks)
    counted = firsts.times.copy()
    counted[is_dated] = ticks
    return counted


def _survey_units(study: Study, passes: Passes[Rows], dates: UnitDates | None, first_ticks: Floats) -> Integers:
    """Return each unit's label of first treatment, and refuse a unit that has two. `dates` takes in the rows."""
    labels = passes.table.schema.labels[study.panel]
    first_codes = np.full(len(labels), _UNSEEN)
    for units, times, firsts in passes.each(lambda rows: [rows.codes[name] for name in study.columns]):
        before = first_codes[units]
        first_codes[units] = firsts
        varies_within_block = first_codes[units] != firsts
        varies = varies_within_block | ((before != _UNSEEN) & (before != firsts))
        if varies.any():
            [label] = level_names(labels, [int(units[varies.argmax()])])
            name = quoted(label)
            raise LeastwiseError(
                f"{quoted(study.first_treated)} varies within the unit {name}. It must hold the first treated period "
                "in all of a unit's rows, and be missing for a unit that is never treated."
            )
        if dates:
            dates.add(units, times, first_ticks[firsts])
    return first_codes


class _FirstTreatments(NamedTuple):
    """When each unit is first treated."""

    periods: Floats  # for each unit, with infinity for never
    codes: Integers  # for each unit, its label in the column of first treatment
    is_partly_treated: bool  # whether some unit's comes well after the date of the row that stands for its period


def _place_first_treatments(study: Study, clock: Clock, times: Floats, passes: Passes[Rows]) -> _FirstTreatments:
    """Place each unit's first treatment in a period, given the time that each label of the times stands for."""
    firsts = _first_times(study, passes.table, clock)
    calendar = clock.calendar
    step = calendar.step
    if step == ONE:
        codes = _survey_units(study, passes, None, firsts.times)
        periods = np.where(codes == _UNSEEN, np.inf, firsts.times[codes])
        return _FirstTreatments(periods, codes, is_partly_treated=False)

    first_ticks = _as_ticks(firsts, clock)
    dates = UnitDates.empty(clock, times, len(passes.table.schema.labels[study.panel]))
    codes = _survey_units(study, passes, dates, first_ticks)
    # From here on, each array has an entry for each unit.
    ticks = np.where(codes == _UNSEEN, np.inf, first_ticks[codes])
    openings = dates.openings()
    opens = ~dates.closes() & np.isfinite(ticks)  # whether it is treated, and its rows open their periods
    spelt_step = firsts.period_step
    if spelt_step and spelt_step.tick == step.tick and spelt_step.length >= step.length:
        # A period such as 2006q1 begins with the first row that is dated within it.
        ticks[opens] += (openings[opens] - ticks[opens]) % step.length
    nearest_ticks = dates.ticks[dates.nearest]
    periods = calendar.period_holding(ticks, nearest_ticks, openings)

    # The row that stands for the first treated period is dated a whole number of steps from the nearest one.
    steps_from_nearest = periods[opens] - calendar.periods_of_ticks(nearest_ticks[opens])
    row_ticks = nearest_ticks[opens] + steps_from_nearest * step.length
    is_late = ticks[opens] > row_ticks + _LATE * step.length
    return _FirstTreatments(periods, codes, bool(is_late.any()))


def _refuse_uncounted(study: Study, clock: Clock, periods: Floats, first_periods: Floats) -> None:
    """Refuse periods whose differences would not be whole numbers of periods."""
    both = np.r_[periods, first_periods]
    if (both != np.floor(both)).any() or np.isinf(periods).any():
        raise LeastwiseError(
            f"An event study counts whole periods, and {quoted(study.time)} or {quoted(study.first_treated)} has "
            "fractions. Say what they go up by, as in step=0.25."
        )
    if clock.calendar.step == ONE:
        refuse_packed(study.time, periods)


def _partly_treated_note(study: Study) -> Note:
    template = (
        "Some units are first treated well after the date of the row that stands for that period, so their event[0] is "
        "only partly treated. If a row describes its own date, give {column} that of the first row after treatment."
    )
    return note("partly treated", template, column=quoted(study.first_treated))


def learn_cohorts(study: Study, clock: Clock, table: Table, selection: Selection, executor: Executor) -> Cohorts:
    """Place every time in a period, and every unit in a cohort."""
    time_labels = table.schema.labels[study.time]
    times = label_times(study.time, time_labels, clock.zone).times
    time_periods = clock.calendar.periods(times, clock.zone)
    if np.isnan(time_periods).any():
        raise on_a_weekend(study.time)

    # The first treated period comes along with each row, and drops it only if a blank is unknown.
    optional = selection.optional | ({study.first_treated} - set(selection.coded))
    coded = tuple(dict.fromkeys((*selection.coded, *study.columns)))
    passes = selected_rows(table, replace(selection, coded=coded, optional=optional), executor)
    treatments = _place_first_treatments(study, clock, times, passes)
    periods, time_of_period, period_of_time = np.unique(time_periods, return_index=True, return_inverse=True)
    _refuse_uncounted(study, clock, periods, treatments.periods)

    is_treated = treatments.periods < np.inf
    firsts, one_member, places = np.unique(treatments.periods[is_treated], return_index=True, return_inverse=True)
    cohort_of_unit = np.zeros(len(is_treated), dtype=np.int32)
    cohort_of_unit[is_treated] = places + 1

    # A cohort is named after its period, or where the data lack that, after one of its units' dates.
    period_names = dict(zip(periods, level_names(time_labels, time_of_period), strict=True))
    dates = level_names(table.schema.labels[study.first_treated], treatments.codes[is_treated][one_member])
    names = [period_names.get(first, date) for first, date in zip(firsts, dates, strict=True)]
    return Cohorts(
        periods=periods,
        period_of_time=period_of_time.astype(np.int32),
        firsts=np.append(np.inf, firsts),
        cohort_of_unit=cohort_of_unit,
        names=["never", *names],
        period_names=list(period_names.values()),
        notes=[_partly_treated_note(study)] if treatments.is_partly_treated else [],
    )
