"""The public estimators again, for many small samples at once.

A column is an array with a row for each replication, or with one row if it is the same in all of them. A number for
each replication is an array with one column, so that it broadcasts. Tests hold every result equal to the public one.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.estimators.fgls import SMALLEST_SQUARE
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.contrasts.distributions import critical_value
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Variance
from leastwise.variance.leverage.cluster_jackknife import CR3
from leastwise.variance.leverage.variances import CR2, HC2, HC3
from leastwise.variance.liang_zeger import CR0, CR1
from leastwise.variance.robust import HC0, HC1


class Ends(NamedTuple):
    """Of confidence sets. One that is in pieces, or empty, leaves out more than its outer ends say."""

    low: Floats
    high: Floats
    excludes: Callable[[float], Flags | bool] = lambda value: False


class Estimate(NamedTuple):
    value: Floats
    std_error: Floats | float = np.nan
    df: Floats | float = np.nan
    intercept: Floats | float = np.nan  # of the fitted line, where the value is its slope
    own_ends: Callable[[Floats], Ends] | None = None  # from the critical value, where they are not Wald's

    def ends(self, level: float) -> Ends:
        critical = critical_value(np.asarray(self.df, dtype=np.float64), level)
        margin = critical * self.std_error
        return self.own_ends(critical) if self.own_ends else Ends(self.value - margin, self.value + margin)


def dot(a: Floats, b: Floats) -> Floats:
    products: Floats = np.vecdot(a, b)[..., None]
    return products


class LeastSquares:
    """y on the columns, by modified Gram–Schmidt. Inference is about the last column's coefficient.

    The column None is the constant. Rows are multiplied by `scale`, and those where it is 0 are not in the sample.
    """

    def __init__(self, y: Floats, columns: Sequence[Floats | None], scale: Floats | None = None) -> None:
        self.y, self.columns, self.k = y, columns, len(columns)
        self.n: Floats | int = y.shape[-1]
        if scale is not None:
            count = np.count_nonzero(scale, axis=-1, keepdims=True)
            self.n = np.where(count > self.k, count, np.nan)
        self._centres = columns[0] is None and scale is None  # Taking out a plain constant needs no product of columns.
        self.q: list[Floats] = []
        self.root: list[list[Floats]] = []  # the columns of R, down to its diagonal
        for column in columns:
            column = np.ones((1, y.shape[-1])) if column is None else column
            rest, parts = self.project(column if scale is None else column * scale)
            length = np.sqrt(dot(rest, rest))
            self.q.append(rest * (1 / length))
            self.root.append([*parts, length])
        self.residual, self.theta = self.project(y if scale is None else y * scale)

    def project(self, column: Floats) -> tuple[Floats, list[Floats]]:
        """What the regressors leave of a column, and its coordinates in their basis."""
        parts = []
        for index, q in enumerate(self.q):
            parts.append(dot(q, column))
            column = column - parts[-1] * (q[:, :1] if self._centres and not index else q)
        return column, parts

    @cached_property
    def coefficients(self) -> list[Floats]:
        found: dict[int, Floats] = {}
        for i in reversed(range(self.k)):
            found[i] = (self.theta[i] - sum(self.root[j][i] * b for j, b in found.items())) / self.root[i][i]
        return [found[i] + 0 * self.n for i in range(self.k)]

    @cached_property
    def ss_residual(self) -> Floats:
        return dot(self.residual, self.residual)

    @property
    def variance(self) -> Floats:
        return self.ss_residual / (self.n - self.k)

    @property
    def r_squared(self) -> Floats:
        """With the constant as the first column."""
        explained: Floats = np.sum(np.square(np.broadcast_arrays(*self.theta[1:])), axis=0)
        return explained / (explained + self.ss_residual)

    @property
    def linear_weights(self) -> Floats:
        """The estimate is the sum of these times the scaled outcomes."""
        return self.q[-1] / self.root[-1][-1]

    @cached_property
    def _last_squared(self) -> Floats:
        return self.q[-1] ** 2

    @cached_property
    def leverage(self) -> Floats:
        return sum((q**2 for q in self.q[:-1]), self._last_squared)

    @cached_property
    def _inflation(self) -> Floats:
        """1 / (1 − h), or NaN where a row has leverage 1."""
        room = 1 - self.leverage
        room[room <= 1 - FULL_LEVERAGE] = np.nan
        return np.reciprocal(room, out=room)

    @cached_property
    def _squares(self) -> Floats:
        return self.residual**2

    @property
    def cooks_distance(self) -> Floats:
        return self._squares * self.leverage * self._inflation**2 / (self.k * self.variance)

    def estimate(self, meat: Floats, df: Floats | float) -> Estimate:
        return Estimate(self.coefficients[-1], np.sqrt(meat) / abs(self.root[-1][-1]), df, self.coefficients[0])

    @cached_property
    def _hc2_weights(self) -> Floats:
        return self._last_squared * self._inflation

    @cached_property
    def bell_mccaffrey(self) -> Floats:
        """1/df = Σᵢⱼ gᵢ gⱼ (I − H)ᵢⱼ² = Σ gᵢ² (1 − 2hᵢ) + |Q′GQ|² (Bell and McCaffrey 2002)."""
        g = self._hc2_weights
        total = 2 * dot(g, self._last_squared) - dot(g, g)
        for i, q in enumerate(self.q):
            scaled = g * q
            total = total + sum((1 + (j < i)) * dot(scaled, self.q[j]) ** 2 for j in range(i + 1))
        return np.clip(1 / total, 1, self.n - self.k)

    def under(self, variance: Variance = HC2) -> Estimate:
        df = self.n - self.k
        meats: dict[Variance, Callable[[], Floats]] = {
            CLASSICAL: lambda: self.variance,
            HC0: lambda: dot(self._last_squared, self._squares),
            HC1: lambda: dot(self._last_squared, self._squares) * self.n / df,
            HC2: lambda: dot(self._hc2_weights, self._squares),
            HC3: lambda: dot(self._hc2_weights * self._inflation, self._squares),
        }
        return self.estimate(meats[variance](), self.bell_mccaffrey if variance is HC2 else df)

    def corrected(self, scores: Sequence[Floats]) -> list[Floats]:
        """Each row's scores times (I − qq′)⁻¹, as the remedies' default variance has them."""
        along = self._inflation * sum(q * score for q, score in zip(self.q, scores, strict=True))
        return [score + q * along for q, score in zip(self.q, scores, strict=True)]


class Instrumented(LeastSquares):
    """One regressor with one instrument. The fitted regressor has the instrument's basis, with another R."""

    def __init__(self, y: Floats, x: Floats, z: Floats) -> None:
        super().__init__(y, (None, z))
        self.unexplained, self.root[-1] = self.project(x)
        self.residual = self.residual - self.coefficients[-1] * self.unexplained

    def _accepted(self, critical: Floats) -> Ends:
        """The t test of the instrument for y − βx accepts where ad² + 2bd ≤ c, for the gap d from the estimate."""
        g, slope, v = self._hc2_weights * critical**2, self.coefficients[-1], self.unexplained
        a, b, c = self.root[-1][-1] ** 2 - dot(g, v * v), dot(g, v * self.residual), dot(g, self._squares)
        low, high = (slope + (side * np.sqrt(b * b + a * c) - b) / a for side in (-1, 1))
        # With a < 0 the roots change places, and the set is all that is not between them.
        return Ends(np.where(a < 0, -np.inf, low), np.where(a < 0, np.inf, high), lambda at: (high < at) & (at < low))

    def anderson_rubin(self) -> Estimate:
        return self.under()._replace(own_ends=self._accepted)


