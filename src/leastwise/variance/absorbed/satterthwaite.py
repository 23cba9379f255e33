"""Degrees of freedom, as in variance.pair_sums.py: η = q (q + 1) / Σ_gh [tr(Γ_gh²) + tr(Γ_gh)²].

A sweep bounds that sum. Where the bounds are not close it is taken exactly, with Γ_gh = −P_g′H_gh P_h for two groups.
"""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.arrays import Floats
from leastwise.execution.reduction import add
from leastwise.kernels.linear import Linear
from leastwise.variance.absorbed.adjuster import Adjusted
from leastwise.variance.absorbed.hat_factors import Factors, grouped
from leastwise.variance.absorbed.pieces import Piece
from leastwise.variance.absorbed.sweep import Sweep, Sweeper, joint_sums_of, traced_sets
from leastwise.variance.absorbed.tier_sums import pair_sums
from leastwise.variance.covariance import Contrasts, Freedom, close_enough, is_tight, whitened
from leastwise.variance.joint_sums import Crossings, JointSums
from leastwise.variance.pair_sums import Tests, size_of
from leastwise.variance.squares import upper_pairs

_MOST_VALUES, _MOST_FLOPS = 4e7, 4e11
_NARROW, _FEW = 48, 200  # dense features that are not worth holding as sparse ones; groups that go pair by pair
_NEGLIGIBLE = 1e-3  # of 1 / df, the variance below which a group of a large sample is left out of the pairs


def _array(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)


