"""The part that each cohort, and each pair of cohort and period, has in an event study.

Tables of pairs are (cohort, period). A treated cohort's *reference* is the pair that its others are compared with.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.calendar.clock import Clock
from leastwise.design.time.cohorts import Cohorts
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.formula.study import Study
from leastwise.notes import Note, note

_MOST_CELLS = 4000


class CohortRoles(NamedTuple):
    """What each cohort is to the study. The first three fields have a flag for each."""

    early: Flags  # treated from the start
    treated: Flags
    control: Flags
    end: float  # the first period with no control
    notes: list[Note]


class PairRoles(NamedTuple):
    """What each pair is to the study."""

    is_reference: Flags
    is_compared: Flags  # the treated cohorts' pairs that are kept, but for their references
    lost: dict[str, Flags]  # the pairs that are dropped, by cause


def event_times_of(cohorts: Cohorts) -> Floats:
    """Return each pair's period less its cohort's first treated one, which is −∞ for the never treated."""
    return cohorts.periods - cohorts.firsts[:, None]


def zero_notes(study: Study, clock: Clock, cohorts: Cohorts, present: Flags) -> list[Note]:
    """Refuse or mention a first treated period of 0 or less, which many files use for never."""
    column = quoted(study.first_treated)
    first_period = cohorts.periods[present.any(axis=0)].min()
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


def assign_cohorts(study: Study, cohorts: Cohorts, present: Flags) -> CohortRoles:
    """Say which cohorts are treated, and which are the controls: the never treated, or failing them the last cohort."""
    starts = cohorts.firsts - study.anticipation  # from when a cohort may respond
    seen_periods = cohorts.periods[present.any(axis=0)]
    occurs = present.any(axis=1)
    column = quoted(study.first_treated)
    notes = []

    early = starts <= seen_periods.min()
    control = starts > seen_periods.max()
    treated = occurs & ~control & ~early
    late_cohorts = np.flatnonzero(occurs & control & np.isfinite(starts))
    if len(late_cohorts):
        template = (
            "Units whose {column} is after the last period ({values}) count as never treated, and so serve as controls."
        )
        values = listed(cohorts.names[cohort] for cohort in late_cohorts)
        notes.append(note("late cohorts", template, column=column, values=values))
    if not treated.any():
        allowance = " That allows for the anticipation." if study.anticipation else ""
        raise LeastwiseError(
            f"No unit is first treated after the first period and by the last.{allowance} Check {column}."
        )
    if (control & occurs).any():
        return CohortRoles(early, treated, control, np.inf, notes)

    end = starts[treated].max()
    treated = treated & (starts < end)
    if not treated.any():
        raise LeastwiseError("Every unit is first treated in the same period, so none can be a control.")
    template = (
        "Every unit is treated in the end, so those first treated in {last} serve as the controls until {until}. From "
        "then on there are no controls, so those periods are dropped."
    )
    until = f"{counted(study.anticipation, 'period')} before" if study.anticipation else "then"
    notes.append(note("last cohort", template, last=cohorts.names[(starts == end).argmax()], until=until))
    return CohortRoles(early, treated, starts >= end, end, notes)


def assign_pairs(study: Study, roles: CohortRoles, cohorts: Cohorts, present: Flags, trends: int) -> PairRoles:
    """Give each cohort a reference: its last period that is early enough, and in which the controls have rows too.

    Each of the units' own trends takes up one more such period, which is the first, and is not compared either.
    """
    event_times = event_times_of(cohorts)
    has_control = present[roles.control].any(axis=0) & (cohorts.periods < roles.end)
    treated = roles.treated[:, None] & present
    could_serve = treated & has_control & (event_times <= study.latest_reference)
    could_serve &= could_serve.sum(axis=1, keepdims=True) > trends
    latest = np.where(could_serve, event_times, -np.inf).max(axis=1, keepdims=True)
    is_reference = could_serve & (event_times == latest)
    fixes_a_trend = could_serve & (could_serve.cumsum(axis=1) <= trends)
    lost = {
        "treated from the start": present & roles.early[:, None],
        "no period before treatment": treated & ~is_reference.any(axis=1, keepdims=True),
        "no control": present & ~has_control,
    }
    if not is_reference.any():
        needed = counted(trends + 1, "period")
        raise LeastwiseError(
            f"No treated cohort has {needed} at or before event[{study.latest_reference}] in which the controls have "
            "rows too, so there is nothing to compare with."
        )
    is_lost = np.any(list(lost.values()), axis=0)
    is_compared = treated & ~is_reference & ~fixes_a_trend & ~is_lost
    count = is_compared.sum()
    if not 0 < count <= _MOST_CELLS:
        raise LeastwiseError(
            f"{count:,} pairs of cohort and period have a comparison. An event study takes 1 to {_MOST_CELLS:,}."
        )
    return PairRoles(is_reference, is_compared, {cause: pairs for cause, pairs in lost.items() if pairs.any()})


def assign_pooled_pairs(study: Study, cohorts: Cohorts, present: Flags) -> PairRoles:
    """Give the cohorts of a two-way study one reference, which is the last event time that is early enough."""
    event_times = event_times_of(cohorts)
    is_dated = present & np.isfinite(event_times)
    early_enough = event_times[is_dated & (event_times <= study.latest_reference)]
    if not len(early_enough):
        raise LeastwiseError(
            f"No treated unit has a row at or before event[{study.latest_reference}], so there is nothing to compare "
            f"with. Check {quoted(study.first_treated)}."
        )
    is_reference = is_dated & (event_times == early_enough.max())
    is_compared = is_dated & ~is_reference
    if not is_compared.any():
        raise LeastwiseError(f"The treated units have rows at event[{early_enough.max():.0f}] alone.")
    return PairRoles(is_reference, is_compared, {})
