"""A few absorbed effects turned back into dummy columns, for the methods that need the whole hat matrix.

A, Φ, B and B̃ are as in the `absorb` package. The dummies are made orthonormal, and orthogonal to Q, so that together
with Q they are the basis of the regression with dummies.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from leastwise import kernels
from leastwise.absorb.absorber import Absorber
from leastwise.absorb.arrangement import spelt_out
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.kernels.mapped_rows import MappedRows, SparseColumns
from leastwise.kernels.sparse import by_rows, matrices
from leastwise.variance.scores import Scores

MOST_COLUMNS = 500  # of dummies
_MOST_GROWTH = 1e3  # of the rounding in the dummies' cross-products, up to which those may be taken as they stand


def expanded(scores: Scores, purpose: str, advice: str, cluster: str | None = None) -> Scores:
    """Return the scores of the regression with dummies, whose coordinates follow the k of the slopes.

    A gets no dummies if it is nested in the `cluster` column. `purpose` and `advice` word the refusal of too many.
    """
    effects = scores.effects
    if effects is None:
        return scores
    is_nested = bool(cluster and effects.owners(effects.layout.groupings[0], cluster) is not None)
    width = effects.rank
    if is_nested:
        width -= len(_independent_columns_of_a(effects.whitening))
    if width > MOST_COLUMNS or not effects.exact:
        which = "that are not nested in the clusters" if cluster else "in all"
        raise LeastwiseError(
            f"{purpose} takes up to {MOST_COLUMNS} absorbed effects {which}, and here are {width:,}. {advice}"
        )
    if not width:
        return replace(scores, effects=None)
    return as_columns(scores, without_a=is_nested)


def as_columns(scores: Scores, without_a: bool = False) -> Scores:
    """Return the scores of the regression with dummies, for effects that are known to be few and exact."""
    effects = scores.effects
    assert effects
    # The functions below go to workers, so they must not refer to the scores or the absorber.
    rows = scores.rows
    layout = effects.layout
    whitening = effects.whitening
    to_basis = _map_to_orthonormal(effects, without_a)
    k = scores.k
    entries, width = to_basis.shape

    def with_dummies(block: Block) -> MappedRows:
        *q, residual = kernels.transform(rows(block))
        places, values = _sparse_rows(whitening, *layout.entries(whitening, block))
        dummies = (by_rows(places, values, entries) @ to_basis).toarray("F").T
        return MappedRows.of([*q, *(dummies / np.sqrt(block.frequencies)), residual])

    def in_slots(block: Block) -> MappedRows:
        """Return the rows [Q Φ B e], with Φ and B left sparse."""
        *q, residual = kernels.transform(rows(block))
        places, values = _sparse_rows(whitening, *layout.entries(whitening, block))
        if block.counts is not None:
            values = values / np.sqrt(block.counts)
        size = k + entries + 1
        places_of_q = np.arange(k, dtype=np.int32)[:, None]
        place_of_residual = np.array([size - 1], np.int32)
        columns = SparseColumns(
            [*q, *values, residual],
            [*places_of_q, *(places + np.int32(k)), place_of_residual],
            np.zeros(size, np.intp),
        )
        return MappedRows(columns, np.zeros(size), np.eye(size), None)

    sample = scores.sample.derive(lambda block: block, k + width)
    wide = Scores(sample, with_dummies, scores.classical[0, 0] * np.eye(k + width), scores.df_residual)
    if not fit_slots(scores):
        return wide
    mapping = scipy.linalg.block_diag(np.eye(k), to_basis.toarray())
    return replace(wide, unmapped=(in_slots, mapping), slotted=True)


def fit_slots(scores: Scores) -> bool:
    """Say whether the dummies of a fit's effects can be summed as sparse columns, and lose no digits that way."""
    effects = scores.effects
    assert effects
    slots = scores.k + len(effects.whitening) + len(effects.layout.parts) + 1
    if slots > kernels.fused_width or not effects.exact:
        return False
    equations = effects.equations
    if not equations:
        return True
    growth = equations.lengths @ np.square(equations.root)
    return bool(growth.max(initial=0) <= _MOST_GROWTH)


def padded(contrasts: Floats, k: int) -> Floats:
    """Return contrasts of the slopes with zeros for the dummies, so that they have k rows."""
    return np.pad(contrasts, ((0, k - len(contrasts)), (0, 0)))


def _independent_columns_of_a(whitening: Floats) -> Integers:
    """Return the positions of A's columns that are not collinear within their level."""
    return np.flatnonzero(np.einsum("jjl->lj", whitening))


def _sparse_rows(
    whitening: Floats, levels: Integers, basis: Floats | None, columns: Integers, values: Floats | None
) -> tuple[Integers, Floats]:
    """Return each row's columns in [Φ B] and its values there, each as (entry, row)."""
    ranks = len(whitening)
    places_in_a = levels.astype(np.int32, copy=False) * np.int32(ranks) + np.arange(ranks, dtype=np.int32)[:, None]
    places_in_b = columns + np.int32(whitening[0].size)
    values_in_a = spelt_out(whitening, levels, basis)
    values_in_b = np.broadcast_to(1.0, columns.shape) if values is None else values
    return np.vstack([places_in_a, places_in_b]), np.vstack([values_in_a, values_in_b])


def _map_to_partialled(effects: Absorber) -> Any:
    """Return the sparse map from [Φ B] to [Φ B̃]."""
    width_of_a = effects.whitening[0].size
    identity = scipy.sparse.eye_array(width_of_a + effects.layout.starts[-1], format="csr")
    if not effects.equations:
        return identity
    phi, b = matrices(effects.cells)
    cross = (phi.T.tocsr() @ b).tocoo()
    return identity - scipy.sparse.csr_array((cross.data, (cross.row, width_of_a + cross.col)), identity.shape)


def _map_to_orthonormal(effects: Absorber, without_a: bool) -> Any:
    """Return the sparse map from [Φ B] to an orthonormal basis of all the effects, or of B̃ alone."""
    to_partialled = _map_to_partialled(effects)
    kept_of_a = np.empty(0, np.intp) if without_a else _independent_columns_of_a(effects.whitening)
    parts = [to_partialled[:, kept_of_a]]
    if effects.equations:
        width_of_a = effects.whitening[0].size
        parts.append(scipy.sparse.csr_array(to_partialled[:, width_of_a:] @ effects.equations.root))
    return scipy.sparse.hstack(parts, "csr")
