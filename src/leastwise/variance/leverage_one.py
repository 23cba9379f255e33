"""What the residuals cannot see, for the variances that do not look at leverage themselves.

A robust variance sums the scores within groups of rows: single rows, clusters or periods. If some combination of the
regressors and effects is 0 outside one group, the residuals are orthogonal to it whatever the errors are. Its score is
then 0, and the variance is blind to that direction. The rule is the same for every such variance, and only the groups
differ.
"""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.notes import Note
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Covariance, joined_span
from leastwise.variance.leverage.driver import find_leverage_one
from leastwise.variance.leverage.route import Correction
from leastwise.variance.scores import Scores

CONCENTRATED = 0.1  # the share of a direction of Q that one cluster must hold to be looked at
_SINGULAR = 1e-9
_SMALL = 0.3  # of the classical variance


def _directions(
    scores: Scores, groups: Clusters | None, meat: Floats | None, is_suspected: bool
) -> tuple[Floats | None, Note]:
    """Return the blind directions of least squares, and the cause. Without groups, each row is one."""
    is_singular = False
    if meat is not None:
        # Scores have no part in a blind direction, so a meat of full rank rules one out. With effects, a blind
        # direction lies partly among them, and as a rule leaves the meat small but not singular.
        spectrum = np.linalg.eigvalsh(meat)
        classical = scores.classical[0, 0]
        is_singular = bool(spectrum[0] <= _SINGULAR * max(spectrum[-1], classical))
        if not (is_singular or (scores.effects and (is_suspected or spectrum[0] < _SMALL * classical))):
            return None, Note()
    # A direction that lies in one cluster keeps most of its length there once the effects are taken out. Looking only
    # at such clusters is many times as fast, and misses only a share of a contrast too small to matter to its error.
    share = 0.0
    if groups and (not scores.effects or not is_singular or groups.count <= scores.k + 1):
        share = CONCENTRATED if scores.effects else 0.9
    return find_leverage_one(Correction(scores, groups, 1.0, searches_above=share))


def with_leverage_one(
    covariance: Covariance, scores: Scores, groups: Clusters | None, meat: Floats, largest_share: float = 0.0
) -> Covariance:
    """Return the covariance with the directions that it cannot see.

    `meat` is the sum of its groups' squared scores, and `largest_share` the most of a coefficient that one group holds.
    A variance that gives no error in a blind direction is always searched, whatever those say.
    """
    if not (scores.orthonormal or scores.influence):
        return covariance
    is_suspected = covariance.refuses_leverage_one or largest_share > CONCENTRATED
    # What least squares cannot see, no other estimator on the same columns can.
    leverage_one, cause = _directions(scores.least_squares, groups, None if scores.influence else meat, is_suspected)
    if leverage_one is None:
        return covariance
    if covariance.leverage_one is None:
        return replace(covariance, leverage_one=leverage_one, cause=cause)
    return replace(covariance, leverage_one=joined_span(covariance.leverage_one, leverage_one))
