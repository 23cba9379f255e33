"""The rows that a model predicts perfectly, for which the likelihood has no maximum.

A row is *at a bound* if y is 0, or 1 in a binary model. It is *separated* if some combination of the columns and the
effects moves it outward, no row at a bound inward, and no other row at all (Albert and Anderson 1984; Correia,
Guimarães and Zylkin 2019). Such rows are dropped. The others then give the estimates that there are.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.problem import Problem
from leastwise.design.selection import NO_POSITIONS
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.estimators.glm.families import Family
from leastwise.estimators.glm.newton import LARGE_STEP, Iterate
from leastwise.estimators.solver.basis import Coefficients
from leastwise.estimators.solver.linear_predictor import LinearPredictor
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.least_squares import absorb, solve_columns

# These are shares of the step's largest move.
_STANDING_STILL = 1e-7
_MOVING = 1e-5


def nothing_left(problem: Problem) -> LeastwiseError:
    """Return the refusal of a model that has no estimate once its separated rows are gone."""
    outcome = quoted(problem.design.formula.outcome.name)
    if problem.groupings:
        cause = (
            f"the model separates {outcome}: with the effects it predicts so many rows perfectly that too few are left"
        )
    else:
        cause = f"the model separates {outcome}: its regressors predict so many rows perfectly that no slope is left"
    return LeastwiseError(f"There is no estimate, because {cause}. Take out the regressor that does so, or use ols.")


def too_few_left(problem: Problem) -> LeastwiseError:
    """Return the refusal of a model that has more terms than rows once its separated rows are gone."""
    outcome = quoted(problem.design.formula.outcome.name)
    rows = counted(problem.sample.row_counts.n, "row")
    return LeastwiseError(
        f"The model separates {outcome}: without the rows that it predicts perfectly, it has {rows} for "
        f"{counted(len(problem.design.regressors), 'term')}. Use fewer terms, or absorb a factor's dummies after a bar."
    )


def _tally_levels(groupings: Sequence[Grouping], family: Family, block: Block) -> tuple[Any, ...]:
    """Return for each effect the sum of the rows' sides in each level, which is ± its size if all are at one bound."""
    sides = family.sides(block.columns[-1])
    return tuple(np.bincount(grouping.levels(block.rows.codes), sides, grouping.count) for grouping in groupings)


def _rows_in(groupings: Sequence[Grouping], flags: Sequence[Flags], block: Block) -> list[Integers]:
    """Return the positions of the rows that are in any flagged level."""
    is_flagged = np.zeros(block.rows.size, np.bool_)
    for grouping, of_level in zip(groupings, flags, strict=True):
        if of_level.any():
            is_flagged |= of_level[grouping.levels(block.rows.codes)]
    return [block.rows.positions[is_flagged]]


def _singletons_at_a_bound(problem: Problem, family: Family) -> Integers:
    """Return the rows that were dropped as singletons and are at a bound. Their own effect separates them."""
    has_company = problem.selection.accompanied
    if has_company is None:
        return NO_POSITIONS

    def positions(block: Block) -> list[Integers]:
        return [block.rows.positions[~has_company(block.rows) & (family.sides(block.columns[-1]) != 0)]]

    return np.concatenate(problem.sample_under(replace(problem.selection, accompanied=None)).total(positions))


def separated_by_levels(problem: Problem, family: Family) -> Integers:
    """Return the rows in those levels of the effects whose rows are all at one bound. That takes only counts."""
    groupings = problem.groupings
    if not groupings:
        return NO_POSITIONS
    tallies = problem.sample.total(partial(_tally_levels, groupings, family))
    flags = [np.abs(tally) == grouping.sizes for tally, grouping in zip(tallies, groupings, strict=True)]
    in_levels = problem.sample.total(partial(_rows_in, groupings, flags)) if any(map(np.any, flags)) else []
    return np.sort(np.concatenate([*in_levels, _singletons_at_a_bound(problem, family)]))


def _moving_outward(family: Family, step: LinearPredictor, least: float, block: Block) -> list[Integers]:
    return [block.rows.positions[family.sides(block.columns[-1]) * step(block) > least]]


def separated_by_step(problem: Problem, iterate: Iterate) -> Integers:
    """Return the rows that a step moves outward, if it moves no other. This rule is our own.

    Under separation Newton's step turns into the separating direction. A remote row can look the same for a while, so
    the caller must also see that the rank falls without these rows.
    """
    largest, _, inward = iterate.movement
    if iterate.step is None or largest <= LARGE_STEP or not inward <= _STANDING_STILL * largest:
        return NO_POSITIONS
    moving = partial(_moving_outward, iterate.index.family, iterate.step, _MOVING * largest)
    return np.concatenate(problem.sample.total(moving))


def plain_solution(problem: Problem, indices: list[int] | None = None) -> Solution:
    """Return least squares under the user's weights, by which the rank is judged."""
    return solve_columns(problem, indices, within=absorb(problem), each_digit=False)


def rank_in(problem: Problem, solution: Solution) -> int:
    """Return the rank of the columns and the effects, counting the effect that each dropped singleton had."""
    row_counts = problem.sample.row_counts
    return row_counts.n - solution.df_residual + row_counts.dropped["singleton"]


class Unidentified(NamedTuple):
    """What the separated rows alone could tell."""

    terms: tuple[str, ...]
    directions: Floats  # as columns, the combinations of the regressors that vanish on the other rows


def unidentified_without_them(whole: Problem, remaining: Problem, coefficients: Coefficients) -> Unidentified:
    """Return the terms that have an estimate's worth of rows in the whole sample, and not in what remains of it."""
    count = len(coefficients.kept)
    if coefficients.kept.all():
        return Unidentified((), np.empty((count, 0)))
    was_kept = plain_solution(whole.with_design(remaining.design)).coefficients.kept
    among_those = plain_solution(remaining, [*np.flatnonzero(was_kept).tolist(), count]).coefficients
    is_lost = among_those.needs_dropped(np.eye(len(among_those.kept)))
    directions = np.zeros((count, among_those.null.shape[1]))
    directions[was_kept] = among_those.null
    names = [column.name for column in compress(remaining.design.regressors, was_kept)]
    return Unidentified(tuple(compress(names, is_lost)), directions)
