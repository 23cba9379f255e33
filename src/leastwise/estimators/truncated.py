"""Truncated normal regression by maximum likelihood (Hausman and Wise 1977).

The model is an exponential family in z and z², where z is the standardised error. In those natural parameters the log
likelihood is concave and its Hessian is the covariance of (qz, z²/2), so damped Newton steps find the maximum if
there is one. A step (d, t) in them multiplies the precision 1 / σ² by 1 − t, and adds σd / (1 − t) to θ.
"""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.outcome_cuts import CUT
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.estimators.estimates import Caveats, Estimation, Estimator
from leastwise.estimators.solver.basis import Basis
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.least_squares import solve_columns
from leastwise.estimators.steps.statistics import least_squares_estimates
from leastwise.execution.reduction import Reduction
from leastwise.notes import note
from leastwise.options import Option
from leastwise.variance.registry import REMEDIES
from leastwise.variance.scores import Influence

_MOST_PASSES = 200
_LONGEST_PRECISION_STEP = 0.75  # The precision's factor 1 − t must stay positive.
_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


def truncated_moments(low: Floats, high: Floats) -> tuple[Floats, list[Floats]]:
    """Return the log probability that a standard normal lies between the bounds, and its first four moments there."""
    # Work in the lower tail, where the logarithm of the distribution function keeps its digits.
    is_mirrored = low > -high
    log_below_top = log_ndtr(np.where(is_mirrored, -low, high))
    log_below_bottom = log_ndtr(np.where(is_mirrored, -high, low))
    log_probability = log_below_top + np.log(-np.expm1(log_below_bottom - log_below_top))

    # With φ the truncated density, integration by parts gives m(r + 1) = r m(r − 1) + aʳφ(a) − bʳφ(b).
    at_low = np.exp(-0.5 * low**2 - _LOG_ROOT_TAU - log_probability)
    at_high = np.exp(-0.5 * high**2 - _LOG_ROOT_TAU - log_probability)
    low = np.where(np.isfinite(low), low, 0.0)
    high = np.where(np.isfinite(high), high, 0.0)
    moments = [np.zeros_like(low), np.ones_like(low)]
    for order in range(4):
        moments.append(order * moments[-2] + at_low - at_high)
        at_low = at_low * low
        at_high = at_high * high
    return log_probability, moments[2:]


class _RowTerms(NamedTuple):
    """What each row of a block adds to the likelihood."""

    q: Floats  # (k, rows)
    scores: Floats  # (k + 1, rows)
    log_density: Floats  # but for its constant
    moments: list[Floats]  # the first four of z


@dataclass(frozen=True)
class _TruncatedNormal:
    """The model at one value of its parameters. It holds no row, so workers can be sent a copy."""

    basis: Basis  # whose residuals are those of the coefficients
    sigma: float
    lower: float
    upper: float

    def _terms(self, block: Block) -> _RowTerms:
        root_precisions = np.sqrt(block.precisions)
        q_and_e = kernels.transform(self.basis.linear(block, None if block.weights is None else root_precisions))
        q = q_and_e[:-1]
        z = q_and_e[-1] / self.sigma
        y = block.columns[-1]
        z_per_y = root_precisions / self.sigma
        log_probability, moments = truncated_moments(z + (self.lower - y) * z_per_y, z + (self.upper - y) * z_per_y)
        scores = np.vstack([q * (z - moments[0]), (z**2 - moments[1]) / 2])
        return _RowTerms(q, scores, np.log(z_per_y) - z**2 / 2 - log_probability, moments)

    def scores(self, block: Block, q_and_e: Floats) -> tuple[Floats, Floats]:
        """Return the rows' scores for θ and for the precision, as `Influence` takes them."""
        scores = self._terms(block).scores
        if block.sampling is not None:
            scores *= block.sampling
        return scores[None, :-1], scores[-1:]

    def summarise(self, block: Block) -> tuple[float, Floats, Floats]:
        """Return a block's log likelihood, its gradient and the information."""
        with np.errstate(all="ignore"):  # A step that goes too far gives NaN, and is halved.
            q, scores, log_density, (m1, m2, m3, m4) = self._terms(block)
            weights = block.population_weights
            k = len(q)
            information = np.empty((k + 1, k + 1))
            information[:k, :k] = (q * (weights * (m2 - m1**2))) @ q.T
            information[k, :k] = information[:k, k] = q @ (weights * (m3 - m1 * m2)) / 2
            information[k, k] = weights @ (m4 - m2**2) / 4
            return float(weights @ (log_density - _LOG_ROOT_TAU)), scores @ weights, information


class _Iterate(NamedTuple):
    """One point of Newton's method, with the likelihood there."""

    model: _TruncatedNormal
    change: Floats  # (k,), in θ from least squares
    log_likelihood: float
    gradient: Floats  # (k + 1,)
    information: Floats  # (k + 1, k + 1)


def _maximise(start: Solution, lower: float, upper: float) -> _Iterate:
    """Return the maximum of the likelihood, by Newton steps from least squares that are halved until they gain."""

    def evaluate(basis: Basis, sigma: float, change: Floats) -> _Iterate:
        model = _TruncatedNormal(basis, sigma, lower, upper)
        return _Iterate(model, change, *start.sample.total(model.summarise))

    current = evaluate(start.basis, start.sigma, np.zeros(start.k))
    length = 1.0
    for _ in range(_MOST_PASSES):
        sigma = current.model.sigma
        if sigma > 100 * start.sigma or length < 1e-8:
            break
        direction, *_ = np.linalg.lstsq(current.information, current.gradient, rcond=None)
        decrement = float(current.gradient @ direction)  # twice the gain that a whole step should bring
        longest = _LONGEST_PRECISION_STEP / max(direction[-1], _LONGEST_PRECISION_STEP)
        step = direction * min(length, longest)
        change = current.change + sigma * step[:-1] / (1 - step[-1])
        trial = evaluate(start.basis.moved(change), sigma / np.sqrt(1 - step[-1]), change)

        # Close to the maximum a whole step is safe, and the gain is too small to see in the sum.
        gains = trial.log_likelihood >= current.log_likelihood or 0 <= decrement < 1e-4
        if not (gains and np.isfinite(trial.information).all()):
            length /= 2
            continue
        if 0 <= decrement < 1e-12 and abs(direction[-1]) < 1e-4:
            return trial
        current = trial
        length = 1.0
    raise LeastwiseError(
        "Maximum likelihood did not converge: the outcome does not look like a normal cut at these bounds. "
        "Check the bounds, or transform the outcome."
    )


