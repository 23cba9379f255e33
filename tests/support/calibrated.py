"""The default intervals by their definitions, on n × n matrices. Nothing here imports leastwise.

A contrast `c` has one row for each coefficient and one column for each restriction.
"""

from dataclasses import dataclass
from functools import cached_property

import har_definition
import numpy as np
from scipy import linalg, optimize, special

NEAR_ONE = 1e-10  # leverage within this of 1 counts as 1
SMALL_SHARE = 0.05
STORED_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.975, 0.99, 0.995, 0.999)
_NODES = special.roots_legendre(128)


def power(matrix, exponent):
    """Of a symmetric matrix whose eigenvalues are of order 1, leaving out its null space."""
    values, vectors = np.linalg.eigh(matrix)
    keep = values > NEAR_ONE
    return vectors[:, keep] * values[keep] ** exponent @ vectors[:, keep].T


def indicators(labels):
    return 1.0 * (np.unique(labels)[:, None] == np.asarray(labels))


def t_summary(estimate, variance, df, level=0.95):
    se = np.sqrt(variance)
    half, p = special.stdtrit(df, (1 + level) / 2) * se, 2 * special.stdtr(df, -abs(estimate / se))
    found = {"estimate": estimate, "std_error": se, "df": df, "statistic": estimate / se, "p_value": p}
    return found | {"conf_low": estimate - half, "conf_high": estimate + half}


def f_summary(statistic, q, df):
    statistic = statistic if df > 0 else np.nan
    return {"statistic": statistic, "df_num": q, "df_den": df, "p_value": special.fdtrc(q, df, statistic)}


def agree(result, expected, rtol=1e-8):
    """A test's or a coefficient's numbers are those of one of the summaries above."""
    for key, value in expected.items():
        np.testing.assert_allclose(getattr(result, key), value, rtol=rtol, atol=1e-13, err_msg=key)


def expanded(data, weights=None, freq_weights=None):
    """The rows repeated by their counts, with a constant `one`, and √weight as `root`."""
    n = len(data["y"])
    rows = np.repeat(np.arange(n), data.get(freq_weights, 1))
    extra = {"one": np.ones(n), "root": np.sqrt(data.get(weights, np.ones(n)))}
    return {name: np.asarray(column)[rows] for name, column in (data | extra).items()}


def scaled(rows, names):
    return np.column_stack([rows[name] * rows["root"] for name in names.split()])


class Fit:
    """Least squares. Given `structural` regressors, x is their first-stage fit, and this is 2SLS."""

    def __init__(self, x, y, structural=None):
        self.n, self.k = x.shape
        self.q, r = np.linalg.qr(x)
        self.to_q = np.linalg.inv(r).T  # takes a contrast to the coordinates of Q
        self.b = self.to_q.T @ self.q.T @ y
        self.e = y - (x if structural is None else structural) @ self.b
        self.h = (self.q**2).sum(axis=1)

    def unit(self, *positions):
        return np.eye(self.k)[:, list(positions)]

    def adjusted(self, exponent, labels=None):
        """(I − H_gg)^exponent Q_g for each cluster or row, and the projection on directions that lie in one alone."""
        if labels is None:
            alone = self.h > 1 - NEAR_ONE
            factor = np.where(alone, 1.0, 1 - self.h) ** exponent * ~alone
            return self.q * factor[:, None], self.q[alone].T @ self.q[alone]
        members = indicators(labels)
        values, vectors = np.linalg.eigh(np.tensordot(members, self.q[:, :, None] * self.q[:, None, :], 1))
        lost = values[:, None, :] > 1 - NEAR_ONE
        factors = (vectors * np.where(lost, 1.0, 1 - values[:, None, :]) ** exponent * ~lost) @ vectors.mT
        rows = np.einsum("ia,iab->ib", self.q, factors[members.argmax(axis=0)])
        return rows, ((vectors * lost) @ vectors.mT).sum(axis=0)


