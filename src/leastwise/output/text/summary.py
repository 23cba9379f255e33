"""The pages for a fit and for its tests."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.errors import counted, listed
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS
from leastwise.inference.change_variance import Comparison
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.results import (
    F_TESTS,
    ChiSquareTest,
    Contrast,
    Instruments,
    JointTest,
    ModelComparison,
    PredictionError,
    Summary,
)
from leastwise.output.numbers import MISSING, degrees, number, p_value, percent, share, statistic
from leastwise.output.page import Grid, Lines, Page, view
from leastwise.output.sets import in_brackets, oddity, weak_iv_robust_rows

_SIDES = {"two-sided": "", "less": ", against left side < right side", "greater": ", against left side > right side"}


def p_clause(value: float) -> str:
    text = p_value(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def _ends(row: Contrast) -> list[str]:
    return [number(end, 3, row.std_error) for end in (row.conf_low, row.conf_high)]


def coefficient_grid(rows: Sequence[Contrast], show_df: bool) -> Grid:
    letter, level = "z" if any(math.isinf(row.df) for row in rows) else "t", percent(rows[0].level)
    cells = [
        [
            row.name,
            number(row.estimate, beside=row.std_error),
            f"({number(row.std_error)})",
            statistic(row.statistic),
            *([degrees(row.df)] if show_df else []),
            p_value(row.p_value),
            *([oddity(row), ""] if oddity(row) else _ends(row)),
        ]
        for row in rows
    ]
    header = ["", "estimate", "(std. err.)", letter, *(["df"] if show_df else []), "p", f"{level} low", "high"]
    return Grid(header, cells, f"l.(.{'r' if show_df else ''}r..")


def f_clause(test: JointTest) -> str:
    if math.isnan(test.statistic):
        return "not estimable"
    denominator = "" if math.isnan(test.df_den) else f", {degrees(test.df_den)}"
    return f"F({test.df_num}{denominator}) = {statistic(test.statistic)}, {p_clause(test.p_value)}"


def _named_f_clause(test: JointTest) -> str:
    """The same with the test's name, for several restrictions. With one, every method is the t test."""
    is_joint = test.df_num > 1 and not math.isnan(test.statistic)
    return f"{f_clause(test)} ({F_TESTS[test.method]})" if is_joint else f_clause(test)


def chi_square_clause(test: ChiSquareTest) -> str:
    if math.isnan(test.statistic):
        return "not estimable"
    return f"chi²({test.df}) = {statistic(test.statistic)}, {p_clause(test.p_value)}"


def is_weighted(summary: Summary) -> bool:
    return bool(summary.weights or summary.sampling_weights)


def title(summary: Summary) -> str:
    estimator = ESTIMATORS[summary.estimator]
    name = "Weighted least squares" if estimator is OLS and is_weighted(summary) else estimator.title
    return f"{name}: {' '.join(summary.formula.split())}"


def _facts(summary: Summary) -> Lines:
    rows = f"Rows: {summary.n:,} used"
    if summary.freq_weights:
        rows += f", counting each {summary.freq_weights} times"
    if dropped := summary.dropped_rows:
        causes = [
            f"{count:,} {'by the condition ' + str(summary.where) if c == 'where' else c}"
            for c, count in dropped.items()
        ]
        rows += f", {sum(dropped.values()):,} dropped ({', '.join(causes)})"
    facts = [title(summary), rows]
    if summary.absorbed:
        facts.append(
            "Absorbed: " + ", ".join(f"{name} ({counted(n, 'level')})" for name, n in summary.absorbed.items())
        )
    if summary.step:
        facts.append(f"Time: {summary.time}, in steps of {summary.step}")
    if summary.weights:
        facts.append(f"Weights: {summary.weights}, as precisions")
    if summary.sampling_weights:
        facts.append(f"Weights: {summary.sampling_weights}, as sampling weights")
    if summary.details:
        details = ", ".join(f"{name} {value:.7g}" for name, value in summary.details.items())
        facts.append(f"Model: {details}")
    clusters = f", {listed(f'{count:,}' for count in summary.clusters)} clusters" if summary.clusters else ""
    known = [row.df for row in summary.coefficients.values() if not math.isnan(row.df)]
    df = f"{summary.df_method} degrees of freedom"
    if summary.df_method == "normal":
        df = "large-sample normal tests"
    elif not summary.df_varies and known:
        df = f"{counted(known[0], 'degree')} of freedom ({summary.df_method})"
    return Lines([*facts, f"Variance: {summary.vcov_label}{clusters}, {df}"])


