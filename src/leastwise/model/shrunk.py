"""The shrunk F: Wald's test with a ridge on the variance, which answers however many the restrictions are.

The ridge in Hotelling's test is from Chen, Paul, Prentice and Wang (2011), and its heavy end is Box's (1954) test. The
choice of the ridge and the degrees of freedom are ours. docs/methods.md has the steps, under the numbers used here.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.variance.degrees import Shrinkage

_NULL = 1e-12  # the share of the variance's trace below which an eigenvalue counts as 0
_CAUTION = 4  # how fast the ridge grows with the noise in the variance, as tuned by simulation
_MOST_STEPS = 200


class Shrunk(NamedTuple):
    """The statistic, and its denominator's degrees of freedom."""

    statistic: float
    df: float


def _ridge(sizes: Floats, effective: float) -> float:
    """Solve Σ λ / (λ + μ) = m for μ. The sum is convex, so Newton's steps from 0 rise straight to the root."""
    ridge = 0.0
    for _ in range(_MOST_STEPS):
        shares = sizes / (sizes + ridge)
        step = float((shares.sum() - effective) / (shares / (sizes + ridge)).sum())
        if not step > 1e-15 * ridge:
            break
        ridge += step
    return ridge


def shrunk_f(values: Floats, variance: Floats, shrinkage: Shrinkage) -> Shrunk:
    """Test that contrasts are 0, given their estimates and a variance of them which may be singular but is not 0."""
    q = len(values)
    gaps = shrinkage.damping @ shrinkage.restating @ values  # step 1
    sizes, axes = np.linalg.eigh(shrinkage.restating @ variance @ shrinkage.restating.T)
    is_measured = sizes > _NULL * sizes.sum()
    sizes = sizes * is_measured
    effective = 1 / (1 / is_measured.sum() + _CAUTION * shrinkage.largest_noise * (q - 1) / (q * (q + 1)))  # step 2
    ridge = _ridge(sizes[is_measured], effective)  # step 3
    evenness = np.square(sizes / (sizes + ridge)).sum() / effective
    inflation = (effective - evenness) * shrinkage.total_noise / (q * (q + 1))
    statistic = (np.square(gaps @ axes) / (sizes + ridge)).sum() / (effective * (1 + inflation))  # step 4
    return Shrunk(float(statistic), float(effective / (evenness * (inflation + q / shrinkage.trace_df))))
