"""The verdict on whether the rows are independent, or their dependence is allowed for.

A panel is tested within its units, and a series over time. With neither, the order of the rows is the only clue.
"""

from dataclasses import replace

import numpy as np

from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.breusch_godfrey import (
    SerialCorrelation,
    breusch_godfrey,
    breusch_godfrey_within,
    clusters_hold_units,
)
from leastwise.diagnostics.statistics.influence import slopes_of_interest
from leastwise.diagnostics.statistics.row_order import (
    Neighbours,
    durbin_watson,
    neighbours,
    seems_sorted,
    shared_trend,
    trends_by_way_of_outcome,
)
from leastwise.diagnostics.statistics.unit_roots import unit_root_in_regressor, unit_root_in_residuals
from leastwise.diagnostics.verdicts.examination import Examination, new_check, with_test
from leastwise.diagnostics.verdicts.wording import (
    CLEAR,
    ERROR_RATIO,
    SIGNIFICANT,
    chi_square_evidence,
    joined,
    next_step,
    p_text,
)
from leastwise.errors import counted, listed, quoted
from leastwise.estimators.steps.lagged_outcome import lagged_outcomes
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import SMALL_SAMPLE
from leastwise.variance.series.hac import default_lags

# The first autocorrelation that raises the question of a unit root. In a short series, a test would reject none.
_PERSISTENT = 0.45
# From this autocorrelation on, standard errors fall short even without a unit root. Only clear evidence rules one out.
_VERY_PERSISTENT = 0.8
# Correlations with the row's place. Sorting on the outcome gives the fit one of about R, so more is asked there.
_TRENDING = 0.6
_TRENDING_IF_SORTED = 0.9
# If the errors and a regressor follow first-order autoregressions, and r is the product of their autocorrelations, the
# slope's variance is (1 + r) / (1 − r) times the usual one. From this r on, that matters.
_HARMFUL_PRODUCT = (ERROR_RATIO**2 - 1) / (ERROR_RATIO**2 + 1)
# Sorting on the outcome makes neighbours alike too, but it cannot make both autocorrelations high.
_PRODUCT_BEYOND_SORTING = 0.7
_CLEAR_Z = 2.6  # the normal's two-sided 1% point, for √n times an autocorrelation
_DF_PER_LAG = 4  # that the search for a longer correlation must leave
_NAME = "breusch_godfrey"
_CORRELATED = "The errors are correlated over time"


def _label(vcov: Vcov) -> str:
    return vcov.label if vcov.cluster else vcov.name


def _not_allowed_for(exam: Examination, check: Check, finding: str, allowing: Vcov, advice: str) -> Check:
    """Return the verdict on correlated errors, under a variance that takes them as independent.

    It goes by how much the standard errors change under `allowing`, which does not.
    """
    printed = _label(exam.model.vcov)
    ratios = exam.error_ratios(allowing)
    ratios = ratios[ratios > 0]
    check = replace(check, status="minor", advice=advice)
    if not ratios.size:
        verdict = f"{finding}, which the {printed} standard errors do not allow for."
        return replace(check, verdict=verdict, gist="correlated over time", needs_action=True)
    factors = " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (ratios.min(), ratios.max())))
    meaning = f"Under {_label(allowing)}, which allows for that, standard errors are {factors} times as large."
    check = replace(check, meaning=meaning)
    if ratios.max() >= ERROR_RATIO:
        verdict = f"{finding}, so the {printed} standard errors are too small."
        return replace(check, status="problem", verdict=verdict, gist="correlated over time")
    if ratios.min() <= 1 / ERROR_RATIO:
        verdict = f"{finding}, and the {printed} standard errors may be too large."
        return replace(check, verdict=verdict, gist="standard errors may be too large")
    verdict = f"{finding}, but that changes the standard errors little."
    return replace(check, verdict=verdict, gist="correlated, with little effect")


