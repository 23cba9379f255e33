"""What each coefficient compares, read off the design. It needs no rows, so it serves saved models too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

import numpy as np

from leastwise.design.design import Column
from leastwise.design.expressions.computed import inputs_behind
from leastwise.errors import listed
from leastwise.execution.threads import serial_blas
from leastwise.formula.study import EVENT
from leastwise.formula.terms import Term, Variable
from leastwise.inference.margins.curves import fitted_curve
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.margins.user_values import date_text
from leastwise.model.model import Model
from leastwise.model.predictive import LOGARITHMS, logarithm_of
from leastwise.model.results import Contrast
from leastwise.output.numbers import number
from leastwise.output.words.records import PERCENTAGES, EffectSize, Meaning, Statement, TermReading, Unit
from leastwise.output.words.variables import (
    VariableWords,
    argument_text,
    bare,
    function_of,
    is_condition,
    written_text,
)

_MOST_READINGS = 25
_MOST_LEVELS = 8  # of a factor, past which its dummies share one paragraph
_MOST_CONDITIONS = 5  # that are spelled out for an intercept
_UNIT_OF_LINK: dict[str, Unit] = {"log": "percent", "logit": "odds", "probit": "index"}
_NO_ESTIMATE = "The terms overlap in part, so these data give no estimate here."


class _TermReader:
    """The readings of one model's terms. `readings` yields them, and each kind of term has a method."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.design = model.estimates.design
        self.rows = model.summary.coefficients
        self.terms = [term for term in self.design.formula.terms if term.role != "instrument"]
        self.words = VariableWords(model)
        self.vocabulary = self.words.vocabulary
        self.notes: list[str] = []  # that come up while reading
        self.link = model.estimates.link
        # The function of which the outcome is a call, if that is a logarithm and the model is of the outcome itself.
        self.logarithm = logarithm_of(self.design) if self.link.is_identity else None
        self.unit = self._outcome_unit()
        # The natural logarithm of the base, if differences are percentages, and else 0.
        self.log_base = LOGARITHMS[self.logarithm or "log"] if self.unit in PERCENTAGES else 0.0

    def _outcome_unit(self) -> Unit:
        """Return the unit in which differences of the outcome are stated."""
        if not self.link.is_identity:
            return _UNIT_OF_LINK[self.link.name]
        if self.logarithm:
            return "percent"
        is_binary = self.words.moments.binary_outcome or is_condition(self.design.formula.outcome.node)
        return "points" if is_binary else "level"

    def _in_unit(self, difference: float) -> float:
        """Return a difference in the outcome as it is told."""
        with np.errstate(over="ignore"):
            if self.unit in PERCENTAGES:
                return float(100 * np.expm1(self.log_base * difference))
            return float(100 * difference if self.unit == "points" else difference)

    def difference(self, row: Contrast, step: float = 1.0) -> Contrast:
        """Return a coefficient and its interval as the difference in the outcome that goes with a step."""

        def set_end(value: float) -> float:
            return value if np.isinf(value) else self._in_unit(step * value)  # An open end stays open in percent.

        pieces = row.conf_set
        if pieces:
            pieces = tuple((set_end(low), set_end(high)) for low, high in pieces)
        return replace(
            row,
            estimate=self._in_unit(step * row.estimate),
            conf_low=self._in_unit(step * row.conf_low),
            conf_high=self._in_unit(step * row.conf_high),
            conf_set=pieces,
        )

    def _size(self, row: Contrast, is_dummy: bool) -> EffectSize | None:
        """Return the effect of a dummy, or of one standard deviation of a regressor, where that is known."""
        moments = self.words.moments
        if not self.link.is_identity:  # The moments are under the last step's weights.
            return None
        sd = np.nan if is_dummy else moments.sds.get(row.name, np.nan)
        change = row.estimate if is_dummy else row.estimate * sd
        if np.isfinite(change) and moments.outcome_sd > 0:
            return EffectSize(sd, self._in_unit(change), change / moments.outcome_sd)
        return None

    def _heading(self, column: Column) -> str:
        row = self.rows[column.name]
        error = "no standard error" if np.isnan(row.std_error) else f"standard error {number(row.std_error, 3)}"
        return f"{column.name}: {number(row.estimate, 3, row.std_error)} ({error})"

    def _all_at_zero(self, variables: Sequence[Variable]) -> list[str]:
        """Return the conditions under which these variables are all 0."""
        # That x^2 is 0 goes without saying where x is.
        columns = {variable.name for variable in variables if variable.column}
        free = [
            variable
            for variable in variables
            if bare(variable.value.node).operators != ("^",) or columns.isdisjoint(variable.inputs)
        ]
        # Terms that share a column, such as x and log(x), may never be 0 together.
        inputs = [name for variable in free for name in variable.inputs]
        if len(free) > _MOST_CONDITIONS or len(set(inputs)) < len(inputs):
            return ["every other term is 0"]
        return [self.words.at_zero(variable) for variable in free]

    def _read_fitted_value(self, column: Column, conditions: Sequence[str], others: Sequence[Variable]) -> TermReading:
        """Read the intercept, or a dummy that stands in for it, as the fit where the `others` are 0."""
        row = self.rows[column.name]
        if np.isnan(row.estimate):
            return TermReading(column.name, remark=_NO_ESTIMATE, is_fitted_value=True)
        estimated: set[Variable] = set()
        for regressor in self.design.regressors:
            if regressor.term and regressor.name in self.rows:
                estimated.update(regressor.term.variables)
        others = [variable for variable in others if variable in estimated]  # A dropped one is not free to be 0.
        far = self.words.far_from_zero(others)
        remark = f"That is outside the range of {far}, so it only sets the height of the fit, and describes no row."
        return TermReading(
            self._heading(column),
            row,
            conditions=[*conditions, *self._all_at_zero(others)],
            remark=remark if far else "",
            is_fitted_value=True,
        )

    def _group_means_remark(self, row: Contrast) -> str:
        """Return the two means whose difference the coefficient is, after a regression on one dummy."""
        groups = self.model.estimates.groups
        means = " and ".join(number(group.mean, beside=row.std_error * 10) for group in reversed(groups))
        return f"The coefficient is the difference in means between the two groups, {means}." if means else ""

    def _read_single(self, column: Column, variable: Variable, conditions: Sequence[str]) -> TermReading:
        """Read the coefficient of one variable: a dummy, a logarithm, or any other number."""
        row = self.rows[column.name]
        groups = self.words.groups(variable, column)
        size = None if conditions else self._size(row, is_dummy=groups is not None)
        reading = TermReading(self._heading(column), row, conditions=conditions, size=size)
        if groups:
            statement = Statement(groups.chosen, self.difference(row), against=groups.base)
            return replace(reading, comparisons=[statement], remark=self._group_means_remark(row))

        node = variable.value.node
        function = function_of(node)
        if function in LOGARITHMS:
            one_percent = np.log(1.01) / LOGARITHMS[function]
            name = self.vocabulary.name(argument_text(node))
            statement = Statement(f"1% more of {name}", self.difference(row, one_percent))
            is_elasticity = self.unit == "percent" and "log1p" not in (function, self.logarithm)
            elasticity = row.estimate * self.log_base / LOGARITHMS[function] if is_elasticity else None
            return replace(reading, comparisons=[statement], elasticity=elasticity)

        if function in ("center", "scale"):
            name = argument_text(variable.value.written or node)
        else:
            name = written_text(variable.value)
        amount, step = ("one standard deviation", 1.0) if function == "scale" else self.words.step(variable, name)
        statement = Statement(f"{amount} more of {self.vocabulary.name(name)}", self.difference(row, step))
        return replace(reading, comparisons=[statement])

    def _read_curve(self, name: str, variables: Sequence[Variable]) -> TermReading:
        """Read the terms that are made of the column `name`. They move together, so across thirds of its range."""
        curve = fitted_curve(self.model, name, variables)
        low, high = self.words.ranges[name]
        self.notes += curve.notes

        def show(value: float, form: str = ".12g") -> str:
            return date_text(value, high - low) if name in self.words.dates else format(value, form)

        statements = [
            Statement(f"going from {name} = {show(step.start)} to {show(step.end)}", self.difference(step.change))
            for step in curve.steps
        ]
        turn_form = f".{max(curve.decimals + 1, 0)}f"
        turns = [f"The fitted curve is {word} near {name} = {show(at, turn_form)}." for word, at in curve.turns.items()]
        heading = f"{listed(curve.terms)}, which move together"
        return TermReading(heading, comparisons=statements, test=curve.test, remark=" ".join(turns))

    def _read_interaction(self, column: Column, term: Term, conditions: Sequence[str]) -> TermReading | None:
        """Read a product of two variables as a change in the first one's coefficient, if that is in the model."""
        is_factor = self.design.is_factor
        first, second = sorted(term.variables, key=is_factor)  # A number comes before a factor.
        main_effects = {other.variables[0] for other in self.terms if len(other.variables) == 1}
        groups = self.words.groups(second, column)
        if first not in main_effects:
            if groups and is_factor(second) and not is_factor(first):  # Each level has a slope of its own.
                return self._read_single(column, first, [groups.chosen, *conditions])
            return None
        if is_factor(first) and second not in main_effects:
            return None

        name = f"{first.stem}[{self.words.level_of(first, column)}]" if is_factor(first) else first.name
        if groups:
            step = f"where {groups.chosen} than where {groups.base}"
        else:
            unit = "day" if second.column in self.words.dates else self.vocabulary.unit(second.name)
            step = f"for each {unit} more of {self.vocabulary.name(second.name)}"
        row = self.rows[column.name]
        return TermReading(self._heading(column), row, [Statement(step, row, term=name)], conditions)

    def _read_many_levels(self, term: Term, columns: Sequence[Column]) -> TermReading:
        """Return one reading for a term that has too many levels to read one by one."""
        estimates = [self.rows[column.name].estimate for column in columns]
        if np.isnan(estimates).any():
            remark = _NO_ESTIMATE
        else:
            remark = f"Their coefficients run from {number(min(estimates), 3)} to {number(max(estimates), 3)}."
        return TermReading(f"{term.name}: {len(columns):,} terms, for its levels", remark=remark)

    def _column_count(self, term: Term) -> int:
        """Return the number of a term's columns, with any that were dropped as collinear."""
        separated = self.model.estimates.separated
        return sum(column.term is term and column.name not in separated for column in self.design.regressors)

    def _is_in_offset(self, term: Term) -> bool:
        """Return whether an offset or exposure moves with the term, so that its coefficient is only a part."""
        texts = self.model.estimates.sampling.offset_columns
        in_offsets = {name for text in texts for name in (text, *inputs_behind(text))}
        return any(in_offsets.intersection(variable.inputs) for variable in term.variables)

    def _intercept_group(self, column: Column, term: Term) -> str:
        """Return the variable's value in this column's group, if dummies stand in for the intercept."""
        if len(term.variables) > 1:
            return ""
        (variable,) = term.variables
        if self.design.is_factor(variable):
            has_every_level = self._column_count(term) == len(self.design.levels[variable.name])
            return self.words.level_of(variable, column) if has_every_level else ""
        # The user may have made the dummies, as columns of 0 and 1 that add up to a constant.
        formula = self.design.formula
        columns_span_constant = self.model.summary.centred and not (formula.intercept or formula.absorbed)
        has_factor = any(map(self.design.is_factor, self.words.variables))
        is_dummy = self.words.ranges.get(variable.name) in ((0, 1), (1, 1))
        return "1" if columns_span_constant and not has_factor and is_dummy else ""

    def _partners(self, term: Term) -> list[Variable]:
        """Return the other variables of the interactions that hold this term. It is read where those are 0."""
        variables = set(term.variables)
        wider = [other for other in self.terms if variables < set(other.variables)]
        partners = (variable for other in wider for variable in other.variables if variable not in variables)
        return list(dict.fromkeys(partners))

    def _read_column(self, column: Column, term: Term, can_move_alone: bool) -> TermReading:
        """Read one of a term's coefficients, or say why it cannot be read."""
        first = term.variables[0]
        partners = self._partners(term)
        conditions = list(dict.fromkeys(map(self.words.at_zero, partners)))
        intercept_group = self._intercept_group(column, term)
        reading = None
        if np.isnan(self.rows[column.name].estimate):
            reading = TermReading(column.name, remark=_NO_ESTIMATE)
        elif intercept_group:
            others = [variable for variable in self.words.variables if variable is not first]
            return self._read_fitted_value(column, [f"{first.name} is {intercept_group}"], others)
        elif can_move_alone and len(term.variables) == 1:
            reading = self._read_single(column, first, conditions)
        elif can_move_alone and len(term.variables) == 2:
            reading = self._read_interaction(column, term, conditions)

        if reading is None:
            inputs = {name for variable in term.variables for name in variable.inputs}
            along = listed(sorted(inputs), last="or")
            remark = f"This term moves with others, and cannot be read alone. Plot the fit along {along}."
            return TermReading(self._heading(column), remark=remark)
        far = self.words.far_from_zero(partners)
        if far:
            return replace(reading, remark=f"That is outside the range of {far}; center() would move it inside.")
        return reading

    def _is_curve(self, family: Sequence[Variable]) -> bool:
        """Return whether variables that move together are all estimated, made of one column, and in no interaction."""
        in_interactions = {variable for term in self.terms if len(term.variables) > 1 for variable in term.variables}
        return in_interactions.isdisjoint(family) and all(
            self.words.is_simple(variable) and variable.name in self.rows for variable in family
        )

    def _read_term(self, term: Term, columns: Sequence[Column]) -> Iterator[TermReading]:
        """Yield the readings of a term, given its columns that were not dropped."""
        tied = [
            other
            for other in self.words.variables
            if other not in term.variables and any(self.words.move_together(other, mine) for mine in term.variables)
        ]
        family = [variable for variable in self.words.variables if variable in term.variables or variable in tied]
        is_in_offset = self._is_in_offset(term)
        if tied and self._is_curve(family) and not is_in_offset:
            first = term.variables[0]
            if first is family[0]:  # The first term reads for them all.
                yield self._read_curve(first.value.numbers[0], family)
        elif len(columns) > _MOST_LEVELS:
            yield self._read_many_levels(term, columns)
        else:
            is_complete = len(columns) == self._column_count(term)  # A dropped dummy shifts the others' base.
            for column in columns:
                yield self._read_column(column, term, can_move_alone=is_complete and not (tied or is_in_offset))

    def readings(self) -> Iterator[TermReading]:
        """Yield the readings in the order of the coefficients. An event study's own terms are read elsewhere."""
        kept = (column for column in self.design.regressors if column.name in self.rows)
        for term, group in groupby(kept, lambda column: column.term):
            columns = list(group)
            if term is None:
                yield self._read_fitted_value(columns[0], [], self.words.variables)
            elif not (self.model.study and term.name == EVENT):
                yield from self._read_term(term, columns)


