"""The columns of a table in memory that are examined for totals. No more of their rows are converted than need be.

A column here is as its library holds it: a Polars Series, a pandas, Arrow or NumPy array, or a list. The model may not
use it, so a column that cannot be read is passed over and never refused.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.sources.cells.levels import RUN
from leastwise.sources.forking import polars_works
from leastwise.sources.frames.pandas_columns import column_array, index_labels, is_arrow_text, is_pandas_frame
from leastwise.sources.totals.columns import Run, is_text
from leastwise.sources.totals.ends import END_ROWS, SHORT_TABLE
from leastwise.sources.totals.findings import FEWEST_ROWS
from leastwise.sources.totals.labels import TextGlance, mentions_totals, names_a_few_totals
from leastwise.sources.totals.screen import SignOfTotals, gives_cause, screen_numbers

_UNREADABLE = (TypeError, ValueError, KeyError, NotImplementedError)
_EVERY_ROW = slice(None)
_MOST_GLANCED_BYTES = 100 * SHORT_TABLE  # The slice of an Arrow array keeps the text of the whole array.
# These are NumPy's kinds of types.
_NUMBER_KINDS = "fiu"
_TEXT_KINDS = "OUT"
_TRUTH_AND_TIME_KINDS = "bmM"


class ExaminedColumns:
    """Some columns of a pandas, Polars or Arrow table or of a dict, with any text in a pandas index."""

    def __init__(self, data: Any, positions: Sequence[int], size: int) -> None:
        self._columns = _pick_columns(data, positions)
        self._size = size
        self._end_spans = [_EVERY_ROW] if size <= 2 * END_ROWS else [slice(END_ROWS), slice(size - END_ROWS, size)]

    def give_cause(self) -> bool:
        """Say whether the ends of the table, or the names of rows between them, are reason to search it."""
        looks_ordinary = self._look_ordinary()
        has_seen_all_text = self._size <= (SHORT_TABLE if looks_ordinary else 2 * END_ROWS)
        if not has_seen_all_text and self.have_named_rows():
            return True
        return not looks_ordinary and gives_cause(self.ends(), self._size)

    def _look_ordinary(self) -> bool:
        """Say whether a glance shows no sign of totals, as in most tables. False decides nothing.

        Every fit pays for this, so it reads text where it lies, which for pandas takes about half the time
        of `gives_cause`. It sees the numbers at the ends, and all the text of a short table.
        """
        if self._size < FEWEST_ROWS:
            return True
        text_spans = [_EVERY_ROW] if self._size <= SHORT_TABLE else self._end_spans
        numbers = []
        try:
            for column in self._columns:
                if len(column) != self._size or not hasattr(column, "dtype"):
                    return False
                glance = _glance_at_text(column, text_spans)
                if glance is None:
                    numbers += _numbers_in(column, self._end_spans)
                elif not glance.is_ordinary:
                    return False
            height = min(self._size, 2 * END_ROWS)
            values = np.concatenate(numbers or [np.empty(0)], dtype=np.float64).reshape(-1, height)
        except _UNREADABLE:
            return False
        return not np.isinf(values).any() and screen_numbers(values, self._size) is SignOfTotals.NONE

    def have_named_rows(self) -> bool:
        """Say whether a few rows anywhere in the table are named like totals. Columns of numbers are not read."""
        for column in self._columns:
            try:
                if _may_hold_text(column) and polars_works() and names_a_few_totals(_text_runs(column)):
                    return True
            except _UNREADABLE:
                continue
        return False

    def ends(self) -> Run:
        """Return the first and last rows."""
        return self.rows(*self._end_spans)

    def rows(self, *spans: slice) -> Run:
        """Return the rows of one span, or those of two joined."""
        run = []
        for column in self._columns:
            try:
                if len(column) == self._size and not isinstance(column, str | bytes):
                    parts = [_convert(column, span) for span in spans]
                    run.append(parts[0] if len(parts) == 1 else _join(*parts))
            except _UNREADABLE:
                continue
        return run


def _pick_columns(data: Any, positions: Sequence[int]) -> list[Any]:
    """Return the columns at these positions, as their library holds them."""
    if isinstance(data, pl.DataFrame):
        return list(map(data.to_series, positions))
    if isinstance(data, Mapping):
        return _pick_from_dict(list(data.values()), positions)
    if not is_pandas_frame(data):  # of Arrow
        return list(map(data.column, positions))
    width = len(data.columns)
    columns = [column_array(data, position) for position in positions if position < width]
    if data.index.dtype.kind == "O":
        levels = map(data.index.get_level_values, range(data.index.nlevels))
        columns += [level.array for level in levels if level.dtype.kind == "O"]
    return columns


def _pick_from_dict(columns: list[Any], positions: Sequence[int]) -> list[Any]:
    """Return the columns at these positions, less any pandas Series in another order than the first.

    Such a Series is paired by its index, and so its rows are not those of the others.
    """
    first_index = next((column.index for column in columns if hasattr(column, "iloc")), None)
    picked = (columns[position] for position in positions)
    aligned = (column for column in picked if not hasattr(column, "iloc") or column.index.equals(first_index))
    return [getattr(column, "array", column) for column in aligned]


def _convert(column: Any, span: slice = _EVERY_ROW) -> Any:
    """Return some rows as a Polars Series or a NumPy array of numbers. It raises TypeError if they can be neither."""
    values = column if span == _EVERY_ROW else column[span]
    if isinstance(values, pl.Series):
        return values
    if is_arrow_text(values):
        return pl.Series(values.__arrow_array__())
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in _NUMBER_KINDS + _TEXT_KINDS:
        raise TypeError
    if array.dtype.kind in _TEXT_KINDS:
        return pl.Series([None if value is None else str(value) for value in array.tolist()], dtype=pl.String)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, array)
    return array


def _join(head: Any, tail: Any) -> Any:
    """Return the two converted ends of a column as one. One may have come out as numbers, and the other as text."""
    if isinstance(head, np.ndarray) and isinstance(tail, np.ndarray):
        return np.concatenate([head, tail])
    if type(head) is type(tail):
        return pl.Series(head).append(pl.Series(tail))
    return _convert([*head, *tail])


def _is_plain_array(column: Any) -> bool:
    return type(column) is np.ndarray and column.ndim == 1


def _numbers_in(column: Any, spans: Sequence[slice]) -> list[Any]:
    """Return an array for each span of a column that is not text, or none if it holds no numbers either."""
    if isinstance(column, pl.Series):
        return [column[span].to_numpy() for span in spans] if column.dtype.is_numeric() else []
    if column.dtype.kind in _TRUTH_AND_TIME_KINDS:
        return []
    if _is_plain_array(column):
        return [column[span] for span in spans]
    return [_convert(column, span) for span in spans]


def _glance_at_text(column: Any, spans: Sequence[slice]) -> TextGlance | None:
    """Return a glance at these spans of a column, or None unless it is text."""
    holds_text = is_text(column.dtype) if isinstance(column, pl.Series) else column.dtype.kind in _TEXT_KINDS
    if not holds_text:
        return None
    if hasattr(column, "categories") and len(column.categories) <= END_ROWS:  # of pandas
        names = list(map(str, index_labels(column.categories)))
        return TextGlance(names, "".join(names))
    if len(column) <= SHORT_TABLE and is_arrow_text(column) and (glance := _glance_at_buffer(column.__arrow_array__())):
        return glance
    if _is_plain_array(column):
        cells = list(filter(None, chain.from_iterable(column[span].tolist() for span in spans)))
        outer_cells = list(map(str, cells[:1] + cells[-3:]))
        return TextGlance(outer_cells, "".join(map(str, set(cells))))
    parts = [_convert(column, span) for span in spans]
    if any(isinstance(part, np.ndarray) for part in parts):  # categories that are numbers
        return None
    return TextGlance.of(chain.from_iterable(part.to_list() for part in parts))


def _glance_at_buffer(text: Any) -> TextGlance | None:
    """Return a glance at Arrow's strings, which already lie end to end, or None if their buffer will not serve."""
    if text.num_chunks != 1:
        return None
    outer_cells = [text[row].as_py() for row in (0, -3, -2, -1)]
    letters = text.chunk(0).buffers()[-1]
    if all(outer_cells) and len(letters) < _MOST_GLANCED_BYTES and text.type == "large_string":
        return TextGlance(outer_cells, str(letters, "latin-1"))
    return None