def _goodness(summary: Summary) -> Lines:
    lines = [f"Standard deviation of the errors {number(summary.sigma, 5)}"]
    if not math.isnan(summary.ss_total):
        label = "R²" if summary.centred else "Uncentred R²"
        fit = f"{label} {share(summary.r_squared)}, adjusted {share(summary.adj_r_squared)}"
        fit += f", within {share(summary.r_squared_within)}" if summary.absorbed else ""
        explained, residual, total = (
            number(s, 6) for s in (summary.ss_explained, summary.ss_residual, summary.ss_total)
        )
        lines = [
            f"{fit}, root MSE {number(summary.sigma, 5)}",
            f"Sums of squares: explained {explained}, residual {residual}, total {total}",
        ]
    if summary.f_test.df_num and summary.sigma and not summary.average:
        lines.append(f"{summary.f_test.name.capitalize()} zero: {_named_f_clause(summary.f_test)}")
    return Lines(lines)


def _set_of(row: Contrast) -> str:
    return "not estimable" if row.conf_set is None else in_brackets(row.conf_set)


def _wald_interval(row: Contrast) -> str:
    return in_brackets([row.wald]) if row.wald and not math.isnan(row.wald[0]) else MISSING


def _instrument_lines(record: Instruments, level: str = "", weak_iv_robust: Sequence[Contrast] = ()) -> Lines:
    stage = "Conditional first stage" if len(record.first_stage) > 1 else "First stage"
    lines = [f"{stage} of {name}: {_named_f_clause(test)}" for name, test in record.first_stage.items()]
    over = record.overidentification
    lines.append(f"Wu–Hausman, that OLS would do: {_named_f_clause(record.wu_hausman)}")
    verdict = chi_square_clause(over) if over.df else "no test, as there is no instrument to spare"
    lines.append(f"Over-identification ({over.name}): {verdict}")
    for row in weak_iv_robust:
        lines.append(f"{level}set for {row.name}, robust to weak instruments: {_set_of(row)}")
        lines.append(f"Its usual Wald interval, which is not: {_wald_interval(row)}")
    if weak_iv_robust:
        lines.append(
            f"The table's p and interval for {listed(row.name for row in weak_iv_robust)} are robust, and not from t"
        )
    if record.anderson_rubin is not None and not weak_iv_robust:
        lines.append(
            f"Anderson–Rubin {level}set for {next(iter(record.first_stage))}: {in_brackets(record.anderson_rubin)}"
        )
    return Lines(lines, "Instruments")


def _critical(test: Contrast | JointTest) -> str:
    if math.isnan(test.critical_value) or math.isnan(test.statistic):
        return ""
    sign = "±" if isinstance(test, Contrast) and test.alternative == "two-sided" else ""
    return f"; {percent(round(1 - test.level, 12))} critical value {sign}{statistic(test.critical_value)}"


def _test_lines(test: Contrast | JointTest) -> Lines:
    how = test.vcov if test.method == "t" else f"{test.vcov}, {F_TESTS.get(test.method, test.method)}"
    if isinstance(test, JointTest):
        return Lines([f_clause(test) + _critical(test)], f"Test of {test.name} ({how})")
    is_test = bool(re.search(r"(?<![=<>!])(?<!knots)=(?!=)", test.name))
    heading = f"{'Test' if is_test else 'Estimate'} of {test.name}{_SIDES[test.alternative]} ({how})"
    if math.isnan(test.estimate):
        return Lines(["not estimable"], heading)
    ends = " to ".join(_ends(test))
    value = f"{number(test.estimate, beside=test.std_error)} ({number(test.std_error)})"
    letter = "z" if math.isinf(test.df) else "t" if math.isnan(test.df) else f"t({degrees(test.df)})"
    side = "left minus right " if is_test else ""
    ratio, level = f"{letter} = {statistic(test.statistic)}", percent(test.level)
    if test.wald:
        robust = f"{level} set {_set_of(test)}, {p_clause(test.p_value)}"
        return Lines([side + value, robust, f"Wald's, not robust: {_wald_interval(test)}, {ratio}"], heading)
    interval = f"{side}{value}, {level} interval {MISSING if MISSING in ends else ends}"
    return Lines([interval, f"{ratio}, {p_clause(test.p_value)}{_critical(test)}"], heading)


