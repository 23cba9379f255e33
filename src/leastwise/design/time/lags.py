"""Shifted columns, by the value of the period within each unit.

Where each unit's rows come together and in order, a lag of k is at most k rows back. A span then needs only a few rows
on either side, and those at the edges of partitions are gathered once. Rows in any other order are matched in memory.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.calendar.clock import Clock, packed, refuse_packed
from leastwise.design.calendar.periods import ONE
from leastwise.design.sample import MOST_ROWS
from leastwise.design.time.repeats import Repeats
from leastwise.design.time.steps import earliest_times
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Executor, Reduction, Span
from leastwise.formula.shifts import Shift
from leastwise.sources.table import Partition, Request, Table

_Key = tuple[str, str]  # "numbers" or "codes", and a column
_Columns = Mapping[_Key, Any]
_ROWS = MOST_ROWS // 4


def unshifted(request: Request, shifts: Sequence[Shift]) -> Request:
    """What to ask of the data, which has no shifted columns."""
    source = {shift.name: shift.column for shift in shifts}
    roles = {role: getattr(request, role) for role in ("numbers", "factors", "keys", "either")}
    asked: dict[str, Any] = {
        role: tuple(dict.fromkeys(source.get(n, n) for n in names)) for role, names in roles.items()
    }
    return replace(request, **asked)


def _describe(table: Table, shifts: Sequence[Shift]) -> None:
    """Whatever is known of a column holds for its lags."""

    def extended(known: Any) -> Any:
        sources = {shift.name: shift.column for shift in shifts if shift.column in known}
        if isinstance(known, Mapping):
            return {**known, **{name: known[source] for name, source in sources.items()}}
        return known | set(sources)

    schema = table.schema
    table.schema = replace(
        schema, **{part: extended(getattr(schema, part)) for part in ("rounding", "labels", "dates", "zones")}
    )
    for part in ("ordered", "periods", "value_labels"):
        setattr(table, part, extended(getattr(table, part)))


def _read(partition: Partition, key: _Key, start: int, stop: int) -> Any:
    return getattr(partition, key[0])[key[1]](start, stop)


def _taken(values: Any, sources: Integers) -> Any:
    """A source of −1 gives a missing value."""
    found = values.take(sources)
    found[sources < 0] = np.nan if found.dtype.kind == "f" else -1
    return found


@dataclass(frozen=True, eq=False)
class _Index:
    """The columns that say whose row it is, and when."""

    clock: Clock
    panel: str | None

    @property
    def keys(self) -> list[_Key]:
        return [
            (self.clock.kind, self.clock.column),
            *([("codes", self.panel)] if self.panel else []),
        ]

    def __call__(self, columns: _Columns) -> tuple[Floats, Integers]:
        times, *units = (columns[key] for key in self.keys)
        return self.clock.periods(times), units[0] if units else np.zeros(len(times), dtype=np.int8)


class _Order(NamedTuple):
    """Of some consecutive rows."""

    first: tuple[float, int]  # period and unit
    last: tuple[float, int]
    closest: float  # the smallest step within a unit, or NaN if a period or a unit is missing
    whole: bool
    units: list[Integers]  # that start after the first row
    edges: list[tuple[Integers, _Columns]]  # the positions and values of the rows near a partition's ends

    @property
    def streams(self) -> bool:
        """Whether each unit's rows come together and in order."""
        if not self.closest > 0:
            return False
        return bool(np.bincount(np.concatenate([self.first[1:], *self.units]).astype(np.int64)).max() == 1)

    def merge(self, other: "_Order") -> "_Order":
        same = self.last[1] == other.first[1]
        closest = np.min([self.closest, other.closest, other.first[0] - self.last[0] if same else np.inf])
        if closest > 0:
            self.units.extend(other.units if same else [np.array(other.first[1:]), *other.units])
        return self._replace(
            last=other.last, closest=closest, whole=self.whole and other.whole, edges=self.edges + other.edges
        )


def _edges(keys: Sequence[_Key], reach: int, span: Span) -> Iterator[tuple[Integers, _Columns]]:
    partition, offset, start, stop = span
    size = min(reach, partition.size)
    for low, is_here in ((0, start == 0), (partition.size - size, stop == partition.size)):
        if size and is_here:
            yield offset + low + np.arange(size), {key: _read(partition, key, low, low + size).copy() for key in keys}


