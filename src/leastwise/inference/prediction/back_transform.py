"""Undoing the logarithm of an outcome.

The exponential of the fit is the outcome's median. Its mean is larger by a factor, which is exp(σ² / 2) if the errors
are normal, and which smearing estimates by the mean of exp(e) (Duan 1983).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.links import LOG, Link
from leastwise.inference.prediction.columns import PredictedColumns
from leastwise.model.model import Model
from leastwise.model.predictive import LOGARITHMS, logarithm_of


def _logarithm(rate: float, mean: Floats) -> Floats:
    return np.log(mean) / rate


def _exponential(rate: float, derivative: int, eta: Floats) -> Floats:
    """Return exp(rate × η), or its first or second derivative."""
    return rate**derivative * np.exp(rate * eta)


@dataclass(frozen=True, eq=False)
class BackTransform:
    """One way back to levels, for a model whose outcome is a logarithm."""

    model: Model
    method: str  # normal, smearing or median

    @property
    def function(self) -> str:
        """The name of the outcome's logarithm, such as log or log10."""
        return logarithm_of(self.model.estimates.design) or "log"

    @property
    def rate(self) -> float:
        """The natural logarithm of its base."""
        return LOGARITHMS[self.function]

    @property
    def link(self) -> Link:
        """The log link in that base. For log1p(y) it leads to 1 + y."""
        if self.rate == 1:
            return LOG
        inverse, slope, curvature = (partial(_exponential, self.rate, derivative) for derivative in range(3))
        return Link(self.function, LOG.scale, partial(_logarithm, self.rate), inverse, slope, curvature)

    def factor(self, noise: Floats | float, df: float) -> tuple[Floats | float, Floats | float]:
        """Return the logarithm, in the outcome's base, of the factor that makes a median a mean, and its variance.

        Only the normal factor uses the noise variance and its degrees of freedom.
        """
        rate = self.rate
        if self.method == "normal":
            return rate * noise / 2, (rate * noise) ** 2 / (2 * df)
        if self.method == "smearing":
            predictive = self.model.predictive
            return np.log(predictive.smearing) / rate, predictive.smearing_variance / rate**2
        return 0.0, 0.0

    def in_levels(self, logs: PredictedColumns) -> PredictedColumns:
        """Return predictions of the logarithm as predictions of the outcome itself."""
        levels = logs.through(self.link)
        if self.function != "log1p":
            return levels
        if levels.low is None or levels.high is None:
            return levels._replace(fit=levels.fit - 1)
        return levels._replace(fit=levels.fit - 1, low=levels.low - 1, high=levels.high - 1)
