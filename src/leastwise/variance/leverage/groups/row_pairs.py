"""The sum between single rows under absorbed effects, for which each row is one point of `pair_sums`.

With U = B̃R for a root R of G, the hat matrix is ΦΦ′ + UU′ + QQ′. So a row's features are its rows of Φ, U and Q. Two
rows meet through Φ only if they share a level of A, and through U only if they share a connected set.

Under sampling weights each of those bases has two halves that meet crosswise, as Q has in `paired_features`:

    for Φ    T = W^(−½) Φ    Y = W^½ Φ − W^(−½) (½ ΦΦ′WΦ)
    for U    T = W^(−½) U    Y = W^½ U − W^(−½) (½ UU′WU + ΦΦ′WU)

The terms in brackets are the *overlap*. They supply the part −W^(−½) ΠWΠ W^(−½) of H.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.arrays import Floats, Integers
from leastwise.kernels.sparse import by_rows, dense_product
from leastwise.variance.leverage.adjustment.sparse_effects import basis_columns, basis_values
from leastwise.variance.leverage.pair_sums import PairPoints, Tier, between_groups, row_multipliers
from leastwise.variance.leverage.pieces.piece import EffectRows, Piece
from leastwise.variance.leverage.route import TestKind
from leastwise.variance.leverage.stacks import renumbered


class RowFeatures(NamedTuple):
    """The features of some rows. Under sampling weights each comes in two halves, T and Y, and else in one."""

    loadings: Floats  # (contrast, row): the adjusted loadings
    levels: Integers  # (row,): the level of A
    sets: Integers | None  # (row,): the connected set of B's columns, if there are several
    of_a: Floats  # (row, half, feature)
    of_b: Floats  # the same for B̃ up to the border
    of_q: Floats  # the same for Q
    past_border: Any  # the rest of B̃'s as a sparse (row, half × feature) matrix, or None
    copies: Floats | None  # (row,): how often the row occurs


class _RowEffects:
    """Some rows of Φ and B as sparse matrices, with only those columns of Φ that the rows touch."""

    def __init__(self, rows: EffectRows) -> None:
        columns = basis_columns(rows)
        touched, places = renumbered(columns.ravel())
        self.phi = by_rows(places.reshape(columns.shape), basis_values(rows), len(touched))
        self.b = by_rows(rows.columns, rows.values, rows.hat.width)
        self.cross = rows.table.cross[touched]  # Φ′B
        self.weighted_cross = None if rows.hat.has_level_weights else rows.table.weighted_cross[touched]  # Φ′WB̃

    def b_tilde_times(self, coefficients: Floats) -> Floats:
        """Return B̃'s columns up to the border times dense coefficients, as (row, feature)."""
        columns_past_border = self.b.shape[1] - len(coefficients)
        padded = np.pad(coefficients, ((0, columns_past_border), (0, 0)))
        product = self.b @ padded
        product -= self.phi @ dense_product(self.cross, padded)
        return product


def _halves(basis: Floats, overlap: Floats | None, root_weights: Floats | None) -> Floats:
    """Return the (row, half, feature) features of a (row, feature) orthonormal basis."""
    if root_weights is None or overlap is None:
        return basis[:, None]
    root = root_weights[:, None]
    halves = np.empty((len(basis), 2, basis.shape[1]))
    np.divide(basis, root, out=halves[:, 0])
    np.multiply(basis, root, out=halves[:, 1])
    halves[:, 1] -= overlap / root
    return halves


def _features_of_a(rows: EffectRows) -> Floats:
    """Return the features of Φ, as (row, half, rank)."""
    basis = basis_values(rows)
    overlap = None
    if rows.root_weights is not None:
        overlap = np.einsum("jlr,lr->rj", rows.hat.weighted_a.take(rows.levels, axis=2), basis) / 2
    return _halves(basis.T, overlap, rows.root_weights)


