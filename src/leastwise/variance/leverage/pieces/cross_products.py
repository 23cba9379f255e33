"""Pieces in which a few rows take the place of each large cluster.

All that is asked of a cluster depends on its rows Z_g = [Q e]_g only through Z_g′Z_g. That matrix is summed in any
order and on any machine. Its Cholesky factor R has R′R = Z_g′Z_g, so the few rows of R serve as well as the cluster's.
Under sampling weights Z is [W^½ Q, W^(−½) Q, W^(−½) e].

Where a fit holds its dummies in *slots*, as sparse columns, the sums are taken of the regressors X as they are. The
map from X to Q is then applied to R.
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
from leastwise.variance.leverage.pieces.piece import PIECE_VALUES, Piece, paired_features
from leastwise.variance.leverage.route import Correction
from leastwise.variance.leverage.rows.coordinate_products import upper_pairs
from leastwise.variance.leverage.rows.hat import sampling_grams
from leastwise.variance.leverage.stacks import stand_ins
from leastwise.variance.scores import summable

# Cross-products are quicker than rows if the average cluster has over this many rows for each column of Z.
_ROWS_PER_COLUMN = 1.5
# With effects as dummies they are quicker while the cube of a cluster's columns is under this many times its rows.
_CUBED_PER_ROW = 60
_DEARER_IF_SAMPLED = 3  # how many times slower the other routes are under sampling weights
# In slots, each block sums a whole table of all clusters' cross-products anew. The table may have so many values.
_MOST_IN_SLOTS = 3 << 20
_SMALL_IN_SLOTS = _MOST_IN_SLOTS // 9
# Slots pay from so many rows for each column in the average cluster, if that table is small and if it is not.
_ROWS_PER_COLUMN_IF_SMALL = 0.5
_ROWS_PER_COLUMN_IF_LARGE = 4

_Rows = Callable[[Block], MappedRows]
_ClusterMatrices = Callable[[Integers], Floats]  # from some clusters' codes to a stack with a matrix for each


def _column_count(correction: Correction, k: int) -> int:
    """Return the number of columns of Z, with k regressors and one outcome."""
    return 2 * k + 1 if correction.is_sampled else k + 1


def _suits_slots(correction: Correction, k: int) -> bool:
    """Say whether the clusters are so few and large that k columns in slots can be summed as they are."""
    clusters = correction.clusters
    assert clusters
    influence = correction.scores.influence
    if influence and influence.residuals:
        return False
    columns = _column_count(correction, k)
    table_values = clusters.count * columns**2
    if table_values > _MOST_IN_SLOTS * (_DEARER_IF_SAMPLED if correction.is_sampled else 1):
        return False
    rows_per_column = _ROWS_PER_COLUMN_IF_SMALL if table_values < _SMALL_IN_SLOTS else _ROWS_PER_COLUMN_IF_LARGE
    mean_size = correction.scores.sample.row_counts.rows / clusters.count
    return mean_size > columns * rows_per_column


def suits_cross_products(correction: Correction) -> bool:
    """Say whether the clusters are large enough to be quicker as cross-products, or are on other machines."""
    clusters = correction.clusters
    assert clusters
    scores = correction.scores.least_squares
    are_large = scores.sample.row_counts.rows > _ROWS_PER_COLUMN * _column_count(correction, scores.k) * clusters.count
    if are_large or not scores.sample.executor.local:
        return True
    return scores.slotted and _suits_slots(correction, scores.k)


def suits_dummies(correction: Correction) -> bool:
    """Say whether the effects are so few, and the clusters so large, that the effects are quickest as dummies."""
    clusters = correction.clusters
    scores = correction.scores.least_squares
    effects = scores.effects
    assert effects
    if clusters is None:
        return False
    columns_but_a = scores.k + effects.layout.starts[-1]
    columns_of_a = effects.whitening[0].size
    if not _suits_slots(correction, columns_but_a + columns_of_a):
        return False
    # Each cluster takes the eigenvectors of a matrix with a row for each column that it uses. If A is nested in the
    # clusters, a cluster uses only the columns of the levels within it.
    a = effects.layout.groupings[0]
    cluster_of_level = clusters.owners(effects, a)
    levels_used = a.count if cluster_of_level is None else int(np.bincount(cluster_of_level).max())
    ranks = len(effects.whitening)
    work = clusters.count * _column_count(correction, columns_but_a + levels_used * ranks) ** 3
    # Under sampling weights a cluster has twice the columns, but uses few of them.
    per_row = _CUBED_PER_ROW * (_DEARER_IF_SAMPLED**2 if correction.is_sampled else 1)
    return work <= per_row * scores.sample.row_counts.rows and fit_slots(scores)


def _z_columns(rows: _Rows, residuals: Callable[[Block], Floats] | None, is_sampled: bool, block: Block) -> MappedRows:
    """Return a block's rows of Z. `rows` gives [Q e], and any `residuals` take the place of e."""
    mapped = rows(block)
    if residuals or is_sampled:
        columns = kernels.transform(mapped)
        k = len(columns) - 1
        if residuals:
            columns = np.vstack([columns[:k], residuals(block)])
        if is_sampled and block.sampling is not None:
            root_weights = np.sqrt(block.sampling)
            mapped = MappedRows.of([*(columns[:k] * root_weights), *(columns / root_weights)])
        else:
            mapped = MappedRows.of(columns)
    return summable(mapped, block)


