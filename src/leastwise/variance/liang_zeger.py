"""Cluster-robust variances from sums of scores: CR0 and CR1 (Liang and Zeger 1986), one-way and two-way.

With s_g the sum of the scores in cluster g, CR0 is Σ s_g s_g′, and CR1 is that times a small-sample factor.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.execution.sums import GroupSums
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.clustering import FEW_CELLS, Clusters, cell_keys, cells_that_recur, group_sums
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.leverage_one import CONCENTRATED, with_leverage_one
from leastwise.variance.scores import Scores, summable


class OneWay(NamedTuple):
    """What one pass finds of one column of clusters."""

    meat: Floats  # Σ s_g s_g′, which is k × k
    clusters: int  # that have rows
    effective: Floats  # each contrast's effective number of clusters (Carter, Schnepel and Steigerwald 2017)
    largest_share: float  # of any contrast's squared loadings in one cluster, or 0 if none can be large


def one_way(scores: Scores, clusters: Clusters, contrasts: Floats) -> OneWay:
    """Sum the scores, and the squared loadings of some contrasts of length 1, within each cluster."""
    rows = scores.rows
    k = scores.k
    count = contrasts.shape[1]
    known_clusters = _levels_if_absorbed(scores, clusters.column)

    # The columns are [Q e QC 1]. Each of Q is multiplied by e, and each of QC by itself.
    squared = list(range(k + 1, k + 1 + count))
    if known_clusters is None:
        squared.append(k + 1 + count)  # The sum of the constant tells clusters from unused codes.
    pairs = ([*range(k), *squared], [k] * k + squared)

    def columns(block: Block) -> tuple[Integers, MappedRows, list[Any]]:
        return clusters(block), summable(rows(block), block, contrasts), []

    def finish(sums: GroupSums) -> OneWay:
        table = sums.settled()
        gram = table.T @ table
        present = clusters.require_two(known_clusters or int(np.count_nonzero(table[:, -1])))
        squared_shares = gram.diagonal()[k : k + count]
        # No share passes the root of the sum of their squares, which mostly spares a search of the table.
        may_be_large = squared_shares.max(initial=0.0) > CONCENTRATED**2
        largest_share = float(table[:, k : k + count].max()) if may_be_large else 0.0
        return OneWay(gram[:k, :k], present, 1 / squared_shares, largest_share)

    return group_sums(scores.sample, clusters.count, pairs, columns, finish)


def _levels_if_absorbed(scores: Scores, column: str) -> int | None:
    """Return the number of a column's levels in the sample, if it is an absorbed effect and so has been counted."""
    if scores.effects:
        for grouping in scores.effects.layout.groupings:
            if grouping.effect.columns == (column,):
                return grouping.count
    return None


def _meat_of_cells(scores: Scores, first: Clusters, second: Clusters) -> Floats:
    """Return the meat for the intersections of two clusterings.

    Where these are many, a cell with one row, as in a panel, takes no place in the table of sums.
    """
    rows = scores.rows
    k = scores.k
    tabled: Integers
    if first.count * second.count <= FEW_CELLS:
        tabled = np.arange(first.count * second.count)
    else:
        tabled = cells_that_recur(scores.sample, first, second)
    with_sentinel = np.append(tabled, -1)  # for keys beyond the last

    def split(block: Block) -> tuple[Integers, MappedRows, list[Floats]]:
        """Return the rows of the tabled cells with their places, and the meat of all the other rows."""
        z = kernels.transform(summable(rows(block), block))
        keys = cell_keys(first, second, block)
        places = np.searchsorted(with_sentinel[:-1], keys)
        is_alone = with_sentinel[places] != keys
        lone_scores = z[:k, is_alone] * z[k, is_alone]
        return places[~is_alone], MappedRows.of(z[:, ~is_alone]), [lone_scores @ lone_scores.T]

    def finish(sums: GroupSums) -> Floats:
        totals = sums.settled()
        meat: Floats = totals.T @ totals + sum(sums.kept)
        return meat

    return group_sums(scores.sample, len(tabled), (range(k), [k] * k), split, finish)


def small_sample_factor(scores: Scores, cluster: tuple[str, ...], units: int) -> float:
    """Return CR1's factor G / (G − 1) × (n − 1) / (n − k) for G `units`. With a unit for each row, it is HC1's.

    As in fixest, effects that are nested in a cluster count as one parameter.
    """
    effects = scores.effects
    nested = effects.rank - effects.counted(cluster, units) if effects and cluster else 0
    return units / (units - 1) * (scores.n - 1) / (scores.df_residual + nested)


def cluster_meat(scores: Scores, columns: Sequence[str]) -> Floats:
    """Return the plain meat of one or two cluster columns, with no correction and no search for what it cannot see."""
    clusterings = [Clusters.of(scores.sample, column) for column in columns]
    meats = [one_way(scores, clusters, np.empty((scores.k, 0))).meat for clusters in clusterings]
    return meats[0] if len(meats) == 1 else meats[0] + meats[1] - _meat_of_cells(scores, *clusterings)


def _liang_zeger(is_corrected: bool, scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return CR1 if it is corrected, and else CR0."""
    clusterings = [Clusters.of(scores.sample, column) for column in vcov.cluster]
    # Loadings are shares of a contrast only where Q is orthonormal.
    contrasts = asked.singles if scores.orthonormal else asked.singles[:, :0]
    ways = [one_way(scores, clusters, contrasts) for clusters in clusterings]
    effective = [way.effective for way in ways]

    meat = ways[0].meat
    scarcer_ways: tuple[int, ...] = ()
    if len(ways) == 2:
        # Cameron, Gelbach and Miller (2011), with one factor for all three parts as in fixest.
        meat = ways[0].meat + ways[1].meat - _meat_of_cells(scores, *clusterings)
        scarcer_ways = tuple(np.argmin(effective, axis=0).tolist())
    fewest = min(way.clusters for way in ways)
    factor = small_sample_factor(scores, vcov.cluster, fewest) if is_corrected else 1.0

    covariance = Covariance(
        name=vcov.name,
        label=vcov.label,
        matrix=factor * meat,
        df=fewest - 1,
        df_label="clusters - 1",
        clusters=tuple(way.clusters for way in ways),
        effective_clusters=np.min(effective, axis=0) if scores.orthonormal else None,
        scarcer_ways=scarcer_ways,
    )
    for clusters, way in zip(clusterings, ways, strict=True):
        covariance = with_leverage_one(covariance, scores, clusters, way.meat, way.largest_share)
    return covariance


CR0 = Variance("CR0", partial(_liang_zeger, False), ways=(1, 2))
CR1 = Variance("CR1", partial(_liang_zeger, True), ways=(1, 2))
