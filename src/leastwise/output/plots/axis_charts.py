"""Coefficients along a numeric axis: event times, periods or lags, for one fit or several."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError, listed
from leastwise.formula.study import EVENT
from leastwise.inference.combinations import running_sums
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary
from leastwise.output.column_parts import LAG, Family, Place, dummy_place, places_of
from leastwise.output.labels import Labels
from leastwise.output.plots.records import Marks

_FEWEST_PLACES = 3  # on an axis that the user did not ask for
_INVOLVED = 1e-6  # the share of a vanishing combination's largest weight above which a term has a part in it
EVENT_AXIS = "periods since treatment started"


class Along(NamedTuple):
    """One family of a model's terms, with the places of all its regressors in order, shown or not."""

    family: Family
    places: Mapping[str, Place]


def _families(model: Model) -> list[Along]:
    """Return a model's families, each in the order of its numbers."""
    members: dict[Family, dict[str, Place]] = {}
    places = places_of(model.estimates.design)
    for term in sorted(places, key=lambda term: places[term].number):
        members.setdefault(places[term].family, {})[term] = places[term]
    return [Along(family, of_family) for family, of_family in members.items()]


def _is_of_interest(model: Model, along: Along) -> bool:
    """Say whether a family is more likely an object of study than a control, as lags of the outcome and dummies are."""
    family = along.family
    if family.axis == LAG:
        return family.factors != (model.estimates.design.formula.outcome.name,)
    return bool(family.factors)


def families_to_draw(model: Model, shown: Collection[str], is_chosen: bool, is_asked: bool) -> list[Along]:
    """Return the families of a model's shown terms that go along an axis, or none if its terms are better listed.

    `is_chosen` says that the user named the terms, so that none may be left out, and `is_asked` that an axis is needed.
    """
    families = [along for along in _families(model) if not along.places.keys().isdisjoint(shown)]
    numbered = {term for along in families for term in along.places}
    others = [term for term in model.table if term in shown and term not in numbered]
    if is_chosen and others and not is_asked:
        return []
    if model.study and not is_chosen:
        axis = model.estimates.parameters.get("average_by", EVENT)
        return [along for along in families if along.family == Family(axis, ())]

    of_interest = [along for along in families if _is_of_interest(model, along)]
    if of_interest and not is_chosen:
        families = of_interest
    elif others and not is_asked:
        return []
    counts = [len(along.places) for along in families]
    if not families or len({along.family.axis for along in families}) > 1:
        return []
    has_base = families[0].family.axis != LAG and not families[0].family.factors
    is_long_enough = max(counts) + has_base >= _FEWEST_PLACES and sum(counts) > len(others)
    return families if is_asked or model.study or is_long_enough else []


def _dropped_as_bases(model: Model, terms: Sequence[str]) -> list[str]:
    """Return those dropped terms that the others are measured from. One that merely has no data is not among them."""
    coefficients = model.estimates.coefficients
    names = [column.name for column in model.estimates.design.regressors]
    positions = [names.index(term) for term in terms]
    is_kept = coefficients.kept[positions]
    vanishing = np.abs(coefficients.null[positions])
    is_involved = vanishing > _INVOLVED * vanishing.max(axis=0, initial=0.0)
    ties_others = is_involved[is_kept].any(axis=0)
    return list(compress(terms, ~is_kept & is_involved[:, ties_others].any(axis=1)))


def _bases(model: Model, along: Along, summary: Summary) -> list[float]:
    """Return the numbers at which a family is 0 by construction: its base level, and any dropped as such."""
    family = along.family
    if family.axis == LAG:
        return []
    if summary.average and not family.factors and family.axis in (EVENT, "cohort", "period"):
        return [float(summary.base)] if summary.base and family.axis == EVENT else []
    design = model.estimates.design
    factor = next(variable for variable in design.formula.variables if variable.stem == family.axis)
    every_place = (dummy_place(factor.dummy_name(level)) for level in design.levels[factor.name])
    with_columns = {place.number for place in along.places.values()}
    base_levels = [place.number for place in every_place if place and place.number not in with_columns]
    return base_levels + [along.places[term].number for term in _dropped_as_bases(model, list(along.places))]


def marks_of(model: Model, along: Along, summary: Summary, shown: Collection[str], cumulative: bool) -> Marks:
    """Return a family's shown estimates by their numbers, or with `cumulative` their sums from its first term on.

    Event times are summed from the start of treatment.
    """
    rows: Mapping[str, Contrast] = summary.coefficients
    if cumulative:
        summed = [term for term, place in along.places.items() if place.number >= 0 or along.family.axis != EVENT]
        rows = running_sums(model, summed, summary.level)
    points = {place.number: rows[term] for term, place in along.places.items() if term in shown and term in rows}
    hidden = [place.number for term, place in along.places.items() if term not in shown]

    def is_cut_off(base: float) -> bool:
        """Say whether some hidden term lies between the base and all the shown ones."""
        nearest = min(points, key=lambda number: abs(number - base), default=base)
        return any(min(base, nearest) < number < max(base, nearest) for number in hidden)

    bases = [] if cumulative else [base for base in _bases(model, along, summary) if not is_cut_off(base)]
    return Marks(points, bases)


def end_labels(places: Iterable[Place]) -> dict[float, str]:
    """Return the labels of those numbers that stand for all beyond them in every family that has them."""
    signs: dict[float, set[str]] = {}
    for place in places:
        signs.setdefault(place.number, set()).add(place.sign)
    only_signs = {number: min(found) for number, found in signs.items() if len(found) == 1}
    return {number: f"{sign}{number:g}".replace("-", "−") for number, sign in only_signs.items() if sign}


def family_name(family: Family, labels: Labels) -> str:
    """Return what a family's terms share, which tells it from others in a legend."""
    return " × ".join(labels.get(name, name) for name in family.factors or [family.axis])


def axis_name(families: Sequence[Family], labels: Labels) -> str:
    """Return the label of the axis that these families lie along."""
    usual = {EVENT: EVENT_AXIS, LAG: "lag, in periods", "cohort": "first treated period"}
    return listed(dict.fromkeys(labels.get(family.axis) or usual.get(family.axis, family.axis) for family in families))


def no_axis() -> LeastwiseError:
    """Return the refusal of sums where the terms have no order."""
    return LeastwiseError(
        "cumulative sums terms that have a number in them, such as those of lag(x, 0:4). Every model needs one such "
        "set, and keep chooses among several.",
        option="cumulative",
    )


def has_open_end(rows: Iterable[Contrast]) -> bool:
    """Say whether some confidence set is no plain interval, which only a list of terms can draw."""
    return any(len(row.conf_set or ()) > 1 or math.isinf(row.conf_high - row.conf_low) for row in rows)
