"""Verdicts on outlying rows and overlapping columns."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.collinearity import HIGH_INFLATION
from leastwise.diagnostics.statistics.examination import Examination, outcome
from leastwise.diagnostics.statistics.influence import Candidate, estimates_without, outlier_p_value, slopes_of_interest
from leastwise.diagnostics.statistics.outliers import Strays, strays
from leastwise.diagnostics.verdicts.wording import SIGNIFICANT, next_step, written
from leastwise.errors import listed, quoted
from leastwise.model.predictive import number_columns
from leastwise.model.wald import normalised

HEAVY_KURTOSIS = 9.0  # that of a t distribution with 5 degrees of freedom
# Rows matter if they move an estimate by this many standard errors, or make up this share of the residual variance. A
# robust error grows with a row's pull, so under one the two say the same: a quarter of the variance is theirs.
MOVE, SHARE = 0.5, 0.25
_BOTH_WAYS = "Check for a mistake. If there is none, report the fit both ways"


def _name(exam: Examination, candidates: list[Candidate]) -> str:
    """Marks these as the rows that the check is about."""
    exam.named = candidates
    return listed(exam.fitted.sample.table.locate(candidate.position) for candidate in candidates)


def _changes(exam: Examination, candidates: list[Candidate]) -> Floats:
    """How far the coefficients move without these rows."""
    return np.abs(estimates_without(exam.estimates, candidates) - exam.estimates.coefficients.each()[0])


def _most_moved(exam: Examination, moves: Floats) -> int:
    """The position of the slope with the largest of these moves."""
    focus = slopes_of_interest(exam.estimates)
    return focus[int(np.fmax(moves, -1.0)[focus].argmax())]


def _without(exam: Examination, candidates: list[Candidate], term: int) -> str:
    """The sentence on what a slope would be without these rows."""
    estimates = exam.estimates
    value, without = estimates.coefficients.each()[0][term], estimates_without(estimates, candidates)[term]
    names = listed(exam.fitted.sample.table.locate(candidate.position) for candidate in candidates)
    return f"Without {names}, {quoted(estimates.terms[term])} would be {without:.4g} and not {value:.4g}."


def _pulling_row(exam: Examination, check: Check, row: Candidate) -> Check:
    """The verdict on a row that moves a slope by more than a standard error, and need not be a mistake."""
    estimates = exam.estimates
    changes = _changes(exam, [row])
    sigma_without = estimates.sigma * np.sqrt(estimates.df_residual / (estimates.df_residual - 1 + row.studentised**2))
    classical = sigma_without * normalised(estimates.coefficients.each()[1])[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        term = _most_moved(exam, changes / np.fmin(exam.errors, classical))
    kind = "printed" if exam.errors[term] < classical[term] else "classical"
    amount = f"{row.pull:.3g}" if np.isfinite(row.pull) else "countless"
    name = _name(exam, [row])
    far = outlier_p_value(estimates, row.studentised / np.sqrt(row.sampling)) < SIGNIFICANT
    return replace(
        check,
        status="minor",
        verdict=f"Much rests on {name}, which lies far from the others' fit." if far else f"Much rests on {name}.",
        evidence=f"{check.evidence} With a leverage of {row.leverage:.2g}, {name} moves "
        f"{quoted(estimates.terms[term])} by {amount} {kind} standard errors.",
        gist="much rests on one row",
        meaning=_without(exam, [row], term),
        advice=next_step(_BOTH_WAYS, _without_named(exam)),
        needs_action=row.pull > 2,
    )


def _stray_rows(exam: Examination, found: Check, apart: Strays) -> Check:
    moves = _changes(exam, apart.candidates) / exam.errors
    term = _most_moved(exam, moves)
    one = len(apart.candidates) == 1
    names = _name(exam, apart.candidates)
    subject, gap = names[0].upper() + names[1:], f"{apart.gap:,.0f}" if apart.gap < 1e6 else "countless"
    found = replace(
        found,
        evidence=f"{found.evidence} {subject} {'lies' if one else 'lie'} {gap} times as far from the others' fit as "
        f"any of them, with {apart.share:.0%} of the residual variance.",
        gist="a row stands apart" if one else f"{len(apart.candidates)} rows stand apart",
        meaning=_without(exam, apart.candidates, term),
        advice=next_step(_BOTH_WAYS, _without_named(exam)),
        needs_action=True,
    )
    if moves[term] > MOVE:
        return replace(found, status="problem", verdict=f"{subject} {'pulls' if one else 'pull'} the fit far.")
    if apart.share > SHARE:
        verdict = f"{subject} {'swells' if one else 'swell'} the residual variance."
        return replace(found, status="problem", verdict=verdict)
    verdict = f"{subject} {'stands' if one else 'stand'} apart from the rest, with little effect on the fit."
    return replace(found, status="minor", verdict=verdict)


def _lone_rows(exam: Examination, found: Check, lone: list[Candidate]) -> Check | None:
    """A problem if there is no other slope, or if the variance takes such a row's residual of 0 at its word."""
    focus = slopes_of_interest(exam.estimates)
    lost = np.isnan(estimates_without(exam.estimates, lone))
    if not (resting := [term for term in focus if lost[term]]):
        return None
    variance = exam.model.vcov.variance
    understated = variance.robust and not variance.small_sample and (exam.errors[resting] > 0).any()
    terms = listed(quoted(exam.estimates.terms[term]) for term in resting)
    return replace(
        found,
        status="problem" if understated or len(resting) == len(focus) else "minor",
        verdict=f"A part of the fit rests on {_name(exam, lone)} alone.",
        gist="a term rests on one row",
        meaning=f"The fit passes through such a row whatever its outcome, so nothing can check {terms}.",
        advice="That is so for any cohort of one unit. Check its rows, and compare the fit without it."
        if exam.estimates.design.formula.study
        else "Get more rows like it, or merge or drop the term.",
        needs_action=True,
    )