def _sum_in_slots(rows: _Rows, clusters: Clusters, is_sampled: bool, block: Block) -> Floats:
    """Return one triangle of each cluster's cross-products of [X e], as (weighting, cluster, column, column).

    Sampling weights w give three weightings, by w, 1 and 1 / w. Otherwise there is one.
    """
    mapped = summable(rows(block), block)
    weightings: list[Floats | None] = [None]
    if is_sampled and block.sampling is not None:
        weightings = [block.sampling, None, 1 / block.sampling]
    return np.array([indexed.group_grams(mapped, weights, clusters(block), clusters.count) for weights in weightings])


def sum_cross_products(correction: Correction, columns: _Rows, width: int) -> _ClusterMatrices:
    """Sum the cross-products of `width` columns by cluster. Return what gives them as (cluster, column, column)."""
    clusters = correction.clusters
    assert clusters
    pairs = upper_pairs(width)

    def rows(block: Block) -> tuple[Integers, MappedRows, list[None]]:
        return clusters(block), columns(block), []

    # Only the upper triangles are held, as (cluster, pair). They are unpacked a few clusters at a time.
    triangles = group_sums(correction.scores.sample, clusters.count, pairs, rows, GroupSums.settled)
    pair_of_entry = np.zeros((width, width), dtype=np.intp)
    pair_of_entry[pairs] = pair_of_entry.T[pairs] = np.arange(len(pairs[0]))
    return lambda codes: triangles[codes].take(pair_of_entry, axis=1)


