"""A fit's variance and its degrees of freedom in few words, for wherever an interval or a standard error is shown."""

import math
from collections.abc import Iterable, Sequence

from leastwise.errors import listed
from leastwise.model.results import Summary
from leastwise.output.markup import joined
from leastwise.variance.leverage.variances import CORRECTED
from leastwise.variance.registry import VARIANCES


def freedom(summary: Summary) -> str:
    """A count, or the name of the rule where each term has its own."""
    known = [row.df for row in summary.coefficients.values() if math.isfinite(row.df)]
    return f"{known[0]:,.0f}" if known and not summary.df_varies else summary.df_method


def variance_clause(summary: Summary) -> str:
    clusters = f", {listed(f'{count:,}' for count in summary.clusters)} clusters" if summary.clusters else ""
    df = "normal tests" if summary.df_method == "normal" else f"{freedom(summary)} df"
    weights = ", sampling weights" if summary.sampling_weights else ""
    return f"{summary.vcov[0].upper()}{summary.vcov[1:]} variance{clusters}, {df}{weights}"


def variance_kind(summary: Summary) -> str:
    variance = VARIANCES[summary.vcov]
    return "clustered" if summary.clusters else "robust" if variance.robust and not variance.serial else variance.name


def variance_in_words(summary: Summary, clusters: Sequence[str], among: Iterable[Summary], counted: bool) -> str:
    """What follows "standard errors are". A number of degrees of freedom is given if it holds `among` all fits."""
    variance, name = VARIANCES[summary.vcov], summary.vcov
    if variance.serial or variance is CORRECTED:  # Its label holds its settings.
        name = summary.vcov_label.replace(" (", ": ", 1).removesuffix(")")
    if counted and summary.clusters:
        name += f", {listed(f'{count:,}' for count in summary.clusters)} clusters"
    if summary.clusters:
        what = joined(["clustered by ", joined(clusters, " and "), f" ({name})"])
    elif variance.serial:
        what = f"robust to correlation over time{' and across units' if variance.repeats else ''} ({name})"
    else:
        what = (
            f"robust to heteroskedasticity ({name})" if variance.robust else "classical, which assumes equal variances"
        )
    alike = {freedom(other) for other in among if other.df_method == summary.df_method}
    df = (freedom(summary) if len(alike) == 1 else summary.df_method).replace(" - ", " − ")
    return joined([what, ", with normal tests" if summary.df_method == "normal" else f", with {df} degrees of freedom"])


def assumed(summary: Summary) -> str:
    """The numbers that the estimator was given."""
    numbers: dict[str, float] = {}
    for name, value in summary.parameters.items():
        if isinstance(value, dict):
            numbers |= {f"{name} of {term}": number for term, number in value.items()}
        elif isinstance(value, float):
            numbers[name] = value
    return ", ".join(f"{name} {value:.7g}" for name, value in numbers.items())
