"""A gamma model with a log link, fitted by damped Newton steps."""

from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.kernels.mapped_rows import MappedRows

_MOST_STEPS = 50
_RIDGE = 1e-10  # for each row, since features may be collinear
_LEAST_INDEX = -200  # which keeps exp(−index) from overflowing


class GammaFit(NamedTuple):
    """The fit of one set of features."""

    coefficients: Floats
    deviance: float  # up to a constant that is the same for all sets
    dispersion: float  # Pearson's


def fit_gamma(x: Floats, ratios: Floats, weights: Floats, tolerance: float) -> GammaFit:
    """Minimise Σ weight × (index + ratio × exp(−index)), where the index x′β is the logarithm of a row's mean.

    `x` is (feature, row), with the constant first. The search stops when a full step would take less than `tolerance`
    off the deviance.
    """
    rows = MappedRows.of(x)
    totals = x @ weights
    total_weight = totals[0]
    ridge = _RIDGE * total_weight * np.eye(len(x))
    weighted_ratios = weights * ratios

    coefficients = np.zeros(len(x))
    index = np.zeros(len(ratios))
    curvatures = weighted_ratios  # each row's weight × ratio × exp(−index)
    loss = float(curvatures.sum())
    length = 1.0
    for _ in range(_MOST_STEPS):
        if length == 1:
            hessian = kernels.gram(rows._replace(scale=np.sqrt(curvatures)))
            descent = hessian[0] - totals  # This is minus the gradient, since the first feature is the constant.
            step = np.linalg.solve(hessian + ridge, descent)
        if descent @ step < tolerance:
            break
        trial_index = np.maximum(index + length * step @ x, _LEAST_INDEX)
        trial_curvatures = weighted_ratios * np.exp(-trial_index)
        trial_loss = float(weights @ trial_index + trial_curvatures.sum())
        if trial_loss < loss:
            coefficients += length * step
            index = trial_index
            curvatures = trial_curvatures
            loss = trial_loss
            length = 1.0
        else:
            length /= 2
    excess = curvatures - weights
    return GammaFit(coefficients, 2 * loss, float(excess @ (excess / weights) / total_weight))
