"""What each column of a data set holds, as it was read."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.quantiles import Brackets, Near, Ranked
from leastwise.execution.threads import available_cores, ordered_map, serial_blas
from leastwise.sources import names
from leastwise.sources.cells.coding import typed_levels
from leastwise.sources.cells.columns import Column
from leastwise.sources.cells.levels import Seen, is_declared
from leastwise.sources.opening import open_table
from leastwise.sources.reading import Reading
from leastwise.sources.table import Schema, Table, level_names

MOST_GROUPS = 1000
LISTED_LEVELS = 20
_QUARTILES = np.array([0.25, 0.5, 0.75])
_KEPT_CELLS = 1 << 23  # up to which numbers are held and sorted as one run, to save reading them again


@dataclass(frozen=True)
class ColumnSummary:
    """What does not apply is NaN. Dates are days since 1970-01-01, as a model sees them."""

    name: str
    label: str | None
    type: str  # number, integer, boolean, date, text, category or other
    missing: int
    mean: float
    sd: float
    min: float
    lower_quartile: float
    median: float
    upper_quartile: float
    max: float
    level_count: int | None
    levels: tuple[str, ...]  # the first few, in level order


@dataclass(frozen=True)
class GroupSummary:
    level: str | None  # None for the whole table, and for the rows where `by` is missing
    rows: int
    columns: tuple[ColumnSummary, ...]


@dataclass(frozen=True)
class Description:
    rows: int
    by: str | None
    groups: tuple[GroupSummary, ...]  # one, unless `by` was given
    notes: tuple[str, ...]


class _Running:
    """One column of one group, so far."""

    def __init__(self, is_whole_table: bool) -> None:
        self._is_whole_table = is_whole_table
        self.dtype: pl.DataType = pl.Null()
        self.count, self.mean, self.squares = 0, 0.0, 0.0
        self.seen = Seen()
        self.extremes: list[float] = []
        self.held: list[pl.Series] = []  # the numbers, if they are few
        self.quartiles: Floats | None = None  # of those
        self.grids: list[Floats] = []  # else one for each run
        self.near: list[Near] = []

    @property
    def _has_every_level(self) -> bool:
        """Only a declared level can go unused in the whole table."""
        return self._is_whole_table and self.dtype == pl.String

    def add(self, cells: pl.Series, schema: Schema, keep: bool) -> None:
        self.dtype = cells.dtype
        if cells.name not in schema.rounding:
            self.count += cells.count()
            if cells.name in schema.labels and not self._has_every_level:
                self.seen.add(cells)
        elif keep:
            self.held.append(cells)
        elif len((run := _ranked(cells)).values):
            self._add_run(run)
            self.grids.append(run.grid())

    def add_held(self) -> None:
        if self.held and len((run := _ranked(pl.concat(self.held))).values):
            self._add_run(run)
            self.quartiles = run.at((self.count - 1) * _QUARTILES)

    def _add_run(self, run: Ranked) -> None:
        values = run.values.astype(np.float64)
        with np.errstate(all="ignore"):  # infinities give NaN, which is what is shown
            values -= (mean := values.sum() / len(values))
            step, share = mean - self.mean, len(values) / (self.count + len(values))
            # Chan, Golub and LeVeque's update, which subtracts no large sums.
            self.squares += float(values @ values + (step**2 * self.count * share if self.count else 0))
            self.mean += float(step * share)
        self.count += len(values)
        self.extremes += run.values[[0, -1]].tolist()

    @cached_property
    def brackets(self) -> Brackets:
        return Brackets.of(self.grids, _QUARTILES)

    def add_near(self, cells: pl.Series) -> None:
        """The second pass, which keeps the values that lie near a quartile."""
        if self.grids:
            self.near.append(self.brackets.near(_ranked(cells)))

    def _five_numbers(self) -> list[float]:
        if not self.extremes:
            return [math.nan] * 5
        quartiles = self.brackets.quantiles(self.near) if self.quartiles is None else self.quartiles
        return [float(min(self.extremes)), *quartiles.tolist(), float(max(self.extremes))]

    def finish(self, name: str, rows: int, table: Table) -> ColumnSummary:
        levels, seen = table.schema.labels.get(name), self.seen.values()
        if levels is not None and not self._has_every_level and len(seen) < len(levels):
            levels = levels.filter(levels.cast(pl.String).is_in(seen.cast(pl.String).implode()))
        low, lower, median, upper, high = self._five_numbers()
        return ColumnSummary(
            name=name,
            label=table.descriptions.get(name),
            type=_type(self.dtype, name in table.schema.rounding, levels is not None),
            missing=rows - self.count,
            mean=self.mean if self.extremes else math.nan,
            sd=math.sqrt(self.squares / (self.count - 1)) if self.extremes and self.count > 1 else math.nan,
            min=low,
            lower_quartile=lower,
            median=median,
            upper_quartile=upper,
            max=high,
            level_count=None if levels is None else len(levels),
            levels=() if levels is None else tuple(level_names(levels[:LISTED_LEVELS])),
        )


def _ranked(cells: pl.Series) -> Ranked:
    """Narrow numbers sort faster as they are."""
    if cells.dtype == pl.Int64 and (narrow := cells.cast(pl.Int32, strict=False)).count() == cells.count():
        cells = narrow
    if cells.dtype in (pl.Float32, pl.Int32, pl.Int16, pl.Int8):
        values = (cells.drop_nulls() if cells.has_nulls() else cells).to_numpy()
    else:
        values = Column().numbers(cells)
    values = np.sort(values, kind="stable" if values.itemsize == 1 else None)
    return Ranked(values[: values.searchsorted(values.dtype.type(np.nan))] if values.dtype.kind == "f" else values)


def _type(dtype: pl.DataType, numeric: bool, levels: bool) -> str:
    if not numeric:
        return "category" if is_declared(dtype) else "text" if levels else "other"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "boolean" if dtype == pl.Boolean else "integer" if dtype.is_integer() else "number"


def describe(data: Any, *, by: str | None = None, **reading: Any) -> Description:
    """Each column's type, missing count, moments and quartiles or levels, for each level of `by`."""
    table = open_table(data, None, Reading(**reading))
    schema, first = table.schema, pl.Series()
    rows: dict[Any, int] = defaultdict(int)
    running: dict[Any, dict[str, _Running]] = defaultdict(lambda: defaultdict(lambda: _Running(by is None)))

    def parts() -> Iterator[tuple[Any, pl.DataFrame]]:
        nonlocal first
        for frame in table.frames():
            if by is None:
                yield None, frame
                continue
            first = frame.get_column(frame.columns[names.position(str(by), frame.columns)]).clear()
            if first.name not in schema.rounding and first.name not in schema.labels:
                raise LeastwiseError(
                    f"Column {quoted(first.name)} is not numbers or text, so it cannot set groups apart."
                )
            yield from _split(frame, first.name, set(rows)).items()

    keep = table.size is not None and table.size * len(schema.rounding) <= _KEPT_CELLS
    with serial_blas():
        for key, part in parts():
            rows[key] += part.height
            work = [(running[key][cells.name], cells) for cells in part]
            _for_each(lambda pair: pair[0].add(pair[1], schema, keep), work, part.height)
        for key, columns in running.items():
            _for_each(_Running.add_held, columns.values(), rows[key])
    for key, part in () if keep else parts():
        work = list(zip(running[key].values(), part, strict=True))
        _for_each(lambda pair: pair[0].add_near(pair[1]), work, part.height)
    levels: dict[Any, str | None] = {None: None}
    if by is not None:
        by = first.name
        levels = _group_names(pl.Series(list(rows), dtype=_stored(first).dtype).cast(first.dtype), by, table)
    groups = tuple(
        GroupSummary(level, rows[key], tuple(r.finish(n, rows[key], table) for n, r in running[key].items() if n != by))
        for key, level in levels.items()
    )
    return Description(sum(rows.values()), by, groups, schema.notes)


