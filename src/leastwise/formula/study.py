"""The design of an event study, and the names of its terms."""

import re
from dataclasses import dataclass

from leastwise.errors import LeastwiseError, quoted

# The two columns that an event study makes.
EVENT = "event"
CELL = "cohort and period"
EVENT_TAKEN = f"An event study names its own terms {quoted(EVENT)}. Rename the column of that name."

NEVER = "never"
NOT_YET = "not yet"
CONTROLS = (NEVER, NOT_YET)
AVERAGES = (EVENT, "cohort", "period")

_EVENT_TERM = re.compile(r"event\[(?:<=|>=)?(?P<time>-?\d+)\]")


@dataclass(frozen=True)
class Study:
    """The columns of an event study, and the options that say which cells are free and how they are averaged."""

    panel: str
    time: str
    first_treated: str
    never: str | None = None  # the value of `first_treated` for a unit that is never treated, if not a blank
    controls: str = NEVER
    anticipation: int = 0  # the periods before treatment in which units may already respond
    reference: int | None = None
    average_by: str = EVENT
    bins: tuple[int, int] | None = None  # the event times at and beyond which the ends are grouped
    pooled: bool = False  # whether it is the plain two-way study, which has no cells

    def __post_init__(self) -> None:
        last_untreated = -1 - self.anticipation
        if self.latest_reference > last_untreated:
            raise LeastwiseError(
                f"reference must be {last_untreated} or earlier, which is before treatment and any anticipation, and "
                f"not {self.reference}.",
                option="reference",
            )
        if self.bins and not (self.bins[0] < self.latest_reference and self.bins[1] >= 0):
            raise LeastwiseError(
                f"bins takes a first event time before the reference, {self.latest_reference}, and a last one of 0 or "
                f"later, such as {self.latest_reference - 2} and 3.",
                option="bins",
            )
        if self.pooled and self.controls == NOT_YET:
            raise LeastwiseError(
                "pooled compares all units with each other, so it has no choice of controls. Give one or the other.",
                option="controls",
            )
        if self.pooled and self.average_by != EVENT:
            raise LeastwiseError(
                "pooled has no effect for each cohort and period, so average_by has nothing to average. Give one or "
                "the other.",
                option="average_by",
            )

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of its three columns in the data."""
        return self.panel, self.time, self.first_treated

    @property
    def latest_reference(self) -> int:
        """The event time at or before which each cohort's reference period lies."""
        return -1 - self.anticipation if self.reference is None else self.reference


def event_time(term: str) -> int | None:
    """Return the time of a term such as event[-2], or the bound of event[<=-3]. Any other term has none."""
    match = _EVENT_TERM.fullmatch(term)
    return int(match["time"]) if match else None
