"""Expressions, row by row: in float64, or in double-double where the conditioning calls for it."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.expressions.splines import placed, spline_column
from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.expressions import STANDARDISERS, TRUTH, compared_with_text, is_literal
from leastwise.formula.tree import AND, COMPARISON, OR, Node, spell
from leastwise.kernels.doubled import Double
from leastwise.sources.table import DOUBLE_ROUNDING, SINGLE_ROUNDING

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_COMPARISONS = {
    "=": np.equal,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_LONGEST_PRODUCT = 64

# The mean to subtract and the number to divide by, keyed by the spelling of each center() or scale() call.
# For a spline, its knots.
Constants = Mapping[str, tuple[float, ...]]
# For a column and a text: whether each label lies below (-1), at (0) or above (1) the text, then NaN for missing.
# For what is compared with a date: that date, in days.
Signs = Mapping[tuple[str, str], Floats]


@dataclass(frozen=True)
class Evaluator:
    """Call it under np.errstate(all="ignore"): a value outside a function's domain comes back as NaN or infinity."""

    numbers: Mapping[str, Floats]
    codes: Mapping[str, Integers]
    signs: Signs
    constants: Constants
    rounding: Mapping[str, float] = field(default_factory=dict)  # of each number column
    _placed: dict[str, Any] = field(default_factory=dict, init=False)  # The columns of a spline share this work.

    def exact(self, values: Floats | float) -> Any:
        return np.asarray(values, dtype=np.float64)

    def rounded(self, values: Floats, column: str | None = None) -> Any:
        """Values that have been rounded: a stored column, or a function's result."""
        return values

    def plain(self, value: Any) -> Any:
        return value

    def __call__(self, node: Node) -> Any:
        if node.kind == "name":
            return self.rounded(self.numbers[node.word], node.word)
        if node.kind == "number":
            return self.exact(float(node.word))
        if node.precedence == COMPARISON:
            return self.exact(self._comparison(node))
        first = self(node.operands[0])
        if node.kind == "call":
            return self._call(node, first)
        if node.kind == "prefix":
            if node.word == "!":
                return self.exact(1 - np.abs(np.sign(self.plain(first))))
            return -first if node.word == "-" else first
        for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
            if node.precedence in (AND, OR):
                first = self.exact(_logical(self.plain(first), self.plain(self(operand)), node.precedence == OR))
            else:
                first = (self._power if symbol == "^" else _ARITHMETIC[symbol])(first, self(operand))
        return first

    def _call(self, node: Node, argument: Any) -> Any:
        if node.word in ("I", "spline"):
            return argument
        if node.word == "basis":
            return self.rounded(self.spline(node, self.plain(argument)))
        if node.word == "abs":
            return argument * self.exact(np.sign(self.plain(argument)))
        if node.word in STANDARDISERS:
            mean, spread = self.constants[spell(node, backticks=True)]
            return (argument - self.exact(mean)) / self.exact(spread)
        return self.rounded(getattr(np, node.word)(self.plain(argument)))

    def spline(self, node: Node, x: Floats, slope: bool = False) -> Floats:
        knots = self.constants[key := spell(node.operands[0], backticks=True)]
        if key not in self._placed:
            self._placed[key] = placed(x, knots)
        pieces, distance = self._placed[key]
        return spline_column(pieces, distance, knots, int(node.operands[1].word), slope)

    def _power(self, base: Any, exponent: Any) -> Any:
        power = self.plain(exponent)
        if np.ndim(power) or not (1 <= abs(power) <= _LONGEST_PRODUCT and power % 1 == 0):
            return self.rounded(np.power(self.plain(base), power))
        result = base
        for bit in bin(abs(int(power)))[3:]:
            result = result * result * base if bit == "1" else result * result
        return result if power > 0 else self.exact(1.0) / result

    def _comparison(self, chain: Node) -> Floats:
        """1, 0, or NaN where a side is missing. a < b < c means a < b & b < c."""
        sides: dict[int, Any] = {}

        def side(node: Node, other: Node) -> Any:
            if is_literal(node):
                return self.signs[spell(other), node.word] if node.kind == "text" else TRUTH[node.word]
            if id(node) not in sides:
                sides[id(node)] = self.plain(self(node))
            return sides[id(node)]

        result = None
        for symbol, left, right in zip(chain.operators, chain.operands, chain.operands[1:], strict=False):
            if pair := compared_with_text(left, right):
                sign = self.signs[pair][self.codes[pair[0]]]
                a, b = (sign, 0.0) if left.kind == "name" else (0.0, sign)
            else:
                a, b = side(left, right), side(right, left)
                if left.kind == right.kind == "name" and left.word != right.word:
                    _refuse_rounded_ties(left.word, right.word, a, b)
                # 3.44 beside a float32 column means the float32 nearest to it.
                if any(n.kind == "name" and self.rounding.get(n.word) == SINGLE_ROUNDING for n in (left, right)):
                    a, b = (value if np.ndim(value) else np.float32(value).item() for value in (a, b))
            truth = np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[symbol](a, b))
            result = truth if result is None else _logical(result, truth, either=False)
        assert result is not None
        return result


def _refuse_rounded_ties(left: str, right: str, a: Floats, b: Floats) -> None:
    if np.any((a == b) & (np.abs(a) >= 2.0**53) & np.isfinite(a)):
        cause = f"{quoted(left)} and {quoted(right)} hold numbers too long to tell apart in float64"
        raise LeastwiseError(f"{cause}. Compare them before the fit, and give the result as a column.")


def _logical(a: Floats, b: Floats, either: bool) -> Floats:
    """Three-valued logic: one side can settle it even if the other is missing."""
    settled = ((np.abs(a) > 0) | (np.abs(b) > 0)) if either else ((a == 0) | (b == 0))
    return np.where(settled, float(either), np.where(np.isnan(a) | np.isnan(b), np.nan, float(not either)))


def jittered(values: Floats, rounding: float, random: np.random.Generator) -> Double:
    """The values moved at random by about their rounding. A whole number is taken to be exact."""
    limit = 2.0**24 if rounding >= SINGLE_ROUNDING else 2.0**53
    inexact = (values != np.floor(values)) | (np.abs(values) > limit)
    move = random.uniform(-1, 1, np.shape(values))
    return Double.summed(values, values * rounding * inexact * (move + np.sign(move)))


@dataclass(frozen=True)
class PreciseEvaluator(Evaluator):
    """Keeps the digits that sums, products and whole powers would round away.

    On request it also jitters every rounded value, which shows how far the inputs' rounding
    can move a design column.
    """

    jitter: bool = False

    def exact(self, values: Floats | float) -> Double:
        return Double.of(values)

    def rounded(self, values: Floats, column: str | None = None) -> Double:
        if not self.jitter:
            return Double.of(values)
        # A column moves the same way wherever it appears, and so does a function of it.
        seed = column.encode(errors="replace") if column is not None else np.ravel(values)[:4].tobytes()
        rounding = DOUBLE_ROUNDING if column is None else self.rounding[column]
        return jittered(values, rounding, np.random.default_rng(list(seed)))

    def plain(self, value: Double) -> Floats:
        return value.high


Exact = Callable[[bool], list[Double]]