def _for_each(task: Callable[[Any], None], columns: Iterable[Any], rows: int) -> None:
    """Run a task on each column, in parallel if they have enough rows to repay that."""
    list(ordered_map(task, columns, available_cores() if rows > 20_000 else 1))


def _stored(keys: pl.Series) -> pl.Series:
    """Dates as whole numbers, since Python's own hold neither nanoseconds nor years past 9999."""
    return keys.to_physical() if keys.dtype.is_temporal() else keys


def _split(frame: pl.DataFrame, by: str, earlier: set[Any]) -> dict[Any, pl.DataFrame]:
    keys = frame.get_column(by)
    keys = keys.fill_nan(None) if keys.dtype.is_float() else _stored(keys)
    if len(earlier.union(keys.unique().head(MOST_GROUPS + 1))) > MOST_GROUPS:
        raise LeastwiseError(f"Column {quoted(by)} has over {MOST_GROUPS:,} values. Set by to one with a few levels.")
    return {key: part for (key,), part in frame.group_by(keys.alias(f"{by} " * 2))}


def _group_names(keys: pl.Series, by: str, table: Table) -> dict[Any, str | None]:
    """Each key's name, in level order."""
    present = keys.drop_nulls()
    levels: dict[Any, str | None]
    if by in table.schema.labels:
        labels = table.schema.labels[by]
        levels = {label: str(label) for label in labels.filter(labels.is_in(present.cast(labels.dtype).implode()))}
    else:
        present = present.sort()
        numbers = present.cast(pl.Int64) if present.dtype == pl.Boolean else present
        labels = typed_levels(numbers, (), table.value_labels.get(by, {})).labels
        levels = dict(zip(_stored(present), level_names(labels), strict=True))
    return levels | {None: None} if keys.has_nulls() else levels
