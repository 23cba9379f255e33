"""Pieces that hold the fit's actual rows, which are sorted only if they do not come grouped.

groups       effects that add to H             the rows are brought together by
clusters     none, or A is not nested in them  cluster
clusters     A is nested in them               level of A, with the levels of a cluster adjacent
single rows  A and B                           level of A, since B̃ needs whole levels
single rows  A alone                           nothing
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from leastwise import kernels
from leastwise.absorb.absorber import whitening_of
from leastwise.absorb.sorting import Batch, Grouper, columns_of, cuts
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.execution.reduction import R
from leastwise.execution.threads import ordered_map
from leastwise.kernels.cell_table import Cells
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.sources.streams import StreamTable
from leastwise.variance.leverage.pieces.effects_hat import EffectsHat
from leastwise.variance.leverage.pieces.level_table import LevelTable
from leastwise.variance.leverage.pieces.piece import PIECE_VALUES, EffectRows, Piece, paired_features
from leastwise.variance.leverage.pieces.row_fields import FieldReader, RowFields, weighted_q_block
from leastwise.variance.leverage.route import Correction
from leastwise.variance.leverage.rows.hat import sampling_grams
from leastwise.variance.scores import summable

_EFFECTS_AS_FEATURES = 10  # the number of features that take about as much work as the effects do


def _counted_q(rows: Callable[[Block], MappedRows], block: Block) -> Floats:
    """Return a block's Q′, with each row scaled for its frequency."""
    return kernels.transform(summable(rows(block), block))[:-1]


