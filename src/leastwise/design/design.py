"""The design: which columns a formula makes once its levels are known, for fitting and predicting alike."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from leastwise.arrays import Integers
from leastwise.design.calendar.periods import Calendar
from leastwise.design.expressions.comparisons import Scales
from leastwise.design.expressions.evaluate import Constants, Evaluator
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.formula.terms import MAX_COLUMNS, Formula, Term, Variable, too_many_levels, too_wide

INTERCEPT = "Intercept"


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    """A product of numbers and of dummies for levels. The intercept is the empty product."""

    name: str
    term: Term | None
    numbers: tuple[Variable, ...] = ()
    dummies: tuple[tuple[str, int], ...] = ()  # a data column, and a position among its levels

    @property
    def role(self) -> str:
        return self.term.role if self.term else "exogenous"


@dataclass(frozen=True, eq=False)
class Design:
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
        # Each stage of an instrumented fit is a regression of its own, and is coded without the other's terms.
        terms = self.formula.terms
        exogenous, instruments = ([term for term in terms if term.role == role] for role in ("exogenous", "instrument"))
        coded = self._codings([*exogenous, *instruments]) if instruments else {}
        coded |= self._codings([term for term in terms if term.role != "instrument"])
        codings = [coded[term] for term in terms]
        width = self.formula.intercept + sum(math.prod(map(len, coding.values())) for coding in codings)
        if width > MAX_COLUMNS:
            widest = max(self.levels, key=lambda name: len(self.levels[name]), default=None)
            if widest is None:
                raise too_wide("the formula has too many terms.")
            raise too_many_levels(widest, len(self.levels[widest]))
        columns = [Column(INTERCEPT, None)] if self.formula.intercept else []
        for term, coding in zip(self.formula.terms, codings, strict=True):
            # As in R, the first factor varies fastest.
            for positions in product(*reversed(coding.values())):
                columns.append(self._column(term, dict(zip(reversed(coding), positions, strict=True))))
        if len({column.name for column in columns}) < len(columns):
            name = Counter(column.name for column in columns).most_common(1)[0][0]
            raise LeastwiseError(f"Two terms would both be named {quoted(name)}. Drop one, or rename the column.")
        object.__setattr__(self, "columns", tuple(columns))
        object.__setattr__(self, "regressors", tuple(column for column in columns if column.role != "instrument"))

    def is_factor(self, variable: Variable) -> bool:
        return variable.factor or variable.column in self.text

    def base(self, variable: Variable) -> int:
        levels = self.levels[variable.name]
        if variable.base is None:
            return 0
        if variable.base not in levels:
            missing = f"{quoted(variable.name)} has no level {quoted(variable.base)} in the sample."
            raise LeastwiseError(f"{missing} {suggestion(variable.base, levels)}")
        return levels.index(variable.base)

    def _codings(self, terms: Sequence[Term]) -> dict[Term, dict[Variable, list[int]]]:
        """For each term, the levels of each of its factors that get a dummy.

        R's rule (Chambers and Hastie 1992, section 2.4.1): a factor loses its base level if the rest of the term lies
        within an earlier term. With no intercept, the first factor keeps every level.
        """
        codings = {}
        earlier: dict[Variable, list[frozenset[Variable]]] = {}
        has_constant = self.formula.intercept or bool(self.formula.absorbed)
        for term in terms:
            members = frozenset(term.variables)
            coding = {}
            for variable in filter(self.is_factor, term.variables):
                others = members - {variable}
                covered = not others or any(others <= seen for seen in earlier.get(next(iter(others)), ()))
                positions = list(range(len(self.levels[variable.name])))
                base = self.base(variable)
                # A lone level keeps its dummy, so that it is reported as collinear and does not vanish.
                if covered and has_constant and len(positions) > 1:
                    del positions[base]
                has_constant = True
                coding[variable] = positions
            codings[term] = coding
            for variable in members:
                earlier.setdefault(variable, []).append(members)
        return codings

    def _column(self, term: Term, positions: dict[Variable, int]) -> Column:
        names = (f"{v.stem}[{self.levels[v.name][positions[v]]}]" if v in positions else v.name for v in term.variables)
        numbers = tuple(variable for variable in term.variables if variable not in positions)
        return Column(":".join(names), term, numbers, tuple((v.name, position) for v, position in positions.items()))

    @property
    def spans_constant_by_dummies(self) -> bool:
        """Whether one factor alone has a dummy for every level."""
        alone = Counter(c.term for c in self.regressors if len(c.dummies) == 1 and not c.numbers)
        return any(term and count == len(self.levels[term.name]) for term, count in alone.items())


def column_values(columns: Sequence[Column], evaluate: Evaluator, levels: Mapping[str, Integers]) -> list[Any]:
    """Each column in the evaluator's arithmetic. The intercept comes back as a single 1."""
    variables: dict[Variable, Any] = {}
    values = []
    for column in columns:
        value = None
        for variable in column.numbers:
            if variable not in variables:
                variables[variable] = evaluate(variable.value.node)
            value = variables[variable] if value is None else value * variables[variable]
        for name, position in column.dummies:
            dummy = evaluate.exact(levels[name] == position)
            value = dummy if value is None else value * dummy
        values.append(evaluate.exact(1.0) if value is None else value)
    return values
