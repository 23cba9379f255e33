"""The periods of pandas, which it holds and saves as counts from 1970."""

import re

import polars as pl

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# The capital letters are the names that pandas gave them before version 2.2.
_NANOSECONDS = {
    **dict.fromkeys(("h", "H"), 3_600 * 10**9),
    **dict.fromkeys(("min", "T"), 60 * 10**9),
    **dict.fromkeys(("s", "S"), 10**9),
    **dict.fromkeys(("ms", "L"), 10**6),
    **dict.fromkeys(("us", "U"), 10**3),
    **dict.fromkeys(("ns", "N"), 1),
}
_THURSDAY = 3  # the weekday of 1 January 1970, in days from Monday


def period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """Return the moment at which each period begins. `frequency` is pandas' name for it, such as M, Q-DEC or W-SUN."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit in _NANOSECONDS:
        length = _NANOSECONDS[unit]
        microseconds = counts * (length // 1000) if length > 1 else counts // 1000
        return microseconds.cast(pl.Datetime("us"))
    if unit == "Q" and end not in ("", "DEC"):
        # A fiscal quarter's name is not that of the calendar quarter in which it starts, so it stays a name.
        years = 1970 + counts // 4
        quarters = counts % 4 + 1
        return years.cast(pl.String) + "Q" + quarters.cast(pl.String)
    return _first_days(counts, unit, end).cast(pl.Date).cast(pl.Datetime("us"))


def _first_days(counts: pl.Series, unit: str, end: str) -> pl.Series:
    """Return the days since 1970 on which periods begin. `end` is the month or weekday that ends each, if stated."""
    if unit in ("Y", "A"):
        last_months = 12 * counts + _MONTHS.index(end or "DEC")
        return _first_days_of_months(last_months - 11)
    if unit == "Q":
        return _first_days_of_months(3 * counts)
    if unit == "M":
        return _first_days_of_months(counts)
    if unit == "W":
        last_days = 7 * counts + _WEEKDAYS.index(end or "SUN") - 4  # Week 0 may end on Sunday, 28 December 1969.
        return last_days - 6
    if unit == "B":  # business days
        since_monday = counts + _THURSDAY
        return 7 * (since_monday // 5) + since_monday % 5 - _THURSDAY
    return counts


def _first_days_of_months(months: pl.Series) -> pl.Series:
    """Return the days since 1970 on which months begin, given as months since 1970."""
    first_day = pl.date(1970 + pl.first() // 12, pl.first() % 12 + 1, 1)
    return months.to_frame().select(first_day).to_series().to_physical()
