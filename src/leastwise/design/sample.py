"""The estimation sample: something to run reductions over, which never exists as one matrix.

Every pass also counts the rows, so what is merged is a pair: the `RowCounts` of some spans, and the summary of their
blocks, or None if they gave no block. The first whole pass checks the rows, and later ones rely on its counts.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.builder import Builder
from leastwise.design.calendar.clock import Clock
from leastwise.design.selection import RowCounts
from leastwise.errors import listed
from leastwise.execution.reduction import B, Executor, R, Reduction, S, Span, unchanged
from leastwise.sources.table import Table

# A block of about 16 MB stays in the cache, and is long enough that the interpreter's share of the work is small.
BLOCK_VALUES = 1 << 21
FEWEST_ROWS = 1 << 10
MOST_ROWS = 1 << 18
FIRST_ROWS = 1 << 12  # that are read where any few rows will do
KEPT_VALUES = 1 << 24  # up to which `Sample.kept` holds every block
_COPIED_ROWS = 1 << 15  # up to which a sample's only block is a copy of our own
_KEPT_WIDTH = 32  # so that most auxiliary regressions take blocks of the same length
_ROWS_NAMED = 5  # in a message

# Until glibc has seen a large array freed, it hands back every temporary's pages and has them faulted in again, which
# doubles the time of a pass. It takes no notice of one past 32 MB.
np.empty(2 * BLOCK_VALUES - FIRST_ROWS)

# Some spans' row counts, and their block or its summary, which is None if there is no block.
Counted = tuple[RowCounts, Any]
# The function that makes a span's block, given the row counts of an earlier whole pass if there was one.
Build = Callable[[Span, RowCounts | None], Counted]


def block_rows(width: int) -> int:
    """Return the number of rows in a block of so many columns.

    It is a power of two, so that passes of about the same width cut the rows alike and can share what they find.
    """
    # 7/5 is about √2, so that rounding down gives the nearest power of two.
    most = BLOCK_VALUES * 7 // (5 * width)
    rows = (1 << most.bit_length()) >> 1
    return min(max(rows, FEWEST_ROWS), MOST_ROWS)


@dataclass
class _PassMemory:
    """What passes have found, which a sample shares with those derived from it."""

    row_counts: RowCounts | None = None
    whole: Any = None  # the only block of a small sample, as it was built
    is_kept: bool = False  # whether every block is held, as within `Sample.kept`
    totals: dict[Hashable, Any] = field(default_factory=dict)  # that `Sample.once` has found


@dataclass(eq=False)
class _RememberedChange:
    """A change to blocks that is made only once to the only block of a small sample."""

    change: Callable[[Block], Block]
    memory: _PassMemory
    changed: Block | None = None

    def __call__(self, block: Block) -> Block:
        if block is not self.memory.whole:
            return self.change(block)
        if self.changed is None:
            self.changed = self.change(block)
        return self.changed


@dataclass(frozen=True)
class Passes(Generic[B]):
    """A table's rows as blocks of any type B, which can be passed over again and again."""

    table: Table
    executor: Executor
    build: Build
    width: int  # about how many values a pass holds for each row, which sets the length of a block
    change: Callable[[Any], B] | None = None  # what is done to each block once it is built
    memory: _PassMemory = field(default_factory=_PassMemory)
    only_reweights: bool = False  # whether the change leaves the columns as they are
    clock: Clock | None = None  # of the rows' times

    @property
    def row_counts(self) -> RowCounts:
        """The counts of the whole sample, for which a pass is made if there has been none."""
        if self.memory.row_counts is None:
            self._count_rows()
        assert self.memory.row_counts
        return self.memory.row_counts

    @property
    def is_at_hand(self) -> bool:
        """Whether we hold the rows in one block of our own, which nothing can change or take away."""
        return self._fits_a_block and self.memory.whole is not None and self._is_copied

    def run(self, reduction: Reduction[B, S, R], on_span: Callable[[Span], Counted] | None = None) -> R:
        """Return a reduction's result over all blocks. `on_span` is another way from a span to its block's summary."""
        whole = self._only_block()
        if whole is not None:
            return reduction.finish(reduction.summarise(whole))
        counting = Reduction(
            on_span or self._on_span(reduction.summarise),
            partial(_merge_counted, reduction.merge),
            partial(_finish_counted, reduction.finish),
            reduction.groups,
        )
        counted = self.executor.run(self.table, block_rows(self.width), counting)
        row_counts, result = counted or (RowCounts(), None)
        self._record(row_counts)
        return result  # type: ignore[return-value]

    def total(self, summarise: Callable[[B], S]) -> S:
        """Return the sum over blocks of a number, an array, a list, or a tuple of them."""
        return self.run(Reduction(summarise))

    def each(self, task: Callable[[B], R]) -> Iterator[R]:
        """Return the task's answer for each block in turn, as row-level output needs."""
        # Any fault is refused before the first answer is given.
        if self.memory.row_counts is None:
            self._count_rows()
        whole = self._only_block()
        if whole is not None:
            return iter([task(whole)])
        answers = self.executor.map(self.table, block_rows(self.width), self._on_span(task))
        return (answer for _, answer in answers if answer is not None)

    def on_first_rows(self, task: Callable[[B], R]) -> R:
        """Return the task's answer on a few rows from the start, for work in which any rows will do."""
        whole = self._only_block()
        if whole is not None:
            return task(whole)
        on_span = self._on_span(task)

        def answer_on(span: Span) -> R | None:
            _, answer = on_span(span)
            return answer

        rows = min(FIRST_ROWS, block_rows(self.width))
        answer = self.executor.first(self.table, rows, answer_on)
        if answer is None:
            self._count_rows()  # No block is usable, and a whole pass says why.
        assert answer is not None
        return answer

    def locate(self, positions: Iterable[int]) -> str:
        """Name the first few rows at these positions as their user knows them, and count the others."""
        names = [self.table.locate(row) if index < _ROWS_NAMED else "" for index, row in enumerate(positions)]
        return listed(names, most=_ROWS_NAMED)

    @property
    def _fits_a_block(self) -> bool:
        return 0 < (self.table.size or 0) <= block_rows(self.width) and self.executor.local

    @property
    def _is_copied(self) -> bool:
        """Whether the only block is a copy, since many kinds of table share memory with their owner.

        A borrowed table must show a change, and not hide it.
        """
        return (self.table.size or 0) <= _COPIED_ROWS and not self.table.borrowed

    def _only_block(self) -> B | None:
        """Return the block of a sample that has just one, which is built once. Return None for any other sample."""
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
        return self.change(self.memory.whole) if self.change else self.memory.whole

    def _count_rows(self) -> None:
        """Make a pass that only counts and checks the rows."""
        self.total(lambda block: 0)

    def _record(self, row_counts: RowCounts) -> None:
        """Keep the counts of the first whole pass, unless they show a fault or no row, which are refused."""
        if self.memory.row_counts is None:
            row_counts.refuse_faults(self.table)
            row_counts.refuse_empty()
            self.memory.row_counts = row_counts

    def _on_span(self, task: Callable[[B], S]) -> Callable[[Span], tuple[RowCounts, S | None]]:
        """Return the task as a function of a span. That does not refer to the table, so workers can be sent it."""
        return partial(_summarise_span, self.build, self.memory.row_counts, self.change, task)


