"""Matching the names in a request to the columns of the data."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.sources.table import Request

Roles = dict[str, set[str]]  # for each key, the fields of the Request that name it
Index = Mapping[int, str]  # the names of the columns that are an index, by position, which may follow the last column

# What R and pandas call the row names that they write out.
ROW_NAMES = ("", "Unnamed: 0", "__index_level_0__")


class MissingColumn(LeastwiseError):
    """The data have no column of the name in `column`."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def holds(columns: Iterable[str], names: Iterable[str]) -> bool:
    return set(map(folded, names)) <= set(map(folded, columns))


def position(name: str, columns: Sequence[str], within: str = "the data") -> int:
    """The column that `name` spells exactly, else the only one that it spells in any letter case."""
    if columns.count(name) == 1:
        return columns.index(name)
    wanted = folded(name)
    found = [i for i, column in enumerate(columns) if column == name]
    found = found or [i for i, column in enumerate(columns) if folded(column) == wanted]
    if len(found) == 1:
        return found[0]
    if not found:
        hint = suggestion(name, filter(None, columns))
        raise MissingColumn(f"There is no column {quoted(name)} in {within}. {hint}", name)
    if name in columns:
        numbers = listed(str(i + 1) for i in found)
        raise LeastwiseError(f"Columns {numbers} of {within} are each named {quoted(name)}. Rename all but one.")
    spellings = listed((quoted(columns[i]) for i in found), last="or")
    raise LeastwiseError(f"{quoted(name)} could be {spellings} in {within}. Spell it exactly.")


def with_index(columns: Sequence[str], index: Index) -> list[str]:
    """The names by which a model may ask for the columns."""
    count = max(len(columns), max(index, default=0) + 1)
    return [index.get(at, columns[at] if at < len(columns) else "") for at in range(count)] if index else list(columns)


def select(
    request: Request | None, columns: Sequence[str], index: Index, within: str = "the data"
) -> tuple[dict[str, int], Roles]:
    """Each key's column and roles. Keys with the role "rest" come first, in the data's order."""
    if request is None:
        return select_all(columns)
    if request.verbatim:
        positions = select_all(columns)[0]
        return positions, {name: {"verbatim"} for name in positions}
    columns = with_index(columns, index)
    for name, inputs in request.computed.items():
        if not holds(columns, [name]):
            numbers, without = ([own for own in names if own != name] for names in (request.numbers, request.without))
            request = replace(request, numbers=(*numbers, *inputs), without=tuple(without))
    try:
        positions = {name: position(name, columns, within) for name in request.names}
    except MissingColumn as error:
        if not index:
            raise
        offer = f"The index can be named as {listed(map(quoted, index.values()))}."
        raise MissingColumn(f"{error} {offer}", error.column) from None
    roles: Roles = {name: set() for name in positions}
    for role in ("numbers", "factors", "keys", "either"):
        for name in getattr(request, role):
            roles[name].add(role)
    if not request.rest:
        return positions, roles
    spelt = {at: name for name, at in reversed(positions.items())}
    left_out = {position(name, columns, within) for name in request.without} | index.keys()
    usable = [at for at, column in enumerate(columns) if at not in left_out and column not in ROW_NAMES]
    if request.most_columns is not None and (count := len(set(usable) - set(spelt))) > request.most_columns:
        raise LeastwiseError(
            f"The design would pass the limit of {request.most_columns:,} columns: the dot stands for {count:,}. "
            "Name the regressors."
        )
    rest, counts = {}, Counter(columns)
    for at in usable:
        key = spelt.get(at, columns[at])
        rest[key] = at if at in spelt or counts[key] == 1 else position(key, columns, within)
        roles.setdefault(key, set()).add("rest")
    return rest | positions, roles


def select_all(columns: Sequence[str]) -> tuple[dict[str, int], Roles]:
    """Every column under a name of its own, for showing the data rather than fitting it."""
    positions: dict[str, int] = {}
    for index, column in enumerate(columns):
        key = column or (f"column_{index + 1}" if index else "")
        while key in positions or (key != column and key in columns):
            key += f"_{index + 1}"
        positions[key] = index
    return positions, {key: {"shown"} if columns[i] else {"shown", "unnamed"} for key, i in positions.items()}
