"""The absorbed effects' part of the hat matrix, and when it drops out of the clusters' blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.absorb.arrangement import spelt_out
from leastwise.absorb.sorting import Sorter
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.kernels import absorbing
from leastwise.variance.clustering import Clusters
from leastwise.variance.leverage.pieces.level_table import LevelTable, scaled_rows

TINY = 1e-300  # a floor for a divisor that may be 0
_SOLVED_TO = 1e-14  # the squared error of a solve, as a share of the fitted values' squared length


def _sampling_weights(block: Block) -> Floats:
    assert block.sampling is not None
    return block.sampling


def _has_one_weight(effects: Absorber, grouping: Grouping) -> bool:
    """Say whether all rows in each level of an effect have the same sampling weight."""
    return effects.by_level(grouping, _sampling_weights) is not None


def drop_out(effects: Absorber, clusters: Clusters | None, is_sampled: bool) -> bool:
    """Say whether the effects add nothing to any cluster's block of H but directions that no residual or loading has.

    That is so if every level lies within one cluster and, under sampling weights, has one weight.
    """
    groupings = effects.layout.groupings
    if clusters is None or any(grouping.event_of_cell is not None for grouping in groupings):
        return False
    # A comes last, since an effect with fewer levels is less likely to be nested and so ends the search sooner.
    a, *others = groupings
    if any(clusters.owners(effects, grouping) is None for grouping in (*others, a)):
        return False
    return not is_sampled or all(_has_one_weight(effects, grouping) for grouping in groupings)


class Bordered(NamedTuple):
    """A symmetric matrix over the columns of B that is kept whole up to the border, and as a diagonal past it."""

    dense: Floats  # (border, border)
    diagonal: Floats  # (columns of B − border,)


class InverseRoots(NamedTuple):
    """The maps from B̃'s columns up to the border to features, each as (column, feature)."""

    root: Floats  # R with RR′ = G, so that U = B̃R is an orthonormal basis
    weighted: Floats | None  # ½ G B̃′WB̃ R under sampling weights, so that B̃ times it is ½ U U′WU