@dataclass
class Calibrated:
    """V = Σ s_g s_g′ with s_g = Σᵢ sums[g, i] rows[i] eᵢ, calibrated for errors whose correlation is `working`.

    HC2, CR2, the jackknife and HAR are all of this form. None stands for an identity matrix.
    """

    fit: Fit
    rows: np.ndarray
    unseen: np.ndarray
    sums: np.ndarray | None = None
    working: np.ndarray | None = None

    @cached_property
    def residual_covariance(self):
        q, m = self.fit.q, np.eye(self.fit.n) if self.working is None else self.working
        m = m - q @ (q.T @ m)
        return m - (m @ q) @ q.T

    def total(self, values):
        return values if self.sums is None else self.sums @ values

    def calibrate(self, c):
        """Rows that make V unbiased for these contrasts under the working model, and Hotelling's η."""
        c, q = self.fit.to_q @ c, c.shape[1]
        a = self.fit.q @ c
        root = np.linalg.cholesky(a.T @ a if self.working is None else a.T @ self.working @ a)
        rows = self.rows @ c @ np.linalg.inv(root).T  # for contrasts with C′WC = I
        if np.trace(c.T @ self.unseen @ c) > NEAR_ONE * np.trace(c.T @ c):
            return np.nan * rows, np.nan
        omega, sums = self.residual_covariance, self.sums
        pairs = np.eye(self.fit.n) if sums is None else sums.T @ sums
        rows = rows @ power(rows.T @ (omega * pairs) @ rows, -0.5)  # and now C′EC = I too
        if sums is None:  # the same sum as below, in fewer steps
            variance = 2 * ((omega * (rows @ rows.T)) ** 2).sum()
        else:
            loadings = (sums[:, None, :] * rows.T).reshape(-1, self.fit.n)
            k = (loadings @ omega @ loadings.T).reshape(len(sums), q, len(sums), q)  # Cov(s_g, s_h)
            variance = np.einsum("gsht,gths->", k, k) + (np.einsum("gshs->gh", k) ** 2).sum()
        return rows @ root.T, q * (q + 1) / variance

    def variance(self, c):
        rows, eta = self.calibrate(c)
        scores = self.total(rows * self.fit.e[:, None])
        return scores.T @ scores, eta

    def test(self, c, level=0.95):
        (v, eta), d, q = self.variance(c), c.T @ self.fit.b, c.shape[1]
        if q == 1:
            return t_summary(d[0], v[0, 0], eta, level)
        wald = d @ np.linalg.solve(v, d) if eta > q - 1 else np.nan
        return f_summary(wald * (eta - q + 1) / (eta * q), q, eta - q + 1)


def bell_mccaffrey(fit, labels=None):
    """HC2, or CR2. Its calibration changes nothing but the degrees of freedom."""
    return Calibrated(fit, *fit.adjusted(-0.5, labels), None if labels is None else indicators(labels))


def jackknife(fit, labels=None):
    return Calibrated(fit, *fit.adjusted(-1.0, labels), None if labels is None else indicators(labels))


# Time series. Rows are in time order.


def persistence(fit):
    """The working ρ and the number of cosines."""
    return har_definition.persistence(fit.q, fit.e)


def har(fit, rule=None):
    """HAR as `har_definition` has it, in the form that also serves instruments and rows of leverage 1."""
    rho, count = rule or persistence(fit)
    cosines = har_definition.cosines(fit.n, min(count, fit.n - fit.k))
    return Calibrated(fit, *fit.adjusted(0.0), cosines, linalg.toeplitz(rho ** np.arange(fit.n)))


# Instruments


def conditional_p(lr, rk, m):
    """P(LR > lr) given rk, for m moments (Andrews, Moreira and Stock 2007). Their variable of integration is sin u."""
    points, weights = _NODES
    u = np.pi / 2 * ((points + 1) / 2) ** 2  # crowded near 0, where a large rk needs them
    weights = weights * (points + 1) * np.cos(u) ** (m - 2)
    lr, rk = lr[:, None], rk[:, None]
    return special.chdtrc(m, lr * (lr + rk) / (lr + rk * np.sin(u) ** 2)) @ weights / weights.sum()


