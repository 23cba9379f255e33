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
from leastwise.design.calendar.clock import Clock
from leastwise.design.selection import Selection
from leastwise.design.time.cohorts import Cohorts, learn_cohorts, selected_rows
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.absorbed import Effect
from leastwise.formula.terms import CELL, EVENT, Study
from leastwise.notes import Note, note
from leastwise.sources.table import Partition, Table

PAIR = "cohort by period"  # a code for every pair of cohort and period, the controls' too
PERIOD = "period of the calendar"  # in place of the time, where units date one period differently
OWN_REFERENCES = "reference"  # the base level of the event times, where cohorts do not share one
MOST_CELLS, _MOST_PAIRS = 4000, 1 << 22


@dataclass(frozen=True, eq=False)
class _Lookups:
    """Adds each row's pair of cohort and period to a span, and the columns that follow from the pair."""

    study: Study
    cohorts: Cohorts
    columns: Mapping[str, Integers]  # for each pair, its code

    def __call__(self, span: Span) -> Partition:
        partition = span.partition
        units = partition.codes[self.study.panel](span.start, span.stop)
        times = partition.codes[self.study.time](span.start, span.stop)
        pairs = self.cohorts.cohort_of_unit.take(units) * np.int32(len(self.cohorts.periods))
        pairs += self.cohorts.period_of_time.take(times)
        readers = {name: partial(_looked_up, lookup, pairs) for name, lookup in self.columns.items()}
        return replace(partition, codes={**partition.codes, **readers, PAIR: lambda start, stop: pairs})


def _looked_up(lookup: Integers, pairs: Integers, start: int, stop: int) -> Integers:
    return lookup.take(pairs)


@dataclass(frozen=True, eq=False)
class Events:
    """What the regression of an event study needs to know of its cells."""

    events: Integers  # for each code of a cell, that of its event time; 0 is the reference and the controls
    comparisons: Integers  # for each pair, a code that it shares only with pairs whose mean is fitted with its own
    cells: Integers  # for each cohort and period, the code of its cell
    is_earlier: Flags  # for each cohort and period, whether it is the reference or a cell before treatment
    references: Mapping[str, str]  # the event time of each cohort's reference period
    renamed: Mapping[str, str]  # the column of times to that of periods, where they differ
    notes: tuple[Note, ...]

    @property
    def periods(self) -> int:
        """How many periods the study has."""
        return int(self.cells.shape[1])

    def by_period(self, effect: Effect) -> Effect:
        """Return an effect with a level for each period, where it would have one for each date."""
        return effect._replace(columns=tuple(self.renamed.get(column, column) for column in effect.columns))


def _present(study: Study, cohorts: Cohorts, table: Table, selection: Selection, executor: Executor) -> Flags:
    """Say which cohorts, as rows, occur in which periods, as columns."""
    shape = (len(cohorts.firsts), len(cohorts.periods))
    if shape[0] * shape[1] > _MOST_PAIRS:
        raise LeastwiseError(f"There are too many periods and cohorts: {shape[1]:,} and {shape[0] - 1:,}.")
    lookups = _Lookups(study, cohorts, {})
    paired = replace(selection, coded=(*selection.coded, PAIR), derived=(*selection.derived, lookups))
    passes = selected_rows(table, paired, executor)
    counts: Integers = passes.total(lambda rows: np.bincount(rows.codes[PAIR], minlength=shape[0] * shape[1]))
    return counts.reshape(shape) > 0


class _Roles(NamedTuple):
    """What each cohort is to the study. The first three fields have a flag for each."""

    early: Flags  # treated from the start
    treated: Flags
    control: Flags
    end: float  # the first period with no control
    notes: list[Note]


def _zero_notes(study: Study, clock: Clock, cohorts: Cohorts, first_period: float) -> list[Note]:
    """Refuse or mention a first treated period of 0 or less, which many files use for never."""
    column = quoted(study.first_treated)
    zero = clock.calendar.periods(np.zeros(1))[0]
    is_code = cohorts.firsts <= zero
    if clock.has_dates or study.never is not None or first_period < zero or not is_code.any():
        return []
    if (is_unclear := is_code & (cohorts.firsts < first_period)).any():
        code = cohorts.names[is_unclear.argmax()]
        raise LeastwiseError(
            f"{column} holds {quoted(code)}, which may mean never treated or treated before the data begin. For the "
            f"former give never={code}, and for the latter make it the first period."
        )
    template = "A {column} of 0 is read as treated in the first period. If it means never treated, give never=0."
    return [note("zero cohort", template, column=column)]


