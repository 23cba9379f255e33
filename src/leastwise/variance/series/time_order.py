"""Reductions over rows in time order, and sums over windows of them across the edges of blocks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.calendar.clock import Clock, on_a_weekend
from leastwise.design.calendar.periods import ONE
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.execution.reduction import R, Reduction, S
from leastwise.execution.threads import ordered_map
from leastwise.notes import Note, note

_PIECE = 1 << 16  # rows in a stretch, where they have been sorted or repeated

RowValues = Callable[[Block], Floats]  # gives an array whose last axis is a block's rows


class Stretch(NamedTuple):
    """Consecutive rows of a series."""

    start: int  # how many come before them
    rows: Floats  # as (variable, time)

    @property
    def stop(self) -> int:
        """The position in the series just past the last of these rows."""
        return self.start + int(self.rows.shape[1])


# Times and periods


def _clock_of(sample: Sample, column: str) -> Clock:
    return sample.clock or Clock.of(sample.table.schema, column)


def times_of(sample: Sample, column: str) -> RowValues:
    """Return the function that gives the times of a block's rows."""
    clock = _clock_of(sample, column)
    return lambda block: clock.times(clock.cells_in(block.rows))


def periods_in(sample: Sample, column: str) -> tuple[Callable[[Block], Integers], int]:
    """Return the function that gives each row's place among the sample's distinct periods, and the number of those."""
    clock = _clock_of(sample, column)

    def periods(block: Block) -> Floats:
        return clock.periods(clock.cells_in(block.rows))

    distinct: Floats = sample.run(Reduction(lambda block: np.unique(periods(block)), np.union1d))
    if np.isnan(distinct).any():
        raise on_a_weekend(column)
    return lambda block: distinct.searchsorted(periods(block)), len(distinct)


class _TimeSteps(NamedTuple):
    """How the times of some consecutive rows move from each to the next."""

    first: float  # the first time
    last: float
    shortest: float  # the least step, which is negative if they are out of order
    longest: float
    repeated: float  # a time that occurs twice running, or NaN

    @staticmethod
    def of(times: Floats) -> "_TimeSteps":
        """Return the steps within an array of times, which must not be empty."""
        steps = np.diff(times)
        repeated = times[1:][steps == 0]
        return _TimeSteps(
            first=times[0],
            last=times[-1],
            shortest=steps.min(initial=np.inf),
            longest=steps.max(initial=-np.inf),
            repeated=repeated[0] if len(repeated) else np.nan,
        )

    def merge(self, later: "_TimeSteps") -> "_TimeSteps":
        """Return the steps of these rows followed by later ones, including the step between them."""
        boundary = _TimeSteps.of(np.array([self.last, later.first]))
        parts = (self, boundary, later)
        return _TimeSteps(
            first=self.first,
            last=later.last,
            shortest=min(part.shortest for part in parts),
            longest=max(part.longest for part in parts),
            repeated=np.fmin.reduce([part.repeated for part in parts]),
        )


# Passes in time order


class _BlockSurvey(NamedTuple):
    """What the first pass over a series finds of one block."""

    first_row: int  # its position in the table
    size: int  # with rows counted as often as their frequency weights say
    steps: _TimeSteps | None  # if there are times


