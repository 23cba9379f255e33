"""CR3, the cluster jackknife, one-way and two-way (MacKinnon, Nielsen and Webb 2023, 2024).

b₍₋g₎ − b = −(I − H_g)⁻¹ s_g, so it needs no refit.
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
class _Cells(Clusters):
    """The pairs of clusters. Where they could be many, only those that have rows are numbered."""

    ways: tuple[Clusters, Clusters]
    keys: Integers | None

    def __call__(self, block: Block) -> Integers:
        found = cell_keys(*self.ways, block)
        return found if self.keys is None else np.searchsorted(self.keys, found)

    def sizes(self, sample: Sample) -> Integers:
        return sample.total(self._sizes_in)

    def owners(self, effects: Absorber, grouping: Grouping) -> None:
        return None

    def names(self, sample: Sample, codes: list[int]) -> str:
        return ""  # What rests on one pair rests on each of its clusters, and they are named.


def _one_way(scores: Scores, asked: Contrasts, vcov: Vcov, clusters: Clusters) -> Covariance:
    found = corrected_covariance(Correction(scores, clusters, 1.0), asked, vcov)
    return replace(found, matrix=found.matrix * (1 - 1 / found.clusters[0]))


def _of_cells(scores: Scores, vcov: Vcov, a: Clusters, b: Clusters) -> Floats:
    sample, none, keys = scores.sample, Contrasts.none(scores.least_squares.k), None
    if sample.row_counts.n == sample.row_counts.rows <= a.count * b.count and not len(cells_that_recur(sample, a, b)):
        return HC3.compute(scores, none, vcov).matrix * (1 - 1 / scores.n)  # A panel's cells are its rows.
    if a.count * b.count > FEW_CELLS:
        keys = sample.run(Reduction(lambda block: [cell_keys(a, b, block)], finish=lambda k: np.unique(np.hstack(k))))
    cells = _Cells(a.column, a.count * b.count if keys is None else len(keys), (a, b), keys)
    return _one_way(scores, none, vcov, cells).matrix


def _cr3(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    ways = [Clusters.of(scores.sample, column) for column in vcov.cluster]
    a, *others = (_one_way(scores, asked, vcov, way) for way in ways)
    if not others:
        return a
    (b,), leverage_one = others, None
    if unseen := [part.leverage_one for part in (a, *others) if part.leverage_one is not None]:
        leverage_one = joined_span(*unseen)
    effective = np.array([a.effective_clusters, b.effective_clusters])
    return replace(
        a,
        matrix=a.matrix + b.matrix - _of_cells(scores, vcov, *ways),
        floors=(a.matrix, b.matrix),
        df=min(a.df, b.df),
        leverage_one=leverage_one,
        cause=a.cause or b.cause,
        clusters=(*a.clusters, *b.clusters),
        effective_clusters=effective.min(axis=0),
        scarcer_ways=tuple(effective.argmin(axis=0).tolist()),
    )


CR3 = Variance("CR3", _cr3, ways=(1, 2), small_sample=True)
