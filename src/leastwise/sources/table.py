"""What a model asks of its data, and what every source hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.notes import Note

# How far a stored number may lie from the one that was meant, as a share of its size. R and Excel write 15 digits.
DOUBLE_ROUNDING = 5e-15
SINGLE_ROUNDING = 2.0**-24
NO_ROWS: Integers = np.empty(0, np.int64)
Result = pl.DataFrame | Mapping[str, Floats]  # columns of output, such as predictions

_FEW_LABELS = 300  # A query of Polars costs as much as naming so many.
_WRITTEN_IN_FULL = 1e16  # Python writes floats from here on with an exponent.


@dataclass(frozen=True)
class Request:
    """The columns that a model uses, by the user's spelling. One column may stand in several roles."""

    numbers: tuple[str, ...] = ()  # must hold numbers: log(x), weights
    factors: tuple[str, ...] = ()  # regressors that are levels whatever they hold: C(g)
    keys: tuple[str, ...] = ()  # levels that are not regressors: clusters, or the g of g == 'a'
    either: tuple[str, ...] = ()  # numbers if the column holds numbers, else levels: a bare term
    rest: bool = False  # y ~ . asks for every other column as `either`
    without: tuple[str, ...] = ()  # y ~ . - z leaves these out of the rest, so that they cannot cause a refusal
    most_columns: int | None = None  # that the rest may add
    every_row: bool = False  # Rows to be predicted are never totals, and one of empty cells is a row.
    computed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # numbers that, if absent, are made of others
    combined: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the same for keys, as state^year is
    verbatim: bool = False  # every column as it was written, for `frames` alone; the names only find the table

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that are asked for by name, each once."""
        return tuple(dict.fromkeys((*self.numbers, *self.either, *self.factors, *self.keys)))


@dataclass(frozen=True)
class Partition:
    """A run of rows. A reader takes (start, stop) within the run, on any thread, and converts only those rows."""

    size: int
    numbers: Mapping[str, Callable[[int, int], Floats]]  # float64, NaN where missing
    codes: Mapping[str, Callable[[int, int], Integers]]  # positions in Table.labels, -1 where missing
    memo: dict[Hashable, Any] | None = None  # if it stays in memory: what one pass leaves for the next

    def copied(self) -> "Partition":
        """Return the same rows, with readers that give no view of other memory."""
        numbers = {name: partial(_read_copy, read) for name, read in self.numbers.items()}
        codes = {name: partial(_read_copy, read) for name, read in self.codes.items()}
        return Partition(self.size, numbers, codes, self.memo)


def _read_copy(read: Callable[[int, int], Any], start: int, stop: int) -> Any:
    values = read(start, stop)
    return values if values.base is None else values.copy()


@dataclass(frozen=True)
class Schema:
    """How each requested column was read. Keys are the request's spellings."""

    rounding: Mapping[str, float]  # the columns that can be read as numbers
    labels: Mapping[str, pl.Series]  # the columns that can be read as levels; in level order, unused ones allowed
    rest: tuple[str, ...] = ()  # for y ~ . : every usable column in the data's order, requested ones included
    notes: tuple[Note, ...] = ()  # what was skipped or assumed
    dates: frozenset[str] = frozenset()  # the number columns that count days since 1970
    zones: Mapping[str, str] = field(default_factory=dict)  # the time zones of those that have one


class CodebookEntry(NamedTuple):
    """What a codebook says of a column of numbers: its meaning, and the unit of a difference in it."""

    meaning: str
    unit: str  # as it follows "one"
    units: str  # as it follows any other number


