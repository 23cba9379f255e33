"""The names, numbers and dates that users give in options such as `at=`. Dates are held as days since 1970."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from numbers import Real

import numpy as np

from leastwise.errors import LeastwiseError, quoted, suggestion

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS_IN_A_DAY = 86_400
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"
# The spans of a column, in days, from which its times are shown only to the day, and only to the minute.
_SPAN_FOR_DAYS = 10
_SPAN_FOR_MINUTES = 0.01


def pick(option: str, name: object, known: Sequence[str]) -> str:
    """Return the known name that `name` spells: exactly, in backticks, or uniquely in any letter case."""
    text = str(name)
    for spelling in (text, text.strip("`")):
        if spelling in known:
            return spelling
    in_any_case = [other for other in known if other.casefold() == text.casefold()]
    if len(in_any_case) == 1:
        return in_any_case[0]
    raise LeastwiseError(f"{option} cannot be {quoted(name)}. {suggestion(text, known)}")


def as_number(name: str, value: object) -> float:
    """Return the finite number that was given for a column."""
    try:
        if isinstance(value, Real | str) and np.isfinite(float(value)):
            return float(value)
    except ValueError:
        pass
    raise LeastwiseError(f"{quoted(name)} can be held only at a number, not at {quoted(value)}.")


def is_date(value: object) -> bool:
    """Say whether a value is a date or a time, or is text that looks like one."""
    return isinstance(value, date | np.datetime64) or bool(re.fullmatch(_ISO_DATE, str(value)))


def as_days(name: str, value: object) -> float:
    """Return the date that was given for a column, in days since 1970. A time with no zone is in UTC."""
    text = str(value) if isinstance(value, date | np.datetime64 | str) else ""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise LeastwiseError(
            f"{quoted(name)} can be held only at a date, such as 2020-03-31, not at {quoted(value)}."
        ) from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) / timedelta(days=1)


def date_text(days: float, span: float) -> str:
    """Return a date as text, as finely as is of use in a column that covers `span` days."""
    try:
        moment = _EPOCH + timedelta(seconds=round(days * _SECONDS_IN_A_DAY))
    except OverflowError:
        return f"{days:.12g}"
    if span >= _SPAN_FOR_DAYS:
        return moment.date().isoformat()
    finest = "minutes" if span > _SPAN_FOR_MINUTES else "seconds"
    return moment.replace(tzinfo=None).isoformat(" ", finest)


def exact_date_text(days: float) -> str:
    """Return a date as text, with its time to the second unless that is midnight."""
    return date_text(days, span=0).removesuffix(" 00:00:00")
