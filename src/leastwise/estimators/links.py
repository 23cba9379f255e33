"""Links, which say how the mean of the outcome follows from the linear predictor (McCullagh and Nelder 1989)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats


@dataclass(frozen=True)
class Link:
    """The mean μ as a function of the linear predictor η. Each function takes and returns an array."""

    name: str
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


IDENTITY = Link("identity", np.asarray, np.ones_like, np.zeros_like)
LOG = Link("log", np.exp, np.exp, np.exp)
