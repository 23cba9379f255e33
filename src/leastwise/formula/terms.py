"""The records of a parsed formula: its variables, the terms that are their products, and the whole."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.absorbed import Effect
from leastwise.formula.curves import Bands
from leastwise.formula.expressions import Expression
from leastwise.formula.study import Study

MAX_COLUMNS = 5_000

Role = Literal["exogenous", "endogenous", "instrument"]


@dataclass(frozen=True, eq=False)
class Variable:
    """One ingredient of a term: a column, a column read as levels, or an expression."""

    name: str
    value: Expression
    column: str | None = None  # set for a bare column and for C(column)
    factor: bool = False  # whether the formula asks for its levels, whatever the column holds
    base: str | None = None  # the level that C(column, ref=...) leaves out
    bands: Bands | None = None  # those of cut(), which its column is made of
    spline: str | None = None  # the name of the spline that it is one column of
    has_named_levels: bool = False  # whether a level such as cohort[2004] is a term's whole name, as in an event study

    @property
    def stem(self) -> str:
        """The text that the names of its dummies start with."""
        return self.bands.column if self.bands else self.name

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the data's columns that it is made from."""
        if self.column:
            return (self.column,)
        return tuple(dict.fromkeys((*self.value.numbers, *(column for column, _ in self.value.compared))))

    def dummy_name(self, level: str) -> str:
        """Return the name of its dummy for one level."""
        if self.has_named_levels and level.endswith("]"):
            return level
        return f"{self.stem}[{level}]"


@dataclass(frozen=True, eq=False)
class Term:
    """A product of variables, which makes one column of the design, or several if it has a factor."""

    variables: tuple[Variable, ...]
    role: Role = "exogenous"

    @property
    def name(self) -> str:
        """The term as it is printed, such as x:g."""
        return ":".join(variable.name for variable in self.variables)

    @property
    def families(self) -> set[str]:
        """The names that stand for all its columns, and for those of the other terms of a spline."""
        by_name = ":".join(variable.spline or variable.name for variable in self.variables)
        by_stem = ":".join(variable.spline or variable.stem for variable in self.variables)
        return {self.name, by_name, by_stem}


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula. It knows nothing of the data but the names that a dot stands for."""

    text: str
    outcome: Expression
    intercept: bool
    terms: tuple[Term, ...]  # main effects first, then interactions of two, and so on
    rest: tuple[str, ...] | None  # the columns that a dot stands for; None if there is no dot
    removed: tuple[str, ...]  # columns taken out by name
    self_crossed: tuple[Variable, ...]  # those that a product takes with themselves, which R's rules ignore
    absorbed: tuple[Effect, ...]  # They span the constant, so there is then no intercept.
    bar: int  # where the terms end in the text
    study: Study | None = None

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The variables of all the terms, each once."""
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @property
    def effect_columns(self) -> tuple[str, ...]:
        """The columns whose levels are absorbed, each once."""
        return tuple(dict.fromkeys(column for effect in self.absorbed for column in effect.columns))

    @property
    def effect_slopes(self) -> tuple[Expression, ...]:
        """The variables on which absorbed effects have slopes, effect by effect."""
        return tuple(slope for effect in self.absorbed for slope in effect.slopes)

    @property
    def instrumented(self) -> bool:
        """Whether the formula has endogenous regressors or instruments."""
        return any(term.role != "exogenous" for term in self.terms)

    def adding(self, terms: str) -> str:
        """Return the text of the formula with more terms, which go before any bar."""
        before_bar = self.text[: self.bar].rstrip()
        effects = self.text[self.bar :]
        return f"{before_bar} + {terms} {effects}".rstrip()


def too_wide(what: str) -> LeastwiseError:
    """Return the refusal of a design with too many columns. `what` says why it has so many."""
    return LeastwiseError(f"The design would pass the limit of {MAX_COLUMNS:,} columns: {what}")


def too_many_levels(name: str, count: int) -> LeastwiseError:
    """Return the refusal of a factor whose dummies would make the design too wide."""
    return too_wide(f"{quoted(name)} has {count:,} levels. To absorb them, write it after a bar, as in y ~ x | {name}.")
