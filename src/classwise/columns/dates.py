"""Dates and times as people write them: `2024-03-16`, `16/3/24 2:05 PM`, `16MAR39`.

A column has one order of day, month and year, and one century for two-digit years. `parse_date` is
the definition; `parse_dates_in_bulk` runs the most common fixed formats through Polars. A time with
a zone moves to the column's clock, so that the same instant has one value. dateutil is not used
because it chooses the order cell by cell, and fills in absent parts from today's date.
"""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from itertools import pairwise

import polars as pl

from classwise.columns.markers import MISSING_OR_PLACEHOLDER, UNREADABLE, Unreadable
from classwise.columns.normalization import normalized_text
from classwise.columns.zones import all_on_clock, on_clock

ORDERS = ("mdy", "dmy", "ymd")
FIRST_YEAR = 1950

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    abbreviation: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for abbreviation in (name, name[:3], name[:4])
}
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_SEP = r"(?:st|nd|rd|th)?(?:[-/.年月]|[.,]? |(?<=[0-9])(?=[a-z])|(?<=[a-z])(?=[0-9]))"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:([0-9]{{4}})([0-9]{{2}})([0-9]{{2}})|({_PART}){_SEP}({_PART})(?:{_SEP}({_PART})日?)?)"
    r"(?:(?:t|,? |:)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]{1,9}))?)?"
    r" ?([ap]m)? ?(z|utc|gmt)?(?:([+-])([0-9]{2}):?([0-9]{2})?)?)?"
)
# A spreadsheet that loses a cell's format shows the date as a count of days. A count below 3000
# is more likely a year, and 9999 a missing value.
_SERIAL = re.compile(r"(?!9999)(?:[1-6][0-9]|[3-9])[0-9]{3}(?:[.,][0-9]{1,20})?")
SHEET_EPOCH = datetime(1899, 12, 30)
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d")
_YEAR_LAST = {"dmy": ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"), "mdy": ("%m/%d/%Y", "%m-%d-%Y")}
_TIMES = ("", " %H:%M:%S", "T%H:%M:%S", " %H:%M", " %H:%M:%S%.f", "T%H:%M:%S%.f")
_ZONED_TIMES = tuple(time + "%#z" for time in _TIMES[1:])


def parse_date(
    cell: object, order: str = "", first_year: int = FIRST_YEAR, clock: tzinfo | None = UTC
) -> datetime | Unreadable | None:
    """Return a cell's timestamp, None if it is missing, or `UNREADABLE`.

    Two-digit years fall in the hundred years from `first_year`. With no `order`, a cell that can
    have its day or its month first is unreadable.

    >>> str(parse_date("16MAR39", "dmy", 1930)), str(parse_date("3/4/2024 2:05 PM", "mdy"))
    ('1939-03-16 00:00:00', '2024-03-04 14:05:00')
    """
    if isinstance(cell, datetime):
        return on_clock(cell, clock)
    if isinstance(cell, date):
        return datetime(cell.year, cell.month, cell.day)
    text = normalized_text(cell)
    if text in MISSING_OR_PLACEHOLDER or text.startswith("0000-00-00"):
        return None
    if _SERIAL.fullmatch(text):
        return SHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    match = _DATE.fullmatch(text) if len(text) < 60 else None
    if match is None:
        return UNREADABLE
    parts = [part for part in match.groups()[:6] if part]
    timestamps = set()
    for year_month_day in _interpretations(parts, order):
        try:
            moment = _day(*year_month_day, first_year) + _time(*match.groups()[6:11])
            zone = _zone(*match.groups()[11:])
            timestamps.add(on_clock(moment.replace(tzinfo=zone), clock) if zone else moment)
        except (ValueError, OverflowError):
            continue
    return timestamps.pop() if len(timestamps) == 1 else UNREADABLE


def _interpretations(parts: list[str], order: str) -> list[tuple[str, str, str]]:
    """Return the (year, month, day) that the parts can be: several only if `order` cannot say."""
    if len(parts) == 2:
        year, month = sorted(parts, key=lambda part: not (len(part) == 4 and part.isdigit()))
        return [(year, month, "1")] if len(year) == 4 and len(month) > 1 else []
    first, second, third = parts
    by_order = {
        "ymd": (first, second, third),
        "dmy": (third, second, first),
        "mdy": (third, first, second),
    }
    if first.isalpha():
        return [by_order["mdy"]]
    if len(first) == 4:
        return [by_order["ymd"]]
    if second.isalpha():
        return [by_order["ymd" if order == "ymd" and len(third) < 3 else "dmy"]]
    return [by_order[order]] if order else [by_order["dmy"], by_order["mdy"]]


def _day(year: str, month: str, day: str, first_year: int) -> datetime:
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError(year)
    number = int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100
    return datetime(number, _MONTHS.get(month) or int(month), int(day))


def _time(*groups: str | None) -> timedelta:
    hours, minutes, seconds, fraction, meridiem = groups
    hour, minute, second = int(hours or 0), int(minutes or 0), int(seconds or 0)
    if hour > (12 if meridiem else 24) or minute > 59 or second > 60:
        raise ValueError(hours)
    hour = hour_of_day(hour, meridiem)
    microsecond = int((fraction or "")[:6].ljust(6, "0"))
    return timedelta(hours=hour, minutes=minute, seconds=second, microseconds=microsecond)


def _zone(*groups: str | None) -> tzinfo | None:
    name, sign, hours, minutes = groups
    if not sign:
        return UTC if name else None
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    return timezone(-offset if sign == "-" else offset)


def hour_of_day(hour: int, meridiem: str | None) -> int:
    """Return an hour on the 24-hour clock, given "am", "pm" or None."""
    if meridiem is None:
        return hour
    return hour % 12 + (12 if meridiem == "pm" else 0)


def looks_like_date(cell: str) -> bool:
    """Tell whether a cell is a date in any order, and not a plain number."""
    if re.fullmatch(r"\d*+[.,]?\d*+", cell.strip()):
        return False
    return any(isinstance(parse_date(cell, order), datetime) for order in ORDERS)


def parse_dates_in_bulk(text: pl.Series, order: str, clock: tzinfo | None) -> pl.Series:
    """Parse, as `parse_date` would, the cells that share a common format with the first."""
    first = text.drop_nulls().head(1).to_list()
    patterns = _YEAR_FIRST + _YEAR_LAST.get(order, ())
    times = _TIMES + _ZONED_TIMES if clock else _TIMES
    for pattern in (day + time for day in patterns for time in times):
        try:
            datetime.strptime(
                first[0] if first else "", pattern.replace("%.f", ".%f").replace("#", "")
            )
        except ValueError:
            continue
        timestamps = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        timestamps = all_on_clock(timestamps, clock)
        # Polars takes "24" for the year 24, which is left to the column's century.
        has_short_year = timestamps < datetime(1000, 1, 1)
        return timestamps.set(has_short_year, None) if has_short_year.any() else timestamps
    return text.clear(len(text)).cast(pl.Datetime("us"))


def choose_century(short_years: Iterable[int], this_year: int) -> int:
    """Return the `first_year` that keeps two-digit years together, and not far in the future.

    >>> choose_century([39, 56, 85], 2026), choose_century([98, 99, 1, 4], 2026)
    (1912, 1951)
    """
    years = sorted(set(short_years))
    if not years:
        return FIRST_YEAR
    gap, start = max((after - year, after) for year, after in pairwise([*years, years[0] + 100]))
    # The latest century in which the column's middle is at most fifteen years ahead.
    latest = this_year + 15 - (100 - gap) // 2
    return latest - (latest - start) % 100 - gap // 2
