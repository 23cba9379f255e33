"""How a column of numbers, dates or text such as 1990q1 is read as times and as periods."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.calendar.periods import NUMBER, PERIOD_STEPS, SECONDS_IN_DAY, Calendar, Step, ticks_of, wall_clock
from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.expressions import moment
from leastwise.sources.cells.periods import period
from leastwise.sources.table import Schema, level_names


class LabelTimes(NamedTuple):
    """The time that each of a column's labels stands for."""

    times: Floats  # plain numbers, or days since 1970
    are_dates: bool
    zone: str | None = None
    period_step: Step | None = None  # if they are all periods of one kind, such as 1990q1, the length of those


def days_since_1970(when: datetime) -> float:
    """Return the time that a wall clock shows, in days since 1970."""
    return when.replace(tzinfo=UTC).timestamp() / SECONDS_IN_DAY


def _spelt_time(column: str, text: str) -> float:
    """Return the date that text spells. A period such as 1990q1 stands for its first day."""
    spelt = period(text)
    when = spelt.start if spelt else moment(text)
    if when is None:
        advice = "Use whole numbers, dates, or periods such as 1990q1 or 1990m1."
        raise LeastwiseError(f"{quoted(column)} holds {quoted(text)}, which is no period and has no order. {advice}")
    return days_since_1970(when)


def label_times(column: str, labels: pl.Series, zone: str | None) -> LabelTimes:
    """Return the times that a column's labels stand for, and refuse a label that is no time."""
    if labels.dtype in (pl.Date, pl.Datetime):
        days = labels.dt.epoch("ms").to_numpy() / (1000 * SECONDS_IN_DAY)
        return LabelTimes(days, are_dates=True, zone=zone)
    spelt_out = labels if labels.dtype.is_numeric() else labels.cast(pl.String)
    numbers = spelt_out.cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return LabelTimes(numbers.to_numpy(), are_dates=False)
    # Text that is not even a number comes first, since it is the likelier cause of a refusal.
    for text in level_names(labels.filter(numbers.is_null()).head(1)):
        _spelt_time(column, text)
    names = level_names(labels)
    unit, *other_units = {spelt.unit if spelt else "" for spelt in map(period, names)}
    times = np.array([_spelt_time(column, text) for text in names])
    return LabelTimes(times, are_dates=True, period_step=None if other_units else PERIOD_STEPS.get(unit))


@dataclass(frozen=True, eq=False)
class Clock:
    """The rule that reads one table's column of times by a calendar. It holds no row, so workers can be sent a copy."""

    column: str
    has_dates: bool
    zone: str | None = None
    lookup: Floats | None = None  # for a column of labels, the time of each code, and then NaN for a missing one
    calendar: Calendar = Calendar()  # noqa: RUF009

    @staticmethod
    def of(schema: Schema, column: str) -> "Clock":
        """Return the clock of a column, with steps of 1 until a calendar is learnt."""
        zone = schema.zones.get(column)
        if column in schema.rounding:
            return Clock(column, column in schema.dates, zone)
        labels = label_times(column, schema.labels[column], zone)
        return Clock(column, labels.are_dates, labels.zone, np.append(labels.times, np.nan))

    @property
    def kind(self) -> str:
        """The attribute under which rows and partitions hold the column: "numbers" or "codes"."""
        return "numbers" if self.lookup is None else "codes"

    def cells_in(self, holder: Any) -> Any:
        """Return the column as some rows hold it, or a partition's reader of it."""
        return getattr(holder, self.kind)[self.column]

    def times(self, cells: Any) -> Floats:
        """Return the times of the column's cells, with NaN where one is missing."""
        return np.asarray(cells if self.lookup is None else self.lookup.take(cells), dtype=np.float64)

    def ticks(self, times: Floats) -> Floats:
        """Count times in the calendar's ticks."""
        return ticks_of(times, self.zone, self.calendar.step.tick)

    def periods(self, cells: Any) -> Floats:
        """Return the periods of the column's cells, with NaN where one is missing."""
        return self.calendar.periods(self.times(cells), self.zone)

    def shown(self, time: float) -> str:
        """Spell a time for a message."""
        if not self.has_dates:
            return f"{time:.15g}"
        [local_days] = wall_clock(np.array([time]), self.zone)
        seconds = round(float(local_days) * SECONDS_IN_DAY)
        return str(np.datetime64(seconds, "s")).removesuffix("T00:00:00").replace("T", " ")

    def following(self, calendar: Calendar, schema: Schema) -> "Clock":
        """Return the clock of new rows under a fit's calendar. Their times must be of the kind that it reads."""
        fit_had_dates = calendar.step.tick != NUMBER
        if self.has_dates == fit_had_dates:
            return replace(self, calendar=calendar)
        # A model of format 2 counted categories such as 1990q1, and did not take them as dates.
        spelt = [] if self.lookup is None else list(map(period, level_names(schema.labels[self.column])))
        if not fit_had_dates and spelt and all(spelt):
            numbers = [each.number for each in spelt if each]
            return Clock(self.column, has_dates=False, lookup=np.array([*numbers, np.nan]), calendar=calendar)
        kind = "dates" if fit_had_dates else "no dates"
        raise LeastwiseError(f"The time {quoted(self.column)} held {kind} in the fit, and must be of that kind here.")


def on_a_weekend(column: str) -> LeastwiseError:
    """Return the refusal of a row that a stated step of weekdays leaves in no period."""
    return LeastwiseError(f"{quoted(column)} holds a weekend, which is no weekday. Give step='day', or remove it.")


class PackedForm(NamedTuple):
    """A way in which one number spells a date: a year of four digits, and then its parts."""

    digits: int  # that follow the year
    base: int  # the power of ten that cuts off the last part
    most: int  # the largest value of that part


_PACKED_FORMS = (
    PackedForm(digits=1, base=10, most=4),  # a quarter, as in 19901
    PackedForm(digits=2, base=100, most=53),  # a month or a week, as in 199012
    PackedForm(digits=4, base=100, most=31),  # a day, as in 19900131
)


def packed_form(time: float) -> PackedForm | None:
    """Return the way in which a number could spell a date of the years 1500 to 2199, if there is one."""
    for form in _PACKED_FORMS:
        if 1500 <= time / 10**form.digits < 2200 and 1 <= time % form.base <= form.most:
            return form
    return None


def refuse_packed(column: str, times: Floats) -> None:
    """Refuse numbers that spell dates, since 199101 is not one more than 199012. `times` are distinct and in order."""
    form = packed_form(times[0]) if len(times) else None
    # Numbers that differ only in their last part do go up by 1.
    if form is None or times[0] // form.base == times[-1] // form.base:
        return
    if all(packed_form(time) == form for time in times):
        raise LeastwiseError(
            f"{quoted(column)} holds numbers such as {times[0]:.0f}, which spell dates and so do not go up by 1. "
            "Make them dates, text such as 1990m1 or 1990q1, or a count such as 12 * year + month."
        )
