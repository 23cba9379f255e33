"""Stata, SPSS and SAS store dates and durations as numbers, and only a column's display format tells which."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

_DAY = 86_400  # seconds
_MICROSECONDS = 10**6  # in a second
_LONGEST_DURATION = 3 * 365 * _DAY  # A clock that reads more than this holds a date as well.

# Days from the origin to 1970. Stata and SAS count from 1960, and SPSS from 14 October 1582.
_FROM_1960 = 3_653
_FROM_1582 = 141_428

# The months that began after a leap second, which Stata's %tC counts.
_LEAPS = """1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 1983-07 1985-07
1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 2006-01 2009-01 2012-07 2015-07 2017-01"""


class TimeScale(NamedTuple):
    """What a column's numbers count, and from when.

    A "clock" shows only the time of day, of a number that may be a duration or a full date and time.
    """

    meaning: Literal["date", "datetime", "duration", "clock"]
    per_day: int  # how many of its units make a day
    origin: int = _FROM_1960
    counts_leap_seconds: bool = False

    def resolve_clock(self, numbers: pl.Series) -> "TimeScale":
        """Return a clock as what these numbers show it to be, and any other scale as it is."""
        if self.meaning != "clock" or not numbers.count():
            return self
        seconds = numbers.cast(pl.Float64).abs() * (_DAY / self.per_day)
        has_dates = (seconds > _LONGEST_DURATION).any()
        return self._replace(meaning="datetime" if has_dates else "duration")

    def convert(self, numbers: pl.Series) -> pl.Series:
        """Return the numbers as Polars' dates, times or durations."""
        numbers = numbers.cast(pl.Float64)
        if self.meaning == "date":
            days = numbers // self.per_day - self.origin
            return days.cast(pl.Int32).cast(pl.Date)
        origin = self.origin * self.per_day if self.meaning == "datetime" else 0
        microseconds_per_unit = _MICROSECONDS * _DAY // self.per_day
        microseconds = ((numbers - origin) * microseconds_per_unit).round().cast(pl.Int64)
        if self.counts_leap_seconds:
            microseconds -= _MICROSECONDS * _leap_seconds_before(microseconds)
        return microseconds.cast(pl.Datetime("us") if self.meaning == "datetime" else pl.Duration("us"))


def _leap_seconds_before(microseconds: pl.Series) -> pl.Series:
    """Return how many leap seconds have begun by each time, which is counted from 1970 with those seconds in it."""
    months = np.array(_LEAPS.split(), "datetime64[us]").astype(np.int64)
    leaps = months + _MICROSECONDS * np.arange(len(months))  # Each is later by the leap seconds before it.
    return pl.Series(np.searchsorted(leaps, microseconds, side="right"))


_SAS_DATES = (
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|YYMON|QTRR?|YEAR|WEEKDAY|(YY)?WEEK[UVW]"
    "|(WEEK|WORD)DAT[EX]|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|NENGO|MINGUO|HDATE|HEBDATE"
    "|JDATE(MDW?|MONW?|QRW|QTR|SEMW?|WK|YDW|YMD?W?|YTW?)|JNENGOW?|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
    "|(B|E|IS|ND)8601DA"
)
_SAS_DATETIMES = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*|[A-Z]{3}DFDT|JNENGOTW?"
    "|(B|E|IS|ND)8601(D[NTXZ]|LX)"
)
_SAS_DURATIONS = "TIME|HHMM|HOUR|MMSS|JTIME(H|HM|HMS|HW|MW|SW)|(B|E|IS|ND)8601(T[MXZ]|LZ)"
# Stata's times count milliseconds. The first pattern that matches the whole format counts.
_SCALES = {
    "Stata": {
        r"%-?t?d.*": TimeScale("date", 1),
        r"%-?t[cC]([Hh][Hh]|MM|mm|SS|ss|\.s+|[AaPp]\.?[Mm]\.?|!.|[-_:.,+ ])+": TimeScale("clock", 1000 * _DAY),
        r"%-?tc.*": TimeScale("datetime", 1000 * _DAY),
        r"%-?tC.*": TimeScale("datetime", 1000 * _DAY, counts_leap_seconds=True),
    },
    "SPSS": {  # WKDAY and MONTH are plain numbers.
        r"([AEJS]?DATE|QYR|MOYR|WKYR)[\d.]*": TimeScale("date", _DAY, _FROM_1582),
        r"(DATETIME|YMDHMS)[\d.]*": TimeScale("datetime", _DAY, _FROM_1582),
        r"[DM]?TIME[\d.]*": TimeScale("duration", _DAY),
    },
    "SAS": {
        rf"(?i)({_SAS_DATES})[\d.]*": TimeScale("date", 1),
        rf"(?i)({_SAS_DATETIMES})[\d.]*": TimeScale("datetime", _DAY),
        rf"(?i)({_SAS_DURATIONS})[\d.]*": TimeScale("duration", _DAY),
        r"(?i)(TOD|TIMEAMPM|NLTIME|NLTIMAP)[\d.]*": TimeScale("clock", _DAY),
    },
}


def time_scale(package: str, display_format: str) -> TimeScale | None:
    """Return the scale that a package's display format stands for, or None if it shows plain numbers."""
    for pattern, scale in _SCALES[package].items():
        if re.fullmatch(pattern, display_format):
            return scale
    return None
