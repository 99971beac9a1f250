"""The time zone of a column of dates.

A column's values are times on the clock of its zone, so that an hour or a weekday is the local one.
A zone is a name such as `Asia/Tokyo`, an offset such as `+05:30`, or one of the constants here.
"""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

import polars as pl

DAYS_ONLY = ""  # Dates with no time of day.
UNSTATED = "unstated"  # Times with no zone.
SEVERAL = "several"  # Times with several offsets, which are kept in UTC.

TIME = r"[0-9]:[0-9]{2}"
WITH_ZONE = rf"(?i){TIME}(?:[.,][0-9]+)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-][0-9]{{2}})[-+:0-9]*\s*$"
_OFFSET = re.compile(r"([+-][0-9]{2}):?([0-9]{2})?$")
_MICROSECONDS_A_DAY = 86_400_000_000


@cache
def clock_of(zone: str) -> tzinfo | None:
    """Return the zone in which values are kept, or None if times are taken as they are written."""
    if zone in (DAYS_ONLY, UNSTATED):
        return None
    if zone in (SEVERAL, "UTC"):
        return UTC
    return datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)


def is_zone(zone: object) -> bool:
    """Tell whether `clock_of` knows a zone."""
    try:
        return isinstance(zone, str) and isinstance(clock_of(zone), tzinfo | None)
    except (ValueError, KeyError, OSError):
        return False


def on_clock(moment: datetime, clock: tzinfo | None) -> datetime:
    """Return a time as a clock shows it. One with no zone is taken to be on that clock."""
    return (moment.astimezone(clock) if moment.tzinfo and clock else moment).replace(tzinfo=None)


def all_on_clock(moments: pl.Series, clock: tzinfo | None) -> pl.Series:
    """Apply `on_clock` to a column of Polars datetimes."""
    if clock and getattr(moments.dtype, "time_zone", None):
        if isinstance(clock, ZoneInfo):
            moments = moments.dt.convert_time_zone(clock.key)
        else:
            moments = moments.dt.convert_time_zone("UTC") + _fixed_offset(clock)
    return moments.dt.replace_time_zone(None).dt.cast_time_unit("us")


def with_zone(values: pl.Series, zone: str) -> pl.Series:
    """Return a column's values as instants, if it has a zone. Polars takes no bare offset."""
    clock = clock_of(zone)
    if isinstance(clock, ZoneInfo):
        return values.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return (values - _fixed_offset(clock)).dt.replace_time_zone("UTC") if clock else values


def _fixed_offset(clock: tzinfo) -> timedelta:
    return clock.utcoffset(None) or timedelta()


def find_zone(cells: pl.Series) -> str | None:
    """Return the zone that a training column states, if any.

    >>> find_zone(pl.Series(["2024-03-04 10:00+0530"])), find_zone(pl.Series(["2024-03-04"]))
    ('+05:30', None)
    """
    if cells.dtype != pl.String:
        return getattr(cells.dtype, "time_zone", None)
    if (cells.str.len_bytes() <= len("2024-03-04")).all():
        return None
    zoned = cells.filter(cells.str.contains(WITH_ZONE))
    offsets = set(map(_offset, zoned.str.strip_chars_end().str.tail(6).unique()))
    if len(offsets) > 1:
        return SEVERAL if len(zoned) == cells.str.contains(TIME).sum() else "UTC"
    return next(filter(is_zone, offsets), None)


def _offset(ending: str) -> str:
    match = _OFFSET.search(ending)
    offset = f"{match[1]}:{match[2] or '00'}" if match else "+00:00"
    return "UTC" if offset[1:] == "00:00" else offset


def has_times(values: pl.Series) -> bool:
    """Tell whether any parsed date has a time of day."""
    parts = values.head(20), values
    return any((part.to_physical() % _MICROSECONDS_A_DAY != 0).any() for part in parts)
