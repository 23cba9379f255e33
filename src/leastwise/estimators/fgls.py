"""Feasible generalised least squares, with Harvey's (1976) exponential model of the variance.

It fits by least squares, regresses the logarithms of the squared residuals on the regressors, and fits again with 1
over the fitted variances as weights.
"""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import EVERY_CHECK, Estimation, Estimator, Skedastic
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.least_squares import solve_columns
from leastwise.estimators.steps.statistics import least_squares_estimates, mean_outcome
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.registry import REMEDIES

ROWS_PER_TERM = 25  # With fewer, the weights are too noisy to gain much by.
SMALLEST_SQUARE = 1e-8  # of σ̂², so that a residual near 0 cannot rule the regression of its logarithm


def _fgls(problem: Problem) -> Estimation:
    first = solve_columns(problem)
    if not first.ss_residual:
        raise LeastwiseError("The fit is perfect, so there are no residuals to model the variance with. Use ols.")
    skedastic = fit_skedastic(first)

    def reweighted(block: Block) -> Block:
        weights = skedastic.weights(block)
        if block.weights is not None:
            weights *= block.weights
        return replace(block, weights=weights)

    second = solve_columns(problem, sample=problem.sample.derive(reweighted))
    estimates = replace(
        least_squares_estimates(FGLS, problem, second), skedastic=skedastic, mean_outcome=mean_outcome(problem, first)
    )
    scores = replace(second.scores, inflation=(estimates.n - 1) / estimates.df_residual)
    return Estimation(estimates, problem, scores, second)


def fit_skedastic(first: Solution) -> Skedastic:
    """Return the regression of log e² on a constant and Q, from a first fit by least squares."""
    basis = first.basis
    variance = first.sigma**2
    leverage_of = first.scores.leverage

    def cross_products(block: Block) -> Floats:
        q_and_e = basis.unweighted(block)
        q = q_and_e[:-1]
        squares = block.precisions * q_and_e[-1] ** 2 / variance
        columns = np.vstack([np.ones(block.rows.size), q, np.log(np.maximum(squares, SMALLEST_SQUARE))])
        # A row that is fitted exactly says nothing of its variance.
        is_informative = leverage_of(block, q if block.scale is None else q * block.scale) < FULL_LEVERAGE
        return (columns * (block.population_weights * is_informative)) @ columns.T

    # Q is well conditioned, so its cross-products will do. They are singular if Q spans the constant, or if only the
    # rows that were left out had some column. The columns of Q share one scale, so that such a column stays at 0.
    gram = first.sample.total(cross_products)
    sums_of_squares = gram.diagonal()[:-1]
    lengths = np.sqrt([sums_of_squares[0], *[sums_of_squares[1:].max()] * first.k])
    scaled_gram = gram[:-1, :-1] / lengths / lengths[:, None]
    scaled_slopes, *_ = np.linalg.lstsq(scaled_gram, gram[:-1, -1] / lengths, rcond=1e-10)
    intercept, *slopes = scaled_slopes / lengths
    to_log_variance = np.append(slopes, 0.0)[:, None]
    return Skedastic(basis.then(to_log_variance), float(intercept + np.log(variance)))


FGLS = Estimator(
    name="fgls",
    title="Feasible GLS",
    abbreviation="FGLS",
    purpose="Fit with weights from a model of the variance.",
    fit=_fgls,
    has_leverages=True,
    checks=EVERY_CHECK,
    variances=REMEDIES,
    reweights=True,
)
