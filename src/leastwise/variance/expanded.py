"""A few effects as columns after all, for the methods that need the whole hat matrix."""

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

MOST_COLUMNS = 500
_GROWTH = 1e3  # of the rounding in the dummies' cross-products, up to which those may be taken as they stand


def _entries(
    whitening: Floats, levels: Integers, basis: Floats | None, columns: Integers, values: Floats | None
) -> tuple[Integers, Floats]:
    """Return each row's columns in [Φ B] and its values there, each as (entry, row)."""
    ranks = len(whitening)
    of_a = levels.astype(np.int32, copy=False) * np.int32(ranks) + np.arange(ranks, dtype=np.int32)[:, None]
    places = np.vstack([of_a, columns + np.int32(whitening[0].size)])
    of_b = np.broadcast_to(1.0, columns.shape) if values is None else values
    return places, np.vstack([spelt_out(whitening, levels, basis), of_b])


def _partialling(effects: Absorber) -> Any:
    """Return the sparse map from [Φ B] to [Φ B̃]."""
    width_of_a = effects.whitening[0].size
    identity = scipy.sparse.eye_array(width_of_a + effects.layout.starts[-1], format="csr")
    if not effects.equations:
        return identity
    a, b = matrices(effects.cells)
    cross = (a.T.tocsr() @ b).tocoo()
    return identity - scipy.sparse.csr_array((cross.data, (cross.row, width_of_a + cross.col)), identity.shape)


def expanded(scores: Scores, purpose: str, advice: str, cluster: str | None = None) -> Scores:
    """The scores of the regression with dummies, which follow the slopes. A needs none if it is nested."""
    if (effects := scores.effects) is None:
        return scores
    nested = bool(cluster and effects.owners(effects.layout.groupings[0], cluster) is not None)
    width = effects.rank - nested * len(_free(effects.whitening))
    if width > MOST_COLUMNS or not effects.exact:
        which = "that are not nested in the clusters" if cluster else "in all"
        raise LeastwiseError(
            f"{purpose} takes up to {MOST_COLUMNS} absorbed effects {which}, and here are {width:,}. {advice}"
        )
    return as_columns(scores, nested) if width else replace(scores, effects=None)


def fit_slots(scores: Scores) -> bool:
    """Say whether the dummies of a fit's effects can be summed in slots, and lose no digits there."""
    effects = scores.effects
    assert effects
    slots = scores.k + len(effects.whitening) + len(effects.layout.parts) + 1
    if slots > kernels.fused_width or not effects.exact:
        return False
    equations = effects.equations
    return not equations or (equations.lengths @ np.square(equations.root)).max(initial=0) <= _GROWTH


def as_columns(scores: Scores, without_a: bool = False) -> Scores:
    """Return the scores of the regression with dummies, for effects that are known to be few and exact."""
    effects, rows, k = scores.effects, scores.rows, scores.k
    assert effects
    layout, whitening, equations = effects.layout, effects.whitening, effects.equations
    own = np.empty(0, np.intp) if without_a else _free(whitening)
    whole, start = _partialling(effects), whitening[0].size
    others = [scipy.sparse.csr_array(whole[:, start:] @ equations.root)] if equations else []
    matrix = scipy.sparse.hstack([whole[:, own], *others], "csr")
    width = matrix.shape[1]

    def with_dummies(block: Block) -> MappedRows:
        z, entries = kernels.transform(rows(block)), layout.entries(whitening, block)
        dummies = (by_rows(*_entries(whitening, *entries), matrix.shape[0]) @ matrix).toarray("F").T
        return MappedRows.of([*z[:-1], *(dummies / np.sqrt(block.frequencies)), z[-1]])

    sample = scores.sample.derive(lambda block: block, k + width)
    wide = Scores(sample, with_dummies, scores.classical[0, 0] * np.eye(k + width), scores.df_residual)
    if not fit_slots(scores):
        return wide
    size = k + matrix.shape[0] + 1

    def in_slots(block: Block) -> MappedRows:
        z = kernels.transform(rows(block))
        places, values = _entries(whitening, *layout.entries(whitening, block))
        dummies = (part if block.counts is None else part / np.sqrt(block.counts) for part in values)
        lone = np.append(np.arange(k), size - 1).astype(np.int32)[:, None]
        columns = [*z[:-1], *dummies, z[-1]], [*lone[:-1], *(places + np.int32(k)), lone[-1]]
        return MappedRows(SparseColumns(*columns, np.zeros(size, np.intp)), np.zeros(size), np.eye(size), None)

    return replace(wide, unmapped=(in_slots, scipy.linalg.block_diag(np.eye(k), matrix.toarray())), slotted=True)


def _free(whitening: Floats) -> Integers:
    """The columns of A that are not collinear within their level."""
    return np.flatnonzero(np.einsum("jjl->lj", whitening))


def padded(contrasts: Floats, k: int) -> Floats:
    return np.pad(contrasts, ((0, k - len(contrasts)), (0, 0)))
