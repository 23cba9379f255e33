"""What an estimator hands to a variance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise import kernels
from leastwise.absorb.absorber import Absorber
from leastwise.arrays import Floats
from leastwise.design.block import Block, ones
from leastwise.design.sample import Sample
from leastwise.execution.reduction import Reduction
from leastwise.kernels import indexed
from leastwise.kernels.mapped_rows import MappedRows, Sandwich


def _squared_lengths(block: Block, q: Floats) -> Floats:
    lengths: Floats = np.einsum("ij,ij->j", q, q)
    return lengths


def _with_effects(leverages: Floats, block: Block, q: Floats) -> Floats:
    return _squared_lengths(block, q) + leverages[block.rows.positions]


@dataclass(frozen=True, eq=False)
class Influence:
    """Scores that are not those of least squares, with the least squares whose leverages suit them."""

    least_squares: "Scores"
    # From a block and the rows [Z e]′ of its hat matrix: groups of scores in the basis Z, as
    # (group, coordinate, row), and any other scores. Only the groups are corrected for leverage.
    scores: Callable[[Block, Floats], tuple[Floats, Floats]]
    bread: Floats  # from all the scores, with the groups in the coordinates of Q, to the error in θ
    precision: Floats | None = None  # the same for the relative error in 1 / σ², if the errors of θ grow with σ
    residuals: Callable[[Block], Floats] | None = None  # weighted, where each group of scores is Q times one of them

    def as_scores(self, classical: Floats) -> "Scores":
        plain, scores, bread = self.least_squares, self.scores, self.bread
        basis = plain.rows

        def rows(block: Block) -> MappedRows:
            groups, others = scores(block, kernels.transform(basis(block)))
            return MappedRows.of([*(bread @ np.vstack([*groups, others])), ones(block.rows.size)])

        return Scores(
            plain.sample, rows, classical, plain.df_residual, orthonormal=False, influence=self, effects=plain.effects
        )


@dataclass(frozen=True, eq=False)
class Scores:
    """A fit in k coordinates θ whose error is Σ qᵢeᵢ. For least squares, Q is an orthonormal basis of X."""

    sample: Sample
    rows: Callable[[Block], MappedRows]  # [Q e]
    classical: Floats  # the variance of θ under the textbook's assumptions
    df_residual: int
    orthonormal: bool = True  # False where q is an influence function
    influence: Influence | None = None
    inflation: float = 1.0  # what the corrected variance is multiplied by, for weights that were estimated
    effects: Absorber | None = None  # that were absorbed, and so add to the hat matrix
    # Where it loses no digits: rows [X e] and the T of Q = XT. Sums of products can then be mapped once, at the end.
    unmapped: tuple[Callable[[Block], MappedRows], Floats] | None = None
    slotted: bool = False  # whether there are such rows, and their columns are in slots

    @property
    def k(self) -> int:
        return len(self.classical)

    @property
    def n(self) -> int:
        return self.sample.row_counts.n

    @property
    def leverage(self) -> Callable[[Block, Floats], Floats]:
        """From a block and its weighted Q′."""
        return partial(_with_effects, self.effects.leverages) if self.effects else _squared_lengths

    @property
    def least_squares(self) -> "Scores":
        return self.influence.least_squares if self.influence else self

    def sandwich(self, power: int, contrasts: Floats, first: int) -> Sandwich:
        """The kernels' sums over all rows."""
        rows, mapping, sample = self.rows, None, self.sample
        summed: Callable[..., Sandwich] = kernels.sandwich
        asked: tuple[Any, ...] = (power, contrasts, first)
        if self.unmapped and self.slotted:
            (rows, mapping), sample, summed = self.unmapped, sample.in_slots or sample, indexed.sandwich
            asked = (power, indexed.Forms.of(self.unmapped[1], contrasts, first))
        elif self.unmapped and not power:
            (rows, mapping), asked = self.unmapped, (0, np.empty((len(self.unmapped[1]), 0)), 0)

        def merge(left: Sandwich, right: Sandwich) -> Sandwich:
            return Sandwich(left.meat + right.meat, left.fourth + right.fourth, max(left.leverage, right.leverage))

        found: Sandwich = sample.run(Reduction(lambda block: summed(rows(block), *asked, block.counts), merge))
        return found if mapping is None else found._replace(meat=mapping.T @ found.meat @ mapping)

    def rotated(self, axes: Floats) -> "Scores":
        """The same fit, with these orthonormal columns as the axes of θ."""
        if self.influence:
            return replace(self.influence, bread=axes.T @ self.influence.bread).as_scores(self.classical)
        rotation, rows = np.eye(self.k + 1), self.rows
        rotation[:-1, :-1] = axes

        def turned(block: Block) -> MappedRows:
            linear = rows(block)
            return linear._replace(matrix=linear.matrix @ rotation)

        return replace(self, rows=turned, unmapped=None, slotted=False)


def summable(rows: MappedRows, block: Block, contrasts: Floats | None = None) -> MappedRows:
    """The rows [Q e], scaled so that products count as often as frequency weights say.

    Given contrasts, Qc follows for each, and then a constant by which to tell the groups that have rows.
    """
    if contrasts is not None:
        matrix = np.zeros((len(rows.matrix) + 1, rows.matrix.shape[1] + contrasts.shape[1] + 1))
        matrix[:-1, :-1], matrix[-1, -1] = np.hstack([rows.matrix, rows.matrix[:, :-1] @ contrasts]), 1.0
        rows = MappedRows([*rows.columns, ones(block.rows.size)], np.append(rows.shift, 0.0), matrix, rows.scale)
    if block.counts is None:
        return rows
    return rows._replace(scale=np.sqrt(block.counts) * (1.0 if rows.scale is None else rows.scale))
