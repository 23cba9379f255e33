"""What is read from each block of rows, and then travels with a row while the rows are sorted into groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.absorb.arrangement import Layout
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.clustering import Clusters
from leastwise.variance.scores import summable


class RowFields(NamedTuple):
    """The values that a piece is made from. Each array is (value, row), even if it has one value for a row."""

    scores: Floats  # [Q e]′, with a residual for each outcome
    weighted_q: Floats | None = None  # what the effects leave of WQ, unless that is all of it
    sampling: Floats | None = None  # the sampling weights
    copies: Floats | None = None  # how often each row occurs, where rows are the groups
    positions: Integers | None = None  # each row's place in the data, where rows are the groups
    levels: Integers | None = None  # each row's level of A, where the rows are not sorted by those
    basis: Floats | None = None  # This and the next two are Φ′ and B′, as in `Cells`.
    columns: Integers | None = None
    values: Floats | None = None


def weighted_q_block(rows: Callable[[Block], MappedRows], block: Block) -> Block:
    """Return a block whose columns, once it is weighted, are WQ. `rows` gives [Q e]."""
    assert block.sampling is not None
    assert block.scale is not None
    q = kernels.transform(rows(block))[:-1]
    q *= block.sampling / block.scale
    return block.with_columns(list(q), weighted=True)


@dataclass(frozen=True, eq=False)
class FieldReader:
    """A reader turns a block into fields. It holds no row, so workers can be sent a copy."""

    rows: Callable[[Block], MappedRows]  # gives [Q e]
    residuals: Callable[[Block], Floats] | None  # gives (outcome, row) residuals that take the place of e
    clusters: Clusters | None
    is_sampled: bool
    # The rest is given only where absorbed effects add to the leverages.
    layout: Layout | None = None
    whitening: Floats | None = None  # the maps from A's columns to Φ's
    weighted_q_fit: list[list[Floats]] | None = None  # the fit of WQ on the effects, unless it is 0
    is_by_level: bool = False  # whether rows are to be sorted by their level of A

    def __call__(self, block: Block) -> tuple[Integers, RowFields]:
        """Return the key by which each row is sorted, and the rows' fields."""
        scores = kernels.transform(summable(self.rows(block), block))
        k = len(scores) - 1
        if self.residuals:
            scores = np.vstack([scores[:k], self.residuals(block) * np.sqrt(block.frequencies)])
        fields = RowFields(scores)
        if self.is_sampled and block.sampling is not None:
            fields = fields._replace(sampling=block.sampling[None])
        if self.clusters is None:
            copies = None if block.counts is None else block.counts[None]
            fields = fields._replace(copies=copies, positions=block.rows.positions[None])
        if self.layout is None or self.whitening is None:
            assert self.clusters
            return self.clusters(block), fields

        if self.weighted_q_fit:
            # The effects are subtracted from unweighted columns, and the weights are put back afterwards.
            root_weights = np.sqrt(block.total_weights_or_ones)
            unweighted = scores[:k] * (block.sampling / root_weights)
            remainder = self.layout.subtract(self.weighted_q_fit, block.rows, list(unweighted))
            remainder *= root_weights
            fields = fields._replace(weighted_q=remainder)
        levels, basis, columns, values = self.layout.entries(self.whitening, block)
        fields = fields._replace(basis=basis, columns=columns, values=values)
        if self.is_by_level:
            return levels, fields
        keys = self.clusters(block) if self.clusters else levels
        return keys, fields._replace(levels=levels[None])
