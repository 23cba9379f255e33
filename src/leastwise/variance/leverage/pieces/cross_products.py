"""Pieces in which a few rows stand in for each large cluster.

All that is asked of a cluster depends on its rows only through their cross-products. Those are summed in any order and
on any machine, and the rows of their Cholesky factor then take the cluster's place.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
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
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.expanded import as_columns, fit_slots
from leastwise.variance.leverage.pieces.piece import PIECE_VALUES, Piece
from leastwise.variance.leverage.route import Correction
from leastwise.variance.leverage.rows.hat import sampling_grams
from leastwise.variance.leverage.rows.squares import upper_pairs
from leastwise.variance.leverage.stacks import stand_ins
from leastwise.variance.scores import summable

_CUBED_PER_ROW = 60  # of the columns that a cluster uses, up to which their eigenvectors are quicker than its rows
_ROWS_PER_COLUMN = 1.5  # in the average cluster, from which its cross-products are quicker than its rows
_MOST_IN_SLOTS = 3 << 20  # values of cross-products, which each block then sums anew

_Rows = Callable[[Block], MappedRows]


def _width(correction: Correction, k: int) -> int:
    """Return the number of columns that a cluster's cross-products have, with k regressors and one outcome."""
    return k * (2 if correction.is_sampled else 1) + 1


