"""Feasible generalised least squares, with Harvey's (1976) exponential model of the variance."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimation, Estimator, Skedastic
from leastwise.estimators.ols import describe_fit, mean_outcome, solve_columns
from leastwise.estimators.solver.solve import Solution
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.registry import REMEDIES

ROWS_PER_TERM = 25  # With fewer, the weights are too noisy to gain much by.
SMALLEST_SQUARE = 1e-8  # of σ̂², so that a residual near 0 cannot rule the regression of its logarithm


def fit_skedastic(first: Solution) -> Skedastic:
    basis, variance, leverage = first.basis, first.sigma**2, first.scores.leverage

    def cross_products(block: Block) -> Floats:
        z = basis.unweighted(block)
        informative = leverage(block, z[:-1] if block.scale is None else z[:-1] * block.scale) < FULL_LEVERAGE
        z[-1] = np.log(np.maximum(block.precisions * z[-1] ** 2 / variance, SMALLEST_SQUARE))
        z = np.vstack([np.ones(block.rows.size), z])
        products: Floats = (z * (block.population_weights * informative)) @ z.T
        return products

    # Q is well conditioned, so its cross-products will do. The constant may lie in its span, and rows may have left it.
    gram = first.sample.total(cross_products)
    sizes = np.sqrt(np.maximum(gram.diagonal()[:-1], [0.0] + [gram.diagonal()[1:-1].max()] * first.k))
    slopes = np.linalg.lstsq(gram[:-1, :-1] / sizes / sizes[:, None], gram[:-1, -1] / sizes, rcond=1e-10)[0] / sizes
    return Skedastic(basis.then(np.append(slopes[1:], 0.0)[:, None]), float(slopes[0] + np.log(variance)))


def _fgls(problem: Problem) -> Estimation:
    first = solve_columns(problem)
    if not first.ss_residual:
        raise LeastwiseError("The fit is perfect, so there are no residuals to model the variance with. Use ols.")
    skedastic = fit_skedastic(first)

    def reweighted(block: Block) -> Block:
        return replace(block, weights=skedastic.weights(block) * (1.0 if block.weights is None else block.weights))

    second = solve_columns(problem, sample=problem.sample.derive(reweighted))
    estimates = replace(
        describe_fit(FGLS, problem, second), skedastic=skedastic, mean_outcome=mean_outcome(problem, first)
    )
    scores = replace(second.scores, inflation=(estimates.n - 1) / estimates.df_residual)
    return Estimation(estimates, problem, scores, second)


FGLS = Estimator(
    name="fgls",
    title="Feasible GLS",
    abbreviation="FGLS",
    purpose="Fit with weights from a model of the variance.",
    fit=_fgls,
    least_squares=True,
    variances=REMEDIES,
    reweights=True,
)
