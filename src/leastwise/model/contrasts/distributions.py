"""Critical values and p-values of the t and F distributions."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import chdtrc, chdtri, fdtrc, fdtri, stdtr, stdtrit

from leastwise.arrays import Floats
from leastwise.model.results import F_TESTS, Contrast, JointTest

ALTERNATIVES = ("two-sided", "less", "greater")
_MANY = 300  # different critical values, from which they are interpolated
_SMOOTH_DF = 12  # degrees of freedom, below which they never are
_LOG_PRECISION = -37  # about the natural logarithm of a double's rounding error


def critical_value(df: Floats, level: float) -> Floats:
    """Return the two-sided critical value of t for each of these degrees of freedom."""
    tail = (1 - level) / 2
    if np.ndim(df) and df.size > 1 and (df == df.flat[0]).all():
        return np.full(df.shape, -stdtrit(df.flat[0], tail))
    if np.size(df) < _MANY:
        return np.asarray(-stdtrit(df, tail))

    is_small = ~(df >= _SMOOTH_DF)  # or NaN
    critical = _interpolate_critical_values(1 / np.where(is_small, np.inf, df), tail)
    if is_small.any():
        distinct, places = np.unique(df[is_small], return_inverse=True)
        critical[is_small] = -stdtrit(distinct, tail)[places]
    return critical


def _interpolate_critical_values(inverse_df: Floats, tail: float) -> Floats:
    """Return the values of t that leave this upper tail, from a Chebyshev series in 1 / df.

    Their logarithm is so smooth in 1 / df that a short series has every digit, at a twentieth of the cost.
    """
    low = inverse_df.min()
    width = np.ptp(inverse_df) + 1e-9  # never 0
    nodes, to_series = _chebyshev_nodes(int(_LOG_PRECISION / np.log(width)))
    df_at_nodes = 1 / (low + width * (nodes + 1) / 2)
    series = to_series @ np.log(-stdtrit(df_at_nodes, tail))
    return np.exp(chebyshev.chebval((inverse_df - low) * (2 / width) - 1, series))


@cache
def _chebyshev_nodes(degree: int) -> tuple[Floats, Floats]:
    """Return Chebyshev's points, and the map from a function's values there to its series."""
    nodes = chebyshev.chebpts1(degree + 1)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, degree)).astype(np.float64)


def p_values(statistic: Floats, df: Floats, alternative: str = "two-sided") -> Floats:
    """Return the p-values of t statistics."""
    if alternative == "two-sided":
        return 2 * stdtr(df, -np.abs(statistic))
    return stdtr(df, statistic if alternative == "less" else -statistic)


def f_tail(statistic: float, df_num: int, df_den: float) -> float:
    """Return the p-value of an F statistic, whose denominator may have infinite degrees of freedom."""
    if np.isinf(df_den):
        return float(chdtrc(df_num, statistic * df_num))
    return float(fdtrc(df_num, df_den, statistic))


def f_critical_value(df_num: int, df_den: float, level: float) -> float:
    """Return the critical value of F, whose denominator may have infinite degrees of freedom."""
    if np.isinf(df_den):
        return float(chdtri(df_num, 1 - level) / df_num)
    return float(fdtri(df_num, df_den, level))


def with_critical_value(test: Contrast | JointTest, level: float) -> Contrast | JointTest:
    """Return a test with its critical value at this level, which is NaN unless its p-value comes from t or F."""
    critical = np.nan
    if isinstance(test, JointTest):
        if test.method in F_TESTS:
            critical = f_critical_value(test.df_num, test.df_den, level)
    elif test.method in ("t", "delta method"):
        probability = (1 + level) / 2 if test.alternative == "two-sided" else level
        quantile = float(stdtrit(test.df, probability))
        critical = -quantile if test.alternative == "less" else quantile
    return replace(test, level=level, critical_value=critical)
