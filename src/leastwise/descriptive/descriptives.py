"""Each column's mean and spread by group, and the differences between groups under any variance.

A difference is a coefficient of the regression of the column on the groups' dummies.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.inputs import Opened, Sampling, open_formulas
from leastwise.design.problem import Plan, Problem
from leastwise.design.selection import NoRows
from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.ols import OLS
from leastwise.formula.expansion import parse_formula
from leastwise.formula.expressions import FACTOR_CALLS, FUNCTIONS, STANDARDISERS, Expression
from leastwise.formula.parser import parse
from leastwise.formula.shifts import SHIFTS
from leastwise.formula.terms import MAX_COLUMNS, Formula, Term, Variable
from leastwise.formula.tree import Node
from leastwise.inference.infer import infer
from leastwise.model.model import DataOrigin
from leastwise.model.results import Summary
from leastwise.notes import Note, note
from leastwise.options import reading_of
from leastwise.sources.table import Schema, level_codes, level_names
from leastwise.variance.covariance import Vcov

MOST_GROUPS, MOST_LEVELS = 12, 60
_CALLS = ("I", *FACTOR_CALLS, *FUNCTIONS, *SHIFTS, *STANDARDISERS)


class Moments(NamedTuple):
    n: int
    mean: float
    sd: float
    min: float
    max: float


@dataclass(frozen=True)
class Described:
    """A column of numbers, or one level of a factor."""

    variable: Variable
    level: str | None
    groups: Mapping[str, Moments]  # those where it has a value; "" stands for all rows
    comparison: Summary | None  # of the others with the first group


@dataclass(frozen=True, kw_only=True)
class Descriptives:
    by: str | None
    groups: Sequence[str]
    rows: Sequence[Described]
    sampling: Sampling
    clusters: Sequence[str]
    descriptions: Mapping[str, str]
    notes: Sequence[Note]


def _moments(problem: Problem, by: str | None) -> dict[str, Moments]:
    groups = problem.design.levels[by] if by else [""]
    codes = np.flatnonzero(np.array(level_codes(problem.sample.table.schema.labels[by], groups)) >= 0) if by else [0]

    def parts(block: Block) -> list[Floats]:
        """For each group: its rows, their mass, mean and sum of squares about that, and their extremes."""
        found, weights = np.tile([0, 0, 0, 0, np.inf, -np.inf], (len(codes), 1)), (block.total_weights, block.counts)
        for code, out in zip(codes, found, strict=True):
            own = slice(None) if by is None else np.flatnonzero(block.rows.codes[by] == code)
            masses, times = (None if part is None else part[own] for part in weights)
            if len(values := block.columns[-1][own]):
                mass = len(values) if masses is None else masses.sum()
                low, high = values.min(), values.max()
                mean = min(max((values.sum() if masses is None else masses @ values) / mass, low), high)
                steps = values - mean
                squares = steps @ (steps if masses is None else masses * steps)
                out[:] = len(values) if times is None else times.sum(), mass, mean, squares, low, high
        return [found]

    rows, masses, means, squares, lows, highs = np.transpose(problem.sample.in_cache.total(parts), (2, 0, 1))
    n, mass, low, high = rows.sum(axis=0), masses.sum(axis=0), lows.min(axis=0), highs.max(axis=0)
    mean = np.clip((masses / mass * means).sum(axis=0), low, high)
    squares = (squares + masses * np.where(masses > 0, means - mean, 0.0) ** 2).sum(axis=0)
    # With weights, this is the standard deviation of Stata's summarize, which rescales them to sum to n.
    sd = np.sqrt(squares / mass * n / np.where(n > 1, n - 1, np.nan))
    numbers = np.column_stack([mean, sd, low, high]).tolist()
    return {group: Moments(int(count), *own) for group, count, own in zip(groups, n, numbers, strict=True)}


def _variable(name: str, factor: bool = False) -> Variable:
    node = Node("name", 0, name)
    return Variable(name, Expression(node, () if factor else (name,), ()), name, factor)


def asked(text: str) -> Variable:
    """A name as it stands, unless it is a call such as log(x) or C(g)."""
    name, bracket, _ = text.partition("(")
    if not (bracket and name in _CALLS):
        return _variable(text[1:-1] if len(text) > 2 and text[0] == text[-1] == "`" else text)
    node = parse(text, "column")
    if node.kind == "call" and node.word in FACTOR_CALLS and [part.kind for part in node.operands] == ["name"]:
        return _variable(node.operands[0].word, factor=True)
    value = parse_formula(f"{text} ~ 1").outcome
    return Variable(value.name, value)


def asking_for(variables: Sequence[Variable], rest: bool = True) -> Formula:
    """A formula with no outcome that asks for these, or else for every column, so that the data are read once."""
    nothing, terms = Expression(Node("number", 0, "1"), (), ()), tuple(Term((variable,)) for variable in variables)
    return replace(parse_formula("y ~ 1"), outcome=nothing, terms=terms, rest=() if rest and not terms else None)


def _refuse_many(name: str, count: int, most: int) -> None:
    if count > most:
        raise LeastwiseError(f"{quoted(name)} has {count:,} levels, and a table has room for {most}. Merge some.")


def _indicating(name: str, code: int, block: Block) -> Block:
    return block.with_columns([*block.columns[:-1], (block.rows.codes[name] == code) * 1.0], weighted=True)


def build_complete_problem(plan: Plan, opened: Opened) -> Problem:
    """The plan's problem, on the rows that also have a level in each column that comes along with it."""
    selection = replace(plan.selection, optional=frozenset())
    return replace(plan, selection=selection).build_problem(opened.table, opened.executor)


