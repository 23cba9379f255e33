"""The design: which columns a formula makes once its levels are known, for fitting and predicting alike."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from leastwise.arrays import Integers
from leastwise.design.calendar.periods import Calendar
from leastwise.design.expressions.comparisons import Scales
from leastwise.design.expressions.evaluate import Constants, Evaluator
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.formula.expressions import Expression
from leastwise.formula.terms import MAX_COLUMNS, Formula, Term, Variable, too_many_levels, too_wide

INTERCEPT = "Intercept"

# For each factor in a term, the positions among its levels of those that get a dummy.
_Coding = dict[Variable, list[int]]


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    """One column of the design matrix: a product of numbers and of dummies. The intercept is the empty product."""

    name: str
    term: Term | None  # None for the intercept and the outcome
    numbers: tuple[Variable, ...] = ()
    dummies: tuple[tuple[str, int], ...] = ()  # each a data column, and a position among its levels

    @property
    def role(self) -> str:
        """The role of its term: "exogenous", "endogenous" or "instrument"."""
        return self.term.role if self.term else "exogenous"

    @property
    def inputs(self) -> list[str]:
        """The names of the data's number columns that it is made from."""
        return [name for variable in self.numbers for name in variable.value.numbers]

    def split(self, names: Collection[str]) -> tuple["Column", "Column"]:
        """Return the part that the variables of these names make, and the rest. The column is their product."""

        def part(is_named: bool) -> Column:
            numbers = tuple(variable for variable in self.numbers if (variable.name in names) == is_named)
            dummies = tuple(dummy for dummy in self.dummies if (dummy[0] in names) == is_named)
            return replace(self, numbers=numbers, dummies=dummies)

        return part(is_named=True), part(is_named=False)


def outcome_column(outcome: Expression) -> Column:
    """Return the outcome as a column, so that it is built like the regressors."""
    return Column(outcome.name, None, (Variable(outcome.name, outcome),))


def is_rounded_by_arithmetic(column: Column) -> bool:
    """Say whether float64 rounds the column in a way that double-double would not."""
    return len(column.numbers) > 1 or any(_is_arithmetic(variable.value) for variable in column.numbers)


def _is_arithmetic(value: Expression) -> bool:
    """Say whether an expression's last step that rounds is a sum, a product, a power or scale()."""
    node = value.node
    while node.kind == "prefix" or (node.kind == "call" and node.word in ("I", "abs")):
        node = node.operands[0]
    if node.kind == "chain":
        return node.operators[0] in "+-*/^"
    return node.kind == "call" and node.word == "scale"


