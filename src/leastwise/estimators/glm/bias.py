"""The bias that a binary model's slopes take on when each of many levels has an effect of its own.

An effect that rests on T rows is noisy, and under a curved link that noise biases the slopes by a share of about 1 / T.
The correction δ is the slopes of one more regression, of μ″ / (2 μ′) over each level's Σw, with the last step's
weights (Fernández-Val and Weidner 2016).
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.problem import Problem
from leastwise.design.selection import Rows
from leastwise.errors import LeastwiseError, quoted, typed
from leastwise.estimators.glm.conditional import MOST_ROWS_CONDITIONED
from leastwise.estimators.glm.maximum import Maximum
from leastwise.estimators.glm.newton import Index, Terms
from leastwise.estimators.solver.basis import Basis

_FEWEST_LEVELS = 10  # of a factor whose dummies are looked at
_TOLERATED_BY_DUMMIES = 0.5  # of a standard error
_TOLERATED_AFTER_CORRECTION = 1.0

LevelsOf = Callable[[Rows], Integers]


def _level_weights(levels_of: LevelsOf, count: int, block: Block) -> Floats:
    return np.asarray(np.bincount(levels_of(block.rows), block.total_weights, count), float)


def _half_bend(index: Index, terms: Terms, block: Block) -> Floats:
    """Return μ″ / (2 μ′) for each row of a working block. Under the logit that is ½ − μ, or ½ − π."""
    assert block.response is not None
    observed = block.with_columns([*block.observed[:-1], block.response], weighted=True)
    whole, _ = index(observed)
    if index.family.name == "probit":
        return -whole / 2
    return 0.5 - block.response + terms(observed, whole).scores


def _moments(
    basis: Basis, bend: Callable[[Block], Floats], levels_of: LevelsOf, per_level: Floats, block: Block
) -> Floats:
    values = bend(block) * per_level[levels_of(block.rows)] * block.total_weights_or_ones
    return basis.unweighted(block)[:-1] @ values


def _correction(maximum: Maximum, levels_of: LevelsOf, count: int, counts: Floats | float = 1.0) -> Floats:
    """Return δ for θ, from the effects of one column's levels. `counts` is 0 for a level that brings no bias."""
    solution = maximum.solution
    level_weights = solution.sample.total(partial(_level_weights, levels_of, count))
    per_level = counts / np.where(level_weights > 0, level_weights, np.inf)
    bend = partial(_half_bend, maximum.index, maximum.terms)
    return solution.sample.total(partial(_moments, solution.basis, bend, levels_of, per_level))


def _in_standard_errors(maximum: Maximum, correction: Floats) -> Floats:
    """Return the size of each coefficient's δ, over the standard error that the model itself gives it."""
    _, contrasts = maximum.solution.coefficients.each()
    return np.abs(correction @ contrasts) / np.linalg.norm(contrasts, axis=0)


def _grouping_levels(grouping: Grouping, rows: Rows) -> Integers:
    return grouping.levels(rows.codes)


def correction_for_effects(maximum: Maximum) -> Floats:
    """Return δ for θ from the effects that the conditional logit has estimated. Refuse one too large to be trusted."""
    assert maximum.within
    conditioned, *others = maximum.within.effects.layout.groupings
    total = np.zeros(maximum.solution.k)
    for grouping in (conditioned, *others):
        assert grouping.sizes is not None
        is_estimated = grouping.sizes > (MOST_ROWS_CONDITIONED if grouping is conditioned else 0)
        if not is_estimated.any():
            continue
        correction = _correction(
            maximum, partial(_grouping_levels, grouping), grouping.count, is_estimated.astype(float)
        )
        # What the correction leaves is smaller again by about the number of rows in a level.
        rows = grouping.sizes[is_estimated].mean()
        if _in_standard_errors(maximum, correction).max() / rows > _TOLERATED_AFTER_CORRECTION:
            raise LeastwiseError(
                f"The effect {quoted(grouping.effect.names[0])} has only {rows:.3g} rows to a level, which biases a "
                "logit's slopes by more than can be corrected. Use ols, or give bias='keep' for the biased estimates."
            )
        total += correction
    return total


def _large_factors(problem: Problem) -> Iterator[str]:
    """Yield the columns that are terms by themselves, and have many levels."""
    for term in problem.design.formula.terms:
        variable, *others = term.variables
        if not others and len(problem.design.levels.get(variable.name, ())) >= _FEWEST_LEVELS:
            yield variable.name


def _codes(name: str, rows: Rows) -> Integers:
    return rows.codes[name]


def refuse_biased_dummies(maximum: Maximum) -> None:
    """Refuse a fit in which the dummies of some factor bias another term's coefficient by half a standard error."""
    problem = maximum.problem
    solution = maximum.solution
    regressors = list(compress(problem.design.regressors, solution.coefficients.kept))
    # The bias goes with the outcome's dispersion, and the error with its root. A coin's is the mean weight, and a
    # fraction's may be less.
    of_coins = float(np.sqrt(maximum.sums.weight / problem.sample.row_counts.n))
    scale = min(solution.sigma, of_coins) if maximum.sums.fractions else of_coins
    for name in _large_factors(problem):
        is_other = [bool(column.term) and name not in dict(column.dummies) for column in regressors]
        if not any(is_other):
            continue
        count = len(problem.sample.table.schema.labels[name])
        sizes = scale * _in_standard_errors(maximum, _correction(maximum, partial(_codes, name), count)) * is_other
        if sizes.max() > _TOLERATED_BY_DUMMIES:
            in_logit = "" if maximum.index.family.name == "logit" else " in logit"
            can_condition = not (problem.sampling.weight_columns or maximum.sums.fractions)
            remedy = f"Write | {typed(name)}{in_logit}, which removes that bias" if can_condition else "Use ols"
            raise LeastwiseError(
                f"The levels of {quoted(name)} have so few rows that their dummies bias "
                f"{quoted(regressors[sizes.argmax()].name)} by {sizes.max():.2g} standard errors. "
                f"{remedy}, or give bias='keep' for the biased estimates."
            )
