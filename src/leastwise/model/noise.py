"""A model of the noise variance, for prediction intervals whose width follows it.

Squared residuals are fitted by a gamma model with a log link, which estimates their mean whatever the errors' shape.
Several sets of features are tried, from none to curves in every regressor, and Schwarz's criterion picks one.

Such a model is punished only lightly for too high a variance. So a trend in the bulk of the rows can run on through a
few remote ones, to a variance that no residual shows, or be bent by them. So features that stay level beyond the bulk
are tried too, and a ceiling holds the variance to what the noisiest rows support.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.kernels.mapped_rows import MappedRows

_ROWS_PER_FEATURE = 10
_FEWEST_ROWS = 5  # that can vouch for a variance
_REMOTE_SHARE = 0.02  # of the rows at each end, which may be remote
_CONFIDENCE = 0.75  # of the upper limit for their variance
_GRAIN = 0.25  # of a logarithm: what would otherwise be one row's value is rounded outward to this
# The powers of each variable, and whether a logarithm stands in for the first where it can.
_SHAPES = (((1,), False), ((1,), True), ((1, 2), False), ((1, 1), True), ((1, 2, 3, 4), False))
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.975, 0.99, 0.995, 0.999)


class Feature(NamedTuple):
    variable: int  # a position among the design's columns, which are followed by the fitted value
    power: int  # 0 for the logarithm
    low: float
    high: float


def _columns(features: Iterable[Feature], variables: Sequence[Floats] | Floats) -> list[Floats]:
    """Each on a scale of −1 to 1. Beyond its limits, the value there."""
    found: dict[Feature, Floats] = {}
    for feature in features:
        variable, power, low, high = feature
        if power > 1 and (line := found.get(Feature(variable, 1, low, high))) is not None:
            found[feature] = reduce(np.multiply, [line] * power)
            continue
        values = np.clip(variables[variable], low, high)
        if not power:
            values, low, high = np.log(values), np.log(low), np.log(high)
        values -= (low + high) / 2
        values *= 2 / (high - low)
        found[feature] = values if power < 2 else values**power
    return list(found.values())


@dataclass(frozen=True)
class NoiseModel:
    features: tuple[Feature, ...]
    coefficients: tuple[float, ...]  # of the log variance: a constant, then one for each feature
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of the log variance

    def variance(self, variables: Sequence[Floats]) -> Floats:
        index = np.full(len(variables[0]), self.coefficients[0])
        for column, slope in zip(_columns(self.features, variables), self.coefficients[1:], strict=True):
            index += slope * column
        variance: Floats = np.exp(index.clip(*self.bounds, out=index), out=index)
        return variance


def most_rows(columns: int) -> int:
    """More rows than this add time and memory, and no precision that an interval would show."""
    return min(25_000, 250_000 // columns + 1000)


def _ranked(values: Floats, times: Floats, rank: int) -> float:
    """The value that has this rank from the bottom, found without sorting them all."""
    last = min(rank, len(values)) - 1
    lowest = values.argpartition(last)[: last + 1]
    lowest = lowest[values[lowest].argsort()]
    return float(values[lowest[min(int(times[lowest].cumsum().searchsorted(rank)), last)]])


def _bulk(values: Floats, times: Floats) -> tuple[float, float]:
    """The range without the few rows at each end, if these take up most of it. Otherwise, the whole range."""
    few = max(_FEWEST_ROWS, int(_REMOTE_SHARE * times.sum()))
    low = _ranked(values, times, few)
    high = -_ranked(-values, times, few)
    return (low, high) if 0 < high - low < np.ptp(values) / 2 else (float(values.min()), float(values.max()))


def _shapes(variables: Floats, ranges: Mapping[int, tuple[float, float]], rows: float) -> list[tuple[Feature, ...]]:
    """The sets of features to try in these variables together, each within its range."""
    binary = {at for at, (low, high) in ranges.items() if ((variables[at] <= low) | (variables[at] >= high)).all()}

    def features(powers: Sequence[int], logs: bool) -> Iterator[Feature]:
        for at, (low, high) in ranges.items():
            chosen = (1,) if at in binary else (0, *powers[1:]) if logs and low > 0 else powers
            yield from (Feature(at, power, low, high) for power in dict.fromkeys(chosen) if low < high)

    sets = (tuple(features(*shape)) for shape in _SHAPES)
    return [features for features in sets if features and _ROWS_PER_FEATURE * (len(features) + 1) <= rows]


def _gamma(x: Floats, ratios: Floats, times: Floats, enough: float) -> tuple[Floats, float, float]:
    """Newton's method. Gives the coefficients, the deviance and Pearson's dispersion."""
    coefficients, index, length = np.zeros(len(x)), np.zeros(len(ratios)), 1.0
    totals = x @ times
    weighted = shares = times * ratios
    loss, rows = float(weighted.sum()), MappedRows.of(x)
    ridge = 1e-10 * totals[0] * rows.matrix
    for _ in range(50):
        if length == 1:
            hessian = kernels.gram(rows._replace(scale=np.sqrt(shares)))
            gradient = hessian[0] - totals  # The first feature is the constant.
            step = np.linalg.solve(hessian + ridge, gradient)
        if gradient @ step < enough:
            break
        trial = np.maximum(index + length * step @ x, -200)
        trial_shares = weighted * np.exp(-trial)
        if (trial_loss := float(times @ trial + trial_shares.sum())) < loss:
            coefficients += length * step
            index, shares, loss, length = trial, trial_shares, trial_loss, 1.0
        else:
            length /= 2
    excess = shares - times
    return coefficients, 2 * loss, float(excess @ (excess / times) / totals[0])


def _widened(feature: Feature, values: Floats, times: Floats) -> Feature:
    """The feature with limits that are no row's values, but round numbers of standard deviations from the mean."""
    values = values.clip(feature.low, feature.high)
    if ((values == feature.low) | (values == feature.high)).all():
        return feature
    values = values if feature.power else np.log(values)
    ends = np.array([values.min(), values.max()])
    mean = np.average(values, weights=times)
    width = ends[1] - ends[0]  # as a unit in which squares cannot overflow
    deviation = width * np.sqrt(np.average(((values - mean) / width) ** 2, weights=times))
    distances = np.maximum(np.abs(ends - mean) / deviation, 1.0)
    limits = mean + deviation * np.exp(np.ceil(np.log(distances) / _GRAIN) * _GRAIN) * (-1, 1)
    low, high = (limits if feature.power else np.exp(limits)).tolist()
    return feature._replace(low=low, high=high)


