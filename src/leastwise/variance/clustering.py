"""Which cluster each row is in, and sums within clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.arrays import Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.execution.reduction import R, Reduction
from leastwise.execution.sums import GroupSums, Pairs
from leastwise.kernels.absorbing import sizes_of
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.notes import Note, Private, note
from leastwise.sources.table import level_names


@dataclass(frozen=True)
class Clusters:
    """Which cluster each row is in, as a code below `count`. Some codes may be unused."""

    column: str
    count: int

    @staticmethod
    def of(sample: Sample, column: str) -> "Clusters":
        return Clusters(column, len(sample.table.schema.labels[column]))

    def __call__(self, block: Block) -> Integers:
        return block.rows.codes[self.column]

    def sizes(self, sample: Sample) -> Integers:
        return sample.once(self, self._counted)

    def _counted(self, block: Block) -> Integers:
        return sizes_of(self(block), None, self.count).astype(np.int64)

    def owners(self, effects: Absorber, grouping: Grouping) -> Integers | None:
        """Return the cluster of each level of an effect, if that is nested in them."""
        return effects.owners(grouping, self.column)

    def names(self, sample: Sample, codes: list[int]) -> str:
        return listed(map(quoted, level_names(sample.table.schema.labels[self.column], codes)), most=5)

    def cause(self, sample: Sample, codes: list[int]) -> Note:
        """Of a blind spot that lies in these clusters."""
        if not codes:
            return Note()
        one, names = len(codes) == 1, self.names(sample, codes)
        which = Private(
            f"cluster {names}" if one else f"each of the clusters {names}",
            "one cluster" if one else f"each of {len(codes):,} clusters",
        )
        return note("lone cluster", "{clusters} alone determines a part of the fit", clusters=which)

    def require_two(self, found: int) -> int:
        if found < 2:
            raise LeastwiseError(f"{quoted(self.column)} has one cluster in the sample. Clustering needs at least 2.")
        return found


FEW_CELLS = 1 << 18


def cell_keys(a: Clusters, b: Clusters, block: Block) -> Integers:
    """For each row, the pair of clusters that it is in."""
    return a(block).astype(np.int64) * b.count + b(block)


def cells_that_recur(sample: Sample, a: Clusters, b: Clusters) -> Integers:
    """The keys of the pairs with more than one row, in order."""

    def repeated(found: list[Integers]) -> Integers:
        ordered = np.sort(np.concatenate(found))
        again = ordered[1:][ordered[1:] == ordered[:-1]]
        distinct: Integers = again[np.diff(again, prepend=-1) > 0]
        return distinct

    return sample.run(Reduction(lambda block: [cell_keys(a, b, block)], finish=repeated))


def group_sums(
    sample: Sample,
    count: int,
    pairs: Pairs,
    rows: Callable[[Block], tuple[Integers, MappedRows, list[Any]]],
    finish: Callable[[GroupSums], R],
) -> R:
    """`rows` gives a block's group codes, its columns, and anything to be kept whole."""
    size = count * max(len(pairs[0]) // 10, 1)  # A wide table takes more rows to be worth a second copy.
    return sample.run(Reduction(lambda block: GroupSums.of(count, pairs, *rows(block)), GroupSums.merge, finish, size))
