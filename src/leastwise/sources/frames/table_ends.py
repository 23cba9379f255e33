"""Some rows of some columns of a table in memory, to look for totals in. No other row is converted."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.sources.cells.levels import RUN
from leastwise.sources.forking import polars_works
from leastwise.sources.frames.series import is_arrow_text, labels_of, pandas_array
from leastwise.sources.totals.search import SHORT, Words, names_a_few, speaks_of_totals, stands_out
from leastwise.sources.totals.summaries import EDGE, Run, is_text


def at_ends(size: int) -> list[slice]:
    return [slice(None)] if size <= 2 * EDGE else [slice(EDGE), slice(size - EDGE, size)]


def is_quiet(data: Any, positions: Sequence[int], size: int) -> bool:
    """Whether a glance shows no totals, as in most tables. Of a long table it sees the ends. Every fit pays for it."""
    if size < 3:
        return True
    numbers, spans = [], at_ends(size)
    try:
        for column in _columns(data, positions):
            if len(column) != size or not hasattr(column, "dtype"):
                return False
            if words := _words(column, [slice(None)] if size <= SHORT else spans):
                if not words.says_nothing:
                    return False
            elif isinstance(column, pl.Series):
                numbers += [column[span].to_numpy() for span in spans if column.dtype.is_numeric()]
            elif column.dtype.kind not in "bmM":
                plain = type(column) is np.ndarray and column.ndim == 1
                numbers += [column[span] if plain else _cells(column[span]) for span in spans]
        values = np.concatenate(numbers or [np.empty(0)], dtype=np.float64).reshape(-1, min(size, 2 * EDGE))
    except (TypeError, ValueError, KeyError, NotImplementedError):
        return False
    return not (np.isinf(values).any() or any(stands_out(values, size)))


def _words(column: Any, spans: Sequence[slice]) -> Words | None:
    """None unless the column is text."""
    if not (is_text(column.dtype) if isinstance(column, pl.Series) else column.dtype.kind in "OUT"):
        return None
    if hasattr(column, "categories") and len(column.categories) <= EDGE:  # of pandas
        return Words(names := list(map(str, labels_of(column.categories))), "".join(names))
    if len(column) <= SHORT and is_arrow_text(column) and (text := column.__arrow_array__()).num_chunks == 1:
        outer, joined = [text[at].as_py() for at in (0, -3, -2, -1)], text.chunk(0).buffers()[-1]
        if all(outer) and len(joined) < 100 * SHORT and text.type == "large_string":
            return Words(outer, str(joined, "latin-1"))
    if type(column) is np.ndarray and column.ndim == 1:
        cells = list(filter(None, chain.from_iterable(column[span].tolist() for span in spans)))
        return Words(list(map(str, cells[:1] + cells[-3:])), "".join(map(str, set(cells))))
    parts = [_cells(column if span == slice(None) else column[span]) for span in spans]
    if any(isinstance(cells, np.ndarray) for cells in parts):  # categories that are numbers
        return None
    return Words.of(chain.from_iterable(cells.to_list() for cells in parts))


def has_named_rows(data: Any, positions: Sequence[int]) -> bool:
    """Whether a few rows anywhere in the table are named like totals. Columns of numbers are not read."""
    for column in _columns(data, positions):
        try:
            if _may_hold_text(column) and polars_works() and names_a_few(_text_runs(column)):
                return True
        except (TypeError, ValueError, KeyError, NotImplementedError):
            continue
    return False


def _may_hold_text(column: Any) -> bool:
    if isinstance(column, pl.Series):
        return is_text(column.dtype)
    if hasattr(column, "dtype"):
        return column.dtype.kind in "OUT" and not hasattr(column.dtype, "freq")  # which pandas' periods have
    if hasattr(column, "null_count"):  # of Arrow
        return "string" in str(column.type)
    return not isinstance(column, str) and any(isinstance(cell, str) for cell in [*column[:EDGE], *column[-EDGE:]])


def _text_runs(column: Any) -> Iterator[pl.Series]:
    """A column's text, less any rows that can be seen more cheaply not to speak of totals."""
    if hasattr(column, "categories"):  # of pandas
        names = column.categories.array
        if not (_may_hold_text(names) and any(map(speaks_of_totals, _text_runs(names)))):
            return
    elif isinstance(getattr(column, "dtype", None), pl.Enum) and not speaks_of_totals(column.dtype.categories):
        return
    column = column.__arrow_array__() if is_arrow_text(column) else column
    for start in range(0, len(column), RUN):
        run = column[start : start + RUN]
        if isinstance(run, pl.Series):
            yield run
        elif hasattr(run, "null_count"):
            yield from (pl.Series(chunk) for chunk in getattr(run, "chunks", [run]) if _may_speak(chunk))
        else:
            cells = run.tolist() if hasattr(run, "tolist") else run
            text = list(filter(str.__instancecheck__, cells))
            if speaks_of_totals(pl.Series(["".join(text)])):
                yield pl.Series(text, dtype=pl.String)


