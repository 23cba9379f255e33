"""All that the effects' levels decide by themselves, which a fit under other weights can use again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from leastwise.absorb.arrangement import Layout
from leastwise.absorb.sorting import Sorter
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.kernels.cell_table import Cells
from leastwise.sources.streams import StreamTable

_Entries = tuple[Integers, Floats | None, Integers, Floats | None]  # what `Layout.entries` gives


@dataclass(eq=False)
class EffectStructure:
    """The effects of one sample's rows, whatever their weights."""

    layout: Layout
    sample: Sample
    connected_sets: Integers | None = None  # of B's columns, once some equations have found them
    _sorted_columns: Integers | None = None  # each row's columns of B, in the order of A's levels
    _owners: dict[tuple[tuple[str, ...], str], Integers | None] = field(default_factory=dict)

    @property
    def spools(self) -> bool:
        """Whether the rows come from a file, so that large arrays of them go to a temporary one."""
        return isinstance(self.sample.table, StreamTable)

    def sorted_cells(self, entries: Iterable[_Entries]) -> Cells:
        """Return the blocks' entries in the order of A's levels. B's columns are sorted only the first time."""
        sizes = self.layout.groupings[0].sizes
        assert sizes is not None
        known = self._sorted_columns
        sorter = Sorter(sizes, self.spools)
        pieces = (
            (levels, [basis, columns if known is None else None, values]) for levels, basis, columns, values in entries
        )
        sorter.add(pieces, self.sample.executor.threads)
        basis, columns, values = sorter.fields
        self._sorted_columns = columns if known is None else known
        return Cells(sorter.bounds, basis, self._sorted_columns, values, self.layout.starts[-1])

    def by_level(self, grouping: Grouping, values_of: Callable[[Block], Any]) -> Any:
        """Return each level's value, if all its rows have the same one, and else None. No value may be negative."""

        def read(block: Block) -> tuple[Integers, Any]:
            return grouping.levels(block.rows.codes), values_of(block)

        table = None
        # The first few rows mostly settle it.
        for levels, values in chain([self.sample.on_first_rows(read)], self.sample.each(read)):
            if table is None:
                table = np.full(grouping.count, -1, np.result_type(values, np.int64))
            before = table.take(levels)
            table[levels] = values
            differs_within_block = (table.take(levels) != values).any()
            if differs_within_block or ((before >= 0) & (before != values)).any():
                return None
        return table

    def owners(self, grouping: Grouping, column: str) -> Integers | None:
        """Return the code of the cluster that holds each level of an effect, or None if some level lies in two."""
        if column in grouping.effect.columns:
            return grouping.labels()[grouping.effect.columns.index(column)]
        key = grouping.effect.columns, column
        if key not in self._owners:
            self._owners[key] = self.by_level(grouping, lambda block: block.rows.codes[column])
        return self._owners[key]