class Table(ABC):
    """The requested columns of one data set, which can be passed over any number of times."""

    schema: Schema
    size: int | None = None  # rows, if known before a pass
    skipped: Integers = NO_ROWS  # the positions in the data of the totals that are left out
    may_be_hand_typed = False  # whether it is a text file or a sheet, whose cells have no declared type
    borrowed: bool = False  # whether the owner can still change the values under us
    sheets: tuple[str, ...] = ()  # the names of all the sheets, if it comes from a workbook
    descriptions: Mapping[str, str] = {}  # the variable labels of a Stata, SPSS or SAS file
    codebook: Mapping[str, CodebookEntry] = {}  # for the columns that are those of a bundled data set
    value_labels: Mapping[str, Mapping[float, str]] = {}  # what such a file calls the values of each column
    ordered: frozenset[str] = frozenset()  # the categorical columns whose order is declared to mean less and more
    periods: Mapping[str, str] = {}  # for numbers that count Stata's periods since 1960, the unit: h, q, m or w

    @abstractmethod
    def partitions(self) -> Iterator[Partition]:
        """Yield the rows in order, cut the same way on every pass."""

    @abstractmethod
    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the same rows in their own types, for showing beside row-level output."""

    def locate(self, row: int) -> str:
        """Return the row at this position as its user knows it: "line 7", "row 'CA'"."""
        (position,) = self._in_data(np.array([row]))
        return self._place(int(position))

    def _in_data(self, rows: Integers) -> Integers:
        """Return where these rows of the table stand in the data, totals included."""
        if not len(self.skipped):
            return rows
        if self.size and len(rows) > self.size:  # These include the totals already.
            return rows
        return rows + np.searchsorted(self._rows_before_skipped(), rows, side="right")

    def with_skipped(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return a result for each of the table's rows, with an empty row put in for each total."""
        if not len(self.skipped):
            return frame
        rows = pl.Series(np.insert(np.arange(frame.height), self._rows_before_skipped(), 0))
        return frame[rows.scatter(self.skipped, None)]

    def _rows_before_skipped(self) -> Integers:
        """Return how many of the table's rows come before each total."""
        return self.skipped - np.arange(len(self.skipped))

    def _place(self, row: int) -> str:
        """Return the user's name for the row at this position in the data, totals included."""
        return f"row {row}"

    def whole_columns(self) -> dict[str, Any]:
        """Return all the rows of each column in its own type, as a Polars Series or a NumPy array."""
        return pl.concat(self.frames(), how="vertical_relaxed").to_dict()

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        """Return a result in the library that the data came in. `rows` are the positions that its rows stand for."""
        return as_polars(frame)


def as_polars(result: Result) -> pl.DataFrame:
    """Return a result as a Polars frame."""
    return result if isinstance(result, pl.DataFrame) else pl.DataFrame(result)


def level_names(labels: pl.Series, codes: list[int] | Integers | None = None) -> list[str]:
    """Return labels as they are printed and saved: 1990, not 1990.0, and dates without a time of 00:00:00.

    Given `codes`, it returns the names of the labels at those positions.
    """
    if codes is not None:
        if len(labels) < _FEW_LABELS:
            return list(map(level_names(labels).__getitem__, codes))
        labels = labels.gather(codes)
    if labels.dtype == pl.String and not labels.has_nulls():
        return labels.to_list()
    if zone := getattr(labels.dtype, "time_zone", None):
        return _zoned_names(labels, zone)
    if labels.dtype in (pl.Date, pl.Datetime):
        # Python's own dates end with the year 9999.
        text = labels.cast(pl.String).str.replace(r"\.0+\b", "")
        return text.str.strip_suffix(" 00:00:00").to_list()
    return [
        str(int(value) if isinstance(value, float) and value.is_integer() and abs(value) < _WRITTEN_IN_FULL else value)
        for value in labels.to_list()
    ]


def _zoned_names(times: pl.Series, zone: str) -> list[str]:
    """Return times as their own clock shows them. Only the hour that recurs in autumn needs its offset."""
    wall_clock = times.dt.replace_time_zone(None)
    recurs = wall_clock.dt.replace_time_zone(zone, ambiguous="null").is_null()
    offsets = times.dt.to_string("%:z")
    return [
        name + offset if is_twice else name
        for name, offset, is_twice in zip(level_names(wall_clock), offsets, recurs, strict=True)
    ]


def level_codes(labels: pl.Series, levels: Sequence[str]) -> list[int]:
    """Return each label's position among `levels`, or -1."""
    code_of = {level: code for code, level in enumerate(levels)}
    return [code_of.get(name, -1) for name in level_names(labels)]
