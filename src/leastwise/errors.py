"""The one exception that users see, and the wording its messages share."""

import re
from collections.abc import Iterable, Sequence


class LeastwiseError(ValueError):
    """A refusal: one or two plain sentences that give the cause and the way out.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.ols("testscr ~ str", lw.example("caschool"), vcov="robust")
    Traceback (most recent call last):
    leastwise.errors.LeastwiseError: vcov cannot be 'robust'. Stata's robust is HC1.
    """

    def _render_traceback_(self) -> list[str]:
        """A notebook shows this in place of the calls that led here."""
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


def printable(text: str) -> str:
    """Spell out control characters, so that text from the data cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\xa0" else c.encode("unicode_escape").decode() for c in text)


def quoted(value: object, width: int = 80) -> str:
    text = printable(str(value))
    return f"'{text}'" if len(text) <= width else f"'{text[: width - 1]}…'"


def typed(column: str) -> str:
    """A column's name as a user must type it in a formula."""
    return printable(column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column}`")


def dummy_advice(column: str, values: Sequence[str]) -> str:
    """A sentence on how to make numbers of a column of text that has these values."""
    value = next((value for value in values if value.casefold() == "yes"), max(values, default="yes"))
    constant = printable(f'"{value}"' if "'" in value else f"'{value}'")
    return f"For 1 where it is {constant} and 0 elsewhere, write I({typed(column)} == {constant})."


def listed(items: Iterable[str], most: int = 6, last: str = "and") -> str:
    words = list(items)
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    if near := get_close_matches(word[:200].casefold(), list(folded), n=1):
        return f"Did you mean {quoted(folded[near[0]])}?"
    return f"Choose from {listed(map(quoted, folded.values()), 12, 'or')}." if folded else "There are none."


def choice(option: str, value: object, known: Sequence[str]) -> str:
    """The known value that `value` spells, in any letter case."""
    for name in known:
        if isinstance(value, str) and value.casefold() == name.casefold():
            return name
    raise LeastwiseError(f"{option} cannot be {quoted(value)}. {suggestion(str(value), known)}")


def whole_number(option: str, value: object, least: int, most: int = 2**63) -> int:
    index = getattr(value, "__index__", None)
    if index is None or isinstance(value, bool) or not least <= index() <= most:
        bounds = f"of {least:,} or more" if most == 2**63 else f"from {least:,} to {most:,}"
        raise LeastwiseError(f"{option} must be a whole number {bounds}, not {quoted(value)}.")
    return int(index())
