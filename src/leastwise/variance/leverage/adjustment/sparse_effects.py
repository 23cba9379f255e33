"""The effects' part of H_gg v_g by sparse matrices. This is the twin of the C kernel, and can also apply G by solving.

A *cell* is a group together with a column of Φ or of B that is not 0 in it. The matrices here have a column for each
cell, so that no two groups share a column, and one sparse product gives every group its separate sums.

With x = W^(−½) v and y = W^½ v, the effects' part of Hv is W^½ Πx + W^(−½) (Πy − ΠWΠx). From the sums in `CellSums`,

    Πx = Φ a_x + B̃ G b_x
    Πy − ΠWΠx = Φ (a_y − Φ′WΦ a_x − Φ′WB̃ G b_x) + B̃ (G b_y − V b_x).

Without sampling weights x is v, and the first line is all that is needed.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.absorb.arrangement import spelt_out
from leastwise.arrays import Floats, Integers
from leastwise.kernels.sparse import by_rows
from leastwise.variance.leverage.pieces.effects_hat import TINY, Bordered
from leastwise.variance.leverage.pieces.piece import EffectRows, Piece
from leastwise.variance.leverage.stacks import renumbered


class CellSums(NamedTuple):
    """The products of some vectors with the effects, as (cell, vector). With no sampling weights, y is x."""

    a_x: Floats | None  # Φ′x, unless A drops out
    a_y: Floats | None  # Φ′y, likewise
    b_x: Floats  # B̃′x
    b_y: Floats  # B̃′(y − WΦΦ′x)


class CellIndex(NamedTuple):
    """The group and the column of each cell. The cells are in the order of their groups."""

    groups: Integers
    columns: Integers


def basis_values(rows: EffectRows) -> Floats:
    """Return each row's values in the columns of Φ that belong to its level, as (rank, row)."""
    return spelt_out(rows.hat.effects.whitening, rows.levels, rows.basis)


def basis_columns(rows: EffectRows) -> Integers:
    """Return the numbers that those columns have in the rows' table of levels, as (rank, row)."""
    ranks = len(rows.hat.effects.whitening)
    return rows.runs * np.int32(ranks) + np.arange(ranks, dtype=np.int32)[:, None]


def project_out_a(rows: EffectRows, vectors: Floats) -> Floats:
    """Return (vector, row) vectors less their part along W^½ Φ. The rows must hold their levels whole and adjacent."""
    starts = np.flatnonzero(np.diff(rows.runs, prepend=-1))
    sizes = np.diff(starts, append=len(rows.runs))
    basis = basis_values(rows)
    ranks = len(basis)
    stacked = np.vstack([basis if rows.root_weights is None else basis * rows.root_weights, vectors])
    # This is Gram–Schmidt within each level: one rank at a time is taken out of the later ranks and the vectors.
    for rank, axis in enumerate(stacked[:ranks]):
        products = np.add.reduceat(stacked[rank:] * axis, starts, axis=1)  # The first is the axis's squared length.
        slopes = products[1:] / np.maximum(products[0], TINY)
        stacked[rank + 1 :] -= slopes.repeat(sizes, axis=1) * axis
    return stacked[ranks:]


def _split_into_cells(matrices: list[Any], groups: list[Integers]) -> tuple[list[Any], CellIndex]:
    """Return sparse matrices of one width with a column for each cell, given the group of each row of each matrix."""
    width = max(matrices[0].shape[1], 1)
    # Each entry that is stored has the key group × width + column.
    keys = [
        np.repeat(group_of_row * np.int64(width), np.diff(matrix.indptr)) + matrix.indices
        for matrix, group_of_row in zip(matrices, groups, strict=True)
    ]
    cell_keys, cell_of_entry = renumbered(np.concatenate(keys))
    ends = np.cumsum([len(matrix_keys) for matrix_keys in keys])
    by_cell = [
        scipy.sparse.csr_array((matrix.data, cells, matrix.indptr), (matrix.shape[0], len(cell_keys)))
        for matrix, cells in zip(matrices, np.split(cell_of_entry, ends[:-1]), strict=True)
    ]
    cell_groups, cell_columns = np.divmod(cell_keys, width)
    return by_cell, CellIndex(cell_groups, cell_columns)


