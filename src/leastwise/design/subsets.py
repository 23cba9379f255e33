"""A table's rows, split into groups that are each a table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.design.inputs import Opened
from leastwise.design.sample import MOST_ROWS
from leastwise.design.selection import with_derived
from leastwise.execution.reduction import Span
from leastwise.formula.tree import Node, spell
from leastwise.sources.table import Partition, Result, Table, level_names


class Subset(Table):
    def __init__(self, whole: Table, rows: Integers, partition: Partition) -> None:
        self.whole, self.rows, self._partition = whole, rows, partition
        self.schema, self.size, self.descriptions = whole.schema, len(rows), whole.descriptions
        self.ordered, self.periods, self.value_labels = whole.ordered, whole.periods, whole.value_labels

    def partitions(self) -> Iterator[Partition]:
        yield self._partition

    def frames(self) -> Iterator[pl.DataFrame]:
        start = 0
        for frame in self.whole.frames():
            yield frame[self.rows[slice(*self.rows.searchsorted([start, start + frame.height]))] - start]
            start += frame.height

    def locate(self, row: int) -> str:
        return self.whole.locate(int(self.rows[row]))

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        return self.whole.export(frame, None if rows is None else self.rows[rows])


def _every_column(derived: Sequence[Any], span: Span) -> list[dict[str, Any]]:
    partition = with_derived(span, derived)
    return [
        {name: read(span.start, span.stop) for name, read in part.items()}
        for part in (partition.numbers, partition.codes)
    ]


def _part(values: Any, start: int, stop: int) -> Any:
    return values[start:stop]


def _in_memory(opened: Opened) -> list[dict[str, Any]]:
    """Every column of numbers, and every column of codes. Each is joined as its pieces are let go."""
    pieces = list(opened.executor.map(opened.table, MOST_ROWS, partial(_every_column, opened.derived)))
    return [
        {name: np.concatenate([piece.pop(name) for piece in part]) for name in list(part[0])}
        for part in zip(*pieces, strict=True)
    ]


def split(opened: Opened, by: Sequence[str]) -> tuple[list[tuple[Mapping[str, str], Subset]], int]:
    """Each group in the order of its levels, and how many rows are in none. Lags come first. All is in memory."""
    if not (parts := _in_memory(opened)):
        return [], 0
    table, (numbers, codes) = opened.table, parts
    keys = np.array([codes[name] for name in by])
    order = np.lexsort(keys[::-1])
    order = order[keys.min(axis=0)[order] >= 0]
    lost = keys.shape[1] - len(order)
    if not len(order):
        return [], lost
    for part in parts:
        for name in part:
            part[name] = part[name].take(order)
    keys = keys[:, order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    names = {name: level_names(table.schema.labels[name], codes[name][starts]) for name in by}
    groups: list[tuple[Mapping[str, str], Subset]] = []
    for index, rows in enumerate(map(slice, starts, [*starts[1:], len(order)])):
        read, code = (
            {name: partial(_part, values[rows]) for name, values in part.items()} for part in (numbers, codes)
        )
        subset = Subset(table, order[rows], Partition(len(order[rows]), read, code))
        groups.append(({name: names[name][index] for name in by}, subset))
    return groups, lost


def condition_of(levels: Mapping[str, str], table: Table, where: str | None) -> str:
    """The `where` that picks a group's rows from the whole table."""
    parts = [f"({where})"] if where else []
    for name, level in levels.items():
        quote = "" if table.schema.labels[name].dtype.is_numeric() else '"' if "'" in level else "'"
        parts.append(f"{spell(Node('name', 0, name), backticks=True)} == {quote}{level}{quote}")
    return " & ".join(parts)
