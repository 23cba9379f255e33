"""The data that the page has been given and has read, and the fits that it has made."""

import filecmp
import os
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from leastwise import api
from leastwise.app.forms import read_options
from leastwise.app.state import Refusal, State, blaming
from leastwise.errors import LeastwiseError
from leastwise.options import LEVEL, LOCAL_READING, SAMPLING, VARIANCE, Options

EXAMPLE = "example:"  # as the id of a bundled data set begins

_FILES_KEPT = 4
_FITS_KEPT = 32
_LONGEST_HALF_TYPED = 30  # characters

T = TypeVar("T")


class Source(NamedTuple):
    """Data that the page may read. The browser knows them only by an id, and so can name no other file."""

    path: str
    name: str  # as the user knows them


def _are_alike(first: Source, second: Source) -> bool:
    return first == second or (os.path.isfile(first.path) and filecmp.cmp(first.path, second.path, shallow=False))


class Unfinished(Exception):
    """There is nothing to show yet. Its message is the next step to take."""


class _Remembered(Generic[T]):
    """A function of a state that keeps its latest answers. A refusal is kept too, since it may have taken as long."""

    def __init__(self, function: Callable[[State], T], size: int) -> None:
        self._function = function
        self._outcome = lru_cache(size)(self._attempt)

    def _attempt(self, key: str) -> T | Refusal:
        try:
            return self._function(State.from_json(key))
        except Refusal as refusal:
            return refusal

    def __call__(self, state: State) -> T:
        outcome = self._outcome(state.to_json())
        if isinstance(outcome, Refusal):
            raise outcome.with_traceback(None)
        return outcome


def estimator_options(state: State) -> Options:
    """Return the choice of estimator, and the options of the one that is chosen."""
    estimator = api.ESTIMATORS.get(state.text("model.estimator"))
    return {"estimator": api.ESTIMATOR_OPTIONS["estimator"], **(estimator.options if estimator else {})}


def model_options(state: State) -> Options:
    """Return every option of the fit that the page offers. None of them is a path or an address."""
    return {**estimator_options(state), **SAMPLING, **VARIANCE, **LEVEL}


def draft_of(state: State) -> api.FormulaDraft:
    """Return the formula to show ticks for, less any end that is half typed, so that they stay put meanwhile."""
    text = state.text("model.formula")
    for cut in range(_LONGEST_HALF_TYPED):
        with suppress(LeastwiseError):
            return api.FormulaDraft.of(text[: len(text) - cut])
    with blaming("model", state):
        return api.FormulaDraft.of(text)


def _whole_formula(state: State) -> str:
    """Return the formula, or say what to do next if it lacks a side. The fit refuses one that cannot be read."""
    text = state.text("model.formula")
    try:
        draft = api.FormulaDraft.of(text)
    except LeastwiseError:
        return text
    if not draft.outcome:
        raise Unfinished("Choose the outcome: tick y beside the column that you want to explain.")
    if draft.regressors or draft.effects:
        return text
    if "first_treated" in estimator_options(state):  # An event study makes its own regressors.
        return f"{draft.text}1"
    raise Unfinished("Now choose a regressor: tick x beside a column that may explain it.")


class Workspace:
    """All that the server holds. It is only a cache, but for the list of sources, so a reload loses nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sources = {EXAMPLE + name: Source(EXAMPLE + name, EXAMPLE + name) for name in api.example_titles()}
        self._opened = _Remembered(self._open, _FILES_KEPT)
        self._fitted = _Remembered(self._fit, _FITS_KEPT)

    def new_file(self, name: str) -> Source:
        """Return a place in the private folder for a copy of a file. Of its name, only a known ending is used."""
        path = self._folder / (secrets.token_hex(8) + api.data_ending(name))
        is_taken_for_more = name.startswith(("-", "~", EXAMPLE))  # as a flag is, in the calls that are shown
        return Source(str(path), f"./{name}" if is_taken_for_more else name)

    def add(self, source: Source) -> str:
        """Let the page read some data, and return their id. A file that comes again unchanged keeps its id."""
        latest = self._latest(source.name)
        if latest and _are_alike(self._sources[latest], source):
            return latest
        identifier = secrets.token_hex(8)
        self._sources[identifier] = source
        return identifier

    def is_superseded(self, identifier: str) -> bool:
        """Say whether another file of the same name has come since."""
        return self._latest(self.source(identifier).name) != identifier

    def _latest(self, name: str) -> str | None:
        return next((key for key, source in reversed(list(self._sources.items())) if source.name == name), None)

    def source(self, identifier: str) -> Source:
        """Return the data of this id."""
        if identifier not in self._sources:
            raise LeastwiseError("Those data are no longer open. Choose the file again.")
        return self._sources[identifier]

    def data(self, state: State) -> api.OpenData:
        """Return the data of the section "data", which are read only once."""
        if not state.text("data.id"):
            raise Unfinished("Open a file, or pick an example.")
        filled = {name: value for name, value in state.within(["data"]).values.items() if any(value)}
        return self._opened(State(filled))

    def fit(self, state: State) -> api.Fit:
        """Return the fit of the sections "data" and "model"."""
        self.data(state)
        return self._fitted(state.within(["data", "model"]))

    def _open(self, state: State) -> api.OpenData:
        with blaming("data", state):
            identifier = state.text("data.id")
            source = self.source(identifier)
            data = api.open_data(source.path, name=source.name, **read_options("data", LOCAL_READING, state))
        path = Path(source.path).expanduser()
        if not data.is_read_again or path.parent == self._folder or not path.is_file():
            return data
        # Each fit will go back to the file, so it must go to a copy that cannot change under the page.
        copy = self.new_file(path.name)._replace(name=source.name)
        shutil.copyfile(path, copy.path)
        self._sources[identifier] = copy
        return self._open(state)

    def _fit(self, state: State) -> api.Fit:
        with blaming("model", state):
            options = read_options("model", model_options(state), state)
            return api.fit_by_formula(_whole_formula(state), self.data(state), options)
