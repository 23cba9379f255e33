"""The products of pairs of a row's coordinates, in which H_ij² and (c′z)² are linear.

Two dummies of one factor are never both 1. In coordinates y = Yz that keep the dummies as they are, most products are
therefore 0 in every row, and are left out: 50 states and two other regressors have 150 that count, and not 1,378. The
first coordinates of y are the *sparse* columns of X, each times a constant. The others complete the basis.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.sample import Sample
from leastwise.kernels import indexed
from leastwise.kernels.mapped_rows import MappedRows, SparseColumns
from leastwise.variance.leverage.rows.hat import Hat

_NARROW = 10  # coordinates, up to which all their products are kept
_WIDE = 100  # products, from which BLAS is quicker than the kernel at their cross-products
_IN_CACHE = 1 << 17  # the products that one band of rows may hold
_MOST_CONDITION = 50  # of Y, whose fourth power is lost to rounding
# A column counts as sparse if less than this share of so many first rows are not 0.
_SPARSE_SHARE = 0.4
_FIRST_ROWS = 1000


@lru_cache(16)
def upper_pairs(width: int) -> tuple[Integers, Integers]:
    """Return the rows and the columns of the upper triangle of a width × width matrix, with its diagonal."""
    left, right = np.triu_indices(width)
    return left, right


class _SparseBasis(NamedTuple):
    """The coordinates y = Yz."""

    matrix: Floats  # Y, whose rows have length 1
    inverse: Floats
    columns: Integers  # the sparse columns of X, in the order of their coordinates
    lengths: Floats  # of those columns, each of which is its coordinate times its length
    # If they stand in slots: the coordinate of each sparse column of X. Any other place in a slot gets `width`.
    coordinate_of: Integers | None


@dataclass(frozen=True, eq=False)
class CoordinateProducts:
    """The products y_a y_b, for those pairs a ≤ b of a row's coordinates that can differ from 0."""

    left: Integers  # a, for each product
    right: Integers  # b
    signs: Floats | None = None  # the diagonal of J, or None if J = I
    basis: _SparseBasis | None = None  # None if y = z

    @staticmethod
    def of(sample: Sample, hat: Hat) -> "CoordinateProducts":
        """Return the products that count in a sample. If any may be left out, finding them takes a pass."""
        may_leave_out = hat.signs is None and hat.width > _NARROW
        basis = _sparse_basis(sample, hat) if may_leave_out else None
        if basis is None:
            return CoordinateProducts(*upper_pairs(hat.width), signs=hat.signs)
        count = len(basis.columns)
        do_meet = np.ones((hat.width, hat.width), dtype=bool)
        do_meet[:count, :count] = sample.total(partial(_overlaps, hat.rows, basis.columns)) > 0
        left, right = np.nonzero(np.triu(do_meet))
        return CoordinateProducts(left, right, basis=basis)

    @property
    def size(self) -> int:
        """The number of products."""
        return len(self.left)

    @property
    def are_in_slots(self) -> bool:
        """Whether the sparse columns stand in slots, so that their products can too."""
        return self.basis is not None and self.basis.coordinate_of is not None

    @cached_property
    def multiplicities(self) -> Floats:
        """How often each product occurs in the square of a sum: once if a = b, and else twice."""
        return np.where(self.left == self.right, 1.0, 2.0)

    def values(self, z: Floats) -> Floats:
        """Return some rows' products as (product, row), given their Z′."""
        y = z if self.basis is None else self.basis.matrix @ z
        products = y[self.left]
        products *= y[self.right]
        return products

    def grams(self, rows: MappedRows, z: Floats, *weights: Floats) -> list[Floats]:
        """Return the size × size cross-products of a block's products, under each set of weights on its rows.

        `rows` is the block's [Z e] before it is computed, and `z` is its Z′.
        """
        slotted = self._in_slots(rows, z)
        if slotted is not None:
            return [indexed.weighted_gram(slotted, row_weights) for row_weights in weights]
        grams = [np.zeros((self.size, self.size)) for _ in weights]
        step = max(_IN_CACHE // self.size, 256)
        for start in range(0, z.shape[1], step):
            band = slice(start, start + step)
            products = self.values(z[:, band])
            for gram, row_weights in zip(grams, weights, strict=True):
                gram += _scaled_gram(products, np.sqrt(row_weights[band]))
        return grams

    def _in_slots(self, rows: MappedRows, z: Floats) -> SparseColumns | None:
        """Return a block's products with a slot for each pair of y's slots, or None if it has none or too many."""
        columns = rows.columns
        basis = self.basis
        if not isinstance(columns, SparseColumns) or basis is None or basis.coordinate_of is None:
            return None
        width = len(z)
        count = len(basis.columns)

        # A slot of y is a value for each row, and the coordinate that each value is in. A dense one has just one.
        dense_coordinates = basis.matrix[count:] @ z
        slots = [(y, np.array([count + index])) for index, y in enumerate(dense_coordinates)]
        units = np.append(1 / basis.lengths, np.zeros(width))
        for slot in np.unique(columns.owners[columns.shared]).tolist():
            coordinates = basis.coordinate_of.take(columns.places[slot])
            values = columns.values[slot] if rows.scale is None else columns.values[slot] * rows.scale
            slots.append((values * units.take(coordinates), coordinates))
        if len(slots) * (len(slots) + 1) > 2 * kernels.fused_width:
            return None

        product_of = np.full((width + 1, width + 1), self.size, np.int32)  # for two coordinates, or `size` for none
        product_of[self.left, self.right] = np.arange(self.size)
        product_of[self.right, self.left] = np.arange(self.size)
        products = []
        places = []
        for (left_values, left), (right_values, right) in combinations_with_replacement(slots, 2):
            products.append(left_values * right_values)
            places.append(product_of.take(left * (width + 1) + right))
        return SparseColumns(products, places, np.zeros(self.size, np.intp))

    def _in_y(self, contrasts: Floats) -> Floats:
        """Return contrasts on z as contrasts on y."""
        return contrasts if self.basis is None else self.basis.inverse.T @ contrasts

    def coefficients(self, contrasts: Floats) -> Floats:
        """Return the coefficients of the products in (c′z)² for each column c, as (product, contrast)."""
        on_y = self._in_y(contrasts)
        return on_y[self.left] * on_y[self.right] * self.multiplicities[:, None]

    def form(self, contrasts: Floats) -> Floats:
        """Return the size × size matrix that gives (z_i′CC′z_j)² when it stands between two rows' products.

        Write z_i′CC′z_j as y_i′B y_j. The entry for the products ab and cd is then (B_ac B_bd + B_ad B_bc) / 2, times
        the multiplicities of both.
        """
        on_y = self._in_y(contrasts)
        between = on_y @ on_y.T  # B
        with_left = between[:, self.left] * (self.multiplicities / 2)
        with_right = between[:, self.right]
        form = with_left[self.left] * with_right[self.right]
        form += with_left[self.right] * with_right[self.left]
        form *= self.multiplicities[:, None]
        return form

    @cached_property
    def _hat_form(self) -> Floats:
        """The form that gives H_ij² = (z_i′z_j)², where y is not z."""
        assert self.basis is not None
        return self.form(np.eye(len(self.basis.matrix)))

    def through_hat(self, moments: Floats) -> Floats:
        """Return moments, with a column for each product, times the form that gives H_ij². It is diagonal if y = z."""
        if self.basis is not None:
            return moments @ self._hat_form
        if self.signs is None:
            return moments * self.multiplicities
        return moments * (self.multiplicities * self.signs[self.left] * self.signs[self.right])


class _ColumnLayout(NamedTuple):
    """How Z = (X − shift) mapping is made from the p columns of a block, and which of those are sparse."""

    shift: Floats  # (p,)
    mapping: Floats  # (p, width)
    is_sparse: Flags  # (p,)
    are_in_slots: bool  # whether the sparse columns stand in slots, with no shift


def _column_layout(rows: Callable[[Block], MappedRows], block: Block) -> _ColumnLayout:
    """Return the layout, as judged from one block."""
    columns, shift, matrix, _ = rows(block)
    mapping = matrix[:, :-1]  # The last column gives the residuals.
    if isinstance(columns, SparseColumns):
        return _ColumnLayout(shift, mapping, columns.shared, are_in_slots=not shift[columns.shared].any())
    is_sparse = np.array([np.mean(column[:_FIRST_ROWS] != 0) < _SPARSE_SHARE for column in columns])
    return _ColumnLayout(shift, mapping, is_sparse, are_in_slots=False)


def _sparse_basis(sample: Sample, hat: Hat) -> _SparseBasis | None:
    """Return coordinates that keep the sparse columns, or None if those are too few or digits would be lost."""
    layout = sample.on_first_rows(partial(_column_layout, hat.rows))
    used = np.flatnonzero(layout.mapping.any(axis=1))
    is_sparse = layout.is_sparse[used]
    columns = used[is_sparse]
    count = len(columns)
    fewest = 1 if layout.are_in_slots else hat.width / 2
    if len(used) != hat.width or count < fewest:
        return None

    to_shifted = np.linalg.inv(layout.mapping[used]).T  # from z to x − shift
    # Any shift is a multiple of the first column, which is then the constant.
    to_sparse = to_shifted[is_sparse] + layout.shift[columns, None] * to_shifted[0]
    lengths = np.linalg.norm(to_sparse, axis=1)
    complement = np.linalg.qr(to_sparse.T, mode="complete").Q.T[count:]
    matrix = np.vstack([to_sparse / lengths[:, None], complement])
    inverse = np.linalg.inv(matrix)
    if not np.linalg.norm(inverse, axis=0).max() < _MOST_CONDITION:
        return None

    coordinate_of = None
    if layout.are_in_slots:
        coordinate_of = np.full(len(layout.mapping) + 1, hat.width)
        coordinate_of[columns] = np.arange(count)
    return _SparseBasis(matrix, inverse, columns, lengths, coordinate_of)


def _overlaps(rows: Callable[[Block], MappedRows], chosen: Integers, block: Block) -> Floats:
    """Return for each pair of the chosen columns of X the number of a block's rows in which neither is 0."""
    columns = rows(block).columns
    if isinstance(columns, SparseColumns):
        pattern = replace(columns, values=[ones(block.rows.size)] * len(columns.values))
        return indexed.weighted_gram(pattern, None)[chosen][:, chosen]
    indicators = [(columns[index] != 0).astype(np.float64) for index in chosen]
    return kernels.gram(MappedRows.of(indicators))


def _scaled_gram(products: Floats, scale: Floats) -> Floats:
    """Return the cross-products of an array that is (product, row), once each row is multiplied by its scale."""
    if len(products) < _WIDE:
        return kernels.gram(MappedRows.of(products, scale))
    scaled = products * scale
    return scaled @ scaled.T
