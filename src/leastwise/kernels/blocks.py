"""Each cluster's own block of the hat matrix, applied to some vectors by the C kernel.

The block is a sum of two parts. One is F′F for dense features F, of which the two halves meet crosswise if they are
paired. The other comes from absorbed effects. With Φ an orthonormal basis of A, B̃ the other effects less their fit on
A, and G the inverse of B̃′B̃, it is Π = ΦΦ′ + B̃GB̃′. Under sampling weights W, with x = W^(−½) v and y = W^½ v, it is

    W^½ Πx + W^(−½) (Πy − ΠWΠx),

where the product ΠWΠ needs one more matrix, V = G B̃′WB̃ G. The twins of these functions are in
variance/leverage/adjustment, in sparse_effects.py and lanczos.py.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.kernels.cell_table import BlockEffects

_PLAIN_PRODUCT = 0.0  # in place of a power, which asks the kernel for the product with the blocks themselves


class OwnBlocks(NamedTuple):
    """The blocks H_gg of the hat matrix for some clusters whose rows are adjacent."""

    bounds: Integers  # the row at which each cluster starts, and then the end of the last
    features: Floats  # F, as (feature, row)
    is_paired: bool  # whether the two halves of the features meet crosswise, as under sampling weights
    effects: BlockEffects | None


def _run_kernel(
    blocks: OwnBlocks,
    vectors: Floats,
    power: float = _PLAIN_PRODUCT,
    tolerance: float = 0.0,
    least: float = 0.0,
    stand_in: Floats | None = None,
) -> tuple[Floats, Flags]:
    """Return the mapped vectors and a flag for each cluster that was left unsettled. Fill `stand_in` if it is given."""
    from leastwise.kernels import _effects

    partner_offset = len(blocks.features) // 2 if blocks.is_paired else 0
    out = np.empty(vectors.shape)
    unsettled = np.zeros(len(blocks.bounds) - 1, np.int32)
    _effects.block_powers(
        blocks.bounds,
        blocks.features,
        partner_offset,
        blocks.effects,
        vectors,
        power,
        tolerance,
        least,
        out,
        stand_in,
        unsettled,
    )
    return out, unsettled != 0


def times(blocks: OwnBlocks, vectors: Floats) -> Floats:
    """Return H_gg v_g for each vector and cluster. The vectors and the result stand as (vector, row)."""
    products, _ = _run_kernel(blocks, vectors)
    return products


def stand_in_part(blocks: OwnBlocks, vectors: Floats) -> Floats:
    """Return the part of x′Πx that rests on the diagonal stand-in for G, as (vector, cluster)."""
    stand_in = np.empty((len(vectors), len(blocks.bounds) - 1))
    _run_kernel(blocks, vectors, stand_in=stand_in)
    return stand_in


def inverse_power(
    blocks: OwnBlocks, vectors: Floats, power: float, tolerance: float, least: float
) -> tuple[Floats, Flags]:
    """Return (I − H_gg)^−power v_g as (vector, row) for a power of ½ or 1, and flag the clusters left unsettled.

    Those are the clusters where a vector reaches an eigenvalue of I − H_gg below `least`. Their values mean nothing.
    """
    return _run_kernel(blocks, vectors, power, tolerance, least)
