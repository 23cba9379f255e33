"""The pages for slopes and means, for variances or models side by side, and for the errors of predictions."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress

from leastwise.errors import counted
from leastwise.inference.change_variance import Comparison
from leastwise.model.margin_records import Margins
from leastwise.model.results import ModelComparison, PredictionError
from leastwise.output.captions import margin_name, margins_title
from leastwise.output.numbers import degrees, number, p_value, share
from leastwise.output.page import Grid, Lines, Page, view
from leastwise.output.text.hypotheses import hypothesis_lines
from leastwise.output.text.summary import coefficient_grid

# The label of each field of `Criteria`, and how it is written.
_CRITERIA: Mapping[str, tuple[str, Callable[[float], str]]] = {
    "parameters": ("parameters", "{:,}".format),
    "r_squared": ("R²", share),
    "adj_r_squared": ("adjusted R²", share),
    "sigma": ("root MSE", partial(number, digits=5)),
    "ss_residual": ("residual sum of squares", partial(number, digits=6)),
    "aic": ("AIC", "{:.2f}".format),
    "bic": ("BIC", "{:.2f}".format),
    "leave_one_out_rmse": ("leave-one-out root MSE", partial(number, digits=5)),
}


@view.register
def _margins_page(margins: Margins) -> Page:
    heading = Lines([margins_title(margins), f"Variance: {margins.variance}, with the rows taken as fixed"])
    rows = [replace(row.contrast, name=margin_name(row)) for row in margins.rows]
    grid = coefficient_grid(rows, show_df=True)
    if all(row.std_error > 0 and math.isnan(row.statistic) for row in rows):  # Under a link, no mean can be 0.
        grid = _without_columns(grid, ("t", "z", "p"))
    return Page([heading, grid], margins.notes)


def _without_columns(grid: Grid, headings: Collection[str]) -> Grid:
    is_kept = [heading not in headings for heading in grid.header]
    rows = [list(compress(row, is_kept)) for row in grid.rows]
    return Grid(list(compress(grid.header, is_kept)), rows, "".join(compress(grid.align, is_kept)))


@view.register
def comparison_page(comparison: Comparison) -> Page:
    """Return the page that gives each term's standard error under each variance, with its estimate said once."""
    cells = []
    last_term = None
    for row in comparison.rows:
        name = "" if row.name == last_term else f"{row.name} = {number(row.estimate, beside=row.std_error)}"
        cells.append([name, row.vcov, number(row.std_error), degrees(row.df), p_value(row.p_value)])
        last_term = row.name
    return Page([Grid(["", "variance", "std. err.", "df", "p"], cells, "ll.rr")])


@view.register
def _prediction_error_page(error: PredictionError) -> Page:
    if error.method == "new rows":
        rows = counted(error.n, "new row")
    else:
        rows = f"{counted(error.n, 'row')}, each from the others"
    measures = {
        "root mean square": error.rmse,
        "mean absolute": error.mae,
        "mean": error.mean_error,
        "root mean square of the residuals": error.rmse_in_sample,
    }
    cells = [[name, number(value)] for name, value in measures.items() if not math.isnan(value)]
    heading = Lines([f"Error in predicting {error.outcome}, on {rows}"])
    return Page([heading, Grid(["", ""], cells, "l.")], error.notes)


@view.register
def _model_comparison_page(comparison: ModelComparison) -> Page:
    cells = []
    for field, (label, write) in _CRITERIA.items():
        short = getattr(comparison.short, field)
        long = getattr(comparison.long, field)
        if not math.isnan(short):
            cells.append([label, write(short), write(long)])
    models = [f"(1) {comparison.short.formula}", f"(2) {comparison.long.formula}", f"Rows: {comparison.n:,} in both"]
    parts: list[Grid | Lines] = [Lines(models, hang="    "), Grid(["", "(1)", "(2)"], cells, "lrr")]
    if comparison.test:
        parts.append(hypothesis_lines(comparison.test))
    return Page(parts, comparison.notes)
