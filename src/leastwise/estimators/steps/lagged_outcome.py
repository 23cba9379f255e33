"""Regressors that hold the outcome's own past, and the note on their bias beside unit effects."""

from collections.abc import Iterator
from itertools import compress

from leastwise.arrays import Flags
from leastwise.design.design import Design
from leastwise.design.problem import Problem
from leastwise.errors import quoted
from leastwise.notes import Note, note


def lagged_outcomes(design: Design, kept: Flags) -> list[str]:
    """Return the names of the regressors that read all the outcome's columns at an earlier period, uninstrumented."""
    formula = design.formula
    if not (formula.outcome.shifts or any(variable.value.shifts for variable in formula.variables)):
        return []
    least_lags: dict[str, int] = {}  # at which the outcome reads each of its columns
    for name, lag in formula.outcome.readings:
        least_lags[name] = min(lag, least_lags.get(name, lag))

    names = []
    for column in compress(design.regressors, kept):
        if not column.term or column.role != "exogenous":
            continue
        readings = [reading for variable in column.term.variables for reading in variable.value.readings]
        read_earlier = {name for name, lag in readings if name in least_lags and lag > least_lags[name]}
        if read_earlier == least_lags.keys():
            names.append(column.name)
    return names


def _has_unit_effects(design: Design, panel: str) -> bool:
    """Say whether each unit has an intercept of its own, absorbed or as a dummy."""
    if any(panel in effect.columns for effect in design.formula.absorbed):
        return True
    return any(panel in dict(column.dummies) and not column.numbers for column in design.regressors)


def lagged_outcome_notes(problem: Problem, kept: Flags) -> Iterator[Note]:
    """Yield the note on Nickell's (1981) bias, if a lagged outcome stands beside unit effects.

    The note gives no size. That depends on the other regressors, on any trends and on the errors' own correlation, so
    that Nickell's formula can be out by a factor of 50.
    """
    panel = problem.sampling.panel
    if not panel:
        return
    terms = lagged_outcomes(problem.design, kept)
    if terms and _has_unit_effects(problem.design, panel):
        template = (
            "With a fixed effect for each unit, a lagged outcome such as {term} has a biased coefficient (Nickell "
            "1981). More periods shrink the bias, and more units do not. To avoid it in a linear model, fit the "
            "changes between periods with iv, with an earlier lag as the instrument."
        )
        yield note("Nickell", template, term=quoted(terms[0]))
