"""Verdicts on whether the rows are independent, or their dependence is allowed for."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.examination import Examination, lagrange_fields, outcome
from leastwise.diagnostics.statistics.influence import slopes_of_interest
from leastwise.diagnostics.statistics.row_order import (
    durbin_watson,
    neighbours,
    seems_sorted,
    shared_trend,
    trends_by_way_of_outcome,
)
from leastwise.diagnostics.statistics.unit_roots import unit_root_in_regressor, unit_root_in_residuals
from leastwise.diagnostics.statistics.within_units import breusch_godfrey_within, clusters_hold_units
from leastwise.diagnostics.verdicts.wording import CLEAR, ERROR_RATIO, SIGNIFICANT, chi_square, next_step, p_text
from leastwise.errors import counted, listed, quoted
from leastwise.estimators.lagged_outcome import lagged_outcomes
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import SMALL_SAMPLE
from leastwise.variance.series.hac import default_lags

# The first autocorrelation that raises the question of a unit root. In a short series, a test would reject none.
_PERSISTENT = 0.45
# From this autocorrelation on, errors fall short even without a unit root, so it takes clear evidence to rule one out.
_VERY_PERSISTENT = 0.8
# Correlations with the row's place. Sorting on the outcome gives the fit one of about R, so more is asked there.
_TRENDING, _TRENDING_IF_SORTED = 0.6, 0.9
_CORRELATED = "The errors are correlated over time"
_result = partial(outcome, "breusch_godfrey")


def _not_allowed_for(exam: Examination, check: Check, finding: str, allowing: Vcov, advice: str) -> Check:
    """The verdict on errors that are correlated, under a variance that takes them as independent."""
    printed, other = (vcov.label if vcov.cluster else vcov.name for vcov in (exam.model.vcov, allowing))
    ratios = exam.error_ratios(allowing)
    ratios = ratios[ratios > 0]
    check = replace(check, status="minor", advice=advice)
    if not ratios.size:
        verdict = f"{finding}, which {printed} does not allow for."
        return replace(check, verdict=verdict, gist="correlated over time", needs_action=True)
    factors = " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (ratios.min(), ratios.max())))
    meaning = f"Under {other}, which allows for that, standard errors are {factors} times as large."
    check = replace(check, meaning=meaning)
    if ratios.max() >= ERROR_RATIO:
        verdict = f"{finding}, so {printed} errors are too small."
        return replace(check, status="problem", verdict=verdict, gist="correlated over time")
    if ratios.min() <= 1 / ERROR_RATIO:
        verdict = f"{finding}, and {printed} errors may be too large."
        return replace(check, verdict=verdict, gist="correlated; errors may be too large")
    return replace(check, verdict=f"{finding}, with little effect here.", gist="correlated, with little effect")


def _allowed_for(check: Check, finding: str, vcov: Vcov) -> Check:
    """The verdict on errors that are correlated, under a variance that is made for that."""
    meaning = ""
    if vcov.variance.serial:
        limit = "if its lags outlast the correlation" if vcov.variance.takes_lags else "at the price of wider intervals"
        meaning = f"{vcov.name} allows for that {limit}."
    verdict = f"{finding}, which {vcov.name} allows for."
    gist = f"correlated; {vcov.name} allows for it"
    return replace(check, status="minor", verdict=verdict, meaning=meaning, gist=gist)


def _with_lagged_outcome(exam: Examination, check: Check) -> Check:
    """Adds what correlated errors mean for a lagged outcome, which holds the earlier errors."""
    terms = lagged_outcomes(exam.estimates.design, exam.estimates.coefficients.kept)
    if not terms:
        return check
    return replace(
        check,
        verdict=f"{check.verdict} But that can bias the coefficient of {quoted(terms[0])}, under any variance.",
        gist="correlated, beside a lagged outcome",
        advice="\n".join(filter(None, [check.advice, "Try more lags of the outcome."])),
        needs_action=check.needs_action or check.p_value < CLEAR,
    )


def _within_units(exam: Examination, panel: str, time: str) -> Check:
    vcov, order = exam.model.vcov, max(exam.model.vcov.lags or 1, 1)
    test, correlation = breusch_godfrey_within(exam.fitted, panel, time, order)
    evidence = f"{chi_square(*test[:2])}, with {counted(order, 'lag')}"
    evidence += f" within units. Neighbours correlate at {correlation:.3g}."
    check = _result("fine", "No sign of correlation over time.", evidence, size=correlation, **lagrange_fields(test))
    if test.p_value >= SIGNIFICANT:
        return replace(check, gist=f"no correlation ({p_text(test.p_value)})")
    if vcov.variance.serial or any(clusters_hold_units(exam.fitted.sample, panel, name) for name in vcov.cluster):
        return _with_lagged_outcome(exam, _allowed_for(check, _CORRELATED, vcov))
    advice = next_step("Cluster by unit", exam.calls.fit(vcov=None, cluster=None))
    if len(vcov.cluster) == 1:
        advice = next_step("Cluster by unit too", exam.calls.fit(vcov=None, cluster=[panel, *vcov.cluster]))
    by_unit = Vcov(SMALL_SAMPLE.clusters, (panel,), sampled=vcov.sampled)
    return _with_lagged_outcome(exam, _not_allowed_for(exam, check, _CORRELATED, by_unit, advice))


def _with_unit_root(exam: Examination, check: Check, time: str | None) -> Check:
    """Adds the test of a unit root, if the residuals and a regressor both persist. One in both is a problem."""
    near = neighbours(exam.residuals, time)
    if min(near.residuals, near.regressor) <= _PERSISTENT:
        return check
    regressors = len(exam.moments[1])
    test = unit_root_in_residuals(exam.residuals, time, regressors)
    if np.isnan(test.statistic):
        return check
    level = CLEAR if near.residuals >= _VERY_PERSISTENT else SIGNIFICANT
    critical = test.critical_value(level)
    evidence = f"Engle–Granger t = {test.statistic:.2f}, where under {critical:.2f} rejects a unit root at {level:.0%}."
    check = replace(check, evidence=f"{check.evidence} {evidence}")
    if test.rejects(level) or unit_root_in_regressor(exam.residuals, time, regressors, near.term).rejects(CLEAR):
        return check
    return replace(
        check,
        status="problem",
        verdict=f"A unit root in the residuals is not rejected at {level:.0%}, so the relation may be spurious.",
        gist="may be a spurious regression",
        meaning="Unrelated series that wander seem related, and no standard error allows for that.",
        advice=next_step("Model changes and not levels, with diff() on both sides"),
    )


def _over_time(exam: Examination, time: str | None) -> Check:
    vcov = exam.model.vcov
    order = max(min(vcov.lags or 1, exam.estimates.df_residual - 1), 1)
    test, correlation, notes = exam.residuals.breusch_godfrey(time, order)
    exam.notes += notes
    evidence = (
        f"{chi_square(*test[:2])}, with {counted(order, 'lag')}. Neighbouring residuals correlate at {correlation:.3g}."
    )
    evidence += f" Durbin–Watson {durbin_watson(exam.fitted):.2f}."
    check = _result("fine", "No sign of correlation over time.", evidence, size=correlation, **lagrange_fields(test))
    finding = _CORRELATED
    if test.p_value >= SIGNIFICANT:
        check = replace(check, gist=f"no correlation ({p_text(test.p_value)})")
        # A seasonal correlation, such as at the fourth quarter, does not show at the first lag.
        longer = min(default_lags(exam.estimates.n), exam.estimates.df_residual // 4)
        if vcov.lags is not None or longer <= 1:
            return check
        test = exam.residuals.breusch_godfrey(time, longer)[0]
        check = replace(check, evidence=f"{evidence} With {longer} lags, {chi_square(*test[:2])}.")
        if test.p_value >= SIGNIFICANT:
            return check
        if test.p_value >= CLEAR:
            return replace(check, verdict="No clear sign of correlation over time.", gist="no clear correlation")
        finding = f"{_CORRELATED}, within {longer} periods ({p_text(test.p_value)})"
    check = _with_unit_root(exam, check, time)
    if check.status == "problem":
        return check
    if vcov.variance.serial:
        return _with_lagged_outcome(exam, _allowed_for(check, finding, vcov))
    advice = next_step("Use errors that allow for it", exam.calls.fit(vcov=None))
    series = Vcov(SMALL_SAMPLE.series, time=time, sampled=vcov.sampled)
    return _with_lagged_outcome(exam, _not_allowed_for(exam, check, finding, series, advice))


def _in_row_order(exam: Examination) -> tuple[Check, bool]:
    """With nothing said of time or groups, the file's order is the only clue. True if it is sorted on the outcome."""
    calls = exam.calls.fit(vcov=None, cluster="GROUP"), exam.calls.fit(vcov=None, time="TIME")
    found = _result(
        "untested",
        "Not tested, as no time= was given.",
        gist="no time= or cluster= given",
        meaning="If rows come in families, firms or periods, the standard errors are probably too small.",
        advice=next_step("Name the group, or for a time series the time", *calls),
    )
    found = replace(found, title="Row order")
    if exam.estimates.sampling.freq_weights:  # Each row stands for many, which have no order.
        return found, True
    near = neighbours(exam.residuals, None)
    # If both follow first-order autoregressions, the slope's variance is (1 + r) / (1 − r) times the usual one.
    r = near.residuals * near.regressor
    # Sorting on the outcome makes neighbours alike too, but it cannot make both correlations high.
    least = 0.7 if near.sorted else (ERROR_RATIO**2 - 1) / (ERROR_RATIO**2 + 1)
    if near.residuals * np.sqrt(exam.estimates.n) < 2.6 or r < least:
        return found, near.sorted
    # Any order that goes by the outcome alone, as blocks of high and low do, leaves the rest of x in no order.
    by_outcome = near.net_of_outcome < min(near.residuals, near.regressor) / 2
    if (near.sorted and not exam.estimates.overall.size) or (r < 0.7 and (by_outcome or seems_sorted(exam.residuals))):
        return found, True
    return replace(
        found,
        status="problem",
        verdict="Neighbouring rows are alike. If they are periods or come in groups, standard errors are too small.",
        gist="neighbouring rows are alike",
        evidence=(
            f"Neighbours correlate at {near.residuals:.2f} in the residuals and {near.regressor:.2f} in "
            f"{quoted(near.term)}. In a time series, that makes its true error about "
            f"{np.sqrt((1 + r) / (1 - r)):.1f} times as large."
        ),
        meaning="Series that trend or wander seem related when they are not: model their changes. A missed curve in a "
        "sorted file has this effect too.",
        size=near.residuals,
    ), near.sorted


