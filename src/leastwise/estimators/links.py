"""Links, which say how the mean of the outcome follows from the linear predictor (McCullagh and Nelder 1989)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from leastwise.arrays import Floats


@dataclass(frozen=True)
class Link:
    """The mean μ as a function of the linear predictor η. Each function takes and returns an array."""

    name: str
    scale: str  # what η is, in words that the outcome's name can follow
    function: Callable[[Floats], Floats]  # η, from μ
    inverse: Callable[[Floats], Floats]  # μ
    slope: Callable[[Floats], Floats]  # dμ / dη
    curvature: Callable[[Floats], Floats]  # d²μ / dη²

    @property
    def is_identity(self) -> bool:
        """Whether μ is η itself. This goes by the name, since a worker holds a copy of the link."""
        return self.name == "identity"

    def slope_given(self, eta: Floats, mean: Floats) -> Floats:
        """Return dμ / dη where μ is known already, which spares the log link a second exponential."""
        return mean if self.slope is self.inverse else self.slope(eta)


def _logistic_slope(eta: Floats) -> Floats:
    return expit(eta) * expit(-eta)


def _logistic_curvature(eta: Floats) -> Floats:
    return -np.tanh(eta / 2) * _logistic_slope(eta)


def _normal_density(eta: Floats) -> Floats:
    return np.exp(-0.5 * np.square(eta)) / np.sqrt(2 * np.pi)


def _normal_curvature(eta: Floats) -> Floats:
    return -eta * _normal_density(eta)


IDENTITY = Link("identity", "mean", np.asarray, np.asarray, np.ones_like, np.zeros_like)
LOG = Link("log", "log mean", np.log, np.exp, np.exp, np.exp)
LOGIT = Link("logit", "log odds", logit, expit, _logistic_slope, _logistic_curvature)
PROBIT = Link("probit", "probit index", ndtri, ndtr, _normal_density, _normal_curvature)
