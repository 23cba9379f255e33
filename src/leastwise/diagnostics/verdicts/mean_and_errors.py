"""Verdicts on the shape of the mean, and on the spread and shape of the errors."""

from functools import partial

import numpy as np

from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.curves import sharpest_bend
from leastwise.diagnostics.statistics.examination import Examination, lagrange_fields, outcome
from leastwise.diagnostics.statistics.residuals import Lagrange, SpreadTest
from leastwise.diagnostics.verdicts.wording import (
    CLEAR,
    ERROR_RATIO,
    SIGNIFICANT,
    chi_square,
    f_evidence,
    next_step,
    p_text,
    written,
)
from leastwise.errors import quoted
from leastwise.estimators.fgls import ROWS_PER_TERM
from leastwise.model.results import JointTest

# A curve matters if its spread is this much of the residuals', or of the fitted values'.
OF_THE_NOISE, OF_THE_FIT = 0.25, 0.5
LARGE_SAMPLE = 100  # degrees of freedom, and 25 more for each unit of squared skewness (Cochran's rule)


def _curve_matters(exam: Examination, share: float) -> bool:
    """Beside the noise, it moves predictions. Beside the fit, it makes a slope a poor summary."""
    estimates = exam.estimates
    explained = float(estimates.overall_values @ estimates.overall_values)
    if share * estimates.ss_residual > OF_THE_FIT**2 * explained:
        return True
    # A probability must level off near 0 and 1, and its line is read as an average slope.
    return share > OF_THE_NOISE**2 * (1 - share) and not exam.shape.binary


def _straightening(exam: Examination, bent: int | None) -> str:
    design, calls = exam.estimates.design, exam.calls
    plain = [design.regressors[i].numbers for i in (exam.moments[1] if bent is None else [bent])]
    names = [
        v[0].column for v in plain if len(v) == 1 and v[0].column and f"{v[0].column}^2" not in exam.estimates.terms
    ]
    squares = " + ".join(f"{written(name)}^2" for name in names[:3])
    powers, logs = calls.fit(None, design.formula.adding(squares)) if names else None, exam.in_logs()
    sentence = "Try powers, logs or interactions" if logs else "Try powers or interactions"
    sentence += "" if powers or logs else ", after a look at the residuals"
    return next_step(sentence, powers, logs, calls.method("plot", "kind", "residuals"))


def reset(exam: Examination) -> Check:
    test, share, *_ = exam.residuals.reset(exam.model.vcov)
    bend = sharpest_bend(exam.residuals, list(exam.moments[1]), exam.reference) if test.df_num else None
    if np.isnan(test.p_value) and not (bend and bend.p_value < CLEAR):
        why = (
            "The fitted values are too few to bend."
            if not test.df_num
            else " ".join(note.public for note in test.notes)
        )
        return outcome("reset", "untested", "Cannot be tested here.", why)
    evidence = f"A curve in the fit would explain {share:.1%} of the residual variance."
    evidence = evidence if np.isnan(test.p_value) else f"{f_evidence(test)}. {evidence}"
    p_value, bent = test.p_value, None
    if p_value < SIGNIFICANT:
        p_value = exam.residuals.reset(exam.reference, damps=True).test.p_value
        evidence += "" if np.isnan(p_value) else f" A test that is more robust to far rows has {p_text(p_value)}."
    # Cubes give a few rows so much leverage that a robust test of them still rejects too often.
    curves = [(p_value, share, CLEAR / 5)]
    along = "the fit"
    if bend and bend.p_value < SIGNIFICANT:
        bent = bend.column
        along = along if bent is None else quoted(exam.estimates.design.regressors[bent].name)
        evidence += f" A bend at the mean of {along} would explain {bend.share:.1%} ({p_text(bend.p_value)})."
        curves.append((bend.p_value, bend.share, CLEAR))
    result = partial(outcome, "reset", evidence=evidence, statistic=test.statistic, p_value=test.p_value)
    result = partial(result, df=(test.df_num, test.df_den), size=float(np.sqrt(share)))
    mattering = [(p, needed) for p, part, needed in curves if p < SIGNIFICANT and _curve_matters(exam, part)]
    if any(p < needed for p, needed in mattering):
        meaning = (
            "Each slope is an average over the range, and predictions are too high in places and too low in others."
        )
        verdict, advice = "The mean is curved, and the model misses it.", _straightening(exam, bent)
        return result("problem", verdict, gist="the model misses a curve", meaning=meaning, advice=advice)
    look = next_step("Look for yourself", exam.calls.method("plot", "kind", "residuals"))
    if mattering:
        least = min(p for p, _ in mattering)
        shape = "a curve" if least == p_value else f"a bend along {along}"
        verdict = f"There may be {shape} ({p_text(least)})."
        return result("minor", verdict, gist=f"there may be {shape}", advice=look, needs_action=True)
    if any(p < SIGNIFICANT for p, *_ in curves):
        verdict, meaning = "A curve can be detected, but it is slight.", "The line is a close summary."
        return result("minor", verdict, gist="a curve, but a slight one", meaning=meaning)
    if test.p_value < SIGNIFICANT:
        verdict = "RESET finds a curve, but a test that is more robust to far rows does not confirm it."
        return result("minor", verdict, gist="a curve is not confirmed", advice=look)
    # By chance alone, two more regressors explain about 2 / (n − k) of the residuals.
    if share > 12 / exam.estimates.df_residual and _curve_matters(exam, share):
        verdict = f"A curve would fit these rows better, but that may be chance ({p_text(test.p_value)})."
        return result("minor", verdict, gist=f"no clear curve ({p_text(test.p_value)})", advice=look)
    return result("fine", "No sign of a curve.", gist=f"no curve ({p_text(test.p_value)})")


