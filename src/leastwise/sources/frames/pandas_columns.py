"""One column of pandas, held without copying it."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from leastwise.sources.cells.levels import declared
from leastwise.sources.cells.pandas_periods import period_starts
from leastwise.sources.cells.zones import is_known
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.columns import (
    FEW_VALUES,
    MemoryColumn,
    from_arrow,
    from_dictionary,
    from_numpy,
    from_polars,
    from_python,
)


def is_pandas_series(values: Any) -> bool:
    """Say whether this is a pandas Series, without importing pandas."""
    return "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].Series)


def is_pandas_frame(data: Any) -> bool:
    """Say whether this is a pandas DataFrame, without importing pandas."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def is_arrow_text(values: Any) -> bool:
    """Say whether this is a pandas array or index of strings that Arrow holds."""
    return hasattr(values, "dtype") and _is_arrow_backed(values) and values.dtype.type is str


def _is_arrow_backed(values: Any) -> bool:
    return str(getattr(values.dtype, "storage", "")).startswith("pyarrow")


def index_labels(index: Any) -> list[Any]:
    """Return a pandas index as a list. Its own way to list text takes three times as long."""
    if is_arrow_text(index):
        text = index.array.__arrow_array__()
        if not text.null_count:
            return text.to_pylist()
    return index.tolist()


def column_array(frame: Any, position: int) -> Any:
    """Return the array behind a frame's column. Making a Series of each would add a fifth to a small fit's time."""
    if hasattr(frame, "_get_column_array"):
        return frame._get_column_array(position)
    return frame.iloc[:, position].array


def from_pandas_array(values: Any, exposed: bool) -> MemoryColumn | None:
    """Return the array behind a Series as a column, or None unless it is of one of the usual kinds."""
    if isinstance(values, np.ndarray):
        return None if values.dtype.kind in "mM" else from_numpy(values, exposed)
    if hasattr(values, "categories"):
        require_polars()
        codes = values.codes.copy()  # They may be the user's own array, whatever pandas would copy on write.
        return from_dictionary(codes, _declared_categories(values.categories), bool(values.ordered))
    if _is_arrow_backed(values):
        return from_arrow(values.__arrow_array__())
    return None


def from_pandas(series: Any) -> MemoryColumn:
    """Return a pandas Series of any type as a column."""
    # From version 3 an edit copies the data for as long as we hold a Series of them.
    exposed = sys.modules["pandas"].__version__ < "3"
    values = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
    column = from_pandas_array(values, exposed) or _from_unusual_series(series, exposed)
    column.owner = series
    return column


def from_index(index: Any, level: int) -> MemoryColumn:
    """Return one level of a pandas index as a column."""
    # pandas would take a level's position for the name of another level, if that is a number.
    unnamed = index.set_names([None] * index.nlevels)
    return from_pandas(unnamed.get_level_values(level).to_series())


def _from_unusual_series(series: Any, exposed: bool) -> MemoryColumn:
    """Return a Series of periods, times, sparse or nullable numbers, or other objects as a column."""
    pandas = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, pandas.PeriodDtype):
        ordinals = pl.Series(series.array.asi8.copy()).scatter(np.flatnonzero(series.isna()), None)
        return from_polars(period_starts(ordinals, series.array.freqstr))
    if isinstance(dtype, pandas.SparseDtype):
        return from_pandas(series.sparse.to_dense())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _from_zoned_times(series)
    if dtype.kind in "mM":
        times = series.to_numpy(copy=exposed)
        in_microseconds = f"{dtype.kind}8[us]"
        return MemoryColumn(len(times), lambda start, stop: pl.Series(times[start:stop].astype(in_microseconds)))
    if dtype.kind in "fiub":
        nullable = series.array.copy() if exposed else series.array
        return from_arrow(nullable.__arrow_array__())
    return from_python(series.to_numpy(object, na_value=None).tolist())


def _from_zoned_times(series: Any) -> MemoryColumn:
    """Return times with a zone as a column: by way of Arrow if the zone has a name or an offset, else one by one."""
    import pyarrow as pa

    try:
        kind = pa.timestamp("us", series.dtype.tz)
    except (pa.ArrowException, ValueError, AttributeError):
        kind = None
    if kind is None or not (kind.tz.startswith(("+", "-")) or is_known(kind.tz)):  # such as dateutil's local zone
        return from_python(series.tolist())
    utc = series.dt.tz_convert(None).to_numpy().astype("M8[us]")
    return from_arrow(pa.array(utc, from_pandas=True).cast(kind))


def _declared_categories(index: Any) -> pl.Series:
    """Return the categories of a pandas column as a Series whose type declares their order."""
    if len(index) < FEW_VALUES:
        labels = index_labels(index)
        if set(map(type, labels)) == {str}:
            return _enum_series(*labels)
    values = from_pandas(index.to_series()).take(0, len(index))
    if values.dtype == pl.Binary:  # objects that are neither numbers nor text
        values = pl.Series([str(value) for value in index])
    return declared(values)


@lru_cache(32)
def _enum_series(*names: str) -> pl.Series:
    """Return names as an Enum in that order.

    It is cached, since an Enum takes a tenth of a small fit's time to make, and one table has many fits.
    """
    return pl.Series(names, dtype=pl.Enum(names))