@view.register
def summary_page(summary: Summary) -> Page:
    rows = [*summary.shown.values(), *filter(None, [summary.average])]
    parts = [_facts(summary), coefficient_grid(rows, summary.df_varies), _goodness(summary)]
    if summary.average:
        reference = f"event[{summary.base}]" if summary.base else "its cohorts' last periods before treatment"
        earlier = f"Terms before {reference if summary.base else 'treatment'}"
        lines = [f"Each term is relative to {reference}, and the average is over all treated periods."]
        trend = _named_f_clause(summary.pre_trend) if summary.pre_trend else "no test, as there are none"
        parts.insert(2, Lines([*lines, f"{earlier} zero: {trend}"]))
    if summary.groups:
        cells = [[label, f"{size:,}", number(mean, beside=rows[1].std_error)] for label, size, mean in summary.groups]
        parts.append(
            Grid(["", "rows", f"{'weighted ' if is_weighted(summary) else ''}mean of {summary.outcome}"], cells, "lr.")
        )
    if summary.instruments:
        parts.append(_instrument_lines(summary.instruments, f"{percent(summary.level)} ", weak_iv_robust_rows(summary)))
    parts += map(_test_lines, summary.tests)
    return Page(parts, [*summary.notes, *(note for test in summary.tests for note in test.notes)])  # type: ignore[arg-type]


@view.register
def _test_page(test: Contrast | JointTest) -> Page:
    return Page([_test_lines(test)], test.notes)


@view.register
def _chi_square_page(test: ChiSquareTest) -> Page:
    return Page([Lines([chi_square_clause(test)], test.name)], test.notes)


@view.register
def _instruments_page(record: Instruments) -> Page:
    return Page([_instrument_lines(record)], record.notes)


@view.register
def _margins_page(margins: Margins) -> Page:
    grid = coefficient_grid([replace(row.contrast, name=margin_name(row)) for row in margins.rows], show_df=True)
    what = "slopes" if margins.kind == "slopes" else "predictions"
    heading = f"Average {what} of {margins.outcome}{margin_keys(margins.rows[0])}"
    return Page([Lines([heading, f"Variance: {margins.variance}, with the rows taken as fixed"]), grid], margins.notes)


def margin_name(row: Margin, whole: str = "all rows") -> str:
    return ", ".join(map(str, [*filter(None, [row.term]), *row.at.values(), *row.by.values()])) or whole


def margin_keys(row: Margin) -> str:
    """What the values in its name are of."""
    return "".join(f", {word} {listed(own)}" for word, own in (("at", row.at), ("by", row.by)) if own)


@view.register
def comparison_page(comparison: Comparison) -> Page:
    cells, last = [], None
    for row in comparison.rows:
        name = f"{row.name} = {number(row.estimate, beside=row.std_error)}" if row.name != last else ""
        cells.append([name, row.vcov, number(row.std_error), degrees(row.df), p_value(row.p_value)])
        last = row.name
    return Page([Grid(["", "variance", "std. err.", "df", "p"], cells, "ll.rr")])


@view.register
def _prediction_error_page(found: PredictionError) -> Page:
    rows = (
        counted(found.n, "new row")
        if found.method == "new rows"
        else f"{counted(found.n, 'row')}, each from the others"
    )
    figures = {
        "root mean square": found.rmse,
        "mean absolute": found.mae,
        "mean": found.mean_error,
        "root mean square of the residuals": found.rmse_in_sample,
    }
    cells = [[name, number(value)] for name, value in figures.items() if not math.isnan(value)]
    return Page([Lines([f"Error in predicting {found.outcome}, on {rows}"]), Grid(["", ""], cells, "l.")], found.notes)


@view.register
def _model_comparison_page(found: ModelComparison) -> Page:
    forms: dict[str, Callable[[Any], str]] = {
        "parameters": "{:,}".format,
        "R²": share,
        "adjusted R²": share,
        "root MSE": partial(number, digits=5),
        "residual sum of squares": partial(number, digits=6),
        "AIC": "{:.2f}".format,
        "BIC": "{:.2f}".format,
        "leave-one-out root MSE": partial(number, digits=5),
    }
    pairs = zip(forms.items(), found.short[1:], found.long[1:], strict=True)
    cells = [[name, form(a), form(b)] for (name, form), a, b in pairs if not math.isnan(a)]
    models = Lines(
        [f"(1) {found.short.formula}", f"(2) {found.long.formula}", f"Rows: {found.n:,} in both"], hang="    "
    )
    tests = [_test_lines(found.test)] if found.test else []
    return Page([models, Grid(["", "(1)", "(2)"], cells, "lrr"), *tests], found.notes)
