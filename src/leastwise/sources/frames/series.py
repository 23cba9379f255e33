"""Columns of pandas, Polars, Arrow, NumPy and plain Python, held without copying them."""

import datetime
import decimal
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.arrow_types import PERIOD, is_native, periods_of, to_series
from leastwise.sources.cells.levels import code_type, declared, decoded, dictionary_encode
from leastwise.sources.cells.pandas_periods import period_starts
from leastwise.sources.cells.spellings import written
from leastwise.sources.cells.zones import in_zone, is_known
from leastwise.sources.forking import require_polars
from leastwise.sources.table import DOUBLE_ROUNDING, SINGLE_ROUNDING

_PLAIN: dict[type, float] = dict.fromkeys((pl.Float64, pl.Int64, pl.Int32, pl.Int16, pl.Int8), DOUBLE_ROUNDING)
_PLAIN[pl.Float32] = SINGLE_ROUNDING
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)


@dataclass(slots=True)
class Cells:
    """One column in memory."""

    size: int
    take: Callable[[int, int], pl.Series]
    array: Any = None  # the same rows, where they are a NumPy array of numbers
    dictionary: tuple[Integers, pl.Series] | None = None  # the same rows, as positions among distinct values
    plain: float | None = None  # their rounding, if they are floats, integers or booleans
    exposed: bool = False  # whether their owner can change them in place
    owner: Any = None  # held so that pandas copies on write
    ordered: bool = False  # whether they are categories whose order means less and more

    def __post_init__(self) -> None:
        if self.array is None:
            require_polars()

    @classmethod
    def coded(cls, positions: Integers, values: pl.Series, ordered: bool = False) -> "Cells":
        def take(start: int, stop: int) -> pl.Series:
            return decoded(positions[start:stop], values)

        return cls(len(positions), take, dictionary=(positions, values), ordered=ordered)

    def copy(self) -> "Cells":
        return from_numpy(self.array.copy()) if self.exposed else self


def from_polars(series: pl.Series) -> Cells:
    dtype = series.dtype
    plain = _PLAIN.get(type(dtype))
    if not plain and isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == PERIOD:
        return from_polars(periods_of(series.ext.storage(), dtype.ext_metadata() or ""))
    viewed = bool(plain) and series.n_chunks() == 1 and not series.has_nulls()
    # Polars takes over a NumPy array without a copy, so whoever holds that array can still change the column.
    array = series.to_numpy() if viewed else None

    def take(start: int, stop: int) -> pl.Series:
        return series.slice(start, stop - start)

    return Cells(len(series), take, array, plain=plain, exposed=viewed, ordered=not plain and dtype == pl.Enum)


def from_numpy(array: Any, exposed: bool = False) -> Cells:
    kind = array.dtype.kind
    if kind in "mM":  # Polars has no coarser unit than milliseconds, and no longer one than days
        return from_polars(pl.Series(array.astype(f"{kind}8[us]")))
    if kind == "U":  # coded when the table is opened, so later edits do not matter
        return Cells(len(array), lambda start, stop: pl.Series(array[start:stop].tolist(), dtype=pl.String))
    if kind not in "fiub":
        return from_polars(_objects((array.astype(str) if kind == "S" else array).tolist()))
    if not array.dtype.isnative or array.itemsize > 8:
        array = array.astype(np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("="))
    plain = DOUBLE_ROUNDING if kind != "f" else {8: DOUBLE_ROUNDING, 4: SINGLE_ROUNDING}.get(array.itemsize)
    return Cells(len(array), lambda start, stop: pl.Series(array[start:stop]), array, plain=plain, exposed=exposed)


