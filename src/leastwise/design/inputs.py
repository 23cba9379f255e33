"""The data behind a formula: its own columns, and the lags and bands that are made from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.design.calendar.clock import Clock
from leastwise.design.calendar.periods import Calendar, Step
from leastwise.design.expressions.computed import arithmetic, explaining, with_computed
from leastwise.design.time.lags import learn_lags, unshifted
from leastwise.design.time.steps import learn_calendar
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution import executor_for
from leastwise.execution.progress import progress
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.curves import Bands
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
    weights: Sequence[str] = ()
    step: Step | None = None  # if the user stated it
    counts_periods: bool = False  # whether the model goes by the period even without lags, as an event study does

    @property
    def needs_periods(self) -> bool:
        """Whether the times must be whole periods, and not merely have an order."""
        return bool(self.shifts or self.step or self.counts_periods)


@dataclass(frozen=True, eq=False)
class Opened:
    table: Table
    executor: Executor
    derived: tuple[Callable[[Span], Partition], ...]
    causes: Mapping[str, str]
    clock: Clock | None


def distinct(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain(*groups)))


def band_of(values: Floats, bands: Bands, rounding: float | None = None) -> Integers:
    """An edge of 3.44 beside a float32 column is the float32 nearest to it."""
    edges = np.array(bands.edges, dtype=np.float64).astype(np.float32 if rounding == SINGLE_ROUNDING else np.float64)
    codes: Integers = sum(values >= edge for edge in edges.tolist()) - np.isnan(values)
    return codes


def _banded(bands: Bands, rounding: float, span: Span) -> Partition:
    partition, read = span.partition, span.partition.numbers[bands.column]
    return replace(
        partition, codes={**partition.codes, bands.name: lambda *rows: band_of(read(*rows), bands, rounding)}
    )


def _clock(table: Table, executor: Executor, derivation: Derivation) -> Clock | None:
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


def open_inputs(data: Any, request: Request, reading: Reading, derivation: Derivation, threads: int | None) -> Opened:
    """The request may name columns that are to be derived."""
    shifts, time, made = derivation.shifts, derivation.time, {bands.name: bands for bands in derivation.bands}
    if shifts and not time:
        raise LeastwiseError(
            "Lags go by the period. Name its column with time=, and for a panel the unit's with panel=."
        )
    if made:
        factors, keys = (tuple(name for name in names if name not in made) for names in (request.factors, request.keys))
        request = replace(
            request, numbers=distinct(request.numbers, (b.column for b in made.values())), factors=factors, keys=keys
        )
    if shifts:
        request = unshifted(request, shifts)
        request = replace(
            request,
            keys=distinct(request.keys, filter(None, [derivation.panel])),
            either=distinct(request.either, [str(time)]),
        )
    computed = {name: value for name in derivation.weights if (value := arithmetic(name))}
    request = replace(request, computed={name: value.numbers for name, value in computed.items()})
    with progress("Reading") as report, explaining(derivation.weights):
        table = open_table(data, request, replace(reading, progress=report))
    executor = executor_for(table, threads)
    clock = _clock(table, executor, derivation)
    lags = None
    if clock and (shifts or derivation.panel):
        # Where periods are not counted, only the very same time is a repeat.
        indexing = clock if derivation.needs_periods else replace(clock, calendar=Calendar())
        lags = learn_lags(table, executor, shifts, indexing, derivation.panel)
    causes, derived = {shift.name: "lag" for shift in shifts}, [lags] if lags else []
    for name, bands in made.items():
        if bands.column in table.schema.dates:
            raise LeastwiseError(
                f"cut() takes numbers, and {quoted(bands.column)} holds dates. Compare it with dates in I()."
            )
        table.schema = replace(table.schema, labels={**table.schema.labels, name: pl.Series(bands.labels)})
        causes[name] = causes.get(bands.column, f"missing {bands.column}")
        derived.append(partial(_banded, bands, table.schema.rounding[bands.column]))
    for name in computed.keys() - table.schema.rounding.keys():
        table.schema = replace(table.schema, rounding={**table.schema.rounding, name: DOUBLE_ROUNDING})
        derived.append(partial(with_computed, name, computed[name]))
    return Opened(table, executor, tuple(derived), causes, clock)
