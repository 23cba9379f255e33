"""The verb that makes a table of models, in one panel or several."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, TypeAlias

from leastwise.api.fit.fit import Fit
from leastwise.api.inputs import passed_on
from leastwise.errors import LeastwiseError, choice, listed
from leastwise.model.margin_records import Estimate, Margins
from leastwise.model.results import Contrast
from leastwise.options import TABLE_CONTENTS, Names, checked

if TYPE_CHECKING:
    from leastwise.output.labels import LabelOption
    from leastwise.output.tables.columns import TableColumn
    from leastwise.output.tables.number_style import Entry
    from leastwise.output.tables.options import Spans
    from leastwise.output.tables.panels import StackedTable
    from leastwise.output.tables.regression_table import RegressionTable

Shown: TypeAlias = Fit | Margins | Contrast | None  # in one column; None leaves it empty in a panel
Columns: TypeAlias = Shown | Sequence[Shown] | Mapping[str, Shown]


def _of_instrumented(stage: Callable[[Fit], Fit]) -> Callable[[Fit], Shown]:
    """Return the function that gives a stage of a fit, or None for a fit that has no instruments."""
    return lambda fit: stage(fit) if fit.model.estimates.design.formula.instrumented else None


# For each value of `show`, its panel's title and what it takes from a fit.
_SHOWN: Mapping[str, tuple[str, Callable[[Fit], Shown]]] = {
    "coefficients": ("estimates", lambda fit: fit),
    "slopes": ("average slopes", Fit.slopes),
    "means": ("average predictions", Fit.means),
    "first_stage": ("first stage", _of_instrumented(Fit.first_stage)),
    "reduced_form": ("reduced form", _of_instrumented(Fit.reduced_form)),
}
# The options that need the models, and so cannot be applied to a table that is already made.
_OF_EACH_PANEL = ("keep", "drop", "order", "labels", "stats", "rows", "level", "transpose", "adjust", "show", "panels")
_OF_THE_WHOLE = ("headings", "spans", "title", "label", "notes")


def _by_heading(columns: object) -> dict[str, Any]:
    """Return what is in each column under its heading, which is its number unless it came with one."""
    if isinstance(columns, Mapping):
        return dict(columns)
    candidates = columns if isinstance(columns, list | tuple) else [columns]
    return {f"({number})": candidate for number, candidate in enumerate(candidates, start=1)}


def _table_columns(columns: Mapping[str, Any]) -> dict[str, TableColumn | None]:
    """Return the columns as the table takes them, and refuse anything that is no fit or result of one."""
    from leastwise.output.tables.columns import TableColumn

    is_known = [shown is None or isinstance(shown, Fit | Margins | Estimate) for shown in columns.values()]
    if not all(is_known) or all(shown is None for shown in columns.values()):
        raise LeastwiseError(
            "table takes fitted models, such as those from ols or load, or the results of their slopes, means and "
            "estimate."
        )

    def column_of(shown: Any) -> TableColumn | None:
        if isinstance(shown, Fit):
            return TableColumn(shown.model)
        return None if shown is None else TableColumn.of_result(shown)

    return {heading: column_of(shown) for heading, shown in columns.items()}


def _split_into_panels(columns: Mapping[str, Any], panels: object) -> dict[str, dict[str, Any]]:
    """Return the models in turn, so many to each panel. They are numbered afresh in each."""
    from leastwise.output.tables.options import checked_sizes

    sizes = checked_sizes("panels", panels)
    if sum(size for _, size in sizes) != len(columns) or len(dict(sizes)) < len(sizes):
        raise LeastwiseError(
            f"panels must share out all {len(columns)} models, with a title of its own for each panel.", option="panels"
        )
    remaining = list(columns.values())
    split = {}
    for title, size in sizes:
        split[title] = _by_heading(remaining[:size])
        del remaining[:size]
    return split


def _own_headings(fits: object) -> dict[str, list[str]]:
    """Return a row with the headings that the models came with, since panels number them afresh. Numbers need none."""
    own = list(_by_heading(fits))
    return {} if own == list(_by_heading(own)) else {"Model": own}


def _showing(columns: Mapping[str, Any], show: str) -> dict[str, Any]:
    """Return the columns with what `show` names in place of each fit."""
    title, take = _SHOWN[show]
    taken = {heading: take(shown) if isinstance(shown, Fit) else shown for heading, shown in columns.items()}
    if all(shown is None for shown in taken.values()):
        raise LeastwiseError(f"Only a fit by iv has a {title}, and there is none here.", option="show")
    return taken


def _panels_of(fits: object, panels: object, show: Names) -> dict[str, dict[str, Any]]:
    """Return each panel's columns by its title, which is empty if the table is not in panels."""
    from leastwise.output.side_by_side import texts

    is_in_panels = isinstance(fits, Mapping) and any(isinstance(part, list | tuple | Mapping) for part in fits.values())
    known = TABLE_CONTENTS["show"].choices
    kinds = list(dict.fromkeys(choice("show", text.replace(" ", "_"), known) for text in texts("show", show)))
    if sum([is_in_panels, panels is not None, len(kinds) > 1]) > 1:
        raise LeastwiseError("A table has one set of panels: a mapping of lists, panels=, or several of show=.")
    if len(kinds) > 1:
        titles = [f"Panel {letter}: {_SHOWN[kind][0]}" for letter, kind in zip(ascii_uppercase, kinds, strict=False)]
        return {title: _showing(_by_heading(fits), kind) for title, kind in zip(titles, kinds, strict=True)}
    if isinstance(fits, Mapping) and is_in_panels:
        groups = {title: _by_heading(part) for title, part in fits.items()}
    elif panels is not None:
        groups = _split_into_panels(_by_heading(fits), panels)
    else:
        groups = {"": _by_heading(fits)}
    return {title: _showing(columns, kinds[0]) for title, columns in groups.items()} if kinds else groups


