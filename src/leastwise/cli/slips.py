"""Slips at the shell's prompt, which are told from the words of a command line before or after they are parsed."""

import os
from collections.abc import Collection, Sequence

from leastwise.errors import listed, quoted
from leastwise.options import advice_on_option, flag

_QUOTE_THE_FORMULA = 'Put the formula in double quotes, as in "y ~ x + z", or the shell splits it at each space.'


def slip_in(words: Sequence[str], flags: Collection[str]) -> str | None:
    """Return the message for a formula without its quotes, or for another program's flag. `flags` are the command's."""
    if _has_lone_tilde(words):
        return _QUOTE_THE_FORMULA
    known = [spelling.removeprefix("--").replace("-", "_") for spelling in flags]
    for word in words:
        spelling = word.partition("=")[0]
        if not spelling.startswith("--") or spelling in flags:
            continue
        name = spelling.removeprefix("--").replace("-", "_")
        if advice := advice_on_option(name, known):
            return f"There is no option {flag(name)}. {advice}"
    return None


def _has_lone_tilde(words: Sequence[str]) -> bool:
    """Say whether a ~ stands alone between two arguments. Most shells hand it over as the path of the home folder."""
    tildes = ("~", os.path.expanduser("~"))
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        if word in tildes and not before.startswith("-") and not after.startswith("-"):
            return True
    return False


def leftover_message(words: Sequence[str]) -> str:
    """Return the message for words that are left when every argument and option has its value."""
    verb = "is" if len(words) == 1 else "are"
    advice = 'Put double quotes around anything that has spaces, such as the formula "y ~ x + z" or the test "x = 0".'
    return f"{listed(map(quoted, words))} {verb} left over. {advice}"
