"""The verdict on the shape of the mean, from RESET and from the sharpest bend."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.curves import best_square, refitted_reset_test, reset_test, sharpest_bend
from leastwise.diagnostics.verdicts.examination import Examination, new_check, untestable, with_test
from leastwise.diagnostics.verdicts.wording import (
    CLEAR,
    SIGNIFICANT,
    as_in_formula,
    f_evidence,
    next_step,
    p_text,
    reasons_for_no_test,
)
from leastwise.errors import quoted
from leastwise.inference.call_text import Suggestion

# A curve matters if its spread is this much of the residuals', or of the fitted values'.
OF_THE_NOISE = 0.25
OF_THE_FIT = 0.5
# Cubes give a few rows so much leverage that a robust test of them still rejects too often.
_CLEAR_FOR_CUBES = CLEAR / 5
# By chance alone, two more regressors explain about 2 / (n − k) of the residuals. This is six times that.
_BEYOND_CHANCE = 12


class _CurveEvidence(NamedTuple):
    """What one test says of a curve."""

    p_value: float
    share: float  # of the residual variance, the part that the curve explains
    clear_below: float  # the p-value under which it can be a problem
    description: str


def _curve_matters(exam: Examination, share: float) -> bool:
    """Say whether a curve that explains this share of the residual variance is large enough to mislead.

    Beside the noise, it moves predictions. Beside the fit, it makes a slope a poor summary.
    """
    estimates = exam.estimates
    explained = float(estimates.overall_values @ estimates.overall_values)
    unexplained = estimates.likelihood_fit.deviance if estimates.likelihood_fit else estimates.ss_residual
    if share * unexplained > OF_THE_FIT**2 * explained:
        return True
    # A probability must level off near 0 and 1, and its line is read as an average slope.
    return share > OF_THE_NOISE**2 * (1 - share) and not exam.outcome_shape.is_binary


def _call_with_square(exam: Examination) -> Suggestion | None:
    """Return the fit's call with the square that would explain most, of those of its plain columns."""
    design = exam.estimates.design
    names = {}
    for index in exam.moments.regressors:
        regressor = design.regressors[index]
        if len(regressor.numbers) == 1 and regressor.numbers[0].column == regressor.name:
            names[index] = regressor.name
    best = best_square(exam.residuals, list(names)) if names else None
    if best is None:
        return None
    formula = design.formula.adding(f"{as_in_formula(names[best])}^2")
    return exam.calls.suggest_fit(f"Add the square of {names[best]}", formula=formula)


def _advice_on_curve(exam: Examination) -> str:
    with_square = _call_with_square(exam)
    in_logs = exam.call_in_logs()
    sentence = "Try adding squares or interactions"
    if in_logs:
        sentence += ", or taking logs"
    if not with_square and not in_logs:
        sentence += ", after a look at the residuals"
    return next_step(sentence, with_square, in_logs, exam.call_to_plot("residuals"))


def _curved_thing(exam: Examination) -> str:
    link = exam.estimates.link
    return "relation" if link.is_identity else f"relation of the {link.scale} to the regressors"


def _judge_curves(exam: Examination, check: Check, curves: list[_CurveEvidence]) -> Check:
    """Return the verdict. The check holds RESET under the fit's own variance, and RESET's is the first curve."""
    detected = [curve for curve in curves if curve.p_value < SIGNIFICANT]
    mattering = [curve for curve in detected if _curve_matters(exam, curve.share)]
    if any(curve.p_value < curve.clear_below for curve in mattering):
        return replace(
            check,
            status="problem",
            verdict=f"The {_curved_thing(exam)} is curved, and the model misses that.",
            gist="the model misses a curve",
            meaning=(
                "So each slope is only an average of steeper and flatter parts, and predictions are too high in some "
                "places and too low in others."
            ),
            advice=_advice_on_curve(exam),
        )
    look = next_step("Plot the residuals, and look for a curve in them", exam.call_to_plot("residuals"))
    if mattering:
        clearest = min(mattering, key=lambda curve: curve.p_value)
        return replace(
            check,
            status="minor",
            verdict=f"There may be {clearest.description} ({p_text(clearest.p_value)}).",
            gist=f"there may be {clearest.description}",
            meaning="If so, predictions are too high in some places and too low in others.",
            advice=look,
            needs_action=True,
        )
    if detected:
        return replace(
            check,
            status="minor",
            verdict="A curve can be detected, but it is slight.",
            gist="a curve, but a slight one",
            meaning="The model is still a close summary of the data.",
        )
    if check.p_value < SIGNIFICANT:
        return replace(
            check,
            status="minor",
            verdict="The RESET test finds a curve, but a test that is less swayed by extreme rows does not confirm it.",
            gist="a curve is not confirmed",
            advice=look,
        )
    share = curves[0].share
    if share > _BEYOND_CHANCE / exam.estimates.df_residual and _curve_matters(exam, share):
        return replace(
            check,
            status="minor",
            verdict=f"A curve would fit these rows better, but that may be chance ({p_text(check.p_value)}).",
            gist=f"no clear curve ({p_text(check.p_value)})",
            advice=look,
        )
    return replace(check, gist=f"no curve ({p_text(check.p_value)})")


def check_linearity(exam: Examination) -> Check:
    """Judge whether the model misses a curve in the mean."""
    reset = reset_test(exam.residuals, exam.model.vcov)
    if reset.test.df_num and exam.estimation.refit:
        reset = refitted_reset_test(exam.estimation, exam.model.vcov)
    test = reset.test
    bend = sharpest_bend(exam.residuals, list(exam.moments.regressors), exam.default_vcov) if test.df_num else None
    has_clear_bend = bend is not None and bend.p_value < CLEAR
    if np.isnan(test.p_value) and not has_clear_bend:
        reason = (
            reasons_for_no_test(test) if test.df_num else ("There are too few distinct fitted values to show a curve.")
        )
        return untestable("reset", reason)

    misfit = "deviance" if exam.estimation.refit else "residual variance"
    evidence = f"Adding a curve would explain {reset.share:.1%} of the {misfit}."
    if not np.isnan(test.p_value):
        evidence = f"{f_evidence(test)}. {evidence}"
    p_value = test.p_value
    if p_value < SIGNIFICANT:
        p_value = reset_test(exam.residuals, exam.default_vcov, is_damped=True).test.p_value
        if not np.isnan(p_value):
            evidence += f" A test that is less swayed by extreme rows has {p_text(p_value)}."
    curves = [_CurveEvidence(p_value, reset.share, _CLEAR_FOR_CUBES, "a curve")]

    if bend and bend.p_value < SIGNIFICANT:
        regressors = exam.estimates.design.regressors
        along = "the fitted values" if bend.column is None else quoted(regressors[bend.column].name)
        evidence += f" A bend at the mean of {along} would explain {bend.share:.1%} ({p_text(bend.p_value)})."
        curves.append(_CurveEvidence(bend.p_value, bend.share, CLEAR, f"a bend along {along}"))

    check = with_test(new_check("reset", "fine", "No sign of a curve.", evidence), test)
    check = replace(check, size=float(np.sqrt(reset.share)))
    return _judge_curves(exam, check, curves)
