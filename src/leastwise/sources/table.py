"""What a model asks of its data, and what every source hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.notes import Note

# How far a stored number may lie from the one that was meant, as a share of its size. R and Excel write 15 digits.
DOUBLE_ROUNDING = 5e-15
SINGLE_ROUNDING = 2.0**-24
NO_ROWS: Integers = np.empty(0, np.int64)
Result = pl.DataFrame | Mapping[str, Floats]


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
    verbatim: bool = False  # every column as it was written, for `frames` alone; the names only find the table

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.numbers, *self.either, *self.factors, *self.keys)))


@dataclass(frozen=True)
class Partition:
    """A run of rows. A reader takes (start, stop) within the run, on any thread, and converts only those rows."""

    size: int
    numbers: Mapping[str, Callable[[int, int], Floats]]  # float64, NaN where missing
    codes: Mapping[str, Callable[[int, int], Integers]]  # positions in Table.labels, -1 where missing
    memo: dict[Hashable, Any] | None = None  # if it stays in memory: what one pass leaves for the next

    def copied(self) -> "Partition":
        """The same, with readers that give no view of other memory."""
        numbers, codes = ({n: partial(_owned, read) for n, read in kind.items()} for kind in (self.numbers, self.codes))
        return Partition(self.size, numbers, codes, self.memo)


def _owned(read: Callable[[int, int], Any], start: int, stop: int) -> Any:
    return values if (values := read(start, stop)).base is None else values.copy()


@dataclass(frozen=True)
class Schema:
    """How each requested column was read. Keys are the request's spellings."""

    rounding: Mapping[str, float]  # the columns that can be read as numbers
    labels: Mapping[str, pl.Series]  # the columns that can be read as levels; in level order, unused ones allowed
    rest: tuple[str, ...] = ()  # for y ~ . : every usable column in the data's order, requested ones included
    notes: tuple[Note, ...] = ()  # what was skipped or assumed
    dates: frozenset[str] = frozenset()  # the number columns that count days since 1970
    zones: Mapping[str, str] = field(default_factory=dict)  # the time zones of those that have one


class Table(ABC):
    """The requested columns of one data set, which can be passed over any number of times."""

    schema: Schema
    size: int | None = None  # rows, if known before a pass
    skipped: Integers = NO_ROWS  # the positions in the data of the totals that are left out
    by_hand = False  # whether it is a text file or a sheet, whose cells have no declared type
    borrowed: bool = False  # whether the owner can still change the values under us
    descriptions: Mapping[str, str] = {}  # the variable labels of a Stata, SPSS or SAS file
    value_labels: Mapping[str, Mapping[float, str]] = {}
    ordered: frozenset[str] = frozenset()  # the categorical columns whose order is declared to mean less and more
    periods: Mapping[str, str] = {}  # for numbers that count Stata's periods since 1960, the unit: h, q, m or w

    @abstractmethod
    def partitions(self) -> Iterator[Partition]:
        """The rows in order, cut the same way on every pass."""

    @abstractmethod
    def frames(self) -> Iterator[pl.DataFrame]:
        """The same rows in their own types, for showing beside row-level output."""

    def locate(self, row: int) -> str:
        """The row at this position, as its user knows it: "line 7", "row 'CA'"."""
        return self._place(int(self._in_data(np.array([row]))[0]))

    def _in_data(self, rows: Integers) -> Integers:
        """Where the table's rows stand in the data, totals included."""
        if not len(self.skipped) or len(rows) > (self.size or len(rows)):  # The latter include them already.
            return rows
        return rows + np.searchsorted(self.skipped - np.arange(len(self.skipped)), rows, side="right")

    def with_skipped(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A result for each of the table's rows, with an empty row for each total."""
        rows = pl.Series(np.insert(np.arange(frame.height), self.skipped - np.arange(len(self.skipped)), 0))
        return frame[rows.scatter(self.skipped, None)] if len(self.skipped) else frame

    def _place(self, row: int) -> str:
        return f"row {row}"

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        """A result in the library that the data came in. `rows` are the positions that its rows stand for."""
        return as_polars(frame)


def as_polars(result: Result) -> pl.DataFrame:
    return result if isinstance(result, pl.DataFrame) else pl.DataFrame(result)


def level_names(labels: pl.Series, codes: list[int] | Integers | None = None) -> list[str]:
    """Labels as they are printed and saved: 1990, not 1990.0, and dates without a time of 00:00:00."""
    if codes is not None:
        if len(labels) < 300:  # A query of Polars costs as much as naming a few hundred.
            return list(map(level_names(labels).__getitem__, codes))
        labels = labels.gather(codes)
    if labels.dtype == pl.String and not labels.has_nulls():
        return labels.to_list()
    if zone := getattr(labels.dtype, "time_zone", None):
        # A time is named as its own clock shows it. Only the hour that recurs in autumn needs its offset.
        wall_clock = labels.dt.replace_time_zone(None)
        recurs = wall_clock.dt.replace_time_zone(zone, ambiguous="null").is_null()
        names = zip(level_names(wall_clock), labels.dt.to_string("%:z"), recurs, strict=True)
        return [name + offset if is_twice else name for name, offset, is_twice in names]
    if labels.dtype in (pl.Date, pl.Datetime):
        # Python's own dates end with the year 9999.
        return labels.cast(pl.String).str.replace(r"\.0+\b", "").str.strip_suffix(" 00:00:00").to_list()
    values = labels.to_list()
    return [str(int(v)) if isinstance(v, float) and v.is_integer() and abs(v) < 1e16 else str(v) for v in values]


def level_codes(labels: pl.Series, levels: Sequence[str]) -> list[int]:
    """For each label its position among `levels`, or -1."""
    position = {level: index for index, level in enumerate(levels)}
    return [position.get(name, -1) for name in level_names(labels)]
