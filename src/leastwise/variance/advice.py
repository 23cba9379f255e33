"""The advice to cluster, for a fit that absorbs its units' effects and treats their rows as independent."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, quoted
from leastwise.notes import Note, note
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Covariance
from leastwise.variance.directions import variances_of
from leastwise.variance.liang_zeger import one_way
from leastwise.variance.scores import Scores

_FEWEST_UNITS = 8  # that give a clustered variance worth comparing with
_LEAST_RATIO = 1.2  # of the clustered variance to the fit's own, below which nothing is said


def clustering_advice(scores: Scores, contrasts: Floats, covariance: Covariance) -> tuple[Note, ...]:
    """Return a note if clustering by unit gives some contrast a far larger variance than `covariance` does.

    The unit is the absorbed effect with most levels. Taking out its effect can leave a unit's errors correlated.
    """
    assert scores.effects
    units = scores.effects.layout.groupings[0]
    if units.count < _FEWEST_UNITS:
        return ()
    clusters = Clusters.of(scores.sample, units.effect.columns[0])
    if clusters.count < _FEWEST_UNITS:
        return ()
    try:
        sums = one_way(scores, clusters, contrasts)
    except LeastwiseError:  # The sample has one cluster.
        return ()

    clustered = variances_of(sums.meat, contrasts)
    unclustered = variances_of(covariance.matrix, contrasts)
    # A variance from G clusters has a relative standard error of about √(2 / G), and two of those may be chance.
    ratio_by_chance = 1 + 2 * np.sqrt(2 / sums.effective)
    is_far = (unclustered > 0) & (clustered > unclustered * np.maximum(_LEAST_RATIO, ratio_by_chance))
    if not is_far.any():
        return ()
    ratio = float(np.sqrt(clustered[is_far] / unclustered[is_far]).max())
    template = (
        "The residuals of rows with the same {column} are correlated, so these standard errors are too small: "
        "clustered ones are up to {ratio:.1f} times as large. Use cluster={column}."
    )
    return (note("cluster", template, column=quoted(clusters.column), ratio=ratio),)
