"""HAR's intervals on one fixed design, for many outcomes at once.

Its number of cosines and its calibration follow each sample's persistence ρ, so it is no fixed sum of squares. The
calibration is worked out on a grid of ρ, and interpolated.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.fft import dct

from leastwise.arrays import Floats, Integers
from leastwise.simulation.own_design.fixed import FixedDesign
from leastwise.simulation.own_design.forms import Residuals
from leastwise.variance.covariance import Contrasts, Covariance, attach_degrees
from leastwise.variance.series import har
from leastwise.variance.series.cosine_sums import moments_of
from leastwise.variance.series.cosines import Cosines

_GRID_STEP = 0.05  # in log(1 − ρ), between the points at which HAR is calibrated


def _lagged_products(columns: Floats) -> Floats:
    """Return each column's products with itself at lag 0 and at HAR's lags, as (lags, columns)."""
    return har.lagged_products(np.pad(columns.T, ((0, 0), (har.LAGS[-1], 0))))


class HarWidths:
    """The form that gives HAR's squared half-widths.

    `actual` is HAR on the fit's own residuals, and `squared_widths_of` gives each term's squared half-width under any
    covariance.
    """

    def __init__(
        self,
        design: FixedDesign,
        asked: Contrasts,
        weights: Floats,
        actual: Covariance,
        squared_widths_of: Callable[[Covariance], Floats],
    ) -> None:
        self.design = design
        self.asked = asked
        self.weights = weights
        self.actual = actual
        self.squared_widths_of = squared_widths_of
        self._design_products = _lagged_products(design.q).sum(axis=1)
        self._log_factor = cache(self._calibrate)

    def __call__(self, residuals: Residuals) -> Floats:
        """Return the squared half-widths, as (terms, samples)."""
        e = residuals.values
        rho, cosines = har.persistence_rule(
            _lagged_products(e),
            self._score_products(e),
            self._design_products,
            self.design.n,
            self.design.estimation.scores.df_residual,
        )
        # The transform's first entry is of the constant, and it has a factor of 2.
        used = slice(1, cosines.max() + 1)
        scores = np.array([dct(term_weights * e.T)[:, used] / 2 for term_weights in self.weights[residuals.terms]])
        running_sums = (scores**2).cumsum(axis=2)  # (terms, samples, cosines)
        sums = running_sums[:, np.arange(len(rho)), cosines - 1]
        return sums * self._factors(rho, cosines)[residuals.terms]

    def _score_products(self, e: Floats) -> Floats:
        """Return Σ q_t′q_(t−l) e_t e_(t−l) at lag 0 and at HAR's lags, as (lags, samples)."""
        q = self.design.q
        products = []
        for lag in (0, *har.LAGS):
            now = slice(lag, None)
            earlier = slice(max(len(e) - lag, 0))
            products.append(np.vecdot(q[now], q[earlier]) @ (e[now] * e[earlier]))
        return np.array(products)

    def _factors(self, rho: Floats, cosines: Integers) -> Floats:
        """Return what turns a sum of squared cosine scores into a squared half-width, as (terms, samples)."""
        fraction, point_below = np.modf(-np.log1p(-rho) / _GRID_STEP)
        cells, cell_of_sample = np.unique([cosines, point_below.astype(int)], axis=1, return_inverse=True)
        pairs = cells.T.tolist()
        below = np.transpose([self._log_factor(count, point) for count, point in pairs])[:, cell_of_sample.ravel()]
        above = np.transpose([self._log_factor(count, point + 1) for count, point in pairs])[:, cell_of_sample.ravel()]
        return np.exp(below + fraction * (above - below))

    def _calibrate(self, cosines: int, point: int) -> Floats:
        """Return the logarithm of each term's factor, for so many cosines at one point of the grid."""
        n, k = self.design.q.shape
        rho = -np.expm1(-_GRID_STEP * point)
        moments = moments_of(Cosines(n, k, k, cosines, rho), np.vstack([self.design.q.T, self.design.residual]))
        # The covariance that HAR would give if each term's sum of squared scores were 1.
        unit = replace(self.actual, matrix=2 / cosines * np.eye(k), calibration=(moments.working, moments.expected))
        with np.errstate(all="ignore"):  # for terms that are not estimable
            if self.actual.answers:
                unit = attach_degrees(moments, self.asked, unit)
            return np.log(self.squared_widths_of(unit))