class SparseEffects:
    """The effects of one piece, as sparse matrices with a column for each cell."""

    def __init__(self, piece: Piece) -> None:
        assert piece.effects
        self._rows = piece.effects
        self._hat = piece.effects.hat
        self._group_of_row = piece.group_of_row
        self._group_count = piece.group_count
        # A group's rows of B̃ = B − ΦΦ′B reach every column of B that its levels of A reach, so those are cells too.
        matrices = [by_rows(self._rows.columns, self._rows.values, self._hat.width)]
        groups = [piece.group_of_row]
        if not self._hat.drops_a:
            matrices.append(self._rows.table.cross[self.a_cells.columns])
            groups.append(self.a_cells.groups)
            if not self._hat.has_level_weights:
                matrices.append(self._rows.table.weighted_cross[self.a_cells.columns])
                groups.append(self.a_cells.groups)
        by_cell, self.b_cells = _split_into_cells(matrices, groups)
        in_turn = iter(by_cell)
        self._b = next(in_turn)  # B, as (row, cell of B)
        self._cross = next(in_turn, None)  # Φ′B, as (cell of Φ, cell of B), unless A drops out
        self._weighted_cross = next(in_turn, None)  # Φ′WB̃ in the same shape, unless it is 0

    @cached_property
    def _phi_and_cells(self) -> tuple[Any, CellIndex]:
        columns = basis_columns(self._rows)
        phi = by_rows(columns, basis_values(self._rows), int(columns.max()) + 1)
        (by_cell,), cells = _split_into_cells([phi], [self._group_of_row])
        return by_cell, cells

    @property
    def _phi(self) -> Any:
        """Φ, as (row, cell of Φ)."""
        phi, _ = self._phi_and_cells
        return phi

    @property
    def a_cells(self) -> CellIndex:
        """The cells of Φ, with the columns numbered as in the table of levels."""
        _, cells = self._phi_and_cells
        return cells

    def times(self, vectors: Floats) -> Floats:
        """Return the effects' part of H_gg v_g, as (vector, row)."""
        if self._hat.drops_a and self._hat.solves:  # A solve needs a right side that is exactly in the range of S.
            vectors = project_out_a(self._rows, vectors)
        sums = self.sums(vectors)
        x_on_b, y_on_b = self._coefficients(sums)
        projected_x = self._fitted(sums.a_x, x_on_b).T
        root_weights = self._rows.root_weights
        if root_weights is None or y_on_b is None:
            return projected_x
        y_on_a = None
        if sums.a_y is not None and sums.a_x is not None:
            y_on_a = sums.a_y - self.weighted_a_times(sums.a_x)
            if self._weighted_cross is not None:
                y_on_a -= self._weighted_cross @ x_on_b
        return projected_x * root_weights + self._fitted(y_on_a, y_on_b).T / root_weights

    def stand_in_part(self, vectors: Floats) -> Floats:
        """Return the part of x′Πx that rests on the diagonal stand-in for G, as (vector, group)."""
        terms = np.square(self.sums(vectors).b_x.T) * self._diagonal_by_cell(self._hat.inverse)
        return np.array([np.bincount(self.b_cells.groups, by_cell, self._group_count) for by_cell in terms])

    def sums(self, vectors: Floats) -> CellSums:
        """Return the products of (vector, row) vectors with the effects."""
        root_weights = self._rows.root_weights
        if root_weights is None:
            a_x, b_x = self._products(vectors.T)
            return CellSums(a_x, a_x, b_x, b_x)
        a_x, b_x = self._products(vectors.T / root_weights[:, None])
        a_y, b_y = self._products(vectors.T * root_weights[:, None])
        if self._weighted_cross is not None:
            b_y -= self._weighted_cross.T @ a_x
        return CellSums(a_x, a_y, b_x, b_y)

    def weighted_a_times(self, values: Floats) -> Floats:
        """Return Φ′WΦ times values that stand as (cell of Φ, vector)."""
        weighted_a = self._hat.weighted_a
        ranks = len(weighted_a)
        # A group has all the ranks of a level or none, and they are adjacent cells.
        runs = self.a_cells.columns[::ranks] // ranks
        levels = self._rows.table.levels[runs]
        by_level = values.reshape(len(levels), ranks, -1)
        return np.einsum("ijl,ljv->liv", weighted_a[:, :, levels], by_level).reshape(values.shape)

    def _products(self, columns: Floats) -> tuple[Floats | None, Floats]:
        """Return the products of (row, vector) columns with Φ, unless A drops out, and with B̃."""
        columns = np.ascontiguousarray(columns)
        with_b = self._b.T @ columns
        if self._cross is None:  # Φ′x is 0, so B̃′x is B′x.
            return None, with_b
        with_phi = self._phi.T @ columns
        return with_phi, with_b - self._cross.T @ with_phi

    def _fitted(self, on_a: Floats | None, on_b: Floats) -> Floats:
        """Return Φ on_a + B̃ on_b as (row, vector), for (cell, vector) coefficients. `on_a` is None if A drops out."""
        fit = self._b @ on_b
        if on_a is None:  # Each level lies within one group, so A can be projected out directly.
            return fit - self._phi @ (self._phi.T @ fit)
        assert self._cross is not None
        return fit + self._phi @ (on_a - self._cross @ on_b)

    def _coefficients(self, sums: CellSums) -> tuple[Floats, Floats | None]:
        """Return the coefficients of B̃: G b_x, and under sampling weights G b_y − V b_x."""
        hat = self._hat
        if hat.solves:
            if self._has_few_far_columns(vectors=sums.b_x.shape[1]):
                return self._solve_for_each_column(sums)
            return self._solve_for_each_vector(sums)
        x_on_b = self._bordered_times(hat.inverse, sums.b_x)
        if not hat.is_sampled:
            return x_on_b, None
        y_on_b = self._bordered_times(hat.inverse, sums.b_y) - self._bordered_times(hat.weighted_inverse, sums.b_x)
        return x_on_b, y_on_b

    def _apply_by_group(
        self, multiply: Callable[[Floats], Floats], values: Floats, columns: Integers, width: int
    ) -> Floats:
        """Return a width × width matrix's product with each group's (cell of B, vector) values, in the same shape.

        `multiply` applies the matrix to a dense (width, group × vector) array. `columns` places each cell in the
        matrix, and a cell that it places past the width gets 0.
        """
        is_within = columns < width
        places = columns[is_within], self.b_cells.groups[is_within]
        vectors = values.shape[1]
        dense = np.zeros((width, self._group_count, vectors))
        dense[places] = values[is_within]
        product = np.zeros(values.shape)
        product[is_within] = multiply(dense.reshape(width, self._group_count * vectors)).reshape(dense.shape)[places]
        return product

    def _diagonal_by_cell(self, matrix: Bordered) -> Floats:
        """Return each cell's entry in a matrix's diagonal past the border, or 0 if the cell lies within the border."""
        return np.append(np.zeros(len(matrix.dense)), matrix.diagonal)[self.b_cells.columns]

    def _bordered_times(self, matrix: Bordered, values: Floats) -> Floats:
        """Return a matrix's product with each group's (cell of B, vector) values."""
        dense_part = self._apply_by_group(
            partial(np.matmul, matrix.dense), values, self.b_cells.columns, len(matrix.dense)
        )
        return dense_part + self._diagonal_by_cell(matrix)[:, None] * values

    @cached_property
    def _far_columns(self) -> Integers:
        """The columns of B past the border that the groups touch."""
        columns = self.b_cells.columns
        return np.unique(columns[columns >= self._hat.border])

    def _has_few_far_columns(self, vectors: int) -> bool:
        """Say whether a solve for each far column is possible, and is less work than for each group and vector."""
        equations = self._hat.effects.equations
        assert equations
        products = 3 if self._hat.is_sampled else 1  # Sampling weights need G b_x, G b_y and V b_x.
        return equations.anchors is not None and len(self._far_columns) < self._group_count * vectors * products

    @cached_property
    def _exact_inverses(self) -> tuple[Floats, Floats | None]:
        """G and V among the border's columns and then the far ones. They serve every later product too."""
        return self._hat.exact_among(self._far_columns)

    def _solve_for_each_column(self, sums: CellSums) -> tuple[Floats, Floats | None]:
        """Return the coefficients of B̃ from the exact G and V among the columns that the groups touch."""
        inverse, weighted_inverse = self._exact_inverses
        # A column within the border keeps its place, and far column number i goes to border + i.
        columns = self.b_cells.columns
        places = np.minimum(columns, self._hat.border) + self._far_columns.searchsorted(columns)

        def times(matrix: Floats, values: Floats) -> Floats:
            return self._apply_by_group(partial(np.matmul, matrix), values, places, len(inverse))

        x_on_b = times(inverse, sums.b_x)
        if weighted_inverse is None:
            return x_on_b, None
        return x_on_b, times(inverse, sums.b_y) - times(weighted_inverse, sums.b_x)

    def _solve_for_each_vector(self, sums: CellSums) -> tuple[Floats, Floats | None]:
        """Return the coefficients of B̃ by solving the effects' equations for each group and vector."""
        hat = self._hat
        count = self._group_count
        if not hat.is_sampled:
            return self._apply_by_group(hat.solve, sums.b_x, self.b_cells.columns, hat.width), None

        def solve_both(right_sides: Floats) -> Floats:
            """Return G b_x and G (b_y − B̃′WB̃ G b_x), for columns that are each group's b_x and then its b_y."""
            by_group = right_sides.reshape(hat.width, count, 2, -1)
            b_x = by_group[:, :, 0].reshape(hat.width, -1)
            b_y = by_group[:, :, 1].reshape(hat.width, -1)
            for_x = hat.solve(b_x)
            for_y = hat.solve(b_y - hat.whole_weighted_b @ for_x)
            return np.stack([solution.reshape(hat.width, count, -1) for solution in (for_x, for_y)], axis=2)

        both = self._apply_by_group(solve_both, np.hstack([sums.b_x, sums.b_y]), self.b_cells.columns, hat.width)
        x_on_b, y_on_b = np.hsplit(both, 2)
        return x_on_b, y_on_b