def influential_rows(exam: Examination) -> Check:
    rows = exam.rows
    distance = max((row.cooks_distance for row in rows.rows if row.leverage < 1), default=np.nan)
    evidence = f"The largest Cook's distance is {distance:.3g}"
    evidence += (
        f", and the largest studentised residual {rows.largest_studentised:.3g}." if rows.largest_studentised else "."
    )
    if np.isnan(distance):
        evidence = "Cook's distance is not defined for a row of leverage 1."
    estimates = exam.estimates
    slope = "a slope" if estimates.k > estimates.design.formula.intercept else "the mean"
    if len(slopes_of_interest(estimates)) < estimates.k - estimates.design.formula.intercept:
        evidence += " The dummies of factors with many levels, and terms with no estimate, are not judged."
    found = outcome(
        "influence",
        "fine",
        f"No single row moves {slope} by as much as its standard error.",
        evidence,
        gist="no row has much pull",
        statistic=distance,
        p_value=rows.outlier_p_value,
        size=abs(rows.rows[0].dfbetas),
    )
    search = partial(strays, exam.fitted, binary=exam.shape.binary)
    apart = search(rows.candidates) or search(rows.remote)
    pulling = rows.strongest if rows.strongest and rows.strongest.pull > 1 else None
    if apart:
        stray = _stray_rows(exam, found, apart)
        if stray.status == "problem" or not pulling:
            return stray
        return replace(_pulling_row(exam, replace(found, evidence=stray.evidence), pulling), needs_action=True)
    lone = [candidate for candidate in rows.candidates if candidate.leverage == 1]
    if lone and (resting := _lone_rows(exam, found, lone)):
        return resting
    if pulling:
        return _pulling_row(exam, found, pulling)
    if rows.outlier_p_value < SIGNIFICANT:
        verdict = f"At least one row lies far from the fit, but none moves {slope} by as much as its standard error."
        return replace(found, status="minor", verdict=verdict, gist="far rows, with little pull")
    return found


