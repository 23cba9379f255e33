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
_BOUNDARIES_TRIED = 24
_DAYS_IN_MONTH = 365.25 / 12


@dataclass(frozen=True, eq=False)
class Histories:
    """Some units' distinct times, each unit's together and in order."""

    times: Floats
    follows: Flags  # for each time but the first, whether it is of the same unit as the one before
    zone: str | None
    _ticks: dict[str, Floats] = field(default_factory=dict)

    @staticmethod
    def of(times: Floats, units: Integers, zone: str | None) -> "Histories":
        """Put rows in order. If no unit has two times, they are all taken as one series."""
        distinct, places = np.unique(times, return_inverse=True)
        units, places = np.divmod(np.unique(units * np.int64(len(distinct)) + places), max(len(distinct), 1))
        follows = np.diff(units) == 0
        if follows.any():
            return Histories(distinct[places], follows, zone)
        return Histories(distinct, np.ones(max(len(distinct) - 1, 0), dtype=bool), zone)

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


def _boundaries(histories: Histories, step: Step) -> list[float]:
    """List the ticks at which a period might begin, the most natural first."""
    if step.length == 1 and step.tick != SECOND:
        return [0.0]
    ticks = histories.ticks(step)
    phases = np.unique(np.round(ticks[np.isfinite(ticks)] % step.length, 9))
    # A boundary is safest in the middle of a stretch of the week or year in which no row falls.
    widths = np.diff(phases, prepend=phases[-1:] - step.length)
    # Mondays and Fridays are of one week, so a weekend comes first unless rows are dated both Sunday and Monday.
    is_weekend = (np.arange(len(widths)) == 0) & (widths > 1) & (step == UNITS["week"])
    widest = np.lexsort((-widths, ~is_weekend))[:_BOUNDARIES_TRIED]
    middles: list[float] = ((phases - widths / 2)[widest] % step.length).tolist()
    # Years that end in June and in December of 2005 are both called 2005, so the calendar's own boundary comes first.
    return [0.0, *sorted(middles)] if step.tick == MONTH or not middles else middles


def aligned(histories: Histories, step: Step) -> Calendar:
    """Return the calendar of this step whose boundary the units' dates least often wander across."""
    gaps = histories.gaps(step)
    whole = np.round(gaps)
    is_regular = (np.abs(gaps - whole) <= _WANDER) & (whole > 0)
    best, fewest = Calendar(step), np.inf
    for origin in _boundaries(histories, step):
        moves = histories.moves(Calendar(step, origin))
        miscounted = int(np.where(is_regular, moves != whole, (moves == 0) & (gaps > 0.5)).sum())
        if miscounted < fewest:
            best, fewest = Calendar(step, origin), miscounted
        if not fewest:
            break
    return best


def _multiples(histories: Histories) -> Iterator[Step]:
    """Yield the steps of several units, such as 2 weeks, that the commonest gap suggests."""
    seconds, counts = np.unique(np.round(histories.gaps(UNITS["second"])), return_counts=True)
    commonest = float(seconds[counts.argmax()])
    days = round(commonest / SECONDS_IN_DAY)
    # Years count one by one however far apart the waves are, as they do when they are whole numbers.
    if (months := round(days / _DAYS_IN_MONTH)) % 12:
        yield Step(MONTH, months)
    if 1 < days < 350:
        yield Step(DAY, days)
    if 0 < commonest < 2 * SECONDS_IN_DAY:
        yield Step(SECOND, commonest)


def _candidates(histories: Histories) -> Iterator[Step]:
    """Yield the steps to try. Of two that suit the times equally, the earlier is taken."""
    yield from UNITS.values()
    yield from _multiples(histories)


def judged(histories: Histories) -> Calendar:
    """Return the calendar under which most rows come one regular step after their unit's last."""
    if not histories.follows.any():
        return Calendar(UNITS["day"])
    best, most_followed = Calendar(UNITS["second"]), -1.0
    for step in _candidates(histories):
        if step.tick == WEEKDAY and np.isnan(histories.ticks(step)).any():
            continue
        gaps = histories.gaps(step)
        is_one_step = np.abs(gaps - 1) <= _WANDER
        if is_one_step.mean() <= most_followed or (gaps < 1 - _WANDER).mean() > 0.5:
            continue
        calendar = aligned(histories, step)
        moves = histories.moves(calendar)
        followed = float((is_one_step & (moves == 1)).mean())
        if step in UNITS.values():
            suits = (moves == 0).mean() <= (FEW_REPEATS if followed > 0.5 else 0.0)
        else:
            suits = (np.abs(gaps - moves) <= _WANDER).all() and moves.all()
        if suits and followed > most_followed:
            best, most_followed = calendar, followed
        if most_followed == 1:
            break
    return best


def _earliest(clock: Clock, span: Span) -> Floats:
    """Return a span's earliest distinct times."""
    times = clock.times(clock.cells_in(span.partition)(span.start, span.stop))
    return np.unique(times[np.isfinite(times)])[:_JUDGED_ROWS]


def _earlier(left: Floats, right: Floats) -> Floats:
    if len(left) == _JUDGED_ROWS and (not len(right) or left[-1] <= right[0]):
        return left
    return np.union1d(left, right)[:_JUDGED_ROWS]


def earliest_times(table: Table, executor: Executor, clock: Clock) -> Floats:
    """Return the table's distinct times in order, or the earliest of them if they are very many."""
    times = executor.run(table, MOST_ROWS, Reduction(partial(_earliest, clock), _earlier))
    return np.empty(0) if times is None else times


def _of_chosen_units(clock: Clock, panel: str, is_chosen: Flags, span: Span) -> list[tuple[Floats, Integers]]:
    """Return the times and the units of a span's rows, for the units that are to be judged."""
    units = span.partition.codes[panel](span.start, span.stop)
    times = clock.times(clock.cells_in(span.partition)(span.start, span.stop))
    kept = is_chosen.take(units) & np.isfinite(times)
    return [(times[kept], units[kept])]


def _histories(table: Table, executor: Executor, clock: Clock, panel: str | None) -> Histories:
    """Gather the times of every unit, or in a large panel those of a fixed sample of the units."""
    if panel is None:
        times = earliest_times(table, executor, clock)
        return Histories(times, np.ones(max(len(times) - 1, 0), dtype=bool), clock.zone)
    count = len(table.schema.labels[panel])
    share = _JUDGED_ROWS / table.size if table.size else _JUDGED_UNITS / max(count, 1)
    # Multiples of the golden ratio fall evenly, with no period that the units' order could share.
    is_chosen = np.append(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 < share, False)
    parts = executor.run(table, MOST_ROWS, Reduction(partial(_of_chosen_units, clock, panel, is_chosen)))
    times, units = map(np.concatenate, zip(*parts or [(np.empty(0), np.empty(0, np.int64))], strict=True))
    return Histories.of(times, units, clock.zone)


def _in_own_numbers(step: Step, table: Table, histories: Histories, column: str) -> Step:
    """Return a step such as a year in the numbers of a column that counts years, or Stata's periods."""
    unit = PERIOD_STEPS.get(table.periods.get(column, ""))
    if unit is None and ((histories.times > 1000) & (histories.times < 3000)).all():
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
    histories = _histories(table, executor, clock, panel)
    if stated is None:
        return replace(clock, calendar=judged(histories))
    if not clock.has_dates and stated.tick != NUMBER:
        stated = _in_own_numbers(stated, table, histories, clock.column)
    return replace(clock, calendar=aligned(histories, stated))
