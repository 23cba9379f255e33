"""Where the constant lies among the regressors, which decides what R² and the overall F leave out."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block, ones
from leastwise.design.problem import Problem
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.solve import solve


def constant_direction(problem: Problem, solution: Solution) -> Floats | None:
    """Return the constant's coordinates in Q, scaled to length 1, or None if the regressors do not span it.

    They may span it with no intercept, as a dummy for every level of a factor does.
    """
    if problem.design.formula.intercept:
        return np.eye(1, solution.k).ravel()
    if solution.effects:
        return None
    basis = solution.basis

    def products_with_constant(block: Block) -> Floats:
        q = basis.unweighted(block)[:-1]
        return np.array([*q, ones(block.rows.size)]) @ block.total_weights_or_ones

    products = solution.sample.total(products_with_constant)
    coordinates = products[:-1]
    total_weight = products[-1]
    length = np.linalg.norm(coordinates)
    if not problem.design.spans_constant_by_dummies:
        # Only a nearly constant combination needs the solver's verdict.
        if length**2 < (1 - 1e-8) * total_weight:
            return None
        if solve(solution.sample.derive(_with_constant_outcome), intercept=False).ss_residual:
            return None
    return coordinates / length


def _with_constant_outcome(block: Block) -> Block:
    return block.with_columns([*block.columns[:-1], ones(block.rows.size)], weighted=True)


def complement(direction: Floats | None, k: int) -> Floats:
    """Return orthonormal contrasts for all but one direction of θ, as (k, k − 1), or for all if it is None."""
    if direction is None:
        return np.eye(k)
    if direction[0] == 1:
        return np.eye(k)[:, 1:]
    return np.linalg.qr(direction[:, None], mode="complete").Q[:, 1:]
