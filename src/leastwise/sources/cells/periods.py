"""Calendar periods as text spells them: 1990, 1990h1, 1990q1, 1990m1, 1990-01, Jan 1990 and 1990w1."""

import re
from datetime import datetime
from typing import NamedTuple

PER_YEAR = {"y": 1, "h": 2, "q": 4, "m": 12, "w": 52}
_MONTHS = "january february march april may june july august september october november december"
FIRST_MONTHS = {name[:cut]: str(i + 1) for i, name in enumerate(_MONTHS.split()) for cut in (3, 4, None)}
FIRST_MONTHS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10", "h1": "1", "h2": "7"}

# These patterns serve both Python and Polars.
MONTH = f"({'|'.join(name[:3] for name in _MONTHS.split())})[a-z]*"
YEAR, PART = r"(1[6-9]|2[01])\d\d", f"q[1-4]|h[12]|{MONTH}"
BY_MONTHS = (
    rf"(?P<y>{YEAR})(?:[-/]|[-: ]?m)(?P<m>0?[1-9]|1[0-2])",
    rf"(?P<m>0?[1-9]|1[0-2])[-/](?P<y>{YEAR})",
    rf"(?P<y>{YEAR})[-/:. ]?(?P<m>{PART})",
    rf"(?P<m>{PART})[-/., ]*(?P<y>{YEAR})",
)
WEEK = rf"(?i)^({YEAR})[-: ]?w(\d\d?)$"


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
        return datetime(self.year, 12 // PER_YEAR[self.unit] * (self.part - 1) + 1, 1)


def period(text: str) -> Period | None:
    """Return the period that the text spells, if it spells one."""
    if re.fullmatch("(?!0000)[0-9]{4}", text):
        return Period("y", int(text))
    if week := re.match(WEEK, text):
        weeks_in_year = datetime(int(week[1]), 12, 28).isocalendar().week
        return Period("w", int(week[1]), int(week[3])) if 1 <= int(week[3]) <= weeks_in_year else None
    for match in filter(None, (re.fullmatch(pattern, text.lower()) for pattern in BY_MONTHS)):
        if (month := FIRST_MONTHS.get(match["m"], match["m"])).isdigit():
            unit = match["m"][0] if match["m"][0] in "hq" else "m"
            return Period(unit, int(match["y"]), (int(month) - 1) * PER_YEAR[unit] // 12 + 1)
    return None
