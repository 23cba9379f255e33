"""A model of the noise variance, for prediction intervals whose width follows it.

Squared residuals are fitted by a gamma model with a log link, which estimates their mean whatever the errors' shape.
Several sets of features are tried, from none to curves in every regressor, and Schwarz's criterion picks one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.kernels.linear import Linear

_ROWS_PER_FEATURE = 10
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.975, 0.99, 0.995, 0.999)


class Feature(NamedTuple):
    variable: int  # a position among the design's columns, which are followed by the fitted value
    power: int  # 0 for the logarithm
    low: float
    high: float


def _columns(features: Iterable[Feature], variables: Sequence[Floats] | Floats) -> list[Floats]:
    """Each on a scale of −1 to 1. Beyond the sample's range, the value at its edge."""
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

    def variance(self, variables: Sequence[Floats]) -> Floats:
        index = np.full(len(variables[0]), self.coefficients[0])
        for column, slope in zip(_columns(self.features, variables), self.coefficients[1:], strict=True):
            index += slope * column
        variance: Floats = np.exp(index, out=index)
        return variance


def most_rows(columns: int) -> int:
    """More rows than this add time and memory, and no precision that an interval would show."""
    return min(25_000, 250_000 // columns + 1000)


def _candidates(variables: Floats, rows: float) -> list[tuple[Feature, ...]]:
    lows, highs = variables.min(axis=1), variables.max(axis=1)
    binary = ((variables == lows[:, None]) | (variables == highs[:, None])).all(axis=1)
    ranges = list(zip(lows.tolist(), highs.tolist(), strict=True))

    def features(indices: Sequence[int], powers: Sequence[int], logs: bool) -> tuple[Feature, ...]:
        found = []
        for index in indices:
            low, high = ranges[index]
            chosen = (1,) if binary[index] else (0, *powers[1:]) if logs and low > 0 else powers
            found += [Feature(index, power, low, high) for power in chosen if low < high]
        return tuple(found)

    shapes = [((1,), False), ((1,), True), ((1, 2), False), ((1, 1), True), ((1, 2, 3, 4), False)]
    fitted, regressors = [len(variables) - 1], range(len(variables) - 1)
    groups = [fitted, regressors, *([index] for index in regressors[:12])]
    found = (tuple(dict.fromkeys(features(group, *shape))) for group in groups for shape in shapes)
    return [c for c in dict.fromkeys(found) if c and _ROWS_PER_FEATURE * (len(c) + 1) <= rows]


def _gamma(x: Floats, ratios: Floats, times: Floats, enough: float) -> tuple[Floats, float, float]:
    """Newton's method. Gives the coefficients, the deviance and Pearson's dispersion."""
    coefficients, index, length = np.zeros(len(x)), np.zeros(len(ratios)), 1.0
    totals = x @ times
    weighted = shares = times * ratios
    loss, rows = float(weighted.sum()), Linear.of(x)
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


def fit_noise(variables: Floats, squares: Floats, times: Floats, variance: float) -> NoiseModel:
    """`squares` are squared residuals corrected for leverage, and `variance` is the estimate if it is constant."""
    constant = NoiseModel((), (float(np.log(variance)) if variance else -np.inf,))
    if not variance or not squares.any():
        return constant
    mean = float(np.average(squares, weights=times))
    ratios = np.maximum(squares / mean, 1e-8)
    candidates = [(), *_candidates(variables, min(len(times), times.sum()))]
    used, one = dict.fromkeys(chain(*candidates)), np.ones(len(ratios))
    columns = dict(zip(used, _columns(used, variables), strict=True))

    def fit(features: tuple[Feature, ...], enough: float = 0.05) -> tuple[Floats, float, float]:
        return _gamma(np.array([one, *map(columns.__getitem__, features)]), ratios, times, enough)

    fits = dict(zip(candidates, map(fit, candidates), strict=True))
    penalty = min(dispersion for _, _, dispersion in fits.values()) * np.log(times.sum())
    best = min(fits, key=lambda features: fits[features][1] + penalty * len(features))
    first, *slopes = fit(best, 1e-8)[0].tolist()
    return NoiseModel(best, (first + float(np.log(mean)), *slopes)) if best else constant


def tail_quantiles(ratios: Floats, times: Floats) -> tuple[float, ...]:
    """The roots of the ratios, at the conformal rank ⌈(N + 1) L⌉ for each of the levels (Lei and others 2018)."""
    order = np.argsort(ratios)
    ranks = times[order].cumsum()
    places = ranks.searchsorted(np.ceil((ranks[-1] + 1) * np.array(LEVELS) - 1e-9) - 1e-9)
    return tuple(np.sqrt(ratios[order[np.minimum(places, len(order) - 1)]]).tolist())
