"""A column's distinct values, from which its levels are made, and each row's position among them.

`coding` then puts those values in order and labels them.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.kernels.absorbing import tick
from leastwise.sources.cells.spellings import PADDING, QUOTED, blanked
from leastwise.sources.table import level_names

RUN = 2**18  # rows that are converted at a time
TABLE_SPAN = 2**22  # Whole numbers within so narrow a range index a table directly.
EXACT_OFFSETS = 2**52  # Below this, a double holds every whole number that such a table could reach.

_CACHED = 2**15  # rows whose temporaries stay in the cache
_TABLE_SLOTS_PER_ROW = 50  # A sparser table would take longer to scan than the rows take to hash.
_TABLED_TYPES = (pl.Int64, pl.Float64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8, pl.Float32)
_MICROSECONDS_PER_DAY = 86_400e6
_SAMPLE_ROWS = 1000  # that show whether text comes in spells of one value
_SHORTEST_SPELL = 3  # rows, on average, for spells to be worth finding


def code_type(count: int) -> type[np.signedinteger[Any]]:
    """Return the smallest type of integer that holds the codes -1 to count - 1."""
    if count <= 2**7:
        return np.int8
    if count <= 2**15:
        return np.int16
    return np.int32 if count <= 2**31 else np.int64


def is_declared(dtype: pl.DataType) -> bool:
    """Say whether a type declares its values to be categories."""
    return isinstance(dtype, pl.Categorical | pl.Enum)


def as_text(values: pl.Series) -> pl.Series:
    """Return values as text, with whole floats written as integers and NaN as null."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String)


def cleaned(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Return text as it is meant: unpadded, with accents composed, and null where it is empty or a marker."""
    text = text.str.strip_chars(PADDING).str.normalize("NFC")
    is_missing = text.is_in(["", *markers]).fill_null(False)
    return blanked(text, is_missing).str.replace_all(QUOTED, "", literal=True)


def without(numbers: pl.Series, missing: Sequence[float]) -> pl.Series:
    """Return numbers with null in place of the codes for missing, such as -999."""
    # A code is rounded as the column's own numbers were.
    precision = numbers.dtype if numbers.dtype.is_float() else pl.Float64
    codes = pl.Series(missing, dtype=precision).cast(pl.Float64)
    is_missing = numbers.cast(pl.Float64).is_in(codes.to_list())
    return blanked(numbers, is_missing.fill_null(False))


def comparable(values: pl.Series) -> pl.Series:
    """Return values in one of a few types, so that files which store a column differently agree on them."""
    dtype = values.dtype
    if dtype in (pl.Int64, pl.UInt64, pl.String):
        return values
    if dtype.is_float():
        return values.fill_nan(None)
    if dtype in (pl.Date, pl.Datetime):
        return values.to_physical().cast(dtype).cast(pl.Datetime("us"))
    if dtype == pl.Duration:
        return values.dt.total_microseconds() / _MICROSECONDS_PER_DAY
    if dtype == pl.Boolean or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
        return values.cast(pl.Int64)
    return values.cast(pl.String)


def as_printed(values: pl.Series) -> pl.Series:
    """Return short floats as the doubles that they print as: a single-precision 0.1 is 0.1, not 0.10000000149."""
    if not values.dtype.is_float() or values.dtype == pl.Float64:
        return values
    exact = values.cast(pl.Float64)
    printed = values.cast(pl.String).cast(pl.Float64)
    return exact.zip_with(exact == exact.floor(), printed)


def declared(categories: pl.Series) -> pl.Series:
    """Return categories of any type as an Enum in their order."""
    names = categories if categories.dtype == pl.Datetime else comparable(categories)
    if names.dtype.is_integer():
        names = as_text(names)
    elif names.dtype != pl.String:
        names = pl.Series(level_names(as_printed(names)), dtype=pl.String)
    order = names.drop_nulls().unique(maintain_order=True)
    return names.cast(pl.Enum(order))


def distinct(values: pl.Series) -> pl.Series:
    """Return the values that occur, without null and in no set order."""
    if values.dtype.is_temporal():
        values = comparable(values)  # which drops nanoseconds
    if isinstance(values.dtype, pl.Enum):
        codes = _distinct_by_table(values.to_physical())
        if codes is not None:
            return values.dtype.categories[codes.to_numpy()].alias("")
    elif values.dtype in _TABLED_TYPES:
        integers = _distinct_by_table(values)
        if integers is not None:
            return integers if values.dtype.is_integer() else integers.cast(values.dtype)
    unique = values.unique(maintain_order=values.dtype == pl.String)
    return comparable(unique).drop_nulls().alias("")


def _distinct_by_table(values: pl.Series) -> pl.Series | None:
    """Return the distinct values as integers, or None unless they are whole numbers in a narrow range.

    They are ticked off in a table, which is several times as fast as hashing them.
    """
    cells = (values.drop_nulls() if values.has_nulls() else values).to_numpy()
    if not len(cells):
        return None
    low = np.fmin.reduce(cells).item()
    high = np.fmax.reduce(cells).item()
    is_narrow = high - low < min(TABLE_SPAN, _TABLE_SLOTS_PER_ROW * len(cells))
    if not (is_narrow and abs(low) < EXACT_OFFSETS):
        return None
    are_floats = cells.dtype.kind == "f"
    occurs = np.zeros(int(high) - int(low) + 1, np.int32)
    for start in range(0, len(cells), _CACHED):
        run = cells[start : start + _CACHED]
        if are_floats:
            run = run[~np.isnan(run)]
            if (run != np.floor(run)).any():
                return None
        tick(occurs, run, int(low))
        if not are_floats and len(occurs) < _CACHED and occurs.all():  # Later rows can add nothing.
            break
    return pl.Series(np.flatnonzero(occurs != 0) + int(low))


class Seen:
    """The distinct values of runs of rows, in memory that grows with their number and not with the rows'."""

    def __init__(self) -> None:
        self._parts: list[pl.Series] = []  # the distinct values of each run
        self._unmerged = 0  # how many values were added since the parts were last merged

    def add(self, values: pl.Series, are_distinct: bool = False) -> None:
        """Add a run of cells, which the caller may know to be distinct already."""
        is_ready = are_distinct and not values.has_nulls()
        part = comparable(values).alias("") if is_ready else distinct(values)
        if not len(part):
            return
        self._parts.append(part)
        self._unmerged += len(part)
        # Waiting until the new values far outnumber the merged ones keeps the work of merging linear.
        if self._unmerged > max(RUN, 3 * len(self._parts[0])):
            self._parts = [self.values()]
            self._unmerged = 0

    def values(self) -> pl.Series:
        """Return the distinct values so far. They are text if the runs differed in type."""
        parts = self._parts or [pl.Series(dtype=pl.String)]
        if any(part.dtype != parts[0].dtype for part in parts):
            parts = [as_text(part) for part in parts]
        return parts[0] if len(parts) == 1 else distinct(pl.concat(parts))


class DictionaryEncoding(NamedTuple):
    """A column as its distinct values, and each row's position among them."""

    positions: Integers  # -1 for null
    values: pl.Series


def decoded(codes: Integers, values: pl.Series) -> pl.Series:
    """Return the values at these positions, and null for -1."""
    if codes.min(initial=0) >= 0:
        return values[codes.astype(np.uint32)]
    positions = pl.Series(codes)
    return values.gather(blanked(positions, positions < 0))


def physical_codes(categories: pl.Series) -> Integers:
    """Return Polars' own codes of a Categorical or an Enum, and -1 for null."""
    codes = categories.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.Int64).fill_null(-1)
    return codes.to_numpy()


