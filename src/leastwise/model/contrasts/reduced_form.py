"""The test of any value of an endogenous coefficient, and the set of values that it accepts.

`conditional` has the notation, the papers and the statistics. Here a hypothesis is given by its *gap*, which is how far
it lies above the estimate. `which` is the coefficient's position among the endogenous regressors.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.model.contrasts.conditional import ConditionalStatistics, conditional_p_values, conditional_statistics

Pieces = tuple[tuple[float, float], ...]  # intervals in order, whose outer ends may be infinite

_MOST_VALUES = 1 << 20  # in an array for several hypotheses at once
_REACH = 1e4  # how far the other coefficients' weights may exceed those of the hypothesis

# Step 8. The first two are on the scale of χ².
_SLIGHT_PROJECTION = 1.0  # up to which the projection is trusted
_LARGE_PROJECTION = 50.0  # from which the test with no projection has the whole level
_MOVES = 3

# The search for the set is over angles whose tangents are gap / (3 se), so that it reaches both infinities.
_ERRORS_PER_UNIT = 3
_GRID_STEPS = 1000
_WIDEST_ANGLE = np.pi / 2 - 1e-6
_MOST_REFINEMENTS = 60
_CONVERGED = 1e-14  # a move in the angle


@dataclass(frozen=True, eq=False)
class ReducedForm:
    """The regressions on the instruments of the 2SLS residual, and then of each endogenous regressor. It is saved."""

    positions: tuple[int, ...]  # of those regressors among the terms
    slopes: Floats  # Θ, on m orthonormal instruments, as a column for each of the 1 + p outcomes
    variances: tuple[Floats, ...]  # of the slopes, outcome by outcome; a test takes the one that is least against it
    df: float  # Hotelling's η for testing all m; NaN where that is not estimable
    totals: Floats  # the outcomes' cross-products, net of the exogenous regressors
    units: Floats  # what the outcomes were divided by

    @property
    def estimable(self) -> bool:
        """Whether the variance has enough degrees of freedom for so many instruments."""
        return bool(self.df > len(self.slopes) - 0.5)

    # The test

    def p_values(self, which: int, gaps: Floats, near: float | None = None) -> Floats:
        """Return the p-value of each gap. Given `near`, each is only sure to be on the right side of that number."""
        if not self.estimable:
            return np.full(len(gaps), np.nan)
        at_once = max(_MOST_VALUES // self.slopes.size // len(self.slopes), 1)
        batches = []
        for start in range(0, len(gaps), at_once):
            b = self._weights(which, gaps[start : start + at_once])
            by_variance = [self._p_values_under(variance, which, b, near) for variance in self.variances]
            batches.append(np.fmax.reduce(by_variance))
        return np.concatenate(batches)

    def _weights(self, which: int, gaps: Floats) -> Floats:
        """Return b for each gap, with LIML's estimates for the other coefficients. This is step 1."""
        outcomes = len(self.units)
        tested = 1 + which
        # The first column is the residual under the hypothesis, and the rest are the other endogenous regressors.
        basis = np.tile(np.delete(np.eye(outcomes), tested, axis=1), (len(gaps), 1, 1))
        basis[:, tested, 0] = -gaps * self.units[tested] / self.units[0]
        basis[:, :, 0] /= np.linalg.norm(basis[:, :, 0], axis=1, keepdims=True)
        if outcomes > 2:
            # LIML takes the combination of which the instruments explain the least share.
            basis = basis @ np.linalg.inv(np.linalg.cholesky(basis.mT @ self.totals @ basis)).mT
            explained = basis.mT @ (self.slopes.T @ self.slopes) @ basis
            basis = basis @ np.linalg.eigh(explained).eigenvectors
        return _within_reach(basis[:, :, 0], which)

    def _p_values_under(self, variance: Floats, which: int, b: Floats, near: float | None) -> Floats:
        """Return the p-values under one variance, with the safeguard of step 8.

        The projection stands for a move of the other coefficients to their best values. Far from the estimate it can
        promise a fit that no move gives, and accept a value that the data reject at 1e-20. So wherever it takes much
        off, the move is made, and the test with no projection must accept there too. That test has a share of the
        level which grows with the projection, and so adds little to the size: at the truth the projection is small.
        """
        spare = len(self.slopes) - len(self.positions)

        def statistics_at(weights: Floats) -> ConditionalStatistics:
            # Only a two-way variance can fail to be positive, and then its floors decide.
            may_be_negative = len(self.variances) > 1
            return conditional_statistics(self.slopes, variance, which, weights, may_be_negative)

        statistics = statistics_at(b)
        p_values = conditional_p_values(statistics, spare, self.df, near)
        doubted = np.flatnonzero((statistics.projected > _SLIGHT_PROJECTION) & (p_values >= (near or 0.0)))
        if not len(doubted):
            return p_values

        moved = b[doubted] + statistics.step[doubted]
        best = np.zeros(len(doubted))
        for _ in range(_MOVES):
            moved = _within_reach(moved, which)
            there = statistics_at(moved)
            unprojected = there._replace(score=there.score + there.projected)
            best = np.fmax(best, conditional_p_values(unprojected, spare, self.df, near=None))
            moved += there.step
        share_of_level = np.minimum(statistics.projected[doubted] / _LARGE_PROJECTION, 1.0)
        p_values[doubted] = np.minimum(p_values[doubted], best / share_of_level)
        return p_values

    # The confidence set

    def accepted_gaps(self, which: int, scale: float, level: float) -> Pieces:
        """Return the gaps that the test accepts. `scale` is about a standard error."""
        unit = _ERRORS_PER_UNIT * scale
        size = 1 - level

        def margins(angles: Floats, near: float | None = None) -> Floats:
            return self.p_values(which, unit * np.tan(angles), near) - size

        angles = self._grid(which, unit)
        is_accepted = margins(angles, near=size) >= 0
        crossings = np.flatnonzero(np.diff(is_accepted))
        ends = [-np.inf] if is_accepted[0] else []
        if len(crossings):
            roots = _find_roots(margins, angles[crossings], angles[crossings + 1])
            ends += (unit * np.tan(roots)).tolist()
        if is_accepted[-1]:
            ends.append(np.inf)
        return tuple(zip(ends[::2], ends[1::2], strict=True))

    def _grid(self, which: int, unit: float) -> Floats:
        """Return the angles to search, in order. Their tangents are gaps in this unit.

        Half are even. The others are even in the metric of the slopes' variance, where the statistic is smooth however
        weak the instruments are. They gather about the gap of least variance, which a huge unit would step over.
        """
        even = np.linspace(-1, 1, _GRID_STEPS + 1) * _WIDEST_ANGLE
        m, outcomes = self.slopes.shape
        tested = 1 + which
        noise = np.einsum("aibi->ab", self.variances[-1].reshape(outcomes, m, outcomes, m))
        if not noise[tested, tested] > 0:
            return even
        root_determinant = np.sqrt(max(noise[0, 0] * noise[tested, tested] - noise[0, tested] ** 2, 0.0))
        scaled_gaps = (noise[0, tested] + root_determinant * np.tan(even[1:-1])) / noise[tested, tested]
        gaps = scaled_gaps * self.units[0] / self.units[tested]
        return np.union1d(even, np.clip(np.arctan(gaps / unit), even[0], even[-1]))