def _bounds(index: Floats, ratios: Floats, times: Floats) -> Floats:
    """The least of the rows' modelled log variances, and the greatest that their squared residuals support.

    A ceiling holds every row above it to one variance. So it may not exceed the upper confidence limit for the variance
    of those rows, which are joined by the next ones until they are enough.
    """
    top = np.ceil(index.max() / _GRAIN)
    grades = (top - np.ceil(index / _GRAIN)).astype(np.intp)  # 0 for the rows of the highest variance
    rows = np.bincount(grades, times).cumsum()
    sums = np.bincount(grades, times * ratios).cumsum()
    pooled = np.maximum(np.arange(len(rows)), rows.searchsorted(_FEWEST_ROWS))
    limits = sums[pooled] / chdtri(rows[pooled], _CONFIDENCE)
    supported = np.minimum(np.ceil(np.log(limits) / _GRAIN), top - np.arange(len(rows)))
    floor = top - len(rows)
    return np.array([floor * _GRAIN, max(supported.max(), floor) * _GRAIN])


def fit_noise(variables: Floats, squares: Floats, times: Floats, variance: float) -> NoiseModel:
    """`squares` are squared residuals corrected for leverage, and `variance` is the estimate if it is constant."""
    constant = NoiseModel((), (float(np.log(variance)) if variance else -np.inf,))
    if not variance or not squares.any():
        return constant
    mean = float(np.average(squares, weights=times))
    ratios = np.maximum(squares / mean, 1e-8)
    rows = float(times.sum())
    one = np.ones(len(ratios))
    fits: dict[tuple[Feature, ...], tuple[Floats, float, float]] = {}

    def best_with(candidates: Iterable[tuple[Feature, ...]]) -> tuple[Feature, ...]:
        """Schwarz's choice among these and all that were tried before."""
        untried = [features for features in dict.fromkeys(candidates) if features not in fits]
        used = dict.fromkeys(chain(*untried))
        columns = dict(zip(used, _columns(used, variables), strict=True))
        for features in untried:
            fits[features] = _gamma(np.array([one, *map(columns.__getitem__, features)]), ratios, times, enough=0.05)
        penalty = min(dispersion for _, _, dispersion in fits.values()) * np.log(times.sum())
        return min(fits, key=lambda features: fits[features][1] + penalty * len(features))

    *regressors, fitted = enumerate(zip(variables.min(axis=1).tolist(), variables.max(axis=1).tolist(), strict=True))
    groups = [[fitted], regressors, *([regressor] for regressor in regressors[:12])]
    best = best_with(chain([()], *(_shapes(variables, dict(group), rows) for group in groups)))
    chosen = dict.fromkeys(feature.variable for feature in best)
    best = best_with(_shapes(variables, {at: _bulk(variables[at], times) for at in chosen}, rows))
    if not best:
        return constant
    features = tuple(_widened(feature, variables[feature.variable], times) for feature in best)
    design = np.array([one, *_columns(features, variables)])
    coefficients = _gamma(design, ratios, times, 1e-8)[0]
    low, high = (_bounds(coefficients @ design, ratios, times) + np.log(mean)).tolist()
    coefficients[0] += np.log(mean)
    return NoiseModel(features, tuple(coefficients.tolist()), (low, high))


def tail_quantiles(ratios: Floats, times: Floats) -> tuple[float, ...]:
    """The roots of the ratios, at the conformal rank ⌈(N + 1) L⌉ for each of the levels (Lei and others 2018)."""
    order = np.argsort(ratios)
    ranks = times[order].cumsum()
    places = ranks.searchsorted(np.ceil((ranks[-1] + 1) * np.array(LEVELS) - 1e-9) - 1e-9)
    return tuple(np.sqrt(ratios[order[np.minimum(places, len(order) - 1)]]).tolist())
