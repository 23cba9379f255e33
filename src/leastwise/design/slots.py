"""A design's columns in slots, so that a factor costs a pass over its codes and not a column for each level.

In any row, at most one of a term's dummies is not 0. They therefore share a *slot*, which holds that one value and says
which column it is in. Any other column has a slot to itself.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.design import Column
from leastwise.kernels.mapped_rows import SparseColumns

_FEWEST_SAVED = 6  # columns, below which the dense kernels are as fast
_PAIRS_PER_COLUMN = 4  # A row in slots costs a step for each pair of them, and a dense one this many for each column.


def _members_of_slots(columns: Sequence[Column]) -> list[list[int]]:
    """Return for each slot the indices of its columns."""
    members: dict[object, list[int]] = {}
    for index, column in enumerate(columns):
        key = (id(column.term), column.numbers) if column.dummies else index
        members.setdefault(key, []).append(index)
    return list(members.values())


def _saves_time(columns: int, slots: int) -> bool:
    """Say whether the C kernel takes so many slots, and is quicker on them than on the columns."""
    if columns - slots < _FEWEST_SAVED or slots > kernels.fused_width:
        return False
    return slots**2 <= _PAIRS_PER_COLUMN * columns


@dataclass(frozen=True, eq=False)
class Slots:
    """The layout of a design's columns in slots. The lists have an entry for each slot."""

    columns: list[Column]  # what it holds: a lone column, or the numbers that a term's dummies multiply
    factors: list[tuple[str, ...]]  # the factors behind those dummies
    tables: list[Integers]  # from their levels to a column's index, or to the number of columns for none
    owners: Integers  # the slot of each column

    @staticmethod
    def of(columns: Sequence[Column], levels: Mapping[str, Sequence[str]]) -> "Slots | None":
        """Return the layout, or None if the dense kernels would be as fast."""
        if len(columns) <= _FEWEST_SAVED:
            return None
        members_of_slots = _members_of_slots(columns)
        if not _saves_time(len(columns), len(members_of_slots)):
            return None
        slots = Slots([], [], [], np.empty(len(columns), np.intp))
        for slot, members in enumerate(members_of_slots):
            column = columns[members[0]]
            if len(members) == 1:
                factors: tuple[str, ...] = ()
                table = np.array(members, np.int32)
            else:
                factors = tuple(name for name, _ in column.dummies)
                column = replace(column, dummies=())
                table = np.full([len(levels[name]) for name in factors], len(columns), np.int32)
                for index in members:
                    cell = tuple(position for _, position in columns[index].dummies)
                    table[cell] = index
            slots.columns.append(column)
            slots.factors.append(factors)
            slots.tables.append(table)
            slots.owners[members] = slot
        return slots

    def filled(self, values: Sequence[Floats], levels: Mapping[str, Integers]) -> SparseColumns:
        """Return a block's columns, given each slot's n values and each factor's n levels."""
        places = []
        for factors, table in zip(self.factors, self.tables, strict=True):
            if len(factors) == 1:  # `take` is quicker than indexing.
                places.append(table.take(levels[factors[0]]))
            else:
                places.append(table[tuple(levels[name] for name in factors)])
        return SparseColumns(values, places, self.owners)
