"""Lags for a table in which each unit's rows come together and in order.

A lag of k is then at most k rows back, so a span needs only `reach` more rows on either side. Those may lie in another
partition, so the rows near each partition's ends, its *edge rows*, are gathered beforehand.

A *run* is a stretch of one unit's rows with no period missing. Within a run, a lag of k is exactly k rows back. Only a
run's first k rows, or for a lead its last, need a search.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.time.lag_columns import (
    KeyedColumns,
    PanelIndex,
    ShiftedColumn,
    add_columns,
    join_rows,
    read_columns,
    take_or_missing,
)
from leastwise.execution.reduction import Span
from leastwise.kernels.cell_table import spread
from leastwise.sources.table import Partition


class EdgeRows(NamedTuple):
    """Some rows that lie near the ends of partitions."""

    positions: Integers  # in the table
    columns: KeyedColumns

    @staticmethod
    def joined(parts: Sequence["EdgeRows"]) -> "EdgeRows":
        """Return the rows of all the parts, each once and in the table's order."""
        all_positions = np.concatenate([part.positions for part in parts])
        all_columns = join_rows([part.columns for part in parts])
        positions, places = np.unique(all_positions, return_index=True)
        return EdgeRows(positions, {key: values[places] for key, values in all_columns.items()})

    def between(self, start: int, stop: int) -> "EdgeRows":
        """Return those from the table's position `start` up to `stop`."""
        rows = slice(*self.positions.searchsorted([start, stop]))
        return EdgeRows(self.positions[rows], {key: values[rows] for key, values in self.columns.items()})


class _Runs(NamedTuple):
    """Some consecutive rows, cut into runs."""

    bounds: Integers  # the row at which each run starts, and then the end of the last
    skips: Integers  # the periods missing between each run and the next, up to the reach

    @staticmethod
    def of(periods: Floats, units: Integers, reach: int) -> "_Runs":
        """Find the runs. Two units count as `reach` periods apart, which no lag can cross."""
        last_rows = np.flatnonzero((np.diff(periods) != 1) | (units[1:] != units[:-1]))
        next_rows = last_rows + 1
        is_same_unit = units[next_rows] == units[last_rows]
        skips = np.where(is_same_unit, periods[next_rows] - periods[last_rows] - 1, reach)
        return _Runs(np.r_[0, next_rows, len(periods)], np.minimum(skips, reach).astype(np.int64))

    def sources_across_runs(self, shift: int) -> tuple[Integers, Integers]:
        """Return the rows whose lag is not within their own run, and for each the row that has it, or −1."""
        starts = self.bounds[:-1]
        ends = self.bounds[1:]
        counts = np.minimum(ends - starts, abs(shift))
        rows = spread(starts if shift > 0 else ends - counts, counts)
        if (self.skips >= abs(shift)).all():
            return rows, np.full(len(rows), -1)

        # Number the rows as if the missing periods had rows too. A lag is then exactly `shift` places back.
        skipped_before = np.r_[0, self.skips.cumsum()]  # each run
        wanted_places = rows + np.repeat(skipped_before, counts) - shift
        runs = (starts + skipped_before).searchsorted(wanted_places, "right") - 1
        sources = wanted_places - skipped_before[runs]
        exists = (runs >= 0) & (sources < self.bounds[runs + 1])
        return rows, np.where(exists, sources, -1)


@dataclass(frozen=True, eq=False)
class OrderedLags:
    """The function that returns a span's partition with the shifted columns for the span's rows."""

    index: PanelIndex
    shifted: Sequence[ShiftedColumn]
    reach: int
    edges: EdgeRows  # with every column that is needed

    def __call__(self, span: Span) -> Partition:
        rows, first = self._read_with_margins(span)
        periods, units = self.index.periods_and_units(rows)
        runs = _Runs.of(periods, units, self.reach)
        distinct_shifts = {column.periods for column in self.shifted}
        across_runs = {shift: runs.sources_across_runs(shift) for shift in distinct_shifts}

        columns = {}
        for column in self.shifted:
            values = rows[column.source]
            shifted = np.roll(values, column.periods)
            exceptions, sources = across_runs[column.periods]
            shifted[exceptions] = take_or_missing(values, sources)
            columns[column.target] = shifted
        return add_columns(span.partition, columns, first)

    def _read_with_margins(self, span: Span) -> tuple[KeyedColumns, int]:
        """Return a span's rows with up to `reach` more on each side, and the partition's row at which they begin."""
        partition, offset, start, stop = span
        low = max(start - self.reach, 0)
        high = min(stop + self.reach, partition.size)
        rows = read_columns(partition, self.edges.columns, low, high)
        before = self.edges.between(offset + start - self.reach, offset + low)
        after = self.edges.between(offset + high, offset + stop + self.reach)
        if len(before.positions) or len(after.positions):
            rows = join_rows([before.columns, rows, after.columns])
        return rows, low - len(before.positions)
