"""The sums over groups of rows that the shrunk F takes from the regressors.

For q orthonormal contrasts C, group g has the loadings Z_g = Q_g C. With M the covariance of the residuals under the
working model, Z̃_g is Z_g times the inverse root of M_gg, and K_g = Z̃_g′M_gg Z̃_g is the part of Z_g′Z_g that is seen.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats


class JointSums(NamedTuple):
    """Sums over the groups. The matrices are q × q."""

    noise: Floats  # Ψ = Σ (K_g² + K_g tr K_g), the noise in the variance estimate by direction
    leverage: Floats  # J = Σ Z̃_g′Z̃_g, which is 1 / (1 − leverage) by direction
    seen: Floats  # R = Σ K_g
    least: float  # a lower bound on Σ_gh ‖Z̃_g′M_gh Z̃_h‖²
    most: float  # an upper bound on the same

    def exactly(self, pairs: float) -> "JointSums":
        """Return the same with the sum over all pairs of groups known."""
        return self._replace(least=pairs, most=pairs)

    def with_pooled(self, df: float) -> "JointSums":
        """Add the part that is not seen, whose variance is a pooled one on these degrees of freedom.

        Its sums are those of a Wishart matrix, less those that the seen part has already.
        """
        seen = self.seen
        q = len(seen)
        noise = ((q + 1) * np.eye(q) - seen @ seen - seen.trace() * seen) / df
        pairs = float(q - np.square(seen).sum()) / df
        return self._replace(noise=self.noise + noise, least=self.least + pairs, most=self.most + pairs)
