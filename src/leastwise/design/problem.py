"""From a formula, data and the options that choose rows, to a design and its sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block, Builder, is_computed, outcome_column
from leastwise.design.calendar.clock import Clock
from leastwise.design.calendar.periods import Calendar, Step
from leastwise.design.design import Column, Design
from leastwise.design.expressions.comparisons import Scales, bind, learn_scales, unmatched
from leastwise.design.expressions.computed import inputs_behind
from leastwise.design.expressions.evaluate import Signs
from leastwise.design.first_pass import learn_design
from leastwise.design.groupings import BLOCK_ROOM, Grouping, averaged_grouping, learn_groupings
from leastwise.design.inputs import Derivation, Opened, distinct, open_inputs
from leastwise.design.sample import Sample
from leastwise.design.selection import Selection
from leastwise.design.time.events import Events, learn_events
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.execution.reduction import Executor
from leastwise.formula.curves import Bands
from leastwise.formula.expansion import parse_formula
from leastwise.formula.expressions import Expression, expression
from leastwise.formula.parser import parse
from leastwise.formula.shifts import Shift
from leastwise.formula.terms import CELL, EVENT, EVENT_TAKEN, MAX_COLUMNS, Formula, Study, Variable
from leastwise.formula.tree import COMPARISON, error_at
from leastwise.notes import Note, note
from leastwise.sources import Reading
from leastwise.sources.names import MissingColumn
from leastwise.sources.table import DOUBLE_ROUNDING, Request, Schema, Table

_MANY_LEVELS = 300
_ROLES = ("numbers", "factors", "keys", "either", "without")


@dataclass(frozen=True)
class Sampling:
    """The options that have a say in which rows are used."""

    where: str | None = None
    weights: str | None = None
    freq_weights: str | None = None
    cluster: tuple[str, ...] = ()
    time: str | None = None
    sampling_weights: str | None = None
    panel: str | None = None
    step: str | None = None

    def __post_init__(self) -> None:
        if self.step and not self.time:
            raise LeastwiseError("step is the length of a period. Name the column of periods with time=.")
        if self.weights and self.sampling_weights:
            raise LeastwiseError(
                "Give weights= or sampling_weights=, not both. For population weights, use the latter."
            )

    @property
    def clusters(self) -> tuple[str, ...]:
        """Those that a variance takes unless it cannot: a panel's are its units."""
        return self.cluster or ((self.panel,) if self.panel else ())

    @property
    def key_columns(self) -> tuple[str, ...]:
        return distinct(self.cluster, filter(None, [self.panel]))

    @property
    def weight_columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.weights, self.sampling_weights, self.freq_weights) if name is not None)


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    sample: Sample  # its blocks hold the design's columns, then the outcome
    selection: Selection
    sampling: Sampling
    level_sizes: Mapping[str, Floats]
    notes: tuple[Note, ...]
    groupings: tuple[Grouping, ...]  # of the absorbed effects
    events: Events | None
    shared: dict[str, Any]  # work on the rows and the effects, which other problems on them can use

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.design.columns, outcome_column(self.design.formula.outcome))

    @property
    def rounding(self) -> Floats:
        """For each column, the coarsest rounding among its inputs."""
        stored = self.sample.table.schema.rounding
        inputs = ([stored[name] for v in column.numbers for name in v.value.numbers] for column in self.columns)
        return np.array([max(found, default=DOUBLE_ROUNDING) for found in inputs])

    @property
    def computed(self) -> Flags:
        return np.array([is_computed(column) for column in self.columns])


def numbers_of(values: Iterable[Expression]) -> tuple[str, ...]:
    return distinct(*(value.numbers for value in values))


def compared_of(values: Iterable[Expression]) -> tuple[str, ...]:
    return distinct(column for value in values for column, _ in value.compared)


def _condition(text: str | None) -> Expression | None:
    if text is None:
        return None
    node = parse(text, "where condition")
    if node.kind != "name" and node.precedence > COMPARISON:
        raise error_at(text, node.at, "where needs a condition, such as wage > 0 & sex == 'f'.")
    return expression(node, text, standardisers=False)


def _request(formula: Formula, where: Expression | None, sampling: Sampling) -> Request:
    values = [formula.outcome, *(v.value for v in formula.variables if not v.column), *filter(None, [where])]
    values += formula.effect_slopes
    bare = [variable.name for variable in formula.variables if variable.column and not variable.factor]
    studied = formula.study.columns if formula.study else ()
    made = (EVENT, CELL) if formula.study else ()
    effects = [name for name in formula.effect_columns if name not in made]
    return Request(
        numbers=distinct(numbers_of(values), sampling.weight_columns),
        factors=distinct(v.name for v in formula.variables if v.factor and v.name not in made),
        keys=distinct(compared_of(values), effects, sampling.key_columns, studied),
        either=distinct(bare, filter(None, [sampling.time])),
        rest=formula.rest is not None,
        most_columns=MAX_COLUMNS,
        without=distinct(
            formula.removed,
            effects,
            sampling.weight_columns,
            sampling.key_columns,
            filter(None, [sampling.time]),
            studied,
        ),
    )


