"""HAR's calibration and degrees of freedom, from the sums that `cosine_sums` leaves.

The residuals are e = Mu, with M = I − QQ′ and errors u of covariance Σ. So the scores on cosines i and j have the
covariance K_ij = (2 / B) Q₁′D_i MΣM D_j Q₁, where Q₁ is the terms' part of Q. Multiplied out,

    (B / 2) K_ij = Q₁′D_i Σ D_j Q₁ − S_i′T_j − T_i′S_j + S_i′W S_j,

with S_j = Q′D_j Q₁, T_j = Q′Σ D_j Q₁ and W = Q′ΣQ. The mean of the variance estimate is Σ K_jj, and degrees of freedom
come from sums of squares of all the K_ij. Each product with Σ has a part within bins, and a part between them.

Here `tests` is an array (test, term, contrast) of several tests' contrasts. None stands for one test of all the axes,
which needs no product. `cosines` explains bins and twins.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.variance.degrees import DegreesOfFreedom, JointSums
from leastwise.variance.directions import symmetric_power, variances_of, whitened
from leastwise.variance.series.autoregression import filter_backward
from leastwise.variance.series.cosines import Cosines

_MOST_VALUES = 1 << 20  # in an array for several contrasts at once
_TOGETHER = 48  # cosines times terms, in one step towards the mean of the variance estimate
_WIDEST_TENSOR = 48  # terms, up to which the covariances of all pairs of them may be held
_CONTRASTS_AT_ONCE = 1024  # that are multiplied by that tensor
_AFFORDABLE = 1e10  # products for a joint test
_PROBES = 8  # the random combinations of its contrasts that stand in past that
_TOLERATED_LOSS = 1e-3  # of a contrast's variance through binning, which is 0.05% of its standard error


@dataclass(frozen=True, eq=False)
class CosineMoments:
    """The scores on each cosine, and all that their covariances need. It is HAR's `Degrees`, and makes no pass."""

    cosines: Cosines
    scores: Floats  # s_j from j = 1, as (cosine, score)
    squares: Floats  # Q′D_j Q₁ from j = 0, as (cosine, twin, column, twin, term)
    within: Floats  # Q′D_j Σ Q₁ over pairs of rows in one bin, in the same shape but up to j = 2B
    working_within: Floats  # Q′ΣQ over the same pairs
    last: Floats  # each bin's Σ ρ^distance q_t, with the distance to its last row, as (twin, column, bin)
    first: Floats  # the same with the distance to its first row
    lines: Floats  # each cosine's level in each bin, and any slope, as (cosine, twin, bin) from j = 0

    # The calibration

    @property
    def working(self) -> Floats:
        """The variance of θ under the working model, Q₁′ΣQ₁."""
        return self._whole_working[: self.cosines.terms, : self.cosines.terms]

    @cached_property
    def expected(self) -> Floats:
        """The mean of the variance estimate under the working model, Σ K_jj."""
        # Cosines go a few at a time, though only each one's covariances with itself are wanted.
        step = max(_TOGETHER // self.cosines.terms, 1)
        batches = (self._all_cosines[at : at + step] for at in range(0, self.cosines.count, step))
        return np.asarray(sum(self._covariances(None, batch)[0].trace() for batch in batches))

    @property
    def is_coarse(self) -> bool:
        """Whether the bins may have moved some contrast's standard error by 0.05%.

        Holding the cosines still takes about d² / 36 of a contrast's variance from its estimate's mean, where the last
        moves by d in a bin. That matters where the mean is small, as for the dummy of a short episode.
        """
        cosines = self.cosines
        if cosines.width == 1:
            return False
        lost = (np.pi * cosines.count * cosines.width / cosines.n) ** 2 / 36
        return bool(np.linalg.eigvalsh(_TOLERATED_LOSS * self.expected - lost * self.working)[0] < 0)

    # Degrees of freedom

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return Satterthwaite's degrees of freedom for each contrast, (Σ c′K_jj c)² / Σ (c′K_ij c)²."""
        k, count = contrasts.shape
        means = variances_of(self.expected, contrasts)
        # A handful of rows may say nothing of a contrast.
        contrasts = contrasts / np.sqrt(np.where(means > 0, means, np.nan))
        tensor_pays = count >= k * k and k <= min(self.cosines.count + 1, _WIDEST_TENSOR)
        squares = self._squares_by_tensor(contrasts) if tensor_pays else self._squares_directly(contrasts)
        return DegreesOfFreedom(1 / squares, np.zeros(count, dtype=bool))

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return Hotelling's η, which is 0 if there are more restrictions than cosines, and so no test."""
        q = contrasts.shape[1]
        eta = 0.0
        if q <= self.cosines.count:
            covariances = self._among_all_cosines(whitened(contrasts, self.expected, jointly=True))
            traces = np.einsum("...ss->...", covariances)
            total_variance = np.vdot(covariances, covariances.mT) + np.square(traces).sum()
            eta = q * (q + 1) / (total_variance or np.inf)
        return DegreesOfFreedom(np.array([eta]), np.zeros(1, dtype=bool))

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, with cosines in place of clusters. The noise is the same in all directions."""
        q = contrasts.shape[1]
        mean = contrasts.T @ self.expected @ contrasts
        scaled = contrasts @ symmetric_power(mean, -0.5)
        bins = self.last.shape[-1]
        is_exact = bins * (self.cosines.count * q) ** 2 <= _AFFORDABLE or q <= _PROBES
        if not is_exact:
            draws = np.random.default_rng(0).standard_normal((q, _PROBES))
            scaled = scaled @ np.linalg.qr(draws).Q
        squares = _extrapolate(self._among_all_cosines(scaled), q)
        pairs = squares.symmetric + squares.skew
        return JointSums(
            noise=(squares.traces + squares.symmetric - squares.skew) / q * np.eye(q),
            inflation=symmetric_power(mean, -1),
            seen=np.eye(q),
            least=pairs if is_exact else 0.9 * pairs,  # The probes find it to within a tenth.
            most=pairs,
        )

    def _squares_directly(self, contrasts: Floats) -> Floats:
        """Return Σ (c′K_ij c)² for each contrast, as a test by itself."""
        step = max(_MOST_VALUES // (self.cosines.count * self.last[:, 0].size), 1)
        sums = []
        for start in range(0, contrasts.shape[1], step):
            tests = contrasts.T[start : start + step, :, None]
            sums.append(np.square(self._covariances(tests, self._all_cosines)).sum(axis=(1, 2, 3, 4)))
        return np.hstack(sums)

    def _squares_by_tensor(self, contrasts: Floats) -> Floats:
        """Return Σ (c′K_ij c)² for each of very many contrasts, as ‖R (c ⊗ c)‖²."""
        k, count = contrasts.shape
        sums = []
        for start in range(0, count, _CONTRASTS_AT_ONCE):
            batch = contrasts[:, start : start + _CONTRASTS_AT_ONCE]
            products = (batch[:, None] * batch).reshape(k * k, -1)
            sums.append(((self._tensor_root @ products) ** 2).sum(axis=0))
        return np.hstack(sums)

    @cached_property
    def _tensor_root(self) -> Floats:
        """The triangular factor R of the matrix that has a row for each flattened K_ij."""
        k = self.cosines.terms
        return np.asarray(np.linalg.qr(self._among_all_cosines(np.eye(k)).reshape(-1, k * k), mode="r"))

    # The covariances K_ij

    @property
    def _all_cosines(self) -> Integers:
        return np.arange(1, self.cosines.count + 1)

    def _among_all_cosines(self, contrasts: Floats) -> Floats:
        """Return C′K_ij C for one test's contrasts, as (cosine, cosine, contrast, contrast)."""
        return np.asarray(self._covariances(contrasts[None], self._all_cosines)[0])

    def _covariances(self, tests: Floats | None, j: Integers) -> Floats:
        """Return C′K_ij C among the cosines `j`, as (test, cosine, cosine, contrast, contrast)."""
        count = 1 if tests is None else len(tests)
        q = self.cosines.terms if tests is None else tests.shape[2]

        def side_by_side(matrices: Floats) -> Floats:
            """Return these cosines' matrices times the contrasts, as (test, column, cosine × contrast)."""
            return _times_contrasts(matrices[j], tests).swapaxes(1, 2).reshape(count, self.cosines.k, -1)

        s = side_by_side(self._s_by_cosine)
        t = side_by_side(self._t_by_cosine)
        # All but the part within bins is a matrix plus its transpose.
        half = self._between_bins(tests, j) + s.mT @ (self._whole_working @ s / 2 - t)
        symmetric = (half + half.mT).reshape(count, len(j), q, len(j), q).swapaxes(2, 3)
        return np.asarray((symmetric + self._within_bins(tests, j)) * (2 / self.cosines.count))

    def _between_bins(self, tests: Floats | None, j: Integers) -> Floats:
        """Return the part of C′Q₁′D_i Σ D_j Q₁C in which the row on the left is in an earlier bin than the other."""
        lines = self.lines[j].swapaxes(0, 1)[:, None, :, None]  # (twin, 1, cosine, 1, bin)

        def times_cosines(edges: Floats) -> Floats:
            """Return the terms' edges times the contrasts and the cosines, as (test, cosine, contrast, bin)."""
            loadings = _contrasts_times(tests, edges[None, :, : self.cosines.terms]).swapaxes(0, 1)
            by_twin = map(np.multiply, lines, loadings[:, :, None])
            return np.asarray(reduce(np.add, by_twin))

        earlier = times_cosines(self.last)
        later = self._sum_onward(times_cosines(self.first))
        shape = (len(earlier), -1, earlier.shape[-1])
        return self.cosines.rho * (earlier.reshape(shape)[..., :-1] @ later.reshape(shape)[..., 1:].mT)

    def _within_bins(self, tests: Floats | None, j: Integers) -> Floats:
        """Return the part of C′Q₁′D_i Σ D_j Q₁C that comes of rows in one bin.

        Since Re a Re b = Re(ab + a b̄) / 2, cosines i and j need only the sums at the frequencies i + j and i − j.
        """
        factors = self.cosines.line_factors[j]
        sums = j[:, None] + j
        differences = j[:, None] - j
        needed = np.flatnonzero(np.bincount(np.abs([sums, differences]).ravel()))
        with_negatives = np.concatenate([-needed[:0:-1], needed])

        total = np.zeros(1)
        for left, right in np.ndindex(self.cosines.twins, self.cosines.twins):
            within = self.within[needed, left, : self.cosines.terms, right]
            halves = _contrasts_times(tests, _times_contrasts(within, tests)) / 2
            halves = np.concatenate([halves[:, :0:-1].conj(), halves], axis=1)  # Negative frequencies are conjugates.
            for frequencies, right_factors in ((sums, factors[:, right]), (differences, factors[:, right].conj())):
                weights = np.outer(factors[:, left], right_factors)[..., None, None]
                total = total + (weights * halves.take(with_negatives.searchsorted(frequencies), axis=1)).real
        return total

    @cached_property
    def _s_by_cosine(self) -> Floats:
        """S_j = Q′D_j Q₁ from j = 0, as (cosine, column, term)."""
        return self._with_cosine_on_the_right(self.squares)

    @cached_property
    def _t_by_cosine(self) -> Floats:
        """T_j = Q′Σ D_j Q₁ from j = 0, as (cosine, column, term)."""
        from_later = self._sum_later(self.first[0])
        from_earlier = self._sum_later(self.last[0, :, ::-1])[:, ::-1]
        last = self.last[:, : self.cosines.terms]
        first = self.first[:, : self.cosines.terms]
        lines = self.lines.swapaxes(0, 1)
        between = [
            (lines @ (later * last + earlier * first).mT).sum(axis=0)
            for later, earlier in zip(from_later, from_earlier, strict=True)  # one column of Q at a time
        ]
        return np.asarray(self._with_cosine_on_the_right(self.within) + np.stack(between, axis=1))

    @cached_property
    def _whole_working(self) -> Floats:
        """W = Q′ΣQ, which is k × k."""
        between = self._sum_later(self.first[0]) @ self.last[0].T
        variance: Floats = self.working_within + between + between.T
        return variance

    def _with_cosine_on_the_right(self, sums: Floats) -> Floats:
        """Combine the twins of `squares` or `within` so that D_j stands just before Q₁, as (cosine, column, term)."""
        factors = self.cosines.line_factors
        return np.asarray(np.einsum("jp,jspt->jst", factors, sums[: len(factors), 0]).real)

    def _sum_onward(self, values: Floats) -> Floats:
        """Return for each bin the sum over it and later ones of the values times ρ^(rows between their starts)."""
        return filter_backward(values, self.cosines.rho**self.cosines.width)

    def _sum_later(self, values: Floats) -> Floats:
        """Return for each bin the sum over later bins of the values times ρ^(rows between them, plus 1)."""
        shifted = np.zeros(values.shape)
        shifted[..., :-1] = values[..., 1:]
        return self.cosines.rho * self._sum_onward(shifted)


def _times_contrasts(matrices: Floats, tests: Floats | None) -> Floats:
    """Return each matrix times each test's contrasts, as (test, matrix, row, contrast), by one large product."""
    if tests is None:
        return matrices[None]
    return np.moveaxis(np.tensordot(matrices, tests, (2, 1)), 2, 0)


def _contrasts_times(tests: Floats | None, values: Floats) -> Floats:
    """Return each test's transposed contrasts times values that stand as (test, any, term, any)."""
    return values if tests is None else tests.mT[:, None] @ values


class _SquaredParts(NamedTuple):
    """Sums over all the q × q matrices K_ij of one test."""

    traces: float  # Σ (tr K)²
    symmetric: float  # the sum of squares of their symmetric parts
    skew: float  # the same of their skew-symmetric parts


def _extrapolate(covariances: Floats, q: int) -> _SquaredParts:
    """Return the sums over q × q matrices that may be known only within a random subspace.

    Each matrix is a multiple of I plus a part with no trace, whose squared length is taken to be spread evenly over
    its dimensions. With the whole space, the sums are exact.
    """
    size = covariances.shape[-1]
    traces = float(np.square(np.einsum("...ss->...", covariances)).sum())
    skew = float(np.square(covariances - covariances.mT).sum()) / 4
    traceless = float(np.square(covariances).sum()) - skew - traces / size
    per_dimension = traceless / (size * (size + 1) / 2 - 1)
    squared_mean = (traces - per_dimension * size * (1 - size / q)) / size**2
    return _SquaredParts(
        traces=q * q * squared_mean,
        symmetric=q * squared_mean + per_dimension * (q * (q + 1) / 2 - 1),
        skew=skew * q * (q - 1) / (size * (size - 1)),
    )
