"""The columns of an event study: each row's term, and its cell of cohort and period.

Sun and Abraham (2021) give each cell a coefficient, and average those at each event time. Here the averages are the
regressors, and each cell's departure from its average is absorbed. It is the same regression, with far fewer columns.

A *cell* is a pair of cohort and period whose mean is free. Cells are coded from 1, and the code 0 stands for every
other pair. With the not yet treated as controls, only the pairs that may respond to treatment are cells (Wooldridge
2021). The study with the earlier cells too is then called *unrestricted*.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Integers
from leastwise.design.calendar.clock import Clock
from leastwise.design.selection import Selection
from leastwise.design.time.cohorts import Cohorts, learn_cohorts, selected_rows
from leastwise.design.time.pairs import (
    PairRoles,
    assign_cohorts,
    assign_pairs,
    assign_pooled_pairs,
    event_times_of,
    zero_notes,
)
from leastwise.design.time.panel_survey import PAIR, cohort_trends, survey_panel
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.absorbed import Effect
from leastwise.formula.study import CELL, EVENT, NEVER, NOT_YET, Study
from leastwise.formula.terms import Formula
from leastwise.notes import Note, note
from leastwise.sources.table import Partition, Table

PERIOD = "period of the calendar"  # in place of the time, where units date one period differently
OWN_REFERENCES = "reference"  # the base level of the terms, where that is no single event time
_MOST_PAIRS = 1 << 22  # since each has an entry in several tables

_POOLED = note(
    "pooled",
    "This is the plain two-way event study, which also compares units with others that were treated earlier. If the "
    "effects differ by cohort, that biases every term, even those before treatment. Leave out pooled to avoid it.",
)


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
    """What the regression of an event study needs to know of its cells. Tables of pairs are (cohort, period)."""

    study: Study
    labels: Sequence[str]  # of the column of terms, where 0 is the base
    term_of_cell: Integers  # for each code of a cell, that of its term
    cells: Integers  # for each pair, the code of its cell
    comparisons: Integers  # for each pair, a code that it shares only with pairs whose mean is fitted with its own
    is_earlier: Flags  # for each pair, whether it is a treated cohort's before it may respond
    references: Mapping[str, str]  # the event time of each cohort's reference period
    has_trends: bool  # whether each cohort has its own
    renamed: Mapping[str, str]  # the column of times to that of periods, where they differ
    notes: tuple[Note, ...]
    unrestricted: "Events | None" = None

    @property
    def periods(self) -> int:
        """How many periods the study has."""
        return int(self.cells.shape[1])

    def by_period(self, effect: Effect) -> Effect:
        """Return an effect with a level for each period, where it would have one for each date."""
        return effect._replace(columns=tuple(self.renamed.get(column, column) for column in effect.columns))

    def applied_to(self, selection: Selection) -> Selection:
        """Return a selection of the study's rows, whose columns of terms and cells are these."""
        *others, pair_columns = selection.derived
        assert isinstance(pair_columns, _PairColumns)
        cell_of_pair = self.cells.ravel()
        columns = {**pair_columns.columns, EVENT: self.term_of_cell[cell_of_pair], CELL: cell_of_pair}
        return replace(selection, derived=(*others, replace(pair_columns, columns=columns)))


def _term_labels(study: Study, cohorts: Cohorts, is_cell: Flags) -> tuple[list[str], list[str]]:
    """Return the label of each cell's term, and the distinct labels in the order in which they are shown."""
    cohort_of_cell, period_of_cell = np.nonzero(is_cell)
    times = event_times_of(cohorts)[is_cell]
    low, high = study.bins or (-np.inf, np.inf)
    labels = []
    rank_of = {}
    rank: float
    for cohort, period, time in zip(cohort_of_cell.tolist(), period_of_cell.tolist(), times.tolist(), strict=True):
        if time >= 0 and study.average_by == "cohort":
            label, rank = f"cohort[{cohorts.names[cohort]}]", cohort
        elif time >= 0 and study.average_by == "period":
            label, rank = f"period[{cohorts.period_names[period]}]", period
        elif time <= low:
            label, rank = f"<={low}", low
        elif time >= high:
            label, rank = f">={high}", high
        else:
            label, rank = f"{time:.0f}", time
        labels.append(label)
        rank_of[label] = rank
    return labels, sorted(rank_of, key=rank_of.__getitem__)


def _with_cells(events: Events, cohorts: Cohorts, is_cell: Flags, is_pooled_mean: Flags) -> Events:
    """Return the study with these cells. `is_pooled_mean` flags the pairs that share the controls' mean."""
    label_of_cell, distinct_labels = _term_labels(events.study, cohorts, is_cell)
    labels = list(dict.fromkeys([*events.labels, *distinct_labels]))
    code_of = {label: code for code, label in enumerate(labels)}
    own_codes = np.arange(is_cell.size).reshape(is_cell.shape)
    return replace(
        events,
        labels=labels,
        term_of_cell=np.array([0, *(code_of[label] for label in label_of_cell)], dtype=np.int32),
        cells=np.where(is_cell, is_cell.cumsum().reshape(is_cell.shape), 0).astype(np.int32),
        comparisons=np.where(is_pooled_mean, own_codes[0], own_codes).ravel(),
    )


def _not_yet_treated(events: Events, cohorts: Cohorts, pairs: PairRoles, is_control: Flags) -> Events:
    """Return the study whose controls are all the rows not yet treated, with its unrestricted twin.

    The two share a column of terms, whose labels serve both.
    """
    study = events.study
    by_event_time = replace(events, study=replace(study, controls=NEVER, average_by=EVENT))
    unrestricted = _with_cells(by_event_time, cohorts, pairs.is_compared, is_control)
    is_cell = pairs.is_compared & ~events.is_earlier
    if not is_cell.any():
        raise LeastwiseError("No treated period has a control to compare with.")
    restricted = _with_cells(replace(events, labels=unrestricted.labels), cohorts, is_cell, ~is_cell)
    return replace(restricted, unrestricted=unrestricted)


