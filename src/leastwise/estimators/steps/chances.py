"""The note on a line through an outcome of 0 and 1, where it fits chances that cannot be."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from leastwise.design.block import Block
from leastwise.errors import counted, quoted
from leastwise.estimators.estimates import Estimates, is_binary
from leastwise.estimators.solver.linear_predictor import LinearPredictor
from leastwise.estimators.solver.solution import Solution
from leastwise.notes import Note, note

_ROUNDING = 1e-7  # A group with only zeros has a fitted value of 0, which may come out a hair below it.


def _count_rows(predictor: LinearPredictor, block: Block) -> tuple[float, float]:
    """Count the rows whose outcome is neither 0 nor 1, and those whose fitted value lies outside that range."""
    outcome = block.observed[-1]
    is_outside = np.abs(predictor(block) - 0.5) > 0.5 + _ROUNDING
    outside = np.count_nonzero(is_outside) if block.counts is None else block.counts @ is_outside
    return float(np.count_nonzero(outcome * (1 - outcome))), float(outside)


def _may_be_binary(estimates: Estimates, solution: Solution) -> bool:
    """Say whether the outcome has the mean and variance of one that is 0 or 1, which takes no pass."""
    formula = estimates.design.formula
    if estimates.absorbed:
        return formula.outcome.name in estimates.absorbed.binary
    if not formula.intercept or not 0 < estimates.mean_outcome < 1:
        return False
    total_weight = float(solution.root[0, 0]) ** 2
    return is_binary(estimates.mean_outcome, estimates.ss_total / total_weight)


def impossible_chance_notes(estimates: Estimates, solution: Solution) -> Iterator[Note]:
    """Yield a note if the outcome is 0 or 1 and some fitted values are not between them."""
    if not _may_be_binary(estimates, solution):
        return
    not_binary, outside = solution.sample.total(partial(_count_rows, solution.linear_predictor))
    if outside and not not_binary:
        template = (
            "{outcome} is 0 or 1, and its fitted chance is below 0 or above 1 in {rows}. The slopes are still average "
            "differences in the chance, but to predict it use logit."
        )
        outcome = quoted(estimates.design.formula.outcome.name)
        yield note("impossible chances", template, outcome=outcome, rows=counted(round(outside), "row"))