def _selection(
    formula: Formula, where: Expression | None, sampling: Sampling, schema: Schema, signs: Signs
) -> Selection:
    factors = [v for v in formula.variables if v.factor or (v.column and v.column not in schema.rounding)]
    values = [formula.outcome, *(variable.value for variable in formula.variables if variable not in factors)]
    values += formula.effect_slopes
    time = [sampling.time] if sampling.time else []
    return Selection(
        distinct(numbers_of(values), sampling.weight_columns, (name for name in time if name in schema.rounding)),
        distinct(
            (variable.name for variable in factors),
            compared_of(values),
            formula.effect_columns,
            sampling.key_columns,
            (name for name in time if name not in schema.rounding),
        ),
        signs,
        schema.rounding,
        where,
        sampling.weights or sampling.sampling_weights,
        sampling.freq_weights,
    )


def _refuse_lost_squares(formula: Formula, schema: Schema) -> None:
    for variable in formula.self_crossed:
        if not variable.factor and (variable.column is None or variable.column in schema.rounding):
            name = variable.name
            advice = f"Write {quoted(name + '^2')} for its square, or leave it out of one side."
            raise LeastwiseError(f"{quoted(name)} is crossed with itself, which gives no square. {advice}")


def _sampled(mean: float, block: Block) -> Block:
    """Sampling weights have no unit. With a mean of 1, σ and the sums of squares are in the outcome's."""
    assert block.weights is not None
    weights = block.weights / mean
    return replace(block, weights=weights, sampling=weights)


def shifts_of(values: Iterable[Expression]) -> tuple[Shift, ...]:
    return tuple(dict.fromkeys(shift for value in values for shift in value.shifts))


def study_of(sampling: Sampling, parameters: Mapping[str, Any]) -> Study | None:
    if "first_treated" not in parameters:
        return None
    if not (sampling.panel and sampling.time):
        raise LeastwiseError("An event study needs the columns of units and periods. Name them with panel= and time=.")
    return Study(sampling.panel, sampling.time, parameters["first_treated"], parameters.get("never"))


def bands_of(variables: Iterable[Variable]) -> tuple[Bands, ...]:
    return tuple(dict.fromkeys(variable.bands for variable in variables if variable.bands))


def open_formulas(
    formulas: Sequence[Formula],
    data: Any,
    sampling: Sampling,
    reading: Reading,
    threads: int | None,
    keys: Sequence[str] = (),
) -> Opened:
    """Every column that the formulas use, and these others as levels."""
    where = _condition(sampling.where)
    request, *others = (_request(formula, where, sampling) for formula in formulas)
    for other in [*others, Request(keys=tuple(keys), without=tuple(keys))] if others or keys else ():
        roles: dict[str, Any] = {role: distinct(getattr(request, role), getattr(other, role)) for role in _ROLES}
        request = replace(request, **roles, rest=request.rest or other.rest)
    if formulas[0].study and EVENT in request.keys:
        raise LeastwiseError(EVENT_TAKEN)
    values = [value for f in formulas for value in (f.outcome, *(v.value for v in f.variables), *f.effect_slopes)]
    shifts, bands = shifts_of([*values, *filter(None, [where])]), bands_of(v for f in formulas for v in f.variables)
    derivation = Derivation(
        shifts,
        bands,
        sampling.time,
        sampling.panel,
        weights=sampling.weight_columns,
        step=Step.parse(sampling.step) if sampling.step else None,
        counts_periods=formulas[0].study is not None,
    )
    try:
        return open_inputs(data, request, reading, derivation, threads)
    except MissingColumn as error:
        if not (name := error.column).startswith("i."):
            raise
        raise LeastwiseError(f"There is no column {quoted(name)}. For dummies, write C({name[2:]}).") from error


