"""The kinds of table that lie in memory: how their columns are found, and how results go back."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.sources.cells.levels import dictionary_encode, is_declared
from leastwise.sources.frames.series import (
    Cells,
    from_any,
    from_arrow,
    from_index,
    from_numpy,
    from_pandas,
    from_pandas_array,
    from_polars,
    labels_of,
    pandas_array,
)
from leastwise.sources.indexes import are_dated, index_names, saved_index
from leastwise.sources.names import Index
from leastwise.sources.table import Request, Result, as_polars

_COPIED_CELLS = 1 << 17


class Library:
    """How results go back and rows are named. It holds none of the columns."""

    def locate(self, row: int) -> str:
        return f"row {row}"

    def export(self, frame: Result, rows: Integers | None) -> Any:
        return as_polars(frame)


class _ArrowLibrary(Library):
    def export(self, frame: Result, rows: Integers | None) -> Any:
        return as_polars(frame).to_arrow()


@dataclass
class PandasLibrary(Library):
    index: Any

    def locate(self, row: int) -> str:
        label = self.index[row : row + 1].tolist()[0]
        if isinstance(label, tuple):
            return f"row {quoted(', '.join(map(str, label)))}"
        return f"row {label if isinstance(label, int) else quoted(str(label).removesuffix(' 00:00:00'))}"

    def export(self, frame: Result, rows: Integers | None) -> Any:
        columns = frame if isinstance(frame, Mapping) else {series.name: _for_pandas(series) for series in frame}
        index = None if rows is None else self.index if len(rows) == len(self.index) else self.index.take(rows)
        return sys.modules["pandas"].DataFrame(columns, index=index, copy=False)


def _for_pandas(series: pl.Series) -> Any:
    """By way of NumPy, since Polars' own conversion needs pyarrow."""
    pandas, dtype = sys.modules["pandas"], series.dtype
    if is_declared(dtype):
        codes, values = dictionary_encode([series], len(series))
        return pandas.Categorical.from_codes(codes, values.cast(pl.String).to_list())
    if zone := getattr(dtype, "time_zone", None):
        return pandas.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(zone)
    return series.to_numpy(writable=True)


class Frame(ABC):
    """A table in memory, for the moment in which its columns are picked."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @abstractmethod
    def names(self) -> list[str]: ...

    def index(self, columns: list[str], request: Request | None) -> Index:
        return {}

    @abstractmethod
    def cells(self, position: int) -> Cells: ...

    def height(self, used: dict[str, Cells]) -> int:
        return len(self.data)

    def library(self) -> Library:
        return Library()


class PolarsFrame(Frame):
    def names(self) -> list[str]:
        return list(self.data.columns)

    def cells(self, position: int) -> Cells:
        return from_polars(self.data.to_series(position))


class _ArrowFrame(Frame):
    def names(self) -> list[str]:
        return list(self.data.schema.names)

    def index(self, columns: list[str], request: Request | None) -> Index:
        index, self._counted = saved_index(self.data.schema)
        # The record stays with a table whose rows are filtered, and is then no longer true.
        return index if self._counted is None or len(self._counted) == len(self.data) else {}

    def cells(self, position: int) -> Cells:
        if position == self.data.num_columns and (counted := self._counted) is not None:
            return from_numpy(np.arange(counted.start, counted.stop, counted.step))
        return from_arrow(self.data.column(position))

    def library(self) -> Library:
        return _ArrowLibrary()


class _PandasFrame(Frame):
    def names(self) -> list[str]:
        self._labels = labels_of(self.data.columns)
        return [str(label) for label in self._labels]

    def index(self, columns: list[str], request: Request | None) -> Index:
        if request is None or {*request.names, *request.without} <= set(columns):
            return {}
        index = self.data.index
        levels = index_names(index.names, are_dated(index[:5]), columns)
        return {len(columns) + level: name for level, name in levels.items()}

    def cells(self, position: int) -> Cells:
        if position >= len(self._labels):
            return from_index(self.data.index, position - len(self._labels))
        small = len(self.data) * len(self._labels) <= _COPIED_CELLS
        if small and (cells := from_pandas_array(pandas_array(self.data, position), exposed=True)):
            return cells
        column = self.data[self._labels[position]] if self.data.columns.is_unique else None
        return from_pandas(self.data.iloc[:, position] if column is None else column)

    def library(self) -> Library:
        return PandasLibrary(self.data.index)


class _DictFrame(Frame):
    def names(self) -> list[str]:
        self._keys = list(self.data)
        self._index: Any = None  # of the first pandas Series that is used
        return [str(key) for key in self._keys]

    def cells(self, position: int) -> Cells:
        values = self.data[self._keys[position]]
        if _is_scalar(values):  # as in {"x": [1, 2, 3], "g": "a"}
            values = [values.item() if isinstance(values, np.ndarray) else values] * self._longest()
        if "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].Series):
            values = self._paired(str(self._keys[position]), values)
        return from_any(str(self._keys[position]), values)

    def _paired(self, name: str, series: Any) -> Any:
        """A Series in the order of the dict's first one that has the same labels."""
        if self._index is None:
            indexes = (
                values.index for values in self.data.values() if isinstance(values, sys.modules["pandas"].Series)
            )
            self._index = next(index for index in indexes if index.equals(series.index) or _same(index, series.index))
        if series.index.equals(self._index):
            return series
        if not _same(series.index, self._index):
            fault = "other labels in its index than the Series before it, or a label twice"
        elif not all(_is_scalar(v) or isinstance(v, sys.modules["pandas"].Series) for v in self.data.values()):
            fault = "its index in another order than the other Series, and some columns have no index to be paired by"
        else:
            return series.reindex(self._index)
        raise LeastwiseError(
            f"Column {quoted(name)} has {fault}. Make a DataFrame of the columns to pair them by index, "
            "or use to_numpy() to pair them by position."
        )

    def _longest(self) -> int:
        return max((len(v) for v in self.data.values() if not _is_scalar(v) and hasattr(v, "__len__")), default=1)

    def height(self, used: dict[str, Cells]) -> int:
        sizes = {cells.size: name for name, cells in reversed(used.items())}
        if len(sizes) > 1:
            (one, first), (other, second), *_ = reversed(sizes.items())
            raise LeastwiseError(
                f"Column {quoted(first)} has {counted(one, 'value')} but {quoted(second)} has {other:,}. "
                "Give all columns the same length."
            )
        return next(iter(sizes)) if sizes else self._longest() if self.data else 0


def _same(index: Any, other: Any) -> bool:
    """Whether two pandas indexes hold the same labels, each once."""
    return bool(len(index) == len(other) and index.is_unique and other.is_unique and index.isin(other).all())


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def as_memory_frame(data: Any) -> Frame | None:
    """The data as a Frame, if they are of a kind that lies in memory."""
    if isinstance(data, pl.DataFrame):
        return PolarsFrame(data)
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return _PandasFrame(data)
    if "pyarrow" in sys.modules and isinstance(data, sys.modules["pyarrow"].Table | sys.modules["pyarrow"].RecordBatch):
        return _ArrowFrame(data)
    if isinstance(data, Mapping):
        return _DictFrame(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _DictFrame({name: data[name] for name in data.dtype.names})
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return _DictFrame({key: [row.get(key) for row in data] for key in keys})
    return None
