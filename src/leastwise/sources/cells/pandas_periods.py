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


def period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """The moment at which each period begins. `frequency` is pandas' name for it, such as M, Q-DEC or W-SUN."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit in _NANOSECONDS:
        length = _NANOSECONDS[unit]
        return (counts * (length // 1000) if length > 1 else counts // 1000).cast(pl.Datetime("us"))
    if unit == "Q" and end not in ("", "DEC"):
        # A fiscal quarter's name is not that of the calendar quarter in which it starts, so it stays a name.
        return (1970 + counts // 4).cast(pl.String) + "Q" + (counts % 4 + 1).cast(pl.String)
    if unit in ("Y", "A"):
        days = _first_days(12 * counts + _MONTHS.index(end or "DEC") - 11)
    elif unit in ("Q", "M"):
        days = _first_days(3 * counts if unit == "Q" else counts)
    elif unit == "W":
        days = 7 * counts + _WEEKDAYS.index(end or "SUN") - 10
    elif unit == "B":  # 1 January 1970 was a Thursday.
        days = 7 * ((counts + 3) // 5) + (counts + 3) % 5 - 3
    else:
        days = counts
    return days.cast(pl.Date).cast(pl.Datetime("us"))


def _first_days(months: pl.Series) -> pl.Series:
    """From months since 1970 to days since 1970."""
    first = pl.date(1970 + pl.first() // 12, pl.first() % 12 + 1, 1)
    return months.to_frame().select(first).to_series().to_physical()
