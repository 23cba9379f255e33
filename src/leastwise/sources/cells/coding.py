"""A column's levels as ordered labels, and the map from its cells to codes into them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.kernels.absorbing import look_up
from leastwise.sources.cells.levels import (
    EXACT_OFFSETS,
    TABLE_SPAN,
    as_printed,
    as_text,
    cleaned,
    code_type,
    comparable,
    decoded,
    dictionary_encode,
    is_declared,
    physical_codes,
    without,
)
from leastwise.sources.cells.spellings import BOOLEAN, LEADING_ZERO, MARKS, blanked, blanks_among, parse, unmarked
from leastwise.sources.table import level_names

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, a multiplier that scatters near keys
_FEW_NAMES = 1000  # A query of Polars costs as much as sorting so many in Python.
_EXACT_INTEGERS = 2**53  # From here on, different whole numbers may be the same double.


@dataclass(frozen=True)
class LevelCoding:
    """A column's levels, and the level of each distinct cell. Several keys, such as "a" and " a", may share one."""

    labels: pl.Series  # in level order
    keys: pl.Series  # the distinct cells, sorted unless they are text
    codes: Integers  # for each key its label's position or -1, and a last -1 for null

    @classmethod
    def of(cls, keys: pl.Series, values: pl.Series, labels: pl.Series | None = None) -> "LevelCoding":
        """Return the coding in which each key stands for its value, or is missing if that is null.

        Without `labels`, the levels are the distinct values in rising order.
        """
        if labels is None:
            codes = values.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
            # The keys are assigned in reverse, so that each level keeps its first. The last slot takes the code -1.
            first_keys = np.empty(codes.max(initial=-1) + 2, np.int64)
            first_keys[codes[::-1]] = np.arange(len(values))[::-1]
            labels = values[first_keys[:-1]]
        else:
            codes = physical_codes(values.cast(pl.Enum(labels)))
        return cls(labels, keys, np.append(codes, -1).astype(code_type(len(labels))))

    @property
    def key_codes(self) -> Integers:
        """The code of each key, without the last one for null."""
        return self.codes[:-1]

    def encode(self, cells: pl.Series) -> Integers:
        """Return the codes of cells that were among those profiled."""
        if cells.null_count() == len(cells) or self.keys.is_empty():
            return np.full(len(cells), -1, self.codes.dtype)
        if is_declared(cells.dtype):
            positions, values = dictionary_encode([cells], len(cells))
            return self.recoding(values)[positions]
        cells = comparable(cells)
        if self.keys.dtype == pl.String:
            keys = as_text(cells).cast(self._keys_as_enum, strict=False)
            return self.codes.take(physical_codes(keys))
        cells = cells.cast(self.keys.dtype).to_physical()
        if not cells.has_nulls():
            return self._encode_numbers(cells.to_numpy())
        codes = self._encode_numbers(cells.fill_null(self._key_numbers[0]).to_numpy())
        codes[cells.is_null().to_numpy()] = -1
        return codes

    def encode_integers(self, cells: Integers) -> Integers | None:
        """Return the codes of an array of integers without going through Polars, or None if no table serves."""
        if self.keys.dtype != pl.Int64 or self.keys.is_empty() or self._direct_table is None:
            return None
        return self._encode_numbers(cells)

    def labelled(self, cells: pl.Series) -> pl.Series:
        """Return the labels of cells that were among those profiled, and null where they are missing."""
        if cells.dtype == pl.String and self._keys_are_labels:
            return cells
        return decoded(self.encode(cells), self.labels).alias(cells.name)

    def recoding(self, values: pl.Series) -> Integers:
        """Return the codes of a dictionary's values, and a last -1, to be indexed by positions in that dictionary."""
        if len(values) == len(self.keys) and values.cast(self.keys.dtype, strict=False).equals(self.keys):
            return self.codes
        null_code = self.codes[-1:]
        return np.append(self.encode(values.cast(pl.String)), null_code)

    def _encode_numbers(self, cells: Any) -> Integers:
        """Return the codes of an array whose every number is a key."""
        keys = self._key_numbers
        if self._direct_table is not None:
            codes = look_up(self._direct_table, cells, int(keys[0]))
            return codes.astype(self.codes.dtype, copy=False)
        # A binary search misses the cache at every step, so it serves only the cells that lost their hash slot.
        positions = self._hash_table.take(self._hash(cells))
        collided = np.flatnonzero(keys.take(positions) != cells)
        positions[collided] = np.searchsorted(keys, cells[collided])
        return self.codes.take(positions)

    def _hash(self, numbers: Any) -> Integers:
        """Return each number's slot in the hash table: the top bits of its product with a large odd constant."""
        if numbers.dtype.kind == "f":
            numbers = numbers.astype(np.float64, copy=False)
        bits = numbers.view(np.uint64)
        unused_bits = np.uint64(64 - self._slot_bits)
        # The high half is folded into the low one, in which round doubles have only zeros.
        return ((bits ^ (bits >> np.uint64(32))) * _GOLDEN >> unused_bits).view(np.int64)

    @property
    def _slot_bits(self) -> int:
        """The bits of a slot's number, such that there are four to eight slots for each key."""
        return len(self.keys).bit_length() + 2

    @cached_property
    def _hash_table(self) -> Integers:
        """For each slot, the position of one key that hashes to it."""
        slots = np.zeros(1 << self._slot_bits, code_type(len(self.keys) + 1))
        slots[self._hash(self._key_numbers)] = np.arange(len(self.keys))
        return slots

    @cached_property
    def _direct_table(self) -> Integers | None:
        """The codes by each key's distance from the lowest, or None unless the keys are whole and in a narrow range."""
        keys = self._key_numbers
        low = keys[0].item()
        high = keys[-1].item()
        if not (high - low < TABLE_SPAN and abs(low) < EXACT_OFFSETS):
            return None
        if keys.dtype.kind == "f" and (keys != np.floor(keys)).any():
            return None
        offsets = (keys - keys[0]).astype(np.int64)
        table = np.full(offsets[-1] + 1, -1, np.int32)
        table[offsets] = self.key_codes
        return table

    @cached_property
    def _key_numbers(self) -> Any:
        """The keys as a sorted array, with times as their counts."""
        return (self.keys if self.keys.dtype.is_numeric() else self.keys.to_physical()).to_numpy()

    @cached_property
    def _keys_as_enum(self) -> pl.Enum:
        return pl.Enum(self.keys)

    @cached_property
    def _keys_are_labels(self) -> bool:
        return decoded(self.key_codes, self.labels).equals(self.keys, check_dtypes=True)