class CrossProducts:
    """The source of pieces for large clusters. Absorbed effects drop out, or follow the regressors as dummies.

    With dummies the features span the regressors and the effects, and the loadings are the first k of them.
    """

    hat = None

    def __init__(self, correction: Correction, with_effects: bool) -> None:
        assert correction.clusters
        self._correction = correction
        self._clusters = correction.clusters
        plain = correction.scores.least_squares
        self._k = plain.k
        self._scores = replace(as_columns(plain), sample=plain.sample) if with_effects else plain
        self._codes = np.flatnonzero(self._clusters.sizes(plain.sample))
        self.group_count = len(self._codes)
        self.largest_group = _column_count(correction, self._scores.k)  # R is square.
        self.feature_count = self.largest_group - 1
        self.row_count = self.group_count * self.largest_group

    @cached_property
    def _whole_weighted_gram(self) -> Floats | None:
        """Q′WQ with any dummies in Q, under sampling weights."""
        return sampling_grams(self._scores, 1)[0] if self._correction.is_sampled else None

    @property
    def seen_gram(self) -> Floats | None:
        """Q′WQ under sampling weights, and else None."""
        return None if self._whole_weighted_gram is None else self._whole_weighted_gram[: self._k, : self._k]

    def map(self, task: Callable[[Piece], R]) -> Iterator[R]:
        """Yield the task's answer for each piece."""
        _ = self.seen_gram, self._factors  # Each takes a pass over the data, which must not run in a thread below.
        pieces = min(math.ceil(self.feature_count * self.row_count / PIECE_VALUES), self.group_count)
        threads = self._scores.sample.executor.threads
        return ordered_map(lambda codes: task(self._piece(codes)), np.array_split(self._codes, pieces), threads)

    @cached_property
    def _factors(self) -> _ClusterMatrices:
        """The function that gives any clusters their factors R, as (cluster, row, column of Z)."""
        correction = self._correction
        scores = self._scores
        if scores.slotted and _suits_slots(correction, scores.k):
            return self._factors_from_slots()
        influence = correction.scores.influence
        residuals = influence.residuals if influence else None
        outcomes = scores.sample.on_first_rows(lambda block: len(residuals(block))) if residuals else 1
        columns = partial(_z_columns, scores.rows, residuals, correction.is_sampled)
        products_of = sum_cross_products(correction, columns, self.feature_count + outcomes)
        return lambda codes: stand_ins(products_of(codes))

    def _factors_from_slots(self) -> _ClusterMatrices:
        """Sum by slots. A cluster then needs a row only for each column of X that is not 0 all over it."""
        scores = self._scores
        is_sampled = self._correction.is_sampled
        assert scores.unmapped
        x_rows, x_to_q = scores.unmapped
        sample = scores.sample.in_slots or scores.sample
        triangles = sample.total(partial(_sum_in_slots, x_rows, self._clusters, is_sampled))
        # Under sampling weights the columns have two sides, W^½ [X e] and W^(−½) [X e], and Z leaves out W^½ e.
        sides = range(2 if is_sampled else 1)
        to_z = scipy.linalg.block_diag(x_to_q, 1.0)
        if is_sampled:
            to_z = scipy.linalg.block_diag(to_z[:, :-1], to_z)

        def factors(codes: Integers) -> Floats:
            is_unused = np.einsum("gii->gi", triangles[0])[codes] == 0  # (cluster, column)
            width = is_unused.shape[1]
            most_used = width - is_unused.sum(axis=1).min()
            # Each cluster lists the columns that it uses, and then unused ones until all lists are as long.
            used = np.argsort(is_unused, axis=1, kind="stable")[:, :most_used]
            products = indexed.completed(triangles[:, codes[:, None, None], used[:, :, None], used[:, None, :]])
            # The weightings w, 1 and 1 / w are in that order, so that sides i and j meet in number i + j.
            x_factors = stand_ins(np.block([[products[i + j] for i in sides] for j in sides]))
            used_on_all_sides = np.hstack([used + side * width for side in sides])
            return x_factors @ to_z[used_on_all_sides]

        return factors

    def _piece(self, codes: Integers) -> Piece:
        """Return the piece of the clusters with these codes."""
        factors = self._factors(codes)
        _, rows_per_cluster, column_count = factors.shape
        z = np.ascontiguousarray(factors.reshape(-1, column_count).T)  # (column, row)
        bounds = np.arange(len(codes) + 1) * rows_per_cluster
        width = self._scores.k  # of Q, with any dummies
        if self._whole_weighted_gram is None:
            return Piece(codes, bounds, loadings=z[: self._k], residuals=z[width:], features=z[:width])
        times_root, over_root, residuals = np.split(z, [width, 2 * width])
        features = paired_features(times_root, over_root, self._whole_weighted_gram)
        return Piece(codes, bounds, times_root[: self._k], residuals, features, is_paired=True)
