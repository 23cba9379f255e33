"""The command that predicts from a saved model."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Set
from itertools import compress
from pathlib import Path
from typing import IO, Annotated, Any

import polars as pl
import typer

from leastwise.api import fitting
from leastwise.cli.app import Data, Json, command, table_ending, tell
from leastwise.inference.prediction import predict as prediction
from leastwise.options import LEVEL, READING, THREADS, reading_of
from leastwise.output.spreadsheet import inert_frame
from leastwise.sources import names, open_table
from leastwise.sources.cells.spellings import MISSING
from leastwise.sources.table import Request, Table
from leastwise.writing import replacing

_KEYS = ("fit", "std_error", "low", "high")


def _write_text(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> None:
    for index, frame in enumerate(frames):
        flat = frame.drop(pl.selectors.nested() | pl.selectors.binary())
        inert_frame(flat).write_csv(file, include_header=not index, separator=separator)


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path, untyped: bool, inputs: Set[str]) -> None:
    """By way of parts in the scratch folder, so that memory stays flat."""
    parts = []
    for index, frame in enumerate(frames):
        parts.append(path.with_name(f"{index}.part"))
        frame.write_ipc(parts[-1])
    rows = pl.concat((pl.scan_ipc(part, glob=False) for part in parts), how="vertical_relaxed")
    (_typed(rows, inputs) if untyped else rows).sink_parquet(path)


def _typed(rows: pl.LazyFrame, inputs: Set[str]) -> pl.LazyFrame:
    """Columns of text as numbers, where these give the text back or the model read them so."""
    casts: list[tuple[str, pl.Expr]] = []
    checks: list[pl.Expr] = []
    for at, (name, stored) in enumerate(rows.collect_schema().items()):
        for dtype in (pl.Float64, pl.Int64) if stored == pl.String else ():
            text, number = pl.nth(at), pl.nth(at).cast(dtype, strict=False)
            spelt = number.cast(pl.String)
            same = text.eq_missing(spelt) | text.eq_missing(spelt.str.strip_suffix(".0"))
            if names.holds(inputs, [name]):
                same |= number.is_not_null() | text.str.contains(MISSING)
            casts.append((name, number))
            checks.append(same.all().alias(str(len(checks))))
    passed = rows.select(checks).collect(engine="streaming").row(0) if checks else ()
    return rows.with_columns(list(dict(compress(casts, passed)).values()))


def _beside(table: Table, predictions: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each run of predictions to the right of the same rows of the table."""
    frames = table.frames()
    rows = next(frames)
    for piece in predictions:
        while rows.height < piece.height:
            rows = pl.concat([rows, next(frames)], how="vertical_relaxed")
        taken = {name: f"{name}_data" for name in piece.columns if name in rows.columns}
        yield rows.head(piece.height).rename(taken).hstack(piece)
        rows = rows.slice(piece.height)


def _predictions(found: prediction.Prediction, json_rows: list[str] | None) -> Iterator[pl.DataFrame]:
    """The one pass over the rows. Those for JSON are held back, so that a refusal leaves no half of a document."""
    if not found.table.size:
        yield pl.DataFrame(schema=dict.fromkeys(found.keys, pl.Float64))
    for _, columns in found:
        frame = pl.DataFrame(columns).fill_nan(None)
        if json_rows is not None:
            absent = (pl.lit(None).alias(key) for key in _KEYS if key not in columns)
            json_rows.append(frame.select(pl.when(pl.all().is_finite()).then(pl.all()), *absent).write_json()[1:-1])
        yield frame


@command("predict", LEVEL, THREADS, READING)
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model saved with --save.")],
    data: Data,
    interval: Annotated[
        str | None, typer.Option(metavar="confidence|prediction", help="For the mean, or a new row.")
    ] = None,
    back_transform: Annotated[
        str | None, typer.Option(metavar="normal|smearing|median", help="From logs to levels.")
    ] = None,
    noise: Annotated[str | None, typer.Option(metavar="constant|modelled", help="A new row's noise.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Predict new rows from a saved model."""
    kind = table_ending(output) if output else None
    saved = fitting.load(model).model
    wanted = prediction.Wanted.of(saved, interval, options.get("level"), back_transform, noise)

    found = prediction.predict(saved, data, wanted, reading_of(options), options.get("threads"))
    json_rows: list[str] = []
    frames = _predictions(found, json_rows if as_json else None)
    if output or not as_json:
        used = found.table.schema
        request = Request(keys=(*used.rounding, *used.labels), every_row=True, verbatim=True)
        shown = open_table(data, request, reading_of(options))
        frames = _beside(shown, frames)
    if output:
        with replacing(output) as scratch:
            if kind == ".parquet":
                _write_parquet(frames, scratch, shown.by_hand, used.rounding.keys())
            else:
                with scratch.open("wb") as file:
                    _write_text(frames, file, "\t" if kind == ".tsv" else ",")
    elif as_json:
        deque(frames, maxlen=0)
    else:
        _write_text(frames, sys.stdout.buffer, ",")
    if as_json:
        print(f'{{"predictions": [{",".join(json_rows)}], "notes": {json.dumps(found.notes)}}}')
    tell(found.notes)
