"""What the residuals cannot see, for the variances that do not look at leverage themselves.

A robust variance sums the scores within groups of rows: single rows, clusters or periods. If some combination of the
regressors and effects is 0 outside one group, the residuals are orthogonal to it whatever the errors are. Its score is
then 0, and the variance is blind to that direction. The rule is the same for every such variance, and only the groups
differ.
"""

from dataclasses import replace

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.kernels.linear import FULL_LEVERAGE
from leastwise.notes import Note
from leastwise.variance.absorbed.corrections import CONCENTRATED, blind_spots
from leastwise.variance.cluster_leverage import ClusterLeverage
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Covariance, joined_span, lone_rows, span_of
from leastwise.variance.hat import hat_of
from leastwise.variance.scores import Scores

_SINGULAR = 1e-9
_SMALL = 0.3  # of the classical variance


def rows_of_leverage_one(scores: Scores) -> tuple[Floats | None, Note, float]:
    """Return the directions that lie in one row, the cause in words, and the largest leverage among other rows."""
    if scores.effects:
        return *blind_spots(scores, None), 1.0
    rows = scores.rows

    def summarise(block: Block) -> tuple[list[float], list[tuple[int, Floats]]]:
        q = kernels.transform(rows(block))[:-1]
        leverage = np.einsum("ij,ij->j", q, q)
        is_full = leverage >= FULL_LEVERAGE
        lone = zip(block.rows.positions[is_full].tolist(), q.T[is_full], strict=True)
        return [leverage[~is_full].max(initial=0.0)], list(lone)

    largest, lone = scores.sample.total(summarise)
    if not lone:
        return None, Note(), max(largest)
    positions, directions = zip(*lone, strict=True)
    return span_of(np.array(directions).T), lone_rows(scores.sample, list(positions)), max(largest)


def _blind_directions(
    scores: Scores, groups: Clusters | None, meat: Floats | None, is_suspected: bool
) -> tuple[Floats | None, Note]:
    """Return the blind directions of least squares, and the cause. Without groups, each row is one."""
    is_singular = True
    if meat is not None:
        # Scores have no part in a blind direction, so a meat of full rank rules one out. With effects, a blind
        # direction lies partly among them, and as a rule leaves the meat small but not singular.
        spectrum = np.linalg.eigvalsh(meat)
        classical = scores.classical[0, 0]
        is_singular = bool(spectrum[0] <= _SINGULAR * max(spectrum[-1], classical))
        if not (is_singular or (scores.effects and (is_suspected or spectrum[0] < _SMALL * classical))):
            return None, Note()
    if groups is None:
        return rows_of_leverage_one(scores)[:2]
    if scores.effects:
        return blind_spots(scores, groups, concentrated_only=not is_singular)
    return ClusterLeverage(scores.sample, hat_of(scores), groups).blind()


def with_blind_spots(
    covariance: Covariance, scores: Scores, groups: Clusters | None, meat: Floats, largest_share: float = 0.0
) -> Covariance:
    """Return the covariance with the directions that it cannot see.

    `meat` is the sum of its groups' squared scores, and `largest_share` the most of a coefficient that one group holds.
    A variance that gives no error in a blind direction is always searched, whatever those say.
    """
    if not (scores.orthonormal or scores.influence):
        return covariance
    is_suspected = covariance.refuses_blind or largest_share > CONCENTRATED
    # What least squares cannot see, no other estimator on the same columns can.
    blind, cause = _blind_directions(scores.least_squares, groups, None if scores.influence else meat, is_suspected)
    if blind is None:
        return covariance
    if covariance.blind is None:
        return replace(covariance, blind=blind, cause=cause)
    return replace(covariance, blind=joined_span(covariance.blind, blind))
