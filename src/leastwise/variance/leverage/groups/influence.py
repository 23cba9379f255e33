"""The cluster jackknife of scores that are not a residual times Q, such as those of `truncated` and `eiv`.

Such an estimator has some *sets* of k scores in the basis Q, and perhaps some other scores. A cluster's sum of each set
is corrected as that of least squares would be, and the others are left as they are.
"""

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.execution.sums import GroupSums
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.leverage.adjustment.dense_powers import matrix_powers
from leastwise.variance.leverage.pieces.cross_products import sum_cross_products
from leastwise.variance.leverage.pieces.piece import PIECE_VALUES
from leastwise.variance.leverage.route import Correction
from leastwise.variance.scores import Influence, summable


def _sum_scores(influence: Influence, clusters: Clusters) -> tuple[Floats, int]:
    """Return each cluster's sums as (cluster, score), with the sets first, and the number of those sets."""
    # The functions below may be sent to workers, so they refer to these two and not to the sample.
    rows = influence.least_squares.rows
    scores_of = influence.scores

    def scores(block: Block) -> tuple[Floats, Floats]:
        return scores_of(block, kernels.transform(rows(block)))

    def with_constant(block: Block) -> tuple[Integers, MappedRows, list[None]]:
        sets, others = scores(block)
        columns = [*sets.reshape(-1, block.rows.size), *others, ones(block.rows.size)]
        return clusters(block), summable(MappedRows.of(columns), block), []

    sample = influence.least_squares.sample
    set_count, other_count = sample.on_first_rows(lambda block: [len(part) for part in scores(block)])
    width = set_count * influence.least_squares.k + other_count
    each_with_constant = (range(width), [width] * width)  # A score's sum is its cross-product with the constant.
    return group_sums(sample, clusters.count, each_with_constant, with_constant, GroupSums.settled), set_count


def influence_meat(influence: Influence, clusters: Clusters, power: float) -> Floats:
    """Return the variance of θ when each cluster's scores in the basis Q are multiplied by (I − Q_g′Q_g)^−power."""
    plain = influence.least_squares
    rows = plain.rows
    k = plain.k
    all_sums, set_count = _sum_scores(influence, clusters)
    correction = Correction(plain, clusters, power)
    products_of = sum_cross_products(correction, lambda block: summable(rows(block), block), k + 1)  # of [Q e]

    parameters = len(influence.bread)
    meat = np.zeros((parameters, parameters))
    step = max(PIECE_VALUES // k**2, 1)
    for start in range(0, clusters.count, step):
        sets, others = np.hsplit(all_sums[start : start + step], [set_count * k])
        count = len(sets)
        grams = products_of(start + np.arange(count))[:, :k, :k]
        adjusted = sets.reshape(count, set_count, k) @ matrix_powers(grams, power).powers
        errors = np.hstack([adjusted.reshape(count, -1), others]) @ influence.bread.T  # (cluster, parameter)
        meat += errors.T @ errors
    return meat
