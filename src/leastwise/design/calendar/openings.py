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


@dataclass(eq=False)
class UnitDates:
    """What each unit's rows show of its dates, gathered block by block."""

    step: Step
    ticks: Floats  # for each label of the column of times
    days_after_first: Floats  # of its month, for each such label
    days_before_last: Floats
    least_distance: Floats  # for each unit, from a row to its first treatment
    nearest: Integers  # the label of that row's time
    day_range: Floats  # the least and the most of `days_after_first` among its rows
    least_days_left: Floats  # and the least of `days_before_last`

    @staticmethod
    def empty(clock: Clock, times: Floats, units: int) -> "UnitDates":
        """Start with no rows, given the time that each label stands for."""
        step = clock.calendar.step
        days = days_in_month(times, clock.zone) if step.tick == MONTH else (0 * times, 0 * times)
        unseen = np.full(units, np.inf)
        nearest = np.zeros(units, dtype=np.int64)
        return UnitDates(step, clock.ticks(times), *days, unseen, nearest, np.array([unseen, -unseen]), unseen.copy())

    def add(self, units: Integers, times: Integers, first_ticks: Floats) -> None:
        """Take in some rows: their units, the labels of their times, and their units' first treatment in ticks."""
        # Of two rows that are as near, the earlier is taken whatever their order.
        distances = np.abs(self.ticks[times] - np.where(np.isfinite(first_ticks), first_ticks, 0.0) + 1e-3)
        np.minimum.at(self.least_distance, units, distances)
        is_nearest = distances == self.least_distance[units]
        self.nearest[units[is_nearest]] = times[is_nearest]
        if self.step.tick == MONTH:
            np.minimum.at(self.day_range[0], units, self.days_after_first[times])
            np.maximum.at(self.day_range[1], units, self.days_after_first[times])
            np.minimum.at(self.least_days_left, units, self.days_before_last[times])

    @property
    def _wanders(self) -> Flags:
        wanders: Flags = self.day_range[0] != self.day_range[1]
        return wanders

    def closes(self) -> Flags:
        """Say for each unit whether the row nearest to its treatment is dated at the end of its period."""
        if self.step.tick != MONTH:
            return np.zeros(len(self.nearest), dtype=bool)
        is_last = self.days_before_last == 0
        # The 28th of each quarter's second month is the last day only in February, and by accident.
        is_accident = np.ptp(self.days_after_first) == 0 and is_last.mean() < 0.5
        ends_months = (self.least_days_left <= _NEAR) & (self._wanders | (is_last.any() and not is_accident))
        is_near_a_turn = np.minimum(self.days_before_last, self.days_after_first + 1)[self.nearest] <= _NEAR
        closes: Flags = ends_months & is_near_a_turn
        return closes

    def openings(self) -> Floats:
        """Return for each unit the tick at which the period of its row nearest to treatment opens."""
        own = self.ticks[self.nearest]
        if self.step.tick != MONTH:
            return own
        if self.step.length == 1:  # Months are the calendar's.
            return np.floor(own)
        ends = np.maximum(np.round(own), own + 1 / LONGEST_MONTH)
        starts_months = self._wanders & (self.day_range[1] <= _NEAR)
        return np.where(self.closes(), ends - self.step.length, np.where(starts_months, np.floor(own), own))
