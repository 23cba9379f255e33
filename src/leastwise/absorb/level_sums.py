"""The one pass that absorbing needs: each column's sums within each level of each effect."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.absorb.arrangement import levels_and_values
from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block, ones
from leastwise.design.groupings import Grouping
from leastwise.design.sample import FIRST_ROWS, Sample
from leastwise.execution.reduction import Reduction
from leastwise.execution.sums import GroupSums
from leastwise.kernels.doubled import power_of_two
from leastwise.kernels.mapped_rows import MappedRows

_EXTREME = 1e30  # A column that is larger than this, or smaller than its inverse, is rescaled before it is squared.
_FOR_A_MEDIAN = 512  # rows, of which every third gives a median that is near enough

_Summary = tuple[Floats, list[GroupSums]]


class ColumnScales(NamedTuple):
    """What is done to each column before it is summed, which is (column − shift) × unit."""

    shift: Floats
    units: Floats

    @staticmethod
    def none(width: int) -> "ColumnScales":
        """Return the scales that leave so many columns as they are."""
        return ColumnScales(np.zeros(width), np.ones(width))


class LevelSums(NamedTuple):
    """Weighted sums of products, of the scaled columns and of the effects' parts."""

    gram: Floats  # of the columns, the constant, and the variables of any slopes
    by_level: list[Floats]  # for each effect, the parts with the columns, as (level, part, column)
    level_grams: list[Floats]  # for each effect, the parts with one another, as (level, part, part)


def first_scales(block: Block) -> tuple[ColumnScales, Flags]:
    """Return the scales that a block's first rows suggest, and which columns are whole numbers there."""
    values = np.array([column[:FIRST_ROWS] for column in block.columns])
    some = values[:, :: 1 + 2 * (values.shape[1] // _FOR_A_MEDIAN)]
    middle = some.shape[1] // 2
    shift = np.partition(some, middle)[:, middle]
    largest = np.abs(values - shift[:, None]).max(axis=1)
    is_extreme = (largest > _EXTREME) | (largest < 1 / _EXTREME)
    units = np.where(is_extreme, 1 / power_of_two(largest), 1.0)
    return ColumnScales(shift, units), (values == np.floor(values)).all(axis=1)


def _weighted_rows(scales: ColumnScales, block: Block, parts: Sequence[Floats | None]) -> MappedRows:
    """Return a block's scaled columns, followed by some parts' values."""
    columns = [*block.columns, *(ones(block.rows.size) if part is None else part for part in parts)]
    shift = np.append(scales.shift, [0.0] * len(parts))
    matrix = np.diag(np.append(scales.units, [1.0] * len(parts)))
    return MappedRows(columns, shift, matrix, block.root_total_weights)


def block_gram(groupings: Sequence[Grouping], scales: ColumnScales, block: Block) -> Floats:
    """Return a block's part of `LevelSums.gram`. The slopes' variables are there only for the data's fingerprint."""
    slopes = (variable for grouping in groupings for variable in grouping.variables(block.rows))
    return kernels.gram(_weighted_rows(scales, block, [None, *slopes]))


def _summarise(groupings: Sequence[Grouping], scales: ColumnScales, block: Block) -> _Summary:
    width = len(scales.shift)
    sums = []
    for grouping in groupings:
        levels, parts = levels_and_values(grouping, block.rows)
        # Each part is multiplied by every column, and then by every part.
        part, other = np.divmod(np.arange(len(parts) * (width + len(parts))), width + len(parts))
        sums.append(GroupSums.of(grouping.count, (width + part, other), levels, _weighted_rows(scales, block, parts)))
    return block_gram(groupings, scales, block), sums


def _merge(left: _Summary, right: _Summary) -> _Summary:
    left_gram, left_sums = left
    right_gram, right_sums = right
    return left_gram + right_gram, list(map(GroupSums.merge, left_sums, right_sums))


def _finish(summary: _Summary) -> tuple[Floats, list[Floats]]:
    gram, each_effect = summary
    return gram, [sums.settled() for sums in each_effect]


def level_sums(groupings: Sequence[Grouping], sample: Sample, scales: ColumnScales) -> LevelSums:
    """Make the pass over a sample."""
    reduction = Reduction(partial(_summarise, groupings, scales), _merge, _finish, groupings[0].count)
    gram, flat_tables = sample.run(reduction)
    width = len(scales.shift)
    tables = [
        table.reshape(grouping.count, 1 + len(grouping.anchors), -1)
        for table, grouping in zip(flat_tables, groupings, strict=True)
    ]
    return LevelSums(gram, [table[:, :, :width] for table in tables], [table[:, :, width:] for table in tables])
