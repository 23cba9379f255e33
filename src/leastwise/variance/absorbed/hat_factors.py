"""The hat matrix as sparse factors: H = Z (E K E′ + F J F′) Z′, with Z = [Φ B Q].

E leads to the few features that a dense metric K joins, B̃ and Q. F leads to those that stay sparse: Φ, and where a
diagonal stands in for S⁺, the columns of B̃ past the border. Sampling weights w double each factor. As in
variance/hat.py, with H = UU′ before, H = TP′ + PT′ − T(P′P)T′ for T = U / √w and P = U √w.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from leastwise.absorb.absorber import DENSE_COLUMNS, Absorber
from leastwise.absorb.arrangement import Layout, spelt_out
from leastwise.arrays import Floats, Integers
from leastwise.kernels.cell_table import Cells
from leastwise.kernels.sparse import by_rows, matrices
from leastwise.variance.absorbed.pieces import Piece

_NARROW = 256  # features, for which one product with K is quicker than its steps
_DENSE_PRODUCTS = 20  # multiplications in a dense product that take as long as one in a sparse one
_CUBED_PER_ROW = 10_000  # of the effects' width, up to which the time saved on the rows pays for a dense inverse


def effect_entries(
    whitening: Floats, levels: Integers, basis: Floats | None, columns: Integers, values: Floats | None
) -> tuple[list[Integers], list[Floats]]:
    """For Φ and then for B: each row's columns in Z, and its values there."""
    ranks = len(whitening)
    own = levels.astype(np.int32, copy=False) * np.int32(ranks) + np.arange(ranks, dtype=np.int32)[:, None]
    return [own, columns + np.int32(whitening[0].size)], [
        spelt_out(whitening, levels, basis),
        np.broadcast_to(1.0, columns.shape) if values is None else values,
    ]


def raw_rows(
    whitening: Floats,
    layout: Layout,
    levels: Integers,
    basis: Floats | None,
    columns: Integers,
    values: Floats | None,
    q: Floats,
) -> Any:
    """Z."""
    places, entries = effect_entries(whitening, levels, basis, columns, values)
    start = whitening[0].size + layout.starts[-1]
    places.append(np.broadcast_to(start + np.arange(len(q), dtype=np.int32)[:, None], q.shape))
    return by_rows(np.vstack(places), np.vstack([*entries, q]), start + len(q))


def scaled_rows(matrix: Any, factors: Floats) -> Any:
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def partialling(effects: Absorber, k: int) -> Any:
    """From Z to [Φ B̃ Q]."""
    own = effects.whitening[0].size
    identity = scipy.sparse.eye_array(own + effects.layout.starts[-1] + k, format="csr")
    if not effects.equations:
        return identity
    a, b = matrices(effects.cells)
    cross = (a.T.tocsr() @ b).tocoo()
    return identity - scipy.sparse.csr_array((cross.data, (cross.row, own + cross.col)), identity.shape)


def renumbered(keys: Integers) -> tuple[Integers, Integers]:
    """The distinct keys in order, and each one's place among them. In a narrow range that needs no sorting."""
    if (most := int(keys.max(initial=0))) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.zeros(most + 1, np.bool_)
    occurs[keys] = True
    return np.flatnonzero(occurs), (occurs.cumsum(dtype=np.int32) - np.int32(1)).take(keys)


def _localised(matrix: Any, groups: Integers) -> tuple[Any, Integers, Integers]:
    """The matrix with separate columns for each group of rows; and those columns' groups and origins."""
    width = max(matrix.shape[1], 1)
    keys = np.repeat(groups, np.diff(matrix.indptr)) * np.int64(width) + matrix.indices
    keys, places = renumbered(keys)
    local = scipy.sparse.csr_array((matrix.data, places, matrix.indptr), (len(groups), len(keys)))
    return local, *np.divmod(keys, width)


