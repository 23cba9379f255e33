"""The answers to the browser's requests. They take and return plain values, and know nothing of HTTP."""

import traceback
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
from polars.exceptions import PanicException

from leastwise.app.screen import Context, File
from leastwise.app.screens import data, experiments, files, line, model, papers, questions, results, table
from leastwise.app.state import Refusal, State
from leastwise.app.workspace import Unfinished, Workspace
from leastwise.errors import LeastwiseError

_SCREENS = [module.screen for module in (files, data, model, results, questions, table, papers, experiments, line)]
PARTS = {name: part for screen in _SCREENS for name, part in screen.parts.items()}
ACTIONS = {name: action for screen in _SCREENS for name, action in screen.actions.items()}
DOWNLOADS = {name: download for screen in _SCREENS for name, download in screen.downloads.items()}

SLOW_AT_FIRST = ("estimates", "words", "checks", "plot", "working")  # the parts that have libraries to load

Answer = dict[str, Any]

_BUG = "Something went wrong in leastwise itself. The terminal has the details, for a report of the bug."
_NO_MEMORY = "There is not enough memory for this."


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__)
    return jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def _render(template: str, macro: str, context: Context) -> str:
    return str(getattr(_templates().get_template(template).module, macro)(**context))


def page() -> str:
    """Return the page with its parts empty. It holds nothing of the user's."""
    return _templates().get_template("page.html").render(parts=PARTS, **files.fixed_context())


def _failure(error: BaseException) -> Answer:
    """Return the answer that tells of an exception. A bug's traceback goes to the terminal."""
    if isinstance(error, Refusal):
        return {"refusal": error.to_dict()}
    if isinstance(error, LeastwiseError | Unfinished):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = _NO_MEMORY
    else:
        traceback.print_exception(error)
        message = _BUG
    return {"refusal": {"message": message, "section": None, "control": None}}


def _draw(workspace: Workspace, state: State, name: str) -> Answer:
    """Return a part's HTML, or the refusal that leaves its last HTML standing as old."""
    part = PARTS[name]
    try:
        context = part.draw(workspace, state.within(part.uses))
        return {"html": _render(part.template, name, context)}
    except Unfinished:
        return {"html": ""}
    except LeastwiseError as error:
        # No control is at fault: the model is sound, and has no such result.
        return {"html": _render("shared.html", "prompt", {"sentence": str(error)})}
    except (Exception, PanicException) as error:
        return _failure(error)


def draw(workspace: Workspace, state: State, names: Sequence[str]) -> Answer:
    """Return the answer for each of these parts."""
    return {"parts": {name: _draw(workspace, state, name) for name in names}}


def act(workspace: Workspace, state: State, name: str, argument: str) -> Answer:
    """Return the changes that an action makes to the state, or its refusal."""
    try:
        return {"changes": dict(ACTIONS[name](workspace, state, argument))}
    except (Exception, PanicException) as error:
        return _failure(error)


def download(workspace: Workspace, state: State, name: str, argument: str) -> File | Answer:
    """Return a file, or its refusal."""
    try:
        return DOWNLOADS[name](workspace, state, argument)
    except (Exception, PanicException) as error:
        return _failure(error)


@cache
def warm_up(workspace: Workspace, name: str) -> None:
    """Draw a part for a small model, so that its libraries and its template are loaded."""
    _draw(workspace, State({"data.id": "example:example_5_2", "model.formula": "Y ~ X"}), name)