def _products(a: Any, b: Any) -> Floats:
    """ab′ for sparse matrices. A multiplication in a dense product is some 200 times as quick as in a sparse one."""
    a, b, width = a.tocsc(), b.tocsc(), a.shape[1]
    if a.shape[0] * b.shape[0] * width > 200 * float(np.diff(a.indptr).astype(np.float64) @ np.diff(b.indptr)):
        return _array(a @ b.T)
    step = max((1 << 18) // a.shape[0], 256)
    parts = (slice(start, start + step) for start in range(0, width, step))
    return np.asarray(sum(a[:, part].toarray() @ b[:, part].toarray().T for part in parts))


class _Groups(NamedTuple):
    """For one test, the groups that matter."""

    own: Floats  # the size of P_g′H_gg P_g
    copies: Floats
    high: Floats  # whether the leverage is so near 1 that moments would cancel
    features: list[tuple[Any, Any]]  # for each contrast, P_g′Z_g E and P_g′Z_g F


def _own_part(contrasts: Floats, piece: Piece, found: Adjusted) -> float:
    """Σ size(Γ_gg)."""
    q, (left, right) = contrasts.shape[1], (contrasts.T @ part for part in found[1:3])
    first, second = upper_pairs(q)
    gamma = piece.sums(Linear.of([*left, *right]), first, second + q)
    return float(np.square(gamma).sum(axis=0) @ (2 - (first == second)) + np.square(gamma @ (first == second)).sum())


def _size(gamma: Floats, shrunk: bool) -> Floats:
    """Return what a pair of groups adds to the sum: for the shrunk F, twice its squared entries."""
    return 2 * np.einsum("...st,...st->...", gamma, gamma) if shrunk else size_of(gamma)


def _summarise(
    factors: Factors, contrasts: Floats, q: int, shrunk: bool, floors: Floats, piece: Piece, found: Adjusted
) -> list[tuple[float, _Groups]]:
    """For each test of q contrasts: Σ size(Γ_gg), and the groups whose Λ passes its floor."""
    (e, f, _), z, results = factors.maps, factors.rows(piece), []
    copies = np.ones(len(piece.names)) if piece.copies is None else piece.copies
    # A row's Γ has rank 1, so for the shrunk F its loadings count only by their length.
    by_length = shrunk and piece.bounds is None
    size = 1 if by_length else q
    left, right = np.divmod(np.arange(size * size), size)
    random = np.random.default_rng(0)
    probe = z @ sum(part @ random.standard_normal((part.shape[1], 2)) for part in (e, f))
    for start, floor in zip(range(0, contrasts.shape[1], q), floors, strict=True):
        p, *parts = (contrasts[:, start : start + q].T @ part for part in found[:3])
        if by_length:
            p, *parts = (np.linalg.norm(part, axis=0, keepdims=True) for part in (p, *parts))
        pairs = np.r_[left, left + size], np.r_[right, right + 2 * size]
        sums = piece.sums(Linear.of([*p, *parts[0], *parts[1]]), *pairs)
        lengths, gamma = sums.reshape(-1, 2, size, size).swapaxes(0, 1)
        kept = np.flatnonzero((trace := np.einsum("gss->g", lengths)) > floor)
        # Groups with the same features, as the units of a cohort have, are copies of one.
        marks = grouped(piece, random.standard_normal(size) @ p)[kept] @ probe / np.sqrt(copies[kept, None])
        keys = (marks / np.abs(marks).max(initial=1e-300)).astype(np.float32, order="C").view(np.int64)
        _, firsts, kinds = np.unique(keys, True, True)
        kept, alike = kept[firsts], np.bincount(kinds.ravel(), copies[kept], len(firsts)).astype(np.float64)
        scale = scipy.sparse.diags_array(np.sqrt(alike / copies[kept]))
        raw = [scale @ grouped(piece, column)[kept] @ z for column in p]
        features = [(_array(row @ e) if factors.width <= _NARROW else row @ e, row @ f) for row in raw]
        high = trace > 1e3 * np.einsum("gss->g", gamma)
        results.append(
            (
                float(copies @ _size(gamma, shrunk)),
                _Groups(_size((lengths - gamma)[kept], shrunk), alike, high[kept], features),
            )
        )
    return results


def _joined(parts: tuple[Any, ...]) -> Any:
    return (
        parts[0]
        if len(parts) == 1
        else scipy.sparse.vstack(parts, "csr")
        if scipy.sparse.issparse(parts[0])
        else np.concatenate(parts)
    )


def _between(factors: Factors, groups: _Groups, shrunk: bool) -> float:
    """The sum over distinct groups, and over distinct copies of a row."""
    signs, features, count = (factors.maps[2] + factors.maps[2].T).tocsr(), groups.features, len(groups.own)
    # A product of sparse matrices is the slower one once a tenth of their entries are there.
    if count * factors.width * len(features) <= _MOST_VALUES and 10 * features[0][0].size > count * factors.width:
        features = [(_array(d), s) for d, s in features]
    reached = float((np.diff(features[0][1].indptr).astype(np.float64) ** 2).sum())
    by_pairs = (groups.high > 0) | (count <= max(_FEW, factors.width // 2)) | (reached > count**2)
    apart, rest = np.flatnonzero(by_pairs), np.flatnonzero(~by_pairs)
    total = float(groups.own @ (groups.copies * np.where(by_pairs, groups.copies - 1, -1)))
    q, stacked = len(features), [_joined(part) for part in zip(*features, strict=True)] if len(apart) else []
    step = max((1 << 21) // max(count * q * q, 1), 1)
    for chosen in (apart[start : start + step] for start in range(0, len(apart), step)):
        (d, s), rows = stacked, (chosen + count * np.arange(q)[:, None]).ravel()
        gamma = d @ factors.metric(_array(d[rows])).T
        if s.nnz:
            gamma += _products(s, s[rows] @ signs)
        sizes = _size(gamma.reshape(q, count, q, -1).transpose(1, 3, 0, 2), shrunk)
        sizes[chosen, np.arange(len(chosen))] = 0.0
        total += float((2 - by_pairs) @ sizes.sum(axis=1))
    features = [(d[rest], s[rest]) for d, s in features] if len(apart) else features
    if shrunk:  # Its sum is that of one contrast that has every contrast's features as groups.
        features = [tuple(_joined(part) for part in zip(*features, strict=True))]
    # With N the symmetric moments of two contrasts' features and M the metric, the sum is ½ Σ_st tr (M N_st)².
    for first, second in combinations_with_replacement(features, 2) if len(rest) else ():
        (d, s), (other_d, other_s) = first, second
        dense = _array(d.T @ other_d)
        dense = factors.metric(dense + dense.T)
        part = float((dense * dense.T).sum())
        if s.nnz or other_s.nnz:
            thin, across = s.T @ other_s, s.T @ other_d + other_s.T @ d
            thin = signs @ (thin + thin.T)
            part += float(thin.multiply(thin.T).sum()) + 2 * float(
                factors.metric(_array(across.T @ (signs @ across))).trace()
            )
        total += part / 2 if first is second else part
    return total


@dataclass(frozen=True, eq=False)
class AbsorbedDegrees:
    sweeper: Sweeper
    asked: Contrasts
    sweep: Sweep
    expected: Floats | None  # the mean of the variance estimate, where that is not I
    unseen: Floats  # the part of it that a pooled variance stands in for

    def single(self, contrasts: Floats) -> Freedom:
        scaled = self._whitened(contrasts, jointly=False)
        share = np.einsum("ij,ij->j", self.unseen @ scaled, scaled)
        squares, bounds = self._swept(Contrasts(contrasts, contrasts[:, :0]))
        scale = (scaled**2).sum(axis=0) ** 2
        return self._find(scaled, 1, squares * scale, bounds * scale, share * (2 - share))

    def joint(self, contrasts: Floats) -> Freedom:
        contrasts, q = self._whitened(contrasts, jointly=True), contrasts.shape[1]
        share = contrasts.T @ self.unseen @ contrasts
        squares, bounds = self._swept(Contrasts(contrasts[:, :0], contrasts))
        sweeper = self.sweeper
        least = squares * ((1 + 1 / q) / 2 if sweeper.pieces.clusters else 1.0)
        general = sweeper.is_small or self.sweep.loadings or sweeper.adjuster.factors.weighted is not None
        count = q * (q + 1) / 2
        if sweeper.pieces.clusters and not general and not close_enough(count / bounds, count / least, q).all():
            # The traces leave each cluster's own part in doubt by a factor of 2. The rest is below bounds − squares.
            least = np.array([sum(sweeper.map(partial(_own_part, contrasts))) / 2])
            bounds = least + bounds - squares
        return self._find(contrasts, q, least, bounds, np.array([2 * share.trace() - (share**2).sum()]))

    def _swept(self, wanted: Contrasts) -> tuple[Floats, Floats]:
        """A sweep's squares and bounds, for some single contrasts or for one set: the first sweep's if it has them."""
        singles, sweep, first = wanted.singles.shape[1], self.sweep, self.asked.singles.shape[1]
        if singles and np.array_equal(wanted.singles, self.asked.singles):
            return sweep.squares[:singles], sweep.bounds[:singles]
        for place, known in enumerate(traced_sets(self.asked), start=first) if singles < 2 else ():
            if np.array_equal(wanted.singles if singles else wanted.joint, known):
                return sweep.squares[[place]], sweep.bounds[[place]]
        sweep = self.sweeper.run(wanted)
        return sweep.squares[: singles or 1], sweep.bounds[: singles or 1]

    def _whitened(self, contrasts: Floats, jointly: bool) -> Floats:
        return contrasts if self.expected is None else whitened(contrasts, self.expected + self.unseen, jointly)

    def _find(self, contrasts: Floats, q: int, least: Floats, most: Floats, pooled: Floats) -> Freedom:
        """`least` and `most` bound half the sum."""
        sweeper, count = self.sweeper, q * (q + 1) / 2
        factors, pooled = sweeper.adjuster.factors, pooled / sweeper.pieces.scores.df_residual
        df, high = (np.maximum(count / (bound + pooled), 1.0) for bound in (np.maximum(most, least), least))
        # Under sampling weights I − H is no projection, and the upper bound is only a guide.
        loose = ~close_enough(df, high if factors.weighted is None else np.full(len(df), np.inf), q)
        wanted = np.flatnonzero(loose | sweeper.is_small)
        if self.sweep.loadings and len(wanted):
            gamma, along = map(np.concatenate, zip(*self.sweep.loadings, strict=True))
            tests = Tests(contrasts[:, wanted] if q == 1 else contrasts, q, len(gamma), None, along.shape[1])
            if tests.method != "bound":
                high = np.einsum("gij,gij->g", along, along) > np.einsum("gii->g", gamma)
                df[wanted] = tests.finish(tests.summed(gamma @ tests.contrasts, along @ tests.contrasts, high)).df
                return Freedom(df, np.zeros(len(df), dtype=bool))
        halves = self._exact(contrasts[:, wanted] if q == 1 else contrasts, q, least[wanted]) if len(wanted) else None
        if halves is None:
            return Freedom(df, loose)
        df[wanted] = count / (halves + pooled[wanted])
        return Freedom(df, np.zeros(len(df), dtype=bool))

    def _exact(self, contrasts: Floats, q: int, least: Floats, shrunk: bool = False) -> Floats | None:
        """Return half the sum for each test of q contrasts, given a lower bound. None if that would take too long."""
        sweeper, factors, tests = self.sweeper, self.sweeper.adjuster.factors, len(least)
        if q == 1 or shrunk:
            sums = pair_sums(sweeper, self.sweep.groups, contrasts, least, jointly=shrunk)
            if sums is not None:
                return sums
        floors = np.zeros(tests) if sweeper.is_small else _NEGLIGIBLE * least / q
        groups = min(self.sweep.groups, q / max(floors.min(), 1e-300))
        features = 1 if shrunk and not sweeper.pieces.clusters else q
        values = groups * features * min(factors.width, 4 * _NARROW)
        moments = features if shrunk else q * (q + 1) / 2
        flops = tests * moments * factors.width**2 * min(groups, factors.width)
        if values > _MOST_VALUES or flops > _MOST_FLOPS or tests * values > 10 * _MOST_VALUES:
            return None
        halves = []
        step = max(int(_MOST_VALUES / 4 // values), 1)
        for start in range(0, tests, step):
            chosen = contrasts[:, start * q : (start + step) * q]
            found = sweeper.map(partial(_summarise, factors, chosen, q, shrunk, floors[start : start + step]))
            for pieces in zip(*found, strict=True):
                own, parts = zip(*pieces, strict=True)
                *numbers, each = zip(*parts, strict=True)
                joined = [tuple(map(_joined, zip(*column, strict=True))) for column in zip(*each, strict=True)]
                between = _between(factors, _Groups(*map(_joined, numbers), joined), shrunk)  # type: ignore[call-arg]
                halves.append((sum(own) + between) / 2)
        return np.array(halves)

    @property
    def working(self) -> Floats | None:
        return None if self.expected is None else self.expected + self.unseen

    def joint_sums(self, contrasts: Floats) -> JointSums:
        sweeper, q = self.sweeper, contrasts.shape[1]
        known = zip(sweeper.shrunk_sets(self.asked), self.sweep.joint_sums, strict=True)
        swept = next((sums for part, sums in known if np.array_equal(part, contrasts)), None)
        sums = JointSums(*(swept or reduce(add, sweeper.map(partial(joint_sums_of, contrasts)))))
        # Under sampling weights I − H is no projection, and the upper bound is only a guide.
        least = sums.least if sweeper.adjuster.factors.weighted is None else 0.0
        if self.sweep.loadings:
            gamma, along = map(np.concatenate, zip(*self.sweep.loadings, strict=True))
            is_high = np.einsum("gij,gij->g", along, along) > np.einsum("gii->g", gamma)
            sums = sums.exactly(sums.least + Crossings.of(along @ contrasts, None, is_high).total(None))
        elif sweeper.is_small or not is_tight(least, sums.most, q):
            exact = self._exact(contrasts, q, np.array([sums.least]), shrunk=True)
            sums = sums._replace(least=least) if exact is None else sums.exactly(float(exact[0]))
        return sums.with_pooled(sweeper.pieces.scores.df_residual) if self.unseen.any() else sums
