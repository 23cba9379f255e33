"""Truncated regression for a batch of samples, by the damped Newton steps of the public estimator.

The steps are in the normal's natural parameters, in which the log likelihood is concave. There are three: the mean's
coordinates along the two q, in units of σ, and the relative fall in the precision 1 / σ².
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.estimators.truncated import truncated_moments
from leastwise.model.contrasts.t_tests import skewed_ends
from leastwise.simulation.batched.estimate import BatchEstimate, ConfidenceSets
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares, dot

_MOST_STEPS = 200
# A replication has converged when Newton's decrement is below the first, and the step in the precision the second.
_SETTLED_DECREMENT = 1e-16
_SETTLED_PRECISION = 1e-4
# Below this decrement a step is taken on trust, since the gain may be lost in rounding.
_TRUSTED_DECREMENT = 1e-4
_MOST_FALL = 0.75  # in the precision at one step, which keeps it positive
# A replication is given up when σ has grown so many times, or its step has been halved to below this length.
_MOST_GROWTH = 100
_SHORTEST_STEP = 1e-8


class TruncatedEstimates(NamedTuple):
    """The slope of a truncated regression, under two variances."""

    default: BatchEstimate
    hc1: BatchEstimate


class _Iterate(NamedTuple):
    """Where the search stands in some replications, and the likelihood there."""

    theta_change: Floats  # from least squares, as (reps, 2)
    sigma: Floats  # (reps,)
    log_likelihood: Floats  # (reps,)
    scores: Floats  # (reps, 3, n)
    information: Floats  # (reps, 3, 3)


class _BatchLikelihood:
    """The likelihood of the rows between the bounds, measured from least squares on those rows."""

    def __init__(self, y: Floats, x: Floats, lower: float, upper: float) -> None:
        self.lower = lower
        self.upper = upper
        self.kept = ((y >= lower) & (y <= upper)).astype(np.float64)
        self.start = LeastSquares(y, (CONSTANT, x), scale=self.kept)
        self.basis = np.stack(self.start.q, axis=1)
        # A row that is cut off counts for nothing. Its mean is put at the bound, so that its terms stay finite.
        self.fitted = np.clip(y, lower, upper) - self.start.residual

    def evaluate(self, reps: Integers, theta_change: Floats, sigma: Floats) -> _Iterate:
        """Return the log likelihood, each row's scores and the information, in the replications `reps`."""
        q = self.basis[reps]
        kept = self.kept[reps]
        per_sigma = 1 / sigma[:, None]
        shift = (theta_change[:, None] @ q)[:, 0]
        z = (self.start.residual[reps] - shift) * per_sigma
        mean = self.fitted[reps] + shift
        log_mass, (m1, m2, m3, m4) = truncated_moments((self.lower - mean) * per_sigma, (self.upper - mean) * per_sigma)
        log_likelihood = np.vecdot(kept, np.log(per_sigma) - z**2 / 2 - log_mass)

        mean_scores = q * (z - m1)[:, None]
        precision_scores = (kept * (z**2 - m2) / 2)[:, None]
        scores = np.concatenate([mean_scores, precision_scores], axis=1)

        information = np.empty((len(q), 3, 3))
        information[:, :2, :2] = (q * (m2 - m1**2)[:, None]) @ q.mT
        information[:, 2, :2] = information[:, :2, 2] = np.vecdot(q, (m3 - m1 * m2)[:, None]) / 2
        information[:, 2, 2] = np.vecdot(kept, m4 - m2**2) / 4
        return _Iterate(theta_change, sigma, log_likelihood, scores, information)


def _solve_each(matrices: Floats, vectors: Floats) -> Floats:
    """Solve each replication's equations. A singular matrix gives NaN, where NumPy would stop the whole batch."""
    is_regular = np.linalg.det(matrices) > 0
    solvable = np.where(is_regular[:, None, None], matrices, np.eye(vectors.shape[1]))
    solutions = np.linalg.solve(solvable, vectors[..., None])[..., 0]
    return np.where(is_regular[:, None], solutions, np.nan)


