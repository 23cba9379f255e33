"""The effects in each group's rows as sparse matrices, in which every group has columns of its own.

A *cell* is a group together with a column of Φ or of B. The product with the own blocks here is the twin of the C
kernel's, and kernels/blocks.py has the formulas.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.absorb.arrangement import spelt_out
from leastwise.arrays import Floats, Integers
from leastwise.kernels.sparse import by_rows
from leastwise.variance.leverage.pieces.piece import EffectRows, Piece
from leastwise.variance.leverage.stacks import renumbered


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

    def _through(self, matrix: Callable[[Floats], Floats], values: Floats, columns: Integers, width: int) -> Floats:
        """Return a matrix's product with each group's values, in those cells whose column is below its width."""
        is_within = columns < width
        places = columns[is_within], self.b_groups[is_within]
        table = np.zeros((width, self._count, values.shape[1]))
        table[places] = values[is_within]
        product = np.zeros(values.shape)
        product[is_within] = matrix(table.reshape(width, table[:1].size)).reshape(table.shape)[places]
        return product

    def _metric_times(self, metric: tuple[Floats, Floats], values: Floats) -> Floats:
        """Return the product with a metric that is dense up to the border, and diagonal past it."""
        inverse, beyond = metric
        diagonal = np.append(np.zeros(len(inverse)), beyond)[self.b_columns, None]
        return self._through(inverse.__matmul__, values, self.b_columns, len(inverse)) + diagonal * values

    @cached_property
    def _far_columns(self) -> Integers:
        """The columns of B past the border that the groups touch."""
        return np.unique(self.b_columns[self.b_columns >= len(self._hat.metric[0])])

    @cached_property
    def _exact_metrics(self) -> tuple[Floats, Floats | None]:
        return self._hat.exact_among(self._far_columns)

    def _solved_coefficients(self, sums: CellSums) -> tuple[Floats, Floats | None]:
        """Return what `_coefficients` does, by a solve for each column that is touched or else for each vector."""
        hat, equations = self._hat, self._hat.effects.equations
        assert equations
        solves = self._count * sums.b_x.shape[1] * (3 if hat.is_sampled else 1)
        if equations.anchors is not None and len(self._far_columns) < solves:
            inverse, weighted = self._exact_metrics
            columns = np.minimum(self.b_columns, equations.border) + self._far_columns.searchsorted(self.b_columns)
            times = partial(self._through, columns=columns, width=len(inverse))
            of_x = times(inverse.__matmul__, sums.b_x)
            if weighted is None:
                return of_x, None
            return of_x, times(inverse.__matmul__, sums.b_y) - times(weighted.__matmul__, sums.b_x)
        times = partial(self._through, columns=self.b_columns, width=hat.width)
        if not hat.is_sampled:
            return times(hat.solved, sums.b_x), None

        def both(right: Floats) -> Floats:
            """Solve for columns that are each group's b_x and then its b_y."""
            by_group = right.reshape(len(right), self._count, 2, -1)
            x, y = (by_group[:, :, side].reshape(len(right), -1) for side in range(2))
            of_x = hat.solved(x)
            of_y = hat.solved(y - hat.whole_weighted_b @ of_x)
            return np.stack([part.reshape(len(right), self._count, -1) for part in (of_x, of_y)], axis=2)

        first, second = np.hsplit(times(both, np.hstack([sums.b_x, sums.b_y])), 2)
        return first, second

    def _coefficients(self, sums: CellSums) -> tuple[Floats, Floats | None]:
        """Return G b_x, and under sampling weights G b_y − V b_x."""
        hat = self._hat
        if hat.solves:
            return self._solved_coefficients(sums)
        of_x = self._metric_times(hat.metric, sums.b_x)
        if not hat.is_sampled:
            return of_x, None
        return of_x, self._metric_times(hat.metric, sums.b_y) - self._metric_times(hat.weighted_metric, sums.b_x)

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
