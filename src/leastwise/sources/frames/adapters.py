"""How each kind of table in memory names and hands over its columns."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.sources.frames.columns import MemoryColumn, from_arrow, from_numpy, from_polars, from_python
from leastwise.sources.frames.libraries import ArrowLibrary, Library, PandasLibrary
from leastwise.sources.frames.pandas_columns import (
    column_array,
    from_index,
    from_pandas,
    from_pandas_array,
    index_labels,
    is_pandas_frame,
    is_pandas_series,
)
from leastwise.sources.indexes import are_dated, index_names, saved_index
from leastwise.sources.names import Index
from leastwise.sources.table import Request

_COPIED_CELLS = 1 << 17  # Up to here, copying a pandas column is quicker than making a Series to guard it.
_SAMPLED_LABELS = 5  # of an index, which show whether it holds dates


class FrameAdapter(ABC):
    """A table in memory, for the moment in which its columns are picked."""

    def __init__(self, data: Any, names: list[str]) -> None:
        self.data = data
        self.names = names

    def index(self, request: Request | None) -> Index:
        """Return the names of any levels of a pandas index, by the positions at which `column` gives them."""
        return {}

    @abstractmethod
    def column(self, position: int) -> MemoryColumn:
        """Return the column at this position."""

    def height(self, used: Mapping[str, MemoryColumn]) -> int:
        """Return the number of rows, given the columns that are used."""
        return len(self.data)

    def library(self) -> Library:
        """Return the way in which results go back."""
        return Library()


def adapter_for(data: Any) -> FrameAdapter | None:
    """Return the adapter for the data, or None unless they are of a kind that lies in memory."""
    if isinstance(data, pl.DataFrame):
        return PolarsAdapter(data)
    if is_pandas_frame(data):
        return _PandasAdapter(data)
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow and isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
        return _ArrowAdapter(data)
    if isinstance(data, Mapping):
        return _DictAdapter(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _DictAdapter({name: data[name] for name in data.dtype.names})
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return _DictAdapter({key: [row.get(key) for row in data] for key in keys})
    return None


class PolarsAdapter(FrameAdapter):
    """The adapter of a Polars DataFrame."""

    def __init__(self, data: pl.DataFrame) -> None:
        super().__init__(data, data.columns)

    def column(self, position: int) -> MemoryColumn:
        return from_polars(self.data.to_series(position))


class _ArrowAdapter(FrameAdapter):
    """The adapter of an Arrow table or record batch, whose schema may record the index that it had in pandas."""

    def __init__(self, data: Any) -> None:
        super().__init__(data, list(data.schema.names))
        self._index_names, self._index_range = saved_index(data.schema)

    def index(self, request: Request | None) -> Index:
        """Return the recorded index, unless it is a range of another length than the table."""
        # The record stays with a table whose rows are filtered, and is then no longer true.
        is_stale = self._index_range is not None and len(self._index_range) != len(self.data)
        return {} if is_stale else self._index_names

    def column(self, position: int) -> MemoryColumn:
        """Return a stored column, or past the last of them an index that is recorded only as a range."""
        index = self._index_range
        if position == self.data.num_columns and index is not None:
            return from_numpy(np.arange(index.start, index.stop, index.step))
        return from_arrow(self.data.column(position))

    def library(self) -> Library:
        return ArrowLibrary()


class _PandasAdapter(FrameAdapter):
    """The adapter of a pandas DataFrame. The levels of its index follow its columns."""

    def __init__(self, data: Any) -> None:
        self._labels = index_labels(data.columns)
        super().__init__(data, [str(label) for label in self._labels])

    def index(self, request: Request | None) -> Index:
        """Return the levels of the index, if the request names anything that is no column."""
        if request is None or {*request.names, *request.without} <= set(self.names):
            return {}
        index = self.data.index
        levels = index_names(index.names, are_dated(index[:_SAMPLED_LABELS]), self.names)
        return {len(self.names) + level: name for level, name in levels.items()}

    def column(self, position: int) -> MemoryColumn:
        """Return a column, or past the last of them a level of the index."""
        width = len(self._labels)
        if position >= width:
            return from_index(self.data.index, position - width)
        is_small = len(self.data) * width <= _COPIED_CELLS
        if is_small and (column := from_pandas_array(column_array(self.data, position), exposed=True)):
            return column
        if self.data.columns.is_unique:
            return from_pandas(self.data[self._labels[position]])
        return from_pandas(self.data.iloc[:, position])

    def library(self) -> Library:
        return PandasLibrary(self.data.index)


class _DictAdapter(FrameAdapter):
    """The adapter of a mapping from names to columns, which may each be of another library."""

    def __init__(self, data: Mapping[Any, Any]) -> None:
        self._keys = list(data)
        super().__init__(data, [str(key) for key in self._keys])
        self._shared_index: Any = None  # by which pandas Series are paired, once the first of them is used

    def column(self, position: int) -> MemoryColumn:
        """Return a column. A single value is repeated in every row, as in {"x": [1, 2, 3], "g": "a"}."""
        name = self.names[position]
        values = self.data[self._keys[position]]
        if _is_scalar(values):
            value = values.item() if isinstance(values, np.ndarray) else values
            values = [value] * self._longest_length()
        elif is_pandas_series(values):
            values = self._pair_by_index(name, values)
        return _from_any(name, values)

    def _pair_by_index(self, name: str, series: Any) -> Any:
        """Return a Series in the order of the dict's first one that has the same labels."""
        if self._shared_index is None:
            indexes = (values.index for values in self.data.values() if is_pandas_series(values))
            alike = (index for index in indexes if index.equals(series.index) or _same_labels(index, series.index))
            self._shared_index = next(alike)
        if series.index.equals(self._shared_index):
            return series
        if not _same_labels(series.index, self._shared_index):
            fault = "other labels in its index than the Series before it, or a label twice"
        elif not all(_is_scalar(values) or is_pandas_series(values) for values in self.data.values()):
            fault = "its index in another order than the other Series, and some columns have no index to be paired by"
        else:
            return series.reindex(self._shared_index)
        raise LeastwiseError(
            f"Column {quoted(name)} has {fault}. Make a DataFrame of the columns to pair them by index, "
            "or use to_numpy() to pair them by position."
        )

    def _longest_length(self) -> int:
        columns = (values for values in self.data.values() if not _is_scalar(values) and hasattr(values, "__len__"))
        return max(map(len, columns), default=1)

    def height(self, used: Mapping[str, MemoryColumn]) -> int:
        """Return the length that the used columns share, and refuse them if they have none."""
        if not used:
            return self._longest_length() if self.data else 0
        sizes = {column.size: name for name, column in reversed(list(used.items()))}  # the first column of each size
        if len(sizes) > 1:
            (size, name), (other_size, other_name), *_ = reversed(sizes.items())
            raise LeastwiseError(
                f"Column {quoted(name)} has {counted(size, 'value')} but {quoted(other_name)} has {other_size:,}. "
                "Give all columns the same length."
            )
        return next(iter(sizes))


def _same_labels(index: Any, other: Any) -> bool:
    """Say whether two pandas indexes hold the same labels, each once."""
    return bool(len(index) == len(other) and index.is_unique and other.is_unique and index.isin(other).all())


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def _from_any(name: str, values: Any) -> MemoryColumn:
    """Return a sequence of any library as a column. The name is for a refusal."""
    library = type(values).__module__.partition(".")[0]
    if isinstance(values, pl.Series):
        return from_polars(values.clone())
    if library == "pandas" and getattr(values, "ndim", 0) == 1:
        return from_pandas(sys.modules["pandas"].Series(values))
    if library == "pyarrow" and hasattr(values, "null_count"):
        return from_arrow(values)
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return from_python(values.tolist())
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        if array.size != len(array):
            raise LeastwiseError(f"Column {quoted(name)} has shape {array.shape}. Give each column its own name.")
        return from_numpy(array.reshape(len(array)), exposed=True)
    if isinstance(values, Mapping | set | frozenset):
        raise LeastwiseError(f"Column {quoted(name)} is a {type(values).__name__}. Give a list or an array.")
    return from_python(list(values))
