"""The cluster that each row is in, and sums within clusters."""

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

# A *cell* is the intersection of a cluster of one column with a cluster of another. Up to this many possible cells, a
# table has a place for every one. Beyond it, only for those that hold several rows.
FEW_CELLS = 1 << 18


@dataclass(frozen=True)
class Clusters:
    """One column of clusters. Called on a block, it gives each row's code, which is below `count`.

    Some codes may belong to no row of the sample, so `count` is only an upper bound on the number of clusters.
    """

    column: str
    count: int

    @staticmethod
    def of(sample: Sample, column: str) -> "Clusters":
        """Return the clusters that a column of the sample's table defines."""
        return Clusters(column, len(sample.table.schema.labels[column]))

    def __call__(self, block: Block) -> Integers:
        return block.rows.codes[self.column]

    def sizes(self, sample: Sample) -> Integers:
        """Return the number of rows that have each code."""
        return sample.once(self, self._sizes_in)

    def _sizes_in(self, block: Block) -> Integers:
        return sizes_of(self(block), None, self.count).astype(np.int64)

    def owners(self, effects: Absorber, grouping: Grouping) -> Integers | None:
        """Return the cluster of each level of an absorbed effect, or None unless the effect is nested in them."""
        return effects.owners(grouping, self.column)

    def names(self, sample: Sample, codes: list[int]) -> str:
        """Return the quoted names of the first few of these clusters, for a message."""
        labels = sample.table.schema.labels[self.column]
        return listed(map(quoted, level_names(labels, codes)), most=5)

    def cause(self, sample: Sample, codes: list[int]) -> Note:
        """Return the clause that blames these clusters for the directions of leverage one."""
        if not codes:
            return Note()
        names = self.names(sample, codes)
        if len(codes) == 1:
            which = Private(f"cluster {names}", "one cluster")
        else:
            which = Private(f"each of the clusters {names}", f"each of {len(codes):,} clusters")
        return note("lone cluster", "{clusters} alone determines a part of the fit", clusters=which)

    def require_two(self, present: int) -> int:
        """Return the number of clusters that are present in the sample, and refuse if it is under 2."""
        if present < 2:
            raise LeastwiseError(f"{quoted(self.column)} has one cluster in the sample. Clustering needs at least 2.")
        return present


def cell_keys(first: Clusters, second: Clusters, block: Block) -> Integers:
    """Return for each row one number that names the pair of clusters that it is in."""
    return first(block).astype(np.int64) * second.count + second(block)


def cells_that_recur(sample: Sample, first: Clusters, second: Clusters) -> Integers:
    """Return the sorted keys of the cells that hold more than one row."""

    def repeated(keys_by_block: list[Integers]) -> Integers:
        keys = np.sort(np.concatenate(keys_by_block))
        repeats = keys[1:][keys[1:] == keys[:-1]]
        distinct: Integers = repeats[np.diff(repeats, prepend=-1) > 0]
        return distinct

    return sample.run(Reduction(lambda block: [cell_keys(first, second, block)], finish=repeated))


def group_sums(
    sample: Sample,
    count: int,
    pairs: Pairs,
    rows: Callable[[Block], tuple[Integers, MappedRows, list[Any]]],
    finish: Callable[[GroupSums], R],
) -> R:
    """Sum the products of some pairs of columns within each of `count` groups, in one pass, and apply `finish`.

    `pairs` lists the left columns and then the right ones. `rows` gives a block's group codes, its columns, and a list
    of anything that is to be kept whole.
    """

    def summarise(block: Block) -> GroupSums:
        return GroupSums.of(count, pairs, *rows(block))

    size = count * max(len(pairs[0]) // 10, 1)  # A wide table takes more rows to be worth a second copy.
    return sample.run(Reduction(summarise, GroupSums.merge, finish, size))
