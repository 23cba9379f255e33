"""The choice of a noise model by Schwarz's criterion, its bounds, and the quantiles that allow for heavy tails."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.special import chdtri

from leastwise.arrays import Floats
from leastwise.model.noise.features import (
    FEWEST_ROWS,
    GRAIN,
    Feature,
    feature_columns,
    feature_sets,
    range_of_bulk,
    widened,
)
from leastwise.model.noise.gamma import GammaFit, fit_gamma

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.975, 0.99, 0.995, 0.999)  # whose quantiles are saved
_CONFIDENCE = 0.75  # of the upper limit for the variance of the noisiest rows
_LEAST_RATIO = 1e-8  # A residual of 0 would draw its row's log variance to −∞.
_MOST_TRIED_ALONE = 12  # of the design's columns
# Tolerances of the deviance, in a fit that is only compared with others, and in the one that is kept.
_ROUGH = 0.05
_FINE = 1e-8


@dataclass(frozen=True)
class NoiseModel:
    """The variance of the noise as a function of the regressors. It is saved."""

    features: tuple[Feature, ...]
    coefficients: tuple[float, ...]  # of the log variance: a constant, then one for each feature
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of the log variance

    def variance(self, variables: Sequence[Floats]) -> Floats:
        """Return each row's variance, given the design's columns and then the fitted values."""
        constant, *slopes = self.coefficients
        index = np.full(len(variables[0]), constant)
        for column, slope in zip(feature_columns(self.features, variables), slopes, strict=True):
            index += slope * column
        index.clip(*self.bounds, out=index)
        return np.exp(index, out=index)


def most_rows(columns: int) -> int:
    """Return how many rows to fit on. More would add time and memory, and no precision that an interval would show."""
    return min(25_000, 250_000 // columns + 1000)


def fit_noise(variables: Floats, squares: Floats, weights: Floats, variance: float) -> NoiseModel:
    """Return the model of `squares`, the squared residuals corrected for leverage.

    `variance` is the estimate to use if the noise is constant.
    """
    constant = NoiseModel((), (float(np.log(variance)) if variance else -np.inf,))
    if not variance or not squares.any():
        return constant
    mean = float(np.average(squares, weights=weights))
    ratios = np.maximum(squares / mean, _LEAST_RATIO)
    chosen = _choose_features(variables, ratios, weights)
    if not chosen:
        return constant

    features = tuple(widened(feature, variables[feature.variable], weights) for feature in chosen)
    design = np.array([np.ones(len(ratios)), *feature_columns(features, variables)])
    coefficients = fit_gamma(design, ratios, weights, _FINE).coefficients
    low, high = (_bounds(coefficients @ design, ratios, weights) + np.log(mean)).tolist()
    coefficients[0] += np.log(mean)
    return NoiseModel(features, tuple(coefficients.tolist()), (low, high))


def _choose_features(variables: Floats, ratios: Floats, weights: Floats) -> tuple[Feature, ...]:
    """Return the set of features that Schwarz's criterion prefers, which may be empty."""
    rows = float(weights.sum())
    ones = np.ones(len(ratios))
    fits: dict[tuple[Feature, ...], GammaFit] = {}

    def best_with(candidates: Iterable[tuple[Feature, ...]]) -> tuple[Feature, ...]:
        """Return the best among these sets and all that were tried before."""
        untried = [features for features in dict.fromkeys(candidates) if features not in fits]
        used = dict.fromkeys(chain(*untried))
        columns = dict(zip(used, feature_columns(used, variables), strict=True))
        for features in untried:
            design = np.array([ones, *(columns[feature] for feature in features)])
            fits[features] = fit_gamma(design, ratios, weights, _ROUGH)
        penalty = min(fit.dispersion for fit in fits.values()) * np.log(rows)
        return min(fits, key=lambda features: fits[features].deviance + penalty * len(features))

    # First over whole ranges: no feature, the fitted value, all the regressors together, and each by itself.
    ranges = list(zip(variables.min(axis=1).tolist(), variables.max(axis=1).tolist(), strict=True))
    *regressors, fitted = range(len(variables))
    groups = [[fitted], regressors, *([regressor] for regressor in regressors[:_MOST_TRIED_ALONE])]
    candidates: list[tuple[Feature, ...]] = [()]
    for group in groups:
        candidates += feature_sets(variables, {position: ranges[position] for position in group}, rows)
    best = best_with(candidates)

    # Then the variables of the best, held level beyond the bulk of the rows.
    positions = dict.fromkeys(feature.variable for feature in best)
    bulk = {position: range_of_bulk(variables[position], weights) for position in positions}
    return best_with(feature_sets(variables, bulk, rows))


def _bounds(index: Floats, ratios: Floats, weights: Floats) -> Floats:
    """Return the least of the rows' modelled log variances, and the greatest that their squared residuals support.

    A ceiling holds every row above it to one variance. So it may not exceed the upper confidence limit for the variance
    of those rows, which are joined by the next ones until they are enough.
    """
    # Log variances are counted in grains. A row's grade is how many it lies below the highest.
    top = np.ceil(index.max() / GRAIN)
    grades = (top - np.ceil(index / GRAIN)).astype(np.intp)
    rows_so_far = np.bincount(grades, weights).cumsum()
    sums_so_far = np.bincount(grades, weights * ratios).cumsum()
    every_grade = np.arange(len(rows_so_far))
    pooled_to = np.maximum(every_grade, rows_so_far.searchsorted(FEWEST_ROWS))
    limits = sums_so_far[pooled_to] / chdtri(rows_so_far[pooled_to], _CONFIDENCE)
    supported = np.minimum(np.ceil(np.log(limits) / GRAIN), top - every_grade)
    floor = top - len(every_grade)
    return np.array([floor * GRAIN, max(supported.max(), floor) * GRAIN])


def tail_quantiles(ratios: Floats, weights: Floats) -> tuple[float, ...]:
    """Return the roots of the ratios at the conformal rank ⌈(N + 1) L⌉, for each level L (Lei and others 2018)."""
    rounding = 1e-9  # that must not push a rank past a whole number
    order = np.argsort(ratios)
    ranks = weights[order].cumsum()
    wanted = np.ceil((ranks[-1] + 1) * np.array(LEVELS) - rounding)
    places = np.minimum(ranks.searchsorted(wanted - rounding), len(order) - 1)
    return tuple(np.sqrt(ratios[order[places]]).tolist())
