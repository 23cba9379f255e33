"""The notes on a least-squares solution: collinear terms, a perfect fit, and what else the user must be told."""

from collections.abc import Collection, Iterator
from itertools import compress

from leastwise.design.design import Design
from leastwise.design.outcome_cuts import cut_notes
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.solver.basis import Coefficients
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.lagged_outcome import lagged_outcome_notes
from leastwise.notes import Note, note


def solution_notes(problem: Problem, solution: Solution, separated: Collection[str] = ()) -> Iterator[Note]:
    """Yield the problem's own notes, and then those on its solution. Refuse one with no regressor left."""
    yield from problem.notes
    yield from _collinearity_notes(problem.design, solution.coefficients, separated)
    yield from lagged_outcome_notes(problem, solution.coefficients.kept)
    if solution.sample.row_counts.dropped["where"]:
        yield from cut_notes(problem.design.formula, problem.selection.where)
    if not solution.ss_residual:
        template = (
            "The fit is perfect: every residual is 0, so the standard errors are 0 and there are no p-values. Check "
            "that the outcome is not computed from the regressors."
        )
        yield note("perfect fit", template)
    equations = solution.effects.equations if solution.effects else None
    if equations and not equations.rank.is_exact:
        template = (
            "Some fixed effects may duplicate others, so the residual degrees of freedom are a lower bound. That can "
            "only make the intervals wider than they need be."
        )
        yield note("bounded rank", template)


def _collinearity_notes(design: Design, coefficients: Coefficients, separated: Collection[str]) -> Iterator[Note]:
    dropped = compress(design.regressors, ~coefficients.kept)
    aliased = [quoted(column.name) for column in dropped if column.name not in separated]
    if not aliased:
        return
    intercepts = int(design.formula.intercept)
    if coefficients.kept.sum() == intercepts:
        verb = "does" if len(aliased) == 1 else "do"
        raise LeastwiseError(f"No regressor is left: {listed(aliased)} {verb} not vary in the sample.")

    involves_no_other_term = coefficients.null[intercepts:].any(axis=1).sum() == len(aliased)
    if design.formula.absorbed:
        cause = "collinear with the absorbed effects"
        if not involves_no_other_term:
            cause += " and other terms"
    elif intercepts and involves_no_other_term:
        cause = "constant in the sample, so collinear with the intercept"
    else:
        cause = "collinear with other terms"
    verb = "is" if len(aliased) == 1 else "are"
    template = (
        f"{{terms}} {verb} {cause}, and dropped. Such a term can be computed exactly from the rest of the model, so "
        "the data cannot give it a coefficient of its own."
    )
    yield note("aliased", template, terms=listed(aliased))

    if coefficients.undetermined.any():
        kept = compress(design.regressors, coefficients.kept)
        yield note(
            "undetermined",
            "There is no estimate for {terms}: the terms overlap in part, so it would depend on which of them was "
            "dropped. Take one of the overlapping terms out of the formula.",
            terms=listed(quoted(column.name) for column in compress(kept, coefficients.undetermined)),
        )


def lone_base_notes(problem: Problem) -> Iterator[Note]:
    """Yield a note for each factor whose base level has one row, which leaves its dummies no robust standard error."""
    design = problem.design
    for variable in filter(design.is_factor, design.formula.variables):
        sizes = problem.level_sizes[variable.name]
        levels = design.levels[variable.name]
        base = design.base(variable)
        if sizes[base] == 1 < sizes.max():
            commonest = levels[int(sizes.argmax())]
            better = f"C({variable.name}, ref={quoted(commonest)})"
            template = (
                "The base level {level} has only one row, and each dummy is a comparison with it. Choose a commoner "
                "base, as in {better}."
            )
            yield note("lone base", template, level=quoted(levels[base]), better=better)
