"""Deciding what each column holds, and how it is written.

A systematic sample of the column proposes a kind. The whole column is then parsed, and the kind
is kept only if nearly every cell fits it. The labels are not used.
"""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from classwise.columns import format_inference, numeric_codes
from classwise.columns.column import KINDS, Column, plain_cells
from classwise.columns.dates import ORDERS, looks_like_date
from classwise.columns.format_evidence import order_evidence
from classwise.columns.format_inference import (
    ParsedColumn,
    find_decimal_mark,
    kind_option,
    with_range_and_notes,
)
from classwise.columns.markers import MISSING, MISSING_OR_PLACEHOLDER, NO, YES
from classwise.columns.normalization import category_key, normalized_text, trimmed_text
from classwise.columns.number_inference import infer_durations_or_ranges, infer_numbers
from classwise.columns.numbers import are_plain, common_unit
from classwise.columns.quantities import parse_quantity
from classwise.columns.subsample import distinct_share, systematic_sample
from classwise.columns.wide import parse_plain_numbers
from classwise.errors import InputError
from classwise.io.folders import IMAGE_SUFFIXES
from classwise.io.names import find_columns
from classwise.io.raw import RawTable
from classwise.messages import quote, suggest
from classwise.runtime.pool import parallel_map

T = TypeVar("T")
R = TypeVar("R")

_MARKS = {"point": ".", "comma": ","}
_KIND_OPTIONS = (*KINDS, "number:point", "number:comma", *(f"date:{order}" for order in ORDERS))
_SAMPLE, _CATEGORY_SAMPLE = 60, 10_000
_MANY_ROWS = 100_000
_FEW_VALUES = 12
_MAX_CATEGORIES = 100_000
_PADDED_DECIMAL = re.compile(r"0[0-9]+\.[0-9]+")
_DOTTED_CODE = re.compile(r"[A-Z]?[0-9]+(?:\.[0-9]+)?")
_UNSPACED_SCRIPT = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
)


def infer_columns(raw: RawTable, names: list[str], kinds: Mapping[str, str]) -> list[ParsedColumn]:
    """Give each named column a kind, the one in `kinds` if it is there, and parse it."""
    for name, kind in kinds.items():
        if kind not in _KIND_OPTIONS:
            raise InputError(f"--kind {name}={kind} is not a kind. {suggest(kind, _KIND_OPTIONS)}")
    forced = dict(zip(find_columns(raw, kinds, "named by --kind"), kinds.values(), strict=True))
    forced = {**raw.kinds, **forced}
    inference = _KindInference(raw)
    unforced = [name for name in names if name not in forced]
    plain = parse_plain_numbers(raw.frame, unforced, inference.table_mark)

    def infer(name: str) -> ParsedColumn:
        if name in plain:
            if (parsed := inference.refine(plain[name])) is plain[name]:
                return parsed
        else:
            parsed = inference.infer(name, forced.get(name, ""))
        column, values = parsed.column, parsed.values
        has_blanks = values.has_nulls() or bool(column.blank_rows(values))
        column = replace(column, always_filled=not has_blanks, list_length=raw.items.get(name, 0))
        return ParsedColumn(column, values, parsed.notes)

    return map_columns(infer, names, raw.frame.height)


def map_columns(function: Callable[[T], R], columns: list[T], n_rows: int) -> list[R]:
    """Return `function` of each column, on several threads if they are long."""
    # Short columns spend their time in Python, where threads only get in each other's way.
    return parallel_map(function, columns) if n_rows > 20_000 else list(map(function, columns))


