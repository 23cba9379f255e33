"""Every estimator, and the one way to run them."""

from collections.abc import Mapping
from typing import Any

from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError
from leastwise.estimators.eiv import EIV
from leastwise.estimators.estimates import Estimation, Estimator
from leastwise.estimators.event_study import EVENT_STUDY
from leastwise.estimators.fgls import FGLS
from leastwise.estimators.glm.estimators import LOGIT, POISSON, PROBIT
from leastwise.estimators.iv import IV
from leastwise.estimators.ols import OLS
from leastwise.estimators.truncated import TRUNCATED

ESTIMATORS = {
    estimator.name: estimator for estimator in (OLS, FGLS, IV, TRUNCATED, EIV, EVENT_STUDY, POISSON, LOGIT, PROBIT)
}
# The others' options belong to one outcome or one formula.
ESTIMATORS_FOR_MANY = ("ols", "fgls", "poisson", "logit", "probit")


def estimate(estimator: Estimator, problem: Problem, parameters: Mapping[str, Any]) -> Estimation:
    """Fit a problem with the estimator's own options, or refuse a formula that the estimator cannot take."""
    if problem.design.formula.instrumented and not estimator.instrumented:
        raise LeastwiseError("The formula has instruments in square brackets. Fit it with iv.")
    if estimator.instrumented and not problem.design.formula.instrumented:
        raise LeastwiseError(f"{estimator.name} needs instruments in the formula, as in y ~ w + [x ~ z1 + z2].")
    if problem.groupings and not estimator.absorbs:
        raise LeastwiseError(f"{estimator.name} cannot absorb effects. Write them as dummies, as in y ~ x + C(g).")
    return estimator.fit(problem, **parameters)
