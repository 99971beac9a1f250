"""From the user's columns to the numbers and categories of a `Table`."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.dates import looks_like_date, parse_date
from classwise.columns.declared_missing import plain_number
from classwise.columns.markers import MISSING, NO, YES
from classwise.columns.normalization import trimmed_text
from classwise.columns.zones import clock_of
from classwise.export.backend import Backend, Intervals, Lookup, Matrix, hstack
from classwise.features.date_parts import ELAPSED
from classwise.features.table import Layout

_DAY, _HOUR = 86_400e6, 3_600e6  # In microseconds.
_WEEK_SECONDS = 7 * 86_400
_ZONE_YEARS = 1900, 2100


@dataclass(frozen=True, eq=False)
class Inputs:
    """A `Table`'s numbers, the same with their special codes still in them, and its categories."""

    layout: Layout
    numbers: Matrix
    written: Matrix
    categories: Matrix


def read_inputs(backend: Backend, columns: tuple[Column, ...], layout: Layout) -> Inputs:
    """Declare every column, and return what the extractor makes of them."""
    plain = [i for i, column in enumerate(columns) if column.kind == "number"]
    read = backend.numbers([columns[i] for i in plain])
    values = {i: read[j] for j, i in enumerate(plain)}
    values |= {i: _microseconds(backend, c) for i, c in enumerate(columns) if c.kind == "date"}
    for i in values:
        for blank in _declared_blanks(columns[i]):
            values[i] = values[i].apply("equal", blank).where(np.nan, values[i])
    parts = zip(layout.number_columns.tolist(), layout.number_parts, strict=True)
    none = Matrix(backend, ())
    written = hstack([none, *(DATE_PARTS.get(part, lambda x: x)(values[i]) for i, part in parts)])
    numbers, names = written, list(map(layout.number_name, range(len(written))))
    for code, indicator, quantity in zip(*layout.special, strict=True):
        is_code = written[quantity].apply("equal", code)
        split = hstack([is_code.where(1.0, 0.0), is_code.where(np.nan, numbers[quantity])])
        numbers = numbers.replace(np.array([indicator, quantity]), split)
    categories = hstack([none, *(backend.category(columns[i]) for i in layout.code_columns)])
    return Inputs(layout, backend.named(numbers, names), written, categories)


def spellings(column: Column) -> dict[str, int]:
    """Return the usual ways to write a category's levels and blanks, with their `Levels` cells."""
    numbers = {plain_number(text) for text in (*column.categories, *column.missing)} - {None}
    names = {*column.categories, *(unicodedata.normalize("NFD", one) for one in column.categories)}
    names |= {one.removesuffix(".") for one in names}
    names |= {f"{one}." for one in names if one[-1:].isalpha()}
    texts = {*names, *map(trimmed_text, numbers), *YES, *NO, *MISSING, *column.missing}
    texts |= {case(text) for text in texts for case in (str.lower, str.upper, str.title)} | {"NaN"}
    ordered = sorted(texts)
    values, unreadable = column.parse(pl.Series(ordered, dtype=pl.String))
    cells = values.to_physical().cast(pl.Int64).fill_null(-1) + 1
    unknown = set(unreadable.tolist())
    return {text: cells[row] for row, text in enumerate(ordered) if row not in unknown}


def unseen_cell(column: Column) -> int:
    """Return the cell of a category that training did not have."""
    return len(column.levels) if column.pools_rare else 0


def _declared_blanks(column: Column) -> list[float]:
    if column.kind == "number":
        return sorted({x for x in map(plain_number, column.missing) if x is not None})
    days = (parse_date(text) for text in column.missing if looks_like_date(text))
    return [day.replace(tzinfo=UTC).timestamp() * 1e6 for day in days if isinstance(day, datetime)]


def _microseconds(backend: Backend, column: Column) -> Matrix:
    """Return a date's microseconds since 1970 on its column's clock."""
    seconds, is_local = backend.date(column)
    if clock := clock_of(column.zone):
        changes, offsets = _offsets(clock)
        table = Lookup((Intervals(seconds.columns[0], changes, strict=True),), offsets[:, None])
        local = seconds + (backend.look_up([table]) if len(changes) else offsets[0])
        seconds = local if is_local is None else is_local.where(seconds, local)
    return (seconds * 1e6 + 0.5).floor()


@cache
def _offsets(clock: tzinfo) -> tuple[np.ndarray, np.ndarray]:
    """Return when a clock changes, and its offset in each interval and for a missing date."""

    def offset(second: int) -> float:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=second)
        return (moment.astimezone(clock).utcoffset() or timedelta()).total_seconds()

    start, stop = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in _ZONE_YEARS)
    changes, offsets = [], [offset(start)]
    for low in range(start, stop, _WEEK_SECONDS):
        if offset(high := low + _WEEK_SECONDS) != offsets[-1]:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == offsets[-1] else (low, middle)
            changes.append(high)
            offsets.append(offset(high))
    return np.array(changes, float), np.array([*offsets, 0.0])


def _modulo(x: Matrix, period: float) -> Matrix:
    return x - (x / period).floor() * period


def _from_march(moment: Matrix) -> tuple[Matrix, Matrix]:
    """Return the month and the day in a year that starts in March, both counted from 0.

    The Gregorian calendar repeats after 400 years, and its leap days then come last in each cycle.
    """
    day = _modulo((moment / _DAY).floor() + 719_468, 146_097)
    leap_days = (day / 1460).floor() - (day / 36_524).floor() + (day / 146_096).floor()
    year = ((day - leap_days) / 365).floor()
    day -= year * 365 + (year / 4).floor() - (year / 100).floor()
    month = ((day * 5 + 2) / 153).floor()
    return month, day - ((month * 153 + 2) / 5).floor()


DATE_PARTS: dict[str, Callable[[Matrix], Matrix]] = {
    ELAPSED: lambda moment: moment / _DAY,
    "month": lambda moment: _modulo(_from_march(moment)[0] + 2, 12) + 1,
    "day of month": lambda moment: _from_march(moment)[1] + 1,
    "weekday": lambda moment: _modulo((moment / _DAY).floor() + 3, 7) + 1,
    "hour": lambda moment: _modulo(moment, _DAY) / _HOUR,
}