def _with_products_expanded(model: Model) -> Model:
    """Return the model with the data's own product columns as interactions, but for products with a base level.

    The words set each level against the base, so they cannot read a product with the base itself.
    """
    design = model.estimates.design
    factors = filter(design.is_factor, design.formula.variables)
    bases = {(factor.name, design.base(factor)) for factor in factors}
    left_alone = [name for name, product in model.products.items() if (product.right, product.level) in bases]
    return expand_stored_products(model, *left_alone)


def meaning(model: Model) -> Meaning:
    """Return how to read a model's coefficients."""
    with serial_blas():
        model = _with_products_expanded(model)
        reader = _TermReader(model)
        readings = list(islice(reader.readings(), _MOST_READINGS + 1))
    outcome = model.estimates.design.formula.outcome
    summary = model.summary
    shown = summary.shown
    return Meaning(
        summary=summary,
        outcome=argument_text(outcome.node) if reader.logarithm else written_text(outcome),
        unit=reader.unit,
        vocabulary=reader.vocabulary,
        readings=readings[:_MOST_READINGS],
        has_more_terms=len(readings) > _MOST_READINGS,
        notes=[*summary.notes, *model.readings, *reader.notes],
        events=[reader.difference(shown[term]) for term in summary.own_terms if term in shown],
        average=reader.difference(summary.average) if summary.average else None,
    )
