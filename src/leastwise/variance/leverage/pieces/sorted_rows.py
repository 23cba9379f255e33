"""Pieces that hold the fit's own rows, which are sorted only if they do not come grouped."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.absorb.arrangement import Layout
from leastwise.absorb.sorting import Batch, Grouper, columns_of, cuts
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.execution.reduction import R
from leastwise.execution.threads import ordered_map
from leastwise.kernels.cell_table import Cells
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.sources.streams import StreamTable
from leastwise.variance.clustering import Clusters
from leastwise.variance.leverage.pieces.effects_hat import EffectsHat, LevelTable
from leastwise.variance.leverage.pieces.piece import PIECE_VALUES, EffectRows, Piece
from leastwise.variance.leverage.route import Correction
from leastwise.variance.leverage.rows.hat import sampling_grams
from leastwise.variance.scores import summable

_Rows = Callable[[Block], MappedRows]


class _Fields(NamedTuple):
    """What travels with each row when it is sorted. Each array has a column for each row."""

    scores: Floats  # [Q e]′, with a residual for each outcome
    weighted: Floats | None = None  # what the effects leave of WQ, unless that is all of it
    sampling: Floats | None = None
    copies: Floats | None = None  # where rows are the groups
    positions: Integers | None = None  # likewise
    levels: Integers | None = None  # of A, where the rows are not sorted by them
    basis: Floats | None = None  # and then Φ′ and B′, as in `Cells`
    columns: Integers | None = None
    values: Floats | None = None


def _weighted_columns(rows: _Rows, block: Block) -> Block:
    """Return a block whose columns, once it is weighted, are WQ."""
    assert block.sampling is not None
    assert block.scale is not None
    q = kernels.transform(rows(block))[:-1]
    q *= block.sampling / block.scale
    return block.with_columns(list(q), weighted=True)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Turns a block into fields. It holds no row, so workers can be sent a copy."""

    rows: _Rows
    residuals: Callable[[Block], Floats] | None
    clusters: Clusters | None
    is_sampled: bool
    layout: Layout | None = None
    whitening: Floats | None = None
    weighted_effects: list[list[Floats]] | None = None  # the fit of WQ on the effects
    is_by_level: bool = False  # whether rows are to be sorted by their level of A

    def __call__(self, block: Block) -> tuple[Integers, _Fields]:
        """Return the key that groups the rows, and their fields."""
        scores = kernels.transform(summable(self.rows(block), block))
        k = len(scores) - 1
        if self.residuals:
            scores = np.vstack([scores[:k], self.residuals(block) * np.sqrt(block.frequencies)])
        fields = _Fields(scores)
        if self.is_sampled and block.sampling is not None:
            fields = fields._replace(sampling=block.sampling[None])
        if self.clusters is None:
            copies = None if block.counts is None else block.counts[None]
            fields = fields._replace(copies=copies, positions=block.rows.positions[None])
        if self.layout is None or self.whitening is None:
            assert self.clusters
            return self.clusters(block), fields
        if self.weighted_effects:
            root = np.sqrt(block.total_weights_or_ones)
            columns = scores[:k] * (block.sampling / root)
            left = self.layout.subtract(self.weighted_effects, block.rows, list(columns))
            left *= root
            fields = fields._replace(weighted=left)
        levels, basis, places, values = self.layout.entries(self.whitening, block)
        fields = fields._replace(basis=basis, columns=places, values=values)
        if self.is_by_level:
            return levels, fields
        return self.clusters(block) if self.clusters else levels, fields._replace(levels=levels[None])


