"""The writing of models, reports and tables of rows, for a caller that wants the notes as data and no warnings."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from leastwise.api.fit.fit import Fit
from leastwise.api.live_model import verified_for_saving
from leastwise.errors import choice
from leastwise.notes import Note
from leastwise.options import checked
from leastwise.output.spreadsheet import inert_frame
from leastwise.writing import PathLike, replacing

if TYPE_CHECKING:
    from leastwise.diagnostics.findings import Checks


@checked
def save(fit: Fit, path: PathLike, *, effects: bool = False) -> list[Note]:
    """Write the model as `Fit.save` does, and return the notes on what the file reveals.

    Examples
    --------
    >>> from leastwise import api
    >>> api.save(fit, "model.json")
    []
    """
    from leastwise.model.saved.storage import save

    return list(save(verified_for_saving(fit.model), path, effects))


@checked
def write_report(
    fit: Fit,
    path: PathLike,
    *,
    title: str | None = None,
    x: str | None = None,
    row_names: bool = False,
    shell: bool = False,
) -> Checks:
    """Write the report as `Fit.report` does, and return its checks. `shell` writes their next steps as commands.

    Examples
    --------
    >>> from leastwise import api
    >>> api.write_report(fit, "report.html")["reset"].status
    'fine'
    """
    from leastwise.output.report.document import write_report

    return write_report(fit.model.verified(), path, title, x, row_names, shell=shell)


def report_bytes(fit: Fit, file_name: str = "report.html") -> bytes:
    """Return the contents of the file that `Fit.report` would write under this name.

    Examples
    --------
    >>> from leastwise import api
    >>> api.report_bytes(fit)[:15]
    b'<!DOCTYPE html>'
    """
    from leastwise.output.report.document import make_report

    report = make_report(fit.model.verified(), file_name, title=None, x=None, row_names=False, shell=False)
    return report.html.encode()


def csv_bytes(frame: pl.DataFrame) -> bytes:
    """Return the contents of the .csv file that `write_table` would write.

    Examples
    --------
    >>> from leastwise import api
    >>> api.csv_bytes(fit.tidy())[:13]
    b'term,estimate'
    """
    buffer = io.BytesIO()
    inert_frame(frame.fill_nan(None)).write_csv(buffer)
    return buffer.getvalue()


def table_ending(path: PathLike) -> str:
    """Return ".csv", ".tsv" or ".parquet", and refuse a path with any other ending."""
    return choice("The table's ending", Path(path).suffix, (".csv", ".tsv", ".parquet"))


def text_separator(ending: str) -> str:
    """Return the separator of a .csv or .tsv file."""
    return "\t" if ending == ".tsv" else ","


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write rows to a .csv, .tsv or .parquet file. NaN becomes a gap, and no cell can act as a spreadsheet's formula.

    Examples
    --------
    >>> from leastwise import api
    >>> api.write_table(fit.augment(), "rows.csv")
    """
    ending = table_ending(path)
    frame = frame.fill_nan(None)
    with replacing(path) as scratch:
        if ending == ".parquet":
            frame.write_parquet(scratch)
        else:
            inert_frame(frame).write_csv(scratch, separator=text_separator(ending))