def _allowed_for(check: Check, finding: str, vcov: Vcov) -> Check:
    """Return the verdict on correlated errors, under a variance that is made for them."""
    meaning = ""
    if vcov.variance.serial:
        meaning = "The price is wider intervals."
        if vcov.variance.takes_lags:
            meaning = "They do so only if the correlation dies out within their lags. If in doubt, raise lags=."
    return replace(
        check,
        status="minor",
        verdict=f"{finding}, which the {vcov.name} standard errors allow for.",
        meaning=meaning,
        gist=f"correlated; {vcov.name} allows for it",
    )


def _with_lagged_outcome(exam: Examination, check: Check) -> Check:
    """Add what correlated errors mean for a lagged outcome, which holds the earlier errors."""
    terms = lagged_outcomes(exam.estimates.design, exam.estimates.coefficients.kept)
    if not terms:
        return check
    return replace(
        check,
        verdict=(
            f"{check.verdict} But that can bias the coefficient of {quoted(terms[0])}, whichever standard errors are "
            "used."
        ),
        gist="correlated, beside a lagged outcome",
        advice=joined(check.advice, "Try more lags of the outcome."),
        needs_action=check.needs_action or check.p_value < CLEAR,
    )


def _check_if_uncorrelated(serial: SerialCorrelation, detail: str) -> Check:
    """Return the check with its evidence, and the verdict that it keeps unless the test rejects."""
    test = serial.test
    evidence = f"{chi_square_evidence(test.statistic, test.df)}, with {counted(test.df, 'lag')}{detail}"
    check = new_check(_NAME, "fine", "No sign of correlation over time.", evidence)
    check = replace(with_test(check, test), size=serial.correlation)
    if test.p_value >= SIGNIFICANT:
        return replace(check, gist=f"no correlation ({p_text(test.p_value)})")
    return check


def _check_within_units(exam: Examination, panel: str, time: str) -> Check:
    """Judge the correlation over time within the units of a panel."""
    vcov = exam.model.vcov
    serial = breusch_godfrey_within(exam.estimation, panel, time, order=max(vcov.lags or 1, 1))
    check = _check_if_uncorrelated(serial, f" within units. Neighbours correlate at {serial.correlation:.3g}.")
    if check.p_value >= SIGNIFICANT:
        return check
    if vcov.variance.serial or any(clusters_hold_units(exam.estimation.sample, panel, name) for name in vcov.cluster):
        return _with_lagged_outcome(exam, _allowed_for(check, _CORRELATED, vcov))
    if len(vcov.cluster) == 1:
        clustered = exam.calls.suggest_fit("Cluster by unit too", vcov=None, cluster=[panel, *vcov.cluster])
    else:
        clustered = exam.calls.suggest_fit("Cluster by unit", vcov=None, cluster=None)
    advice = next_step(clustered.label, clustered)
    by_unit = Vcov(SMALL_SAMPLE.clusters, (panel,), sampled=vcov.sampled)
    return _with_lagged_outcome(exam, _not_allowed_for(exam, check, _CORRELATED, by_unit, advice))


def _with_unit_root(exam: Examination, check: Check, time: str | None) -> Check:
    """Add the test of a unit root, if the residuals and a regressor both persist. One in both is a problem."""
    persistence = neighbours(exam.residuals, time)
    if min(persistence.residuals, persistence.regressor) <= _PERSISTENT:
        return check
    regressors = len(exam.moments.regressors)
    test = unit_root_in_residuals(exam.residuals, time, regressors)
    if np.isnan(test.statistic):
        return check
    level = CLEAR if persistence.residuals >= _VERY_PERSISTENT else SIGNIFICANT
    critical = test.critical_value(level)
    evidence = f"Engle–Granger t = {test.statistic:.2f}, where under {critical:.2f} rejects a unit root at {level:.0%}."
    check = replace(check, evidence=f"{check.evidence} {evidence}")
    if test.rejects(level):
        return check
    if unit_root_in_regressor(exam.residuals, time, regressors, persistence.term).rejects(CLEAR):
        return check
    return replace(
        check,
        status="problem",
        verdict=(
            f"The residuals may wander without returning to 0 (a unit root is not rejected at {level:.0%}), so the "
            "relation may be spurious."
        ),
        gist="may be a spurious regression",
        meaning="Series that wander often seem related when they are not, and no standard error allows for that.",
        advice=next_step("Fit the changes between periods, with diff() on both sides of the formula"),
    )


