"""What a regressor is the product of, and the number that places it on an axis, as the 3 of lag(x, 3) does."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from leastwise.design.design import Column, Design
from leastwise.formula.terms import Variable

LAG = "lag"  # the axis of all lags and leads

_SHIFT = re.compile(r"(?P<function>lag|lead)\((?P<subject>.+), (?P<periods>\d+)\)")
_NUMBERED_DUMMY = re.compile(r"(?P<stem>.+)\[(?P<side><=|>=)?(?P<number>-?\d+(?:\.\d+)?)\]")
_SIGNS = {"<=": "≤", ">=": "≥", None: ""}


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


class Family(NamedTuple):
    """The regressors that differ only in their number, as treated:year[2003] and treated:year[2004] do."""

    axis: str  # the name of the factor, or `LAG`
    factors: tuple[str, ...]  # what they all share, in order of name: what is lagged, and the rest of the product


class Place(NamedTuple):
    """Where a regressor lies along its family's axis."""

    family: Family
    number: float
    sign: str = ""  # ≤ or ≥, for an end that stands for all beyond it

    @property
    def rank(self) -> tuple[float, int]:
        """What orders a family: event[<=-3] comes before event[-3], and event[>=3] after event[3]."""
        return self.number, ["≤", "", "≥"].index(self.sign)


def dummy_place(name: str, others: tuple[str, ...] = ()) -> Place | None:
    """Return the place of a dummy such as year[2004] in a product with some others, if its level is a number."""
    match = _NUMBERED_DUMMY.fullmatch(name)
    if not match:
        return None
    return Place(Family(match["stem"], others), float(match["number"]), _SIGNS[match["side"]])


def _possible_places(design: Design, column: Column, lagged: set[str]) -> Iterator[tuple[int, Place]]:
    """Yield a place for each part of a column that has a number, after the count of the numbers that it can have."""
    parts = parts_of(design, column)
    for part in parts:
        others = tuple(sorted(other.name for other in parts if other is not part))
        if part.level is not None:
            if place := dummy_place(part.name, others):
                yield len(design.levels[part.variable.name]), place
        elif shift := _SHIFT.fullmatch(part.name):
            periods = int(shift["periods"]) if shift["function"] == LAG else -int(shift["periods"])
            yield len(design.regressors), Place(Family(LAG, (shift["subject"], *others)), periods)
        elif part.name in lagged:
            yield len(design.regressors), Place(Family(LAG, (part.name, *others)), 0)


def places_of(design: Design) -> dict[str, Place]:
    """Return the place of each regressor that has one. Of two numbers in a product, that with more values counts."""
    shifts = (_SHIFT.fullmatch(variable.name) for variable in design.formula.variables)
    lagged = {shift["subject"] for shift in shifts if shift}
    places = {}
    for column in design.regressors:
        candidates = list(_possible_places(design, column, lagged))
        if candidates:
            _, places[column.name] = max(candidates, key=lambda candidate: candidate[0])
    return places
