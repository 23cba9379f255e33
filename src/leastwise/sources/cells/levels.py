"""A column's distinct values as ordered labels, and its cells as codes into them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.kernels.absorbing import look_up, tick
from leastwise.sources.cells.spellings import (
    BOOLEAN,
    LEADING_ZERO,
    MARKS,
    PADDING,
    QUOTED,
    blanked,
    blanks_among,
    parse,
    unmarked,
)
from leastwise.sources.table import level_names

RUN = 2**18  # rows that are converted at a time
_CACHED = 2**15  # rows whose temporaries stay in the cache
_DENSE = 2**22  # integers within so narrow a range index a table directly
_TABLED = (pl.Int64, pl.Float64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8, pl.Float32)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def code_type(count: int) -> type[np.signedinteger[Any]]:
    return np.int8 if count <= 2**7 else np.int16 if count <= 2**15 else np.int32 if count <= 2**31 else np.int64


def is_declared(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical | pl.Enum)


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String)


def declared(categories: pl.Series) -> pl.Series:
    """Categories of any type as an Enum in their order."""
    names = categories if categories.dtype == pl.Datetime else _comparable(categories)
    if names.dtype != pl.String:
        names = (
            as_text(names) if names.dtype.is_integer() else pl.Series(level_names(_shortest(names)), dtype=pl.String)
        )
    return names.cast(pl.Enum(names.drop_nulls().unique(maintain_order=True)))


def _comparable(values: pl.Series) -> pl.Series:
    """In one of a few types, so that files which store a column differently agree on its values."""
    dtype = values.dtype
    if dtype in (pl.Int64, pl.UInt64, pl.String):
        return values
    if dtype.is_float():
        return values.fill_nan(None)
    if dtype in (pl.Date, pl.Datetime):
        return values.to_physical().cast(dtype).cast(pl.Datetime("us"))
    if dtype == pl.Duration:
        return values.dt.total_microseconds() / 86_400e6
    if dtype == pl.Boolean or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
        return values.cast(pl.Int64)
    return values.cast(pl.String)


def _shortest(values: pl.Series) -> pl.Series:
    """A single-precision 0.1 is the level 0.1, not 0.10000000149."""
    if values.dtype.is_float() and values.dtype != pl.Float64:
        whole = values.cast(pl.Float64)
        return whole.zip_with(whole == whole.floor(), values.cast(pl.String).cast(pl.Float64))
    return values


def distinct(values: pl.Series) -> pl.Series:
    """The values that occur, in no set order."""
    values = _comparable(values) if values.dtype.is_temporal() else values  # which drops nanoseconds
    if isinstance(values.dtype, pl.Enum) and (codes := _distinct_whole(values.to_physical())) is not None:
        return values.dtype.categories[codes.to_numpy()].alias("")
    if values.dtype in _TABLED and (found := _distinct_whole(values)) is not None:
        return found if values.dtype.is_integer() else found.cast(values.dtype)
    return _comparable(values.unique(maintain_order=values.dtype == pl.String)).drop_nulls().alias("")


def _distinct_whole(values: pl.Series) -> pl.Series | None:
    """Whole numbers in a narrow range are ticked off in a table, which is several times as fast as hashing them."""
    cells = (values.drop_nulls() if values.has_nulls() else values).to_numpy()
    if not len(cells):
        return None
    low, high = np.fmin.reduce(cells).item(), np.fmax.reduce(cells).item()
    if not (high - low < min(_DENSE, 50 * len(cells)) and abs(low) < 2**52):
        return None
    occurs = np.zeros(int(high) - int(low) + 1, np.int32)
    for run in (cells[start : start + _CACHED] for start in range(0, len(cells), _CACHED)):
        if run.dtype.kind == "f" and ((run := run[~np.isnan(run)]) != np.floor(run)).any():
            return None
        tick(occurs, run, int(low))
        if run.dtype.kind != "f" and len(occurs) < _CACHED and occurs.all():
            break
    return pl.Series(np.flatnonzero(occurs != 0) + int(low))


class Seen:
    """The distinct values of runs of rows, in memory that grows with their number and not with the rows'."""

    def __init__(self) -> None:
        self._parts: list[pl.Series] = []
        self._pending = 0

    def add(self, values: pl.Series, are_distinct: bool = False) -> None:
        known = are_distinct and not values.has_nulls()
        if len(found := _comparable(values).alias("") if known else distinct(values)):
            self._parts.append(found)
            self._pending += len(found)
            if self._pending > max(RUN, 3 * len(self._parts[0])):
                self._parts, self._pending = [self.values()], 0

    def values(self) -> pl.Series:
        parts = self._parts or [pl.Series(dtype=pl.String)]
        if any(part.dtype != parts[0].dtype for part in parts):
            parts = [as_text(part) for part in parts]
        return parts[0] if len(parts) == 1 else distinct(pl.concat(parts))