def _judge_correlated_series(exam: Examination, check: Check, finding: str, time: str | None) -> Check:
    """Return the verdict on one series whose errors are correlated, as the words of `finding` say."""
    vcov = exam.model.vcov
    check = _with_unit_root(exam, check, time)
    if check.status == "problem":
        return check
    if vcov.variance.serial:
        return _with_lagged_outcome(exam, _allowed_for(check, finding, vcov))
    by_default = exam.calls.suggest_fit("Use the default standard errors", vcov=None)
    advice = next_step("Use standard errors that allow for it", by_default)
    for_series = Vcov(SMALL_SAMPLE.series, time=time, sampled=vcov.sampled)
    return _with_lagged_outcome(exam, _not_allowed_for(exam, check, finding, for_series, advice))


def _check_over_time(exam: Examination, time: str | None) -> Check:
    """Judge the correlation over time in one series."""
    lags = exam.model.vcov.lags
    df = exam.estimates.df_residual
    serial = breusch_godfrey(exam.residuals, time, order=max(min(lags or 1, df - 1), 1))
    exam.notes += serial.notes
    detail = f". Neighbouring residuals correlate at {serial.correlation:.3g}."
    detail += f" Durbin–Watson {durbin_watson(exam.estimation):.2f}."
    check = _check_if_uncorrelated(serial, detail)
    if not check.p_value >= SIGNIFICANT:
        return _judge_correlated_series(exam, check, _CORRELATED, time)

    # A seasonal correlation, such as at the fourth quarter, does not show at the first lag.
    more_lags = min(default_lags(exam.estimates.n), df // _DF_PER_LAG)
    if lags is not None or more_lags <= 1:
        return check
    test = breusch_godfrey(exam.residuals, time, more_lags).test
    evidence = f"{check.evidence} With {more_lags} lags, {chi_square_evidence(test.statistic, test.df)}."
    check = replace(check, evidence=evidence)
    if test.p_value >= SIGNIFICANT:
        return check
    if test.p_value >= CLEAR:
        return replace(check, verdict="No clear sign of correlation over time.", gist="no clear correlation")
    finding = f"{_CORRELATED}, within {more_lags} periods ({p_text(test.p_value)})"
    return _judge_correlated_series(exam, check, finding, time)


def _sorting_explains(exam: Examination, alike: Neighbours) -> bool:
    """Say whether neighbours could be this alike only because the file's order goes by the outcome."""
    if alike.is_sorted and not exam.estimates.overall.size:
        return True
    if not alike.residuals * alike.regressor < _PRODUCT_BEYOND_SORTING:
        return False
    # Any order that goes by the outcome alone, as blocks of high and low do, leaves the rest of x in no order.
    return alike.net_of_outcome < min(alike.residuals, alike.regressor) / 2 or seems_sorted(exam.residuals)


def _check_row_order(exam: Examination) -> tuple[Check, bool]:
    """Judge a fit that names no time or groups by the order of its rows. Also say whether that goes by the outcome."""
    clustered = exam.calls.suggest_fit("Name the groups", blank="cluster", vcov=None, cluster="GROUP")
    timed = exam.calls.suggest_fit("Name the time", blank="time", vcov=None, time="TIME")
    check = replace(
        new_check(_NAME, "untested", "Not tested, as no time= was given."),
        title="Row order",
        gist="no time= or cluster= given",
        meaning=(
            "If rows come in groups, such as families or firms, or follow each other in time, the standard errors "
            "are probably too small."
        ),
        advice=next_step("If so, name the column of groups, or for a time series that of times", clustered, timed),
    )
    if exam.estimates.sampling.freq_weights:  # Each row stands for many, which have no order.
        return check, True
    alike = neighbours(exam.residuals, None)
    r = alike.residuals * alike.regressor
    least = _PRODUCT_BEYOND_SORTING if alike.is_sorted else _HARMFUL_PRODUCT
    if alike.residuals * np.sqrt(exam.estimates.n) < _CLEAR_Z or r < least:
        return check, alike.is_sorted
    if _sorting_explains(exam, alike):
        return check, True
    problem = replace(
        check,
        status="problem",
        verdict=(
            "Neighbouring rows are alike. If they are periods or come in groups, the standard errors are too small."
        ),
        gist="neighbouring rows are alike",
        evidence=(
            f"Neighbours correlate at {alike.residuals:.2f} in the residuals and {alike.regressor:.2f} in "
            f"{quoted(alike.term)}. In a time series, that makes the right standard error about "
            f"{np.sqrt((1 + r) / (1 - r)):.1f} times as large."
        ),
        meaning=(
            "Series that trend or wander often seem related when they are not, so fit their changes. Neighbours are "
            "also alike if the file is sorted and the model misses a curve."
        ),
        size=alike.residuals,
    )
    return problem, alike.is_sorted


def _advice_on_trend(exam: Examination, time: str | None) -> str:
    if time:
        return next_step("Add the time as a regressor, or fit the changes between periods, with diff()")
    formula = exam.estimates.design.formula.adding("TIME")
    sentence = "If the rows are periods, name their column, and add it as a regressor"
    with_trend = exam.calls.suggest_fit("Add a trend", formula=formula, blank="formula", vcov=None, time="TIME")
    return next_step(sentence, with_trend)


def _with_trend(exam: Examination, check: Check, time: str | None, is_sorted: bool) -> Check:
    """Add the verdict on a shared trend, which correlates two series even if their residuals are uncorrelated.

    If the rows are sorted on the outcome, that cannot be told from a trend in it.
    """
    least = _TRENDING_IF_SORTED if is_sorted else _TRENDING
    trend = shared_trend(exam.residuals, time, exam.default_vcov, least)
    if trend is None:
        return check
    estimates = exam.estimates
    along = quoted(time) if time else "the order of the rows"
    slopes = slopes_of_interest(estimates)
    values, _ = estimates.coefficients.each()
    moves = np.nan_to_num(np.abs(trend.changes) / exam.margins)[slopes]  # in half-widths of the intervals
    term = slopes[int(moves.argmax())]
    evidence = (
        f"The outcome correlates at {trend.correlation:.2f} with {along}. With a trend in the model "
        f"({p_text(trend.p_value)}), {quoted(estimates.terms[term])} would be {values[term] + trend.changes[term]:.4g} "
        f"and not {values[term]:.4g}."
    )
    trending = replace(
        check,
        evidence=f"{check.evidence} {evidence}".strip(),
        gist="the series share a trend",
        advice=_advice_on_trend(exam, time),
    )
    if not is_sorted and not time:
        is_sorted = trends_by_way_of_outcome(exam.residuals) or seems_sorted(exam.residuals)
    if trend.p_value < CLEAR and moves.max() > 1 and not is_sorted:
        verdict = f"The outcome and the regressors share a trend along {along}, and allowing for it changes a slope."
        meaning = "If the rows are periods, series that trend seem related when they are not."
        return replace(trending, status="problem", verdict=verdict, meaning=meaning)
    if check.status != "untested":
        return check
    return replace(
        trending,
        status="minor",
        needs_action=True,
        verdict=f"The outcome and the regressors trend along {along}, and no time= was given.",
        meaning="That is harmless if the file is merely sorted, but the rows may be periods.",
    )


def check_independence(exam: Examination) -> Check:
    """Judge whether the rows depend on each other in a way that the fit does not allow for."""
    vcov = exam.model.vcov
    time = exam.estimates.sampling.time
    panel = exam.estimates.sampling.panel
    if panel and time:
        return _check_within_units(exam, panel, time)
    if vcov.cluster:
        return replace(
            new_check(_NAME, "untested", "Not tested, as the standard errors are clustered."),
            meaning=(
                f"The {vcov.name} standard errors allow any dependence among rows with the same "
                f"{listed(map(quoted, vcov.cluster), last='or')}, and assume that there is none among other rows."
            ),
            gist="clusters are allowed for",
        )
    if time or vcov.variance.serial:
        check = _check_over_time(exam, time)
        is_sorted = False
    else:
        check, is_sorted = _check_row_order(exam)
    if check.status == "problem":
        return check
    return _with_trend(exam, check, time, is_sorted)
