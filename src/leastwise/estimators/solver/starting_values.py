"""What the first rows suggest to the solver: a shift and a unit for each column, and a rough fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.sample import FIRST_ROWS
from leastwise.estimators.solver.basis import Basis
from leastwise.kernels.doubled import Double, power_of_two
from leastwise.kernels.mapped_rows import SparseColumns

_ROWS_PER_COLUMN = 4  # With fewer, a rough fit is not worth making.
_RIDGE = 1e-9  # lets the rough fit go through where the first rows are collinear


class StartingValues(NamedTuple):
    """How the columns are brought near 0 and to an ordinary size before they are first squared."""

    shift: Floats  # (p + 1,), a typical value of each column
    units: Floats  # (p + 1,), the powers of two that the shifted columns are multiplied by
    gram: Floats | None = None  # of the first rows in those units, if more rows may follow

    @property
    def is_rescaled(self) -> bool:
        """Whether some column is so large or so small that it needs a unit other than 1."""
        return bool((self.units != 1).any())

    def first_basis(self, kept: Flags) -> tuple[Basis, Floats]:
        """Return the basis of the first pass over these columns, and the inverse of its matrix.

        A rough fit comes off the outcome, so that a close fit needs no extra pass.
        """
        used = np.flatnonzero(kept)
        matrix = np.diag(self.units)[:, used]
        inverse = np.diag(1 / self.units[used])
        if self.gram is not None and np.isfinite(self.gram).all():
            slopes = _rough_fit(self.gram[np.ix_(used, used)])
            regressors = used[:-1]
            matrix[regressors, -1] = -slopes * self.units[regressors]
            inverse[:-1, -1] = slopes / self.units[-1]
        return Basis(self.shift, Double.of(matrix), precise=False), inverse


def _rough_fit(gram: Floats) -> Floats:
    """Return the slopes of the last column on the others, by the normal equations."""
    lengths = np.sqrt(gram.diagonal())
    lengths[lengths == 0] = 1
    cosines = gram / lengths / lengths[:, None]
    ridge = _RIDGE * np.eye(len(gram) - 1)
    return np.linalg.solve(cosines[:-1, :-1] + ridge, cosines[:-1, -1]) * lengths[-1] / lengths[:-1]


def units_for(largest: Floats) -> Floats:
    """Return powers of two that bring extreme columns to about 1. The rest stay as they are, which is faster."""
    is_extreme = (largest > 1e30) | (largest < 1e-30)
    if not is_extreme.any():
        return np.ones(len(largest))
    return np.where(is_extreme, 1 / power_of_two(largest), 1.0)


def _first_rows(block: Block) -> Floats:
    """Return a copy of the block's first rows, as (column, row)."""
    return np.array([column[:FIRST_ROWS] for column in block.columns])


def _round_means(values: Floats) -> Floats:
    """Return a round number near each column's mean, which comes off whole numbers exactly.

    A constant column gets its own value, and so is left at zero.
    """
    rows = values.shape[1]
    steps = values - values[:, :1]
    mean = values[:, 0] + steps.sum(axis=1) / rows
    spread = np.abs(steps, out=steps).sum(axis=1) / rows
    grain = power_of_two(spread / 64)
    return np.where(spread > 0, np.rint(mean / grain) * grain, mean)


def starting_values(intercept: bool, block: Block) -> StartingValues:
    """Return the starting values that a sample's first block suggests."""
    columns = block.columns
    if isinstance(columns, SparseColumns):
        of_slots = starting_values(intercept, replace(block, columns=columns.values))
        # A shift would fill the dummies' zeros.
        return StartingValues(of_slots.shift[columns.owners] * ~columns.shared, of_slots.units[columns.owners])

    values = _first_rows(block)
    shift = np.zeros(len(values))
    with np.errstate(over="ignore", invalid="ignore"):
        if intercept:
            shift[1:] = _round_means(values)[1:]
            values -= shift[:, None]
        scale = block.root_total_weights
        if scale is not None:
            values *= scale[:FIRST_ROWS]
        units = units_for(np.maximum(values.max(axis=1), -values.min(axis=1)))

        is_whole_sample = block.rows.size < FIRST_ROWS and block.rows.kept is None
        if is_whole_sample or block.rows.size < _ROWS_PER_COLUMN * len(values):
            return StartingValues(shift, units)
        if (units != 1).any():
            values *= units[:, None]
        return StartingValues(shift, units, values @ values.T)


def whole_numbers(block: Block) -> Flags:
    """Say for each column whether its first rows are all whole numbers that float64 holds with room to spare."""
    values = _first_rows(block)
    is_whole = (values == np.floor(values)) & (np.abs(values) < 2.0**45)
    return np.asarray(is_whole.all(axis=1))


def distinct_rows(block: Block) -> int:
    """Return how many of the first rows differ from one another."""
    # Rows that differ almost surely differ in a sum with irrational weights.
    checksums = sum(column[:FIRST_ROWS] * np.sqrt(j + 2.5) for j, column in enumerate(block.columns))
    return len(np.unique(checksums))
