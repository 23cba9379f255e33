"""The screen of the data: their columns, their rows, and how they were read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from leastwise import api
from leastwise.app.forms import Field, fields, read_options
from leastwise.app.screen import Context, Screen, image_of
from leastwise.app.screens.files import reading_fields
from leastwise.app.state import Refusal, State, blaming
from leastwise.app.workspace import EXAMPLE, Unfinished, Workspace
from leastwise.errors import printable, typed
from leastwise.options import DESCRIBE, HISTOGRAM

_ROWS_AT_ONCE = 50
_MOST_COLUMNS = 60  # that the rows are shown with
_LONGEST_CELL = 60
_LARGE = 1e6  # A larger number may be an id, and so keeps all its digits.
_HISTOGRAM = {name: HISTOGRAM[name] for name in ("bins", "by")}

screen = Screen("data.html")


def number_columns(data: api.OpenData) -> list[str]:
    """Return the names of the columns that hold numbers."""
    return [name for name, dtype in data.table.schema.items() if name and dtype.is_numeric()]


def chosen_column(state: State, name: str, columns: list[str], usual: int = 0) -> str:
    """Return the column that a control names, or else the one at the usual place."""
    chosen = state.text(name)
    return chosen if chosen in columns else columns[usual]


@screen.part("data")
def reading_form(workspace: Workspace, state: State) -> Context:
    """Show the options of reading, even while one of them is refused."""
    try:
        sheets = workspace.data(state).sheets
    except Refusal:
        sheets = ()
    form = reading_fields("data", state, sheets)
    sheet = form.pop("sheet") if len(sheets) > 1 else None
    return {"sheet": sheet, "form": form.values()}


@screen.part("data", "describe")
def describe_form(workspace: Workspace, state: State) -> Context:
    """Show the choice of groups to describe."""
    form = fields("describe", DESCRIBE, state, workspace.data(state).table.columns)
    return {"form": [replace(field, help="") for field in form.values()]}


@screen.part("data", "describe", stage=1)
def description(workspace: Workspace, state: State) -> Context:
    """Show each column's type, missing values, mean and quartiles."""
    data = workspace.data(state)
    options = read_options("describe", DESCRIBE, state)
    with blaming("describe", state):
        return {"summary": api.describe(data, **options), "calls": api.data_calls(data, "describe", **options)}


@screen.part("data")
def codebook(workspace: Workspace, state: State) -> Context:
    """Show what the columns of a bundled data set mean."""
    path = workspace.data(state).path
    if not path.startswith(EXAMPLE):
        raise Unfinished
    name = path.removeprefix(EXAMPLE)
    return {"book": api.codebook(name), "calls": api.codebook_calls(name)}


def _drawn_column(data: api.OpenData, state: State) -> str:
    """Return the histogram's column. Until one is chosen it is the first with fractions, which is seldom an id."""
    columns = sorted(number_columns(data), key=lambda name: data.table[name].dtype.is_integer())
    if not columns:
        raise Unfinished
    return chosen_column(state, "histogram.column", columns)


@screen.part("data", "histogram")
def histogram_form(workspace: Workspace, state: State) -> Context:
    """Show the choice of a column to draw."""
    data = workspace.data(state)
    choices = {name: name for name in number_columns(data)}
    column = Field("histogram.column", "Column", [_drawn_column(data, state)], choices=choices)
    others = fields("histogram", _HISTOGRAM, state, data.table.columns).values()
    return {"form": [column, *(replace(field, help="") for field in others)]}


@screen.part("data", "histogram", stage=2)
def histogram(workspace: Workspace, state: State) -> Context:
    """Draw how the chosen column's values are spread."""
    data = workspace.data(state)
    column = typed(_drawn_column(data, state))
    with blaming("histogram", state):
        options = read_options("histogram", _HISTOGRAM, state)
        image = image_of(api.histogram(data, column, **options))
    return {"image": image, "calls": api.data_calls(data, "histogram", column, **options, path="histogram.png")}


def _cell(value: Any, labels: Mapping[float, str]) -> str:
    """Return a value as the table of rows shows it, with any label that the file gives it."""
    if value is None or value != value:  # Only NaN differs from itself.
        return ""
    text = str(value)
    if isinstance(value, float):
        text = f"{value:.7g}" if abs(value) < _LARGE else f"{value:.15g}"
    if labels and value in labels:
        text += f" ({labels[value]})"
    return printable(text[:_LONGEST_CELL]) + ("…" if len(text) > _LONGEST_CELL else "")


@screen.part("data", "rows")
def rows(workspace: Workspace, state: State) -> Context:
    """Show some of the rows, each under the name that results give it."""
    data = workspace.data(state)
    height = data.table.height
    first = state.count("rows.first", most=height - 1)
    shown = data.table[first : first + _ROWS_AT_ONCE, :_MOST_COLUMNS]
    labels = [data.value_labels.get(name, {}) for name in shown.columns]
    return {
        "columns": shown.columns,
        "is_number": [dtype.is_numeric() for dtype in shown.dtypes],
        "rows": [(data.locate(first + offset), [*map(_cell, row, labels)]) for offset, row in enumerate(shown.rows())],
        "span": f"{first + 1:,} to {first + shown.height:,} of {height:,}",
        "hidden_columns": data.table.width - shown.width,
        "earlier": max(first - _ROWS_AT_ONCE, 0) if first else None,
        "later": first + _ROWS_AT_ONCE if first + _ROWS_AT_ONCE < height else None,
    }