def decoded(codes: Integers, values: pl.Series) -> pl.Series:
    """The values at these positions, and null for -1."""
    if codes.min(initial=0) >= 0:
        return values[codes.astype(np.uint32)]
    return values.gather(blanked(positions := pl.Series(codes), positions < 0))


def _spells(text: pl.Series) -> Integers | None:
    """Where the value changes, if that is seldom, as in a sorted panel. Only those cells then need hashing."""
    if len(text) < _CACHED or 3 * text[1:1000].ne_missing(text[:999]).sum() > 1000:
        return None
    return np.append(0, text[1:].ne_missing(text[:-1]).arg_true().to_numpy() + 1)


def _positions(categories: pl.Series) -> Integers:
    """Polars' own codes, and -1 for null."""
    codes = categories.to_physical()
    return (codes.cast(pl.Int64).fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def dictionary(runs: Iterable[pl.Series], size: int) -> tuple[Integers, pl.Series]:
    """Text or categories as the values that occur, and each row's position among them or -1."""
    codes: Integers = np.empty(size, np.int8)
    dtype: pl.DataType = pl.Categorical(pl.Categories.random())
    run, start = None, 0
    for text in runs:
        # Polars forgets the categories when no Series holds them, so the last run is kept until the next is made.
        heads = None if is_declared(text.dtype) else _spells(text)
        run = text if is_declared(text.dtype) else (text if heads is None else text[heads]).cast(dtype)
        dtype, found = run.dtype, _positions(run)
        codes = codes.astype(np.promote_types(codes.dtype, code_type(int(found.max(initial=0)) + 1)), copy=False)
        codes[start : start + len(text)] = found if heads is None else found.repeat(np.diff(heads, append=len(text)))
        start += len(text)
    if isinstance(dtype, pl.Enum):
        return codes, dtype.categories.cast(dtype)
    if run is None or run.dtype != text.dtype:
        return codes, pl.Series(np.arange(int(codes.max(initial=-1)) + 1, dtype=np.uint32)).cat.to(dtype).cast(
            pl.String
        )
    # Categoricals share their numbering with other columns, so only some of the numbers are this column's.
    used = distinct(pl.Series(codes)).sort().to_numpy()
    used = used[used >= 0]
    renumbered = np.full(int(used.max(initial=0)) + 2, -1, code_type(len(used)))
    renumbered[used] = np.arange(len(used))
    for start in range(0, size, RUN):
        codes[start : start + RUN] = renumbered.take(codes[start : start + RUN])
    return codes, pl.Series(used).cast(run.to_physical().dtype).cat.to(run.dtype)


@dataclass(frozen=True)
class Levels:
    labels: pl.Series
    keys: pl.Series  # the distinct cells, sorted unless they are text
    codes: Integers  # for each key its label's position or -1, and a last -1 for null

    @classmethod
    def of(cls, keys: pl.Series, values: pl.Series, labels: pl.Series | None = None) -> "Levels":
        """From what each key stands for, null if it is missing. Without `labels`, these sort by value."""
        if labels is None:
            positions = values.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
            firsts = np.empty(positions.max(initial=-1) + 2, np.int64)
            firsts[positions[::-1]] = np.arange(len(values))[::-1]
            labels = values[firsts[:-1]]
        else:
            positions = _positions(values.cast(pl.Enum(labels)))
        return cls(labels, keys, np.append(positions, -1).astype(code_type(len(labels))))

    def encode(self, cells: pl.Series) -> Integers:
        """The codes of cells that were among those profiled."""
        if cells.null_count() == len(cells) or self.keys.is_empty():
            return np.full(len(cells), -1, self.codes.dtype)
        if is_declared(cells.dtype):
            positions, values = dictionary([cells], len(cells))
            return self.recoding(values)[positions]
        cells = _comparable(cells)
        if self.keys.dtype == pl.String:
            return self.codes.take(_positions(as_text(cells).cast(self._enum, strict=False)))
        cells = cells.cast(self.keys.dtype).to_physical()
        if not cells.has_nulls():
            return self._find(cells.to_numpy())
        codes = self._find(cells.fill_null(self._sorted[0]).to_numpy())
        codes[cells.is_null().to_numpy()] = -1
        return codes

    def labelled(self, cells: pl.Series) -> pl.Series:
        """The labels of cells that were among those profiled, and null where they are missing."""
        if cells.dtype == pl.String and self._keys_are_labels:
            return cells
        return decoded(self.encode(cells), self.labels).alias(cells.name)

    def encode_whole(self, cells: Integers) -> Integers | None:
        """The same for an array of integers, if a table serves."""
        return self._find(cells) if self.keys.dtype == pl.Int64 and len(self.keys) and self._dense is not None else None

    def recoding(self, values: pl.Series) -> Integers:
        """The codes of a dictionary's values, and a last -1, to be indexed by positions in that dictionary."""
        if len(values) == len(self.keys) and values.cast(self.keys.dtype, strict=False).equals(self.keys):
            return self.codes
        return np.append(self.encode(values.cast(pl.String)), self.codes[-1:])

    def _find(self, cells: Any) -> Integers:
        if self._dense is not None:
            return look_up(self._dense, cells, int(self._sorted[0])).astype(self.codes.dtype, copy=False)
        # A binary search misses the cache at every step, so it serves only the cells that lost their hash slot.
        found: Integers = self._slots.take(self._hash(cells))
        lost = np.flatnonzero(self._sorted.take(found) != cells)
        found[lost] = np.searchsorted(self._sorted, cells[lost])
        return self.codes.take(found)

    def _hash(self, cells: Any) -> Any:
        bits = cells.astype(np.float64, copy=False) if cells.dtype.kind == "f" else cells
        bits = bits.view(np.uint64)
        return ((bits ^ (bits >> np.uint64(32))) * _GOLDEN >> np.uint64(62 - len(self.keys).bit_length())).view(
            np.int64
        )

    @cached_property
    def _keys_are_labels(self) -> bool:
        return decoded(self.codes[:-1], self.labels).equals(self.keys, check_dtypes=True)

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.keys)

    @cached_property
    def _sorted(self) -> Any:
        return (self.keys if self.keys.dtype.is_numeric() else self.keys.to_physical()).to_numpy()

    @cached_property
    def _dense(self) -> Integers | None:
        keys = self._sorted
        if not (keys[-1].item() - keys[0].item() < _DENSE and abs(keys[0].item()) < 2**52):
            return None
        if keys.dtype.kind == "f" and (keys != np.floor(keys)).any():
            return None
        offsets = (keys - keys[0]).astype(np.int64)
        table = np.full(offsets[-1] + 1, -1, np.int32)
        table[offsets] = self.codes[:-1]
        return table

    @cached_property
    def _slots(self) -> Integers:
        slots = np.zeros(4 << len(self.keys).bit_length(), code_type(len(self.keys) + 1))
        slots[self._hash(self._sorted)] = np.arange(len(self.keys))
        return slots