def _truncated(problem: Problem, lower: float | None = None, upper: float | None = None) -> Estimation:
    lower, upper = _checked_bounds(lower, upper)
    bounds = {name: bound for name, bound in (("lower", lower), ("upper", upper)) if np.isfinite(bound)}
    _refuse_rows_outside(problem, lower, upper)
    for bound in bounds.values():
        _refuse_censoring(problem, bound)
    start = solve_columns(problem)
    of_ols = least_squares_estimates(TRUNCATED, problem, start)
    if not start.ss_residual:
        raise LeastwiseError("The fit is perfect, so the likelihood has no maximum. Use ols.")

    maximum = _maximise(start, lower, upper)
    sigma = maximum.model.sigma
    inverse = np.linalg.inv(maximum.information)
    # Least squares warns of a sample that was cut on its outcome, for which this is the remedy.
    notes = [remark for remark in of_ols.notes if remark.kind != CUT]
    if np.abs(maximum.change).max() < 1e-6 * start.sigma:
        template = (
            "The bounds are too far from the data to matter, so the coefficients are those of ols. Check that the "
            "bounds are on the scale of {outcome}."
        )
        notes.append(note("idle bounds", template, outcome=quoted(problem.design.formula.outcome.name)))
    estimates = replace(
        of_ols,
        notes=tuple(notes),
        coefficients=replace(start.coefficients, basis=maximum.model.basis),
        ss_total=np.nan,
        ss_explained=np.nan,
        ss_residual=np.nan,
        sigma=float(sigma),
        classical=sigma**2 * inverse[:-1, :-1],
        overall_values=of_ols.overall.T @ (start.theta + maximum.change),
        parameters=bounds,
        log_likelihood=np.nan if problem.sampling.sampling_weights else maximum.log_likelihood,
        details={**bounds, "log likelihood": maximum.log_likelihood},
    )
    influence = Influence(start.scores, maximum.model.scores, sigma * inverse[:-1], precision=-inverse[-1])
    return Estimation(estimates, problem, influence.as_scores(estimates.classical), start)


def _checked_bounds(lower: float | None, upper: float | None) -> tuple[float, float]:
    """Return the bounds as numbers, where one that was not given is infinite."""
    for name, bound in (("lower", lower), ("upper", upper)):
        if bound is not None and (not isinstance(bound, Real) or np.isnan(float(bound))):
            raise LeastwiseError(f"{name} must be a number, not {quoted(bound)}.")
    low = -np.inf if lower is None else float(lower)
    high = np.inf if upper is None else float(upper)
    if low >= high:
        raise LeastwiseError(f"lower ({low:g}) must be below upper ({high:g}).")
    if np.isinf(low) and np.isinf(high):
        raise LeastwiseError("truncated needs the bound at which the sample was cut: give lower=, upper= or both.")
    return low, high


def _refuse_rows_outside(problem: Problem, lower: float, upper: float) -> None:
    def outside(block: Block) -> tuple[int, list[int]]:
        y = block.columns[-1]
        is_outside = (y < lower) | (y > upper)
        return int(is_outside.sum()), block.rows.positions[is_outside][:1].tolist()

    count, first_of_each_block = problem.sample.total(outside)
    if count:
        raise LeastwiseError(
            f"{quoted(problem.design.formula.outcome.name)} is outside the bounds in {counted(count, 'row')}, first in "
            f"{problem.sample.locate(first_of_each_block[:1])}. Correct the bounds, or leave such rows out with where=."
        )


class _NearBound(NamedTuple):
    """How many rows have an outcome at a bound, and how many have the nearest other value."""

    at_bound: float
    nearest_gap: float
    at_nearest: float

    @staticmethod
    def of(bound: float, block: Block) -> "_NearBound":
        gaps = np.abs(block.columns[-1] - bound)
        nearest_gap = gaps[gaps > 0].min(initial=np.inf)
        return _NearBound(block.frequencies @ (gaps == 0), nearest_gap, block.frequencies @ (gaps == nearest_gap))

    def merged(self, other: "_NearBound") -> "_NearBound":
        nearest_gap = min(self.nearest_gap, other.nearest_gap)
        at_nearest = sum(part.at_nearest for part in (self, other) if part.nearest_gap == nearest_gap)
        return _NearBound(self.at_bound + other.at_bound, nearest_gap, at_nearest)


def _refuse_censoring(problem: Problem, bound: float) -> None:
    """Refuse a heap of rows at the bound, far more than at the next value, since they were moved there and not lost."""
    rows: _NearBound = problem.sample.run(Reduction(partial(_NearBound.of, bound), _NearBound.merged))
    if rows.at_bound > 3 * rows.at_nearest + 2:
        raise LeastwiseError(
            f"{counted(rows.at_bound, 'row')} lie exactly at {bound:g}, which is censoring and not truncation. "
            "Leave them out with where=, which makes the rest a truncated sample."
        )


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