class _KindInference:
    """Infers the columns of one table, whose other columns can decide an ambiguous format."""

    def __init__(self, raw: RawTable) -> None:
        self.raw = raw
        self._texts = [cells for cells in raw.frame[:, :100] if cells.dtype == pl.String]
        first_cells = [cell for cells in self._texts for cell in cells.head(40).to_list() if cell]
        self.table_mark, _ = find_decimal_mark(first_cells)
        self.has_types = raw.typed and any(dtype.is_numeric() for dtype in raw.frame.dtypes)

    @cached_property
    def table_order(self) -> str:
        """The order that the table's columns of dates prove, if they agree."""
        dated = [sample for sample in map(_sample_text, self._texts) if _holds_dates(sample)]
        orders = {order_evidence(sample).proven or "" for sample in dated} - {""}
        return orders.pop() if len(orders) == 1 else ""

    def infer(self, name: str, forced: str) -> ParsedColumn:
        source = self.raw.frame.get_column(name)
        cells = plain_cells(source)
        kind, _, style = forced.partition(":")
        if source.dtype == pl.Duration and kind in ("", "number"):
            column = Column(name, "number", unit="seconds", notation="duration")
            return with_range_and_notes(ParsedColumn(column, cells), cells, self.raw)
        if kind in ("number", "date"):
            return self._parse_forced(cells, kind, style)
        if not kind and source.dtype in (pl.Categorical, pl.Enum, pl.Boolean):
            kind = "category"
        if not kind and cells.dtype == pl.Binary:
            kind = "image"
        if not kind:
            sample = _sample_text(cells)
            if parsed := self._as_number_or_date(cells, sample):
                return parsed
            kind = self._kind_of_strings(cells, sample)
        if kind == "category":
            return _as_categories(cells)
        column = Column(name, kind)
        return ParsedColumn(column, column.parse(cells, self.raw.folder)[0])

    def _parse_forced(self, cells: pl.Series, kind: str, style: str) -> ParsedColumn:
        sample, mark = _sample_text(cells), _MARKS.get(style, self.table_mark)
        parsed = infer_durations_or_ranges(cells, sample, mark) if kind == "number" else None
        parsed = parsed or self._parse_as(cells, sample, kind, style)
        if len(parsed.unreadable) > parsed.values.count():
            row = int(parsed.unreadable[0])
            raise InputError(
                f"{self.raw.name}, {self.raw.where(row)}: {quote(cells[row])} in column "
                f"{cells.name!r} is not a {kind}, nor are most of its cells. "
                "Change or leave out --kind."
            )
        return with_range_and_notes(parsed, cells, self.raw)

    def _as_number_or_date(self, cells: pl.Series, sample: list) -> ParsedColumn | None:
        """Parse a column as numbers or dates, if that is what it holds."""
        is_text = cells.dtype == pl.String
        is_plain = not is_text or are_plain(sample)
        if cells.dtype.is_temporal() or (not is_plain and _holds_dates(sample)):
            parsed = self._parse_as(cells, sample, "date")
        elif not is_plain and (found := infer_durations_or_ranges(cells, sample, self.table_mark)):
            parsed = found
        elif (is_plain or _holds_numbers(sample)) and not self._is_code(cells, sample):
            parsed = self._parse_as(cells, sample, "number")
        else:
            return None
        if is_text and not _fits_kind(cells, parsed.values, _odd_rows(cells, parsed)):
            return None
        parsed = with_range_and_notes(parsed, cells, self.raw)
        return self.refine(parsed) if parsed.column.kind == "number" else parsed

    def refine(self, parsed: ParsedColumn) -> ParsedColumn:
        """Turn numbers that stand for dates, or for labels, into those."""
        column, values = parsed.column, parsed.values
        if column.notation != "plain":
            return parsed
        frame = self.raw.frame
        if numeric_codes.holds_serial_dates(column):
            cells = plain_cells(frame[column.name])
            return with_range_and_notes(self._parse_as(cells, [], "date"), cells, self.raw)
        if numeric_codes.is_long_code(column, frame, values):
            digits = plain_cells(frame[column.name]).cast(pl.String)
            if distinct_share(digits)[1] < 0.9:
                return _as_categories(digits)
            return ParsedColumn(Column(column.name, "text"), digits)
        if numeric_codes.is_shared_code(column, values):
            return _as_categories(values)
        if numeric_codes.may_be_serial_dates(column, values):
            note = (
                f"Column {column.name!r} is read as numbers, but they could be a spreadsheet's "
                f"counts of days. If they are dates, set --kind {kind_option(column.name, 'date')}."
            )
            return replace(parsed, notes=(*parsed.notes, note))
        return parsed

    def _is_code(self, cells: pl.Series, sample: list[str]) -> bool:
        """Tell whether digits are labels: padded with zeros, very long, or kept as text."""
        if numeric_codes.is_padded_code(cells, sample):
            return True
        if not _mostly(lambda cell: cell.strip().isdecimal(), _subsample(sample, 12)):
            return False
        all_digits = self.has_types and cells.cast(pl.UInt64, strict=False).count() == cells.count()
        return all_digits and cells.n_unique() * 2 <= cells.count()

    def _parse_as(
        self, cells: pl.Series, sample: list[str], kind: str, style: str = ""
    ) -> ParsedColumn:
        if kind == "number":
            return infer_numbers(cells, sample, _MARKS.get(style), self.table_mark)
        return format_inference.infer_dates(cells, style, lambda: self.table_order, self.table_mark)

    def _kind_of_strings(self, cells: pl.Series, sample: list[str]) -> str:
        if _mostly(lambda cell: cell.strip().lower().endswith(IMAGE_SUFFIXES), sample):
            paths, _ = Column("", "image").parse(pl.Series(sample), self.raw.folder)
            if any(os.access(path, os.F_OK) for path in paths if path and "\0" not in path):
                return "image"
        n_distinct, share = distinct_share(cells)
        words = np.mean([_count_words(cell) for cell in set(sample)]) if sample else 0
        is_prose = (words >= 5 and n_distinct >= 8) or (words >= 3.5 and n_distinct > 50)
        is_varied = words >= 1.8 and share >= 0.3 and n_distinct > 50
        is_unique = share >= 0.9 and (n_distinct >= 20 or words >= 3)
        if is_prose or is_varied or is_unique:
            return "text"
        return "text" if share > 0.5 and n_distinct > _MAX_CATEGORIES else "category"


def _sample_text(cells: pl.Series) -> list[str]:
    """Return some filled cells of a column of text, and none of any other."""
    sample = systematic_sample(cells, _SAMPLE).to_list() if cells.dtype == pl.String else []
    return [cell for cell in sample if cell.strip().lower() not in MISSING_OR_PLACEHOLDER]


