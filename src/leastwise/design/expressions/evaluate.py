"""The values of an expression for n rows: in float64, or in double-double where the conditioning calls for it."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.expressions.splines import SplinePlaces, spline_column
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
_LONGEST_PRODUCT = 64  # the highest whole power that is multiplied out, and so keeps its digits in double-double
# Up to these, float32 and float64 hold every whole number.
_WHOLE_IN_SINGLE = 2.0**24
_WHOLE_IN_DOUBLE = 2.0**53

# What was learnt from the sample for each call, keyed by its spelling: for center() and scale(), the mean to subtract
# and the number to divide by, and for spline(), the knots.
Constants = Mapping[str, tuple[float, ...]]
# What each constant in quotes means, keyed by what it is compared with and by its text. Beside a column of labels, that
# is whether each label lies below (−1), at (0) or above (1) the text, and then NaN for a missing one. Beside dates, it
# is the date in days since 1970.
Signs = Mapping[tuple[str, str], Floats]
# A function that gives a block's columns in double-double. Its argument says whether to jitter them.
Exact = Callable[[bool], list[Double]]


@dataclass(frozen=True)
class Evaluator:
    """The function from an expression's tree to its n values in float64, or to one value if it uses no column.

    Call it under np.errstate(all="ignore"): a value outside a function's domain comes back as NaN or infinity.
    A subclass changes the arithmetic by overriding `exact`, `rounded` and `plain`, which convert to it and from it.
    """

    numbers: Mapping[str, Floats]
    codes: Mapping[str, Integers]
    signs: Signs
    constants: Constants
    rounding: Mapping[str, float] = field(default_factory=dict)  # of each number column
    _spline_places: dict[str, SplinePlaces] = field(default_factory=dict, init=False)  # by the call's spelling

    def exact(self, values: Floats | float) -> Any:
        """Convert values that are free of rounding error, such as dummies, to this evaluator's arithmetic."""
        return np.asarray(values, dtype=np.float64)

    def rounded(self, values: Floats, column: str | None = None) -> Any:
        """Convert values that have been rounded: those of a stored column, or a function's result."""
        return values

    def plain(self, value: Any) -> Any:
        """Convert a value back to float64."""
        return value

    def __call__(self, node: Node) -> Any:
        if node.kind == "name":
            return self.rounded(self.numbers[node.word], node.word)
        if node.kind == "number":
            return self.exact(float(node.word))
        if node.precedence == COMPARISON:
            return self.exact(self._comparison(node))
        if node.kind == "call":
            return self._call(node, self(node.operands[0]))
        if node.kind == "prefix":
            return self._prefix(node.word, self(node.operands[0]))

        # What is left is a chain of operators of one precedence, such as a + b − c, which is taken from the left.
        result = self(node.operands[0])
        for symbol, operand in zip(node.operators, node.operands[1:], strict=True):
            if node.precedence in (AND, OR):
                connective = _either if node.precedence == OR else _both
                result = self.exact(connective(self.plain(result), self.plain(self(operand))))
            elif symbol == "^":
                result = self._power(result, self(operand))
            else:
                result = _ARITHMETIC[symbol](result, self(operand))
        return result

    def _prefix(self, symbol: str, operand: Any) -> Any:
        """Apply a !, a − or a + to what follows it."""
        if symbol == "!":
            truth = np.abs(np.sign(self.plain(operand)))  # which leaves NaN as it is
            return self.exact(1 - truth)
        return -operand if symbol == "-" else operand

    def _call(self, node: Node, argument: Any) -> Any:
        """Apply a call's function to the values of its first argument."""
        # The parser spells column j of a spline as basis(spline(x, ...), j), so spline() itself only hands x on.
        if node.word in ("I", "spline"):
            return argument
        if node.word == "basis":
            return self.rounded(self._spline(node, self.plain(argument)))
        if node.word == "abs":
            return argument * self.exact(np.sign(self.plain(argument)))
        if node.word in STANDARDISERS:
            mean, divisor = self.constants[spell(node, backticks=True)]
            return (argument - self.exact(mean)) / self.exact(divisor)
        function = getattr(np, node.word)
        return self.rounded(function(self.plain(argument)))

    def _spline(self, node: Node, x: Floats, slope: bool = False) -> Floats:
        """Return the spline's column that a call of basis() names, or with `slope` its derivative."""
        spline, column = node.operands
        key = spell(spline, backticks=True)
        knots = self.constants[key]
        if key not in self._spline_places:
            self._spline_places[key] = SplinePlaces.of(x, knots)
        return spline_column(self._spline_places[key], knots, int(column.word), slope)

    def _power(self, base: Any, exponent: Any) -> Any:
        """Return base^exponent, by repeated squaring if the exponent is one small whole number."""
        power = self.plain(exponent)
        is_product = np.ndim(power) == 0 and 1 <= abs(power) <= _LONGEST_PRODUCT and power % 1 == 0
        if not is_product:
            return self.rounded(np.power(self.plain(base), power))
        bits = format(abs(int(power)), "b")
        result = base
        for bit in bits[1:]:
            result = result * result * base if bit == "1" else result * result
        return result if power > 0 else self.exact(1.0) / result

    def _comparison(self, chain: Node) -> Floats:
        """Return 1 where a chain of comparisons holds, 0 where it fails, and NaN where a missing side leaves it open.

        a < b < c means a < b & b < c.
        """
        evaluated: dict[int, Any] = {}
        result = None
        for symbol, (left, right) in zip(chain.operators, pairwise(chain.operands), strict=True):
            a, b = self._sides(left, right, evaluated)
            truth = np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[symbol](a, b))
            result = truth if result is None else _both(result, truth)
        assert result is not None
        return result

    def _sides(self, left: Node, right: Node, evaluated: dict[int, Any]) -> tuple[Any, Any]:
        """Return numbers that compare as the two sides of a comparison do."""
        column_and_text = compared_with_text(left, right)
        if column_and_text:
            column, _ = column_and_text
            signs = self.signs[column_and_text][self.codes[column]]
            return (signs, 0.0) if left.kind == "name" else (0.0, signs)

        a = self._side(left, right, evaluated)
        b = self._side(right, left, evaluated)
        if left.kind == right.kind == "name" and left.word != right.word:
            _refuse_rounded_ties(left.word, right.word, a, b)
        if self._is_float32(left) or self._is_float32(right):
            return _constant_as_float32(a), _constant_as_float32(b)
        return a, b

    def _side(self, node: Node, other: Node, evaluated: dict[int, Any]) -> Any:
        """Return the values of one side. `evaluated` keeps them, since the middle of a chain is compared twice."""
        if is_literal(node):
            return self.signs[spell(other), node.word] if node.kind == "text" else TRUTH[node.word]
        if id(node) not in evaluated:
            evaluated[id(node)] = self.plain(self(node))
        return evaluated[id(node)]

    def _is_float32(self, node: Node) -> bool:
        """Say whether a node is a column that was stored in single precision."""
        return node.kind == "name" and self.rounding.get(node.word) == SINGLE_ROUNDING


