"""Each column's mean and spread by group, and the differences between groups under any variance.

A difference is a coefficient of the regression of the column on the groups' dummies, and on those of any strata.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.descriptive.balance import Balance, joint_balance
from leastwise.descriptive.moments import Moments
from leastwise.descriptive.variables import (
    build_complete_problem,
    column_variable,
    count_levels,
    formula_of,
    is_factor,
    number_variables,
    parse_variable,
    with_dummy_as_outcome,
)
from leastwise.design.block import Block
from leastwise.design.inputs import Opened, Sampling, open_formulas
from leastwise.design.problem import Problem
from leastwise.design.selection import NoRows
from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.ols import OLS
from leastwise.formula.terms import MAX_COLUMNS, Formula, Variable
from leastwise.inference.infer import infer
from leastwise.model.model import DataOrigin
from leastwise.model.results import Summary
from leastwise.notes import Note, note
from leastwise.options import reading_of
from leastwise.sources.table import level_codes, level_names
from leastwise.variance.covariance import Vcov

# A table has a column for each group, and a row for each level of a factor.
MOST_GROUPS = 12
MOST_LEVELS = 60
ALL_ROWS = ""  # the name of the one group that there is without `by`


class GroupStatistics(NamedTuple):
    """What a table shows of one column in one group."""

    n: int
    mean: float
    sd: float
    min: float
    max: float


@dataclass(frozen=True)
class Described:
    """A column of numbers, or the dummy of one level of a factor."""

    variable: Variable
    level: str | None
    groups: Mapping[str, GroupStatistics]  # those where it has a value
    comparison: Summary | None  # of the others with the first group


@dataclass(frozen=True, kw_only=True)
class Descriptives:
    """The contents of a table of means, or of a balance table if there is a column `by`."""

    by: str | None
    strata: Sequence[str]  # the columns within whose groups the differences are taken
    groups: Sequence[str]
    rows: Sequence[Described]
    balance: Balance | None  # the joint test of all the rows
    sampling: Sampling
    clusters: Sequence[str]
    descriptions: Mapping[str, str]
    notes: Sequence[Note]


def describe_groups(
    data: Any,
    columns: Sequence[str],
    by: str | None,
    strata: Sequence[str],
    sampling: Sampling,
    vcov: Vcov,
    level: float,
    origin: DataOrigin,
) -> Descriptives:
    """Return the statistics of these columns in each group, or with none named, those of every column of numbers."""
    variables = [parse_variable(text) for text in dict.fromkeys(columns)]
    if any(variable.name == by for variable in variables):
        raise LeastwiseError(
            f"{quoted(by)} sets the groups apart, so it cannot be compared. Leave it out of the columns."
        )
    if by in strata:
        raise LeastwiseError(f"{quoted(by)} sets the groups apart, so it cannot be their strata too.", option="strata")
    if strata and not by:
        raise LeastwiseError(
            "strata are what the groups are compared within. Name those groups with by=.", option="strata"
        )
    grouping = [column_variable(by, factor=True)] if by else []
    # One formula asks for all the columns, so that the data are read once.
    everything = formula_of([*grouping, *variables], every_column=not variables, strata=strata)
    opened = open_formulas([everything], data, sampling, reading_of(origin.options), origin.options.get("threads"))
    schema = opened.table.schema
    if by and len(schema.labels[by]) > MAX_COLUMNS:  # Short of that, where= may yet leave few.
        _check_level_count(by, len(schema.labels[by]), MOST_GROUPS)

    variables = variables or number_variables(schema, [by, *strata], sampling)
    described, notes = _describe_variables(variables, formula_of(grouping), by, strata, opened, sampling)
    groups = [ALL_ROWS]
    if by:
        present = {group for row, _ in described for group in row.groups}
        groups = [group for group in level_names(schema.labels[by]) if group in present]
        if len(groups) == 1:
            raise LeastwiseError(f"{quoted(by)} has one value in these rows, so there are no groups to compare.")
    balance = None
    present_variables = list(dict.fromkeys(row.variable for row, _ in described))
    if by and len(described) > 1:
        on_columns = formula_of(present_variables, strata=strata)
        outcome = joint_balance(on_columns, by, groups, opened, sampling, vcov, level)
        if isinstance(outcome, Balance):
            balance = outcome
        else:
            notes.append(note("no joint test", "There is no joint test of all the rows. {why}", why=str(outcome)))
    return Descriptives(
        by=by,
        strata=strata,
        balance=balance,
        groups=groups,
        rows=[_with_comparison(row, problem, groups[0], vcov, level) for row, problem in described],
        sampling=sampling,
        clusters=vcov.cluster,
        descriptions=opened.table.descriptions,
        notes=list(dict.fromkeys(notes)),
    )


def _describe_variables(
    variables: Sequence[Variable],
    on_groups: Formula,
    by: str | None,
    strata: Sequence[str],
    opened: Opened,
    sampling: Sampling,
) -> tuple[list[tuple[Described, Problem | None]], list[Note]]:
    """Return each row of the table with its regression on the groups, which is not yet fitted, and the notes.

    A variable that has no value is left out, unless all are so.
    """
    stratified = formula_of(on_groups.variables, strata=strata)
    described: list[tuple[Described, Problem | None]] = []
    notes: list[Note] = []
    for variable in variables:
        try:
            problems = _regressions_on_groups(variable, on_groups, strata, opened, sampling)
            # A row that is alone in its stratum counts in the means, though it drops out of the comparison.
            within_strata = (
                _regressions_on_groups(variable, stratified, strata, opened, sampling) if strata else problems
            )
            for level, problem in problems.items():
                if by:
                    _check_level_count(by, len(problem.design.levels.get(by, ())), MOST_GROUPS)
                row = Described(variable, level, _statistics_by_group(problem, by), comparison=None)
                described.append((row, within_strata.get(level)))
                notes += problem.notes
        except NoRows:
            if variable is variables[-1] and not described:
                raise
            notes.append(note("empty column", "{name} has no value, and is left out.", name=quoted(variable.name)))
    return described, notes


def _regressions_on_groups(
    variable: Variable, on_groups: Formula, strata: Sequence[str], opened: Opened, sampling: Sampling
) -> dict[str | None, Problem]:
    """Return the regression on the groups of each level's dummy, or under None that of a column of numbers."""
    table = opened.table
    if not is_factor(variable, table.schema):
        return {None: build_complete_problem(replace(on_groups, outcome=variable.value), opened, sampling, strata)}
    name = variable.name
    problem = build_complete_problem(on_groups, opened, sampling, [name, *strata])
    codes = np.flatnonzero(count_levels(problem, name))
    _check_level_count(name, len(codes), MOST_LEVELS)
    problems: dict[str | None, Problem] = {}
    for code, level in zip(codes.tolist(), level_names(table.schema.labels[name], codes), strict=True):
        sample = problem.sample.derive(partial(with_dummy_as_outcome, name, code))
        problems[level] = replace(problem, sample=sample)
    return problems