def _without_named(exam: Examination) -> str | None:
    formula, where = exam.estimates.design.formula, exam.estimates.sampling.where
    columns = list(dict.fromkeys([*formula.outcome.numbers, *number_columns(exam.estimates.design)]))[:3]
    others = [
        " | ".join(f"{written(n)} != {row.numbers[n]!r}".removesuffix(".0") for n in columns) for row in exam.named
    ]
    parts = [where, *others] if where else others
    return (
        exam.calls.fit(where=" & ".join(f"({part})" for part in parts) if len(parts) > 1 else parts[0])
        if columns
        else None
    )


def heavy_tails(exam: Examination) -> Check:
    residual, columns = exam.moments
    found = {"the residuals": residual.kurtosis}
    found |= {quoted(exam.estimates.design.regressors[index].name): m.kurtosis for index, m in columns.items()}
    worst = max(found, key=found.__getitem__)
    evidence = f"The highest kurtosis is {found[worst]:.3g}, for {worst}. A normal variable has 3."
    result = partial(outcome, "heavy_tails", evidence=evidence, statistic=found[worst], size=found[worst])
    if not found[worst] > HEAVY_KURTOSIS:
        return result("fine", "No sign of very heavy tails.", gist="no very heavy tails")
    # A variance is estimated with a relative variance of (kurtosis − 1) / n.
    slack = float(np.sqrt((found[worst] - 1) / exam.estimates.n))
    meaning = f"The variance of {worst} is known to about {slack:.0%} at best, and standard errors rest on it."
    logged = exam.in_logs() if worst == "the residuals" else None
    plot = exam.calls.method("plot", "kind", "influence" if exam.estimates.least_squares else "residuals")
    advice = next_step("Look for mistakes, or take logs" if logged else "Look for mistakes in the data", plot, logged)
    return result(
        "minor",
        f"Heavy tails in {worst}.",
        gist=f"long tails (kurtosis {found[worst]:.0f})",
        meaning=meaning,
        advice=advice,
    )


def inflation(exam: Examination) -> Check:
    factors, condition = exam.inflation
    if not factors:
        return outcome("variance_inflation", "untested", "There are no regressors.")
    worst = max(factors, key=factors.__getitem__)
    evidence = (
        f"The largest factor is {factors[worst]:.3g}, for {quoted(worst)}. The condition number is {condition:.3g}."
    )
    result = partial(outcome, "variance_inflation", evidence=evidence, statistic=factors[worst], size=factors[worst])
    terms = exam.inflation_by_term
    high = [name for name, term in terms.items() if term.among_unrelated > HIGH_INFLATION]
    if not high and not exam.estimates.aliased:
        built_in = factors[worst] > HIGH_INFLATION
        meaning = (
            "Terms that are made of the same variable overlap by construction, which is harmless." if built_in else ""
        )
        return result(
            "fine", "Each regressor has variation of its own.", gist="each has some of its own", meaning=meaning
        )
    if not high:
        verdict = f"Dropped for having no variation of its own: {listed(map(quoted, exam.estimates.aliased))}."
        meaning = "What a dropped term overlaps with stands for it too."
        return result("minor", verdict, gist="a collinear term was dropped", meaning=meaning)
    meaning = "Their separate coefficients are less precise for it, as their standard errors show. That biases nothing."
    together = ", ".join(
        f"{written(name) if name.isdigit() else name} = 0" if name in factors else name for name in high[:6]
    )
    test = exam.calls.fit(test=together) if exam.calls.shell else exam.calls.method("test", "test", together)
    verdict, advice = (
        f"Little variation of its own in {listed(map(quoted, high))}.",
        next_step("Test them together", test),
    )
    return result("minor", verdict, gist="overlap; the errors allow for it", meaning=meaning, advice=advice)
