"""What every fit shows: its estimates, their meaning, its checks, a plot and the working."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from leastwise import api
from leastwise.app.forms import Field, as_changes, fields, read_options
from leastwise.app.screen import Context, File, Screen, image_of
from leastwise.app.state import Changes, State, blaming
from leastwise.app.workspace import Unfinished, Workspace, draft_of
from leastwise.errors import choice
from leastwise.options import CAPTIONS, FITTING, PLOT, PLOT_KIND, SEGMENTS, WORKED_TERM, Options

# The further results of a fit, by the name of their method.
_WORKINGS = {
    "steps": "The arithmetic, step by step",
    "anova": "Analysis of variance",
    "slopes": "Average slopes",
    "sensitivity": "Sensitivity to an omitted variable",
}
_WORKINGS_OF_A_TERM = ("steps", "sensitivity")
_FEW_TERMS = 6  # are read out to a screen reader
_MOST_TERMS = 200  # that a list offers

screen = Screen("results.html")


@screen.part("data", "model")
def estimates(workspace: Workspace, state: State) -> Context:
    """Show the table of estimates, or else the next step towards one."""
    try:
        fit = workspace.fit(state)
    except Unfinished as next_step:
        return {"next_step": str(next_step), "fit": None, "said": "", "calls": None}
    said = (
        fit.equation().text(notes=False).splitlines()[0] if len(fit.coef) <= _FEW_TERMS else f"{fit.formula} is fitted."
    )
    return {"next_step": None, "fit": fit, "said": said, "calls": api.fit_calls(fit)}


@screen.part("data", "model", stage=1)
def words(workspace: Workspace, state: State) -> Context:
    """Say what the estimates mean."""
    fit = workspace.fit(state)
    return {"explanation": fit.explain(), "calls": api.fit_calls(fit, "explain")}


class Remedy(NamedTuple):
    """A suggestion of a check, as a button."""

    label: str
    changes: Changes
    focus: str  # the control to go to, or ""


def _remedy(suggestion: api.Suggestion, state: State) -> Remedy:
    """Return the changes to the page that follow a suggestion. A placeholder is left for the user to fill in."""
    if suggestion.method == "plot":
        return Remedy(suggestion.label, {"plot.kind": suggestion.argument}, "plot.kind")
    if suggestion.method == "test":
        return Remedy(suggestion.label, {"test.hypothesis": suggestion.argument}, "test.hypothesis")
    if suggestion.method:
        changes = {"working.kind": suggestion.method, "working.term": suggestion.argument}
        return Remedy(suggestion.label, changes, "working.kind")

    given = dict(suggestion.changes or {})
    if suggestion.blank in given:
        given[suggestion.blank] = None
    if suggestion.estimator != "ols" or state.text("model.estimator"):
        given["estimator"] = suggestion.estimator
    options = as_changes("model", {**api.ESTIMATOR_OPTIONS, **FITTING}, given)
    focus = f"model.{suggestion.blank or 'formula'}"
    return Remedy(suggestion.label, {"model.formula": suggestion.formula, **options}, focus)


@screen.part("data", "model", stage=3)
def checks(workspace: Workspace, state: State) -> Context:
    """Show the verdict on each assumption, with a button for each piece of advice."""
    fit = workspace.fit(state)
    found = fit.check()
    sections = api.check_sections(found)
    suggestions = {call: suggestion for section in sections for call, suggestion in section.suggestions.items()}
    return {
        "verdict": found.verdict,
        "sections": sections,
        "remedies": {call: _remedy(suggestion, state) for call, suggestion in suggestions.items()},
        "calls": api.fit_calls(fit, "check"),
    }


def _plot_options(state: State) -> Options:
    """Return the options of the chosen kind of plot."""
    with blaming("plot", state):
        names = api.plot_options(state.text("plot.kind") or None)
    own = {name: option for name, option in {**PLOT, **SEGMENTS}.items() if name in names}
    return {**PLOT_KIND, **own, **CAPTIONS}


@screen.part("data", "model", "plot")
def plot_form(workspace: Workspace, state: State) -> Context:
    """Show the choice of a plot, and its options."""
    columns = workspace.data(state).table.columns
    form = fields("plot", _plot_options(state), state, columns)
    if "x" in form:
        form["x"] = replace(form["x"], hints=draft_of(state).predictor_columns(tuple(columns))[:_MOST_TERMS])
    kind = replace(form.pop("kind"), help="")
    return {"kind": kind, "more": form.values()}


def _draw_plot(workspace: Workspace, state: State) -> tuple[Any, api.Calls]:
    """Return the chosen figure and its calls."""
    fit = workspace.fit(state)
    with blaming("plot", state):
        options = read_options("plot", _plot_options(state), state)
    # With nothing chosen no control can be at fault, and the refusal stands in place of the picture.
    with blaming("plot", state) if options else nullcontext():
        return fit.plot(**options), api.fit_calls(fit, "plot", **options, path="plot.png")


@screen.part("data", "model", "plot", stage=2)
def plot(workspace: Workspace, state: State) -> Context:
    """Draw the chosen plot."""
    figure, calls = _draw_plot(workspace, state)
    return {"image": image_of(figure), "calls": calls}


def _chosen_working(fit: api.Fit, state: State) -> tuple[str, dict[str, Any]]:
    """Return the method that is chosen, and its options. A term that has left the model is passed over."""
    method = choice("kind", state.text("working.kind") or "steps", list(_WORKINGS))
    term = state.text("working.term")
    return method, {"term": term} if method in _WORKINGS_OF_A_TERM and term in fit.coef else {}


@screen.part("data", "model", "working")
def working_form(workspace: Workspace, state: State) -> Context:
    """Show the choice of what to work out."""
    fit = workspace.fit(state)
    method, options = _chosen_working(fit, state)
    form = [Field("working.kind", "Show", [method], choices=_WORKINGS)]
    if method in _WORKINGS_OF_A_TERM:
        terms = {term: term for term in list(fit.coef)[:_MOST_TERMS]}
        term = fields("working", WORKED_TERM, state)["term"]
        form.append(
            replace(term, help="", texts=[options.get("term", "")], choices={"": "the first regressor", **terms})
        )
    return {"form": form}


@screen.part("data", "model", "working", stage=4)
def working(workspace: Workspace, state: State) -> Context:
    """Show the arithmetic behind a coefficient, or another of the further results."""
    fit = workspace.fit(state)
    method, options = _chosen_working(fit, state)
    return {"worked": getattr(fit, method)(**options), "calls": api.fit_calls(fit, method, **options)}


@screen.download
def plot_file(workspace: Workspace, state: State, format: str) -> File:
    """Return the plot as PNG, SVG or PDF."""
    figure, _ = _draw_plot(workspace, state)
    content = figure.to_bytes(format)
    return File(f"plot.{format}", content)


@screen.download
def report_file(workspace: Workspace, state: State, _: str) -> File:
    """Return the report."""
    return File("report.html", api.report_bytes(workspace.fit(state)))


@screen.download
def rows_file(workspace: Workspace, state: State, _: str) -> File:
    """Return the rows with their fitted values, residuals and leverage."""
    return File("rows.csv", api.csv_bytes(pl.DataFrame(workspace.fit(state).augment(dropped=True))))
