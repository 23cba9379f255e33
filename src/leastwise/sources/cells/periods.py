"""Calendar periods as text spells them: 1990, 1990h1, 1990q1, 1990m1, 1990-01, Jan 1990 and 1990w1."""

import re
from datetime import datetime
from typing import NamedTuple

PER_YEAR = {"y": 1, "h": 2, "q": 4, "m": 12, "w": 52}  # years, half-years, quarters, months and weeks
_MONTHS = "january february march april may june july august september october november december"
# The number of the month in which each named part of a year begins. A month may be cut short: sep, sept, september.
FIRST_MONTHS = {name[:cut]: str(number) for number, name in enumerate(_MONTHS.split(), 1) for cut in (3, 4, None)}
FIRST_MONTHS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10", "h1": "1", "h2": "7"}

# These patterns serve both Python and Polars.
MONTH = f"({'|'.join(name[:3] for name in _MONTHS.split())})[a-z]*"
YEAR = r"(1[6-9]|2[01])\d\d"  # 1600 to 2199
PART = f"q[1-4]|h[12]|{MONTH}"  # of a year
# The periods that are made of whole months, with the year as the group y and the part as the group m.
BY_MONTHS = (
    rf"(?P<y>{YEAR})(?:[-/]|[-: ]?m)(?P<m>0?[1-9]|1[0-2])",
    rf"(?P<m>0?[1-9]|1[0-2])[-/](?P<y>{YEAR})",
    rf"(?P<y>{YEAR})[-/:. ]?(?P<m>{PART})",
    rf"(?P<m>{PART})[-/., ]*(?P<y>{YEAR})",
)
WEEK = rf"(?i)^({YEAR})[-: ]?w(\d\d?)$"  # Its groups are the year, the century and the week.


class Period(NamedTuple):
    """A calendar period, such as the third quarter of 1990."""

    unit: str  # a key of PER_YEAR
    year: int
    part: int = 1  # of the year, from 1

    @property
    def number(self) -> int:
        """How many such periods came before it since the year 0, with 52 weeks to each year as Stata has them."""
        return self.year * PER_YEAR[self.unit] + self.part - 1

    @property
    def start(self) -> datetime:
        """Its first moment. A week is ISO's, and starts on a Monday."""
        if self.unit == "w":
            return datetime.fromisocalendar(self.year, self.part, 1)
        months_long = 12 // PER_YEAR[self.unit]
        return datetime(self.year, months_long * (self.part - 1) + 1, 1)


def period(text: str) -> Period | None:
    """Return the period that the text spells, if it spells one."""
    if re.fullmatch("(?!0000)[0-9]{4}", text):
        return Period("y", int(text))
    if match := re.match(WEEK, text):
        year, _, week = map(int, match.groups())
        weeks_in_year = datetime(year, 12, 28).isocalendar().week  # That day is always in the last week.
        return Period("w", year, week) if 1 <= week <= weeks_in_year else None
    for pattern in BY_MONTHS:
        match = re.fullmatch(pattern, text.lower())
        if match is None:
            continue
        name = match["m"]
        first_month = FIRST_MONTHS.get(name, name)
        if first_month.isdigit():
            unit = name[0] if name[0] in "hq" else "m"
            part = (int(first_month) - 1) * PER_YEAR[unit] // 12 + 1
            return Period(unit, int(match["y"]), part)
    return None
