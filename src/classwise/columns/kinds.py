"""Deciding what each column holds, and how it is written.

A sample from all over the column proposes a kind. The whole column is then parsed, and the kind
stands only if nearly every cell fits it. No label is looked at.
"""

import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from classwise.columns.column import KINDS, Column, plain_cells
from classwise.columns.dates import ORDERS, looks_like_date
from classwise.columns.format_evidence import order_evidence
from classwise.columns.format_inference import (
    Attempt,
    ParsedColumn,
    find_decimal_mark,
    finish,
    read_dates,
    read_numbers,
)
from classwise.columns.normalization import (
    MISSING,
    MISSING_OR_PLACEHOLDER,
    NO,
    YES,
    by_frequency,
    category_key,
    normalized_text,
    systematic_sample,
    trimmed_text,
)
from classwise.columns.numbers import are_plain, parse_number, shared_unit
from classwise.columns.numeric_codes import counts_days, is_shared_code
from classwise.columns.wide import read_plain
from classwise.errors import InputError
from classwise.io.names import find_columns
from classwise.io.raw import IMAGE_SUFFIXES, RawTable
from classwise.messages import quote, suggest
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


def infer_columns(raw: RawTable, names: list[str], kinds: Mapping[str, str]) -> list[ParsedColumn]:
    """Give each named column a kind, the one in `kinds` if it is there, and parse it."""
    for name, kind in kinds.items():
        if kind not in _CHOICES:
            raise InputError(f"--kind {name}={kind} is not a kind. {suggest(kind, _CHOICES)}")
    forced = dict(zip(find_columns(raw, kinds, "named by --kind"), kinds.values(), strict=True))
    forced = {**raw.kinds, **forced}
    reader = _Reader(raw)
    # Small columns spend their time in Python, where threads only get in each other's way.
    n_jobs = None if raw.frame.height > 20_000 else 1
    plain = read_plain(raw.frame, [name for name in names if name not in forced], reader.usual_mark)

    def read(name: str) -> ParsedColumn:
        if name in plain:
            return reader.refine(plain[name])
        return reader.read(name, forced.get(name, ""))

    return parallel_map(read, names, n_jobs)


class _Reader:
    """Reads the columns of one table, whose other columns can settle a doubt in one."""

    def __init__(self, raw: RawTable) -> None:
        self.raw = raw
        head = [cells for cells in raw.frame.get_columns()[:100] if cells.dtype == pl.String]
        self._texts = head
        self.usual_mark, _ = find_decimal_mark(
            [c for cells in head for c in cells.head(40).to_list() if c]
        )
        self.has_types = raw.typed and any(dtype.is_numeric() for dtype in raw.frame.dtypes)

    @cached_property
    def usual_order(self) -> str:
        """The order that the table's columns of dates prove, if they agree."""
        dated = [sample for sample in map(_sample_text, self._texts) if _holds_dates(sample)]
        orders = {order_evidence(sample).proven or "" for sample in dated} - {""}
        return orders.pop() if len(orders) == 1 else ""

    def read(self, name: str, forced: str) -> ParsedColumn:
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
        return ParsedColumn(column, column.parse(cells, self.raw.folder)[0])

    def _insist(self, cells: pl.Series, kind: str, style: str) -> ParsedColumn:
        reading, unread = attempt = self._attempt(cells, _sample_text(cells), kind, style)
        if len(unread) > reading.values.count():
            raise InputError(
                f"{self.raw.name}, {self.raw.where(int(unread[0]))}: {quote(cells[int(unread[0])])}"
                f" in column {cells.name!r} is not a {kind}, nor are most of its cells. "
                "Change or leave out --kind."
            )
        return finish(attempt, cells, self.raw)

    def _as_quantity(self, cells: pl.Series, sample: list) -> ParsedColumn | None:
        """Read a column as numbers or dates, if that is what it holds."""
        is_text = cells.dtype == pl.String
        is_plain = not is_text or are_plain(sample)
        if cells.dtype.is_temporal() or (not is_plain and _holds_dates(sample)):
            reading, unread = self._attempt(cells, sample, "date")
        elif (is_plain or _holds_numbers(sample)) and not self._is_code(cells, sample):
            reading, unread = self._attempt(cells, sample, "number")
        else:
            return None
        if is_text and not _fits(cells, reading.values, unread):
            return None
        reading = finish((reading, unread), cells, self.raw)
        return self.refine(reading) if reading.column.kind == "number" else reading

    def refine(self, reading: ParsedColumn) -> ParsedColumn:
        """Turn numbers that stand for dates, or for labels, into those."""
        if counts_days(reading.column):
            cells = plain_cells(self.raw.frame.get_column(reading.column.name))
            return finish(self._attempt(cells, [], "date"), cells, self.raw)
        if is_shared_code(reading.column, reading.values):
            column = _categories(reading.values)
            return ParsedColumn(column, column.parse(reading.values)[0])
        return reading

    def _is_code(self, cells: pl.Series, sample: list[str]) -> bool:
        """Tell whether digits are labels: padded with zeros, very long, or kept as text."""
        if not _mostly(lambda cell: cell.strip().isdecimal(), _thinned(sample, 12)):
            return False
        # Two digits with a zero are usually an hour or a month, which have an order.
        if max(map(len, sample)) > 2 and systematic_sample(cells, 5000).str.contains(_CODE).any():
            return True
        is_pure = self.has_types and cells.cast(pl.UInt64, strict=False).count() == cells.count()
        return is_pure and cells.n_unique() * 2 <= cells.count()

    def _attempt(self, cells: pl.Series, sample: list[str], kind: str, style: str = "") -> Attempt:
        if kind == "number":
            return read_numbers(cells, sample, _MARKS.get(style), self.usual_mark)
        return read_dates(cells, style, self.usual_order, self.usual_mark)

    def _kind_of_words(self, cells: pl.Series, sample: list[str]) -> str:
        if _mostly(lambda cell: cell.strip().lower().endswith(IMAGE_SUFFIXES), sample):
            paths, _ = Column("", "image").parse(pl.Series(sample), self.raw.folder)
            if any(os.access(path, os.F_OK) for path in paths if path and "\0" not in path):
                return "image"
        wider = systematic_sample(cells, 20_000)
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
    sample = systematic_sample(cells, _SAMPLE).to_list() if cells.dtype == pl.String else []
    return [cell for cell in sample if cell.strip().lower() not in MISSING_OR_PLACEHOLDER]


