"""The options that override how data are read."""

import codecs
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from leastwise.errors import LeastwiseError, choice, quoted, whole_number

SPACES = " "  # as a separator: any run of blanks
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True)
class Reading:
    """The user's options for reading data, checked and normalised. Whatever is None is worked out from the data."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None  # a name, or a position from 1
    skip: int | None = None  # lines or sheet rows above the header
    na: str | Sequence[str] | None = None  # missing markers; in text columns they take the place of NA
    date_format: str | None = None
    level_case: str | None = None
    totals: str | None = None  # what to do with rows that may be totals or means
    scheduler: Any = field(default=None, compare=False)  # a Dask client or its address, whose workers read the files
    known: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)  # a fitted model's levels
    progress: Callable[[float], None] | None = field(default=None, compare=False)  # told the share that is parsed

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            value = getattr(self, name)
            if value is not None:
                object.__setattr__(self, name, check(value))


def _check_separator(value: object) -> str:
    """Return the one character that a separator or its name stands for."""
    sep = _SEPARATOR_WORDS.get(value.casefold(), value) if isinstance(value, str) else ""
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
        raise LeastwiseError(f"sep must be one character such as ';', or 'tab' or 'space', not {quoted(value)}.")
    return sep


def _check_encoding(value: object) -> str:
    """Return Python's name for an encoding of text."""
    try:
        name = codecs.lookup(str(value)).name
        "".encode(name)  # Codecs such as rot13 and zlib fail here.
    except (LookupError, ValueError):
        raise LeastwiseError(f"encoding cannot be {quoted(value)}. Try 'utf-8', 'utf-16' or 'cp1252'.") from None
    return name


def _check_markers(value: object) -> tuple[str, ...]:
    """Return one marker for missing values, or several, as unpadded text."""
    markers = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(str(marker).strip() for marker in markers)


def _check_date_format(value: object) -> str:
    if not isinstance(value, str) or "%" not in value:
        raise LeastwiseError(f"date_format must be a pattern such as '%d/%m/%Y', not {quoted(value)}.")
    return value


_CHECKS: dict[str, Callable[[Any], object]] = {
    "sep": _check_separator,
    "decimal": lambda value: choice("decimal", value, (".", ",")),
    "encoding": _check_encoding,
    "sheet": lambda value: value if isinstance(value, str) else whole_number("sheet", value, 1),
    "skip": lambda value: whole_number("skip", value, 0),
    "na": _check_markers,
    "date_format": _check_date_format,
    "level_case": lambda value: choice("level_case", value, ("keep", "fold")),
    "totals": lambda value: choice("totals", value, ("skip", "keep")),
}
