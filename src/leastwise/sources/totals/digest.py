"""A table of any length, reduced to what the search for totals needs.

An *entry* of the digest is either one row, or a *stretch* of consecutive rows that it holds the sums of. The rows at
the ends of each run and the rows that have labels are entries of their own.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.sources.table import NO_ROWS
from leastwise.sources.totals.columns import Run, numbers_of
from leastwise.sources.totals.ends import END_ROWS
from leastwise.sources.totals.labels import RowLabel, find_labels

_STRETCH = -1  # stands for the row of an entry that is a stretch
_ROUNDING_UNITS = 10.0 ** np.arange(-6, 7)
_STORAGE_ERROR = 2e-7  # how far a rounded number may be from a whole number of units, as in single precision


@dataclass
class Digest:
    """A table's entries, in order. Columns and entries that hold no number are left out."""

    rows: Integers  # each entry's row in the table, or -1 for a stretch
    sums: Floats  # columns × entries, with 0 where missing
    counts: Floats  # columns × entries: how many numbers went into each sum
    labels: dict[int, RowLabel]  # by entry; of several in a row, the rarest
    uniquely_labelled: set[int]  # the entries whose label no other row has in that column

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.rows)

    @cached_property
    def plainly_labelled(self) -> Integers:
        """The entries whose label names a total or a mean."""
        return np.array([entry for entry, label in self.labels.items() if label.is_plain], np.int64)

    @cached_property
    def cells(self) -> Floats:
        """The columns × entries numbers of the single rows, with NaN for a stretch and where missing."""
        return np.where((self.counts == 1) & (self.rows != _STRETCH), self.sums, np.nan)

    @cached_property
    def rounding_units(self) -> Floats:
        """The columns × 1 powers of ten that the numbers are rounded to, with 0 for a column that is not rounded."""
        units = np.zeros((len(self.sums), 1))
        for unit in _ROUNDING_UNITS:
            multiples = self.cells / unit
            is_fraction = np.abs(multiples - np.rint(multiples)) > _STORAGE_ERROR * np.abs(multiples)
            units[~is_fraction.any(axis=1)] = unit
        return units

    def standard_deviations(self, entries: Integers | Flags) -> Floats:
        """Return the columns × 1 standard deviations of the single rows among these entries."""
        cells = self.cells[:, entries]
        count = np.isfinite(cells).sum(axis=1, keepdims=True)
        deviations = cells - np.nansum(cells, axis=1, keepdims=True) / count
        return np.sqrt(np.nansum(deviations**2, axis=1, keepdims=True) / count)


def build_digest(runs: Iterable[Run]) -> Digest:
    """Return the digest of the table that these runs make up, in one pass over them."""
    rows: list[Integers] = []
    sums: list[Floats] = []
    counts: list[Floats] = []
    labels_by_row: dict[int, list[RowLabel]] = {}
    start = 0
    for run in runs:
        height = len(run[0]) if run else 0
        if not height:
            continue
        values = numbers_of(run, height)
        holds_number = ~np.isnan(values)
        stands_alone = np.zeros(height, np.bool_)
        stands_alone[:END_ROWS] = True
        stands_alone[-END_ROWS:] = True
        for column, cells in enumerate(run):
            for row, label in find_labels(column, cells, holds_number[column]):
                labels_by_row.setdefault(start + row, []).append(label)
                stands_alone[row] = True
        # An entry begins at each row that stands alone, and at the row after it.
        entry_starts = np.flatnonzero(stands_alone | np.roll(stands_alone, 1))
        rows.append(np.where(stands_alone[entry_starts], start + entry_starts, _STRETCH))
        sums.append(np.add.reduceat(np.nan_to_num(values), entry_starts, axis=1))
        counts.append(np.add.reduceat(holds_number, entry_starts, axis=1, dtype=np.float64))
        start += height
    if not rows:
        return Digest(NO_ROWS, np.empty((0, 0)), np.empty((0, 0)), {}, set())
    return _assemble(np.concatenate(rows), np.hstack(sums), np.hstack(counts), labels_by_row)


def _assemble(rows: Integers, sums: Floats, counts: Floats, labels_by_row: Mapping[int, list[RowLabel]]) -> Digest:
    """Return the digest of the entries and columns that hold numbers, with one label for each labelled entry."""
    kept_columns = counts.any(axis=1)
    kept_entries = counts.any(axis=0)
    rows = rows[kept_entries]
    frequency = Counter(label for row_labels in labels_by_row.values() for label in row_labels)

    def rare_then_plain(label: RowLabel) -> tuple[int, bool]:
        return frequency[label], not label.is_plain

    labels = {
        entry: min(labels_by_row[row], key=rare_then_plain)
        for entry, row in enumerate(rows.tolist())
        if row in labels_by_row
    }
    return Digest(
        rows=rows,
        sums=sums[kept_columns][:, kept_entries],
        counts=counts[kept_columns][:, kept_entries],
        labels=labels,
        uniquely_labelled={entry for entry, label in labels.items() if frequency[label] == 1},
    )
