"""The normal equations of B once A is eliminated: S x = b, with S = B′B − B′AA′B.

The columns of small effects, the border, are solved for directly. Those of large ones go by conjugate gradients.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
import scipy

from leastwise.absorb.sorting import columns_of, cuts
from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError
from leastwise.execution.threads import ordered_map
from leastwise.kernels import absorbing as kernels
from leastwise.kernels.cell_table import LANES, Cells, in_lanes

MOST_STEPS = 20_000
_NULL = 1e-10  # a pivot's share of its column's squared length, below which it is rounding error
_EDGES = 100_000  # the fewest that are worth a thread
_WORTH_SPLITTING = 48  # columns, past which S is factored one connected set at a time
_MOST_RELATIONS, _PROVING_ROWS = 2000, 1 << 14


def _pivoted(matrix: Floats, lengths: Floats) -> tuple[Floats, Integers, Floats]:
    """The Cholesky factor of the independent columns, their places, and the scale that gives each a length of 1."""
    scale = np.divide(1.0, np.sqrt(lengths), out=np.zeros(len(lengths)), where=lengths > 0)
    scaled = matrix * scale * scale[:, None]
    if not (scaled.diagonal() > _NULL).any():
        return np.zeros((0, 0)), np.zeros(0, dtype=np.int32), scale
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(scaled.T, tol=_NULL, overwrite_a=True)
    return factor[:rank, :rank], pivots[:rank] - 1, scale


def inverse_root(matrix: Floats, lengths: Floats) -> Floats:
    """R with as many columns as the rank, such that RR′ is a generalised inverse. `lengths` are squared."""
    factor, places, scale = _pivoted(matrix, lengths)
    root = np.zeros((len(matrix), len(factor)))
    root[places] = np.triu(scipy.linalg.lapack.dtrtri(factor)[0]) if len(factor) else 0.0
    root *= scale[:, None]
    return root


def _dots(a: Floats, b: Floats) -> Floats:
    return (a.T @ b).diagonal()


class SpannedCells(LeastwiseError):
    """The other effects leave an event study's cells nothing to be told apart by."""


