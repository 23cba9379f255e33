"""From a formula and an open table to the problem that an estimator is given.

There are two steps. A `Plan` applies the formula to the table's columns, and reads no row. It then builds a `Problem`,
with whatever passes are needed to learn the levels. `prepare` opens the data and takes both steps.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.builder import Builder
from leastwise.design.calendar.clock import Clock
from leastwise.design.calendar.periods import Calendar
from leastwise.design.design import Column, Design, is_rounded_by_arithmetic, outcome_column
from leastwise.design.expressions.comparisons import Scales, bind, learn_scales, unmatched_notes
from leastwise.design.expressions.computed import inputs_behind
from leastwise.design.expressions.evaluate import Signs
from leastwise.design.first_pass import design_in_fewer_rows, learn_design
from leastwise.design.groupings import BLOCK_ROOM, Grouping, event_cell_grouping, learn_groupings
from leastwise.design.inputs import (
    Opened,
    Sampling,
    compared_of,
    distinct,
    numbers_of,
    open_formulas,
    parse_condition,
    request_for,
    shifts_of,
)
from leastwise.design.regressor_advice import refuse_names_as_regressor, regressor_notes
from leastwise.design.sample import Sample
from leastwise.design.selection import Exclusion, Rows, Selection
from leastwise.design.time.events import Events, learn_events
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.execution.reduction import Executor
from leastwise.formula.expansion import parse_formula
from leastwise.formula.expressions import Expression
from leastwise.formula.study import Study
from leastwise.formula.terms import Formula
from leastwise.notes import Note, note
from leastwise.sources import Reading
from leastwise.sources.table import DOUBLE_ROUNDING, Schema, Table


@dataclass(frozen=True, eq=False)
class Problem:
    """All that an estimator is given: a design, the sample of its rows, and the levels of any absorbed effects."""

    plan: "Plan"
    design: Design
    sample: Sample  # Its blocks hold the design's columns, then the outcome.
    selection: Selection
    sampling: Sampling
    level_sizes: Mapping[str, Floats]  # for each factor, the rows in each level, counted with their frequencies
    notes: tuple[Note, ...]
    groupings: tuple[Grouping, ...]  # of the absorbed effects
    events: Events | None  # of an event study
    shared: dict[str, Any]  # work on the rows and the effects, which other problems on them can use

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The columns of a block: the design's, and then the outcome."""
        return (*self.design.columns, outcome_column(self.design.formula.outcome))

    @property
    def rounding(self) -> Floats:
        """For each column, the coarsest relative rounding among the stored columns that it is made from."""
        stored = self.sample.table.schema.rounding
        coarsest = [max((stored[name] for name in column.inputs), default=DOUBLE_ROUNDING) for column in self.columns]
        return np.array(coarsest)

    @property
    def computed(self) -> Flags:
        """For each column, whether float64 rounds it in a way that double-double would not."""
        return np.array([is_rounded_by_arithmetic(column) for column in self.columns])

    def excluding(self, exclusion: Exclusion) -> "Problem":
        """Return the problem without some more rows. Its effects' levels and its singletons are found afresh.

        The regressors stay, even if some become 0 in every row. A base level with no row left passes to the next.
        """
        selection = self.plan.selection
        narrower = replace(selection, exclusions=(*selection.exclusions, exclusion))
        return replace(self.plan, selection=narrower).build_problem(
            self.sample.table, self.sample.executor, earlier=self.design
        )

    def company_with(self, cause: str) -> Callable[[Rows], Flags] | None:
        """Return the test that a row is no singleton, were the rows that are excluded for this cause still in."""
        selection = self.plan.selection
        others = tuple(exclusion for exclusion in selection.exclusions if exclusion.cause != cause)
        effects = [grouping.effect for grouping in self.groupings]
        wider = replace(selection, exclusions=others)
        return learn_groupings(effects, self.sample.table, wider, self.sample.executor)[1].accompanied

    def with_design(self, design: Design) -> "Problem":
        """Return the problem on the same rows, with the regressors of a design that differs only in its base levels."""
        if design is self.design:
            return self
        return replace(self, design=design, sample=self.sample_under(self.selection, design))

    def with_formula(self, formula: Formula) -> "Problem":
        """Return the problem on the same rows of another formula, with the same effects and no new column."""
        table = self.sample.table
        outcome_signs = bind([formula.outcome], table, learn_scales([formula.outcome], table))
        selection = replace(self.plan.selection, signs={**self.plan.selection.signs, **outcome_signs})
        plan = replace(self.plan, formula=formula, selection=selection)
        return plan.build_problem(table, self.sample.executor, like=self)

    def with_events(self, events: Events) -> "Problem":
        """Return the event study of the same rows that has other cells and terms."""
        table = self.sample.table
        executor = self.sample.executor
        selection = events.applied_to(self.selection)
        *groupings, old_cells = self.groupings
        cells = event_cell_grouping(old_cells.effect, events.term_of_cell, table, selection, executor)
        formula = replace(self.design.formula, study=events.study)
        design, level_sizes = learn_design(formula, table, selection, self.design.scales, executor)
        design = replace(design, calendar=self.design.calendar)
        sample = self.sample_under(selection, design)
        return replace(
            self,
            design=design,
            sample=replace(sample, width=len(design.columns) + 1 + BLOCK_ROOM),
            selection=selection,
            level_sizes=level_sizes,
            groupings=(*groupings, cells),
            events=events,
            shared={},
        )

    def sample_under(self, selection: Selection, design: Design | None = None) -> Sample:
        """Return this problem's columns in other rows. Sampling weights keep their scale."""
        design = design or self.design
        builder = Builder(design, (*design.columns, self.columns[-1]), selection, self.sample.table.schema)
        sample = self.sample
        return Sample(sample.table, sample.executor, builder, sample.width, sample.change, clock=sample.clock)


