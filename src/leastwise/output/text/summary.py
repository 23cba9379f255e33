"""The page for a fit: what was fitted, the coefficients, and what follows them."""

import math
from collections.abc import Iterator, Sequence

from leastwise.design.design import INTERCEPT
from leastwise.design.dropped_rows import dropped_clause
from leastwise.errors import counted
from leastwise.model.results import Contrast, LikelihoodSummary, Summary
from leastwise.output.captions import clusters_clause, fit_title, is_weighted
from leastwise.output.fit_statistics import has_overall_test, has_sigma, has_sums_of_squares
from leastwise.output.numbers import degrees, number, p_value, percent, share, statistic
from leastwise.output.page import Grid, Lines, Page, view
from leastwise.output.sets import irregularity, weak_iv_robust_rows
from leastwise.output.studies import (
    anticipation_of,
    anticipation_phrase,
    band_sentence,
    controls_phrase,
    is_against_not_yet,
    reference_phrase,
    tested_phrase,
)
from leastwise.output.text.hypotheses import hypothesis_lines, instrument_lines, interval_ends, named_f_clause


def coefficient_grid(rows: Sequence[Contrast], show_df: bool, parentheses: bool = True) -> Grid:
    """Return estimates with their standard errors, tests and intervals. A set that is no interval gets a word."""

    def enclose(text: str) -> str:
        return f"({text})" if parentheses else text

    letter = "z" if any(math.isinf(row.df) for row in rows) else "t"
    header = ["", "estimate", enclose("std. err."), letter]
    align = "l.(."
    if show_df:
        header.append("df")
        align += "r"
    header += ["p", f"{percent(rows[0].level)} low", "high"]
    align += "r.."

    lines = []
    for row in rows:
        estimate = number(row.estimate, beside=row.std_error)
        cells = [row.name, estimate, enclose(number(row.std_error)), statistic(row.statistic)]
        if show_df:
            cells.append(degrees(row.df))
        cells.append(p_value(row.p_value))
        word = irregularity(row)
        cells += [word, ""] if word else interval_ends(row)
        lines.append(cells)
    return Grid(header, lines, align)


def shown_rows(summary: Summary) -> list[Contrast]:
    """Return the coefficients that are printed, followed by an event study's average."""
    rows = list(summary.shown.values())
    if summary.average:
        rows.append(summary.average)
    return rows


def _rows_fact(summary: Summary) -> str:
    """Return the line that counts the rows used, and those dropped for each cause."""
    fact = f"Rows: {summary.n:,} used"
    if summary.freq_weights:
        fact += f", counting each {summary.freq_weights} times"
    if summary.dropped_rows:
        fact += f", {dropped_clause(summary.dropped_rows, summary.where)}"
    return fact


def _df_clause(summary: Summary) -> str:
    """Return the words for the degrees of freedom, with their number if all terms share it."""
    if summary.df_method == "normal":
        return "large-sample normal tests"
    known = [row.df for row in summary.coefficients.values() if not math.isnan(row.df)]
    if known and not summary.df_varies:
        return f"{counted(known[0], 'degree')} of freedom ({summary.df_method})"
    return f"{summary.df_method} degrees of freedom"


def facts(summary: Summary) -> Iterator[str]:
    """Yield the lines under the title: the rows, the effects, the weights and the variance."""
    yield _rows_fact(summary)
    if summary.absorbed:
        effects = (f"{name} ({counted(levels, 'level')})" for name, levels in summary.absorbed.items())
        yield f"Absorbed: {', '.join(effects)}"
    if summary.step:
        yield f"Time: {summary.time}, in steps of {summary.step}"
    if summary.average:
        yield f"Controls: {controls_phrase(summary)}"
    if summary.weights:
        yield f"Weights: {summary.weights}, as precisions"
    if summary.sampling_weights:
        yield f"Weights: {summary.sampling_weights}, as sampling weights"
    for name in ("offset", "exposure"):
        if name in summary.parameters:
            yield f"{name.capitalize()}: {summary.parameters[name]}"
    if summary.details:
        details = (f"{name} {value:.7g}" for name, value in summary.details.items())
        yield f"Model: {', '.join(details)}"
    yield f"Variance: {summary.vcov_label}{clusters_clause(summary)}, {_df_clause(summary)}"