class Instrumented:
    """y on exogenous w and endogenous x, with instruments z. The robust test is for x's first column."""

    def __init__(self, y, w, x, z, labels=None, series=False, method=bell_mccaffrey):
        everything, outcomes = np.hstack([w, z]), np.column_stack([y, x])
        reduced = Fit(everything, outcomes)
        self.fit = Fit(np.hstack([w, x - reduced.e[:, 1:]]), y, structural=np.hstack([w, x]))
        self.wald = har(self.fit) if series else method(self.fit, labels)
        self.position, self.m, self.p = w.shape[1], z.shape[1], x.shape[1]
        variance = har(reduced, persistence(self.fit)) if series else method(reduced, labels)
        c = np.linalg.solve(reduced.to_q, reduced.unit(*range(w.shape[1], reduced.k)))  # orthonormal instruments
        rows, self.eta = variance.calibrate(c)
        scores = variance.total((reduced.e[:, :, None] * rows[:, None, :]).reshape(len(y), -1))
        self.theta = c.T @ reduced.b  # m × (1 + p)
        self.v = (scores.T @ scores).reshape(1 + self.p, self.m, 1 + self.p, self.m)
        self.explained, self.left = self.theta.T @ self.theta, reduced.e.T @ reduced.e
        self.centre = self.fit.b[self.position]
        self.scale = np.sqrt(self.wald.variance(self.fit.unit(self.position))[0][0, 0])

    def _restrictions(self, betas):
        """b = (1, −β, −γ) up to scale, where γ is LIML's estimate of the other endogenous coefficients given β."""
        basis = np.tile(np.delete(np.eye(1 + self.p), 1, axis=1), (len(betas), 1, 1))
        basis[:, 1, 0] = -betas
        whitened = basis @ np.linalg.inv(np.linalg.cholesky(basis.mT @ (self.left + self.explained) @ basis)).mT
        return (whitened @ np.linalg.eigh(whitened.mT @ self.explained @ whitened)[1][:, :, :1])[:, :, 0]

    def p_values(self, betas):
        b, extra, eta = self._restrictions(np.atleast_1d(betas).astype(float)), self.m - self.p, self.eta
        if not eta > self.m - 0.5:
            return np.full(len(b), np.nan)
        with_g = np.einsum("aibj,nb->naij", self.v, b)  # Cov(θ_a, g)
        whiten = np.linalg.inv(np.linalg.cholesky(np.einsum("na,naij->nij", b, with_g)))
        g = (whiten @ (b @ self.theta.T)[:, :, None])[:, :, 0]
        with_g = whiten[:, None] @ with_g @ whiten.mT[:, None]
        d = whiten @ self.theta - np.einsum("naij,nj->nia", with_g, g)  # independent of g, and d b = 0
        psi = np.einsum("nij,aibj->nab", whiten.mT @ whiten, self.v) - np.einsum("naij,nbij->nab", with_g, with_g)
        # Any p columns that span d will do in place of the regressors' own, and these keep their digits as β grows.
        size = np.sqrt(self.left.diagonal() + self.explained.diagonal())
        span = np.linalg.svd((b * size)[:, None, :])[2][:, 1:].mT / size[:, None]

        def along(columns):
            return (np.einsum("nia,ni->na", np.linalg.qr(columns)[0], g) ** 2).sum(axis=1)

        j = (g**2).sum(axis=1) - along(d @ span)
        k = along(d @ span) - (along(d[:, :, 2:]) if self.p > 1 else 0.0)
        if not extra:
            return special.fdtrc(1, eta, np.maximum(k, 0.0))
        root = np.linalg.inv(np.linalg.cholesky(span.mT @ psi @ span / self.m))
        rk = np.linalg.svd(d @ span @ root.mT, compute_uv=False)[:, -1] ** 2
        k = (eta - extra - 0.5) * np.log1p(np.maximum(k, 0.0) / (eta + j))
        j = (eta - extra / 2) * np.log1p(j / eta)
        rk = (eta - (extra + 1) / 2) * np.log1p(rk / eta)
        lr = (k + j - rk + np.sqrt((k + j - rk) ** 2 + 4 * k * rk)) / 2
        return conditional_p(np.maximum(lr, 1e-300), rk, extra + 1)

    def confidence_set(self, level=0.95, points=2000):
        """Pieces in order. The grid is even in arctan((β − estimate) / (3 se)), so that it reaches both infinities."""

        def beta(angle):
            return self.centre + 3 * self.scale * np.tan(angle)

        def margin(angle):
            return self.p_values(beta(angle))[0] - (1 - level)

        angles = np.linspace(-1, 1, points + 1) * (np.pi / 2 - 1e-6)
        inside = self.p_values(beta(angles)) >= 1 - level
        ends = [beta(optimize.brentq(margin, *angles[i : i + 2], xtol=1e-13)) for i in np.flatnonzero(np.diff(inside))]
        ends = [-np.inf] * int(inside[0]) + ends + [np.inf] * int(inside[-1])
        return list(zip(ends[::2], ends[1::2], strict=True))

    def summary(self, level=0.95, points=2000):
        pieces = self.confidence_set(level, points)
        low, high = (pieces[0][0], pieces[-1][1]) if pieces else (np.nan, np.nan)
        robust = {"p_value": self.p_values(0.0)[0], "conf_low": low, "conf_high": high, "conf_set": pieces}
        return self.wald.test(self.fit.unit(self.position), level) | robust