def _with_trend(exam: Examination, found: Check, time: str | None, in_order: bool) -> Check:
    """Two series that each follow a trend are correlated, even if their residuals are not.

    If the outcome is `in_order`, its trend cannot be told from a sorted file.
    """
    if not (
        trend := shared_trend(exam.residuals, time, exam.reference, _TRENDING_IF_SORTED if in_order else _TRENDING)
    ):
        return found
    estimates, along = exam.estimates, quoted(time) if time else "the order of the rows"
    focus, values = slopes_of_interest(estimates), estimates.coefficients.each()[0]
    moves = np.nan_to_num(np.abs(trend.changes) / exam.margins)[focus]
    term = focus[int(moves.argmax())]
    evidence = (
        f"The outcome correlates at {trend.correlation:.2f} with {along}. With a trend in the model "
        f"({p_text(trend.p_value)}), {quoted(estimates.terms[term])} would be {values[term] + trend.changes[term]:.4g} "
        f"and not {values[term]:.4g}."
    )
    trending = replace(found, evidence=f"{found.evidence} {evidence}".strip(), gist="the series share a trend")
    advice = next_step(
        "Add the time as a regressor, or model changes with diff()"
        if time
        else "If so, name the time, and add a trend",
        None if time else exam.calls.fit(None, estimates.design.formula.adding("TIME"), vcov=None, time="TIME"),
    )
    filed = in_order or (not time and (trends_by_way_of_outcome(exam.residuals) or seems_sorted(exam.residuals)))
    if trend.p_value < CLEAR and moves.max() > 1 and not filed:
        verdict = f"The outcome and the regressors share a trend along {along}, and allowing for it changes a slope."
        meaning = "If the rows are periods, series that trend seem related when they are not."
        return replace(trending, status="problem", verdict=verdict, meaning=meaning, advice=advice)
    if found.status != "untested":
        return found
    return replace(
        trending,
        status="minor",
        needs_action=True,
        verdict=f"The outcome and the regressors trend along {along}, and no time= was given.",
        meaning="That is harmless if the file is merely sorted, but the rows may be periods.",
        advice=advice,
    )


def independence(exam: Examination) -> Check:
    vcov, time = exam.model.vcov, exam.estimates.sampling.time
    if (panel := exam.estimates.sampling.panel) and time:
        return _within_units(exam, panel, time)
    if vcov.cluster:
        meaning = f"{vcov.name} allows any dependence within {listed(map(quoted, vcov.cluster))}, and none between."
        return _result("untested", "Clusters are allowed for.", meaning=meaning, gist="clusters are allowed for")
    found, in_order = (_over_time(exam, time), False) if time or vcov.variance.serial else _in_row_order(exam)
    return found if found.status == "problem" else _with_trend(exam, found, time, in_order)
