"""Predictions written beside the rows that they are for, a run of rows at a time, so that memory stays flat."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path
from typing import IO, NamedTuple, Unpack

import polars as pl

from leastwise.api.files import table_ending, text_separator
from leastwise.api.fit.fit import Fit
from leastwise.api.inputs import Data, VerbInput, resolve_input
from leastwise.api.predictions import PREDICTION_KEYS, start_prediction
from leastwise.inference.prediction.predict import Prediction
from leastwise.options import ReadOptions, checked_with, reading_of
from leastwise.output.spreadsheet import inert_frame
from leastwise.sources import names, open_table
from leastwise.sources.cells.spellings import MISSING
from leastwise.sources.table import Request, Table
from leastwise.writing import replacing


class WrittenPredictions(NamedTuple):
    """What is left to show once predictions have been written."""

    notes: list[str]
    json: str | None  # the predictions and the notes as a document, if that was asked for


@checked_with(ReadOptions)
def write_predictions(
    fit: Fit,
    data: Data,
    output: str | IO[bytes] | None,
    *,
    with_json: bool = False,
    interval: str | None = None,
    level: float | None = None,
    back_transform: str | None = None,
    noise: str | None = None,
    threads: int | None = None,
    **options: Unpack[ReadOptions],
) -> WrittenPredictions:
    """Write each row of the data as it came, with its prediction to the right. It takes the options of `Fit.predict`.

    Parameters
    ----------
    output
        A .csv, .tsv or .parquet file, a binary stream for CSV, or None to write nothing.
    with_json
        Also return the predictions as JSON, from the same pass.

    Examples
    --------
    >>> from leastwise import api
    >>> api.write_predictions(fit, "example:caschool", "predicted.csv").notes
    []
    """
    source = resolve_input(data, options)
    prediction = start_prediction(
        fit.model, source, interval, level=level, back_transform=back_transform, noise=noise, threads=threads
    )
    # The rows for JSON are held back, so that a refusal leaves no half of a document.
    json_runs: list[str] = []
    frames = _prediction_frames(prediction)
    if with_json:
        frames = _keeping_json(frames, json_runs)

    if output is None:
        deque(frames, maxlen=0)
    else:
        _write_beside_data(prediction, frames, source, output)

    notes = prediction.notes
    if not with_json:
        return WrittenPredictions(notes, None)
    return WrittenPredictions(notes, f'{{"predictions": [{",".join(json_runs)}], "notes": {json.dumps(notes)}}}')


def _prediction_frames(prediction: Prediction) -> Iterator[pl.DataFrame]:
    """Yield the predictions a run at a time. This is the one pass over the rows."""
    if not prediction.table.size:  # Data with no rows still get a header.
        yield pl.DataFrame(schema=dict.fromkeys(prediction.keys, pl.Float64))
    for _, columns in prediction:
        yield pl.DataFrame(columns).fill_nan(None)


def _keeping_json(frames: Iterable[pl.DataFrame], json_runs: list[str]) -> Iterator[pl.DataFrame]:
    """Yield the same frames, and add each one's rows to `json_runs` as JSON objects with commas between them."""
    for frame in frames:
        if frame.height:
            finite = pl.when(pl.all().is_finite()).then(pl.all())
            absent = [pl.lit(None).alias(key) for key in PREDICTION_KEYS if key not in frame.columns]
            array = frame.select(finite, *absent).write_json()
            json_runs.append(array.removeprefix("[").removesuffix("]"))
        yield frame


def _write_beside_data(
    prediction: Prediction, frames: Iterable[pl.DataFrame], source: VerbInput, output: str | IO[bytes]
) -> None:
    """Open the data again with every cell as it was written, and write the predictions beside them."""
    schema = prediction.table.schema
    request = Request(keys=(*schema.rounding, *schema.labels), every_row=True, verbatim=True)
    verbatim = open_table(source.data, request, reading_of(source.options))
    frames = _beside(verbatim, frames, prediction.input_name)
    if not isinstance(output, str):
        _write_text(frames, output, ",")
        return
    ending = table_ending(output)
    with replacing(output) as scratch:
        if ending == ".parquet":
            _write_parquet(
                frames, scratch, is_all_text=verbatim.may_be_hand_typed, number_inputs=schema.rounding.keys()
            )
        else:
            with scratch.open("wb") as file:
                _write_text(frames, file, text_separator(ending))


def _beside(
    table: Table, predictions: Iterable[pl.DataFrame], input_name: Callable[[str], str]
) -> Iterator[pl.DataFrame]:
    """Yield each run of predictions to the right of the same rows of the table."""
    frames = table.frames()
    waiting = next(frames)
    for run in predictions:
        while waiting.height < run.height:
            waiting = pl.concat([waiting, next(frames)], how="vertical_relaxed")
        yield waiting.head(run.height).rename(input_name).hstack(run)
        waiting = waiting.slice(run.height)


def _write_text(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> None:
    """Write the frames as delimited text, less the columns that text cannot hold."""
    for index, frame in enumerate(frames):
        flat = frame.drop(pl.selectors.nested() | pl.selectors.binary())
        inert_frame(flat).write_csv(file, include_header=index == 0, separator=separator)


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path, is_all_text: bool, number_inputs: Set[str]) -> None:
    """Write the frames as one Parquet file, by way of parts in the scratch folder that holds `path`."""
    parts = []
    for index, frame in enumerate(frames):
        part = path.with_name(f"{index}.part")
        frame.write_ipc(part)
        parts.append(part)
    rows = pl.concat((pl.scan_ipc(part, glob=False) for part in parts), how="vertical_relaxed")
    if is_all_text:
        rows = _with_numbers(rows, number_inputs)
    rows.sink_parquet(path)


def _with_numbers(rows: pl.LazyFrame, number_inputs: Set[str]) -> pl.LazyFrame:
    """Return the rows with columns of text as numbers, where these give the text back or the model read them so."""
    casts: list[tuple[str, pl.Expr]] = []
    checks: list[pl.Expr] = []
    for position, (name, dtype) in enumerate(rows.collect_schema().items()):
        if dtype != pl.String:
            continue
        text = pl.nth(position)
        for number_type in (pl.Float64, pl.Int64):  # Integers come last, and so win where both will do.
            number = text.cast(number_type, strict=False)
            respelt = number.cast(pl.String)
            is_faithful = text.eq_missing(respelt) | text.eq_missing(respelt.str.strip_suffix(".0"))
            if names.holds(number_inputs, [name]):
                is_faithful |= number.is_not_null() | text.str.contains(MISSING)
            casts.append((name, number))
            checks.append(is_faithful.all().alias(str(len(checks))))
    if not checks:
        return rows
    verdicts = rows.select(checks).collect(engine="streaming").row(0)
    chosen = {name: number for (name, number), has_passed in zip(casts, verdicts, strict=True) if has_passed}
    return rows.with_columns(list(chosen.values()))
