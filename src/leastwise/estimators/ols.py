"""Ordinary and weighted least squares."""

from dataclasses import replace

import numpy as np

from leastwise.absorb.absorber import Within
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.problem import Problem
from leastwise.estimators.estimates import EVERY_CHECK, Estimation, Estimator, Group
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.chances import impossible_chance_notes
from leastwise.estimators.steps.least_squares import absorb, solve_columns
from leastwise.estimators.steps.statistics import column_mean, least_squares_estimates


def _ols(problem: Problem) -> Estimation:
    within = absorb(problem)
    solution = solve_columns(problem, within=within)
    return ols_estimation(problem, solution, within)


def ols_estimation(problem: Problem, solution: Solution, within: Within | None) -> Estimation:
    """Return the OLS fit of a problem that has been solved. `within` is the result of absorbing, if it has effects."""
    estimates = replace(
        least_squares_estimates(OLS, problem, solution, within),
        groups=_two_groups(problem, solution),
        log_likelihood=_log_likelihood(problem, solution),
    )
    estimates = replace(estimates, notes=(*estimates.notes, *impossible_chance_notes(estimates, solution)))
    return Estimation(estimates, problem, solution.scores, solution)


def _log_likelihood(problem: Problem, solution: Solution) -> float:
    """Return the log likelihood under normal errors, as R's logLik.lm has it. Sampling weights give none."""
    if problem.sampling.sampling_weights or not solution.ss_residual:
        return np.nan
    row_counts = solution.sample.row_counts
    n = row_counts.n
    return float(row_counts.log_weights - n * (np.log(2 * np.pi * solution.ss_residual / n) + 1)) / 2


def _two_groups(problem: Problem, solution: Solution) -> tuple[Group, ...]:
    """Return the two groups whose means a regression on one 0/1 regressor compares, and for any other model none."""
    design = problem.design
    if len(design.regressors) != 2 or not design.formula.intercept:
        return ()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = column_mean(solution, 1)
        variance = (solution.root[1, 1] / solution.root[0, 0]) ** 2
        if not abs(variance - mean * (1 - mean)) < 1e-9:
            return ()

    column = design.regressors[1]
    if len(column.dummies) == 1 and not column.numbers:
        name, level = column.dummies[0]
        levels = [1 - level, level]
        labels = [f"{name} = {design.levels[name][index]}" for index in levels]
        sizes = problem.level_sizes[name][levels]
    else:
        labels = [f"{column.name} = 0", f"{column.name} = 1"]
        sizes = solution.sample.total(_count_zeros_and_ones)
    if sizes.sum() != solution.sample.row_counts.n:
        return ()
    at_zero_and_one = np.array([[1.0, 1.0], [0.0, 1.0]])
    means, _ = solution.coefficients.combination(at_zero_and_one)
    return tuple(Group(label, int(size), float(mean)) for label, size, mean in zip(labels, sizes, means, strict=True))


def _count_zeros_and_ones(block: Block) -> Floats:
    regressor = block.columns[1]
    return np.array([block.frequencies @ (regressor == 0), block.frequencies @ (regressor == 1)])


OLS = Estimator(
    name="ols",
    title="OLS",
    abbreviation="OLS",
    purpose="Fit a regression by least squares.",
    fit=_ols,
    has_leverages=True,
    checks=EVERY_CHECK,
    absorbs=True,
)
