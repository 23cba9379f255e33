"""How each column is read, and the conversion of a frame by those decisions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from leastwise.arrays import Floats
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.levels import Levels, listed_levels, text_levels, without
from leastwise.sources.cells.spellings import QUOTED, blanks_among, parse, unmarked
from leastwise.sources.table import Partition, Schema

_PER_DAY = {"ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_NAN = pl.Series([float("nan")])


@dataclass(frozen=True)
class Column:
    """All that is needed to convert any run of a column's rows, here or on another machine."""

    rounding: float | None = None  # None unless it is read as numbers
    dtype: pl.DataType | None = None  # of its values as they are shown, where the cells may have another
    spelling: str | None = None  # of those cells that are text
    na: Sequence[str] = ()
    missing: Sequence[float] = ()  # numbers that stand for missing
    levels: Levels | None = None
    verbatim: bool = False

    @staticmethod
    def of_categories(dtype: Any) -> "Column":
        """For an Enum, whose levels are as they were declared, less any empty text."""
        categories = dtype.categories.alias("")
        if not blanks_among(categories):
            return Column(dtype=dtype, levels=listed_levels(categories))
        levels = text_levels(categories, (), categories)
        return Column(dtype=pl.Enum(levels.labels), levels=levels)

    @property
    def zone(self) -> str | None:
        return getattr(self.dtype if self.levels is None else self.levels.labels.dtype, "time_zone", None)

    def values(self, cells: pl.Series) -> pl.Series:
        """In their own type."""
        if self.verbatim:
            return cells.str.replace_all(QUOTED, "", literal=True) if cells.dtype == pl.String else cells
        if self.rounding is None and self.levels is not None:
            values = self.levels.labelled(cells)
        else:
            values = self._parsed(cells)
            values = values.fill_nan(None) if values.dtype.is_float() and math.isnan(values.sum()) else values
        return values if self.dtype is None else values.cast(self.dtype, strict=False)

    def numbers(self, cells: pl.Series) -> Floats:
        values = self._parsed(cells)
        dtype = values.dtype
        if dtype == pl.Float64:
            return _with_nan(values)
        numbers = values.to_physical() if dtype.is_temporal() else values
        array = _with_nan(numbers.cast(pl.Float64))
        if dtype.is_temporal() and dtype != pl.Date:
            return array / _PER_DAY[getattr(dtype, "time_unit", "ns")]
        return array

    def _parsed(self, cells: pl.Series) -> pl.Series:
        if self.spelling and cells.dtype == pl.String:
            text = unmarked(cells, self.na)
            cells = parse(text, self.spelling)
            if self.dtype == pl.Int64:  # exactly, where a float would round
                cells = text.cast(pl.Int64, strict=False)
        return without(cells, self.missing) if self.missing and cells.dtype.is_numeric() else cells


def _with_nan(values: pl.Series) -> Floats:
    """Filling nulls first is several times as fast as leaving them to the conversion."""
    return (values.zip_with(values.is_not_null(), _NAN) if values.has_nulls() else values).to_numpy()


def sliced(array: Any) -> Callable[[int, int], Any]:
    return lambda start, stop: array[start:stop]


def number_reader(cells: pl.Series, column: Column) -> Callable[[int, int], Floats]:
    dtype = cells.dtype
    viewed = dtype == pl.Float64 and cells.n_chunks() == 1 and not cells.has_nulls() and not column.missing
    if viewed or dtype == pl.String:
        return sliced(column.numbers(cells))
    return lambda start, stop: column.numbers(cells.slice(start, stop - start))


def partition(frame: pl.DataFrame, columns: Mapping[str, Column]) -> Partition:
    """A frame whose columns bear the request's spellings, as numbers and codes."""
    cells = {name: frame.get_column(name) for name in columns}
    return Partition(
        frame.height,
        {name: number_reader(cells[name], c) for name, c in columns.items() if c.rounding is not None},
        {name: sliced(c.levels.encode(cells[name])) for name, c in columns.items() if c.levels is not None},
    )


def shown(cells: Mapping[str, pl.Series], height: int, columns: Mapping[str, Column]) -> pl.DataFrame:
    values = {name: column.values(cells[name]) for name, column in columns.items()}
    return pl.DataFrame(values) if values else pl.DataFrame(height=height)


def schema(columns: Mapping[str, Column], rest: Sequence[str], subject: str, remarks: Sequence[Note]) -> Schema:
    """The remarks on what was skipped or assumed become one note. `subject` is what the user called the data."""
    remarks = list(dict.fromkeys(remarks))
    if len(remarks) > 8:
        remarks[7:] = [note("more", "and {count:,} more such things", count=len(remarks) - 7)]
    fields = {f"remark_{number}": remark for number, remark in enumerate(remarks, 1)}
    template = "In {subject}: " + "; ".join(f"{{{name}}}" for name in fields) + "."
    return Schema(
        {name: column.rounding for name, column in columns.items() if column.rounding is not None},
        {name: column.levels.labels for name, column in columns.items() if column.levels is not None},
        tuple(name for name in rest if name in columns),
        (note("reading", template, subject=Private(subject, "the data"), **fields),) if remarks else (),
        frozenset(name for name, c in columns.items() if c.rounding and c.dtype in (pl.Date, pl.Datetime)),
        {name: column.zone for name, column in columns.items() if column.zone},
    )
