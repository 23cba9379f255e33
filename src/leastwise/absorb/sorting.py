"""Rows brought together by group, in memory that does not grow with them where they come grouped."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError
from leastwise.execution.threads import ordered_map
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import spread
from leastwise.sources.store import HELD_BYTES

BATCH_ROWS = 1 << 17
# Rows count as shuffled if the key changes often among the first ones, though their groups are not small.
_FIRST_ROWS = 1024
_MANY_CHANGES = 600  # of the key, among those rows
_SMALL_GROUP = 2.5  # rows, on average

Fields = Sequence[Any]  # arrays with a column for each row, or None
KeyedRows = tuple[Integers, Fields]  # some rows' keys, and their fields


def columns_of(fields: Fields, rows: slice | Integers) -> list[Any]:
    """Return the fields of some of the rows. A slice makes no copy."""
    if isinstance(rows, slice):
        return [None if field is None else field[:, rows] for field in fields]
    return [None if field is None else field.take(rows, 1) for field in fields]


def bounds_of(sizes: Integers) -> Integers:
    """Return where each of some adjacent groups starts, and then where the last ends."""
    return np.concatenate([[0], sizes.cumsum()])


def cuts(bounds: Integers, rows: int) -> Iterator[tuple[int, int]]:
    """Return ranges of whole groups with about so many rows in each."""
    firsts = bounds.searchsorted(range(bounds[0], bounds[-1], rows))
    return pairwise(np.unique([*firsts, len(bounds) - 1]).tolist())


def _allocate(like: Any, size: int, spools: bool) -> Any:
    """Return room for a field of so many rows. If `spools` and that is large, it lies in a nameless temporary file."""
    needed = len(like) * size * like.itemsize
    if not spools or needed <= HELD_BYTES:
        return np.empty((len(like), size), like.dtype)  # Pages that stay untouched cost nothing.
    if shutil.disk_usage(tempfile.gettempdir()).free < 2 * needed:  # A mapped file on a full disk kills the process.
        raise LeastwiseError(
            f"Absorbing needs {2 * needed / 1e9:.1f} GB of temporary space. Set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, like.dtype, "w+", shape=(len(like), size)))


class Sorter:
    """A counting sort, for keys whose numbers of rows are known."""

    def __init__(self, sizes: Integers, spools: bool) -> None:
        self.bounds = bounds_of(sizes)
        self.free = self.bounds[:-1].copy()  # each key's next place
        self.fields: list[Any] = []
        self._spools = spools

    def add(self, pieces: Iterable[KeyedRows], threads: int = 1) -> None:
        """Put some rows in their places. Those are given out in order, and only the copying is shared by threads."""
        for _ in ordered_map(self._fill, map(self._reserve, pieces), threads):
            pass

    def _reserve(self, piece: KeyedRows) -> tuple[Integers, Fields]:
        keys, fields = piece
        if not self.fields:
            size = int(self.bounds[-1])
            self.fields = [None if field is None else _allocate(field, size, self._spools) for field in fields]
        return absorbing.places(keys, self.free), fields

    def _fill(self, piece: tuple[Integers, Fields]) -> None:
        places, fields = piece
        for sorted_field, field in zip(self.fields, fields, strict=True):
            if field is not None:
                for values, out in zip(field, sorted_field, strict=True):
                    absorbing.put(places, values, out)


class Batch(NamedTuple):
    """Some whole groups, each of which is one or more whole runs."""

    keys: Integers  # of the runs
    bounds: Integers  # of the runs, among the rows
    groups: Integers  # the groups' bounds among the runs
    fields: Fields

    @property
    def group_bounds(self) -> Integers:
        """The groups' bounds among the rows."""
        return self.bounds[self.groups]

    def between(self, low: int, high: int) -> "Batch":
        """Return the groups from `low` up to `high`, with no copy of their rows."""
        first = self.groups[low]
        last = self.groups[high]
        bounds = self.bounds[first : last + 1]
        fields = columns_of(self.fields, slice(bounds[0], bounds[-1]))
        return Batch(self.keys[first:last], bounds - bounds[0], self.groups[low : high + 1] - first, fields)


def _bounds_of_equals(values: Integers) -> Integers:
    """Return the bounds of the stretches of equal values."""
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])