def _survey(index: _Index, keys: Sequence[_Key], reach: int, span: Span) -> _Order:
    periods, units = index({key: _read(span.partition, key, span.start, span.stop) for key in index.keys})
    same, closest = units[1:] == units[:-1], np.nan
    if units.min() >= 0 and np.isfinite(periods.sum()):
        closest = np.where(same, np.diff(periods), np.inf).min(initial=np.inf)
    return _Order(
        first=(periods[0], units[0]),
        last=(periods[-1], units[-1]),
        closest=closest,
        whole=not (periods > np.floor(periods)).any(),
        units=[units[1:][~same]] if closest > 0 else [],
        edges=list(_edges(keys, reach, span)),
    )


def _joined(parts: Sequence[_Columns]) -> _Columns:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _reader(values: Any, first: int) -> Callable[[int, int], Any]:
    return lambda start, stop: values[start - first : stop - first]


def _with_columns(partition: Partition, columns: _Columns, first: int) -> Partition:
    """The columns start at this row of the partition."""
    numbers, codes = (
        {name: _reader(v, first) for (own, name), v in columns.items() if own == kind} for kind in ("numbers", "codes")
    )
    return Partition(partition.size, {**partition.numbers, **numbers}, {**partition.codes, **codes})


@dataclass(frozen=True, eq=False)
class _InOrder:
    index: _Index
    shifts: Sequence[tuple[str, Shift]]  # each with its kind
    reach: int
    positions: Integers
    edges: _Columns

    def __call__(self, span: Span) -> Partition:
        (partition, offset, start, stop), reach = span, self.reach
        low, high = max(start - reach, 0), min(stop + reach, partition.size)
        before, after = (
            slice(*self.positions.searchsorted(np.add(ends, offset)))
            for ends in ((start - reach, low), (high, stop + reach))
        )
        rows = {key: _read(partition, key, low, high) for key in self.edges}
        if before.stop > before.start or after.stop > after.start:
            rows = {key: np.concatenate([edge[before], rows[key], edge[after]]) for key, edge in self.edges.items()}
        periods, units = self.index(rows)
        # Runs of consecutive periods, and how many periods each skips. Between units, more than any lag spans.
        last = np.flatnonzero((np.diff(periods) != 1) | (units[1:] != units[:-1]))
        skips = np.where(units[last + 1] == units[last], periods[last + 1] - periods[last] - 1, reach)
        bounds, skips = np.r_[0, last + 1, len(periods)], np.minimum(skips, reach).astype(np.int64)
        made, sources = {}, {shift.periods: _sources_in_order(bounds, skips, shift.periods) for _, shift in self.shifts}
        for kind, shift in self.shifts:
            values, (odd, theirs) = rows[kind, shift.column], sources[shift.periods]
            made[kind, shift.name] = column = np.roll(values, shift.periods)
            column[odd] = _taken(values, theirs)
        return _with_columns(partition, made, low - (before.stop - before.start))


def _sources_in_order(bounds: Integers, skips: Integers, periods: int) -> tuple[Integers, Integers]:
    """The rows whose lag is not just so many rows back, and where it is instead."""
    counts = np.minimum(np.diff(bounds), abs(periods))
    firsts = bounds[:-1] if periods > 0 else bounds[1:] - counts
    odd = np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    if (skips >= abs(periods)).all():
        return odd, np.full(len(odd), -1)
    skipped = np.r_[0, skips.cumsum()]
    wanted = odd + np.repeat(skipped, counts) - periods
    runs = (bounds[:-1] + skipped).searchsorted(wanted, "right") - 1
    rows = wanted - skipped[runs]
    return odd, np.where((runs >= 0) & (rows < bounds[runs + 1]), rows, -1)


def _held(columns: _Columns, span: Span) -> Partition:
    return _with_columns(span.partition, columns, -span.offset)


def _locator(keys: Integers) -> Callable[[Integers], Integers]:
    """Finds a row that has each key, or −1. Keys that are dense enough index a table, which is faster than sorting."""
    if (size := int(keys.max(initial=0)) + 2) < 4 * len(keys) + 1000:
        table: Integers = np.full(size, -1, dtype=np.int32 if len(keys) < 2**31 else np.int64)
        table[keys] = np.arange(len(keys), dtype=table.dtype)
        table[0] = -1
        return lambda wanted: table.take(wanted, mode="clip")
    order = np.argsort(keys)
    ranked = keys[order]

    def find(wanted: Integers) -> Integers:
        found, wanted = np.empty(len(keys), dtype=np.int64), wanted[order]
        places = np.minimum(ranked.searchsorted(wanted), len(keys) - 1)
        found[order] = np.where((ranked[places] == wanted) & (wanted > 0), order[places], -1)
        return found

    return find


