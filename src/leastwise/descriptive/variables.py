"""The columns and expressions that the user names, as a formula that reads them.

Going through a formula gives descriptions the same rows, `where`, weights and lags as a fit would have.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Integers
from leastwise.design.block import Block
from leastwise.design.inputs import Opened, Sampling
from leastwise.design.problem import Plan, Problem
from leastwise.errors import LeastwiseError
from leastwise.formula.absorbed import Effect
from leastwise.formula.expansion import parse_formula
from leastwise.formula.expressions import FACTOR_CALLS, FUNCTIONS, STANDARDISERS, Expression
from leastwise.formula.parser import parse
from leastwise.formula.shifts import SHIFTS
from leastwise.formula.terms import Formula, Term, Variable
from leastwise.formula.tree import Node
from leastwise.sources.table import Schema

_CALLS = ("I", *FACTOR_CALLS, *FUNCTIONS, *SHIFTS, *STANDARDISERS)


def column_variable(name: str, factor: bool = False) -> Variable:
    """Return the variable of a column as it stands, or as levels whatever it holds."""
    number_columns = () if factor else (name,)
    return Variable(name, Expression(Node("name", 0, name), number_columns, ()), name, factor)


def parse_variable(text: str) -> Variable:
    """Return the variable that the user means: a column's name as it stands, unless it is a call such as log(x)."""
    function, bracket, _ = text.partition("(")
    if not (bracket and function in _CALLS):
        is_in_backticks = len(text) > 2 and text[0] == text[-1] == "`"
        return column_variable(text[1:-1] if is_in_backticks else text)
    node = parse(text, "column")
    if node.kind == "call" and node.word in FACTOR_CALLS and [part.kind for part in node.operands] == ["name"]:
        return column_variable(node.operands[0].word, factor=True)
    value = parse_formula(f"{text} ~ 1").outcome
    return Variable(value.name, value)


def formula_of(variables: Sequence[Variable], every_column: bool = False, strata: Sequence[str] = ()) -> Formula:
    """Return a formula with a constant for its outcome, and a term for each variable.

    With `every_column` it also asks for all the other columns, as `y ~ .` does. It absorbs any `strata`.
    """
    constant = Expression(Node("number", 0, "1"), (), ())
    terms = tuple(Term((variable,)) for variable in variables)
    formula = replace(parse_formula("y ~ 1"), outcome=constant, terms=terms, rest=() if every_column else None)
    if not strata:
        return formula
    return replace(formula, intercept=False, absorbed=(Effect(("^".join(strata),), tuple(strata), ()),))


def number_variables(schema: Schema, groupings: Sequence[str | None], sampling: Sampling) -> list[Variable]:
    """Return every column of numbers, less dates and those that set the groups, the weights or the sample's keys."""
    set_aside = {*groupings, sampling.time, *sampling.weight_columns, *sampling.key_columns, *schema.dates}
    names = [name for name in schema.rest if name in schema.rounding and name not in set_aside]
    if not names:
        raise LeastwiseError("The data have no column of numbers to describe. Name the columns that you want.")
    return [column_variable(name) for name in names]


def is_factor(variable: Variable, schema: Schema) -> bool:
    """Say whether a variable is read as levels, because it was asked for so or its column holds no numbers."""
    return variable.factor or bool(variable.column and variable.name not in schema.rounding)


def build_complete_problem(formula: Formula, opened: Opened, sampling: Sampling, factors: Sequence[str]) -> Problem:
    """Return the formula's problem, on the rows that also have a level in each of these columns."""
    plan = Plan.of(formula, opened, sampling, factors)
    selection = replace(plan.selection, optional=frozenset())
    return replace(plan, selection=selection).build_problem(opened.table, opened.executor)


def count_levels(problem: Problem, name: str) -> Integers:
    """Return how many of the problem's rows have each label of a column."""
    label_count = len(problem.sample.table.schema.labels[name])
    return problem.sample.total(partial(_count_codes, name, label_count))


def _count_codes(name: str, label_count: int, block: Block) -> Integers:
    return np.bincount(block.rows.codes[name], minlength=label_count)


def with_dummy_as_outcome(name: str, code: int, block: Block) -> Block:
    """Return the block with the dummy of one level of a column in place of its outcome."""
    *regressors, _ = block.columns
    dummy = (block.rows.codes[name] == code).astype(np.float64)
    return block.with_columns([*regressors, dummy], weighted=True)