def _may_hold_text(column: Any) -> bool:
    """Say whether a column's type allows text. A list is judged by its ends."""
    if isinstance(column, pl.Series):
        return is_text(column.dtype)
    if hasattr(column, "dtype"):
        return column.dtype.kind in _TEXT_KINDS and not hasattr(column.dtype, "freq")  # which pandas' periods have
    if hasattr(column, "null_count"):  # of Arrow
        return "string" in str(column.type)
    if isinstance(column, str):
        return False
    return any(isinstance(cell, str) for cell in [*column[:END_ROWS], *column[-END_ROWS:]])


def _text_runs(column: Any) -> Iterator[pl.Series]:
    """Yield a column's text, less any rows that can be seen more cheaply not to mention totals."""
    if _categories_rule_out_totals(column):
        return
    if is_arrow_text(column):
        column = column.__arrow_array__()
    for start in range(0, len(column), RUN):
        run = column[start : start + RUN]
        if isinstance(run, pl.Series):
            yield run
        elif hasattr(run, "null_count"):  # of Arrow
            chunks = getattr(run, "chunks", [run])
            yield from (pl.Series(chunk) for chunk in chunks if _may_mention_totals(chunk))
        else:
            cells = run.tolist() if hasattr(run, "tolist") else run
            text = list(filter(str.__instancecheck__, cells))  # This keeps the strings with no loop in Python.
            if mentions_totals(pl.Series(["".join(text)])):
                yield pl.Series(text, dtype=pl.String)


def _categories_rule_out_totals(column: Any) -> bool:
    """Say whether a column declares its categories, and none of them mentions a total."""
    if hasattr(column, "categories"):  # of pandas
        names = column.categories.array
        return not (_may_hold_text(names) and any(map(mentions_totals, _text_runs(names))))
    return isinstance(getattr(column, "dtype", None), pl.Enum) and not mentions_totals(column.dtype.categories)


def _may_mention_totals(text: Any) -> bool:
    """Say whether an Arrow array may mention a total.

    Arrow keeps its text end to end, so that it can be searched as one long cell, which is much quicker.
    """
    import pyarrow as pa

    if text.type not in (pa.string(), pa.large_string()) or not len(text):
        return True
    _, offsets_buffer, letters = text.buffers()
    offset_type = np.int32 if text.type == pa.string() else np.int64
    offsets = np.frombuffer(offsets_buffer, offset_type, text.offset + len(text) + 1)
    first_and_last = pa.py_buffer(offsets[[text.offset, -1]])
    one_cell = pa.Array.from_buffers(text.type, 1, [None, first_and_last, letters])
    return mentions_totals(pl.Series(one_cell))
