"""Numbers, estimates and tests as the cells of a table, to a fixed number of decimal places."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from leastwise.errors import LeastwiseError, choice, quoted
from leastwise.model.results import ChiSquareTest, Contrast, JointTest
from leastwise.options import DIGITS, Names, given, user_defaults
from leastwise.output.markup import Latex, superscript
from leastwise.output.numbers import MISSING, exponent_of, fixed, p_clause, p_value, percent
from leastwise.output.sets import in_brackets, pieces_of
from leastwise.output.tables.layout import Cell

# What may stand below an estimate, with its name in the table's note.
BELOW = {"std_error": "Standard errors", "statistic": "t statistics", "p_value": "p-values", "interval": "intervals"}
STARS = (0.1, 0.05, 0.01)  # the p-values below which one, two and three are given
_MOST_STARS = 4
_USUAL_PLACES = 3

TestResult = Contrast | JointTest | ChiSquareTest
Entry = str | float | TestResult | None  # what a user may put in a cell


def checked_digits(digits: object) -> int | None:
    """Return the option `digits`, which counts decimal places, or else the user's default."""
    return given({"digits": digits}, DIGITS).get("digits", user_defaults().digits)


def _checked_stars(stars: object) -> list[float]:
    """Return the p-values that the option `stars` gives, from the largest down."""
    if stars is True:
        return list(STARS)
    if stars is None or stars is False:
        return []
    cuts: Sequence[Any] = stars if isinstance(stars, list | tuple) else [stars]
    if len(cuts) > _MOST_STARS or not all(isinstance(cut, Real) and 0 < float(cut) < 1 for cut in cuts):
        advice = "True, or up to four p-values such as 0.05 and 0.01"
        raise LeastwiseError(f"stars takes {advice}, not {quoted(stars)}.", option="stars")
    return sorted({float(cut) for cut in cuts}, reverse=True)


def checked_entry(value: object) -> Entry:
    """Return what the user put in a cell of `rows`, with True and False as words."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if value is None or isinstance(value, str | TestResult):
        return value
    raise LeastwiseError(
        f"A cell of rows holds a text, a number, a test's result or None, not {quoted(value)}.", option="rows"
    )


def places_for(size: float, digits: int | None, usual: int = _USUAL_PLACES) -> int:
    """Return the decimal places for numbers of this size: `digits` if it is given, and else about `usual`."""
    if digits is not None:
        return digits
    if not 0 < abs(size) < math.inf:
        return usual
    exponent = exponent_of(size)
    for_two_digits = 1 - exponent
    for_five_digits = max(4 - exponent, 0)
    return max(for_two_digits, min(usual, for_five_digits))


def estimate_places(row: Contrast, digits: int | None, usual: int = _USUAL_PLACES) -> int:
    """Return the decimal places for an estimate, which follow from its standard error if it has one."""
    return places_for(row.std_error if row.std_error > 0 else row.estimate, digits, usual)


def with_powers(text: str) -> str:
    """Return text with its powers of ten as they are printed: 1×10⁻⁹ for 1e-09."""
    return re.sub(r"(?<=\d)e([-+]\d+)\b", lambda match: f"×10{superscript(int(match[1]))}", text)


def typeset(value: float, places: int) -> str:
    """Return a number as `fixed` does, but for people to read."""
    return with_powers(fixed(value, places))


def number_cell(text: str, stars: str = "") -> Cell:
    """Return a cell that is aligned on its decimal point, unless its number is missing or infinite."""
    return Cell(text, stars, is_number=MISSING not in text and "inf" not in text)


@dataclass(frozen=True)
class NumberStyle:
    """How a table shows its numbers: the options `digits`, `stars` and `below`."""

    digits: int | None
    stars: Sequence[float]  # from the largest p-value down
    below: str
    csv_digits: int | None  # A CSV file is for programs, so it is rounded only where the call itself says so.

    @staticmethod
    def of(digits: object, stars: object, below: Names) -> "NumberStyle":
        """Return the style that the user's options give, after checking them."""
        cuts = _checked_stars(stars)
        places = checked_digits(digits)
        csv_places = None if digits is None else places
        return NumberStyle(places, cuts, choice("below", below, list(BELOW)), csv_places)

    def number(self, value: float) -> str:
        """Return a number that has no standard error."""
        return typeset(value, places_for(value, self.digits))

    def share(self, value: float) -> str:
        """Return a number up to 1, such as R², which prints as 1 only if it is."""
        places = _USUAL_PLACES if self.digits is None else self.digits
        while value < 1 and round(value, places) == 1:
            places += 1
        return typeset(value, places)

    def _cell_below(self, row: Contrast, places: int) -> Cell:
        """Return the cell under an estimate, which the option `below` chooses."""
        if self.below == "std_error":
            return number_cell(f"({typeset(row.std_error, places)})")
        if self.below == "statistic":
            return number_cell(f"({typeset(row.statistic, 2)})")
        if self.below == "p_value":
            return number_cell(f"({p_value(row.p_value)})")
        pieces = pieces_of(row)
        if pieces is None:
            return Cell(f"[{MISSING}]")
        return Cell(in_brackets(pieces, partial(typeset, places=places)).replace("inf", "∞"))

    def estimate(self, row: Contrast | None, adjusted_p: float | None = None) -> list[Cell]:
        """Return the cell of an estimate and those below it, which are empty for a model that lacks the term.

        An adjusted p-value comes last, and decides the stars.
        """
        if row is None:
            return [Cell(), Cell()]
        places = estimate_places(row, self.digits)
        deciding_p = row.p_value if adjusted_p is None else adjusted_p
        stars = "".join("*" for cut in self.stars if deciding_p < cut)
        cells = [number_cell(typeset(row.estimate, places), stars), self._cell_below(row, places)]
        if adjusted_p is not None:
            opening, closing = "{}" if self.below == "interval" else "[]"
            cells.append(number_cell(f"{opening}{p_value(adjusted_p)}{closing}"))
        return cells

    def entry(self, value: Entry) -> list[Cell]:
        """Return the cell for an entry of the user's, and any that go under it."""
        if isinstance(value, Contrast):
            cells = self.estimate(value)
            if self.below != "p_value":
                cells.append(Cell(p_clause(value.p_value)))
            return cells
        if isinstance(value, JointTest | ChiSquareTest):
            name = "F" if isinstance(value, JointTest) else "χ²"
            return [Cell(f"{name} = {typeset(value.statistic, 2)}"), Cell(p_clause(value.p_value))]
        if isinstance(value, float):
            return [Cell(self.number(value))]
        if isinstance(value, int):
            return [Cell(f"{value:,}")]
        return [Cell(value or "")]

    def legend(self, level: float) -> str:
        """Return the words for what stands below the estimates, such as "Standard errors in parentheses"."""
        what = BELOW[self.below]
        return f"{percent(level)} {what} in brackets" if self.below == "interval" else f"{what} in parentheses"

    def star_notes(self) -> Iterator[str]:
        """Yield the note that says what the stars mean, if there are any."""
        if not self.stars:
            return
        cuts = {"*" * count: np.format_float_positional(cut) for count, cut in enumerate(self.stars, start=1)}
        source = ", ".join(f"$^{{{stars}}}p < {cut}$" for stars, cut in cuts.items())
        text = ", ".join(f"{stars} p < {cut}" for stars, cut in cuts.items())
        yield Latex(f"{source}.", f"{text}.")
