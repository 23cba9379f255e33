"""Tests of a curve in the mean: RESET, and a bend along one regressor.

RESET misses such a bend if the fitted values do not follow that regressor.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.diagnostics.statistics.gram import gram_of, regress_on_gram
from leastwise.diagnostics.statistics.residuals import FitResiduals, total_weight
from leastwise.estimators.estimates import Estimation
from leastwise.inference.auxiliary import Addition, added_columns
from leastwise.inference.combinations import every_coefficient
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.covariance import Vcov

# A column is in the model already if the regressors leave less than this share of its sum of squares.
_LEAST_NEW_SHARE = 1e-9


def _test_added_columns(residuals: FitResiduals, name: str, sample: Sample, vcov: Vcov, is_damped: bool) -> Addition:
    """Test the added columns in a sample of [Q, added columns, e].

    A damped test has the weights 1 / (1 + h / mean h). Any weights that follow x leave a test of the mean valid.
    Without these, a far row with a large error of its own passes for a curve, even under a robust variance.
    """
    k = residuals.estimates.k
    weight = residuals.standardiser.scale**2

    def damp(block: Block) -> Block:
        leverage = kernels.lengths(MappedRows.of(block.columns[:k]))
        scale = 1 / np.sqrt(1 + weight / k * leverage)
        return block.with_columns([column * scale for column in block.columns], weighted=True)

    if residuals.effects:  # They were solved for under the fit's own weights, so there is no damping.
        return added_columns(name, residuals.effects.within(sample), k, vcov)
    if is_damped:
        sample = sample.derive(damp)
    return added_columns(name, sample, k, vcov)


def reset_test(residuals: FitResiduals, vcov: Vcov, is_damped: bool = False) -> Addition:
    """Test the square and the cube of the fitted values as further regressors (Ramsey 1969).

    Centring the fitted values changes nothing where the regressors span a constant.
    """
    standard_rows = residuals.standard_rows

    def with_powers(block: Block) -> Block:
        rows = standard_rows(block)
        squares = rows.fitted**2
        cubes = squares * rows.fitted
        return block.with_columns([*rows.q, squares, cubes, rows.unweighted_residual], weighted=True)

    sample = residuals.sample.derive(with_powers, residuals.estimates.k + 3)
    return _test_added_columns(residuals, "linearity", sample, vcov, is_damped)


def refitted_reset_test(estimation: Estimation, vcov: Vcov) -> Addition:
    """Test the square and the cube of the regressors' part of the index, by fitting the model again with them.

    That is RESET for a model with a link (Pregibon 1980; Santos Silva and Tenreyro 2006). Its share is of the deviance.
    """
    likelihood = estimation.estimates.likelihood_fit
    assert estimation.refit
    assert likelihood
    b = np.nan_to_num(every_coefficient(estimation.estimates.coefficients))

    def index_of(block: Block) -> Floats:
        return b @ np.array(block.columns[:-1])

    sample = estimation.problem.sample
    weight = total_weight(sample)
    mean = sample.total(lambda block: block.total(index_of(block))) / weight
    sd = np.sqrt(sample.total(lambda block: block.total((index_of(block) - mean) ** 2)) / weight)

    def with_powers(block: Block) -> Block:
        *regressors, outcome = block.columns
        index = (index_of(block) - mean) / (sd or 1.0)
        squares = index * index
        return block.with_columns([*regressors, squares, squares * index, outcome], weighted=True)

    refit = estimation.refit(with_powers, len(b) + 2)
    share = max(refit.deviance_saved, 0.0) / (likelihood.deviance or np.inf)
    return added_columns("linearity", refit.rows, len(b), vcov)._replace(share=min(share, 1.0))


class Bend(NamedTuple):
    """A change of slope at the mean of one regressor, or of the fitted values."""

    column: int | None  # among the regressors; None for the fitted values
    p_value: float  # Bonferroni's, for the bends that were tried
    share: float  # of the residual variance, the part that it explains


def _with_curves(residuals: FitResiduals, columns: Sequence[int], curve: np.ufunc) -> Sample:
    """Return the sample of Q, curve(x − x̄) for each of these columns, the same for the fitted values, and e."""
    standard_rows = residuals.standard_rows
    scales = residuals.regressor_scales

    def column_sums(block: Block) -> tuple[Floats, float]:
        sums = np.array([block.total(block.observed[index]) for index in columns])
        return sums, block.total_weights_or_ones.sum()

    sums, weight = residuals.sample.total(column_sums)
    means = sums / weight

    def curved(block: Block) -> Block:
        rows = standard_rows(block)
        curves = [
            curve(block.observed[index] - mean) / scales[index] for index, mean in zip(columns, means, strict=True)
        ]
        return block.with_columns([*rows.q, *curves, curve(rows.fitted), rows.unweighted_residual], weighted=True)

    width = residuals.estimates.k + len(columns) + 2
    return residuals.sample.derive(residuals.sample.remembering(curved), width)


def _shares_explained(residuals: FitResiduals, sample: Sample) -> Floats:
    """Return the share of the residual variance that each added column would explain alone.

    The sample is of [Q, added columns, e]. A column that the model spans already gets −1.
    """
    k = residuals.estimates.k
    effects = residuals.effects
    gram = gram_of(effects.within(sample).sample if effects else sample)

    # These are the cross-products of the added columns and, last, of e, all net of the regressors.
    net = regress_on_gram(gram, k, slice(k, None)).unexplained
    squares = net.diagonal()[:-1]
    is_new = squares > _LEAST_NEW_SHARE * gram.diagonal()[k:-1]
    explained = net[-1, :-1] ** 2 / np.where(is_new, squares, np.inf)
    return np.where(is_new, explained / net[-1, -1], -1.0)


def best_square(residuals: FitResiduals, columns: Sequence[int]) -> int | None:
    """Return the one of these columns whose square would explain most, or None if the model spans every square."""
    *shares, _ = _shares_explained(residuals, _with_curves(residuals, columns, np.square))
    return columns[int(np.argmax(shares))] if max(shares) >= 0 else None


def sharpest_bend(residuals: FitResiduals, columns: Sequence[int], vcov: Vcov) -> Bend | None:
    """Let each slope change at its regressor's mean, and test the change that explains most.

    A kink gives far rows less leverage than a square and a cube do, so that a robust test keeps its power. The result
    is None if the model spans every kink already.
    """
    k = residuals.estimates.k
    sample = _with_curves(residuals, columns, np.abs)
    shares = _shares_explained(residuals, sample)
    is_new = shares >= 0
    if not is_new.any():
        return None
    best = int(shares.argmax())

    with_best = sample.derive(lambda block: block.pick([*range(k), k + best, -1]))
    test = _test_added_columns(residuals, "a bend", with_best, vcov, is_damped=True).test
    # With one regressor, its bend is that of the fit.
    has_one_slope = residuals.estimates.overall.shape[1] == 1
    tried = 1 if has_one_slope else int(is_new.sum())
    return Bend(
        column=columns[best] if best < len(columns) else None,
        p_value=float(np.minimum(test.p_value * tried, 1.0)),
        share=float(shares[best]),
    )
