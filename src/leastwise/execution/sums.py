"""Sums within groups, for rows that come in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.execution.reduction import ROWS_PER_GROUP
from leastwise.kernels.mapped_rows import MappedRows

Pairs = tuple[Sequence[int] | Integers, Sequence[int] | Integers]


@dataclass
class GroupSums:
    """For each group, the sums of chosen products of columns; and apart from them, rows that are kept whole.

    With many groups, a block's rows wait for a merge to add them, so that it costs its own size and not the table's.
    """

    count: int
    pairs: Pairs
    waiting: list[tuple[Integers, MappedRows]]
    kept: list[Any] = field(default_factory=list)
    table: Floats | None = None
    received: list[tuple[Integers, Floats]] = field(default_factory=list)  # groups and their sums, from other workers

    @staticmethod
    def of(count: int, pairs: Pairs, codes: Integers, rows: MappedRows, kept: Sequence[Any] = ()) -> "GroupSums":
        sums = GroupSums(count, pairs, [(codes, rows)] if len(codes) else [], list(kept))
        if ROWS_PER_GROUP * count <= len(codes):
            sums.settled()
        return sums

    def __reduce__(self) -> tuple[Any, ...]:
        """Between workers, only the groups that occurred travel."""
        codes = np.flatnonzero((table := self.settled()).any(axis=1))
        return GroupSums, (self.count, self.pairs, [], self.kept, None, [(codes, table[codes])])

    def settled(self) -> Floats:
        if self.table is None:
            self.table = np.full((self.count, len(self.pairs[0])), 0.0)  # Pages that are read first fault twice.
        for codes, rows in self.waiting:
            kernels.scatter(rows, self.table, codes, *self.pairs)
        for codes, sums in self.received:
            self.table[codes] += sums
        self.waiting, self.received = [], []
        return self.table

    def merge(self, other: "GroupSums") -> "GroupSums":
        self.waiting += other.waiting
        self.received += other.received
        self.kept += other.kept
        table = self.settled()
        if other.table is not None:
            table += other.table
        return self