@dataclass(frozen=True, eq=False)
class Design:
    """A formula with all that was learnt from the sample, and the columns that follow from the two."""

    formula: Formula
    levels: Mapping[str, Sequence[str]]  # for each data column that is a factor, the levels in the sample
    text: frozenset[str]  # the columns that are factors even without C()
    constants: Constants
    scales: Scales
    calendar: Calendar | None = None  # that the times follow
    utc_levels: bool = False  # whether zoned times among the levels are named in UTC, as formats 1 and 2 saved them
    columns: tuple[Column, ...] = field(init=False)  # regressors and instruments, in the formula's order
    regressors: tuple[Column, ...] = field(init=False)

    def __post_init__(self) -> None:
        codings = self._code_terms()
        self._refuse_too_wide(codings)
        columns = [Column(INTERCEPT, None)] if self.formula.intercept else []
        for term, coding in zip(self.formula.terms, codings, strict=True):
            # As in R, the first factor varies fastest.
            for positions in product(*reversed(coding.values())):
                cell = dict(zip(reversed(coding), positions, strict=True))
                columns.append(self._column(term, cell))
        _refuse_repeated_names(columns)
        regressors = [column for column in columns if column.role != "instrument"]
        object.__setattr__(self, "columns", tuple(columns))
        object.__setattr__(self, "regressors", tuple(regressors))

    def is_factor(self, variable: Variable) -> bool:
        """Say whether a variable enters by dummies for its levels."""
        return variable.factor or variable.column in self.text

    def base(self, variable: Variable) -> int:
        """Return the position of a factor's base level, which is the first unless the formula names another."""
        levels = self.levels[variable.name]
        if variable.base is None:
            return 0
        if variable.base not in levels:
            missing = f"{quoted(variable.name)} has no level {quoted(variable.base)} in the sample."
            raise LeastwiseError(f"{missing} {suggestion(variable.base, levels)}")
        return levels.index(variable.base)

    @property
    def spans_constant_by_dummies(self) -> bool:
        """Whether one factor alone has a dummy for every level."""
        main_effects = (column.term for column in self.regressors if len(column.dummies) == 1 and not column.numbers)
        dummy_counts = Counter(main_effects)
        return any(term and count == len(self.levels[term.name]) for term, count in dummy_counts.items())

    def _code_terms(self) -> list[_Coding]:
        """Return the coding of each of the formula's terms.

        Each stage of an instrumented fit is a regression of its own, and is coded without the other's terms.
        """
        terms = self.formula.terms
        codings: dict[Term, _Coding] = {}
        instruments = [term for term in terms if term.role == "instrument"]
        if instruments:
            exogenous = [term for term in terms if term.role == "exogenous"]
            codings |= self._code_regression([*exogenous, *instruments])
        codings |= self._code_regression([term for term in terms if term.role != "instrument"])
        return [codings[term] for term in terms]

    def _code_regression(self, terms: Sequence[Term]) -> dict[Term, _Coding]:
        """Return the coding of each term of one regression.

        R's rule (Chambers and Hastie 1992, section 2.4.1): a factor loses its base level if the rest of the term lies
        within an earlier term. With no intercept, the first factor keeps every level.
        """
        codings = {}
        earlier_terms: dict[Variable, list[frozenset[Variable]]] = {}  # that hold each variable
        has_constant = self.formula.intercept or bool(self.formula.absorbed)
        for term in terms:
            members = frozenset(term.variables)
            coding = {}
            for variable in filter(self.is_factor, term.variables):
                is_spanned = _lies_within(members - {variable}, earlier_terms)
                positions = list(range(len(self.levels[variable.name])))
                base = self.base(variable)
                # A lone level keeps its dummy, so that it is reported as collinear and does not vanish.
                if is_spanned and has_constant and len(positions) > 1:
                    del positions[base]
                has_constant = True
                coding[variable] = positions
            codings[term] = coding
            for variable in members:
                earlier_terms.setdefault(variable, []).append(members)
        return codings

    def _refuse_too_wide(self, codings: Sequence[_Coding]) -> None:
        """Refuse too many columns before any is made, and name the factor with most levels as the cause."""
        width = 1 if self.formula.intercept else 0
        for coding in codings:
            width += math.prod(map(len, coding.values()))
        if width <= MAX_COLUMNS:
            return
        if not self.levels:
            raise too_wide("the formula has too many terms.")
        widest = max(self.levels, key=lambda name: len(self.levels[name]))
        raise too_many_levels(widest, len(self.levels[widest]))

    def _column(self, term: Term, cell: Mapping[Variable, int]) -> Column:
        """Return a term's column for one level of each of its factors."""
        names = []
        numbers = []
        for variable in term.variables:
            if variable in cell:
                level = self.levels[variable.name][cell[variable]]
                names.append(variable.dummy_name(level))
            else:
                names.append(variable.name)
                numbers.append(variable)
        dummies = tuple((variable.name, position) for variable, position in cell.items())
        return Column(":".join(names), term, tuple(numbers), dummies)


def _lies_within(variables: frozenset[Variable], terms: Mapping[Variable, list[frozenset[Variable]]]) -> bool:
    """Say whether one term holds all these variables. The terms are listed under each variable that they hold."""
    if not variables:
        return True
    any_variable = next(iter(variables))
    return any(variables <= term for term in terms.get(any_variable, ()))


def _refuse_repeated_names(columns: Sequence[Column]) -> None:
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise LeastwiseError(f"Two terms would both be named {quoted(name)}. Drop one, or rename the column.")


def column_values(columns: Sequence[Column], evaluate: Evaluator, levels: Mapping[str, Integers]) -> list[Any]:
    """Return each column's n values in the evaluator's arithmetic. The intercept comes back as a single 1.

    `levels` has, for each factor, the position of each row's level.
    """
    evaluated: dict[Variable, Any] = {}
    values = []
    for column in columns:
        value = None
        for variable in column.numbers:
            if variable not in evaluated:
                evaluated[variable] = evaluate(variable.value.node)
            value = evaluated[variable] if value is None else value * evaluated[variable]
        for name, position in column.dummies:
            dummy = evaluate.exact(levels[name] == position)
            value = dummy if value is None else value * dummy
        values.append(evaluate.exact(1.0) if value is None else value)
    return values
