"""The one calendar, which turns times into whole numbers of periods, so that the period before is one less.

Times are plain numbers, or days since 1970. They are first counted in ticks: numbers, seconds, days, weekdays or
months. A step is so many ticks, and a calendar is a step and the tick at which a period begins.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, quoted, suggestion

# The kinds of tick.
NUMBER = "number"
SECOND = "second"
DAY = "day"
WEEKDAY = "weekday"
MONTH = "month"

SECONDS_IN_DAY = 86_400
LONGEST_MONTH = 31
_SINCE_MONDAY = 3  # 1 January 1970 was a Thursday.
_SLACK = 1e-9  # keeps a time that rounding has put just short of a boundary on its right side
_LARGEST_COUNT = 1e15  # of a step, within which float64 holds whole numbers exactly


class Step(NamedTuple):
    """The length of one period, as a number of ticks."""

    tick: str
    length: float

    @staticmethod
    def parse(text: str) -> "Step":
        """Return the step that text such as "5", "month" or "2 weeks" spells."""
        parts = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?)?\s*([a-z-]*?)s?", text.strip().lower())
        number, unit = parts.groups() if parts else ("", "")
        count = float(number or 1)
        if not (number or unit) or not 0 < count < _LARGEST_COUNT or (unit and not count.is_integer()):
            raise LeastwiseError(
                f"step takes a positive number, or a unit such as 'month' or '2 weeks', not {quoted(text)}."
            )
        if not unit:
            return Step(NUMBER, count)
        if unit not in UNITS:
            raise LeastwiseError(f"step has no unit {quoted(unit)}. {suggestion(unit, UNITS)}")
        return UNITS[unit].times(count)

    def times(self, count: float) -> "Step":
        """Return the step that is so many of this one."""
        return Step(self.tick, self.length * count)

    def __str__(self) -> str:
        for name, unit in UNITS.items():
            if unit.tick == self.tick and self.length % unit.length == 0:
                count = self.length // unit.length
                return f"{count:.0f} {name}{'' if count == 1 else 's'}"
        return repr(float(self.length)).removesuffix(".0")


ONE = Step(NUMBER, 1)
UNITS = {  # from the longest to the shortest
    "year": Step(MONTH, 12),
    "half-year": Step(MONTH, 6),
    "quarter": Step(MONTH, 3),
    "month": Step(MONTH, 1),
    "week": Step(DAY, 7),
    "weekday": Step(WEEKDAY, 1),
    "day": Step(DAY, 1),
    "hour": Step(SECOND, 3600),
    "minute": Step(SECOND, 60),
    "second": Step(SECOND, 1),
}
# By the letter that spells each, as in 1990q1.
PERIOD_STEPS = {name[0]: UNITS[name] for name in ("year", "half-year", "quarter", "month", "week")}


def wall_clock(days: Floats, zone: str | None) -> Floats:
    """Return instants as a clock in their own zone shows them, still in days since 1970."""
    if not zone:
        return days
    milliseconds_in_day = 1000 * SECONDS_IN_DAY
    milliseconds = pl.Series(days * milliseconds_in_day).fill_nan(None).round().cast(pl.Int64)
    instants = milliseconds.cast(pl.Datetime("ms", "UTC"))
    local = instants.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return local.to_physical().cast(pl.Float64).to_numpy() / milliseconds_in_day


def _local_dates(times: Floats, zone: str | None) -> Floats:
    """Return the date that each instant has in its own zone, as whole days since 1970."""
    return np.floor(wall_clock(times, zone) + _SLACK)


def _months(days: Floats) -> Floats:
    """Count months since 1970, with the day of the month as a fraction that is 0 on the first."""
    known = np.isfinite(days)
    dates = np.where(known, days, 0).astype(np.int64)
    first = dates.min(initial=0)
    span = dates.max(initial=0) - first + 1
    if span < len(dates):  # A panel repeats its dates, and looking one up is several times as fast as converting it.
        months = _months(np.arange(first, first + span, dtype=np.float64)).take(dates - first)
    else:
        whole_months = dates.astype("datetime64[D]").astype("datetime64[M]")
        first_days = whole_months.astype("datetime64[D]").astype(np.int64)
        months = whole_months.astype(np.int64) + (dates - first_days) / LONGEST_MONTH
    return np.where(known, months, np.nan)


def ticks_of(times: Floats, zone: str | None, tick: str) -> Floats:
    """Count times in one kind of tick. A missing time gives NaN, and so does a weekend among weekdays."""
    if tick == NUMBER:
        return times
    if tick == SECOND:  # An hour is an hour even when the clocks change, so the zone plays no part.
        return np.round(times * SECONDS_IN_DAY, 3)
    days = _local_dates(times, zone)
    if tick == MONTH:
        return _months(days)
    since_monday = days + _SINCE_MONDAY
    if tick == DAY:
        return since_monday
    weeks = np.floor(since_monday / 7)
    day_of_week = since_monday - 7 * weeks
    return np.where(day_of_week < 5, 5 * weeks + day_of_week, np.nan)


class Calendar(NamedTuple):
    """A step, and the tick at which one of its periods begins. At 0 that is 1 January, or a Monday."""

    step: Step = ONE
    origin: float = 0.0

    def periods(self, times: Floats, zone: str | None = None) -> Floats:
        """Return the number of each time's period."""
        if self.step == ONE:
            return times
        return self.periods_of_ticks(ticks_of(times, zone, self.step.tick))

    def periods_of_ticks(self, ticks: Floats) -> Floats:
        """Return the number of the period that holds each tick."""
        return np.floor((ticks - self.origin) / self.step.length + _SLACK)

    def period_holding(self, dates: Floats, row_ticks: Floats, openings: Floats) -> Floats:
        """Return the period that holds each date, which is given in ticks.

        Units may begin their weeks and years on different days. So each date is placed by the time of one of its unit's
        rows, `row_ticks`, and by the tick at which that row's period opens.
        """
        steps_later = np.floor((dates - openings) / self.step.length + _SLACK)
        return self.periods_of_ticks(row_ticks) + steps_later


def days_in_month(times: Floats, zone: str | None) -> tuple[Floats, Floats]:
    """Return how many days each time comes after its month's first day, and how many before its last."""
    dates = _local_dates(times, zone).astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    days_after_first = (dates - months).astype(np.float64)
    days_to_next_month = ((months + 1) - dates).astype(np.float64)
    return days_after_first, days_to_next_month - 1
