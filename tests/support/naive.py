"""Textbook formulas on dense matrices, n × n where the definition is. Nothing here imports leastwise."""

import json
from pathlib import Path

import numpy as np
from scipy import stats

REFERENCES = Path(__file__).parents[1] / "references"


def reference(name):
    return json.loads((REFERENCES / name).read_text(encoding="utf-8"))


def array(values):
    """Of a mapping's values or a sequence, with NaN for None."""
    return np.array(list(values.values()) if isinstance(values, dict) else values, dtype=float)


def close(found, expected, rtol=1e-9, atol=0.0):
    np.testing.assert_allclose(array(found), array(expected), rtol=rtol, atol=atol)


def predicted(table):
    """The results in a table of predictions, without the inputs that stand before them."""
    columns = list(table.columns)
    return table[columns[columns.index("fit") :]]


def f_numbers(test):
    return [test.statistic, test.df_den, test.p_value]


def with_constant(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def regression(seed, n, slopes=2, sizes=None):
    """Skewed regressors x0, x1, … and unequal variances, with weights w, counts f and shuffled clusters c."""
    random = np.random.default_rng(seed)
    x = random.lognormal(0, 0.6, (slopes, n))
    c = random.permutation(np.repeat(np.arange(len(sizes)), sizes) if sizes else np.arange(n) % 12)
    y = 1 + x.sum(axis=0) + random.normal(size=c.max() + 1)[c] / 2 + x[0] * random.normal(size=n)
    data = {f"x{j}": column for j, column in enumerate(x)}
    formula = "y ~ " + " + ".join(data)
    data |= {"y": y, "c": c, "w": random.uniform(0.3, 3, n), "f": random.integers(1, 4, n)}
    return formula, data, with_constant(*x)


def _inverse_power(matrix, power):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.where(values > 1e-10, np.maximum(values, 1e-10) ** -power, 0)) @ vectors.T


def bartlett(scores, lags):
    distance = np.abs(np.subtract.outer(np.arange(len(scores)), np.arange(len(scores))))
    return scores.T @ np.maximum(1 - distance / (lags + 1), 0) @ scores


def clustered(scores, groups):
    return scores.T @ np.equal.outer(groups, groups) @ scores


class Dense:
    """Least squares on rows scaled by √weights and repeated by counts. With no groups, each row is its own."""

    def __init__(self, x, y, groups=None, weights=None, counts=None):
        rows = np.repeat(np.arange(len(y)), 1 if counts is None else counts)
        root = np.sqrt(np.ones(len(y)) if weights is None else weights)
        self.x, self.y = (x * root[:, None])[rows], (y * root)[rows]
        self.n, self.k = self.x.shape
        self.groups = np.arange(self.n) if groups is None else np.asarray(groups)[rows]
        self.members = [np.flatnonzero(self.groups == g) for g in np.unique(self.groups)]
        self.projector = np.linalg.pinv(self.x)
        self.bread = self.projector @ self.projector.T
        self.coef = self.projector @ self.y
        self.residuals = self.y - self.x @ self.coef
        self.annihilator = np.eye(self.n) - self.x @ self.projector
        self.sigma2 = self.residuals @ self.residuals / (self.n - self.k)
        self.influence = self.projector.T * self.residuals[:, None]

    def _adjusted(self, power):
        """Each group's rows of X(X′X)⁻¹, times (I − H_gg)^−power."""
        result = np.empty_like(self.x)
        for rows in self.members:
            result[rows] = _inverse_power(self.annihilator[np.ix_(rows, rows)], power) @ self.projector.T[rows]
        return result

    def variance(self, name, lags=None):
        n, k, count = self.n, self.k, len(self.members)
        if name == "classical":
            return self.sigma2 * self.bread
        if name == "HAC":
            return bartlett(self.influence, lags) * n / (n - k)
        if name == "CR3":
            others = (self.groups != self.groups[rows[0]] for rows in self.members)
            moves = np.array([np.linalg.lstsq(self.x[keep], self.y[keep])[0] for keep in others]) - self.coef
            return moves.T @ moves * (count - 1) / count
        scores = self._adjusted(max(int(name[2]) - 1, 0) / 2) * self.residuals[:, None]
        return clustered(scores, self.groups) * (count / (count - 1) * (n - 1) / (n - k) if name[2] == "1" else 1)

    def se(self, name, lags=None):
        return np.sqrt(self.variance(name, lags).diagonal())

    def _loadings(self):
        """P such that the variance estimate is Σ_g P_g′uu′P_g in the true errors u: (group, row, coefficient)."""
        adjusted = self._adjusted(0.5)
        return np.array([self.annihilator[:, rows] @ adjusted[rows] for rows in self.members])

    def df(self, contrasts=None):
        """Bell and McCaffrey (2002), for each row of contrasts."""
        loadings, found = self._loadings(), []
        for contrast in np.eye(self.k) if contrasts is None else contrasts:
            p = loadings @ contrast
            form = p @ p.T
            found.append(form.trace() ** 2 / (form**2).sum())
        return np.array(found)

    def eta(self, contrasts):
        """Pustejovsky and Tipton (2018), equation 13."""
        contrasts, q = np.asarray(contrasts, dtype=float), len(contrasts)
        scale = _inverse_power((own := contrasts @ self.bread @ contrasts.T) / own.max(), 0.5) / np.sqrt(own.max())
        p = (self._loadings() @ contrasts.T @ scale).transpose(2, 0, 1)
        total = 0.0
        for s, t in np.ndindex(q, q):
            across = p[s] @ p[t].T
            total += (across * across.T).sum() + ((p[s] @ p[s].T) * (p[t] @ p[t].T)).sum()
        return q * (q + 1) / total

    def wald(self, contrasts, name, values=0.0, lags=None):
        """F, its denominator's degrees of freedom, and p."""
        contrasts, q = np.asarray(contrasts, dtype=float), len(contrasts)
        gap = contrasts @ self.coef - values
        statistic = gap @ np.linalg.solve(contrasts @ self.variance(name, lags) @ contrasts.T, gap) / q
        df = len(self.members) - 1 if name.startswith("CR") else self.n - self.k
        if name in ("HC2", "CR2"):
            df = (eta := self.eta(contrasts)) - q + 1
            statistic *= df / eta
        return [statistic, df, stats.f.sf(statistic, q, df)]
