"""Stata, SPSS and SAS store dates and durations as numbers, and only a column's display format tells which."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

_DAY = 86_400
_FROM_1960, _FROM_1582 = 3_653, 141_428  # days from the origin to 1970; SPSS counts from 14 October 1582
_LONGEST_CLOCK = 3 * 365 * _DAY
# The months that began after a leap second, which Stata's %tC counts.
_LEAPS = """1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 1983-07 1985-07
1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 2006-01 2009-01 2012-07 2015-07 2017-01"""


class Scale(NamedTuple):
    # A "clock" shows only the time of day, of a number that may be a duration or a full date and time.
    meaning: Literal["date", "datetime", "duration", "clock"]
    per_day: int
    origin: int = _FROM_1960
    leaps: bool = False

    def settled(self, numbers: pl.Series) -> "Scale":
        """A clock as what these numbers show it to be."""
        if self.meaning != "clock" or not numbers.count():
            return self
        far = (numbers.cast(pl.Float64).abs() * (_DAY / self.per_day) > _LONGEST_CLOCK).any()
        return self._replace(meaning="datetime" if far else "duration")

    def convert(self, numbers: pl.Series) -> pl.Series:
        numbers = numbers.cast(pl.Float64)
        if self.meaning == "date":
            return (numbers // self.per_day - self.origin).cast(pl.Int32).cast(pl.Date)
        origin = self.origin * self.per_day if self.meaning == "datetime" else 0
        micro = ((numbers - origin) * (10**6 * _DAY // self.per_day)).round().cast(pl.Int64)
        if self.leaps:
            starts = np.array(_LEAPS.split(), "datetime64[us]").astype(np.int64)
            micro -= 10**6 * pl.Series(np.searchsorted(starts + 10**6 * np.arange(len(starts)), micro, side="right"))
        return micro.cast(pl.Datetime("us") if self.meaning == "datetime" else pl.Duration("us"))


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
# The first pattern that matches the whole format counts.
_SCALES = {
    "Stata": {
        r"%-?t?d.*": Scale("date", 1),
        r"%-?t[cC]([Hh][Hh]|MM|mm|SS|ss|\.s+|[AaPp]\.?[Mm]\.?|!.|[-_:.,+ ])+": Scale("clock", 1000 * _DAY),
        r"%-?tc.*": Scale("datetime", 1000 * _DAY),
        r"%-?tC.*": Scale("datetime", 1000 * _DAY, leaps=True),
    },
    "SPSS": {  # WKDAY and MONTH are plain numbers.
        r"([AEJS]?DATE|QYR|MOYR|WKYR)[\d.]*": Scale("date", _DAY, _FROM_1582),
        r"(DATETIME|YMDHMS)[\d.]*": Scale("datetime", _DAY, _FROM_1582),
        r"[DM]?TIME[\d.]*": Scale("duration", _DAY),
    },
    "SAS": {
        rf"(?i)({_SAS_DATES})[\d.]*": Scale("date", 1),
        rf"(?i)({_SAS_DATETIMES})[\d.]*": Scale("datetime", _DAY),
        rf"(?i)({_SAS_DURATIONS})[\d.]*": Scale("duration", _DAY),
        r"(?i)(TOD|TIMEAMPM|NLTIME|NLTIMAP)[\d.]*": Scale("clock", _DAY),
    },
}


def scale_of(package: str, form: str) -> Scale | None:
    return next((scale for pattern, scale in _SCALES[package].items() if re.fullmatch(pattern, form)), None)
