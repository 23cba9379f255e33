"""Clusters as the points of the sum over pairs: one for each cluster and contrast.

A point's features are the products of its adjusted loadings with the features of the cluster's rows. Those with the
effects stay sparse until a test needs them, since the effects may be thousands of columns wide.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Floats, Integers
from leastwise.execution.threads import ordered_map
from leastwise.kernels.sparse import dense_product
from leastwise.variance.leverage.adjustment.own_blocks import OwnBlocks
from leastwise.variance.leverage.pair_sums import MOST_FLOPS, MOST_VALUES, Points, Tier, between_groups, flops
from leastwise.variance.leverage.pieces.effects_hat import EffectsHat
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.route import Test
from leastwise.variance.leverage.stacks import renumbered, stacks_of, stand_ins

_AT_ONCE = 1 << 19  # values of dense features, for the tests that are summed together
_SPARSE_PAIR = 400  # flops that take as long as one pair of points does with sparse features


class _Cells(NamedTuple):
    """Sparse products of the clusters with some effects. The cells are in the order of their clusters."""

    counts: Integers  # of each cluster's cells
    columns: Integers
    halves: Floats  # as (half, contrast, cell)


class ClusterFeatures(NamedTuple):
    """The features of some clusters. Under sampling weights each comes in two halves, and else in one."""

    shares: Floats  # of each contrast's variance, as (contrast, cluster)
    of_q: Floats  # as (contrast, cluster, feature)
    of_b: _Cells | None  # B̃′x and B̃′(y − WΦΦ′x), which are yet to be mapped
    of_a: _Cells | None  # unless A is nested in the clusters, and so joins none of them


def _cells(groups: Integers, columns: Integers, count: int, halves: Sequence[Floats]) -> _Cells:
    return _Cells(np.bincount(groups, minlength=count), columns, np.array([half.T for half in halves]))


def fewest_loadings(piece: Piece, loadings: Floats, longest: int) -> Floats:
    """Return loadings with the same P_g P_g′, which is all that the shrunk F's sum depends on.

    A cluster needs no more of them than it has rows.
    """
    if 1.5 * longest > len(loadings):
        return loadings
    assert piece.bounds is not None
    fewer = np.zeros((longest, loadings.shape[1]))
    for stack in stacks_of(piece.bounds, len(loadings)):
        own = stack.of(loadings)
        stack.put(stand_ins(own.mT @ own), fewer[: own.shape[2]])
    return fewer


def cluster_features(blocks: OwnBlocks, loadings: Floats, shares: Floats) -> ClusterFeatures:
    """Return the features of a piece's clusters, given their adjusted loadings as (contrast, row)."""
    piece, count = blocks.piece, len(blocks.piece.names)
    of_q = np.empty((len(loadings), count, len(piece.features)))
    for stack in stacks_of(blocks.bounds, len(loadings) + len(piece.features)):
        of_q[:, stack.groups] = (stack.of(loadings) @ stack.of(piece.features).mT).swapaxes(0, 1)
    hat = piece.effects and piece.effects.hat
    if hat is None or (hat.is_nested and not hat.width):
        return ClusterFeatures(shares, of_q, None, None)
    sparse, halves = blocks.sparse, 2 if piece.is_paired else 1
    sums = sparse.sums(loadings)
    of_b = _cells(sparse.b_groups, sparse.b_columns, count, [sums.b_x, sums.b_y][:halves]) if hat.width else None
    if hat.is_nested or sums.a_x is None or sums.a_y is None:
        return ClusterFeatures(shares, of_q, of_b, None)
    of_a = [sums.a_x, sums.a_y - sparse.weighted_a_times(sums.a_x) / 2] if piece.is_paired else [sums.a_x]
    return ClusterFeatures(shares, of_q, of_b, _cells(*sparse.a_cells, count, of_a))