class Sample(Passes[Block]):
    """The selected rows as blocks of columns, from which samples with other columns or weights can be derived."""

    def derive(self, change: Callable[[Block], Block], width: int = 0) -> "Sample":
        """Return the same rows with each block changed, as for an auxiliary regression or new weights.

        The change follows any that this sample makes. `width` is that of the new blocks, if they are wider.
        """
        if self.change:
            change = partial(_change_twice, self.change, change)
        if self.executor.local and not self.table.borrowed:
            change = _RememberedChange(change, self.memory)
        width = max(width, self.width)
        return Sample(self.table, self.executor, self.build, width, change, self.memory, clock=self.clock)

    def widened(self, width: int) -> "Sample":
        """Return the same rows in blocks that are short enough for a pass to make so many columns of them."""
        return self.derive(_unchanged, width)

    def reweighted(self, change: Callable[[Block], Block]) -> "Sample":
        """Return what `derive` does, for a change that leaves the columns as they are, and so in their slots."""
        return replace(self.derive(change), only_reweights=self._has_built_columns)

    def pick(self, indices: Sequence[int]) -> "Sample":
        """Return the same rows with only these columns, in this order."""
        return self.derive(lambda block: block.pick(indices))

    @property
    def _has_built_columns(self) -> bool:
        """Whether the blocks' columns are still as they were built."""
        return self.only_reweights or not self.change

    @property
    def in_cache(self) -> "Sample":
        """The same sample in shorter blocks, for a pass that makes many arrays of each."""
        return replace(self, width=max(self.width, _KEPT_WIDTH))

    @property
    def in_slots(self) -> "Sample | None":
        """The same sample in longer blocks, for a pass that leaves its columns in slots, or None if it has no slots."""
        if not (isinstance(self.build, Builder) and self.build.slots and self._has_built_columns):
            return None
        # Each slot has a value and a place for each row.
        width = 2 * len(self.build.slots.columns)
        return replace(self, width=min(width, self.width))

    def remembering(self, task: Callable[[Block], R]) -> Callable[[Block], R]:
        """Return the same task, done only once for each block if the blocks are kept. Do not alter its answers."""
        if not self.memory.is_kept:
            return task
        answers: dict[tuple[int, int], R] = {}

        def remembered(block: Block) -> R:
            key = (block.rows.first, block.rows.size)
            if key not in answers:
                answers[key] = task(block)
            return answers[key]

        return remembered

    @contextmanager
    def kept(self, shortens: bool = True, columns: int | None = None) -> Iterator["Sample"]:
        """Give the same sample for the many passes of one call. Its blocks are held once built, if they are few.

        With `shortens` they suit wider auxiliary regressions. Without, each sum is to the last bit this sample's own.
        `columns` is how many a block really holds, where the width leaves room for more.
        """
        values = (self.table.size or 0) * (columns or self.width)
        if not self.executor.local or not 0 < values <= KEPT_VALUES:
            yield self
            return
        build = partial(_summarise_span, self.build, self.row_counts, self.change, unchanged)
        width = max(self.width, _KEPT_WIDTH) if shortens else self.width
        held: dict[int, Counted] | None = {}

        def build_once(span: Span, known: RowCounts | None) -> Counted:
            blocks = held  # The context may end while a thread is here.
            if blocks is None or not _is_whole_block(span, block_rows(width)):
                return build(span)
            first = span.offset + span.start
            if first not in blocks:
                blocks.setdefault(first, build(span))
            return blocks[first]

        memory = replace(self.memory, whole=self._only_block(), is_kept=True)
        try:
            yield Sample(self.table, self.executor, build_once, width, None, memory, clock=self.clock)
        finally:
            held = None

    def over_rows(self, reduction: Reduction[Block, S, R]) -> R:
        """Return the result of a reduction that reads only each block's `rows`, so that no column need be built."""
        build = self.build.without_columns if isinstance(self.build, Builder) else self.build
        on_span = partial(_summarise_span, build, self.row_counts, None, reduction.summarise)
        return replace(self, change=None).run(reduction, on_span)

    def once(self, key: Hashable, summarise: Callable[[Block], S]) -> S:
        """Return a total that depends on the rows alone. It is kept under the key for every sample of these rows."""
        if key not in self.memory.totals:
            self.memory.totals[key] = self.over_rows(Reduction(summarise))
        return self.memory.totals[key]

    def cross_products(self, reduction: Reduction[Block, Floats, Floats]) -> Floats:
        """Return the result of a reduction whose summary is finite only if all of its block's columns are.

        On a first pass that saves reading every column once just to look for missing values.
        """
        if self.memory.row_counts or self.change or not isinstance(self.build, Builder) or self.build.selection.derived:
            return self.run(reduction)
        on_span = partial(_summarise_unchecked, self.build, set(self.build.bare), reduction.summarise)
        return self.run(reduction, on_span)


