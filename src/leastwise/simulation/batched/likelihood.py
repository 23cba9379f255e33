"""Poisson and logit on a batch of samples, by reweighted least squares."""

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.glm.families import Family
from leastwise.simulation.batched.least_squares import LeastSquares, dot

_MOST_STEPS = 20  # A sample that needs more is separated, or nearly so.
_SMALL_STEP = 1e-5


def last_step(family: Family, y: Floats, first: Floats, last: Floats) -> LeastSquares:
    """Return the regression of the last Newton step on two columns. It is NaN in a sample that has no maximum."""
    columns = (first, last)
    index = family.link.function((y + y.mean(axis=-1, keepdims=True)) / 2)
    has_converged = np.zeros(len(y), np.bool_)
    for _ in range(_MOST_STEPS):
        # Only the samples that are still moving are worked on.
        moving = np.flatnonzero(~has_converged)
        if not len(moving):
            break
        of_moving = [column if len(column) == 1 else column[moving] for column in columns]
        following = _next_index(family, y[moving], index[moving], of_moving)
        has_converged[moving] = np.abs(following - index[moving]).max(axis=-1) < _SMALL_STEP
        index[moving] = following
    index[~has_converged] = np.nan
    scores, information, _ = family.expected(y, index)
    return LeastSquares(index + scores / information, columns, np.sqrt(information))


def _next_index(family: Family, y: Floats, index: Floats, columns: Sequence[Floats]) -> Floats:
    """Return the index after one step, which solves two normal equations by Cramer's rule."""
    u, v = columns
    scores, information, _ = family.expected(y, index)
    weighted_outcome = information * index + scores
    weighted_u = information * u
    uu = dot(weighted_u, u)
    uv = dot(weighted_u, v)
    vv = dot(information * v, v)
    uz = dot(u, weighted_outcome)
    vz = dot(v, weighted_outcome)
    determinant = uu * vv - uv**2
    return (vv * uz - uv * vz) / determinant * u + (uu * vz - uv * uz) / determinant * v
