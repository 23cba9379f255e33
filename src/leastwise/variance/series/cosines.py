"""The sums behind HAR: scores projected on cosines, and their covariances if the errors follow an AR(1).

With D_j the diagonal matrix of the j-th cosine and Σ_ts = ρ^|t − s|, the scores are Q′D_j e, and e = (I − QQ′)u.
Rows are cut into bins of equal width. Σ between two bins has rank 1, so a bin leaves two vectors, and the rest is sums.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from math import factorial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.execution.reduction import Reduction, add
from leastwise.variance.covariance import DegreesOfFreedom, symmetric_power, whitened
from leastwise.variance.joint_sums import JointSums
from leastwise.variance.leverage.route import EXACT_ROWS, EXACT_TERMS
from leastwise.variance.series.time_order import Piece

_BINS = 2048  # of a long series, within which the calibration, but not the scores, takes the cosines as straight
_ORDERS = 9  # of the cosines' Taylor series within a bin, which reach full precision
_CHUNK = 16
_MOST_VALUES = 1 << 20  # in an array for several contrasts at once
_TOGETHER = 48  # cosines times terms
_WIDEST_TENSOR = 48
_AFFORDABLE, _PROBES = 1e10, 8  # products for a joint test, and the random contrasts that stand in past that


@lru_cache(32)
def _decay(rho: float, size: int) -> Floats:
    """Powers of ρ. Those far below rounding are 0, since subnormal numbers are slow."""
    powers = rho ** np.arange(size)
    return np.where(powers > 1e-30, powers, 0.0)


@lru_cache(32)
def _filter(rho: float, size: int) -> Floats:
    lags = np.arange(size)
    return np.where(lags[:, None] < lags, 0.0, _decay(rho, size)[lags[:, None] - lags])


def _backward(values: Floats, rho: float) -> Floats:
    """u_t = x_t + ρ u_(t+1) along the last axis, by products of matrices. It may overwrite its input."""
    *shape, size = values.shape
    if size > _CHUNK:
        if size % _CHUNK:
            values = np.concatenate([values, np.zeros((*shape, -size % _CHUNK))], axis=-1)
        values = values.reshape(*shape, -1, _CHUNK)
        starts = (values.reshape(-1, _CHUNK) @ _decay(rho, _CHUNK)).reshape(*shape, -1)
        values[..., :-1, -1] += rho * _backward(starts, rho**_CHUNK)[..., 1:]
    chunk = min(size, _CHUNK)
    result: Floats = (values.reshape(-1, chunk) @ _filter(rho, chunk)).reshape(*shape, -1)[..., :size]
    return result


def _times(matrices: Floats, tests: Floats | None) -> Floats:
    """Return each matrix times each test's contrasts, as (test, matrix, row, contrast), by one large product.

    Here and below, None stands for one test of all the axes, which needs no product.
    """
    return matrices[None] if tests is None else np.moveaxis(np.tensordot(matrices, tests, (2, 1)), 2, 0)


def _along(tests: Floats | None, values: Floats) -> Floats:
    """Return each test's contrasts times values that stand as (test, any, term, any)."""
    return values if tests is None else tests.mT[:, None] @ values


class _Sums(NamedTuple):
    scores: Floats  # for each cosine
    squares: Floats  # Q′D_j Q₁, from j = 0, where Q₁ is the terms' part of Q
    within: Floats  # Q′D_j Σ Q₁ over pairs of rows in one bin, up to twice as many cosines
    working: Floats  # Q′ΣQ over the same pairs
    edges: list[tuple[int, Floats]]  # from some bin on: Σ ρ^(distance) q to each one's last row, and to its first


_Summary = tuple[_Sums | None, list[Piece]]  # and the rows of bins that are not yet whole


