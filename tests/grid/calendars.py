"""The ways in which a table may write its periods 0, 1, 2 and so on."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

ZONES = ("Asia/Tokyo", "America/Los_Angeles", "Europe/Berlin", "Pacific/Auckland", "UTC")


class Calendar(NamedTuple):
    times: Callable  # from a count to the index of so many periods
    longest: int  # the most periods that every format can hold
    step: str  # as `step=` states it
    within: str = "0D"  # from a period's date to another date in that period, on which a treatment may start


def _dates(start, frequency):
    return lambda count: pd.date_range(start, periods=count, freq=frequency)


def _periods(start, frequency):
    return lambda count: pd.period_range(start, periods=count, freq=frequency)


CALENDARS = {
    "whole numbers": Calendar(lambda count: pd.Index(range(1001, 1001 + count)), 10**6, "1"),
    "hours": Calendar(_dates("2021-01-05 21:00", "h"), 1000, "hour", "20min"),  # They end before the clocks change.
    "days": Calendar(_dates("2021-03-09", "D"), 70_000, "day", "15h"),
    "weekdays": Calendar(_dates("2021-03-09", "B"), 50_000, "weekday"),
    "weeks from Monday": Calendar(_dates("2020-12-07", "7D"), 10_000, "week", "3D"),
    "weeks from Sunday": Calendar(_dates("2021-02-28", "7D"), 10_000, "week", "5D"),
    "fortnights": Calendar(_dates("2020-12-04", "14D"), 5000, "2 weeks", "9D"),
    "first days of months": Calendar(_dates("1969-08-01", "MS"), 3000, "month", "20D"),
    "last days of months": Calendar(_dates("1999-10-31", "ME"), 3000, "month", "-20D"),
    "last days of quarters": Calendar(_dates("1995-03-31", "QE"), 1000, "quarter", "-50D"),
    "first days of years": Calendar(_dates("1965-01-01", "YS"), 250, "year", "200D"),
    "fiscal years from April": Calendar(_dates("1985-04-01", "YS-APR"), 250, "year", "300D"),
    "fiscal years to June": Calendar(_dates("1985-06-30", "YE-JUN"), 250, "year", "-300D"),
    "monthly periods": Calendar(_periods("1999-10", "M"), 3000, "month"),
    "quarterly periods": Calendar(_periods("1968Q3", "Q"), 1000, "quarter"),
}


def times(calendar, zone, count, *, within=False):
    """The first so many periods, or another date within each. A zone leaves the time on the clock as it is."""
    index = CALENDARS[calendar].times(count)
    if not isinstance(index, pd.DatetimeIndex):
        return index
    return (index + pd.Timedelta(CALENDARS[calendar].within if within else 0)).tz_localize(zone)


def literal(time):
    """A period as a condition writes it."""
    if isinstance(time, pd.Timestamp):
        return f"'{time:%Y-%m-%d %H:%M}'".replace(" 00:00", "")
    return f"'{time}'" if isinstance(time, pd.Period) else str(time)
