"""The variance, level and digits that a user has chosen for every call that does not give its own.

There are two kinds of choice. A lasting one belongs to the thread that made it, and the main thread's also passes to
threads that start later. One for a `with` block is in a context variable, and so no other thread or task sees it.
"""

import threading
from collections.abc import Mapping
from contextvars import ContextVar, Token
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from leastwise.errors import choice, whole_number
from leastwise.options.fitting import LEVEL, VARIANCE_NAMES
from leastwise.options.option import Option, Options

MOST_DIGITS = 15  # A float holds no more.

DIGITS: Options = {
    "digits": Option(int, "N", "Decimal places.", lambda name, digits: whole_number(name, digits, 0, MOST_DIGITS))
}
DEFAULTS: Options = {
    "vcov": Option(str, "NAME", "The variance.", lambda name, vcov: choice(name, vcov, VARIANCE_NAMES)),
    **LEVEL,
    **DIGITS,
}


class UserDefaults(NamedTuple):
    """The value of each option that the user has set, and None for each that is left to leastwise."""

    vcov: str | None = None
    level: float | None = None
    digits: int | None = None


_of_block: ContextVar[UserDefaults | None] = ContextVar("defaults", default=None)
_of_thread: WeakKeyDictionary[threading.Thread, UserDefaults] = WeakKeyDictionary()
_of_thread[threading.main_thread()] = UserDefaults()


def user_defaults() -> UserDefaults:
    """Return the defaults that hold here and now."""
    of_main_thread = _of_thread.get(threading.main_thread(), UserDefaults())
    return _of_block.get() or _of_thread.get(threading.current_thread(), of_main_thread)


def _set(defaults: UserDefaults) -> None:
    """Make these the defaults until the end of the enclosing block or, if there is none, from here on."""
    if _of_block.get():
        _of_block.set(defaults)
        return
    if threading.current_thread() is threading.main_thread():
        # Threads that are running keep what they have, so that nothing changes in the middle of their work.
        for thread in threading.enumerate():
            _of_thread.setdefault(thread, user_defaults())
    _of_thread[threading.current_thread()] = defaults


class ChangedDefaults:
    """A change of the defaults, which has taken effect. In a `with` statement it lasts for that block alone."""

    def __init__(self, changes: Mapping[str, Any]) -> None:
        self._before = user_defaults()
        self._after = self._before._replace(**changes)
        self._tokens: list[Token[UserDefaults | None]] = []
        self._is_lasting = True
        _set(self._after)

    def __enter__(self) -> Self:
        if self._is_lasting:
            _set(self._before)
            self._is_lasting = False
        self._tokens.append(_of_block.set(self._after))
        return self

    def __exit__(self, *exception: object) -> None:
        _of_block.reset(self._tokens.pop())

    def __repr__(self) -> str:
        values = (f"{name}={value!r}" for name, value in self._after._asdict().items())
        return f"defaults({', '.join(values)})"
