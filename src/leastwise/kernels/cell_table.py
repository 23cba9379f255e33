"""What the kernels for absorbed effects take and return.

A is the effect with most levels, and B holds all the others. A *part* is one intercept or one slope of an effect, so
that each row is not 0 in just one of a part's columns. The C reads these tuples by position.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers

LANES = 4  # Columns of effects are carried four at a time, side by side in the rows of a table.


class Part(NamedTuple):
    """One intercept or slope of an effect, for n rows."""

    levels: Integers  # (n,): the level of each row
    values: Floats | None  # (n,): the variable that a slope multiplies, or None for an intercept
    effects: Floats  # (level, lane)


class Cells(NamedTuple):
    """The weighted rows of [A B], sorted into runs that are each a whole level of A."""

    bounds: Integers  # the row at which each run starts, and then the end of the last
    basis: Floats | None  # (rank, row): A's columns, orthonormal in each run; None if that is just the constant
    columns: Integers  # (part, row): the one column of each part of B in which the row is not 0
    values: Floats | None  # (part, row): what it is there, or None for ones
    width: int  # the number of columns of B

    @property
    def ranks(self) -> int:
        """The number of columns that A has for each of its levels."""
        return 1 if self.basis is None else len(self.basis)


class Schur(NamedTuple):
    """What is needed of the Schur complement S = B′B − B′AA′B, where A's columns are orthonormal.

    Where one effect with no slopes makes up all of S past the border, that part is the Laplacian of a graph.
    """

    border: Floats  # the first few columns of S
    diagonal: Floats
    ends: Integers | None  # (2, edge): the graph's edges, unless they would be too many
    weights: Floats  # of those edges


class BlockEffects(NamedTuple):
    """The effects' part of some clusters' own blocks of the hat matrix. kernels/blocks.py has the formulas."""

    levels: Cells  # the whole of every level of A that the clusters touch
    rows: Cells  # the clusters' rows, with a run for each cluster
    runs: Integers  # the run of `levels` that each of those rows lies in
    sets: Integers | None  # the connected set of each column of B, if there are several
    level_weights: Floats | None  # the sampling weights of the rows in `levels`
    root_weights: Floats | None  # the square roots of those in `rows`
    inverse: Floats  # G, up to the border
    beyond: Floats  # the diagonal that stands in for G past the border
    weighted_inverse: Floats | None  # V, in the same two parts
    weighted_beyond: Floats | None
    drops_a: bool  # whether the vectors have no part along A and can gain none, so that Φ′x and Φ′y are 0


def in_lanes(matrix: Floats) -> list[Floats]:
    """Cut the last axis into arrays of `LANES` columns, and pad the last of them with zeros."""
    *leading_shape, width = matrix.shape
    tables = [np.zeros((*leading_shape, LANES)) for _ in range(0, width, LANES)]
    for column in range(width):
        table, lane = divmod(column, LANES)
        tables[table][..., lane] = matrix[..., column]
    return tables


def spread(starts: Integers, sizes: Integers) -> Integers:
    """Return the positions in these ranges, one range after another: starts (5, 0) and sizes (2, 1) give 5, 6, 0."""
    starts_in_result = sizes.cumsum() - sizes
    return np.repeat(starts - starts_in_result, sizes) + np.arange(sizes.sum())
