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
from leastwise.kernels import absorbing as kernels
from leastwise.kernels.cell_table import LANES, Part


def measured(grouping: Grouping, rows: Rows) -> tuple[Integers, list[Floats | None]]:
    """Each row's level, and its value in each of the effect's parts: None for the intercept, and then the slopes."""
    levels = grouping.levels(rows.codes)
    pairs = zip(grouping.variables(rows), grouping.anchors, strict=True)
    return levels, [
        None,
        *(v - (kernels.gather(anchor, levels) if anchor.strides[0] else anchor[0]) for v, anchor in pairs),
    ]


def spelt_out(whitening: Floats, levels: Integers, basis: Floats | None) -> Floats:
    """A's basis for some rows, also where that is just the constant."""
    return kernels.gather(whitening[0, 0], levels)[None] if basis is None else basis


@dataclass(frozen=True, eq=False)
class Layout:
    """It holds no row, so workers can be sent a copy."""

    groupings: Sequence[Grouping]  # A, and then B's from the smallest up

    @staticmethod
    def of(groupings: Sequence[Grouping]) -> "Layout":
        *others, largest = sorted(groupings, key=lambda g: g.count * (1 + len(g.anchors)) if g.averaged is None else 0)
        return Layout([largest, *others])

    @cached_property
    def parts(self) -> list[Grouping]:
        """The effect behind each intercept and slope of B."""
        return [grouping for grouping in self.groupings[1:] for _ in range(1 + len(grouping.anchors))]

    @cached_property
    def starts(self) -> list[int]:
        """Where each part's columns start in B, and then its width."""
        return list(accumulate((grouping.count for grouping in self.parts), initial=0))

    def _each(self, rows: Rows, groupings: Sequence[Grouping]) -> Iterator[tuple[Integers, Floats | None]]:
        for grouping in groupings:
            levels, values = measured(grouping, rows)
            yield from ((levels, part) for part in values)

    def entries(self, whitening: Floats, block: Block) -> tuple[Integers, Floats | None, Integers, Floats | None]:
        """The weighted rows: A's levels and orthonormal basis, and B's columns and values, as `Cells` has them."""
        scale, size = block.root_total_weights, block.rows.size

        def stacked(values: Sequence[Floats | None]) -> Floats | None:
            if scale is None and all(part is None for part in values):
                return None
            out = np.empty((len(values), size))
            for row, part in zip(out, values, strict=True):
                np.multiply(1.0 if part is None else part, 1.0 if scale is None else scale, out=row)
            return out

        (levels, own), others = (
            measured(self.groupings[0], block.rows),
            list(self._each(block.rows, self.groupings[1:])),
        )
        columns = np.empty((len(others), size), dtype=np.int32)
        for row, (found, _), start in zip(columns, others, self.starts, strict=False):
            np.add(found, start, out=row)
        basis = None if (raw := stacked(own)) is None else kernels.mix(whitening, levels, raw)
        return levels, basis, columns, stacked([values for _, values in others])

    def subtract(self, tables: Sequence[Sequence[Floats]], rows: Rows, columns: Sequence[Floats]) -> Floats:
        """The columns less their effects. For every four columns, `tables` has the effects of each part, A's first."""
        out, found = np.empty((len(columns), rows.size)), list(self._each(rows, self.groupings))
        for start, effects in zip(range(0, len(columns), LANES), tables, strict=True):
            parts = [Part(levels, values, table) for (levels, values), table in zip(found, effects, strict=True)]
            kernels.subtract(columns[start : start + LANES], parts, out[start : start + LANES])
        return out