def listed_levels(keys: pl.Series) -> LevelCoding:
    """Return the coding in which each key is a level as it stands, in the order given."""
    codes = np.append(np.arange(len(keys)), -1)
    return LevelCoding(keys, keys, codes.astype(code_type(len(keys))))


def typed_levels(keys: pl.Series, missing: Sequence[float], names: Mapping[float, str]) -> LevelCoding:
    """Return the levels of numbers or dates, in rising order. `names` are the value labels of a Stata or SPSS file."""
    if not keys.is_sorted():
        keys = keys.sort()
    if missing and keys.dtype.is_numeric():
        levels = LevelCoding.of(keys, as_printed(without(keys, missing)))
    else:
        levels = replace(listed_levels(keys), labels=as_printed(keys))
    if names and keys.dtype.is_numeric():
        return replace(levels, labels=_value_labels(levels.labels, names))
    return levels


def _value_labels(numbers: pl.Series, names: Mapping[float, str]) -> pl.Series:
    """Return each number's name, or else the number. A name that several bear is followed by the number."""
    digits = pl.Series(level_names(numbers), dtype=pl.String)
    labels = numbers.cast(pl.Float64).replace_strict(names, default=None, return_dtype=pl.String)
    labels = labels.fill_null(digits)
    with_numbers = labels + " (" + digits + ")"
    return with_numbers.zip_with(labels.is_duplicated(), labels)


def named_levels(keys: pl.Series) -> LevelCoding:
    """Return the levels of plain names, which need no cleaning, in the order of their code points."""
    if len(keys) > _FEW_NAMES:
        order = keys.arg_sort().to_numpy()
        labels = keys[order]
    else:
        names = np.array(keys.to_list(), object)
        order = np.argsort(names)
        labels = pl.Series(names[order].tolist(), dtype=pl.String)
    codes = np.full(len(keys) + 1, -1, code_type(len(keys)))
    codes[order] = np.arange(len(keys))
    return LevelCoding(labels, keys, codes)


def text_levels(keys: pl.Series, markers: Sequence[str]) -> LevelCoding:
    """Return the levels of any text: by value if all spell numbers, else by code point."""
    values = cleaned(keys, markers)
    return LevelCoding.of(keys, values, _sorted_by_value(values))


def declared_levels(categories: pl.Series, markers: Sequence[str]) -> LevelCoding:
    """Return the levels of categories in their declared order, less the markers and any blank text."""
    markers = [*markers, *blanks_among(categories)]
    is_missing = categories.is_in(markers)
    return LevelCoding.of(categories, blanked(categories, is_missing), categories.filter(~is_missing))


def spelt_levels(keys: pl.Series, spelling: str, na: Sequence[str], missing: Sequence[float]) -> LevelCoding:
    """Return the levels of text that spells numbers or dates: those values, unless that would merge identifiers."""
    text = unmarked(keys, na)
    values = parse(text, spelling)
    if spelling not in MARKS:
        return LevelCoding.of(keys, values.cast(pl.Int64) if spelling == BOOLEAN else values)
    if missing:
        values = without(values, missing)
    text = blanked(text, values.is_null())
    if not text.str.contains(LEADING_ZERO).any():
        integers = text.cast(pl.Int64, strict=False)
        if integers.count() == text.count():
            return LevelCoding.of(keys, integers)
        if not _may_merge_identifiers(text, values):
            return LevelCoding.of(keys, values)
    return LevelCoding.of(keys, text, _sorted_by_value(text))


def _may_merge_identifiers(text: pl.Series, numbers: pl.Series) -> bool:
    """Say whether different identifiers could be one number, as 1.1 and 1.10 are, or 1E2 and 10E1."""
    may_be_code = (numbers != numbers.floor()) | text.str.contains(r"\dE\d")
    if text.filter(may_be_code).n_unique() > numbers.filter(may_be_code).n_unique():
        return True
    return (numbers.abs() >= _EXACT_INTEGERS).any()


def _sorted_by_value(text: pl.Series) -> pl.Series | None:
    """Return the distinct cells in the order of the numbers that they spell, or None if some spell none."""
    if text.cast(pl.Float64, strict=False).count() < text.count():
        return None
    labels = text.drop_nulls().unique().sort()
    pairs = pl.DataFrame({"label": labels, "number": labels.cast(pl.Float64)})
    return pairs.sort("number", maintain_order=True)["label"]
