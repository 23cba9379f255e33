"""How lags read a partition's columns and add new ones, whether those hold numbers or codes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.calendar.clock import Clock
from leastwise.sources.table import Partition


class ColumnKey(NamedTuple):
    """A column's place in a partition. The same name may be held both as numbers and as codes."""

    kind: str  # "numbers" or "codes"
    name: str


class ShiftedColumn(NamedTuple):
    """A column that is to be made by shifting another."""

    source: ColumnKey
    target: ColumnKey
    periods: int  # positive for a lag, and negative for a lead


# Some consecutive rows of each of several columns.
KeyedColumns = Mapping[ColumnKey, Any]


@dataclass(frozen=True, eq=False)
class PanelIndex:
    """The columns that say when each row is, and of which unit."""

    clock: Clock
    panel: str | None

    @property
    def time_key(self) -> ColumnKey:
        """The key of the column of times."""
        return ColumnKey(self.clock.kind, self.clock.column)

    @property
    def keys(self) -> list[ColumnKey]:
        """The keys of the column of times, and of the column of units if there is one."""
        if self.panel:
            return [self.time_key, ColumnKey("codes", self.panel)]
        return [self.time_key]

    def periods_and_units(self, columns: KeyedColumns) -> tuple[Floats, Integers]:
        """Return each row's period, or NaN if it has none, and the code of its unit, or −1."""
        periods = self.clock.periods(columns[self.time_key])
        if self.panel:
            return periods, columns[ColumnKey("codes", self.panel)]
        return periods, np.zeros(len(periods), dtype=np.int8)


def read_columns(partition: Partition, keys: Iterable[ColumnKey], start: int, stop: int) -> KeyedColumns:
    """Return these rows of each of these columns."""
    return {key: getattr(partition, key.kind)[key.name](start, stop) for key in keys}


def join_rows(parts: Sequence[KeyedColumns]) -> KeyedColumns:
    """Return the rows of all the parts, one part after another."""
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def take_or_missing(values: Any, sources: Integers) -> Any:
    """Return values[sources], with a missing number or code wherever the source is −1."""
    taken = values.take(sources)
    taken[sources < 0] = np.nan if taken.dtype.kind == "f" else -1
    return taken


def _read_rows(values: Any, first: int, start: int, stop: int) -> Any:
    return values[start - first : stop - first]


def add_columns(partition: Partition, columns: KeyedColumns, first: int) -> Partition:
    """Return the partition with further columns. Their values begin at its row `first`, which may be negative."""
    numbers = dict(partition.numbers)
    codes = dict(partition.codes)
    for key, values in columns.items():
        readers: dict[str, Any] = numbers if key.kind == "numbers" else codes
        readers[key.name] = partial(_read_rows, values, first)
    return Partition(partition.size, numbers, codes)
