"""Wald's F test of several contrasts, Hotelling's correction to it, and the reasons why it may not be estimable."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import counted
from leastwise.model.contrasts.distributions import f_tail
from leastwise.model.contrasts.standard_errors import CANCELLED, calibrating, exceeds
from leastwise.model.results import HOTELLING, WALD, JointTest
from leastwise.notes import Note, note
from leastwise.variance.covariance import Covariance
from leastwise.variance.degrees import DegreesOfFreedom

_NO_DF = 1e-8  # degrees of freedom that are 0 but for rounding


def f_test(
    name: str, covariance: Covariance, directions: Floats, values: Floats, eta: DegreesOfFreedom | None
) -> JointTest:
    """Return Wald's F test of q orthonormal contrasts.

    Given Hotelling's η, the statistic is scaled by (η − q + 1) / η, and has η − q + 1 degrees of freedom.
    """
    q = len(values)
    method = HOTELLING if eta is not None and q > 1 else WALD

    def not_estimable(*notes: Note) -> JointTest:
        return JointTest(name, np.nan, q, np.nan, np.nan, covariance.name, method, notes)

    is_zero = not covariance.matrix.any()
    if not q or (is_zero and covariance.leverage_one is None):
        return not_estimable()
    if (covariance.refuses_leverage_one or is_zero) and covariance.any_leans_on_leverage_one(directions):
        reason = " under {vcov}, because {cause}."
        return not_estimable(
            _why_not("test of leverage one", name, reason, vcov=covariance.name, cause=covariance.cause)
        )

    # A variance with floors takes the smallest statistic among the matrices that are positive definite.
    variance = directions.T @ covariance.matrix @ directions
    floors = [directions.T @ floor @ directions for floor in covariance.floors]
    noise = CANCELLED * max(variance.trace(), np.abs(covariance.matrix).max())
    usable = [candidate for candidate in (variance, *floors) if exceeds(candidate, noise)]
    if not usable or (floors and q >= min(covariance.clusters)):
        return not_estimable(_note_on_rank(name, covariance, variance, noise))

    if covariance.calibration:
        working, expected = (directions.T @ matrix @ directions for matrix in covariance.calibration)
        if not exceeds(expected, CANCELLED * working.trace()):
            return not_estimable(_why_not("short of rank", name, ": the series is too short."))
        values = np.linalg.solve(calibrating(covariance, directions), values).astype(np.float64)
    statistic = min(float(values @ np.linalg.solve(candidate, values) / q) for candidate in usable)

    df = covariance.df
    notes = []
    if eta is not None:
        df = float(eta.df[0]) - q + 1
        if not df > _NO_DF:
            reason = ": with {restrictions}, {vcov} has no degrees of freedom left. Test fewer at once."
            restrictions = counted(q, "restriction")
            return not_estimable(_why_not("no df", name, reason, restrictions=restrictions, vcov=covariance.name))
        statistic *= df / float(eta.df[0])
        if eta.bounded[0]:
            template = (
                "The test of {test} uses a lower bound on its degrees of freedom, so it is conservative: it rejects "
                "less readily than it could."
            )
            notes.append(note("bounded test", template, test=name))
    return JointTest(name, statistic, q, df, f_tail(statistic, q, df), covariance.name, method, tuple(notes))


def _why_not(kind: str, name: str, reason: str, **fields: str) -> Note:
    """Return the note that a test is not estimable. `reason` is the template of the rest of the sentence."""
    return note(kind, "The test of {test} is not estimable" + reason, test=name, **fields)


def _note_on_rank(name: str, covariance: Covariance, variance: Floats, noise: float) -> Note:
    """Return the note on a test whose q × q variance is not positive definite, or that has too many restrictions."""
    restrictions = counted(len(variance), "restriction")
    if covariance.floors:
        have = f"{restrictions}, which is too many"
    else:
        eigenvalues = np.linalg.eigvalsh(variance)
        if eigenvalues[0] < -noise:
            reason = ": the two-way clustered variance came out negative for a part of it. Cluster by one column only."
            return _why_not("negative test", name, reason)
        have = f"{restrictions}, and the residuals can test only {np.count_nonzero(eigenvalues > noise)} of them"
    if covariance.clusters:
        have += f" (with {counted(min(covariance.clusters), 'cluster')})"
    return _why_not("short of rank", name, ": it has {have}. Test fewer at once.", have=have)
