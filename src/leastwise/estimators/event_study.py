"""The event study, which is least squares on a dummy for each time since treatment began.

`design/time/events.py` builds those columns, and the effects that make each an average over cohorts.
"""

from dataclasses import replace
from datetime import date
from itertools import compress
from numbers import Integral, Real
from typing import Any

from leastwise.absorb.equations import SpannedCells
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.estimates import EVERY_CHECK, Caveats, Estimation, Estimator
from leastwise.estimators.ols import OLS
from leastwise.options import Option, column_name


def _window(option: str, value: Any) -> tuple[int, int]:
    """Return the first and the last event time to show, from the value of the option."""
    ends = value if isinstance(value, list | tuple) else ()
    if len(ends) != 2 or not all(isinstance(end, Integral) for end in ends) or ends[0] > ends[1]:
        raise LeastwiseError(f"{option} takes the first and last event times, such as -5 and 5, not {quoted(value)}.")
    return int(ends[0]), int(ends[1])


def _window_text(text: str) -> Any:
    """Return the whole numbers in the command's FIRST,LAST. Any other text is passed on, for `_window` to refuse."""
    ends = text.replace(":", ",").split(",")
    are_whole_numbers = all(end.strip().removeprefix("-").isdecimal() for end in ends)
    return tuple(map(int, ends)) if are_whole_numbers else text


def _label(option: str, value: Any) -> str:
    """Return a value of a column as the text that its label would be."""
    if isinstance(value, bool) or not isinstance(value, Real | str | date):
        raise LeastwiseError(f"{option} takes a value of first_treated, such as 0, not {quoted(value)}.")
    return str(value).removesuffix(".0").removesuffix(" 00:00:00")


def _refuse_trends(problem: Problem) -> None:
    """Blame any trends among the effects, once it is known that something spans the event times."""
    trends = [name for effect in problem.design.formula.absorbed if effect.slopes for name in effect.names]
    if trends:
        raise LeastwiseError(
            f"The trends in {listed(map(quoted, trends))} cannot be told from effects that grow with the time since "
            "treatment. Leave them out: the terms before treatment show whether the cohorts were drifting apart."
        ) from None


def _event_study(problem: Problem, **parameters: Any) -> Estimation:
    if not problem.events:
        raise LeastwiseError(
            "An event study needs each unit's first treated period. Name its column with first_treated=."
        )
    try:
        fitted = OLS.fit(problem)
    except SpannedCells:
        _refuse_trends(problem)
        raise
    event_times = problem.design.formula.terms[0]
    aliased = compress(problem.design.regressors, ~fitted.estimates.coefficients.kept)
    lost = sum(column.term is event_times for column in aliased)
    if lost:
        _refuse_trends(problem)
        raise LeastwiseError(
            f"The covariates span {lost} of the event times. Leave out any that measures the treatment."
        )
    return replace(fitted, estimates=replace(fitted.estimates, estimator=EVENT_STUDY, parameters=parameters))


EVENT_STUDY = Estimator(
    name="event_study",
    title="Event study",
    abbreviation="Event study",
    purpose="Compare each cohort with the untreated, before and after its treatment starts.",
    fit=_event_study,
    options={
        "first_treated": Option(
            str, "COLUMN", "Each unit's first treated period, missing if there is none.", column_name
        ),
        "never": Option(str, "VALUE", "The first treated period of the never treated, such as 0.", _label),
        "window": Option(str, "FIRST,LAST", "The event times to show, as in --window=-5,5.", _window, _window_text),
    },
    absorbs=True,
    has_leverages=True,
    checks=EVERY_CHECK,
    scenario="staggered-adoption",
    caveats=Caveats(
        assumptions=(
            "These are differences in differences. They are the treatment's effects only if, without it, the cohorts "
            "would have moved in step with the controls, and none responded before it began."
        )
    ),
)
