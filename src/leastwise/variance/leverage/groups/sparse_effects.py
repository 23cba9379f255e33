"""The effects in each group's rows as sparse matrices, in which every group has columns of its own.

A *cell* is a group together with a column of Φ or of B. The product with the own blocks here is the twin of the C
kernel's, and kernels/blocks.py has the formulas.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.absorb.arrangement import spelt_out
from leastwise.arrays import Floats, Integers
from leastwise.kernels.sparse import by_rows
from leastwise.variance.leverage.groups.pieces import EffectRows, Piece
from leastwise.variance.leverage.stacks import renumbered

_SOLVED_TO = 1e-13  # the squared error of a solve, as a share of the fitted values' squared length


class CellSums(NamedTuple):
    """The products of some vectors with the effects, as (cell, vector). With no sampling weights, y is x."""

    a_x: Floats | None  # Φ′x, unless A drops out
    a_y: Floats | None  # Φ′y
    b_x: Floats  # B̃′x
    b_y: Floats  # B̃′(y − WΦΦ′x)


def basis_rows(rows: EffectRows) -> tuple[Integers, Floats]:
    """Return each row's columns of Φ in its table of levels, and its values there, each as (rank, row)."""
    whitening = rows.hat.effects.whitening
    ranks = np.arange(len(whitening), dtype=np.int32)[:, None]
    basis = spelt_out(whitening, rows.levels, rows.basis)
    return rows.runs * np.int32(len(whitening)) + ranks, basis


def without_levels(rows: EffectRows, vectors: Floats) -> Floats:
    """Return vectors less their part along W^½ Φ, for rows that hold their levels of A whole and adjacent."""
    starts = np.flatnonzero(np.diff(rows.runs, prepend=-1))
    sizes = np.diff(starts, append=len(rows.runs))
    basis = basis_rows(rows)[1]
    stacked = np.vstack([basis if rows.root_weights is None else basis * rows.root_weights, vectors])
    for rank, axis in enumerate(stacked[: len(basis)]):  # Gram–Schmidt within each level
        products = np.add.reduceat(stacked[rank:] * axis, starts, axis=1)
        slopes = products[1:] / np.maximum(products[0], 1e-300)
        stacked[rank + 1 :] -= slopes.repeat(sizes, axis=1) * axis
    return stacked[len(basis) :]


def _localised(matrices: list[Any], groups: list[Integers]) -> tuple[list[Any], Integers, Integers]:
    """Return matrices with a column for each cell, given their rows' groups; and those cells' groups and columns."""
    width = max(matrices[0].shape[1], 1)
    keys = [
        np.repeat(own * np.int64(width), np.diff(matrix.indptr)) + matrix.indices
        for matrix, own in zip(matrices, groups, strict=True)
    ]
    cells, places = renumbered(np.concatenate(keys))
    parts = np.split(places, np.cumsum([len(part) for part in keys])[:-1])
    local = [
        scipy.sparse.csr_array((matrix.data, own, matrix.indptr), (matrix.shape[0], len(cells)))
        for matrix, own in zip(matrices, parts, strict=True)
    ]
    return local, *np.divmod(cells, width)


