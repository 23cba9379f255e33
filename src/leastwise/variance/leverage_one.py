"""The search for directions of leverage one, for the variances that do not look at leverage themselves.

A robust variance sums the scores within groups of rows: single rows, clusters or periods. If some combination of the
regressors and effects is 0 outside one group, the residuals are orthogonal to it whatever the errors are. Its score is
then 0, and the variance sees nothing of the error in that direction. The rule is the same for every such variance, and
only the groups differ.
"""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.notes import Note
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Covariance
from leastwise.variance.directions import joined_span
from leastwise.variance.leverage.driver import find_leverage_one
from leastwise.variance.leverage.route import Correction
from leastwise.variance.scores import Scores

# The share of a direction of Q that one cluster must hold to be searched, with absorbed effects and without.
CONCENTRATED = 0.1
_NEARLY_ALL = 0.9
_SINGULAR = 1e-9  # the meat's least eigenvalue, as a share of its largest or of the classical variance
_SMALL = 0.3  # the same, as a share of the classical variance, below which a fit with effects is searched


def with_leverage_one(
    covariance: Covariance, scores: Scores, groups: Clusters | None, meat: Floats, largest_share: float = 0.0
) -> Covariance:
    """Return the covariance with its directions of leverage one. Without `groups`, each row is a group.

    `meat` is the sum of the groups' squared scores, and `largest_share` the most of a coefficient that one group holds.
    They mostly show that no search is needed. With absorbed effects, a variance that gives no standard error in such a
    direction is always searched, whatever they say.
    """
    if not (scores.orthonormal or scores.influence):
        return covariance
    is_suspected = covariance.refuses_leverage_one or largest_share > CONCENTRATED
    # What least squares cannot see, no other estimator on the same columns can.
    meat_of_least_squares = None if scores.influence else meat
    leverage_one, cause = _search(scores.least_squares, groups, meat_of_least_squares, is_suspected)
    if leverage_one is None:
        return covariance
    if covariance.leverage_one is None:
        return replace(covariance, leverage_one=leverage_one, cause=cause)
    return replace(covariance, leverage_one=joined_span(covariance.leverage_one, leverage_one))


def _search(
    scores: Scores, groups: Clusters | None, meat: Floats | None, is_suspected: bool
) -> tuple[Floats | None, Note]:
    """Return the directions of leverage one in least squares, and their cause. A meat may spare the pass."""
    is_singular = False
    if meat is not None:
        # Scores have no part in such a direction, so a meat of full rank rules one out. With effects, the direction
        # lies partly among them, and as a rule leaves the meat small but not singular.
        eigenvalues = np.linalg.eigvalsh(meat)
        classical = scores.classical[0, 0]
        is_singular = bool(eigenvalues[0] <= _SINGULAR * max(eigenvalues[-1], classical))
        is_small = eigenvalues[0] < _SMALL * classical
        may_lie_among_effects = scores.effects and (is_suspected or is_small)
        if not (is_singular or may_lie_among_effects):
            return None, Note()
    share = _share_worth_searching(scores, groups, is_singular)
    return find_leverage_one(Correction(scores, groups, 1.0, searches_above=share))


def _share_worth_searching(scores: Scores, groups: Clusters | None, is_singular: bool) -> float:
    """Return how much of some direction of Q a cluster must hold to be searched. At 0, all are searched.

    A direction that lies in one cluster keeps most of its length there once the effects are taken out. Looking only
    at such clusters is many times as fast, and misses only a share of a contrast too small to matter to its error.
    """
    if not groups:
        return 0.0
    if not scores.effects:
        return _NEARLY_ALL
    # So few clusters leave the meat singular in any case. With more, that is a sign which calls for the whole search.
    if is_singular and groups.count > scores.k + 1:
        return 0.0
    return CONCENTRATED
