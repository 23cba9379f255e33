"""Degrees of freedom that differ from one contrast to the next, and what the shrunk F takes from the regressors.

A variance that has such degrees of freedom supplies an object with the methods of `Degrees`. The shrunk F itself is in
model/contrasts/shrunk.py, and docs/methods.md has its formulas.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import stdtrit

from leastwise.arrays import Flags, Floats
from leastwise.variance.directions import symmetric_power, whitened

_UNDAMPED = 1.5  # the value of 1 / (1 − leverage) up to which the shrunk F takes estimates as they are


class DegreesOfFreedom(NamedTuple):
    """The degrees of freedom of some contrasts, with one entry for each, or of one joint test."""

    df: Floats
    bounded: Flags  # where df is only a lower bound


class JointSums(NamedTuple):
    """The sums over groups of rows that the shrunk F of q orthonormal contrasts C needs. The matrices are q × q.

    Group g has the loadings Z_g = Q_g C. With M the covariance of the residuals under the working model, Z̃_g is Z_g
    times the inverse root of M_gg, and K_g = Z̃_g′M_gg Z̃_g is the part of Z_g′Z_g that the residuals see.
    """

    noise: Floats  # Ψ = Σ (K_g² + K_g tr K_g), the noise in the variance estimate by direction
    inflation: Floats  # J = Σ Z̃_g′Z̃_g, which is 1 / (1 − leverage) by direction
    seen: Floats  # R = Σ K_g
    least: float  # a lower bound on the sum over pairs of groups, Σ_gh ‖Z̃_g′M_gh Z̃_h‖²
    most: float  # an upper bound on the same

    def exactly(self, pairs: float) -> "JointSums":
        """Return the same with the sum over all pairs of groups known."""
        return self._replace(least=pairs, most=pairs)

    def with_pooled(self, df: float) -> "JointSums":
        """Add the part that is not seen, whose variance is a pooled one on these degrees of freedom.

        Its sums are those of a Wishart matrix, less those that the seen part has already.
        """
        seen = self.seen
        q = len(seen)
        noise = ((q + 1) * np.eye(q) - seen @ seen - seen.trace() * seen) / df
        pairs = float(q - np.square(seen).sum()) / df
        return self._replace(noise=self.noise + noise, least=self.least + pairs, most=self.most + pairs)


class Degrees(Protocol):
    """What finds the degrees of freedom of any contrasts under one fit's variance. It may pass over the rows."""

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return Bell and McCaffrey's degrees of freedom for each column, which must have length 1."""

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return Hotelling's η for testing orthonormal columns together."""

    @property
    def working(self) -> Floats | None:
        """The variance of θ that the estimate has on average under the working model, or None if that is I."""

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, for columns that are orthonormal under `working`."""


class Shrinkage(NamedTuple):
    """All that the shrunk F of some q contrasts takes from the regressors. Ψ and J are those of `JointSums`."""

    restating: Floats  # q × q, which makes them orthonormal under the working model
    damping: Floats  # q × q, which then shortens their estimates along directions of high leverage
    largest_leverage: float  # the largest eigenvalue of J
    largest_noise: float  # that of Ψ
    total_noise: float  # tr Ψ
    trace_df: float  # ν, the degrees of freedom of the trace of their estimated variance
    is_approximate: bool  # whether ν comes from a bound that is not tight


def shrinkage_of(degrees: Degrees, contrasts: Floats) -> Shrinkage:
    """Return what the shrunk F of orthonormal contrasts takes from the regressors."""
    q = contrasts.shape[1]
    working = degrees.working
    restating = np.eye(q) if working is None else symmetric_power(contrasts.T @ working @ contrasts, -0.5)
    sums = degrees.joint_sums(whitened(contrasts, working, jointly=True))
    # Residuals understate the noise where leverage is high, so the estimates count for less there.
    leverages, axes = np.linalg.eigh(sums.inflation)
    damping = axes * np.sqrt(_UNDAMPED / np.maximum(leverages, _UNDAMPED)) @ axes.T
    return Shrinkage(
        restating=restating,
        damping=damping,
        largest_leverage=float(leverages[-1]),
        largest_noise=float(np.linalg.eigvalsh(sums.noise)[-1]),
        total_noise=float(sums.noise.trace()),
        trace_df=q * q / float(sums.most) if sums.most > 0 else np.nan,
        is_approximate=bool(sums.most > 0) and not is_tight(sums.least, sums.most, q),
    )


def is_tight(least: float, most: float, q: int) -> bool:
    """Say whether two bounds on the shrunk F's sum over pairs put its critical value within 0.1%."""
    low_df = np.array([q * q / most])
    high_df = np.array([q * q / least if least > 0 else np.inf])
    return bool(close_enough(low_df, high_df, math.isqrt(q) + 1)[0])


def close_enough(low: Floats, high: Floats, restrictions: int = 1, share: float = 1e-3) -> Flags:
    """Say whether the 97.5% critical value moves by at most this share between two bounds on the degrees of freedom.

    A joint test's statistic is scaled by 1 − (q − 1)/η, which makes it q times as sensitive. Quantiles of t are slow,
    so two cheap screens come first. Both use that the critical value is about 1 + 1.21 / df times the normal's.
    """
    # So many degrees of freedom are that near to the normal's, whatever the upper bound.
    is_close: Flags = low >= 1.212 / share * restrictions
    # The critical value is convex in 1 / df, and below 1 + 6 / df times the normal's. That rules out most of the rest.
    may_be_close = restrictions * 1.21 * (1 / low - 1 / high) <= share * (1 + 6 / high)
    undecided = ~is_close & may_be_close
    ratio = stdtrit(low[undecided], 0.975) / stdtrit(high[undecided], 0.975)
    is_close[undecided] = restrictions * (ratio - 1) <= share
    return is_close
