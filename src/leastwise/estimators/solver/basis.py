"""A change of coordinates for the design's columns, and the coefficients written in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.kernels.doubled import Double
from leastwise.kernels.mapped_rows import MappedRows


@dataclass(frozen=True, eq=False)
class Basis:
    """[Q e] = ([X y] − shift) matrix. Once fitted, the last column of the matrix is (−b, 1)."""

    shift: Floats  # all zero unless the first column is the constant
    matrix: Double
    precise: bool  # whether the product cancels too much for float64

    def product(self, columns: Double) -> Double:
        return self.matrix.T @ (columns - Double.of(self.shift[:, None]))

    def linear(self, block: Block, scale: Floats | None) -> MappedRows:
        if self.precise:
            return MappedRows.of(self.product(block.doubles()).high, scale)
        return MappedRows(block.columns, self.shift, self.matrix.high, scale)

    def rows(self, block: Block) -> MappedRows:
        """The block's weighted rows."""
        return self.linear(block, block.scale)

    def unweighted(self, block: Block) -> Floats:
        return kernels.transform(self.linear(block, None))

    def moved(self, change: Floats) -> "Basis":
        """The same Q, with the residuals of θ + change."""
        step = np.eye(len(change) + 1)
        step[:-1, -1] = -change
        return self.then(step)

    def then(self, step: Floats) -> "Basis":
        matrix = self.matrix @ Double.of(step) if self.precise else Double.of(self.matrix.high @ step)
        return Basis(self.shift, matrix, self.precise)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Any a′b is a contrast c′θ in the coordinates that the variance is in. This finds its value and its c."""

    basis: Basis  # over the regressors, collinear ones included, and the outcome
    kept: Flags
    null: Floats  # as columns, the shifted combinations of regressors that vanish, scaled by how nearly they do
    sizes: Floats  # of the shifted regressors
    resolution: float  # a value below this multiple of |c| is zero
    overlap: Floats | None = None  # those of `null` where terms overlap in part, so that any column might have gone

    def _split(self, z: Floats) -> tuple[Floats, Floats]:
        values, contrasts = -z[-1], z[:-1]
        if self.resolution:
            values = np.where(np.abs(values) <= self.resolution * np.abs(contrasts).max(axis=0), 0.0, values)
        return values + 0.0, contrasts

    def each(self) -> tuple[Floats, Floats]:
        """The value and contrast of every coefficient that was kept."""
        return self._each

    @cached_property
    def _each(self) -> tuple[Floats, Floats]:
        rows = self.basis.matrix.high[:-1].copy()
        if self.basis.shift.any():
            constant = np.concatenate([[1.0], -self.basis.shift[1:]])
            if self.basis.precise:
                rows[0] = (self.basis.matrix.T @ Double.of(constant[:, None])).high[:, 0]
            else:
                rows[0] = constant @ self.basis.matrix.high
        return self._split(rows[self.kept].T)

    def combination(self, weights: Floats) -> tuple[Floats, Floats]:
        """The value and contrast of a′b for each column a."""
        shift = Double.of(self.basis.shift[:, None]) * Double.of(weights[:1])
        shifted = Double.of(np.vstack([weights, np.zeros(weights.shape[1])])) - shift
        if not self.basis.precise:
            return self._split(self.basis.matrix.high.T @ shifted.high)
        columns = [(self.basis.matrix.T @ shifted[:, [index]]).high for index in range(weights.shape[1])]
        return self._split(np.hstack(columns))

    def needs_dropped(self, weights: Floats) -> Flags:
        """For each column a, whether a′b depends on which of the collinear regressors was dropped."""
        return self._along(self.null, weights)

    def arbitrary(self, weights: Floats) -> Flags:
        """For each column a, whether a′b depends on a choice of column that no rule settles."""
        return np.zeros(weights.shape[1], dtype=bool) if self.overlap is None else self._along(self.overlap, weights)

    @cached_property
    def undetermined(self) -> Flags:
        """Among the coefficients that were kept, those that have no estimate."""
        if self.overlap is None:
            return np.zeros(self.kept.sum(), dtype=bool)
        return self.arbitrary(np.eye(len(self.kept))[:, self.kept])

    def determined(self, values: Floats) -> Floats:
        """One value for each coefficient that was kept, with NaN for those that have no estimate."""
        return values if self.overlap is None else np.where(self.undetermined, np.nan, values)

    def _along(self, null: Floats, weights: Floats) -> Flags:
        if not null.size:
            return np.zeros(weights.shape[1], dtype=bool)
        shifted = weights - self.basis.shift[:-1, None] * weights[0]
        needs: Flags = (np.abs(null.T @ shifted) > np.abs(shifted / self.sizes[:, None]).max(axis=0)).any(axis=0)
        return needs