def _references_note(references: Mapping[str, str]) -> Note:
    template = (
        "Each cohort (the units first treated in one period) is compared with its own reference period before "
        "treatment, and those differ: {references}."
    )
    each = (f"event[{time}] for {cohort}" for cohort, time in references.items())
    return note("references", template, references=listed(each, most=12))


def _several_rows_note(study: Study, rows_per_period: float) -> Note:
    template = (
        "Each {panel} has {rows} rows in a period on average, as when a survey draws new people each time. If it "
        "should have only one, look for rows that a merge has repeated."
    )
    # Enough places are given to show even a few repeats among many rows.
    places = max(1, int(np.ceil(-np.log10(rows_per_period - 1))))
    return note("several rows", template, panel=quoted(study.panel), rows=f"{rows_per_period:,.{places}f}")


def _refuse_trends(study: Study, trends: Sequence[str]) -> None:
    """Refuse the units' own trends where every earlier period is free, since those leave none to fit them from."""
    if trends and study.controls == NEVER:
        raise LeastwiseError(
            f"Each unit's trend in {listed(map(quoted, trends))} cannot be told from effects that change with the time "
            "since treatment. Give controls='not yet', which fits the trends to the periods before treatment.",
            option="controls",
        )


def _dropping(selection: Selection, study: Study, cohorts: Cohorts, lost: Mapping[str, Flags]) -> Selection:
    """Return the selection that makes the columns of pairs and periods, and drops the rows of the lost pairs."""
    # Each cause is a column of its own, in which a lost pair has the missing code.
    columns: dict[str, Integers] = {cause: -pairs.ravel().astype(np.int8) for cause, pairs in lost.items()}
    if cohorts.has_several_dates:
        columns[PERIOD] = np.tile(np.arange(len(cohorts.periods), dtype=np.int32), len(cohorts.firsts))
    return replace(
        selection,
        coded=(*selection.coded, PAIR, *columns),
        derived=(*selection.derived, _PairColumns(study, cohorts, columns)),
        causes={**selection.causes, **{cause: cause for cause in lost}},
    )


def learn_events(
    formula: Formula, clock: Clock, table: Table, selection: Selection, executor: Executor
) -> tuple[Events, Selection]:
    """Add the study's columns to the schema and the selection, which then drops the rows that have no comparison."""
    study = formula.study
    assert study
    if study.never is not None:  # A blank is then unknown.
        selection = replace(selection, coded=tuple(dict.fromkeys((*selection.coded, study.first_treated))))
    of_data = replace(selection, coded=tuple(name for name in selection.coded if name not in (EVENT, CELL)))
    cohorts = learn_cohorts(study, clock, table, of_data, executor)
    cohort_count = len(cohorts.firsts)
    period_count = len(cohorts.periods)
    if cohort_count * period_count > _MOST_PAIRS:
        raise LeastwiseError(f"There are too many periods and cohorts: {period_count:,} and {cohort_count - 1:,}.")

    passes = selected_rows(table, _dropping(of_data, study, cohorts, {}), executor)
    present, rows_per_period = survey_panel(study, cohorts, passes)
    notes = [*cohorts.notes, *zero_notes(study, clock, cohorts, present)]
    if rows_per_period > 1:
        notes.append(_several_rows_note(study, rows_per_period))
    trends = []
    if study.pooled:
        pairs = assign_pooled_pairs(study, cohorts, present)
        is_control = np.isinf(cohorts.firsts)
        if np.count_nonzero(present.any(axis=1) & ~is_control) > 1:
            notes.append(_POOLED)
    else:
        trends = cohort_trends(study, cohorts, formula.absorbed, passes)
        _refuse_trends(study, trends)
        roles = assign_cohorts(study, cohorts, present)
        pairs = assign_pairs(study, roles, cohorts, present, len(trends))
        is_control = roles.control
        notes += roles.notes

    event_times = event_times_of(cohorts)
    references = {}
    for cohort, period in np.argwhere(pairs.is_reference):
        references[cohorts.names[cohort]] = f"{event_times[cohort, period]:.0f}"
    base, *other_bases = set(references.values())
    if other_bases and study.controls == NEVER:
        notes.append(_references_note(references))
    is_lost = np.any([~present, *pairs.lost.values()], axis=0)
    no_cells = np.empty(0, dtype=np.int32)
    events = Events(
        study=study,
        labels=[OWN_REFERENCES if other_bases or study.controls == NOT_YET else base],
        term_of_cell=no_cells,
        cells=no_cells,
        comparisons=no_cells,
        is_earlier=~is_lost & ~is_control[:, None] & (event_times < -study.anticipation),
        references=references,
        has_trends=bool(trends),
        renamed={study.time: PERIOD} if cohorts.has_several_dates else {},
        notes=tuple(notes),
    )
    if study.controls == NOT_YET:
        events = _not_yet_treated(events, cohorts, pairs, is_control[:, None])
    else:
        events = _with_cells(events, cohorts, pairs.is_compared, is_control[:, None])

    labels = {
        EVENT: pl.Series(events.labels),
        CELL: pl.Series(np.arange(np.count_nonzero(pairs.is_compared) + 1)),
        PERIOD: pl.Series(np.arange(period_count)),
    }
    table.schema = replace(table.schema, labels={**table.schema.labels, **labels})
    return events, events.applied_to(_dropping(selection, study, cohorts, pairs.lost))