# Two-way clusters


def two_way(fit, first, second, c, level=0.95):
    first, second = (np.unique(labels, return_inverse=True)[1] for labels in (first, second))
    cells = first * fit.n + second
    d, c, q, parts = c.T @ fit.b, fit.to_q @ c, c.shape[1], []
    for labels in (first, second, cells):
        (rows, unseen), sums = fit.adjusted(-1.0, labels), indicators(labels)
        scores = sums @ (rows @ c * fit.e[:, None])
        lost = np.trace(c.T @ unseen @ c) > NEAR_ONE * np.trace(c.T @ c)
        parts.append(scores.T @ scores * (np.nan if lost else 1 - 1 / len(sums)))
    candidates, df = [parts[0] + parts[1] - parts[2], *parts[:2]], min(len(set(first)), len(set(second))) - 1
    if q == 1:
        return t_summary(d[0], np.max(candidates), df, level)
    if q > df or np.isnan(candidates).any():
        return f_summary(np.nan, q, df)
    return f_summary(min(d @ np.linalg.solve(v, d) for v in candidates if np.linalg.eigvalsh(v)[0] > 0) / q, q, df)


# Prediction


def _gamma(features, squares):
    """A gamma model with a log link: coefficients, deviance up to a constant, and Pearson's dispersion."""

    def loss(slopes):
        return (features @ slopes + squares * np.exp(-features @ slopes)).sum()

    slopes, solver = np.zeros(features.shape[1]), np.linalg.pinv(features)
    for _ in range(50):
        step = solver @ (squares * np.exp(-features @ slopes) - 1)
        if ((features @ step) ** 2).sum() < 1e-8:
            break
        while not loss(slopes + step) <= loss(slopes):
            step /= 2
        slopes += step
    return slopes, 2 * loss(slopes), ((squares * np.exp(-features @ slopes) - 1) ** 2).mean()


def noise_model(variables, squares, constant):
    """The noise variance as a function of the regressors and then the fitted value, and its number of parameters."""
    low, high, n = variables.min(axis=0), variables.max(axis=0), len(squares)

    def features(values, terms):
        values = np.clip(values, low, high)
        unit = (2 * values - low - high) / np.where(high > low, high - low, 1.0)
        found = [unit[:, j] ** p if p else np.log(values[:, j]) for j, p in terms]
        return np.column_stack([np.ones(len(values)), *found])

    def terms_of(group, powers, logs):
        found = []
        for j in (j for j in group if low[j] < high[j]):
            binary = np.isin(variables[:, j], (low[j], high[j])).all()
            found += [(j, p) for p in ((1,) if binary else (0, *powers[1:]) if logs and low[j] > 0 else powers)]
        return tuple(dict.fromkeys(found))

    shapes = [((1,), False), ((1,), True), ((1, 2), False), ((1, 1), True), ((1, 2, 3, 4), False)]
    *regressors, fitted = range(variables.shape[1])
    tried = [terms_of(group, *s) for group in ([fitted], regressors, *([j] for j in regressors[:12])) for s in shapes]
    tried = [terms for terms in dict.fromkeys([(), *tried]) if not terms or 10 * (len(terms) + 1) <= n]
    fits = {terms: _gamma(features(variables, terms), np.maximum(squares / squares.mean(), 1e-8)) for terms in tried}
    penalty = min(dispersion for _, _, dispersion in fits.values()) * np.log(n)
    best = min(fits, key=lambda terms: fits[terms][1] + penalty * len(terms))
    if not best:
        return (lambda values: np.full(len(values), constant)), 1
    return (lambda values: squares.mean() * np.exp(features(values, best) @ fits[best][0])), 1 + len(best)