def _within_reach(b: Floats, which: int) -> Floats:
    """Return the outcomes' weights with length 1, and with the other coefficients held to a size that keeps digits.

    One that the instruments say nothing of runs off to infinity. The hypothesis would then be lost in its rounding.
    """
    is_other = ~np.isin(np.arange(b.shape[1]), (0, 1 + which))
    size_of_hypothesis = np.linalg.norm(b[:, ~is_other], axis=1, keepdims=True)
    size_of_others = np.linalg.norm(b[:, is_other], axis=1, keepdims=True)
    growth = np.maximum(1.0, size_of_others / (_REACH * np.maximum(size_of_hypothesis, 1e-300)))
    held = np.where(is_other, b, b * growth)
    return held / np.linalg.norm(held, axis=1, keepdims=True)


def _find_roots(function: Callable[[Floats], Floats], old: Floats, new: Floats) -> Floats:
    """Return a root of the function between each `old` point and its `new` one, where it has opposite signs.

    This is regula falsi in the form of Anderson and Björck (1973), on all the brackets at once.
    """
    at_old, at_new = np.split(function(np.concatenate([old, new])), 2)
    for _ in range(_MOST_REFINEMENTS):
        moves = at_new * (new - old) / np.where(at_new == at_old, np.inf, at_new - at_old)
        if np.abs(moves).max() < _CONVERGED:
            break
        trial = new - moves
        at_trial = function(trial)
        has_crossed = at_trial * at_new < 0
        # An end that stays has its value damped, which draws the next trial towards it.
        damping = 1 - at_trial / np.where(at_new == 0, np.inf, at_new)
        old = np.where(has_crossed, new, old)
        at_old = np.where(has_crossed, at_new, at_old * np.where(damping > 0, damping, 0.5))
        new = trial
        at_new = at_trial
    return new
