"""The opening of data. New data replace the old only once they have been read, so a bad file loses nothing."""

from functools import cache
from pathlib import Path

from leastwise import api
from leastwise.app.forms import Field, fields
from leastwise.app.screen import Context, File, Screen
from leastwise.app.screens.starting_points import OWN_DATA
from leastwise.app.state import Changes, Refusal, State
from leastwise.app.workspace import Unfinished, Workspace
from leastwise.errors import LeastwiseError, counted
from leastwise.options import LOCAL_READING

MOST_UPLOAD_BYTES = 500_000_000
TOO_LARGE = "The page takes files of up to 500 MB. Start it with the file's name instead: leastwise app FILE"

_PASTED_NAME = "pasted.txt"
_ABOUT_THE_MODEL = ("model", "plot", "working", "test", "predict")
_ABOUT_THE_DATA = ("data", "incoming", "describe", "rows", "histogram", "balance", "columns", *_ABOUT_THE_MODEL)

screen = Screen("files.html")


@cache
def fixed_context() -> Context:
    """Return what the empty page needs to offer data."""
    return {
        "examples": api.example_titles(),
        "pasted_name": _PASTED_NAME,
        "most_upload_bytes": MOST_UPLOAD_BYTES,
        "too_large": TOO_LARGE,
    }


def size_of(data: api.OpenData) -> str:
    """Return the counts of the rows and the columns, in words."""
    return f"{counted(data.table.height, 'row')} and {counted(data.table.width, 'column')}"


def reading_fields(section: str, state: State, sheets: tuple[str, ...] = ()) -> dict[str, Field]:
    """Return the controls for how a file is read. The sheet is chosen from a list, if the sheets are known."""
    options = {**LOCAL_READING, "sheet": LOCAL_READING["sheet"]._replace(choices=sheets)}
    return fields(section, options, state)


def _incoming_as_data(state: State) -> State:
    """Return the file that is waiting, with its options of reading, as if it were the data."""
    values = state.within(["incoming"]).values
    return State({name.replace("incoming.", "data.", 1): value for name, value in values.items()})


def replacing_data(state: State, new: State) -> Changes:
    """Return the changes that put new data in place, and clear all that was about the old ones but the kept models."""
    of_the_line = ("start", "line") if state.text("start.name") == OWN_DATA else ()
    return {**state.cleared(*_ABOUT_THE_DATA, *of_the_line), **new.values}


def _is_mended(workspace: Workspace, state: State, new: api.OpenData) -> bool:
    """Say whether new data have the name and the columns of those that are open, so that the model still applies."""
    try:
        old = workspace.data(state)
    except (Unfinished, Refusal):
        return False
    return old.name == new.name and set(old.table.columns) <= set(new.table.columns)


@screen.action
def open_data(workspace: Workspace, state: State, identifier: str) -> Changes:
    """Take up an upload or an example. One that cannot be read waits, with controls for reading it another way."""
    new = State({"data.id": identifier})
    screen_name = "data" if state.text("view.screen") == "data" else "model"
    try:
        data = workspace.data(new)
    except Refusal:
        return {**state.cleared("incoming"), "incoming.id": identifier, "view.screen": screen_name}
    if _is_mended(workspace, state, data):
        new = State({**state.within(["data", *_ABOUT_THE_MODEL]).values, **new.values})
    return {**replacing_data(state, new), "view.screen": screen_name}


@screen.action
def accept_incoming(workspace: Workspace, state: State, _: str) -> Changes:
    """Take up the file that was waiting, now that it can be read."""
    new = _incoming_as_data(state)
    workspace.data(new)
    return replacing_data(state, new)


@screen.action
def dismiss_incoming(workspace: Workspace, state: State, _: str) -> Changes:
    """Give up on the file that was waiting."""
    return state.cleared("incoming")


@screen.part("incoming")
def incoming(workspace: Workspace, state: State) -> Context:
    """Show why a new file cannot be read, or that it now can."""
    if not state.text("incoming.id"):
        raise Unfinished
    context = {
        "name": workspace.source(state.text("incoming.id")).name,
        "form": reading_fields("incoming", state).values(),
    }
    try:
        return {**context, "size": size_of(workspace.data(_incoming_as_data(state))), "refusal": None}
    except Refusal as refusal:
        return {**context, "size": None, "refusal": str(refusal)}


@screen.part("data")
def source(workspace: Workspace, state: State) -> Context:
    """Show which data are open, and what the reader skipped or assumed."""
    data = workspace.data(state)
    return {"name": data.name, "size": size_of(data), "notes": data.notes, "is_pasted": data.name == _PASTED_NAME}


@screen.download
def pasted_file(workspace: Workspace, state: State, _: str) -> File:
    """Return the cells that were pasted, as the file that the calls on the page read."""
    pasted = workspace.source(state.text("data.id"))
    if pasted.name != _PASTED_NAME:
        raise LeastwiseError("These data were not pasted, so you have their file already.")
    return File(_PASTED_NAME, Path(pasted.path).read_bytes())
