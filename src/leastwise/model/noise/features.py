"""The features that the logarithm of the noise variance may be linear in, and the sets of them that are tried."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats

FEWEST_ROWS = 5  # that can vouch for a variance
GRAIN = 0.25  # of a logarithm: what would otherwise be one row's value is rounded outward to this
HIGHEST_POWER = 4
_LOGARITHM = 0  # the power that stands for it
_ROWS_PER_FEATURE = 10
_REMOTE_SHARE = 0.02  # of the rows at each end, which may be remote


class Feature(NamedTuple):
    """A power or the logarithm of one variable, which stays level beyond two limits. It is saved."""

    variable: int  # a position among the design's columns, which are followed by the fitted value
    power: int  # 0 for the logarithm
    low: float
    high: float


class _Shape(NamedTuple):
    """The powers that each variable takes in one set of features."""

    if_positive: tuple[int, ...]
    otherwise: tuple[int, ...]  # for a variable that has no logarithm


_SHAPES = (
    _Shape((1,), (1,)),
    _Shape((_LOGARITHM,), (1,)),
    _Shape((1, 2), (1, 2)),
    _Shape((_LOGARITHM, 1), (1,)),
    _Shape((1, 2, 3, HIGHEST_POWER), (1, 2, 3, HIGHEST_POWER)),
)


def feature_columns(features: Iterable[Feature], variables: Sequence[Floats] | Floats) -> list[Floats]:
    """Return each distinct feature's values. Its variable, or the logarithm of that, is first scaled to −1 to 1."""
    columns: dict[Feature, Floats] = {}
    for feature in features:
        variable, power, low, high = feature
        line = columns.get(Feature(variable, 1, low, high)) if power > 1 else None
        if line is not None:
            columns[feature] = reduce(np.multiply, [line] * power)  # Products are far quicker than a power.
            continue
        values = np.clip(variables[variable], low, high)
        if power == _LOGARITHM:
            values = np.log(values)
            low = np.log(low)
            high = np.log(high)
        values -= (low + high) / 2
        values *= 2 / (high - low)
        columns[feature] = values**power if power > 1 else values
    return list(columns.values())


def feature_sets(
    variables: Floats, ranges: Mapping[int, tuple[float, float]], rows: float
) -> list[tuple[Feature, ...]]:
    """Return the sets of features to try in some variables together, given each one's range by its position.

    A set is left out if so many rows cannot support it.
    """
    is_binary = {
        position: ((variables[position] <= low) | (variables[position] >= high)).all()
        for position, (low, high) in ranges.items()
    }
    sets = []
    for shape in _SHAPES:
        features: list[Feature] = []
        for position, (low, high) in ranges.items():
            powers = shape.if_positive if low > 0 else shape.otherwise
            if is_binary[position]:
                powers = (1,)
            if low < high:
                features += [Feature(position, power, low, high) for power in powers]
        if features and _ROWS_PER_FEATURE * (len(features) + 1) <= rows:
            sets.append(tuple(features))
    return sets


def range_of_bulk(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the range without the few rows at each end, if these take up most of it, and else the whole range."""
    few = max(FEWEST_ROWS, int(_REMOTE_SHARE * weights.sum()))
    low = _value_at_rank(values, weights, few)
    high = -_value_at_rank(-values, weights, few)
    if 0 < high - low < np.ptp(values) / 2:
        return low, high
    return float(values.min()), float(values.max())


def _value_at_rank(values: Floats, weights: Floats, rank: int) -> float:
    """Return the value that has this rank from the bottom, without sorting them all."""
    last = min(rank, len(values)) - 1
    lowest = values.argpartition(last)[: last + 1]
    lowest = lowest[values[lowest].argsort()]
    place = int(weights[lowest].cumsum().searchsorted(rank))
    return float(values[lowest[min(place, last)]])


def widened(feature: Feature, values: Floats, weights: Floats) -> Feature:
    """Return the feature with limits that are no row's values, but a round number of deviations from the mean."""
    values = values.clip(feature.low, feature.high)
    is_binary = ((values == feature.low) | (values == feature.high)).all()
    if is_binary:
        return feature
    is_logarithm = feature.power == _LOGARITHM
    if is_logarithm:
        values = np.log(values)
    ends = np.array([values.min(), values.max()])
    mean = np.average(values, weights=weights)
    width = np.ptp(ends)  # as a unit in which squares cannot overflow
    deviation = width * np.sqrt(np.average(((values - mean) / width) ** 2, weights=weights))
    distances = np.maximum(np.abs(ends - mean) / deviation, 1.0)
    round_distances = np.exp(np.ceil(np.log(distances) / GRAIN) * GRAIN)
    limits = mean + deviation * round_distances * (-1, 1)
    low, high = (np.exp(limits) if is_logarithm else limits).tolist()
    return feature._replace(low=low, high=high)