def _unchanged(block: Block) -> Block:
    return block


def _change_twice(first: Callable[[Block], Block], second: Callable[[Block], Block], block: Block) -> Block:
    return second(first(block))


def _is_whole_block(span: Span, rows: int) -> bool:
    """Say whether a span is one of those into which blocks of so many rows cut its partition."""
    return span.start % rows == 0 and span.stop == min(span.start + rows, span.partition.size)


def _summarise_span(
    build: Build, known: RowCounts | None, change: Callable[[Any], Any] | None, task: Callable[[Any], Any], span: Span
) -> Counted:
    """Build a span's block and change it, and return its row counts with the task's answer."""
    row_counts, block = build(span, known)
    if block is None:
        return row_counts, None
    return row_counts, task(change(block) if change else block)


def _summarise_unchecked(build: Builder, trusted: set[str], task: Callable[[Block], Floats], span: Span) -> Counted:
    """Summarise a span on the assumption that the trusted columns are finite, and again if they may not be.

    Once anything is missing, all columns lose their trust. That changes later blocks' speed and nothing else.
    """
    still_trusted = frozenset(trusted)
    if still_trusted:
        row_counts, block = build(span, None, still_trusted)
        if row_counts.dropped.keys() <= {"where"} and not row_counts.faults:
            summary = None if block is None else task(block)
            if summary is None or np.isfinite(summary).all():
                return row_counts, summary
        trusted.clear()
    row_counts, block = build(span)
    return row_counts, None if block is None else task(block)


def _merge_counted(merge: Callable[[Any, Any], Any], left: Counted, right: Counted) -> Counted:
    """Add the row counts, and merge whichever summaries there are."""
    left_counts, left_summary = left
    right_counts, right_summary = right
    row_counts = left_counts + right_counts
    if left_summary is None:
        return row_counts, right_summary
    if right_summary is None:
        return row_counts, left_summary
    return row_counts, merge(left_summary, right_summary)


def _finish_counted(finish: Callable[[Any], Any], counted: Counted) -> Counted:
    """Finish the summary, unless there is none or the pass is about to be refused."""
    row_counts, summary = counted
    if summary is None or row_counts.faults:
        return row_counts, None
    return row_counts, finish(summary)