def _copied(piece: KeyedRows) -> KeyedRows:
    keys, fields = piece
    return keys.copy(), columns_of(fields, np.arange(len(keys)))


class Grouper:
    """Turns blocks into batches of whole groups.

    A run is the rows with one key. A group is one run, or the runs with one owner, whose keys must be adjacent.
    """

    def __init__(self, sizes: Integers, owners: Integers | None, spools: bool) -> None:
        """`sizes` and `owners` have a value for each key."""
        self._sizes = sizes
        self._owners = owners
        self._spools = spools
        self._runs_of_owner = None if owners is None else np.bincount(owners)

    def _groups(self, keys: Integers) -> Integers:
        """Return the bounds of the groups among runs with these keys."""
        return np.arange(len(keys) + 1) if self._owners is None else _bounds_of_equals(self._owners[keys])

    def _look_shuffled(self, keys: Integers) -> bool:
        first = keys[:_FIRST_ROWS]
        changes = np.count_nonzero(first[1:] != first[:-1])
        return bool(changes > _MANY_CHANGES and self._sizes[first].mean() > _SMALL_GROUP)

    def split(self, keys: Integers, fields: Fields) -> tuple[Batch | None, Sequence[KeyedRows]]:
        """Return the groups that a block holds whole, if its rows come grouped, and the rows that must be sorted."""
        if self._look_shuffled(keys):
            return None, [(keys, fields)]
        bounds = _bounds_of_equals(keys)
        runs = keys[bounds[:-1]]
        groups = self._groups(runs)
        is_whole = np.diff(bounds) == self._sizes[runs]
        if self._owners is not None and self._runs_of_owner is not None:
            has_every_run = np.diff(groups) == self._runs_of_owner[self._owners[runs[groups[:-1]]]]
            is_whole = np.logical_and.reduceat(is_whole, groups[:-1]) & has_every_run
        # Only the groups at the block's two ends may be cut.
        low = 0 if is_whole[0] else 1
        high = len(is_whole) if is_whole[-1] else len(is_whole) - 1
        if low >= high or not is_whole[low:high].all():
            return None, [(keys, fields)]
        ends = slice(bounds[groups[low]]), slice(bounds[groups[high]], None)
        rest = [(keys[end], columns_of(fields, end)) for end in ends if len(keys[end])]
        return Batch(runs, bounds, groups, fields).between(low, high), rest

    def batches(self, pieces: Iterable[tuple[Batch | None, Sequence[KeyedRows]]]) -> Iterator[Batch]:
        """Yield the batches that `split` found in each block, and then those of the rows that had to be sorted."""
        sorter = None
        waiting: list[KeyedRows] = []
        for batch, rest in pieces:
            if batch is None:
                waiting += rest
            else:
                yield batch
                # Grouped rows leave only the ends of blocks, which are copied so as to free the blocks.
                waiting += map(_copied, rest)
            if sorter or sum(len(keys) for keys, _ in waiting) > BATCH_ROWS // 2:
                sorter = sorter or Sorter(self._sizes, self._spools)
                sorter.add(waiting)
                waiting = []
        if waiting:  # They are few, and need room only for themselves.
            all_keys = np.concatenate([keys for keys, _ in waiting])
            sorter = Sorter(np.bincount(all_keys, minlength=len(self._sizes)), spools=False)
            sorter.add(waiting)
        if sorter:
            yield from self._sorted_batches(sorter)

    def _sorted_batches(self, sorter: Sorter) -> Iterator[Batch]:
        keys = np.flatnonzero(sorter.free > sorter.bounds[:-1])
        groups = self._groups(keys)
        bounds = bounds_of(self._sizes[keys])
        for low, high in cuts(bounds[groups], BATCH_ROWS):
            runs = keys[groups[low] : groups[high]]
            sizes = self._sizes[runs]
            rows: slice | Integers
            if runs[-1] - runs[0] < len(runs):  # They are adjacent.
                rows = slice(sorter.bounds[runs[0]], sorter.bounds[runs[-1] + 1])
            else:
                rows = spread(sorter.bounds[runs], sizes)
            yield Batch(runs, bounds_of(sizes), groups[low : high + 1] - groups[low], columns_of(sorter.fields, rows))
