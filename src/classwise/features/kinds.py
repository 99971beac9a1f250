"""Deciding what each column holds, and how it is written.

A sample from all over the column proposes a kind. The whole column is then parsed, and the kind
stands only if nearly every cell fits it. No label is looked at.
"""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from classwise.errors import InputError, list_some, suggest
from classwise.features.dates import ORDERS, choose_century, looks_like_date
from classwise.features.identifiers import is_shared_code
from classwise.features.numbers import are_plain, decimal_evidence, parse_number, shared_unit
from classwise.features.schema import KINDS, Column, plain_cells
from classwise.features.words import (
    MISSING,
    NO,
    NOTHING,
    YES,
    commonest_first,
    fold,
    spell,
    spread_sample,
)
from classwise.readers.names import find_columns
from classwise.readers.raw import IMAGE_SUFFIXES, RawTable, count_of, quote
from classwise.runtime.pool import parallel_map

_MARKS = {"point": ".", "comma": ","}
_CHOICES = (*KINDS, *(f"number:{mark}" for mark in _MARKS), *(f"date:{order}" for order in ORDERS))
_SAMPLE = 60
_FEW_VALUES = 12
_MAX_CATEGORIES = 100_000
_CODE = r"^\s*(?:0[0-9]+|[0-9]{17,})\s*$"
_UNSPACED_SCRIPT = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
)


@dataclass(frozen=True, eq=False)
class Reading:
    """A column's description, its parsed values, and what the user should know about them."""

    column: Column
    values: pl.Series
    notes: tuple[str, ...] = ()


def read_columns(raw: RawTable, names: list[str], kinds: Mapping[str, str]) -> list[Reading]:
    """Give each named column a kind, the one in `kinds` if it is there, and parse it."""
    for name, kind in kinds.items():
        if kind not in _CHOICES:
            raise InputError(f"--kind {name}={kind} is not a kind. {suggest(kind, _CHOICES)}")
    forced = dict(zip(find_columns(raw, kinds, "named by --kind"), kinds.values(), strict=True))
    forced = {**raw.kinds, **forced}
    reader = _Reader(raw)
    # Small columns spend their time in Python, where threads only get in each other's way.
    n_jobs = None if raw.frame.height > 20_000 else 1
    return parallel_map(lambda name: reader.read(name, forced.get(name, "")), names, n_jobs)


