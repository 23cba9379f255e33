"""Sums within groups, for rows that come in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.execution.reduction import ROWS_PER_GROUP
from leastwise.kernels.mapped_rows import MappedRows

# Two lists of columns. The j-th product is that of the j-th column in the first and the j-th in the second.
Pairs = tuple[Sequence[int] | Integers, Sequence[int] | Integers]


@dataclass
class GroupSums:
    """A reduction's summary that has, for each group, the sums of chosen products of columns.

    With many groups, a block's rows wait for a merge to add them, so that it costs its own size and not the table's.
    """

    count: int  # of groups
    pairs: Pairs
    waiting: list[tuple[Integers, MappedRows]]  # each row's group, and the rows, for blocks that are not yet added
    kept: list[Any] = field(default_factory=list)  # whatever else the blocks gave, which a merge only gathers
    table: Floats | None = None  # groups × products
    received: list[tuple[Integers, Floats]] = field(default_factory=list)  # groups and their sums, from other workers

    @staticmethod
    def of(count: int, pairs: Pairs, codes: Integers, rows: MappedRows, kept: Sequence[Any] = ()) -> "GroupSums":
        """Return the summary of one block, whose rows are in the groups `codes`."""
        waiting = [(codes, rows)] if len(codes) else []
        sums = GroupSums(count, pairs, waiting, list(kept))
        if ROWS_PER_GROUP * count <= len(codes):
            sums.settled()
        return sums

    def settled(self) -> Floats:
        """Add whatever is still waiting, and return the groups × products table of sums."""
        if self.table is None:
            left_columns, _ = self.pairs
            # The pages of np.zeros would be read before they are written, and so would fault twice.
            self.table = np.full((self.count, len(left_columns)), 0.0)
        for codes, rows in self.waiting:
            kernels.scatter(rows, self.table, codes, *self.pairs)
        for codes, sums in self.received:
            self.table[codes] += sums
        self.waiting = []
        self.received = []
        return self.table

    def merge(self, other: "GroupSums") -> "GroupSums":
        """Add the other summary into this one, and return this one."""
        self.waiting += other.waiting
        self.received += other.received
        self.kept += other.kept
        table = self.settled()
        if other.table is not None:
            table += other.table
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the groups that occurred, so that little travels between workers."""
        table = self.settled()
        codes = np.flatnonzero(table.any(axis=1))
        received = [(codes, table[codes])]
        return GroupSums, (self.count, self.pairs, [], self.kept, None, received)
