"""The same model with other regressors, fitted on the same rows, as for a test of whether it needs more."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.absorb.absorber import Within
from leastwise.design.block import Block
from leastwise.design.fingerprint import FirstCrossProducts
from leastwise.design.sample import Sample
from leastwise.estimators.estimates import Refit
from leastwise.estimators.glm.conditional import ConditionalLogit
from leastwise.estimators.glm.maximum import SMALL_STEP, Maximum, does_not_converge
from leastwise.estimators.glm.newton import Newton, by_row
from leastwise.estimators.solver.linear_predictor import LinearPredictor
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.solve import solve
from leastwise.estimators.steps.least_squares import absorber_of

_SMALL_GAIN = 1e-12  # in the log likelihood, as a share of it


def _solve_any_columns(
    intercept: bool,
    sample: Sample | None = None,
    within: Within | None = None,
    first_pass: FirstCrossProducts | None = None,
) -> Solution:
    """Regress the last column on the others, which need not be those of a design."""
    rows = within.sample if within else sample
    assert rows
    return solve(rows, intercept, within=within, first_pass=first_pass, each_digit=False)


def refit(maximum: Maximum, change: Callable[[Block], Block], regressors: int) -> Refit:
    """Return the fit once `change` has left so many regressors in each block, of which any intercept is the first."""
    problem = maximum.problem
    family = maximum.index.family
    sample = problem.sample.derive(change, regressors + 1)
    absorber = absorber_of(problem)
    start = replace(maximum.index, predictor=None)
    terms_at = by_row(family.expected)
    if absorber and maximum.conditional:
        start = replace(start, predictor=LinearPredictor.zero(regressors, absorber.layout))
        terms_at = ConditionalLogit.of(sample, absorber.layout.groupings[0]).terms_at

    solver = partial(_solve_any_columns, problem.design.formula.intercept)
    newton = Newton(problem, sample, absorber, terms_at, solver)
    earlier = -np.inf
    for iterate in newton.iterates(start):
        # Where a new regressor separates some rows, their index never settles, though their means do.
        has_settled = iterate.log_likelihood - earlier < _SMALL_GAIN * abs(iterate.log_likelihood)
        if iterate.movement.relative < SMALL_STEP or has_settled:
            solution, within = newton.regress(iterate, sample, is_last=True)
            return Refit(solution, within or solution.sample, 2 * (iterate.log_likelihood - maximum.log_likelihood))
        earlier = iterate.log_likelihood
    raise does_not_converge(family)
