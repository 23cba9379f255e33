"""The power of a cluster's block if it had only the part of A, where that effect is nested in the clusters.

That part is nothing unless sampling weights vary within a level. Then let φ be the level's column of Φ, with
u = W^(−½) φ and v = W^½ φ. The level's block of I − H is (I − uv′)(I − vu′), whose null space is v. On the vectors
orthogonal to v it is I + c ũũ′, where c = v′v and ũ = u − v / c. So its power differs from I only along ũ.
"""

import numpy as np

from leastwise.arrays import Floats
from leastwise.kernels.absorbing import run_sums
from leastwise.variance.leverage.adjustment.sparse_effects import basis_values
from leastwise.variance.leverage.pieces.effects_hat import TINY
from leastwise.variance.leverage.pieces.piece import Piece


def adjust_for_a(piece: Piece, vectors: Floats, power: float) -> Floats:
    """Return (vector, row) vectors that have no part along v, adjusted for A alone.

    Where A adds nothing, is not nested or has slopes, the very same array comes back.
    """
    rows = piece.effects
    if rows is None or rows.root_weights is None or not rows.hat.is_nested or rows.hat.drops_a:
        return vectors
    phi = basis_values(rows)
    if len(phi) > 1:
        return vectors
    bounds = np.append(np.flatnonzero(np.diff(rows.runs, prepend=-1)), len(rows.runs))
    sizes = np.diff(bounds)
    v = phi * rows.root_weights
    (c,) = run_sums(bounds, v, v)
    u_tilde = phi / rows.root_weights - v / c.repeat(sizes)
    (squared_lengths,) = run_sums(bounds, u_tilde, u_tilde)
    change = ((1 + c * squared_lengths) ** -power - 1) / np.maximum(squared_lengths, TINY)
    adjusted: Floats = (run_sums(bounds, vectors * u_tilde) * change).repeat(sizes, axis=1)
    adjusted *= u_tilde
    adjusted += vectors
    return adjusted