class _Reader:
    """Reads the columns of one table, whose other columns can settle a doubt in one."""

    def __init__(self, raw: RawTable) -> None:
        self.raw = raw
        head = [
            cells for cells in raw.frame.head(40).get_columns()[:100] if cells.dtype == pl.String
        ]
        cells = [cell for column in head for cell in column.to_list() if cell]
        self.usual_mark, _ = decimal_evidence(cells)
        self.has_types = raw.typed and any(dtype.is_numeric() for dtype in raw.frame.dtypes)

    def read(self, name: str, forced: str) -> Reading:
        source = self.raw.frame.get_column(name)
        cells = plain_cells(source)
        kind, _, style = forced.partition(":")
        if kind in ("number", "date"):
            return self._insist(cells, kind, style)
        if not kind and source.dtype in (pl.Categorical, pl.Enum, pl.Boolean):
            kind = "category"
        if not kind and cells.dtype == pl.Binary:
            kind = "image"
        if not kind:
            sample = _sample_text(cells)
            if reading := self._as_quantity(cells, sample):
                return reading
            kind = self._kind_of_words(cells, sample)
        column = _categories(cells) if kind == "category" else Column(name, kind)
        return Reading(column, column.parse(cells, self.raw.folder)[0])

    def _insist(self, cells: pl.Series, kind: str, style: str) -> Reading:
        sample = _sample_text(cells)
        if kind == "number":
            reading, unread = self._numbers(cells, sample, _MARKS.get(style))
        else:
            reading, unread = self._dates(cells, style)
        if len(unread) > reading.values.count():
            raise InputError(
                f"{self.raw.name}, {self.raw.where(int(unread[0]))}: {quote(cells[int(unread[0])])}"
                f" in column {cells.name!r} is not a {kind}, nor are most of its cells. "
                "Change or leave out --kind."
            )
        return self._finish(reading, cells, unread)

    def _as_quantity(self, cells: pl.Series, sample: list) -> Reading | None:
        """Read a column as numbers or dates, if that is what it holds."""
        is_text = cells.dtype == pl.String
        is_plain = not is_text or are_plain(sample)
        if cells.dtype.is_temporal() or (not is_plain and _mostly(looks_like_date, sample[::5])):
            reading, unread = self._dates(cells, "")
        elif (is_plain or _holds_numbers(sample)) and not self._is_code(cells, sample):
            reading, unread = self._numbers(cells, sample, None)
        else:
            return None
        if is_text and not _fits(cells, reading.values, unread):
            return None
        if reading.column.kind == "number" and is_shared_code(reading.values):
            column = _categories(reading.values)
            return Reading(column, column.parse(reading.values)[0])
        return self._finish(reading, cells, unread)

    def _is_code(self, cells: pl.Series, sample: list[str]) -> bool:
        """Tell whether digits are labels: padded with zeros, very long, or kept as text."""
        if not _mostly(lambda cell: cell.strip().isdecimal(), sample[::5]):
            return False
        # Two digits with a zero are usually an hour or a month, which have an order.
        if max(map(len, sample)) > 2 and spread_sample(cells, 5000).str.contains(_CODE).any():
            return True
        is_pure = self.has_types and cells.cast(pl.UInt64, strict=False).count() == cells.count()
        return is_pure and cells.n_unique() * 2 <= cells.count()

    def _numbers(
        self, cells: pl.Series, sample: list[str], mark: str | None
    ) -> tuple[Reading, np.ndarray]:
        unit, notes = shared_unit(sample), []
        proven, doubtful = decimal_evidence(sample, unit)
        column = Column(cells.name, "number", decimal=mark or proven or ".", unit=unit)
        if mark is None and proven is None and cells.dtype == pl.String:
            if doubtful or self.usual_mark == ",":
                proven, doubtful = decimal_evidence(_cells_with_marks(cells), unit)
            column = replace(column, decimal=proven or self.usual_mark or ".")
            if doubtful and not proven and (self.usual_mark != "." or "," in doubtful):
                other = "point" if column.decimal == "," else "comma"
                notes.append(
                    f"Column {cells.name!r}: {quote(doubtful)} could have a decimal point or comma,"
                    f" and is read as {parse_number(doubtful, column.decimal, unit):.10g}. For the "
                    f"other reading, set --kind {_option(cells.name, 'number:' + other)}."
                )
        values, unread = column.parse(cells)
        return Reading(column, values, tuple(notes)), unread

    def _dates(self, cells: pl.Series, order: str) -> tuple[Reading, np.ndarray]:
        if cells.dtype != pl.String:
            column = Column(cells.name, "date")
            values, unread = column.parse(cells)
            return Reading(column, values), unread
        days = _telling_days(cells)
        orders, doubtful = ([order], None) if order else _possible_orders(days, self.usual_mark)
        column = Column(cells.name, "date", date_order=orders[0], first_year=100)
        # Read with the first year 100, the two-digit years are those under 200.
        years = [day.year - 100 for day in column.parse(days)[0] if day and day.year < 200]
        column = replace(column, first_year=choose_century(years, date.today().year))
        values, unread = column.parse(cells)
        if doubtful is None:
            return Reading(column, values), unread
        note = (
            f"Column {cells.name!r}: {quote(doubtful)} could have its day or month first, and is "
            f"read as {column.parse(pl.Series([doubtful]))[0][0]:%d %B %Y}. For the other reading, "
            f"set --kind {_option(cells.name, 'date:' + orders[1])}."
        )
        return Reading(column, values, (note,)), unread

    def _finish(self, reading: Reading, cells: pl.Series, unread: np.ndarray) -> Reading:
        """Record the training range, and report the cells that could not be read."""
        column, numbers = reading.column, reading.values.to_physical()
        if numbers.count():
            scale = 1e6 if column.kind == "date" else 1
            low, high = (float(end) / scale for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]
            column = replace(column, low=low, high=high)
        notes = reading.notes
        if len(unread):
            shown = [f"{quote(cells[row])} at {self.raw.where(row)}" for row in unread[:3].tolist()]
            notes += (
                f"Column {column.name!r} has {count_of(len(unread), 'cell')} with no "
                f"{column.kind}, read as missing: {list_some(shown)}.",
            )
        return Reading(column, reading.values, notes)

    def _kind_of_words(self, cells: pl.Series, sample: list[str]) -> str:
        if _mostly(lambda cell: cell.strip().lower().endswith(IMAGE_SUFFIXES), sample):
            paths, _ = Column("", "image").parse(pl.Series(sample), self.raw.folder)
            if any(os.access(path, os.F_OK) for path in paths if path and "\0" not in path):
                return "image"
        wider = spread_sample(cells, 20_000)
        n_distinct = wider.n_unique()
        share = n_distinct / max(len(wider), 1)
        words = np.mean([_count_words(cell) for cell in set(sample)]) if sample else 0
        is_prose = (words >= 5 and n_distinct >= 8) or (words >= 3.5 and n_distinct > 50)
        is_varied = (words >= 1.8 and share >= 0.3 and n_distinct > 50) or (
            share >= 0.9 and (n_distinct >= 20 or words >= 3)
        )
        if is_prose or is_varied or (share > 0.5 and cells.n_unique() > _MAX_CATEGORIES):
            return "text"
        return "category"


