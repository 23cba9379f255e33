"""One pass over the groups, for the meat and for bounds on the degrees of freedom."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.reduction import R, add
from leastwise.kernels.absorbing import tally
from leastwise.kernels.linear import Linear
from leastwise.variance.absorbed.adjuster import Adjusted, Adjuster
from leastwise.variance.absorbed.pieces import Piece, Pieces
from leastwise.variance.covariance import Contrasts
from leastwise.variance.joint_sums import JointSums, stacked, sums_of_rows, sums_of_single_rows
from leastwise.variance.row_degrees import EXACT_ROWS

LOST = 1e-10  # a share of a contrast's variance that is more than rounding error
_TOLERATED = 0.008  # the relative error in a variance that a stand-in may risk
_KEPT = 1 << 22  # values of P
_FEW, _LOADINGS = 3000, 1 << 20  # clusters, and values
_SOLVED_ROWS, _SOLVED_CLUSTERS = 1000, 250


class Sweep(NamedTuple):
    """With Γ_g = C′P_g′(I − H_gg)P_g C and Λ_g = C′P_g′P_g C, for each single contrast, then each set of them."""

    meat: Floats
    expected: Floats  # its mean under the working model
    lost: Floats  # the part of θ's variance that no residual sees,
    lone: list[int]  # and the groups where that is
    groups: int
    squares: Floats  # Σ (tr Γ)²
    bounds: Floats  # Σ tr Γ tr Λ
    doubts: Floats  # for each column of Q: Σ d, Σ d² and Σ d² / |Q_g|², where d is a group's doubt
    loadings: list[tuple[Floats, Floats]]  # where clusters are few: Γ_g with C = I, and [B̃ Q]′P_g, B̃ orthonormal
    joint_sums: tuple[JointSums, ...]  # for each set that the shrunk F will test, where those need no whitening


def traced_sets(asked: Contrasts) -> list[Floats]:
    """Return the sets of contrasts whose traces a sweep sums, to bound Hotelling's η or a lone contrast's df."""
    return [part for part in (*asked.later, asked.joint) if not asked.shrunk or part.shape[1] < 2]


def lost_variance(piece: Piece, adjusted: Adjusted) -> tuple[Floats, list[int]]:
    """Return the part of θ's variance that a piece's residuals cannot see, and the groups that hide it."""
    if adjusted.lost is None:
        return np.zeros((len(adjusted.p),) * 2), []
    groups = np.unique(piece.groups[(adjusted.lost**2).sum(axis=0) > LOST])
    return adjusted.lost @ adjusted.lost.T, piece.names[groups].tolist()


def adjusted_and_lost(adjuster: Adjuster, piece: Piece, columns: Floats) -> tuple[Floats, Floats, list[int]]:
    """Return some columns adjusted within a piece's clusters, and then what `lost_variance` gives.

    A cluster that hides a part of Q hides a part of almost every mixture of its columns. So one mixture is adjusted,
    and Q itself only in the clusters where that loses something.
    """
    k = adjuster.factors.k
    mixture = np.random.default_rng(0).uniform(1, 2, k) @ adjuster.loading(piece)
    # Only about 1 / √rows of a cluster's residuals lies along Q, and that is the part that must be right.
    margin = float(piece.sizes.max()) ** -0.5 if len(columns) else 1.0
    found = adjuster.of_clusters(piece, np.vstack([columns, mixture]), margin)
    suspects = [] if found.lost is None else piece.groups[np.abs(found.lost[-1]) > LOST]
    if not len(suspects):
        return found.p[:-1], np.zeros((k, k)), []
    part = piece.take(np.unique(suspects))
    return found.p[:-1], *lost_variance(part, adjuster(part))


def _scores(piece: Piece, loadings: Floats, residuals: Floats) -> Floats:
    """Return each group's products of the two, as (group, outcome and column)."""
    outcome, column = np.divmod(np.arange(len(residuals) * len(loadings)), len(loadings))
    return piece.sums(Linear.of([*loadings, *residuals]), len(loadings) + outcome, column)


def _scores_and_lost(adjuster: Adjuster, piece: Piece) -> tuple[Floats, Floats, list[int]]:
    """Return the groups' adjusted scores, and what `lost_variance` gives. For clusters that takes no adjusting of Q."""
    residuals = adjuster.residuals(piece)
    if piece.bounds is None:
        found = adjuster(piece)
        return _scores(piece, found.p, residuals), *lost_variance(piece, found)
    adjusted, lost, lone = adjusted_and_lost(adjuster, piece, residuals)
    return _scores(piece, adjuster.loading(piece), adjusted), lost, lone


