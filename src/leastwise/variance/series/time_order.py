"""Reductions over rows in time order, and sums over windows of them across the edges of blocks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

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

_PIECE = 1 << 16


class _Run(NamedTuple):
    total: Floats  # over the windows that lie wholly within the run
    head: Floats
    tail: Floats


class _Steps(NamedTuple):
    """How times move from row to row."""

    first: float
    last: float
    shortest: float
    longest: float
    repeated: float  # a time that occurs twice, or NaN

    @staticmethod
    def of(times: Floats) -> "_Steps":
        steps = np.diff(times)
        repeated = times[1:][steps == 0]
        extremes = steps.min(initial=np.inf), steps.max(initial=-np.inf)
        return _Steps(times[0], times[-1], *extremes, repeated[0] if len(repeated) else np.nan)

    def merge(self, other: "_Steps") -> "_Steps":
        parts = (self, _Steps.of(np.array([self.last, other.first])), other)
        repeated = np.fmin.reduce([part.repeated for part in parts])
        return _Steps(self.first, other.last, min(p.shortest for p in parts), max(p.longest for p in parts), repeated)


def _clock_of(sample: Sample, column: str) -> Clock:
    return sample.clock or Clock.of(sample.table.schema, column)


def times_of(sample: Sample, column: str) -> Callable[[Block], Floats]:
    """Return what gives the times of a block's rows."""
    clock = _clock_of(sample, column)
    return lambda block: clock.times(clock.cells_in(block.rows))


def _periods_of(sample: Sample, column: str) -> Callable[[Block], Floats]:
    """Return what gives the periods of a block's rows."""
    clock = _clock_of(sample, column)
    return lambda block: clock.periods(clock.cells_in(block.rows))


def periods_in(sample: Sample, column: str) -> tuple[Callable[[Block], Integers], int]:
    """Return what gives each row's place among the sample's distinct periods, and the number of those."""
    periods = _periods_of(sample, column)
    distinct: Floats = sample.run(Reduction(lambda block: np.unique(periods(block)), np.union1d))
    if np.isnan(distinct).any():
        raise on_a_weekend(column)
    return lambda block: distinct.searchsorted(periods(block)), len(distinct)


def _has_gaps(sample: Sample, column: str, steps: _Steps) -> bool:
    """Say whether some rows are further apart than others. A weekend is no gap between weekdays."""
    # Months and years differ in length, but never by half.
    if not steps.longest > 1.5 * steps.shortest:
        return False
    clock = _clock_of(sample, column)
    if clock.calendar.step == ONE:
        return True
    first, last = clock.calendar.periods(np.array([steps.first, steps.last]), clock.zone)
    return not last - first < sample.row_counts.rows


Rows = Callable[[Block], Floats]  # with an array column for each row
Piece = tuple[int, Floats]  # consecutive rows, and how many come before them


def _pieces(rows: Rows, starts: Mapping[int, int], block: Block) -> Iterator[Piece]:
    values, start = rows(block), starts[block.rows.first]
    if block.counts is None:
        yield start, values
        return
    ends = block.counts.cumsum()
    for done in range(0, int(ends[-1]), _PIECE):
        yield start + done, values[:, ends.searchsorted(np.arange(done, min(done + _PIECE, ends[-1])), "right")]


def _sorted(local: bool, pieces: list[Floats]) -> tuple[_Steps, Integers | None]:
    times = np.concatenate(pieces)
    order = np.argsort(times)
    return _Steps.of(times[order]), order if local else None


