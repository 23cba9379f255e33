"""Joint tests of a model's coefficients: which test answers, and of which part of a hypothesis."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.model import wald
from leastwise.model.results import SHRUNK, JointTest
from leastwise.model.shrunk import shrunk_f
from leastwise.notes import note
from leastwise.variance.covariance import Covariance
from leastwise.variance.degrees import DegreesOfFreedom, Shrinkage, shrinkage_of
from leastwise.variance.directions import visible_part

BORROWED_DF = note(
    "borrowed df",
    "A saved model has no rows, so the degrees of freedom are the smallest among the coefficients involved.",
)
_HIGH_LEVERAGE = 3  # in 1 / (1 − leverage)


def smallest_df(covariance: Covariance, involved: Flags) -> Floats:
    """Return the least degrees of freedom among the coefficients that each column of `involved` flags."""
    assert covariance.singles
    known: Floats = np.fmin.reduce(np.where(involved, covariance.singles.df[:, None], np.nan), axis=0)
    return np.nan_to_num(known, nan=1.0)


def _shrunk_test(
    name: str, covariance: Covariance, directions: Floats, values: Floats, shrinkage: Shrinkage
) -> JointTest:
    """Return the shrunk F test of orthonormal contrasts, to none of which the variance is blind."""
    q = len(values)
    scaled = directions @ wald.calibrating(covariance, directions).T
    variance = scaled.T @ covariance.matrix @ scaled
    if not (variance.trace() > wald.CANCELLED * np.abs(covariance.matrix).max() and shrinkage.trace_df > 0):
        template = "The test of {test} is not estimable: the residuals say nothing of its error."
        notes = (note("short of rank", template, test=name),) if covariance.matrix.any() else ()
        return JointTest(name, np.nan, q, np.nan, np.nan, covariance.name, SHRUNK, notes)
    statistic, df = shrunk_f(values, variance, shrinkage)
    cautions = []
    if shrinkage.largest_leverage > _HIGH_LEVERAGE:
        template = "Part of the test of {test} rests on {groups} of high leverage, so it has little power there."
        groups = "clusters" if covariance.clusters else "stretches of time" if covariance.calibration else "rows"
        cautions.append(note("test of high leverage", template, test=name, groups=groups))
    if shrinkage.is_approximate:
        template = "The test of {test} has approximate degrees of freedom, as the exact ones would take too long."
        cautions.append(note("bounded test", template, test=name))
    p_value = wald.f_tail(statistic, q, df)
    return JointTest(name, statistic, q, df, p_value, covariance.name, SHRUNK, tuple(cautions))


def _of_the_visible_part(test: JointTest, restrictions: int) -> JointTest:
    template = "F tests only what is estimable: {tested} of its {all} restrictions."
    return replace(test, notes=(note("partial test", template, tested=test.df_num, all=restrictions), *test.notes))


def _visible_name(name: str, visible: Floats, directions: Floats) -> str:
    return name if visible.shape == directions.shape else f"the estimable part of {name}"


def overall_test(name: str, covariance: Covariance, directions: Floats, values: Floats) -> JointTest:
    """Test the orthonormal contrasts that the variance was asked about, or else the part of them that it can see."""
    visible = visible_part(covariance.leverage_one, directions, covariance.tolerated)
    visible_values = values if visible is directions else visible.T @ (directions @ values)
    title = _visible_name(name, visible, directions)
    if shrinkage := covariance.shrinkage:
        part = _shrunk_test(title, covariance, visible, visible_values, shrinkage)
        return part if visible is directions else _of_the_visible_part(part, len(values))
    whole = wald.f_test(name, covariance, directions, values, covariance.joint)
    if not np.isnan(whole.statistic) or not 0 < visible.shape[1] < len(values):
        return whole
    part = wald.f_test(title, covariance, visible, visible_values, covariance.joint)
    return whole if np.isnan(part.statistic) else _of_the_visible_part(part, len(values))


def _hotelling_or_wald(
    name: str, covariance: Covariance, directions: Floats, values: Floats, involved: Flags
) -> JointTest:
    """Return Wald's test, with Hotelling's correction if each contrast has its own degrees of freedom."""
    eta, notes = None, []
    has_leverage_one = covariance.any_leans_on_leverage_one(directions)
    if covariance.degrees and not has_leverage_one:
        eta = covariance.degrees.joint(directions)
    elif covariance.answers and not has_leverage_one:
        # The F's denominator has η − q + 1 degrees of freedom.
        smallest = smallest_df(covariance, np.atleast_2d(involved.any(axis=1)).T)
        eta = DegreesOfFreedom(smallest + len(values) - 1, np.zeros(1, dtype=bool))
        notes.append(BORROWED_DF)
    test = wald.f_test(name, covariance, directions, values, eta)
    if has_leverage_one and not np.isnan(test.statistic):
        template = "The test of {test} rejects too readily, because {cause}."
        notes.append(note("understated test", template, test=name, cause=covariance.cause))
    return replace(test, notes=(*test.notes, *notes))


def joint_test(
    name: str, covariance: Covariance, contrasts: Floats, values: Floats, involved: Flags, overall: Floats | None
) -> JointTest:
    """Test linearly independent contrasts together. `involved` says which coefficients each draws on.

    `overall` holds the contrasts of the overall test if the shrunk F is wanted, and is None for Hotelling's.
    """
    directions, lengths = wald.normalised(contrasts)
    directions, root = np.linalg.qr(directions)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.linalg.solve(root.T, values / lengths).astype(np.float64)
        if overall is None or not covariance.answers:
            return _hotelling_or_wald(name, covariance, directions, values, involved)
        is_overall = overall.shape == directions.shape and np.allclose(overall @ (overall.T @ directions), directions)
        if is_overall and covariance.shrinkage:  # Even a saved model has the sums for these.
            return overall_test(name, covariance, overall, overall.T @ (directions @ values))
        visible = visible_part(covariance.leverage_one, directions, covariance.tolerated)
        if not (covariance.degrees and visible.size):
            return _hotelling_or_wald(name, covariance, directions, values, involved)
        title, visible_values = _visible_name(name, visible, directions), visible.T @ (directions @ values)
        if visible.shape[1] == 1:
            test = wald.f_test(title, covariance, visible, visible_values, covariance.degrees.single(visible))
        else:
            test = _shrunk_test(title, covariance, visible, visible_values, shrinkage_of(covariance.degrees, visible))
    return test if visible is directions else _of_the_visible_part(test, len(values))
