"""t tests and confidence intervals of single contrasts.

Where a standard error grows with σ, whose estimate moves with the contrast's, the interval is not symmetric. If the
truth were d above the estimate, the variance would be se² − 2 d skew + d² rate². Here `rate` is the relative standard
error of 1 / σ², and `skew` the estimate's covariance with that relative error. The statistic is then the integral over
d of 1 over that variance's root, which is an inverse hyperbolic sine.
"""

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats
from leastwise.model.contrasts.distributions import critical_value, p_values
from leastwise.model.contrasts.uncertainty import Uncertainty
from leastwise.model.results import Contrast
from leastwise.variance.covariance import Covariance

_LARGEST_ANGLE = 300.0  # that keeps the hyperbolic functions from overflowing


def t_tests(
    covariance: Covariance,
    names: Sequence[str],
    values: Floats,
    uncertainty: Uncertainty,
    level: float,
    alternative: str,
) -> list[Contrast]:
    """Return the test that each of these estimates is 0, with its two-sided interval."""
    statistics = _statistics(covariance, values, uncertainty)
    p_value = p_values(statistics, uncertainty.df, alternative)
    lows, highs = interval_ends(covariance, values, uncertainty, level)
    table = np.array([values, uncertainty.std_error, uncertainty.df, statistics, p_value, lows, highs])
    return [
        Contrast(name, estimate, std_error, df, statistic, p, low, high, level, covariance.name, alternative)
        for name, (estimate, std_error, df, statistic, p, low, high) in zip(names, table.T.tolist(), strict=True)
    ]


def _statistics(covariance: Covariance, values: Floats, uncertainty: Uncertainty) -> Floats:
    """Return the value of t at which an end of each interval meets 0."""
    errors = uncertainty.std_error
    skew = uncertainty.skew
    if skew is None or covariance.skew is None:
        with np.errstate(over="ignore"):
            return values / np.where(errors > 0, errors, np.nan)
    rate = np.sqrt(covariance.skew[-1])
    root_determinant = np.sqrt((errors * rate) ** 2 - skew**2)
    at_zero = np.arcsinh((skew + values * rate**2) / root_determinant)
    at_estimate = np.arcsinh(skew / root_determinant)
    return (at_zero - at_estimate) / rate


def interval_ends(
    covariance: Covariance, values: Floats, uncertainty: Uncertainty, level: float
) -> tuple[Floats, Floats]:
    """Return the lower and the upper ends of the intervals about these estimates."""
    critical = critical_value(uncertainty.df, level)
    errors = uncertainty.std_error
    if uncertainty.skew is None or covariance.skew is None:
        margin = np.where(errors == 0, 0.0, critical * errors)
        return values - margin, values + margin
    return skewed_ends(values, critical, errors, uncertainty.skew, np.sqrt(covariance.skew[-1]))


def skewed_ends(values: Floats, critical: Floats, errors: Floats, skew: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """Return the lower and the upper ends of intervals whose standard errors grow with σ."""
    angle = np.minimum(critical * rate, _LARGEST_ANGLE)
    middle = values - skew / rate**2 * (np.cosh(angle) - 1)
    margin = errors / rate * np.sinh(angle)
    return middle - margin, middle + margin
