"""The sum over pairs of rows, by gathering the rows that count and handing them to `pair_sums`.

Every row adds to the diagonal part. Only the *heavy* rows are gathered for the part between rows: those whose share of
some contrast's variance passes `Correction.floor`. In a small sample that is all of them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.leverage.pair_sums import PairPoints, Tier, between_groups, row_multipliers
from leastwise.variance.leverage.route import Correction, TestKind
from leastwise.variance.leverage.rows.hat import Hat


class _HeavyRows(NamedTuple):
    """The heavy rows of one block."""

    z: Floats  # as (coordinate, row)
    loadings: Floats  # the adjusted ones, as (contrast, row)
    frequencies: Floats


def sums_by_gathering(correction: Correction, hat: Hat, contrasts: Floats, test: TestKind) -> Floats:
    """Return the sum for each single contrast, or Hotelling's for them together. They are in the coordinates of Z."""
    sample = correction.scores.sample
    summarise = partial(_summarise, hat, correction.power, contrasts, test, correction.floor)
    diagonal_part, blocks = sample.total(summarise)
    z = np.hstack([rows.z for rows in blocks])
    loadings = np.hstack([rows.loadings for rows in blocks])
    frequencies = np.concatenate([rows.frequencies for rows in blocks])

    features = np.ascontiguousarray((hat.features(z) * np.sqrt(frequencies)).T)
    multipliers, test_weights = row_multipliers(loadings, test)
    points = PairPoints([Tier(None, features[None])], multipliers, is_paired=hat.signs is not None, copies=frequencies)
    between = between_groups(points, diagonal_part, sample.executor.threads)
    if test_weights is not None:
        between = between @ test_weights
    return diagonal_part + between


def _summarise(
    hat: Hat, power: float, contrasts: Floats, test: TestKind, floor: float, block: Block
) -> tuple[Floats, list[_HeavyRows]]:
    """Return a block's share of the diagonal part Σ m_i² M_ii², and its heavy rows."""
    z = hat.coordinates(block)
    frequencies = block.frequencies
    residual_variances = 1 - hat.leverages(z)
    is_seen = residual_variances > 1 - FULL_LEVERAGE
    adjustments = is_seen * np.where(is_seen, residual_variances, 1.0) ** -power
    loadings = contrasts.T @ z * adjustments
    shares = np.square(loadings)
    multipliers = shares if test is TestKind.SINGLE else shares.sum(axis=0, keepdims=True)
    diagonal_part = np.square(multipliers) @ (np.square(residual_variances) * frequencies)
    if not floor:
        return diagonal_part, [_HeavyRows(z, loadings, frequencies)]
    is_heavy = shares.max(axis=0) * frequencies > floor
    return diagonal_part, [_HeavyRows(z[:, is_heavy], loadings[:, is_heavy], frequencies[is_heavy])]
