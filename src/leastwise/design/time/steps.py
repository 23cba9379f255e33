"""Which calendar a table's times follow, judged from the gaps between each unit's own rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.calendar.clock import Clock
from leastwise.design.calendar.periods import (
    DAY,
    MONTH,
    NUMBER,
    ONE,
    PERIOD_STEPS,
    SECOND,
    SECONDS_IN_DAY,
    UNITS,
    WEEKDAY,
    Calendar,
    Step,
    ticks_of,
)
from leastwise.design.sample import MOST_ROWS
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Executor, Reduction, Span
from leastwise.sources.table import Table

_JUDGED_ROWS = 1 << 18  # So many show the step of any table, and memory then does not grow with the rows.
_JUDGED_UNITS = 1 << 12  # in their place, where the number of rows is not known beforehand
_WANDER = 0.2  # the share of a step by which a regular gap may be off, as those between first Fridays are
FEW_REPEATS = 0.2  # the share of gaps that may fall within a period, as where some firms change their year end
_BOUNDARIES_TRIED = 24  # of the places at which a period might begin
_DAYS_IN_MONTH = 365.25 / 12
_ALMOST_A_YEAR = 350  # days, from which on a gap is not tried as a step of so many days


@dataclass(frozen=True, eq=False)
class UnitTimes:
    """Some units' distinct times, each unit's together and in order."""

    times: Floats
    follows: Flags  # for each time but the first, whether it is of the same unit as the one before
    zone: str | None
    _ticks: dict[str, Floats] = field(default_factory=dict)

    @staticmethod
    def of_series(times: Floats, zone: str | None) -> "UnitTimes":
        """Return the history of one unit, given its distinct times in order."""
        return UnitTimes(times, np.ones(max(len(times) - 1, 0), dtype=bool), zone)

    @staticmethod
    def of(times: Floats, units: Integers, zone: str | None) -> "UnitTimes":
        """Return the unit_times of rows in any order. If no unit has two times, they are all taken as one series."""
        distinct_times, ranks = np.unique(times, return_inverse=True)
        # One number for each pair of unit and time sorts the rows by both, and shows the repeats.
        pairs = np.unique(units * np.int64(len(distinct_times)) + ranks)
        units, ranks = np.divmod(pairs, max(len(distinct_times), 1))
        follows = np.diff(units) == 0
        if follows.any():
            return UnitTimes(distinct_times[ranks], follows, zone)
        return UnitTimes.of_series(distinct_times, zone)

    def ticks(self, step: Step) -> Floats:
        """Count the times in the step's ticks."""
        if step.tick not in self._ticks:
            self._ticks[step.tick] = ticks_of(self.times, self.zone, step.tick)
        return self._ticks[step.tick]

    def gaps(self, step: Step) -> Floats:
        """Return the time from each row to its unit's next, in steps."""
        return np.diff(self.ticks(step))[self.follows] / step.length

    def moves(self, calendar: Calendar) -> Floats:
        """Return how many of the calendar's boundaries lie in each of those gaps."""
        return np.diff(calendar.periods_of_ticks(self.ticks(calendar.step)))[self.follows]


def _boundaries(unit_times: UnitTimes, step: Step) -> list[float]:
    """List the ticks at which a period might begin, the most natural first."""
    if step.length == 1 and step.tick != SECOND:
        return [0.0]
    ticks = unit_times.ticks(step)
    # A phase is a place within the step at which some row falls, and a width the empty stretch before it.
    phases = np.unique(np.round(ticks[np.isfinite(ticks)] % step.length, 9))
    widths = np.diff(phases, prepend=phases[-1:] - step.length)
    # Mondays and Fridays are of one week, so a weekend comes first unless rows are dated both Sunday and Monday.
    is_weekend = (np.arange(len(widths)) == 0) & (widths > 1) & (step == UNITS["week"])
    widest = np.lexsort((-widths, ~is_weekend))[:_BOUNDARIES_TRIED]
    # A boundary is safest in the middle of a stretch of the week or year in which no row falls.
    middles: list[float] = ((phases - widths / 2)[widest] % step.length).tolist()
    # Years that end in June and in December of 2005 are both called 2005, so the calendar's own boundary comes first.
    return [0.0, *sorted(middles)] if step.tick == MONTH or not middles else middles


