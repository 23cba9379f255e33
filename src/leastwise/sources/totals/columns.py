"""Which columns are examined for totals, and their cells as numbers."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.sources.cells.levels import is_declared
from leastwise.sources.cells.spellings import MARKS, is_number, parse, unmarked
from leastwise.sources.forking import require_polars
from leastwise.sources.names import folded
from leastwise.sources.reading import Reading
from leastwise.sources.table import Request

Run = Sequence[Any]  # some rows of the examined columns, each a NumPy array of numbers or a Polars Series

# Every fit pays for the search, so a wide table is examined only in part.
_FIRST_COLUMNS = 12
_LATER_COLUMNS_OF_A_MODEL = 12
_LATER_COLUMNS_SHOWN = 96
_SAMPLED_CELLS = 100  # about so many cells of text are tried, to see whether any spells a number


def examined_columns(columns: Sequence[str], request: Request | None, reading: Reading) -> list[int]:
    """Return the positions to look in: the first ones, the last, and in a wide table some more that the model uses."""
    if reading.totals == "keep" or (request and request.every_row) or not columns:
        return []
    first = range(min(_FIRST_COLUMNS, len(columns)))
    later = list(range(_FIRST_COLUMNS, len(columns)))
    if later and request and not request.rest:
        used = set(map(folded, request.names))
        later = [position for position in later if folded(columns[position]) in used]
    most_later = _LATER_COLUMNS_OF_A_MODEL if request else _LATER_COLUMNS_SHOWN
    return sorted({*first, *later[:most_later], len(columns) - 1})


def is_text(dtype: pl.DataType) -> bool:
    """Say whether a type holds strings or categories."""
    return dtype == pl.String or is_declared(dtype)


def floats_and_strings(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the columns of numbers as floats and those of text as strings, so that runs can be joined.

    Columns of any other type tell nothing of totals, and are left out.
    """
    columns = []
    for cells in frame:
        if cells.dtype.is_numeric():
            columns.append(cells.cast(pl.Float64))
        elif is_text(cells.dtype):
            columns.append(cells.cast(pl.String))
    return pl.DataFrame(columns)


def numbers_of(columns: Run, height: int) -> Floats:
    """Return the cells as a columns × rows array, with NaN where a cell holds no finite number."""
    values = np.full((len(columns), height), np.nan)
    text_positions = []
    for position, cells in enumerate(columns):
        if isinstance(cells, np.ndarray):
            values[position] = cells
        elif cells.dtype.is_numeric():
            floats = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
            values[position] = floats.to_numpy()
        elif is_text(cells.dtype):
            text_positions.append(position)
    if text_positions:
        text = pl.concat([columns[position].cast(pl.String) for position in text_positions])
        values[text_positions] = _parse_numbers(text).to_numpy().reshape(len(text_positions), height)
    values[np.isinf(values)] = np.nan
    return values


def _parse_numbers(text: pl.Series) -> pl.Series:
    """Return text as floats. If some numbers are not plainly spelt, it takes the decimal mark that reads the most."""
    numbers = text.cast(pl.Float64, strict=False)
    unread = text.filter(numbers.is_null()).drop_nulls()
    sample = unread.gather_every(len(unread) // _SAMPLED_CELLS + 1)
    if not any(is_number(cell) and re.search(r"\d", cell) for cell in sample):
        return numbers
    require_polars()
    text = unmarked(text)
    return max((parse(text, mark) for mark in MARKS), key=pl.Series.count)