@dataclass(frozen=True, eq=False)
class Factors:
    effects: Absorber
    k: int
    nested: bool  # whether A is nested in the groups, so that Φ drops out
    solves: bool = False  # whether S⁺ is applied by solving, and has no stand-in
    weighted: Any = None  # Z′wZ, under sampling weights

    @cached_property
    def _border(self) -> int:
        equations = self.effects.equations
        return 0 if not equations else equations.cells.width if self.solves else equations.border

    @cached_property
    def partialling(self) -> Any:
        """Return the map from Z to [Φ B̃ Q]."""
        return partialling(self.effects, self.k)

    @cached_property
    def _plain(self) -> tuple[Any, Any]:
        whole, own, equations = self.partialling, self.effects.whitening[0].size, self.effects.equations
        dense = np.r_[own : own + self._border, whole.shape[1] - self.k : whole.shape[1]]
        first = own if self.nested and self.weighted is None else 0
        far = equations.beyond if equations and not self.solves else np.empty(0)
        columns = np.r_[first:own, own + self._border : whole.shape[1] - self.k]
        return whole[:, dense], whole[:, columns].multiply(np.r_[np.ones(own - first), np.sqrt(far)]).tocsr()

    @cached_property
    def maps(self) -> tuple[Any, Any, Any]:
        """E, F, and a matrix with few entries in any row that makes J with its transpose."""
        e, f = self._plain
        identity = scipy.sparse.eye_array(f.shape[1], format="csr")
        if self.weighted is None:
            return e, f, identity / 2
        own, across = self.effects.whitening[0].size, (f.T @ self.weighted).tocsr()
        # Past the border the stand-in is diagonal, and so are its weights.
        halves = np.r_[np.full(own, 0.5), np.ones(f.shape[1] - own)]
        far = scipy.sparse.diags_array((across.T * f).sum(axis=0) / 2, format="csr")[own:]
        squares = scipy.sparse.vstack([(across[:own] @ f).multiply(halves), far])
        half = scipy.sparse.block_array([[-squares, identity], [None, 0 * identity]], format="csr")
        return (
            scipy.sparse.block_array([[e, -f @ (across @ e)], [None, e]], format="csr"),
            scipy.sparse.block_diag([f, f], "csr"),
            half,
        )

    @property
    def width(self) -> int:
        return (self._border + self.k) * (1 if self.weighted is None else 2)

    @cached_property
    def _dense_weights(self) -> Any:
        return self._plain[0].T @ self.weighted @ self._plain[0]

    def _inverse(self, t: Floats) -> Floats:
        equations, own = self.effects.equations, t[:, : self._border]
        if equations and self.solves:
            own = equations.solve(own.T, 1e-14 * (own**2 / np.maximum(equations.lengths, 1e-300)).sum(axis=1)).T
        elif equations:
            own = own @ equations.inverse
        return np.hstack([own, t[:, self._border :]])

    @cached_property
    def _whole_metric(self) -> Floats:
        return self._metric(np.eye(self.width))

    def metric(self, t: Floats) -> Floats:
        """t K."""
        return self._metric(t) if self.solves or self.width > _NARROW else t @ self._whole_metric

    def _metric(self, t: Floats) -> Floats:
        if self.weighted is None:
            return self._inverse(t)
        first, second = np.hsplit(t, 2)
        first = self._inverse(first)
        return np.hstack([self._inverse(second - first @ self._dense_weights), first])

    @cached_property
    def whole_inverse(self) -> Floats | None:
        """Of the cross-products of [Φ B], if those are few. Then no effect needs to be eliminated."""
        effects, own = self.effects, self.effects.whitening[0].size
        width = own + effects.layout.starts[-1]
        if not effects.exact or width > DENSE_COLUMNS or width**3 > _CUBED_PER_ROW * effects.sample.census.rows:
            return None
        whole = partialling(effects, 0).toarray()
        root = np.hstack([whole[:, :own], whole[:, own:] @ effects.equations.root]) if effects.equations else whole
        inverse: Floats = root @ root.T
        return inverse

    def whole_cells(self, piece: Piece) -> Cells:
        """[Φ B] as the B of a table whose runs are the clusters, and whose A is 0."""
        assert piece.bounds is not None
        effects, (_, basis, columns, values, *_) = self.effects, piece.fields
        places, entries = effect_entries(effects.whitening, piece.levels(), basis, columns, values)
        width = effects.whitening[0].size + effects.layout.starts[-1]
        return Cells(piece.bounds, np.zeros((1, columns.shape[1])), np.vstack(places), np.vstack(entries), width)

    def _raw(self, piece: Piece) -> Any:
        effects, fields = self.effects, piece.fields
        return raw_rows(effects.whitening, effects.layout, piece.levels(), *fields[1:4], fields.z[: self.k])

    def weighted_gram(self, piece: Piece) -> Any:
        """Return a piece's part of Z′wZ."""
        effects, fields = self.effects, piece.fields
        assert fields.sampling is not None
        q, w = fields.z[: self.k], fields.sampling[0]
        dummies = raw_rows(effects.whitening, effects.layout, piece.levels(), *fields[1:4], q[:0])
        weighted = scaled_rows(dummies, w).T.tocsr()
        across = weighted @ q.T
        return scipy.sparse.block_array([[weighted @ dummies, across], [across.T, (q * w) @ q.T]], format="csr")

    def rows(self, piece: Piece) -> Any:
        fields, z = piece.fields, self._raw(piece)
        if self.weighted is None or fields.sampling is None:
            return z
        root = np.sqrt(fields.sampling[0])
        return scipy.sparse.hstack([scaled_rows(z, 1 / root), scaled_rows(z, root)], "csr")

    @cached_property
    def _dense_map(self) -> Floats:
        return np.asarray(self.maps[0].toarray())

    def _dense_part(self, groups: Integers, columns: Integers, count: int) -> Callable[[Floats], Floats]:
        """Return the product with EKE′ within each group, for values that each belong to a group and a column of Z."""
        e, width = self.maps[0], self.width
        entries = int(np.diff(e.indptr)[columns].sum())

        def by_table(y: Floats) -> Floats:
            table = np.zeros((y.shape[1], count, e.shape[0]))
            table[:, groups, columns] = y.T
            along = self.metric(table.reshape(-1, e.shape[0]) @ self._dense_map)
            return np.asarray((along @ self._dense_map.T).reshape(table.shape)[:, groups, columns].T)

        # Where most groups meet most levels, as a panel's units meet its periods, a copy of E for each is wasteful.
        if count * e.shape[0] * width < _DENSE_PRODUCTS * entries and e.shape[0] * width < _DENSE_PRODUCTS * e.nnz:
            return by_table
        own = e[columns]
        places = own.indices + width * np.repeat(groups, np.diff(own.indptr))
        own = scipy.sparse.csr_array((own.data, places, own.indptr), (len(groups), count * width))
        return lambda y: own @ self.metric((own.T @ y).T.reshape(-1, width)).reshape(y.shape[1], -1).T

    def blocks(self, piece: Piece) -> Callable[[Floats], Floats]:
        """Multiplies each of an array's rows by the groups' own blocks of H."""
        _, f, half = self.maps
        z, groups, columns = _localised(self.rows(piece), piece.groups)
        dense_part, f = self._dense_part(groups, columns, len(piece.names)), f[columns]
        if self.weighted is None:
            sides = [(f := _localised(f, groups)[0], f.T)]
        else:
            f = _localised(scipy.sparse.vstack([f, f @ half], "csr"), np.tile(groups, 2))[0]
            sides = [(left := f[: len(groups)], (right := f[len(groups) :]).T), (right, left.T)]

        def times(x: Floats) -> Floats:
            y = z.T @ x.T
            return np.ascontiguousarray((z @ sum((a @ (b @ y) for a, b in sides), dense_part(y))).T)

        return times

    def guessed(self, piece: Piece) -> Floats:
        """The part of each Q_g′H_gg Q_g that rests on the stand-in, as (column, group)."""
        f, fields, z = self._plain[1], piece.fields, self._raw(piece)
        far = f[:, f.shape[1] - len(self.effects.equations.beyond) :]  # type: ignore[union-attr]
        return np.array([(((grouped(piece, q) @ z) @ far) ** 2).sum(axis=1) for q in fields.z[: self.k]])


def grouped(piece: Piece, values: Floats) -> Any:
    """The matrix that sums each group's rows, times these values."""
    bounds = np.arange(len(values) + 1) if piece.bounds is None else piece.bounds
    return scipy.sparse.csr_array((values, np.arange(len(values)), bounds), (len(piece.names), len(values)))
