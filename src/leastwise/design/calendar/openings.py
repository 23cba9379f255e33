"""Where each unit's periods open, which places its date of first treatment among them.

A month's last day closes its period, and any other date opens it. Dates that wander about a month's turn, as first and
last trading days do, and the ends of years of 52 or 53 weeks, stand for that turn.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.calendar.clock import Clock
from leastwise.design.calendar.periods import LONGEST_MONTH, MONTH, Step, days_in_month

_NEAR = 6  # days from a month's turn, within which a given day of the week can fall
_TIE_BREAK = 1e-3  # of a tick, so that of two rows that are as near, the earlier is taken whatever their order


@dataclass(eq=False)
class UnitDates:
    """What each unit's rows show of its dates, gathered block by block.

    The days within a month are counted only if the step is in months.
    """

    step: Step
    # These have an entry for each label of the column of times.
    ticks: Floats
    days_after_first: Floats  # of its month
    days_before_last: Floats
    # These have an entry for each unit.
    least_distance: Floats  # in ticks, from a row to the unit's first treatment
    nearest: Integers  # the label of that row's time
    earliest_day: Floats  # the least of `days_after_first` among its rows
    latest_day: Floats  # and the most
    least_days_left: Floats  # the least of `days_before_last`

    @staticmethod
    def empty(clock: Clock, times: Floats, units: int) -> "UnitDates":
        """Return the record of so many units before any row is seen, given the time that each label stands for."""
        step = clock.calendar.step
        if step.tick == MONTH:
            days_after_first, days_before_last = days_in_month(times, clock.zone)
        else:
            days_after_first = days_before_last = np.zeros(len(times))
        return UnitDates(
            step=step,
            ticks=clock.ticks(times),
            days_after_first=days_after_first,
            days_before_last=days_before_last,
            least_distance=np.full(units, np.inf),
            nearest=np.zeros(units, dtype=np.int64),
            earliest_day=np.full(units, np.inf),
            latest_day=np.full(units, -np.inf),
            least_days_left=np.full(units, np.inf),
        )

    def add(self, units: Integers, times: Integers, first_ticks: Floats) -> None:
        """Take in some rows: their units, the labels of their times, and their units' first treatment in ticks."""
        targets = np.where(np.isfinite(first_ticks), first_ticks, 0.0)  # Any row will do for the never treated.
        distances = np.abs(self.ticks[times] - targets + _TIE_BREAK)
        np.minimum.at(self.least_distance, units, distances)
        is_nearest = distances == self.least_distance[units]
        self.nearest[units[is_nearest]] = times[is_nearest]
        if self.step.tick == MONTH:
            np.minimum.at(self.earliest_day, units, self.days_after_first[times])
            np.maximum.at(self.latest_day, units, self.days_after_first[times])
            np.minimum.at(self.least_days_left, units, self.days_before_last[times])

    @property
    def _wanders(self) -> Flags:
        """A flag for each unit that says whether its rows fall on different days of the month."""
        return np.not_equal(self.earliest_day, self.latest_day)

    def closes(self) -> Flags:
        """Say for each unit whether the row nearest to its treatment is dated at the end of its period."""
        if self.step.tick != MONTH:
            return np.zeros(len(self.nearest), dtype=bool)
        is_last_day = self.days_before_last == 0
        # The 28th of each quarter's second month is the last day only in February, and by accident.
        is_accident = np.ptp(self.days_after_first) == 0 and is_last_day.mean() < 0.5
        has_last_days = is_last_day.any() and not is_accident
        ends_months = (self.least_days_left <= _NEAR) & (self._wanders | has_last_days)
        days_from_a_turn = np.minimum(self.days_before_last, self.days_after_first + 1)
        return ends_months & (days_from_a_turn[self.nearest] <= _NEAR)

    def openings(self) -> Floats:
        """Return for each unit the tick at which the period of its row nearest to treatment opens."""
        row_ticks = self.ticks[self.nearest]
        if self.step.tick != MONTH:
            return row_ticks
        month_starts = np.floor(row_ticks)
        if self.step.length == 1:  # Months are the calendar's.
            return month_starts
        starts_months = self._wanders & (self.latest_day <= _NEAR)
        if_row_opens = np.where(starts_months, month_starts, row_ticks)
        # A period that a row closes ends at the nearest turn of a month, but not before the row's own day is over.
        ends = np.maximum(np.round(row_ticks), row_ticks + 1 / LONGEST_MONTH)
        return np.where(self.closes(), ends - self.step.length, if_row_opens)
