"""A few effects as columns after all, for the methods that need the whole hat matrix."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import scipy

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.kernels.linear import Indexed, Linear
from leastwise.variance.absorbed.hat_factors import effect_entries, partialling, raw_rows
from leastwise.variance.covariance import Degrees, Freedom
from leastwise.variance.joint_sums import JointSums
from leastwise.variance.scores import Scores

MOST_COLUMNS = 500
_GROWTH = 1e3  # of the rounding in the dummies' cross-products, up to which those may be taken as they stand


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


def as_columns(scores: Scores, without_a: bool = False) -> Scores:
    """The same, for effects that are known to be few and exact."""
    effects, rows, k = scores.effects, scores.rows, scores.k
    assert effects
    layout, whitening, equations = effects.layout, effects.whitening, effects.equations
    own = np.empty(0, np.intp) if without_a else _free(whitening)
    whole, start = partialling(effects, 0), whitening[0].size
    others = [scipy.sparse.csr_array(whole[:, start:] @ equations.root)] if equations else []
    matrix = scipy.sparse.hstack([whole[:, own], *others], "csr")
    width = matrix.shape[1]

    def with_dummies(block: Block) -> Linear:
        z, entries = kernels.transform(rows(block)), layout.entries(whitening, block)
        dummies = (raw_rows(whitening, layout, *entries, z[:0]) @ matrix).toarray("F").T
        return Linear.of([*z[:-1], *(dummies / np.sqrt(block.times)), z[-1]])

    sample = scores.sample.derive(lambda block: block, k + width)
    wide = Scores(sample, with_dummies, scores.classical[0, 0] * np.eye(k + width), scores.df_residual)
    size, slots = k + matrix.shape[0] + 1, k + len(whitening) + len(layout.parts) + 1
    if slots > kernels.fused_width or (equations and (equations.lengths @ equations.root**2).max(initial=0) > _GROWTH):
        return wide

    def in_slots(block: Block) -> Linear:
        z, (places, values) = (
            kernels.transform(rows(block)),
            effect_entries(whitening, *layout.entries(whitening, block)),
        )
        dummies = (part if block.counts is None else part / np.sqrt(block.counts) for part in chain(*values))
        lone = np.append(np.arange(k), size - 1).astype(np.int32)[:, None]
        columns = [*z[:-1], *dummies, z[-1]], [*lone[:-1], *(np.vstack(places) + np.int32(k)), lone[-1]]
        return Linear(Indexed(*columns, np.zeros(size, np.intp)), np.zeros(size), np.eye(size), None)

    return replace(wide, unmapped=(in_slots, scipy.linalg.block_diag(np.eye(k), matrix.toarray())), slotted=True)


def _free(whitening: Floats) -> Integers:
    """The columns of A that are not collinear within their level."""
    return np.flatnonzero(np.einsum("jjl->lj", whitening))


def padded(contrasts: Floats, k: int) -> Floats:
    return np.pad(contrasts, ((0, k - len(contrasts)), (0, 0)))


@dataclass(frozen=True)
class Padded:
    """Degrees of freedom for contrasts in the leading coordinates."""

    degrees: Degrees
    leading: int
    k: int

    @property
    def working(self) -> Floats | None:
        whole = self.degrees.working
        return None if whole is None else whole[: self.leading, : self.leading]

    def joint_sums(self, contrasts: Floats) -> JointSums:
        return self.degrees.joint_sums(padded(contrasts, self.k))

    def single(self, contrasts: Floats) -> Freedom:
        return self.degrees.single(padded(contrasts, self.k))

    def joint(self, contrasts: Floats) -> Freedom:
        return self.degrees.joint(padded(contrasts, self.k))
