"""The absorbed effects' part of the hat matrix, and when it drops out of the clusters' own blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from leastwise.absorb.absorber import Absorber
from leastwise.absorb.arrangement import spelt_out
from leastwise.absorb.sorting import Sorter
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import Cells
from leastwise.kernels.sparse import matrices
from leastwise.variance.clustering import Clusters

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
    if clusters is None or any(grouping.averaged is not None for grouping in groupings):
        return False
    # The smallest effect is the least likely to be nested.
    if any(clusters.owners(effects, grouping) is None for grouping in (*groupings[1:], groupings[0])):
        return False
    return not is_sampled or all(_has_one_weight(effects, grouping) for grouping in groupings)


def scaled_rows(matrix: Any, factors: Floats) -> Any:
    """Return a sparse matrix with each row multiplied by its factor."""
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


@dataclass(frozen=True, eq=False)
class LevelTable:
    """The rows of some whole levels of A. Its sparse matrices have a row for each level and rank of A in turn."""

    cells: Cells
    levels: Integers  # of its runs
    weights: Floats | None  # the rows' sampling weights

    @property
    def unweighted(self) -> "LevelTable":
        """The same without its sampling weights."""
        return LevelTable(self.cells, self.levels, None)

    @cached_property
    def matrices(self) -> tuple[Any, Any]:
        """Φ′ and B."""
        a, b = matrices(self.cells)
        return a.T.tocsr(), b

    @cached_property
    def cross(self) -> Any:
        """Φ′B."""
        transposed, b = self.matrices
        return transposed @ b

    @cached_property
    def weighted_a(self) -> Any:
        """Φ′WΦ."""
        assert self.weights is not None
        transposed = self.matrices[0]
        return transposed @ scaled_rows(transposed.T.tocsr(), self.weights)

    @cached_property
    def weighted_cross(self) -> Any:
        """Φ′WB̃."""
        assert self.weights is not None
        transposed, b = self.matrices
        return transposed @ scaled_rows(b, self.weights) - self.weighted_a @ self.cross


@dataclass(frozen=True, eq=False)
class EffectsHat:
    """The matrices that the effects' part of H is made from. kernels/blocks.py has the formulas."""

    effects: Absorber
    is_sampled: bool
    is_nested: bool  # whether each level of A lies within one cluster
    solves: bool = False  # whether G is applied by solving, where a diagonal would stand in for it

    @property
    def has_stand_in(self) -> bool:
        """Whether a diagonal takes the place of G for the columns of B past the border."""
        return not (self.effects.exact or self.solves)

    @cached_property
    def unweighted(self) -> "EffectsHat":
        """The same with no sampling weights in the working model, for any groups."""
        return EffectsHat(self.effects, is_sampled=False, is_nested=False)

    @property
    def width(self) -> int:
        """The number of columns of B."""
        return self.effects.layout.starts[-1]

    @cached_property
    def has_level_weights(self) -> bool:
        """Whether the sampling weights, if any, are the same within each level of A. Then Φ′WB̃ is 0."""
        return not self.is_sampled or _has_one_weight(self.effects, self.effects.layout.groupings[0])

    @property
    def drops_a(self) -> bool:
        """Whether A adds nothing to the clusters' blocks but directions that no residual or loading has."""
        return self.is_nested and self.has_level_weights

    @cached_property
    def metric(self) -> tuple[Floats, Floats]:
        """G up to the border, and the diagonal that stands in for it past the border."""
        equations = self.effects.equations
        return (equations.inverse, equations.beyond) if equations else (np.empty((0, 0)), np.empty(0))

    @cached_property
    def sets(self) -> Integers | None:
        """The connected set of each column of B, or None if there is only one."""
        equations = self.effects.equations
        return equations.sets.astype(np.int32) if equations and equations.sets.any() else None

    @cached_property
    def all_levels(self) -> LevelTable:
        """The table of every level of A."""
        effects = self.effects
        grouping = effects.layout.groupings[0]
        weights = None
        if self.is_sampled:
            assert grouping.sizes is not None
            sorter = Sorter(grouping.sizes, effects.spools)
            sorter.add(effects.sample.each(lambda b: (grouping.levels(b.rows.codes), [_sampling_weights(b)[None]])))
            weights = sorter.fields[0][0]
        return LevelTable(effects.cells, np.arange(grouping.count, dtype=np.int32), weights)

    @cached_property
    def weighted_a(self) -> Floats:
        """Φ′WΦ for each level of A, as (rank, rank, level)."""
        layout, whitening = self.effects.layout, self.effects.whitening
        total = np.zeros(whitening.shape)

        def weighted(block: Block) -> tuple[Integers, Floats, Floats]:
            levels, basis, _, _ = layout.entries(whitening, block)
            basis = spelt_out(whitening, levels, basis)
            return levels, basis, basis * _sampling_weights(block)

        for levels, left, right in self.effects.sample.each(weighted):
            for i, j in np.ndindex(total.shape[:2]):
                absorbing.tally(levels, left[i] * right[j], total[i, j])
        return total

    @cached_property
    def weighted_b(self) -> tuple[Floats, Floats]:
        """B̃′WB̃ up to the border, and its diagonal past the border."""
        border = len(self.metric[0])
        if not self.width:
            return self.metric
        table = self.all_levels
        assert table.weights is not None
        cells, root = table.cells, np.sqrt(table.weights)
        assert cells.basis is not None
        assert cells.values is not None
        weighted = cells._replace(values=cells.values * root)

        def less_cross_products(basis: Floats) -> tuple[Floats, Floats]:
            """Return B′WB less the cross-products of basis′W^½ B."""
            schur = absorbing.schur(weighted._replace(basis=basis), border, 0)
            return schur.border[:border], schur.diagonal[border:]

        if self.has_level_weights:
            return less_cross_products(cells.basis)
        # B̃′WB̃ = B′WB − F′C − C′F, with C = Φ′B and F = Φ′WB − ½ Φ′WΦ C. The last two terms are a difference of the
        # cross-products of F + C and F − C, where each level's mean weight brings F and C to one size.
        own = self.weighted_a.repeat(np.diff(cells.bounds), axis=2)
        for_f = (cells.basis * table.weights - np.einsum("ijr,jr->ir", own, cells.basis) / 2) / own[0, 0]
        scale = np.sqrt(own[0, 0] / 2) / root
        plus = less_cross_products((for_f + cells.basis) * scale)
        minus = less_cross_products((for_f - cells.basis) * scale)
        whole = less_cross_products(np.zeros(for_f.shape))
        return plus[0] - minus[0] + whole[0], plus[1] - minus[1] + whole[1]

    @cached_property
    def weighted_metric(self) -> tuple[Floats, Floats]:
        """V = G B̃′WB̃ G, in the same two parts as G."""
        inverse, beyond = self.metric
        near, far = self.weighted_b
        if self.sets is None:
            return inverse @ near @ inverse, beyond * far * beyond
        product = np.zeros(inverse.shape)
        for columns in np.split(np.argsort(self.sets, kind="stable"), np.bincount(self.sets).cumsum()[:-1]):
            block = np.ix_(columns, columns)
            product[block] = inverse[block] @ near[block] @ inverse[block]
        return product, beyond

    @cached_property
    def whole_weighted_b(self) -> Any:
        """B̃′WB̃ for all columns, as a sparse matrix."""
        table = self.all_levels
        assert table.weights is not None
        b, cross = table.matrices[1], table.cross
        shared = cross.T @ (table.weighted_cross + table.weighted_a @ cross / 2)
        return (b.T @ scaled_rows(b, table.weights) - shared - shared.T).tocsr()

    def solved(self, right: Floats) -> Floats:
        """Return G times some columns, by solving the effects' equations."""
        equations = self.effects.equations
        assert equations
        lengths = np.square(right).T @ (1 / np.maximum(equations.lengths, 1e-300))
        return equations.solve(right, _SOLVED_TO * lengths)

    @cached_property
    def _solved_border(self) -> Floats:
        return self.solved(np.eye(self.width, len(self.metric[0])))

    def exact_among(self, far: Integers) -> tuple[Floats, Floats | None]:
        """Return G, and V under sampling weights, among the border's columns and some past it, which must be a graph's.

        A lone column of a graph has no solution, so each is taken less its anchor. No product with B̃ can tell.
        """
        equations = self.effects.equations
        assert equations
        assert equations.anchors is not None
        anchors, places = equations.anchors[far - equations.border], np.arange(len(far))
        right = np.zeros((self.width, len(far)))
        right[far, places] += 1.0
        right[anchors, places] -= 1.0
        solved = np.hstack([self._solved_border, self.solved(right)])
        among = np.vstack([solved[: equations.border], solved[far] - solved[anchors]])
        return among, solved.T @ (self.whole_weighted_b @ solved) if self.is_sampled else None

    def roots(self, is_folded: bool) -> tuple[Floats, Floats | None]:
        """Return R with RR′ = G up to the border, and under sampling weights ½ G B̃′WB̃ R.

        If they are folded, all connected sets share the same few columns.
        """
        return self._folded_roots if is_folded and self.sets is not None else self._whole_roots

    @cached_property
    def _folded_roots(self) -> tuple[Floats, Floats | None]:
        return self._with_weighted(lambda equations: equations.folded_root)

    @cached_property
    def _whole_roots(self) -> tuple[Floats, Floats | None]:
        return self._with_weighted(lambda equations: equations.root)

    def _with_weighted(self, root_of: Callable[[Any], Floats]) -> tuple[Floats, Floats | None]:
        root = root_of(self.effects.equations) if self.width else self.metric[0]
        return root, self.metric[0] @ (self.weighted_b[0] @ root) / 2 if self.is_sampled else None
