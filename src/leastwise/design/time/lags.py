"""Lags and leads, which go by the value of the period within each unit and not by the row's position.

One pass surveys the order of the rows. If each unit's come together and in order, ordered_lags.py shifts them span by
span. Otherwise matched_lags.py matches them in memory.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Integers
from leastwise.design.calendar.clock import Clock, packed_form, refuse_packed
from leastwise.design.calendar.periods import ONE
from leastwise.design.sample import MOST_ROWS
from leastwise.design.selection import AddColumns
from leastwise.design.time.lag_columns import (
    ColumnKey,
    KeyedColumns,
    PanelIndex,
    ShiftedColumn,
    add_columns,
    join_rows,
    read_columns,
)
from leastwise.design.time.matched_lags import match_lags
from leastwise.design.time.ordered_lags import EdgeRows, OrderedLags
from leastwise.design.time.steps import earliest_times
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Executor, Reduction, Span
from leastwise.formula.shifts import Shift
from leastwise.sources.table import Partition, Request, Schema, Table

_SURVEY_ROWS = MOST_ROWS // 4  # in each span of the survey


def unshifted(request: Request, shifts: Sequence[Shift]) -> Request:
    """Return the request with each shifted column replaced by the one that it is made from."""
    sources = {shift.name: shift.column for shift in shifts}

    def stored(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(sources.get(name, name) for name in names))

    return replace(
        request,
        numbers=stored(request.numbers),
        factors=stored(request.factors),
        keys=stored(request.keys),
        either=stored(request.either),
    )


def _describe_shifts(table: Table, shifts: Sequence[Shift]) -> None:
    """Add the shifted columns to all that the table knows of its columns. What holds for one holds for its lags."""

    def extended(known: Any) -> Any:
        """Return a set of columns, or a mapping from columns, with the shifts of those columns in it too."""
        sources = {shift.name: shift.column for shift in shifts if shift.column in known}
        if isinstance(known, Mapping):
            return {**known, **{name: known[source] for name, source in sources.items()}}
        return known | set(sources)

    schema = table.schema
    table.schema = replace(
        schema,
        rounding=extended(schema.rounding),
        labels=extended(schema.labels),
        dates=extended(schema.dates),
        zones=extended(schema.zones),
    )
    table.ordered = extended(table.ordered)
    table.periods = extended(table.periods)
    table.value_labels = extended(table.value_labels)


def _shifted_columns(shifts: Sequence[Shift], schema: Schema) -> list[ShiftedColumn]:
    """Return the columns to be made: for each shift, one of each kind in which the table holds its source."""
    columns = []
    for shift in shifts:
        for kind, names in (("numbers", schema.rounding), ("codes", schema.labels)):
            if shift.column in names:
                columns.append(ShiftedColumn(ColumnKey(kind, shift.column), ColumnKey(kind, shift.name), shift.periods))
    return columns


class _RowOrder(NamedTuple):
    """What the survey has found of the order of some consecutive rows."""

    first_period: float
    first_unit: int
    last_period: float
    last_unit: int
    least_step: float  # from a row to the next of the same unit, or NaN if a period or a unit is missing
    has_whole_periods: bool
    later_units: list[Integers]  # the unit at each change of unit, which is recorded while `least_step` is positive
    edges: list[EdgeRows]

    @property
    def is_ordered(self) -> bool:
        """Whether each unit's rows come together and in order."""
        if not self.least_step > 0:
            return False
        units = np.concatenate([[self.first_unit], *self.later_units]).astype(np.int64)
        return bool(np.bincount(units).max() == 1)

    def merge(self, other: "_RowOrder") -> "_RowOrder":
        """Return the survey of these rows and of the ones that follow them in `other`."""
        is_same_unit = self.last_unit == other.first_unit
        step_between = other.first_period - self.last_period if is_same_unit else np.inf
        least_step = np.min([self.least_step, other.least_step, step_between])  # which keeps a NaN
        if least_step > 0:
            if not is_same_unit:
                self.later_units.append(np.array([other.first_unit]))
            self.later_units.extend(other.later_units)
        return self._replace(
            last_period=other.last_period,
            last_unit=other.last_unit,
            least_step=least_step,
            has_whole_periods=self.has_whole_periods and other.has_whole_periods,
            edges=self.edges + other.edges,
        )


