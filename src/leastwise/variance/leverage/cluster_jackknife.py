"""CR3, the cluster jackknife, one-way and two-way (MacKinnon, Nielsen and Webb 2023, 2024).

Leaving out cluster g moves θ by −(I − Q_g′Q_g)⁻¹ Q_g′e_g, so it needs no refit. One way, CR3 is (G − 1) / G times the
sum of those moves' squares. Two ways, it is V_a + V_b − V_ab, where the last is clustered by the *cells*: the pairs of
a cluster of each way.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.execution.reduction import Reduction
from leastwise.variance.clustering import FEW_CELLS, Clusters, cell_keys, cells_that_recur
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.directions import joined_span
from leastwise.variance.leverage.driver import corrected_covariance
from leastwise.variance.leverage.route import Correction
from leastwise.variance.leverage.variances import HC3
from leastwise.variance.scores import Scores


@dataclass(frozen=True, eq=False)
class _CellClusters(Clusters):
    """The cells of two ways of clustering, taken as clusters themselves."""

    ways: tuple[Clusters, Clusters]
    keys: Integers | None  # Where cells could be many, only those that have rows are numbered. These are their keys.

    def __call__(self, block: Block) -> Integers:
        keys = cell_keys(*self.ways, block)
        return keys if self.keys is None else np.searchsorted(self.keys, keys)

    def sizes(self, sample: Sample) -> Integers:
        """Return the size of each cell, which takes a pass."""
        return sample.total(self._sizes_in)

    def owners(self, effects: Absorber, grouping: Grouping) -> None:
        """Return None, since no effect is taken to be nested in the cells."""
        return

    def names(self, sample: Sample, codes: list[int]) -> str:
        """Name no cell. What rests on one cell rests on each of its clusters, and they are named."""
        return ""


def _one_way(scores: Scores, asked: Contrasts, vcov: Vcov, clusters: Clusters) -> Covariance:
    """Return CR3 for one way of clustering."""
    covariance = corrected_covariance(Correction(scores, clusters, power=1.0), asked, vcov)
    (count,) = covariance.clusters
    return replace(covariance, matrix=covariance.matrix * (1 - 1 / count))


def _occupied_cells(sample: Sample, a: Clusters, b: Clusters) -> Integers:
    """Return the keys of the cells that have rows, in order."""
    return sample.run(Reduction(lambda block: [cell_keys(a, b, block)], finish=lambda keys: np.unique(np.hstack(keys))))


def _by_cells(scores: Scores, vcov: Vcov, a: Clusters, b: Clusters) -> Floats:
    """Return V_ab, the k × k matrix of CR3 with the cells as clusters."""
    sample = scores.sample
    no_contrasts = Contrasts.none(scores.least_squares.k)
    possible_cells = a.count * b.count
    may_be_panel = sample.row_counts.n == sample.row_counts.rows <= possible_cells
    if may_be_panel and not len(cells_that_recur(sample, a, b)):
        # Each cell is one observation, and the route for single rows is the quicker.
        return HC3.compute(scores, no_contrasts, vcov).matrix * (1 - 1 / scores.n)
    keys = _occupied_cells(sample, a, b) if possible_cells > FEW_CELLS else None
    cells = _CellClusters(a.column, possible_cells if keys is None else len(keys), (a, b), keys)
    return _one_way(scores, no_contrasts, vcov, cells).matrix


def _two_way(by_a: Covariance, by_b: Covariance, by_cells: Floats) -> Covariance:
    """Return V_a + V_b − V_ab. It cannot see what either way cannot, and has the fewer degrees of freedom."""
    unseen = [way.leverage_one for way in (by_a, by_b) if way.leverage_one is not None]
    effective = np.array([by_a.effective_clusters, by_b.effective_clusters])
    return replace(
        by_a,
        matrix=by_a.matrix + by_b.matrix - by_cells,
        floors=(by_a.matrix, by_b.matrix),
        df=min(by_a.df, by_b.df),
        leverage_one=joined_span(*unseen) if unseen else None,
        cause=by_a.cause or by_b.cause,
        clusters=(*by_a.clusters, *by_b.clusters),
        effective_clusters=effective.min(axis=0),
        scarcer_ways=tuple(effective.argmin(axis=0).tolist()),
    )


def _cr3(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return CR3 for one column of clusters or for two."""
    ways = [Clusters.of(scores.sample, column) for column in vcov.cluster]
    one_way = [_one_way(scores, asked, vcov, way) for way in ways]
    if len(ways) == 1:
        return one_way[0]
    by_a, by_b = one_way
    return _two_way(by_a, by_b, _by_cells(scores, vcov, *ways))


CR3 = Variance("CR3", _cr3, ways=(1, 2), small_sample=True)
