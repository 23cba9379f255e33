"""The features of all heavy clusters, and the points of `pair_sums` that are made from them.

A cluster has up to three kinds of features on each contrast:

    those of Q                          are dense
    those of B̃ up to the border         are held sparse, and made dense by a root of G for a few tests at a time
    those of Φ, and of B̃ past it        stay sparse if that is the quicker way to sum them

Every matrix here has the row contrast × clusters + cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Floats, Integers
from leastwise.kernels.sparse import dense_product
from leastwise.variance.leverage.groups.cluster_features import CellProducts, ClusterFeatures, side_by_side
from leastwise.variance.leverage.pair_sums import PairPoints, Tier, flops
from leastwise.variance.leverage.pieces.effects_hat import EffectsHat
from leastwise.variance.leverage.stacks import renumbered

# Each of these is the number of flops that take as long.
_SPARSE_PAIR = 400  # as one pair of points with sparse features
_MADE_DENSE = 100  # as making one value of a sparse feature dense


class PointChoice(NamedTuple):
    """Some sets of points, each for one sum. A point is a row of the features, plus or minus another if it has one."""

    rows: Integers  # (set, point), in rising order unless there are other rows
    clusters: Integers | None = None  # (point,): the cluster of each point, where several points share one
    other_rows: Integers | None = None  # (set, point)
    signs: Floats | None = None  # (point,): the sign of the other row, which is also the point's multiplier

    def of(self, features: Any) -> Any:
        """Return the points' rows of a dense or sparse matrix, one set after another."""
        rows = self.rows.ravel()
        if self.other_rows is not None and self.signs is not None:
            signs = np.tile(self.signs, len(self.rows))[:, None]
            return features[rows] + features[self.other_rows.ravel()] * signs
        are_adjacent = rows[-1] - rows[0] + 1 == len(rows)
        return features[rows[0] : rows[-1] + 1] if are_adjacent else features[rows]  # A slice needs no copy.