@dataclass(frozen=True, eq=False)
class Plan:
    """A formula as it applies to a table's columns, before any pass over the rows."""

    formula: Formula  # with any dot written out
    sampling: Sampling
    selection: Selection
    scales: Scales
    clock: Clock | None
    calendar: Calendar | None  # unless the times are numbers of which only the order is used
    notes: tuple[Note, ...]

    @staticmethod
    def of(formula: Formula, opened: Opened, sampling: Sampling, keys: Sequence[str] = ()) -> "Plan":
        """Return the plan of a formula. `keys` are further columns that come along as levels, and may be missing."""
        table = opened.table
        where = parse_condition(sampling.where)
        notes = list(table.schema.notes)
        if formula.rest is not None:
            left_out = (*request_for(formula, where, sampling).without, *keys)
            formula = parse_formula(formula.text, table.schema.rest, formula.study)
            notes += _dot_notes(formula, left_out)
        _refuse_lost_squares(formula, table.schema)

        # The condition's comparisons are bound too, but only the formula's own are kept for new rows.
        values = [formula.outcome, *(variable.value for variable in formula.variables)]
        expressions = [*values, where] if where else values
        signs = bind(expressions, table, learn_scales(expressions, table))
        notes += unmatched_notes(expressions, signs, table)
        scales = learn_scales(values, table)
        selection = _select(formula, where, sampling, opened, signs, keys)

        clock = opened.clock
        calendar = None
        if clock:
            has_lags = bool(shifts_of([*expressions, *formula.effect_slopes]))
            if clock.has_dates or sampling.step or formula.study or has_lags:
                calendar = clock.calendar
        return Plan(formula, sampling, selection, scales, clock, calendar, tuple(notes))

    def build_problem(
        self,
        table: Table,
        executor: Executor,
        like: Problem | None = None,
        same_design: bool = False,
        earlier: Design | None = None,
    ) -> Problem:
        """Return the problem on this table, after the passes that learn its cohorts, effects and levels.

        `like` is a problem with the same rows and effects, whose work on those is used again. With `same_design`, it
        differs only in its outcome. `earlier` is the design of more rows, whose regressors are to stay.
        """
        formula = self.formula
        selection = self.selection
        notes = list(self.notes)

        events = None
        if formula.study:
            assert self.clock
            events, selection = learn_events(formula, self.clock, table, selection, executor)
            notes += events.notes

        groupings: tuple[Grouping, ...] = ()
        if like:
            groupings = like.groupings
            selection = replace(selection, accompanied=like.selection.accompanied)
        elif formula.absorbed:
            effects = [effect for effect in formula.absorbed if effect.names]
            if events:
                effects = [events.by_period(effect) for effect in effects]
            groupings, selection = learn_groupings(effects, table, selection, executor)
        if events and not events.study.pooled:
            # The last effect is the study's own, of each cell's departure from its term.
            groupings += (event_cell_grouping(formula.absorbed[-1], events.term_of_cell, table, selection, executor),)

        if like and same_design:
            design = replace(like.design, formula=formula, scales=self.scales)
            level_sizes = like.level_sizes
        elif earlier:
            design, level_sizes = design_in_fewer_rows(earlier, table, selection, executor)
        else:
            design, level_sizes = learn_design(formula, table, selection, self.scales, executor)
        if self.calendar:
            design = replace(design, calendar=self.calendar)
        if not earlier:
            refuse_names_as_regressor(level_sizes)
        notes += regressor_notes(design, level_sizes)

        columns = (*design.columns, outcome_column(formula.outcome))
        builder = Builder(design, columns, selection, table.schema)
        width = len(columns) + BLOCK_ROOM if groupings else len(columns)
        sample = Sample(table, executor, builder, width, clock=self.clock)
        if self.sampling.sampling_weights:
            sample = _with_sampling_weights(sample)
        return Problem(
            plan=self,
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


def _select(
    formula: Formula, where: Expression | None, sampling: Sampling, opened: Opened, signs: Signs, keys: Sequence[str]
) -> Selection:
    """Return the rule that keeps the rows in which every column that the model uses is present."""
    rounding = opened.table.schema.rounding  # which lists the columns that hold numbers
    factors = []
    values = [formula.outcome]
    for variable in formula.variables:
        if variable.factor or (variable.column and variable.column not in rounding):
            factors.append(variable.name)
        else:
            values.append(variable.value)
    values += formula.effect_slopes

    numeric_times = [name for name in sampling.time_columns if name in rounding]
    coded_times = [name for name in sampling.time_columns if name not in rounding]
    required = distinct(factors, compared_of(values), formula.effect_columns, sampling.key_columns, coded_times)
    return Selection(
        numbers=distinct(numbers_of(values), sampling.number_columns, numeric_times),
        coded=distinct(required, keys),
        signs=signs,
        rounding=rounding,
        where=where,
        weights=sampling.weights or sampling.sampling_weights,
        freq_weights=sampling.freq_weights,
        optional=frozenset(keys) - set(required),
        derived=opened.derived,
        causes=opened.causes,
    )


def _refuse_lost_squares(formula: Formula, schema: Schema) -> None:
    """Refuse a number that is crossed with itself, as in x:x, which a formula's algebra reduces to x."""
    for variable in formula.self_crossed:
        is_number = not variable.factor and (variable.column is None or variable.column in schema.rounding)
        if is_number:
            name = variable.name
            advice = f"Write {quoted(name + '^2')} for its square, or leave it out of one side."
            raise LeastwiseError(f"{quoted(name)} is crossed with itself, which gives no square. {advice}")


def _dot_notes(formula: Formula, left_out: Sequence[str]) -> list[Note]:
    """Return a note on the columns that the dot of y ~ . leaves out only because an option uses them."""
    in_formula = {
        *formula.removed,
        *formula.outcome.numbers,
        *formula.effect_columns,
        *(variable.name for variable in formula.variables),
    }
    columns = [quoted(name) for name in left_out if name not in in_formula and not inputs_behind(name)]
    if not columns:
        return []
    template = (
        "The dot in the formula leaves out {columns}, which an option uses. To make it a regressor, add it by name."
    )
    return [note("dot", template, columns=listed(columns))]


def _with_sampling_weights(sample: Sample) -> Sample:
    """Return the sample with its weights marked as sampling weights, and scaled to a mean of 1.

    Sampling weights have no unit. With a mean of 1, σ and the sums of squares are in the outcome's.
    """
    quickest = sample.in_slots or sample
    total = quickest.total(lambda block: block.total_weights_or_ones.sum())
    mean = total / sample.row_counts.n
    return sample.reweighted(partial(_scale_sampling_weights, mean))


def _scale_sampling_weights(mean: float, block: Block) -> Block:
    assert block.weights is not None
    weights = block.weights / mean
    return replace(block, weights=weights, sampling=weights)


def with_outcomes(problems: Sequence[Problem]) -> Sample:
    """Return one sample for problems with the same rows and design: the design's columns, and then every outcome."""
    first = problems[0]
    numbers = distinct(*(problem.selection.numbers for problem in problems))
    signs = {key: sign for problem in problems for key, sign in problem.selection.signs.items()}
    selection = replace(first.selection, numbers=numbers, signs=signs)
    outcomes = [problem.columns[-1] for problem in problems]

    sample = first.sample
    builder = Builder(first.design, (*first.design.columns, *outcomes), selection, sample.table.schema)
    width = sample.width + len(outcomes) - 1
    return Sample(sample.table, sample.executor, builder, width, sample.change, clock=sample.clock)


def prepare(
    text: str,
    data: Any,
    sampling: Sampling,
    reading: Reading,
    threads: int | None = None,
    study: Study | None = None,
    keys: Sequence[str] = (),
    complete: Collection[str] = (),
) -> Problem:
    """Return the problem that a formula's text sets on some data.

    `keys` are further columns to keep, as levels. A row is dropped if it lacks one of those that are to be `complete`.
    """
    formula = parse_formula(text, study=study)
    opened = open_formulas([formula], data, sampling, reading, threads, keys)
    plan = Plan.of(formula, opened, sampling, keys)
    plan = replace(plan, selection=replace(plan.selection, optional=plan.selection.optional.difference(complete)))
    return plan.build_problem(opened.table, opened.executor)
