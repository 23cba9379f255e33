"""A bend in the mean along one regressor, which RESET misses if the fit does not follow that regressor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.diagnostics.statistics.residuals import Residuals, gram_of
from leastwise.variance.covariance import Vcov


class Bend(NamedTuple):
    column: int | None  # among the regressors; None for the fitted values
    p_value: float  # Bonferroni's, for the bends that were tried
    share: float  # of the residual variance


def sharpest_bend(residuals: Residuals, columns: Sequence[int], vcov: Vcov) -> Bend | None:
    """Lets each slope change at its regressor's mean, and tests the change that explains most.

    A kink gives far rows less leverage than a square and a cube do, so that a robust test keeps its power.
    """
    rows, values, effects, k = residuals.rows, residuals.values, residuals.effects, residuals.estimates.k
    sizes = residuals.estimates.coefficients.sizes / rows.root_total_weights
    sums, mass = residuals.sample.total(
        lambda block: (np.array([block.total(block.observed[i]) for i in columns]), block.total_weights_or_ones.sum())
    )
    means, tried = sums / mass, [*columns, None]

    def kinked(block: Block) -> Block:
        q, fitted, _, unweighted = values(block)
        kinks = [np.abs(block.observed[i] - mean) / sizes[i] for i, mean in zip(columns, means, strict=True)]
        return block.with_columns([*q, *kinks, np.abs(fitted), unweighted], weighted=True)

    sample = residuals.sample.derive(residuals.sample.remembering(kinked), k + len(tried) + 1)
    gram = gram_of(effects.within(sample).sample if effects else sample)
    left = gram[k:, k:] - gram[k:, :k] @ np.linalg.lstsq(gram[:k, :k], gram[:k, k:], rcond=None)[0]
    new = left.diagonal()[:-1] > 1e-9 * gram.diagonal()[k:-1]
    if not new.any():
        return None
    best = int((left[-1, :-1] ** 2 / np.where(new, left.diagonal()[:-1], np.inf)).argmax())
    chosen = sample.derive(lambda block: block.pick([*range(k), k + best, -1]))
    test = residuals.added("a bend", chosen, vcov, damps=True).test
    share = float(left[-1, best] ** 2 / left[best, best] / left[-1, -1])
    # With one regressor, its bend is that of the fit.
    count = 1 if residuals.estimates.overall.shape[1] == 1 else int(new.sum())
    return Bend(tried[best], float(np.minimum(test.p_value * count, 1.0)), share)