def predict(x, y, new, level=0.95):
    fit = Fit(x, y)
    seen, variables = fit.h <= 1 - NEAR_ONE, np.column_stack([x, x @ fit.b])
    squares, residual_df = fit.e[seen] ** 2 / (1 - fit.h[seen]), fit.n - fit.k
    model, parameters = noise_model(variables[seen], squares, fit.e @ fit.e / residual_df)
    scores = np.sort(np.sqrt(squares / model(variables[seen])))
    stored = [scores[min(int(np.ceil((len(scores) + 1) * p - 1e-9)), len(scores)) - 1] for p in STORED_LEVELS]
    floor = np.interp(level, (0.0, *STORED_LEVELS), (0.0, *stored))

    mean, noise = new @ fit.b, model(np.column_stack([new, new @ fit.b]))
    w = (fit.adjusted(-0.5)[0] @ fit.to_q @ new.T) ** 2  # HC2 for every new row at once
    v = fit.e**2 @ w
    df = ((1 - fit.h) @ w) ** 2 / (w * ((np.eye(fit.n) - fit.q @ fit.q.T) ** 2 @ w)).sum(axis=0)
    both = np.minimum((v + noise) ** 2 / (v**2 / df + noise**2 * parameters / residual_df), residual_df)
    half = np.maximum(special.stdtrit(both, (1 + level) / 2), floor) * np.sqrt(v + noise)
    half = np.maximum(half, special.stdtrit(df, (1 + level) / 2) * np.sqrt(v))
    return mean - half, mean + half


# Smaller corrections


def hc2_pooled(fit, c, level=0.95):
    """HC2 for one contrast, in which rows of leverage 1 take the pooled variance if their share is small."""
    (rows, unseen), inner = fit.adjusted(-0.5), (fit.to_q @ c)[:, 0]
    lost = inner @ unseen @ inner
    w = (rows @ inner) ** 2 + lost / (fit.n - fit.k)
    df = (w @ (1 - fit.h)) ** 2 / (w @ (np.eye(fit.n) - fit.q @ fit.q.T) ** 2 @ w)
    return t_summary(c[:, 0] @ fit.b, w @ fit.e**2 if lost <= SMALL_SHARE * inner @ inner else np.nan, df, level)


def left_out(fit, scores, bread, c, labels=None):
    """The variance of bread × Σ scores with each row's or cluster's leverage undone, and Bell and McCaffrey's df.

    `fit` is least squares on the same columns. The first k scores are in the coordinates of its Q.
    """
    totals, leverages = scores.copy(), fit.q[:, :, None] * fit.q[:, None, :]
    if labels is not None:
        totals, leverages = (np.tensordot(indicators(labels), part, 1) for part in (totals, leverages))
    values, vectors = np.linalg.eigh(np.eye(fit.k) - leverages)
    inverse = vectors / np.where(values > NEAR_ONE, values, np.inf)[:, None, :] @ vectors.mT
    totals[:, : fit.k] = (inverse @ totals[:, : fit.k, None])[:, :, 0]
    df = bell_mccaffrey(fit, labels).calibrate(c)[1]
    return bread @ totals.T @ totals @ bread.T * (np.nan if np.isnan(df) else 1.0), df


def fgls(x, y, c, labels=None, level=0.95):
    first = Fit(x, y)
    seen, with_constant = first.h <= 1 - NEAR_ONE, np.column_stack([np.ones(len(y)), x])
    logs = np.log(np.maximum(first.e**2, 1e-8 * first.e @ first.e / (first.n - first.k)))
    root = np.exp(-with_constant @ np.linalg.lstsq(with_constant[seen], logs[seen], rcond=1e-10)[0] / 2)
    fit = Fit(x * root[:, None], y * root)
    v, df = left_out(fit, fit.q * fit.e[:, None], (fit.to_q @ c).T, c, labels)
    return t_summary(c[:, 0] @ fit.b, v[0, 0] * (fit.n - 1) / (fit.n - fit.k), df, level)


