"""The simultaneous band of Montiel Olea and Plagborg-Møller (2019), which covers several estimates at once.

With R the estimates' correlation and Z ~ N(0, R), the critical value z solves P(max |Zⱼ| ≤ z) = level. Write Z as
R^½ u times a radius, where u is uniform on the sphere and the squared radius is χ²ₘ. That chance is then the mean over
u of the χ²ₘ distribution function at z² / max |R^½ u|². The directions u are fixed, so z is always the same.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import chdtr, ndtr, ndtri

from leastwise.arrays import Floats
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.results import BandEnds, Contrast, SimultaneousBand
from leastwise.variance.directions import symmetric_power

_DIRECTIONS = 1 << 14
_MOST_ON_LATTICE = 50  # terms, past which the lattice is less even than random directions are
_MANY_TERMS = 500  # past which a quarter of the directions must do
_GROUPS = 256  # of directions with about the same largest |Zⱼ|, for which their mean stands
_HALVINGS = 32


def _primes(count: int) -> Floats:
    """Return the first primes, by the sieve of Eratosthenes."""
    limit = 5 * count  # which holds enough, up to more than the lattice takes
    is_prime = np.arange(limit) >= 2
    for factor in range(2, int(limit**0.5) + 1):
        is_prime[factor * factor :: factor] = False
    return np.flatnonzero(is_prime)[:count].astype(np.float64)


@lru_cache(maxsize=2)
def _directions(m: int) -> Floats:
    """Return points spread evenly over the sphere in m dimensions, as columns: Richtmyer's, unless m is large."""
    count = _DIRECTIONS if m <= _MANY_TERMS else _DIRECTIONS // 4
    if m > _MOST_ON_LATTICE:
        normal = np.random.default_rng(0).standard_normal((m, count))
    else:
        multiples = np.sqrt(_primes(m))[:, None] * np.arange(1, count + 1)
        normal = ndtri(multiples - np.floor(multiples))
    return normal / np.linalg.norm(normal, axis=0)


def sup_critical_value(correlation: Floats, level: float) -> float:
    """Return the z that all of some standard normal variables with this correlation stay within, with this chance."""
    m = len(correlation)
    root = symmetric_power(correlation, 0.5)
    root /= np.linalg.norm(root, axis=1, keepdims=True)  # in case a two-way variance had negative eigenvalues
    largest = np.abs(root @ _directions(m)).max(axis=0)
    typical = np.sort(largest).reshape(_GROUPS, -1).mean(axis=1)

    # z lies between the value for one variable and Šidák's (1967) for m independent ones.
    low = ndtri((1 + level) / 2)
    high = ndtri((1 + level ** (1 / m)) / 2)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if chdtr(m, (middle / typical) ** 2).mean() < level:
            low = middle
        else:
            high = middle
    return float(high)


def simultaneous_band(rows: Sequence[Contrast], covariance: Floats, level: float) -> SimultaneousBand | None:
    """Return the band over those of some estimates that have a standard error, or None if none has.

    Our own step is that each one's half-width takes the t quantile at Φ(z) on its own degrees of freedom.
    """
    has_error = np.array([row.std_error > 0 for row in rows], dtype=bool)
    if not has_error.any():
        return None
    rows = [row for row in rows if row.std_error > 0]
    errors = np.array([row.std_error for row in rows])
    correlation = covariance[np.ix_(has_error, has_error)] / errors / errors[:, None]
    z = sup_critical_value(correlation, level)
    margins = errors * critical_value(np.array([row.df for row in rows], dtype=np.float64), 2 * ndtr(z) - 1)
    ends = {
        row.name: BandEnds(row.estimate - margin, row.estimate + margin)
        for row, margin in zip(rows, margins.tolist(), strict=True)
    }
    return SimultaneousBand(z, ends)
