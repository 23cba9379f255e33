"""What a scatter plot and a histogram of the data show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.descriptive.variables import (
    build_complete_problem,
    column_variable,
    count_levels,
    formula_of,
    is_factor,
    parse_variable,
)
from leastwise.design.block import Block
from leastwise.design.inputs import Sampling, open_formulas
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Reduction
from leastwise.inference.scatter import MOST_POINTS, Density, Marks, Points, jitter, scatter
from leastwise.model.predictive import thinning
from leastwise.notes import Note
from leastwise.sources import Reading
from leastwise.sources.table import level_names

MOST_BARS = 200  # levels along an axis
MOST_GROUPS = 7  # levels of `by`

_BLOCK_WIDTH = 16  # A pass makes many arrays of each block, so its blocks are as short as if they had so many columns.
_FEWEST_BINS = 5
_MOST_BINS = 60
_ROUND_WIDTHS = np.array([1, 2, 5, 10])  # times a power of ten
_EDGE_DIGITS = 12  # to which the edges of bins are rounded, past the first digit of their width


class ColumnStatistics(NamedTuple):
    """The range, mean and covariances of each of k columns."""

    lows: Floats
    highs: Floats
    are_whole: Flags  # whether all of a column's values are whole numbers
    means: Floats
    covariance: Floats  # k × k


@dataclass(frozen=True)
class _ColumnSums:
    """The summary of some rows from which `ColumnStatistics` follow. Its sums are taken about the first row."""

    lows: Floats
    highs: Floats
    are_whole: Flags
    sums: Floats
    products: Floats

    @staticmethod
    def of(first_row: Floats, block: Block) -> "_ColumnSums":
        """Return the summary of one block."""
        values = np.array(block.columns)
        lows = values.min(axis=1)
        highs = values.max(axis=1)
        are_whole = np.asarray((values == np.floor(values)).all(axis=1))
        values -= first_row[:, None]
        return _ColumnSums(lows, highs, are_whole, values.sum(axis=1), values @ values.T)

    def merge(self, other: "_ColumnSums") -> "_ColumnSums":
        """Return the summary of both sets of rows."""
        return _ColumnSums(
            lows=np.minimum(self.lows, other.lows),
            highs=np.maximum(self.highs, other.highs),
            are_whole=self.are_whole & other.are_whole,
            sums=self.sums + other.sums,
            products=self.products + other.products,
        )


@dataclass(frozen=True, eq=False)
class PlottedColumns:
    """The complete rows of a few columns. A block has one array for each, which for levels holds their positions."""

    sample: Sample
    names: Sequence[str]
    levels: Sequence[Sequence[str]]  # none for a column of numbers
    dates: Sequence[bool]
    notes: tuple[Note, ...]

    @property
    def rows(self) -> int:
        """The number of complete rows."""
        return self.sample.row_counts.rows

    def statistics(self) -> ColumnStatistics:
        """Return the range, the mean and the covariances of each column."""
        first_row = self.sample.on_first_rows(lambda block: np.array([column[0] for column in block.columns]))
        summary: _ColumnSums = self.sample.run(Reduction(partial(_ColumnSums.of, first_row), _ColumnSums.merge))
        centred_products = summary.products - np.outer(summary.sums, summary.sums) / self.rows
        return ColumnStatistics(
            lows=summary.lows,
            highs=summary.highs,
            are_whole=summary.are_whole,
            means=first_row + summary.sums / self.rows,
            covariance=centred_products / max(self.rows - 1, 1),
        )

    def clouds(self) -> Mapping[str, Points | Density]:
        """Return the second column against the first, for each level of any third. Many rows in groups are thinned."""
        x_has_levels = bool(self.levels[0])
        shown_rows = thinning(self.rows, MOST_POINTS)

        def marks_of(block: Block) -> Marks:
            x, y, *_ = block.columns
            return Marks(x + jitter(block) if x_has_levels else x, y)

        def shown_points(block: Block) -> list[Floats]:
            marks = marks_of(block)
            _, _, group = block.columns
            return [np.array([marks.x, marks.y, group])[:, shown_rows(block)]]

        _, _, *group_levels = self.levels
        if not group_levels:
            return {"": scatter(self.sample, marks_of).cloud}
        x, y, group = np.hstack(self.sample.total(shown_points))
        return {level: Points(x[group == code], y[group == code]) for code, level in enumerate(group_levels[0])}

    def counts(self, edges: Floats) -> Floats:
        """Return the groups × bins counts of the first column's values. The groups are the levels of any second."""
        bins = len(edges) - 1
        groups = len(self.levels[-1]) if len(self.names) > 1 else 1

        def count(block: Block) -> Integers:
            cells = edges[1:-1].searchsorted(block.columns[0], "right")
            if groups > 1:
                cells += bins * block.columns[1].astype(np.intp)
            return np.bincount(cells, minlength=groups * bins)

        return self.sample.total(count).reshape(groups, bins).astype(np.float64)


