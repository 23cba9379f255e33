"""The matching of the names in a request to the columns of the data.

Each matched column has a set of *roles*, which say what the model wants of it:

    numbers, factors, keys, either   The field of the `Request` that names it.
    rest                             It is among the columns that `y ~ .` stands for.
    shown                            There is no request, and the data are only to be shown.
    unnamed                          It is shown, and has no heading.
    verbatim                         It is passed through as it was written.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.sources.table import Request

Roles = dict[str, set[str]]  # for each key
Index = Mapping[int, str]  # the names of the columns that are an index, by position, which may follow the last column

# What R and pandas call the row names that they write out.
ROW_NAMES = ("", "Unnamed: 0", "__index_level_0__")


class MissingColumn(LeastwiseError):
    """The data have no column of the name in `column`."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class MatchedColumns(NamedTuple):
    """Each key's position among the columns of the data, and its roles."""

    positions: dict[str, int]
    roles: Roles


def folded(name: str) -> str:
    """Return a name in lower case, with its accents composed and its spaces single."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def holds(columns: Iterable[str], names: Iterable[str]) -> bool:
    """Say whether all the names are among the columns, in any letter case."""
    return set(map(folded, names)) <= set(map(folded, columns))


def position(name: str, columns: Sequence[str], within: str = "the data") -> int:
    """Return the position of the column that `name` spells exactly, else of the only one it spells in any case."""
    if columns.count(name) == 1:
        return columns.index(name)
    if name in columns:
        numbers = listed(str(number) for number, column in enumerate(columns, 1) if column == name)
        raise LeastwiseError(f"Columns {numbers} of {within} are each named {quoted(name)}. Rename all but one.")
    wanted = folded(name)
    matches = [place for place, column in enumerate(columns) if folded(column) == wanted]
    if len(matches) == 1:
        return matches[0]
    if not matches:
        hint = suggestion(name, filter(None, columns))
        raise MissingColumn(f"There is no column {quoted(name)} in {within}. {hint}", name)
    spellings = listed((quoted(columns[place]) for place in matches), last="or")
    raise LeastwiseError(f"{quoted(name)} could be {spellings} in {within}. Spell it exactly.")


def with_index(columns: Sequence[str], index: Index) -> list[str]:
    """Return the names by which a model may ask for the columns, the levels of the index among them."""
    names = list(columns)
    for place, name in index.items():
        while len(names) <= place:
            names.append("")
        names[place] = name
    return names


def select(request: Request | None, columns: Sequence[str], index: Index, within: str = "the data") -> MatchedColumns:
    """Return each key's column and roles. Keys with the role "rest" come first, in the data's order."""
    if request is None:
        return select_all(columns)
    if request.verbatim:
        positions = select_all(columns).positions
        return MatchedColumns(positions, {name: {"verbatim"} for name in positions})
    columns = with_index(columns, index)
    request = _with_inputs_of_computed(request, columns)
    positions = _named_positions(request, columns, index, within)
    roles: Roles = {name: set() for name in positions}
    for role in ("numbers", "factors", "keys", "either"):
        for name in getattr(request, role):
            roles[name].add(role)
    if not request.rest:
        return MatchedColumns(positions, roles)
    rest = _rest_positions(request, columns, index, positions, within)
    for key in rest:
        roles.setdefault(key, set()).add("rest")
    return MatchedColumns(rest | positions, roles)


def _with_inputs_of_computed(request: Request, columns: Sequence[str]) -> Request:
    """Return the request with each computed or combined column that the data lack replaced by its ingredients."""
    for name, inputs in request.computed.items():
        if holds(columns, [name]):
            continue
        numbers = [other for other in request.numbers if other != name]
        without = [other for other in request.without if other != name]
        request = replace(request, numbers=(*numbers, *inputs), without=tuple(without))
    for name, parts in request.combined.items():
        if holds(columns, [name]):
            continue
        keys = [other for other in request.keys if other != name]
        without = [other for other in request.without if other != name]
        request = replace(request, keys=(*keys, *parts), without=(*without, *parts))
    return request


def _named_positions(request: Request, columns: Sequence[str], index: Index, within: str) -> dict[str, int]:
    """Return the position of each column that the request names."""
    try:
        return {name: position(name, columns, within) for name in request.names}
    except MissingColumn as error:
        if not index:
            raise
        offer = f"The index can be named as {listed(map(quoted, index.values()))}."
        raise MissingColumn(f"{error} {offer}", error.column) from None


def _rest_positions(
    request: Request, columns: Sequence[str], index: Index, named: Mapping[str, int], within: str
) -> dict[str, int]:
    """Return the columns that `y ~ .` stands for. One that is also named keeps its first spelling as its key."""
    key_at = {place: name for name, place in reversed(list(named.items()))}
    left_out = {position(name, columns, within) for name in request.without} | index.keys()
    usable = [place for place, column in enumerate(columns) if place not in left_out and column not in ROW_NAMES]
    count = len(set(usable) - set(key_at))
    if request.most_columns is not None and count > request.most_columns:
        raise LeastwiseError(
            f"The design would pass the limit of {request.most_columns:,} columns: the dot stands for {count:,}. "
            "Name the regressors."
        )
    occurrences = Counter(columns)
    rest = {}
    for place in usable:
        key = key_at.get(place, columns[place])
        if place in key_at or occurrences[key] == 1:
            rest[key] = place
        else:
            rest[key] = position(key, columns, within)  # which refuses a name that two columns bear
    return rest


def select_all(columns: Sequence[str]) -> MatchedColumns:
    """Return every column under a name of its own, for showing the data rather than fitting it."""
    positions: dict[str, int] = {}
    roles: Roles = {}
    for place, column in enumerate(columns):
        key = column
        if not column and place > 0:  # A first column of row names may stay without one.
            key = f"column_{place + 1}"
        while key in positions or (key != column and key in columns):
            key += f"_{place + 1}"
        positions[key] = place
        roles[key] = {"shown"} if column else {"shown", "unnamed"}
    return MatchedColumns(positions, roles)
