"""A fit's rows in standard units, from which the tests of its residuals start.

Under precision weights, the residuals that are tested are those of the scaled rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Basis
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import SMALL_SAMPLE


class StandardRows(NamedTuple):
    """One block of a fit, with the fitted values and the residuals each scaled to a variance of about 1."""

    q: Floats  # without weights, as (k, rows)
    fitted: Floats  # less their mean
    residual: Floats  # e / σ, times the root of the precision weight
    unweighted_residual: Floats  # e / σ


@dataclass(frozen=True, eq=False)
class RowStandardiser:
    """The function from a block to its `StandardRows`. It holds no data, so workers can be sent a copy."""

    basis: Basis
    slopes: Floats  # contrasts for all directions but the constant's, as (k, slope)
    slope_values: Floats  # the estimates of those contrasts
    scale: float  # what brings the fitted values from length 1 to variance 1: as a rule, √(total weight)
    sigma: float
    centre: Floats  # of the regressors

    def __call__(self, block: Block) -> StandardRows:
        z = self.basis.unweighted(block)
        if block.original is None:
            q = z[:-1]
        else:
            # Where effects were absorbed, a curve or a change in spread goes with the regressors as they were.
            q = self.basis.matrix.high[:-1, :-1].T @ (block.original[:-1] - self.centre[:, None])
        length = np.linalg.norm(self.slope_values) or 1.0
        fitted = (self.slopes @ self.slope_values) @ q * (self.scale / length)
        unweighted = z[-1] / self.sigma
        weighted = unweighted if block.weights is None else unweighted * np.sqrt(block.precisions)
        return StandardRows(q, fitted, weighted, unweighted)


def total_weight(sample: Sample) -> float:
    """Return the sum of the rows' weights, which is n if there are none."""
    return sample.total(lambda block: float(block.total_weights_or_ones.sum()))


def _build_standardiser(estimation: Estimation) -> RowStandardiser:
    sample = estimation.sample
    estimates = estimation.estimates
    basis = estimates.coefficients.basis
    weight = total_weight(sample)
    standardiser = RowStandardiser(
        basis=basis,
        slopes=estimates.overall,
        slope_values=estimates.overall_values,
        scale=weight**0.5,
        sigma=estimates.sigma,
        centre=basis.shift[:-1],
    )
    if not estimation.scores.effects:
        return standardiser

    # The basis belongs to the regressors less their effects. As they were, they have another mean and spread.
    sums = sample.total(lambda block: np.array(block.observed[:-1]) @ block.total_weights_or_ones)
    centred = replace(standardiser, centre=sums / weight)
    squares = sample.total(lambda block: centred(block).fitted ** 2 @ block.total_weights_or_ones)
    variance = squares / weight
    return replace(centred, scale=float(np.sqrt(weight / (variance or 1.0))))


def _variance_for_dependence(vcov: Vcov) -> Vcov | None:
    """Return the default variance for rows that depend on each other as `vcov` says, or None if they do not."""
    if vcov.cluster:
        default = SMALL_SAMPLE.suiting(vcov.cluster, None)
    elif vcov.variance.serial:
        default = SMALL_SAMPLE.series
    else:
        return None
    variance = vcov.variance if vcov.variance.repeats else default
    return Vcov(variance, vcov.cluster, vcov.time)


class FitResiduals:
    """A live fit, with what the tests of its residuals share.

    The χ² tests need independent rows. Where the fit's variance says that they are not, `dependence` is the variance
    of the F tests that take their place.
    """

    def __init__(self, estimation: Estimation, vcov: Vcov) -> None:
        self.sample = estimation.sample
        self.estimates = estimation.estimates
        self.effects = estimation.scores.effects
        self.dependence = _variance_for_dependence(vcov)
        self.standardiser = _build_standardiser(estimation)
        self.standard_rows = self.sample.remembering(self.standardiser)

    @property
    def regressor_scales(self) -> Floats:
        """The size of a typical value of each design column."""
        return self.estimates.coefficients.sizes / self.standardiser.scale


class StandardisedMoments(NamedTuple):
    """The third and fourth moments of a variable in standard units, which are 0 and 3 if it is normal."""

    skewness: float
    kurtosis: float


def power_sums(values: Floats, counts: Floats | None) -> Floats:
    """Return the sums of the first four powers of values that each occur so many times."""
    squares = values * values
    counted_values = values if counts is None else values * counts
    counted_squares = squares if counts is None else squares * counts
    return np.array(
        [
            counted_values.sum(),
            counted_values @ values,
            counted_squares @ values,
            counted_squares @ squares,
        ]
    )


def standardised_moments(residuals: FitResiduals, columns: list[int]) -> list[StandardisedMoments]:
    """Return the skewness and kurtosis of the residuals, and then of each of these design columns."""
    standard_rows = residuals.standard_rows
    centre = residuals.standardiser.centre
    scales = residuals.regressor_scales

    def sums(block: Block) -> Floats:
        variables = [standard_rows(block).residual]
        variables += [(block.observed[index] - centre[index]) / scales[index] for index in columns]
        return np.transpose([power_sums(variable, block.counts) for variable in variables])

    mean, second, third, fourth = residuals.sample.total(sums) / residuals.estimates.n
    variance = second - mean**2
    variance[variance <= 0] = np.nan
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return list(map(StandardisedMoments, skewness.tolist(), kurtosis.tolist()))