@dataclass(frozen=True, eq=False)
class Series:
    """A sample's rows in time order, where they count by position. Rows that come in order are never gathered."""

    sample: Sample
    times: RowValues | None  # None if the rows' own order is that of time
    starts: Mapping[int, int] | None  # for each block, by its first row, the rows before it; None if out of order
    order: Integers | None  # that sorts rows which are out of order, if they are on this machine
    notes: list[Note]  # on what makes a row's position differ from its time

    @staticmethod
    def of(sample: Sample, time: str | None, times: RowValues | None = None) -> "Series":
        """Return the rows in order of the column `time`, or as they stand if it is None. Refuse a repeated time.

        `times` may give another order than that of the column.
        """
        if times is None and time is not None:
            times = times_of(sample, time)

        def survey(block: Block) -> list[_BlockSurvey]:
            size = block.rows.size if block.counts is None else int(block.counts.sum())
            return [_BlockSurvey(block.rows.first, size, _TimeSteps.of(times(block)) if times else None)]

        blocks = sample.total(survey)
        rows_before = accumulate((block.size for block in blocks), initial=0)
        starts = {block.first_row: start for block, start in zip(blocks, rows_before, strict=False)}
        if not (time and times):
            return Series(sample, times, starts, None, _notes_on_dropped_rows(sample))

        steps = reduce(_TimeSteps.merge, [block.steps for block in blocks if block.steps])
        is_in_order = not steps.shortest < 0
        order = None
        if not is_in_order:
            steps, order = _sort_times(sample, times)
        _refuse_repeats(sample, time, times, steps)
        return Series(sample, times, starts if is_in_order else None, order, _notes_on_gaps(sample, time, steps))

    def run(self, rows: RowValues, reduction: Reduction[Stretch, S, R]) -> R:
        """Run a reduction over stretches of these values of the rows, which it merges in time order."""
        starts = self.starts
        if starts is None:
            return self._gather_and_run(rows, reduction)

        def summarise(block: Block) -> S:
            stretches = _stretches(rows(block), starts[block.rows.first], block.counts)
            return reduce(reduction.merge, map(reduction.summarise, stretches))

        return self.sample.run(Reduction(summarise, reduction.merge, reduction.finish))

    def _gather_and_run(self, rows: RowValues, reduction: Reduction[Stretch, S, R]) -> R:
        """Gather the values of rows that are out of order, sort them, and run the reduction where they now are."""
        times = self.times
        assert times
        known_order = self.order
        threads = self.sample.executor.threads

        def finish(by_block: list[tuple[Floats, Floats]]) -> R:
            times_by_block, values_by_block = zip(*by_block, strict=True)
            values = np.concatenate(values_by_block, axis=-1)
            order = np.argsort(np.concatenate(times_by_block)) if known_order is None else known_order

            def summarise(start: int) -> S:
                return reduction.summarise(Stretch(start, values.take(order[start : start + _PIECE], axis=1)))

            summaries = ordered_map(summarise, range(0, len(order), _PIECE), threads)
            return reduction.finish(reduce(reduction.merge, summaries))

        return self.sample.run(Reduction(lambda block: [(times(block), rows(block))], finish=finish))


def _stretches(values: Floats, start: int, frequencies: Floats | None) -> Iterator[Stretch]:
    """Yield a block's values, with each row repeated as often as its frequency weight says."""
    if frequencies is None:
        yield Stretch(start, values)
        return
    ends = frequencies.cumsum()
    for done in range(0, int(ends[-1]), _PIECE):
        positions = np.arange(done, min(done + _PIECE, ends[-1]))
        yield Stretch(start + done, values[:, ends.searchsorted(positions, "right")])


def _sort_times(sample: Sample, times: RowValues) -> tuple[_TimeSteps, Integers | None]:
    """Return the steps of the sorted times, and the order that sorts them unless the rows are on other machines."""
    is_local = sample.executor.local

    def finish(by_block: list[Floats]) -> tuple[_TimeSteps, Integers | None]:
        every_time = np.concatenate(by_block)
        order = np.argsort(every_time)
        return _TimeSteps.of(every_time[order]), order if is_local else None

    return sample.run(Reduction(lambda block: [times(block)], finish=finish))


def _refuse_repeats(sample: Sample, time: str, times: RowValues, steps: _TimeSteps) -> None:
    """Refuse a series in which two rows have one time, whether as written or through frequency weights."""
    advice = (
        "A time series has one row for each time; for a panel, name the unit with panel= and cluster by it, or use DK."
    )
    if sample.row_counts.n > sample.row_counts.rows:
        raise LeastwiseError(f"Frequency weights repeat times in {quoted(time)}. {advice}")
    if not np.isnan(steps.repeated):
        rows = sample.total(lambda block: block.rows.positions[times(block) == steps.repeated][:2].tolist())
        raise LeastwiseError(f"{quoted(time)} has a repeated time, in {sample.locate(rows[:2])}. {advice}")