def _objects(values: Sequence[Any]) -> pl.Series:
    """Python values as one type. A mixture becomes text, to be judged like a column of a file."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(values, dtype=pl.String)
    if kinds != {float} and kinds != {int}:
        values = [_scalar(value) for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, bool} and all(value is None or -(2**63) <= value < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Boolean if kinds == {bool} else pl.Int64, strict=False)
    if float in kinds and kinds <= {int, float, bool}:
        return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    if kinds in ({datetime.date}, {datetime.time}, {datetime.timedelta}):
        return pl.Series(values)
    if kinds == {datetime.datetime} and (zone := _shared_zone(values)):
        microseconds = [None if value is None else (value - _EPOCH) // _MICROSECOND for value in values]
        return in_zone(pl.Series(microseconds, dtype=pl.Int64), zone)
    if kinds <= {str, int, float, bool, decimal.Decimal, datetime.date, datetime.datetime}:
        text = [None if value is None else written(value) for value in values]
        return pl.Series(text, dtype=pl.String)
    return pl.Series([None if value is None else b"" for value in values], dtype=pl.Binary)


def _shared_zone(times: Sequence[datetime.datetime | None]) -> str | None:
    """The name of the one zone that all have, in zoneinfo or pytz. Other times are read from their text."""
    zones = {id(time.tzinfo): time.tzinfo for time in times if time is not None}
    names = {getattr(zone, "key", None) or getattr(zone, "zone", None) for zone in zones.values()}
    name = names.pop() if len(names) == 1 else None
    return name if name and is_known(name) else None


def _scalar(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant") or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, datetime.datetime):  # pandas' Timestamp too
        return datetime.datetime.combine(value.date(), value.timetz())
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return str(value) if isinstance(value, str) or type(value).__name__ in ("Interval", "Period", "UUID") else value


def from_arrow(array: Any) -> Cells:
    import pyarrow as pa

    array = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    kind = array.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return from_polars(pl.DataFrame(pa.table({"": array})).to_series())
    require_polars()
    if len(array) and (pa.types.is_large_string(kind) or pa.types.is_string(kind)):
        coded = array.dictionary_encode().combine_chunks()
        codes = (coded.indices.fill_null(-1) if coded.null_count else coded.indices).to_numpy()
        values = coded.dictionary.to_pylist() if len(coded.dictionary) < 1000 else coded.dictionary
        return Cells.coded(codes.astype(code_type(len(values))), pl.Series(values, dtype=pl.String))
    if is_native(kind) and not pa.types.is_dictionary(kind):
        return Cells(len(array), lambda start, stop: pl.Series(array.slice(start, stop - start)))
    runs = [to_series(chunk) for chunk in array.chunks or [pa.nulls(0, kind)]]
    if not isinstance(runs[0].dtype, pl.Enum):
        return from_polars(pl.concat(runs))
    # Each chunk may have a dictionary of its own.
    order = pl.Enum(pl.concat(run.dtype.categories for run in runs).unique(maintain_order=True))  # type: ignore[attr-defined]
    runs = [run if run.dtype == order else run.cast(pl.String).cast(order) for run in runs]
    return Cells.coded(*dictionary_encode(runs, len(array)), ordered=kind.ordered)


def labels_of(index: Any) -> list[Any]:
    """Of a pandas index, whose own way to list text takes three times as long."""
    text = index.array.__arrow_array__() if is_arrow_text(index) else None
    return list(index.tolist() if text is None or text.null_count else text.to_pylist())


@lru_cache(32)
def _in_order(*names: str) -> pl.Series:
    """Kept, since an Enum takes a tenth of a small fit's time to make, and one table has many fits."""
    return pl.Series(names, dtype=pl.Enum(names))


def _categories(index: Any) -> pl.Series:
    if len(index) < 1000 and set(map(type, listed := labels_of(index))) == {str}:
        return _in_order(*listed)
    values = from_pandas(index.to_series()).take(0, len(index))
    return declared(pl.Series([str(value) for value in index]) if values.dtype == pl.Binary else values)


def pandas_array(frame: Any, position: int) -> Any:
    """Making a Series of each column would add a fifth to the time of a small fit."""
    return frame._get_column_array(position) if hasattr(frame, "_get_column_array") else frame.iloc[:, position].array


