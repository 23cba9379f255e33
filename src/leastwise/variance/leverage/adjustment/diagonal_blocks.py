"""Each group's diagonal block H_gg of the hat matrix: its products with vectors, and the block itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Floats, Integers
from leastwise.kernels import absorbing
from leastwise.kernels import blocks as kernel
from leastwise.kernels.cell_table import BlockEffects, Cells
from leastwise.variance.leverage.adjustment.sparse_effects import SparseEffects, project_out_a
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.stacks import Stack, stacks_of


def _partners(features: Floats, is_paired: bool) -> Floats:
    """Return (…, feature, row) features with each in the place of the one that it meets: [Y T] for [T Y]."""
    return np.roll(features, features.shape[-2] // 2, axis=-2) if is_paired else features


@dataclass(frozen=True, eq=False)
class DiagonalBlocks:
    """The blocks H_gg of one piece's groups. Each is the features' part plus the effects' part.

    Vectors stand as (vector, row). Where A drops out, its part ΦΦ′ is left out of the blocks.
    """

    piece: Piece

    @property
    def has_kernel(self) -> bool:
        """Whether the C kernel can multiply by the blocks. It cannot solve the effects' equations."""
        effects = self.piece.effects
        return absorbing.compiled and not (effects and effects.hat.solves)

    @property
    def has_stand_in(self) -> bool:
        """Whether the blocks are approximate, because a diagonal stands in for a part of G."""
        return bool(self.piece.effects and self.piece.effects.hat.has_stand_in)

    @cached_property
    def bounds(self) -> Integers:
        """The bounds of the groups among the rows, even where each row is one."""
        return bounds_of(self.piece.sizes) if self.piece.bounds is None else self.piece.bounds

    def take(self, groups: Integers) -> "DiagonalBlocks":
        """Return the blocks of some of the groups."""
        return self if len(groups) == self.piece.group_count else DiagonalBlocks(self.piece.take(groups))

    @cached_property
    def for_kernel(self) -> kernel.OwnBlocks:
        """The blocks as the C kernel takes them."""
        piece = self.piece
        rows = piece.effects
        if rows is None:
            return kernel.OwnBlocks(self.bounds, piece.features, piece.is_paired, None)
        hat = rows.hat
        effects = BlockEffects(
            levels=rows.table.cells,
            rows=Cells(self.bounds, rows.basis, rows.columns, rows.values, hat.width),
            runs=rows.runs,
            sets=hat.sets,
            level_weights=rows.table.weights,
            root_weights=rows.root_weights,
            inverse=hat.inverse.dense,
            beyond=hat.inverse.diagonal,
            weighted_inverse=hat.weighted_inverse.dense if hat.is_sampled else None,
            weighted_beyond=hat.weighted_inverse.diagonal if hat.is_sampled else None,
            drops_a=hat.drops_a,
        )
        return kernel.OwnBlocks(self.bounds, piece.features, piece.is_paired, effects)

    @property
    def _effects_for_kernel(self) -> kernel.OwnBlocks:
        """The same with no features, which leaves the effects' part."""
        return self.for_kernel._replace(features=self.piece.features[:0])

    @cached_property
    def sparse(self) -> SparseEffects:
        """The effects as sparse matrices."""
        return SparseEffects(self.piece)

    @cached_property
    def _stacked_features(self) -> list[tuple[Stack, Floats]]:
        """Stacks of groups of about one size, each with its features as (group, feature, row)."""
        features = self.piece.features
        return [(stack, stack.of(features)) for stack in stacks_of(self.bounds, len(features))]

    def times(self, vectors: Floats) -> Floats:
        """Return H_gg v_g. Where A drops out, the vectors must have no part along it."""
        if self.has_kernel:
            return kernel.times(self.for_kernel, np.ascontiguousarray(vectors))
        product = np.empty(vectors.shape)
        for stack, features in self._stacked_features:
            coefficients = _partners(features @ stack.of(vectors).mT, self.piece.is_paired)  # (group, feature, vector)
            stack.put(coefficients.mT @ features, product)
        return product + self.sparse.times(vectors) if self.piece.effects else product

    def symmetric_times(self, vectors: Floats) -> Floats:
        """Return H_gg v_g even for vectors that have a part along A, which `times` takes to be absent."""
        effects = self.piece.effects
        if effects and effects.hat.drops_a:
            vectors = project_out_a(effects, vectors)
        return self.times(vectors)

    def stand_in_part(self, vectors: Floats) -> Floats:
        """Return the part of x′Πx that rests on the stand-in for G, as (vector, group), where x = W^(−½) v_g."""
        if self.has_kernel:
            return kernel.stand_in_part(self._effects_for_kernel, vectors)
        return self.sparse.stand_in_part(vectors)

    def dense(self) -> list[tuple[Stack, Floats]]:
        """Return the blocks themselves, in stacks of shape (group, row, row)."""
        effects_part = self._dense_effects()
        stacked = []
        for stack, features in self._stacked_features:
            blocks = features.mT @ _partners(features, self.piece.is_paired)
            if effects_part is not None:
                of_effects = stack.of(effects_part[: blocks.shape[1]])
                blocks += (of_effects + of_effects.mT) / 2  # Rounding leaves it not quite symmetric.
            stacked.append((stack, blocks))
        return stacked

    def _dense_effects(self) -> Floats | None:
        """Return the effects' part of all blocks side by side, as (row within a group, row), or None if it is 0.

        It is their product with the columns of each block's identity matrix.
        """
        piece = self.piece
        effects = piece.effects
        if not effects or (not effects.hat.width and effects.hat.drops_a):
            return None
        place_in_group = np.arange(self.bounds[-1]) - self.bounds[piece.group_of_row]
        identities = (place_in_group == np.arange(piece.sizes.max())[:, None]).astype(np.float64)
        if effects.hat.drops_a:
            identities = project_out_a(effects, identities)
        if self.has_kernel:
            return kernel.times(self._effects_for_kernel, identities)
        return self.sparse.times(identities)
