"""Tests and confidence sets for an endogenous coefficient that hold however weak the instruments are.

With one instrument for each regressor the test is that of Anderson and Rubin (1949). With more it is Moreira's (2003)
conditional likelihood ratio, in the robust and subvector forms of Kleibergen (2005, 2021).
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr

from leastwise.arrays import Floats, Integers

Pieces = tuple[tuple[float, float], ...]  # intervals in order, whose outer ends may be infinite
_POINTS = 1000
_SLIGHT_PROJECTION, _LARGE_PROJECTION = 1.0, 50.0  # on the scale of χ²
_MOVES = 3
_REACH = 1e4


@cache
def _nodes() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(128)


def _conditional_p(ratio: Floats, rank: Floats, moments: int) -> Floats:
    """P(LR > ratio) given the rank statistic (Andrews, Moreira and Stock 2007, with sin u as their variable)."""
    points, weights = _nodes()
    u = np.pi / 2 * ((points + 1) / 2) ** 2  # crowded near 0, where a large rank statistic needs them
    weights = weights * (points + 1) * np.cos(u) ** (moments - 2)
    ratio, rank = ratio[:, None], rank[:, None]
    tails: Floats = chdtrc(moments, ratio * (ratio + rank) / (ratio + rank * np.sin(u) ** 2)) @ weights / weights.sum()
    return tails


def _ridged(matrices: Floats) -> Floats:
    """Moved by about their rounding, since a handful of rows can leave them singular."""
    return np.asarray(matrices + np.eye(matrices.shape[-1]) * (1e-15 * matrices + 1e-100))


def _projection(gram: Floats, columns: Integers) -> tuple[Floats, Floats]:
    """For each Gram matrix, regress its first vector on some of the others: the slopes, and the explained square."""
    rows = np.arange(len(gram))[:, None]
    across = gram[rows, 0, columns]
    among = gram[rows[:, :, None], columns[:, :, None], columns[:, None, :]]
    slopes = np.linalg.solve(_ridged(among), across[:, :, None])[:, :, 0].astype(np.float64)
    return slopes, np.vecdot(across, slopes)


def _within_reach(b: Floats, which: int) -> Floats:
    """Return the outcomes' weights with length 1, and with the other coefficients held to a size that keeps digits.

    One that the instruments say nothing of runs off to infinity. The hypothesis would then be lost in its rounding.
    """
    is_other = ~np.isin(np.arange(b.shape[1]), (0, 1 + which))
    own, others = (np.linalg.norm(b[:, part], axis=1, keepdims=True) for part in (~is_other, is_other))
    held = np.where(is_other, b, b * np.maximum(1.0, others / (_REACH * np.maximum(own, 1e-300))))
    unit: Floats = held / np.linalg.norm(held, axis=1, keepdims=True)
    return unit


class _Statistics(NamedTuple):
    """The parts of the test, for each of some hypotheses."""

    score: Floats  # K
    spare: Floats  # J
    rank: Floats
    projected: Floats  # what was taken off K, as the part that better values of the other coefficients would remove
    step: Floats  # Gauss and Newton's change in the outcomes' weights towards those values


@dataclass(frozen=True, eq=False)
class ReducedForm:
    """The regressions on the instruments of the 2SLS residual, and then of each endogenous regressor."""

    positions: tuple[int, ...]  # of those regressors among the terms
    slopes: Floats  # on m orthonormal instruments, as a column for each of the 1 + p outcomes
    variances: tuple[Floats, ...]  # of the slopes, outcome by outcome; a test takes the one that is least against it
    df: float  # Hotelling's η for testing all m; NaN where that is not estimable
    totals: Floats  # the outcomes' cross-products, net of the exogenous regressors
    units: Floats  # what the outcomes were divided by

    @property
    def estimable(self) -> bool:
        return bool(self.df > len(self.slopes) - 0.5)

    def _combinations(self, which: int, gaps: Floats) -> Floats:
        """The outcomes' weights in the residual under the hypothesis, with LIML for the other coefficients."""
        size = len(self.units)
        basis = np.tile(np.delete(np.eye(size), 1 + which, axis=1), (len(gaps), 1, 1))
        basis[:, 1 + which, 0] = -gaps * self.units[1 + which] / self.units[0]
        basis[:, :, 0] /= np.linalg.norm(basis[:, :, 0], axis=1, keepdims=True)
        if size > 2:
            basis = basis @ np.linalg.inv(np.linalg.cholesky(basis.mT @ self.totals @ basis)).mT
            basis = basis @ np.linalg.eigh(basis.mT @ (self.slopes.T @ self.slopes) @ basis)[1]
        return _within_reach(basis[:, :, 0], which)

    def _statistics(self, which: int, b: Floats, variance: Floats) -> _Statistics:
        (m, size), points = self.slopes.shape, len(b)
        blocks = variance.reshape(size, m, size, m).swapaxes(1, 2)
        with_g = np.tensordot(b, blocks, (1, 1))  # the covariance of each outcome's slopes with g
        own = np.einsum("na,naij->nij", b, with_g)
        # Only a two-way variance can fail to be positive, and then its floors decide.
        usable = np.linalg.eigvalsh(own)[:, 0] > 0 if len(self.variances) > 1 else np.ones(points, dtype=bool)
        inverse, g = np.linalg.inv(_ridged(own)), b @ self.slopes.T
        carried = with_g @ inverse[:, None]
        vectors = np.concatenate([g[:, None], self.slopes.T - np.vecdot(carried, g[:, None, None])], axis=1)
        gram = vectors @ inverse @ vectors.mT  # of g, and of each outcome's slopes made independent of it
        # The latter have the combination b equal to 0, so any p of them span the rest. These keep their digits.
        spanning = np.argsort(np.abs(b), axis=1)[:, :-1]
        along = _projection(gram, 1 + spanning)[1]
        projected, step = np.zeros(points), np.zeros_like(b)
        if size > 2:
            others = 1 + np.delete(np.arange(size - 1), which)
            slopes, projected = _projection(gram, np.tile(1 + others, (points, 1)))
            step[:, others] = -slopes
        score = np.where(usable, np.maximum(along - projected, 0.0), np.nan)
        if m == size - 1:
            return _Statistics(score, score, score, projected, step)
        noise = np.tensordot(inverse, blocks, ((1, 2), (2, 3)))
        noise -= carried.reshape(points, size, -1) @ (inverse[:, None] @ with_g).reshape(points, size, -1).mT
        pick = np.arange(points)[:, None, None], spanning[:, :, None], spanning[:, None, :]
        ratios = np.linalg.solve(gram[:, 1:, 1:][pick], noise[pick] / m)
        largest = ratios[:, 0, 0] if size == 2 else np.linalg.eigvals(ratios).real.max(axis=1)
        spare = np.maximum(gram[:, 0, 0] - along, 0.0)
        return _Statistics(score, spare, 1 / np.maximum(largest, 1e-12), projected, step)

    def _tail(self, found: _Statistics, near: float | None) -> Floats:
        spare, df = self.slopes.shape[0] - len(self.positions), min(self.df, 1e12)
        if not spare:
            return np.asarray(2 * stdtr(df, -np.sqrt(found.score)))
        # All three go on the χ² scale, after Bartlett (1938).
        score = (df - spare - 0.5) * np.log1p(found.score / (df + found.spare))
        rank = (df - (spare + 1) / 2) * np.log1p(found.rank / df)
        gap = score + (df - spare / 2) * np.log1p(found.spare / df) - rank
        root = np.sqrt(gap**2 + 4 * score * rank)
        ratio = np.maximum(
            np.where(gap > 0, (gap + root) / 2, 2 * score * rank / np.maximum(root - gap, 1e-300)), 1e-300
        )
        # The p-value lies between two tails of χ², which mostly settle on which side of `near` it is.
        tails: Floats = chdtrc(1, ratio)
        open_ = ~np.isnan(ratio) if near is None else (tails < near) & (chdtrc(spare + 1, ratio) >= near)
        tails[open_] = _conditional_p(ratio[open_], rank[open_], spare + 1)
        return tails

    def _p_values(self, which: int, b: Floats, variance: Floats, near: float | None) -> Floats:
        """Return the p-values under one variance.

        The projection stands for a move of the other coefficients to their best values. Far from the estimate it can
        promise a fit that no move gives, and accept a value that the data reject at 1e-20. So wherever it takes much
        off, the move is made, and the test with no projection must accept there too. That test has a share of the
        level which grows with the projection, and so adds little to the size: at the truth the projection is small.
        """
        statistics = self._statistics(which, b, variance)
        p_values = self._tail(statistics, near)
        doubted = np.flatnonzero((statistics.projected > _SLIGHT_PROJECTION) & (p_values >= (near or 0.0)))
        if not len(doubted):
            return p_values
        share_of_level = np.minimum(statistics.projected[doubted] / _LARGE_PROJECTION, 1.0)
        moved = b[doubted] + statistics.step[doubted]
        best = np.zeros(len(doubted))
        for _ in range(_MOVES):
            moved = _within_reach(moved, which)
            there = self._statistics(which, moved, variance)
            best = np.fmax(best, self._tail(there._replace(score=there.score + there.projected), None))
            moved += there.step
        p_values[doubted] = np.minimum(p_values[doubted], best / share_of_level)
        return p_values

    def p_values(self, which: int, gaps: Floats, near: float | None = None) -> Floats:
        """For hypotheses that lie these gaps above the estimate. With `near`, only their side of that is right."""
        if not self.estimable:
            return np.full(len(gaps), np.nan)
        step, found = max((1 << 20) // self.slopes.size // len(self.slopes), 1), []
        for start in range(0, len(gaps), step):
            b = self._combinations(which, gaps[start : start + step])
            found.append(np.fmax.reduce([self._p_values(which, b, v, near) for v in self.variances]))
        return np.concatenate(found)

    def _grid(self, which: int, scale: float) -> Floats:
        """Angles whose tangents are gap / (3 scale), so that they reach both infinities.

        Half are even. The others are even in the metric of the slopes' variance, where the statistic is smooth however
        weak the instruments are. They gather about the gap of least variance, which a huge scale would step over.
        """
        even = np.linspace(-1, 1, _POINTS + 1) * (np.pi / 2 - 1e-6)
        (m, size), own = self.slopes.shape, 1 + which
        noise = np.einsum("aibi->ab", self.variances[-1].reshape(size, m, size, m))
        if not noise[own, own] > 0:
            return even
        width = np.sqrt(max(noise[0, 0] * noise[own, own] - noise[0, own] ** 2, 0.0))
        gaps = (noise[0, own] + width * np.tan(even[1:-1])) / noise[own, own] * self.units[0] / self.units[own]
        return np.union1d(even, np.clip(np.arctan(gaps / (3 * scale)), even[0], even[-1]))

    def accepted_gaps(self, which: int, scale: float, level: float) -> Pieces:
        """The gaps above the estimate that the test accepts. `scale` is about a standard error."""

        def margins(angles: Floats, near: float | None = None) -> Floats:
            return self.p_values(which, 3 * scale * np.tan(angles), near) - (1 - level)

        angles = self._grid(which, scale)
        inside = margins(angles, 1 - level) >= 0
        edges = np.flatnonzero(np.diff(inside))
        old, new = angles[edges], angles[edges + 1]
        before, after = np.split(margins(np.concatenate([old, new])), 2) if len(edges) else (old, new)
        # Regula falsi, in the form of Anderson and Björck (1973).
        for _ in range(60):
            moves = after * (new - old) / np.where(after == before, np.inf, after - before)
            if np.abs(moves).max(initial=0.0) < 1e-14:
                break
            trial = margins(new - moves)
            crossed, damping = trial * after < 0, 1 - trial / np.where(after == 0, np.inf, after)
            old, before = (
                np.where(crossed, new, old),
                np.where(crossed, after, before * np.where(damping > 0, damping, 0.5)),
            )
            new, after = new - moves, trial
        ends = [-np.inf] if inside[0] else []
        ends += [*(3 * scale * np.tan(new)).tolist(), np.inf]
        return tuple(zip(ends[::2], ends[1::2], strict=False))