class SparseEffects:
    """The effects of one piece. Cells are in the order of their groups."""

    def __init__(self, piece: Piece) -> None:
        assert piece.effects
        self._rows = piece.effects
        self._hat = piece.effects.hat
        self._groups = piece.groups
        self._count = len(piece.names)
        b = by_rows(self._rows.columns, self._rows.values, self._hat.width)
        self._crosses: list[Any] = []  # Φ′B, and then Φ′WB̃ unless that is 0
        if self._hat.drops_a:
            (self._b,), self.b_groups, self.b_columns = _localised([b], [piece.groups])
            return
        table, (a_groups, a_columns) = self._rows.table, self.a_cells
        crosses = [table.cross] if self._hat.has_level_weights else [table.cross, table.weighted_cross]
        matrices = [b, *(cross[a_columns] for cross in crosses)]
        local, self.b_groups, self.b_columns = _localised(matrices, [piece.groups] + [a_groups] * len(crosses))
        self._b, *self._crosses = local

    @cached_property
    def _localised_a(self) -> tuple[list[Any], Integers, Integers]:
        places, basis = basis_rows(self._rows)
        return _localised([by_rows(places, basis, int(places.max()) + 1)], [self._groups])

    @property
    def _a(self) -> Any:
        return self._localised_a[0][0]

    @property
    def a_cells(self) -> tuple[Integers, Integers]:
        """The group of each cell of Φ, and its column in the table of levels."""
        return self._localised_a[1:]

    def weighted_a_times(self, values: Floats) -> Floats:
        """Return Φ′WΦ times values that stand as (cell of Φ, vector)."""
        own = self._hat.weighted_a
        runs = self.a_cells[1][:: len(own)] // len(own)
        levels = self._rows.table.levels[runs]
        by_level = values.reshape(len(levels), len(own), -1)
        return np.asarray(np.einsum("ijl,ljv->liv", own[:, :, levels], by_level).reshape(values.shape))

    def sums(self, vectors: Floats) -> CellSums:
        """Return the products with the effects of vectors that stand as (vector, row)."""
        root = self._rows.root_weights
        x = vectors.T if root is None else vectors.T / root[:, None]
        a_x, b_x = self._plain_sums(x)
        if root is None:
            return CellSums(a_x, a_x, b_x, b_x)
        a_y, b_y = self._plain_sums(vectors.T * root[:, None])
        if len(self._crosses) > 1:
            b_y -= self._crosses[1].T @ a_x
        return CellSums(a_x, a_y, b_x, b_y)

    def _plain_sums(self, columns: Floats) -> tuple[Floats | None, Floats]:
        """Return the products of some columns with Φ and with B̃."""
        columns = np.ascontiguousarray(columns)
        on_b = self._b.T @ columns
        if not self._crosses:
            return None, on_b
        on_a = self._a.T @ columns
        return on_a, on_b - self._crosses[0].T @ on_a

    def _fitted(self, on_a: Floats | None, on_b: Floats) -> Floats:
        """Return Φ on_a + B̃ on_b."""
        fit = self._b @ on_b
        if on_a is None:
            return np.asarray(fit - self._a @ (self._a.T @ fit))
        return np.asarray(fit + self._a @ (on_a - self._crosses[0] @ on_b))

    def _spread(self, values: Floats, is_chosen: Any, width: int) -> Floats:
        """Return the chosen cells' values as (column of B, group and vector), with zeros elsewhere."""
        table = np.zeros((width, self._count, values.shape[1]))
        table[self.b_columns[is_chosen], self.b_groups[is_chosen]] = values[is_chosen]
        return table.reshape(width, self._count * values.shape[1])

    def _in_cells(self, table: Floats, is_chosen: Any) -> Floats:
        """Return the chosen cells' values from such a table."""
        by_group = table.reshape(len(table), self._count, table.shape[1] // self._count)
        return by_group[self.b_columns[is_chosen], self.b_groups[is_chosen]]

    def _metric_times(self, metric: tuple[Floats, Floats], values: Floats) -> Floats:
        """Return a metric's product with each group's values, in the group's own cells."""
        inverse, beyond = metric
        is_near = self.b_columns < len(inverse)
        product = np.empty(values.shape)
        product[is_near] = self._in_cells(inverse @ self._spread(values, is_near, len(inverse)), is_near)
        product[~is_near] = values[~is_near] * beyond[self.b_columns[~is_near] - len(inverse), None]
        return product

    def _solved(self, right: Floats) -> Floats:
        """Return G times some columns, by solving the effects' equations."""
        equations = self._hat.effects.equations
        assert equations
        lengths = np.square(right).T @ (1 / np.maximum(equations.lengths, 1e-300))
        return equations.solve(right, _SOLVED_TO * lengths)

    def _coefficients(self, sums: CellSums) -> tuple[Floats, Floats | None]:
        """Return G b_x, and under sampling weights G b_y − V b_x."""
        hat, every = self._hat, slice(None)
        if not hat.solves:
            of_x = self._metric_times(hat.metric, sums.b_x)
            if not hat.is_sampled:
                return of_x, None
            return of_x, self._metric_times(hat.metric, sums.b_y) - self._metric_times(hat.weighted_metric, sums.b_x)
        whole = self._solved(self._spread(sums.b_x, every, hat.width))
        if not hat.is_sampled:
            return self._in_cells(whole, every), None
        right = self._spread(sums.b_y, every, hat.width) - hat.whole_weighted_b @ whole
        return self._in_cells(whole, every), self._in_cells(self._solved(right), every)

    def times(self, vectors: Floats) -> Floats:
        """Return the effects' part of H_gg v_g, as (vector, row)."""
        if self._hat.drops_a and self._hat.solves:  # A solve needs a right side that is exactly in the range of S.
            vectors = without_levels(self._rows, vectors)
        sums = self.sums(vectors)
        of_x, of_y = self._coefficients(sums)
        fit = self._fitted(sums.a_x, of_x).T
        root = self._rows.root_weights
        if root is None or of_y is None:
            return fit
        rest = sums.a_y
        if rest is not None and sums.a_x is not None:
            rest = rest - self.weighted_a_times(sums.a_x)
            if len(self._crosses) > 1:
                rest -= self._crosses[1] @ of_x
        return np.asarray(fit * root + self._fitted(rest, of_y).T / root)

    def stand_in_part(self, vectors: Floats) -> Floats:
        """Return the part of x′Πx that rests on the diagonal stand-in for G, as (vector, group)."""
        inverse, beyond = self._hat.metric
        weights = np.append(np.zeros(len(inverse)), beyond)[self.b_columns]
        squares = np.square(self.sums(vectors).b_x.T) * weights
        return np.array([np.bincount(self.b_groups, own, self._count) for own in squares])