def _notes_on_dropped_rows(sample: Sample) -> list[Note]:
    """Return a note if any dropped rows lie between the first row used and the last."""
    if not sample.row_counts.dropped:
        return []
    ends: list[int] = sample.over_rows(Reduction(lambda block: block.rows.positions[[0, -1]].tolist()))
    dropped = int(ends[-1] - ends[0]) + 1 - sample.row_counts.rows
    if not dropped:
        return []
    template = (
        "The variance takes the rows as consecutive periods, and skips the {rows}. That matters little to the "
        "standard errors if such gaps are few."
    )
    return [note("skipped", template, rows=counted(dropped, "dropped row"))]


def _notes_on_gaps(sample: Sample, time: str, steps: _TimeSteps) -> list[Note]:
    """Return a note if the rows are not evenly spaced in time."""
    if not _has_gaps(sample, time, steps):
        return []
    template = (
        "{time} has gaps, where rows are absent or dropped. The variance takes the rows as consecutive periods, and "
        "skips the time between them. That matters little to the standard errors if the gaps are few."
    )
    return [note("gaps", template, time=quoted(time))]


def _has_gaps(sample: Sample, column: str, steps: _TimeSteps) -> bool:
    """Say whether some rows are further apart than others. A weekend is no gap between weekdays."""
    # Months and years differ in length, but never by half.
    if not steps.longest > 1.5 * steps.shortest:
        return False
    clock = _clock_of(sample, column)
    if clock.calendar.step == ONE:
        return True
    first, last = clock.calendar.periods(np.array([steps.first, steps.last]), clock.zone)
    return not last - first < sample.row_counts.rows


# Sums over windows


class _WindowSums(NamedTuple):
    """The summary of some consecutive rows, with the ends that windows across its boundaries will need."""

    total: Floats  # over the windows that lie wholly within the rows
    head: Floats  # the first `lags` rows
    tail: Floats  # the last `lags` rows


@dataclass(frozen=True)
class Windows:
    """The sum of a function over every window of lags + 1 rows, with zeros before the first row of the series."""

    lags: int
    within: Callable[[Floats], Floats]  # gives the sum over the whole windows of an array (variable, time)
    pad_end: bool = True  # whether there are zeros after the last row too

    def over(self, series: Series, rows: RowValues) -> Floats:
        """Return the sum over the windows of these values of a series' rows."""
        return series.run(rows, Reduction(self._summarise, self._merge, self._finish))

    def _tail_of(self, rows: Floats) -> Floats:
        return rows[:, max(rows.shape[1] - self.lags, 0) :].copy()

    def _summarise(self, stretch: Stretch) -> _WindowSums:
        rows = stretch.rows
        return _WindowSums(self.within(rows), rows[:, : self.lags].copy(), self._tail_of(rows))

    def _merge(self, left: _WindowSums, right: _WindowSums) -> _WindowSums:
        """Join two neighbouring stretches, and add the windows that cross from one to the other."""
        across_boundary = self.within(np.hstack([left.tail, right.head]))
        return _WindowSums(
            total=left.total + right.total + across_boundary,
            head=np.hstack([left.head, right.head])[:, : self.lags],
            tail=self._tail_of(np.hstack([left.tail, right.tail])),
        )

    def _finish(self, sums: _WindowSums) -> Floats:
        """Add the windows that reach beyond the ends of the series."""
        zeros = self._summarise(Stretch(0, np.zeros((len(sums.head), self.lags))))
        sums = self._merge(zeros, sums)
        if self.pad_end:
            sums = self._merge(sums, zeros)
        return sums.total
