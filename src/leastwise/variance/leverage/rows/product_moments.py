"""The sum over pairs of rows in one pass, through moments of the products of their coordinates.

Since M = I − H,

    Σ_ij m_i m_j M_ij² = Σ m_i² (1 − 2h_i) + Σ_ij m_i m_j H_ij².

Let u_i hold the products of pairs of row i's coordinates. Then H_ij² is u_i′F u_j for a fixed form F, and the last term
is s′Fs for the *moments* s = Σ m_i u_i. So no row need be held.

A multiplier is a *numerator*, such as (c′z_i)², over (1 − h_i)^(2 power). A pass can take each contrast's numerator. Or
it can take the products themselves, in which every numerator is linear. That gives the sum as a *quartic* form in c,
which then serves any number of contrasts.

Near leverage 1 the two terms above would cancel. So they take only the *low* rows, whose leverage is at most ½. The
leverages add up to about k, so the *high* rows are few. They are gathered, and their pairs are summed directly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.leverage.route import TestKind
from leastwise.variance.leverage.rows.coordinate_products import CoordinateProducts, upper_pairs
from leastwise.variance.leverage.rows.hat import Hat

_MOST_FLOPS = 4e10  # that the sums may take
_MOST_VALUES = 4e6  # of moments, that may be held at once
_BY_ELEMENT = 200  # the flops that take as long as forming one product
_BY_ROW_IN_SLOTS = 10_000  # those that take as long as one row's part of the quartic form, if its products are in slots
_IN_CACHE = 1 << 16  # the values that one band of rows or of contrasts may hold

_Numerators = Callable[[Floats], Floats]  # gives some rows' numerators as (numerator, row), from their Z′


class _Totals(NamedTuple):
    """What a pass adds up."""

    # Σ m_i² (1 − 2h_i) over the low rows, for each numerator, or in the quartic form for each pair of them.
    diagonal_term: Floats
    moments: Floats  # over the low rows, as (numerator, product)
    high_rows: list[Floats]  # the Z′ of the high rows, for each block that has any


@dataclass(frozen=True, eq=False)
class ProductMoments:
    """The sums over pairs for one fit. Contrasts are in the coordinates of Z."""

    sample: Sample
    hat: Hat
    power: float

    @cached_property
    def _products(self) -> CoordinateProducts:
        """The products that can differ from 0 in this sample."""
        return CoordinateProducts.of(self.sample, self.hat)

    @property
    def _exponent(self) -> int:
        """The power of 1 − h that a numerator is divided by."""
        return round(2 * self.power)

    def flops(self, q: int, test: TestKind) -> float:
        """Return about what the sums for q contrasts cost, or infinity if they would take too long."""
        count = count_numerators(q, test)
        size = self._products.size
        flops = min(self._flops_by_numerators(count), self._flops_by_quartic())
        fits_in_memory = size * min(count, size) <= _MOST_VALUES
        return flops if flops <= _MOST_FLOPS and fits_in_memory else np.inf

    def _flops_by_numerators(self, count: int) -> float:
        """Return about what a pass costs for so many numerators."""
        by_row = self._products.size * (2 * count + _BY_ELEMENT)
        return self._flops_through_hat(count) + self.sample.row_counts.rows * by_row

    def _flops_by_quartic(self) -> float:
        """Return about what the quartic form costs."""
        size = self._products.size
        by_row = _BY_ROW_IN_SLOTS if self._products.are_in_slots else size * (2 * size + _BY_ELEMENT)
        return self._flops_through_hat(size) + 2 * size**3 + self.sample.row_counts.rows * by_row

    def _flops_through_hat(self, count: int) -> float:
        """Return about what it costs to build F and apply it to so many numerators' moments, unless F is diagonal."""
        return 0 if self._products.basis is None else self._products.size**2 * (2 * count + _BY_ELEMENT)

    def sums(self, contrasts: Floats, test: TestKind) -> Floats:
        """Return the sum for each single contrast, or Hotelling's for them together."""
        count = count_numerators(contrasts.shape[1], test)
        if count >= self._products.size or self._flops_by_quartic() < self._flops_by_numerators(count):
            return self._sums_by_quartic(contrasts, test)
        if test is TestKind.SINGLE:
            return self._sums_by_numerators(lambda z: np.square(contrasts.T @ z), count)
        # Hotelling's test has a numerator for each pair of contrasts, as `pair_sums.row_multipliers` explains.
        pairs = CoordinateProducts(*upper_pairs(contrasts.shape[1]))
        sums = self._sums_by_numerators(lambda z: pairs.values(contrasts.T @ z), count)
        return np.array([(sums * pairs.multiplicities).sum()])

    def _sums_by_numerators(self, numerators: _Numerators, count: int) -> Floats:
        """Make a pass, and return the sum for each of `count` numerators."""
        summarise = partial(_summarise_numerators, self.hat, self._products, self._exponent, numerators, count)
        totals = _Totals(*self.sample.total(summarise))
        return self._finish(totals, numerators, _row_by_row)

    def _sums_by_quartic(self, contrasts: Floats, test: TestKind) -> Floats:
        """Return the sums from the quartic form, which takes a pass only the first time."""
        products = self._products
        if test is TestKind.HOTELLING:
            return np.array([(self._quartic * products.form(contrasts)).sum()])
        sums = []
        step = _IN_CACHE // products.size + 1
        for start in range(0, contrasts.shape[1], step):
            coefficients = products.coefficients(contrasts[:, start : start + step])
            sums.append(np.einsum("ij,ij->j", self._quartic @ coefficients, coefficients))
        return np.concatenate(sums)

    @cached_property
    def _quartic(self) -> Floats:
        """The size × size matrix of the sum, as a quadratic form in the coefficients of the products in (c′z)²."""
        summarise = partial(_summarise_quartic, self.hat, self._products, self._exponent)
        totals = _Totals(*self.sample.total(summarise))
        return self._finish(totals, self._products.values, _all_rows)

    def _finish(self, totals: _Totals, numerators: _Numerators, inner: Callable[[Floats, Floats], Floats]) -> Floats:
        """Return the sums from a pass's totals. `inner` pairs each numerator with itself alone, or with all."""
        products = self._products
        through_hat = products.through_hat(totals.moments)
        among_low = totals.diagonal_term + inner(through_hat, totals.moments)
        if not totals.high_rows:
            return among_low
        z = np.hstack(totals.high_rows)
        covariance = self.hat.residual_covariance(z)
        multipliers = numerators(z) / covariance.diagonal() ** self._exponent
        high_with_low = inner(multipliers @ products.values(z).T, through_hat)
        among_high = inner(multipliers @ covariance**2, multipliers)
        return among_low + (high_with_low + high_with_low.T + among_high)


