"""Joint tests of a model's coefficients: which test answers, and of which part of a hypothesis.

The *visible* part of a hypothesis is the combinations of its contrasts that lean on no direction of leverage one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.model.contrasts.distributions import f_tail
from leastwise.model.contrasts.shrunk import shrunk_f
from leastwise.model.contrasts.standard_errors import CANCELLED, calibrating, normalised
from leastwise.model.contrasts.uncertainty import BORROWED_DF, smallest_df
from leastwise.model.contrasts.wald import f_test
from leastwise.model.results import SHRUNK, JointTest
from leastwise.notes import note
from leastwise.variance.covariance import Covariance
from leastwise.variance.degrees import DegreesOfFreedom, Shrinkage, shrinkage_of

_HIGH_LEVERAGE = 3  # in 1 / (1 − leverage), above which a note warns of little power


def overall_test(name: str, covariance: Covariance, directions: Floats, values: Floats) -> JointTest:
    """Test the orthonormal contrasts that the variance was asked about, or else the part of them that it can see."""
    q = len(values)
    visible = covariance.visible_part(directions)
    visible_values = values if visible is directions else visible.T @ (directions @ values)
    part = _Part(_name_of_part(name, visible, directions), visible, visible_values)
    if covariance.shrinkage:
        return _with_note_if_partial(_shrunk_test(part, covariance, covariance.shrinkage), q)

    whole_test = f_test(name, covariance, directions, values, covariance.joint)
    if not np.isnan(whole_test.statistic) or not 0 < visible.shape[1] < q:
        return whole_test
    part_test = f_test(part.name, covariance, part.directions, part.values, covariance.joint)
    return whole_test if np.isnan(part_test.statistic) else _with_note_if_partial(part_test, q)


def joint_test(
    name: str, covariance: Covariance, contrasts: Floats, values: Floats, involved: Flags, overall: Floats | None
) -> JointTest:
    """Test linearly independent contrasts together. `involved` says which coefficients each draws on.

    `overall` holds the contrasts of the overall test if the shrunk F is wanted, and is None for Hotelling's.
    """
    unit_contrasts, lengths = normalised(contrasts)
    directions, triangle = np.linalg.qr(unit_contrasts)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.linalg.solve(triangle.T, values / lengths).astype(np.float64)
        if overall is None or not covariance.answers:
            return _hotelling_or_wald(name, covariance, directions, values, involved)
        is_overall = overall.shape == directions.shape and np.allclose(overall @ (overall.T @ directions), directions)
        if is_overall and covariance.shrinkage:  # Even a saved model has the sums for these.
            return overall_test(name, covariance, overall, overall.T @ (directions @ values))

        visible = covariance.visible_part(directions)
        if not (covariance.degrees and visible.size):
            return _hotelling_or_wald(name, covariance, directions, values, involved)
        part = _Part(_name_of_part(name, visible, directions), visible, visible.T @ (directions @ values))
        if visible.shape[1] == 1:
            test = f_test(part.name, covariance, visible, part.values, covariance.degrees.single(visible))
        else:
            test = _shrunk_test(part, covariance, shrinkage_of(covariance.degrees, visible))
    return _with_note_if_partial(test, len(values))


class _Part(NamedTuple):
    """The visible part of a hypothesis, which is mostly the whole of it."""

    name: str
    directions: Floats
    values: Floats


def _name_of_part(name: str, visible: Floats, directions: Floats) -> str:
    return name if visible.shape == directions.shape else f"the estimable part of {name}"


def _with_note_if_partial(test: JointTest, restrictions: int) -> JointTest:
    """Return the test, with a first note if it covers fewer restrictions than the hypothesis has."""
    if test.df_num == restrictions:
        return test
    template = "F tests only {tested} of its {all} restrictions, since the rest are not estimable."
    return replace(test, notes=(note("partial test", template, tested=test.df_num, all=restrictions), *test.notes))


def _shrunk_test(part: _Part, covariance: Covariance, shrinkage: Shrinkage) -> JointTest:
    """Return the shrunk F test of the visible part of a hypothesis."""
    name = part.name
    q = len(part.values)
    calibrated = part.directions @ calibrating(covariance, part.directions).T
    variance = calibrated.T @ covariance.matrix @ calibrated
    if not (variance.trace() > CANCELLED * np.abs(covariance.matrix).max() and shrinkage.trace_df > 0):
        template = "The test of {test} is not estimable: the residuals cannot show how precise these estimates are."
        reasons = (note("short of rank", template, test=name),) if covariance.matrix.any() else ()
        return JointTest(name, np.nan, q, np.nan, np.nan, covariance.name, SHRUNK, reasons)

    statistic, df = shrunk_f(part.values, variance, shrinkage)
    notes = []
    if shrinkage.largest_leverage > _HIGH_LEVERAGE:
        template = (
            "Part of the test of {test} rests on {groups} of high leverage (with unusual values of the regressors), "
            "so it can easily miss a real difference there."
        )
        notes.append(note("test of high leverage", template, test=name, groups=_groups_of(covariance)))
    if shrinkage.is_approximate:
        template = (
            "The test of {test} has approximate degrees of freedom, as the exact ones would take too long. So its "
            "p-value is approximate too."
        )
        notes.append(note("bounded test", template, test=name))
    return JointTest(name, statistic, q, df, f_tail(statistic, q, df), covariance.name, SHRUNK, tuple(notes))


def _groups_of(covariance: Covariance) -> str:
    """Return the word for what a variance sums its scores within."""
    if covariance.clusters:
        return "clusters"
    return "stretches of time" if covariance.calibration else "rows"


def _hotelling_or_wald(
    name: str, covariance: Covariance, directions: Floats, values: Floats, involved: Flags
) -> JointTest:
    """Return Wald's test, with Hotelling's correction if each contrast has its own degrees of freedom."""
    eta = None
    notes = []
    has_leverage_one = covariance.any_leans_on_leverage_one(directions)
    if covariance.degrees and not has_leverage_one:
        eta = covariance.degrees.joint(directions)
    elif covariance.answers and not has_leverage_one:
        # A saved model borrows the degrees of freedom of the F's denominator, which are η − q + 1.
        smallest = smallest_df(covariance, np.atleast_2d(involved.any(axis=1)).T)
        eta = DegreesOfFreedom(smallest + len(values) - 1, np.zeros(1, dtype=bool))
        notes.append(BORROWED_DF)
    test = f_test(name, covariance, directions, values, eta)
    if has_leverage_one and not np.isnan(test.statistic):
        template = "The test of {test} rejects too readily, because {cause}. Do not rely on a small p-value from it."
        notes.append(note("understated test", template, test=name, cause=covariance.cause))
    return replace(test, notes=(*test.notes, *notes))