@checked
def table(
    fits: Columns | Mapping[str, Columns] | Mapping[str, RegressionTable],
    *,
    headings: Names = None,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    stats: Names | Mapping[str, str] = None,
    rows: Mapping[str, Entry | Collection[Entry]] | None = None,
    spans: Spans | None = None,
    show: Names = None,
    panels: Spans | None = None,
    transpose: bool = False,
    adjust: str | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    below: str = "std_error",
    level: float | None = None,
    title: str | None = None,
    label: str | None = None,
    notes: Names = None,
) -> RegressionTable | StackedTable:
    """Set models side by side, to print or to save as text, Markdown, HTML, LaTeX, Word or CSV.

    Parameters
    ----------
    fits
        A list of fits, or a mapping from headings to fits. The result of `slopes`, `means` or `estimate` may stand for
        a fit. A mapping from titles to such lists, or to tables, stacks them as panels over the same columns.
    headings
        One for each model.
    keep, drop, order
        The terms to show, to leave out, and to put first. A factor's name stands for its dummies.
    labels
        New names for columns and terms. A column's reaches its powers, logs, lags and interactions. True takes the
        variable labels of a Stata or SPSS file, and ``[True, {...}]`` changes some of those.
    stats
        The rows under the estimates, in order: n, clusters, r_squared, adj_r_squared, r_squared_within,
        pseudo_r_squared, log_likelihood, first_stage, pre_trend, mean_outcome, mean_control, sigma, aic or bic. A
        mapping also renames them. mean_control is the outcome's mean at the base level of the first term shown.
    rows
        Your own, as in ``{"Controls": ["no", "yes"]}``. A cell is a text, a number, a test's result or None. In
        panels, a row has a cell for each column, or else for each model of every panel in turn.
    spans
        Headings over several columns, from the left, each with its number of columns: ``{"OLS": 2, "IV": 1}``.
    show
        What to show of each fit: "coefficients", "slopes", "means", "first_stage" or "reduced_form". Several make a
        panel each.
    panels
        Titles, each with its number of the models, to stack a flat list of them: ``{"Men": 2, "Women": 2}``.
    transpose
        Give each model a row, under its outcome's name, and each term a column.
    adjust
        "holm", "bonferroni" or "bh" adds p-values that allow for testing each term in all of a panel's models.
    digits
        Decimal places.
    stars
        True marks p below 0.1, 0.05 and 0.01; or give the p-values.
    below, level
        Under each estimate: "std_error", "statistic", "p_value", or "interval" at this level.
    title, notes
        Above and below the table. In LaTeX the title is the caption.
    label
        The name by which LaTeX refers to the table, such as "tab:main".

    Examples
    --------
    >>> import leastwise as lw
    >>> fits = [lw.ols(formula, lw.example("caschool")) for formula in ("testscr ~ str", "testscr ~ str + elpct")]
    >>> lw.table(fits, stars=True, title="Class size", label="tab:size").save("table.tex")
    """
    options = passed_on(locals(), "fits")
    from leastwise.output.tables.panels import stack
    from leastwise.output.tables.regression_table import RegressionTable, tables

    if isinstance(fits, Mapping) and any(isinstance(part, RegressionTable) for part in fits.values()):
        made = {title: part for title, part in fits.items() if isinstance(part, RegressionTable)}
        misplaced = [name for name in _OF_EACH_PANEL if options.pop(name)]
        if len(made) < len(fits):
            raise LeastwiseError("Give every panel as a table, or every panel as a list of fits.")
        if misplaced:
            advice = "Give it to each panel's own table, or give the panels as lists of fits."
            raise LeastwiseError(f"The panels are tables already, so {listed(misplaced)} comes too late. {advice}")
        return stack(made, **options)

    if panels is not None and headings is None and (rows is None or isinstance(rows, Mapping)):
        options["rows"] = {**_own_headings(fits), **(rows or {})}
    groups = _panels_of(fits, options.pop("panels"), options.pop("show"))
    columns = {title: _table_columns(group) for title, group in groups.items()}
    if list(columns) == [""]:
        return tables(columns, **options)[""]
    of_the_whole = {name: options.pop(name) for name in _OF_THE_WHOLE}
    return stack(tables(columns, **options), **of_the_whole)
