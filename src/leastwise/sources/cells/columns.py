"""How each column is read, and the conversion of a frame by those decisions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from leastwise.arrays import Floats
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.coding import LevelCoding, declared_levels, listed_levels
from leastwise.sources.cells.levels import without
from leastwise.sources.cells.spellings import QUOTED, blanks_among, parse, unmarked
from leastwise.sources.table import Partition, Schema

_PER_DAY = {"ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_NAN = pl.Series([float("nan")])
_MOST_REMARKS = 8  # in the note on reading


@dataclass(frozen=True)
class ColumnConversion:
    """All that is needed to convert any run of a column's rows, here or on another machine.

    A column may be read as numbers, as levels, or as both.
    """

    rounding: float | None = None  # None unless it is read as numbers
    dtype: pl.DataType | None = None  # of its values as they are shown, where the cells may have another
    spelling: str | None = None  # of those cells that are text
    na: Sequence[str] = ()  # text that stands for missing
    missing: Sequence[float] = ()  # numbers that stand for missing
    levels: LevelCoding | None = None  # None unless it is read as levels
    verbatim: bool = False  # whether it is only passed through, as it was written

    @staticmethod
    def of_categories(dtype: Any) -> "ColumnConversion":
        """Return the reading of an Enum, whose levels are as they were declared, less any empty text."""
        categories = dtype.categories.alias("")
        if not blanks_among(categories):
            return ColumnConversion(dtype=dtype, levels=listed_levels(categories))
        levels = declared_levels(categories, ())
        return ColumnConversion(dtype=pl.Enum(levels.labels), levels=levels)

    @property
    def zone(self) -> str | None:
        """The time zone of its values, if they have one."""
        dtype = self.dtype if self.levels is None else self.levels.labels.dtype
        return getattr(dtype, "time_zone", None)

    def values(self, cells: pl.Series) -> pl.Series:
        """Return the cells' values in their own type, with null where they are missing."""
        if self.verbatim:
            return cells.str.replace_all(QUOTED, "", literal=True) if cells.dtype == pl.String else cells
        if self.rounding is None and self.levels is not None:
            values = self.levels.labelled(cells)
        else:
            values = self._parse(cells)
            if values.dtype.is_float() and math.isnan(values.sum()):
                values = values.fill_nan(None)
        return values if self.dtype is None else values.cast(self.dtype, strict=False)

    def numbers(self, cells: pl.Series) -> Floats:
        """Return the cells as doubles, with NaN where they are missing. Times and durations count days."""
        values = self._parse(cells)
        dtype = values.dtype
        if dtype == pl.Float64:
            return _to_array(values)
        if not dtype.is_temporal():
            return _to_array(values.cast(pl.Float64))
        counts = _to_array(values.to_physical().cast(pl.Float64))
        if dtype == pl.Date:
            return counts
        return counts / _PER_DAY[getattr(dtype, "time_unit", "ns")]

    def _parse(self, cells: pl.Series) -> pl.Series:
        """Return the cells with any text parsed, and with null for the numbers that stand for missing."""
        if self.spelling and cells.dtype == pl.String:
            text = unmarked(cells, self.na)
            # Integers are read exactly, where a float would round.
            cells = text.cast(pl.Int64, strict=False) if self.dtype == pl.Int64 else parse(text, self.spelling)
        if self.missing and cells.dtype.is_numeric():
            return without(cells, self.missing)
        return cells


def _to_array(doubles: pl.Series) -> Floats:
    """Return an array with NaN for null. Filling them first is several times as fast as leaving it to `to_numpy`."""
    if doubles.has_nulls():
        doubles = doubles.zip_with(doubles.is_not_null(), _NAN)
    return doubles.to_numpy()


def slice_reader(array: Any) -> Callable[[int, int], Any]:
    """Return a reader for a `Partition` that gives views of an array."""
    return lambda start, stop: array[start:stop]


def _number_reader(cells: pl.Series, column: ColumnConversion) -> Callable[[int, int], Floats]:
    """Return a reader of numbers. Text is parsed at once, and other types are converted only as they are read."""
    dtype = cells.dtype
    needs_no_copy = dtype == pl.Float64 and cells.n_chunks() == 1 and not cells.has_nulls() and not column.missing
    if needs_no_copy or dtype == pl.String:
        return slice_reader(column.numbers(cells))
    return lambda start, stop: column.numbers(cells.slice(start, stop - start))


def partition(frame: pl.DataFrame, columns: Mapping[str, ColumnConversion]) -> Partition:
    """Return a frame as numbers and codes. Its columns bear the request's spellings."""
    numbers = {}
    codes = {}
    for name, column in columns.items():
        cells = frame.get_column(name)
        if column.rounding is not None:
            numbers[name] = _number_reader(cells, column)
        if column.levels is not None:
            codes[name] = slice_reader(column.levels.encode(cells))
    return Partition(frame.height, numbers, codes)


def typed_frame(cells: Mapping[str, pl.Series], height: int, columns: Mapping[str, ColumnConversion]) -> pl.DataFrame:
    """Return a run of rows with each column in its own type, for showing."""
    values = {name: column.values(cells[name]) for name, column in columns.items()}
    return pl.DataFrame(values) if values else pl.DataFrame(height=height)


def build_schema(
    columns: Mapping[str, ColumnConversion], rest: Sequence[str], subject: str, remarks: Sequence[Note]
) -> Schema:
    """Return the schema of these columns. `subject` is what the user called the data."""
    dates = [name for name, column in columns.items() if column.rounding and column.dtype in (pl.Date, pl.Datetime)]
    return Schema(
        rounding={name: column.rounding for name, column in columns.items() if column.rounding is not None},
        labels={name: column.levels.labels for name, column in columns.items() if column.levels is not None},
        rest=tuple(name for name in rest if name in columns),
        notes=(_reading_note(subject, remarks),) if remarks else (),
        dates=frozenset(dates),
        zones={name: column.zone for name, column in columns.items() if column.zone},
    )


def _reading_note(subject: str, remarks: Sequence[Note]) -> Note:
    """Return the remarks on what was skipped or assumed as one note."""
    remarks = list(dict.fromkeys(remarks))
    if len(remarks) > _MOST_REMARKS:
        told = _MOST_REMARKS - 1
        remarks[told:] = [note("more", "and {count:,} more such things", count=len(remarks) - told)]
    fields = {f"remark_{number}": remark for number, remark in enumerate(remarks, 1)}
    template = "In {subject}: " + "; ".join(f"{{{name}}}" for name in fields) + "."
    return note("reading", template, subject=Private(subject, "the data"), **fields)
