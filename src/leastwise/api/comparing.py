"""The verbs that set fits side by side."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from leastwise.api.fit.answers import Data
from leastwise.api.fit.fit import Fit, keywords
from leastwise.api.fitting import many, ols
from leastwise.errors import LeastwiseError
from leastwise.execution.threads import serial_blas
from leastwise.model.model import Model
from leastwise.model.results import ModelComparison
from leastwise.options import (
    FITTING,
    Names,
    checked,
    given,
)
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.diagnostics.findings import Omitted
    from leastwise.output.labels import LabelOption
    from leastwise.output.tables.figures import Entry
    from leastwise.output.tables.regression_table import RegressionTable, Spans

Fits = Fit | Sequence[Fit] | Mapping[str, Fit]
_NO_OPTIONS = "Options belong with two formulas and their data. Fits have theirs already."


def _models(fits: Any, verb: str) -> list[Model] | dict[str, Model]:
    """The models behind one fit, a list of them, or a mapping from headings to them."""
    many = fits.values() if isinstance(fits, Mapping) else fits if isinstance(fits, list | tuple) else [fits]
    if not many or not all(isinstance(fit, Fit) for fit in many):
        raise LeastwiseError(f"{verb} takes fitted models, such as those from ols or load.")
    models = [fit.model for fit in many]
    return dict(zip(fits, models, strict=True)) if isinstance(fits, Mapping) else models


@checked
def compare(
    short: Fit | str,
    long: Fit | str,
    data: Data | None = None,
    *,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float | None = None,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> ModelComparison:
    """Set two `ols` fits side by side, with AIC and BIC, and test what the longer adds under its own variance.

    Parameters
    ----------
    short, long
        Two fits of the same rows, or two formulas.
    data
        For formulas, which are fitted on the rows that both can use, and take the options of `ols`.

    Examples
    --------
    >>> import leastwise as lw
    >>> found = lw.compare("testscr ~ str", "testscr ~ str + elpct + expnstu", lw.example("caschool"))
    >>> found.test.df_num, found.long.aic < found.short.aic
    (2, True)
    """
    options = given(locals(), FITTING)
    from leastwise.inference.compare_models import compare

    pair: list[Any] = [short, long]
    if data is not None:
        both = many(pair, data, same_sample=True, **options)
        if both.failed or len(both) < 2:
            raise LeastwiseError(next(iter(both.failed.values()), "The two formulas are the same."))
        pair = list(both.values())
    elif options:
        raise LeastwiseError(_NO_OPTIONS)
    _models(pair, "Without data, compare")
    with serial_blas():
        return compare(*(fit.model.verified() for fit in pair))


@checked
def omitted(
    short: Fit | str,
    long: Fit | str,
    data: Data | None = None,
    *,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float | None = None,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Omitted:
    """Split the change in each coefficient among the regressors that a longer model adds.

    Parameters
    ----------
    short, long
        Two fits, or two formulas.
    data
        For formulas, which also take the options of `ols`.

    Examples
    --------
    >>> import leastwise as lw
    >>> found = lw.omitted("testscr ~ str", "testscr ~ str + elpct", lw.example("caschool"))
    >>> round(found.terms["str"].change, 2)
    -1.18
    """
    options = given(locals(), FITTING)
    from leastwise.diagnostics.statistics.omitted import omitted

    if data is None and options:
        raise LeastwiseError(_NO_OPTIONS)
    pair: list[Any] = [short, long]
    fits = pair if data is None else [ols(formula, data, **options) for formula in pair]
    _models(fits, "Without data, omitted")
    return omitted(*(fit.model.estimates for fit in fits))


@checked
def table(
    fits: Fits,
    *,
    headings: Names = None,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    stats: Names | Mapping[str, str] = None,
    rows: Mapping[str, Entry | Collection[Entry]] | None = None,
    spans: Spans | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    below: str = "std_error",
    level: float | None = None,
    title: str | None = None,
    notes: Names = None,
) -> RegressionTable:
    """Set models side by side, to print or to save as text, Markdown, HTML, LaTeX, Word or CSV.

    Parameters
    ----------
    fits
        A list of fits, or a mapping from headings to fits.
    headings
        One for each model.
    keep, drop, order
        The terms to show, to leave out, and to put first. A factor's name stands for its dummies.
    labels
        New names for columns and terms. A column's reaches its powers, logs, lags and interactions. True takes the
        variable labels of a Stata or SPSS file, and ``[True, {...}]`` changes some of those.
    stats
        The rows under the estimates, in order: n, clusters, r_squared, adj_r_squared, r_squared_within, first_stage,
        pre_trend, mean_outcome, sigma, aic or bic. A mapping also renames them.
    rows
        Your own, as in ``{"Controls": ["no", "yes"]}``. A cell is a text, a number, a test's result or None.
    spans
        Headings over several columns, from the left, each with its number of columns: ``{"OLS": 2, "IV": 1}``.
    digits
        Decimal places.
    stars
        True marks p below 0.1, 0.05 and 0.01; or give the p-values.
    below, level
        Under each estimate: "std_error", "statistic", "p_value", or "interval" at this level.
    title, notes
        Above and below the table.

    Examples
    --------
    >>> import leastwise as lw
    >>> fits = [lw.ols(formula, lw.example("caschool")) for formula in ("testscr ~ str", "testscr ~ str + elpct")]
    >>> lw.table(fits, stars=True).save("table.tex")
    """
    options = keywords(locals(), "fits")
    from leastwise.output.tables.regression_table import table

    return table(_models(fits, "table"), **options)


@checked
def plot_coefficients(
    fits: Fits,
    *,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    level: float | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Axes | None = None,
    path: PathLike | None = None,
) -> Figure:
    """Draw the coefficients of several models with their intervals. The options are as in `table` and `Fit.plot`.

    Examples
    --------
    >>> import leastwise as lw
    >>> fit = lw.ols("testscr ~ str + elpct", lw.example("caschool"))
    >>> figure = lw.plot_coefficients({"robust": fit, "classical": fit.with_vcov("classical")}, path="terms.png")
    """
    options = keywords(locals(), "fits")
    from leastwise.output.plots.plotting import plot_coefficients

    return plot_coefficients(_models(fits, "plot_coefficients"), **options)