@dataclass(frozen=True, eq=False)
class Series:
    """A sample's rows in time order, where they count by position. Rows that come in order are never gathered."""

    sample: Sample
    times: Rows | None
    starts: Mapping[int, int] | None  # for each block, by its first row, the rows before it; None if out of order
    order: Integers | None
    notes: list[Note]  # on what makes a row's position differ from its time

    @staticmethod
    def of(sample: Sample, time: str | None, times: Rows | None = None) -> "Series":
        """`times` may give another order than that of the column."""
        times = times or (None if time is None else times_of(sample, time))

        def survey(block: Block) -> list[tuple[int, int, Any]]:
            size = block.rows.size if block.counts is None else int(block.counts.sum())
            return [(block.rows.first, size, times and _Steps.of(times(block)))]

        firsts, sizes, found = zip(*sample.total(survey), strict=True)
        starts: dict[int, int] | None = dict(zip(firsts, accumulate(sizes, initial=0), strict=False))
        order, notes = None, []
        if not time and (dropped := _dropped_within(sample)):
            template = "The variance takes the rows as consecutive, and skips the {rows}."
            notes.append(note("skipped", template, rows=counted(dropped, "dropped row")))
        if time and times:
            if (steps := reduce(_Steps.merge, found)).shortest < 0:
                gather: Reduction[Block, Any, Any] = Reduction(
                    lambda block: [times(block)], finish=partial(_sorted, sample.executor.local)
                )
                starts, (steps, order) = None, sample.run(gather)
            _refuse_repeats(sample, time, times, steps)
            if _has_gaps(sample, time, steps):
                template = (
                    "{time} has gaps, where rows are absent or dropped. The variance takes the rows as consecutive, "
                    "and skips the time between them."
                )
                notes.append(note("gaps", template, time=quoted(time)))
        return Series(sample, times, starts, order, notes)

    def run(self, rows: Rows, reduction: Reduction[Piece, S, R]) -> R:
        times, starts, order, threads = self.times, self.starts, self.order, self.sample.executor.threads
        if starts is not None:

            def summarise(block: Block) -> S:
                return reduce(reduction.merge, map(reduction.summarise, _pieces(rows, starts, block)))

            return self.sample.run(Reduction(summarise, reduction.merge, reduction.finish))
        assert times

        def finish(found: list[tuple[Floats, Floats]]) -> R:
            stamps, values = (np.concatenate(part, axis=-1) for part in zip(*found, strict=True))
            ranked = np.argsort(stamps) if order is None else order

            def summarise(start: int) -> S:
                return reduction.summarise((start, values.take(ranked[start : start + _PIECE], axis=1)))

            return reduction.finish(
                reduce(reduction.merge, ordered_map(summarise, range(0, len(ranked), _PIECE), threads))
            )

        return self.sample.run(Reduction(lambda block: [(times(block), rows(block))], finish=finish))


def _dropped_within(sample: Sample) -> int:
    """Count the dropped rows that lie between the first row used and the last."""
    if not sample.row_counts.dropped:
        return 0
    ends: list[int] = sample.over_rows(Reduction(lambda block: block.rows.positions[[0, -1]].tolist()))
    return int(ends[-1] - ends[0]) + 1 - sample.row_counts.rows


def _refuse_repeats(sample: Sample, time: str, times: Rows, steps: _Steps) -> None:
    advice = (
        "A time series has one row for each time; for a panel, name the unit with panel= and cluster by it, or use DK."
    )
    if sample.row_counts.n > sample.row_counts.rows:
        raise LeastwiseError(f"Frequency weights repeat times in {quoted(time)}. {advice}")
    if not np.isnan(repeated := steps.repeated):
        rows = sample.total(lambda block: block.rows.positions[times(block) == repeated][:2].tolist())
        raise LeastwiseError(f"{quoted(time)} has a repeated time, in {sample.locate(rows[:2])}. {advice}")


@dataclass(frozen=True)
class Windows:
    """The sum of a function over every window of lags + 1 rows, with zeros before the first row and after the last."""

    lags: int
    within: Callable[[Floats], Floats]  # the sum over the complete windows of some rows, which are array columns
    pad_end: bool = True

    def _last(self, rows: Floats) -> Floats:
        return rows[:, max(rows.shape[1] - self.lags, 0) :].copy()

    def _run(self, piece: Piece) -> _Run:
        return _Run(self.within(piece[1]), piece[1][:, : self.lags].copy(), self._last(piece[1]))

    def _merge(self, left: _Run, right: _Run) -> _Run:
        total = left.total + right.total + self.within(np.hstack([left.tail, right.head]))
        head = np.hstack([left.head, right.head])[:, : self.lags]
        return _Run(total, head, self._last(np.hstack([left.tail, right.tail])))

    def _finish(self, run: _Run) -> Floats:
        zeros = self._run((0, np.zeros((len(run.head), self.lags))))
        run = self._merge(zeros, run)
        return (self._merge(run, zeros) if self.pad_end else run).total

    def over(self, series: Series, rows: Rows) -> Floats:
        return series.run(rows, Reduction(self._run, self._merge, self._finish))
