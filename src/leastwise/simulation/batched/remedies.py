"""Feasible GLS, errors in variables and instrumental variables, for a batch of samples."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.fgls import SMALLEST_SQUARE
from leastwise.simulation.batched.estimate import BatchEstimate, ConfidenceSets
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares, dot
from leastwise.variance.leverage.variances import HC3


def fgls(unweighted: LeastSquares) -> BatchEstimate:
    """Return the fit whose weights come from a regression of the log squared residuals on the same regressors."""
    log_squares = np.log(np.maximum(unweighted.residual**2 / unweighted.error_variance, SMALLEST_SQUARE))
    log_weights = unweighted.project(log_squares).residual - log_squares  # minus the fitted values
    weighted = LeastSquares(unweighted.y, unweighted.columns, scale=np.exp(log_weights / 2))
    hc3 = weighted.estimate(HC3)
    # The public default is HC3 times (n − 1) / (n − k), with HC2's degrees of freedom.
    std_error = hc3.std_error * np.sqrt((weighted.n - 1) / hc3.df)
    return hc3._replace(std_error=std_error, df=weighted.bell_mccaffrey_df)


def eiv(fit: LeastSquares, reliability: float) -> BatchEstimate:
    """Return the slope on one noisy regressor, over its reliability. `fit` has a constant and that regressor.

    Unlike the public fit, this answers even where R² is above the reliability.
    """
    q_constant, q_x = fit.q
    (r00,), (r01, r11) = fit.root
    theta = fit.theta[1] / reliability
    change_in_fit = (theta - fit.theta[1]) * q_x
    _, theta_scores = fit.correct_for_leverage([q_constant * (fit.residual - change_in_fit), q_x * fit.residual])
    scores = theta_scores / (reliability * r11)
    slope = theta / r11
    intercept = (fit.theta[0] - r01 * slope) / r00
    return BatchEstimate(slope, np.sqrt(dot(scores, scores)), fit.bell_mccaffrey_df, intercept)


class TwoStageFit(LeastSquares):
    """Two-stage least squares of y on a constant and x, with z as the one instrument.

    The fitted x has the instrument's basis Q, with another R. So this is the fit of y on z, with R's last column and
    the residuals replaced.
    """

    def __init__(self, y: Floats, x: Floats, z: Floats) -> None:
        super().__init__(y, (CONSTANT, z))
        first_stage = self.project(x)
        self.first_stage_residual = first_stage.residual
        self.root[-1] = first_stage.coordinates
        self.residual = self.residual - self.coefficients[-1] * first_stage.residual

    def anderson_rubin(self) -> BatchEstimate:
        """Return the estimate under HC2, with the confidence sets that allow for a weak instrument."""
        return self.estimate()._replace(sets_at=self._accepted_slopes)

    def _accepted_slopes(self, critical: Floats) -> ConfidenceSets:
        """Return the β at which the instrument's t test accepts, in the regression of y − βx on it.

        That is where ad² + 2bd ≤ c, for the gap d between β and the estimate.
        """
        g = self._hc2_weights * critical**2
        v = self.first_stage_residual
        a = self.last_diagonal**2 - dot(g, v * v)
        b = dot(g, v * self.residual)
        c = dot(g, self._squared_residual)
        radical = np.sqrt(b * b + a * c)
        low = self.coefficients[-1] + (-radical - b) / a
        high = self.coefficients[-1] + (radical - b) / a
        # With a < 0 the roots change places, and the set is all that is not between them.
        return ConfidenceSets(
            low=np.where(a < 0, -np.inf, low),
            high=np.where(a < 0, np.inf, high),
            excludes=lambda slope: (high < slope) & (slope < low),
        )
