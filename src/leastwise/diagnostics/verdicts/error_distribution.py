"""The verdicts on the distribution of the errors: equal variances, normality and heavy tails."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.gram import LagrangeTest
from leastwise.diagnostics.statistics.heteroskedasticity import (
    SpreadTest,
    breusch_pagan_test,
    design_effect,
    white_test,
)
from leastwise.diagnostics.verdicts.examination import Examination, new_check, untestable, with_test
from leastwise.diagnostics.verdicts.wording import (
    CLEAR,
    ERROR_RATIO,
    SIGNIFICANT,
    chi_square_evidence,
    f_evidence,
    next_step,
    p_text,
    reasons_for_no_test,
)
from leastwise.errors import quoted
from leastwise.estimators.fgls import ROWS_PER_TERM
from leastwise.inference.call_text import Suggestion

# A sample is large with so many degrees of freedom, and so many for each unit of squared skewness (Cochran's rule).
LARGE_SAMPLE = 100
_DF_PER_SQUARED_SKEWNESS = 25
# Errors are close to normal within these distances of its skewness and kurtosis.
_SLIGHT_SKEWNESS = 0.5
_SLIGHT_EXCESS_KURTOSIS = 1
HEAVY_KURTOSIS = 9.0  # that of a t distribution with 5 degrees of freedom
_RESIDUALS = "the residuals"


def _call_with_fgls(exam: Examination) -> Suggestion | None:
    """Return the call that estimates weights, unless the fit has done so or its rows are too few."""
    estimates = exam.estimates
    if estimates.estimator.reweights or estimates.n < ROWS_PER_TERM * estimates.k:
        return None
    variance: dict[str, Any] = {} if exam.model.vcov.variance.robust else {"vcov": None}
    return exam.calls.suggest_fit("Weight the rows", estimator="fgls", **variance)


def _judge_unequal_variances(exam: Examination, check: Check) -> Check:
    """Return the verdict on a test that rejects equal variances, by what that does to the printed standard errors."""
    vcov = exam.model.vcov
    weighting = _call_with_fgls(exam)
    if vcov.variance.robust:
        return replace(
            check,
            status="minor",
            verdict="The errors have unequal variances (heteroskedasticity).",
            gist=f"unequal; {vcov.name} allows for it",
            meaning=f"That does not bias the estimates, and the {vcov.name} standard errors allow for it.",
            advice=next_step(
                "You need do nothing, but weighting the rows may make the estimates more precise", weighting
            ),
        )
    ratio = exam.robust_error_ratio
    meaning = (
        f"That does not bias the estimates. Where the two differ most, the robust standard error is {ratio:.2f} times "
        "the classical one."
    )
    sentence = "Use robust standard errors. Weighting the rows may also make the estimates more precise"
    advice = next_step(sentence, exam.calls.suggest_fit("Use robust standard errors", vcov=None), weighting)
    check = replace(check, status="minor", meaning=meaning, advice=advice)
    if max(ratio, 1 / ratio) < ERROR_RATIO:
        verdict = "The errors have unequal variances, but that changes the standard errors little."
        return replace(check, verdict=verdict, gist="unequal, with little effect")
    if check.p_value >= CLEAR:
        verdict = "The errors may have unequal variances, and the classical standard errors would then mislead."
        return replace(check, verdict=verdict, gist="may be unequal", needs_action=True)
    verdict = "The errors have unequal variances, so the classical standard errors mislead."
    return replace(check, status="problem", verdict=verdict, gist="standard errors mislead")


def _check_equal_variances(exam: Examination, name: str, spread: SpreadTest, size: float, detail: str) -> Check:
    """Return the check that follows from any of the three tests of the squared residuals."""
    test = spread if isinstance(spread, LagrangeTest) else spread.test
    if np.isnan(test.p_value):
        reason = "" if isinstance(test, LagrangeTest) else reasons_for_no_test(test)
        return untestable(name, reason or "There is nothing for the spread to vary with.")
    evidence = chi_square_evidence(test.statistic, test.df) if isinstance(test, LagrangeTest) else f_evidence(test)
    check = new_check(name, "fine", "No sign of unequal variances.", f"{evidence}. {detail}")
    check = replace(with_test(check, test), size=size)
    if test.p_value >= SIGNIFICANT:
        return replace(check, gist=f"no difference ({p_text(test.p_value)})")
    return _judge_unequal_variances(exam, check)


def check_breusch_pagan(exam: Examination) -> Check:
    """Judge whether the variance changes with the regressors."""
    test = breusch_pagan_test(exam.residuals)
    detail = f"The regressors explain {test.share:.1%} of the variation in the squared residuals."
    return _check_equal_variances(exam, "breusch_pagan", test, test.share, detail)


def check_white(exam: Examination) -> Check:
    """Judge whether the variance changes with the regressors, their squares or their products."""
    test, is_short = white_test(exam.residuals)
    subject = "The fitted values and their squares" if is_short else "The regressors, their squares and products"
    detail = f"{subject} explain {test.share:.1%} of the variation in the squared residuals."
    return _check_equal_variances(exam, "white", test, test.share, detail)


def check_spread_by_group(exam: Examination) -> Check:
    """Judge whether the variance differs among groups of rows by fitted value."""
    groups, test = exam.spread
    sds = [group.sd for group in groups if group.sd > 0]
    if len(sds) < 2:
        return untestable("spread_by_group", "There are not two groups to compare.")
    detail = (
        f"In {len(groups)} groups of rows with similar fitted values, the residuals' standard deviation runs from "
        f"{min(sds):.4g} to {max(sds):.4g}."
    )
    return _check_equal_variances(exam, "spread_by_group", test, max(sds) / min(sds), detail)


def _judge_non_normal_errors(exam: Examination, check: Check, effective_df: float) -> Check:
    """Return the verdict on a test that rejects normality, which is never a problem.

    No shape biases a slope, and its interval is a few points off at most unless a row stands apart.
    """
    skewness, kurtosis = exam.moments.residuals
    meaning = (
        "In a large sample, tests and confidence intervals do not need normal errors. Prediction intervals depend on "
        "their shape in a sample of any size."
    )
    check = replace(check, status="minor", meaning=meaning)
    if abs(skewness) < _SLIGHT_SKEWNESS and abs(kurtosis - 3) < _SLIGHT_EXCESS_KURTOSIS:
        return replace(check, verdict="The errors are not quite normal, but close.", gist="close to normal")
    in_logs = exam.call_in_logs()
    sentence = "Look at the shape of the residuals"
    if in_logs:
        sentence += ", and try the outcome in logs"
    check = replace(check, advice=next_step(sentence, exam.call_to_plot("qq"), in_logs))
    if effective_df >= max(LARGE_SAMPLE, _DF_PER_SQUARED_SKEWNESS * skewness**2):
        verdict = "The errors are not normal, but the sample is large."
        return replace(check, verdict=verdict, gist="not normal, but rows are many")
    return replace(
        check,
        verdict="The errors are not normal, and the sample is too small to make up for that.",
        gist="not normal, so tests are approximate",
        meaning="That does not bias the estimates, but p-values and intervals are only approximate.",
    )


def check_normality(exam: Examination) -> Check:
    """Judge the errors' shape by Jarque and Bera's n (S² + (K − 3)² / 4) / 6, with n reduced for dependence."""
    skewness, kurtosis = exam.moments.residuals
    rows_as_one = design_effect(exam.residuals, kurtosis)
    statistic = exam.estimates.n / rows_as_one / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    test = LagrangeTest(statistic, df=2, share=np.nan)
    evidence = chi_square_evidence(test.statistic, test.df)
    if rows_as_one > 1:
        evidence += f", counting {rows_as_one:.2f} dependent rows as one"
    evidence += (
        f". The residuals have skewness {skewness:.2f} and kurtosis {kurtosis:.2f}, where a normal variable has 0 and "
        "3."
    )
    check = new_check("jarque_bera", "fine", "No sign of non-normal errors.", evidence)
    check = replace(with_test(check, test), size=skewness)
    if exam.outcome_shape.is_binary:
        verdict = "The errors of a 0/1 outcome cannot be normal, and need not be."
        return replace(check, status="minor", verdict=verdict, gist="not needed for a 0/1 outcome")
    if np.isnan(test.p_value):
        return untestable("jarque_bera", "The residuals do not vary.")
    if test.p_value >= SIGNIFICANT:
        return replace(check, gist=f"no departure ({p_text(test.p_value)})")
    return _judge_non_normal_errors(exam, check, exam.estimates.df_residual / rows_as_one)


def check_tails(exam: Examination) -> Check:
    """Judge the highest kurtosis among the residuals and the continuous regressors."""
    kurtoses = {_RESIDUALS: exam.moments.residuals.kurtosis}
    for index, moments in exam.moments.regressors.items():
        kurtoses[quoted(exam.estimates.design.regressors[index].name)] = moments.kurtosis
    worst = max(kurtoses, key=kurtoses.__getitem__)
    kurtosis = kurtoses[worst]
    evidence = (
        "Kurtosis measures how common extreme values are, and is 3 for a normal variable. The highest here is "
        f"{kurtosis:.3g}, for {worst}."
    )
    check = new_check("heavy_tails", "fine", "No sign of very heavy tails.", evidence)
    check = replace(check, statistic=kurtosis, size=kurtosis)
    if not kurtosis > HEAVY_KURTOSIS:
        return replace(check, gist="no very heavy tails")

    # A variance is estimated with a relative variance of (kurtosis − 1) / n.
    relative_error = float(np.sqrt((kurtosis - 1) / exam.estimates.n))
    in_logs = exam.call_in_logs() if worst == _RESIDUALS else None
    plot = exam.call_to_plot("influence" if exam.estimates.has_leverages else "residuals")
    sentence = (
        "Look for mistakes in the data, or try the outcome in logs" if in_logs else "Look for mistakes in the data"
    )
    return replace(
        check,
        status="minor",
        verdict=f"Heavy tails in {worst}: a few values lie very far from the rest.",
        gist=f"extreme values (kurtosis {kurtosis:.0f})",
        meaning=(
            f"So the standard errors are themselves less sure: they rest on the variance of {worst}, which is known "
            f"only to about {relative_error:.0%} at best."
        ),
        advice=next_step(sentence, plot, in_logs),
    )