def joint_sums_of(contrasts: Floats, piece: Piece, adjusted: Adjusted) -> JointSums:
    """Return a piece's part of the shrunk F's sums, under HC2 or CR2."""
    seen, loadings = contrasts.T @ adjusted.left, contrasts.T @ adjusted.p
    if piece.bounds is None:
        return sums_of_single_rows(seen, loadings, piece.copies)
    return JointSums(*reduce(add, (sums_of_rows(*pair) for pair in stacked(piece.bounds, seen, loadings))))


def _block_diagonal(*blocks: Floats) -> Floats:
    """SciPy's takes longer than the rest of a small sweep."""
    ends = np.cumsum([block.shape for block in blocks], axis=0)
    matrix = np.zeros(ends[-1])
    for block, (row, column) in zip(blocks, ends.tolist(), strict=True):
        matrix[row - len(block) : row, column - block.shape[1] : column] = block
    return matrix


@dataclass(frozen=True, eq=False)
class Sweeper:
    pieces: Pieces
    adjuster: Adjuster
    _kept: dict[int, Adjusted] = field(default_factory=dict)  # by a piece's first group

    @property
    def is_small(self) -> bool:
        return self.pieces.scores.sample.census.rows <= EXACT_ROWS

    @cached_property
    def _held(self) -> list[tuple[Piece, Adjusted]]:
        return list(self.pieces.map(lambda piece: (piece, self.adjuster(piece))))

    def _adjusted(self, piece: Piece) -> Adjusted:
        """The general route is slow, so what it finds is kept for later sweeps unless that is large."""
        if (found := self._kept.get(name := int(piece.names[0]))) is None:
            found = self.adjuster(piece)
            if not self.adjuster.is_quick(piece) and self.pieces.scores.sample.census.rows * len(found.p) <= _KEPT:
                self._kept[name] = found
        return found

    def map(self, task: Callable[[Piece, Adjusted], R]) -> Iterator[R]:
        if self.is_small:
            return (task(*pair) for pair in self._held)
        return self.pieces.map(lambda piece: task(piece, self._adjusted(piece)))

    def shrunk_sets(self, asked: Contrasts) -> list[Floats]:
        """Return the sets of contrasts whose sums for the shrunk F come with a sweep."""
        is_ready = asked.shrunk and self.adjuster.factors.weighted is None and not self.is_small
        return [part for part in (*asked.later, asked.joint) if is_ready and part.shape[1] > 1]

    def _summarise(self, asked: Contrasts, piece: Piece, found: Adjusted) -> tuple[Any, ...]:
        fields, k, copies = piece.fields, len(found.p), piece.copies
        sets = traced_sets(asked)
        contrasts = np.hstack([asked.singles, *sets])
        e, count, singles = self.adjuster.residuals(piece), contrasts.shape[1], asked.singles.shape[1]
        # The columns are e, P, PC, and the two factors of Γ, of which the second may be among those before.
        factors = [found.left] + [found.right] * (found.right is not found.left and found.right is not found.p)
        matrix = _block_diagonal(np.eye(len(e)), np.hstack([np.eye(k), contrasts]), *[contrasts] * len(factors))
        outcome, column = np.divmod(np.arange(len(e) * k), k)
        own, first, last = (
            start + np.arange(count) for start in (len(e) + k, len(e) + k + count, matrix.shape[1] - count)
        )
        rows = Linear([*e, *found.p, *(row for part in factors for row in part)], np.zeros(len(matrix)), matrix, None)
        sums = piece.sums(
            rows, np.r_[outcome, first, own], np.r_[len(e) + column, own if found.right is found.p else last, own]
        )
        tests = _block_diagonal(np.eye(singles), *(np.ones((part.shape[1], 1)) for part in sets))
        if copies is not None:
            sums[:, len(column) :] *= np.sqrt(copies)[:, None]
        gram, scored = sums.T @ sums, len(column)
        meat, gammas = gram[:scored, :scored], gram[scored:, scored:]
        squares, bounds = (((part @ tests) * tests).sum(axis=0) for part in np.hsplit(gammas[:count], [count]))
        lost, lone = lost_variance(piece, found)
        doubts = np.zeros((3, k))
        if (doubt := found.doubt) is not None:
            own = piece.sums(Linear.of(fields.z[:k]), np.arange(k), np.arange(k)).T
            doubts = np.array([doubt.sum(axis=1), np.vecdot(doubt, doubt), np.vecdot(doubt, doubt / (own + 1e-300))])
        return (
            meat,
            (found.left if copies is None else found.left * copies) @ found.right.T,
            lost,
            lone,
            len(piece.names),
            squares,
            bounds,
            doubts,
            [self._loadings(piece, found)] if self._has_few_clusters else [],
            tuple(joint_sums_of(part, piece, found) for part in self.shrunk_sets(asked)),
        )

    @cached_property
    def _has_few_clusters(self) -> bool:
        factors, clusters = self.adjuster.factors, self.pieces.clusters
        plain = factors.nested and factors.effects.exact and factors.weighted is None
        return bool(
            plain and clusters and clusters.count <= _FEW and clusters.count * factors.k * factors.width <= _LOADINGS
        )

    def _loadings(self, piece: Piece, found: Adjusted) -> tuple[Floats, Floats]:
        """P has no part along A, which is nested, so its products with B are those with B̃."""
        fields, k, equations = piece.fields, len(found.p), self.adjuster.factors.effects.equations
        left, right = np.divmod(np.arange(k * k), k)
        rows = Linear.of([*found.left, *found.right, *fields.z[:k], *found.p])
        sums = piece.sums(rows, np.r_[left, left + 2 * k], np.r_[right + k, right + 3 * k])
        gamma, along = sums.reshape(-1, 2, k, k).swapaxes(0, 1)
        if not equations:
            return gamma, along
        others = np.zeros((k, len(gamma), width := len(equations.root)))
        for part, columns in enumerate(fields.columns):
            cells = piece.groups * np.int32(width) + columns
            for p, out in zip(found.p, others, strict=True):
                tally(cells, p if fields.values is None else p * fields.values[part], out.reshape(-1))
        return gamma, np.hstack([(others @ equations.root).transpose(1, 2, 0), along])

    def _of_residuals(self, piece: Piece) -> Sweep:
        """Return a piece's meat and blind spots, with the sums for degrees of freedom left empty."""
        scores, lost, lone = _scores_and_lost(self.adjuster, piece)
        none = np.empty(0)
        return Sweep(
            meat=scores.T @ scores,
            expected=none,
            lost=lost,
            lone=lone,
            groups=len(piece.names),
            squares=none,
            bounds=none,
            doubts=np.zeros((3, len(lost))),
            loadings=[],
            joint_sums=(),
        )

    def run_for_meat(self) -> Sweep:
        """Sweep clusters for the meat and the blind spots alone, by adjusting the residuals and not all of Q."""
        return Sweep(*reduce(add, self.pieces.map(self._of_residuals)))

    def run(self, asked: Contrasts) -> Sweep:
        return Sweep(*reduce(add, self.map(partial(self._summarise, asked))))

    def refined(self, sweep: Sweep) -> Sweep:
        """Where the stand-in bears much on a variance, or on few groups, solve exactly for the groups that carry it.

        If those are many, a fixed sample of them corrects the rest (Horvitz and Thompson 1952).
        """
        total, squares, curvature = sweep.doubts
        if not (3 * np.sqrt(squares) + curvature / 2 > _TOLERATED).any():
            return sweep
        exactly = replace(self.adjuster, factors=replace(self.adjuster.factors, solves=True))
        budget = _SOLVED_CLUSTERS if self.pieces.clusters else _SOLVED_ROWS
        budget *= int(np.clip(200_000 // self.pieces.scores.sample.census.rows, 1, 4))

        def correct(piece: Piece, found: Adjusted) -> tuple[Any, ...]:
            assert found.doubt is not None
            chance = np.minimum(budget * (found.doubt / np.maximum(total, _TOLERATED)[:, None]).max(axis=0), 1.0)
            draws = (piece.names.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64
            if not len(groups := np.flatnonzero(draws < chance)):
                return 0.0, 0.0, []
            part, rows = piece.take(groups), piece.rows_of(groups)
            guess = Adjusted(*(None if values is None else values[:, rows] for values in found[:4]), None)  # type: ignore[arg-type,call-arg]
            before = _scores(part, guess.p, exactly.residuals(part))
            after, lost, lone = _scores_and_lost(exactly, part)
            change = (after.T / chance[groups]) @ after - (before.T / chance[groups]) @ before
            return change, lost - lost_variance(part, guess)[0], lone

        meat, lost, lone = reduce(add, self.map(correct))
        return sweep._replace(meat=sweep.meat + meat, lost=sweep.lost + lost, lone=[*sweep.lone, *lone])
