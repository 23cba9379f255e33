"""One column of Polars, NumPy or Arrow, held without copying it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.sources.cells.arrow_types import PERIOD, is_native, periods_of, to_series
from leastwise.sources.cells.levels import DictionaryEncoding, code_type, decoded, dictionary_encode
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.python_values import series_of
from leastwise.sources.table import DOUBLE_ROUNDING, SINGLE_ROUNDING

FEW_VALUES = 1000  # Fewer strings than these reach Polars soonest by way of a Python list.

_ROUNDING_BY_TYPE: dict[type, float] = {
    pl.Float64: DOUBLE_ROUNDING,
    pl.Float32: SINGLE_ROUNDING,
    pl.Int64: DOUBLE_ROUNDING,
    pl.Int32: DOUBLE_ROUNDING,
    pl.Int16: DOUBLE_ROUNDING,
    pl.Int8: DOUBLE_ROUNDING,
}
_ROUNDING_BY_FLOAT_BYTES = {8: DOUBLE_ROUNDING, 4: SINGLE_ROUNDING}


@dataclass(slots=True)
class MemoryColumn:
    """One column in memory, of which any run of rows can be had as a Polars Series."""

    size: int
    take: Callable[[int, int], pl.Series]  # gives the rows from a start to a stop
    array: Any = None  # the same rows, where they are a NumPy array of numbers
    dictionary: DictionaryEncoding | None = None  # the same rows, where they are so encoded
    rounding: float | None = None  # if they are plain floats, integers or booleans
    exposed: bool = False  # whether their owner can change them in place
    owner: Any = None  # held so that pandas copies on write
    ordered: bool = False  # whether they are categories whose order means less and more

    def __post_init__(self) -> None:
        if self.array is None:  # Only an array of numbers can be read without Polars' threads.
            require_polars()

    def protected(self) -> "MemoryColumn":
        """Return the column itself, or a copy if its owner could change it."""
        return from_numpy(self.array.copy()) if self.exposed else self


def from_dictionary(positions: Integers, values: pl.Series, ordered: bool = False) -> MemoryColumn:
    """Return the column whose rows are the values at these positions."""

    def take(start: int, stop: int) -> pl.Series:
        return decoded(positions[start:stop], values)

    return MemoryColumn(len(positions), take, dictionary=DictionaryEncoding(positions, values), ordered=ordered)


def from_polars(series: pl.Series) -> MemoryColumn:
    """Return a Polars Series as a column. Periods from pandas become the moments at which they begin."""

    def take(start: int, stop: int) -> pl.Series:
        return series.slice(start, stop - start)

    dtype = series.dtype
    rounding = _ROUNDING_BY_TYPE.get(type(dtype))
    if rounding is None:
        if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == PERIOD:
            return from_polars(periods_of(series.ext.storage(), dtype.ext_metadata() or ""))
        return MemoryColumn(len(series), take, ordered=dtype == pl.Enum)
    if series.n_chunks() != 1 or series.has_nulls():  # NumPy can have no view of these.
        return MemoryColumn(len(series), take, rounding=rounding)
    # Polars takes over a NumPy array without a copy, so whoever holds that array can still change the column.
    return MemoryColumn(len(series), take, series.to_numpy(), rounding=rounding, exposed=True)


def from_numpy(array: Any, exposed: bool = False) -> MemoryColumn:
    """Return a NumPy array of one dimension as a column. It is `exposed` if its owner can change it in place."""
    kind = array.dtype.kind
    if kind in "mM":  # Polars has no coarser unit than milliseconds, and no longer one than days.
        return from_polars(pl.Series(array.astype(f"{kind}8[us]")))
    if kind == "U":  # Text is coded when the table is opened, so later edits do not matter.
        return MemoryColumn(len(array), lambda start, stop: pl.Series(array[start:stop].tolist(), dtype=pl.String))
    if kind == "S":
        return from_python(array.astype(str).tolist())
    if kind not in "fiub":
        return from_python(array.tolist())

    if array.itemsize > 8:  # extended precision
        array = array.astype(np.float64)
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))

    def take(start: int, stop: int) -> pl.Series:
        return pl.Series(array[start:stop])

    rounding = _ROUNDING_BY_FLOAT_BYTES.get(array.itemsize) if kind == "f" else DOUBLE_ROUNDING
    return MemoryColumn(len(array), take, array, rounding=rounding, exposed=exposed)


def from_python(values: list[Any]) -> MemoryColumn:
    """Return a list of Python objects as a column."""
    return from_polars(series_of(values))


def from_arrow(array: Any) -> MemoryColumn:
    """Return an Arrow array, whole or in chunks, as a column."""
    import pyarrow as pa

    if isinstance(array, pa.Array):
        array = pa.chunked_array([array])
    kind = array.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return from_polars(pl.DataFrame(pa.table({"": array})).to_series())
    require_polars()
    if len(array) and (pa.types.is_large_string(kind) or pa.types.is_string(kind)):
        return _from_arrow_text(array)
    if is_native(kind) and not pa.types.is_dictionary(kind):
        return MemoryColumn(len(array), lambda start, stop: pl.Series(array.slice(start, stop - start)))
    runs = [to_series(chunk) for chunk in array.chunks or [pa.nulls(0, kind)]]
    if isinstance(runs[0].dtype, pl.Enum):
        return _from_categories(runs, len(array), kind.ordered)
    return from_polars(pl.concat(runs))


def _from_arrow_text(text: Any) -> MemoryColumn:
    """Return Arrow's strings as a column, encoded by Arrow itself so that only the distinct ones are converted."""
    encoded = text.dictionary_encode().combine_chunks()
    indices = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    values = encoded.dictionary
    if len(values) < FEW_VALUES:
        values = values.to_pylist()
    positions = indices.to_numpy().astype(code_type(len(values)))
    return from_dictionary(positions, pl.Series(values, dtype=pl.String))


def _from_categories(runs: list[Any], size: int, ordered: bool) -> MemoryColumn:
    """Return Series of Enum types as one column. Each chunk of an Arrow array may have categories of its own."""
    categories = pl.concat(run.dtype.categories for run in runs).unique(maintain_order=True)
    dtype = pl.Enum(categories)
    runs = [run if run.dtype == dtype else run.cast(pl.String).cast(dtype) for run in runs]
    positions, values = dictionary_encode(runs, size)
    return from_dictionary(positions, values, ordered)