def _maximise(likelihood: _BatchLikelihood) -> tuple[_Iterate, Flags]:
    """Return where each replication's search ends, and whether that is a maximum."""
    starting_sigma = np.sqrt(likelihood.start.error_variance[:, 0])
    count = len(starting_sigma)
    current = likelihood.evaluate(np.arange(count), np.zeros((count, 2)), starting_sigma.copy())
    step_length = np.ones(count)
    converged = np.zeros(count, dtype=bool)
    active = np.flatnonzero(starting_sigma > 0)
    for _ in range(_MOST_STEPS):
        gradient = current.scores[active].sum(axis=2)
        direction = _solve_each(current.information[active], gradient)
        decrement = np.vecdot(gradient, direction)
        is_uphill = decrement >= 0
        is_settled = (decrement < _SETTLED_DECREMENT) & (np.abs(direction[:, 2]) < _SETTLED_PRECISION)
        converged[active] = is_uphill & is_settled
        is_bounded = current.sigma[active] <= _MOST_GROWTH * starting_sigma[active]
        goes_on = is_uphill & ~is_settled & is_bounded & (step_length[active] >= _SHORTEST_STEP)
        if not goes_on.any():
            break
        active = active[goes_on]
        direction = direction[goes_on]

        longest = _MOST_FALL / np.maximum(direction[:, 2], _MOST_FALL)
        step = direction * np.minimum(step_length[active], longest)[:, None]
        precision_ratio = 1 - step[:, 2]
        sigma = current.sigma[active]
        theta_change = current.theta_change[active] + step[:, :2] * (sigma / precision_ratio)[:, None]
        trial = likelihood.evaluate(active, theta_change, sigma / np.sqrt(precision_ratio))

        is_gain = (trial.log_likelihood >= current.log_likelihood[active]) | (decrement[goes_on] < _TRUSTED_DECREMENT)
        accepted = is_gain & np.isfinite(trial.information).all(axis=(1, 2))
        for current_part, trial_part in zip(current, trial, strict=True):
            current_part[active[accepted]] = trial_part[accepted]
        step_length[active] = np.where(accepted, 1.0, step_length[active] / 2)
    return current, converged


def _inverse_row(information: Floats, index: int) -> Floats:
    """Return one row of each replication's inverse information, as (reps, 1, 3)."""
    axis = np.broadcast_to(np.eye(3)[index], (len(information), 3))
    return _solve_each(information, axis)[:, None]


def truncated(y: Floats, x: Floats, lower: float, upper: float) -> TruncatedEstimates:
    """Return the slope by maximum likelihood on the rows between the bounds. It is NaN where there is no maximum."""
    likelihood = _BatchLikelihood(y, x, lower, upper)
    start = likelihood.start
    best, converged = _maximise(likelihood)
    theta_change = np.where(converged[:, None], best.theta_change, np.nan)
    (r00,), (r01, r11) = start.root
    slope = start.coefficients[1] + theta_change[:, 1:] / r11
    intercept = (start.theta[0] + theta_change[:, :1] - r01 * slope) / r00

    # A row's influence on a parameter is that parameter's row of the inverse information, times the row's scores.
    slope_unit = np.where(np.isnan(slope), np.nan, best.sigma[:, None] / r11)
    slope_bread = _inverse_row(best.information, 1) * slope_unit[..., None]
    plain_influence = (slope_bread @ best.scores)[:, 0]
    hc1_variance = dot(plain_influence, plain_influence) * start.n / (start.n - 2)

    mean_scores = start.correct_for_leverage([best.scores[:, 0], best.scores[:, 1]])
    corrected_scores = np.stack([*mean_scores, best.scores[:, 2]], axis=1)
    slope_influence = (slope_bread @ corrected_scores)[:, 0]
    precision_influence = -(_inverse_row(best.information, 2) @ corrected_scores)[:, 0]
    std_error = np.sqrt(dot(slope_influence, slope_influence))
    covariance = dot(slope_influence, precision_influence)
    precision_error = np.sqrt(dot(precision_influence, precision_influence))

    def skewed_sets(critical: Floats) -> ConfidenceSets:
        low, high = skewed_ends(slope, critical, std_error, covariance, precision_error)
        return ConfidenceSets(low, high)

    return TruncatedEstimates(
        default=BatchEstimate(slope, std_error, start.bell_mccaffrey_df, intercept, skewed_sets),
        hc1=BatchEstimate(slope, np.sqrt(hc1_variance), start.n - 2),
    )
