"""The exceptions and the warning that users see, and the wording that their messages share."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

_NO_UPPER_BOUND = 2**63
_MOST_CHOICES_LISTED = 14
_LONGEST_WORD_MATCHED = 200  # characters; the time to match a word grows with the square of its length


class FormulaPlace(NamedTuple):
    """A place in a formula, a condition or a hypothesis."""

    text: str  # the whole of it, as it was written
    position: int  # of the first character at fault, from 0


class LeastwiseError(ValueError):
    """A refusal: one or two plain sentences that give the cause and the way out.

    Attributes
    ----------
    option : str or None
        The option at fault, as Python spells it, where the refusal names one.
    place : FormulaPlace or None
        The text and the position at fault, where the refusal points to one.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.ols("testscr ~ str", lw.example("caschool"), vcov="robust")
    Traceback (most recent call last):
    leastwise.errors.LeastwiseError: vcov cannot be 'robust'. Stata's robust is HC1.
    """

    def __init__(self, *message: object, option: str | None = None, place: FormulaPlace | None = None) -> None:
        super().__init__(*message)
        self.option = option
        self.place = place

    def _render_traceback_(self) -> list[str]:
        """Return what a notebook shows in place of the calls that led here."""
        return [f"{LeastwiseError.__name__}: {self}"]


class LeastwiseNote(UserWarning):
    """A note on a result that is a plain table, and so has no place of its own for one.

    Examples
    --------
    >>> import warnings
    >>> import leastwise as lw
    >>> with warnings.catch_warnings(action="ignore", category=lw.LeastwiseNote):
    ...     far = lw.ols("testscr ~ str", lw.example("caschool")).predict({"str": [99]})
    """


class Cancelled(BaseException):
    """What a progress callback raises to stop the work.

    Like KeyboardInterrupt it is not an Exception, so nothing that recovers from a failure can take it for one.
    """


def printable(text: str) -> str:
    """Return the text with control characters spelt out, so that text from the data cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    no_break_space = "\xa0"
    if character.isprintable() or character == no_break_space:
        return character
    return character.encode("unicode_escape").decode()


def quoted(value: object, width: int = 80) -> str:
    """Return the value as printable text in single quotes, cut to `width` characters."""
    text = printable(str(value))
    if len(text) <= width:
        return f"'{text}'"
    return f"'{text[: width - 1]}…'"


def typed(column: str) -> str:
    """Return a column's name as a user must type it in a formula."""
    is_bare_name = re.fullmatch(r"[^\W\d][\w.]*", column)
    return printable(column if is_bare_name else f"`{column}`")


def dummy_advice(column: str, values: Sequence[str]) -> str:
    """Return a sentence on how to make numbers of a column of text that has these values."""
    spellings_of_yes = (value for value in values if value.casefold() == "yes")
    value = next(spellings_of_yes, max(values, default="yes"))
    constant = printable(f'"{value}"' if "'" in value else f"'{value}'")
    return f"For 1 where it is {constant} and 0 elsewhere, write I({typed(column)} == {constant})."


def listed(items: Iterable[str], most: int = 6, last: str = "and") -> str:
    """Return the items as "a, b and c". Those past the first `most` are only counted."""
    words = list(items)
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    if len(words) > 1:
        return f"{', '.join(words[:-1])} {last} {words[-1]}"
    return "".join(words)


def counted(count: float, noun: str) -> str:
    """Return a count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or else lists them."""
    from difflib import get_close_matches

    spellings = {name.casefold(): name for name in known}
    if not spellings:
        return "There are none."
    nearest = get_close_matches(word[:_LONGEST_WORD_MATCHED].casefold(), list(spellings), n=1)
    if nearest:
        return f"Did you mean {quoted(spellings[nearest[0]])}?"
    return f"Choose from {listed(map(quoted, spellings.values()), _MOST_CHOICES_LISTED, 'or')}."


def refusal_of(option: str, message: str) -> LeastwiseError:
    """Return a refusal of an option's value. A phrase such as "The table's ending" names no option."""
    return LeastwiseError(message, option=option if option.isidentifier() else None)


def choice(option: str, value: object, known: Sequence[str]) -> str:
    """Return the known value that `value` spells, in any letter case."""
    for name in known:
        if isinstance(value, str) and value.casefold() == name.casefold():
            return name
    raise refusal_of(option, f"{option} cannot be {quoted(value)}. {suggestion(str(value), known)}")


def whole_number(option: str, value: object, least: int, most: int = _NO_UPPER_BOUND) -> int:
    """Return the value as an int, if it is an integer of any library from `least` to `most`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        bounds = f"of {least:,} or more" if most == _NO_UPPER_BOUND else f"from {least:,} to {most:,}"
        raise refusal_of(option, f"{option} must be a whole number {bounds}, not {quoted(value)}.")
    return int(value)
