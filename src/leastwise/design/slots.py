"""A design's columns in slots, so that a factor costs a pass over its codes and not a column for each level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.design import Column
from leastwise.kernels.mapped_rows import SparseColumns

_FEWEST_SAVED = 6  # columns, below which the dense kernels are as fast
_PAIRS_PER_COLUMN = 4  # A row in slots costs a step for each pair of them, and a dense one this many for each column.


@dataclass(frozen=True, eq=False)
class Slots:
    columns: list[Column]  # what each slot holds: a lone column, or the numbers that a term's dummies multiply
    factors: list[tuple[str, ...]]
    tables: list[Integers]  # from the levels of those factors to a column
    owners: Integers

    @staticmethod
    def of(columns: Sequence[Column], levels: Mapping[str, Sequence[str]]) -> "Slots | None":
        if len(columns) <= _FEWEST_SAVED:
            return None
        groups: dict[object, list[int]] = {}
        for index, column in enumerate(columns):
            groups.setdefault((id(column.term), column.numbers) if column.dummies else index, []).append(index)
        if len(columns) - len(groups) < _FEWEST_SAVED or len(groups) > kernels.fused_width:
            return None
        if len(groups) ** 2 > _PAIRS_PER_COLUMN * len(columns):
            return None
        slots = Slots([], [], [], np.empty(len(columns), np.intp))
        for slot, members in enumerate(groups.values()):
            first, shared = columns[members[0]], len(members) > 1
            factors = tuple(name for name, _ in first.dummies if shared)
            table = np.full([len(levels[name]) for name in factors] or 1, len(columns), np.int32)
            for index in members:
                table[tuple(position for _, position in columns[index].dummies if shared)] = index
            slots.columns.append(replace(first, dummies=()) if shared else first)
            slots.factors.append(factors)
            slots.tables.append(table)
            slots.owners[members] = slot
        return slots

    def filled(self, values: Sequence[Floats], levels: Mapping[str, Integers]) -> SparseColumns:
        places = [
            table.take(levels[names[0]]) if len(names) == 1 else table[tuple(levels[name] for name in names)]
            for names, table in zip(self.factors, self.tables, strict=True)
        ]
        return SparseColumns(values, places, self.owners)
