"""Making numbers of a run of text, before the rest of its column has been seen.

Numbers take less room and time than text. A run is narrowed only where its numbers are plain. All else is left as text,
for `sources.cells` to judge with the whole column.
"""

from enum import IntEnum
from typing import TypeVar

import polars as pl

from leastwise.sources.cells.spellings import AMBIGUOUS, COMMA, any_match, are_names, unmarked

_Text = TypeVar("_Text", pl.Series, pl.Expr)

_FIRST_CELLS = 20  # These are tried first, and are enough to show that most columns of text are text.
_BEGINS_AS_NO_NUMBER = r"^[^\d+\-.iI]"  # The i is that of inf.


class Narrowing(IntEnum):
    """How far a reader may go in making numbers of a run of text."""

    NONE = 0
    INTEGERS = 1
    NUMBERS = 2


def narrowed(text: pl.Series, narrowing: Narrowing, na: tuple[str, ...], decimal_mark: str | None) -> pl.Series:
    """Return the run as numbers if every cell plainly is one or is missing, and otherwise as it is.

    `na` are the user's markers for missing values, and `decimal_mark` is the one known so far.
    """
    if narrowing == Narrowing.NONE or not text.count():
        return text
    numbers = None if na else _plain_numbers(text, narrowing, decimal_mark)
    if numbers is None and _may_be_marked_numbers(text.head(_FIRST_CELLS), na):
        numbers = _plain_numbers(unmarked(text, na), narrowing, decimal_mark)
    return text if numbers is None else numbers


def have_leading_zeros(integers: _Text) -> _Text:
    """Return which of these cells, that all spell integers, begin like 007. The colon is the character after 9."""
    return (integers >= "00") & (integers < "0:")


def _may_be_marked_numbers(cells: pl.Series, na: tuple[str, ...]) -> bool:
    """Return whether the cells may be numbers, once padding and markers for missing values are taken out."""
    if not na and are_names(cells):
        return False
    return not any_match(unmarked(cells, na), _BEGINS_AS_NO_NUMBER)


def _plain_numbers(cells: pl.Series, narrowing: Narrowing, decimal_mark: str | None) -> pl.Series | None:
    """Return the cells as integers or floats, or None if they are not all plainly that."""
    integers = _cast_all(cells, pl.Int64)
    if integers is not None:
        return None if have_leading_zeros(cells).any() else integers
    if narrowing < Narrowing.NUMBERS or decimal_mark == COMMA:
        return None
    floats = _cast_all(cells, pl.Float64)
    if floats is None:
        return None
    # Without a point they may be identifiers too long for an integer, and with 1.234 alone they may be thousands.
    for part in (cells.head(_FIRST_CELLS), cells):
        unambiguous = part if decimal_mark else part.filter(~part.str.contains(AMBIGUOUS))
        if any_match(unambiguous, r"\."):
            return floats
    return None


def _cast_all(cells: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """Return the cells in this type, or None if any cannot be cast or all are null."""
    for part in (cells.head(_FIRST_CELLS), cells):
        numbers = part.cast(dtype, strict=False)
        if numbers.count() < part.count():
            return None
    return numbers if numbers.count() else None
