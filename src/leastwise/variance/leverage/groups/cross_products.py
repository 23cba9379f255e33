"""Pieces in which a few rows stand in for each large cluster.

All that is asked of a cluster depends on its rows only through their cross-products. Those are summed in any order and
on any machine, and the rows of their Cholesky factor then take the cluster's place.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
import scipy

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.execution.reduction import R
from leastwise.execution.sums import GroupSums
from leastwise.execution.threads import ordered_map
from leastwise.kernels import indexed
from leastwise.kernels.linear import Linear
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.leverage.groups.pieces import PIECE_VALUES, Piece
from leastwise.variance.leverage.route import Correction
from leastwise.variance.leverage.rows.hat import sampling_grams
from leastwise.variance.leverage.rows.squares import upper_pairs
from leastwise.variance.scores import summable

_ROWS_PER_COLUMN = 3  # in the average cluster, from which its cross-products are quicker than its rows
_MOST_IN_SLOTS = 3 << 20  # values of cross-products, which each block then sums anew
_RIDGE = 1e-14

_Rows = Callable[[Block], Linear]


def _width(correction: Correction) -> int:
    """Return the number of columns that a cluster's cross-products have, with one outcome."""
    return correction.scores.least_squares.k * (2 if correction.is_sampled else 1) + 1