class SortedRows:
    """The source of pieces for small clusters, and for any groups where absorbed effects add to the leverages."""

    def __init__(self, correction: Correction, with_effects: bool) -> None:
        self._correction = correction
        self._scores = correction.scores.least_squares
        self._clusters = correction.clusters
        self._owners: Integers | None = None  # the cluster of each level of A, if those are nested
        self.hat: EffectsHat | None = None
        if with_effects and (effects := correction.scores.effects):
            if self._clusters:
                self._owners = self._clusters.owners(effects, effects.layout.groupings[0])
            self.hat = EffectsHat(effects, correction.is_sampled, self._owners is not None)

    @cached_property
    def _cluster_sizes(self) -> Integers:
        """The number of rows with each cluster's code. A nested effect has counted them already."""
        assert self._clusters
        if self._owners is None or self.hat is None:
            return self._clusters.sizes(self._scores.sample)
        return np.bincount(self._owners, self.hat.effects.layout.groupings[0].sizes).astype(np.int64)

    @cached_property
    def groups(self) -> int:
        """The number of groups."""
        return int(np.count_nonzero(self._cluster_sizes)) if self._clusters else self._scores.sample.row_counts.rows

    @cached_property
    def longest(self) -> int:
        """The most rows that a group has."""
        return int(self._cluster_sizes.max()) if self._clusters else 1

    @property
    def _width(self) -> int:
        return self._scores.k * (2 if self._correction.is_sampled else 1)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of features, and of rows in all pieces."""
        return self._width, self._scores.sample.row_counts.rows

    @cached_property
    def weighted_gram(self) -> Floats | None:
        """Q′WQ under sampling weights, and else None."""
        return sampling_grams(self._scores, 1)[0] if self._correction.is_sampled else None

    @property
    def _is_by_level(self) -> bool:
        """Whether the rows are sorted by their level of A. Single rows need that only to take B̃ from B."""
        return self._owners is not None or bool(self.hat and self.hat.width and not self._clusters)

    @cached_property
    def _reader(self) -> _Reader:
        scores, hat, influence = self._scores, self.hat, self._correction.scores.influence
        residuals = influence.residuals if influence else None
        plain = scores.rows, residuals, self._clusters, self._correction.is_sampled
        if hat is None:
            return _Reader(*plain)
        effects, fit = hat.effects, None
        if hat.is_sampled and (hat.width or not hat.has_level_weights):
            fit = effects.fit(scores.sample.derive(partial(_weighted_columns, scores.rows)), scores.k)
        return _Reader(*plain, effects.layout, effects.whitening, fit, self._is_by_level)

    @cached_property
    def _order(self) -> Integers | None:
        """A's levels, so that those of a cluster are adjacent. None unless some cluster holds several."""
        if self._owners is None or self.groups == len(self._owners):
            return None
        return np.argsort(self._owners, kind="stable").astype(np.int32)

    def _grouper(self) -> Grouper | None:
        """Return what brings each group's rows together, unless any rows will do."""
        sample = self._scores.sample
        spools = isinstance(sample.table, StreamTable)
        if not (self.hat and self._is_by_level):
            return Grouper(self._clusters.sizes(sample), None, spools) if self._clusters else None
        sizes = self.hat.effects.layout.groupings[0].sizes
        assert sizes is not None
        if self._order is None or self._owners is None:
            return Grouper(sizes, None, spools)
        return Grouper(sizes[self._order], self._owners[self._order], spools)

    def _effect_rows(self, fields: _Fields, batch: Batch | None) -> EffectRows | None:
        if self.hat is None or fields.columns is None:
            return None
        weights = None if fields.sampling is None else fields.sampling[0]
        entries = fields.basis, fields.columns, fields.values
        root_weights = None if weights is None else np.sqrt(weights)
        if fields.levels is not None:
            return EffectRows(self.hat, None, fields.levels[0], *entries, root_weights)
        assert batch
        levels = batch.keys if self._order is None else self._order[batch.keys]
        table = LevelTable(Cells(batch.bounds, *entries, self.hat.width), levels.astype(np.int32), weights)
        runs = np.repeat(np.arange(len(levels), dtype=np.int32), np.diff(batch.bounds))
        return EffectRows(self.hat, table, runs, *entries, root_weights)

    def _piece(self, fields: _Fields, batch: Batch | None) -> Piece:
        """Return the piece of some rows, which are a batch's if they were grouped."""
        q, residuals = np.split(fields.scores, [self._scores.k])
        loadings = features = q
        if fields.sampling is not None and self.weighted_gram is not None:
            root = np.sqrt(fields.sampling)
            loadings, residuals = q * root, residuals / root
            times_root = loadings if fields.weighted is None else fields.weighted / root
            features = Piece.weighted_features(times_root, q / root, self.weighted_gram)
        effects = self._effect_rows(fields, batch)
        if fields.positions is not None:
            copies = None if fields.copies is None else fields.copies[0]
            return Piece(
                fields.positions[0], None, loadings, residuals, features, self._correction.is_sampled, effects, copies
            )
        assert batch
        names = batch.keys[batch.groups[:-1]]
        if self._owners is not None:
            names = self._owners[names if self._order is None else self._order[names]]
        return Piece(names, batch.group_bounds, loadings, residuals, features, self._correction.is_sampled, effects)

    def _rows_in_a_piece(self, rows: int) -> int:
        """Return how many of so many rows go into each piece, so that all are about as long."""
        pieces = math.ceil(rows * self._width / PIECE_VALUES)
        if self._clusters and rows * (self._width + 10 * bool(self.hat)) > PIECE_VALUES / 2:
            pieces = max(pieces, 2)  # That is work enough for two threads.
        return math.ceil(rows / pieces)

    def _ungrouped(self) -> Iterator[tuple[_Fields, None]]:
        for keys, fields in self._scores.sample.each(self._reader):
            step = self._rows_in_a_piece(len(keys))
            for start in range(0, len(keys), step):
                yield _Fields(*columns_of(fields, slice(start, start + step))), None

    def _grouped(self, grouper: Grouper) -> Iterator[tuple[_Fields, Batch]]:
        reader = self._reader
        ranks = None if self._order is None else np.argsort(self._order).astype(np.int32)

        def split(block: Block) -> tuple[Batch | None, list[tuple[Integers, _Fields]]]:
            keys, fields = reader(block)
            return grouper.split(keys if ranks is None else ranks.take(keys), fields)  # type: ignore[return-value]

        for batch in grouper.batches(self._scores.sample.each(split)):
            for low, high in cuts(batch.group_bounds, self._rows_in_a_piece(int(batch.bounds[-1]))):
                part = batch.between(low, high)
                yield _Fields(*part.fields), part

    def map(self, task: Callable[[Piece], R]) -> Iterator[R]:
        """Yield the task's answer for each piece."""
        _ = self.weighted_gram, self._reader  # They take passes of their own, which must not run within this one.
        grouper = self._grouper()
        parts: Iterator[tuple[_Fields, Batch | None]] = self._grouped(grouper) if grouper else self._ungrouped()
        return ordered_map(lambda part: task(self._piece(*part)), parts, self._scores.sample.executor.threads)
