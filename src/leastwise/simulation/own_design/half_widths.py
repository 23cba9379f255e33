"""Every variance's intervals on one fixed design, for many outcomes at once.

With the regressors fixed, so are leverages and degrees of freedom. Most variances are then a fixed combination of a few
sums of squares of the residuals. Which sums, and with what factors, is found by matching the public variance on a few
residual vectors, so no correction is written twice. A variance that nothing matches is called for each sample.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.fft import dct
from scipy.sparse import csc_array

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.contrasts.standard_errors import quadratic, standard_errors
from leastwise.simulation.experiment import stream
from leastwise.simulation.own_design.fixed import FixedDesign, dense
from leastwise.variance.covariance import Contrasts, Covariance, Vcov, attach_degrees
from leastwise.variance.leverage.rows.hat import excess, hat_of
from leastwise.variance.series import har
from leastwise.variance.series.cosine_sums import moments_of
from leastwise.variance.series.cosines import Cosines
from leastwise.variance.series.hac import default_lags

_CLUSTERS_AT_ONCE = 4096
_STEP = 0.05  # in log(1 − ρ), between the points at which HAR is calibrated

Form = Callable[["Residuals"], Floats]  # a number for each term and sample


@dataclass(frozen=True)
class Residuals:
    """With a column for each sample. A form that several variances share is worked out once."""

    values: Floats
    terms: slice  # those that are asked about
    known: dict[Form, Floats] = field(default_factory=dict)

    def __getitem__(self, form: Form) -> Floats:
        if form not in self.known:
            self.known[form] = form(self)
        return self.known[form]


def _squares(e: Residuals) -> Floats:
    return e.values**2


def _variances(covariance: Covariance, directions: Floats) -> Floats:
    """A row for the matrix and for each floor. A contrast takes the largest."""
    found = np.array([quadratic(matrix, directions)[0] for matrix in (covariance.matrix, *covariance.floors)])
    working, expected = (
        quadratic(part, directions)[0] for part in covariance.calibration or [np.eye(len(directions))] * 2
    )
    return np.asarray(found * working / np.where(expected > 0, expected, np.inf))


class HalfWidths:
    """For contrasts of length 1, the squared half-width of each interval. It is NaN or negative where there is none."""

    def __init__(self, design: FixedDesign, directions: Floats, level: float) -> None:
        self.design, self.directions, self.level = design, directions, level
        self.asked, self.weights = Contrasts(directions, directions[:, :0]), directions.T @ design.q.T
        self._sandwich = cache(self._new_sandwich)

    def under(self, vcov: Vcov) -> Form:
        own = vcov.estimate(self.design.fitted.scores, self.asked)
        if vcov.variance is har.HAR:
            return partial(self._har, own, cache(partial(self._har_factor, own)))
        return self._matched(vcov, own) or partial(self._one_by_one, vcov)

    def _limits(self, covariance: Covariance) -> Floats:
        """Each term's squared critical value, or NaN where the design leaves it no standard error."""
        errors = standard_errors(covariance, self.directions)
        df = covariance.singles.df if covariance.singles else covariance.df
        return critical_value(np.where(np.isnan(errors.values) & ~errors.negative, np.nan, df), self.level) ** 2

    def _one_by_one(self, vcov: Vcov, e: Residuals) -> Floats:
        found = (self.design.covariance(vcov, residual, self.asked) for residual in e.values.T)
        return np.transpose([self._limits(c) * standard_errors(c, self.directions).values ** 2 for c in found])[e.terms]

    def _matched(self, vcov: Vcov, own: Covariance) -> Form | None:
        """The fit's own residuals and some random ones give one equation more than there are factors."""
        design, q, sigma = self.design, self.design.q, self.design.fitted.estimates.sigma
        noise = stream(0, 4).standard_normal((len(q), 4 if len(vcov.cluster) > 1 else 2))
        noise -= q @ (q.T @ noise)
        public = (design.covariance(replace(vcov, df="residual"), e, Contrasts.none(q.shape[1])) for e in noise.T)
        wanted = [_variances(own, self.directions) / sigma**2, *(_variances(c, self.directions) for c in public)]
        targets, limits = np.transpose(wanted, (2, 0, 1)), self._limits(own)
        probes = Residuals(np.column_stack([design.residual / sigma, noise]), slice(None))
        for forms in self._candidates(vcov):
            sums = np.stack([probes[form] for form in forms], axis=2)
            factors = np.linalg.pinv(sums, 1e-10) @ targets
            if np.isclose(sums @ factors, targets, rtol=1e-8)[~np.isnan(limits)].all():
                break
        else:
            return None

        def squared(e: Residuals) -> Floats:
            variances = factors[e.terms].swapaxes(1, 2) @ np.stack([e[form] for form in forms], axis=1)
            return np.asarray(variances.max(axis=1) * limits[e.terms, None])

        return squared

    def _candidates(self, vcov: Vcov) -> Iterator[list[Form]]:
        if vcov.variance.takes_lags:
            yield [partial(self._windows, default_lags(len(self.design.q)) if vcov.lags is None else vcov.lags)]
        ways = [vcov.cluster, *((name,) for name in vcov.cluster if len(vcov.cluster) > 1)]
        for power, sampled in ((0.0, False), (1.0, False), (0.5, vcov.sampled)):
            yield [self._pooled, *(self._sandwich(way, power, sampled) for way in ways)]

    def _pooled(self, e: Residuals) -> Floats:
        return np.tile(e[_squares].mean(axis=0), (len(self.weights[e.terms]), 1))

    def _new_sandwich(self, columns: tuple[str, ...], power: float, sampled: bool) -> Form:
        """Σ (c′(I − H_g)^−power Q_g′e_g)² over the cells of the cluster columns, or with none over the rows."""
        n, ways = len(self.design.q), [self.design.clusters[name] for name in columns]
        codes = dense(ways[0] * n + ways[-1]) if ways else np.arange(n)
        weights = self.weights.copy()
        if power:
            scores = self.design.scores(self.design.residual)
            hat = hat_of(scores, sampled)
            z = np.hstack(list(scores.sample.each(lambda block: kernels.transform(hat.rows(block))[:-1]))).T
            order, sizes, inward = np.argsort(codes, kind="stable"), np.bincount(codes), hat.inward(self.directions)
            for size in np.unique(sizes):
                alike = order[(sizes.cumsum() - sizes)[sizes == size, None] + np.arange(size)]
                for rows in np.array_split(alike, -(-len(alike) // _CLUSTERS_AT_ONCE)):
                    root = z[rows] if size <= hat.width else np.asarray(np.linalg.qr(z[rows], mode="r"))
                    signed = root if hat.signs is None else root * hat.signs
                    # (I − ZJZ′)^−power Z = Z (I + J root′ excess(root J root′) root), since both have one Z′Z.
                    values, vectors = np.linalg.eigh(signed @ root.mT)
                    growth = vectors * excess(values, power)[:, None] @ vectors.mT
                    turned = inward + root.mT @ (growth @ (signed @ inward))
                    weights.T[rows] = z[rows] @ hat.signed(turned)
            weights /= np.sqrt(self.design.sampling) if sampled else 1.0  # Z is then in the units before weighting.
        if not ways:
            weights **= 2
            return lambda e: weights[e.terms] @ e[_squares]
        members = [csc_array((row, codes, np.arange(n + 1))) for row in weights]
        return lambda e: np.array([((matrix @ e.values) ** 2).sum(axis=0) for matrix in members[e.terms]])

    def _windows(self, lags: int, e: Residuals) -> Floats:
        """Rows j apart share lags + 1 − j windows, which is Bartlett's weight."""
        sums = (np.pad(a[:, None] * e.values, ((lags + 1, lags), (0, 0))).cumsum(axis=0) for a in self.weights[e.terms])
        return np.array([((s[lags + 1 :] - s[: -lags - 1]) ** 2).sum(axis=0) / (lags + 1) for s in sums])

    @cached_property
    def _design_products(self) -> Floats:
        return np.asarray(_lagged(self.design.q).sum(axis=1))

    def _score_products(self, residuals: Floats) -> Floats:
        """Return Σ q_t′q_(t−l) e_t e_(t−l) at lag 0 and at HAR's lags, for each column of residuals."""
        q, n = self.design.q, len(residuals)
        pairs = ((slice(lag, None), slice(max(n - lag, 0))) for lag in (0, *har.LAGS))
        return np.array([np.vecdot(q[now], q[then]) @ (residuals[now] * residuals[then]) for now, then in pairs])

    def _har_factor(self, own: Covariance, count: int, point: int) -> Floats:
        """The logarithm of what turns a sum of squared cosine scores into a squared half-width."""
        (n, k), rho = self.design.q.shape, -np.expm1(-_STEP * point)
        moments = moments_of(Cosines(n, k, k, count, rho), np.vstack([self.design.q.T, self.design.residual]))
        unit = replace(own, matrix=2 / count * np.eye(k), calibration=(moments.working, moments.expected))
        with np.errstate(all="ignore"):  # for terms that are not estimable
            limits = self._limits(
                attach_degrees(moments, Contrasts(self.directions, self.directions[:, :0]), unit)
                if own.answers
                else unit
            )
            return np.asarray(np.log(limits * _variances(unit, self.directions)[0]))

    def _har(self, own: Covariance, factor: Callable[[int, int], Floats], e: Residuals) -> Floats:
        """Its cosines and its calibration follow each sample's persistence. The calibration is interpolated."""
        n, df = len(e.values), self.design.fitted.scores.df_residual
        rho, counts = har.persistence_rule(
            _lagged(e.values), self._score_products(e.values), self._design_products, n, df
        )
        share, points = np.modf(-np.log1p(-rho) / _STEP)
        keys, which = np.unique([counts, points.astype(int)], axis=1, return_inverse=True)
        low, high = (
            np.transpose([factor(c, p + up) for c, p in keys.T.tolist()])[e.terms, which.ravel()] for up in (0, 1)
        )
        scores = np.array([dct(a * e.values.T)[:, 1 : counts.max() + 1] / 2 for a in self.weights[e.terms]])
        sums = (scores**2).cumsum(axis=2)[:, np.arange(len(rho)), counts - 1]
        return np.asarray(sums * np.exp(low + share * (high - low)))


def _lagged(columns: Floats) -> Floats:
    return har.lagged_products(np.pad(columns.T, ((0, 0), (har.LAGS[-1], 0))))
