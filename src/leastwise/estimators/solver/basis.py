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
    """The linear map [Q e] = ([X y] − shift) matrix. Once fitted, the last column of the matrix is (−b, 1)."""

    shift: Floats  # (p + 1,), all zero unless the first column is the constant
    matrix: Double  # (p + 1, k + 1), with a row of zeros for each collinear regressor that was dropped
    precise: bool  # whether the product cancels too much for float64

    def product(self, columns: Double) -> Double:
        """Return [Q e]′ in double-double, from [X y]′ as (column, row)."""
        shifted = columns - Double.of(self.shift[:, None])
        return self.matrix.T @ shifted

    def linear(self, block: Block, scale: Floats | None) -> MappedRows:
        """Return the block's rows of [Q e], each times its scale, in the form that the kernels take."""
        if self.precise:
            return MappedRows.of(self.product(block.doubles()).high, scale)
        return MappedRows(block.columns, self.shift, self.matrix.high, scale)

    def rows(self, block: Block) -> MappedRows:
        """Return the block's rows of [Q e], each times the root of its weight."""
        return self.linear(block, block.scale)

    def unweighted(self, block: Block) -> Floats:
        """Return the block's [Q e]′ with no weights, as a (k + 1, rows) array."""
        return kernels.transform(self.linear(block, None))

    def moved(self, change: Floats) -> "Basis":
        """Return the basis with the same Q, and with the residuals of the coefficients θ + change."""
        step = np.eye(len(change) + 1)
        step[:-1, -1] = -change
        return self.then(step)

    def then(self, step: Floats) -> "Basis":
        """Return the basis whose columns are this one's times a matrix."""
        if self.precise:
            return Basis(self.shift, self.matrix @ Double.of(step), precise=True)
        return Basis(self.shift, Double.of(self.matrix.high @ step), precise=False)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The coefficients b, held so that any combination a′b comes with its contrast c, where a′b = c′θ.

    Variances are those of θ, so the contrast is what gives a combination its standard error. Several combinations are
    always the columns of a (p, m) array of weights, and their contrasts the columns of a (k, m) one.
    """

    basis: Basis  # over the regressors, collinear ones included, and the outcome
    kept: Flags  # (p,), false for the collinear regressors that were dropped
    null: Floats  # as columns, the shifted combinations of regressors that vanish, scaled by how nearly they do
    sizes: Floats  # (p,), the lengths of the shifted regressors
    resolution: float  # a value below this multiple of |c| is zero
    overlap: Floats | None = None  # those of `null` where terms overlap in part, so that any column might have gone

    def each(self) -> tuple[Floats, Floats]:
        """Return the value and the contrast of every coefficient that was kept, as (k,) and (k, k)."""
        return self._each

    def combination(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the value and the contrast of a′b, for each column a of the weights."""
        count = weights.shape[1]
        with_outcome = Double.of(np.vstack([weights, np.zeros(count)]))
        # The weights are mapped as a row of data would be, whose constant is the intercept's weight.
        shifted = with_outcome - Double.of(self.basis.shift[:, None]) * Double.of(weights[:1])
        if not self.basis.precise:
            return self._values_and_contrasts(self.basis.matrix.high.T @ shifted.high)
        columns = [(self.basis.matrix.T @ shifted[:, [index]]).high for index in range(count)]
        return self._values_and_contrasts(np.hstack(columns))

    def needs_dropped(self, weights: Floats) -> Flags:
        """Say for each column a whether a′b depends on which of the collinear regressors was dropped."""
        return self._has_part_along(self.null, weights)

    def arbitrary(self, weights: Floats) -> Flags:
        """Say for each column a whether a′b depends on a choice of column that no rule settles."""
        if self.overlap is None:
            return np.zeros(weights.shape[1], dtype=bool)
        return self._has_part_along(self.overlap, weights)

    @cached_property
    def undetermined(self) -> Flags:
        """Among the coefficients that were kept, those that have no estimate."""
        if self.overlap is None:
            return np.zeros(self.kept.sum(), dtype=bool)
        return self.arbitrary(np.eye(len(self.kept))[:, self.kept])

    def determined(self, values: Floats) -> Floats:
        """Return these values, one for each coefficient that was kept, with NaN for those that have no estimate."""
        if self.overlap is None:
            return values
        return np.where(self.undetermined, np.nan, values)

    @cached_property
    def _each(self) -> tuple[Floats, Floats]:
        basis = self.basis
        rows = basis.matrix.high[:-1].copy()
        if basis.shift.any():
            # The intercept is the fit where every other column is 0, and so at minus its shift.
            origin = np.concatenate([[1.0], -basis.shift[1:]])
            if basis.precise:
                rows[0] = (basis.matrix.T @ Double.of(origin[:, None])).high[:, 0]
            else:
                rows[0] = origin @ basis.matrix.high
        return self._values_and_contrasts(rows[self.kept].T)

    def _values_and_contrasts(self, mapped: Floats) -> tuple[Floats, Floats]:
        """Split weights that went through the basis as rows with an outcome of 0, whose residuals are then −a′b."""
        values = -mapped[-1]
        contrasts = mapped[:-1]
        if self.resolution:
            is_rounding_error = np.abs(values) <= self.resolution * np.abs(contrasts).max(axis=0)
            values = np.where(is_rounding_error, 0.0, values)
        return values + 0.0, contrasts  # Adding 0 turns −0 into 0.

    def _has_part_along(self, null: Floats, weights: Floats) -> Flags:
        """Say for each column of weights whether it gives any vanishing combination more than rounding would."""
        if not null.size:
            return np.zeros(weights.shape[1], dtype=bool)
        shifted = weights - self.basis.shift[:-1, None] * weights[0]
        tolerance = np.abs(shifted / self.sizes[:, None]).max(axis=0)
        return (np.abs(null.T @ shifted) > tolerance).any(axis=0)
