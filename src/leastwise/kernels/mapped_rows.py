"""What the kernels take and return: rows that are a linear map of some columns, and are not yet computed."""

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
    """Columns that are stored in slots, each of which holds one value for each row.

    A factor's dummies share a slot, since at most one of them is not 0 in any row. Any other column has a slot to
    itself. The columns themselves are made only if they are asked for.
    """

    values: Sequence[Floats]  # for each slot, its n values
    # For each slot, the column that each value is in, or len(self) for none. A lone column has just one place.
    places: Sequence[Integers]
    owners: Integers  # the slot of each column

    @cached_property
    def shared(self) -> Flags:
        """A flag for each column that says whether it shares its slot with others."""
        is_shared_slot = np.bincount(self.owners) > 1
        return is_shared_slot[self.owners]

    @cached_property
    def _dense(self) -> list[Floats]:
        """The columns themselves, each of n values."""
        columns = [self.values[slot] for slot in self.owners.tolist()]
        for slot in np.unique(self.owners[self.shared]).tolist():
            members = np.flatnonzero(self.owners == slot)
            dummies = self.places[slot] == members.astype(np.int32)[:, None]
            with np.errstate(invalid="ignore"):
                products = dummies * self.values[slot]
            for index, column in zip(members.tolist(), products, strict=True):
                columns[index] = column
        return columns

    def times(self, coefficients: Floats) -> Floats:
        """Return the sum of the first columns times these coefficients, without making any column."""
        padded = np.zeros(len(self) + 1)
        padded[: len(coefficients)] = coefficients
        return sum(padded.take(places) * values for places, values in zip(self.places, self.values, strict=True))  # type: ignore[return-value]

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and not self.shared[index]:
            return self.values[self.owners[index]]
        return self._dense[index]

    def __iter__(self) -> Iterator[Floats]:
        return iter(self._dense)


class MappedRows(NamedTuple):
    """The n × m matrix Z = diag(scale) (columns − shift) matrix, which is left for a kernel to compute."""

    columns: Sequence[Floats]  # p arrays of n values
    shift: Floats  # (p,)
    matrix: Floats  # (p, m)
    scale: Floats | None  # (n,), or None for ones

    @staticmethod
    def of(columns: Sequence[Floats] | Floats, scale: Floats | None = None) -> "MappedRows":
        """Return the columns as they stand, apart from each row's scale."""
        width = len(columns)
        return MappedRows(list(columns), np.zeros(width), np.eye(width), scale)

    def take(self, rows: slice | Sequence[int] | Integers) -> "MappedRows":
        """Return these rows of Z."""
        columns = [column[rows] for column in self.columns]
        scale = None if self.scale is None else self.scale[rows]
        return MappedRows(columns, self.shift, self.matrix, scale)


class Sandwich(NamedTuple):
    """The sums that a robust variance needs over the rows of Z = [Q e], where h is a row's leverage |q|²."""

    meat: Floats  # the k × k matrix Σ q q′ e² / (1 − h)^power
    fourth: Floats  # Σ (q′c)⁴ / (1 − h) for each contrast c, then Σ (Σ_{j ≥ first} q_j²)² / (1 − h)
    leverage: float  # the largest h, or 0 if the power is 0