def _constant_as_float32(value: Any) -> Any:
    """Round a constant and leave an array alone, since 3.44 beside a float32 column means the float32 nearest to it."""
    return value if np.ndim(value) else np.float32(value).item()


def _refuse_rounded_ties(left: str, right: str, a: Floats, b: Floats) -> None:
    """Refuse to compare two columns that agree in a row where they may have differed before they were rounded."""
    if np.any((a == b) & (np.abs(a) >= _WHOLE_IN_DOUBLE) & np.isfinite(a)):
        cause = f"{quoted(left)} and {quoted(right)} hold numbers too long to tell apart in float64"
        raise LeastwiseError(f"{cause}. Compare them before the fit, and give the result as a column.")


def _both(a: Floats, b: Floats) -> Floats:
    """Return a & b in three-valued logic: it is false if one side is, even where the other is missing."""
    otherwise = np.where(np.isnan(a) | np.isnan(b), np.nan, 1.0)
    return np.where((a == 0) | (b == 0), 0.0, otherwise)


def _either(a: Floats, b: Floats) -> Floats:
    """Return a | b in three-valued logic: it is true if one side is, even where the other is missing."""
    otherwise = np.where(np.isnan(a) | np.isnan(b), np.nan, 0.0)
    return np.where((np.abs(a) > 0) | (np.abs(b) > 0), 1.0, otherwise)


def jittered(values: Floats, rounding: float, random: np.random.Generator) -> Double:
    """Return the values, each moved at random by once or twice its rounding. A whole number is taken to be exact."""
    largest_whole = _WHOLE_IN_SINGLE if rounding >= SINGLE_ROUNDING else _WHOLE_IN_DOUBLE
    is_inexact = (values != np.floor(values)) | (np.abs(values) > largest_whole)
    draws = random.uniform(-1, 1, np.shape(values))
    moves = draws + np.sign(draws)
    return Double.summed(values, values * rounding * is_inexact * moves)


@dataclass(frozen=True)
class PreciseEvaluator(Evaluator):
    """An evaluator in double-double, which keeps the digits that sums, products and whole powers would round away.

    With `jitter` it also moves every rounded value, which shows how far the inputs' rounding can move a design column.
    """

    jitter: bool = False

    def exact(self, values: Floats | float) -> Double:
        """Return the values in double-double."""
        return Double.of(values)

    def rounded(self, values: Floats, column: str | None = None) -> Double:
        """Return the values in double-double, and jittered if that was asked for."""
        if not self.jitter:
            return Double.of(values)
        # The seed makes a column move the same way wherever it appears, and a function of it too.
        if column is None:
            seed = np.ravel(values)[:4].tobytes()
            rounding = DOUBLE_ROUNDING
        else:
            seed = column.encode(errors="replace")
            rounding = self.rounding[column]
        return jittered(values, rounding, np.random.default_rng(list(seed)))

    def plain(self, value: Double) -> Floats:
        """Return the nearest float64 values."""
        return value.high
