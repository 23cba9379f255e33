"""What the verbs take as data, and a file that is read once for many fits."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias, Unpack

import polars as pl

from leastwise import sources
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.progress import progress
from leastwise.options import READING, ReadOptions, checked_with, given, reading_of
from leastwise.sources.examples import codebook_facts
from leastwise.writing import PathLike

Data: TypeAlias = object  # a table of any library, a dict of columns, a path, glob or folder, or an `OpenData`


@dataclass(frozen=True, eq=False, repr=False)
class OpenData:
    """A file that has been read once. It can stand for the data in any verb.

    A verb sees the table that `leastwise.read` gives, and names its rows as the file does.

    Attributes
    ----------
    path, options
        The file and the options that it was read with.
    name
        What the call that reproduces a fit gives for the data.
    table
        Every row and column, as `leastwise.read` gives them.
    notes
        What the reader skipped or assumed. Fits on the table do not repeat these.
    labels
        What each column means, where the file or a bundled codebook says.
    value_labels
        What such a file calls the values of each column.
    sheets
        The names of all the sheets, if the file is a workbook.
    locate
        A function from a row's position in the table to its name in the file, such as "line 7".
    is_read_again
        Whether each verb goes back to the file. It does where a table cannot hold all that the file declares:
        labels of variables or of values, and Stata's periods.
    """

    path: str
    name: str
    options: Mapping[str, Any]
    table: pl.DataFrame
    notes: tuple[str, ...]
    labels: Mapping[str, str]
    value_labels: Mapping[str, Mapping[float, str]]
    sheets: tuple[str, ...]
    locate: Callable[[int], str]
    is_read_again: bool

    def __repr__(self) -> str:
        return f"<OpenData {self.name!r}: {self.table.height:,} × {self.table.width:,}>"


@checked_with(ReadOptions)
def open_data(path: PathLike, *, name: str | None = None, **options: Unpack[ReadOptions]) -> OpenData:
    """Read a file into memory, so that many fits need not parse it again. The options are those of `leastwise.read`.

    Parameters
    ----------
    name
        What to call the file in messages and in reproduced calls, where `path` is only that of a copy.

    Examples
    --------
    >>> import leastwise as lw
    >>> from leastwise import api
    >>> schools = api.open_data("example:caschool")
    >>> [lw.ols(formula, schools).n for formula in ("testscr ~ str", "testscr ~ str + elpct")]
    [420, 420]
    """
    if not isinstance(path, str | os.PathLike):
        raise LeastwiseError("open_data takes a path. A table in memory can be given to each fit as it is.")
    path = os.fspath(path)

    def renamed(message: str) -> str:
        return message.replace(quoted(os.path.basename(path)), quoted(name)) if name else message

    try:
        with progress("Reading") as report:
            opened = sources.open_table(path, None, replace(reading_of(options), progress=report))
            rows = pl.concat(opened.frames())
    except LeastwiseError as error:
        error.args = (renamed(str(error)),)
        raise
    kept_options = given(options, READING)
    declares_more = bool(opened.descriptions or opened.periods or any(opened.value_labels.values()))
    if not declares_more:
        kept_options.pop("scheduler", None)  # Its workers have done the reading.
    # Reading the rows once more, now from memory, makes dates of the columns that have no times of day.
    table = sources.read(rows, totals="keep", level_case=options.get("level_case"))
    notes = tuple(map(renamed, opened.schema.notes))
    labels = opened.descriptions
    if path.startswith("example:"):
        labels = codebook_facts().get(path.removeprefix("example:"), {}).get("columns", {})
    return OpenData(
        path,
        name or path,
        kept_options,
        table,
        notes,
        labels,
        opened.value_labels,
        opened.sheets,
        opened.locate,
        is_read_again=declares_more,
    )


class VerbInput(NamedTuple):
    """The data and the options of one call, in the form that the layers below take."""

    data: Data  # never an `OpenData`
    path: str | None  # of the file that the data come from, if any
    options: Mapping[str, Any]
    name: str | None  # what that file goes by in a reproduced call


def resolve_input(data: Data, options: Mapping[str, Any]) -> VerbInput:
    """Return a call's input, with an open file's table and options of reading in place of the open file."""
    if not isinstance(data, OpenData):
        path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        return VerbInput(data, path, options, path)
    for name, value in given(options, READING).items():
        if value != data.options.get(name):
            raise LeastwiseError(f"The data have been read already. Give {name} to open_data.", option=name)
    rows = data.path if data.is_read_again else sources.HeldRows(data.table, data.locate)
    return VerbInput(rows, data.path, {**options, **data.options}, data.name)


def without_open_file(data: Data) -> Data:
    """Return the data for a verb that reads them with the fit's own options."""
    return resolve_input(data, {}).data


def passed_on(arguments: Mapping[str, Any], *kept_back: str) -> dict[str, Any]:
    """Return a public function's `locals()`, less `self` and the others that it does not pass on."""
    return {name: value for name, value in arguments.items() if name not in ("self", *kept_back)}
