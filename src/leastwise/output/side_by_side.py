"""Several models side by side: their headings, and which terms are shown in what order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from leastwise.design.design import Column, Design
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.formula.terms import Variable
from leastwise.model.model import Model
from leastwise.model.results import Summary
from leastwise.options import Names
from leastwise.output.markup import as_text

Models = Model | Sequence[Model] | Mapping[str, Model]


def by_heading(models: Models) -> dict[str, Model]:
    """Return the models under their headings, which are "(1)", "(2)" and so on unless they came with some."""
    if isinstance(models, Model):
        models = [models]
    if isinstance(models, Mapping):
        columns = {as_text(heading): model for heading, model in models.items()}
    else:
        columns = {f"({place})": model for place, model in enumerate(models, start=1)}
    if not columns:
        raise LeastwiseError("There is no model to show. Give a list of fits.")
    return columns


def texts(option: str, given: object) -> list[str]:
    """Return the value of an option that takes nothing, a text or a list of texts, as a list."""
    if given is None:
        return []
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple) or not all(isinstance(text, str) for text in given):
        raise LeastwiseError(f"{option} takes a text or a list of texts, not {quoted(given)}.", option=option)
    return list(given)


class ColumnPart(NamedTuple):
    """One of the things that a column is the product of: a number, or the dummy for one level of a factor."""

    variable: Variable
    level: str | None

    @property
    def name(self) -> str:
        """Its name as a column alone, such as "x" or "g[b]"."""
        return self.variable.name if self.level is None else self.variable.dummy_name(self.level)


def parts_of(design: Design, column: Column) -> list[ColumnPart]:
    """Return what a column is the product of, in the formula's order. The intercept has no parts."""
    if not column.term:
        return []
    levels = {name: design.levels[name][position] for name, position in column.dummies}
    return [
        ColumnPart(variable, None if variable in column.numbers else levels[variable.name])
        for variable in column.term.variables
    ]


@dataclass(frozen=True)
class Terms:
    """The terms of some models. A factor's name stands for all its dummies, and b:a is spelled as a:b came first."""

    members: Mapping[str, Sequence[str]]  # for each name that an option may give, the columns that it stands for
    usual: Sequence[str]  # the columns that are shown unless `keep` chooses
    spelling: Mapping[str, str]  # for each model's own name of a term or a column, the one that is shown

    @staticmethod
    def of(models: Sequence[Model]) -> "Terms":
        """Return the terms of these models, in the order in which they first appear."""
        # What lies outside an event study's window is shown only when it is asked for by name.
        outside = {term for model in models for term in model.summary.coefficients}
        outside -= {term for model in models for term in model.summary.shown}
        first_name_of: dict[frozenset[str], str] = {}  # by the parts of a product, in any order
        spelling: dict[str, str] = {}
        members: dict[str, dict[str, None]] = {}  # A dict of None is a set that keeps its order.
        usual: dict[str, None] = {}

        def spell_once(name: str, parts: Iterable[str]) -> str:
            first_name = first_name_of.setdefault(frozenset(parts), name)
            return spelling.setdefault(name, first_name)

        for model in models:
            design = model.estimates.design
            for column in design.regressors:
                name = spell_once(column.name, (part.name for part in parts_of(design, column)))
                members.setdefault(name, {})[name] = None
                if name in outside:
                    continue
                usual[name] = None
                if column.term:
                    for family in column.term.families:
                        members.setdefault(spell_once(family, family.split(":")), {})[name] = None
        return Terms({name: list(columns) for name, columns in members.items()}, list(usual), spelling)

    def respell(self, summary: Summary) -> Summary:
        """Return a model's summary with its terms spelled as they are shown."""
        rows = (replace(row, name=self.spelling[term]) for term, row in summary.coefficients.items())
        aliased = tuple(self.spelling[term] for term in summary.aliased)
        return replace(summary, coefficients={row.name: row for row in rows}, aliased=aliased)

    def find(self, text: str) -> str | None:
        """Return the shown name that the user's text means, with or without backticks or C(), in any order."""
        for name in (text, text.strip("`"), text.removeprefix("C(").removesuffix(")")):
            if self.spelling.get(name) in self.members:
                return self.spelling[name]
        parts = sorted(text.split(":"))
        return next((name for name in self.members if sorted(name.split(":")) == parts), None)

    def _columns_named(self, option: str, names: Names) -> dict[str, None]:
        """Return the columns that an option's names stand for, each once and in the order given."""
        columns: dict[str, None] = {}
        for text in texts(option, names):
            name = self.find(text)
            if name is None:
                advice = suggestion(text, self.members)
                raise LeastwiseError(f"{option} names {quoted(text)}, which is no term. {advice}", option=option)
            columns |= dict.fromkeys(self.members[name])
        return columns

    def select(self, keep: Names, drop: Names, order: Names) -> list[str]:
        """Return the columns to show: those kept and not dropped, with those that `order` names first."""
        kept = self._columns_named("keep", keep) or dict.fromkeys(self.usual)
        dropped = self._columns_named("drop", drop)
        first = self._columns_named("order", order)
        terms = [term for term in first | kept if term in kept and term not in dropped]
        if not terms:
            raise LeastwiseError("keep and drop leave no term to show.")
        return terms
