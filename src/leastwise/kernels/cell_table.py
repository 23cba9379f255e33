"""What the kernels for absorbed effects take. A is the effect with most levels, and B holds all the others."""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers

LANES = 4  # Columns of effects are carried four at a time, as the rows of a table.


class Part(NamedTuple):
    """One intercept or slope of an effect, for some rows."""

    levels: Integers
    values: Floats | None  # None for ones
    effects: Floats  # for each level, its lanes


class Cells(NamedTuple):
    """Weighted rows of A and B, in runs that are each a whole level of A."""

    bounds: Integers
    basis: Floats | None  # the columns of A, orthonormal in each run; None if that is just the constant
    columns: Integers  # for each part of B, the one of its columns in which a row is not 0,
    values: Floats | None  # and what it is there; None for ones
    width: int  # of B

    @property
    def ranks(self) -> int:
        return 1 if self.basis is None else len(self.basis)


class Schur(NamedTuple):
    """S = B′B − B′AA′B."""

    border: Floats  # its first few columns
    diagonal: Floats
    ends: Integers | None  # Where one effect with no slopes makes up the rest, that is a graph's Laplacian. Its edges,
    weights: Floats  # unless they would be too many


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
    parts = [np.zeros((*matrix.shape[:-1], LANES)) for _ in range(0, matrix.shape[-1], LANES)]
    for column in range(matrix.shape[-1]):
        parts[column // LANES][..., column % LANES] = matrix[..., column]
    return parts


def spread(starts: Integers, sizes: Integers) -> Integers:
    """The positions in these ranges, one range after another."""
    positions: Integers = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return positions
