"""The event study, which is least squares on a dummy for each time since treatment began.

`design/time/events.py` builds those columns, and the effects that make each an average over cohorts.
"""

from dataclasses import replace
from datetime import date
from functools import partial
from itertools import compress
from numbers import Integral, Real
from typing import Any

from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, choice, quoted, whole_number
from leastwise.estimators.estimates import EVERY_CHECK, Caveats, Estimation, Estimator
from leastwise.estimators.ols import OLS
from leastwise.estimators.solver.orthogonalisation import NothingLeft
from leastwise.formula.study import AVERAGES, CONTROLS, EVENT, NEVER, Study
from leastwise.options import Option, column_name, one_of, switch


def _ends(option: str, value: Any) -> tuple[int, int]:
    """Return a first and a last event time, from the value of an option."""
    ends = value if isinstance(value, list | tuple) else ()
    if len(ends) != 2 or not all(isinstance(end, Integral) for end in ends) or ends[0] > ends[1]:
        raise LeastwiseError(f"{option} takes the first and last event times, such as -5 and 5, not {quoted(value)}.")
    return int(ends[0]), int(ends[1])


def _ends_text(text: str) -> Any:
    """Return the whole numbers in the command's FIRST,LAST. Any other text is passed on, for `_ends` to refuse."""
    ends = text.replace(":", ",").split(",")
    are_whole_numbers = all(end.strip().removeprefix("-").isdecimal() for end in ends)
    return tuple(map(int, ends)) if are_whole_numbers else text


def _label(option: str, value: Any) -> str:
    """Return a value of a column as the text that its label would be."""
    if isinstance(value, bool) or not isinstance(value, Real | str | date):
        raise LeastwiseError(f"{option} takes a value of first_treated, such as 0, not {quoted(value)}.")
    return str(value).removesuffix(".0").removesuffix(" 00:00:00")


def _event_time(option: str, value: Any) -> int:
    """Return an event time, which is a whole number of either sign."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise LeastwiseError(f"{option} takes an event time, such as -2, not {quoted(value)}.")
    return int(value)


def _controls(option: str, value: Any) -> str:
    """Return which units are the controls. A dash or an underscore may stand for the space, to spare quotes."""
    spaced = value.replace("-", " ").replace("_", " ") if isinstance(value, str) else value
    return choice(option, spaced, CONTROLS)


def _flag(option: str, value: Any) -> bool:
    if value not in (True, False):
        raise LeastwiseError(f"{option} takes True or False, not {quoted(value)}.")
    return bool(value)


def _spanned(study: Study) -> LeastwiseError:
    """Return the refusal of terms that the effects or the covariates span."""
    if not study.pooled:
        return LeastwiseError("The covariates span some of the event times. Leave out any that measures the treatment.")
    advice = "Bring the ends of bins closer" if study.bins else "Group the ends with bins=, such as -3 and 3"
    return LeastwiseError(
        "The effects span some of the event times, as they do where units have trends, where none is never treated, or "
        f"where some are first treated long after the data end. {advice}. If a value of {quoted(study.first_treated)} "
        "means never treated, name it with never=.",
        option="bins",
    )


def _fit_terms(problem: Problem, parameters: dict[str, Any]) -> Estimation:
    """Return least squares on a study's terms, and refuse if any of them is lost."""
    assert problem.events
    try:
        fitted = OLS.fit(problem)
    except NothingLeft:
        raise _spanned(problem.events.study) from None
    own_term = problem.design.formula.terms[0]
    aliased = compress(problem.design.regressors, ~fitted.estimates.coefficients.kept)
    if any(column.term is own_term for column in aliased):
        raise _spanned(problem.events.study)
    return replace(fitted, estimates=replace(fitted.estimates, estimator=EVENT_STUDY, parameters=parameters))


def _event_study(problem: Problem, **parameters: Any) -> Estimation:
    if not problem.events:
        raise LeastwiseError(
            "An event study needs each unit's first treated period. Name its column with first_treated=."
        )
    fitted = _fit_terms(problem, parameters)
    if not problem.events.unrestricted:
        return fitted
    unrestricted = _fit_terms(problem.with_events(problem.events.unrestricted), parameters)
    return replace(fitted, unrestricted=unrestricted)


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
        "controls": one_of(CONTROLS, "The units never treated, or all that are not yet.", _controls, default=NEVER),
        "anticipation": Option(
            int, "N", "Periods before treatment in which units may respond.", partial(whole_number, least=0), default=0
        ),
        "reference": Option(int, "TIME", "The event time to compare with, as in --reference=-2.", _event_time),
        "average_by": one_of(
            AVERAGES, "What the terms after treatment stand for.", partial(choice, known=AVERAGES), default=EVENT
        ),
        "bins": Option(str, "FIRST,LAST", "Group the event times at each end, as in --bins=-3,3.", _ends, _ends_text),
        "pooled": switch("Fit the plain two-way event study, for comparison.")._replace(check=_flag),
        "window": Option(str, "FIRST,LAST", "The event times to show, as in --window=-5,5.", _ends, _ends_text),
    },
    absorbs=True,
    has_leverages=True,
    checks=EVERY_CHECK,
    scenario="staggered-adoption",
    caveats=Caveats(
        assumptions=(
            "These are differences in differences. They are the treatment's effects only if, without it, the cohorts "
            "would have moved in step with the controls, and none responded sooner than the study allows for."
        )
    ),
)