def is_arrow_backed(values: Any) -> bool:
    return str(getattr(values.dtype, "storage", "")).startswith("pyarrow")


def is_arrow_text(values: Any) -> bool:
    return hasattr(values, "dtype") and is_arrow_backed(values) and values.dtype.type is str


def from_pandas_array(values: Any, exposed: bool) -> Cells | None:
    """None unless it is of one of the usual kinds."""
    if isinstance(values, np.ndarray):
        return None if values.dtype.kind in "mM" else from_numpy(values, exposed)
    if hasattr(values, "categories"):
        require_polars()
        codes = values.codes.copy()  # They may be the user's own array, whatever pandas would copy on write.
        return Cells.coded(codes, _categories(values.categories), bool(values.ordered))
    return from_arrow(values.__arrow_array__()) if is_arrow_backed(values) else None


def from_pandas(series: Any) -> Cells:
    pandas = sys.modules["pandas"]
    # From version 3 an edit copies the data for as long as we hold a Series of them.
    exposed = pandas.__version__ < "3"
    dtype = series.dtype
    if usual := from_pandas_array(series.to_numpy() if isinstance(dtype, np.dtype) else series.array, exposed):
        cells = usual
    elif isinstance(dtype, pandas.PeriodDtype):
        counts = pl.Series(series.array.asi8.copy()).scatter(np.flatnonzero(series.isna()), None)
        cells = from_polars(period_starts(counts, series.array.freqstr))
    elif isinstance(dtype, pandas.SparseDtype):
        cells = from_pandas(series.sparse.to_dense())
    elif isinstance(dtype, pandas.DatetimeTZDtype):
        cells = _from_zoned(series)
    elif dtype.kind in "mM":
        stamps, unit = series.to_numpy(copy=exposed), f"{dtype.kind}8[us]"
        cells = Cells(len(stamps), lambda start, stop: pl.Series(stamps[start:stop].astype(unit)))
    elif dtype.kind in "fiub":
        cells = from_arrow((series.array.copy() if exposed else series.array).__arrow_array__())
    else:
        cells = from_polars(_objects(series.to_numpy(object, na_value=None).tolist()))
    cells.owner = series
    return cells


def from_index(index: Any, level: int) -> Cells:
    # pandas would take a level's position for the name of another level, if that is a number.
    return from_pandas(index.set_names([None] * index.nlevels).get_level_values(level).to_series())


def _from_zoned(series: Any) -> Cells:
    import pyarrow as pa

    try:
        kind = pa.timestamp("us", series.dtype.tz)
    except (pa.ArrowException, ValueError, AttributeError):
        kind = None
    if kind is None or not (kind.tz.startswith(("+", "-")) or is_known(kind.tz)):  # such as dateutil's local zone
        return from_polars(_objects(series.tolist()))
    utc = series.dt.tz_convert(None).to_numpy().astype("M8[us]")
    return from_arrow(pa.array(utc, from_pandas=True).cast(kind))


def from_any(name: str, values: Any) -> Cells:
    library = type(values).__module__.partition(".")[0]
    if isinstance(values, pl.Series):
        return from_polars(values.clone())
    if library == "pandas" and getattr(values, "ndim", 0) == 1:
        return from_pandas(sys.modules["pandas"].Series(values))
    if library == "pyarrow" and hasattr(values, "null_count"):
        return from_arrow(values)
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return from_polars(_objects(values.tolist()))
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        if array.size != len(array):
            raise LeastwiseError(f"Column {quoted(name)} has shape {array.shape}. Give each column its own name.")
        return from_numpy(array.reshape(len(array)), exposed=True)
    if isinstance(values, Mapping | set | frozenset):
        raise LeastwiseError(f"Column {quoted(name)} is a {type(values).__name__}. Give a list or an array.")
    return from_polars(_objects(list(values)))