def _features_of_b(rows: EffectRows) -> tuple[Floats, Any]:
    """Return the features of B̃: dense ones up to the border, and sparse ones past it or None."""
    hat = rows.hat
    effects = _RowEffects(rows)
    root, weighted_root = hat.roots(is_folded=True)
    border = len(root)
    overlap = None
    if weighted_root is not None:
        overlap = effects.b_tilde_times(weighted_root)
        if effects.weighted_cross is not None:
            overlap += effects.phi @ dense_product(effects.weighted_cross[:, :border], root)
    dense = _halves(effects.b_tilde_times(root), overlap, rows.root_weights)

    stand_in = hat.inverse.diagonal
    if not len(stand_in):
        return dense, None
    # Past the border R is the root of the stand-in, and U′WU is taken to be diagonal too.
    basis = (effects.b - effects.phi @ effects.cross)[:, border:] * np.sqrt(stand_in)
    if rows.root_weights is None:
        return dense, basis.tocsr()
    t_half = basis / rows.root_weights[:, None]
    y_half = basis * rows.root_weights[:, None] - t_half * (stand_in * hat.weighted_b.diagonal / 2)
    return dense, scipy.sparse.hstack([t_half, y_half], "csr")


def row_features(piece: Piece, loadings: Floats) -> RowFeatures:
    """Return the features of a piece's rows, given their adjusted loadings as (contrast, row)."""
    rows = piece.effects
    assert rows
    hat = rows.hat
    halves = 2 if piece.is_paired else 1
    if hat.width:
        of_b, past_border = _features_of_b(rows)
    else:
        of_b = np.empty((piece.group_count, halves, 0))
        past_border = None
    return RowFeatures(
        loadings=loadings,
        levels=rows.levels,
        sets=None if hat.sets is None else hat.sets[rows.columns[0]],  # All of a row's columns are in one set.
        of_a=_features_of_a(rows),
        of_b=of_b,
        of_q=piece.features.T.reshape(piece.group_count, halves, -1),
        past_border=past_border,
        copies=piece.copies,
    )


def _join_tier(keys: Sequence[Integers] | None, *kinds: Sequence[Floats]) -> Tier:
    """Return a tier from each piece's keys, and each piece's (row, half, feature) features of one or two kinds."""
    row_count = sum(len(features) for features in kinds[0])
    first_piece = [kind[0] for kind in kinds]
    halves = first_piece[0].shape[1]
    width = sum(features.shape[2] for features in first_piece)
    joined = np.empty((row_count, halves, width))
    start = 0
    for of_piece in zip(*kinds, strict=True):
        end = start + len(of_piece[0])
        np.concatenate(of_piece, axis=2, out=joined[start:end])
        start = end
    return Tier(None if keys is None else np.concatenate(keys), joined.reshape(1, row_count, -1))


def between_rows(parts: Sequence[RowFeatures], test: TestKind, diagonal: Floats, threads: int) -> Floats:
    """Return the sum between distinct rows, from each piece's features. `diagonal` is what it will be added to."""
    of_b = [part.of_b for part in parts]
    of_q = [part.of_q for part in parts]
    # Either every piece has each of these, or none has.
    sets = [part.sets for part in parts if part.sets is not None]
    copies = [part.copies for part in parts if part.copies is not None]
    past_border = [part.past_border for part in parts if part.past_border is not None]

    upper_tiers = [_join_tier(sets, of_b), _join_tier(None, of_q)] if sets else [_join_tier(None, of_b, of_q)]
    multipliers, weights = row_multipliers(np.hstack([part.loadings for part in parts]), test)
    level_tier = _join_tier([part.levels for part in parts], [part.of_a for part in parts])
    points = PairPoints(
        tiers=[level_tier, *upper_tiers],
        multipliers=multipliers,
        is_paired=of_q[0].shape[1] == 2,
        copies=np.concatenate(copies) if copies else None,
        sparse=[scipy.sparse.vstack(past_border, "csr")] if past_border else (),
    )
    sums = between_groups(points, diagonal, threads)
    return sums if weights is None else sums @ weights[:, None]
