"""The columns of an event study: each row's time since treatment, and its cell of cohort and period.

Sun and Abraham (2021) give each cell a coefficient, and average those at each event time. Here the event times are the
regressors, and each cell's departure from that average is absorbed. It is the same regression, with far fewer columns.

A *pair* is one cohort in one period, and tables of pairs are (cohort, period). A treated cohort's *reference* is the
pair that its others are compared with, and each of those others is a *cell*. Cells are coded from 1, and the code 0
stands for every other pair.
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
_MOST_CELLS = 4000
_MOST_PAIRS = 1 << 22  # since each has an entry in several tables


@dataclass(frozen=True, eq=False)
class _PairColumns:
    """The function that adds each row's pair to a span's partition, and the columns that follow from the pair."""

    study: Study
    cohorts: Cohorts
    columns: Mapping[str, Integers]  # for each of those columns, the code that each pair has in it

    def __call__(self, span: Span) -> Partition:
        partition = span.partition
        units = partition.codes[self.study.panel](span.start, span.stop)
        times = partition.codes[self.study.time](span.start, span.stop)
        pairs = self.cohorts.cohort_of_unit.take(units) * np.int32(len(self.cohorts.periods))
        pairs += self.cohorts.period_of_time.take(times)
        readers = {name: partial(_looked_up, lookup, pairs) for name, lookup in self.columns.items()}
        # These columns hold the span's rows alone, and so take no notice of which rows are asked for.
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


def _present_pairs(study: Study, cohorts: Cohorts, table: Table, selection: Selection, executor: Executor) -> Flags:
    """Flag the pairs that have a selected row, as (cohort, period)."""
    cohort_count = len(cohorts.firsts)
    period_count = len(cohorts.periods)
    pair_count = cohort_count * period_count
    if pair_count > _MOST_PAIRS:
        raise LeastwiseError(f"There are too many periods and cohorts: {period_count:,} and {cohort_count - 1:,}.")
    add_pairs = _PairColumns(study, cohorts, {})
    paired = replace(selection, coded=(*selection.coded, PAIR), derived=(*selection.derived, add_pairs))
    passes = selected_rows(table, paired, executor)
    sizes: Integers = passes.total(lambda rows: np.bincount(rows.codes[PAIR], minlength=pair_count))
    return sizes.reshape(cohort_count, period_count) > 0


class _CohortRoles(NamedTuple):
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
    is_unclear = is_code & (cohorts.firsts < first_period)
    if is_unclear.any():
        code = cohorts.names[is_unclear.argmax()]
        raise LeastwiseError(
            f"{column} holds {quoted(code)}, which may mean never treated or treated before the data begin. For the "
            f"former give never={code}, and for the latter make it the first period."
        )
    template = "A {column} of 0 is read as treated in the first period. If it means never treated, give never=0."
    return [note("zero cohort", template, column=column)]


def _assign_cohorts(study: Study, clock: Clock, cohorts: Cohorts, present: Flags) -> _CohortRoles:
    """Say which cohorts are treated, and which are the controls: the never treated, or failing them the last cohort."""
    firsts = cohorts.firsts
    seen_periods = cohorts.periods[present.any(axis=0)]
    occurs = present.any(axis=1)
    column = quoted(study.first_treated)
    notes = [*cohorts.notes, *_zero_notes(study, clock, cohorts, seen_periods.min())]

    early = firsts <= seen_periods.min()
    control = firsts > seen_periods.max()
    treated = occurs & ~control & ~early
    late_cohorts = np.flatnonzero(occurs & control & np.isfinite(firsts))
    if len(late_cohorts):
        template = (
            "Units whose {column} is after the last period ({values}) count as never treated, and so serve as controls."
        )
        values = listed(cohorts.names[cohort] for cohort in late_cohorts)
        notes.append(note("late cohorts", template, column=column, values=values))
    if not treated.any():
        raise LeastwiseError(f"No unit is first treated after the first period and by the last. Check {column}.")
    if (control & occurs).any():
        return _CohortRoles(early, treated, control, np.inf, notes)

    end = firsts[treated].max()
    treated = treated & (firsts < end)
    if not treated.any():
        raise LeastwiseError("Every unit is first treated in the same period, so none can be a control.")
    template = (
        "Every unit is treated in the end, so those first treated in {last} serve as the controls until then. From "
        "then on there are no controls, so those periods are dropped."
    )
    notes.append(note("last cohort", template, last=cohorts.names[(firsts == end).argmax()]))
    return _CohortRoles(early, treated, firsts >= end, end, notes)


class _PairRoles(NamedTuple):
    """What each pair is to the study. Each table is (cohort, period)."""

    is_reference: Flags
    is_cell: Flags
    lost: dict[str, Flags]  # the pairs that are dropped, by cause


def _assign_pairs(roles: _CohortRoles, periods: Floats, event_times: Floats, present: Flags) -> _PairRoles:
    """Give each cohort a reference: its last period before treatment in which the controls have rows too."""
    has_control = present[roles.control].any(axis=0) & (periods < roles.end)
    treated = roles.treated[:, None] & present
    could_serve = treated & has_control & (event_times < 0)
    latest = np.where(could_serve, event_times, -np.inf).max(axis=1, keepdims=True)
    is_reference = could_serve & (event_times == latest)
    lost = {
        "treated from the start": present & roles.early[:, None],
        "no period before treatment": treated & ~is_reference.any(axis=1, keepdims=True),
        "no control": present & ~has_control,
    }
    is_lost = np.any(list(lost.values()), axis=0)
    is_cell = treated & ~is_reference & ~is_lost
    cell_count = is_cell.sum()
    if not 0 < cell_count <= _MOST_CELLS:
        raise LeastwiseError(
            f"{cell_count:,} pairs of cohort and period have a comparison. An event study takes 1 to {_MOST_CELLS:,}."
        )
    return _PairRoles(is_reference, is_cell, {cause: pairs for cause, pairs in lost.items() if pairs.any()})


def _references_note(references: Mapping[str, str]) -> Note:
    template = (
        "Each cohort (the units first treated in one period) is compared with its last period before treatment, and "
        "those differ: {references}."
    )
    each = (f"event[{time}] for {cohort}" for cohort, time in references.items())
    return note("references", template, references=listed(each, most=12))


def _with_study_columns(
    selection: Selection, study: Study, cohorts: Cohorts, events: Events, lost: Mapping[str, Flags]
) -> Selection:
    """Return the selection that makes the study's columns, and drops the rows of the lost pairs."""
    # Each cause is a column of its own, in which a lost pair has the missing code.
    columns: dict[str, Integers] = {cause: -pairs.ravel().astype(np.int8) for cause, pairs in lost.items()}
    if events.renamed:
        columns[PERIOD] = np.tile(np.arange(events.periods, dtype=np.int32), len(cohorts.firsts))
    # The formula has asked for the event time and the cell already.
    coded = (*selection.coded, PAIR, *columns)
    cell_of_pair = events.cells.ravel()
    columns[EVENT] = events.events[cell_of_pair].astype(np.int32)
    columns[CELL] = cell_of_pair
    return replace(
        selection,
        coded=coded,
        derived=(*selection.derived, _PairColumns(study, cohorts, columns)),
        causes={**selection.causes, **{cause: cause for cause in lost}},
    )