def _mostly(test: Callable[[str], object], sample: list[str], share: float = 0.7) -> bool:
    return sum(bool(test(cell)) for cell in sample) > share * len(sample)


def _subsample(sample: list[str], size: int) -> list[str]:
    return sample[:: max(1, len(sample) // size)]


def _holds_dates(sample: list[str]) -> bool:
    return _mostly(looks_like_date, _subsample(sample, 12))


def _holds_numbers(sample: list[str]) -> bool:
    unit, some = common_unit(sample), _subsample(sample, 20)
    numbers = [parse_quantity(cell, ".", unit, "plain") for cell in some]
    return sum(isinstance(number, float) for number in numbers) > 0.3 * len(some)


def _count_words(cell: str) -> float:
    start = cell[:300]
    words = sum(any(map(str.isalpha, word)) for word in start.split())
    return words + len(_UNSPACED_SCRIPT.findall(start)) / 2


def _odd_rows(cells: pl.Series, parsed: ParsedColumn) -> np.ndarray:
    """Return the unreadable rows and, among few numbers, bounds such as the level `3+`."""
    values, rows = parsed.values, parsed.formatted
    if not len(rows) or values.head(200).n_unique() > _FEW_VALUES:
        return parsed.unreadable
    is_bound = cells.gather(rows).str.contains(r"[<>≤≥]|[0-9] ?\+").to_numpy()
    if not is_bound.any() or values.drop_nulls().n_unique() > _FEW_VALUES:
        return parsed.unreadable
    return np.union1d(parsed.unreadable, rows[is_bound])


def _fits_kind(cells: pl.Series, values: pl.Series, unreadable: np.ndarray) -> bool:
    """Tell whether the unreadable cells are typos or missing values, not levels of a category."""
    n_read = values.count()
    if not len(unreadable):
        return n_read > 0
    invalid, distinct = cells.gather(unreadable).unique(), values.drop_nulls().unique()
    n_invalid, share = len(invalid), len(unreadable) / (len(unreadable) + n_read)
    if len(distinct) <= _FEW_VALUES:
        are_yes_no = set(map(normalized_text, invalid.head(20))) <= YES | NO
        is_binary = are_yes_no and set(distinct.to_list()) <= {0, 1}
        is_rare = share <= 0.05 or (len(unreadable) == 1 and len(distinct) > 2 and n_read > 3)
        return is_rare and n_invalid == len(unreadable) <= 2 and not is_binary
    # A few words such as "refused" stand for a missing value; typos are rare and all differ.
    are_typos = share <= 0.05 and n_invalid >= 0.8 * len(unreadable)
    return n_invalid <= 3 or share <= 0.002 or are_typos


def _as_categories(cells: pl.Series) -> ParsedColumn:
    if cells.dtype == pl.String and len(cells) > _MANY_ROWS:
        # If each value of a sample repeats, it likely has all, and the cast alone can show that.
        sample = systematic_sample(cells, _CATEGORY_SAMPLE)
        if not sample.is_unique().any():
            column = _categories(sample)
            if len(column.categories) == sample.n_unique():
                values = cells.cast(column.dtype, strict=False)
                if values.count() == cells.count():
                    return ParsedColumn(column, values)
    column = _categories(cells)
    return ParsedColumn(column, column.parse(cells)[0])


def _categories(cells: pl.Series) -> Column:
    """Describe a column of categories, merging the spellings that share a `category_key`."""
    distinct = cells.unique().drop_nulls().to_list()
    if cells.dtype == pl.String and any(map(_PADDED_DECIMAL.fullmatch, distinct)):
        # Such codes differ by their last zeros too: 250, 250.0 and 250.00.
        codes = {cell.strip() for cell in distinct if category_key(cell) not in MISSING}
        if sum(bool(_DOTTED_CODE.fullmatch(code)) for code in codes) > 0.9 * len(codes):
            return Column(cells.name, "category", tuple(sorted(codes)))
    spellings = _first_spellings(distinct)
    # Counting is slower, and is needed only where one value may be written in several ways.
    if len(spellings) < len(distinct) or len((YES | NO) & spellings.keys()) > 2:
        spellings = _first_spellings(_most_frequent_first(cells))
    keys = [key for key in spellings if key not in MISSING]
    if (YES | NO).issuperset(keys) and YES.intersection(keys) and NO.intersection(keys):
        keys = [next(key for key in keys if key in side) for side in (NO, YES)]
    else:
        # Whole numbers come first, in numeric order.
        keys.sort(key=lambda key: (0, len(key), key) if key.isdecimal() else (1, 0, key))
    return Column(cells.name, "category", tuple(spellings[key] for key in keys))


def _most_frequent_first(cells: pl.Series) -> list:
    """Return the distinct filled cells by falling frequency, with ties in sorted order."""
    counts = cells.to_frame("cell").drop_nulls().group_by("cell").len()
    return counts.sort("len", "cell", descending=[True, False]).to_series().to_list()


def _first_spellings(values: list) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for value in values:
        spellings.setdefault(category_key(value), trimmed_text(value))
    return spellings
