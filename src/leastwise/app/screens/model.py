"""The building of a model. The formula is its only state: a click rewrites it, and the ticks are read from it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from leastwise import api
from leastwise.api import FormulaDraft
from leastwise.app.forms import Field, fields
from leastwise.app.screen import Context, Screen
from leastwise.app.state import Changes, Refusal, State
from leastwise.app.workspace import Workspace, draft_of, model_options
from leastwise.errors import listed
from leastwise.options import RESAMPLING_METHODS

_MOST_COLUMNS = 100  # that are listed, beside those in the formula
_FEW_COLUMNS = 20  # need no search
_MOST_PARTNERS = 8  # that a column's menu offers for an interaction

screen = Screen("model.html")


class ColumnEntry(NamedTuple):
    """One column in the list, and its place in the formula."""

    name: str
    meaning: str
    kind: str
    is_outcome: bool
    is_regressor: bool
    is_effect: bool
    is_instrument: bool
    partners: list[str]  # the regressors that it can interact with

    @property
    def is_number(self) -> bool:
        """Whether it can be squared, or put in logs."""
        return self.kind == "number"


def _kind(dtype: pl.DataType) -> str:
    """Return a word for what a column holds."""
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date"
    return "true/false" if dtype == pl.Boolean else "text"


def _meaning(data: api.OpenData, column: str) -> str:
    """Return a column's label, and the first labels of its values, which show that its numbers are codes."""
    codes = listed((f"{value:g} is {label}" for value, label in data.value_labels.get(column, {}).items()), most=3)
    return "; ".join(filter(None, [data.labels.get(column), codes]))


@screen.part("data", "model", "columns")
def columns(workspace: Workspace, state: State) -> Context:
    """List the columns, with ticks for those in the formula."""
    data = workspace.data(state)
    schema = data.table.schema
    names = tuple(filter(None, schema))
    try:
        draft = draft_of(state)
    except Refusal:  # The estimates say what is wrong with it.
        draft = FormulaDraft()
    outcomes = draft.outcome_columns
    effects = draft.effect_columns
    regressors = [name for name in draft.regressor_columns(names) if name in schema]
    predictors = set(draft.predictor_columns(names))

    search = state.text("columns.search")
    matching = [name for name in names if search.strip().casefold() in name.casefold()]
    in_list = {*matching[:_MOST_COLUMNS], *outcomes, *regressors[:_MOST_COLUMNS], *effects}
    entries = []
    for name in filter(in_list.__contains__, names):
        partners = [] if name in outcomes else [other for other in regressors[:_MOST_PARTNERS] if other != name]
        entry = ColumnEntry(
            name,
            meaning=_meaning(data, name),
            kind=_kind(schema[name]),
            is_outcome=name in outcomes,
            is_regressor=name in regressors,
            is_effect=name in effects,
            is_instrument=name in regressors and name not in predictors,
            partners=partners,
        )
        entries.append(entry)
    return {
        "entries": entries,
        "search": search if len(names) > _FEW_COLUMNS else None,
        "unlisted": len(set(matching) - in_list),
    }


@screen.part("data", "model")
def model_form(workspace: Workspace, state: State) -> Context:
    """Show the formula, the standard errors, and all the other options of a fit."""
    options = model_options(state)
    form = fields("model", options, state, workspace.data(state).table.columns)
    estimators = {name: f"{name}: {estimator.title}" for name, estimator in api.ESTIMATORS.items()}
    form["estimator"] = replace(form["estimator"], help="", choices={"": "ols, or iv with instruments", **estimators})
    own_methods = {key: text for key, text in form["method"].choices.items() if key not in RESAMPLING_METHODS}
    form["method"] = replace(form["method"], choices=own_methods)  # The others belong to the form of a test.
    vcov = replace(form.pop("vcov"), help="")
    formula = Field(
        "model.formula", "Formula", [state.text("model.formula")], placeholder="outcome ~ regressor + another"
    )
    return {"formula": formula, "vcov": vcov, "more": form.values()}


def _edited(state: State, edit: Callable[[FormulaDraft], FormulaDraft]) -> Changes:
    """Return the change that makes an edit to the formula. It goes on from a + at the end, and guesses no more."""
    draft = FormulaDraft.of(state.text("model.formula").rstrip(" +"))
    return {"model.formula": edit(draft).text}


@screen.action
def toggle_outcome(workspace: Workspace, state: State, column: str) -> Changes:
    """Make a column the outcome, or take it out if it is."""
    is_outcome = column in draft_of(state).outcome_columns
    return _edited(state, lambda draft: draft.without(column) if is_outcome else draft.with_outcome(column))


@screen.action
def toggle_regressor(workspace: Workspace, state: State, column: str) -> Changes:
    """Make a column a regressor, or take it out if it is one or is absorbed."""
    draft = draft_of(state)
    is_in = column in (*draft.regressor_columns(tuple(workspace.data(state).table.columns)), *draft.effect_columns)
    return _edited(state, lambda draft: draft.without(column) if is_in else draft.with_regressor(column))


@screen.action
def take_log(workspace: Workspace, state: State, column: str) -> Changes:
    """Put a column in logs."""
    return _edited(state, lambda draft: draft.with_log(column))


@screen.action
def add_square(workspace: Workspace, state: State, column: str) -> Changes:
    """Add a column's square."""
    return _edited(state, lambda draft: draft.with_square(column))


@screen.action
def make_category(workspace: Workspace, state: State, column: str) -> Changes:
    """Give each of a column's values a dummy."""
    return _edited(state, lambda draft: draft.with_category(column))


@screen.action
def absorb(workspace: Workspace, state: State, column: str) -> Changes:
    """Absorb a column's levels as fixed effects."""
    return _edited(state, lambda draft: draft.with_effect(column))


@screen.action
def interact(workspace: Workspace, state: State, pair: str) -> Changes:
    """Add the product of two columns, which are given as the state {"column": ..., "partner": ...} in JSON."""
    names = State.from_json(pair)
    return _edited(state, lambda draft: draft.with_interaction(names.text("column"), names.text("partner")))
