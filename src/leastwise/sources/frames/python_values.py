"""A list of Python objects as a column of one type."""

import datetime
import decimal
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.sources.cells.spellings import written
from leastwise.sources.cells.zones import in_zone, is_known

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_WRITABLE_TYPES = {str, int, float, bool, decimal.Decimal, datetime.date, datetime.datetime}
# These go by their names, so that their libraries need not be imported.
_MISSING_TYPE_NAMES = ("NAType", "NaTType", "MaskedConstant")
_TEXT_TYPE_NAMES = ("Interval", "Period", "UUID")


def series_of(values: Sequence[Any]) -> pl.Series:
    """Return Python values as a Series. A mixture of types becomes text, to be judged like a column of a file."""
    types = _types_of(values)
    if types <= {str}:
        return pl.Series(values, dtype=pl.String)
    if types != {float} and types != {int}:
        values = [_as_builtin(value) for value in values]
        types = _types_of(values)
    if types <= {int, bool} and all(value is None or -(2**63) <= value < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Boolean if types == {bool} else pl.Int64, strict=False)
    if float in types and types <= {int, float, bool}:
        return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    if types in ({datetime.date}, {datetime.time}, {datetime.timedelta}):
        return pl.Series(values)
    if types == {datetime.datetime} and (zone := _shared_zone(values)):
        microseconds = [None if value is None else (value - _EPOCH) // _MICROSECOND for value in values]
        return in_zone(pl.Series(microseconds, dtype=pl.Int64), zone)
    if types <= _WRITABLE_TYPES:
        return pl.Series([None if value is None else written(value) for value in values], dtype=pl.String)
    # Other objects are neither numbers nor text. The column shows only which of them are missing.
    return pl.Series([None if value is None else b"" for value in values], dtype=pl.Binary)


def _types_of(values: Sequence[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _shared_zone(times: Sequence[datetime.datetime | None]) -> str | None:
    """Return the name of the one zoneinfo or pytz zone that all times have. Other times are read from their text."""
    zones = {id(time.tzinfo): time.tzinfo for time in times if time is not None}
    names = {getattr(zone, "key", None) or getattr(zone, "zone", None) for zone in zones.values()}
    if len(names) != 1:
        return None
    (name,) = names
    return name if name and is_known(name) else None


def _as_builtin(value: Any) -> Any:
    """Return a scalar of NumPy or pandas as one of Python's own types, and any kind of missing value as None."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    type_name = type(value).__name__
    if type_name in _MISSING_TYPE_NAMES or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, datetime.datetime):  # pandas' Timestamp too
        return datetime.datetime.combine(value.date(), value.timetz())
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, str) or type_name in _TEXT_TYPE_NAMES:
        return str(value)
    return value
