"""The symbols that suit one worked regression, and the way in which its numbers and its tables of rows are written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from leastwise.inference.working.records import WorkedRow, Working
from leastwise.output.numbers import exponent_of, fixed
from leastwise.output.page import Grid
from leastwise.output.working.notation import Calculations, sentence

_DIGITS = 8  # of a result, counting a 0 before the point. That is what R prints, and enough to check the next line by.
_FEWEST_SIGNIFICANT = 5  # of a small result
_CELL_PLACES = 4
_ELLIPSIS = "…"


class WorkedStep(NamedTuple):
    """One numbered step: its heading, and then sentences, tables and calculations."""

    heading: str
    parts: Sequence[str | Grid | Calculations]


class TableColumn(NamedTuple):
    """One column of a table of rows."""

    heading: str  # in symbols
    value: Callable[[WorkedRow], float]
    total: float | None = None  # over all rows, shown or not


def _without_trailing_zeros(text: str) -> str:
    mantissa, mark, exponent = text.partition("e")
    if "." in mantissa:
        mantissa = mantissa.rstrip("0").removesuffix(".")
    return mantissa + mark + exponent


def _cell_places(values: Sequence[float]) -> int:
    """Return the decimal places for a column: none for whole numbers, and else enough for its largest."""
    finite = [abs(value) for value in values if math.isfinite(value)]
    if all(value.is_integer() for value in finite):
        return 0
    exponent = exponent_of(max(finite))
    if exponent < 0:
        return _CELL_PLACES - 1 - exponent
    return max(min(_CELL_PLACES, _DIGITS - 2 - exponent), 0)


@dataclass(frozen=True)
class Notation:
    """The symbols for one working, which are the chapter's where it has one regressor and an intercept."""

    working: Working
    digits: int | None  # the decimal places that the user asked for

    @property
    def is_simple(self) -> bool:
        """Whether the intercept is the only other regressor, so that deviations are from the means."""
        return self.working.has_intercept and len(self.working.others) == 1

    @property
    def is_alone(self) -> bool:
        """Whether there is nothing at all to partial out."""
        return not (self.working.others or self.working.absorbed)

    @property
    def coefficient(self) -> str:
        """The symbol of the coefficient that is worked out."""
        return "β̂₀" if self.working.is_intercept else "β̂₁"

    @property
    def x(self) -> str:
        """The symbol of what is left of X in a row."""
        return self._deviation("X")

    @property
    def y(self) -> str:
        """The symbol of what is left of Y in a row."""
        return self._deviation("Y")

    def _deviation(self, letter: str) -> str:
        if self.is_simple:
            return f"({letter}ᵢ − {letter}\u0304)"
        return f"{letter}ᵢ" if self.is_alone else f"{letter}\u0303ᵢ"

    @property
    def frequency(self) -> str:
        """The factor for how often a row occurs, with a space after it, or nothing."""
        return "fᵢ " if self.working.freq_weights else ""

    @property
    def weight(self) -> str:
        """The factor for a row's weight, with a space after it, or nothing."""
        return "Wᵢ " if self.working.weights else ""

    @property
    def sum(self) -> str:
        """The start of a weighted sum over the rows."""
        return f"Σ {self.frequency}{self.weight}"

    def number(self, value: float) -> str:
        """Return a result, with digits enough to check the next line on a calculator."""
        if self.digits is not None:
            return fixed(value, self.digits)
        if value == 0 or not math.isfinite(value):
            return fixed(value, 0)
        exponent = exponent_of(value)
        if not -_FEWEST_SIGNIFICANT <= exponent < 12:
            return _without_trailing_zeros(f"{value:.{_DIGITS - 2}e}")
        places = max(_DIGITS - 1 - max(exponent, 0), _FEWEST_SIGNIFICANT - 1 - exponent, 0)
        return _without_trailing_zeros(f"{value:.{places}f}")

    def operand(self, value: float) -> str:
        """Return a number to follow an operator, which is in parentheses if it is negative."""
        return f"({self.number(value)})" if value < 0 else self.number(value)

    def table(self, columns: Sequence[TableColumn]) -> Grid:
        """Return the rows that are shown under these columns, with a line for those left out and one for the sums."""
        working = self.working
        by_column = [["i", *(f"{row.number:,}" for row in working.rows), "sum"]]
        for column in columns:
            values = [column.value(row) for row in working.rows]
            places = _cell_places(values) if self.digits is None else self.digits
            cells = [_cell(value, places) for value in values]
            total = "" if column.total is None else _cell(column.total, places)
            by_column.append([sentence(f"${column.heading.replace('ᵢ', '')}$"), *cells, total])
        header, *rows = map(list, zip(*by_column, strict=True))
        if working.rows_left_out:
            rows.insert(len(working.rows) // 2, [_ELLIPSIS] + [""] * len(columns))
        return Grid(header, rows, "l" + "r" * len(columns))


def _cell(value: float, places: int) -> str:
    """Return a table's number. One that is tiny beside the others in its column rounds to 0, as it would on paper."""
    if places > _DIGITS or abs(value) >= 1e12:
        return f"{value:.3e}"
    return f"{round(value, places) + 0.0:.{places}f}"
