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
from leastwise.formula.terms import Study
from leastwise.notes import Note, note
from leastwise.sources.table import Table, level_names

_LATE = 0.25  # of a step, past which a treatment within a period gets a note
_UNSEEN = -2  # in place of the code of first treatment, for a unit with no row; −1 is a missing value


@dataclass(frozen=True, eq=False)
class Cohorts:
    """The periods and the cohorts of a panel, each in order."""

    periods: Floats
    period_of_time: Integers  # for each label of the column of times
    firsts: Floats  # each cohort's first treated period; cohort 0 is the never treated, and has infinity
    cohort_of_unit: Integers  # for each label of the column of units
    names: list[str]  # of the cohorts, as the data label them
    notes: list[Note]


def _selected(selection: Selection, span: Span, known: RowCounts | None) -> tuple[RowCounts, Rows | None]:
    row_counts, rows = selection(span, known)
    return row_counts, rows if rows.size and not row_counts.faults else None


def selected_rows(table: Table, selection: Selection, executor: Executor) -> Passes[Rows]:
    """Return the passes over the selected rows, before there is a design."""
    return Passes(table, executor, partial(_selected, selection), 32)


def _is_never(study: Study, labels: pl.Series) -> Flags:
    """Flag the label of first treatment that `never` names."""
    if study.never is None:
        return np.zeros(len(labels), dtype=bool)
    code = str(study.never)
    number = pl.Series([code]).cast(pl.Float64, strict=False)[0]
    names = pl.Series(level_names(labels), dtype=pl.String)
    matches = names == code if number is None else names.cast(pl.Float64, strict=False) == number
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
        offsets = wall_clock(dates, clock.zone) - dates
        dates = dates - (wall_clock(dates - offsets, clock.zone) - (dates - offsets))
    ticks = ticks_of(dates, firsts.zone, tick)
    for days_to_monday in (1, 2) if tick == WEEKDAY else ():  # What begins on a weekend first shows on the Monday.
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
        if (varies := (first_codes[units] != firsts) | ((before != _UNSEEN) & (before != firsts))).any():
            name = quoted(level_names(labels, [int(units[varies.argmax()])])[0])
            raise LeastwiseError(
                f"{quoted(study.first_treated)} varies within the unit {name}. It must hold the first treated period "
                "in all of a unit's rows, and be missing for a unit that is never treated."
            )
        if dates:
            dates.add(units, times, first_ticks[firsts])
    return first_codes


class _Firsts(NamedTuple):
    """Each unit's first treatment."""

    periods: Floats  # infinity for never
    codes: Integers  # its label
    follows_a_row: bool  # whether some unit's comes after the date of the row that stands for its period


def _first_periods(study: Study, clock: Clock, times: Floats, passes: Passes[Rows]) -> _Firsts:
    """Place each unit's first treatment in a period."""
    firsts = _first_times(study, passes.table, clock)
    step = clock.calendar.step
    if step == ONE:
        codes = _survey_units(study, passes, None, firsts.times)
        return _Firsts(np.where(codes == _UNSEEN, np.inf, firsts.times[codes]), codes, False)
    first_ticks = _as_ticks(firsts, clock)
    dates = UnitDates.empty(clock, times, len(passes.table.schema.labels[study.panel]))
    codes = _survey_units(study, passes, dates, first_ticks)
    ticks = np.where(codes == _UNSEEN, np.inf, first_ticks[codes])
    openings = dates.openings()
    opens = ~dates.closes() & np.isfinite(ticks)
    if firsts.named and firsts.named.tick == step.tick and firsts.named.length >= step.length:
        # A period such as 2006q1 begins with the first row that is dated within it.
        ticks[opens] += (openings[opens] - ticks[opens]) % step.length
    own_ticks = dates.ticks[dates.nearest]
    periods = clock.calendar.period_holding(ticks, own_ticks, openings)
    row_ticks = own_ticks[opens] + (periods[opens] - clock.calendar.periods_of_ticks(own_ticks[opens])) * step.length
    return _Firsts(periods, codes, bool((ticks[opens] > row_ticks + _LATE * step.length).any()))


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
    unit_firsts, first_codes, follows_a_row = _first_periods(study, clock, times, passes)
    periods, earliest_times, period_of_time = np.unique(time_periods, return_index=True, return_inverse=True)
    both = np.r_[periods, unit_firsts]
    if (both != np.floor(both)).any() or np.isinf(periods).any():
        raise LeastwiseError(
            f"An event study counts whole periods, and {quoted(study.time)} or {quoted(study.first_treated)} has "
            "fractions. Say what they go up by, as in step=0.25."
        )
    if clock.calendar.step == ONE:
        refuse_packed(study.time, periods)
    is_treated = unit_firsts < np.inf
    firsts, members, places = np.unique(unit_firsts[is_treated], return_index=True, return_inverse=True)
    cohort_of_unit = np.zeros(len(unit_firsts), dtype=np.int32)
    cohort_of_unit[is_treated] = places + 1
    # A cohort is named after its period, or where the data lack that, after one of its units' dates.
    period_names = dict(zip(periods, level_names(time_labels, earliest_times), strict=True))
    dates = level_names(table.schema.labels[study.first_treated], first_codes[is_treated][members])
    names = ["never", *(period_names.get(first, date) for first, date in zip(firsts, dates, strict=True))]
    template = (
        "Some units are first treated well after the date of the row that stands for that period, so their event[0] is "
        "only partly treated. If a row describes its own date, give {column} that of the first row after treatment."
    )
    notes = [note("partly treated", template, column=quoted(study.first_treated))] if follows_a_row else []
    return Cohorts(periods, period_of_time.astype(np.int32), np.append(np.inf, firsts), cohort_of_unit, names, notes)
