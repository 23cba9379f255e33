"""Double-double arithmetic on arrays: about 32 digits, as the unevaluated sum of two float64s.

Sums and products follow Dekker (1971). The matrix product follows Ozaki, Ogita, Oishi and Rump (2012): it cuts each
operand into slices short enough that BLAS multiplies them with no rounding at all.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats

_SIGNIFICAND_BITS = 53
_LOW_BITS = 27  # that are cut from a significand, so that the product of two halves is exact
_HALF_UNIT = 1 << (_LOW_BITS - 1)
_HIGH_MASK = -(1 << _LOW_BITS)
_LARGEST_EXPONENT = 1000  # of a scale, so that its reciprocal is a normal float64 too


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return a + b as float64 rounds it, and exactly what the rounding lost."""
    total = a + b
    part_of_b = total - a
    error = (a - (total - part_of_b)) + (b - part_of_b)
    return total, error


def _halves(a: Floats) -> tuple[Floats, Floats]:
    """Return two numbers of at most 26 significant bits that add up to a."""
    # This rounds the bits, since Dekker's multiplication by 2^27 + 1 would overflow near the top of the range.
    bits = np.asarray(a).view(np.int64)
    high = ((bits + _HALF_UNIT) & _HIGH_MASK).view(np.float64)
    return high, a - high


@dataclass(frozen=True, slots=True, eq=False)
class Double:
    """An array of double-double numbers, each of which is high + low. `high` is the float64 nearest to it."""

    high: Floats
    low: Floats

    @staticmethod
    def of(value: "Double | Floats | float") -> "Double":
        """Return the same value in double-double."""
        if isinstance(value, Double):
            return value
        high = np.asarray(value, dtype=np.float64)
        return Double(high, np.zeros(high.shape))

    @staticmethod
    def summed(large: Floats, small: Floats) -> "Double":
        """Return the exact sum of two float64 arrays."""
        return Double(*_two_sum(large, small))

    @property
    def T(self) -> "Double":
        """The transpose."""
        return Double(self.high.T, self.low.T)

    def __getitem__(self, index: Any) -> "Double":
        return Double(self.high[index], self.low[index])

    def __neg__(self) -> "Double":
        return Double(-self.high, -self.low)

    def __add__(self, other: "Double") -> "Double":
        total, error = _two_sum(self.high, other.high)
        return Double.summed(total, error + (self.low + other.low))

    def __sub__(self, other: "Double") -> "Double":
        return self + -other

    def __mul__(self, other: "Double") -> "Double":
        product = self.high * other.high
        a1, a2 = _halves(self.high)
        b1, b2 = _halves(other.high)
        error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
        cross_terms = self.high * other.low + self.low * other.high
        return Double.summed(product, error + cross_terms)

    def __truediv__(self, other: "Double") -> "Double":
        quotient = self.high / other.high
        remainder = self - other * Double.of(quotient)
        return Double.summed(quotient, remainder.high / other.high)

    def __matmul__(self, other: "Double") -> "Double":
        """Return the product to about 2^-95 of each sum's largest term, if the rows of `other` are of steady size."""
        # Move each row's units from the right operand to the left, so that slices line up with the terms' sizes.
        largest = np.abs(other.high).max(axis=1, initial=0.0)
        units = power_of_two(largest)
        left_units = np.where(largest > 0, units, 0.0)
        right_units = units[:, None]

        # With slices of so many bits, a sum of their products fits in one significand.
        bits = (_SIGNIFICAND_BITS - len(units).bit_length()) // 2
        a1, a2, a3 = _slices(self.high * left_units, self.low * left_units, bits, axis=1)
        b1, b2, b3 = _slices(other.high / right_units, other.low / right_units, bits, axis=0)

        middle, first_error = _two_sum(a1 @ b2, a2 @ b1)
        total, second_error = _two_sum(a1 @ b1, middle)
        tail = a1 @ b3 + a2 @ (b2 + b3) + a3 @ (b1 + b2 + b3)
        return Double.summed(total, first_error + second_error + tail)


def power_of_two(size: Floats) -> Floats:
    """Return the power of two just above each size, or 1 for a size of 0. Scaling by it rounds nothing."""
    _, exponent = np.frexp(size)
    bounded = np.minimum(np.maximum(exponent, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    return np.ldexp(1.0, bounded)


def _slices(high: Floats, low: Floats, bits: int, axis: int) -> tuple[Floats, Floats, Floats]:
    """Cut a matrix into three that add up to it: its leading bits, the next as many, and the rest.

    The bits are counted from the largest entry along the axis.
    """
    largest = np.abs(high).max(axis=axis, keepdims=True, initial=0.0)
    # Adding and then subtracting the anchor rounds a value to the anchor's last place.
    anchor = 1.5 * 2.0 ** (_SIGNIFICAND_BITS - 1 - bits) * power_of_two(largest)
    first = (high + anchor) - anchor
    rest = high - first
    anchor *= 2.0**-bits
    second = (rest + anchor) - anchor
    third = (rest - second) + low
    return first, second, third
