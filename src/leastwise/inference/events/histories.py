"""Each cluster's errors over time, as far as an event study's residuals show them, and its weights in the estimates."""

from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.time.panel_survey import PAIR
from leastwise.estimators.estimates import Estimation
from leastwise.variance.clustering import Clusters


class Histories(NamedTuple):
    """The clusters' errors by period."""

    rows: Floats  # (cluster, period): how many there are
    seen: Floats  # (cluster, period): 1 where the residuals show the error, else 0
    errors: Floats  # (cluster, period): the mean error, at a precision of 1
    precisions: Floats  # (cluster,)

    def variogram(self) -> Floats:
        """Return E(eₛ − eₜ)² for each two periods. Two that no cluster has together are as far apart as any."""
        squares = (self.errors**2).T @ self.seen
        counts = self.seen.T @ self.seen
        squared_gaps = squares + squares.T - 2 * self.errors.T @ self.errors
        variogram = squared_gaps / np.maximum(counts, 1)
        variogram = np.where(counts > 0, variogram, variogram.max())
        np.fill_diagonal(variogram, 0.0)
        return variogram


class Sharing(NamedTuple):
    """Which clusters each mean of an event study is fitted from."""

    counts: Integers  # for each pair of cohort and period, the clusters that its mean has
    lone_clusters: Integers  # those that have some mean to themselves, in order


class LoneClusters(NamedTuple):
    """How the errors of the clusters that have some mean to themselves reach θ. A *loading* takes an error to θ."""

    codes: Integers  # (lone cluster,)
    cohorts: Integers  # (lone cluster,): that of its lone rows
    is_lone: Flags  # (lone cluster, period): where it has lone rows
    loadings: Floats  # (lone cluster, period, k): summed over all its rows
    lone_loadings: Floats  # the same over its lone rows
    residuals: Floats  # (lone cluster, period): their mean
    directions: Floats  # (mean, k): the loadings of each mean that is one cluster's, which have leverage one


def find_sharing(estimation: Estimation, clusters: Clusters) -> Sharing:
    """Return which clusters share each mean, from one pass."""
    assert estimation.problem.events
    comparisons = estimation.problem.events.comparisons

    def meetings(block: Block) -> list[Integers]:
        """Return a code for each mean and cluster that have a row in common."""
        means = comparisons[block.rows.codes[PAIR]]
        return [np.unique(means * clusters.count + clusters(block))]

    means, members = np.divmod(np.unique(np.concatenate(estimation.sample.total(meetings))), clusters.count)
    clusters_by_mean = np.bincount(means, minlength=len(comparisons))
    return Sharing(clusters_by_mean[comparisons], np.unique(members[clusters_by_mean[means] == 1]))


def find_histories(estimation: Estimation, clusters: Clusters, sharing: Sharing) -> Histories:
    """Return the histories, from one pass over a fit in which every cohort has its own mean in each period."""
    assert estimation.problem.events
    periods = estimation.problem.events.periods
    rows = estimation.scores.rows

    def summarise(block: Block) -> tuple[Integers, dict[str, Floats]]:
        """Return each row's place in the flat tables by cluster and period, and what it adds to each of them."""
        pairs = block.rows.codes[PAIR]
        weights = block.total_weights_or_ones
        weighted_residuals = kernels.transform(rows(block))[-1] * np.sqrt(weights * block.frequencies)
        others = sharing.counts[pairs] - 1
        errors = weighted_residuals * np.sqrt(1 + 1 / np.maximum(others, 1))  # Taking out a mean had shrunk them.
        is_seen = others > 0
        summands = {
            "rows": block.frequencies,
            "weights": weights,
            "precisions": weights * block.precisions,
            "seen weights": weights * is_seen,
            "errors": errors * is_seen,
        }
        return clusters(block) * np.int64(periods) + pairs % periods, summands

    sums: dict[str, Floats] = {}
    for places, summands in estimation.sample.each(summarise):
        for name, summand in summands.items():
            if name not in sums:
                sums[name] = np.zeros((clusters.count, periods))
            np.add.at(sums[name].reshape(-1), places, summand)

    cluster_weights = np.maximum(sums["weights"].sum(axis=1), 1e-300)  # A cluster may have no rows.
    precisions = sums["precisions"].sum(axis=1) / cluster_weights
    is_seen = sums["seen weights"] > 0
    mean_errors = sums["errors"] / np.where(is_seen, sums["seen weights"], np.inf)
    return Histories(sums["rows"], is_seen.astype(np.float64), mean_errors * np.sqrt(precisions)[:, None], precisions)


def find_lone_clusters(estimation: Estimation, clusters: Clusters, sharing: Sharing) -> LoneClusters:
    """Return the lone clusters' loadings and residuals by period, from one pass."""
    events = estimation.problem.events
    assert events
    rows = estimation.scores.rows
    codes = sharing.lone_clusters

    def read(block: Block) -> tuple[Integers, Integers, Floats]:
        """Return the lone clusters' rows: the place of each one's cluster, its pair, and [loading, w e, w]."""
        is_chosen = np.isin(clusters(block), codes)
        weights = block.total_weights_or_ones[is_chosen]
        weighted = kernels.transform(rows(block))[:, is_chosen] * np.sqrt(weights * block.frequencies[is_chosen])
        places = codes.searchsorted(clusters(block)[is_chosen])
        return places, block.rows.codes[PAIR][is_chosen], np.vstack([weighted, weights]).T

    k = estimation.scores.k
    lone_means = np.unique(events.comparisons[sharing.counts == 1])
    sums = np.zeros((len(codes), events.periods, k + 2))
    lone_sums = np.zeros_like(sums)
    directions = np.zeros((len(lone_means), k))
    cohorts = np.zeros(len(codes), dtype=np.int64)
    for places, pairs, summands in estimation.sample.each(read):
        pair_cohorts, times = np.divmod(pairs, events.periods)
        is_lone = sharing.counts[pairs] == 1
        np.add.at(sums, (places, times), summands)
        np.add.at(lone_sums, (places[is_lone], times[is_lone]), summands[is_lone])
        np.add.at(directions, lone_means.searchsorted(events.comparisons[pairs[is_lone]]), summands[is_lone, :k])
        cohorts[places[is_lone]] = pair_cohorts[is_lone]
    return LoneClusters(
        codes=codes,
        cohorts=cohorts,
        is_lone=lone_sums[..., -1] > 0,
        loadings=sums[..., :k],
        lone_loadings=lone_sums[..., :k],
        residuals=sums[..., k] / np.where(sums[..., -1] > 0, sums[..., -1], np.inf),
        directions=directions,
    )
