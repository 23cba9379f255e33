"""The shape of every statistic: summarise a block, merge two summaries, and finish."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from leastwise.sources.table import Partition, Table

B = TypeVar("B")  # a block of rows
S = TypeVar("S")  # a summary
R = TypeVar("R")  # a result

ROWS_PER_GROUP = 4  # With fewer, a table of the groups costs more than the rows that fill it.


def add(left: Any, right: Any) -> Any:
    """Merge in the usual way: numbers, arrays and counters add, lists join, and tuples do so place by place."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return None if left is None else left + right


def unchanged(summary: Any) -> Any:
    """Finish a reduction whose result is the merged summary itself."""
    return summary


@dataclass(frozen=True)
class Reduction(Generic[B, S, R]):
    """A statistic as three functions. They may be sent to workers, so they must not refer to a table or a sample.

    `merge` takes the summary of earlier rows and then that of later ones, and may change either.
    """

    summarise: Callable[[B], S]
    merge: Callable[[S, S], S] = add
    finish: Callable[[S], R] = unchanged
    # A large accumulator, with a row for each of so many groups, takes in one block after another. Anything else merges
    # pairwise, which rounds less.
    groups: int = 0

    def combine(self, summaries: Iterable[S]) -> S | None:
        """Merge in row order, on a tree that depends only on the number of summaries. Return None if there are none."""
        stack: list[S] = []
        for count, summary in enumerate(summaries, start=1):
            # Pairwise merges carry as a binary counter does: the 4th summary joins the 3rd, and then the first two.
            merges = len(stack) if self.groups else _trailing_zero_bits(count)
            for _ in range(merges):
                summary = self.merge(stack.pop(), summary)
            stack.append(summary)
        while len(stack) > 1:
            later = stack.pop()
            earlier = stack.pop()
            stack.append(self.merge(earlier, later))
        return stack[0] if stack else None


def _trailing_zero_bits(number: int) -> int:
    lowest_set_bit = number & -number
    return lowest_set_bit.bit_length() - 1


class Span(NamedTuple):
    """Rows start to stop of a partition, whose first row is row `offset` of the table."""

    partition: Partition
    offset: int
    start: int
    stop: int


def spans(partitions: Iterable[Partition], rows: int, offset: int = 0) -> Iterator[Span]:
    """Cut the partitions into spans of at most `rows`. The first partition begins at row `offset` of its table."""
    for partition in partitions:
        for start in range(0, partition.size, rows):
            yield Span(partition, offset, start, min(start + rows, partition.size))
        offset += partition.size


def first_answer(answers: Iterable[R | None]) -> R | None:
    """Return the first answer that is not None, and ask for no more."""
    return next((answer for answer in answers if answer is not None), None)


class Executor(Protocol):
    """Something that passes over a table, in spans of at most `rows` rows."""

    @property
    def local(self) -> bool:
        """Whether the rows are on this machine."""

    @property
    def threads(self) -> int:
        """How many threads a reduction's `finish` may use."""

    def run(self, table: Table, rows: int, reduction: Reduction[Span, S, R]) -> R | None:
        """Return the reduction's result, or None if the table has no rows."""

    def first(self, table: Table, rows: int, task: Callable[[Span], R | None]) -> R | None:
        """Return the task's answer for the first span for which that is not None."""

    def map(self, table: Table, rows: int, task: Callable[[Span], R]) -> Iterator[R]:
        """Yield the task's answer for each span, in row order."""
