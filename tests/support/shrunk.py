"""The shrunk F on dense n × n matrices, step by step as docs/methods.md has it. Nothing here imports leastwise."""

import numpy as np
from calibrated import power
from scipy import optimize, stats


def decided(d, variance, noise, leverage, trace_df):
    """The statistic, its denominator's degrees of freedom and its p-value, from d, D, Ψ, J and ν."""
    q = len(d)
    j, axes = np.linalg.eigh(leverage)
    d = axes @ (np.sqrt(np.minimum(1, 1.5 / j)) * (axes.T @ d))
    rank = np.linalg.matrix_rank(variance, tol=1e-12 * variance.trace(), hermitian=True)
    m = 1 / (1 / rank + 4 * np.linalg.norm(noise, 2) * (q - 1) / (q * (q + 1)))

    def smoother(ridge):
        return variance @ np.linalg.inv(variance + ridge * np.eye(q))

    ridge = optimize.brentq(
        lambda mu: smoother(mu).trace() - m, 1e-9 * variance.trace(), 1e3 * variance.trace(), xtol=1e-300
    )
    r = np.square(smoother(ridge)).sum() / m
    x = (m - r) * noise.trace() / (q * (q + 1))
    statistic = d @ np.linalg.solve(variance + ridge * np.eye(q), d) / (m * (1 + x))
    df = m / (r * (x + q / trace_df))
    return [statistic, df, stats.f.sf(statistic, q, df)]


def shrunk_test(x, y, tested, labels=None, weights=None, sampling_weights=None, covariance=None, borrowed_df=None):
    """The test that tested @ β = 0. With lone cohorts, `covariance` is those estimates' own, all included."""
    if weights is not None:
        x, y = x * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    w = np.ones(len(y)) if sampling_weights is None else sampling_weights
    estimator = np.linalg.pinv(x * np.sqrt(w)[:, None]) * np.sqrt(w)
    residual_maker = np.eye(len(y)) - x @ estimator
    m = residual_maker @ residual_maker.T
    labels = np.arange(len(y)) if labels is None else np.asarray(labels)
    same = labels[:, None] == labels
    loadings = (tested @ estimator).T
    adjusted = power(m * same, -0.5) @ loadings
    # Contrasts are restated so that the variance estimate has the mean I, counting any part that is borrowed.
    mean = loadings.T @ loadings if borrowed_df else adjusted.T @ (m * same) @ adjusted
    restating = power(mean, -0.5)
    adjusted = adjusted @ restating
    by_group = np.array([adjusted * (labels == label)[:, None] for label in np.unique(labels)])
    pairs = np.einsum("gis,ij,hjt->ghst", by_group, m, by_group, optimize=True)
    own = np.einsum("ggst->gst", pairs)
    noise = sum(k @ k + k.trace() * k for k in own)
    total, q = np.square(pairs).sum(), len(tested)
    scores = by_group.mT @ (residual_maker @ y)
    variance = scores.T @ scores
    if borrowed_df:
        seen = own.sum(axis=0)
        noise = noise + ((q + 1) * np.eye(q) - seen @ seen - seen.trace() * seen) / borrowed_df
        total += (q - np.square(seen).sum()) / borrowed_df
        variance = restating @ covariance @ restating
    return decided(restating @ loadings.T @ y, variance, noise, adjusted.T @ adjusted, q * q / total)


def shrunk_series_test(har, c):
    """The test that c′β = 0 under a dense HAR variance, whose cosines stand for clusters."""
    fit, q = har.fit, c.shape[1]
    a = fit.q @ fit.to_q @ c
    restating = power(a.T @ har.working @ a / np.square(a).sum(), -0.5) / np.linalg.norm(a)
    loadings = har.sums[:, :, None] * (a @ restating)
    k = np.einsum("gis,ij,hjt->ghst", loadings, har.residual_covariance, loadings, optimize=True)
    mean = np.einsum("ggst->st", k)
    root = power(mean, -0.5)
    k = root @ k @ root
    eta = q * (q + 1) / (np.einsum("ghst,ghts->", k, k) + np.square(np.einsum("ghss->gh", k)).sum())
    scores = (loadings.mT @ fit.e) @ root
    noise = (q + 1) / eta * np.eye(q)
    result = decided(restating @ c.T @ fit.b, scores.T @ scores, noise, np.linalg.inv(mean), q * q / np.square(k).sum())
    return dict(zip(("statistic", "df_den", "p_value"), result, strict=True))
