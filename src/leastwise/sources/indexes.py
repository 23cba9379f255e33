"""The index of a pandas frame, live or saved. A model may name its levels as columns, but `y ~ .` leaves them out."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from leastwise.sources.cells.periods import YEAR
from leastwise.sources.names import Index, holds

_DATED = re.compile(rf"{YEAR}($|Q[1-4]$|-\d\d($|-\d\d))")  # as pandas writes years, quarters, months and days


def index_names(given: Sequence[Any], dated: bool, columns: Sequence[str]) -> dict[int, str]:
    """What each level is called. One without a name is called as `reset_index` would call it.

    A single index without a name is offered only if it is `dated`, so that row numbers never pass for a variable
    called index. A column takes precedence over a level of the same name.
    """
    names = {level: f"level_{level}" if name is None else str(name) for level, name in enumerate(given)}
    if list(given) == [None]:
        if not dated:
            return {}
        names = {0: "level_0" if holds(columns, ["index"]) else "index"}
    return {level: name for level, name in names.items() if not holds(columns, [name])}


def are_dated(labels: Iterable[Any]) -> bool:
    """Whether the first labels of an index are dates, periods or years."""
    text = list(map(str, labels))
    return bool(text) and all(map(_DATED.match, text))


def unnamed_index(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Index:
    """The first columns of a text file or sheet that have no heading, as pandas writes an index without a name."""
    count = next((at for at, name in enumerate(header) if name), 0)
    if not count:
        return {}
    return index_names([None] * count, are_dated(row[0] for row in rows[:5]), header)


class SavedIndex(NamedTuple):
    """What pandas recorded of its index in an Arrow table or file."""

    names: Index
    counted: range | None = None  # An index that counts evenly is not stored. It follows the last column.


def saved_index(schema: Any) -> SavedIndex:
    try:
        about = schema.pandas_metadata or {}
        levels = about.get("index_columns", [])
        if len(levels) == 1 and isinstance(levels[0], dict):
            counted = range(levels[0]["start"], levels[0]["stop"], levels[0]["step"])
            name = index_names([levels[0]["name"]], are_dated(counted[:5]), schema.names).get(0)
            return SavedIndex({len(schema): name}, counted) if name else SavedIndex({})
        stored = [column for level in levels for column in about["columns"] if column["field_name"] == level]
        stored = [column for column in stored if column["field_name"] in schema.names]
        if not stored:
            return SavedIndex({})
        positions = [schema.names.index(column["field_name"]) for column in stored]
        others = [name for at, name in enumerate(schema.names) if at not in positions]
        dated = bool(re.search("date|period", f"{stored[0]['pandas_type']} {stored[0]['numpy_type']}"))
        names = index_names([column["name"] for column in stored], dated, others)
    except (ValueError, KeyError, TypeError, AttributeError):  # The record is not as pandas writes it.
        return SavedIndex({})
    return SavedIndex({positions[level]: name for level, name in names.items()})
