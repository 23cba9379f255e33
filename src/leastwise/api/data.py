"""The verbs for the data alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import polars as pl

from leastwise import sources
from leastwise.api.fitting import fit_settings
from leastwise.api.inputs import Data, resolve_input
from leastwise.design.inputs.combined_keys import key_parts
from leastwise.errors import LeastwiseError, whole_number
from leastwise.execution.progress import progress
from leastwise.execution.threads import serial_blas
from leastwise.model.results import captions
from leastwise.options import (
    READING,
    FitOptions,
    Names,
    ReadOptions,
    checked,
    checked_with,
    column_name,
    column_names,
    distinct_column_names,
    given,
    reading_of,
)
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.output.labels import LabelOption
    from leastwise.output.tables.descriptive_table import DescriptiveTable
    from leastwise.output.text.correlations import Correlations
    from leastwise.output.text.data_summary import DataSummary

_MOST_BINS = 1000  # more would be narrower than a pixel


@checked
def read(
    data: Data,
    *,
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
) -> pl.DataFrame:
    """Read data as a fit would, into a Polars table. An option that is not given is worked out from the data.

    Parameters
    ----------
    sep
        The separator in a text file: one character, "tab" or "space".
    decimal
        The decimal mark, "." or ",".
    encoding
        Of a text file.
    sheet
        A sheet's name, or its position from 1.
    skip
        How many lines stand above the header.
    na
        More markers for missing values, such as -999.
    date_format
        A pattern such as ``"%d/%m/%Y"``.
    level_case
        "keep" or "fold" the levels that differ only in letter case.
    totals
        "skip" or "keep" the rows that may be totals or means.
    scheduler
        A Dask client or its address, whose workers read the files.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.read("example:anscombe").height
    11
    """
    source = resolve_input(data, locals())
    return sources.read(source.data, **given(source.options, READING))


@checked_with(ReadOptions)
def describe(data: Data, *, by: str | None = None, **options: Unpack[ReadOptions]) -> DataSummary:
    """Show how each column is read, with its missing count, mean, spread and quartiles, or levels.

    Parameters
    ----------
    by
        A column whose groups are set side by side. The other options are those of `read`.

    Examples
    --------
    >>> import leastwise as lw
    >>> "testscr" in str(lw.describe(lw.example("caschool")))
    True
    """
    from leastwise.descriptive.description import describe
    from leastwise.output.text.data_summary import DataSummary

    source = resolve_input(data, options)
    with progress("Reading") as report:
        description = describe(source.data, by=by, progress=report, **given(source.options, READING))
        return DataSummary.of(description)


@checked_with(FitOptions)
def descriptives(
    data: Data,
    columns: Names = None,
    *,
    by: str | None = None,
    strata: Names = None,
    labels: LabelOption = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    below: str = "std_error",
    title: str | None = None,
    label: str | None = None,
    notes: Names = None,
    **options: Unpack[FitOptions],
) -> DescriptiveTable:
    """Make a table of means and spreads, or by group a balance table, in the formats of `table`.

    Parameters
    ----------
    columns
        Names, or calls such as ``log(x)`` and ``C(g)``. A factor gives each level's share. Unless given, every column
        of numbers.
    by
        A column of groups. Each gets its difference from the first, with a standard error. The table ends with one
        joint test of all its rows.
    strata
        The columns within whose groups the treatment was assigned. The groups are then compared within those.
    labels, digits, stars, below, title, label, notes
        As in `table`. The other options are those of `ols`, and choose the rows, their weights and the variance.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.descriptives(lw.example("cps1985"), ["wage", "education", "sector"], by="union").save("balance.tex")
    """
    from leastwise.descriptive.descriptives import describe_groups
    from leastwise.output.side_by_side import texts
    from leastwise.output.tables.descriptive_table import descriptive_table
    from leastwise.output.tables.number_style import NumberStyle

    source = resolve_input(data, options)
    sampling, vcov, level, origin = fit_settings("ols", source)
    style = NumberStyle.of(digits, stars, below)
    group_column = None if by is None else column_name("by", by)
    within = [part for name in distinct_column_names("strata", strata) for part in key_parts(name) or [name]]
    with serial_blas():
        groups = describe_groups(
            source.data, texts("columns", columns), group_column, within, sampling, vcov, level, origin
        )
    return descriptive_table(groups, style, labels, title, label, notes)


@checked_with(ReadOptions)
def correlations(
    data: Data, columns: Names = None, *, where: str | None = None, **options: Unpack[ReadOptions]
) -> Correlations:
    """Find the correlation of each pair of columns, from the rows that have both.

    Parameters
    ----------
    columns
        Every column of numbers, unless given. `where` is as in `ols`, and the other options are those of `read`.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.correlations(lw.example("caschool"), ["testscr", "str", "elpct"]).values.shape
    (3, 3)
    """
    from leastwise.descriptive.correlations import correlations
    from leastwise.output.text.correlations import Correlations

    source = resolve_input(data, options)
    reading = reading_of(source.options)
    names = () if columns is None else column_names("columns", columns)
    with serial_blas():
        return Correlations(*correlations(source.data, names, where, reading))


@checked_with(ReadOptions)
def scatter(
    data: Data,
    x: str,
    y: str,
    *,
    by: str | None = None,
    where: str | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Axes | None = None,
    path: PathLike | None = None,
    **options: Unpack[ReadOptions],
) -> Figure:
    """Draw one column against another, with no model. Past 5,000 rows it shows their density.

    Parameters
    ----------
    x, y
        Columns, or calls such as "log(wage)". `x` may hold levels.
    by
        A column whose groups each get a colour. `where` is as in `ols`, and the others as in `Fit.plot` and `read`.

    Examples
    --------
    >>> import leastwise as lw
    >>> figure = lw.scatter(lw.example("cps1985"), "education", "log(wage)", by="gender", path="wages.png")
    """
    from leastwise.descriptive.exploration import read_plotted_columns
    from leastwise.output.plots.data_plots import plot_scatter

    source = resolve_input(data, options)
    reading = reading_of(source.options)
    names = [column_name("x", x), column_name("y", y)]
    group_column = column_name("by", by) if by else None
    plotted = read_plotted_columns(source.data, names, group_column, where, reading)
    return plot_scatter(plotted, captions(title, xlabel, ylabel), ax, path)


@checked_with(ReadOptions)
def histogram(
    data: Data,
    column: str,
    *,
    bins: int | None = None,
    by: str | None = None,
    where: str | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Axes | None = None,
    path: PathLike | None = None,
    **options: Unpack[ReadOptions],
) -> Figure:
    """Draw how a column's values are spread, or how many rows each of its levels has.

    Parameters
    ----------
    bins
        How many. Unless given, they have a round width that suits the rows. The others are as in `scatter`.

    Examples
    --------
    >>> import leastwise as lw
    >>> figure = lw.histogram(lw.example("cps1985"), "wage", by="gender", path="wages.png")
    """
    from leastwise.descriptive.exploration import read_plotted_columns
    from leastwise.output.plots.data_plots import plot_histogram

    source = resolve_input(data, options)
    reading = reading_of(source.options)
    bin_count = None if bins is None else whole_number("bins", bins, 1, _MOST_BINS)
    names = [column_name("column", column)]
    group_column = column_name("by", by) if by else None
    plotted = read_plotted_columns(source.data, names, group_column, where, reading)
    return plot_histogram(plotted, bin_count, captions(title, xlabel, ylabel), ax, path)


@checked_with(ReadOptions)
def line_plot(
    data: Data,
    time: str,
    columns: str | Sequence[str],
    *,
    by: str | None = None,
    where: str | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Axes | None = None,
    path: PathLike | None = None,
    **options: Unpack[ReadOptions],
) -> Figure:
    """Draw columns as lines over time. Where several rows share a time, the line goes through their mean.

    Parameters
    ----------
    time
        A column of numbers, dates, or periods such as 1990q1. The rows may be in any order.
    columns
        One or several columns, or calls such as "log(gdp)" and "diff(log(gdp))".
    by
        A column whose groups each get a line, such as a panel's units. The others are as in `scatter`.

    Examples
    --------
    >>> import leastwise as lw
    >>> figure = lw.line_plot(lw.example("grunfeld"), "year", "log(invest)", by="firm", path="firms.png")
    """
    from leastwise.descriptive.paths import read_paths
    from leastwise.output.plots.data_plots import plot_paths

    source = resolve_input(data, options)
    reading = reading_of(source.options)
    time_column = column_name("time", time)
    names = distinct_column_names("columns", columns)
    if not names:
        raise LeastwiseError("Name at least one column to draw over time.")
    group_column = column_name("by", by) if by else None
    try:
        paths = read_paths(source.data, time_column, names, group_column, where, reading)
    except LeastwiseError as error:
        # Lags advise the option by which a fit names its units, and here that option is `by`.
        error.args = (str(error).replace("with panel=.", "with by=."),)
        raise
    return plot_paths(paths, time_column, group_column, captions(title, xlabel, ylabel), ax, path)
