"""Two things for a paper beside the table of models: a balance table of the data, and a figure of the kept models."""

from dataclasses import replace
from typing import Any

from leastwise import api
from leastwise.app.forms import fields, read_options
from leastwise.app.screen import Context, File, Screen, image_of
from leastwise.app.screens.table import FORMATS, kept_fits
from leastwise.app.state import State, blaming
from leastwise.app.workspace import Unfinished, Workspace
from leastwise.errors import choice
from leastwise.options import BALANCE, COEFFICIENT_PLOT, FITTING, LABELS, TABLE_STYLE, Option, Options

_BALANCE: Options = {
    **BALANCE,
    "columns": Option(list[str], "COLUMN", "The columns to compare: all numbers unless given."),
    **{name: FITTING[name] for name in ("cluster", "sampling_weights", "where")},
    **LABELS,
    **TABLE_STYLE,
}

screen = Screen("papers.html")


@screen.part("data", "balance")
def balance_form(workspace: Workspace, state: State) -> Context:
    """Show the choice of groups to compare, and the table's other options."""
    form = fields("balance", _BALANCE, state, workspace.data(state).table.columns)
    return {"form": [replace(form.pop("by"), help="", label="Groups to compare")], "more": form.values()}


def _make_balance(workspace: Workspace, state: State) -> tuple[Any, api.Calls]:
    """Return the balance table and its calls, once there are groups to compare."""
    data = workspace.data(state)
    with blaming("balance", state):
        options = read_options("balance", _BALANCE, state)
        if "by" not in options:
            raise Unfinished
        columns = options.pop("columns", [])
        made = api.descriptives(data, columns, **options)
    return made, api.data_calls(data, "descriptives", *columns, **options)


@screen.part("data", "balance", stage=3)
def balance(workspace: Workspace, state: State) -> Context:
    """Compare the groups' means, and test all the differences together."""
    made, calls = _make_balance(workspace, state)
    return {"made": made, "formats": FORMATS, "calls": calls}


@screen.download
def balance_file(workspace: Workspace, state: State, ending: str) -> File:
    """Return the balance table as the file that has this ending."""
    made, _ = _make_balance(workspace, state)
    ending = choice("format", ending, list(FORMATS))
    return File(f"balance.{ending}", made.to_bytes(ending))


@screen.part("kept", "figure")
def figure_form(workspace: Workspace, state: State) -> Context:
    """Show the options of the figure of the kept models."""
    return {"more": fields("figure", COEFFICIENT_PLOT, state).values()}


def _draw_figure(workspace: Workspace, state: State) -> tuple[Any, api.Calls]:
    """Return the figure of the kept models' coefficients, and its calls."""
    fits, headings = kept_fits(workspace, state)
    with blaming("figure", state):
        options = read_options("figure", COEFFICIENT_PLOT, state)
        drawn = api.plot_coefficients(dict(zip(headings, fits, strict=True)) if headings else fits, **options)
    return drawn, api.coefficient_plot_calls(fits, headings, **options, path="coefficients.png")


@screen.part("kept", "figure", "data", stage=2)
def figure(workspace: Workspace, state: State) -> Context:
    """Draw the kept models' coefficients together."""
    drawn, calls = _draw_figure(workspace, state)
    return {"image": image_of(drawn), "calls": calls}


@screen.download
def figure_file(workspace: Workspace, state: State, format: str) -> File:
    """Return that figure as PNG, SVG or PDF."""
    drawn, _ = _draw_figure(workspace, state)
    content = drawn.to_bytes(format)
    return File(f"coefficients.{format}", content)