def _align(unit_times: UnitTimes, step: Step) -> Calendar:
    """Return the calendar of this step whose boundary the units' dates least often wander across."""
    gaps = unit_times.gaps(step)
    whole_steps = np.round(gaps)
    is_regular = (np.abs(gaps - whole_steps) <= _WANDER) & (whole_steps > 0)
    best = Calendar(step)
    fewest_errors = np.inf
    for origin in _boundaries(unit_times, step):
        calendar = Calendar(step, origin)
        moves = unit_times.moves(calendar)
        # A regular gap must cross a boundary for each of its steps, and any other of over half a step at least one.
        is_miscounted = np.where(is_regular, moves != whole_steps, (moves == 0) & (gaps > 0.5))
        errors = int(is_miscounted.sum())
        if errors < fewest_errors:
            best = calendar
            fewest_errors = errors
        if not fewest_errors:
            break
    return best


def _multiples(unit_times: UnitTimes) -> Iterator[Step]:
    """Yield the steps of several units, such as 2 weeks, that the commonest gap suggests."""
    seconds, counts = np.unique(np.round(unit_times.gaps(UNITS["second"])), return_counts=True)
    commonest = float(seconds[counts.argmax()])
    days = round(commonest / SECONDS_IN_DAY)
    months = round(days / _DAYS_IN_MONTH)
    # Years count one by one however far apart the waves are, as they do when they are whole numbers.
    if months % 12:
        yield Step(MONTH, months)
    if 1 < days < _ALMOST_A_YEAR:
        yield Step(DAY, days)
    if 0 < commonest < 2 * SECONDS_IN_DAY:
        yield Step(SECOND, commonest)


def _candidates(unit_times: UnitTimes) -> Iterator[Step]:
    """Yield the steps to try. Of two that suit the times equally, the earlier is taken."""
    yield from UNITS.values()
    yield from _multiples(unit_times)


def _suits(step: Step, gaps: Floats, moves: Floats, regular_share: float) -> bool:
    """Say whether a step's periods fit the rows well enough to be taken.

    A named unit may put a few rows in the period of the one before, if most gaps are of one step. A multiple of a unit
    must account for every gap.
    """
    if step in UNITS.values():
        repeats_allowed = FEW_REPEATS if regular_share > 0.5 else 0.0
        return bool((moves == 0).mean() <= repeats_allowed)
    return bool((np.abs(gaps - moves) <= _WANDER).all() and moves.all())


def _judge_calendar(unit_times: UnitTimes) -> Calendar:
    """Return the calendar under which most rows come one regular step after their unit's last."""
    if not unit_times.follows.any():
        return Calendar(UNITS["day"])
    best = Calendar(UNITS["second"])
    best_share = -1.0
    for step in _candidates(unit_times):
        if step.tick == WEEKDAY and np.isnan(unit_times.ticks(step)).any():
            continue  # Some row falls on a weekend.
        gaps = unit_times.gaps(step)
        is_one_step = np.abs(gaps - 1) <= _WANDER
        is_too_long = (gaps < 1 - _WANDER).mean() > 0.5
        if is_too_long or is_one_step.mean() <= best_share:
            continue
        calendar = _align(unit_times, step)
        moves = unit_times.moves(calendar)
        regular_share = float((is_one_step & (moves == 1)).mean())
        if regular_share > best_share and _suits(step, gaps, moves, regular_share):
            best = calendar
            best_share = regular_share
        if best_share == 1:
            break
    return best


def _read_times(clock: Clock, span: Span) -> Floats:
    """Return the time of each of a span's rows, with NaN where it is missing."""
    read = clock.cells_in(span.partition)
    return clock.times(read(span.start, span.stop))


