"""Least squares on a batch of samples, with the classical variance, HC0 to HC3 and the jackknife."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Variance
from leastwise.variance.leverage.variances import HC2, HC3, JACKKNIFE
from leastwise.variance.robust import HC0, HC1

CONSTANT = None  # stands for the column of ones among the regressors


def dot(a: Floats, b: Floats) -> Floats:
    """Return each replication's inner product of two columns, as (reps, 1)."""
    return np.vecdot(a, b)[..., None]


class ColumnOnBasis(NamedTuple):
    """A column, split into its part in the regressors' span and the rest."""

    residual: Floats
    coordinates: list[Floats]  # a number for each q


class LeastSquares:
    """The regression of y on some columns, by modified Gram–Schmidt. Inference is about the last one's coefficient.

    Rows are multiplied by `scale`, the root of their weights. Those where it is 0 are not in the sample.
    """

    def __init__(self, y: Floats, columns: Sequence[Floats | None], scale: Floats | None = None) -> None:
        self.y = y
        self.columns = columns
        self.k = len(columns)
        self.n: Floats | int = y.shape[-1]  # NaN where too few rows are left
        if scale is not None:
            count = np.count_nonzero(scale, axis=-1, keepdims=True)
            self.n = np.where(count > self.k, count, np.nan)
        self._first_q_is_flat = columns[0] is CONSTANT and scale is None
        self.q: list[Floats] = []
        self.root: list[list[Floats]] = []  # the columns of R, down to its diagonal
        for column in columns:
            if column is None:
                column = np.ones((1, y.shape[-1]))
            remainder, coordinates = self.project(column if scale is None else column * scale)
            length = np.sqrt(dot(remainder, remainder))
            self.q.append(remainder * (1 / length))
            self.root.append([*coordinates, length])
        self.residual, self.theta = self.project(y if scale is None else y * scale)

    def project(self, column: Floats) -> ColumnOnBasis:
        """Return what the regressors leave of a column, and its coordinates in their basis."""
        coordinates = []
        for index, q in enumerate(self.q):
            coordinate = dot(q, column)
            coordinates.append(coordinate)
            if index == 0 and self._first_q_is_flat:
                q = q[:, :1]  # Taking out a plain constant needs no product of columns.
            column = column - coordinate * q
        return ColumnOnBasis(column, coordinates)

    @cached_property
    def coefficients(self) -> list[Floats]:
        """The solution of Rβ = θ, by back substitution."""
        solved: dict[int, Floats] = {}
        for i in reversed(range(self.k)):
            from_later = sum(self.root[j][i] * coefficient for j, coefficient in solved.items())
            solved[i] = (self.theta[i] - from_later) / self.root[i][i]
        nan_if_too_few_rows = 0 * self.n
        return [solved[i] + nan_if_too_few_rows for i in range(self.k)]

    @property
    def last_diagonal(self) -> Floats:
        """The last diagonal element of R: the length of what the other regressors leave of the last."""
        return self.root[-1][-1]

    @cached_property
    def ss_residual(self) -> Floats:
        """The sum of squared residuals."""
        return dot(self.residual, self.residual)

    @property
    def error_variance(self) -> Floats:
        """The unbiased estimate of σ²."""
        return self.ss_residual / (self.n - self.k)

    @property
    def r_squared(self) -> Floats:
        """The R² about the mean. The constant must be the first column."""
        explained = np.sum(np.square(np.broadcast_arrays(*self.theta[1:])), axis=0)
        return explained / (explained + self.ss_residual)

    @property
    def linear_weights(self) -> Floats:
        """The column whose inner product with the scaled outcomes is the estimate."""
        return self.q[-1] / self.last_diagonal

    @cached_property
    def _last_q_squared(self) -> Floats:
        return self.q[-1] ** 2

    @cached_property
    def _squared_residual(self) -> Floats:
        return self.residual**2

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix, as a column."""
        return sum((q**2 for q in self.q[:-1]), start=self._last_q_squared)

    @cached_property
    def _inflation(self) -> Floats:
        """1 / (1 − h), or NaN where a row has leverage 1."""
        room = 1 - self.leverage
        room[room <= 1 - FULL_LEVERAGE] = np.nan
        return np.reciprocal(room, out=room)

    @property
    def cooks_distance(self) -> Floats:
        """Each row's e² h / ((1 − h)² k σ²), as a column."""
        return self._squared_residual * self.leverage * self._inflation**2 / (self.k * self.error_variance)

    @cached_property
    def _hc2_weights(self) -> Floats:
        """The g = q² / (1 − h) of the last q, for which HC2's variance of the last θ is Σ g e²."""
        return self._last_q_squared * self._inflation

    @cached_property
    def bell_mccaffrey_df(self) -> Floats:
        """HC2's degrees of freedom (Bell and McCaffrey 2002)."""
        return self._satterthwaite_df(self._hc2_weights)

    def _satterthwaite_df(self, g: Floats) -> Floats:
        """Return the degrees of freedom of the variance Σ g e², whose weights must make it unbiased.

        1 / df = Σᵢⱼ gᵢ gⱼ (I − H)ᵢⱼ² = Σ gᵢ² (1 − 2hᵢ) + |Q′GQ|², where G has g on its diagonal.
        """
        reciprocal = dot(g * g, 1 - 2 * self.leverage)
        for i, q in enumerate(self.q):
            weighted = g * q
            below_diagonal = sum(2 * dot(weighted, earlier) ** 2 for earlier in self.q[:i])
            reciprocal = reciprocal + (below_diagonal + dot(weighted, q) ** 2)
        return np.clip(1 / reciprocal, 1, self.n - self.k)

    def estimate_from(self, theta_variance: Floats, df: Floats | float) -> BatchEstimate:
        """Return the last coefficient, with the standard error that follows from this variance of the last θ."""
        std_error = np.sqrt(theta_variance) / abs(self.last_diagonal)
        return BatchEstimate(self.coefficients[-1], std_error, df, intercept=self.coefficients[0])

    def estimate(self, variance: Variance = HC2) -> BatchEstimate:
        """Return the last coefficient under the classical variance, one of HC0 to HC3, or the jackknife."""
        if variance is JACKKNIFE:  # That is HC3, scaled to be unbiased under equal variances (Hansen 2025).
            g = self._hc2_weights * self._inflation / self._hc2_weights.sum(axis=-1, keepdims=True)
            return self.estimate_from(dot(g, self._squared_residual), self._satterthwaite_df(g))
        df = self.bell_mccaffrey_df if variance is HC2 else self.n - self.k
        return self.estimate_from(self._theta_variance(variance), df)

    def _theta_variance(self, variance: Variance) -> Floats:
        """Return the variance of the last θ, which the robust variances form as a weighted sum of the e²."""
        if variance is CLASSICAL:
            return self.error_variance
        if variance is HC0:
            return dot(self._last_q_squared, self._squared_residual)
        if variance is HC1:
            return dot(self._last_q_squared, self._squared_residual) * self.n / (self.n - self.k)
        if variance is HC2:
            return dot(self._hc2_weights, self._squared_residual)
        assert variance is HC3, f"{variance.name} has no batched form."
        return dot(self._hc2_weights * self._inflation, self._squared_residual)

    def correct_for_leverage(self, scores: Sequence[Floats]) -> list[Floats]:
        """Return each row's scores times (I − qq′)⁻¹, as the remedies' default variance has them.

        The scores are a column for each q, and (I − qq′)⁻¹ = I + qq′ / (1 − h).
        """
        along_q = self._inflation * sum(q * score for q, score in zip(self.q, scores, strict=True))
        return [score + q * along_q for q, score in zip(self.q, scores, strict=True)]