def _event_lines(summary: Summary) -> Iterator[str]:
    """Yield what an event study's terms are relative to, the test of those before treatment, and the band."""
    yield f"Each term is relative to {reference_phrase(summary)}, and the average is over all treated periods."
    if anticipation_of(summary):
        yield f"Neither it nor the test takes in the {anticipation_phrase(summary)} of anticipation."
    test = named_f_clause(summary.pre_trend) if summary.pre_trend else "no test, as there are none"
    which = "In the unrestricted fit, terms" if is_against_not_yet(summary) else "Terms"
    yield f"{which} {tested_phrase(summary)} zero: {test}"
    if band := band_sentence(summary):
        yield band


def _likelihood_lines(likelihood: LikelihoodSummary) -> Iterator[str]:
    yield (
        f"Pseudo R² {share(likelihood.pseudo_r_squared)}, deviance {number(likelihood.deviance, 6)}, "
        f"dispersion {number(likelihood.dispersion, 3)}"
    )
    if not math.isnan(likelihood.log_likelihood):
        name = "Conditional log likelihood" if likelihood.conditional else "Log likelihood"
        null = number(likelihood.log_likelihood_null, 6)
        yield f"{name} {number(likelihood.log_likelihood, 6)}, and {null} with no regressors"


def ratio_grid(summary: Summary) -> Grid | None:
    """Return the odds or rate ratios of the slopes, if the fit has any."""
    ratios = summary.likelihood.ratios if summary.likelihood else {}
    cells = [[term, *map(number, ratio)] for term, ratio in ratios.items() if term != INTERCEPT]
    name = "rate ratio" if summary.estimator == "poisson" else "odds ratio"
    return Grid(["", name, f"{percent(summary.level)} low", "high"], cells, "l...") if cells else None


def _goodness_of_fit(summary: Summary) -> Iterator[str]:
    """Yield the lines for those measures of fit that apply, and for the overall test."""
    sigma = number(summary.sigma, 5)
    if has_sums_of_squares(summary):
        label = "R²" if summary.centred else "Uncentred R²"
        measures = f"{label} {share(summary.r_squared)}, adjusted {share(summary.adj_r_squared)}"
        if summary.absorbed:
            measures += f", within {share(summary.r_squared_within)}"
        if has_sigma(summary):
            measures += f", root MSE {sigma}"
        yield measures
        yield (
            f"Sums of squares: explained {number(summary.ss_explained, 6)}, "
            f"residual {number(summary.ss_residual, 6)}, total {number(summary.ss_total, 6)}"
        )
    elif summary.likelihood:
        yield from _likelihood_lines(summary.likelihood)
    elif has_sigma(summary):
        yield f"Standard deviation of the errors {sigma}"
    if has_overall_test(summary):
        yield f"{summary.f_test.name.capitalize()} zero: {named_f_clause(summary.f_test)}"


def _group_means_grid(summary: Summary) -> Grid:
    """Return the two groups' means, after a regression on one dummy."""
    _, difference, *_ = shown_rows(summary)
    cells = [[label, f"{rows:,}", number(mean, beside=difference.std_error)] for label, rows, mean in summary.groups]
    weighted = "weighted " if is_weighted(summary) else ""
    return Grid(["", "rows", f"{weighted}mean of {summary.outcome}"], cells, "lr.")


def parts_after_coefficients(summary: Summary) -> Iterator[Grid | Lines]:
    """Yield the measures of fit, and all else that applies to this fit."""
    if summary.average:
        yield Lines(list(_event_lines(summary)))
    if ratios := ratio_grid(summary):
        yield ratios
    goodness = list(_goodness_of_fit(summary))
    if goodness:
        yield Lines(goodness)
    if summary.groups:
        yield _group_means_grid(summary)
    if summary.instruments:
        yield instrument_lines(summary.instruments, summary.level, weak_iv_robust_rows(summary))
    yield from map(hypothesis_lines, summary.tests)


@view.register
def summary_page(summary: Summary) -> Page:
    """Return the page that a fit prints as, with the notes of any tests that were asked for."""
    parts = [
        Lines([fit_title(summary), *facts(summary)]),
        coefficient_grid(shown_rows(summary), summary.df_varies),
        *parts_after_coefficients(summary),
    ]
    test_notes = [note for test in summary.tests for note in test.notes]
    return Page(parts, [*summary.notes, *test_notes])
