"""What each column of a data set holds, as it was read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from leastwise.descriptive.column_tally import ColumnSummary, ColumnTally
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.threads import available_cores, ordered_map, serial_blas
from leastwise.sources import names
from leastwise.sources.cells.coding import typed_levels
from leastwise.sources.opening import open_table
from leastwise.sources.reading import Reading
from leastwise.sources.table import Table, level_names

MOST_GROUPS = 1000
_KEPT_CELLS = 1 << 23  # up to which numbers are held and sorted as one run, to save reading them again
_ROWS_WORTH_THREADS = 20_000  # With more, the columns repay being worked on side by side.


@dataclass(frozen=True)
class GroupSummary:
    """The columns of one group, or of the whole table."""

    level: str | None  # None for the whole table, and for the rows where `by` is missing
    rows: int
    columns: tuple[ColumnSummary, ...]


@dataclass(frozen=True)
class Description:
    """What `describe` finds in a data set."""

    rows: int
    by: str | None
    groups: tuple[GroupSummary, ...]  # one, unless `by` was given
    notes: tuple[str, ...]


def describe(data: Any, *, by: str | None = None, **reading: Any) -> Description:
    """Return each column's type, missing count, and moments and quartiles or levels, for each level of `by`."""
    table = open_table(data, None, Reading(**reading))
    splitter = _GroupSplitter(table, by)
    rows, tallies = _tally_columns(table, splitter)
    groups = []
    for key, level in splitter.level_by_key().items():
        columns = [tally.summary(name, rows[key], table) for name, tally in tallies[key].items() if name != splitter.by]
        groups.append(GroupSummary(level, rows[key], tuple(columns)))
    return Description(rows.total(), splitter.by, tuple(groups), table.schema.notes)


class _GroupSplitter:
    """The rows of a table by group. A group's *key* is its value in `by`, and None if that is missing or not given."""

    def __init__(self, table: Table, by: str | None) -> None:
        self._table = table
        self._asked = by
        self.by: str | None = None  # the column's name as the data spell it, once a pass has begun
        self._dtype: pl.DataType = pl.Null()
        self._keys: set[Any] = set()

    def parts(self) -> Iterator[tuple[Any, pl.DataFrame]]:
        """Pass over the table, and yield the rows that each group has in each run, with the group's key."""
        for frame in self._table.frames():
            if self._asked is None:
                yield None, frame
            else:
                yield from self._split(frame, str(self._asked))

    def _split(self, frame: pl.DataFrame, asked: str) -> Iterator[tuple[Any, pl.DataFrame]]:
        """Yield one run's rows by group, or refuse a column that cannot make a few groups."""
        values = frame.to_series(names.position(asked, frame.columns))
        by = values.name
        schema = self._table.schema
        if by not in schema.rounding and by not in schema.labels:
            raise LeastwiseError(f"Column {quoted(by)} is not numbers or text, so it cannot set groups apart.")
        self.by = by
        self._dtype = values.dtype
        keys = values.fill_nan(None) if values.dtype.is_float() else _as_keys(values)
        self._keys.update(keys.unique().head(MOST_GROUPS + 1))
        if len(self._keys) > MOST_GROUPS:
            raise LeastwiseError(
                f"Column {quoted(by)} has over {MOST_GROUPS:,} values. Set by to one with a few levels."
            )
        # Under another name, the keys do not take the place of the column that they came from.
        for (key,), part in frame.group_by(keys.alias(f"{by} " * 2)):
            yield key, part

    def level_by_key(self) -> dict[Any, str | None]:
        """Return the name of each group that a pass has met, in level order. The rows with no level come last."""
        if self.by is None:
            return {None: None}
        key_type = _as_keys(pl.Series(dtype=self._dtype)).dtype
        values = pl.Series(list(self._keys), dtype=key_type).cast(self._dtype).drop_nulls()
        levels: dict[Any, str | None]
        if self.by in self._table.schema.labels:
            labels = self._table.schema.labels[self.by]
            present = labels.filter(labels.is_in(values.cast(labels.dtype).implode()))
            levels = {label: str(label) for label in present}
        else:
            values = values.sort()
            numbers = values.cast(pl.Int64) if values.dtype == pl.Boolean else values
            labels = typed_levels(numbers, (), self._table.value_labels.get(self.by, {})).labels
            levels = dict(zip(_as_keys(values), level_names(labels), strict=True))
        if None in self._keys:
            levels[None] = None
        return levels


def _as_keys(values: pl.Series) -> pl.Series:
    """Return values as keys. Times become whole numbers, as Python's hold neither nanoseconds nor years past 9999."""
    return values.to_physical() if values.dtype.is_temporal() else values


def _tally_columns(table: Table, splitter: _GroupSplitter) -> tuple[Counter[Any], dict[Any, dict[str, ColumnTally]]]:
    """Return by key each group's number of rows and the tallies of its columns, after one pass or two."""
    schema = table.schema
    holds_numbers = table.size is not None and table.size * len(schema.rounding) <= _KEPT_CELLS
    rows: Counter[Any] = Counter()
    tallies: dict[Any, dict[str, ColumnTally]] = {}
    with serial_blas():
        for key, part in splitter.parts():
            if key not in tallies:
                is_whole_table = splitter.by is None
                tallies[key] = {name: ColumnTally(schema, is_whole_table, holds_numbers) for name in part.columns}
            rows[key] += part.height
            _add_part(ColumnTally.add, tallies[key], part)
        for key, columns in tallies.items():
            _for_each_column(ColumnTally.sort_held, columns.values(), rows[key])
    if not holds_numbers:
        for key, part in splitter.parts():
            _add_part(ColumnTally.add_again, tallies[key], part)
    return rows, tallies


def _add_part(
    add: Callable[[ColumnTally, pl.Series], None], tallies: Mapping[str, ColumnTally], part: pl.DataFrame
) -> None:
    """Add each column of some rows to its own tally."""
    _for_each_column(lambda cells: add(tallies[cells.name], cells), part.get_columns(), part.height)


def _for_each_column(task: Callable[[Any], None], columns: Iterable[Any], rows: int) -> None:
    """Run a task on each column, in parallel if they have enough rows to repay that."""
    threads = available_cores() if rows > _ROWS_WORTH_THREADS else 1
    list(ordered_map(task, columns, threads))