def _sample_text(cells: pl.Series) -> list[str]:
    """Return some filled cells of a column of text, and none of any other."""
    sample = spread_sample(cells, _SAMPLE).to_list() if cells.dtype == pl.String else []
    return [cell for cell in sample if cell.strip().lower() not in NOTHING]


def _option(name: str, kind: str) -> str:
    return f"{name}={kind}" if name.isidentifier() else f'"{name}={kind}"'


def _mostly(test: Callable[[str], object], sample: list[str], share: float = 0.7) -> bool:
    return sum(bool(test(cell)) for cell in sample) > share * len(sample)


def _holds_numbers(sample: list[str]) -> bool:
    unit = shared_unit(sample)
    return _mostly(lambda cell: isinstance(parse_number(cell, ".", unit), float), sample[::3], 0.3)


def _count_words(cell: str) -> float:
    start = cell[:300]
    words = sum(any(map(str.isalpha, word)) for word in start.split())
    return words + len(_UNSPACED_SCRIPT.findall(start)) / 2


def _cells_with_marks(cells: pl.Series) -> list[str]:
    """Return some cells that have a mark, and first any whose digits cannot be in thousands."""
    marked = cells.filter(cells.str.contains("[.,]"))
    telling = marked.str.contains(r"[.,]([0-9]{1,2}|[0-9]{4,})([^0-9]|$)|[.,].*[.,]|\b0[.,]|\d{4}")
    return marked.filter(telling).head(200).to_list() + marked.head(20).to_list()


def _fits(cells: pl.Series, values: pl.Series, unread: np.ndarray) -> bool:
    """Tell whether the cells that could not be read are slips or gaps, not values of a code."""
    n_read = values.count()
    if not len(unread):
        return n_read > 0
    n_odd, share = cells.gather(unread).n_unique(), len(unread) / (len(unread) + n_read)
    if values.drop_nulls().n_unique() <= _FEW_VALUES:
        return share <= 0.05 and n_odd == len(unread) <= 2
    # A few words such as "refused" stand for a gap; slips of the hand are rare and all differ.
    return n_odd <= 3 or share <= 0.002 or (share <= 0.05 and n_odd >= 0.8 * len(unread))


def _telling_days(cells: pl.Series) -> pl.Series:
    """Return a few dates that show every day, month and year of those that start with no year."""
    distinct = cells.filter(cells.str.contains(r"^\D*\d{1,2}\D"))
    days = distinct.str.replace(r"[ T,:]+\d+:\d\d.*", "").unique().sort()
    parts = days.str.extract_groups(r"(\d+)\D*(\d*)\D*(\d*)").struct.unnest()
    return days.filter(parts.select(pl.any_horizontal(pl.all().is_first_distinct())).to_series())


def _possible_orders(days: pl.Series, usual_mark: str | None) -> tuple[list[str], str | None]:
    """Return the orders that read the most days, likeliest first, and a day on which two differ."""
    if days.is_empty():
        return ["ymd"], None
    read = {order: Column("", "date", date_order=order).parse(days)[0] for order in ORDERS}
    most = max(values.count() for values in read.values())
    orders = [order for order in ORDERS if read[order].count() == most]
    if orders[:2] != ["mdy", "dmy"] or not (read["mdy"] != read["dmy"]).any():
        return orders, None
    # Firsts of months are likelier than the first twelve days of every January.
    month_first, day_first = (read[order].dt.day().n_unique() == 1 for order in ("mdy", "dmy"))
    if day_first or (not month_first and ("." in days[0] or usual_mark == ",")):
        orders = ["dmy", "mdy"]
    return orders, days.filter(read["mdy"] != read["dmy"])[0]


def _categories(cells: pl.Series) -> Column:
    """Describe a column of categories, merging the spellings that differ in case or padding."""
    spellings: dict[str, str] = {}
    for value in commonest_first(cells):
        spellings.setdefault(fold(value), spell(value))
    keys = [key for key in spellings if key not in MISSING]
    if (YES | NO).issuperset(keys) and YES.intersection(keys) and NO.intersection(keys):
        keys = [next(key for key in keys if key in side) for side in (NO, YES)]
    else:
        keys.sort(key=lambda key: (not key.isdecimal(), len(key) * key.isdecimal(), key))
    return Column(cells.name, "category", tuple(spellings[key] for key in keys))
