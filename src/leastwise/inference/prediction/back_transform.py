"""Undoing the logarithm of an outcome."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.model.model import Model
from leastwise.model.predictive import LOGARITHMS, logarithm_of


@dataclass(frozen=True, eq=False)
class BackTransform:
    model: Model
    method: str | None  # normal, smearing or median

    @property
    def function(self) -> str:
        return logarithm_of(self.model.estimates.design) or "log"

    @property
    def rate(self) -> float:
        return LOGARITHMS[self.function]

    def factor(self, noise: Floats | float, df: float) -> tuple[Floats | float, Floats | float]:
        """The logarithm of the factor that makes a median a mean, in the outcome's base, and its variance.

        Only the normal factor uses the noise variance and its degrees of freedom.
        """
        rate = self.rate
        if self.method == "normal":
            return rate * noise / 2, (rate * noise) ** 2 / (2 * df)
        if self.method == "smearing":
            predictive = self.model.predictive
            return np.log(predictive.smearing) / rate, predictive.smearing_variance / rate**2
        return 0.0, 0.0

    def in_levels(self, logs: list[Floats]) -> list[Floats]:
        """Estimates, their standard errors, and any ends of intervals."""
        less = float(self.function == "log1p")
        mean, *ends = (np.exp(self.rate * values) for values in (logs[0], *logs[2:]))
        return [mean - less, mean * self.rate * logs[1], *(end - less for end in ends)]
