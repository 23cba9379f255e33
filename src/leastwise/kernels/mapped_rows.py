"""What every kernel takes: rows that are a linear map of some columns, and are not yet computed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers

# A leverage this close to 1 is 1: the residual there is rounding error.
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class SparseColumns(Sequence[Floats]):
    """Columns in slots. A factor's dummies share one, since at most one of them is not 0 in any row.

    The columns themselves are made only if they are asked for.
    """

    values: Sequence[Floats]
    places: Sequence[Integers]  # the column that each value is in, or len(self) for none; one place for a lone column
    owners: Integers  # the slot of each column

    @cached_property
    def shared(self) -> Flags:
        """The columns that have no slot of their own."""
        return np.asarray((np.bincount(self.owners) > 1)[self.owners])

    @cached_property
    def _dense(self) -> list[Floats]:
        columns = [self.values[slot] for slot in self.owners.tolist()]
        for slot in np.unique(self.owners[self.shared]).tolist():
            own = np.flatnonzero(self.owners == slot)
            with np.errstate(invalid="ignore"):
                parts = (self.places[slot] == own.astype(np.int32)[:, None]) * self.values[slot]
            for index, column in zip(own.tolist(), parts, strict=True):
                columns[index] = column
        return columns

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, index: Any) -> Any:
        return self._dense[index]

    def __iter__(self) -> Iterator[Floats]:
        return iter(self._dense)


class MappedRows(NamedTuple):
    """Z = diag(scale) (columns − shift) matrix. Kernels hold Z transposed, with one array row per column of Z."""

    columns: Sequence[Floats]
    shift: Floats
    matrix: Floats
    scale: Floats | None

    @staticmethod
    def of(columns: Sequence[Floats] | Floats, scale: Floats | None = None) -> "MappedRows":
        return MappedRows(list(columns), np.zeros(len(columns)), np.eye(len(columns)), scale)

    def take(self, rows: slice | Sequence[int] | Integers) -> "MappedRows":
        scale = None if self.scale is None else self.scale[rows]
        return MappedRows([column[rows] for column in self.columns], self.shift, self.matrix, scale)


class Sandwich(NamedTuple):
    """Sums over the rows of Z = [Q e], where h is a row's leverage |q|²."""

    meat: Floats  # Σ q q′ e² / (1 − h)^power
    fourth: Floats  # Σ (q′c)⁴ / (1 − h) for each contrast c, then Σ (Σ_{j ≥ first} q_j²)² / (1 − h)
    leverage: float  # the largest h, or 0 if the power is 0