def count_numerators(q: int, test: TestKind) -> int:
    """Return how many sums are taken for q contrasts: one for each, or for a joint test one for each pair."""
    return q if test is TestKind.SINGLE else q * (q + 1) // 2


def _row_by_row(left: Floats, right: Floats) -> Floats:
    """Return the product of each row of one matrix with the same row of the other."""
    return np.einsum("ij,ij->i", left, right)


def _all_rows(left: Floats, right: Floats) -> Floats:
    """Return the product of each row of one matrix with every row of the other."""
    return left @ right.T


class _SplitRows(NamedTuple):
    """A block's rows, as weights on the low ones and the coordinates of the high ones."""

    diagonal_weights: Floats  # of each row's squared numerator in the diagonal term, which is 0 unless it is low
    moment_weights: Floats  # of its numerator in the moments, likewise
    high_rows: list[Floats]


def _split_by_leverage(hat: Hat, exponent: int, z: Floats, block: Block) -> _SplitRows:
    """Return a block's low and high rows, given its Z′. A row of leverage one is neither."""
    leverages = hat.leverages(z)
    is_low = leverages <= 0.5
    high_rows = [] if is_low.all() else [z[:, ~is_low & (leverages < FULL_LEVERAGE)]]
    inflation = is_low / (1 - leverages * is_low) ** exponent
    moment_weights = inflation if block.counts is None else inflation * block.counts
    diagonal_weights = moment_weights * inflation * (1 - 2 * leverages * is_low)
    return _SplitRows(diagonal_weights, moment_weights, high_rows)


def _summarise_numerators(
    hat: Hat, products: CoordinateProducts, exponent: int, numerators: _Numerators, count: int, block: Block
) -> _Totals:
    """Return a block's part of the totals for `count` numerators."""
    z = hat.coordinates(block)
    split = _split_by_leverage(hat, exponent, z, block)
    diagonal_term = np.zeros(count)
    moments = np.zeros((count, products.size))
    step = max(_IN_CACHE // max(products.size, count), 256)
    for start in range(0, block.rows.size, step):
        band = slice(start, start + step)
        values = numerators(z[:, band])
        diagonal_term += np.square(values) @ split.diagonal_weights[band]
        moments += (values * split.moment_weights[band]) @ products.values(z[:, band]).T
    return _Totals(diagonal_term, moments, split.high_rows)


def _summarise_quartic(hat: Hat, products: CoordinateProducts, exponent: int, block: Block) -> _Totals:
    """Return a block's part of the totals, with the products themselves as the numerators."""
    rows = hat.rows(block)
    z = kernels.transform(rows)[:-1]
    split = _split_by_leverage(hat, exponent, z, block)
    diagonal_term, moments = products.grams(rows, z, split.diagonal_weights, split.moment_weights)
    return _Totals(diagonal_term, moments, split.high_rows)
