"""An event study's periods, and the cohort of each unit: the period that holds its date of first treatment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.calendar import ONE, SECOND, WEEKDAY, ticks_of, wall_clock
from leastwise.design.clock import Clock, LabelTimes, label_times, on_a_weekend, refuse_packed
from leastwise.design.sample import Passes
from leastwise.design.selection import Census, Rows, Selection
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.terms import Study
from leastwise.sources.table import Table, level_names

_Remoteness = Callable[[Integers, Integers], Floats]  # from the codes of first treatment and of time
_UNSEEN = -2  # in place of the code of first treatment, for a unit with no row; −1 is a missing value


@dataclass(frozen=True, eq=False)
class Cohorts:
    """The periods and the cohorts of a panel, each in order."""

    periods: Floats
    period_of_time: Integers  # for each label of the column of times
    firsts: Floats  # each cohort's first treated period; cohort 0 is the never treated, and has infinity
    cohort_of_unit: Integers  # for each label of the column of units
    names: list[str]  # of the cohorts, as the data label them


class _Units(NamedTuple):
    """What the selected rows say of each unit."""

    first_codes: Integers  # its label of first treatment
    nearest_times: Integers  # the label of its time that is nearest to that, where the calendar needs one


def _selected(selection: Selection, span: Span, known: Census | None) -> tuple[Census, Rows | None]:
    census, rows = selection(span, known)
    return census, rows if rows.size and not census.faults else None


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


def _remoteness(first_ticks: Floats, ticks: Floats, closes: Flags, firsts: Integers, times: Integers) -> Floats:
    """Rank rows by how well their time places their unit's first treatment: the lowest is the best.

    A time that closes its period comes before any other, and then the nearer one. Of two as near, the earlier does.
    """
    away = ticks[times] - np.where(np.isfinite(first_ticks), first_ticks, 0.0)[firsts]
    distances: Floats = np.abs(away + 1e-3) + np.where(closes, 0.0, np.ptp(ticks) + 1)[times]
    return distances


def _survey_units(study: Study, passes: Passes[Rows], remoteness: _Remoteness | None) -> _Units:
    """Find each unit's label of first treatment, and refuse a unit that has two."""
    labels = passes.table.schema.labels[study.panel]
    first_codes = np.full(len(labels), _UNSEEN)
    least_remote = np.full(len(labels), np.inf)
    nearest_times = np.zeros(len(labels), dtype=np.int64)
    for units, times, firsts in passes.each(lambda rows: [rows.codes[name] for name in study.columns]):
        before = first_codes[units]
        first_codes[units] = firsts
        if (varies := (first_codes[units] != firsts) | ((before != _UNSEEN) & (before != firsts))).any():
            name = quoted(level_names(labels, [int(units[varies.argmax()])])[0])
            raise LeastwiseError(
                f"{quoted(study.first_treated)} varies within the unit {name}. It must hold the first treated period "
                "in all of a unit's rows, and be missing for a unit that is never treated."
            )
        if remoteness:
            distances = remoteness(firsts, times)
            np.minimum.at(least_remote, units, distances)
            is_nearest = distances == least_remote[units]
            nearest_times[units[is_nearest]] = times[is_nearest]
    return _Units(first_codes, nearest_times)


def _first_periods(study: Study, clock: Clock, times: Floats, passes: Passes[Rows]) -> tuple[Floats, Integers]:
    """Return each unit's first treated period, which is infinity for never, and its label of first treatment."""
    firsts = _first_times(study, passes.table, clock)
    if clock.calendar.step == ONE:
        codes = _survey_units(study, passes, None).first_codes
        periods = firsts.times[codes]
    else:
        first_ticks = _as_ticks(firsts, clock)
        ticks = clock.ticks(times)
        closes = clock.calendar.closing(times, clock.zone)
        codes, nearest = _survey_units(study, passes, partial(_remoteness, first_ticks, ticks, closes))
        periods = clock.calendar.period_holding(first_ticks[codes], ticks[nearest], closes[nearest])
    return np.where(codes == _UNSEEN, np.inf, periods), codes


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
    unit_firsts, first_codes = _first_periods(study, clock, times, passes)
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
    return Cohorts(periods, period_of_time.astype(np.int32), np.append(np.inf, firsts), cohort_of_unit, names)
