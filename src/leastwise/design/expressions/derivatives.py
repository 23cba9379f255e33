"""Exact derivatives of a formula's expressions with respect to one column, carried along with their values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.design.expressions.evaluate import Evaluator
from leastwise.formula.tree import Node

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
    """A value that depends on the column. Any other is a plain array."""

    value: Any
    slope: Any
    __array_ufunc__ = None

    def __add__(self, other: Any) -> "Moving":
        if isinstance(other, Moving):
            return Moving(self.value + other.value, self.slope + other.slope)
        return Moving(self.value + other, self.slope)

    def __mul__(self, other: Any) -> "Moving":
        if isinstance(other, Moving):
            return Moving(self.value * other.value, self.slope * other.value + self.value * other.slope)
        return Moving(self.value * other, self.slope * other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Moving":
        return self * -1.0

    def __sub__(self, other: Any) -> "Moving":
        return self + -other

    def __rsub__(self, other: Any) -> "Moving":
        return -self + other

    def __truediv__(self, other: Any) -> "Moving":
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Moving":
        return Moving(1 / self.value, -self.slope / self.value**2) * other


@dataclass(frozen=True)
class Differentiator(Evaluator):
    """A comparison is a step, whose slope is 0."""

    column: str = ""

    def rounded(self, values: Any, column: str | None = None) -> Any:
        return Moving(values, np.float64(1)) if column == self.column else values

    def plain(self, value: Any) -> Any:
        return value.value if isinstance(value, Moving) else value

    def _call(self, node: Node, argument: Any) -> Any:
        value = super()._call(node, argument)
        if isinstance(value, Moving) or not isinstance(argument, Moving):
            return value
        x = argument.value
        return Moving(
            value, argument.slope * (self.spline(node, x, True) if node.word == "basis" else DERIVATIVES[node.word](x))
        )

    def _power(self, base: Any, exponent: Any) -> Any:
        x, power = self.plain(base), self.plain(exponent)
        slopes = [base.slope * power * x ** (power - 1)] if isinstance(base, Moving) else []
        slopes += [exponent.slope * x**power * np.log(x)] if isinstance(exponent, Moving) else []
        return Moving(x**power, sum(slopes)) if slopes else x**power
