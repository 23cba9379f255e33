"""Each group's own block H_gg of the hat matrix: its product with vectors, its diagonal, and the block itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Floats, Integers
from leastwise.kernels import absorbing, blocks
from leastwise.kernels.cell_table import BlockEffects, Cells
from leastwise.variance.leverage.adjustment.sparse_effects import SparseEffects, basis_rows, without_levels
from leastwise.variance.leverage.pieces.piece import EffectRows, Piece
from leastwise.variance.leverage.stacks import Stack, stacks_of


def partners(features: Floats, is_paired: bool) -> Floats:
    """Return features that stand as (…, feature, row), with each in the place of the one that it meets."""
    return np.roll(features, features.shape[-2] // 2, axis=-2) if is_paired else features


def feature_leverages(piece: Piece) -> Floats:
    """Return the part of each row's leverage that comes from the regressors."""
    if not piece.is_paired:
        return np.asarray(np.einsum("fi,fi->i", piece.features, piece.features))
    return np.asarray(2 * np.einsum("fi,fi->i", *np.split(piece.features, 2)))


@dataclass(frozen=True, eq=False)
class OwnBlocks:
    """The blocks of one piece's groups. Vectors stand as (vector, row)."""

    piece: Piece

    @property
    def has_kernel(self) -> bool:
        """Whether the C kernel can multiply by the blocks."""
        effects = self.piece.effects
        return absorbing.compiled and not (effects and effects.hat.solves)

    @property
    def has_stand_in(self) -> bool:
        """Whether the blocks are approximate."""
        return bool(self.piece.effects and self.piece.effects.hat.has_stand_in)

    @cached_property
    def bounds(self) -> Integers:
        """The bounds of the groups among the rows."""
        return bounds_of(self.piece.sizes) if self.piece.bounds is None else self.piece.bounds

    def take(self, groups: Integers) -> "OwnBlocks":
        """Return the blocks of some of the groups."""
        return self if len(groups) == len(self.piece.names) else OwnBlocks(self.piece.take(groups))

    @cached_property
    def for_kernel(self) -> blocks.OwnBlocks:
        """The blocks as the C kernel takes them."""
        piece, rows = self.piece, self.piece.effects
        if rows is None:
            return blocks.OwnBlocks(self.bounds, piece.features, piece.is_paired, None)
        hat, table = rows.hat, rows.table
        cells = Cells(self.bounds, rows.basis, rows.columns, rows.values, hat.width)
        effects = BlockEffects(
            levels=table.cells,
            rows=cells,
            runs=rows.runs,
            sets=hat.sets,
            level_weights=table.weights,
            root_weights=rows.root_weights,
            inverse=hat.metric[0],
            beyond=hat.metric[1],
            weighted_inverse=hat.weighted_metric[0] if hat.is_sampled else None,
            weighted_beyond=hat.weighted_metric[1] if hat.is_sampled else None,
            drops_a=hat.drops_a,
        )
        return blocks.OwnBlocks(self.bounds, piece.features, piece.is_paired, effects)

    @cached_property
    def sparse(self) -> SparseEffects:
        """The effects as sparse matrices."""
        return SparseEffects(self.piece)

    @cached_property
    def _stacked_features(self) -> list[tuple[Stack, Floats]]:
        features = self.piece.features
        return [(stack, stack.of(features)) for stack in stacks_of(self.bounds, len(features))]

    def _effects_times(self, vectors: Floats) -> Floats:
        if not self.has_kernel:
            return self.sparse.times(vectors)
        return blocks.times(self.for_kernel._replace(features=self.piece.features[:0]), vectors)

    def times(self, vectors: Floats) -> Floats:
        """Return H_gg v_g."""
        if self.has_kernel:
            return blocks.times(self.for_kernel, np.ascontiguousarray(vectors))
        product = np.empty(vectors.shape)
        for stack, features in self._stacked_features:
            along = partners(features @ stack.of(vectors).mT, self.piece.is_paired)
            stack.put(along.mT @ features, product)
        return product + self.sparse.times(vectors) if self.piece.effects else product

    def symmetric_times(self, vectors: Floats) -> Floats:
        """Return H_gg v_g even for vectors that have a part along A, which `times` takes to be absent."""
        effects = self.piece.effects
        if effects and effects.hat.drops_a:
            vectors = without_levels(effects, vectors)
        return self.times(vectors)

    def stand_in_part(self, vectors: Floats) -> Floats:
        """Return the part of each vector's leverage that rests on the stand-in for G, as (vector, group)."""
        if not self.has_kernel:
            return self.sparse.stand_in_part(vectors)
        return blocks.stand_in_part(self.for_kernel._replace(features=self.piece.features[:0]), vectors)

    def dense(self) -> list[tuple[Stack, Floats]]:
        """Return the blocks themselves, in stacks of shape (group, row, row)."""
        piece = self.piece
        images = None
        if piece.effects and (piece.effects.hat.width or not piece.effects.hat.drops_a):
            # The effects' part is their product with the columns of each block's identity matrix.
            places = np.arange(self.bounds[-1]) - self.bounds[piece.groups]
            probes = (places == np.arange(piece.sizes.max())[:, None]).astype(np.float64)
            images = self._effects_times(without_levels(piece.effects, probes) if piece.effects.hat.drops_a else probes)
        stacked = []
        for stack, features in self._stacked_features:
            block = features.mT @ partners(features, piece.is_paired)
            if images is not None:
                own = stack.of(images[: block.shape[1]])
                block += (own + own.mT) / 2
            stacked.append((stack, block))
        return stacked


def _unweighted_leverages(rows: EffectRows, metric: tuple[Floats, Floats]) -> Floats:
    """Return each row's φ′φ + b̃′Mb̃ for a metric M, in two parts: up to the border, and past it."""
    if rows.own_table:
        return absorbing.leverages(rows.own_table.cells, *metric)
    basis = basis_rows(rows)[1]
    return np.array([np.einsum("ji,ji->i", basis, basis), np.zeros(basis.shape[1])])


def effect_leverages(rows: EffectRows) -> tuple[Floats, Floats]:
    """Return the effects' part of the diagonal of H, and how much of the unweighted diagonal rests on a stand-in."""
    hat = rows.hat
    near, far = _unweighted_leverages(rows, hat.metric)
    if rows.root_weights is None:
        return near + far, far
    # The diagonal is 2 Π_ii − (ΠWΠ)_ii / w_i.
    basis, weights = basis_rows(rows)[1], np.square(rows.root_weights)
    within_a = np.einsum("jr,jlr,lr->r", basis, hat.weighted_a.take(rows.levels, axis=2), basis)
    spread = within_a
    if rows.own_table:
        within_b = _unweighted_leverages(rows, hat.weighted_metric).sum(axis=0) - np.square(basis).sum(axis=0)
        if hat.has_level_weights:
            spread = within_a + within_b
        else:  # Within a level, Π times WΦ has the term of A, and the one across A and B̃ that counts twice.
            spread = 2 * np.einsum("ji,ji->i", basis, _by_level(rows).times(basis * weights)) - within_a + within_b
    return 2 * (near + far) - spread / weights, far


def _by_level(rows: EffectRows) -> OwnBlocks:
    """Return the blocks of the unweighted Π for the levels of A that some rows hold whole."""
    table = rows.own_table
    assert table
    plain = rows._replace(hat=rows.hat.unweighted, own_table=table.unweighted, root_weights=None)
    nothing = np.empty((0, len(rows.runs)))
    return OwnBlocks(Piece(table.levels, table.cells.bounds, nothing, nothing, nothing, effects=plain))
