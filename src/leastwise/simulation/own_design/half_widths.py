"""Every variance's intervals on one fixed design, for many outcomes at once.

With the regressors fixed, so are leverages and degrees of freedom. Most variances are then a fixed combination of a few
sums of squares of the residuals. Which sums, and with what factors, is found by matching the public variance on a few
residual vectors, so no correction is written twice. A variance that nothing matches is called for each sample.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.contrasts.standard_errors import standard_errors
from leastwise.simulation.own_design.fixed import FixedDesign, renumber
from leastwise.simulation.own_design.forms import (
    ALL_TERMS,
    Form,
    Residuals,
    bartlett_form,
    cluster_form,
    leverage_adjusted_weights,
    pooled_form,
    row_form,
)
from leastwise.simulation.own_design.har_widths import HarWidths
from leastwise.simulation.random_numbers import StreamUse, stream
from leastwise.variance.covariance import Contrasts, Covariance, Vcov
from leastwise.variance.directions import variances_of
from leastwise.variance.series.hac import default_lags
from leastwise.variance.series.har import HAR

_RANK_TOLERANCE = 1e-10  # Two forms may be the same one, as when each cluster is a row.
_MATCH_TOLERANCE = 1e-8


class _Trials(NamedTuple):
    """Some residual vectors, and the public variances on them."""

    residuals: Residuals
    variances: Floats  # (terms, trials, matrices), where the matrices are the covariance's own and its floors


class HalfWidths:
    """The squared half-widths of the intervals for some contrasts of length 1, which are the columns of `directions`.

    Where there is no interval, its value is NaN or negative.
    """

    def __init__(self, design: FixedDesign, directions: Floats, level: float) -> None:
        self.design = design
        self.directions = directions
        self.level = level
        self.asked = Contrasts(singles=directions, joint=directions[:, :0])
        self.weights = directions.T @ design.q.T  # (terms, n)
        # Variances that share a form must get the same function, since `Residuals` caches by it.
        self._pooled = pooled_form(self.weights)
        self._sandwich = cache(self._build_sandwich)

    def under(self, vcov: Vcov) -> Form:
        """Return the form that gives the squared half-widths under one variance."""
        actual = vcov.estimate(self.design.estimation.scores, self.asked)
        if vcov.variance is HAR:
            return HarWidths(self.design, self.asked, self.weights, actual, self._squared_widths)
        return self._match(vcov, actual) or partial(self._one_by_one, vcov)

    def _squared_critical_values(self, covariance: Covariance) -> Floats:
        """Return each term's squared critical value, or NaN where the design leaves it no standard error."""
        errors = standard_errors(covariance, self.directions)
        df = covariance.singles.df if covariance.singles else covariance.df
        never_has_one = np.isnan(errors.values) & ~errors.negative  # A negative variance is one sample's bad luck.
        return critical_value(np.where(never_has_one, np.nan, df), self.level) ** 2

    def _variances(self, covariance: Covariance) -> Floats:
        """Return each term's variance under the matrix and under each floor, as (matrices, terms).

        A contrast takes the largest of them.
        """
        matrices = (covariance.matrix, *covariance.floors)
        variances = np.array([variances_of(matrix, self.directions) for matrix in matrices])
        identity = np.eye(len(self.directions))
        working_matrix, expected_matrix = covariance.calibration or (identity, identity)
        working = variances_of(working_matrix, self.directions)
        expected = variances_of(expected_matrix, self.directions)
        return variances * working / np.where(expected > 0, expected, np.inf)

    def _squared_widths(self, covariance: Covariance) -> Floats:
        """Return each term's squared half-width under a covariance's own matrix, whatever its floors."""
        return self._squared_critical_values(covariance) * self._variances(covariance)[0]

    def _one_by_one(self, vcov: Vcov, residuals: Residuals) -> Floats:
        """Return the squared half-widths by calling the public variance for each sample."""
        by_sample = []
        for residual in residuals.values.T:
            covariance = self.design.covariance(vcov, residual, self.asked)
            std_errors = standard_errors(covariance, self.directions).values
            by_sample.append(self._squared_critical_values(covariance) * std_errors**2)
        return np.transpose(by_sample)[residuals.terms]

    def _match(self, vcov: Vcov, actual: Covariance) -> Form | None:
        """Return the combination of forms that reproduces the public variance on the trials, if there is one."""
        trials = self._run_trials(vcov, actual)
        squared_critical = self._squared_critical_values(actual)
        has_interval = ~np.isnan(squared_critical)
        for forms in self._candidates(vcov):
            sums = np.stack([trials.residuals.evaluate(form) for form in forms], axis=2)  # (terms, trials, forms)
            factors = np.linalg.pinv(sums, _RANK_TOLERANCE) @ trials.variances  # (terms, forms, matrices)
            if np.isclose(sums @ factors, trials.variances, rtol=_MATCH_TOLERANCE)[has_interval].all():
                return partial(_combine, forms, factors, squared_critical)
        return None

    def _run_trials(self, vcov: Vcov, actual: Covariance) -> _Trials:
        """Try the fit's own residuals and some random ones, which gives one equation more than there are factors."""
        design = self.design
        n, k = design.q.shape
        count = 4 if len(vcov.cluster) > 1 else 2
        noise = stream(0, StreamUse.TRIAL_RESIDUALS).standard_normal((n, count))
        noise -= design.q @ (design.q.T @ noise)

        sigma = design.estimation.estimates.sigma  # The fit's own residuals are brought to the scale of the others.
        variances = [self._variances(actual) / sigma**2]
        without_degrees = replace(vcov, df="residual")
        for residual in noise.T:
            variances.append(self._variances(design.covariance(without_degrees, residual, Contrasts.none(k))))
        residuals = Residuals(np.column_stack([design.residual / sigma, noise]), ALL_TERMS)
        return _Trials(residuals, np.transpose(variances, (2, 0, 1)))

    def _candidates(self, vcov: Vcov) -> Iterator[list[Form]]:
        """Yield the sets of forms of which a variance might be made."""
        if vcov.variance.takes_lags:
            lags = default_lags(self.design.n) if vcov.lags is None else vcov.lags
            yield [bartlett_form(self.weights, lags)]
        groupings = [vcov.cluster]
        if len(vcov.cluster) > 1:
            groupings += [(name,) for name in vcov.cluster]
        # No correction for leverage, that of HC3 and CR3, and that of HC2 and CR2.
        for power, sampled in ((0.0, False), (1.0, False), (0.5, vcov.sampled)):
            yield [self._pooled, *(self._sandwich(columns, power, sampled) for columns in groupings)]

    def _build_sandwich(self, columns: tuple[str, ...], power: float, sampled: bool) -> Form:
        """Return Σ (c′Q_g′(I − H_g)^−power e_g)² over the cells of the cluster columns, or with none over the rows."""
        design = self.design
        if columns:
            # With one column, the first is the last, and the cells are its clusters.
            codes = renumber(design.clusters[columns[0]] * design.n + design.clusters[columns[-1]])
        else:
            codes = np.arange(design.n)
        weights = leverage_adjusted_weights(design, self.directions, codes, power, sampled) if power else self.weights
        return cluster_form(weights, codes) if columns else row_form(weights)


def _combine(forms: list[Form], factors: Floats, squared_critical: Floats, residuals: Residuals) -> Floats:
    """Return the squared half-widths from a match's forms and factors."""
    sums = np.stack([residuals.evaluate(form) for form in forms], axis=1)  # (terms, forms, samples)
    variances = factors[residuals.terms].mT @ sums  # (terms, matrices, samples)
    return variances.max(axis=1) * squared_critical[residuals.terms, None]