def read_plotted_columns(
    data: Any, columns: Sequence[str], by: str | None, where: str | None, reading: Reading
) -> PlottedColumns:
    """Return the rows that have all of these columns and `by`, which comes last and is always read as levels."""
    variables = [parse_variable(text) for text in columns]
    by_name = None
    if by:
        grouping = parse_variable(by)
        if not grouping.column:
            raise LeastwiseError(f"by takes the name of a column, not {quoted(by)}.")
        by_name = grouping.name
        variables.append(column_variable(by_name, factor=True))
    sampling = Sampling(where)
    opened = open_formulas([formula_of(variables)], data, sampling, reading, None)
    schema = opened.table.schema
    factors = [variable.name for variable in variables if is_factor(variable, schema)]
    numbers = {variable.name: variable for variable in variables if variable.name not in factors}
    problem = build_complete_problem(formula_of(list(numbers.values())), opened, sampling, factors)

    levels = {}
    positions = {}  # of each label among the levels that occur
    for name in factors:
        occurs = count_levels(problem, name) > 0
        most = MOST_GROUPS if name == by_name else MOST_BARS
        if occurs.sum() > most:
            raise LeastwiseError(f"A plot has room for {most} levels of {quoted(name)}, not {occurs.sum():,}.")
        levels[name] = level_names(schema.labels[name].filter(occurs))
        positions[name] = occurs.cumsum() - 1.0

    names = [variable.name for variable in variables]
    return PlottedColumns(
        sample=problem.sample.derive(partial(_arrange_columns, names, list(numbers), positions), _BLOCK_WIDTH),
        names=names,
        levels=[levels.get(name, ()) for name in names],
        dates=[name in schema.dates and name not in factors for name in names],
        notes=problem.notes,
    )


def _arrange_columns(
    names: Sequence[str], number_names: Sequence[str], positions: Mapping[str, Floats], block: Block
) -> Block:
    """Return a block with one column for each name: its numbers, or the positions of its levels."""
    _intercept, *numbers, _outcome = block.columns
    columns = []
    for name in names:
        if name in positions:
            columns.append(positions[name].take(block.rows.codes[name]))
        else:
            columns.append(numbers[number_names.index(name)])
    return block.with_columns(columns)


def bin_edges(low: float, high: float, are_whole: bool, rows: int, bins: int | None) -> Floats:
    """Return the edges of a histogram's bins.

    Unless their number is given, bins have a round width near that of Rice's rule, which takes 2 ∛n of them. Whole
    numbers then lie within the bins, and never on an edge.
    """
    if bins:
        margin = 0.5 if low == high else 0.0
        return np.linspace(low - margin, high + margin, bins + 1)
    rice_bins = np.clip(2 * rows ** (1 / 3), _FEWEST_BINS, _MOST_BINS)
    rice_width = (high - low) / rice_bins or 1.0
    round_widths = 10.0 ** np.floor(np.log10(rice_width)) * _ROUND_WIDTHS
    width = float(round_widths[np.abs(np.log(round_widths / rice_width)).argmin()])
    if are_whole:
        width = max(width, 1.0)
    multiples = np.arange(np.floor(low / width), np.floor(high / width) + 2)
    edges = (multiples * width).round(_EDGE_DIGITS - int(np.log10(width)))
    return edges - 0.5 if are_whole else edges
