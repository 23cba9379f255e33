"""Regressors that hold the outcome's own past, and the note on their bias beside unit effects."""

from collections.abc import Iterator
from itertools import compress

from leastwise.arrays import Flags
from leastwise.design.design import Design
from leastwise.design.problem import Problem
from leastwise.errors import quoted
from leastwise.notes import Note, note


def lagged_outcomes(design: Design, kept: Flags) -> list[str]:
    """The regressors that read every column of the outcome at an earlier period, and are not instrumented."""
    if not any(value.shifts for value in (design.formula.outcome, *(v.value for v in design.formula.variables))):
        return []
    latest: dict[str, int] = {}
    for name, periods in design.formula.outcome.readings:
        latest[name] = min(periods, latest.get(name, periods))
    names = []
    for column in compress(design.regressors, kept):
        if column.term and column.role == "exogenous":
            readings = [reading for variable in column.term.variables for reading in variable.value.readings]
            earlier = {name for name, periods in readings if name in latest and periods > latest[name]}
            if earlier == latest.keys():
                names.append(column.name)
    return names


def _has_unit_effects(design: Design, panel: str) -> bool:
    """Whether each unit has an intercept of its own, absorbed or as a dummy."""
    if any(panel in effect.columns for effect in design.formula.absorbed):
        return True
    return any(panel in dict(column.dummies) and not column.numbers for column in design.regressors)


def lagged_outcome_notes(problem: Problem, kept: Flags) -> Iterator[Note]:
    """The note on Nickell's (1981) bias.

    It gives no size. That depends on the other regressors, on any trends and on the errors' own correlation, so that
    Nickell's formula can be out by a factor of 50.
    """
    panel = problem.sampling.panel
    if panel and (terms := lagged_outcomes(problem.design, kept)) and _has_unit_effects(problem.design, panel):
        template = (
            "Beside unit effects, a lagged outcome such as {term} has a biased coefficient (Nickell 1981). More "
            "periods shrink the bias, and more units do not. To avoid it, difference the effects away and instrument "
            "the lag."
        )
        yield note("Nickell", template, term=quoted(terms[0]))
