"""How the effects' columns are laid out: A, the effect with most levels, and B, which holds the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.selection import Rows
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import LANES, Part

# The effects of some columns. For every four columns there is a list with an array of (level, lane) for each part.
EffectTables = list[list[Floats]]


def levels_and_values(grouping: Grouping, rows: Rows) -> tuple[Integers, list[Floats | None]]:
    """Return each row's level, and its value in each part of the effect: None for the intercept, then slopes."""
    levels = grouping.levels(rows.codes)
    values: list[Floats | None] = [None]
    for variable, anchors in zip(grouping.variables(rows), grouping.anchors, strict=True):
        has_one_anchor = not anchors.strides[0]
        values.append(variable - (anchors[0] if has_one_anchor else absorbing.gather(anchors, levels)))
    return levels, values


def spelt_out(whitening: Floats, levels: Integers, basis: Floats | None) -> Floats:
    """Return Φ′ for some rows, also where it was left out because it is just each level's constant."""
    if basis is not None:
        return basis
    return absorbing.gather(whitening[0, 0], levels)[None]


def _weighted(values: Sequence[Floats | None], block: Block, scale: Floats | None) -> Floats | None:
    """Return some parts' values times the rows' scale, as (part, row). None stands for ones, here too."""
    if scale is None and all(part is None for part in values):
        return None
    stacked = np.empty((len(values), block.rows.size))
    for out, part in zip(stacked, values, strict=True):
        np.multiply(1.0 if part is None else part, 1.0 if scale is None else scale, out=out)
    return stacked


def _elimination_priority(grouping: Grouping) -> int:
    """Return an effect's number of columns, or 0 for an event study's cells, which must stay in B."""
    if grouping.event_of_cell is not None:
        return 0
    return grouping.count * (1 + len(grouping.anchors))


@dataclass(frozen=True, eq=False)
class Layout:
    """The order of the effects and of their columns. It holds no row, so workers can be sent a copy."""

    groupings: Sequence[Grouping]  # A, and then B's from the smallest up

    @staticmethod
    def of(groupings: Sequence[Grouping]) -> "Layout":
        """Return the layout in which the effect with most columns is A."""
        *others, largest = sorted(groupings, key=_elimination_priority)
        return Layout([largest, *others])

    @cached_property
    def parts(self) -> list[Grouping]:
        """The effect behind each intercept and slope of B."""
        return [grouping for grouping in self.groupings[1:] for _ in range(1 + len(grouping.anchors))]

    @cached_property
    def starts(self) -> list[int]:
        """Where each part's columns start in B, and then its width."""
        return list(accumulate((grouping.count for grouping in self.parts), initial=0))

    def _each_part(self, rows: Rows, groupings: Sequence[Grouping]) -> Iterator[tuple[Integers, Floats | None]]:
        """Yield the rows' levels and values in each part of these effects."""
        for grouping in groupings:
            levels, values = levels_and_values(grouping, rows)
            for part in values:
                yield levels, part

    def entries(self, whitening: Floats, block: Block) -> tuple[Integers, Floats | None, Integers, Floats | None]:
        """Return a block's weighted rows as `Cells` has them: A's levels and Φ′, and then B's columns and values."""
        scale = block.root_total_weights
        levels, values_of_a = levels_and_values(self.groupings[0], block.rows)
        parts_of_b = list(self._each_part(block.rows, self.groupings[1:]))
        columns = np.empty((len(parts_of_b), block.rows.size), dtype=np.int32)
        for out, (part_levels, _), start in zip(columns, parts_of_b, self.starts, strict=False):
            np.add(part_levels, start, out=out)
        basis = _weighted(values_of_a, block, scale)
        if basis is not None:
            basis = absorbing.mix(whitening, levels, basis)
        return levels, basis, columns, _weighted([values for _, values in parts_of_b], block, scale)

    def subtract(self, tables: Sequence[Sequence[Floats]], rows: Rows, columns: Sequence[Floats]) -> Floats:
        """Return the columns less their effects, as (column, row). In the tables, A's parts come first."""
        remainders = np.empty((len(columns), rows.size))
        each_part = list(self._each_part(rows, self.groupings))
        for start, effects in zip(range(0, len(columns), LANES), tables, strict=True):
            parts = [Part(levels, values, table) for (levels, values), table in zip(each_part, effects, strict=True)]
            lanes = slice(start, start + LANES)
            absorbing.subtract(columns[lanes], parts, remainders[lanes])
        return remainders