@dataclass(frozen=True)
class Cosines:
    n: int
    k: int
    terms: int  # the leading columns of Q, which contrasts can use. The others are absorbed effects.
    count: int
    rho: float
    # Whether the calibration also follows each cosine's slope within a bin. Q then has a twin, which is Q times a
    # row's place in its bin, and the sums over bins are complex, with the sines as their imaginary part.
    sloped: bool = False

    @property
    def width(self) -> int:
        width = 1 if self.n <= EXACT_ROWS and self.terms <= EXACT_TERMS else -(-self.n // _BINS)
        return width if width < _CHUNK else width - width % _CHUNK

    @cached_property
    def _waves(self) -> Any:
        """e^(ia) at the middle of each bin, for twice as many cosines and from 0. Products are far cheaper than cos."""
        count, bins = 2 * self.count, -(-self.n // self.width)
        first, waves = (
            np.exp((np.arange(bins) + 0.5) * (1j * np.pi * self.width / self.n)),
            np.ones((count + 1, bins), complex),
        )
        for known in 2 ** np.arange(count.bit_length()):
            np.multiply(waves[: min(known, count + 1 - known)], first, out=waves[known : 2 * known])
            first = first * first
        return waves

    @cached_property
    def turns(self) -> Floats:
        """For each cosine and twin, what multiplies e^(ia) in the line that is closest to e^(i(a + d)) over a bin."""
        steps = np.arange(self.count + 1)[:, None] * (np.pi * self.width / self.n)
        return np.hstack([1 - steps**2 / 24, 1j * steps]) if self.sloped else np.ones_like(steps)

    @cached_property
    def _taylor(self) -> tuple[Floats, Floats]:
        """The powers of a row's place in its bin; and each one's factors of the cosine and of the sine at the middle.

        cos(a + d) = Σ cos(a + pπ/2) dᵖ / p!
        """
        width, orders = self.width, np.arange(_ORDERS if self.width > 1 else 1)
        steps = (1j * np.arange(1, self.count + 1)[:, None] * np.pi * width / self.n) ** orders
        steps /= list(map(factorial, orders))
        return ((np.arange(width) + 0.5) / width - 0.5)[:, None] ** orders, np.array([steps.real, -steps.imag])

    def _whole_bins(self, first: int, rows: Floats) -> _Sums:
        """`rows` are [Q e]′, then any scores that are not Q times e."""
        k, width, rho, (powers, factors) = self.k, self.width, self.rho, self._taylor
        rows = rows.reshape(len(rows), -1, width)
        q, scores = np.ascontiguousarray(rows[:k]), rows[k + 1 :] if len(rows) > k + 1 else rows[:k] * rows[k]
        waves = self._waves[:, first : first + q.shape[1]]
        parts = np.array([(used := waves[1 : self.count + 1]).real, used.imag])
        q, waves = (np.concatenate([q, q * powers[:, 1]]), waves) if self.sloped else (q, waves.real.copy())
        moments = (scores @ powers).swapaxes(0, 1).reshape(q.shape[1], -1)
        turned = (parts @ moments).reshape(2, self.count, len(scores), -1)

        def grams(values: Floats) -> Floats:
            terms = values.reshape(-1, k, *values.shape[1:])[:, : self.terms].reshape(-1, *values.shape[1:])
            return (values.swapaxes(0, 1) @ terms.transpose(1, 2, 0)).reshape(-1, len(values) * len(terms))

        squares, last = grams(q), q @ _decay(rho, width)[::-1].copy()
        filtered = _backward(q, rho)
        edges = np.array([last, filtered[:, :, 0]])
        # Within a bin Σ = LL′, where L′ is that filter with all rows but the first scaled by √(1 − ρ²).
        filtered[:, :, 1:] *= np.sqrt(1 - rho**2)
        within = squares if width == 1 else grams(filtered)
        rows = filtered[:k].reshape(k, -1)
        return _Sums(
            np.einsum("tjsp,tjp->js", turned, factors),
            waves[: self.count + 1] @ squares,
            waves @ within,
            rows @ rows.T,
            [(first, edges)],
        )

    def _summarise(self, piece: Piece) -> _Summary:
        (start, rows), width = piece, self.width
        if start + rows.shape[1] == self.n and self.n % width:
            rows = np.hstack([rows, np.zeros((len(rows), -self.n % width))])
        low, high = min(-start % width, rows.shape[1]), rows.shape[1] - (start + rows.shape[1]) % width
        if low >= high:
            return None, [(start, piece[1].copy())]
        total, step = None, max(min((1 << 22) // (self.k * self.terms), (1 << 17) // (self.k * width)), 1) * width
        for at in range(low, high, step):
            found = self._whole_bins((start + at) // width, rows[:, at : min(at + step, high)])
            total = found if total is None else _Sums(*add(total, found))
        loose = [(start, rows[:, :low].copy()), (start + high, rows[:, high:].copy())]
        return total, [part for part in loose if part[1].size]

    def _merge(self, left: _Summary, right: _Summary) -> _Summary:
        parts = [left, right]
        if left[1] and right[1] and (tail := left[1][-1])[0] + tail[1].shape[1] == right[1][0][0]:
            joined = self._summarise((tail[0], np.hstack([tail[1], right[1][0][1]])))
            parts = [(left[0], left[1][:-1]), joined, (right[0], right[1][1:])]
        total = None
        for sums in filter(None, (part[0] for part in parts)):
            total = sums if total is None else _Sums(*add(total, sums))
        return total, [piece for part in parts for piece in part[1]]

    def _finish(self, summary: _Summary) -> "CosineMoments":
        assert summary[0]
        scores, squares, within, working, edges = summary[0]
        last, first = np.concatenate([part for _, part in sorted(edges, key=lambda edge: edge[0])], axis=2)
        shape = (-1, 1 + self.sloped, self.k, 1 + self.sloped, self.terms)
        last, first = (part.reshape(*shape[1:3], -1) for part in (last, first))
        waves = self._waves[: self.count + 1, None]
        table = np.ascontiguousarray((self.turns[:, :, None] * waves if self.sloped else waves).real)
        sums = scores * np.sqrt(2 / self.count), squares.reshape(shape), within.reshape(shape), working
        return CosineMoments(replace(self), *sums, last, first, table)  # The copy lets go of the waves.

    @property
    def reduction(self) -> Reduction[Piece, _Summary, "CosineMoments"]:
        return Reduction(self._summarise, self._merge, self._finish)


@dataclass(frozen=True, eq=False)
class CosineMoments:
    """The scores, and all that their covariances need. It gives degrees of freedom with no further pass."""

    cosines: Cosines
    scores: Floats
    squares: Floats  # as (cosine, twin, column, twin, term)
    within: Floats
    working_within: Floats
    last: Floats  # as (twin, column, bin)
    first: Floats
    table: Floats  # of the cosines, as (cosine, twin, bin)

    def _onward(self, values: Floats) -> Floats:
        """For each bin, the sum over it and later ones of the values times ρ^(rows between their starts)."""
        return _backward(values, self.cosines.rho**self.cosines.width)

    def _later(self, values: Floats) -> Floats:
        """For each bin, the sum over later bins of the values times ρ^(rows between them, plus 1)."""
        shifted = np.zeros(values.shape)
        shifted[..., :-1] = values[..., 1:]
        return self.cosines.rho * self._onward(shifted)

    def _on_the_right(self, sums: Floats) -> Floats:
        """With D_j before the second Q, from j = 0."""
        return np.asarray(np.einsum("jp,jspt->jst", self.cosines.turns, sums[: len(self.cosines.turns), 0]).real)

    @cached_property
    def _squares(self) -> Floats:
        return self._on_the_right(self.squares)

    @cached_property
    def _edges(self) -> tuple[Floats, Floats]:
        """Return `last` and `first` for the terms alone."""
        return self.last[:, : self.cosines.terms], self.first[:, : self.cosines.terms]

    @cached_property
    def _across(self) -> Floats:
        """Q′Σ D_j Q₁, from j = 0."""
        later, earlier = self._later(self.first[0]), self._later(self.last[0, :, ::-1])[:, ::-1]
        last, first = self._edges
        table, sides = self.table.swapaxes(0, 1), zip(later, earlier, strict=True)
        between = [(table @ (one * last + other * first).mT).sum(axis=0) for one, other in sides]
        return np.asarray(self._on_the_right(self.within) + np.stack(between, axis=1))

    @cached_property
    def _whole_working(self) -> Floats:
        """Q′ΣQ."""
        between = self._later(self.first[0]) @ self.last[0].T
        variance: Floats = self.working_within + between + between.T
        return variance

    @property
    def coarse(self) -> bool:
        """Whether the bins may have moved some contrast's standard error by 0.05%.

        Holding the cosines still takes about d² / 36 of a contrast's variance from its estimate's mean, where the last
        moves by d in a bin. That matters where the mean is small, as for the dummy of a short episode.
        """
        cosines = self.cosines
        lost = (np.pi * cosines.count * cosines.width / cosines.n) ** 2 / 36
        return cosines.width > 1 and bool(np.linalg.eigvalsh(1e-3 * self.expected - lost * self.working)[0] < 0)

    @property
    def working(self) -> Floats:
        """The variance of θ under the working model."""
        return self._whole_working[: self.cosines.terms, : self.cosines.terms]

    def _between_bins(self, tests: Floats | None, j: Integers) -> Floats:
        """Return half of the part of Q₁′D_i Σ D_j Q₁ that comes of rows in different bins."""
        twins = self.table[j].swapaxes(0, 1)[:, None, :, None]
        loadings = (_along(tests, part[None]).swapaxes(0, 1) for part in self._edges)
        early, late = (reduce(np.add, map(np.multiply, twins, part[:, :, None])) for part in loadings)
        early, late = (part.reshape(len(part), -1, part.shape[-1]) for part in (early, self._onward(late)))
        return self.cosines.rho * (early[..., :-1] @ late[..., 1:].mT)

    def _within_bins(self, tests: Floats | None, j: Integers) -> Floats:
        """Return the part that comes of rows in one bin, by Re a Re b = Re(ab + a b̄) / 2."""
        turns, terms = self.cosines.turns[j], self.cosines.terms
        sums, differences = j[:, None] + j, j[:, None] - j
        needed = np.flatnonzero(np.bincount(np.abs([sums, differences]).ravel()))
        place_of = np.r_[-needed[:0:-1], needed].searchsorted
        total = np.zeros(1)
        for p, r in np.ndindex(len(self.last), len(self.last)):
            own = _along(tests, _times(self.within[needed, p, :terms, r], tests)) / 2
            own = np.concatenate([own[:, :0:-1].conj(), own], axis=1)  # Negative frequencies are conjugates.
            for frequencies, other in ((sums, turns[:, r]), (differences, turns[:, r].conj())):
                factors = np.outer(turns[:, p], other)[..., None, None]
                total = total + (factors * own.take(place_of(frequencies), axis=1)).real
        return total

    def _covariances(self, tests: Floats | None, j: Integers) -> Floats:
        """Return the covariances of the scores on these cosines, as (test, cosine, cosine, contrast, contrast).

        `tests` holds each test's contrasts, as (test, term, contrast).
        """
        count, q = (1, self.cosines.terms) if tests is None else (len(tests), tests.shape[2])
        squares, across = (
            _times(part[j], tests).swapaxes(1, 2).reshape(count, self.cosines.k, -1)
            for part in (self._squares, self._across)
        )
        half = self._between_bins(tests, j) + squares.mT @ (self._whole_working @ squares / 2 - across)
        total = (half + half.mT).reshape(count, len(j), q, len(j), q).swapaxes(2, 3) + self._within_bins(tests, j)
        return np.asarray(total * (2 / self.cosines.count))

    @property
    def _all_cosines(self) -> Integers:
        return np.arange(1, self.cosines.count + 1)

    def _among_all(self, contrasts: Floats) -> Floats:
        """As (cosine, cosine, contrast, contrast)."""
        return np.asarray(self._covariances(contrasts[None], self._all_cosines)[0])

    @cached_property
    def _forms(self) -> Floats:
        """The sum of a contrast's squared covariances is that of these forms in its products."""
        k = self.cosines.terms
        return np.asarray(np.linalg.qr(self._among_all(np.eye(k)).reshape(-1, k * k), mode="r"))

    @cached_property
    def expected(self) -> Floats:
        """The mean of the variance estimate under the working model."""
        # Cosines go a few at a time, though only each one's covariances with itself are wanted.
        step = max(_TOGETHER // self.cosines.terms, 1)
        parts = (
            self._covariances(None, self._all_cosines[at : at + step]) for at in range(0, self.cosines.count, step)
        )
        return np.asarray(sum(part[0].trace() for part in parts))

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        """Satterthwaite's degrees of freedom."""
        (k, count), mean = contrasts.shape, np.einsum("ij,ij->j", self.expected @ contrasts, contrasts)
        contrasts = contrasts / np.sqrt(np.where(mean > 0, mean, np.nan))  # A handful of rows may say nothing of one.
        if count < k * k or k > min(self.cosines.count + 1, _WIDEST_TENSOR):
            step = max(_MOST_VALUES // (self.cosines.count * self.last[:, 0].size), 1)
            batches = (contrasts.T[start : start + step, :, None] for start in range(0, count, step))
            covariances = (self._covariances(batch, self._all_cosines) for batch in batches)
            sums = np.hstack([np.square(part).sum(axis=(1, 2, 3, 4)) for part in covariances])
        else:
            parts = (contrasts[:, start : start + 1024] for start in range(0, count, 1024))
            products = ((c[:, None] * c).reshape(k * k, -1) for c in parts)
            sums = np.hstack([((self._forms @ part) ** 2).sum(axis=0) for part in products])
        return DegreesOfFreedom(1 / sums, np.zeros(count, dtype=bool))

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        """Hotelling's η."""
        contrasts, q, eta = whitened(contrasts, self.expected, jointly=True), contrasts.shape[1], 0.0
        if q <= self.cosines.count:  # With more restrictions than cosines there is no test.
            gamma = self._among_all(contrasts)
            size = np.vdot(gamma, gamma.mT) + np.square(np.einsum("...ss->...", gamma)).sum()
            eta = q * (q + 1) / (size or np.inf)
        return DegreesOfFreedom(np.array([eta]), np.zeros(1, dtype=bool))

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, with cosines in place of clusters. The noise is the same in all directions."""
        q = contrasts.shape[1]
        mean = contrasts.T @ self.expected @ contrasts
        scaled = contrasts @ symmetric_power(mean, -0.5)
        work = self.last.shape[-1] * (self.cosines.count * q) ** 2
        is_exact = work <= _AFFORDABLE or q <= _PROBES
        if not is_exact:
            scaled = scaled @ np.linalg.qr(np.random.default_rng(0).standard_normal((q, _PROBES)))[0]
        traces, symmetric, skew = _extrapolated(self._among_all(scaled), q)
        noise = (traces + symmetric - skew) / q * np.eye(q)
        pairs = symmetric + skew
        least = pairs if is_exact else 0.9 * pairs  # The probes find it to within a tenth.
        return JointSums(noise, symmetric_power(mean, -1), np.eye(q), least, pairs)


def _extrapolated(covariances: Floats, q: int) -> tuple[float, float, float]:
    """Return Σ (tr K)², and the sums of squares of the symmetric and the skew parts of the q × q matrices K.

    The matrices may be known only within a random subspace. Each is a multiple of I plus a part with no trace, whose
    squared length is then spread evenly over its dimensions. With the whole space, the sums are exact.
    """
    size = covariances.shape[-1]
    traces = float(np.square(np.einsum("...ss->...", covariances)).sum())
    skew = float(np.square(covariances - covariances.mT).sum()) / 4
    traceless = float(np.square(covariances).sum()) - skew - traces / size
    per_dimension = traceless / (size * (size + 1) / 2 - 1)
    squared_mean = (traces - per_dimension * size * (1 - size / q)) / size**2
    symmetric = q * squared_mean + per_dimension * (q * (q + 1) / 2 - 1)
    return q * q * squared_mean, symmetric, skew * q * (q - 1) / (size * (size - 1))