def _unequal(exam: Examination, name: str, found: SpreadTest, size: float, detail: str) -> Check:
    test = found if isinstance(found, Lagrange) else found.test
    if np.isnan(test.p_value):
        why = " ".join(note.public for note in test.notes) if isinstance(test, JointTest) else ""
        return outcome(
            name, "untested", "Cannot be tested here.", why or "There is nothing for the spread to vary with."
        )
    df = (test.df_num, test.df_den) if isinstance(test, JointTest) else (test.df,)
    evidence = f_evidence(test) if isinstance(test, JointTest) else chi_square(test.statistic, test.df)
    result = partial(
        outcome,
        name,
        evidence=f"{evidence}. {detail}",
        size=size,
        statistic=test.statistic,
        df=df,
        p_value=test.p_value,
    )
    if test.p_value >= SIGNIFICANT:
        return result("fine", "No sign of unequal variances.", gist=f"no difference ({p_text(test.p_value)})")
    robust = {} if exam.model.vcov.variance.robust else {"vcov": None}
    weighting = None if exam.estimates.estimator.reweights else exam.calls.fit("fgls", **robust)
    weighting = weighting if exam.estimates.n >= ROWS_PER_TERM * exam.estimates.k else None
    if exam.model.vcov.variance.robust:
        meaning = f"{exam.model.vcov.name} allows for that, so it harms only efficiency."
        advice = next_step("Weighting may sharpen the estimates", weighting)
        return result(
            "minor",
            "The variances are unequal.",
            gist=f"unequal; {exam.model.vcov.name} allows for it",
            meaning=meaning,
            advice=advice,
        )
    ratio = exam.error_ratio
    meaning = f"The estimates are unharmed. Where they differ most, a robust error is {ratio:.2f} times the classical."
    advice = next_step("Use robust errors, and weighting for efficiency", exam.calls.fit(vcov=None), weighting)
    result = partial(result, meaning=meaning, advice=advice)
    if max(ratio, 1 / ratio) < ERROR_RATIO:
        return result(
            "minor", "The variances are unequal, with little effect here.", gist="unequal, with little effect"
        )
    if test.p_value >= CLEAR:
        verdict = "The variances may be unequal, and classical errors would then mislead."
        return result("minor", verdict, gist="may be unequal", needs_action=True)
    verdict = "The variances are unequal, so classical errors mislead."
    return result("problem", verdict, gist="unequal: classical errors mislead")


def breusch_pagan(exam: Examination) -> Check:
    found = exam.residuals.breusch_pagan()
    detail = f"The regressors explain {found.share:.1%} of the squared residuals."
    return _unequal(exam, "breusch_pagan", found, found.share, detail)


def white(exam: Examination) -> Check:
    test, short = exam.residuals.white()
    what = "The fit and its square explain" if short else "The regressors, their squares and products explain"
    return _unequal(exam, "white", test, test.share, f"{what} {test.share:.1%}.")


def spread_by_group(exam: Examination) -> Check:
    bins, test = exam.spread
    if len(sds := [group.sd for group in bins if group.sd > 0]) < 2:
        return outcome("spread_by_group", "untested", "Cannot be tested here.", "There are not two groups to compare.")
    detail = (
        f"Over {len(bins)} groups by fitted value, the residuals' spread runs from {min(sds):.4g} to {max(sds):.4g}."
    )
    return _unequal(exam, "spread_by_group", test, max(sds) / min(sds), detail)


def jarque_bera(exam: Examination) -> Check:
    (skewness, kurtosis), _ = exam.moments
    effect = exam.residuals.design_effect(kurtosis)
    test = Lagrange(exam.estimates.n / effect / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4), 2, np.nan)
    evidence = chi_square(test.statistic, test.df)
    evidence += f", counting {effect:.2f} dependent rows as one" if effect > 1 else ""
    evidence += f". Skewness {skewness:.2f} and kurtosis {kurtosis:.2f}, against 0 and 3."
    result = partial(outcome, "jarque_bera", evidence=evidence, size=skewness, **lagrange_fields(test))
    if exam.shape.binary:
        verdict = "The errors of a 0/1 outcome cannot be normal, and need not be."
        return result("minor", verdict, gist="not needed for a 0/1 outcome")
    if np.isnan(test.p_value):
        return outcome("jarque_bera", "untested", "Cannot be tested here.", "The residuals do not vary.")
    if test.p_value >= SIGNIFICANT:
        return result("fine", "No sign of non-normal errors.", gist=f"no departure ({p_text(test.p_value)})")
    meaning = (
        "Tests and confidence intervals hold in large samples. Prediction intervals depend on the shape at any size."
    )
    if abs(skewness) < 0.5 and abs(kurtosis - 3) < 1:
        return result("minor", "The errors are not quite normal, but close.", gist="close to normal", meaning=meaning)
    logs, plot = exam.in_logs(), exam.calls.method("plot", "kind", "qq")
    advice = next_step("Look at the shape, and try logs" if logs else "Look at the shape", plot, logs)
    if exam.estimates.df_residual / effect >= max(LARGE_SAMPLE, 25 * skewness**2):
        verdict = "The errors are not normal, but the sample is large."
        return result("minor", verdict, gist="not normal, but rows are many", meaning=meaning, advice=advice)
    # No shape biases a slope, and its interval is a few points off at most unless a row stands apart.
    verdict = "The errors are not normal, and the sample is small for their shape."
    meaning = "The estimates are unharmed, but p-values and intervals are only approximate."
    return result("minor", verdict, gist="not normal: p is approximate", meaning=meaning, advice=advice)