def _suits_slots(correction: Correction, k: int) -> bool:
    """Say whether the clusters are so few and large that k columns in slots can be summed as they are."""
    influence, clusters = correction.scores.influence, correction.clusters
    assert clusters
    if influence and influence.residuals:
        return False
    width = _width(correction, k)
    values = clusters.count * width**2
    fewest_rows = width * (0.5 if values < _MOST_IN_SLOTS // 9 else 4)
    return values <= _MOST_IN_SLOTS and correction.scores.sample.row_counts.rows / clusters.count > fewest_rows


def suits_cross_products(correction: Correction) -> bool:
    """Say whether the clusters are large enough to be quicker as cross-products, or are on other machines."""
    clusters, scores = correction.clusters, correction.scores.least_squares
    assert clusters
    are_large = scores.sample.row_counts.rows > _ROWS_PER_COLUMN * _width(correction, scores.k) * clusters.count
    return are_large or not scores.sample.executor.local or (scores.slotted and _suits_slots(correction, scores.k))


def suits_dummies(correction: Correction) -> bool:
    """Say whether the effects are so few, and the clusters so large, that the effects are quickest as dummies."""
    clusters, scores = correction.clusters, correction.scores.least_squares
    effects = scores.effects
    assert effects
    others = scores.k + effects.layout.starts[-1]
    if clusters is None or not _suits_slots(correction, others + effects.whitening[0].size):
        return False
    owners = clusters.owners(effects, effects.layout.groupings[0])
    levels = effects.layout.groupings[0].count if owners is None else int(np.bincount(owners).max())
    # Each cluster takes the eigenvectors of a matrix with a row for each column that it uses.
    cubed = clusters.count * _width(correction, others + levels * len(effects.whitening)) ** 3
    return cubed <= _CUBED_PER_ROW * scores.sample.row_counts.rows and fit_slots(scores)


def _columns(rows: _Rows, residuals: Callable[[Block], Floats] | None, is_sampled: bool, block: Block) -> MappedRows:
    """Return a block's [Q e], or under sampling weights [W^½ Q, W^(−½) Q, W^(−½) e]."""
    linear = rows(block)
    if residuals or is_sampled:
        columns = kernels.transform(linear)
        k = len(columns) - 1
        if residuals:
            columns = np.vstack([columns[:k], residuals(block)])
        if is_sampled and block.sampling is not None:
            root = np.sqrt(block.sampling)
            linear = MappedRows.of([*(columns[:k] * root), *(columns / root)])
        else:
            linear = MappedRows.of(columns)
    return summable(linear, block)


def _in_slots(rows: _Rows, clusters: Clusters, is_sampled: bool, block: Block) -> Floats:
    """Return the halves of each cluster's cross-products of [X e]. Sampling weights give three: by w, 1 and 1/w."""
    linear = summable(rows(block), block)
    weights = [block.sampling, None, 1 / block.sampling] if is_sampled and block.sampling is not None else [None]
    return np.array([indexed.group_grams(linear, weight, clusters(block), clusters.count) for weight in weights])


def summed_by_cluster(
    correction: Correction, columns: Callable[[Block], MappedRows], width: int
) -> Callable[[Integers], Floats]:
    """Sum the cross-products of some columns, and return what gives any clusters their matrices."""
    clusters, pairs = correction.clusters, upper_pairs(width)
    assert clusters

    def rows(block: Block) -> tuple[Integers, MappedRows, list[None]]:
        return clusters(block), columns(block), []

    table = group_sums(correction.scores.sample, clusters.count, pairs, rows, GroupSums.settled)
    places = np.zeros((width, width), dtype=np.intp)
    places[pairs] = places.T[pairs] = np.arange(len(pairs[0]))
    return lambda codes: table[codes].take(places, axis=1)


class CrossProducts:
    """The source of pieces for large clusters. Absorbed effects drop out, or follow the regressors as dummies."""

    hat = None

    def __init__(self, correction: Correction, with_effects: bool) -> None:
        assert correction.clusters
        self._correction = correction
        self._clusters = correction.clusters
        plain = correction.scores.least_squares
        self._k = plain.k
        self._scores = replace(as_columns(plain), sample=plain.sample) if with_effects else plain
        self._codes = np.flatnonzero(self._clusters.sizes(plain.sample))
        self.groups = len(self._codes)
        self.longest = _width(correction, self._scores.k)
        self.shape = self.longest - 1, self.groups * self.longest

    @cached_property
    def _rows(self) -> Callable[[Integers], Floats]:
        """What gives any clusters their stand-ins, as (cluster, row, column)."""
        correction, scores, influence = self._correction, self._scores, self._correction.scores.influence
        if scores.slotted and _suits_slots(correction, scores.k):
            return self._from_slots()
        residuals = influence.residuals if influence else None
        outcomes = scores.sample.pilot(lambda block: len(residuals(block))) if residuals else 1
        columns = partial(_columns, scores.rows, residuals, correction.is_sampled)
        products = summed_by_cluster(correction, columns, self.longest - 1 + outcomes)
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

    @cached_property
    def _whole_weighted_gram(self) -> Floats | None:
        return sampling_grams(self._scores, 1)[0] if self._correction.is_sampled else None

    @property
    def weighted_gram(self) -> Floats | None:
        """Q′WQ under sampling weights, and else None."""
        return None if self._whole_weighted_gram is None else self._whole_weighted_gram[: self._k, : self._k]

    def _piece(self, codes: Integers) -> Piece:
        stacked, width = self._rows(codes), self._scores.k
        columns = np.ascontiguousarray(stacked.reshape(-1, stacked.shape[2]).T)
        bounds = np.arange(len(codes) + 1) * stacked.shape[1]
        if self._whole_weighted_gram is None:
            return Piece(codes, bounds, columns[: self._k], columns[width:], columns[:width])
        times_root, over_root, residuals = np.split(columns, [width, 2 * width])
        features = Piece.weighted_features(times_root, over_root, self._whole_weighted_gram)
        return Piece(codes, bounds, times_root[: self._k], residuals, features, is_paired=True)

    def map(self, task: Callable[[Piece], R]) -> Iterator[R]:
        """Yield the task's answer for each piece."""
        _ = self.weighted_gram, self._rows  # They take passes of their own.
        pieces = min(math.ceil(math.prod(self.shape) / PIECE_VALUES), self.groups)
        threads = self._scores.sample.executor.threads
        return ordered_map(lambda codes: task(self._piece(codes)), np.array_split(self._codes, pieces), threads)