def _may_speak(text: Any) -> bool:
    """Arrow keeps its text end to end, so that it can be searched as one long cell, which is much quicker."""
    import pyarrow as pa

    if text.type not in (pa.string(), pa.large_string()) or not len(text):
        return True
    _, starts, letters = text.buffers()
    bounds = np.frombuffer(starts, np.int32 if text.type == pa.string() else np.int64, len(text) + 1 + text.offset)
    outer = pa.py_buffer(bounds[[text.offset, -1]])
    return speaks_of_totals(pl.Series(pa.Array.from_buffers(text.type, 1, [None, outer, letters])))


def margin(data: Any, positions: Sequence[int], size: int, rows: Sequence[slice]) -> Run:
    """`data` is a pandas, Polars or Arrow table, or a dict. A column that cannot be read is left out."""
    found = []
    for column in _columns(data, positions):
        try:
            if len(column) == size and not isinstance(column, str | bytes):
                parts = [_cells(column if span == slice(None) else column[span]) for span in rows]
                found.append(parts[0] if len(parts) == 1 else _joined(*parts))
        except (TypeError, ValueError, KeyError, NotImplementedError):
            continue
    return found


def _columns(data: Any, positions: Sequence[int]) -> Sequence[Any]:
    if isinstance(data, pl.DataFrame):
        return list(map(data.to_series, positions))
    if isinstance(data, Mapping):
        # A Series in another order than the first is paired by its index, and so not by position.
        columns = map(list(data.values()).__getitem__, positions)
        series = [column for column in data.values() if hasattr(column, "iloc")]
        aligned = (c for c in columns if not hasattr(c, "iloc") or c.index.equals(series[0].index))
        return [getattr(column, "array", column) for column in aligned]
    if "pandas" not in sys.modules or not isinstance(data, sys.modules["pandas"].DataFrame):
        return list(map(data.column, positions))
    names = map(data.index.get_level_values, range(data.index.nlevels)) if data.index.dtype.kind == "O" else ()
    width = len(data.columns)
    return [
        *(pandas_array(data, at) for at in positions if at < width),
        *(n.array for n in names if n.dtype.kind == "O"),
    ]


def _cells(values: Any) -> Any:
    if isinstance(values, pl.Series):
        return values
    if is_arrow_text(values):
        return pl.Series(values.__arrow_array__())
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "fiuOUT":
        raise TypeError
    if array.dtype.kind in "fiu":
        return np.where(values.mask, np.nan, array) if isinstance(values, np.ma.MaskedArray) else array
    return pl.Series([None if value is None else str(value) for value in array.tolist()], dtype=pl.String)


def _joined(head: Any, tail: Any) -> Any:
    if isinstance(head, np.ndarray) and isinstance(tail, np.ndarray):
        return np.concatenate([head, tail])
    return pl.Series(head).append(pl.Series(tail)) if type(head) is type(tail) else _cells([*head, *tail])
