"""HAR on dense n × n matrices: the specification of leastwise.variance.series. Nothing here imports leastwise.

The rows are in time order, and have been multiplied by the roots of any weights. The steps are numbered as in
docs/methods.md. The cosines are those of Lazarus, Lewis, Stock and Watson (2018), and the rest is ours.
"""

import numpy as np
from scipy import linalg

LAGS = (1, 2, 3, 4, 12)
FEWEST_COSINES = 4
MOST_COSINES = 64


def lagged_products(values):
    """Return Σ v_t′v_(t−l) at each lag l."""
    return {lag: (values[lag:] * values[:-lag]).sum() for lag in LAGS}


def weight(r, count, boost=1):
    """Return w, which rises from 0 to 1 as the first four autocorrelations are more clearly positive."""
    return np.clip(boost * np.sqrt(count) * (r[1] + r[2] + r[3] + r[4]) / 3, 0, 1)


def seasonal(r, count):
    """Return g, the persistence that lag 4 or lag 12 implies beyond two standard errors."""
    return max(max(r[lag] - 2 / np.sqrt(count), 0) ** (1 / lag) for lag in (4, 12))


def persistence(q, e):
    """Return the working model's ρ and the number of cosines B, from an orthonormal basis Q and the residuals."""
    n, k = q.shape

    # Step 1: ρ, from the residuals' autocorrelations with their bias corrected.
    r = lagged_products(e / np.linalg.norm(e))
    s = lagged_products(q)

    def implied_rho(lag):
        bias = (s[lag] * (1 + r[lag]) + 3 * lag * r[lag]) / (n - k)
        return max(r[lag] + bias, 0) ** (1 / lag)

    centred = {lag: r[lag] + s[lag] / (n - k) for lag in LAGS}
    w = weight(centred, n, boost=np.clip(100 / n, 1, 2))
    rho = max(implied_rho(1), w * implied_rho(4), seasonal(centred, n))
    rho = min(rho, 1 - 1 / n)

    # Step 2: the persistence u to guard against, which takes in that of the scores.
    scores = q * e[:, None]
    r_scores = lagged_products(scores / np.linalg.norm(scores))
    u = max(rho, 0.7 * w, 0.7 * weight(r_scores, n * k), seasonal(r_scores, n * k), 0.1)

    # Step 3: the number of cosines. A whole number must not be rounded down.
    count = 0.4 * (n * (1 - u) / 0.3) ** (2 / 3) * (0.7 / min(u, 0.7)) ** (1 / 3)
    count = int(np.clip(count + 1e-9, FEWEST_COSINES, MOST_COSINES))
    return rho, min(count, n - k)


def cosines(n, count):
    """Return √(2 / B) cos(πj (t − ½) / n) for j = 1 … B and t = 1 … n, as (j, t). This is step 4."""
    j = np.arange(1, count + 1)
    t = np.arange(1, n + 1)
    return np.sqrt(2 / count) * np.cos(np.pi * np.outer(j, t - 0.5) / n)


def inverse_root(matrix):
    """Return the symmetric inverse square root of a positive definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors / np.sqrt(values) @ vectors.T


class HarDefinition:
    """The least squares fit of y on X under HAR. Contrasts `c` have a row for each coefficient, and q columns."""

    def __init__(self, x, y):
        n = len(y)
        q = np.linalg.qr(x).Q
        residual_maker = np.eye(n) - q @ q.T
        self.estimator = np.linalg.pinv(x)
        self.coefficients = self.estimator @ y
        self.residuals = residual_maker @ y
        self.rho, self.count = persistence(q, self.residuals)
        self.cosines = cosines(n, self.count)
        # Under the working model the errors have the covariance Σ_ts = ρ^|t − s|, and so the residuals have MΣM.
        self.error_covariance = linalg.toeplitz(self.rho ** np.arange(n))
        self.residual_covariance = residual_maker @ self.error_covariance @ residual_maker

    def _score_weights(self, c):
        """Return the A_j for which the contrasts' score on cosine j is s_j = A_j′e, as (j, t, contrast)."""
        return self.cosines[:, :, None] * (self.estimator.T @ c)

    def _score_covariances(self, c):
        """Return K_ij = Cov(s_i, s_j) = A_i′ MΣM A_j under the working model, as (i, j, contrast, contrast)."""
        a = self._score_weights(c)
        return np.einsum("isa,st,jtb->ijab", a, self.residual_covariance, a, optimize=True)

    def _mean(self, c):
        """Return the mean of Σ s_j s_j′ under the working model, which is Σ K_jj."""
        return np.einsum("jjab->ab", self._score_covariances(c))

    def variance(self, c):
        """Return the variance of c′β: Σ s_j s_j′, rescaled so that under the working model its mean is the truth."""
        loadings = self.estimator.T @ c
        truth = loadings.T @ self.error_covariance @ loadings
        # Among contrasts whose true variance is I, the rescaling is by the inverse root of that mean.
        whitening = inverse_root(truth)
        whitened = c @ whitening
        scores = self.residuals @ self._score_weights(whitened)
        calibrated = scores @ inverse_root(self._mean(whitened)) @ np.linalg.inv(whitening)
        return calibrated.T @ calibrated

    def eta(self, c):
        """Return the degrees of freedom of the Wishart matrix that has the same mean and total variance.

        That is Hotelling's η (Pustejovsky and Tipton 2018), and for one contrast Satterthwaite's (Σ K_jj)² / Σ K_ij².
        """
        q = c.shape[1]
        k = self._score_covariances(c @ inverse_root(self._mean(c)))
        traces = np.einsum("ijaa->ij", k)
        return q * (q + 1) / ((k * k.mT).sum() + np.square(traces).sum())

    def hotelling(self, c):
        """Return the F statistic for c′β = 0, and its denominator's degrees of freedom."""
        q = c.shape[1]
        estimates = c.T @ self.coefficients
        wald = estimates @ np.linalg.solve(self.variance(c), estimates)
        eta = self.eta(c)
        df = eta - q + 1
        return wald * df / (eta * q), df
