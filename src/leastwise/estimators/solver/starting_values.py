"""What the first rows suggest to the solver: a shift and a unit for each column, and a rough fit."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.sample import PILOT_ROWS
from leastwise.estimators.solver.basis import Basis
from leastwise.kernels.doubled import Double, power_of_two
from leastwise.kernels.mapped_rows import SparseColumns


def units_for(largest: Floats) -> Floats:
    """Powers of two that bring extreme columns to about 1. The rest stay as they are, which is faster."""
    extreme = (largest > 1e30) | (largest < 1e-30)
    return np.where(extreme, 1 / power_of_two(largest), 1.0) if extreme.any() else np.ones(len(largest))


def typical(intercept: bool, block: Block) -> tuple[Floats, Floats, Floats | None]:
    """From the first rows: a typical value of each column, its units, and cross-products if more rows may follow."""
    if isinstance(columns := block.columns, SparseColumns):  # A shift would fill the dummies' zeros.
        shift, units, _ = typical(intercept, replace(block, columns=columns.values))
        return shift[columns.owners] * ~columns.shared, units[columns.owners], None
    values = np.array([column[:PILOT_ROWS] for column in columns])
    shift = np.zeros(len(values))
    with np.errstate(over="ignore", invalid="ignore"):
        if intercept:
            # A round number near the mean comes off whole numbers exactly. A constant column is left at zero.
            steps = values - values[:, :1]
            mean = values[:, 0] + steps.sum(axis=1) / steps.shape[1]
            spread = np.abs(steps, out=steps).sum(axis=1) / steps.shape[1]
            grain = power_of_two(spread / 64)
            shift[1:] = np.where(spread > 0, np.rint(mean / grain) * grain, mean)[1:]
            values -= shift[:, None]
        if (scale := block.root_total_weights) is not None:
            values *= scale[:PILOT_ROWS]
        units = units_for(np.maximum(values.max(axis=1), -values.min(axis=1)))
        if block.rows.size < 4 * len(values) or (block.rows.size < PILOT_ROWS and block.rows.kept is None):
            return shift, units, None
        if (units != 1).any():
            values *= units[:, None]
        return shift, units, values @ values.T


def whole_numbers(block: Block) -> Flags:
    """Among the first rows."""
    values = np.array([column[:PILOT_ROWS] for column in block.columns])
    return np.asarray(((values == np.floor(values)) & (np.abs(values) < 2.0**45)).all(axis=1))


def distinct_rows(block: Block) -> int:
    """Among the first ones."""
    return len(np.unique(sum(column[:PILOT_ROWS] * np.sqrt(j + 2.5) for j, column in enumerate(block.columns))))


def first_basis(shift: Floats, units: Floats, pilot: Floats | None, kept: Flags) -> tuple[Basis, Floats]:
    """The first basis and its inverse. A rough fit comes off the outcome, so that a close fit needs no extra pass."""
    used = np.flatnonzero(kept)
    matrix, inverse = np.diag(units)[:, used], np.diag(1 / units[used])
    if pilot is not None and np.isfinite(pilot).all():
        sizes = np.sqrt(pilot.diagonal()[used])
        sizes[sizes == 0] = 1
        gram = pilot[np.ix_(used, used)] / sizes / sizes[:, None]
        rough = np.linalg.solve(gram[:-1, :-1] + 1e-9 * np.eye(len(used) - 1), gram[:-1, -1]) * sizes[-1] / sizes[:-1]
        matrix[used[:-1], -1] = -rough * units[used[:-1]]
        inverse[:-1, -1] = rough / units[-1]
    return Basis(shift, Double.of(matrix), precise=False), inverse
