"""`Scores`, which is all that an estimator hands to a variance.

Arrays of a block's rows are transposed throughout: [Q e] has k + 1 array rows, and an array column for each data row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.absorb.absorber import Absorber
from leastwise.arrays import Floats
from leastwise.design.block import Block, ones
from leastwise.design.sample import Sample
from leastwise.execution.lazy import Lazy
from leastwise.execution.reduction import Reduction
from leastwise.kernels import indexed
from leastwise.kernels.mapped_rows import MappedRows, Sandwich


class Likelihood(NamedTuple):
    """The variances of θ that a likelihood gives, each of which is found only if it is wanted."""

    expected: Lazy[Floats]  # the inverse of the expected information
    observed: Lazy[Floats]  # the inverse of minus the Hessian


@dataclass(frozen=True, eq=False)
class Scores:
    """A fit in k coordinates θ whose error is Σ qᵢeᵢ. For least squares, Q is an orthonormal basis of X."""

    sample: Sample
    rows: Callable[[Block], MappedRows]  # gives a block's [Q e]
    classical: Floats  # the k × k variance of θ under the textbook's assumptions
    df_residual: int
    orthonormal: bool = True  # False where q is an influence function
    influence: "Influence | None" = None  # what such a q was made from
    inflation: float = 1.0  # what the corrected variance is multiplied by, for weights that were estimated
    effects: Absorber | None = None  # that were absorbed, and so add to the hat matrix
    # Where it loses no digits: rows [X e] and the T of Q = XT. Sums of products can then be mapped once, at the end.
    unmapped: tuple[Callable[[Block], MappedRows], Floats] | None = None
    slotted: bool = False  # whether there are such rows, and they are `SparseColumns`
    likelihood: Likelihood | None = None  # where these are the rows of the last step to its maximum

    @property
    def k(self) -> int:
        """The number of coordinates of θ."""
        return len(self.classical)

    @property
    def n(self) -> int:
        """The number of observations, with rows counted as often as their frequency weights say."""
        return self.sample.row_counts.n

    @property
    def leverage(self) -> Callable[[Block, Floats], Floats]:
        """The function that gives each row's leverage, absorbed effects included, from a block and its weighted Q′."""
        if self.effects:
            return partial(_leverages_with_effects, self.effects.leverages)
        return _leverages

    @property
    def least_squares(self) -> "Scores":
        """The scores of least squares on the same columns, which for least squares are these."""
        return self.influence.least_squares if self.influence else self

    def sandwich(self, power: int, contrasts: Floats, first: int) -> Sandwich:
        """Return Σ q q′ e² / (1 − h)^power and the other sums of a `Sandwich`, from one pass over the rows.

        Those others are for the `contrasts`, and for the coordinates from `first` on taken together.
        """
        if not (self.unmapped and (self.slotted or power == 0)):
            return _sum_sandwiches(self.sample, self.rows, kernels.sandwich, power, contrasts, first)
        rows, mapping = self.unmapped
        if self.slotted:
            forms = indexed.Forms.of(mapping, contrasts, first)
            sums = _sum_sandwiches(self.sample.in_slots or self.sample, rows, indexed.sandwich, power, forms)
        else:
            no_contrasts = np.empty((len(mapping), 0))
            sums = _sum_sandwiches(self.sample, rows, kernels.sandwich, 0, no_contrasts, 0)
        return sums._replace(meat=mapping.T @ sums.meat @ mapping)

    def rotated(self, axes: Floats) -> "Scores":
        """Return the same fit, with the columns of an orthogonal k × k matrix as the axes of θ."""
        if self.influence:
            return replace(self.influence, bread=axes.T @ self.influence.bread).as_scores(self.classical)
        rows = self.rows
        rotation = np.eye(self.k + 1)
        rotation[:-1, :-1] = axes

        def rotated_rows(block: Block) -> MappedRows:
            mapped = rows(block)
            return mapped._replace(matrix=mapped.matrix @ rotation)

        return replace(self, rows=rotated_rows, unmapped=None, slotted=False)


@dataclass(frozen=True, eq=False)
class Influence:
    """The estimating equations of an estimator other than least squares, from which its influence function follows."""

    least_squares: Scores  # on the same columns, whose leverages suit these scores too
    # From a block and the rows [Z e]′ of its hat matrix: groups of scores in the basis Z, as
    # (group, coordinate, row), and any other scores. Only the groups are corrected for leverage.
    scores: Callable[[Block, Floats], tuple[Floats, Floats]]
    bread: Floats  # the map from all the scores, with the groups in the coordinates of Q, to the error in θ
    precision: Floats | None = None  # the same for the relative error in 1 / σ², if the errors of θ grow with σ
    residuals: Callable[[Block], Floats] | None = None  # weighted, where each group of scores is Q times one of them

    def as_scores(self, classical: Floats) -> Scores:
        """Return the `Scores` whose q is the influence function and whose e is 1, given the classical variance."""
        basis = self.least_squares.rows
        scores = self.scores
        bread = self.bread

        def rows(block: Block) -> MappedRows:
            groups, others = scores(block, kernels.transform(basis(block)))
            influence = bread @ np.vstack([*groups, others])
            return MappedRows.of([*influence, ones(block.rows.size)])

        return Scores(
            sample=self.least_squares.sample,
            rows=rows,
            classical=classical,
            df_residual=self.least_squares.df_residual,
            orthonormal=False,
            influence=self,
            effects=self.least_squares.effects,
        )


def summable(rows: MappedRows, block: Block, contrasts: Floats | None = None) -> MappedRows:
    """Return the rows [Q e], scaled so that their products count as often as frequency weights say.

    Given contrasts C, they are [Q e QC 1]. The constant's sum tells which groups have rows.
    """
    if contrasts is not None:
        inputs, outputs = rows.matrix.shape
        matrix = np.zeros((inputs + 1, outputs + contrasts.shape[1] + 1))
        matrix[:-1, :outputs] = rows.matrix
        matrix[:-1, outputs:-1] = rows.matrix[:, :-1] @ contrasts
        matrix[-1, -1] = 1.0
        rows = MappedRows([*rows.columns, ones(block.rows.size)], np.append(rows.shift, 0.0), matrix, rows.scale)
    if block.counts is None:
        return rows
    roots = np.sqrt(block.counts)
    return rows._replace(scale=roots if rows.scale is None else roots * rows.scale)


def _leverages(block: Block, q: Floats) -> Floats:
    squared_lengths: Floats = np.einsum("ij,ij->j", q, q)
    return squared_lengths


def _leverages_with_effects(of_effects: Floats, block: Block, q: Floats) -> Floats:
    return _leverages(block, q) + of_effects[block.rows.positions]


def _sum_sandwiches(
    sample: Sample, rows: Callable[[Block], MappedRows], kernel: Callable[..., Sandwich], *arguments: object
) -> Sandwich:
    """Run a kernel on each block's rows, these arguments and its frequency weights, and merge what it gives."""

    def merge(left: Sandwich, right: Sandwich) -> Sandwich:
        return Sandwich(left.meat + right.meat, left.fourth + right.fourth, max(left.leverage, right.leverage))

    return sample.run(Reduction(lambda block: kernel(rows(block), *arguments, block.counts), merge))
