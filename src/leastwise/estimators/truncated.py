"""Truncated normal regression by maximum likelihood (Hausman and Wise 1977).

The model is an exponential family in z and z², where z is the standardised error. In those natural parameters the log
likelihood is concave and its Hessian is the covariance of (qz, z²/2), so damped Newton steps find the maximum if
there is one.
"""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from scipy.special import log_ndtr

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.outcome_cuts import CUT
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.estimators.estimates import Caveats, Estimation, Estimator
from leastwise.estimators.ols import describe_fit, solve_columns
from leastwise.estimators.solver.basis import Basis
from leastwise.execution.reduction import Reduction
from leastwise.notes import note
from leastwise.options import Option
from leastwise.variance.registry import REMEDIES
from leastwise.variance.scores import Influence

_MOST_PASSES = 200
_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


def truncated_moments(low: Floats, high: Floats) -> tuple[Floats, list[Floats]]:
    """The log probability that a standard normal lies between the bounds, and its first four moments there."""
    # Work in the lower tail, where the logarithm of the distribution function keeps its digits.
    flip = low > -high
    near, far = log_ndtr(np.where(flip, -low, high)), log_ndtr(np.where(flip, -high, low))
    log_mass = near + np.log(-np.expm1(far - near))
    at_low, at_high = (np.exp(-0.5 * bound**2 - _LOG_ROOT_TAU - log_mass) for bound in (low, high))
    low, high = (np.where(np.isfinite(bound), bound, 0.0) for bound in (low, high))
    moments = [np.zeros_like(low), np.ones_like(low)]
    for order in range(4):
        moments.append(order * moments[-2] + at_low - at_high)
        at_low, at_high = at_low * low, at_high * high
    return log_mass, moments[2:]


@dataclass(frozen=True)
class _Point:
    basis: Basis
    sigma: float
    lower: float
    upper: float

    def _rows(self, block: Block) -> tuple[Floats, Floats, Floats, list[Floats]]:
        root = np.sqrt(block.precisions)
        rows = kernels.transform(self.basis.linear(block, None if block.weights is None else root))
        q, z, y, unit = rows[:-1], rows[-1] / self.sigma, block.columns[-1], root / self.sigma
        log_mass, moments = truncated_moments(z + (self.lower - y) * unit, z + (self.upper - y) * unit)
        scores = np.vstack([q * (z - moments[0]), (z**2 - moments[1]) / 2])
        return q, scores, np.log(unit) - z**2 / 2 - log_mass, moments

    def scores(self, block: Block, z: Floats) -> tuple[Floats, Floats]:
        scores = self._rows(block)[1] * (1.0 if block.sampling is None else block.sampling)
        return scores[None, :-1], scores[-1:]

    def summarise(self, block: Block) -> tuple[float, Floats, Floats]:
        """The log likelihood, its gradient and the information."""
        with np.errstate(all="ignore"):  # A step that goes too far gives NaN, and is halved.
            q, scores, log_density, (m1, m2, m3, m4) = self._rows(block)
            times, k = block.population_weights, len(q)
            information = np.empty((k + 1, k + 1))
            information[:k, :k] = (q * (times * (m2 - m1**2))) @ q.T
            information[k, :k] = information[:k, k] = q @ (times * (m3 - m1 * m2)) / 2
            information[k, k] = times @ (m4 - m2**2) / 4
            return float(times @ (log_density - _LOG_ROOT_TAU)), scores @ times, information


def _bounds(problem: Problem, lower: float | None, upper: float | None) -> tuple[float, float]:
    for name, bound in (("lower", lower), ("upper", upper)):
        if bound is not None and (not isinstance(bound, Real) or bound != bound):
            raise LeastwiseError(f"{name} must be a number, not {quoted(bound)}.")
    low, high = -np.inf if lower is None else float(lower), np.inf if upper is None else float(upper)
    if low >= high:
        raise LeastwiseError(f"lower ({low:g}) must be below upper ({high:g}).")
    if np.isinf(low) and np.isinf(high):
        raise LeastwiseError("truncated needs the bound at which the sample was cut: give lower=, upper= or both.")

    def outside(block: Block) -> tuple[int, list[int]]:
        beyond = (block.columns[-1] < low) | (block.columns[-1] > high)
        return int(beyond.sum()), block.rows.positions[beyond][:1].tolist()

    count, first = problem.sample.total(outside)
    if count:
        raise LeastwiseError(
            f"{quoted(problem.design.formula.outcome.name)} is outside the bounds in {counted(count, 'row')}, first in "
            f"{problem.sample.locate(first[:1])}. Correct the bounds, or leave such rows out with where=."
        )
    for bound in filter(np.isfinite, (low, high)):
        _refuse_censoring(problem, bound)
    return low, high


