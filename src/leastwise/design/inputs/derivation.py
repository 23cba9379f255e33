"""The data behind a formula: its own columns, and the keys, lags, bands and weights that are derived from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.design.calendar.clock import Clock
from leastwise.design.calendar.periods import Calendar, Step
from leastwise.design.expressions.computed import explaining_weights, parse_arithmetic, with_computed
from leastwise.design.inputs.combined_keys import ExtendingExecutor, derive_key, key_parts
from leastwise.design.selection import AddColumns
from leastwise.design.time.lags import learn_lags, unshifted
from leastwise.design.time.steps import learn_calendar
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution import executor_for
from leastwise.execution.progress import progress
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.curves import Bands
from leastwise.formula.expressions import Expression
from leastwise.formula.shifts import Shift
from leastwise.sources import Reading, open_table
from leastwise.sources.table import DOUBLE_ROUNDING, SINGLE_ROUNDING, Partition, Request, Table


@dataclass(frozen=True)
class Derivation:
    """The columns that are to be made from the data's own, and the times that lags go by."""

    shifts: Sequence[Shift] = ()
    bands: Sequence[Bands] = ()
    time: str | None = None
    panel: str | None = None
    calendar: Calendar | None = None  # that of a fit, when its new rows are read
    weights: Sequence[str] = ()  # each a column's name, or arithmetic on columns
    step: Step | None = None  # if the user stated it
    is_study: bool = False  # An event study goes by the period even without lags, and takes several rows in each.

    @property
    def needs_periods(self) -> bool:
        """Whether the times must be whole periods, and not merely have an order."""
        return bool(self.shifts or self.step or self.is_study)


@dataclass(frozen=True, eq=False)
class Opened:
    """An open table, with what runs passes over it and what adds the derived columns to its spans."""

    table: Table  # Its schema has the derived columns too.
    executor: Executor
    derived: tuple[AddColumns, ...]  # to be applied in turn
    causes: Mapping[str, str]  # under which a row is counted if a derived column is missing in it
    clock: Clock | None  # of the column of times


def distinct(*groups: Iterable[str]) -> tuple[str, ...]:
    """Return the names in all these groups, each once and in the order in which they first come."""
    return tuple(dict.fromkeys(chain(*groups)))


def band_of(values: Floats, bands: Bands, rounding: float | None = None) -> Integers:
    """Return each value's band, which is the number of edges at or below it, or −1 if it is missing."""
    edges = np.array(bands.edges, dtype=np.float64)
    if rounding == SINGLE_ROUNDING:
        # An edge of 3.44 beside a float32 column is the float32 nearest to it.
        edges = edges.astype(np.float32)
    edges_passed = sum(values >= edge for edge in edges.tolist())
    return edges_passed - np.isnan(values)  # NaN passes no edge.


def _with_bands(bands: Bands, rounding: float, span: Span) -> Partition:
    """Return the span's partition with the column of codes that a call of cut() makes."""
    partition = span.partition
    read_numbers = partition.numbers[bands.column]

    def read_bands(start: int, stop: int) -> Integers:
        return band_of(read_numbers(start, stop), bands, rounding)

    return replace(partition, codes={**partition.codes, bands.name: read_bands})


def _stored_columns(
    request: Request, derivation: Derivation, bands: Mapping[str, Bands], weights: Mapping[str, Expression]
) -> Request:
    """Return the request with each derived column replaced by those that it is made from."""
    if bands:
        request = replace(
            request,
            numbers=distinct(request.numbers, (cut.column for cut in bands.values())),
            factors=tuple(name for name in request.factors if name not in bands),
            keys=tuple(name for name in request.keys if name not in bands),
        )
    if derivation.shifts:
        if not derivation.time:
            raise LeastwiseError(
                "Lags go by the period. Name its column with time=, and for a panel the unit's with panel=."
            )
        request = unshifted(request, derivation.shifts)
        request = replace(
            request,
            keys=distinct(request.keys, [derivation.panel] if derivation.panel else []),
            either=distinct(request.either, [derivation.time]),
        )
    computed = {name: value.numbers for name, value in weights.items()}
    combined = {name: parts for name in request.keys if (parts := key_parts(name))}
    return replace(request, computed=computed, combined=combined)


def _learn_clock(table: Table, executor: Executor, derivation: Derivation) -> Clock | None:
    """Return the clock of the column of times, with its calendar."""
    if not derivation.time:
        return None
    try:
        clock = Clock.of(table.schema, derivation.time)
    except LeastwiseError:
        if derivation.needs_periods or derivation.panel:
            raise
        return None  # Text with no order is refused only by a variance or a check that needs one.
    if derivation.calendar:
        return clock.following(derivation.calendar, table.schema)
    return learn_calendar(table, executor, clock, derivation.panel, derivation.step)


def _derive_lags(table: Table, executor: Executor, derivation: Derivation, clock: Clock | None) -> AddColumns | None:
    """Return what adds the lags to a span, if there are any. Most panels are checked for repeats even without."""
    refuses_repeats = derivation.panel and not derivation.is_study
    if not clock or not (derivation.shifts or refuses_repeats):
        return None
    if not derivation.needs_periods:
        # Where periods are not counted, only the very same time is a repeat.
        clock = replace(clock, calendar=Calendar())
    return learn_lags(table, executor, derivation.shifts, clock, derivation.panel)


def _derive_bands(table: Table, bands: Bands) -> AddColumns:
    """Add a call of cut() to the table's schema, and return what adds its column to a span."""
    schema = table.schema
    if bands.column in schema.dates:
        raise LeastwiseError(
            f"cut() takes numbers, and {quoted(bands.column)} holds dates. Compare it with dates in I()."
        )
    table.schema = replace(schema, labels={**schema.labels, bands.name: pl.Series(bands.labels)})
    return partial(_with_bands, bands, schema.rounding[bands.column])


def _derive_weights(table: Table, name: str, value: Expression) -> AddColumns:
    """Add computed weights to the table's schema, and return what adds their column to a span."""
    table.schema = replace(table.schema, rounding={**table.schema.rounding, name: DOUBLE_ROUNDING})
    return partial(with_computed, name, value)


def open_inputs(data: Any, request: Request, reading: Reading, derivation: Derivation, threads: int | None) -> Opened:
    """Open the requested columns of the data. The request may name columns that are to be derived."""
    all_bands = {bands.name: bands for bands in derivation.bands}
    computed_weights = {}
    for name in derivation.weights:
        value = parse_arithmetic(name)
        if value:
            computed_weights[name] = value

    request = _stored_columns(request, derivation, all_bands, computed_weights)
    with progress("Reading") as report, explaining_weights(derivation.weights):
        table = open_table(data, request, replace(reading, progress=report))
    executor = executor_for(table, threads)
    # The order matters: a panel's units may combine columns, lags go by those units, and a band may be of a lag.
    derived = [derive_key(table, executor, name) for name in request.combined if name not in table.schema.labels]
    with_keys = ExtendingExecutor(executor, tuple(derived)) if derived else executor
    clock = _learn_clock(table, with_keys, derivation)
    if lags := _derive_lags(table, with_keys, derivation, clock):
        derived.append(lags)
    causes = {shift.name: "lag" for shift in derivation.shifts}
    for name, bands in all_bands.items():
        derived.append(_derive_bands(table, bands))
        causes[name] = causes.get(bands.column, f"missing {bands.column}")
    for name, value in computed_weights.items():
        if name not in table.schema.rounding:  # A column of that very name comes first.
            derived.append(_derive_weights(table, name, value))
    return Opened(table, executor, tuple(derived), causes, clock)
