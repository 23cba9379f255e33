"""A piece of a fit: the rows of some whole groups, with all that their blocks of the hat matrix are made from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.absorb.sorting import bounds_of, columns_of
from leastwise.arrays import Floats, Integers
from leastwise.execution.reduction import R
from leastwise.kernels.absorbing import run_sums
from leastwise.kernels.cell_table import spread
from leastwise.variance.leverage.pieces.effects_hat import EffectsHat
from leastwise.variance.leverage.pieces.level_table import LevelTable

PIECE_VALUES = 1 << 17  # the values of features in a piece, so that what is computed from it stays in the cache


class EffectRows(NamedTuple):
    """The values that some rows have in the absorbed effects."""

    hat: EffectsHat
    piece_table: LevelTable | None  # the table of just these rows' levels of A, where the piece holds those whole
    runs: Integers  # (row,): the place of each row's level in `table`
    basis: Floats | None  # (rank, row): the values in Φ, as in `Cells`
    columns: Integers  # (part, row): the columns of B in which each row is not 0
    values: Floats | None  # (part, row): what it is there, or None for ones
    root_weights: Floats | None  # (row,): the square roots of the sampling weights

    @property
    def table(self) -> LevelTable:
        """A table that holds the whole of these rows' levels of A."""
        return self.piece_table or self.hat.all_levels

    @property
    def levels(self) -> Integers:
        """Each row's level of A."""
        return self.runs if self.piece_table is None else self.piece_table.levels.take(self.runs)

    def take(self, rows: Integers) -> "EffectRows":
        """Return some of the rows."""
        basis, columns, values = columns_of((self.basis, self.columns, self.values), rows)
        root_weights = None if self.root_weights is None else self.root_weights[rows]
        return EffectRows(self.hat, self.piece_table, self.runs[rows], basis, columns, values, root_weights)


def paired_features(times_root: Floats, over_root: Floats, weighted_gram: Floats) -> Floats:
    """Return the (2k, row) features [T Y]′ of sampling weights (Pustejovsky and Tipton 2018).

    They are T = W^(−½) Q and Y = W^½ Q − ½ T Q′WQ. `times_root` is (W^½ Q)′, `over_root` is T′, and `weighted_gram`
    is Q′WQ. Where effects are absorbed, W^(−½) (I − Π) WQ takes the place of W^½ Q. That brings in the terms of H
    that have both Π and Q.
    """
    features = np.empty((2 * len(over_root), over_root.shape[1]))
    t_half, y_half = np.split(features, 2)
    t_half[:] = over_root
    np.matmul(weighted_gram / -2, over_root, out=y_half)
    y_half += times_root
    return features


@dataclass(frozen=True, eq=False)
class Piece:
    """Whole groups whose rows are adjacent. A row that occurs c times is held once, and scaled by √c."""

    names: Integers  # (group,): the clusters' codes, or the rows' positions in the data
    bounds: Integers | None  # (group + 1,): where the clusters start and the last ends, or None if each row is a group
    loadings: Floats  # (k, row): L′
    residuals: Floats  # (outcome, row): in the units of the working model, so without any sampling weights
    features: Floats  # (feature, row): Q′, or under sampling weights [T Y]′
    is_paired: bool = False  # whether the features are the latter
    effects: EffectRows | None = None
    copies: Floats | None = None  # (row,): how often each row occurs, where each copy is a group

    @property
    def group_count(self) -> int:
        """The number of groups, where the copies of a row count once."""
        return len(self.names)

    @cached_property
    def sizes(self) -> Integers:
        """The number of rows in each group."""
        return np.ones(self.group_count, dtype=np.int64) if self.bounds is None else np.diff(self.bounds)

    @cached_property
    def group_of_row(self) -> Integers:
        """The place of each row's group in the piece."""
        return np.repeat(np.arange(self.group_count, dtype=np.int32), self.sizes)

    def rows_of(self, groups: Integers) -> Integers:
        """Return the rows of some of the groups."""
        return groups if self.bounds is None else spread(self.bounds[groups], self.sizes[groups])

    def take(self, groups: Integers) -> "Piece":
        """Return some of the groups, which must be in order."""
        if len(groups) == self.group_count:
            return self
        rows = self.rows_of(groups)
        features = self.features.take(rows, axis=1)
        return replace(
            self,
            names=self.names[groups],
            bounds=None if self.bounds is None else bounds_of(self.sizes[groups]),
            loadings=features if self.loadings is self.features else self.loadings.take(rows, axis=1),
            residuals=self.residuals.take(rows, axis=1),
            features=features,
            effects=self.effects and self.effects.take(rows),
            copies=None if self.copies is None else self.copies[rows],
        )

    def sums(self, values: Floats, factors: Floats | None = None) -> Floats:
        """Return the (vector, group) sums of a (vector, row) array, or of its products with another of that shape."""
        if self.bounds is None:
            return values if factors is None else values * factors
        return run_sums(self.bounds, values, factors)

    def squared_norms(self, values: Floats) -> Floats:
        """Return each group's sum of squares of a (vector, row) array, over all the vectors together."""
        return self.sums(np.einsum("ji,ji->i", values, values)[None])[0]

    def times_copies(self, values: Floats) -> Floats:
        """Return a (vector, group) array with each group's values counted once for each of its copies."""
        return values if self.copies is None else values * self.copies


class PieceSource(Protocol):
    """A source yields a fit's pieces, as often as it is asked."""

    @property
    def group_count(self) -> int:
        """The number of groups in all pieces."""

    @property
    def row_count(self) -> int:
        """The number of rows in all pieces."""

    @property
    def feature_count(self) -> int:
        """The number of features that a row has."""

    @property
    def largest_group(self) -> int:
        """The most rows that a group has in a piece."""

    @property
    def seen_gram(self) -> Floats | None:
        """L′L less any part of L that is known to be unseen, under sampling weights. Otherwise None stands for I."""

    @property
    def hat(self) -> EffectsHat | None:
        """The effects' part of the hat matrix, unless they have none."""

    def map(self, task: Callable[[Piece], R]) -> Iterator[R]:
        """Yield the task's answer for each piece."""
