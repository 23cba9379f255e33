"""The shrunk F's sums where each row is a group, in one pass. `JointSums` defines them.

The shrunk F is Wald's joint test with a ridge on the variance, and is in model/contrasts/shrunk.py. Z and J below are
this package's coordinates and signs. `JointSums` follows docs/methods.md, where those letters stand for other things.

With the multipliers m_i = |C′l_i|² / (1 − h_i) and the moments S = Σ m_i z_i z_i′, the sum over pairs of rows is

    Σ_ij m_i m_j M_ij² = Σ m_i² (1 − 2h_i) + tr (JS)².

Near leverage 1 those two terms would cancel. So they take only the *low* rows, whose leverage is at most ½. The
leverages add up to about k, so the *high* rows are few. They are gathered, and their pairs are summed directly.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.kernels import indexed
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, SparseColumns
from leastwise.variance.degrees import JointSums
from leastwise.variance.leverage.rows.hat import Hat


class _Totals(NamedTuple):
    """What the pass adds up. The first three are the q × q matrices of `JointSums`."""

    noise: Floats
    inflation: Floats
    seen: Floats
    moments: Floats  # S, over the low rows
    diagonal_term: float  # Σ m_i² (1 − 2h_i), over the low rows
    high_rows: list[Floats]  # each block's Z′ for its high rows


def joint_sums_by_row(sample: Sample, hat: Hat, contrasts: Floats) -> JointSums:
    """Return the exact sums, for k × q contrasts that are orthonormal under the working model."""
    z_contrasts = hat.in_coordinates(contrasts)
    totals = _Totals(*sample.total(partial(_summarise, hat, z_contrasts)))
    signed_moments = hat.signed(totals.moments)
    among_low = totals.diagonal_term + np.vdot(signed_moments, signed_moments.T)

    z = np.hstack(totals.high_rows)
    covariance = hat.residual_covariance(z)
    multipliers = np.square(z_contrasts.T @ z).sum(axis=0) / covariance.diagonal()
    # For a high row i, Σ_j m_j H_ij² over the low rows is z_i′JSJ z_i.
    high_with_low = np.einsum("ij,ij->j", signed_moments @ hat.signed(z), z) @ multipliers
    among_high = multipliers @ np.square(covariance) @ multipliers

    pairs = float(among_low + 2 * high_with_low + among_high)
    return JointSums(totals.noise, totals.inflation, totals.seen, least=pairs, most=pairs)


def _summarise(hat: Hat, contrasts: Floats, block: Block) -> _Totals:
    """Return a block's part of the totals, for contrasts in the coordinates of Z."""
    z = hat.coordinates(block)
    leverages = hat.leverages(z)
    is_seen = leverages < FULL_LEVERAGE
    is_low = leverages <= 0.5
    loadings = contrasts.T @ z
    squared_loadings = np.einsum("si,si->i", loadings, loadings)
    frequencies = block.frequencies * is_seen
    inflation = 1 / (1 - leverages * is_seen)
    multipliers = squared_loadings * inflation * is_low
    gram_of_loadings = _weighted_gram(hat, block, loadings, contrasts)
    gram_of_z = _weighted_gram(hat, block, z, None)
    return _Totals(
        noise=gram_of_loadings(2 * frequencies * squared_loadings),
        inflation=gram_of_loadings(frequencies * inflation),
        seen=gram_of_loadings(frequencies),
        moments=gram_of_z(frequencies * multipliers),
        diagonal_term=float(frequencies * multipliers * multipliers @ (1 - 2 * leverages)),
        high_rows=[z[:, is_seen & ~is_low]],
    )


def _weighted_gram(hat: Hat, block: Block, columns: Floats, mapping: Floats | None) -> Callable[[Floats], Floats]:
    """Return the function from weights on a block's rows to the weighted cross-products of some columns.

    `columns` is the transpose of the block's Z times `mapping`, for which None stands for I. Where the block has
    dummies in slots, it is quicker to sum the cross-products of X and to map those.
    """

    def from_columns(weights: Floats) -> Floats:
        scaled = columns * np.sqrt(weights)
        return scaled @ scaled.T

    if not hat.in_slots:
        return from_columns
    unmapped_rows, to_z = hat.in_slots
    rows = unmapped_rows(block)
    if not isinstance(rows.columns, SparseColumns):
        return from_columns
    to_columns = to_z if mapping is None else to_z @ mapping
    one_group = np.zeros(block.rows.size, dtype=np.int32)

    def from_slots(weights: Floats) -> Floats:
        halves = indexed.group_grams(rows, weights, one_group, 1)[0, :-1, :-1]
        return to_columns.T @ indexed.completed(halves) @ to_columns

    return from_slots