def _keys(column: str, periods: Floats, units: Integers, reach: int) -> Integers:
    """Number the pairs of unit and period, so that the key of a row's lag is so much less than its own.

    A row with no unit or period has the key 0, and no lag reaches that or leaves it.
    """
    known = np.isfinite(periods) & (units >= 0)
    low = periods.min(where=known, initial=np.inf)
    high = periods.max(where=known, initial=-np.inf)
    length = int(high - low) + reach + 1 if known.any() else 1
    if length * (int(units.max()) + 1) >= 2**62:
        raise LeastwiseError(f"The periods in {quoted(column)} lie too far apart. Number them 1, 2, 3.")
    places = np.where(known, periods - low, 0).astype(np.int64)
    keys: Integers = (places + units * np.int64(length) + 2 * reach + 1) * known
    return keys


def _matched(table: Table, index: _Index, shifts: Sequence[tuple[str, Shift]], reach: int, rows: _Columns) -> _Columns:
    """Return the shifted columns of rows that are held in memory, in any order."""
    clock = index.clock
    periods, units = index(rows)
    if not shifts and (periods > np.floor(periods)).any():
        ranks = np.unique(periods, return_inverse=True)[1]
        periods = np.where(np.isfinite(periods), ranks, np.nan)
    keys = _keys(clock.column, periods, units, reach)
    find = _locator(keys)
    if (is_repeated := (keys > 0) & (find(keys) != np.arange(len(keys)))).any():
        times = clock.times(rows[clock.kind, clock.column])
        repeats = Repeats.among(np.isin(units, units[is_repeated]) & (keys > 0), units, times, periods)
        if not (shifts and repeats.are_changes_of_year_end(clock, int(np.count_nonzero(keys)))):
            raise repeats.refusal(table, clock, index.panel)
        table.schema = replace(table.schema, notes=(*table.schema.notes, repeats.note(clock)))
        keys = _keys(clock.column, periods, repeats.split(units), reach)
        find = _locator(keys)
    sources = {periods: find(keys - periods) for periods in {shift.periods for _, shift in shifts}}
    return {(kind, shift.name): _taken(rows[kind, shift.column], sources[shift.periods]) for kind, shift in shifts}


def _refuse_uncounted(table: Table, executor: Executor, clock: Clock, order: _Order) -> None:
    """Refuse times in which the period before is not one less."""
    if not order.whole:
        raise LeastwiseError(
            f"Lags go by whole periods, and {quoted(clock.column)} has fractions. Say what it goes up by, as in "
            "step=0.25, or use dates or 1990q1."
        )
    first = order.first[0]
    if clock.calendar.step == ONE and (np.isnan(first) or packed(first)):
        refuse_packed(clock.column, earliest_times(table, executor, clock))


def learn_lags(
    table: Table, executor: Executor, shifts: Sequence[Shift], clock: Clock, panel: str | None
) -> Callable[[Span], Partition] | None:
    """Return what adds the shifted columns to a span. The schema gains them, and repeated periods are refused."""
    reach = max((abs(shift.periods) for shift in shifts), default=0)
    index = _Index(clock, panel)
    known = {"numbers": table.schema.rounding, "codes": table.schema.labels}
    kinds = [(kind, shift) for shift in shifts for kind in known if shift.column in known[kind]]
    keys = list(dict.fromkeys([*index.keys, *((kind, shift.column) for kind, shift in kinds)]))
    _describe(table, shifts)
    if not (order := executor.run(table, _ROWS, Reduction(partial(_survey, index, keys, reach), _Order.merge))):
        return None
    if shifts:
        _refuse_uncounted(table, executor, clock, order)
    if not order.streams:
        gather = Reduction(lambda s: [{key: _read(s.partition, key, s.start, s.stop) for key in keys}])
        made = _matched(table, index, kinds, reach, _joined(executor.run(table, MOST_ROWS, gather)))
        return partial(_held, made) if shifts else None
    if not shifts:
        return None
    positions, places = np.unique(np.concatenate([rows for rows, _ in order.edges]), return_index=True)
    edges = {key: values[places] for key, values in _joined([columns for _, columns in order.edges]).items()}
    return _InOrder(index, kinds, reach, positions, edges)
