"""Rows under absorbed effects, as the points of the sum over pairs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.arrays import Floats, Integers
from leastwise.kernels.sparse import by_rows, dense_product
from leastwise.variance.leverage.adjustment.sparse_effects import basis_rows
from leastwise.variance.leverage.pair_sums import Points, Tier, between_groups, row_masses
from leastwise.variance.leverage.pieces.piece import EffectRows, Piece
from leastwise.variance.leverage.route import Test
from leastwise.variance.leverage.stacks import renumbered


class RowFeatures(NamedTuple):
    """The features of some rows. Under sampling weights each comes in two halves, T and Y, and else in one."""

    levels: Integers  # of A
    sets: Integers | None  # the connected set of B's columns that each row is in
    of_a: Floats  # as (row, half, feature)
    of_b: Floats  # up to the border
    of_q: Floats
    far: Any  # those of B past the border, as a sparse matrix, or None
    copies: Floats | None


class _Fitter:
    """Gives some rows their values in B̃ and in Φ, times any coefficients."""

    def __init__(self, rows: EffectRows) -> None:
        places, basis = basis_rows(rows)
        present, local = renumbered(places.ravel())
        self.a = by_rows(local.reshape(places.shape), basis, len(present))
        self.b = by_rows(rows.columns, rows.values, rows.hat.width)
        self.cross = rows.table.cross[present]
        self.weighted_cross = None if rows.hat.has_level_weights else rows.table.weighted_cross[present]

    def fitted(self, coefficients: Floats) -> Floats:
        """Return B̃ times dense coefficients of the columns up to the border."""
        padded = np.pad(coefficients, ((0, self.b.shape[1] - len(coefficients)), (0, 0)))
        fit = self.b @ padded
        fit -= self.a @ dense_product(self.cross, padded)
        return np.asarray(fit)


def _halves(basis: Floats, explained: Floats | None, root_weights: Floats | None) -> Floats:
    """Return an orthonormal basis U as (row, half, feature). Its halves are W^(−½) U and W^½ U − W^(−½) `explained`."""
    if root_weights is None or explained is None:
        return basis[:, None]
    root = root_weights[:, None]
    halves = np.empty((len(basis), 2, basis.shape[1]))
    np.divide(basis, root, out=halves[:, 0])
    np.multiply(basis, root, out=halves[:, 1])
    halves[:, 1] -= explained / root
    return halves


def _of_b(rows: EffectRows) -> tuple[Floats, Any]:
    """Return the features of B̃: dense ones up to the border, and sparse ones past it."""
    hat, fitter = rows.hat, _Fitter(rows)
    root, weighted_root = hat.roots(is_folded=True)
    explained = None
    if weighted_root is not None:
        explained = fitter.fitted(weighted_root)
        if fitter.weighted_cross is not None:
            explained += fitter.a @ dense_product(fitter.weighted_cross[:, : len(root)], root)
    near = _halves(fitter.fitted(root), explained, rows.root_weights)
    beyond = hat.metric[1]
    if not len(beyond):
        return near, None
    far = (fitter.b - fitter.a @ fitter.cross)[:, len(root) :] * np.sqrt(beyond)
    if rows.root_weights is None:
        return near, far.tocsr()
    over_root = far / rows.root_weights[:, None]
    second = far * rows.root_weights[:, None] - over_root * (beyond * hat.weighted_b[1] / 2)
    return near, scipy.sparse.hstack([over_root, second], "csr")


def row_features(piece: Piece) -> RowFeatures:
    """Return the features of a piece's rows."""
    rows = piece.effects
    assert rows
    hat, basis, levels = rows.hat, basis_rows(rows)[1], rows.levels
    halves = 2 if piece.is_paired else 1
    explained = np.einsum("jlr,lr->rj", hat.weighted_a.take(levels, axis=2), basis) / 2 if piece.is_paired else None
    of_b, far = _of_b(rows) if hat.width else (np.empty((len(levels), halves, 0)), None)
    return RowFeatures(
        levels=levels,
        sets=None if hat.sets is None else hat.sets[rows.columns[0]],
        of_a=_halves(basis.T, explained, rows.root_weights),
        of_b=of_b,
        of_q=piece.features.T.reshape(len(levels), halves, -1),
        far=far,
        copies=piece.copies,
    )


def _tier(keys: Sequence[Integers] | None, *kinds: Sequence[Floats]) -> Tier:
    """Return a tier from each piece's keys, and each piece's features of one or two kinds."""
    count = sum(len(part) for part in kinds[0])
    features = np.empty((count, kinds[0][0].shape[1], sum(kind[0].shape[2] for kind in kinds)))
    start = 0
    for parts in zip(*kinds, strict=True):
        np.concatenate(parts, axis=2, out=features[start : start + len(parts[0])])
        start += len(parts[0])
    return Tier(None if keys is None else np.concatenate(keys), features.reshape(1, count, -1))


def between_rows(parts: Sequence[tuple[RowFeatures, Floats]], test: Test, own_part: Floats, threads: int) -> Floats:
    """Return the sum between distinct rows, from each piece's features and adjusted loadings as (contrast, row)."""
    each, loadings = zip(*parts, strict=True)
    levels, sets, of_a, of_b, of_q, far, copies = zip(*each, strict=True)
    upper = [_tier(None, of_b, of_q)] if sets[0] is None else [_tier(sets, of_b), _tier(None, of_q)]
    masses, weights = row_masses(np.hstack(loadings), test)
    points = Points(
        tiers=[_tier(levels, of_a), *upper],
        masses=masses,
        is_paired=of_q[0].shape[1] == 2,
        copies=None if copies[0] is None else np.concatenate(copies),
        sparse=() if far[0] is None else [scipy.sparse.vstack(far, "csr")],
    )
    sums = between_groups(points, own_part, threads)
    return sums if weights is None else sums @ weights[:, None]
