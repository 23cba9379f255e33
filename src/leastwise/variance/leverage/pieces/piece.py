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
from leastwise.variance.leverage.pieces.effects_hat import EffectsHat, LevelTable

PIECE_VALUES = 1 << 17  # of features, so that what is computed from a piece stays in the cache


class EffectRows(NamedTuple):
    """Some rows' values in the absorbed effects. The arrays have a column for each row."""

    hat: EffectsHat
    own_table: LevelTable | None  # of their levels of A, where the piece holds those whole
    runs: Integers  # each row's place among the levels of `table`
    basis: Floats | None  # Φ′, and then the two parts of B′, as in `Cells`
    columns: Integers
    values: Floats | None
    root_weights: Floats | None  # of the sampling weights

    @property
    def table(self) -> LevelTable:
        """The whole of the rows' levels of A."""
        return self.own_table or self.hat.all_levels

    @property
    def levels(self) -> Integers:
        """Each row's level of A."""
        return self.runs if self.own_table is None else self.own_table.levels.take(self.runs)

    def take(self, rows: Integers) -> "EffectRows":
        """Return some of the rows."""
        basis, columns, values = columns_of((self.basis, self.columns, self.values), rows)
        root_weights = None if self.root_weights is None else self.root_weights[rows]
        return EffectRows(self.hat, self.own_table, self.runs[rows], basis, columns, values, root_weights)


@dataclass(frozen=True, eq=False)
class Piece:
    """Whole groups whose rows are adjacent. Arrays have a column for each row, scaled by √c if it occurs c times."""

    names: Integers  # of the groups: clusters' codes, or rows' positions
    bounds: Integers | None  # of the clusters among the rows, or None where each row is a group
    loadings: Floats  # A′
    residuals: Floats  # for each outcome, in the units of the working model
    features: Floats  # Q′, or under sampling weights [T Y]′, whose part of H is TY′ + YT′
    is_paired: bool = False  # whether the features are the latter
    effects: EffectRows | None = None
    copies: Floats | None = None  # how often each row occurs, where it is a group

    @staticmethod
    def weighted_features(times_root: Floats, over_root: Floats, weighted_gram: Floats) -> Floats:
        """Return [T Y]′ with T = W^(−½) Q and Y = W^½ Q − ½ T Q′WQ (Pustejovsky and Tipton 2018).

        Where effects are absorbed, `times_root` is W^(−½) times what they leave of WQ.
        """
        features = np.empty((2 * len(over_root), over_root.shape[1]))
        first, second = np.split(features, 2)
        first[:] = over_root
        np.matmul(weighted_gram / -2, over_root, out=second)
        second += times_root
        return features

    @cached_property
    def sizes(self) -> Integers:
        """The number of rows in each group."""
        return np.ones(len(self.names), dtype=np.int64) if self.bounds is None else np.diff(self.bounds)

    @cached_property
    def groups(self) -> Integers:
        """Each row's place among the groups."""
        return np.repeat(np.arange(len(self.names), dtype=np.int32), self.sizes)

    def rows_of(self, groups: Integers) -> Integers:
        """Return the rows of some of the groups."""
        return groups if self.bounds is None else spread(self.bounds[groups], self.sizes[groups])

    def take(self, groups: Integers) -> "Piece":
        """Return some of the groups, which must be in order."""
        if len(groups) == len(self.names):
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
        """Return the sums within groups of an array that has a column for each row, or of its products with another."""
        if self.bounds is None:
            return values if factors is None else values * factors
        return run_sums(self.bounds, values, factors)

    def lengths(self, values: Floats) -> Floats:
        """Return the sum of squares of all of such an array's values in each group."""
        return self.sums(np.einsum("ji,ji->i", values, values)[None])[0]


class Source(Protocol):
    """Something that yields a fit's pieces, as often as it is asked."""

    @property
    def groups(self) -> int:
        """The number of groups."""

    @property
    def longest(self) -> int:
        """The most rows that a cluster has in a piece."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of features, and of rows in all pieces."""

    @property
    def weighted_gram(self) -> Floats | None:
        """Q′WQ under sampling weights, and else None."""

    @property
    def hat(self) -> EffectsHat | None:
        """The effects' part of the hat matrix, unless they have none."""

    def map(self, task: Callable[[Piece], R]) -> Iterator[R]:
        """Yield the task's answer for each piece."""