def dictionary_encode(runs: Iterable[pl.Series], size: int) -> DictionaryEncoding:
    """Return the encoding of runs of text or of categories, which have `size` rows in all."""
    codes: Integers = np.empty(size, np.int8)
    dtype: pl.DataType = pl.Categorical(pl.Categories.random())
    # Polars forgets the categories when no Series holds them, so the last run is kept until the next is made.
    categories = None
    are_declared = False
    start = 0
    for cells in runs:
        are_declared = is_declared(cells.dtype)
        if are_declared:
            categories = cells
            run_codes = physical_codes(cells)
        else:
            categories, run_codes = _categorise(cells, dtype)
        dtype = categories.dtype
        needed_type = code_type(int(run_codes.max(initial=0)) + 1)
        codes = codes.astype(np.promote_types(codes.dtype, needed_type), copy=False)
        codes[start : start + len(cells)] = run_codes
        start += len(cells)

    if isinstance(dtype, pl.Enum):
        return DictionaryEncoding(codes, dtype.categories.cast(dtype))
    if categories is not None and are_declared:
        return _renumbered(codes, categories)
    every_code = np.arange(int(codes.max(initial=-1)) + 1, dtype=np.uint32)
    return DictionaryEncoding(codes, pl.Series(every_code).cat.to(dtype).cast(pl.String))


def _categorise(text: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, Integers]:
    """Return a Series that holds the text's categories, and each row's code among them.

    Where the value seldom changes, as in a sorted panel, only the first cell of each spell is hashed.
    """
    if not _comes_in_spells(text):
        categories = text.cast(dtype)
        return categories, physical_codes(categories)
    changes = text[1:].ne_missing(text[:-1]).arg_true().to_numpy()
    starts = np.append(0, changes + 1)
    categories = text[starts].cast(dtype)
    lengths = np.diff(starts, append=len(text))
    return categories, physical_codes(categories).repeat(lengths)


def _comes_in_spells(text: pl.Series) -> bool:
    if len(text) < _CACHED:
        return False
    changes = text[1:_SAMPLE_ROWS].ne_missing(text[: _SAMPLE_ROWS - 1]).sum()
    return _SHORTEST_SPELL * changes <= _SAMPLE_ROWS


def _renumbered(codes: Integers, categories: pl.Series) -> DictionaryEncoding:
    """Return the encoding of a Categorical, whose codes are overwritten with new ones that count from 0.

    Categoricals share their numbering with other columns, so only some of the numbers are this column's.
    """
    used = distinct(pl.Series(codes)).sort().to_numpy()
    used = used[used >= 0]
    new_codes = np.full(int(used.max(initial=0)) + 2, -1, code_type(len(used)))  # The last serves the code -1.
    new_codes[used] = np.arange(len(used))
    for start in range(0, len(codes), RUN):
        codes[start : start + RUN] = new_codes.take(codes[start : start + RUN])
    values = pl.Series(used).cast(categories.to_physical().dtype).cat.to(categories.dtype)
    return DictionaryEncoding(codes, values)
