"""How a call is spelt in Python, and how it is typed in a shell."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from leastwise.options import as_texts, flag

_EXPRESSIONS = ("where", "test")  # the options whose values may hold quoted text of their own


class Verbatim(str):
    """A word that is written into a Python call with no quotes, such as the name of a variable."""


def python_literal(value: Any) -> str:
    """Return a value as it is written in Python, with text in double quotes."""
    if isinstance(value, Verbatim | bool) or value is None:
        return str(value)
    if isinstance(value, Mapping):
        pairs = (f"{python_literal(key)}: {python_literal(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(python_literal, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def python_call(function: str, arguments: Iterable[Any], options: Mapping[str, Any]) -> str:
    """Return the call of a function, such as "lw.ols", with these arguments and keywords."""
    keywords = [f"{name}={python_literal(value)}" for name, value in options.items()]
    return f"{function}({', '.join([*map(python_literal, arguments), *keywords])})"


def shell_command(verb: str, arguments: Iterable[Any], options: Mapping[str, Any]) -> str:
    """Return a command of leastwise with these arguments, and with a flag for each option."""
    words = ["leastwise", verb.replace("_", "-"), *arguments]
    for name, value in options.items():
        words += _option_words(name, value)
    return " ".join(map(shell_word, words))


def _option_words(name: str, value: Any) -> list[Any]:
    """Return an option as it is given to the command. A list repeats the flag, and a tuple has commas in it."""
    if value is True:
        return [flag(name)]
    if name in _EXPRESSIONS:
        value = single_quoted(value)
    if isinstance(value, tuple):  # The first of several numbers may look like a flag.
        return [f"{flag(name)}={as_texts(value)[0]}"]
    return [word for text in as_texts(value) for word in (flag(name), text)]


def shell_word(value: Any) -> str:
    """Return a value as one word of a command.

    Every shell reads double quotes alike. What they cannot hold everywhere is quoted for this system.
    """
    text = str(value)
    if re.fullmatch(r"[\w@+=:,./-]+", text):
        return text
    if sys.platform == "win32":
        # A doubled quote keeps cmd within quotes, and backslashes count only before a quote.
        escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", text)
        return '"' + escaped.replace('"', '""') + '"'
    if re.search(r'["$`\\]|!(?!=)', text):
        return shlex.quote(text)
    return f'"{text}"'


def single_quoted(expression: str) -> str:
    """Return the same formula or condition, fit to stand within double quotes."""
    if set(expression) & set("'`\\"):
        return expression
    return expression.replace('"', "'")
