"""Each cluster's errors over time, as far as an event study's residuals show them."""

from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.time.events import PAIR
from leastwise.estimators.estimates import Estimation
from leastwise.variance.clustering import Clusters


class Histories(NamedTuple):
    """The clusters' errors by period, and the lone rows, whose errors the residuals do not show."""

    rows: Floats  # (cluster, period): how many there are
    seen: Floats  # (cluster, period): 1 where the residuals show the error, else 0
    errors: Floats  # (cluster, period): the mean error, at a precision of 1
    precisions: Floats  # (cluster,)
    cohorts: Integers  # (cluster,): the cohort of its lone rows
    lone_places: Integers  # (lone row,): its flat place in the tables by cluster and period
    lone_loadings: Floats  # (lone row, k): what takes its error to θ

    def variogram(self) -> Floats:
        """Return E(eₛ − eₜ)² for each two periods. Two that no cluster has together are as far apart as any."""
        squares = (self.errors**2).T @ self.seen
        counts = self.seen.T @ self.seen
        squared_gaps = squares + squares.T - 2 * self.errors.T @ self.errors
        variogram = squared_gaps / np.maximum(counts, 1)
        variogram = np.where(counts > 0, variogram, variogram.max())
        np.fill_diagonal(variogram, 0.0)
        return variogram


class _HistoryRows(NamedTuple):
    """One block's part of the histories."""

    places: Integers  # of each row, in the flat tables by cluster and period
    summands: dict[str, Floats]  # what each row adds to each of those tables
    lone_places: Integers
    lone_loadings: Floats
    lone_cohorts: Integers


def count_sharing(estimation: Estimation, clusters: Clusters, comparisons: Integers) -> Integers:
    """Return, for each pair of cohort and period, how many clusters its mean is fitted from."""

    def meetings(block: Block) -> list[Integers]:
        """Return a code for each mean and cluster that have a row in common."""
        means = comparisons[block.rows.codes[PAIR]]
        return [np.unique(means * clusters.count + clusters(block))]

    codes = np.unique(np.concatenate(estimation.sample.total(meetings)))
    clusters_by_mean = np.bincount(codes // clusters.count, minlength=len(comparisons))
    return clusters_by_mean[comparisons]


def find_histories(estimation: Estimation, clusters: Clusters, periods: int, sharing: Integers) -> Histories:
    """Return the histories, in one pass. `sharing` is what `count_sharing` returns."""
    rows = estimation.scores.rows

    def summarise(block: Block) -> _HistoryRows:
        cohorts, times = np.divmod(block.rows.codes[PAIR], periods)
        places = clusters(block) * np.int64(periods) + times
        weights = block.total_weights_or_ones
        z = kernels.transform(rows(block)) * np.sqrt(weights * block.frequencies)
        others = sharing[block.rows.codes[PAIR]] - 1
        errors = z[-1] * np.sqrt(1 + 1 / np.maximum(others, 1))  # Taking out a mean had shrunk them.
        is_seen = others > 0
        is_lone = others == 0
        summands = {
            "rows": np.ones(len(places)),
            "weights": weights,
            "precisions": weights * block.precisions,
            "seen weights": weights * is_seen,
            "errors": errors * is_seen,
        }
        return _HistoryRows(places, summands, places[is_lone], z[:-1, is_lone].T, cohorts[is_lone])

    sums: dict[str, Floats] = {}
    cohorts = np.zeros(clusters.count, dtype=np.int64)
    lone_places = []
    lone_loadings = []
    for part in estimation.sample.each(summarise):
        for name, summand in part.summands.items():
            if name not in sums:
                sums[name] = np.zeros((clusters.count, periods))
            np.add.at(sums[name].reshape(-1), part.places, summand)
        cohorts[part.lone_places // periods] = part.lone_cohorts
        lone_places.append(part.lone_places)
        lone_loadings.append(part.lone_loadings)

    cluster_weights = np.maximum(sums["weights"].sum(axis=1), 1e-300)  # A cluster may have no rows.
    precisions = sums["precisions"].sum(axis=1) / cluster_weights
    is_seen = sums["seen weights"] > 0
    mean_errors = sums["errors"] / np.where(is_seen, sums["seen weights"], np.inf)
    return Histories(
        rows=sums["rows"],
        seen=is_seen.astype(np.float64),
        errors=mean_errors * np.sqrt(precisions)[:, None],
        precisions=precisions,
        cohorts=cohorts,
        lone_places=np.concatenate(lone_places),
        lone_loadings=np.vstack(lone_loadings),
    )
