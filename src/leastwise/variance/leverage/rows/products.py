"""The sum over pairs of rows in one pass, through moments of the products of their coordinates.

With wᵢ = (zᵢ′c)² / (1 − hᵢ)^(2 power), the sum is Σ wᵢ² (1 − 2hᵢ) + Σᵢⱼ wᵢ wⱼ Hᵢⱼ², and both (z′c)² and Hᵢⱼ² are
linear in the products. No row is held, most products of dummies can be left out, and one pass can serve any number of
contrasts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.leverage.route import TestKind
from leastwise.variance.leverage.rows.hat import Hat
from leastwise.variance.leverage.rows.squares import Squares, upper_pairs

_MOST_FLOPS = 4e10
_MOST_VALUES = 4e6
_BY_ELEMENT = 200  # flops that take as long as forming one product
_PIECE = 1 << 16  # values


@dataclass(frozen=True, eq=False)
class Products:
    """The sums for one fit. Contrasts are in the coordinates of Z."""

    sample: Sample
    hat: Hat
    power: float

    @cached_property
    def _squares(self) -> Squares:
        return Squares.of(self.sample, self.hat)

    def _features(self, contrasts: int, test: TestKind) -> int:
        """Return how many functions of z a test takes the moments of."""
        return contrasts if test is TestKind.SINGLE else contrasts * (contrasts + 1) // 2

    def _flops(self, features: int | None) -> float:
        """Return about what a pass costs, for so many features or for the quartic form."""
        squares, rows = self._squares, self.sample.row_counts.rows
        size = squares.size
        mapping = 0 if squares.change is None else size**2 * (2 * (features or size) + _BY_ELEMENT)
        if features is not None:
            return mapping + rows * size * (2 * features + _BY_ELEMENT)
        by_row = size * (2 * size + _BY_ELEMENT) if squares.lookup is None else 10_000
        return mapping + 2 * size**3 + rows * by_row

    def flops(self, contrasts: int, test: TestKind) -> float:
        """Return about what the sums cost, or infinity if they would take too long."""
        features, size = self._features(contrasts, test), self._squares.size
        work = min(self._flops(features), self._flops(None))
        return work if work <= _MOST_FLOPS and size * min(features, size) <= _MOST_VALUES else np.inf

    def sums(self, contrasts: Floats, test: TestKind) -> Floats:
        """Return the sum for each single contrast, or Hotelling's for them together."""
        squares, count = self._squares, contrasts.shape[1]
        features = self._features(count, test)
        by_quartic = features >= squares.size or self._flops(None) < self._flops(features)
        if test is TestKind.HOTELLING and by_quartic:
            return np.array([(self._quartic * squares.form(contrasts)).sum()])
        if test is TestKind.HOTELLING:
            pairs = Squares(*upper_pairs(count))
            sums = self._pair_sums(lambda z: pairs.products(contrasts.T @ z), features)
            return np.array([pairs.through_hat(sums).sum()])
        if not by_quartic:
            return self._pair_sums(lambda z: np.square(contrasts.T @ z), count)
        step = _PIECE // squares.size + 1
        packed = (squares.weights(contrasts[:, start : start + step]) for start in range(0, count, step))
        return np.concatenate([np.einsum("ij,ij->j", self._quartic @ part, part) for part in packed])

    @cached_property
    def _quartic(self) -> Floats:
        """The sum as a quadratic form in the products of c, for many contrasts at the price of one pass."""
        return self._pair_sums(None, self._squares.size)

    def _pair_sums(self, features: Callable[[Floats], Floats] | None, count: int) -> Floats:
        """Return the sum with each of `count` features of z in the place of (z′c)².

        Without features, it is the matrix of such sums for each pair of the products of z.
        """
        hat, squares, exponent = self.hat, self._squares, round(2 * self.power)
        step = max(_PIECE // max(squares.size, count), 256)

        def inner(left: Floats, right: Floats) -> Floats:
            return np.asarray(np.einsum("ij,ij->i", left, right) if features else left @ right.T)

        def summarise(block: Block) -> tuple[Floats, Floats, list[Floats]]:
            rows = hat.rows(block)
            z = kernels.transform(rows)[:-1]
            leverage = hat.leverage(z)
            # Near leverage 1 the two sums below would cancel. At most 2k rows are there, and they go pair by pair.
            is_low = leverage <= 0.5
            high = [] if is_low.all() else [z[:, ~is_low & (leverage < FULL_LEVERAGE)]]
            inflation = is_low / (1 - leverage * is_low) ** exponent
            once = inflation if block.counts is None else inflation * block.counts
            twice = once * inflation * (1 - 2 * leverage * is_low)
            if not features:
                return *squares.grams(rows, z, twice, once), high
            itself = np.zeros(count)
            moments = np.zeros((count, squares.size))
            for piece in (slice(start, start + step) for start in range(0, block.rows.size, step)):
                values = features(z[:, piece])
                itself += np.square(values) @ twice[piece]
                moments += (values * once[piece]) @ squares.products(z[:, piece]).T
            return itself, moments, high

        itself, moments, high = self.sample.total(summarise)
        through = squares.through_hat(moments)
        total: Floats = itself + inner(through, moments)
        if high:
            z = np.hstack(high)
            annihilator = np.eye(z.shape[1]) - z.T @ hat.signed(z)
            multipliers = (features or squares.products)(z) / annihilator.diagonal() ** exponent
            across = inner(multipliers @ squares.products(z).T, through)
            total += across + across.T + inner(multipliers @ annihilator**2, multipliers)
        return total
