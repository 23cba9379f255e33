"""The step from the text of a flag, or of a field in a form, to the value that Python takes, and back."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import Any

from leastwise.errors import LeastwiseError, quoted


def split_pairs(option: str, texts: Iterable[str]) -> dict[str, str]:
    """Return the name and the value in each text of the form NAME=VALUE."""
    pairs = {}
    for text in texts:
        name_length = _find_equals_sign(text)
        if not name_length:
            raise LeastwiseError(f"--{option} takes a name, then =, then its value, not {quoted(text)}.", option=option)
        name = text[:name_length].strip().strip("`")
        pairs[name] = text[name_length + 1 :].strip()
    return pairs


def _find_equals_sign(text: str) -> int | None:
    """Return the position of the first = outside brackets and backticks. A term such as I(g == 'a') has its own."""
    depth = 0
    is_in_backticks = False
    for position, character in enumerate(text):
        if character == "`":
            is_in_backticks = not is_in_backticks
        elif character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        elif character == "=" and depth == 0 and not is_in_backticks:
            return position
    return None


def split_cells(text: str) -> list[str]:
    """Return the values between commas.

    As in a line of CSV, a value with a comma goes in quotes. Single ones serve too, as Windows' cmd takes the double.
    """
    if '"' not in text:
        text = re.sub(r"(^|,) *'([^']*)' *(?=,|$)", r'\1"\2"', text)
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [value.strip() for row in rows for value in row]


def split_lists(option: str, texts: Iterable[str]) -> dict[str, list[str]]:
    """Return the name and the values in each text of the form NAME=A,B,..."""
    return {name: split_cells(text) for name, text in split_pairs(option, texts).items()}


def split_rows(texts: Iterable[str]) -> dict[str, list[int | float | str | None]]:
    """Return the columns of some new rows, from texts of the form COLUMN=A,B,... A lone value stands for every row."""
    columns = {name: list(map(read_value, cells)) for name, cells in split_lists("at", texts).items()}
    row_count = max(map(len, columns.values()), default=0)
    for name, values in columns.items():
        if not values:
            raise LeastwiseError(f"Give a value for {quoted(name)}.", option="at")
        if len(values) not in (1, row_count):
            message = f"{quoted(name)} has {len(values)} values, and another column has {row_count}."
            raise LeastwiseError(f"{message} Give each column one value, or one for each row.", option="at")
    return {name: values * (row_count // len(values)) for name, values in columns.items()}


def split_numbers(option: str, text: str) -> list[float]:
    """Return the numbers between commas."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        message = f"--{option.replace('_', '-')} takes numbers with commas between them, not {quoted(text)}."
        raise LeastwiseError(message, option=option) from None


def split_names(texts: Iterable[str]) -> list[str]:
    """Return the names between the commas of all the texts."""
    names = (name.strip() for text in texts for name in text.split(","))
    return [name for name in names if name]


def split_spans(texts: Iterable[str]) -> list[tuple[str, int | str]]:
    """Return the heading and the count of columns in each TEXT=N. A bad count stays text, for the table to refuse."""
    spans: list[tuple[str, int | str]] = []
    for text in texts:
        heading, _, count = text.rpartition("=")
        spans.append((heading.strip(), int(count) if count.strip().isdecimal() else count))
    return spans


def read_value(text: str) -> int | float | str | None:
    """Return the whole number, the number or the None that the text spells, or else the text."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None if text.casefold() == "none" else text


def split_values(text: str) -> list[int | float | str | None]:
    """Return the values between commas, each as `read_value` gives it."""
    return [read_value(part.strip()) for part in text.split(",")]


def as_texts(value: Any) -> list[str]:
    """Return the texts that spell a value: one for each item of a list or a dict, and one for anything else."""
    if isinstance(value, tuple):
        return [_cells(value)]
    if isinstance(value, Mapping):
        value = list(value.items())
    items = value if isinstance(value, list) else [value]
    return [_pair(*item) if isinstance(item, tuple) else str(item) for item in items]


def _pair(name: str, value: Any) -> str:
    """Return NAME=VALUE, or NAME=A,B for several values."""
    if "=" in name and "(" not in name:
        name = f"`{name}`"
    return f"{name}={_cells(value) if isinstance(value, list) else value}"


def _cells(values: Iterable[Any]) -> str:
    """Return values with commas between them. As in a line of CSV, one that has a comma or a quote is quoted."""
    texts = map(str, values)
    return ",".join('"' + text.replace('"', '""') + '"' if set(text) & set(",\"'") else text for text in texts)
