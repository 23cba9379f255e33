"""What a line plot shows: the path of each column over time, in each group.

The axis of time is divided into *cells*. Each time is a cell if the times are few, and else the cells are equal
stretches. A path has a point for each cell in which its group has rows, so its size does not grow with the data.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.descriptive.variables import (
    build_complete_problem,
    column_variable,
    count_levels,
    formula_of,
    is_factor,
    parse_variable,
)
from leastwise.design.block import Block
from leastwise.design.calendar.clock import Clock
from leastwise.design.inputs import Sampling, open_formulas
from leastwise.design.problem import Problem
from leastwise.design.selection import RowCounts
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Reduction
from leastwise.formula.terms import Variable
from leastwise.sources import Reading
from leastwise.sources.table import level_names

MOST_TIMES = 2_000  # past which neighbouring times share a cell
MOST_PATHS = 200
STRETCHES = 500  # the cells, where there are too many times


class Path(NamedTuple):
    """One column in one group, with a value for each cell. It is NaN where all the cell's rows lack the column."""

    column: str
    group: str  # empty without groups
    times: Floats
    means: Floats
    lows: Floats
    highs: Floats


class Paths(NamedTuple):
    """All that a line plot needs to know of the data."""

    paths: list[Path]
    row_counts: RowCounts  # of the rows that have a time and a group
    are_dates: tuple[bool, bool]  # whether the times, and whether all the columns, count days since 1970
    is_pooled: bool  # whether a cell is a stretch of several times
    is_averaged: bool  # whether any point stands for several rows


class _CellTotals(NamedTuple):
    """The count, the sum and the range of some values in each cell of each group, as flat arrays."""

    counts: Integers
    sums: Floats
    lows: Floats
    highs: Floats

    @staticmethod
    def of(cells: Integers, values: Floats, size: int) -> "_CellTotals":
        """Return the totals of some values, each in one of `size` cells."""
        lows = np.full(size, np.nan)
        highs = np.full(size, np.nan)
        np.fmin.at(lows, cells, values)
        np.fmax.at(highs, cells, values)
        sums = np.bincount(cells, values, size).astype(np.float64)
        return _CellTotals(np.bincount(cells, minlength=size), sums, lows, highs)

    def merge(self, other: "_CellTotals") -> "_CellTotals":
        """Return the totals of both sets of values."""
        lows = np.fmin(self.lows, other.lows)
        highs = np.fmax(self.highs, other.highs)
        return _CellTotals(self.counts + other.counts, self.sums + other.sums, lows, highs)

    @property
    def means(self) -> Floats:
        """The mean in each cell, which is NaN in an empty one."""
        return self.sums / np.where(self.counts, self.counts, np.nan)


def _times_in(clock: Clock, block: Block) -> Floats:
    return clock.times(clock.cells_in(block.rows))


def _column_in(block: Block) -> Floats:
    """Return the plotted column, which follows the intercept."""
    return block.columns[1]


def _few_distinct(*times: Floats) -> Floats:
    """Return the distinct times in order. Of too many, keep the last and just enough to show that they are too many."""
    distinct = np.unique(np.concatenate(times))
    return np.append(distinct[:MOST_TIMES], distinct[-1]) if len(distinct) > MOST_TIMES else distinct


def _find_cuts(dated: Problem, clock: Clock) -> tuple[Floats, bool]:
    """Return the times at which the cells after the first begin, and whether those are stretches of several times."""
    times: Floats = dated.sample.run(Reduction(lambda block: _few_distinct(_times_in(clock, block)), _few_distinct))
    if len(times) <= MOST_TIMES:
        return times[1:], False
    return np.linspace(times[0], times[-1], STRETCHES + 1)[1:-1], True


def _find_groups(dated: Problem, by: str | None) -> tuple[Sequence[str], Integers]:
    """Return the levels of `by` that occur, and the position among them of each of the column's labels."""
    if not by:
        return [""], np.zeros(1, dtype=np.intp)
    occurs = count_levels(dated, by) > 0
    return level_names(dated.sample.table.schema.labels[by].filter(occurs)), occurs.cumsum() - 1


def read_paths(
    data: Any, time: str, columns: Sequence[str], by: str | None, where: str | None, reading: Reading
) -> Paths:
    """Return each column's path in each group. A column keeps its rows whatever the other columns lack."""
    variables = [parse_variable(text) for text in columns]
    time_variable = column_variable(time)
    keys = [column_variable(by, factor=True)] if by else []
    # Only lags need each time to occur once in a group.
    has_lags = any(variable.value.shifts for variable in variables)
    sampling = Sampling(where, time=time, panel=by) if has_lags else Sampling(where)
    opened = open_formulas([formula_of([time_variable, *variables, *keys])], data, sampling, reading, None)
    schema = opened.table.schema
    for variable in variables:
        if is_factor(variable, schema):
            raise LeastwiseError(f"{quoted(variable.name)} holds levels, and a line needs numbers. Give it as by.")
    clock = Clock.of(schema, time)
    factors = [by] if by else []
    numbers = []
    if is_factor(time_variable, schema):
        factors.append(time)
    else:
        numbers.append(time_variable)

    def rows_with(*plotted: Variable) -> Problem:
        terms = {variable.name: variable for variable in (*plotted, *numbers)}
        return build_complete_problem(formula_of(list(terms.values())), opened, sampling, factors)

    dated = rows_with()
    groups, positions = _find_groups(dated, by)
    if len(groups) * len(variables) > MOST_PATHS:
        raise LeastwiseError(
            f"A plot has room for {MOST_PATHS} lines, not {len(groups) * len(variables):,}. Choose some groups with "
            "where, or leave out by for the mean at each time."
        )
    cuts, is_pooled = _find_cuts(dated, clock)
    width = len(cuts) + 1
    size = len(groups) * width

    def summarise(values_in: Callable[[Block], Floats], block: Block) -> _CellTotals:
        cells = cuts.searchsorted(_times_in(clock, block), "right")
        if by:
            cells += width * positions.take(block.rows.codes[by])
        return _CellTotals.of(cells, values_in(block), size)

    def totals_of(problem: Problem, values_in: Callable[[Block], Floats]) -> _CellTotals:
        return problem.sample.run(Reduction(partial(summarise, values_in), _CellTotals.merge))

    times = totals_of(dated, partial(_times_in, clock))
    paths = []
    for variable in variables:
        totals = totals_of(rows_with(variable), _column_in)
        points = np.array([times.means, totals.means, totals.lows, totals.highs])
        for index, group in enumerate(groups):
            cells = index * width + np.flatnonzero(times.counts.reshape(-1, width)[index])
            paths.append(Path(variable.name, group, *points[:, cells]))
    are_dates = (clock.has_dates, all(variable.name in schema.dates for variable in variables))
    return Paths(paths, dated.sample.row_counts, are_dates, is_pooled, is_averaged=bool(times.counts.max() > 1))
