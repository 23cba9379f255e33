"""Clusters, units or strata that combine several columns, as state^year does. A column of that name is used instead."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.design.sample import MOST_ROWS
from leastwise.design.selection import AddColumns, with_derived
from leastwise.errors import LeastwiseError
from leastwise.execution.reduction import Executor, R, Reduction, S, Span
from leastwise.sources.table import Partition, Table, level_names

_TABLED = 1 << 22  # Up to so many combinations index a table directly.


def key_parts(name: str) -> tuple[str, ...]:
    """Return the columns that a name such as state^year combines, or none if it is no such name."""
    parts = tuple(part.strip().strip("`") for part in name.split("^"))
    return parts if len(parts) > 1 and all(parts) else ()


def _combinations(parts: Sequence[str], shape: Sequence[int], partition: Partition, start: int, stop: int) -> Integers:
    """Return the number of each row's combination of codes, which is −1 if any of them is missing."""
    numbers = np.zeros(stop - start, dtype=np.int64)
    is_missing = np.zeros(stop - start, dtype=bool)
    for part, size in zip(parts, shape, strict=True):
        codes = partition.codes[part](start, stop)
        numbers = numbers * size + codes
        is_missing |= codes < 0
    numbers[is_missing] = -1
    return numbers


def _distinct_combinations(parts: Sequence[str], shape: Sequence[int], span: Span) -> list[pl.Series]:
    return [pl.Series(_combinations(parts, shape, span.partition, span.start, span.stop)).unique()]


@dataclass(frozen=True, eq=False)
class _CombinedKey:
    """The function that adds the combined column to a span's partition."""

    name: str
    parts: Sequence[str]
    shape: Sequence[int]  # how many labels each part has
    occurring: Integers  # the combinations that have a code, in order
    lookup: Integers | None  # from a combination to its code, with a last entry of −1, unless that is too large

    def __call__(self, span: Span) -> Partition:
        partition = span.partition
        return replace(partition, codes={**partition.codes, self.name: partial(self._read, partition)})

    def _read(self, partition: Partition, start: int, stop: int) -> Integers:
        numbers = _combinations(self.parts, self.shape, partition, start, stop)
        if self.lookup is not None:
            return self.lookup.take(numbers)
        return np.where(numbers < 0, -1, self.occurring.searchsorted(numbers)).astype(np.int32)


def derive_key(table: Table, executor: Executor, name: str) -> AddColumns:
    """Add a combined column to the table's schema, after a pass for its levels, and return what adds it to a span."""
    parts = key_parts(name)
    labels = table.schema.labels
    shape = [len(labels[part]) for part in parts]
    count = math.prod(shape)
    if count >= 2**63:
        raise LeastwiseError(f"{name} has too many combinations. Join its columns into one first.")
    pieces = executor.run(table, MOST_ROWS, Reduction(partial(_distinct_combinations, parts, shape)))
    distinct = pl.concat(pieces or [pl.Series(dtype=pl.Int64)]).unique().sort().to_numpy()
    occurring = distinct[distinct >= 0]
    lookup = None
    if count <= _TABLED:
        lookup = np.full(count + 1, -1, dtype=np.int32)
        lookup[occurring] = np.arange(len(occurring))

    codes_of_parts = np.unravel_index(occurring, [max(size, 1) for size in shape])
    names = [pl.Series(level_names(labels[part]), dtype=pl.String) for part in parts]
    gathered = [part_names.gather(codes) for part_names, codes in zip(names, codes_of_parts, strict=True)]
    combined = pl.select(pl.concat_str(*gathered, separator="^")).to_series()
    table.schema = replace(table.schema, labels={**labels, name: combined})
    return _CombinedKey(name, parts, shape, occurring, lookup)


def _on_extended(derived: Sequence[AddColumns], task: Callable[[Span], R], span: Span) -> R:
    return task(span._replace(partition=with_derived(span, derived)))


@dataclass(frozen=True)
class ExtendingExecutor:
    """An `Executor` whose spans have some derived columns too, for the passes that come before any selection."""

    executor: Executor
    derived: Sequence[AddColumns]

    @property
    def local(self) -> bool:
        """Whether the rows are on this machine."""
        return self.executor.local

    @property
    def threads(self) -> int:
        """How many threads a reduction's `finish` may use."""
        return self.executor.threads

    def run(self, table: Table, rows: int, reduction: Reduction[Span, S, R]) -> R | None:
        """Return the reduction's result, or None if the table has no rows."""
        summarise = partial(_on_extended, self.derived, reduction.summarise)
        return self.executor.run(table, rows, replace(reduction, summarise=summarise))

    def first(self, table: Table, rows: int, task: Callable[[Span], R | None]) -> R | None:
        """Return the task's answer for the first span for which that is not None."""
        return self.executor.first(table, rows, partial(_on_extended, self.derived, task))

    def map(self, table: Table, rows: int, task: Callable[[Span], R]) -> Iterator[R]:
        """Yield the task's answer for each span, in row order."""
        return self.executor.map(table, rows, partial(_on_extended, self.derived, task))