def _refuse_censoring(problem: Problem, bound: float) -> None:
    """A heap of rows at the bound, far more than at the next value, means that they were moved there and not lost."""

    def nearest(block: Block) -> tuple[float, float, float]:
        gaps = np.abs(block.columns[-1] - bound)
        closest = gaps[gaps > 0].min(initial=np.inf)
        return block.frequencies @ (gaps == 0), closest, block.frequencies @ (gaps == closest)

    def merge(a: tuple[float, float, float], b: tuple[float, float, float]) -> tuple[float, float, float]:
        return a[0] + b[0], min(a[1], b[1]), a[2] * (a[1] <= b[1]) + b[2] * (b[1] <= a[1])

    found: tuple[float, float, float] = problem.sample.run(Reduction(nearest, merge))
    if found[0] > 3 * found[2] + 2:
        raise LeastwiseError(
            f"{counted(found[0], 'row')} lie exactly at {bound:g}, which is censoring and not truncation. "
            "Leave them out with where=, which makes the rest a truncated sample."
        )


def _truncated(problem: Problem, lower: float | None = None, upper: float | None = None) -> Estimation:
    bounds = _bounds(problem, lower, upper)
    start = solve_columns(problem)
    plain, sample = describe_fit(TRUNCATED, problem, start), start.sample
    if not start.ss_residual:
        raise LeastwiseError("The fit is perfect, so the likelihood has no maximum. Use ols.")
    point, change = _Point(start.basis, start.sigma, *bounds), np.zeros(start.k)
    value, gradient, information = sample.total(point.summarise)
    length, converged = 1.0, False
    for _ in range(_MOST_PASSES):
        direction = np.linalg.lstsq(information, gradient, rcond=None)[0]
        decrement = float(gradient @ direction)
        if converged or point.sigma > 100 * start.sigma or length < 1e-8:
            break
        step = direction * min(length, 0.75 / max(direction[-1], 0.75))  # The precision 1 − t must stay positive.
        move = point.sigma * step[:-1] / (1 - step[-1])
        trial = replace(point, basis=start.basis.moved(change + move), sigma=point.sigma / np.sqrt(1 - step[-1]))
        found = sample.total(trial.summarise)
        # Close to the maximum a whole step is safe, and the gain is too small to see in the sum.
        if np.isfinite(found[2]).all() and (found[0] >= value or 0 <= decrement < 1e-4):
            converged = 0 <= decrement < 1e-12 and abs(direction[-1]) < 1e-4
            point, change, length, (value, gradient, information) = trial, change + move, 1.0, found
        else:
            length /= 2
    if not converged:
        raise LeastwiseError(
            "Maximum likelihood did not converge: the outcome does not look like a normal cut at these bounds. "
            "Check the bounds, or transform the outcome."
        )
    inverse = np.linalg.inv(information)
    influence = Influence(start.scores, point.scores, point.sigma * inverse[:-1], precision=-inverse[-1])
    limits = {name: bound for name, bound in zip(("lower", "upper"), bounds, strict=True) if np.isfinite(bound)}
    idle = np.abs(change).max() < 1e-6 * start.sigma
    outcome = quoted(problem.design.formula.outcome.name)
    template = "The bounds are too far from the data to matter. They must be on the scale of {outcome}."
    notes = tuple(found for found in plain.notes if found.kind != CUT)
    estimates = replace(
        plain,
        notes=(*notes, note("idle bounds", template, outcome=outcome)) if idle else notes,
        coefficients=replace(start.coefficients, basis=point.basis),
        ss_total=np.nan,
        ss_explained=np.nan,
        ss_residual=np.nan,
        sigma=float(point.sigma),
        classical=point.sigma**2 * inverse[:-1, :-1],
        overall_values=plain.overall.T @ (start.theta + change),
        parameters=limits,
        log_likelihood=np.nan if problem.sampling.sampling_weights else value,
        details={**limits, "log likelihood": value},
    )
    return Estimation(estimates, problem, influence.as_scores(estimates.classical), start)


TRUNCATED = Estimator(
    name="truncated",
    title="Truncated regression",
    abbreviation="truncated",
    purpose="Fit a sample that was cut on its outcome.",
    fit=_truncated,
    options={
        "lower": Option(float, "NUMBER", "The sample holds no outcome below this."),
        "upper": Option(float, "NUMBER", "The sample holds no outcome above this."),
    },
    variances=REMEDIES,
    shows_errors=False,
    scenario="truncation",
    caveats=Caveats(
        statements="Each statement is about averages in the whole population, before the sample was cut.",
        assumptions="The correction for the cut rests on normal errors with equal variances.",
        line="The line is for the population before it was cut.",
        checks="These estimates rest on normal errors of equal variance, which the residuals cannot check.",
        predictions="Predictions are for the whole population, so they may lie beyond the bounds.",
    ),
)
