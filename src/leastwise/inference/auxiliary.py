"""Tests by auxiliary regression: do the last columns add anything, under the fit's own variance?"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import Absorber, Within
from leastwise.arrays import Floats
from leastwise.design.sample import Sample
from leastwise.estimators.solver.solve import Solution, solve
from leastwise.model.results import JointTest
from leastwise.model.wald import calibrating, f_test
from leastwise.variance.covariance import Contrasts, Covariance, Vcov


class Addition(NamedTuple):
    test: JointTest
    share: float  # of what the leading columns leave, the part that the added ones explain
    values: Floats  # the added coordinates,
    variances: tuple[Floats, ...]  # and their calibrated variance, followed by any floors
    covariance: Covariance | None


def added_coordinates(solution: Solution, leading: int) -> Floats:
    return solution.theta[int(solution.coefficients.kept[:leading].sum()) :]


def added_columns(
    name: str, sample: Sample | Within, leading: int, vcov: Vcov, effects: Absorber | None = None
) -> Addition:
    """Blocks hold `leading` columns, then the ones to test, then the outcome, all with the effects taken out."""
    if isinstance(sample, Within):
        solution = solve(sample.sample, intercept=False, within=sample, each_digit=False)
    else:
        solution = replace(solve(sample, intercept=False, each_digit=False), effects=effects)
    values = added_coordinates(solution, leading)
    q, k = len(values), solution.k
    explained = float(values @ values)
    share = explained / (explained + solution.ss_residual) if explained else 0.0
    if not q or not solution.ss_residual:
        statistic, p_value = (np.inf, 0.0) if q and explained else (np.nan, np.nan)
        test = JointTest(name, statistic, q, solution.df_residual, p_value, vcov.name)
        return Addition(test, share, values, (np.zeros((q, q)),), None)
    joint = np.eye(k)[:, k - q :]
    covariance = vcov.estimate(solution.scores, Contrasts(joint[:, :0], joint))
    test = f_test(name, covariance, joint, values, covariance.joint)
    scaling = calibrating(covariance, joint) @ joint.T
    variances = tuple(scaling @ matrix @ scaling.T for matrix in (covariance.matrix, *covariance.floors))
    return Addition(test, share, values, variances, covariance)
