"""The shrunk F's sums where each row is a group, in one pass.

With zᵢ = C′qᵢ and wᵢ = |zᵢ|² / (1 − hᵢ), the sum over pairs of rows is Σ wᵢ² (1 − 2hᵢ) + ‖Σ wᵢ qᵢqᵢ′‖².
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.kernels import indexed
from leastwise.kernels.linear import FULL_LEVERAGE, Indexed, Linear
from leastwise.variance.hat import Hat
from leastwise.variance.joint_sums import JointSums


class _Sums(NamedTuple):
    """Weighted cross-products of the hat matrix's rows, and what goes with them."""

    grams: Floats  # weighted for Ψ, for J, for R, and for the pairs of rows of low leverage
    itself: float  # Σ wᵢ² (1 − 2hᵢ) over those rows
    high: list[Floats]  # the other rows, as columns


def _weighted_grams(hat: Hat, block: Block) -> tuple[Linear, Callable[[Floats], Floats]]:
    """Return a block's rows, and what gives their cross-products under any weights, by slots where they have any."""
    rows = hat.rows(block)
    if hat.in_slots and hat.signs is None and isinstance((plain := hat.in_slots[0](block)).columns, Indexed):
        mapping = hat.in_slots[1]
        one_group = np.zeros(block.rows.size, dtype=np.int32)
        return rows, lambda w: mapping.T @ indexed.completed(indexed.group_grams(plain, w, one_group, 1)[0]) @ mapping
    scale = 1.0 if rows.scale is None else rows.scale
    return rows, lambda weights: kernels.gram(rows._replace(scale=scale * np.sqrt(weights)))


def joint_sums_by_row(sample: Sample, hat: Hat, contrasts: Floats) -> JointSums:
    """Return the exact sums, for contrasts that are orthonormal under the working model."""
    inward = hat.inward(contrasts)

    def summarise(block: Block) -> _Sums:
        rows, gram = _weighted_grams(hat, block)
        z = kernels.transform(rows)[:-1]
        leverage = hat.leverage(z)
        is_seen = leverage < FULL_LEVERAGE
        # Near leverage 1 the two sums over pairs would cancel. At most 2k rows are there, and they go pair by pair.
        is_low = leverage <= 0.5
        loadings = inward.T @ z
        lengths = np.einsum("si,si->i", loadings, loadings)
        counts = block.times * is_seen
        inflation = 1 / (1 - leverage * is_seen)
        w = lengths * inflation * is_low
        weights = (2 * counts * lengths, counts * inflation, counts, counts * w)
        grams = np.array([gram(each)[:-1, :-1] for each in weights])
        return _Sums(grams, float(counts * w * w @ (1 - 2 * leverage)), [z[:, is_seen & ~is_low]])

    sums = _Sums(*sample.total(summarise))
    noise, leverage, seen = (inward.T @ gram @ inward for gram in sums.grams[:3])
    moments = hat.signed(sums.grams[3])
    high = np.hstack(sums.high)
    annihilator = np.eye(high.shape[1]) - high.T @ hat.signed(high)
    w = np.square(inward.T @ high).sum(axis=0) / annihilator.diagonal()
    across = np.einsum("ij,ij->j", moments @ hat.signed(high), high) @ w
    pairs = float(sums.itself + np.vdot(moments, moments.T) + 2 * across + w @ np.square(annihilator) @ w)
    return JointSums(noise, leverage, seen, pairs, pairs)
