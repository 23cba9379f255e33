"""Several models side by side: their headings, and which terms are shown in what order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.model.model import Model
from leastwise.model.results import Summary
from leastwise.options import Names
from leastwise.output.column_parts import Place, parts_of, places_of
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


def _position_in_family(terms: Sequence[str], places: Mapping[str, Place], place: Place) -> int:
    """Return where a new term goes among some terms, by the numbers of those that are of its family."""
    kin = [index for index, term in enumerate(terms) if term in places and places[term].family == place.family]
    later = (index for index in kin if places[terms[index]].rank > place.rank)
    return next(later, kin[-1] + 1)


def _add_terms(terms: list[str], new: Sequence[str], places: dict[str, Place], new_places: Mapping[str, Place]) -> None:
    """Add a model's terms to the earlier models', and their places to theirs. Each goes last, or into its family."""
    earlier_families = {place.family for place in places.values()}
    earlier = set(terms)
    for term in new:
        if term in earlier:
            continue
        place = new_places.get(term)
        is_of_earlier_family = place is not None and place.family in earlier_families
        terms.insert(_position_in_family(terms, places, place) if place and is_of_earlier_family else len(terms), term)
        if place:
            places[term] = place


@dataclass(frozen=True)
class Terms:
    """The terms of some models. A factor's name stands for all its dummies, and b:a is spelled as a:b came first."""

    members: Mapping[str, Sequence[str]]  # for each name that an option may give, the columns that it stands for
    usual: Sequence[str]  # the columns that are shown unless `keep` chooses
    spelling: Mapping[str, str]  # for each model's own name of a term or a column, the one that is shown

    @staticmethod
    def of(models: Sequence[Model], results: Sequence[Mapping[str, str] | None] = ()) -> "Terms":
        """Return the terms of these models, in the order in which they first appear.

        One with a number in it, as an event time has, joins any earlier model's terms of its kind in their order.
        A model that has one of `results` shows those rows in place of its coefficients. Each is given with its term.
        """
        # What lies outside an event study's window is shown only when it is asked for by name.
        outside = {term for model in models for term in model.summary.coefficients}
        outside -= {term for model in models for term in model.summary.shown}
        first_name_of: dict[frozenset[str], str] = {}  # by the parts of a product, in any order
        spelling: dict[str, str] = {}
        members: dict[str, dict[str, None]] = {}  # A dict of None is a set that keeps its order.
        usual: list[str] = []
        places: dict[str, Place] = {}  # of the earlier models' columns

        def spell_once(name: str, parts: Iterable[str]) -> str:
            first_name = first_name_of.setdefault(frozenset(parts), name)
            return spelling.setdefault(name, first_name)

        for model, result in zip_longest(models, results):
            design = model.estimates.design
            names_for: dict[str, list[str]] = {}  # for each column, all the names that stand for it
            for column in design.regressors:
                name = spell_once(column.name, (part.name for part in parts_of(design, column)))
                families = column.term.families if column.term and name not in outside else ()
                names_for[name] = [name, *(spell_once(family, family.split(":")) for family in families)]
            if result is not None:
                spelling |= {name: name for name in [*result, *result.values()] if name not in spelling}
                names_for = {name: [name, *names_for.get(term, [term])] for name, term in result.items()}
            for name, names in names_for.items():
                for other in names:
                    members.setdefault(other, {})[name] = None
            # One model's own order is left as its formula has it.
            own_places = {spelling[name]: place for name, place in places_of(design).items()} if len(models) > 1 else {}
            _add_terms(usual, [name for name in names_for if name not in outside], places, own_places)
        rank = {name: position for position, name in enumerate(usual)}
        in_order = {name: sorted(columns, key=lambda column: rank.get(column, 0)) for name, columns in members.items()}
        return Terms(in_order, usual, spelling)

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
