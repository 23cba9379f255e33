"""A model's variables in words: a dummy's two groups, where each variable is 0, and a natural step in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Column
from leastwise.errors import listed
from leastwise.formula.expressions import Expression
from leastwise.formula.terms import Variable
from leastwise.formula.tree import AND, COMPARISON, NOT, OR, Node, spell
from leastwise.inference.margins.curves import reach
from leastwise.inference.margins.moments import moments_of, standard_deviation
from leastwise.inference.margins.regressors import regressor_variables
from leastwise.model.model import Model
from leastwise.model.predictive import LOGARITHMS
from leastwise.output.words.vocabulary import Vocabulary

_DAYS = {"day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}  # in each unit of time
_NEAR_ZERO = 0.01  # A variable that comes within this share of its span of 0 is taken to reach it.


def bare(node: Node) -> Node:
    """Return an expression without any I() around it."""
    return bare(node.operands[0]) if function_of(node) == "I" else node


def function_of(node: Node) -> str:
    """Return the name of the function that an expression is a call of, or else nothing."""
    return node.word if node.kind == "call" else ""


def is_condition(node: Node) -> bool:
    """Return whether an expression is true or false."""
    return bare(node).precedence in (COMPARISON, AND, OR, NOT)


def argument_text(call: Node) -> str:
    """Return the argument of a call, as it reads in a sentence."""
    argument = spell(bare(call.operands[0]))
    return f"1 + {argument}" if call.word == "log1p" else argument


def written_text(value: Expression) -> str:
    """Return an expression as the formula has it, where a difference is diff(x) and not x less its lag."""
    return spell(bare(value.written or value.node))


def _spans_periods(variable: Variable) -> bool:
    """Return whether it reads one column at several periods, as a difference or a growth rate does."""
    columns = [reading.column for reading in variable.value.readings]
    return len(set(columns)) < len(columns)


def _free_differences(variables: Sequence[Variable]) -> set[frozenset[str]]:
    """Return the inputs of the differences that can move while all the other variables stay.

    One that reads a period which no other does can make up for any change in the rest, so the rest are judged without
    it. That frees each of lag(diff(x), 0:3) in turn, and diff(x) beside lag(x).
    """
    differences = {frozenset(variable.inputs) for variable in variables if _spans_periods(variable)}
    tied = {frozenset(variable.inputs) for variable in variables}

    def reads_a_period_alone(inputs: frozenset[str]) -> bool:
        others = tied - {inputs}
        return bool(inputs.difference(*others))

    while True:
        freed = set(filter(reads_a_period_alone, differences & tied))
        if not freed:
            return differences - tied
        tied.difference_update(freed)


class DummyGroups(NamedTuple):
    """The words for the rows where a dummy is 1, and for those that they are set against."""

    chosen: str
    base: str


class VariableWords:
    """The variables of one model's regressors, with what can be said of each."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._design = model.estimates.design
        self.variables = regressor_variables(self._design)
        self.ranges = model.ranges  # the least and the greatest value of each column of the data
        self.dates = model.live.sample.table.schema.dates if model.live else frozenset()
        self.vocabulary = Vocabulary(model.estimates)
        self.moments = moments_of(model)
        self._free_differences = _free_differences(self.variables)

    def level_of(self, factor: Variable, column: Column) -> str:
        """Return the level of a factor for which a column is the dummy."""
        position = dict(column.dummies)[factor.name]
        return self._design.levels[factor.name][position]

    def groups(self, variable: Variable, column: Column | None = None) -> DummyGroups | None:
        """Return a dummy's two groups, or None for a number. For a factor, `column` says which dummy is meant."""
        name = variable.name
        if self._design.is_factor(variable):
            base = self._design.levels[name][self._design.base(variable)]
            level = self.level_of(variable, column) if column else base
            return DummyGroups(f"{variable.stem} is {level}", f"{variable.stem} is {base}")
        if is_condition(variable.value.node):
            condition = spell(bare(variable.value.node))
            return DummyGroups(condition, f"{condition} is false")
        if self.ranges.get(name) == (0, 1) and name in self.moments.binary:
            return DummyGroups(f"{name} is 1", f"{name} is 0")
        return None

    def at_zero(self, variable: Variable) -> str:
        """Return the words for where a variable is 0, such as "x is 1" for log(x)."""
        groups = self.groups(variable)
        if groups:
            return groups.base
        node = variable.value.node
        function = function_of(node)
        if function == "basis":
            return f"{argument_text(node.operands[0])} is at its lowest"
        if function in ("center", "scale"):
            return f"{argument_text(node)} is at its mean"
        if function in LOGARITHMS:
            return f"{spell(bare(node.operands[0]))} is {0 if function == 'log1p' else 1}"
        return f"{written_text(variable.value)} is {'1970-01-01' if variable.column in self.dates else 0}"

    def is_simple(self, variable: Variable) -> bool:
        """Return whether it is a number that depends on one column of numbers alone."""
        return not self._design.is_factor(variable) and len(variable.inputs) == 1 and not variable.value.compared

    def _span(self, variable: Variable) -> float:
        """Return how far a variable ranges. For one that is made of several columns, four standard deviations do."""
        if self.is_simple(variable):
            _, span = reach(self._model, variable)
            return span
        if all(self.ranges.get(name) == (0, 1) for name in variable.value.numbers):  # It may be a rare switch.
            return 1.0
        return 4 * standard_deviation(self._model, variable.name)

    def step(self, variable: Variable, name: str) -> tuple[str, float]:
        """Return a step, in words and as a number: one unit, or less if the rows span less than a unit."""
        span = self._span(variable)
        if name in self.dates:
            unit = next((unit for unit, days in _DAYS.items() if days <= span), "second")
            return f"one {unit}", _DAYS[unit]
        size = float(10 ** np.floor(np.log10(span))) if 0 < span < 1 else 1.0
        if size == 1:
            return f"one {self.vocabulary.unit(name)}", size
        return f"{size:g} {self.vocabulary.units(name) or 'units'}", size

    def move_together(self, variable: Variable, other: Variable) -> bool:
        """Return whether the columns that two variables share keep one from moving while the other stays."""
        inputs = frozenset(variable.inputs)
        other_inputs = frozenset(other.inputs)
        if inputs != other_inputs and self._free_differences & {inputs, other_inputs}:
            return False
        return not inputs.isdisjoint(other_inputs)

    def far_from_zero(self, variables: Sequence[Variable]) -> str:
        """Return the columns whose range keeps these variables away from 0, as a list in a sentence."""
        far = []
        for variable in filter(self.is_simple, variables):
            nearest, span = reach(self._model, variable)
            if not is_condition(variable.value.node) and nearest > _NEAR_ZERO * span:
                far.append(variable.value.numbers[0])
        return listed(dict.fromkeys(far))
