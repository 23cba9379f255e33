"""Arrow's types as those of Polars, which has fewer and panics at some of the rest."""

import json
import re
from typing import Any

import polars as pl

from leastwise.sources.cells.levels import declared
from leastwise.sources.cells.pandas_periods import period_starts
from leastwise.sources.cells.zones import in_zone

# Polars takes an offset from UTC only in whole hours. These zones have kept theirs for decades.
_ZONES = {
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+09:30": "Australia/Darwin",
    "-09:30": "Pacific/Marquesas",
}
PERIOD = "pandas.period"  # the name of the extension type
_PART_HOUR = re.compile(r"[+-]\d\d:?(?!00)\d\d")  # an offset from UTC that is not in whole hours


def is_native(kind: Any) -> bool:
    """Say whether Polars reads an Arrow type as it is. One that it does not can fail a whole file, used or not."""
    import pyarrow as pa

    if isinstance(kind, pa.BaseExtensionType):
        return kind != pa.bool8() and kind.extension_name != PERIOD and is_native(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return kind.value_type in (pa.string(), pa.large_string(), pa.string_view())
    if pa.types.is_decimal(kind):
        return bool(kind.bit_width <= 128 and 0 <= kind.scale <= kind.precision)
    if pa.types.is_timestamp(kind):
        return not _PART_HOUR.fullmatch(kind.tz or "")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_struct(kind):
        return all(is_native(kind.field(child).type) for child in range(kind.num_fields))
    return not (kind.num_fields or pa.types.is_interval(kind))


def opaque(size: int) -> pl.Series:
    """Return a stand-in for a column that is not numbers, text or dates, and so is refused if a model uses it."""
    return pl.Series([b""]).new_from_index(0, size)


def periods_of(counts: Any, about: str | bytes) -> pl.Series:
    """Return the periods that pandas saved as these counts, with this description of their type."""
    return period_starts(pl.Series(counts), json.loads(about)["freq"])


def to_series(array: Any) -> pl.Series:
    """Return the values of an Arrow array. A dictionary becomes an Enum in its order."""
    import pyarrow as pa
    import pyarrow.compute

    kind = array.type
    if pa.types.is_run_end_encoded(kind):
        return to_series(pyarrow.compute.run_end_decode(array))
    if pa.types.is_dictionary(kind):
        values = to_series(array.dictionary)
        if values.dtype == pl.Binary or values.dtype.is_nested() or isinstance(values.dtype, pl.BaseExtension):
            return opaque(len(array))
        return declared(values).gather(pl.Series(array.indices))
    if is_native(kind):
        return pl.Series(array)
    if kind == pa.bool8():
        return to_series(array.cast(pa.int8())) != 0
    if pa.types.is_timestamp(kind):
        if kind.tz not in _ZONES:  # As text, with its offset, it is read as it would be from a text file.
            return pl.Series(array.cast(pa.string()))
        return in_zone(to_series(array.cast(pa.timestamp(kind.unit))), _ZONES[kind.tz])
    if getattr(kind, "extension_name", None) == PERIOD:
        return periods_of(array.storage, kind.__arrow_ext_serialize__())
    if pa.types.is_decimal(kind):
        if kind.scale <= 0:  # Whole ones may be identifiers, so they keep every digit that 128 bits hold.
            return pl.Series(array.cast(pa.decimal128(38)))
        return pl.Series(array.cast(pa.string()).cast("double"))  # Text gives each its nearest double.
    return opaque(len(array))
