"""Functions of the coefficients that are written as text, evaluated at the estimates with their exact gradients.

A function's value is a plain number if it is constant, an `Affine` if it is linear in the coefficients, and otherwise a
bare dual number. A dual number's slope is here the gradient, with an entry for every regressor, dropped or not.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.design.expressions.derivatives import DERIVATIVES, Moving
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.estimators.estimates import Estimates
from leastwise.formula.curves import powers
from leastwise.formula.expressions import FACTOR_CALLS, FUNCTIONS, unknown_function
from leastwise.formula.shifts import each_period, is_shift, spelt
from leastwise.formula.tree import POWER, PRODUCT, SUM, Node, error_at, spell
from leastwise.inference.combinations import every_coefficient


@dataclass(frozen=True)
class Affine(Moving):
    """The function a′b + offset. Sums and constant multiples are affine too, and all else gives a bare dual number."""

    offset: Any

    def __add__(self, other: Any) -> Moving:
        if isinstance(other, Affine):
            return Affine(self.value + other.value, self.slope + other.slope, self.offset + other.offset)
        if isinstance(other, Moving):
            return super().__add__(other)
        return Affine(self.value + other, self.slope, self.offset + other)

    def __mul__(self, other: Any) -> Moving:
        if isinstance(other, Moving):
            return super().__mul__(other)
        return Affine(self.value * other, self.slope * other, self.offset * other)

    __radd__ = __add__
    __rmul__ = __mul__


FunctionValue = Moving | np.float64


def _combine(left: Any, symbol: str, right: Any) -> FunctionValue:
    """Apply one operator of arithmetic. A result in which the coefficients have cancelled is a constant again."""
    if symbol == "+":
        result = left + right
    elif symbol == "-":
        result = left - right
    elif symbol == "*":
        result = left * right
    elif symbol == "/":
        result = left * (1 / right)
    else:
        result = left**right
    if isinstance(result, Affine) and not result.slope.any():
        return result.value
    return result


class FunctionEvaluator:
    """The function from a tree of one text to its value at a fit's estimates."""

    def __init__(self, estimates: Estimates, text: str) -> None:
        self.text = text
        self.design = estimates.design
        self.kept = estimates.coefficients.kept
        self.coefficients = every_coefficient(estimates.coefficients)
        self.positions = {column.name: index for index, column in enumerate(self.design.regressors)}
        # A family is a name that stands for several columns, as a factor's does for its dummies.
        self.families: dict[str, list[int]] = {}
        for index, column in enumerate(self.design.regressors):
            if column.term:
                for name in sorted(column.term.families - self.positions.keys()):
                    self.families.setdefault(name, []).append(index)
        self.names = [*self.positions, *self.families]

    def __call__(self, node: Node) -> FunctionValue:
        """Return the value of a node that stands for one number. Call this under np.errstate(all="ignore")."""
        if node.kind == "number":
            return np.float64(node.word)
        if node.kind == "name":
            return self._named(node)
        if is_shift(node):
            first, *others = self.each(node)
            if others:
                raise self._error(node, f"This is several terms. For their total, write sum({spell(node)}).")
            return first
        if node.kind == "call":
            return self._call(node)
        if node.kind == "prefix" and node.word != "!":
            operand = self(node.operands[0])
            return -operand if node.word == "-" else operand
        if node.precedence not in (SUM, PRODUCT, POWER):
            raise self._error(node, f"This is not a term. {suggestion(self.text[node.at :], self.names)}")
        result = self(node.operands[0])
        for symbol, operand_node in zip(node.operators, node.operands[1:], strict=True):
            result = _combine(result, symbol, self(operand_node))
        return result

    def each(self, node: Node) -> list[FunctionValue]:
        """Return the values that a node stands for: a factor's dummies, a range's lags, poly's powers, or just one."""
        if is_shift(node):
            return self._each_term(node, each_period(node, self.text))
        if node.kind == "call" and node.word == "poly":
            return self._each_term(node, powers(node, self.text))
        name = node.operands[0] if node.kind == "call" and node.word in FACTOR_CALLS else node
        if name.kind == "name" and name.word in self.families:
            members = self.families[name.word]
            kept_members = [index for index in members if self.kept[index]]
            return [self._coefficient(index) for index in kept_members or members]
        return [self(node)]

    def _each_term(self, node: Node, terms: Iterable[Node]) -> list[FunctionValue]:
        """Return the coefficients of the terms that a node expands to, each looked up by its spelling."""
        values = []
        for term in terms:
            values += self.each(Node("name", node.at, spell(spelt(term, self.text))))
        return values

    def _coefficient(self, index: int) -> Affine:
        gradient = np.zeros(len(self.coefficients))
        gradient[index] = 1.0
        return Affine(self.coefficients[index], gradient, offset=np.float64(0))

    def _named(self, node: Node) -> Affine:
        """Return the one coefficient that a name stands for, or say why there is none."""
        name = node.word
        if name in self.positions:
            return self._coefficient(self.positions[name])
        members = self.families.get(name, [])
        if len(members) == 1:
            return self._coefficient(members[0])
        if name in self.design.formula.effect_columns:
            raise self._error(node, f"{quoted(name)} is absorbed. To test it, write it as C({name}).")
        factor, _, level = name.removesuffix("]").partition("[")
        if level in self.design.levels.get(factor, ()) and factor in self.families:
            raise self._error(node, f"{quoted(level)} is the base level, whose coefficient is 0.")
        if members:
            example = quoted(self.names[members[0]])
            raise self._error(node, f"{quoted(name)} has several dummies. Name one, as in {example}.")
        raise self._error(node, f"There is no term {quoted(name)}. {suggestion(name, self.names)}")

    def _call(self, node: Node) -> FunctionValue:
        """Return the value of sum(), or of a smooth function with its gradient by the chain rule."""
        if node.word == "sum":
            total, *others = (value for operand in node.operands for value in self.each(operand))
            for value in others:
                total = _combine(total, "+", value)
            return total
        if node.word not in FUNCTIONS or len(node.operands) != 1:
            raise unknown_function(node, self.text, (*FUNCTIONS, "sum"))
        function = getattr(np, node.word)
        argument = self(node.operands[0])
        if isinstance(argument, Moving):
            return Moving(function(argument.value), argument.slope * DERIVATIVES[node.word](argument.value))
        return function(argument)

    def refuse_lookalike(self, node: Node) -> None:
        """Refuse arithmetic on coefficients that is spelled as a formula would spell a term, such as x^2 or a * b."""
        if node.kind == "chain":
            first_operand = self.text[node.operands[0].at : node.at]
            if first_operand.count(")") > first_operand.count("("):  # (x)^2 is plainly arithmetic.
                return
        lookalikes = self._lookalike_terms(node)
        if not lookalikes:
            return
        term = quoted(lookalikes[0])
        way = f"For the term, write {term}" if lookalikes[0] in self.names else f"The model has no term {term}"
        advice = f"{way}; for arithmetic, use estimate, or brackets as in (x)^2 and (a) * b."
        raise self._error(node, f"This could mean a term, or arithmetic on coefficients. {advice}")

    def _lookalike_terms(self, node: Node) -> list[str]:
        """Return the terms that a node could be taken for, with the likeliest first."""
        names = [operand.word if operand.kind == "name" else "" for operand in node.operands]
        if node.precedence == POWER or (node.kind == "call" and node.word == "log"):
            is_of_one_term = names[0] in self.positions and not any(names[1:])
            return [spell(node)] if is_of_one_term else []
        if node.precedence != PRODUCT:
            return []
        neighbours = list(zip(names, node.operators, names[1:], strict=False))
        products = [(left, right) for left, symbol, right in neighbours if symbol == "*" and left and right]
        crossed = [{left, right} for left, right in products if left != right]
        interactions = [term for term in self.names if any(pair <= set(term.split(":")) for pair in crossed)]
        spelt_with_i = [f"I({left} {symbol} {right})" for left, symbol, right in neighbours]
        computed = [term for term in spelt_with_i if term in self.positions]
        squares = [f"{left}^2" for left, right in products if left == right]
        return [*interactions, *computed, *squares]

    def _error(self, node: Node, message: str) -> LeastwiseError:
        return error_at(self.text, node.at, message)
