"""A table's rows, split into groups that are each a table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.design.inputs.derivation import Opened
from leastwise.design.sample import MOST_ROWS
from leastwise.design.selection import AddColumns, with_derived
from leastwise.execution.reduction import Span
from leastwise.formula.tree import Node, spell
from leastwise.sources.table import Partition, Result, Table, level_names

_Arrays = dict[str, Any]  # by the column's name


class Subset(Table):
    """Some rows of a table, held in memory. Messages and row-level output name them as the whole table does."""

    def __init__(self, whole: Table, rows: Integers, partition: Partition) -> None:
        self.whole = whole
        self.rows = rows  # their positions in the whole, in order
        self._partition = partition
        self.size = len(rows)
        self.schema = whole.schema
        self.descriptions = whole.descriptions
        self.codebook = whole.codebook
        self.ordered = whole.ordered
        self.periods = whole.periods
        self.value_labels = whole.value_labels

    def partitions(self) -> Iterator[Partition]:
        """Yield all the rows as one partition."""
        yield self._partition

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the subset's rows of each of the whole table's frames."""
        start = 0
        for frame in self.whole.frames():
            stop = start + frame.height
            low, high = self.rows.searchsorted([start, stop])
            yield frame[self.rows[low:high] - start]
            start = stop

    def locate(self, row: int) -> str:
        """Name the row at this position in the subset, as its user knows it."""
        return self.whole.locate(int(self.rows[row]))

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        """Return a result in the user's own kind of frame. `rows` are positions in the subset."""
        return self.whole.export(frame, None if rows is None else self.rows[rows])


def _read_span(derived: Sequence[AddColumns], span: Span) -> tuple[_Arrays, _Arrays]:
    """Return every column of numbers and every column of codes in a span, the derived ones too."""
    partition = with_derived(span, derived)
    numbers = {name: read(span.start, span.stop) for name, read in partition.numbers.items()}
    codes = {name: read(span.start, span.stop) for name, read in partition.codes.items()}
    return numbers, codes


def _join(pieces: Sequence[_Arrays]) -> _Arrays:
    """Return the whole of each column. Its pieces are let go as it is joined, so that the data are not held twice."""
    names = list(pieces[0])
    return {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in names}


def _read_rows(values: Any, start: int, stop: int) -> Any:
    return values[start:stop]


def _readers(columns: _Arrays, start: int, stop: int) -> dict[str, Any]:
    """Return a partition's readers of these rows of each column."""
    return {name: partial(_read_rows, values[start:stop]) for name, values in columns.items()}


def split(opened: Opened, by: Sequence[str]) -> tuple[list[tuple[Mapping[str, str], Subset]], int]:
    """Return each group's levels and rows, in the order of the levels, and how many rows are in no group.

    Lags are taken before the split. Every column is read into memory.
    """
    table = opened.table
    pieces = list(opened.executor.map(table, MOST_ROWS, partial(_read_span, opened.derived)))
    if not pieces:
        return [], 0
    numbers = _join([piece for piece, _ in pieces])
    codes = _join([piece for _, piece in pieces])

    keys = np.array([codes[name] for name in by])
    order = np.lexsort(keys[::-1])  # which sorts by its last key first
    has_group = keys.min(axis=0) >= 0
    order = order[has_group[order]]
    ungrouped = len(has_group) - len(order)
    if not len(order):
        return [], ungrouped
    for columns in (numbers, codes):
        for name in columns:
            columns[name] = columns[name].take(order)

    starts = np.flatnonzero(np.diff(keys[:, order], prepend=-1).any(axis=0))
    names = {name: level_names(table.schema.labels[name], codes[name][starts]) for name in by}
    groups: list[tuple[Mapping[str, str], Subset]] = []
    for index, (start, stop) in enumerate(pairwise([*starts.tolist(), len(order)])):
        partition = Partition(stop - start, _readers(numbers, start, stop), _readers(codes, start, stop))
        levels = {name: names[name][index] for name in by}
        groups.append((levels, Subset(table, order[start:stop], partition)))
    return groups, ungrouped


def _spell_level(level: str, labels: pl.Series) -> str:
    """Return a level as a condition spells it: a number as it is, and text in quotes that it does not hold."""
    if labels.dtype.is_numeric():
        return level
    quote = '"' if "'" in level else "'"
    return f"{quote}{level}{quote}"


def condition_of(levels: Mapping[str, str], table: Table, where: str | None) -> str:
    """Return the where= that picks a group's rows from the whole table."""
    conditions = [f"({where})"] if where else []
    for name, level in levels.items():
        column = spell(Node("name", 0, name), backticks=True)
        conditions.append(f"{column} == {_spell_level(level, table.schema.labels[name])}")
    return " & ".join(conditions)