def learn_events(
    study: Study, clock: Clock, table: Table, selection: Selection, executor: Executor
) -> tuple[Events, Selection]:
    """Add the study's columns to the schema and the selection, which then drops the rows that have no comparison."""
    if study.never is not None:  # A blank is then unknown.
        selection = replace(selection, coded=tuple(dict.fromkeys((*selection.coded, study.first_treated))))
    of_data = replace(selection, coded=tuple(name for name in selection.coded if name not in (EVENT, CELL)))
    cohorts = learn_cohorts(study, clock, table, of_data, executor)
    present = _present_pairs(study, cohorts, table, of_data, executor)
    cohort_count, period_count = present.shape
    roles = _assign_cohorts(study, clock, cohorts, present)
    event_times = cohorts.periods - np.where(roles.treated, cohorts.firsts, 0)[:, None]
    pairs = _assign_pairs(roles, cohorts.periods, event_times, present)

    references = {}
    for cohort, period in np.argwhere(pairs.is_reference):
        references[cohorts.names[cohort]] = f"{event_times[cohort, period]:.0f}"
    base, *other_bases = set(references.values())
    notes = list(roles.notes)
    if other_bases:
        base = OWN_REFERENCES
        notes.append(_references_note(references))

    distinct_times, time_of_cell = np.unique(event_times[pairs.is_cell], return_inverse=True)
    labels = {
        EVENT: pl.Series([base, *(f"{time:.0f}" for time in distinct_times)]),
        CELL: pl.Series(np.arange(len(time_of_cell) + 1)),
        PERIOD: pl.Series(np.arange(period_count)),
    }
    table.schema = replace(table.schema, labels={**table.schema.labels, **labels})

    cells_so_far = pairs.is_cell.cumsum().reshape(present.shape)
    # All the controls have one mean in each period, so they count as cohort 0.
    pooled_cohorts = np.where(roles.control, 0, np.arange(cohort_count))
    comparisons = pooled_cohorts[:, None] * period_count + np.arange(period_count)
    events = Events(
        events=np.append(0, time_of_cell + 1),
        comparisons=comparisons.ravel(),
        cells=np.where(pairs.is_cell, cells_so_far, 0).astype(np.int32),
        is_earlier=pairs.is_reference | (pairs.is_cell & (event_times < 0)),
        references=references,
        renamed={study.time: PERIOD} if period_count < len(cohorts.period_of_time) else {},
        notes=tuple(notes),
    )
    return events, _with_study_columns(selection, study, cohorts, events, pairs.lost)