def _suits_slots(correction: Correction, clusters: Clusters) -> bool:
    """Say whether the regressors are in slots, and the clusters so few and large that they can be summed there."""
    scores = correction.scores
    has_other_residuals = scores.influence is not None and scores.influence.residuals is not None
    if has_other_residuals or not scores.least_squares.slotted:
        return False
    width = _width(correction)
    values = clusters.count * width**2
    fewest_rows = width * (0.5 if values < _MOST_IN_SLOTS // 9 else 4)
    return values <= _MOST_IN_SLOTS and scores.sample.census.rows / clusters.count > fewest_rows


def suits_cross_products(correction: Correction) -> bool:
    """Say whether the clusters are large enough to be quicker as cross-products, or are on other machines."""
    clusters, sample = correction.clusters, correction.scores.sample
    assert clusters
    are_large = sample.census.rows > _ROWS_PER_COLUMN * _width(correction) * clusters.count
    return are_large or not sample.executor.local or _suits_slots(correction, clusters)


def stand_ins(products: Floats) -> Floats:
    """Return rows with the given cross-products, as (cluster, row, column)."""
    lengths = np.sqrt(np.einsum("gii->gi", products))[:, None, :]
    units = np.where(lengths > 0, lengths, 1.0)
    scaled = products / units / units.mT
    try:  # They are often singular, and a ridge of about their rounding gets past that as a rule.
        root = np.linalg.cholesky(scaled + _RIDGE * np.eye(scaled.shape[1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        root = vectors * np.sqrt(np.maximum(values, 0))[:, None, :]
    return np.asarray(root.mT * lengths)


def _columns(rows: _Rows, residuals: Callable[[Block], Floats] | None, is_sampled: bool, block: Block) -> Linear:
    """Return a block's [Q e], or under sampling weights [W^½ Q, W^(−½) Q, W^(−½) e]."""
    linear = rows(block)
    if residuals or is_sampled:
        columns = kernels.transform(linear)
        k = len(columns) - 1
        if residuals:
            columns = np.vstack([columns[:k], residuals(block)])
        if is_sampled and block.sampling is not None:
            root = np.sqrt(block.sampling)
            linear = Linear.of([*(columns[:k] * root), *(columns / root)])
        else:
            linear = Linear.of(columns)
    return summable(linear, block)


def _in_slots(rows: _Rows, clusters: Clusters, is_sampled: bool, block: Block) -> Floats:
    """Return the halves of each cluster's cross-products of [X e]. Sampling weights give three: by w, 1 and 1/w."""
    linear = summable(rows(block), block)
    weights = [block.sampling, None, 1 / block.sampling] if is_sampled and block.sampling is not None else [None]
    return np.array([indexed.group_grams(linear, weight, clusters(block), clusters.count) for weight in weights])


def summed_by_cluster(
    correction: Correction, columns: Callable[[Block], Linear], width: int
) -> Callable[[Integers], Floats]:
    """Sum the cross-products of some columns, and return what gives any clusters their matrices."""
    clusters, pairs = correction.clusters, upper_pairs(width)
    assert clusters

    def rows(block: Block) -> tuple[Integers, Linear, list[None]]:
        return clusters(block), columns(block), []

    table = group_sums(correction.scores.sample, clusters.count, pairs, rows, GroupSums.settled)
    places = np.zeros((width, width), dtype=np.intp)
    places[pairs] = places.T[pairs] = np.arange(len(pairs[0]))
    return lambda codes: table[codes].take(places, axis=1)


class CrossProducts:
    """The source of pieces for large clusters, where no absorbed effect adds to the leverages."""

    hat = None

    def __init__(self, correction: Correction) -> None:
        assert correction.clusters
        self._correction = correction
        self._clusters = correction.clusters
        self._scores = correction.scores.least_squares
        self._codes = np.flatnonzero(self._clusters.sizes(correction.scores.sample))
        self.groups = len(self._codes)
        self.longest = _width(correction)
        self.values = self.groups * _width(correction) ** 2

    @cached_property
    def _rows(self) -> Callable[[Integers], Floats]:
        """What gives any clusters their stand-ins, as (cluster, row, column)."""
        correction, scores, influence = self._correction, self._scores, self._correction.scores.influence
        if _suits_slots(correction, self._clusters):
            return self._from_slots()
        residuals = influence.residuals if influence else None
        outcomes = scores.sample.pilot(lambda block: len(residuals(block))) if residuals else 1
        columns = partial(_columns, scores.rows, residuals, correction.is_sampled)
        products = summed_by_cluster(correction, columns, _width(correction) - 1 + outcomes)
        return lambda codes: stand_ins(products(codes))

    def _from_slots(self) -> Callable[[Integers], Floats]:
        """Sum by slots. A cluster then needs a row only for each column of X that is not 0 all over it."""
        scores, is_sampled = self._scores, self._correction.is_sampled
        assert scores.unmapped
        unmapped, mapping = scores.unmapped
        sample = scores.sample.in_slots or scores.sample
        halves = sample.total(partial(_in_slots, unmapped, self._clusters, is_sampled))
        whole = scipy.linalg.block_diag(mapping, 1.0)
        whole = scipy.linalg.block_diag(whole[:, :-1], whole) if is_sampled else whole
        sides = range(2 if is_sampled else 1)

        def rows(codes: Integers) -> Floats:
            is_unused = np.einsum("gii->gi", halves[0])[codes] == 0
            width = is_unused.shape[1]
            used = np.argsort(is_unused, axis=1, kind="stable")[:, : width - is_unused.sum(axis=1).min()]
            products = indexed.completed(halves[:, codes[:, None, None], used[:, :, None], used[:, None, :]])
            root = stand_ins(np.block([[products[a + b] for a in sides] for b in sides]))
            return np.asarray(root @ whole[np.hstack([used + side * width for side in sides])])

        return rows

    def _chunks(self) -> list[Integers]:
        return np.array_split(self._codes, min(-(-self.values // PIECE_VALUES), self.groups))

    @cached_property
    def weighted_gram(self) -> Floats | None:
        """Q′WQ under sampling weights, and else None."""
        return sampling_grams(self._scores, 1)[0] if self._correction.is_sampled else None

    def _piece(self, codes: Integers) -> Piece:
        stacked, k = self._rows(codes), self._scores.k
        columns = np.ascontiguousarray(stacked.reshape(-1, stacked.shape[2]).T)
        bounds = np.arange(len(codes) + 1) * stacked.shape[1]
        if self.weighted_gram is None:
            q = columns[:k]
            return Piece(codes, bounds, q, columns[k:], q)
        loadings, over_root, residuals = np.split(columns, [k, 2 * k])
        features = Piece.weighted_features(loadings, over_root, self.weighted_gram)
        return Piece(codes, bounds, loadings, residuals, features)

    def map(self, task: Callable[[Piece], R]) -> Iterator[R]:
        """Yield the task's answer for each piece."""
        _ = self.weighted_gram, self._rows  # They take passes of their own.
        threads = self._scores.sample.executor.threads
        return ordered_map(lambda codes: task(self._piece(codes)), self._chunks(), threads)
