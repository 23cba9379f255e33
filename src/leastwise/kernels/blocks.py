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


class OwnBlocks(NamedTuple):
    """The blocks of some clusters whose rows are adjacent. Arrays have a column for each row."""

    bounds: Integers
    features: Floats
    is_paired: bool
    effects: BlockEffects | None


def _call(
    blocks: OwnBlocks, vectors: Floats, power: float, tolerance: float, least: float, doubt: Floats | None
) -> tuple[Floats, Flags]:
    """Run the kernel, for which a power of 0 asks for the product with the blocks themselves."""
    from leastwise.kernels import _effects

    shift = len(blocks.features) // 2 if blocks.is_paired else 0
    out = np.empty(vectors.shape)
    unsettled = np.zeros(len(blocks.bounds) - 1, np.int32)
    operands = blocks.bounds, blocks.features, shift, blocks.effects, vectors
    _effects.block_powers(*operands, power, tolerance, least, out, doubt, unsettled)
    return out, unsettled != 0


def times(blocks: OwnBlocks, vectors: Floats) -> Floats:
    """Return H_gg v_g for each vector and cluster."""
    return _call(blocks, vectors, 0.0, 0.0, 0.0, None)[0]


def stand_in_part(blocks: OwnBlocks, vectors: Floats) -> Floats:
    """Return the part of x′Πx that rests on the diagonal stand-in for G, as (vector, cluster)."""
    doubt = np.empty((len(vectors), len(blocks.bounds) - 1))
    _call(blocks, vectors, 0.0, 0.0, 0.0, doubt)
    return doubt


def inverse_power(
    blocks: OwnBlocks, vectors: Floats, power: float, tolerance: float, least: float
) -> tuple[Floats, Flags]:
    """Return (I − H_gg)^−power v_g for a power of ½ or 1, and the clusters that were left unsettled.

    Those are the clusters where a vector reaches an eigenvalue of I − H_gg below `least`. Their values mean nothing.
    """
    return _call(blocks, vectors, power, tolerance, least, None)
