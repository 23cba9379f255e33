"""What one piece hands over about its clusters, for the sum between clusters.

If H = FF′ for the rows' features F, then Γ_gh = −f_g′f_h for two clusters, where f_g = F_g′P_g c. So a cluster's
features on a contrast c are the products of its adjusted loadings with the features of its rows. Those with the effects
stay sparse until a test needs them, since the effects may be thousands of columns wide.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Floats, Integers
from leastwise.variance.leverage.adjustment.diagonal_blocks import DiagonalBlocks
from leastwise.variance.leverage.adjustment.sparse_effects import CellIndex
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.stacks import renumbered, stacks_of, stand_ins

_WORTH_REDUCING = 1.5  # how many times the largest cluster's rows the contrasts must be, for fewer loadings to pay


class CellProducts(NamedTuple):
    """Sparse products of some clusters with some effects. A cell is a cluster and a column that is not 0 in it."""

    counts: Integers  # (cluster,): the number of cells, which are in the order of their clusters
    columns: Integers  # (cell,)
    values: Floats  # (half, contrast, cell)

    @staticmethod
    def of(cells: CellIndex, cluster_count: int, halves: Sequence[Floats]) -> "CellProducts":
        """Return the products from a (cell, contrast) array for each half."""
        counts = np.bincount(cells.groups, minlength=cluster_count)
        return CellProducts(counts, cells.columns, np.array([half.T for half in halves]))

    @staticmethod
    def join(parts: Sequence["CellProducts"]) -> "CellProducts":
        """Return the products of several pieces' clusters, one piece after another."""
        return CellProducts(
            counts=np.concatenate([part.counts for part in parts]),
            columns=np.concatenate([part.columns for part in parts]),
            values=np.concatenate([part.values for part in parts], axis=-1),
        )

    @property
    def cluster_of_cell(self) -> Integers:
        """The number of each cell's cluster."""
        return np.arange(len(self.counts)).repeat(self.counts)

    def from_column(self, first: int) -> "CellProducts":
        """Return the products with the columns from this one on, which are numbered from 0."""
        is_kept = self.columns >= first
        counts = np.bincount(self.cluster_of_cell[is_kept], minlength=len(self.counts))
        return CellProducts(counts, self.columns[is_kept] - first, self.values[..., is_kept])

    def matrices(self, width: int) -> list[Any]:
        """Return a sparse (contrast × cluster, column) matrix for each half."""
        contrasts = self.values.shape[1]
        columns = np.tile(self.columns.astype(np.int32), contrasts)
        row_bounds = bounds_of(np.tile(self.counts, contrasts))
        shape = (contrasts * len(self.counts), width)
        return [scipy.sparse.csr_array((half.ravel(), columns, row_bounds), shape) for half in self.values]


def side_by_side(kinds: Sequence[CellProducts]) -> Any:
    """Return one sparse matrix with the first halves of all kinds, and then any second ones. It has no empty column."""
    clusters = []
    columns = []
    values = []
    width = 0
    for half in range(len(kinds[0].values)):
        for kind in kinds:
            occurring, places = renumbered(kind.columns)
            clusters.append(kind.cluster_of_cell)
            columns.append(places + width)
            values.append(kind.values[half])
            width += len(occurring)
    cluster_of_cell = np.concatenate(clusters)
    order = cluster_of_cell.argsort(kind="stable")
    counts = np.bincount(cluster_of_cell, minlength=len(kinds[0].counts))
    joined = CellProducts(counts, np.concatenate(columns)[order], np.hstack(values).take(order, axis=1)[None])
    (matrix,) = joined.matrices(width)
    return matrix


class ClusterFeatures(NamedTuple):
    """The features of some clusters. Under sampling weights each comes in two halves, and else in one.

    With v for a cluster's adjusted loadings on a contrast, x is W^(−½) v and y is W^½ v.
    """

    shares: Floats  # (contrast, cluster): v′v, which is about the cluster's share of the contrast's variance
    of_q: Floats  # (contrast, cluster, half × feature)
    of_b: CellProducts | None  # B̃′x and B̃′(y − WΦΦ′x), which are yet to be multiplied by a root of G
    of_a: CellProducts | None  # Φ′x and Φ′y − ½ Φ′WΦ Φ′x, unless A is nested in the clusters and so joins no two


def fewest_loadings(piece: Piece, loadings: Floats, largest_group: int) -> Floats:
    """Return (contrast, row) loadings with the same P_g CC′P_g′, which is all that the shrunk F's sum depends on.

    That matrix has a row for each of the cluster's rows, so its Cholesky factor needs no more contrasts than that.
    """
    if _WORTH_REDUCING * largest_group > len(loadings):
        return loadings
    assert piece.bounds is not None
    fewer = np.zeros((largest_group, loadings.shape[1]))
    for stack in stacks_of(piece.bounds, len(loadings)):
        stacked = stack.of(loadings)
        rows = stacked.shape[2]
        stack.put(stand_ins(stacked.mT @ stacked), fewer[:rows])
    return fewer


def cluster_features(blocks: DiagonalBlocks, loadings: Floats, shares: Floats) -> ClusterFeatures:
    """Return the features of a piece's clusters, given their adjusted loadings as (contrast, row)."""
    piece = blocks.piece
    count = piece.group_count
    of_q = np.empty((len(loadings), count, len(piece.features)))
    for stack in stacks_of(blocks.bounds, len(loadings) + len(piece.features)):
        of_q[:, stack.groups] = (stack.of(loadings) @ stack.of(piece.features).mT).swapaxes(0, 1)
    hat = piece.effects.hat if piece.effects else None
    if hat is None or (hat.is_nested and not hat.width):
        return ClusterFeatures(shares, of_q, of_b=None, of_a=None)

    sparse = blocks.sparse
    sums = sparse.sums(loadings)
    of_b = None
    if hat.width:
        b_halves = [sums.b_x, sums.b_y] if piece.is_paired else [sums.b_x]
        of_b = CellProducts.of(sparse.b_cells, count, b_halves)
    of_a = None
    if not hat.is_nested and sums.a_x is not None and sums.a_y is not None:
        a_halves = [sums.a_x]
        if piece.is_paired:
            a_halves.append(sums.a_y - sparse.weighted_a_times(sums.a_x) / 2)
        of_a = CellProducts.of(sparse.a_cells, count, a_halves)
    return ClusterFeatures(shares, of_q, of_b, of_a)
