"""The estimation sample: something to run reductions over, which never exists as one matrix."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block, Builder
from leastwise.design.calendar.clock import Clock
from leastwise.design.selection import RowCounts
from leastwise.errors import listed
from leastwise.execution.reduction import B, Executor, R, Reduction, S, Span, unchanged
from leastwise.sources.table import Table

# A block of about 16 MB stays in the cache, and is long enough that the interpreter's share of the work is small.
BLOCK_VALUES = 1 << 21
FEWEST_ROWS, MOST_ROWS = 1 << 10, 1 << 18
PILOT_ROWS = 1 << 12
KEPT_VALUES = 1 << 24
_COPIED_ROWS = 1 << 15
_KEPT_WIDTH = 32  # so that most auxiliary regressions take blocks of the same length

# Until glibc has seen a large array freed, it hands back every temporary's pages and has them faulted in again, which
# doubles the time of a pass. It takes no notice of one past 32 MB.
np.empty(2 * BLOCK_VALUES - PILOT_ROWS)


def block_rows(width: int) -> int:
    """A power of two, so that passes of about the same width cut the rows alike and can share what they find."""
    return min(max(1 << (BLOCK_VALUES * 7 // (5 * width)).bit_length() >> 1, FEWEST_ROWS), MOST_ROWS)


@dataclass
class _Memory:
    """What passes have found, shared by a sample and those derived from it."""

    row_counts: RowCounts | None = None
    whole: Any = None  # the only block of a small sample
    is_kept: bool = False
    totals: dict[Hashable, Any] = field(default_factory=dict)


@dataclass(eq=False)
class _Remembered:
    """A change to blocks that is made only once to the only block of a small sample."""

    change: Callable[[Block], Block]
    memory: _Memory
    changed: Block | None = None

    def __call__(self, block: Block) -> Block:
        if block is not self.memory.whole:
            return self.change(block)
        self.changed = self.changed or self.change(block)
        return self.changed


@dataclass(frozen=True)
class Passes(Generic[B]):
    table: Table
    executor: Executor
    build: Callable[[Span, RowCounts | None], tuple[RowCounts, Any]]
    width: int
    change: Callable[[Any], B] | None = None
    memory: _Memory = field(default_factory=_Memory)
    only_reweights: bool = False  # whether the change leaves the columns as they are
    clock: Clock | None = None  # of the rows' times

    @property
    def row_counts(self) -> RowCounts:
        if self.memory.row_counts is None:
            self.total(lambda block: 0)
        assert self.memory.row_counts
        return self.memory.row_counts

    @property
    def _fits_a_block(self) -> bool:
        return 0 < (self.table.size or 0) <= block_rows(self.width) and self.executor.local

    def _whole(self) -> B | None:
        """A sample that fits in one block is built once."""
        if not (self.table.size and self._fits_a_block):
            return None
        if self.memory.whole is None:
            partitions = list(self.table.partitions())
            if len(partitions) > 1:
                return None
            partition = partitions[0].copied() if self._is_copied else partitions[0]
            row_counts, whole = self.build(Span(partition, 0, 0, self.table.size), self.memory.row_counts)
            self._record(row_counts)
            self.memory.whole = whole
        block: B = self.change(self.memory.whole) if self.change else self.memory.whole
        return block

    @property
    def is_at_hand(self) -> bool:
        """Whether we hold the rows in one block of our own, which nothing can change or take away."""
        return self._fits_a_block and self.memory.whole is not None and self._is_copied

    @property
    def _is_copied(self) -> bool:
        """Many kinds of table share memory with their owner. A borrowed one must show a change, and not hide it."""
        return (self.table.size or 0) <= _COPIED_ROWS and not self.table.borrowed

    def _record(self, row_counts: RowCounts) -> None:
        if self.memory.row_counts is None:
            row_counts.refuse_faults(self.table)
            row_counts.refuse_empty()
            self.memory.row_counts = row_counts

    def _on_span(self, task: Callable[[B], S]) -> Callable[[Span], tuple[RowCounts, S | None]]:
        return partial(_on_span, self.build, self.memory.row_counts, self.change, task)

    def run(self, reduction: Reduction[B, S, R], on_span: Callable[[Span], tuple[RowCounts, Any]] | None = None) -> R:
        if (whole := self._whole()) is not None:
            return reduction.finish(reduction.summarise(whole))
        merge, finish = partial(_merge, reduction.merge), partial(_finish, reduction.finish)
        counted = Reduction(on_span or self._on_span(reduction.summarise), merge, finish, reduction.groups)
        row_counts, result = self.executor.run(self.table, block_rows(self.width), counted) or (RowCounts(), None)
        self._record(row_counts)
        return result  # type: ignore[return-value]

    def total(self, summarise: Callable[[B], S]) -> S:
        """The sum over blocks of a number, an array, a list, or a tuple of them."""
        result: S = self.run(Reduction(summarise))
        return result

    def each(self, task: Callable[[B], R]) -> Iterator[R]:
        """Row-level output: the task's answer for each block in turn."""
        if self.row_counts and (whole := self._whole()) is not None:
            return iter([task(whole)])
        answers = self.executor.map(self.table, block_rows(self.width), self._on_span(task))
        return (answer for _, answer in answers if answer is not None)

    def pilot(self, task: Callable[[B], R]) -> R:
        """The task's answer on a few rows from the start, where any rows will do."""
        if (whole := self._whole()) is not None:
            return task(whole)
        on_span = self._on_span(task)
        answer = self.executor.first(self.table, min(PILOT_ROWS, block_rows(self.width)), lambda span: on_span(span)[1])
        if answer is None:
            self.total(lambda block: 0)  # No block is usable, and a whole pass says why.
        assert answer is not None
        return answer

    def locate(self, positions: Iterable[int]) -> str:
        rows = list(positions)
        return listed([self.table.locate(row) if index < 5 else "" for index, row in enumerate(rows)], most=5)


