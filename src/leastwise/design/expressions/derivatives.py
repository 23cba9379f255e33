"""Exact derivatives of a formula's expressions with respect to one column, by forward automatic differentiation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.design.expressions.evaluate import Evaluator
from leastwise.formula.tree import Node

# The derivative of each function that a formula may call.
DERIVATIVES: Mapping[str, Callable[[Any], Any]] = {
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "exp": np.exp,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "abs": lambda x: x / abs(x),
    "asinh": lambda x: 1 / np.hypot(1, x),
}


@dataclass(frozen=True, slots=True)
class Moving:
    """A dual number: some values with their derivatives with respect to the column.

    Each field has n values, or one for all rows. Whatever does not depend on the column stays a plain array. In a
    hypothesis, the value is one number and the slope is its gradient with respect to the coefficients.
    """

    value: Any
    slope: Any
    __array_ufunc__ = None  # so that an array on the left hands the operation over to this class

    def __add__(self, other: Any) -> "Moving":
        if isinstance(other, Moving):
            return Moving(self.value + other.value, self.slope + other.slope)
        return Moving(self.value + other, self.slope)

    def __mul__(self, other: Any) -> "Moving":
        if isinstance(other, Moving):
            return Moving(self.value * other.value, self.slope * other.value + self.value * other.slope)
        return Moving(self.value * other, self.slope * other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Moving":
        return self * -1.0

    def __sub__(self, other: Any) -> "Moving":
        return self + -other

    def __rsub__(self, other: Any) -> "Moving":
        return -self + other

    def __truediv__(self, other: Any) -> "Moving":
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Moving":
        reciprocal = Moving(1 / self.value, -self.slope / self.value**2)
        return reciprocal * other

    def __pow__(self, exponent: Any) -> "Moving":
        """Return x^p, whose differential is p x^(p − 1) dx + x^p log(x) dp."""
        power = exponent.value if isinstance(exponent, Moving) else exponent
        value = self.value**power
        slope = self.slope * power * self.value ** (power - 1)
        if isinstance(exponent, Moving):
            slope = slope + exponent.slope * value * np.log(self.value)
        return Moving(value, slope)

    def __rpow__(self, base: Any) -> "Moving":
        value = base**self.value
        return Moving(value, self.slope * value * np.log(base))


@dataclass(frozen=True)
class Differentiator(Evaluator):
    """An evaluator that returns a dual number for each expression that depends on `column`.

    A comparison is a step, whose slope is taken to be 0.
    """

    column: str = ""

    def rounded(self, values: Any, column: str | None = None) -> Any:
        """Return the values, with a slope of 1 if they are those of the column itself."""
        return Moving(values, np.float64(1)) if column == self.column else values

    def plain(self, value: Any) -> Any:
        """Return a value without its slope."""
        return value.value if isinstance(value, Moving) else value

    def _call(self, node: Node, argument: Any) -> Any:
        """Apply a function, and the chain rule unless the function was itself computed in dual numbers."""
        value = super()._call(node, argument)
        if isinstance(value, Moving) or not isinstance(argument, Moving):
            return value
        if node.word == "basis":
            derivative = self._spline(node, argument.value, slope=True)
        else:
            derivative = DERIVATIVES[node.word](argument.value)
        return Moving(value, argument.slope * derivative)

    def _power(self, base: Any, exponent: Any) -> Any:
        """Return base^exponent in one step, since its derivative needs no repeated squaring."""
        return base**exponent
