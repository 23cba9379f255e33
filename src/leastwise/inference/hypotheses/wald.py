"""Wald's tests of restrictions, and the test that takes their place under weak instruments."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from leastwise.errors import LeastwiseError, quoted
from leastwise.inference.hypotheses.restrictions import Restrictions
from leastwise.inference.instruments.assessment import WEAK
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest
from leastwise.notes import note

T = TypeVar("T", bound=Contrast | JointTest)


def default_test(
    model: Model, restrictions: Restrictions, level: float, alternative: str, method: str | None = None
) -> Contrast | JointTest:
    """Return Wald's test, but for one endogenous coefficient the test that its own interval comes from."""
    return weak_iv_robust_test(model, restrictions, wald_test(model, restrictions, level, alternative, method))


def wald_test(
    model: Model, restrictions: Restrictions, level: float, alternative: str, method: str | None = None
) -> Contrast | JointTest:
    """Return the test under the fit's variance: by t for one restriction, or by the joint test that `method` names."""
    name = restrictions.name
    count = len(restrictions.values)
    if count > 1 and alternative != "two-sided":
        raise LeastwiseError(f"A one-sided test takes one restriction, and {quoted(name)} has {count}.")
    if restrictions.problem:
        nan = np.nan
        vcov = model.covariance.name
        notes = (restrictions.problem,)
        if count > 1:
            return JointTest(name, statistic=nan, df_num=count, df_den=nan, p_value=nan, vcov=vcov, notes=notes)
        return Contrast(name, nan, nan, nan, nan, nan, nan, nan, level, vcov, alternative, notes=notes)
    if count > 1:
        return model.joint_test(name, restrictions.contrasts, restrictions.values, restrictions.involved, method)
    uncertainty = model.uncertainty(restrictions.contrasts, restrictions.involved)
    [contrast] = model.t_tests([name], restrictions.values, uncertainty, level, alternative)
    return replace(
        contrast,
        method="t" if restrictions.linear else "delta method",
        notes=tuple(model.explain_uncertainty([name], uncertainty)),
    )


def weak_iv_robust_test(model: Model, restrictions: Restrictions, result: T) -> T | Contrast:
    """Return a Wald result made to hold under weak instruments, where that is needed and possible.

    It is possible for a linear function of one endogenous coefficient. Any other test that involves such a coefficient
    gets a caution if the instruments are weak.
    """
    reduced_form = model.reduced_form
    involved = np.flatnonzero(restrictions.involved.any(axis=1)).tolist()
    if reduced_form is None or restrictions.problem or set(involved).isdisjoint(reduced_form.positions):
        return result
    if isinstance(result, Contrast) and restrictions.linear and len(involved) == 1:
        [position] = involved
        # The restriction's contrast is a multiple of the coefficient's, which their largest entries give best.
        _, contrasts = model.estimates.coefficients.each()
        largest = np.abs(contrasts[:, position]).argmax()
        multiple = float(restrictions.contrasts[largest, 0] / contrasts[largest, position])
        return model.weak_iv_robust(result, position, multiple)
    assert model.instruments
    if all(test.statistic >= WEAK for test in model.instruments.first_stage.values()):
        return result
    template = (
        "{test} is by Wald's method, which needs stronger instruments than these. Do not rely on its p-value or "
        "interval."
    )
    caution = note("wald under weakness", template, test=quoted(result.name))
    return replace(result, notes=(*result.notes, caution))
