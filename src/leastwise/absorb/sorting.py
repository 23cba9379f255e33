"""Rows brought together by group, in memory that does not grow with them where they come grouped."""

import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError
from leastwise.execution.threads import ordered_map
from leastwise.kernels import absorbing as kernels
from leastwise.kernels.cell_table import spread
from leastwise.sources.store import HELD_BYTES

BATCH_ROWS = 1 << 17
Fields = Sequence[Any]  # arrays with a column for each row, or None


def _allocate(like: Any, size: int, spool: bool) -> Any:
    """Past the limit that columns have, in a nameless temporary file. Pages that stay untouched cost nothing."""
    needed = len(like) * size * like.itemsize
    if not spool or needed <= HELD_BYTES:
        return np.empty((len(like), size), like.dtype)
    if shutil.disk_usage(tempfile.gettempdir()).free < 2 * needed:  # A mapped file on a full disk kills the process.
        raise LeastwiseError(
            f"Absorbing needs {2 * needed / 1e9:.1f} GB of temporary space. Set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, like.dtype, "w+", shape=(len(like), size)))


def columns_of(fields: Fields, rows: slice | Integers) -> list[Any]:
    return [
        None if field is None else field[:, rows] if isinstance(rows, slice) else field.take(rows, 1)
        for field in fields
    ]


def bounds_of(sizes: Integers) -> Integers:
    return np.concatenate([[0], sizes.cumsum()])


def cuts(bounds: Integers, rows: int) -> Iterator[tuple[int, int]]:
    """Ranges of groups with about so many rows in each."""
    return pairwise(np.unique([*bounds.searchsorted(range(bounds[0], bounds[-1], rows)), len(bounds) - 1]).tolist())


class Sorter:
    """A counting sort, for groups whose sizes are known."""

    def __init__(self, sizes: Integers, spool: bool) -> None:
        self.bounds, self._spool = bounds_of(sizes), spool
        self.free, self.fields = self.bounds[:-1].copy(), list[Any]()

    def add(self, pieces: Iterable[tuple[Integers, Fields]], threads: int = 1) -> None:
        """Each piece is some rows' groups and fields."""
        deque(ordered_map(self._fill, map(self._reserve, pieces), threads), 0)

    def _reserve(self, piece: tuple[Integers, Fields]) -> tuple[Integers, Fields]:
        groups, fields = piece
        if not self.fields:
            self.fields = [None if f is None else _allocate(f, int(self.bounds[-1]), self._spool) for f in fields]
        return kernels.places(groups, self.free), fields

    def _fill(self, piece: tuple[Integers, Fields]) -> None:
        places, fields = piece
        for held, field in zip(self.fields, fields, strict=True):
            for row in range(0 if field is None else len(field)):
                kernels.put(places, field[row], held[row])


class Batch(NamedTuple):
    """Whole groups, each as whole runs."""

    keys: Integers  # of the runs
    bounds: Integers  # of the runs, among the rows
    groups: Integers  # the groups' bounds among the runs
    fields: Fields

    def between(self, low: int, high: int) -> "Batch":
        """Return the groups from `low` up to `high`, with no copy of their rows."""
        first, last = self.groups[low], self.groups[high]
        bounds = self.bounds[first : last + 1]
        fields = columns_of(self.fields, slice(bounds[0], bounds[-1]))
        return Batch(self.keys[first:last], bounds - bounds[0], self.groups[low : high + 1] - first, fields)

    @property
    def group_bounds(self) -> Integers:
        return self.bounds[self.groups]


def _changes(values: Integers) -> Integers:
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])


class Grouper:
    """A run is the rows with one key. A group is one run, or the runs with one owner, whose keys are adjacent."""

    def __init__(self, sizes: Integers, owners: Integers | None, spool: bool) -> None:
        self.sizes, self.owners, self.spool = sizes, owners, spool
        self.runs = None if owners is None else np.bincount(owners)

    def _groups(self, keys: Integers) -> Integers:
        return np.arange(len(keys) + 1) if self.owners is None else _changes(self.owners[keys])

    def split(self, keys: Integers, fields: Fields) -> tuple[Batch | None, Sequence[tuple[Integers, Fields]]]:
        """The groups that a block holds whole, if its rows come grouped, and the rows that must be sorted."""
        if (
            np.count_nonzero(keys[1:1024] != keys[:1023][: len(keys) - 1]) > 600
            and self.sizes[keys[:1024]].mean() > 2.5
        ):
            return None, [(keys, fields)]
        bounds = _changes(keys)
        runs = keys[bounds[:-1]]
        groups, whole = self._groups(runs), np.diff(bounds) == self.sizes[runs]
        if self.owners is not None and self.runs is not None:
            whole = np.logical_and.reduceat(whole, groups[:-1]) & (
                np.diff(groups) == self.runs[self.owners[runs[groups[:-1]]]]
            )
        low, high = int(not whole[0]), len(whole) - int(not whole[-1])
        if low >= high or not whole[low:high].all():
            return None, [(keys, fields)]
        first, last = groups[low], groups[high]
        start, stop = bounds[first], bounds[last]
        rest = [(keys[ends], columns_of(fields, ends)) for ends in (slice(start), slice(stop, None)) if len(keys[ends])]
        inside = columns_of(fields, slice(start, stop))
        return Batch(runs[first:last], bounds[first : last + 1] - start, groups[low : high + 1] - first, inside), rest

    def batches(self, pieces: Iterable[tuple[Batch | None, Sequence[tuple[Integers, Fields]]]]) -> Iterator[Batch]:
        sorter, waiting = None, list[tuple[Integers, Fields]]()
        for batch, rest in pieces:
            yield from filter(None, [batch])
            # Grouped rows leave only the ends of blocks, which are copied so as to free the blocks, and sorted last.
            waiting += rest if batch is None else [(k.copy(), columns_of(f, np.arange(len(k)))) for k, f in rest]
            if sorter or sum(len(keys) for keys, _ in waiting) > BATCH_ROWS // 2:
                sorter = sorter or Sorter(self.sizes, self.spool)
                sorter.add(waiting)
                waiting = []
        if waiting:
            sorter = Sorter(np.bincount(np.concatenate([k for k, _ in waiting]), minlength=len(self.sizes)), False)
            sorter.add(waiting)
        if sorter is None:
            return
        keys = np.flatnonzero(sorter.free > sorter.bounds[:-1])
        groups, bounds = self._groups(keys), bounds_of(self.sizes[keys])
        for low, high in cuts(bounds[groups], BATCH_ROWS):
            runs = keys[groups[low] : groups[high]]
            adjacent = runs[-1] - runs[0] < len(runs)
            rows = (
                slice(*sorter.bounds[[runs[0], runs[-1] + 1]])
                if adjacent
                else spread(sorter.bounds[runs], self.sizes[runs])
            )
            yield Batch(
                runs, bounds_of(self.sizes[runs]), groups[low : high + 1] - groups[low], columns_of(sorter.fields, rows)
            )
