"""What `describe` has learnt of one column in one group, and the summary that comes of it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.descriptive.moments import Moments
from leastwise.execution.quantiles import Brackets, Near, Ranked
from leastwise.sources.cells.columns import ColumnConversion
from leastwise.sources.cells.levels import Seen, is_declared
from leastwise.sources.table import Schema, Table, level_names

LISTED_LEVELS = 20
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True)
class ColumnSummary:
    """One column in one group. What does not apply is NaN. Dates are days since 1970-01-01, as a model sees them."""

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


class ColumnTally:
    """One column of one group, as far as it has been read.

    Its quartiles are exact. If the numbers are few, they are held and sorted as one run. Otherwise each run leaves a
    grid of its values, the grids bracket the quartiles, and a second pass keeps the values within the brackets.
    """

    def __init__(self, schema: Schema, is_whole_table: bool, holds_numbers: bool) -> None:
        self._schema = schema
        self._is_whole_table = is_whole_table
        self._holds_numbers = holds_numbers
        self._dtype: pl.DataType = pl.Null()
        # These two are for a column that is not numbers.
        self._filled_cells = 0
        self._seen_levels = Seen()
        # The rest are for numbers.
        self._moments = Moments()
        self._held: list[pl.Series] = []
        self._quartiles_of_held: Floats | None = None
        self._grids: list[Floats] = []
        self._near_quartiles: list[Near] = []

    def add(self, cells: pl.Series) -> None:
        """Take in a run of cells on the first pass."""
        self._dtype = cells.dtype
        if cells.name not in self._schema.rounding:
            self._filled_cells += cells.count()
            if cells.name in self._schema.labels and not self._has_every_level:
                self._seen_levels.add(cells)
        elif self._holds_numbers:
            self._held.append(cells)
        else:
            run = _sort_numbers(cells)
            if len(run.values):
                self._moments += Moments.of_sorted(run.values)
                self._grids.append(run.grid())

    def sort_held(self) -> None:
        """Summarise any numbers that were held, once the first pass is over."""
        if not self._held:
            return
        run = _sort_numbers(pl.concat(self._held))
        if len(run.values):
            self._moments = Moments.of_sorted(run.values)
            self._quartiles_of_held = run.at((self._moments.n - 1) * _QUARTILES)

    def add_again(self, cells: pl.Series) -> None:
        """Take in a run of cells on the second pass, and keep the values that lie near a quartile."""
        if self._grids:
            self._near_quartiles.append(self._brackets.near(_sort_numbers(cells)))

    def summary(self, name: str, rows: int, table: Table) -> ColumnSummary:
        """Return the summary of the column, whose group has so many rows."""
        is_number = name in self._schema.rounding
        levels = self._used_levels(name)
        lower_quartile, median, upper_quartile = self._quartiles()
        return ColumnSummary(
            name=name,
            label=table.descriptions.get(name),
            type=_type_name(self._dtype, is_number, has_levels=levels is not None),
            missing=rows - (self._moments.n if is_number else self._filled_cells),
            mean=self._moments.mean,
            sd=self._moments.sd,
            min=self._moments.min,
            lower_quartile=lower_quartile,
            median=median,
            upper_quartile=upper_quartile,
            max=self._moments.max,
            level_count=None if levels is None else len(levels),
            levels=() if levels is None else tuple(level_names(levels[:LISTED_LEVELS])),
        )

    @property
    def _has_every_level(self) -> bool:
        """Whether every level is sure to occur. Only a declared level can go unused in the whole table."""
        return self._is_whole_table and self._dtype == pl.String

    @cached_property
    def _brackets(self) -> Brackets:
        return Brackets.of(self._grids, _QUARTILES)

    def _quartiles(self) -> list[float]:
        """Return the lower quartile, the median and the upper quartile."""
        if not self._moments.n:
            return [math.nan] * len(_QUARTILES)
        if self._quartiles_of_held is not None:
            return self._quartiles_of_held.tolist()
        return self._brackets.quantiles(self._near_quartiles).tolist()

    def _used_levels(self, name: str) -> pl.Series | None:
        """Return the levels that occur in the group, in level order, or None if the column has no levels."""
        levels = self._schema.labels.get(name)
        if levels is None or self._has_every_level:
            return levels
        seen = self._seen_levels.values()
        if len(seen) >= len(levels):
            return levels
        return levels.filter(levels.cast(pl.String).is_in(seen.cast(pl.String).implode()))


def _sort_numbers(cells: pl.Series) -> Ranked:
    """Return the numbers in rising order, less the missing ones. Narrow types stay so, since they sort faster."""
    if cells.dtype == pl.Int64:
        narrow = cells.cast(pl.Int32, strict=False)
        if narrow.count() == cells.count():
            cells = narrow
    if cells.dtype in (pl.Float32, pl.Int32, pl.Int16, pl.Int8):
        filled = cells.drop_nulls() if cells.has_nulls() else cells
        values = filled.to_numpy()
    else:
        values = ColumnConversion().numbers(cells)
    # For single bytes, NumPy's stable sort is a radix sort.
    values = np.sort(values, kind="stable" if values.itemsize == 1 else None)
    if values.dtype.kind == "f":
        first_nan = values.searchsorted(values.dtype.type(np.nan))
        values = values[:first_nan]
    return Ranked(values)


def _type_name(dtype: pl.DataType, is_number: bool, has_levels: bool) -> str:
    """Return the word by which `describe` calls a column's type."""
    if not is_number:
        if is_declared(dtype):
            return "category"
        return "text" if has_levels else "other"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype == pl.Boolean:
        return "boolean"
    return "integer" if dtype.is_integer() else "number"