def _problems(variable: Variable, groups: Formula, opened: Opened, sampling: Sampling) -> dict[str | None, Problem]:
    """The regression of a column on the groups, or of each level's dummy where it is a factor."""
    table, name = opened.table, variable.name
    if not variable.factor and (not variable.column or name in table.schema.rounding):
        return {
            None: Plan.of(replace(groups, outcome=variable.value), opened, sampling).build_problem(
                table, opened.executor
            )
        }
    labels = table.schema.labels[name]
    problem = build_complete_problem(Plan.of(groups, opened, sampling, [name]), opened)
    codes = np.flatnonzero(problem.sample.total(lambda b: np.bincount(b.rows.codes[name], minlength=len(labels))))
    _refuse_many(name, len(codes), MOST_LEVELS)
    samples = (problem.sample.derive(partial(_indicating, name, code)) for code in codes.tolist())
    return {
        level: replace(problem, sample=sample)
        for level, sample in zip(level_names(labels, codes), samples, strict=True)
    }


def every_number(schema: Schema, by: str | None, sampling: Sampling) -> list[Variable]:
    aside = {by, sampling.time, *sampling.weight_columns, *sampling.key_columns, *schema.dates}
    if names := [name for name in schema.rest if name in schema.rounding and name not in aside]:
        return [*map(_variable, names)]
    raise LeastwiseError("The data have no column of numbers to describe. Name the columns that you want.")


def describe_groups(
    data: Any, columns: Sequence[str], by: str | None, sampling: Sampling, vcov: Vcov, level: float, origin: DataOrigin
) -> Descriptives:
    variables = [asked(text) for text in dict.fromkeys(columns)]
    if any(variable.name == by for variable in variables):
        raise LeastwiseError(
            f"{quoted(by)} sets the groups apart, so it cannot be compared. Leave it out of the columns."
        )
    grouping = (Term((_variable(by, factor=True),)),) if by else ()
    formula = replace(asking_for([], rest=False), terms=grouping)
    whole = replace(whole := asking_for(variables), terms=(*grouping, *whole.terms))
    opened = open_formulas([whole], data, sampling, reading_of(origin.options), origin.options.get("threads"))
    schema = opened.table.schema
    if by and len(schema.labels[by]) > MAX_COLUMNS:  # Short of that, where= may yet leave few.
        _refuse_many(by, len(schema.labels[by]), MOST_GROUPS)
    found: list[tuple[Described, Problem]] = []
    notes: list[Note] = []
    variables = variables or every_number(schema, by, sampling)
    for variable in variables:
        try:
            for name, problem in _problems(variable, formula, opened, sampling).items():
                _refuse_many(by or "", len(problem.design.levels.get(by or "", ())), MOST_GROUPS)
                found.append((Described(variable, name, _moments(problem, by), None), problem))
                notes += problem.notes
        except NoRows:
            if variable is variables[-1] and not found:
                raise
            notes.append(note("empty column", "{name} has no value, and is left out.", name=quoted(variable.name)))
    present = {group for row, _ in found for group in row.groups}
    groups = [group for group in level_names(schema.labels[by]) if group in present] if by else [""]
    if by and len(groups) == 1:
        raise LeastwiseError(f"{quoted(by)} has one value in these rows, so there are no groups to compare.")
    rows = []
    for row, problem in found:
        comparable = groups[0] in row.groups and 1 < len(row.groups) < problem.sample.row_counts.n
        rows.append(replace(row, comparison=infer(OLS.fit(problem), vcov, level).summary) if comparable else row)
    return Descriptives(
        by=by,
        groups=groups,
        rows=rows,
        sampling=sampling,
        clusters=vcov.cluster,
        descriptions=opened.table.descriptions,
        notes=[*dict.fromkeys(notes)],
    )