def typed_levels(keys: pl.Series, missing: Sequence[float], names: Mapping[float, str]) -> Levels:
    """Levels of numbers or dates. `names` are the value labels of a Stata or SPSS file."""
    keys = keys if keys.is_sorted() else keys.sort()
    if missing and keys.dtype.is_numeric():
        levels = Levels.of(keys, _shortest(without(keys, missing)))
    else:
        levels = replace(listed_levels(keys), labels=_shortest(keys))
    if not names or not keys.dtype.is_numeric():
        return levels
    numbers = pl.Series(level_names(levels.labels), dtype=pl.String)
    named = (
        levels.labels.cast(pl.Float64).replace_strict(names, default=None, return_dtype=pl.String).fill_null(numbers)
    )
    return Levels((named + " (" + numbers + ")").zip_with(named.is_duplicated(), named), keys, levels.codes)


def without(numbers: pl.Series, missing: Sequence[float]) -> pl.Series:
    """Null in place of codes for missing, such as -999."""
    codes = pl.Series(missing, dtype=numbers.dtype if numbers.dtype.is_float() else pl.Float64).cast(pl.Float64)
    return blanked(numbers, numbers.cast(pl.Float64).is_in(codes.to_list()).fill_null(False))


def cleaned(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Text as it is meant: unpadded, accents composed, and null where missing."""
    text = text.str.strip_chars(PADDING).str.normalize("NFC")
    return blanked(text, text.is_in(["", *markers]).fill_null(False)).str.replace_all(QUOTED, "", literal=True)


def listed_levels(keys: pl.Series) -> Levels:
    """Each key is a level as it stands."""
    return Levels(keys, keys, np.append(np.arange(len(keys)), -1).astype(code_type(len(keys))))


def named_levels(keys: pl.Series) -> Levels:
    """Each name is a level, in the order of their spelling. A query of Polars costs as much as sorting a thousand."""
    if len(keys) > 1000:
        labels = keys[order := keys.arg_sort().to_numpy()]
    else:
        order = np.argsort(names := np.array(keys.to_list(), object))
        labels = pl.Series(names[order].tolist(), dtype=pl.String)
    codes = np.full(len(keys) + 1, -1, code_type(len(keys)))
    codes[order] = np.arange(len(keys))
    return Levels(labels, keys, codes)


def text_levels(keys: pl.Series, markers: Sequence[str], order: pl.Series | None = None) -> Levels:
    """Levels of text, in the declared `order`, else by value if all spell numbers, else by code point."""
    if order is not None:
        markers = [*markers, *blanks_among(order)]
        values = blanked(keys, keys.is_in(markers)) if markers else keys
        return Levels.of(keys, values, order.filter(~order.is_in(markers)))
    values = cleaned(keys, markers)
    return Levels.of(keys, values, _by_value(values))


def _by_value(text: pl.Series) -> pl.Series | None:
    if text.cast(pl.Float64, strict=False).count() < text.count():
        return None
    labels = text.drop_nulls().unique().sort()
    numbers = labels.cast(pl.Float64)
    return pl.DataFrame({"label": labels, "number": numbers}).sort("number", maintain_order=True)["label"]


def spelt_levels(keys: pl.Series, spelling: str, na: Sequence[str], missing: Sequence[float]) -> Levels:
    """Levels of text that spells numbers or dates. They are those values, unless that would merge identifiers."""
    text = unmarked(keys, na)
    values = parse(text, spelling)
    if spelling not in MARKS:
        return Levels.of(keys, values.cast(pl.Int64) if spelling == BOOLEAN else values)
    values = without(values, missing) if missing else values
    text = blanked(text, values.is_null())
    if not text.str.contains(LEADING_ZERO).any():
        if (whole := text.cast(pl.Int64, strict=False)).count() == text.count():
            return Levels.of(keys, whole)
        codes = (values != values.floor()) | text.str.contains(r"\dE\d")
        merges = text.filter(codes).n_unique() > values.filter(codes).n_unique()  # 1.1 and 1.10, or 1E2 and 10E1
        if not merges and not (values.abs() >= 2**53).any():
            return Levels.of(keys, values)
    return Levels.of(keys, text, _by_value(text))