@dataclass(frozen=True, eq=False)
class EffectsHat:
    """The matrices that the effects' part of H is made from. kernels/blocks.py has the formulas."""

    effects: Absorber
    is_sampled: bool
    is_nested: bool  # whether each level of A lies within one cluster
    solves: bool = False  # whether G is applied exactly, by solving, where a diagonal would stand in for it

    @property
    def has_stand_in(self) -> bool:
        """Whether a diagonal takes the place of G for the columns of B past the border."""
        return not (self.effects.exact or self.solves)

    @cached_property
    def unweighted(self) -> "EffectsHat":
        """The plain projection Π, with no sampling weights in the working model and for any groups."""
        return EffectsHat(self.effects, is_sampled=False, is_nested=False)

    @property
    def width(self) -> int:
        """The number of columns of B."""
        return self.effects.layout.starts[-1]

    @property
    def border(self) -> int:
        """The number of columns of B for which G is held as a dense matrix."""
        return len(self.inverse.dense)

    @cached_property
    def has_level_weights(self) -> bool:
        """Whether the sampling weights, if any, are the same within each level of A. Then Φ′WB̃ is 0."""
        return not self.is_sampled or _has_one_weight(self.effects, self.effects.layout.groupings[0])

    @property
    def drops_a(self) -> bool:
        """Whether A adds nothing to the clusters' blocks but directions that no residual or loading has."""
        return self.is_nested and self.has_level_weights

    @cached_property
    def inverse(self) -> Bordered:
        """G up to the border, and the diagonal that stands in for it past the border."""
        equations = self.effects.equations
        if not equations:
            return Bordered(np.empty((0, 0)), np.empty(0))
        return Bordered(equations.inverse, equations.beyond)

    @cached_property
    def sets(self) -> Integers | None:
        """The connected set of each column of B, or None if there is only one. G is 0 between two sets."""
        equations = self.effects.equations
        return equations.sets.astype(np.int32) if equations and equations.sets.any() else None

    @cached_property
    def all_levels(self) -> LevelTable:
        """The table of every level of A."""
        effects = self.effects
        grouping = effects.layout.groupings[0]

        def levels_and_weights(block: Block) -> tuple[Integers, list[Floats]]:
            return grouping.levels(block.rows.codes), [_sampling_weights(block)[None]]

        weights = None
        if self.is_sampled:
            assert grouping.sizes is not None
            sorter = Sorter(grouping.sizes, effects.spools)
            sorter.add(effects.sample.each(levels_and_weights))
            weights = sorter.fields[0][0]
        return LevelTable(effects.cells, np.arange(grouping.count, dtype=np.int32), weights)

    def weighted_sums(self, sample: Sample, columns_of: Callable[[Block], Floats] | None, width: int) -> Floats:
        """Return Φ′WX for each level of A, as (rank, column, level). `columns_of` gives a block's X′; None means Φ′."""
        layout = self.effects.layout
        whitening = self.effects.whitening

        def read(block: Block) -> tuple[Integers, Floats]:
            """Return the rows' levels, and their products as (rank, column, row)."""
            levels, basis, _, _ = layout.entries(whitening, block)
            basis = spelt_out(whitening, levels, basis)
            columns = columns_of(block) if columns_of else basis
            return levels, (basis * _sampling_weights(block))[:, None] * columns

        total = np.zeros((len(whitening), width, whitening.shape[-1]))
        for levels, products in sample.each(read):
            for i, j in np.ndindex(total.shape[:2]):
                absorbing.tally(levels, products[i, j], total[i, j])
        return total

    @cached_property
    def weighted_a(self) -> Floats:
        """The block of Φ′WΦ for each level of A, as (rank, rank, level)."""
        return self.weighted_sums(self.effects.sample, None, len(self.effects.whitening))

    @cached_property
    def weighted_b(self) -> Bordered:
        """B̃′WB̃ up to the border, and its diagonal past the border.

        It comes from the kernel that forms S. Given W^½ B, and any U with the pattern of Φ, that kernel returns
        B′WB − D′D with D = U′W^½ B. If each level has one weight, U = Φ gives the answer at once. Otherwise

            B̃′WB̃ = B′WB − (E′C + C′E),    with C = Φ′B and E = Φ′WB − ½ Φ′WΦ C.

        For any m > 0, the term in brackets is D₊′D₊ − D₋′D₋ with D± = √(m / 2) (E / m ± C). Each level takes its mean
        weight for m, which brings E / m and C to one size so that the difference loses few digits.
        """
        border = self.border
        if not self.width:
            return self.inverse  # Both are empty.
        table = self.all_levels
        cells = table.cells
        assert table.weights is not None
        assert cells.basis is not None
        assert cells.values is not None
        root_weights = np.sqrt(table.weights)
        weighted_cells = cells._replace(values=cells.values * root_weights)

        def schur_with(basis: Floats) -> Bordered:
            """Return B′WB − D′D, given U′ as (rank, row)."""
            schur = absorbing.schur(weighted_cells._replace(basis=basis), border, 0)
            return Bordered(schur.border[:border], schur.diagonal[border:])

        if self.has_level_weights:
            return schur_with(cells.basis)
        weighted_a = self.weighted_a.repeat(np.diff(cells.bounds), axis=2)  # (rank, rank, row)
        mean_weights = weighted_a[0, 0]
        # This is (WΦ − ½ Φ Φ′WΦ)′ / m, whose product with B is E / m.
        e_basis = (cells.basis * table.weights - np.einsum("ijr,jr->ir", weighted_a, cells.basis) / 2) / mean_weights
        scale = np.sqrt(mean_weights / 2) / root_weights
        plus = schur_with((e_basis + cells.basis) * scale)
        minus = schur_with((e_basis - cells.basis) * scale)
        whole = schur_with(np.zeros(e_basis.shape))
        return Bordered(plus.dense - minus.dense + whole.dense, plus.diagonal - minus.diagonal + whole.diagonal)

    @cached_property
    def weighted_inverse(self) -> Bordered:
        """V = G B̃′WB̃ G, in the same two parts as G."""
        inverse, stand_in = self.inverse
        weighted = self.weighted_b
        if self.sets is None:
            return Bordered(inverse @ weighted.dense @ inverse, stand_in * weighted.diagonal * stand_in)
        # All three factors are 0 between connected sets. Only the direct solve finds sets, so there is no stand-in.
        product = np.zeros(inverse.shape)
        by_set = np.argsort(self.sets, kind="stable")
        for columns in np.split(by_set, np.bincount(self.sets).cumsum()[:-1]):
            block = np.ix_(columns, columns)
            product[block] = inverse[block] @ weighted.dense[block] @ inverse[block]
        return Bordered(product, stand_in)

    @cached_property
    def whole_weighted_b(self) -> Any:
        """B̃′WB̃ for all columns, as a sparse matrix. `weighted_b` has the formula."""
        table = self.all_levels
        assert table.weights is not None
        b = table.matrices.b
        shared = table.cross.T @ (table.weighted_cross + table.weighted_a @ table.cross / 2)  # C′E
        return (b.T @ scaled_rows(b, table.weights) - shared - shared.T).tocsr()

    def solve(self, right_sides: Floats) -> Floats:
        """Return G times a (column of B, vector) array, by solving the effects' equations."""
        equations = self.effects.equations
        assert equations
        # This is about the squared length of each solution's fitted values.
        squared_lengths = np.square(right_sides).T @ (1 / np.maximum(equations.lengths, TINY))
        return equations.solve(right_sides, _SOLVED_TO * squared_lengths)

    @cached_property
    def _border_solutions(self) -> Floats:
        """The exact columns of G up to the border, as (column of B, border)."""
        return self.solve(np.eye(self.width, self.border))

    def exact_among(self, far_columns: Integers) -> tuple[Floats, Floats | None]:
        """Return G, and V under sampling weights, among the columns up to the border and then some that lie past it.

        Past the border S must be the Laplacian of a graph. Sx = b then has a solution only if b adds up to 0 in each
        connected set, so each column is taken less its *anchor*, the first in its set. No product with B̃ can tell.
        """
        equations = self.effects.equations
        assert equations
        assert equations.anchors is not None
        anchors = equations.anchors[far_columns - equations.border]
        places = np.arange(len(far_columns))
        right_sides = np.zeros((self.width, len(far_columns)))
        right_sides[far_columns, places] += 1.0
        right_sides[anchors, places] -= 1.0
        solutions = np.hstack([self._border_solutions, self.solve(right_sides)])
        inverse = np.vstack([solutions[: equations.border], solutions[far_columns] - solutions[anchors]])
        if not self.is_sampled:
            return inverse, None
        return inverse, solutions.T @ (self.whole_weighted_b @ solutions)

    def roots(self, is_folded: bool) -> InverseRoots:
        """Return the maps from B̃ to features.

        If they are *folded*, all connected sets share the same few features. Products of those are then right only
        between rows of one set, and the caller must keep the sets apart.
        """
        return self._folded_roots if is_folded and self.sets is not None else self._whole_roots

    @cached_property
    def _folded_roots(self) -> InverseRoots:
        return self._make_roots(is_folded=True)

    @cached_property
    def _whole_roots(self) -> InverseRoots:
        return self._make_roots(is_folded=False)

    def _make_roots(self, is_folded: bool) -> InverseRoots:
        """Return R from the effects' equations, with its weighted form under sampling weights."""
        root = self.inverse.dense  # This is empty if B has no columns.
        if self.width:
            equations: Any = self.effects.equations
            root = equations.folded_root if is_folded else equations.root
        if not self.is_sampled:
            return InverseRoots(root, None)
        return InverseRoots(root, self.inverse.dense @ (self.weighted_b.dense @ root) / 2)