def _joined(parts: Sequence[_Cells]) -> _Cells:
    return _Cells(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _matrices(cells: _Cells, width: int) -> list[Any]:
    """Return a sparse matrix for each half, with a row for each cluster in the first contrast, and so on."""
    contrasts = cells.halves.shape[1]
    layout = np.tile(cells.columns.astype(np.int32), contrasts), bounds_of(np.tile(cells.counts, contrasts))
    shape = contrasts * len(cells.counts), width
    return [scipy.sparse.csr_array((half.ravel(), *layout), shape) for half in cells.halves]


class _Choice(NamedTuple):
    """Some points as (set, point): each is a row of the features, plus another row times a sign if it has one."""

    rows: Integers
    other_rows: Integers | None = None
    signs: Floats | None = None  # for each point

    def of(self, features: Any) -> Any:
        """Return the points' rows of a dense or sparse matrix, one set after another."""
        rows = self.rows.ravel()
        is_run = self.other_rows is None and rows[-1] - rows[0] + 1 == len(rows)  # They rise, so that needs no copy.
        chosen = features[rows[0] : rows[-1] + 1] if is_run else features[rows]
        if self.other_rows is None or self.signs is None:
            return chosen
        return chosen + features[self.other_rows.ravel()] * np.tile(self.signs, len(self.rows))[:, None]


@dataclass(frozen=True, eq=False)
class _AllClusters:
    """The features of all clusters that count. Matrices have a row for each contrast and cluster."""

    shares: Floats
    of_q: Floats
    of_b: _Cells | None
    of_a: _Cells | None
    hat: EffectsHat | None
    is_paired: bool

    @cached_property
    def _sets(self) -> Integers | None:
        """The connected set of each cluster, if there are several and no cluster lies in two."""
        if self.of_b is None or self.hat is None or self.hat.sets is None:
            return None
        sets = self.hat.sets[self.of_b.columns]
        firsts = sets[bounds_of(self.of_b.counts)[:-1]]
        return firsts if (sets == firsts.repeat(self.of_b.counts)).all() else None

    def _folded(self, cells: _Cells) -> _Cells:
        """Return the cells of A, with all connected sets sharing the first columns if the clusters lie within those."""
        if self._sets is None:
            return cells
        columns, places = renumbered(cells.columns)
        sets = np.empty(len(columns), self._sets.dtype)
        sets[places] = self._sets.repeat(cells.counts)
        order = np.argsort(sets, kind="stable")
        within = np.empty(len(columns), np.int64)
        within[order] = np.arange(len(columns)) - bounds_of(np.bincount(sets))[sets[order]]
        return cells._replace(columns=within[places])

    @cached_property
    def _near(self) -> list[Any]:
        """The halves of B̃'s products up to the border."""
        if self.of_b is None or self.hat is None:
            return []
        border = len(self.hat.metric[0])
        return [half[:, :border] if border < half.shape[1] else half for half in _matrices(self.of_b, self.hat.width)]

    @cached_property
    def _sparse(self) -> Any:
        """The features that need no map, with only the columns that occur: A's, and B̃'s past the border."""
        hat, kinds = self.hat, []
        if hat and self.of_a:
            kinds.append(_matrices(self._folded(self.of_a), hat.effects.whitening[0].size))
        if hat and self.of_b and len(beyond := hat.metric[1]):
            far = [half[:, -len(beyond) :] * np.sqrt(beyond) for half in _matrices(self.of_b, hat.width)]
            if self.is_paired:
                far[1] = far[1] - far[0] * (beyond * hat.weighted_b[1] / 2)
            kinds.append(far)
        if not kinds:
            return None
        halves = [scipy.sparse.hstack(parts, "csr") for parts in zip(*kinds, strict=True)]
        used = renumbered(np.concatenate([half.indices for half in halves]))[0]
        return scipy.sparse.hstack([half[:, used] for half in halves], "csr")

    @cached_property
    def _sparse_pair(self) -> float:
        """The flops for one pair of points with sparse features, where two share a column now and then."""
        points, columns = self._sparse.shape
        return _SPARSE_PAIR * (1 + (self._sparse.nnz / points) ** 2 / columns / 4)

    @cached_property
    def stays_sparse(self) -> bool:
        """Whether some features are too thin to be made dense."""
        if self._sparse is None or self._sets is not None:
            return False
        count, width = self.shares.shape[1], self._sparse.shape[1]
        return bool(count**2 * self._sparse_pair < flops(count, width, 1, 1) + count * width * 100)

    def work(self, sets: int, count: int) -> float:
        """Return about the flops of a sum over so many sets of so many points."""
        if self.stays_sparse:
            return sets * count**2 * (2 * self.width + self._sparse_pair)
        return flops(count, self.width, sets, sets)

    @cached_property
    def width(self) -> int:
        """The number of a point's dense features."""
        width = self.of_q.shape[1]
        if self.hat and self._near:
            width += len(self._near) * self.hat.roots(self._sets is not None)[0].shape[1]
        return int(width if self._sparse is None or self.stays_sparse else width + self._sparse.shape[1])

    def _of_b(self, choice: _Choice) -> list[Floats]:
        """Return the halves of the points' features in an orthonormal basis of B̃."""
        assert self.hat
        root, weighted_root = self.hat.roots(self._sets is not None)
        products = [choice.of(half).tocsr() for half in self._near]
        halves = [dense_product(half, root) for half in products]
        if weighted_root is not None:
            halves[1] -= dense_product(products[0], weighted_root)
        return halves

    def points(self, choice: _Choice, owners: Integers | None) -> Points:
        """Return the chosen points, with a test for each set."""
        sets, count = choice.rows.shape
        halves = 2 if self.is_paired else 1

        def tier(keys: Integers | None, kinds: list[list[Floats]]) -> Tier:
            parts = [kind[half] for half in range(halves) for kind in kinds]
            return Tier(keys, (parts[0] if len(parts) == 1 else np.hstack(parts)).reshape(sets, count, -1))

        of_q = np.hsplit(choice.of(self.of_q), halves)
        of_effects = [self._of_b(choice)] if self._near else []
        sparse = []
        if self.stays_sparse:
            whole = choice.of(self._sparse).tocsr()
            sparse = [whole[start : start + count] for start in range(0, sets * count, count)]
        elif self._sparse is not None:
            of_effects.append(np.hsplit(choice.of(self._sparse).toarray(), halves))
        if self._sets is None:
            tiers = [tier(None, [of_q, *of_effects])]
        else:
            tiers = [tier(self._sets[choice.rows[0] % len(self._sets)], of_effects), tier(None, [of_q])]
        masses = np.ones((sets, count)) * (1.0 if choice.signs is None else choice.signs)
        return Points(tiers, masses, self.is_paired, owners, sparse=sparse)


def _choices(clusters: _AllClusters, test: Test, floor: float) -> Iterator[tuple[_Choice, Integers | None]]:
    """Yield the points that a test needs, a few sets at a time, with their clusters where several share one."""
    contrasts, count = clusters.shares.shape
    is_heavy = clusters.shares > floor
    if test is Test.SHRUNK:
        rows = np.flatnonzero(is_heavy)
        yield _Choice(rows[None]), rows % count
        return
    step = max(_AT_ONCE // (count * clusters.width), 1)
    if test is Test.SINGLE:
        for start in range(0, contrasts, step):
            heavy = np.flatnonzero(is_heavy[start : start + step].any(axis=0))
            yield _Choice(np.arange(start, min(start + step, contrasts))[:, None] * count + heavy), None
        return
    # For contrasts s and t, a cluster's f_s f_t′ + f_t f_s′ is half the difference of the squares of f_s ± f_t.
    owners = np.tile(np.arange(count), 2)
    signs = np.repeat([1.0, -1.0], count)
    pairs = np.array(np.triu_indices(contrasts))
    for start in range(0, pairs.shape[1], step):
        first, second = pairs[:, start : start + step, None] * count + owners
        yield _Choice(first, second, signs), owners


def _is_affordable(clusters: _AllClusters, choices: list[tuple[_Choice, Integers | None]]) -> bool:
    width, work = clusters.width, 0.0
    for choice, _ in choices:
        sets, count = choice.rows.shape
        if sets * count * width > MOST_VALUES:
            return False
        work += clusters.work(sets, count)
    return work <= MOST_FLOPS


def between_clusters(
    parts: Sequence[ClusterFeatures],
    hat: EffectsHat | None,
    is_paired: bool,
    test: Test,
    own_part: Floats,
    floor: float,
    threads: int,
) -> Floats | None:
    """Return the sum between distinct clusters from each piece's features, or None if it would take too long."""
    shares, of_q, of_b, of_a = zip(*parts, strict=True)
    joined = np.concatenate(of_q, axis=1) if len(parts) > 1 else of_q[0]
    clusters = _AllClusters(
        shares=np.hstack(shares),
        of_q=joined.reshape(-1, joined.shape[2]),
        of_b=of_b[0] and _joined(of_b),
        of_a=of_a[0] and _joined(of_a),
        hat=hat,
        is_paired=is_paired,
    )
    choices = list(_choices(clusters, test, floor))
    if not _is_affordable(clusters, choices):
        return None

    def summed(chosen: tuple[_Choice, Integers | None]) -> Floats:
        choice, owners = chosen
        if not choice.rows.size:
            return np.zeros(len(choice.rows))
        contrasts = choice.rows[:, 0] // clusters.shares.shape[1]
        sizes = own_part[contrasts] if test is Test.SINGLE else own_part
        return between_groups(clusters.points(choice, owners), sizes, threads if len(choices) == 1 else 1)

    sums = np.concatenate(list(ordered_map(summed, choices, threads)))
    if test is not Test.HOTELLING:
        return sums
    first, second = np.triu_indices(len(clusters.shares))
    return np.asarray(sums @ np.where(first == second, 1 / 16, 1 / 8)[:, None])
