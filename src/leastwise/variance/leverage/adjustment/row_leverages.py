"""The diagonal of the hat matrix, in two parts: that of the regressors, and that of the absorbed effects.

φ and b̃ are one row of Φ and of B̃.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.kernels import absorbing
from leastwise.variance.leverage.adjustment.diagonal_blocks import DiagonalBlocks
from leastwise.variance.leverage.adjustment.sparse_effects import basis_values
from leastwise.variance.leverage.pieces.effects_hat import Bordered
from leastwise.variance.leverage.pieces.piece import EffectRows, Piece


class EffectLeverages(NamedTuple):
    """The effects' part of the diagonal of H, with a value for each row."""

    total: Floats
    stand_in: Floats  # how much of Π_ii rests on the stand-in for G


def feature_leverages(piece: Piece) -> Floats:
    """Return the part of each row's leverage that comes from the regressors: q′q, or 2 t′y if features are paired."""
    if not piece.is_paired:
        return np.einsum("fi,fi->i", piece.features, piece.features)
    t_half, y_half = np.split(piece.features, 2)
    return 2 * np.einsum("fi,fi->i", t_half, y_half)


def effect_leverages(rows: EffectRows) -> EffectLeverages:
    """Return the effects' part of each row's leverage: Π_ii, or under sampling weights 2 Π_ii − (ΠWΠ)_ii / w_i."""
    exact, stand_in = _quadratic_forms(rows, rows.hat.inverse)
    if rows.root_weights is None:
        return EffectLeverages(exact + stand_in, stand_in)
    weights = np.square(rows.root_weights)
    sandwich = _sandwich_diagonal(rows, weights)
    return EffectLeverages(2 * (exact + stand_in) - sandwich / weights, stand_in)


def _quadratic_forms(rows: EffectRows, matrix: Bordered) -> Floats:
    """Return φ′φ + b̃′Mb̃ for a matrix M, as a (2, row) array: all but the part past the border, and that part."""
    if rows.piece_table:
        return absorbing.leverages(rows.piece_table.cells, matrix.dense, matrix.diagonal)
    # Single rows are left unsorted only if there is no B.
    basis = basis_values(rows)
    return np.array([np.einsum("ji,ji->i", basis, basis), np.zeros(basis.shape[1])])


def _sandwich_diagonal(rows: EffectRows, weights: Floats) -> Floats:
    """Return (ΠWΠ)_ii = φ′(Φ′WΦ)φ + 2 φ′(Φ′WB̃)Gb̃ + b̃′Vb̃ for each row."""
    hat = rows.hat
    basis = basis_values(rows)
    within_a = np.einsum("jr,jlr,lr->r", basis, hat.weighted_a.take(rows.levels, axis=2), basis)
    if not rows.piece_table:
        return within_a
    within_b = _quadratic_forms(rows, hat.weighted_inverse).sum(axis=0) - np.square(basis).sum(axis=0)
    if hat.has_level_weights:  # The middle term is 0.
        return within_a + within_b
    # A column of WΦ is 0 outside one level, so that level's block of Π gives ΠWΦ there. Row i of it, times φ, is the
    # first term plus half of the middle one.
    first_and_half_middle = np.einsum("ji,ji->i", basis, _level_blocks(rows).times(basis * weights))
    return 2 * first_and_half_middle - within_a + within_b


def _level_blocks(rows: EffectRows) -> DiagonalBlocks:
    """Return the blocks of Π whose groups are the levels of A, which the rows must hold whole."""
    table = rows.piece_table
    assert table
    effects = rows._replace(hat=rows.hat.unweighted, piece_table=table.unweighted, root_weights=None)
    empty = np.empty((0, len(rows.runs)))
    piece = Piece(table.levels, table.cells.bounds, loadings=empty, residuals=empty, features=empty, effects=effects)
    return DiagonalBlocks(piece)
