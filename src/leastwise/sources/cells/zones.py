"""The time zone of text such as 2020-07-01 00:00:00+02:00, which gives only each time's offset from UTC."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

# The end of a time that states its offset.
OFFSET = r"(?i)(?P<clock>:\d\d(?:\.\d+)? ?(?:[AP]M)?) ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Any zone that has the same offsets gives the same results. These are tried first, as the likeliest to be meant.
_USUAL = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Asia/Kolkata", "Australia/Sydney", "Pacific/Auckland"),
)
_FIXED_HOURS = range(-12, 15)  # the offsets for which there is a zone named Etc/GMT
_MOST_PROBES = 40  # times at which a zone is tried, before it is tried at all of them
_MICROSECONDS_PER_MINUTE = 60_000_000


class Offsets:
    """The offsets that a column's times have at each moment. Runs of rows are added one by one."""

    def __init__(self) -> None:
        self.stated = 0  # how many times have one
        self.unstated = 0
        self.all_midnight = True  # on their own clocks, of the times that have one
        # Clocks change on the quarter of an hour, so this grows with the span of the times and not with their number.
        self._by_moment = pl.DataFrame(schema={"moment": pl.Datetime("us"), "minutes": pl.Int64})

    def add(self, text: pl.Series, moments: pl.Series) -> None:
        """Add cells of text, given the times in UTC that they spell, or null where they spell none."""
        has_offset = text.str.contains(OFFSET) & moments.is_not_null()
        count = int(has_offset.sum())
        self.stated += count
        self.unstated += moments.count() - count
        if not count:
            return
        minutes = _offset_minutes(text.filter(has_offset))
        moments = moments.filter(has_offset)
        wall_clock = moments + _as_duration(minutes)
        self.all_midnight &= (wall_clock == wall_clock.dt.truncate("1d")).all()
        self._include(pl.DataFrame({"moment": moments.dt.truncate("15m"), "minutes": minutes}))

    def merge(self, later: "Offsets") -> None:
        """Add the offsets of later rows of the same column."""
        self.stated += later.stated
        self.unstated += later.unstated
        self.all_midnight &= later.all_midnight
        self._include(later._by_moment)

    def _include(self, by_moment: pl.DataFrame) -> None:
        self._by_moment = pl.concat([self._by_moment, by_moment]).unique()

    @property
    def is_fixed(self) -> bool:
        """Whether all the stated offsets are the same."""
        return self._by_moment["minutes"].n_unique() == 1

    def zone(self) -> str | None:
        """Return a zone whose clocks showed every one of these times, if there is one."""
        moments, minutes = self._by_moment.sort("moment", "minutes")
        hours, odd_minutes = divmod(minutes[0], 60)
        if self.is_fixed and not odd_minutes and hours in _FIXED_HOURS:
            return f"Etc/GMT{-hours:+d}" if hours else "UTC"  # These names have the opposite sign.
        probes = _beside_changes(moments, minutes)
        wall_clock = moments + _as_duration(minutes)
        for name in chain(_USUAL, _all_zones()):
            if all(_offset_at(name, moment) == timedelta(minutes=offset) for moment, offset in probes):
                shown = in_zone(moments, name).dt.replace_time_zone(None)
                if (shown == wall_clock).all():
                    return name
        return None


def in_zone(moments: pl.Series, zone: str) -> pl.Series:
    """Return times in UTC as the same moments in a zone."""
    unit: Any = getattr(moments.dtype, "time_unit", "us")
    return moments.to_physical().cast(pl.Datetime(unit, zone))


def is_known(zone: str) -> bool:
    """Say whether Polars knows a zone of this name."""
    try:
        pl.Series([0]).cast(pl.Datetime("us", zone))
    except pl.exceptions.PolarsError:
        return False
    return True


def _offset_minutes(text: pl.Series) -> pl.Series:
    """Return the offset that each cell states, in minutes ahead of UTC."""
    groups = text.str.extract_groups(OFFSET).struct.unnest()
    hours = groups["hours"].cast(pl.Int64).fill_null(0)
    minutes = 60 * hours + groups["minutes"].cast(pl.Int64).fill_null(0)
    return (-minutes).zip_with(groups["sign"].eq_missing("-"), minutes)


def _beside_changes(moments: pl.Series, minutes: pl.Series) -> list[tuple[int, int]]:
    """Return the first few (moment, offset) on each side of a change of offset. They rule out most zones cheaply."""
    follows_change = (minutes != minutes.shift(1)).fill_null(True)
    precedes_change = (minutes != minutes.shift(-1)).fill_null(True)
    rows = (follows_change | precedes_change).arg_true().head(_MOST_PROBES)
    return list(zip(moments.gather(rows).to_physical(), minutes.gather(rows), strict=True))


def _as_duration(minutes: pl.Series) -> pl.Series:
    return (minutes * _MICROSECONDS_PER_MINUTE).cast(pl.Duration("us"))


def _offset_at(zone: str, microseconds: int) -> timedelta | None:
    """Return a zone's offset at a moment since 1970, or None if Python knows no such zone or date."""
    try:
        moment = _EPOCH + timedelta(microseconds=microseconds)
        return moment.astimezone(ZoneInfo(zone)).utcoffset()
    except (OverflowError, KeyError):
        return None


def _all_zones() -> Iterator[str]:
    """Yield the zones that Polars knows too. Listing them takes a while, so it is put off until they are needed."""
    for name in sorted(available_timezones()):
        if "/" in name and is_known(name):
            yield name
