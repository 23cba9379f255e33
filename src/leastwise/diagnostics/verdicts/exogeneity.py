"""Exogeneity: the four ways it fails, none of which the residuals can show, and what instruments add."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from leastwise.design.outcome_cuts import CUT
from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.verdicts.examination import with_test
from leastwise.diagnostics.verdicts.wording import (
    CANNOT_BE_TESTED,
    SIGNIFICANT,
    as_in_formula,
    chi_square_evidence,
    f_evidence,
    joined,
    next_step,
)
from leastwise.errors import quoted
from leastwise.estimators.estimates import Estimates
from leastwise.estimators.ols import OLS
from leastwise.formula.terms import Formula
from leastwise.inference.call_spelling import Verbatim
from leastwise.inference.call_text import Replication, Suggestion
from leastwise.inference.instruments.assessment import WEAK
from leastwise.model.model import Model
from leastwise.model.results import Instruments

EXOGENEITY = "Errors unrelated to the regressors"
INSTRUMENTS = "Useful instruments"
_EXAMPLE_RELIABILITY = 0.8


class _RemedyCalls(NamedTuple):
    """For each way in which exogeneity fails, the call that would deal with it, if one can be written."""

    truncation: Suggestion | None = None
    measurement_error: Suggestion | None = None
    simultaneity: Suggestion | None = None
    omitted_variable: Suggestion | None = None


def _standalone_columns(estimates: Estimates) -> list[str]:
    """Return the regressors that are columns of the data as they stand, and are in no other term."""
    terms = estimates.design.formula.terms
    uses = Counter(name for term in terms for variable in term.variables for name in variable.value.numbers)
    alone = [term.variables[0] for term in terms if len(term.variables) == 1 and term.name in estimates.terms]
    return [variable.name for variable in alone if variable.column and uses[variable.name] == 1]


def _instrumented_formula(formula: Formula, x: str) -> str | None:
    """Return the formula with a placeholder as the instrument for x, if x is written as a term by itself."""
    outcome, regressors = formula.text[: formula.bar].split("~", 1)
    terms = [term.strip() for term in regressors.split("+")]
    if x not in terms:
        return None
    others = [term for term in terms if term != x]
    right = " + ".join([f"[{x} ~ INSTRUMENT]", *others])
    return f"{outcome}~ {right} {formula.text[formula.bar :]}"


def _remedy_calls(model: Model, calls: Replication) -> _RemedyCalls:
    """Return the calls for an ols fit, each shown for its first regressor that stands in no other term."""
    estimates = model.estimates
    formula = estimates.design.formula
    slopes = estimates.terms[formula.intercept :]
    if estimates.estimator is not OLS or not slopes:
        return _RemedyCalls()
    columns = _standalone_columns(estimates)
    variance: dict[str, Any] = {"vcov": None} if model.vcov.variance.small_sample else {}

    truncated = None
    if not formula.absorbed:
        truncated = calls.suggest_fit(
            "Correct for a cut", estimator="truncated", blank="upper", upper=Verbatim("LIMIT"), **variance
        )
    eiv = None
    if columns and formula.intercept:
        example = {columns[0]: _EXAMPLE_RELIABILITY}
        eiv = calls.suggest_fit(
            "Correct for measurement error", estimator="eiv", blank="reliability", reliability=example, **variance
        )
    iv = None
    if instrumented := _instrumented_formula(formula, as_in_formula(columns[0]) if columns else "X"):
        iv = calls.suggest_fit("Use an instrument", estimator="iv", formula=instrumented, blank="formula")
    return _RemedyCalls(
        truncation=truncated,
        measurement_error=eiv,
        simultaneity=iv,
        omitted_variable=calls.suggest_method(
            "See how strong it must be", "sensitivity", "term", (columns or slopes)[0]
        ),
    )


def check_exogeneity(model: Model, calls: Replication) -> Check:
    """Return the reminder that exogeneity cannot be tested, or a problem if `where=` cuts on the outcome."""
    remedies = _remedy_calls(model, calls)
    if any(note.kind == CUT for note in model.estimates.notes):
        return Check(
            name="exogeneity",
            title="Exogeneity",
            assumption=EXOGENEITY,
            status="problem",
            verdict="The sample was cut on the outcome, which biases the slopes.",
            meaning=(
                "Near the bound, rows are kept or lost according to their errors, so in this sample the errors are "
                "related to the regressors."
            ),
            advice=next_step(
                ("Choose rows by the regressors only, or correct for the cut by giving its bound as lower or upper"),
                remedies.truncation,
            ),
            gist="where= cuts on the outcome",
        )
    failures = (  # in the order of the remedies
        "If rows were chosen by their outcome, the slopes are as a rule biased towards 0 (see truncated)",
        "If a regressor is measured with error, its slope is as a rule biased towards 0 (see eiv)",
        "If the outcome also affects a regressor, that slope mixes the two directions (see iv)",
        "If an omitted variable affects the outcome and is correlated with a regressor, that slope includes some of "
        "its effect",
    )
    return Check(
        name="exogeneity",
        title="Exogeneity",
        assumption=EXOGENEITY,
        status="untested",
        verdict="Cannot be tested.",
        evidence=(
            "Any fit makes its residuals uncorrelated with the regressors or instruments, whether or not the errors "
            "are. So the residuals cannot show it."
        ),
        meaning=(
            "If the errors are related to the regressors, the coefficients show association and not cause. Judge "
            "that from what you know of how the data arose."
        ),
        advice=joined(*map(next_step, failures, remedies)),
        gist="the data cannot show it",
    )


def _check_wu_hausman(instruments: Instruments) -> Check:
    """Judge whether OLS and 2SLS differ."""
    test = instruments.wu_hausman
    check = Check(
        name="wu_hausman",
        title="Wu–Hausman",
        assumption=EXOGENEITY,
        status="fine",
        verdict="The estimates with instruments (2SLS) and without (OLS) do not clearly differ.",
        evidence=f"{f_evidence(test)}.",
        meaning="That does not show OLS to be unbiased.",
    )
    if test.p_value < SIGNIFICANT:
        check = replace(
            check,
            status="minor",
            verdict="The estimates with instruments (2SLS) and without (OLS) differ by more than chance.",
            meaning="If the instruments are valid, OLS is biased here, so keep them.",
        )
    return with_test(check, test)


def _check_first_stage(instruments: Instruments, calls: Replication) -> Check:
    """Judge the strength of the instruments by the weakest first stage. One with no F counts as the weakest."""
    name, test = min(
        instruments.first_stage.items(), key=lambda item: (not math.isnan(item[1].statistic), item[1].statistic)
    )
    check = Check(
        name="first_stage",
        title="First stage",
        assumption=INSTRUMENTS,
        status="fine",
        verdict=f"The instruments are not weak by the usual rule for {quoted(name)}.",
        evidence=f"{f_evidence(test)}. The rule asks for an F of at least {WEAK}.",
        size=test.statistic,
        gist=f"not weak (F = {test.statistic:.3g})",
    )
    check = with_test(check, test)
    if not test.statistic < WEAK:
        return check
    if calls.model.reduced_form:
        meaning = (
            "They predict it so poorly that the estimate is biased towards that of OLS. The interval allows for that."
        )
        advice = next_step("Find stronger instruments")
    else:
        meaning = (
            "They predict it so poorly that the estimate is biased towards that of OLS, and its intervals may miss "
            "the true value more often than they claim."
        )
        by_default = calls.suggest_fit("Use the default interval", vcov=None, method=None)
        advice = next_step("Use the default interval, or find stronger instruments", by_default)
    return replace(
        check,
        status="problem",
        verdict=f"The instruments are weak for {quoted(name)}.",
        meaning=meaning,
        advice=advice,
        gist=f"weak (F = {test.statistic:.3g})",
    )


def _check_overidentification(instruments: Instruments) -> Check:
    """Judge whether the instruments agree with each other."""
    test = instruments.overidentification
    check = Check(
        name="overidentification",
        title=test.name,
        assumption=INSTRUMENTS,
        status="fine",
        verdict="The instruments do not clearly disagree.",
        evidence=f"{chi_square_evidence(test.statistic, test.df)}.",
        meaning="They could still all be invalid.",
        statistic=test.statistic,
        df=(test.df,),
        p_value=test.p_value,
        gist="they agree",
    )
    if not test.p_value < SIGNIFICANT:
        return check
    return replace(
        check,
        status="problem",
        verdict="The instruments disagree: they point to different slopes.",
        meaning="Either one of them is related to the errors, or the slope differs among the rows that each one moves.",
        advice="Fit with each instrument alone, and compare.",
        gist="they disagree",
    )


def _untested_if_undefined(check: Check) -> Check:
    if math.isnan(check.statistic):
        return Check(check.name, check.title, check.assumption, "untested", CANNOT_BE_TESTED)
    return check


def check_instruments(instruments: Instruments, calls: Replication) -> list[Check]:
    """Return the three checks of an iv fit's instruments."""
    checks = [
        _check_wu_hausman(instruments),
        _check_first_stage(instruments, calls),
        _check_overidentification(instruments),
    ]
    return [_untested_if_undefined(check) for check in checks]
