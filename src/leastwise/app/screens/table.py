"""The table of the models that were kept. Each is kept as its settings, from which it can be fitted again."""

from dataclasses import replace
from inspect import signature
from itertools import zip_longest
from typing import Any, NamedTuple

from leastwise import api
from leastwise.app.forms import fields, read_options
from leastwise.app.screen import CONFIRMATION, Context, File, Screen
from leastwise.app.screens.files import replacing_data
from leastwise.app.state import Changes, Refusal, State, blaming
from leastwise.app.workspace import Unfinished, Workspace
from leastwise.errors import LeastwiseError, choice, listed
from leastwise.options import TABLE_CONTENTS, TABLE_MARKUP, TABLE_STYLE

_MOST_MODELS = 20
FORMATS = {"docx": "Word", "tex": "LaTeX", "csv": "CSV", "html": "HTML", "md": "Markdown", "txt": "Text"}
# The headings are typed beside the models, and some options of the command's table are not those of Python's.
_OPTIONS = {
    name: option
    for name, option in {**TABLE_MARKUP, **TABLE_STYLE, **TABLE_CONTENTS}.items()
    if name in signature(api.table).parameters and name != "headings"
}
_IN_VIEW = ("below", "digits", "stars")

screen = Screen("table.html")


class KeptModel(NamedTuple):
    """One column of the table."""

    heading: str
    settings: State  # the sections "data" and "model", as they stood


def _kept(state: State) -> list[KeptModel]:
    settings = state.texts("kept.settings")[:_MOST_MODELS]
    headings = state.texts("kept.headings")[: len(settings)]
    return [
        KeptModel(heading, State.from_json(text)) for heading, text in zip_longest(headings, settings, fillvalue="")
    ]


def _keeping(models: list[KeptModel]) -> Changes:
    """Return the changes after which these are the kept models."""
    return {
        "kept.headings": [model.heading for model in models],
        "kept.settings": [model.settings.to_json() for model in models],
    }


def _position(models: list[KeptModel], text: str) -> int:
    """Return the position that a button names."""
    if text not in map(str, range(len(models))):
        raise LeastwiseError("That model is no longer in the table.")
    return int(text)


@screen.action
def keep_model(workspace: Workspace, state: State, _: str) -> Changes:
    """Add the model on the screen to the table."""
    workspace.fit(state)  # One that is refused is not kept.
    models = _kept(state)
    if len(models) == _MOST_MODELS:
        raise LeastwiseError(f"The table holds {_MOST_MODELS} models. Remove one first.")
    models.append(KeptModel("", state.within(["data", "model"])))
    return {**_keeping(models), CONFIRMATION: f"Kept as model {len(models)} of the table."}


@screen.action
def remove_model(workspace: Workspace, state: State, position: str) -> Changes:
    """Take a model out of the table."""
    models = _kept(state)
    del models[_position(models, position)]
    return _keeping(models)


@screen.action
def move_model_up(workspace: Workspace, state: State, position: str) -> Changes:
    """Exchange a model with the one before it."""
    models = _kept(state)
    index = _position(models, position)
    models.insert(max(index - 1, 0), models.pop(index))
    return _keeping(models)


@screen.action
def reopen_model(workspace: Workspace, state: State, position: str) -> Changes:
    """Put a kept model, with its data, on the screen of the model."""
    models = _kept(state)
    settings = models[_position(models, position)].settings
    return {**replacing_data(state, settings), "view.screen": "model"}


def _particulars(workspace: Workspace, model: KeptModel) -> str:
    """Return a kept model's file and options, which tell it from another with the same formula."""
    settings = model.settings
    try:
        words = [workspace.source(settings.text("data.id")).name]
    except LeastwiseError:  # The table says so.
        words = []
    for name in settings.values:
        text = ", ".join(filter(None, settings.texts(name)))
        if text and name not in ("data.id", "model.formula"):
            words.append(f"{name.partition('.')[2]}: {text}")
    return "; ".join(words)


@screen.part("kept")
def kept_models(workspace: Workspace, state: State) -> Context:
    """List the kept models, with the controls that rename, move, reopen and remove each."""
    return {"models": [(model, _particulars(workspace, model)) for model in _kept(state)]}


@screen.part("kept", "table")
def table_form(workspace: Workspace, state: State) -> Context:
    """Show the options of the table."""
    form = fields("table", _OPTIONS, state)
    in_view = [replace(form.pop(name), help="") for name in _IN_VIEW]
    return {"form": in_view, "more": form.values()}


def kept_fits(workspace: Workspace, state: State) -> tuple[list[api.Fit], list[str]]:
    """Return the kept models' fits, and their headings if any has been typed."""
    models = _kept(state)
    if not models:
        raise Unfinished("Keep a model first.")
    try:
        fits = [workspace.fit(model.settings) for model in models]
    except Refusal as refusal:  # as when its file has gone
        raise Refusal(str(refusal), "kept", None) from None
    if not any(model.heading.strip() for model in models):
        return fits, []
    headings = [model.heading.strip() or f"({place})" for place, model in enumerate(models, start=1)]
    with blaming("kept", state):
        api.table(fits, headings=headings)
    return fits, headings


def _make_table(workspace: Workspace, state: State) -> tuple[Any, api.Calls]:
    """Return the table of the kept models, and its calls."""
    fits, headings = kept_fits(workspace, state)
    options: dict[str, Any] = {"headings": headings} if headings else {}
    with blaming("table", state):
        options |= read_options("table", _OPTIONS, state)
        if headings and "panels" in options:  # The first panel's headings stand over all.
            _, count = options["panels"][0]
            options["headings"] = headings[:count] if isinstance(count, int) else headings
        return api.table(fits, **options), api.table_calls(fits, **options)


@screen.part("kept", "table", "data")  # New data may supersede a kept model's.
def table(workspace: Workspace, state: State) -> Context:
    """Show the kept models side by side."""
    made, calls = _make_table(workspace, state)
    identifiers = enumerate((model.settings.text("data.id") for model in _kept(state)), start=1)
    superseded = [str(number) for number, identifier in identifiers if workspace.is_superseded(identifier)]
    return {"made": made, "superseded": listed(superseded), "formats": FORMATS, "calls": calls}


@screen.download
def table_file(workspace: Workspace, state: State, ending: str) -> File:
    """Return the table as the file that has this ending."""
    made, _ = _make_table(workspace, state)
    ending = choice("format", ending, list(FORMATS))
    return File(f"table.{ending}", made.to_bytes(ending))
