"""The time zone of text such as 2020-07-01 00:00:00+02:00, which gives only each time's offset from UTC."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

OFFSET = r"(?i)(?P<clock>:\d\d(?:\.\d+)? ?(?:[AP]M)?) ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Any zone that has the same offsets gives the same results. These are tried first, as the likeliest to be meant.
_USUAL = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Asia/Kolkata", "Australia/Sydney", "Pacific/Auckland"),
)


class Offsets:
    """The offsets that a column's times have at each moment. Runs of rows are added one by one."""

    def __init__(self) -> None:
        self.stated = 0  # how many times have one
        self.unstated = 0
        self.all_midnight = True
        # Clocks change on the quarter of an hour, so this grows with the span of the times and not with their number.
        self._by_moment = pl.DataFrame(schema={"moment": pl.Datetime("us"), "minutes": pl.Int64})

    def add(self, text: pl.Series, moments: pl.Series) -> None:
        """`moments` are the times in UTC that the text spells."""
        stated = text.str.contains(OFFSET) & moments.is_not_null()
        self.stated += int(stated.sum())
        self.unstated += moments.count() - int(stated.sum())
        if not stated.any():
            return
        parts = text.filter(stated).str.extract_groups(OFFSET).struct.unnest()
        size = 60 * parts["hours"].cast(pl.Int64).fill_null(0) + parts["minutes"].cast(pl.Int64).fill_null(0)
        minutes = size * (1 - 2 * parts["sign"].eq_missing("-").cast(pl.Int64))
        moments = moments.filter(stated)
        wall_clock = moments + _duration(minutes)
        self.all_midnight &= (wall_clock == wall_clock.dt.truncate("1d")).all()
        self._include(pl.DataFrame({"moment": moments.dt.truncate("15m"), "minutes": minutes}))

    def merge(self, later: "Offsets") -> None:
        self.stated += later.stated
        self.unstated += later.unstated
        self.all_midnight &= later.all_midnight
        self._include(later._by_moment)

    def _include(self, by_moment: pl.DataFrame) -> None:
        self._by_moment = pl.concat([self._by_moment, by_moment]).unique()

    @property
    def is_fixed(self) -> bool:
        return self._by_moment["minutes"].n_unique() == 1

    def zone(self) -> str | None:
        """A zone whose clocks showed every one of these times, if there is one."""
        moments, minutes = self._by_moment.sort("moment", "minutes")
        hours, rest = divmod(minutes[0], 60)
        if self.is_fixed and not rest and -12 <= hours <= 14:
            return f"Etc/GMT{-hours:+d}" if hours else "UTC"  # These names have the opposite sign.
        # The times on each side of a change of offset rule out most zones, at little cost.
        changes = (minutes != minutes.shift(1)).fill_null(True) | (minutes != minutes.shift(-1)).fill_null(True)
        telling = list(zip(moments.filter(changes).to_physical()[:40], minutes.filter(changes)[:40], strict=True))
        wall_clock = moments + _duration(minutes)
        for name in chain(_USUAL, _all_zones()):
            if all(_offset(name, moment) == timedelta(minutes=offset) for moment, offset in telling):
                shown = in_zone(moments, name).dt.replace_time_zone(None)
                if (shown == wall_clock).all():
                    return name
        return None


def in_zone(moments: pl.Series, zone: str) -> pl.Series:
    """Times in UTC, as the same moments in a zone."""
    return moments.to_physical().cast(pl.Datetime(getattr(moments.dtype, "time_unit", "us"), zone))


def _duration(minutes: pl.Series) -> pl.Series:
    return (minutes * 60_000_000).cast(pl.Duration("us"))


def _offset(zone: str, microseconds: int) -> timedelta | None:
    try:
        return (_EPOCH + timedelta(microseconds=microseconds)).astimezone(ZoneInfo(zone)).utcoffset()
    except (OverflowError, KeyError):
        return None


def _all_zones() -> Iterator[str]:
    """Those that Polars knows too. Listing them takes a while, so it is put off until they are needed."""
    for name in sorted(available_timezones()):
        if "/" in name and is_known(name):
            yield name


def is_known(zone: str) -> bool:
    try:
        pl.Series([0]).cast(pl.Datetime("us", zone))
    except pl.exceptions.PolarsError:
        return False
    return True
