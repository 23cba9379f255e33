"""The products of pairs of a row's coordinates, in which (zᵢ′zⱼ)² and (c′z)² are linear.

Two dummies of one factor are never both 1. In coordinates y = Yz that keep the dummies as they are, most products are
therefore 0 in every row, and are left out: 50 states and two other regressors have 150 that count, and not 1,378.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.sample import Sample
from leastwise.kernels import indexed
from leastwise.kernels.mapped_rows import MappedRows, SparseColumns
from leastwise.variance.leverage.rows.hat import Hat

_NARROW = 10
_WIDE = 100  # products, from which a list of them costs more than it saves
_PIECE = 1 << 17
_CONDITION = 50  # of Y, whose fourth power is lost to rounding


@lru_cache(16)
def upper_pairs(width: int) -> tuple[Integers, Integers]:
    left, right = np.triu_indices(width)
    return left, right


@dataclass(frozen=True, eq=False)
class Squares:
    left: Integers
    right: Integers
    signs: Floats | None = None
    change: Floats | None = None  # Y, whose leading rows give the sparse columns with a length of 1
    back: Floats | None = None  # its inverse
    lengths: Floats | None = None  # that those columns had
    lookup: Integers | None = None  # for columns in slots: the coordinate of each, and past the last for none

    @staticmethod
    def of(sample: Sample, hat: Hat) -> "Squares":
        if hat.signs is not None or hat.width <= _NARROW:
            return Squares(*upper_pairs(hat.width), hat.signs)
        basis = hat.rows

        def layout(block: Block) -> tuple[Floats, Floats, Flags, bool]:
            columns, shift, matrix, _ = basis(block)
            if isinstance(columns, SparseColumns):
                return shift, matrix[:, :-1], columns.shared, not shift[columns.shared].any()
            return shift, matrix[:, :-1], np.array([np.mean(column[:1000] != 0) < 0.4 for column in columns]), False

        shift, matrix, rare, in_slots = sample.pilot(layout)
        used = np.flatnonzero(matrix.any(axis=1))
        sparse, count = used[rare[used]], int(rare[used].sum())
        if len(used) != hat.width or count < (1 if in_slots else hat.width / 2):
            return Squares(*upper_pairs(hat.width))
        # Any shift is a multiple of the first column, which is then the constant.
        own = (columns := np.linalg.inv(matrix[used]).T)[rare[used]] + shift[sparse, None] * columns[0]
        lengths = np.linalg.norm(own, axis=1)
        change = np.vstack([own / lengths[:, None], np.linalg.qr(own.T, mode="complete")[0].T[count:]])
        back = np.linalg.inv(change)
        if not np.linalg.norm(back, axis=0).max() < _CONDITION:
            return Squares(*upper_pairs(hat.width))

        def overlaps(block: Block) -> Floats:
            rows = basis(block).columns
            if isinstance(rows, SparseColumns):
                pattern = replace(rows, values=[ones(block.rows.size)] * len(rows.values))
                return indexed.weighted_gram(pattern, None)[sparse][:, sparse]
            return kernels.gram(MappedRows.of([(rows[index] != 0).astype(np.float64) for index in sparse]))

        meet, lookup = np.ones((hat.width, hat.width), dtype=bool), np.full(len(matrix) + 1, hat.width)
        meet[:count, :count], lookup[sparse] = sample.total(overlaps) > 0, np.arange(count)
        left, right = np.nonzero(np.triu(meet))
        return Squares(left, right, None, change, back, lengths, lookup if in_slots else None)

    @property
    def size(self) -> int:
        return len(self.left)

    @cached_property
    def _times(self) -> Floats:
        """How often each product occurs in a square."""
        return np.where(self.left == self.right, 1.0, 2.0)

    def products(self, z: Floats) -> Floats:
        y = z if self.change is None else self.change @ z
        products: Floats = y[self.left]
        products *= y[self.right]
        return products

    def grams(self, rows: MappedRows, z: Floats, *weights: Floats) -> tuple[Floats, Floats]:
        """The products' own cross-products, under each of two weights."""
        if isinstance(rows.columns, SparseColumns) and (products := self._in_slots(rows.columns, rows.scale, z)):
            first, second = (indexed.weighted_gram(products, weight) for weight in weights)
            return first, second
        totals, step = np.zeros((2, self.size, self.size)), max(_PIECE // self.size, 256)
        for piece in (slice(start, start + step) for start in range(0, z.shape[1], step)):
            own = self.products(z[:, piece])
            for total, root in zip(totals, (np.sqrt(weight[piece]) for weight in weights), strict=True):
                total += (
                    kernels.gram(MappedRows.of(own, root)) if self.size < _WIDE else (scaled := own * root) @ scaled.T
                )
        return totals[0], totals[1]

    def _in_slots(self, columns: SparseColumns, scale: Floats | None, z: Floats) -> SparseColumns | None:
        """The products, with a slot for each pair of slots."""
        if self.lookup is None or self.change is None or self.lengths is None:
            return None
        width, count, units = len(z), len(self.lengths), np.append(1 / self.lengths, np.zeros(len(z)))
        slots = [(y, np.array([count + index])) for index, y in enumerate(self.change[count:] @ z)]
        for slot in np.unique(columns.owners[columns.shared]).tolist():
            places, values = self.lookup.take(columns.places[slot]), columns.values[slot]
            slots.append(((values if scale is None else values * scale) * units.take(places), places))
        if len(slots) * (len(slots) + 1) > 2 * kernels.fused_width:
            return None
        table = np.full((width + 1, width + 1), self.size, np.int32)
        table[self.left, self.right] = table[self.right, self.left] = np.arange(self.size)
        pairs = list(combinations_with_replacement(slots, 2))
        places_of = [table.take(a * (width + 1) + b) for (_, a), (_, b) in pairs]
        return SparseColumns([a * b for (a, _), (b, _) in pairs], places_of, np.zeros(self.size, np.intp))

    def _in_y(self, contrasts: Floats) -> Floats:
        return contrasts if self.back is None else self.back.T @ contrasts

    def weights(self, contrasts: Floats) -> Floats:
        """For each column c, those of the products in (c′z)²."""
        own = self._in_y(contrasts)
        weights: Floats = own[self.left] * own[self.right] * self._times[:, None]
        return weights

    def form(self, contrasts: Floats) -> Floats:
        """The matrix between two rows' products that gives (zᵢ′CC′zⱼ)²."""
        inner = (own := self._in_y(contrasts)) @ own.T
        left, right = inner[:, self.left] * (self._times / 2), inner[:, self.right]
        both: Floats = left[self.left] * right[self.right]
        both += left[self.right] * right[self.left]
        both *= self._times[:, None]
        return both

    @cached_property
    def _hat_form(self) -> Floats:
        assert self.change is not None
        return self.form(np.eye(len(self.change)))

    def through_hat(self, sums: Floats) -> Floats:
        """Rows that are sums of products, times the matrix that gives Hᵢⱼ²."""
        if self.change is not None:
            return sums @ self._hat_form
        return sums * (
            self._times if self.signs is None else self._times * self.signs[self.left] * self.signs[self.right]
        )
