"""The statistics of a test that holds however weak the instruments are, and their p-value.

With one instrument for each regressor the test is that of Anderson and Rubin (1949). With more it is Moreira's (2003)
conditional likelihood ratio, in the robust and subvector forms of Kleibergen (2005, 2021). docs/methods.md has the
steps, under "Weak instruments" and the numbers used here.

    Θ   the slopes on m instruments of 1 + p *outcomes*: the 2SLS residual, then each endogenous regressor
    b   the outcomes' weights in the residual under a hypothesis, so that the moments g = Θb have mean 0 if it is true
    D   the columns of Θ, made independent of g

Many hypotheses are tested at once, and they are the first axis of every array but Θ and its variance.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr

from leastwise.arrays import Floats, Integers

_NODES = 128  # of Gauss–Legendre quadrature
_MOST_DF = 1e12  # that stands in for infinitely many
_LARGEST_RANK = 1e12  # the same for the rank statistic
_TINY = 1e-300  # that stands in for 0 in a denominator


class ConditionalStatistics(NamedTuple):
    """The parts of the test, for each of some hypotheses. The second and third are unused if m = p."""

    score: Floats  # K
    overidentification: Floats  # J
    rank: Floats  # rk
    projected: Floats  # what was taken off K, as the part that better values of the other coefficients would remove
    step: Floats  # Gauss and Newton's change in b towards those values


def conditional_statistics(
    slopes: Floats, variance: Floats, which: int, b: Floats, may_be_negative: bool
) -> ConditionalStatistics:
    """Return K, J and rk for hypotheses about the endogenous regressor `which`, by steps 2, 3 and 5.

    `slopes` is Θ, `variance` is that of its columns laid end to end, and `b` is (hypothesis, outcome). If the variance
    `may_be_negative`, K is NaN wherever that of g is not positive.
    """
    m, outcomes = slopes.shape
    count = len(b)
    blocks = variance.reshape(outcomes, m, outcomes, m).swapaxes(1, 2)  # Cov(Θ_a, Θ_b), as (a, b, m, m)

    # Step 2: D, and the cross-products of g and D in the metric of g's variance.
    g = b @ slopes.T
    covariance_with_g = np.tensordot(b, blocks, (1, 1))  # as (hypothesis, outcome, m, m)
    variance_of_g = np.einsum("na,naij->nij", b, covariance_with_g)
    precision_of_g = np.linalg.inv(_ridged(variance_of_g))
    slopes_on_g = covariance_with_g @ precision_of_g[:, None]
    d = slopes.T - np.vecdot(slopes_on_g, g[:, None, None])
    g_and_d = np.concatenate([g[:, None], d], axis=1)
    gram = g_and_d @ precision_of_g @ g_and_d.mT

    # Step 3: since Db = 0, any p columns of D span the other. Leaving out that of largest weight keeps the digits.
    spanning = np.argsort(np.abs(b), axis=1)[:, :-1]
    _, along_d = _project(gram, 1 + spanning)
    along_others = np.zeros(count)
    step = np.zeros_like(b)
    if outcomes > 2:
        others = 1 + np.delete(np.arange(outcomes - 1), which)
        slopes_on_others, along_others = _project(gram, np.tile(1 + others, (count, 1)))
        step[:, others] = -slopes_on_others
    score = np.maximum(along_d - along_others, 0.0)
    if may_be_negative:
        score = np.where(np.linalg.eigvalsh(variance_of_g)[:, 0] > 0, score, np.nan)
    if m == outcomes - 1:
        return ConditionalStatistics(score, score, score, along_others, step)
    overidentification = np.maximum(gram[:, 0, 0] - along_d, 0.0)

    # Step 5: rk is the least eigenvalue of Ψ⁻¹D′D, and so 1 over the largest of (D′D)⁻¹Ψ. `noise` is mΨ.
    noise = np.tensordot(precision_of_g, blocks, ((1, 2), (2, 3)))
    weighted_covariance = precision_of_g[:, None] @ covariance_with_g
    noise -= slopes_on_g.reshape(count, outcomes, -1) @ weighted_covariance.reshape(count, outcomes, -1).mT
    among_spanning = (np.arange(count)[:, None, None], spanning[:, :, None], spanning[:, None, :])
    ratios = np.linalg.solve(gram[:, 1:, 1:][among_spanning], noise[among_spanning] / m)
    largest = ratios[:, 0, 0] if outcomes == 2 else np.linalg.eigvals(ratios).real.max(axis=1)
    rank = 1 / np.maximum(largest, 1 / _LARGEST_RANK)
    return ConditionalStatistics(score, overidentification, rank, along_others, step)


def _ridged(matrices: Floats) -> Floats:
    """Return the matrices with diagonals raised by about their rounding, since a few rows can leave them singular."""
    return matrices + np.eye(matrices.shape[-1]) * (1e-15 * matrices + 1e-100)


def _project(gram: Floats, columns: Integers) -> tuple[Floats, Floats]:
    """Regress each Gram matrix's first vector on some of the others. Return the slopes and the explained square."""
    hypotheses = np.arange(len(gram))[:, None]
    across = gram[hypotheses, 0, columns]
    among = gram[hypotheses[:, :, None], columns[:, :, None], columns[:, None, :]]
    slopes = np.linalg.solve(_ridged(among), across[:, :, None])[:, :, 0].astype(np.float64)
    return slopes, np.vecdot(across, slopes)


