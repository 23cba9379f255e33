"""The columns of an event study: each row's time since treatment, and its cell of cohort and period.

Sun and Abraham (2021) give each cell a coefficient, and average those at each event time. Here the event times are the
regressors, and each cell's departure from that average is absorbed. It is the same regression, with far fewer columns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.calendar import LabelPeriods, label_periods, refuse_packed
from leastwise.design.sample import Passes
from leastwise.design.selection import Census, Rows, Selection
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.terms import CELL, EVENT, Study
from leastwise.notes import Note, note
from leastwise.sources.table import Partition, Table, level_names

PAIR = "cohort by period"  # a code for every pair of labels, the controls' too
MOST_CELLS, _MOST_PAIRS = 4000, 1 << 22


@dataclass(frozen=True, eq=False)
class _Lookups:
    study: Study
    periods: int  # labels
    columns: Mapping[str, Integers]  # for each pair, its code

    def __call__(self, span: Span) -> Partition:
        partition, _, start, stop = span
        first, time = (partition.codes[name](start, stop) for name in (self.study.first_treated, self.study.time))
        pairs = (first + np.int32(1)) * np.int32(self.periods) + np.maximum(time, 0)
        made = {PAIR: pairs, **{name: lookup.take(pairs) for name, lookup in self.columns.items()}}
        return replace(partition, codes={**partition.codes, **{n: partial(_whole, codes) for n, codes in made.items()}})


def _whole(codes: Integers, start: int, stop: int) -> Integers:
    return codes


@dataclass(frozen=True, eq=False)
class Events:
    events: Integers  # for each code of a cell, that of its event time; 0 is the reference and the controls
    comparisons: Integers  # for each pair, a code that it shares only with pairs whose mean is fitted with its own
    periods: int  # labels of the time
    notes: tuple[Note, ...]


def _selected(selection: Selection, span: Span, known: Census | None) -> tuple[Census, Rows | None]:
    census, rows = selection(span, known)
    return census, rows if rows.size and not census.faults else None


def _rows_by_pair(
    study: Study, table: Table, selection: Selection, executor: Executor, shape: tuple[int, int]
) -> Integers:
    """Of cohort and period, once sure that each unit has one cohort."""
    paired = replace(
        selection,
        coded=(*(name for name in selection.coded if name not in (EVENT, CELL)), PAIR),
        derived=(*selection.derived, _Lookups(study, shape[1], {})),
    )
    passes: Passes[Rows] = Passes(table, executor, partial(_selected, paired), 32)
    units = table.schema.labels[study.panel]
    counts, cohorts = np.zeros(shape[0] * shape[1], dtype=np.int64), np.full(len(units), -1)
    for unit, pairs in passes.each(lambda rows: (rows.codes[study.panel], rows.codes[PAIR])):
        counts += np.bincount(pairs, minlength=len(counts))
        before, own = cohorts[unit], pairs // shape[1]
        cohorts[unit] = own
        if (varies := (cohorts[unit] != own) | ((before >= 0) & (before != own))).any():
            name = quoted(level_names(units, [int(unit[varies.argmax()])])[0])
            raise LeastwiseError(
                f"{quoted(study.first_treated)} varies within the unit {name}. It must hold the first treated period "
                "in all of a unit's rows, and be missing for a unit that is never treated."
            )
    return counts.reshape(shape)


def _periods(study: Study, table: Table) -> tuple[LabelPeriods, Floats]:
    """Of each label of the time, and of each cohort: first, those never treated."""
    times, column = label_periods(table.schema, study.time), quoted(study.first_treated)
    if table.schema.labels[study.first_treated].is_empty():
        raise LeastwiseError(f"No unit is treated: {column} is missing in every row.")
    firsts = label_periods(table.schema, study.first_treated, times.step)
    if firsts.kind != times.kind:
        raise LeastwiseError(f"{column} must hold periods of the same kind as {quoted(study.time)}.")
    both = np.r_[times.periods, firsts.periods]
    if (both != np.floor(both)).any() or np.isinf(times.periods).any():
        raise LeastwiseError(f"An event study counts whole periods, which {quoted(study.time)} and {column} must hold.")
    refuse_packed(study.time, np.unique(times.periods))
    if len(times.periods) * len(firsts.periods) > _MOST_PAIRS:
        raise LeastwiseError(
            f"There are too many periods and cohorts: {len(times.periods):,} and {len(firsts.periods):,}."
        )
    return times, np.append(np.inf, firsts.periods)


class _Roles(NamedTuple):
    """The first three have a flag for each cohort."""

    early: Flags  # treated from the start
    treated: Flags
    control: Flags
    end: float  # the first period with no control
    notes: list[Note]


def _roles(study: Study, table: Table, times: LabelPeriods, firsts: Floats, present: Flags) -> _Roles:
    seen, occurs, notes = times.periods[present.any(axis=0)], present.any(axis=1), []
    column, names = quoted(study.first_treated), ["", *level_names(table.schema.labels[study.first_treated])]
    if times.are_numbers and seen.min() >= 0 and (codes := occurs & (firsts <= 0)).any():
        if (unclear := codes & (firsts < seen.min())).any():
            raise LeastwiseError(
                f"{column} holds {quoted(names[unclear.argmax()])}, which may mean never treated or treated before the "
                "data begin. Make it missing for the former, and the first period for the latter."
            )
        template = "A {column} of 0 is read as treated in the first period. For a unit that never is, make it missing."
        notes.append(note("zero cohort", template, column=column))
    early, control, end = firsts <= seen.min(), firsts > seen.max(), np.inf
    if len(late := np.flatnonzero(occurs & control & np.isfinite(firsts))):
        template = "Units whose {column} is after the last period ({values}) count as never treated."
        notes.append(note("late cohorts", template, column=column, values=listed(names[i] for i in late)))
    if not (treated := occurs & ~control & ~early).any():
        raise LeastwiseError(f"No unit is first treated after the first period and by the last. Check {column}.")
    if not (control & occurs).any():
        end = firsts[treated].max()
        control, treated = firsts >= end, treated & (firsts < end)
        if not treated.any():
            raise LeastwiseError("Every unit is first treated in the same period, so none can be a control.")
        template = "No unit is never treated, so the cohort of {last} is the control, up to its own treatment."
        notes.append(note("last cohort", template, last=names[(firsts == end).argmax()]))
    return _Roles(early, treated, control, end, notes)


def _cells(roles: _Roles, times: Floats, since: Floats, present: Flags) -> tuple[int, Flags, dict[str, Flags]]:
    """The event time of the reference; the pairs that are compared with it; and those that are lost, by cause."""
    treated = roles.treated[:, None] & present
    # The period before treatment is two years earlier in a survey that is held every other year.
    base = -int(np.gcd.reduce(since[treated].astype(np.int64)))
    reference = treated & (since == base)
    compared = (present & roles.control[:, None] | reference).any(axis=0) & (times < roles.end)
    lost = {
        "treated from the start": present & roles.early[:, None],
        "no period before treatment": treated & ~reference.any(axis=1, keepdims=True),
        "no control": present & ~compared,
    }
    cells = treated & ~reference & ~np.any(list(lost.values()), axis=0)
    if not 0 < cells.sum() <= MOST_CELLS:
        raise LeastwiseError(
            f"{cells.sum():,} pairs of cohort and period have a comparison. An event study takes 1 to {MOST_CELLS:,}."
        )
    return base, cells, {cause: pairs for cause, pairs in lost.items() if pairs.any()}


def learn_events(study: Study, table: Table, selection: Selection, executor: Executor) -> tuple[Events, Selection]:
    """The schema and the selection gain the columns, and the selection drops the rows that have no comparison."""
    times, firsts = _periods(study, table)
    count = len(times.periods)
    present = _rows_by_pair(study, table, selection, executor, (len(firsts), count)) > 0
    roles = _roles(study, table, times, firsts, present)
    since = times.periods - np.where(roles.treated, firsts, 0)[:, None]
    base, cells, lost = _cells(roles, times.periods, since, present)
    distinct, places = np.unique(since[cells], return_inverse=True)
    events = np.append(0, places + 1)
    labels = {EVENT: pl.Series([f"{time:.0f}" for time in (base, *distinct)]), CELL: pl.Series(np.arange(len(events)))}
    table.schema = replace(table.schema, labels={**table.schema.labels, **labels})
    cell = (cells.cumsum() * cells.ravel()).astype(np.int32)
    missing = {cause: -pairs.ravel().astype(np.int8) for cause, pairs in lost.items()}  # A code of −1 drops a row.
    made = _Lookups(study, count, {**missing, EVENT: events[cell].astype(np.int32), CELL: cell})
    selection = replace(
        selection,
        coded=(*selection.coded, PAIR, *lost),
        derived=(*selection.derived, made),
        causes={**selection.causes, **{cause: cause for cause in lost}},
    )
    comparisons = np.where(roles.control, 0, np.arange(len(firsts)))[:, None] * count + np.arange(count)
    return Events(events, comparisons.ravel(), count, tuple(roles.notes)), selection
