"""The choice, for each cluster, between forming its dense block and taking Lanczos's steps.

The formulas are rough running times in microseconds. They decide only which method runs, so a wrong guess costs time
and no accuracy.
"""

import math

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.kernels.cell_table import LANES
from leastwise.variance.leverage.adjustment.dense_powers import SERIES_LIMIT
from leastwise.variance.leverage.adjustment.diagonal_blocks import DiagonalBlocks
from leastwise.variance.leverage.adjustment.row_leverages import feature_leverages
from leastwise.variance.leverage.pieces.piece import Piece

_STEPS_PER_DIGIT = 0.6  # Lanczos's steps for each digit of the answer, at a usual leverage
_SOLVED_DENSE = 200  # the most rows for which one solve for each column of B gives a cluster its whole block


def prefers_dense(blocks: DiagonalBlocks, vectors: int, tolerance: float, kernel_runs: int = 1) -> Flags:
    """Say for which clusters the dense block is the quicker way to adjust so many vectors.

    `kernel_runs` is how many usual runs of the C kernel the other way would take.
    """
    piece = blocks.piece
    if blocks.has_kernel and vectors * kernel_runs <= 2 * LANES:
        return np.zeros(piece.group_count, np.bool_)
    rows = piece.sizes.astype(np.float64)
    steps = np.minimum(-_STEPS_PER_DIGIT * np.log10(tolerance), rows)
    if piece.effects and piece.effects.hat.solves:
        # Solves take nearly all the time. A dense block needs one for each row, and Lanczos for each step and vector.
        equations = piece.effects.hat.effects.equations
        if equations and equations.anchors is not None:
            return rows <= _SOLVED_DENSE
        return rows <= steps * vectors
    effects_time = _effects_time(piece, rows)
    dense_time = _dense_time(piece, rows, vectors, steps, effects_time)
    step_time = effects_time + rows * (len(piece.features) + 8) / 6000 + 0.02  # for one vector
    if blocks.has_kernel:
        # The kernel takes its vectors `LANES` at a time.
        return dense_time < kernel_runs * steps * LANES * math.ceil(vectors / LANES) * step_time
    numpy_calls = 500 / piece.group_count  # The clusters share the fixed cost of each step.
    return dense_time < steps * (vectors * (5 * step_time + rows / 50 + steps / 10) + numpy_calls)


def _effects_time(piece: Piece, rows: Floats) -> Floats | float:
    """Return each cluster's time for one vector's product with the effects' part of its block."""
    if not piece.effects:
        return 0.0
    columns_touched = np.minimum(rows * len(piece.effects.columns), piece.effects.hat.width)
    products = 3 if piece.is_paired else 1  # Sampling weights need G b_x, G b_y and V b_x.
    return (rows / 500 + columns_touched**2 / 12_000) * products


def _dense_time(piece: Piece, rows: Floats, vectors: int, steps: Floats, effects_time: Floats | float) -> Floats:
    """Return each cluster's time to form its block, take the power and apply it."""
    takes_series: Flags | bool = False
    if not piece.effects:
        traces = piece.sums(feature_leverages(piece)[None])[0]
        takes_series = np.abs(traces) < 3 * SERIES_LIMIT  # The trace is a cheap guide to the norm.
    series_time = 1.5 * steps * (0.1 + rows**3 / 15_000)
    eigenvector_time = rows**2 / 10 + rows**3 / 5000
    power_time = np.where(takes_series, series_time, eigenvector_time)
    products_time = rows * (len(piece.features) + vectors) * (1 / 400 + rows / 15_000)
    numpy_calls = 100 / piece.group_count
    return 1 + rows * effects_time + products_time + power_time + numpy_calls