class Sample(Passes[Block]):
    def derive(self, change: Callable[[Block], Block], width: int = 0) -> "Sample":
        """The same rows with each block changed, for an auxiliary regression or new weights."""
        before = self.change
        both = (lambda block: change(before(block))) if before else change
        if self.executor.local and not self.table.borrowed:
            both = _Remembered(both, self.memory)
        width = max(width, self.width)
        return Sample(self.table, self.executor, self.build, width, both, self.memory, clock=self.clock)

    def reweighted(self, change: Callable[[Block], Block]) -> "Sample":
        """For a change that leaves the columns as they are."""
        return replace(self.derive(change), only_reweights=self.only_reweights or not self.change)

    @property
    def in_cache(self) -> "Sample":
        """The same in shorter blocks, for a pass that makes many arrays of each."""
        return replace(self, width=max(self.width, _KEPT_WIDTH))

    @property
    def in_slots(self) -> "Sample | None":
        """If its columns are in slots, the same in the longer blocks that suit a pass which leaves them there."""
        as_built = self.only_reweights or not self.change
        slots = self.build.slots if isinstance(self.build, Builder) and as_built else None
        return replace(self, width=min(2 * len(slots.columns), self.width)) if slots else None

    def remembering(self, task: Callable[[Block], R]) -> Callable[[Block], R]:
        """The same, done once for each block if the blocks are kept. Its answers must be left as they are."""
        held: dict[tuple[int, int], R] = {}

        def remembered(block: Block) -> R:
            if (key := (block.rows.first, block.rows.size)) not in held:
                held[key] = task(block)
            return held[key]

        return remembered if self.memory.is_kept else task

    @contextmanager
    def kept(self) -> Iterator["Sample"]:
        """For the many passes of one call: the same blocks, held once they are built if there are few enough."""
        if not self.executor.local or not 0 < (self.table.size or 0) * self.width <= KEPT_VALUES:
            yield self
            return
        build, width = (
            partial(_on_span, self.build, self.row_counts, self.change, unchanged),
            max(self.width, _KEPT_WIDTH),
        )
        held: dict[int, tuple[RowCounts, Any]] | None = {}

        def remembered(span: Span, known: RowCounts | None) -> tuple[RowCounts, Any]:
            rows, first, store = block_rows(width), span.offset + span.start, held
            if store is None or span.start % rows or span.stop != min(span.start + rows, span.partition.size):
                return build(span)
            return store.get(first) or store.setdefault(first, build(span))

        try:
            yield Sample(
                self.table,
                self.executor,
                remembered,
                width,
                None,
                replace(self.memory, whole=self._whole(), is_kept=True),
                clock=self.clock,
            )
        finally:
            held = None

    def over_rows(self, reduction: Reduction[Block, S, R]) -> R:
        """For a reduction that reads only `rows`, so that no column need be built."""
        build = self.build.without_columns if isinstance(self.build, Builder) else self.build
        on_span = partial(_on_span, build, self.row_counts, None, reduction.summarise)
        return replace(self, change=None).run(reduction, on_span)

    def once(self, key: Hashable, summarise: Callable[[Block], S]) -> S:
        """A total that depends on the rows alone, and so serves every sample that is derived from them."""
        if key not in self.memory.totals:
            self.memory.totals[key] = self.over_rows(Reduction(summarise))
        found: S = self.memory.totals[key]
        return found

    def cross_products(self, reduction: Reduction[Block, Floats, Floats]) -> Floats:
        """Run a reduction whose summary is finite only if all of its block's columns are.

        On a first pass that saves reading every column once just to look for missing values.
        """
        if self.memory.row_counts or self.change or not isinstance(self.build, Builder) or self.build.selection.derived:
            return self.run(reduction)
        return self.run(reduction, partial(_hopefully, self.build, set(self.build.bare), reduction.summarise))

    def pick(self, indices: Sequence[int]) -> "Sample":
        return self.derive(lambda block: block.pick(indices))


def _on_span(build: Any, known: RowCounts | None, change: Any, task: Any, span: Span) -> tuple[RowCounts, Any]:
    row_counts, block = build(span, known)
    return row_counts, None if block is None else task(change(block) if change else block)


def _hopefully(build: Builder, trusted: set[str], task: Callable[[Block], Floats], span: Span) -> tuple[RowCounts, Any]:
    """Once anything is missing, all columns lose their trust. That changes later blocks' speed and nothing else."""
    if bare := frozenset(trusted):
        row_counts, block = build(span, None, bare)
        if row_counts.dropped.keys() <= {"where"} and not row_counts.faults:
            summary = None if block is None else task(block)
            if summary is None or np.isfinite(summary).all():
                return row_counts, summary
        trusted.clear()
    row_counts, block = build(span)
    return row_counts, None if block is None else task(block)


def _merge(merge: Any, left: tuple[RowCounts, Any], right: tuple[RowCounts, Any]) -> tuple[RowCounts, Any]:
    if left[1] is None or right[1] is None:
        return left[0] + right[0], right[1] if left[1] is None else left[1]
    return left[0] + right[0], merge(left[1], right[1])


def _finish(finish: Any, summary: tuple[RowCounts, Any]) -> tuple[RowCounts, Any]:
    row_counts, value = summary
    return row_counts, None if value is None or row_counts.faults else finish(value)