def _statistics_by_group(problem: Problem, by: str | None) -> dict[str, GroupStatistics]:
    """Return the statistics of the problem's outcome in each group that has rows."""
    sample = problem.sample.in_cache
    if by:
        groups = problem.design.levels[by]
        group_of_label = level_codes(sample.table.schema.labels[by], groups)
        codes = [code for code, group in enumerate(group_of_label) if group >= 0]
        by_group = dict(zip(groups, sample.total(partial(_moments_by_code, by, codes)), strict=True))
    else:
        by_group = {ALL_ROWS: sample.total(partial(_outcome_moments, slice(None)))}
    return {
        group: GroupStatistics(moments.n, moments.mean, moments.sd, moments.min, moments.max)
        for group, moments in by_group.items()
    }


def _moments_by_code(by: str, codes: Sequence[int], block: Block) -> tuple[Moments, ...]:
    return tuple(_outcome_moments(np.flatnonzero(block.rows.codes[by] == code), block) for code in codes)


def _outcome_moments(rows: Any, block: Block) -> Moments:
    """Return the weighted moments of the outcome in some rows of a block, given as positions or as a slice."""
    total_weights = block.total_weights
    return Moments.of(
        block.columns[-1][rows],
        total_weights=None if total_weights is None else total_weights[rows],
        frequencies=None if block.counts is None else block.counts[rows],
    )


def _with_comparison(row: Described, problem: Problem | None, first_group: str, vcov: Vcov, level: float) -> Described:
    """Return the row with each group's difference from the first, if it has that group, another, and rows to spare."""
    has_first = problem is not None and any(first_group in levels[:1] for levels in problem.design.levels.values())
    if problem and has_first and 1 < len(row.groups) < problem.sample.row_counts.n:
        return replace(row, comparison=infer(OLS.fit(problem), vcov, level).summary)
    return row


def _check_level_count(name: str, count: int, most: int) -> None:
    if count > most:
        raise LeastwiseError(f"{quoted(name)} has {count:,} levels, and a table has room for {most}. Merge some.")