class Clustered:
    """Cluster-robust variances of a fit whose clusters are the runs of rows that begin at `starts`."""

    def __init__(self, fit: LeastSquares, starts: Integers) -> None:
        self.fit, self.starts = fit, starts
        self.scores = np.stack([self._sums(q * fit.residual) for q in fit.q], axis=-1)

    def _sums(self, column: Floats) -> Floats:
        return np.add.reduceat(column, self.starts, axis=-1)

    @cached_property
    def _spectra(self) -> tuple[Floats, Floats]:
        """Of each cluster's Q_g′Q_g. An eigenvalue of 1 becomes NaN, since the residuals are blind there."""
        q, hat = self.fit.q, np.empty((*self.scores.shape, self.fit.k))
        for i, j in combinations_with_replacement(range(len(q)), 2):
            hat[..., i, j] = hat[..., j, i] = self._sums(q[i] * q[j])
        values, vectors = np.linalg.eigh(hat)
        return np.where(values < FULL_LEVERAGE, values, np.nan), vectors

    def under(self, variance: Variance) -> Estimate:
        fit, count = self.fit, len(self.starts)
        if variance in (CR0, CR1):
            factor = count / (count - 1) * (fit.n - 1) / (fit.n - fit.k) if variance is CR1 else 1.0
            return fit.estimate(factor * dot(self.scores[..., -1], self.scores[..., -1]), count - 1)
        values, vectors = self._spectra
        adjusted = vectors[..., -1, :] * (1 - values) ** (-0.5 if variance is CR2 else -1.0)
        scores = np.einsum("rgs,rgks,rgk->rg", adjusted, vectors, self.scores)
        if variance is CR3:
            return fit.estimate(dot(scores, scores) * (count - 1) / count, count - 1)
        # Pustejovsky and Tipton (2018), for one contrast: each cluster with itself, and then all other pairs.
        own, r = np.vecdot(vectors[..., -1, :] ** 2, values), np.einsum("rgks,rgs->rgk", vectors, adjusted * values)
        squares, moments = np.vecdot(r, r), (r.swapaxes(1, 2) @ r).reshape(len(r), -1)
        total = dot(own, own) + dot(moments, moments) - dot(squares, squares)
        return fit.estimate(dot(scores, scores), np.clip(1 / total, 1, count))


def fgls(first: LeastSquares) -> Estimate:
    """The weighted fit that follows an unweighted one."""
    logs = np.log(np.maximum(first.residual**2 / first.variance, SMALLEST_SQUARE))
    fit = LeastSquares(first.y, first.columns, np.exp((first.project(logs)[0] - logs) / 2))
    found = fit.under(HC3)
    return found._replace(std_error=found.std_error * np.sqrt((fit.n - 1) / found.df), df=fit.bell_mccaffrey)


def eiv(fit: LeastSquares, reliability: float) -> Estimate:
    """One noisy regressor. Unlike the public fit, it answers even where R² is above the reliability."""
    (constant, q), ((root,), (across, spread)), theta = fit.q, fit.root, fit.theta[1] / reliability
    change = (theta - fit.theta[1]) * q
    scores = fit.corrected([constant * (fit.residual - change), q * fit.residual])[1] / (reliability * spread)
    slope = theta / spread
    return Estimate(slope, np.sqrt(dot(scores, scores)), fit.bell_mccaffrey, (fit.theta[0] - across * slope) / root)
