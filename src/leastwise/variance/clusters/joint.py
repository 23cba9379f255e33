"""The shrunk F's sums over clusters, from each one's block of the hat matrix."""

from typing import Any

from leastwise.arrays import Floats
from leastwise.variance.cluster_leverage import SERIES_LIMIT, Batch, Held
from leastwise.variance.covariance import is_tight
from leastwise.variance.joint_sums import Crossings, JointSums, sums_of_blocks, sums_of_rows


def _unadjusted(contrasts: Floats, batch: Batch) -> JointSums:
    """Return the sums as they would be with no leverage."""
    along = batch.along(contrasts)
    if batch.outer is not None:
        return sums_of_rows(along, along)
    blocks = contrasts.T @ along
    return sums_of_blocks(blocks, blocks)


def _adjusted(contrasts: Floats, batch: Batch) -> tuple[JointSums, Crossings]:
    adjustment, leverage = batch.adjustment(0.5)
    along = batch.along(contrasts)
    adjusted = adjustment @ along
    if batch.outer is None:
        sums = sums_of_blocks(contrasts.T @ along, (adjustment @ contrasts).mT @ adjusted)
    elif batch.signs is None:
        sums = sums_of_rows(along, adjusted)
    else:  # Under sampling weights a part of the loadings may lie where the residuals are always 0.
        sums = sums_of_rows(adjustment @ (adjusted - batch.hat @ adjusted), adjusted)
    return sums, Crossings.of(batch.lift(adjusted), batch.signs, leverage > 0.5)


def joint_sums_by_cluster(contrasts: Floats, may_bound: bool, threads: int, held: Held) -> JointSums:
    """Return the sums for contrasts in the coordinates of the hat matrix. `may_bound` allows bounds that are tight."""
    q = contrasts.shape[1]
    work = 3 * held.k * q
    if may_bound and held.signs is None and held.leverage < SERIES_LIMIT:
        sums = JointSums(*held.total(lambda batch: _unadjusted(contrasts, batch), threads, work))
        most = sums.least / (1 - held.leverage)
        if is_tight(sums.least, most, q):
            return sums._replace(most=most)
    totals: tuple[Any, Any] = held.total(lambda batch: _adjusted(contrasts, batch), threads, work)
    sums = JointSums(*totals[0])
    return sums.exactly(sums.least + Crossings(*totals[1]).total(held.signs))
