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
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, SparseColumns
from leastwise.variance.degrees import JointSums
from leastwise.variance.leverage.rows.hat import Hat


class _Sums(NamedTuple):
    """Weighted cross-products of the hat matrix's rows, and what goes with them."""

    grams: Floats  # of the contrasts' loadings, weighted for Ψ, for J and for R
    moments: Floats  # of the rows of low leverage, weighted for their pairs
    itself: float  # Σ wᵢ² (1 − 2hᵢ) over those rows
    high: list[Floats]  # the other rows, as columns


def _weighted_gram(hat: Hat, block: Block, rows: Floats, mapping: Floats | None) -> Callable[[Floats], Floats]:
    """Return what gives the cross-products of a block's Z times a mapping under any weights, by slots if it has any.

    `rows` are those mapped rows, as columns.
    """
    if hat.in_slots and isinstance((plain := hat.in_slots[0](block)).columns, SparseColumns):
        whole = hat.in_slots[1] if mapping is None else hat.in_slots[1] @ mapping
        one_group = np.zeros(block.rows.size, dtype=np.int32)
        return lambda w: whole.T @ indexed.completed(indexed.group_grams(plain, w, one_group, 1)[0, :-1, :-1]) @ whole
    return lambda weights: (scaled := rows * np.sqrt(weights)) @ scaled.T


def joint_sums_by_row(sample: Sample, hat: Hat, contrasts: Floats) -> JointSums:
    """Return the exact sums, for contrasts that are orthonormal under the working model."""
    inward = hat.inward(contrasts)

    def summarise(block: Block) -> _Sums:
        z = kernels.transform(hat.rows(block))[:-1]
        leverage = hat.leverage(z)
        is_seen = leverage < FULL_LEVERAGE
        # Near leverage 1 the two sums over pairs would cancel. At most 2k rows are there, and they go pair by pair.
        is_low = leverage <= 0.5
        loadings = inward.T @ z
        lengths = np.einsum("si,si->i", loadings, loadings)
        counts = block.frequencies * is_seen
        inflation = 1 / (1 - leverage * is_seen)
        w = lengths * inflation * is_low
        gram = _weighted_gram(hat, block, loadings, inward)
        grams = np.array([gram(weights) for weights in (2 * counts * lengths, counts * inflation, counts)])
        moments = _weighted_gram(hat, block, z, None)(counts * w)
        return _Sums(grams, moments, float(counts * w * w @ (1 - 2 * leverage)), [z[:, is_seen & ~is_low]])

    sums = _Sums(*sample.total(summarise))
    noise, leverage, seen = sums.grams
    moments = hat.signed(sums.moments)
    high = np.hstack(sums.high)
    annihilator = np.eye(high.shape[1]) - high.T @ hat.signed(high)
    w = np.square(inward.T @ high).sum(axis=0) / annihilator.diagonal()
    across = np.einsum("ij,ij->j", moments @ hat.signed(high), high) @ w
    pairs = float(sums.itself + np.vdot(moments, moments.T) + 2 * across + w @ np.square(annihilator) @ w)
    return JointSums(noise, leverage, seen, pairs, pairs)