class SortedRows:
    """The source of pieces for small clusters, and for any groups where absorbed effects add to the leverages."""

    def __init__(self, correction: Correction, with_effects: bool) -> None:
        self._correction = correction
        self._scores = correction.scores.least_squares
        self._clusters = correction.clusters
        self._cluster_of_level: Integers | None = None  # for each level of A, if those are nested in the clusters
        self.hat: EffectsHat | None = None
        if with_effects and (effects := correction.scores.effects):
            if self._clusters:
                self._cluster_of_level = self._clusters.owners(effects, effects.layout.groupings[0])
            self.hat = EffectsHat(effects, correction.is_sampled, is_nested=self._cluster_of_level is not None)

    @cached_property
    def _cluster_sizes(self) -> Integers:
        """The number of rows with each cluster's code. A nested effect has counted them already."""
        assert self._clusters
        if self._cluster_of_level is None or self.hat is None:
            return self._clusters.sizes(self._scores.sample)
        level_sizes = self.hat.effects.layout.groupings[0].sizes
        return np.bincount(self._cluster_of_level, level_sizes).astype(np.int64)

    @cached_property
    def group_count(self) -> int:
        """The number of groups in all pieces."""
        return int(np.count_nonzero(self._cluster_sizes)) if self._clusters else self.row_count

    @property
    def row_count(self) -> int:
        """The number of rows in all pieces."""
        return self._scores.sample.row_counts.rows

    @property
    def feature_count(self) -> int:
        """The number of features that a row has."""
        return 2 * self._scores.k if self._correction.is_sampled else self._scores.k

    @cached_property
    def largest_group(self) -> int:
        """The most rows that a group has."""
        return int(self._cluster_sizes.max()) if self._clusters else 1

    @cached_property
    def weighted_gram(self) -> Floats | None:
        """Q′WQ under sampling weights, and else None."""
        return sampling_grams(self._scores, 1)[0] if self._correction.is_sampled else None

    @cached_property
    def seen_gram(self) -> Floats | None:
        """Q′WQ, less the part of the loadings along W^½ Φ where A is nested in the clusters."""
        hat = self.hat
        if self.weighted_gram is None or hat is None or not hat.is_nested or hat.drops_a:
            return self.weighted_gram
        scores = self._scores
        on_a = hat.weighted_sums(scores.sample, partial(_counted_q, scores.rows), scores.k)  # Φ′WQ
        orthonormal = np.einsum("ijl,ikl->kjl", whitening_of(hat.weighted_a.transpose(2, 0, 1)), on_a)
        along = orthonormal.reshape(scores.k, -1)
        return self.weighted_gram - along @ along.T

    def map(self, task: Callable[[Piece], R]) -> Iterator[R]:
        """Yield the task's answer for each piece."""
        _ = self.weighted_gram, self._reader  # Each may take a pass over the data, which must not run within this one.
        grouper = self._grouper()
        parts: Iterator[tuple[RowFields, Batch | None]] = self._grouped(grouper) if grouper else self._ungrouped()
        return ordered_map(lambda part: task(self._piece(*part)), parts, self._scores.sample.executor.threads)

    @property
    def _is_by_level(self) -> bool:
        """Whether the rows are sorted by their level of A. Single rows need that only to take B̃ from B."""
        if self._clusters:
            return self._cluster_of_level is not None
        return bool(self.hat and self.hat.width)

    @cached_property
    def _reader(self) -> FieldReader:
        """The reader of each block's fields."""
        scores = self._scores
        hat = self.hat
        influence = self._correction.scores.influence
        residuals = influence.residuals if influence else None
        reader = FieldReader(scores.rows, residuals, self._clusters, self._correction.is_sampled)
        if hat is None:
            return reader
        # Q is orthogonal to the effects. So is WQ, if A is the only one and each of its levels has one weight.
        weighted_q_fit = None
        if hat.is_sampled and (hat.width or not hat.has_level_weights):
            weighted_q = scores.sample.derive(partial(weighted_q_block, scores.rows))
            weighted_q_fit = hat.effects.fit(weighted_q, scores.k)
        return replace(
            reader,
            layout=hat.effects.layout,
            whitening=hat.effects.whitening,
            weighted_q_fit=weighted_q_fit,
            is_by_level=self._is_by_level,
        )

    @cached_property
    def _level_order(self) -> Integers | None:
        """A's levels, so that those of a cluster are adjacent. It is None unless some cluster holds several."""
        if self._cluster_of_level is None or self.group_count == len(self._cluster_of_level):
            return None
        return np.argsort(self._cluster_of_level, kind="stable").astype(np.int32)

    def _levels_of(self, keys: Integers) -> Integers:
        """Return the levels of A that have these keys, where a level's key is its place in `_level_order`."""
        return keys if self._level_order is None else self._level_order[keys]

    def _grouper(self) -> Grouper | None:
        """Return what brings each group's rows together, or None if any rows will do."""
        sample = self._scores.sample
        spools = isinstance(sample.table, StreamTable)
        if not (self.hat and self._is_by_level):
            return Grouper(self._clusters.sizes(sample), None, spools) if self._clusters else None
        level_sizes = self.hat.effects.layout.groupings[0].sizes
        assert level_sizes is not None
        order = self._level_order
        if order is None or self._cluster_of_level is None:
            return Grouper(level_sizes, None, spools)
        return Grouper(level_sizes[order], self._cluster_of_level[order], spools)

    def _rows_per_piece(self, rows: int) -> int:
        """Return how many of so many rows go into each piece, so that all pieces are about as long."""
        pieces = math.ceil(rows * self.feature_count / PIECE_VALUES)
        work_per_row = self.feature_count + (_EFFECTS_AS_FEATURES if self.hat else 0)
        if self._clusters and rows * work_per_row > PIECE_VALUES / 2:
            pieces = max(pieces, 2)  # That is work enough for two threads.
        return math.ceil(rows / pieces)

    def _ungrouped(self) -> Iterator[tuple[RowFields, None]]:
        """Yield the fields of each piece, with the rows as they come."""
        for keys, fields in self._scores.sample.each(self._reader):
            step = self._rows_per_piece(len(keys))
            for start in range(0, len(keys), step):
                yield RowFields(*columns_of(fields, slice(start, start + step))), None

    def _grouped(self, grouper: Grouper) -> Iterator[tuple[RowFields, Batch]]:
        """Yield the fields of each piece, with the batch that says where its runs and groups are."""
        reader = self._reader
        key_of_level = None if self._level_order is None else np.argsort(self._level_order).astype(np.int32)

        def split(block: Block) -> tuple[Batch | None, list[tuple[Integers, RowFields]]]:
            keys, fields = reader(block)
            if key_of_level is not None:
                keys = key_of_level.take(keys)
            return grouper.split(keys, fields)  # type: ignore[return-value]

        for batch in grouper.batches(self._scores.sample.each(split)):
            step = self._rows_per_piece(int(batch.bounds[-1]))
            for low, high in cuts(batch.group_bounds, step):
                part = batch.between(low, high)
                yield RowFields(*part.fields), part

    def _piece(self, fields: RowFields, batch: Batch | None) -> Piece:
        """Return the piece of some rows, which are a batch's if they were grouped."""
        q, residuals = np.split(fields.scores, [self._scores.k])
        loadings = features = q
        if fields.sampling is not None and self.weighted_gram is not None:
            root_weights = np.sqrt(fields.sampling)
            loadings = q * root_weights
            residuals = residuals / root_weights
            times_root = loadings if fields.weighted_q is None else fields.weighted_q / root_weights
            features = paired_features(times_root, q / root_weights, self.weighted_gram)
        if fields.positions is not None:  # Each row is a group.
            names = fields.positions[0]
            bounds = None
        else:
            assert batch
            names = self._cluster_codes(batch)
            bounds = batch.group_bounds
        return Piece(
            names=names,
            bounds=bounds,
            loadings=loadings,
            residuals=residuals,
            features=features,
            is_paired=self._correction.is_sampled,
            effects=self._effect_rows(fields, batch),
            copies=None if fields.copies is None else fields.copies[0],
        )

    def _cluster_codes(self, batch: Batch) -> Integers:
        """Return the code of each cluster in a batch, from the key of its first run."""
        keys = batch.keys[batch.groups[:-1]]
        if self._cluster_of_level is None:
            return keys
        return self._cluster_of_level[self._levels_of(keys)]

    def _effect_rows(self, fields: RowFields, batch: Batch | None) -> EffectRows | None:
        """Return the rows' values in the effects, or None if no effects add to the leverages."""
        if self.hat is None or fields.columns is None:
            return None
        weights = None if fields.sampling is None else fields.sampling[0]
        root_weights = None if weights is None else np.sqrt(weights)
        if fields.levels is not None:  # The piece may hold only a part of a level.
            table = None
            runs = fields.levels[0]
        else:
            assert batch
            levels = self._levels_of(batch.keys).astype(np.int32)
            cells = Cells(batch.bounds, fields.basis, fields.columns, fields.values, self.hat.width)
            table = LevelTable(cells, levels, weights)
            runs = np.repeat(np.arange(len(levels), dtype=np.int32), np.diff(batch.bounds))
        return EffectRows(self.hat, table, runs, fields.basis, fields.columns, fields.values, root_weights)