def _roles(study: Study, clock: Clock, cohorts: Cohorts, present: Flags) -> _Roles:
    firsts = cohorts.firsts
    seen = cohorts.periods[present.any(axis=0)]
    occurs = present.any(axis=1)
    column = quoted(study.first_treated)
    notes = [*cohorts.notes, *_zero_notes(study, clock, cohorts, seen.min())]
    early = firsts <= seen.min()
    control = firsts > seen.max()
    treated = occurs & ~control & ~early
    if len(late := np.flatnonzero(occurs & control & np.isfinite(firsts))):
        template = "Units whose {column} is after the last period ({values}) count as never treated."
        notes.append(note("late cohorts", template, column=column, values=listed(cohorts.names[i] for i in late)))
    if not treated.any():
        raise LeastwiseError(f"No unit is first treated after the first period and by the last. Check {column}.")
    if (control & occurs).any():
        return _Roles(early, treated, control, np.inf, notes)
    end = firsts[treated].max()
    if not (treated := treated & (firsts < end)).any():
        raise LeastwiseError("Every unit is first treated in the same period, so none can be a control.")
    template = "No unit is never treated, so the cohort of {last} is the control, up to its own treatment."
    notes.append(note("last cohort", template, last=cohorts.names[(firsts == end).argmax()]))
    return _Roles(early, treated, firsts >= end, end, notes)


class _Cells(NamedTuple):
    """What each pair of cohort and period is to the study, as tables with a row for each cohort."""

    references: Flags
    free: Flags  # the pairs that are compared with their cohort's reference
    lost: dict[str, Flags]  # those that are dropped, by cause


def _cells(roles: _Roles, periods: Floats, event_times: Floats, present: Flags) -> _Cells:
    """Give each cohort a reference: its last period before treatment in which the controls have rows too."""
    has_control = present[roles.control].any(axis=0) & (periods < roles.end)
    treated = roles.treated[:, None] & present
    could_serve = treated & has_control & (event_times < 0)
    latest = np.where(could_serve, event_times, -np.inf).max(axis=1, keepdims=True)
    references = could_serve & (event_times == latest)
    lost = {
        "treated from the start": present & roles.early[:, None],
        "no period before treatment": treated & ~references.any(axis=1, keepdims=True),
        "no control": present & ~has_control,
    }
    free = treated & ~references & ~np.any(list(lost.values()), axis=0)
    if not 0 < free.sum() <= MOST_CELLS:
        raise LeastwiseError(
            f"{free.sum():,} pairs of cohort and period have a comparison. An event study takes 1 to {MOST_CELLS:,}."
        )
    return _Cells(references, free, {cause: pairs for cause, pairs in lost.items() if pairs.any()})


def _references_note(references: Mapping[str, str]) -> Note:
    template = "Each cohort is compared with its last period before treatment, and those differ: {references}."
    each = (f"event[{time}] for {cohort}" for cohort, time in references.items())
    return note("references", template, references=listed(each, most=12))


def learn_events(
    study: Study, clock: Clock, table: Table, selection: Selection, executor: Executor
) -> tuple[Events, Selection]:
    """Add the study's columns to the schema and the selection, which then drops the rows that have no comparison."""
    if study.never is not None:  # A blank is then unknown.
        selection = replace(selection, coded=tuple(dict.fromkeys((*selection.coded, study.first_treated))))
    given = replace(selection, coded=tuple(name for name in selection.coded if name not in (EVENT, CELL)))
    cohorts = learn_cohorts(study, clock, table, given, executor)
    count = len(cohorts.periods)
    present = _present(study, cohorts, table, given, executor)
    roles = _roles(study, clock, cohorts, present)
    event_times = cohorts.periods - np.where(roles.treated, cohorts.firsts, 0)[:, None]
    cells = _cells(roles, cohorts.periods, event_times, present)

    references = {cohorts.names[g]: f"{event_times[g, t]:.0f}" for g, t in np.argwhere(cells.references)}
    base, *other_bases = set(references.values())
    notes = [*roles.notes, _references_note(references)] if other_bases else roles.notes
    terms, term_of_cell = np.unique(event_times[cells.free], return_inverse=True)
    events = np.append(0, term_of_cell + 1)
    labels = {
        EVENT: pl.Series([OWN_REFERENCES if other_bases else base, *(f"{time:.0f}" for time in terms)]),
        CELL: pl.Series(np.arange(len(events))),
        PERIOD: pl.Series(np.arange(count)),
    }
    table.schema = replace(table.schema, labels={**table.schema.labels, **labels})

    cell_of_pair = (cells.free.cumsum() * cells.free.ravel()).astype(np.int32)
    columns = {cause: -pairs.ravel().astype(np.int8) for cause, pairs in cells.lost.items()}  # −1 drops a row.
    renamed = {study.time: PERIOD} if count < len(cohorts.period_of_time) else {}
    if renamed:
        columns[PERIOD] = np.tile(np.arange(count, dtype=np.int32), len(cohorts.firsts))
    lookups = _Lookups(study, cohorts, {**columns, EVENT: events[cell_of_pair].astype(np.int32), CELL: cell_of_pair})
    selection = replace(
        selection,
        coded=(*selection.coded, PAIR, *columns),
        derived=(*selection.derived, lookups),
        causes={**selection.causes, **{cause: cause for cause in cells.lost}},
    )
    comparisons = np.where(roles.control, 0, np.arange(len(cohorts.firsts)))[:, None] * count + np.arange(count)
    is_earlier = cells.references | (cells.free & (event_times < 0))
    cell_table = cell_of_pair.reshape(present.shape)
    return Events(events, comparisons.ravel(), cell_table, is_earlier, references, renamed, tuple(notes)), selection