class Equations:
    def __init__(
        self, cells: Cells, lengths: Floats, border: int, large: Sequence[tuple[int, slice, bool]], threads: int
    ) -> None:
        """`large` has, for each effect past the border: its first part, its columns, and whether it has slopes."""
        self.cells, self.lengths, self.border, self.large, self.threads = cells, lengths, border, large, threads
        rows = int(cells.bounds[-1])
        # The pieces depend on the data alone, so that threads change no digit.
        pieces = int(np.clip(min(rows // (4 * cells.width * max(border, LANES)), rows >> 16), 1, 8))
        self._ranges = list(cuts(cells.bounds, -(-rows // pieces)))
        self._pieces = [cells._replace(bounds=cells.bounds[low : high + 1]) for low, high in self._ranges]
        self._sweepers = [kernels.sweeper(piece) for piece in self._pieces]
        graph = len(large) == 1 and not large[0][2] and cells.ranks == 1
        found = list(
            ordered_map(lambda p: kernels.schur(p, border, 4 * int(np.ptp(p.bounds)) * graph), self._pieces, threads)
        )
        self._edge: Floats = reduce(np.ndarray.__iadd__, (part.border for part in found))
        diagonal = sum(part.diagonal for part in found)[border:]  # type: ignore[index]
        self.beyond: Floats = 1 / np.where(diagonal > _NULL * lengths[border:], diagonal, np.inf)
        self._laplacian: list[Callable[[Floats], Floats]] | None = None  # a term for each share of the edges
        self._chosen = False
        self._is_restricted = False
        self._factor: Callable[[Floats], Floats] | None = None
        if all(part.ends is not None for part in found):
            ends, weights = (np.concatenate(parts, axis=-1) for parts in zip(*(p[2:] for p in found), strict=True))
            self._edges, step = (ends, weights), max(_EDGES, 8 * len(diagonal))
            shares = max(min(len(weights) // step, 8), 1)
            split = zip(np.array_split(ends, shares, axis=1), np.array_split(weights, shares), strict=True)
            self._laplacian = [kernels.laplacian(*share, len(diagonal)) for share in split]
            self._roots = kernels.components(ends[0], ends[1], len(diagonal))

    def sweep(self, v: Floats | None, along: Floats | None = None, back: bool = True) -> Floats:
        """For four columns: A′Bv into `along`, and if `back`, B′(Bv − A along)."""

        def run(index: int) -> Floats:
            out, (low, high) = np.zeros((self.cells.width * back, LANES)), self._ranges[index]
            part = None if along is None else along[:, low * LANES : high * LANES]
            self._sweepers[index](v, part, out if back else None)
            return out

        total: Floats = reduce(np.ndarray.__iadd__, ordered_map(run, range(len(self._pieces)), self.threads))
        return total

    def _times(self, v: Floats) -> Floats:
        """S v, for the columns past the border; and if that stands apart, once it is eliminated."""
        if self._laplacian is not None:
            image: Floats = reduce(np.add, ordered_map(lambda times: times(v), self._laplacian, self.threads))
        else:
            image = self.sweep(np.vstack([np.zeros((self.border, LANES)), v]))[self.border :]
        if self._apart is not None:
            image -= self._apart @ (self._apart.T @ v)
        return image

    @cached_property
    def _apart(self) -> Floats | None:
        """If the large effects span no part of the border, their products with an orthonormal basis of it.

        The proof is that the border keeps its rank within some spells, in which all the other effects are fixed.
        """
        cells = self.cells
        if not self.border or not self.large or cells.ranks > 1 or any(slopes for _, _, slopes in self.large):
            return None
        bounds = cells.bounds[: cells.bounds.searchsorted(_PROVING_ROWS) + 1]
        large = cells.columns[self.large[0][0] :, : bounds[-1]]
        spells = np.union1d(bounds, np.flatnonzero(np.diff(large).any(axis=0)) + 1)
        basis, columns, values = columns_of((cells.basis, cells.columns, cells.values), slice(bounds[-1]))
        if basis is not None:
            basis = basis / np.repeat(np.sqrt(np.add.reduceat(basis[0] ** 2, spells[:-1])), np.diff(spells))
        within = kernels.schur(Cells(spells, basis, columns, values, cells.width), self.border, 0).border
        rank = len(_pivoted(within[: self.border], self.lengths[: self.border])[0])
        return self._edge[self.border :] @ self.root if rank == self.root.shape[1] else None

    def _gradients(self, x: Floats, r: Floats, goal: Floats, steps: int) -> bool:
        """Improve x and its residual r in place, until r′M⁻¹r is below the goal (Hestenes and Stiefel 1952)."""
        jacobi = np.repeat(self.beyond[:, None], LANES, axis=1)
        precondition: Callable[[Floats], Floats] = self._factor or jacobi.__mul__
        direction = precondition(r)
        size = _dots(r, direction)
        for _ in range(steps):
            if not (live := size > goal).any():
                break
            image = self._times(direction)
            curvature = _dots(direction, image)
            length = np.diag(np.divide(size, curvature, out=np.zeros(LANES), where=live & (curvature > 0)))
            x += direction @ length
            r -= image @ length
            before, size = size, _dots(r, z := precondition(r))
            direction = z + direction @ np.diag(np.divide(size, before, out=np.zeros(LANES), where=live))
        return bool((size <= goal).all())

    def _choose_preconditioner(self, x: Floats, r: Floats, goal: Floats) -> None:
        """Where the diagonal gains under 3 digits in 8 steps, the graph is badly connected, and gets a factor."""
        start = _dots(r, r * self.beyond[:, None])
        self._gradients(x, r, goal, 8)
        if (_dots(r, r * self.beyond[:, None]) > np.maximum(goal, 1e-6 * start)).any():
            self._factor = kernels.factor(*self._edges, self._roots)
        self._chosen = bool((start > 1e9 * goal).any()) or self._factor is not None

    def _past_border(self, right: Floats, goals: Floats) -> Floats:
        def solve(lanes: tuple[Floats, Floats, Floats]) -> Floats:
            if not self._gradients(*lanes, MOST_STEPS):
                raise LeastwiseError(
                    "The absorbed effects did not converge: their levels are too weakly connected. Absorb fewer of "
                    "them, or leave out the levels that few rows link."
                )
            return lanes[0]

        if not self.large or not right.size:
            return np.zeros(right.shape)
        work = [(np.zeros_like(r), r, goal[0]) for r, goal in zip(in_lanes(right), in_lanes(goals[None]), strict=True)]
        if self._laplacian is not None and not self._chosen:
            self._choose_preconditioner(*work[0])
        return np.hstack(list(ordered_map(solve, work, 1 if self._laplacian is None else self.threads)))[
            :, : len(goals)
        ]

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats]:
        """The border's columns regressed on the others, and the inverse root of what that leaves of them."""
        own, across = self._edge[: self.border], self._edge[self.border :]
        if not self.large:
            return across, self.root
        slopes = self._past_border(across, 1e-16 * self.lengths[: self.border])
        if slopes.size:  # In this form the slopes' error enters only as its square.
            image = np.hstack([self._times(lanes) for lanes in in_lanes(slopes)])[:, : self.border]
            own = own - across.T @ slopes + slopes.T @ (image - across)
        return slopes, inverse_root(own, self.lengths[: self.border])

    def restrict(self, combinations: Floats) -> None:
        """Hold these combinations of the effects at 0. All columns must be within the border."""
        self._is_restricted = True
        ((columns, root),) = self._roots_by_set
        if np.abs(self._edge @ (root @ (along := root.T @ combinations)) - combinations).max() > 1e-6:
            raise SpannedCells(
                "Some cohorts share no periods with the controls, or other effects span them. Leave those out."
            )
        free = np.linalg.qr(along, mode="complete")[0][:, along.shape[1] :]
        self._roots_by_set = [(columns, root @ free)]

    def solve(self, right: Floats, goals: Floats) -> Floats:
        """Each column's squared error in the fitted values is about its goal."""
        border = self.border
        if self._apart is not None:
            along = self.root.T @ right[:border]
            far = self._past_border(right[border:] - self._apart @ along, goals)
            return np.vstack([self.root @ (along - self._apart.T @ far), far])
        slopes, root = self._eliminated
        near = root @ (root.T @ (right[:border] - slopes.T @ right[border:]))
        return np.vstack([near, self._past_border(right[border:] - self._edge[border:] @ near, goals)])

    @property
    def anchors(self) -> Integers | None:
        """For each column past the border, the first in its connected set. None unless those make up a graph."""
        return None if self._laplacian is None or not self.large else self._roots + self.border

    @cached_property
    def sets(self) -> Integers:
        """Return a number for each column's connected set. S has no entry between two sets."""
        cells = self.cells
        if self.large or self._is_restricted or cells.width <= _WORTH_SPLITTING:
            return np.zeros(cells.width, np.int64)
        each: Integers = np.arange(cells.width, dtype=np.int32)
        firsts = each
        # The rows go a few at a time, since the first few mostly connect everything.
        for low, high in cuts(cells.bounds, _PROVING_ROWS):
            bounds = cells.bounds[low : high + 1]
            columns = cells.columns[:, bounds[0] : bounds[-1]]
            anchors = np.tile(np.repeat(cells.columns[0, bounds[:-1]], np.diff(bounds)), len(columns))
            firsts = kernels.components(np.append(each, columns), np.append(firsts, anchors), cells.width)
            if not firsts.any():
                break
        return np.unique(firsts, return_inverse=True)[1]

    @cached_property
    def _roots_by_set(self) -> list[tuple[Integers, Floats]]:
        """Each connected set's columns within the border, and the inverse root of its block of S."""
        sets = self.sets[: self.border]
        members = np.split(np.argsort(sets, kind="stable"), np.bincount(sets).cumsum()[:-1])
        if len(members) == 1:
            return [(members[0], inverse_root(self._edge[: self.border], self.lengths[: self.border]))]
        return [(own, inverse_root(self._edge[np.ix_(own, own)], self.lengths[own])) for own in members]

    @cached_property
    def folded_root(self) -> Floats:
        """Return `root` with all sets sharing the first columns."""
        folded = np.zeros((self.border, max(block.shape[1] for _, block in self._roots_by_set)))
        for columns, block in self._roots_by_set:
            folded[columns, : block.shape[1]] = block
        return folded

    @cached_property
    def root(self) -> Floats:
        """Of the border's own block. With the diagonal `beyond`, it stands in for S⁺."""
        ends = np.cumsum([block.shape[1] for _, block in self._roots_by_set])
        root = np.zeros((self.border, ends[-1]))
        for (columns, block), end in zip(self._roots_by_set, ends, strict=True):
            root[columns, end - block.shape[1] : end] = block
        return root

    @cached_property
    def inverse(self) -> Floats:
        """Return the root times its transpose."""
        if len(self._roots_by_set) == 1:
            return self.root @ self.root.T
        inverse = np.zeros((self.border, self.border))
        for columns, block in self._roots_by_set:
            inverse[np.ix_(columns, columns)] = block @ block.T
        return inverse

    def linked(self, part: int, other: int | None = None) -> Integers:
        """For each column of B, the first that it is connected with: through A's levels, or with another part's."""
        own = self.cells.columns[part]
        if other is not None:
            return kernels.components(own, self.cells.columns[other], self.cells.width)
        bounds = self.cells.bounds
        return kernels.components(own, np.repeat(own[bounds[:-1]], np.diff(bounds)), self.cells.width)

    @cached_property
    def rank(self) -> tuple[int, bool]:
        """Of S, and whether that is exact or only an upper bound."""
        root = self._eliminated[1] if self._apart is None else self.root
        rank = root.shape[1] + np.count_nonzero(self.lengths[self.border :])
        if not self.large or self._laplacian is not None:
            return int(rank - (len(np.unique(self._roots)) if self.large else 0)), True
        # Within a connected set of two effects, a constant can move from one to the other.
        moves: list[Any] = []
        sets_of = [*combinations(self.large, 1), *combinations(self.large, 2)]
        linked = ordered_map(lambda effects: self.linked(*(part for part, _, _ in effects)), sets_of, self.threads)
        for effects, roots in zip(sets_of, linked, strict=True):
            moves.append([(span, roots[span], (-1.0) ** index) for index, (_, span, _) in enumerate(effects)])
        vectors, width = [], self.cells.width
        for move in moves:
            sets = np.unique(np.concatenate([roots for _, roots, _ in move]), return_inverse=True)[1]
            columns = np.concatenate([np.arange(width)[span] for span, _, _ in move])
            signs = np.concatenate([np.full(len(roots), sign) for _, roots, sign in move])
            vectors.append(scipy.sparse.csr_array((signs, (sets, columns)), (sets.max() + 1, width)))
        known = sum(part.shape[0] for part in vectors[: len(self.large)])
        if len(self.large) > 1 and sum(part.shape[0] for part in vectors) <= _MOST_RELATIONS:
            gram = ((stacked := scipy.sparse.vstack(vectors)) @ stacked.T).toarray()
            known = len(_pivoted(gram, gram.diagonal())[0])
        return int(rank - known), len(self.large) == 1 and not self.large[0][2] and self.cells.ranks == 1
