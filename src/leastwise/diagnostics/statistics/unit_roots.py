"""Engle and Granger's (1987) test of a unit root in what a regression leaves of a series."""

from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block, ones
from leastwise.diagnostics.statistics.residuals import FitResiduals
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.variance.series.time_order import Series, Windows

# A critical value for T periods is a polynomial in 1 / T. These are its coefficients at each level, for a regression
# with a constant among 1 to 12 series (MacKinnon 2010, table 2).
_SURFACES = {
    0.01: (
        (-3.43035, -6.5393, -16.786, -79.433),
        (-3.89644, -10.9519, -33.527, 0.0),
        (-4.29374, -14.4354, -33.195, 47.433),
        (-4.64332, -18.1031, -37.972, 0.0),
        (-4.95756, -21.8883, -45.142, 0.0),
        (-5.24568, -25.6688, -57.737, 88.639),
        (-5.51233, -29.576, -69.398, 164.295),
        (-5.76202, -33.5258, -82.189, 256.289),
        (-5.99742, -37.6572, -87.365, 248.316),
        (-6.22103, -41.7154, -102.68, 389.33),
        (-6.43377, -46.0084, -106.809, 352.752),
        (-6.6379, -50.2095, -124.156, 579.622),
    ),
    0.05: (
        (-2.86154, -2.8903, -4.234, -40.04),
        (-3.33613, -6.1101, -6.823, 0.0),
        (-3.74066, -8.5632, -10.852, 27.982),
        (-4.096, -11.2349, -11.175, 0.0),
        (-4.41519, -14.0405, -12.575, 0.0),
        (-4.70693, -16.9178, -17.492, 60.007),
        (-4.97684, -19.9021, -22.045, 110.761),
        (-5.22924, -23.0023, -24.646, 144.479),
        (-5.46697, -26.2057, -26.627, 176.382),
        (-5.69244, -29.4521, -30.994, 251.016),
        (-5.90714, -32.8336, -30.275, 249.994),
        (-6.11279, -36.2681, -32.505, 314.802),
    ),
}
# A constant or a trend has no noise to test: the regression leaves less than this share of its changes.
_LEAST_NOISE = 1e-9


class UnitRoot(NamedTuple):
    """A test of a unit root, which can be read at the level of 0.01 or 0.05."""

    statistic: float  # Dickey and Fuller's t
    series: int  # in the regression, the outcome included
    periods: int

    def critical_value(self, level: float) -> float:
        """Return MacKinnon's value. Past the end of his table it takes the last row, and so rejects more readily."""
        surfaces = _SURFACES[level]
        coefficients = surfaces[min(self.series, len(surfaces)) - 1]
        return float(np.polynomial.polynomial.polyval(1 / self.periods, coefficients))

    def rejects(self, level: float) -> bool:
        """Say whether a unit root is rejected at this level."""
        return self.statistic < self.critical_value(level)


def _dickey_fuller(residuals: FitResiduals, time: str | None, combination: Floats, lags: int) -> float:
    """Return the t of the lagged level, in a regression of a series' change on that level and on earlier changes.

    The series is [Q e] times the combination, which has k + 1 elements.
    """
    basis = residuals.standardiser.basis

    def columns(block: Block) -> Floats:
        rows = basis.rows(block)
        series = kernels.transform(rows._replace(matrix=rows.matrix @ combination[:, None]))
        return np.vstack([series, ones(block.rows.size)])

    def cross_products(window: Floats) -> Floats:
        series, is_present = window
        size = max(len(series) - lags - 1, 0)
        lagged_level = series[lags : lags + size]
        changes = [np.diff(series)[start : start + size] for start in range(lags + 1)]  # The last is the outcome.
        # The windows that reach back before the first row count for nothing, and the corner counts the others.
        stacked = np.vstack([np.ones(size), lagged_level, *changes]) * is_present[:size]
        return stacked @ stacked.T

    sums = Windows(lags + 1, cross_products, pad_end=False).over(Series.of(residuals.sample, time), columns)
    periods = sums[0, 0]
    gram = sums[1:, 1:]
    inverse = np.linalg.pinv(gram[:-1, :-1], hermitian=True)  # The standard error needs it, as well as the slopes.
    slopes = inverse @ gram[:-1, -1]
    unexplained = gram[-1, -1] - slopes @ gram[:-1, -1]
    df = periods - len(slopes)
    if df <= 0 or unexplained <= _LEAST_NOISE * gram[-1, -1]:
        return np.nan
    return float(slopes[0] / np.sqrt(inverse[0, 0] * unexplained / df))


def _test_unit_root(residuals: FitResiduals, time: str | None, combination: Floats, series: int) -> UnitRoot:
    """Return the test with the lower t, of those with one lagged change and with none.

    A unit root is what would raise the alarm, so it must survive both.
    """
    statistics = [_dickey_fuller(residuals, time, combination, lags) for lags in (0, 1)]
    return UnitRoot(float(np.fmin.reduce(statistics)), series, residuals.estimates.n - 1)


def unit_root_in_residuals(residuals: FitResiduals, time: str | None, regressors: int) -> UnitRoot:
    """Test the residuals. `regressors` counts those that could wander, which dummies cannot."""
    combination = np.append(np.zeros(residuals.estimates.k), 1 / residuals.estimates.sigma)
    return _test_unit_root(residuals, time, combination, regressors + 1)


def unit_root_in_regressor(residuals: FitResiduals, time: str | None, regressors: int, term: str) -> UnitRoot:
    """Test what the other regressors leave of one."""
    estimates = residuals.estimates
    _, contrasts = estimates.coefficients.each()
    directions, _ = normalised(contrasts)
    combination = np.append(directions[:, estimates.terms.index(term)], 0.0)
    return _test_unit_root(residuals, time, combination, max(regressors, 1))