def _mostly(test: Callable[[str], object], sample: list[str], share: float = 0.7) -> bool:
    return sum(bool(test(cell)) for cell in sample) > share * len(sample)


def _thinned(sample: list[str], size: int) -> list[str]:
    return sample[:: max(1, len(sample) // size)]


def _holds_dates(sample: list[str]) -> bool:
    return _mostly(looks_like_date, _thinned(sample, 12))


def _holds_numbers(sample: list[str]) -> bool:
    unit, some = shared_unit(sample), _thinned(sample, 20)
    return _mostly(lambda cell: isinstance(parse_number(cell, ".", unit), float), some, 0.3)


def _count_words(cell: str) -> float:
    start = cell[:300]
    words = sum(any(map(str.isalpha, word)) for word in start.split())
    return words + len(_UNSPACED_SCRIPT.findall(start)) / 2


def _fits(cells: pl.Series, values: pl.Series, unread: np.ndarray) -> bool:
    """Tell whether the cells that could not be read are slips or gaps, not values of a code."""
    n_read = values.count()
    if not len(unread):
        return n_read > 0
    odd, distinct = cells.gather(unread).unique(), values.drop_nulls().unique()
    n_odd, share = len(odd), len(unread) / (len(unread) + n_read)
    if len(distinct) <= _FEW_VALUES:
        is_flag = (
            set(distinct.to_list()) <= {0, 1}
            and set(map(normalized_text, odd.head(20))) <= YES | NO
        )
        is_rare = share <= 0.05 or (len(unread) == 1 and len(distinct) > 2 and n_read > 3)
        return is_rare and n_odd == len(unread) <= 2 and not is_flag
    # A few words such as "refused" stand for a gap; slips of the hand are rare and all differ.
    return n_odd <= 3 or share <= 0.002 or (share <= 0.05 and n_odd >= 0.8 * len(unread))


def _categories(cells: pl.Series) -> Column:
    """Describe a column of categories, merging the spellings that share a `category_key`."""
    distinct = cells.unique().drop_nulls().to_list()
    spellings = _first_spellings(distinct)
    # Counting is slower, and is needed only where one value may be written in several ways.
    if len(spellings) < len(distinct) or len((YES | NO) & spellings.keys()) > 2:
        spellings = _first_spellings(by_frequency(cells))
    keys = [key for key in spellings if key not in MISSING]
    if (YES | NO).issuperset(keys) and YES.intersection(keys) and NO.intersection(keys):
        keys = [next(key for key in keys if key in side) for side in (NO, YES)]
    else:
        keys.sort(key=lambda key: (not key.isdecimal(), len(key) * key.isdecimal(), key))
    return Column(cells.name, "category", tuple(spellings[key] for key in keys))


def _first_spellings(values: list) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for value in values:
        spellings.setdefault(category_key(value), trimmed_text(value))
    return spellings
