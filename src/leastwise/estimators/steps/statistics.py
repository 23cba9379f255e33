"""From a least-squares solution to `Estimates`: the sums of squares, the overall test's contrasts and the notes."""

from collections.abc import Collection

import numpy as np

from leastwise.absorb.absorber import Within
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.problem import Problem
from leastwise.estimators.estimates import Absorbed, Estimates, Estimator, is_binary
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.constant import complement, constant_direction
from leastwise.estimators.steps.notes import lone_base_notes, solution_notes


def least_squares_estimates(
    estimator: Estimator,
    problem: Problem,
    solution: Solution,
    within: Within | None = None,
    separated: Collection[str] = (),
) -> Estimates:
    """Return the estimates of least squares under an estimator's name. It then replaces those in which it differs."""
    notes = tuple(solution_notes(problem, solution, separated))
    constant = constant_direction(problem, solution)
    overall = complement(constant, solution.k)
    overall_values = overall.T @ solution.theta
    ss_explained = _explained_by_regressors(solution, overall_values)
    absorbed = None
    if within:
        absorbed = _absorbed(problem, within, ss_within=ss_explained + solution.ss_residual)
        # The effects explain some of the outcome too.
        ss_explained = max(float(within.lengths[-1]) ** 2 - solution.ss_residual, 0.0)

    row_counts = solution.sample.row_counts
    return Estimates(
        estimator=estimator,
        link=estimator.link,
        design=problem.design,
        sampling=problem.sampling,
        coefficients=solution.coefficients,
        n=row_counts.n,
        df_residual=solution.df_residual,
        dropped=dict(row_counts.dropped),
        ss_total=ss_explained + solution.ss_residual,
        ss_explained=ss_explained,
        ss_residual=solution.ss_residual,
        sigma=solution.sigma,
        centred=constant is not None or bool(within),
        absorbed=absorbed,
        classical=solution.sigma**2 * np.eye(solution.k),
        overall=overall,
        overall_values=overall_values,
        notes=notes,
        lone_bases=tuple(lone_base_notes(problem)),
        mean_outcome=float(within.means[-1]) if within else mean_outcome(problem, solution),
        descriptions=problem.sample.table.descriptions,
        codebook=problem.sample.table.codebook,
    )


def _explained_by_regressors(solution: Solution, overall_values: Floats) -> float:
    """Return the explained sum of squares, which is exactly 0 where the outcome is constant but for rounding."""
    explained = float(overall_values @ overall_values)
    if solution.ss_residual:
        return explained
    rounding = max(1e-14 * float(np.linalg.norm(solution.theta)), solution.coefficients.resolution)
    return 0.0 if explained**0.5 <= rounding else explained


def _absorbed(problem: Problem, within: Within, ss_within: float) -> Absorbed:
    levels = {name: grouping.count for grouping in problem.groupings for name in grouping.effect.names}
    binary = []
    for column, mean, length in zip(problem.columns, within.means, within.lengths, strict=True):
        can_be_squared = length < 1e99
        if can_be_squared and is_binary(mean, length**2 / within.total_weight):
            binary.append(column.name)
    return Absorbed(levels, ss_within, tuple(binary))


def column_mean(solution: Solution, position: int) -> float:
    """Return the weighted mean of a column of a solution that has an intercept, and has dropped no earlier column."""
    return float(solution.basis.shift[position] + solution.root[0, position] / solution.root[0, 0])


def mean_outcome(problem: Problem, solution: Solution) -> float:
    """Return the outcome's mean under the solution's weights. With no intercept, that takes a pass."""
    if problem.design.formula.intercept:
        return column_mean(solution, -1)

    def sums(block: Block) -> tuple[float, float]:
        weights = block.total_weights_or_ones
        return float(weights @ block.columns[-1]), float(weights.sum())

    total, total_weight = solution.sample.total(sums)
    return total / total_weight