def _earliest(clock: Clock, span: Span) -> Floats:
    """Return a span's earliest distinct times."""
    times = _read_times(clock, span)
    return np.unique(times[np.isfinite(times)])[:_JUDGED_ROWS]


def _merge_earliest(left: Floats, right: Floats) -> Floats:
    """Return the earliest distinct times of both lists, each of which is in order."""
    if len(left) == _JUDGED_ROWS and (not len(right) or left[-1] <= right[0]):
        return left
    return np.union1d(left, right)[:_JUDGED_ROWS]


def earliest_times(table: Table, executor: Executor, clock: Clock) -> Floats:
    """Return the table's distinct times in order, or the earliest of them if they are very many."""
    times = executor.run(table, MOST_ROWS, Reduction(partial(_earliest, clock), _merge_earliest))
    return np.empty(0) if times is None else times


def _of_chosen_units(clock: Clock, panel: str, is_chosen: Flags, span: Span) -> list[tuple[Floats, Integers]]:
    """Return the times and the units of a span's rows, for the units that are to be judged."""
    units = span.partition.codes[panel](span.start, span.stop)
    times = _read_times(clock, span)
    kept = is_chosen.take(units) & np.isfinite(times)
    return [(times[kept], units[kept])]


def _gather_unit_times(table: Table, executor: Executor, clock: Clock, panel: str | None) -> UnitTimes:
    """Gather the times of every unit, or in a large panel those of a fixed sample of the units."""
    if panel is None:
        return UnitTimes.of_series(earliest_times(table, executor, clock), clock.zone)
    unit_count = len(table.schema.labels[panel])
    share = _JUDGED_ROWS / table.size if table.size else _JUDGED_UNITS / max(unit_count, 1)
    # Multiples of the golden ratio fall evenly, with no period that the units' order could share.
    draws = np.arange(unit_count) * (np.sqrt(5) - 1) / 2 % 1
    is_chosen = np.append(draws < share, False)  # The last entry serves a missing unit.
    parts = executor.run(table, MOST_ROWS, Reduction(partial(_of_chosen_units, clock, panel, is_chosen)))
    if not parts:
        return UnitTimes.of_series(np.empty(0), clock.zone)
    times = np.concatenate([times for times, _ in parts])
    units = np.concatenate([units for _, units in parts])
    return UnitTimes.of(times, units, clock.zone)


def _step_in_numbers(step: Step, table: Table, unit_times: UnitTimes, column: str) -> Step:
    """Return a step such as a year in the numbers of a column that counts years, or Stata's periods."""
    unit = PERIOD_STEPS.get(table.periods.get(column, ""))
    could_be_years = ((unit_times.times > 1000) & (unit_times.times < 3000)).all()
    if unit is None and could_be_years:
        unit = UNITS["year"]
    if unit is None or step.tick != unit.tick or step.length % unit.length:
        raise LeastwiseError(
            f"{quoted(column)} holds numbers and not dates, so step takes the number that they go up by, such as 1."
        )
    return Step(NUMBER, step.length / unit.length)


def learn_calendar(table: Table, executor: Executor, clock: Clock, panel: str | None, stated: Step | None) -> Clock:
    """Return the clock with the calendar that its times follow, at the step that the user stated if there is one."""
    if not clock.has_dates and stated in (None, ONE):
        return clock
    if clock.has_dates and stated and stated.tick == NUMBER:
        raise LeastwiseError(
            f"{quoted(clock.column)} holds dates, so step needs a unit, as in 'month', '2 weeks' or '5 years'."
        )
    unit_times = _gather_unit_times(table, executor, clock, panel)
    if stated is None:
        return replace(clock, calendar=_judge_calendar(unit_times))
    if not clock.has_dates and stated.tick != NUMBER:
        stated = _step_in_numbers(stated, table, unit_times, clock.column)
    return replace(clock, calendar=_align(unit_times, stated))
