"""Tests by auxiliary regression, of whether the last columns add anything under the fit's own variance."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import Absorber, Within
from leastwise.arrays import Floats
from leastwise.design.sample import Sample
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.solve import solve
from leastwise.model.contrasts.standard_errors import calibrating
from leastwise.model.contrasts.wald import f_test
from leastwise.model.results import JointTest
from leastwise.variance.covariance import Contrasts, Covariance, Vcov


class Addition(NamedTuple):
    """What q added columns contribute to a regression."""

    test: JointTest
    share: float  # of what the leading columns leave, the part that the added ones explain
    values: Floats  # (q,): the added coordinates of θ
    variances: tuple[Floats, ...]  # each (q, q): their calibrated variance, followed by any floors
    covariance: Covariance | None  # None if there was nothing to test, or the fit is perfect


def added_columns(
    name: str, sample: Sample | Within, leading: int, vcov: Vcov, effects: Absorber | None = None
) -> Addition:
    """Return the test that some columns add nothing to those before them.

    Blocks hold `leading` columns, then the ones to test, then the outcome, all with the effects taken out.
    """
    solution = _solve(sample, effects)
    kept_leading = int(solution.coefficients.kept[:leading].sum())
    values = solution.theta[kept_leading:]
    q = len(values)
    explained = float(values @ values)
    share = explained / (explained + solution.ss_residual) if explained else 0.0
    if not q or not solution.ss_residual:
        statistic = np.inf if explained else np.nan
        p_value = 0.0 if explained else np.nan
        test = JointTest(name, statistic, q, solution.df_residual, p_value, vcov.name)
        return Addition(test, share, values, (np.zeros((q, q)),), None)

    contrasts = np.eye(solution.k)[:, solution.k - q :]
    no_singles = contrasts[:, :0]
    covariance = vcov.estimate(solution.scores, Contrasts(no_singles, contrasts))
    test = f_test(name, covariance, contrasts, values, covariance.joint)
    scaling = calibrating(covariance, contrasts) @ contrasts.T
    matrices = (covariance.matrix, *covariance.floors)
    variances = tuple(scaling @ matrix @ scaling.T for matrix in matrices)
    return Addition(test, share, values, variances, covariance)


def _solve(sample: Sample | Within, effects: Absorber | None) -> Solution:
    """Return the regression of the last column on the others, which knows of the effects that were taken out."""
    if isinstance(sample, Within):
        return solve(sample.sample, intercept=False, within=sample, each_digit=False)
    solution = solve(sample, intercept=False, each_digit=False)
    return replace(solution, effects=effects)
