"""Cluster-robust variances from sums of scores: CR0 and CR1 (Liang and Zeger 1986), one-way and two-way."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.sums import GroupSums
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.notes import Note, note
from leastwise.variance.clustering import FEW_CELLS, Clusters, cell_keys, cells_that_recur, group_sums
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.leverage_one import CONCENTRATED, with_leverage_one
from leastwise.variance.scores import Scores, summable

_FEWEST_UNITS = 8


class OneWay(NamedTuple):
    """What one pass finds of one column of clusters."""

    meat: Floats
    clusters: int
    effective: Floats  # each contrast's effective number of clusters (Carter, Schnepel and Steigerwald 2017)
    largest_share: float  # of any contrast in one cluster


def one_way(scores: Scores, clusters: Clusters, contrasts: Floats) -> OneWay:
    """Sum the scores, and the squared loadings of some contrasts, within each cluster."""
    rows, k, count = scores.rows, scores.k, contrasts.shape[1]
    # An absorbed effect has counted its levels. Other clusters are told from unused codes by summing a constant.
    groupings = scores.effects.layout.groupings if scores.effects else ()
    known = next((grouping.count for grouping in groupings if grouping.effect.columns == (clusters.column,)), None)
    leanings = list(range(k + 1, k + 1 + count + (known is None)))

    def extended(block: Block) -> tuple[Integers, MappedRows, list[Any]]:
        return clusters(block), summable(rows(block), block, contrasts), []

    def finish(sums: GroupSums) -> OneWay:
        table = sums.settled()
        gram = table.T @ table
        present = clusters.require_two(known or int(np.count_nonzero(table[:, -1])))
        concentration = gram.diagonal()[k : k + count]
        # No share passes the root of the sum of their squares, which mostly spares a search of the table.
        may_be_large = concentration.max(initial=0.0) > CONCENTRATED**2
        largest = float(table[:, k : k + count].max()) if may_be_large else 0.0
        return OneWay(gram[:k, :k], present, 1 / concentration, largest)

    return group_sums(scores.sample, clusters.count, ([*range(k), *leanings], [k] * k + leanings), extended, finish)


def clustering_advice(scores: Scores, contrasts: Floats, covariance: Covariance) -> tuple[Note, ...]:
    """A unit's effect leaves its errors correlated. Say so, if clustering by unit gives far larger variances."""
    assert scores.effects
    grouping = scores.effects.layout.groupings[0]
    if (
        grouping.count < _FEWEST_UNITS
        or (clusters := Clusters.of(scores.sample, grouping.effect.columns[0])).count < _FEWEST_UNITS
    ):
        return ()
    try:
        meat, _, effective, _ = one_way(scores, clusters, contrasts)
    except LeastwiseError:  # The sample has one cluster.
        return ()
    clustered, own = (np.einsum("ij,ij->j", matrix @ contrasts, contrasts) for matrix in (meat, covariance.matrix))
    # A variance from G clusters has a relative standard error of about √(2 / G).
    if not (far := (own > 0) & (clustered > own * np.maximum(1.2, 1 + 2 * np.sqrt(2 / effective)))).any():
        return ()
    template = (
        "The residuals are correlated within {column}, so these standard errors are too small: clustered ones are up "
        "to {ratio:.1f} times as large. Use cluster={column}."
    )
    return (
        note(
            "cluster", template, column=quoted(clusters.column), ratio=float(np.sqrt(clustered[far] / own[far]).max())
        ),
    )


def _intersections(scores: Scores, a: Clusters, b: Clusters) -> Floats:
    """The meat for cells of both clusterings. A cell with one row, as in a panel, takes no place in the table."""
    rows, k = scores.rows, scores.k

    def cells(block: Block) -> Integers:
        return cell_keys(a, b, block)

    shared = np.arange(a.count * b.count) if a.count * b.count <= FEW_CELLS else cells_that_recur(scores.sample, a, b)
    padded = np.append(shared, -1)

    def split(block: Block) -> tuple[Integers, MappedRows, list[Floats]]:
        z, cell = kernels.transform(summable(rows(block), block)), cells(block)
        slot = np.searchsorted(padded[:-1], cell)
        alone = padded[slot] != cell
        single = z[:k, alone] * z[k, alone]
        return slot[~alone], MappedRows.of(z[:, ~alone]), [single @ single.T]

    def finish(sums: GroupSums) -> Floats:
        totals = sums.settled()
        meat: Floats = totals.T @ totals + sum(sums.kept)
        return meat

    return group_sums(scores.sample, len(shared), (range(k), [k] * k), split, finish)


def small_sample_factor(scores: Scores, cluster: tuple[str, ...], units: int) -> float:
    """CR1's, or with a unit for each row HC1's. As in fixest, effects that are nested in a cluster count as one."""
    effects = scores.effects
    nested = effects.rank - effects.counted(cluster, units) if effects and cluster else 0
    return units / (units - 1) * (scores.n - 1) / (scores.df_residual + nested)


def _estimate(corrected: bool, scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    ways = [Clusters.of(scores.sample, column) for column in vcov.cluster]
    contrasts = asked.singles if scores.orthonormal else asked.singles[:, :0]
    meats, counts, effective, shares = zip(*(one_way(scores, way, contrasts) for way in ways), strict=True)
    # Cameron, Gelbach and Miller (2011), with one factor for all three parts as in fixest.
    meat = meats[0] if len(ways) == 1 else sum(meats) - _intersections(scores, *ways)
    fewest = min(counts)
    factor = small_sample_factor(scores, vcov.cluster, fewest) if corrected else 1.0
    result = Covariance(
        vcov.name,
        vcov.label,
        factor * meat,
        fewest - 1,
        "clusters - 1",
        clusters=counts,
        effective_clusters=np.min(effective, axis=0) if scores.orthonormal else None,
        scarcer_ways=tuple(np.argmin(effective, axis=0).tolist()) if len(ways) > 1 else (),
    )
    for way, own_meat, share in zip(ways, meats, shares, strict=True):
        result = with_leverage_one(result, scores, way, own_meat, share)
    return result


CR0 = Variance("CR0", partial(_estimate, False), ways=(1, 2))
CR1 = Variance("CR1", partial(_estimate, True), ways=(1, 2))