def conditional_p_values(statistics: ConditionalStatistics, spare: int, df: float, near: float | None) -> Floats:
    """Return the p-values of a test with m − p `spare` instruments, whose variance has `df` degrees of freedom.

    Given `near`, a p-value is only sure to be on the right side of that number, which is much quicker.
    """
    df = min(df, _MOST_DF)
    if not spare:  # step 4
        return 2 * stdtr(df, -np.sqrt(statistics.score))

    # Step 6: all three go on the χ² scale, after Bartlett (1938).
    score = (df - spare - 0.5) * np.log1p(statistics.score / (df + statistics.overidentification))
    overidentification = (df - spare / 2) * np.log1p(statistics.overidentification / df)
    rank = (df - (spare + 1) / 2) * np.log1p(statistics.rank / df)

    # Step 7: the likelihood ratio is (excess + root) / 2, which takes another form where those two would cancel.
    excess = score + overidentification - rank
    root = np.sqrt(excess**2 + 4 * score * rank)
    ratio = np.where(excess > 0, (excess + root) / 2, 2 * score * rank / np.maximum(root - excess, _TINY))
    ratio = np.maximum(ratio, _TINY)

    # The p-value lies between two tails of χ², which mostly settle on which side of `near` it is.
    tails = chdtrc(1, ratio)
    undecided = ~np.isnan(ratio) if near is None else (tails < near) & (chdtrc(spare + 1, ratio) >= near)
    tails[undecided] = _conditional_p(ratio[undecided], rank[undecided], spare + 1)
    return tails


def _conditional_p(ratio: Floats, rank: Floats, moments: int) -> Floats:
    """Return P(LR > ratio) given the rank statistic (Andrews, Moreira and Stock 2007, with sin u as their variable)."""
    points, weights = _quadrature()
    u = np.pi / 2 * ((points + 1) / 2) ** 2  # crowded near 0, where a large rank statistic needs them
    weights = weights * (points + 1) * np.cos(u) ** (moments - 2)
    ratio = ratio[:, None]
    rank = rank[:, None]
    tails = chdtrc(moments, ratio * (ratio + rank) / (ratio + rank * np.sin(u) ** 2))
    return tails @ weights / weights.sum()


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """Return Gauss and Legendre's points and weights on −1 to 1."""
    return np.polynomial.legendre.leggauss(_NODES)