@dataclass(frozen=True, eq=False)
class Plan:
    """A formula as it applies to a table's columns, before any pass over the rows."""

    formula: Formula
    sampling: Sampling
    selection: Selection
    scales: Scales
    clock: Clock | None
    calendar: Calendar | None  # unless the times are numbers of which only the order is used
    notes: tuple[Note, ...]

    @staticmethod
    def of(formula: Formula, opened: Opened, sampling: Sampling, keys: Sequence[str] = ()) -> "Plan":
        table, where, notes = opened.table, _condition(sampling.where), list(opened.table.schema.notes)
        if formula.rest is not None:
            without = (*_request(formula, where, sampling).without, *keys)
            formula = parse_formula(formula.text, table.schema.rest, formula.study)
            used = {
                *formula.removed,
                *formula.outcome.numbers,
                *formula.effect_columns,
                *(v.name for v in formula.variables),
            }
            if aside := [quoted(name) for name in without if name not in used and not inputs_behind(name)]:
                template = "The dot leaves out {columns}, which an option uses. To make it a regressor, add it by name."
                notes.append(note("dot", template, columns=listed(aside)))
        _refuse_lost_squares(formula, table.schema)
        values = [formula.outcome, *(variable.value for variable in formula.variables)]
        conditions = [*values, *filter(None, [where])]
        signs = bind(conditions, table, learn_scales(conditions, table))
        selection = _selection(formula, where, sampling, table.schema, signs)
        selection = replace(
            selection,
            coded=distinct(selection.coded, keys),
            optional=frozenset(keys) - set(selection.coded),
            derived=opened.derived,
            causes=opened.causes,
        )
        notes += unmatched(conditions, signs, table)
        scales = learn_scales(values, table)
        clock = opened.clock
        has_lags = bool(shifts_of([*conditions, *formula.effect_slopes]))
        uses_calendar = clock and (clock.has_dates or sampling.step or formula.study or has_lags)
        calendar = clock.calendar if clock and uses_calendar else None
        return Plan(formula, sampling, selection, scales, clock, calendar, tuple(notes))

    def build_problem(
        self, table: Table, executor: Executor, like: Problem | None = None, same_design: bool = False
    ) -> Problem:
        """`like` is a problem with the same rows and effects, and maybe design, whose work on those is used again."""
        formula, selection, notes, events = self.formula, self.selection, list(self.notes), None
        groupings: tuple[Grouping, ...] = ()
        if formula.study:
            assert self.clock
            events, selection = learn_events(formula.study, self.clock, table, selection, executor)
            notes += events.notes
        if like:
            groupings, selection = like.groupings, replace(selection, accompanied=like.selection.accompanied)
        elif formula.absorbed:
            effects = [events.by_period(e) if events else e for e in formula.absorbed if e.names]
            groupings, selection = learn_groupings(effects, table, selection, executor)
        if events:
            groupings += (averaged_grouping(formula.absorbed[-1], events.events, table, selection, executor),)
        if like and same_design:
            design, level_sizes = replace(like.design, formula=formula, scales=self.scales), like.level_sizes
        else:
            design, level_sizes = learn_design(formula, table, selection, self.scales, executor)
        design = replace(design, calendar=self.calendar) if self.calendar else design
        columns = (*design.columns, outcome_column(formula.outcome))
        builder = Builder(design, columns, selection, table.schema)
        sample = Sample(table, executor, builder, len(columns) + BLOCK_ROOM * bool(groupings), clock=self.clock)
        if self.sampling.sampling_weights:
            mean = (sample.in_slots or sample).total(
                lambda block: block.total_weights_or_ones.sum()
            ) / sample.row_counts.n
            sample = sample.reweighted(partial(_sampled, mean))
        for name in (term.name for term in formula.terms if len(design.levels.get(term.name, ())) > _MANY_LEVELS):
            template = "{name} has {levels:,} levels. Absorbing them is much faster: write it as y ~ x | {column}."
            notes.append(note("many levels", template, name=quoted(name), levels=len(design.levels[name]), column=name))
        return Problem(
            design=design,
            sample=sample,
            selection=selection,
            sampling=self.sampling,
            level_sizes=level_sizes,
            notes=tuple(notes),
            groupings=groupings,
            events=events,
            shared=like.shared if like else {},
        )


def with_outcomes(problems: Sequence[Problem]) -> Sample:
    """For problems with the same rows and design: a sample of the design's columns, and then every outcome."""
    first, own = problems[0], problems[0].sample
    numbers = distinct(*(problem.selection.numbers for problem in problems))
    signs = {key: sign for problem in problems for key, sign in problem.selection.signs.items()}
    selection = replace(first.selection, numbers=numbers, signs=signs)
    columns = (*first.design.columns, *(problem.columns[-1] for problem in problems))
    builder = Builder(first.design, columns, selection, own.table.schema)
    return Sample(own.table, own.executor, builder, own.width + len(problems) - 1, own.change, clock=own.clock)


def prepare(
    text: str,
    data: Any,
    sampling: Sampling,
    reading: Reading,
    threads: int | None = None,
    study: Study | None = None,
    keys: Sequence[str] = (),
) -> Problem:
    """`keys` are other columns to keep, as levels."""
    formula = parse_formula(text, study=study)
    opened = open_formulas([formula], data, sampling, reading, threads, keys)
    return Plan.of(formula, opened, sampling, keys).build_problem(opened.table, opened.executor)