def eiv(x, y, reliability, c, labels=None, level=0.95):
    """`reliability` maps a column's position to its reliability."""
    fit, shares = Fit(x, y), np.zeros_like(x)
    for j, value in reliability.items():
        shares[:, j] = (1 - value) * (x[:, j] - x[:, j].mean()) ** 2
    corrected = x.T @ x - np.diag(shares.sum(axis=0))
    b = np.linalg.solve(corrected, x.T @ y)
    if np.linalg.eigvalsh(corrected)[0] <= 0 or y @ y <= b @ x.T @ y:
        return t_summary(np.nan, np.nan, np.nan)
    scores = (x * (y - x @ b)[:, None] + shares * b) @ fit.to_q.T
    v, df = left_out(fit, scores, np.linalg.solve(corrected, c).T @ np.linalg.inv(fit.to_q), c, labels)
    return t_summary(c[:, 0] @ b, v[0, 0], df, level)


def _likelihood(q, y, mean, sigma, lower, upper):
    """The log likelihood, and the scores and information for the natural parameters of qz and z² / 2."""
    z, low, high = (y - mean) / sigma, (lower - mean) / sigma, (upper - mean) / sigma
    flip = low > -high
    near, far = special.log_ndtr(np.where(flip, -low, high)), special.log_ndtr(np.where(flip, -high, low))
    log_mass = near + np.log(-np.expm1(far - near))
    ends = [(np.nan_to_num(end, posinf=0, neginf=0), np.exp(-(end**2) / 2 - log_mass)) for end in (low, high)]
    m = [0.0, 1.0]
    for order in range(4):
        at_low, at_high = (end**order * density / np.sqrt(2 * np.pi) for end, density in ends)
        m.append(order * m[-2] + at_low - at_high)
    m1, m2, m3, m4 = m[2:]
    across = q.T @ (m3 - m1 * m2)[:, None] / 2
    information = np.block([[q.T * (m2 - m1**2) @ q, across], [across.T, (m4 - m2**2).sum() / 4]])
    scores = np.column_stack([q * (z - m1)[:, None], (z**2 - m2) / 2])
    return -(z**2 / 2 + log_mass + np.log(sigma)).sum(), scores, information


def truncated(x, y, lower, upper, c, labels=None, level=0.95):
    fit = Fit(x, y)
    theta, sigma, length = fit.q.T @ y, fit.e.std(), 1.0
    value, scores, information = _likelihood(fit.q, y, fit.q @ theta, sigma, lower, upper)
    for _ in range(200):
        step = np.linalg.solve(information, scores.sum(axis=0))
        if (done := 0 <= step @ scores.sum(axis=0) < 1e-12) or sigma > 100 * fit.e.std() or length < 1e-8:
            break
        step *= min(length, 0.75 / max(step[-1], 0.75))
        trial = theta + sigma * step[:-1] / (1 - step[-1]), sigma / np.sqrt(1 - step[-1])
        found = _likelihood(fit.q, y, fit.q @ trial[0], trial[1], lower, upper)
        if found[0] >= value - 1e-9:
            (theta, sigma), (value, scores, information), length = trial, found, 1.0
        else:
            length /= 2
    if not done:
        return t_summary(np.nan, np.nan, np.nan)
    inverse, inner = np.linalg.inv(information), (fit.to_q @ c)[:, 0]
    # The two rows are the contrast, and the precision 1 / σ² as a multiple of its estimate.
    bread = np.array([sigma * inner @ inverse[:-1], -inverse[-1]])
    (v, df), b = left_out(fit, scores, bread, c, labels), inner @ theta
    # If β were b + d, the estimate's variance would be v₀₀ − 2 d v₀₁ + d² v₁₁. The statistic is ∫ dd / its root.
    rate, gap = np.sqrt(v[1, 1]), np.sqrt(v[0, 0] * v[1, 1] - v[0, 1] ** 2)
    u = rate * special.stdtrit(df, (1 + level) / 2) * np.array([-1.0, 1.0])
    low, high = b + np.sqrt(v[0, 0]) * np.sinh(u) / rate - v[0, 1] * (np.cosh(u) - 1) / v[1, 1]
    t = (np.arcsinh((v[0, 1] + b * v[1, 1]) / gap) - np.arcsinh(v[0, 1] / gap)) / rate
    found = {"statistic": t, "p_value": 2 * special.stdtr(df, -abs(t)), "conf_low": low, "conf_high": high}
    return t_summary(b, v[0, 0], df, level) | found


def breusch_pagan(x, y, labels):
    """With clusters. The first column of x is the constant."""
    auxiliary = Fit(x, Fit(x, y).e ** 2)
    return bell_mccaffrey(auxiliary, labels).test(auxiliary.unit(*range(1, auxiliary.k)))
