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
_MOST_STEPS = 200  # of Newton's method
_CONVERGED = 1e-15  # a step, as a share of the ridge


class ShrunkF(NamedTuple):
    """The statistic, and its denominator's degrees of freedom."""

    statistic: float
    df: float


def shrunk_f(values: Floats, variance: Floats, shrinkage: Shrinkage) -> ShrunkF:
    """Test that contrasts are 0, given their estimates and a variance of them which may be singular but is not 0."""
    q = len(values)

    # Step 1: the estimates d and their variance D, restated under the working model. D has the eigenvalues λ.
    damped = shrinkage.damping @ shrinkage.restating @ values
    eigenvalues, axes = np.linalg.eigh(shrinkage.restating @ variance @ shrinkage.restating.T)
    is_measured = eigenvalues > _NULL * eigenvalues.sum()
    eigenvalues = np.where(is_measured, eigenvalues, 0.0)

    # Step 2: m, the effective number of directions that so noisy a variance can support.
    effective = 1 / (1 / is_measured.sum() + _CAUTION * shrinkage.largest_noise * (q - 1) / (q * (q + 1)))

    # Step 3: the ridge μ that leaves that many, and how much the noise still inflates the statistic.
    ridge = _solve_for_ridge(eigenvalues[is_measured], effective)
    evenness = np.square(eigenvalues / (eigenvalues + ridge)).sum() / effective
    inflation = (effective - evenness) * shrinkage.total_noise / (q * (q + 1))

    # Step 4: d′(D + μI)⁻¹d, scaled to an F.
    wald = (np.square(damped @ axes) / (eigenvalues + ridge)).sum()
    statistic = wald / (effective * (1 + inflation))
    df = effective / (evenness * (inflation + q / shrinkage.trace_df))
    return ShrunkF(float(statistic), float(df))


def _solve_for_ridge(eigenvalues: Floats, effective: float) -> float:
    """Solve Σ λ / (λ + μ) = m for μ. The sum is convex, so Newton's steps from 0 rise straight to the root."""
    ridge = 0.0
    for _ in range(_MOST_STEPS):
        shares = eigenvalues / (eigenvalues + ridge)
        step = float((shares.sum() - effective) / (shares / (eigenvalues + ridge)).sum())
        if not step > _CONVERGED * ridge:
            break
        ridge += step
    return ridge
