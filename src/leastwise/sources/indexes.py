"""The index of a pandas frame, live or saved. A model may name its levels as columns, but `y ~ .` leaves them out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from leastwise.sources.cells.periods import YEAR
from leastwise.sources.names import Index, holds

SAMPLE_LABELS = 5  # the first labels of an index, which are enough to show whether it is dated
_DATED = re.compile(rf"{YEAR}($|Q[1-4]$|-\d\d($|-\d\d))")  # as pandas writes years, quarters, months and days


def index_names(given: Sequence[Any], is_dated: bool, columns: Sequence[str]) -> dict[int, str]:
    """Return the name of each level, by its position. One without a name is called as `reset_index` would call it.

    A single index without a name is offered only if it is dated, so that row numbers never pass for a variable
    called index. A column takes precedence over a level of the same name.
    """
    if list(given) != [None]:
        names = {level: f"level_{level}" if name is None else str(name) for level, name in enumerate(given)}
    elif is_dated:
        names = {0: "level_0" if holds(columns, ["index"]) else "index"}
    else:
        return {}
    return {level: name for level, name in names.items() if not holds(columns, [name])}


def are_dated(labels: Iterable[Any]) -> bool:
    """Say whether these labels of an index are dates, periods or years."""
    text = list(map(str, labels))
    return bool(text) and all(map(_DATED.match, text))


def unnamed_index(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Index:
    """Return the first columns of a text file or sheet that have no heading, as pandas writes an unnamed index."""
    level_count = next((position for position, name in enumerate(header) if name), 0)
    if not level_count:
        return {}
    is_dated = are_dated(row[0] for row in rows[:SAMPLE_LABELS])
    return index_names([None] * level_count, is_dated, header)


class SavedIndex(NamedTuple):
    """What pandas recorded of its index in an Arrow table or file."""

    names: Index
    counted: range | None = None  # An index that counts evenly is not stored. It follows the last column.


def saved_index(schema: Any) -> SavedIndex:
    """Return the index that an Arrow schema records. It has no names if there is none that a model could use."""
    try:
        metadata = schema.pandas_metadata or {}
        levels = metadata.get("index_columns", [])
        if len(levels) == 1 and isinstance(levels[0], dict):
            return _range_index(levels[0], schema)
        described = [column for level in levels for column in metadata["columns"] if column["field_name"] == level]
        return _stored_index(described, schema)
    except (ValueError, KeyError, TypeError, AttributeError):  # The record is not as pandas writes it.
        return SavedIndex({})


def _range_index(record: Mapping[str, Any], schema: Any) -> SavedIndex:
    """Return an index that pandas recorded as its start, stop and step."""
    counted = range(record["start"], record["stop"], record["step"])
    is_dated = are_dated(counted[:SAMPLE_LABELS])
    name = index_names([record["name"]], is_dated, schema.names).get(0)
    return SavedIndex({len(schema): name}, counted) if name else SavedIndex({})


def _stored_index(described: Sequence[Mapping[str, Any]], schema: Any) -> SavedIndex:
    """Return an index whose levels pandas stored as columns, given its description of each."""
    levels = [level for level in described if level["field_name"] in schema.names]
    if not levels:
        return SavedIndex({})
    positions = [schema.names.index(level["field_name"]) for level in levels]
    other_columns = [name for position, name in enumerate(schema.names) if position not in positions]
    first_types = f"{levels[0]['pandas_type']} {levels[0]['numpy_type']}"
    is_dated = bool(re.search("date|period", first_types))
    names = index_names([level["name"] for level in levels], is_dated, other_columns)
    return SavedIndex({positions[level]: name for level, name in names.items()})
