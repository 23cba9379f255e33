"""The values β that a regression of y − βx on the instruments does not reject (Anderson and Rubin 1949).

Write β = b + t·unit. The slopes g(t) on the m excluded instruments are linear in t, and their variance V(t) is
quadratic. The test accepts where g′V⁻¹g is at most a critical value, which is where the m × m matrix

    critical·V(t) − g(t)g(t)′ = A + Bt + Ct²

has no negative eigenvalue. So the set's ends are among the roots of its determinant. Where the variance has floors,
it is enough that any one of the variances accepts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.estimates import Estimates, Stages
from leastwise.inference.auxiliary import Addition
from leastwise.inference.instruments.first_stages import OnInstruments, partialled_regressor
from leastwise.model.contrasts.distributions import f_critical_value
from leastwise.variance.covariance import Vcov

_LARGEST_CRITICAL = 1e8  # Beyond it there are next to no degrees of freedom, and rounding alone would place any gap.
_IMAGINARY_ROUNDING = 1e-9  # relative to a root that is taken to be real


class _MatrixQuadratic(NamedTuple):
    """A + Bt + Ct², for symmetric m × m matrices."""

    a: Floats
    b: Floats
    c: Floats

    def real_roots(self) -> list[float]:
        """Return the t at which it is singular, as the eigenvalues of its companion matrix."""
        m = len(self.a)
        upper = [np.zeros((m, m)), np.eye(m)]
        lower = [-np.linalg.solve(self.c, self.a), -np.linalg.solve(self.c, self.b)]
        roots = np.linalg.eigvals(np.block([upper, lower]))
        is_real = np.abs(roots.imag) <= _IMAGINARY_ROUNDING * np.abs(roots)
        return roots.real[is_real].tolist()

    def accepts_between(self, low: float, high: float) -> bool:
        """Say whether it has no negative eigenvalue between two ends that have no root between them."""
        if np.isfinite([low, high]).all():
            t = (low + high) / 2
            matrix = self.a + self.b * t + self.c * t * t
        else:
            matrix = self.c
        return np.linalg.eigvalsh(matrix)[0] >= 0


def anderson_rubin_set(
    estimates: Estimates, stages: Stages, vcov: Vcov, first_stage: Addition, level: float, regress: OnInstruments
) -> tuple[tuple[float, float], ...] | None:
    """Return the intervals that make up the set for the one endogenous regressor, or None if it is not estimable."""
    (position,) = stages.endogenous.values()
    regressor = partialled_regressor(stages, position)
    unit = np.sqrt(estimates.ss_residual) / np.linalg.norm(regressor)
    residual = np.eye(len(regressor))[-1]
    at_zero = regress("AR", vcov, residual)
    test = at_zero.test
    covariance = at_zero.covariance
    if not covariance or not np.isfinite([test.statistic, first_stage.test.statistic]).all():
        return None
    if covariance.persistence is not None:  # One working model serves every β.
        vcov = replace(vcov, persistence=covariance.persistence)
        first_stage = regress("AR", vcov, regressor)
    at_one = regress("AR", vcov, residual - unit * regressor)

    m = test.df_num
    hotelling = (test.df_den + m - 1) / test.df_den if covariance.joint else 1.0
    critical = m * f_critical_value(m, test.df_den, level) * hotelling
    if not critical < _LARGEST_CRITICAL:
        return ((-np.inf, np.inf),)

    def slacks(regression: Addition) -> Iterator[Floats]:
        """Yield critical·V − gg′ for each of a regression's variances."""
        for variance in regression.variances:
            yield (critical * variance - np.outer(regression.values, regression.values)) / estimates.ss_residual

    quadratics = []
    for a, whole, curvature in zip(slacks(at_zero), slacks(at_one), slacks(first_stage), strict=False):
        c = curvature * unit**2
        quadratics.append(_MatrixQuadratic(a, whole - a - c, c))
    values, _ = estimates.coefficients.each()
    return _accepted_intervals(quadratics, values[position], unit)


def _accepted_intervals(
    quadratics: Sequence[_MatrixQuadratic], estimate: float, unit: float
) -> tuple[tuple[float, float], ...]:
    """Return the intervals of β in which any of the quadratics accepts, with those that touch joined."""
    roots = sorted(root for quadratic in quadratics for root in quadratic.real_roots())
    accepted: list[tuple[float, float]] = []
    for low, high in pairwise([-np.inf, *roots, np.inf]):
        if not any(quadratic.accepts_between(low, high) for quadratic in quadratics):
            continue
        start = float(estimate + unit * low)
        stop = float(estimate + unit * high)
        if accepted and accepted[-1][1] == start:
            start, _ = accepted.pop()
        accepted.append((start, stop))
    return tuple(accepted)
