"""The cluster jackknife of scores that are not a residual times Q, as those of `truncated` and `eiv` are."""

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.execution.sums import GroupSums
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.leverage.adjustment.powers import matrix_powers
from leastwise.variance.leverage.pieces.cross_products import summed_by_cluster
from leastwise.variance.leverage.pieces.piece import PIECE_VALUES
from leastwise.variance.leverage.route import Correction
from leastwise.variance.scores import Influence, summable


def influence_meat(influence: Influence, clusters: Clusters, power: float) -> Floats:
    """Return the variance of θ when each cluster's scores in the basis Q are multiplied by (I − Q_g′Q_g)^−power."""
    plain, scores_of = influence.least_squares, influence.scores
    sample, rows, k = plain.sample, plain.rows, plain.k

    def scores(block: Block) -> tuple[Floats, Floats]:
        return scores_of(block, kernels.transform(rows(block)))

    def with_constant(block: Block) -> tuple[Integers, MappedRows, list[None]]:
        corrected, others = scores(block)
        columns = [*corrected.reshape(-1, block.rows.size), *others, ones(block.rows.size)]
        return clusters(block), summable(MappedRows.of(columns), block), []

    sets, others = sample.pilot(lambda block: [len(part) for part in scores(block)])
    width = sets * k + others
    totals = group_sums(sample, clusters.count, (range(width), [width] * width), with_constant, GroupSums.settled)
    products = summed_by_cluster(Correction(plain, clusters, power), lambda b: summable(rows(b), b), k + 1)
    meat = np.zeros((len(influence.bread),) * 2)
    step = max(PIECE_VALUES // k**2, 1)
    for start in range(0, clusters.count, step):
        own = totals[start : start + step]
        adjustment = matrix_powers(products(start + np.arange(len(own)))[:, :k, :k], power)[0]
        adjusted = own[:, : sets * k].reshape(len(own), sets, k) @ adjustment
        errors = np.hstack([adjusted.reshape(len(own), -1), own[:, sets * k :]]) @ influence.bread.T
        meat += errors.T @ errors
    return meat