@dataclass(frozen=True, eq=False)
class ClusterPoints:
    """The features of all heavy clusters. `ClusterFeatures` describes the first four fields."""

    shares: Floats  # (contrast, cluster)
    of_q: Floats  # (contrast × cluster, half × feature)
    of_b: CellProducts | None
    of_a: CellProducts | None
    hat: EffectsHat | None
    is_paired: bool

    @staticmethod
    def of(parts: Sequence[ClusterFeatures], hat: EffectsHat | None, is_paired: bool) -> "ClusterPoints":
        """Return the features of all pieces together."""
        of_q = np.concatenate([part.of_q for part in parts], axis=1) if len(parts) > 1 else parts[0].of_q
        # Either every piece has each of these, or none has.
        of_b = [part.of_b for part in parts if part.of_b]
        of_a = [part.of_a for part in parts if part.of_a]
        return ClusterPoints(
            shares=np.hstack([part.shares for part in parts]),
            of_q=of_q.reshape(-1, of_q.shape[2]),
            of_b=CellProducts.join(of_b) if of_b else None,
            of_a=CellProducts.join(of_a) if of_a else None,
            hat=hat,
            is_paired=is_paired,
        )

    @property
    def count(self) -> int:
        """The number of heavy clusters."""
        return self.shares.shape[1]

    @cached_property
    def width(self) -> int:
        """The number of a point's dense features."""
        width = self.of_q.shape[1]
        if self.hat and self._within_border:
            root = self.hat.roots(is_folded=self._connected_sets is not None).root
            width += len(self._within_border) * root.shape[1]
        if self._sparse is not None and not self._stays_sparse:
            width += self._sparse.shape[1]
        return int(width)

    def work(self, sets: int, points: int) -> float:
        """Return about the flops of a sum over so many sets of so many points."""
        if self._stays_sparse:
            return sets * points**2 * (2 * self.width + self._flops_per_sparse_pair)
        return flops(points, self.width, sets, sets)

    def points(self, choice: PointChoice) -> PairPoints:
        """Return the chosen points, with a test for each set."""
        sets, size = choice.rows.shape
        halves = 2 if self.is_paired else 1

        def tier(keys: Integers | None, kinds: list[list[Floats]]) -> Tier:
            """Return a tier with the first halves of all kinds of features, and then their second halves."""
            parts = [kind[half] for half in range(halves) for kind in kinds]
            features = parts[0] if len(parts) == 1 else np.hstack(parts)
            return Tier(keys, features.reshape(sets, size, -1))

        of_q = np.hsplit(choice.of(self.of_q), halves)
        of_effects = [self._dense_of_b(choice)] if self._within_border else []
        sparse_by_set = []
        if self._stays_sparse:
            sparse = choice.of(self._sparse).tocsr()
            sparse_by_set = [sparse[start : start + size] for start in range(0, sets * size, size)]
        elif self._sparse is not None:
            of_effects.append(np.hsplit(choice.of(self._sparse).toarray(), halves))
        if self._connected_sets is None:
            tiers = [tier(None, [of_q, *of_effects])]
        else:
            cluster_of_point = choice.rows[0] % self.count  # It is the same in every set of points.
            tiers = [tier(self._connected_sets[cluster_of_point], of_effects), tier(None, [of_q])]
        multipliers = np.ones((sets, size))
        if choice.signs is not None:
            multipliers *= choice.signs
        return PairPoints(tiers, multipliers, self.is_paired, choice.clusters, sparse=sparse_by_set)

    @cached_property
    def _connected_sets(self) -> Integers | None:
        """The connected set of each cluster, if there are several and no cluster lies in two.

        Clusters in different sets then never meet through the effects, so all sets can share the same few features.
        """
        if self.of_b is None or self.hat is None or self.hat.sets is None:
            return None
        set_of_cell = self.hat.sets[self.of_b.columns]
        first_cells = bounds_of(self.of_b.counts)[:-1]
        set_of_cluster = set_of_cell[first_cells]
        return set_of_cluster if (set_of_cell == set_of_cluster.repeat(self.of_b.counts)).all() else None

    def _fold(self, of_a: CellProducts) -> CellProducts:
        """Return the products with Φ, with the columns numbered from 0 in each connected set if there are such sets."""
        if self._connected_sets is None:
            return of_a
        columns, column_of_cell = renumbered(of_a.columns)
        set_of_column = np.empty(len(columns), self._connected_sets.dtype)
        set_of_column[column_of_cell] = self._connected_sets.repeat(of_a.counts)
        by_set = np.argsort(set_of_column, kind="stable")
        set_starts = bounds_of(np.bincount(set_of_column))
        place_in_set = np.empty(len(columns), np.int64)
        place_in_set[by_set] = np.arange(len(columns)) - set_starts[set_of_column[by_set]]
        return of_a._replace(columns=place_in_set[column_of_cell])

    @cached_property
    def _within_border(self) -> list[Any]:
        """A sparse matrix for each half of the products with B̃ up to the border, or none if there is no B."""
        if self.of_b is None or self.hat is None:
            return []
        border = self.hat.border
        halves = self.of_b.matrices(self.hat.width)
        return halves if border == self.hat.width else [half[:, :border] for half in halves]

    def _dense_of_b(self, choice: PointChoice) -> list[Floats]:
        """Return the halves of the points' features in the basis U = B̃R: R′b_x, and R′b_y − ½ U′WU R′b_x."""
        assert self.hat
        root, weighted_root = self.hat.roots(is_folded=self._connected_sets is not None)
        products = [choice.of(half).tocsr() for half in self._within_border]
        halves = [dense_product(half, root) for half in products]
        if weighted_root is not None:
            halves[1] -= dense_product(products[0], weighted_root)
        return halves

    def _past_border(self, hat: EffectsHat, of_b: CellProducts) -> CellProducts:
        """Return the same halves past the border, where R and U′WU are taken to be diagonal."""
        products = of_b.from_column(hat.border)
        stand_in = hat.inverse.diagonal[products.columns]
        halves = products.values * np.sqrt(stand_in)
        if self.is_paired:
            halves[1] -= halves[0] * (stand_in * hat.weighted_b.diagonal[products.columns] / 2)
        return products._replace(values=halves)

    @cached_property
    def _sparse(self) -> Any:
        """The features of Φ and of B̃ past the border, with only the columns that occur, or None if there are none."""
        hat = self.hat
        kinds = []
        if hat and self.of_a:
            kinds.append(self._fold(self.of_a))
        if hat and self.of_b and len(hat.inverse.diagonal):
            kinds.append(self._past_border(hat, self.of_b))
        return side_by_side(kinds) if kinds else None

    @cached_property
    def _flops_per_sparse_pair(self) -> float:
        """The flops for one pair of points with sparse features, where two share a column now and then."""
        points, columns = self._sparse.shape
        shared_columns = (self._sparse.nnz / points) ** 2 / columns  # on average, if they fall at random
        return _SPARSE_PAIR * (1 + shared_columns / 4)

    @cached_property
    def _stays_sparse(self) -> bool:
        """Whether the sparse features are so thin that they are quicker to sum as they are."""
        if self._sparse is None or self._connected_sets is not None:
            return False
        width = self._sparse.shape[1]
        as_sparse = self.count**2 * self._flops_per_sparse_pair
        as_dense = flops(self.count, width, 1, 1) + self.count * width * _MADE_DENSE
        return bool(as_sparse < as_dense)
