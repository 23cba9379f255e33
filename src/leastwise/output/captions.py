"""The phrases that say what a fit is, what its variance allows for and what its tests found, wherever it is shown."""

import math
from collections.abc import Iterable, Sequence

from leastwise.errors import listed
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.results import JointTest, Summary
from leastwise.output.markup import joined
from leastwise.output.numbers import degrees, p_clause, statistic
from leastwise.variance.leverage.variances import CORRECTED
from leastwise.variance.registry import variance_of_fit


def is_weighted(summary: Summary) -> bool:
    """Return whether the user gave precision or sampling weights. Frequency weights only stand for more rows."""
    return bool(summary.weights or summary.sampling_weights)


def estimator_title(summary: Summary) -> str:
    """Return the estimator's name in full."""
    estimator = ESTIMATORS[summary.estimator]
    if summary.likelihood and summary.likelihood.conditional:
        return "Conditional logit"
    if summary.parameters.get("pooled"):
        return "Two-way event study"
    return "Weighted least squares" if estimator is OLS and is_weighted(summary) else estimator.title


def estimator_abbreviation(summary: Summary) -> str:
    """Return the estimator's name in short."""
    is_conditional = summary.likelihood and summary.likelihood.conditional
    if summary.parameters.get("pooled"):
        return "Two-way"
    return estimator_title(summary) if is_conditional else ESTIMATORS[summary.estimator].abbreviation


def on_index_scale(summary: Summary, outcome: str) -> str:
    """Return the name of what the terms add up to: the outcome, or such as "log odds of works" under a link."""
    link = ESTIMATORS[summary.estimator].link
    return outcome if link.is_identity else f"{link.scale} of {outcome}"


def one_line(formula: str) -> str:
    """Return a formula with single spaces, and no line breaks."""
    return " ".join(formula.split())


def fit_title(summary: Summary) -> str:
    """Return the estimator's name and the formula."""
    return f"{estimator_title(summary)}: {one_line(summary.formula)}"


def fit_name(summary: Summary) -> str:
    """Return the formula and any condition on the rows, which tell a fit from others in one picture."""
    return f"{summary.formula}, where {summary.where}" if summary.where else summary.formula


def clusters_clause(summary: Summary) -> str:
    """Return such as ", 20 and 8 clusters", or nothing if the variance is not clustered."""
    if not summary.clusters:
        return ""
    return f", {listed(f'{count:,}' for count in summary.clusters)} clusters"


def _df_text(summary: Summary) -> str:
    """Return the degrees of freedom as a count, or as the name of the rule where each term has its own."""
    known = [row.df for row in summary.coefficients.values() if math.isfinite(row.df)]
    return f"{known[0]:,.0f}" if known and not summary.df_varies else summary.df_method


def variance_clause(summary: Summary) -> str:
    """Return such as "CR1 variance, 20 clusters, 19 df", for a picture's or an equation's small print."""
    name = summary.vcov[0].upper() + summary.vcov[1:]
    df = "normal tests" if summary.df_method == "normal" else f"{_df_text(summary)} df"
    weights = ", sampling weights" if summary.sampling_weights else ""
    return f"{name} variance{clusters_clause(summary)}, {df}{weights}"


def variance_kind(summary: Summary) -> str:
    """Return one word for the variance: "clustered", "robust", or else its name."""
    if summary.clusters:
        return "clustered"
    variance = variance_of_fit(summary.vcov)
    return "robust" if variance.robust and not variance.serial else variance.name


def variance_in_words(summary: Summary, clusters: Sequence[str], among: Iterable[Summary], with_counts: bool) -> str:
    """Return what follows "standard errors are" in a table's note.

    `clusters` are the labels of the cluster columns. A number of degrees of freedom is given only if it holds `among`
    all the table's fits that use the same rule.
    """
    variance = variance_of_fit(summary.vcov)
    name = summary.vcov
    if variance.serial or variance is CORRECTED:  # Its label holds its settings, in parentheses that would nest here.
        name = summary.vcov_label.replace(" (", ": ", 1).removesuffix(")")
    if with_counts:
        name += clusters_clause(summary)

    if summary.clusters:
        what = joined(["clustered by ", joined(clusters, " and "), f" ({name})"])
    elif variance.serial:
        across = " and across units" if variance.repeats else ""
        what = f"robust to correlation over time{across} ({name})"
    elif variance.robust:
        what = f"robust to heteroskedasticity ({name})"
    else:
        what = "classical, which assumes equal variances"

    if summary.df_method == "normal":
        return joined([what, ", with normal tests"])
    all_df = {_df_text(other) for other in among if other.df_method == summary.df_method}
    df = _df_text(summary) if len(all_df) == 1 else summary.df_method
    return joined([what, f", with {df.replace(' - ', ' − ')} degrees of freedom"])


def assumed_numbers(summary: Summary) -> str:
    """Return the numbers that the estimator was given, such as "reliability of x 0.9"."""
    numbers: dict[str, float] = {}
    for name, value in summary.parameters.items():
        if isinstance(value, dict):
            numbers |= {f"{name} of {term}": number for term, number in value.items()}
        elif isinstance(value, float):
            numbers[name] = value
    return ", ".join(f"{name} {value:.7g}" for name, value in numbers.items())


def f_clause(test: JointTest) -> str:
    """Return such as "F(2, 417) = 5.43, p = 0.0047"."""
    if math.isnan(test.statistic):
        return "not estimable"
    denominator = "" if math.isnan(test.df_den) else f", {degrees(test.df_den)}"
    return f"F({test.df_num}{denominator}) = {statistic(test.statistic)}, {p_clause(test.p_value)}"


def margins_title(margins: Margins) -> str:
    """Return such as "Average slopes of wage, by gender", which says what the values in the rows' names are of."""
    quantity = "slopes" if margins.kind == "slopes" else "predictions"
    title = f"Average {quantity} of {margins.outcome}"
    first = margins.rows[0]
    if first.at:
        title += f", at {listed(first.at)}"
    if first.by:
        title += f", by {listed(first.by)}"
    return title


def margin_name(row: Margin, whole: str = "all rows") -> str:
    """Return a slope's or a mean's term and its values of `at` and `by`, or `whole` if it has none."""
    term = [row.term] if row.term else []
    return ", ".join(map(str, [*term, *row.at.values(), *row.by.values()])) or whole
