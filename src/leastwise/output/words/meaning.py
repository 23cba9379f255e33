"""What each coefficient compares, read off the design. It needs no rows, so it serves saved models too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Literal, NamedTuple

import numpy as np

from leastwise.design.design import Column
from leastwise.errors import listed
from leastwise.execution.threads import serial_blas
from leastwise.formula.expressions import Expression
from leastwise.formula.terms import EVENT, Term, Variable
from leastwise.formula.tree import AND, COMPARISON, NOT, OR, Node, spell
from leastwise.inference.margins.fitted_values import date_text, inputs_of, regressor_variables
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.margins.sizes import fitted_curve, moments_of, reach
from leastwise.inference.margins.variation import standard_deviation
from leastwise.model.model import Model
from leastwise.model.predictive import LOGARITHMS, logarithm_of
from leastwise.model.results import Contrast, JointTest, Summary
from leastwise.output.numbers import number

Unit = Literal["level", "percent", "points"]
MOST_READINGS, MOST_LEVELS = 25, 8
_NO_ESTIMATE = "The terms overlap in part, so these data give no estimate here."
_DAYS = {"day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}


class Size(NamedTuple):
    """A yardstick for a coefficient."""

    regressor_sd: float  # NaN for a dummy
    change: float  # in the outcome, for that step or from one group to the other
    in_sds: float  # the same, in standard deviations of the outcome


class Comparison(NamedTuple):
    words: str  # such as "one unit more of x"
    row: Contrast  # the difference in the outcome, or its percentage
    term: str = ""  # for an interaction, the term whose coefficient differs instead
    against: str = ""  # for a dummy, the other group


@dataclass(frozen=True)
class Reading:
    """How to read one term, or a few that move together."""

    heading: str
    row: Contrast | None = None  # the coefficient
    comparisons: Sequence[Comparison] = ()
    conditions: Sequence[str] = ()  # such as "x is 0"
    size: Size | None = None
    test: JointTest | None = None
    remark: str = ""
    elasticity: float | None = None
    origin: bool = False  # whether the coefficient is a fitted value, and not a difference


@dataclass(frozen=True)
class Meaning:
    summary: Summary
    outcome: str  # inside the logarithm, if there is one
    unit: Unit
    readings: Sequence[Reading]
    unread: bool  # whether there are more terms than are worth a paragraph each
    notes: Sequence[str]
    events: Mapping[int, Contrast]  # of an event study, in the outcome's unit: the terms that are shown,
    average: Contrast | None  # and their average


def _bare(node: Node) -> Node:
    return _bare(node.operands[0]) if node.kind == "call" and node.word == "I" else node


def _is_condition(node: Node) -> bool:
    return _bare(node).precedence in (COMPARISON, AND, OR, NOT)


def _inside(node: Node) -> str:
    """The argument of a call, as it reads in a sentence."""
    return ("1 + " if node.word == "log1p" else "") + spell(_bare(node.operands[0]))


def _written(value: Expression) -> str:
    """An expression as the formula has it, where a difference is diff(x) and not x less its lag."""
    return spell(_bare(value.written or value.node))


def _spans_periods(variable: Variable) -> bool:
    """Whether it reads one column at several periods, as a difference or a growth rate does."""
    columns = [reading.column for reading in variable.value.readings]
    return len(set(columns)) < len(columns)


def _free_differences(variables: Sequence[Variable]) -> set[frozenset[str]]:
    """The inputs of the differences that can move while all the other variables stay.

    One that reads a period which no other does can make up for any change in the rest, so the rest are judged without
    it. That frees each of lag(diff(x), 0:3) in turn, and diff(x) beside lag(x).
    """
    differences = {frozenset(inputs_of(variable)) for variable in variables if _spans_periods(variable)}
    tied = {frozenset(inputs_of(variable)) for variable in variables}
    while freed := {inputs for inputs in differences & tied if inputs.difference(*(tied - {inputs}))}:
        tied -= freed
    return differences - tied


class _Reader:
    def __init__(self, model: Model) -> None:
        self.model, self.estimates, self.design = model, model.estimates, model.estimates.design
        self.rows, self.ranges = model.summary.coefficients, model.ranges
        self.rate = LOGARITHMS.get(logarithm_of(self.design) or "", 0.0)
        self.variables = regressor_variables(self.design)
        self.free_differences = _free_differences(self.variables)
        self.terms = [term for term in self.design.formula.terms if term.role != "instrument"]
        self.dates = model.live.sample.table.schema.dates if model.live else frozenset()
        self.notes: list[str] = []
        self.moments = moments_of(model)
        binary = self.moments.binary_outcome or _is_condition(self.design.formula.outcome.node)
        self.unit: Unit = "percent" if self.rate else "points" if binary else "level"

    def in_units(self, value: float) -> float:
        with np.errstate(over="ignore"):
            return float(
                100 * np.expm1(self.rate * value) if self.rate else value * (100 if self.unit == "points" else 1)
            )

    def compared(self, words: str, row: Contrast, step: float = 1.0) -> Comparison:
        estimate, low, high = (self.in_units(step * value) for value in (row.estimate, row.conf_low, row.conf_high))

        def end(value: float) -> float:
            return value if np.isinf(value) else self.in_units(step * value)  # An open end stays open in percent.

        pieces = row.conf_set and tuple((end(start), end(stop)) for start, stop in row.conf_set)
        return Comparison(words, replace(row, estimate=estimate, conf_low=low, conf_high=high, conf_set=pieces))

    def size(self, row: Contrast, dummy: bool) -> Size | None:
        sd = np.nan if dummy else self.moments.sds.get(row.name, np.nan)
        change, spread = row.estimate * (1.0 if dummy else sd), self.moments.outcome_sd
        return Size(sd, self.in_units(change), change / spread) if np.isfinite(change) and spread > 0 else None

    def sides(self, variable: Variable, column: Column | None = None) -> tuple[str, str] | None:
        """For a dummy: the words for the rows where it is 1, and for those that they are set against."""
        name, node = variable.name, variable.value.node
        if self.design.is_factor(variable):
            levels, base = self.design.levels[name], self.design.base(variable)
            own = levels[dict(column.dummies)[name] if column else base]
            return f"{variable.stem} is {own}", f"{variable.stem} is {levels[base]}"
        if _is_condition(node):
            return spell(_bare(node)), f"{spell(_bare(node))} is false"
        if self.ranges.get(name) == (0, 1) and name in self.moments.binary:
            return f"{name} is 1", f"{name} is 0"
        return None

    def at_zero(self, variable: Variable) -> str:
        node = variable.value.node
        if sides := self.sides(variable):
            return sides[1]
        if node.kind == "call" and node.word == "basis":
            return f"{_inside(node.operands[0])} is at its lowest"
        if node.kind == "call" and node.word in ("center", "scale"):
            return f"{_inside(node)} is at its mean"
        if node.kind == "call" and node.word in LOGARITHMS:
            return f"{spell(_bare(node.operands[0]))} is {int(node.word != 'log1p')}"
        return f"{_written(variable.value)} is {'1970-01-01' if variable.column in self.dates else 0}"

    def step(self, variable: Variable, name: str) -> tuple[str, float]:
        """In words and as a number: one unit, or less if the rows span less than a unit."""
        span = self.span(variable)
        if name in self.dates:
            unit = next((unit for unit, days in _DAYS.items() if days <= span), "second")
            return f"one {unit}", _DAYS[unit]
        size = float(10 ** np.floor(np.log10(span))) if 0 < span < 1 else 1.0
        return "one unit" if size == 1 else f"{size:g} units", size

    def span(self, variable: Variable) -> float:
        """How far a variable ranges. For one that is made of several columns, four standard deviations stand in."""
        if self.is_simple(variable):
            return reach(self.model, variable)[1]
        if all(self.ranges.get(name) == (0, 1) for name in variable.value.numbers):  # It may be a rare switch.
            return 1.0
        return 4 * standard_deviation(self.model, variable.name)

    def moves_with(self, variable: Variable, other: Variable) -> bool:
        """Whether the columns that two variables share keep one from moving while the other stays."""
        first, second = (frozenset(inputs_of(v)) for v in (variable, other))
        if first != second and self.free_differences & {first, second}:
            return False
        return not first.isdisjoint(second)

    def is_simple(self, variable: Variable) -> bool:
        return not self.design.is_factor(variable) and len(inputs_of(variable)) == 1 and not variable.value.compared

    def far_from_zero(self, variables: Sequence[Variable]) -> str:
        """The columns whose range keeps these variables away from 0."""
        far = []
        for variable in filter(self.is_simple, variables):
            nearest, span = reach(self.model, variable)
            if not _is_condition(variable.value.node) and nearest > 0.01 * span:
                far.append(variable.value.numbers[0])
        return listed(dict.fromkeys(far))

    def origin(self, column: Column, conditions: Sequence[str], variables: Sequence[Variable]) -> Reading:
        if np.isnan(self.rows[column.name].estimate):
            return Reading(column.name, remark=_NO_ESTIMATE, origin=True)
        used = {v for c in self.design.regressors if c.term and c.name in self.rows for v in c.term.variables}
        variables = [variable for variable in variables if variable in used]  # A dropped one is not free to be 0.
        far = self.far_from_zero(variables)
        remark = f"That is outside the range of {far}, so it only anchors the fit." if far else ""
        plain = {variable.name for variable in variables if variable.column}
        implied = [v for v in variables if _bare(v.value.node).operators == ("^",) and plain & {*inputs_of(v)}]
        free = [variable for variable in variables if variable not in implied]
        inputs = [name for variable in free for name in inputs_of(variable)]
        # Terms that share a column, such as x and log(x), may never be 0 together.
        short = len(free) < 6 and len(inputs) == len(set(inputs))
        words = [*conditions, *(map(self.at_zero, free) if short else ["every other term is 0"])]
        return Reading(self.heading(column), self.rows[column.name], (), words, remark=remark, origin=True)

    def heading(self, column: Column) -> str:
        row = self.rows[column.name]
        error = "no standard error" if np.isnan(row.std_error) else f"standard error {number(row.std_error, 3)}"
        return f"{column.name}: {number(row.estimate, 3, row.std_error)} ({error})"

    def alone(self, column: Column, variable: Variable, conditions: Sequence[str]) -> Reading:
        row, node = self.rows[column.name], variable.value.node
        sides, word = self.sides(variable, column), node.word if node.kind == "call" else ""
        size = None if conditions else self.size(row, dummy=sides is not None)
        reading = Reading(self.heading(column), row, conditions=conditions, size=size)
        if sides:
            comparison = self.compared(sides[0], row)._replace(against=sides[1])
            means = " and ".join(number(group.mean, beside=row.std_error * 10) for group in self.estimates.groups[::-1])
            remark = f"The coefficient is the difference in means between the two groups, {means}." if means else ""
            return replace(reading, comparisons=[comparison], remark=remark)
        if word in LOGARITHMS:
            comparison = self.compared(f"1% more of {_inside(node)}", row, np.log(1.01) / LOGARITHMS[word])
            elastic = self.rate and "log1p" not in (word, logarithm_of(self.design))
            elasticity = row.estimate * self.rate / LOGARITHMS[word] if elastic else None
            return replace(reading, comparisons=[comparison], elasticity=elasticity)
        name = _inside(variable.value.written or node) if word in ("center", "scale") else _written(variable.value)
        amount, step = ("one standard deviation", 1.0) if word == "scale" else self.step(variable, name)
        return replace(reading, comparisons=[self.compared(f"{amount} more of {name}", row, step)])

    def curve(self, name: str, variables: Sequence[Variable]) -> Reading:
        """Terms in one column move together, so they are read across thirds of its range."""
        found, (low, high) = fitted_curve(self.model, name, variables), self.ranges[name]
        self.notes += found.notes

        def shown(value: float, form: str = ".12g") -> str:
            return date_text(value, high - low) if name in self.dates else format(value, form)

        comparisons = [self.compared(f"going from {name} = {shown(a)} to {shown(b)}", row) for a, b, row in found.steps]
        remark = " ".join(
            f"The fitted curve is {word} near {name} = {shown(place, f'.{max(found.decimals + 1, 0)}f')}."
            for word, place in found.turns.items()
        )
        heading = f"{listed(found.terms)}, which move together"
        return Reading(heading, comparisons=comparisons, test=found.test, remark=remark)

    def crossed(self, column: Column, term: Term, conditions: Sequence[str]) -> Reading | None:
        """An interaction of two variables."""
        first, second = sorted(term.variables, key=self.design.is_factor)
        mains = {other.variables[0] for other in self.terms if len(other.variables) == 1}
        sides, row = self.sides(second, column), self.rows[column.name]
        if first not in mains and self.design.is_factor(second) and not self.design.is_factor(first) and sides:
            return self.alone(column, first, [sides[0], *conditions])  # Each level has a slope of its own.
        if first not in mains or (self.design.is_factor(first) and second not in mains):
            return None
        name = first.name
        if self.design.is_factor(first):
            name = f"{first.stem}[{self.design.levels[name][dict(column.dummies)[name]]}]"
        unit = "day" if second.column in self.dates else "unit"
        step = f"where {sides[0]} than where {sides[1]}" if sides else f"for each {unit} more of {second.name}"
        return Reading(self.heading(column), row, [Comparison(step, row, name)], conditions)

    def own_mean(self, column: Column, variable: Variable, width: int) -> str:
        """Where dummies stand in for the intercept: the value of the variable in this column's group."""
        if self.design.is_factor(variable):
            levels = self.design.levels[variable.name]
            return levels[column.dummies[0][1]] if width == len(levels) else ""
        spanned = self.model.summary.centred and not (self.design.formula.intercept or self.design.formula.absorbed)
        by_hand = spanned and not any(map(self.design.is_factor, self.variables))
        return "1" if by_hand and self.ranges.get(variable.name) in ((0, 1), (1, 1)) else ""

    def of_term(self, term: Term, columns: Sequence[Column]) -> Iterator[Reading]:
        own, inputs = set(term.variables), {name for variable in term.variables for name in inputs_of(variable)}
        kin = [other for other in self.variables if other not in own and any(self.moves_with(v, other) for v in own)]
        wider = [other for other in self.terms if own < set(other.variables)]
        partners = dict.fromkeys(variable for other in wider for variable in other.variables if variable not in own)
        conditions, first = list(dict.fromkeys(map(self.at_zero, partners))), term.variables[0]
        family = [variable for variable in self.variables if variable in own or variable in kin]
        crossed = any(len(other.variables) > 1 and set(other.variables) & set(family) for other in self.terms)
        if kin and not crossed and all(self.is_simple(v) and v.name in self.rows for v in family):
            if first is family[0]:
                yield self.curve(first.value.numbers[0], family)
            return
        if len(columns) > MOST_LEVELS:
            values = [self.rows[column.name].estimate for column in columns]
            remark = _NO_ESTIMATE
            if not np.isnan(values).any():
                remark = f"Their coefficients run from {number(min(values), 3)} to {number(max(values), 3)}."
            yield Reading(f"{term.name}: {len(columns):,} terms, for its levels", remark=remark)
            return
        width = sum(column.term is term for column in self.design.regressors)
        for column in columns:
            reading = None
            if np.isnan(self.rows[column.name].estimate):
                reading = Reading(column.name, remark=_NO_ESTIMATE)
            elif len(own) == 1 and (level := self.own_mean(column, first, width)):
                others = [variable for variable in self.variables if variable is not first]
                reading = self.origin(column, [f"{first.name} is {level}"], others)
            elif not kin and len(own) <= 2 and len(columns) == width:  # A dropped dummy shifts the others' base.
                reading = (
                    self.alone(column, first, conditions) if len(own) == 1 else self.crossed(column, term, conditions)
                )
            if reading and not reading.origin and (far := self.far_from_zero([*partners])):
                reading = replace(reading, remark=f"That is outside the range of {far}; center() would move it inside.")
            along = listed(sorted(inputs), last="or")
            remark = f"This term moves with others, and cannot be read alone. Plot the fit along {along}."
            yield reading or Reading(self.heading(column), remark=remark)

    def readings(self) -> Iterator[Reading]:
        kept = (column for column in self.design.regressors if column.name in self.rows)
        for term, group in groupby(kept, lambda column: column.term):
            columns = list(group)
            if self.model.study and term and term.name == EVENT:
                continue
            yield from self.of_term(term, columns) if term else [self.origin(columns[0], [], self.variables)]


def meaning(model: Model) -> Meaning:
    with serial_blas():
        # The words set each level against the base, so they cannot read a product with the base itself.
        design = model.estimates.design
        bases = {(v.name, design.base(v)) for v in design.formula.variables if design.is_factor(v)}
        apart = (name for name, own in model.products.items() if (own.right, own.level) in bases)
        reader = _Reader(model := expand_stored_products(model, *apart))
        readings = list(islice(reader.readings(), MOST_READINGS + 1))
    outcome = model.estimates.design.formula.outcome
    summary, shown = model.summary, model.summary.shown
    return Meaning(
        summary=summary,
        outcome=_inside(outcome.node) if reader.rate else _written(outcome),
        unit=reader.unit,
        readings=readings[:MOST_READINGS],
        unread=len(readings) > MOST_READINGS,
        notes=[*summary.notes, *model.readings, *reader.notes],
        events={time: reader.compared("", row).row for time, row in summary.events.items() if row.name in shown},
        average=summary.average and reader.compared("", summary.average).row,
    )