def _edge_rows(keys: Sequence[ColumnKey], reach: int, span: Span) -> list[EdgeRows]:
    """Return a copy of the partition's first `reach` rows if the span opens it, and of its last if it closes it."""
    partition, offset, start, stop = span
    size = min(reach, partition.size)
    if not size:
        return []
    starts = []
    if start == 0:
        starts.append(0)
    if stop == partition.size:
        starts.append(partition.size - size)
    edges = []
    for low in starts:
        columns = read_columns(partition, keys, low, low + size)
        copies = {key: values.copy() for key, values in columns.items()}
        edges.append(EdgeRows(offset + low + np.arange(size), copies))
    return edges


def _survey(index: PanelIndex, keys: Sequence[ColumnKey], reach: int, span: Span) -> _RowOrder:
    """Survey the order of one span's rows."""
    periods, units = index.periods_and_units(read_columns(span.partition, index.keys, span.start, span.stop))
    is_same_unit = units[1:] == units[:-1]
    least_step = np.nan
    if units.min() >= 0 and np.isfinite(periods.sum()):
        least_step = np.where(is_same_unit, np.diff(periods), np.inf).min(initial=np.inf)
    return _RowOrder(
        first_period=periods[0],
        first_unit=units[0],
        last_period=periods[-1],
        last_unit=units[-1],
        least_step=least_step,
        has_whole_periods=not (periods > np.floor(periods)).any(),
        later_units=[units[1:][~is_same_unit]] if least_step > 0 else [],
        edges=_edge_rows(keys, reach, span),
    )


def _refuse_uncounted(table: Table, executor: Executor, clock: Clock, order: _RowOrder) -> None:
    """Refuse times in which the period before is not one less."""
    if not order.has_whole_periods:
        raise LeastwiseError(
            f"Lags go by whole periods, and {quoted(clock.column)} has fractions. Say what it goes up by, as in "
            "step=0.25, or use dates or 1990q1."
        )
    # A further pass is made only if the first row leaves it open whether the numbers spell dates.
    first = order.first_period
    if clock.calendar.step == ONE and (np.isnan(first) or packed_form(first)):
        refuse_packed(clock.column, earliest_times(table, executor, clock))


def _read_all_rows(table: Table, executor: Executor, keys: Sequence[ColumnKey]) -> KeyedColumns:
    """Return the whole of each of these columns."""

    def read(span: Span) -> list[KeyedColumns]:
        return [read_columns(span.partition, keys, span.start, span.stop)]

    parts = executor.run(table, MOST_ROWS, Reduction(read))
    assert parts  # The survey has seen a row.
    return join_rows(parts)


def _with_whole_columns(columns: KeyedColumns, span: Span) -> Partition:
    """Return the span's partition with further columns, which have a value for every row of the table."""
    return add_columns(span.partition, columns, -span.offset)


def learn_lags(
    table: Table, executor: Executor, shifts: Sequence[Shift], clock: Clock, panel: str | None
) -> AddColumns | None:
    """Return what adds the shifted columns to a span, or None if there are no shifts or no rows.

    The table's schema gains those columns. A unit that repeats a period is refused, even if there are no shifts.
    """
    reach = max((abs(shift.periods) for shift in shifts), default=0)
    index = PanelIndex(clock, panel)
    shifted = _shifted_columns(shifts, table.schema)
    keys = list(dict.fromkeys([*index.keys, *(column.source for column in shifted)]))
    _describe_shifts(table, shifts)

    order = executor.run(table, _SURVEY_ROWS, Reduction(partial(_survey, index, keys, reach), _RowOrder.merge))
    if not order:
        return None
    if shifts:
        _refuse_uncounted(table, executor, clock, order)
    if order.is_ordered:
        return OrderedLags(index, shifted, reach, EdgeRows.joined(order.edges)) if shifts else None
    columns = match_lags(table, index, shifted, reach, _read_all_rows(table, executor, keys))
    return partial(_with_whole_columns, columns) if shifts else None
