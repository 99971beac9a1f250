"""One column that a model reads, and how it is parsed: decided in training, then only applied.

Each kind has one function that parses a cell. A few rows go straight through it. For many rows,
Polars first converts the cells in their usual form, and the function sees each remaining distinct
cell once, so a row has the same value alone as in any batch.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.columns import zones
from classwise.columns.dates import FIRST_YEAR, ORDERS, parse_date, parse_dates_in_bulk
from classwise.columns.declared_missing import without_missing
from classwise.columns.durations import SECONDS_IN
from classwise.columns.markers import MISSING, NO, UNREADABLE, YES, Unreadable, with_yes_no_synonyms
from classwise.columns.normalization import category_key, normalized_text, without_formula_guard
from classwise.columns.numbers import CURRENCY_SYMBOLS, parse_number, parse_numbers_in_bulk
from classwise.columns.quantities import NOTATIONS, parse_quantity
from classwise.columns.subsample import FEW_ROWS, systematic_sample
from classwise.errors import InputError
from classwise.numerals import ROUGH, distinct_digits, format_number
from classwise.runtime.records import record, require

KINDS = ("number", "category", "text", "date", "image")
RARE = "a rare or new value"  # The level of every value that is not among a column's categories.

MAX_EXACT = 2.0**53  # From here, a float cannot tell all whole numbers apart.
_MANY_UNPARSED = 200
NO_ROWS = np.empty(0, np.int64)


@record("column")
class Column:
    """One input column.

    Attributes
    ----------
    name, kind : str
        The kind is one of `KINDS`.
    special : tuple of float
        A number's special codes, ascending. Each is a case of its own, outside `low` and `high`.
    missing : tuple of str
        Values that are read as blanks: declared ones, and codes that no training row had.
        Also the words that several training rows had in place of a number or a date.
    categories : tuple of str
        A category's training values, each in its most frequent spelling.
    low, high : float or None
        The training range of a number, or of a date in seconds since 1970.
    decimal, unit : str
        A number's decimal mark, and a unit that may follow it. Durations convert to a unit of time.
    date_order : str
        "dmy", "mdy" or "ymd"; or "" if no training date depended on one.
    first_year : int
        Two-digit years fall in the hundred years from this one.
    pools_rare : bool
        Whether a value that is not among `categories` is read as `RARE`, and not as missing.
    zone : str
        The clock that a date's values are on. See `zones`.
    notation : str
        One of `NOTATIONS`: whether numbers may also be written as bounds, or as ranges.
    symbols : str or None
        The percent sign, colon and currency symbols among the training numbers; None if unknown.
    list_length : int
        If the column is an item of a list of numbers, how many the list has. See `lists`.
    always_filled : bool
        Whether it is known that no training cell was missing.
    """

    name: str
    kind: str
    categories: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    decimal: str = "."
    unit: str = ""
    date_order: str = ""
    first_year: int = FIRST_YEAR
    pools_rare: bool = False
    special: tuple[float, ...] = ()
    missing: tuple[str, ...] = ()
    zone: str = zones.DAYS_ONLY
    notation: str = "plain"
    symbols: str | None = ""
    list_length: int = 0
    always_filled: bool = False

    def check(self) -> None:
        """Raise `ValueError` unless the fields can be used."""
        texts = (self.name, self.unit, *self.categories)
        require(all(isinstance(text, str) for text in texts), "a column's names to be text")
        require(len(set(self.levels)) == len(self.levels), "distinct categories")
        require(self.kind in KINDS and self.decimal in (".", ","), "a known kind of column")
        is_order = self.date_order in ("", *ORDERS)
        require(is_order and type(self.first_year) is int, "a known date format")
        require(zones.is_zone(self.zone), "a known time zone")
        require(self.notation in NOTATIONS and isinstance(self.symbols, str | None), "a notation")
        require(type(self.list_length) is int, "a list's length")
        require(type(self.always_filled) is bool, "whether a column was always filled")
        bounds = (self.low, self.high)
        is_range = all(isinstance(bound, int | float) and math.isfinite(bound) for bound in bounds)
        require(is_range or bounds == (None, None), "a column's range to be two numbers")
        require(all(isinstance(text, str) for text in self.missing), "blanks to be text")
        are_numbers = all(type(code) is float and math.isfinite(code) for code in self.special)
        require(are_numbers and (self.kind == "number" or not self.special), "special codes")

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The values of a parsed category, in the order of their codes."""
        return (*self.categories, RARE) if self.pools_rare else self.categories

    @cached_property
    def dtype(self) -> Any:
        """The Polars type of the parsed column."""
        if self.kind == "category":
            return pl.Enum(self.levels)
        return {"number": pl.Float64, "date": pl.Datetime("us")}.get(self.kind, pl.String)

    @property
    def format(self) -> str:
        """A date's order, or a number's decimal mark."""
        return self.date_order if self.kind == "date" else self.decimal

    def with_format(self, format: str) -> "Column":
        """Return the column with another `format`."""
        if self.kind == "date":
            return replace(self, date_order=format)
        return replace(self, decimal=format)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.categories)

    @cached_property
    def _by_key(self) -> Mapping[str, str]:
        return with_yes_no_synonyms({category_key(name): name for name in self.categories})

    @cached_property
    def _by_number(self) -> dict[object, list[str]]:
        """A spreadsheet turns the code 01234 into 1234, 1,234 or 1234,00."""
        found: dict[object, list[str]] = {}
        for category in self.categories:
            for number in _exact_numbers(category):
                found.setdefault(number, []).append(category)
        return found

    def _parse_category(self, cell: object) -> str | Unreadable | None:
        if isinstance(cell, str) and cell.strip() in self._names:
            return cell.strip()
        key = category_key(cell)
        if key in self._by_key or key in MISSING:
            return self._by_key.get(key)
        if (key := without_formula_guard(key)) in self._by_key:
            return self._by_key[key]
        matches = {name for n in _exact_numbers(key) for name in self._by_number.get(n, ())}
        return matches.pop() if len(matches) == 1 else UNREADABLE

    def _parse_number(self, cell: object) -> float | Unreadable | None:
        number = parse_quantity(cell, self.decimal, self.unit, self.notation)
        if number is UNREADABLE and self._is_binary and normalized_text(cell) in YES | NO:
            return float(normalized_text(cell) in YES)
        return number

    @property
    def _is_binary(self) -> bool:
        return self.low in (0, 1) and self.high in (0, 1)

    @cached_property
    def parse_cell(self) -> Callable[[object], Any]:
        """The function that reads one number, date or category, or gives `UNREADABLE`."""
        if self.kind == "number":
            return self._parse_number
        if self.kind == "date":
            clock = zones.clock_of(self.zone)
            return partial(
                parse_date, order=self.date_order, first_year=self.first_year, clock=clock
            )
        return self._parse_category

    def parse(self, cells: pl.Series, folder: Path | None = None) -> tuple[pl.Series, np.ndarray]:
        """Return the column in its type, and the rows whose cells could not be read."""
        values, unreadable = self._parse_cells(without_missing(cells, self.missing), folder)
        return without_missing(values, self.missing), unreadable

    def _parse_cells(self, cells: pl.Series, folder: Path | None) -> tuple[pl.Series, np.ndarray]:
        cells = plain_cells(cells, SECONDS_IN.get(self.unit, 1.0))
        if self.kind == "image":
            return _locate_images(cells, folder).alias(self.name), NO_ROWS
        if cells.dtype == pl.Binary:
            raise InputError(f"Column {self.name!r} holds bytes. Give it as a {self.kind}.")
        if self.kind == "text":
            return cells.cast(pl.String).alias(self.name), NO_ROWS
        if cells.dtype == pl.Boolean and self.kind == "number" and self.low is None:
            cells = cells.cast(pl.Int8)
        if len(cells) <= FEW_ROWS:
            return self._parse_each(cells.to_list())
        return self._parse_many(cells)

    def _parse_each(self, cells: list) -> tuple[pl.Series, np.ndarray]:
        values = [None if cell is None else self.parse_cell(cell) for cell in cells]
        unreadable = [row for row, value in enumerate(values) if value is UNREADABLE]
        for row in unreadable:
            values[row] = RARE if self.pools_rare else None
        if self.kind == "category":
            typed = pl.Series(self.name, values, pl.String).cast(self.dtype)
        else:
            typed = pl.Series(self.name, values, self.dtype)
        return typed, np.array(unreadable) if unreadable else NO_ROWS

    def _parse_many(self, cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
        values = self._convert_with_polars(cells).alias(self.name)
        rows = unparsed_rows(cells, values)
        is_formatted = self.kind == "number" and cells.dtype == pl.String and self.unit != "%"
        if is_formatted and len(rows) > _MANY_UNPARSED and not _has_few_values(cells):
            formatted = parse_numbers_in_bulk(cells.gather(rows), self.decimal, formatted=True)
            values = values.scatter(rows, formatted)
            rows = unparsed_rows(cells, values)
        if not len(rows):
            return values, NO_ROWS
        remaining = cells.gather(rows)
        distinct = remaining.unique()
        parsed, unreadable = self._parse_each(distinct.to_list())
        inverse = remaining.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        # Each row takes its own converted value, or that of its distinct cell, appended below.
        source = np.arange(len(cells))
        source[rows] = len(cells) + inverse
        return pl.concat([values, parsed]).gather(source), rows[np.isin(inverse, unreadable)]

    def _convert_with_polars(self, cells: pl.Series) -> pl.Series:
        """Convert the cells that Polars can, and leave the others null."""
        dtype = cells.dtype
        if self.kind == "category" and dtype != pl.Float64:  # Polars would spell 7 as "7.0".
            return cells.cast(pl.String).cast(self.dtype, strict=False)
        if dtype == pl.String and self.kind == "number":
            return parse_numbers_in_bulk(cells, self.decimal, formatted=False)
        if dtype == pl.String:
            return parse_dates_in_bulk(cells, self.date_order, zones.clock_of(self.zone))
        if self.kind == "number" and dtype.is_numeric():
            return cells.cast(pl.Float64)
        if self.kind == "date" and dtype == pl.Datetime:
            return zones.all_on_clock(cells, zones.clock_of(self.zone))
        if self.kind == "date" and dtype == pl.Date:
            return cells.cast(self.dtype)
        return pl.Series(dtype=self.dtype).extend_constant(None, len(cells))

    @cached_property
    def _rounded_range(self) -> tuple[float, float]:
        """The training range, rounded outward, since its exact bounds would disclose two rows."""
        low, high = self.low or 0.0, self.high or 0.0
        if self.kind == "date":
            months = np.array([low, high]).astype("M8[s]").astype("M8[M]") + np.array([0, 1])
            return tuple(months.astype("M8[s]").astype(float).tolist())
        tenth = high / 10 - low / 10 or high / 10
        return _rounded(low, tenth, math.floor), _rounded(high, tenth, math.ceil)

    def in_range(self, number: float) -> bool:
        """Tell whether a number lies in the training range, with its ends rounded to one digit."""
        low, high = self.low or 0.0, self.high or 0.0
        return _rounded(low, low, math.floor) <= number <= _rounded(high, high, math.ceil)

    @cached_property
    def usual_range(self) -> tuple[float, float]:
        """The ends beyond which a parsed value `is_far`."""
        low, high = self._rounded_range
        margin = (high - low) / 2
        scale = 1e6 if self.kind == "date" else 1  # Parsed dates count microseconds.
        return (low - margin) * scale, (high + margin) * scale

    def is_far(self, number: float) -> bool:
        """Tell whether a number lies outside the training range by over half its length."""
        return not self.usual_range[0] <= number <= self.usual_range[1]

    def outlier_rows(self, values: pl.Series) -> list[int]:
        """Return the rows of a parsed column whose value `is_far`."""
        if self.low is None:
            return []
        low, high = self.usual_range
        physical = values.cast(pl.Int64) if self.kind == "date" else values
        if len(values) == 1:
            number = physical.to_list()[0]
            return [] if number in (None, *self.special) or low <= number <= high else [0]
        numbers = physical.to_numpy()
        rows = np.flatnonzero((numbers < low) | (numbers > high))
        return rows[~np.isin(numbers[rows], self.special)].tolist()

    def blank_rows(self, values: pl.Series, unreadable: np.ndarray = NO_ROWS) -> list[int]:
        """Return the rows of a parsed column that had nothing in them."""
        if self.kind == "text" and len(values) <= FEW_ROWS:
            return [row for row, text in enumerate(values.to_list()) if not (text or "").strip()]
        if self.kind == "text":
            return values.str.contains(r"\S").not_().fill_null(True).arg_true().to_list()
        if not values.has_nulls():
            return []
        return np.setdiff1d(values.is_null().arg_true().to_numpy(), unreadable).tolist()

    def describe_range(self, rough: bool = False) -> str:
        """Return the training range as text; if `rough`, rounded outward for privacy."""
        bounds = self._rounded_range if rough else (self.low or 0.0, self.high or 0.0)
        if self.kind == "date":
            return " to ".join(str(np.datetime64(int(bound // 86_400), "D")) for bound in bounds)
        digits = distinct_digits(bounds)
        return " to ".join(self.show(bound, digits) for bound in bounds)

    def show(self, number: float, digits: int = ROUGH) -> str:
        """Return a number in the unit that the column's cells were written in.

        >>> Column("rate", "number", symbols="%").show(0.12345678)
        '12.35%'
        >>> Column("rate", "number", unit="%", symbols="%").show(12.5)  # Some cells had no sign.
        '12.5%'
        >>> Column("pay", "number", symbols="$").show(-885.5)
        '-$885.50'
        """
        symbols = self.symbols or ""
        if "%" in symbols:
            return format_number(number if self.unit == "%" else 100 * number, digits) + "%"
        currencies = [symbol for symbol in symbols if symbol in CURRENCY_SYMBOLS]
        if len(currencies) == 1:
            amount = format_number(abs(number), digits)
            cents = "0" if amount[-2:-1] == "." else ""
            return f"{'-' if number < 0 else ''}{currencies[0]}{amount}{cents}"
        return f"{format_number(number, digits)} {self.unit}".rstrip()


def plain_cells(cells: pl.Series, unit_seconds: float = 1.0) -> pl.Series:
    """Return a column as numbers, booleans, dates, bytes or text, whatever its Polars type.

    A duration becomes a count of `unit_seconds`.
    """
    dtype = type(cells.dtype)
    if dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Time):
        return cells.cast(pl.String)
    if dtype is pl.Duration:
        return cells.dt.total_microseconds() / 1e6 / unit_seconds
    if dtype is pl.Decimal:
        numbers = cells.cast(pl.Float64)
        is_long = getattr(cells.dtype, "scale", None) == 0 and (numbers.abs() >= MAX_EXACT).any()
        return cells.cast(pl.Int128) if is_long else numbers
    if dtype is pl.List and cells.dtype == pl.List(pl.String):
        return cells.list.join(", ")
    if dtype in (pl.List, pl.Array, pl.Struct, pl.Object):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells


def _rounded(number: float, size: float, direction: Callable[[float], int]) -> float:
    """Round a number to a multiple of the greatest power of ten that is within `size`."""
    if abs(size) < 1e-300:
        return number
    step = 10.0 ** math.floor(math.log10(abs(size)))
    return direction(round(number / step, 9)) * step


def _exact_numbers(text: str) -> set[float]:
    """Return the numbers that a text can mean, but none with more digits than a float keeps."""
    numbers = {parse_number(text, mark) for mark in ".,"}
    return {number for number in numbers if isinstance(number, float) and abs(number) < 1e15}


def _has_few_values(cells: pl.Series) -> bool:
    """Tell whether parsing each distinct cell in Python is quicker than parsing all in Polars."""
    return len(cells) > 100_000 and systematic_sample(cells, 5_000).n_unique() <= 1_000


def unparsed_rows(cells: pl.Series, values: pl.Series) -> np.ndarray:
    """Return the rows that are filled, but have no finite value yet."""
    is_finite = values.dtype != pl.Float64 or math.isfinite(values.sum())
    if is_finite and values.null_count() == cells.null_count():
        return NO_ROWS
    failed = values.is_null() if is_finite else ~values.is_finite().fill_null(False)
    return (failed & cells.is_not_null()).arg_true().to_numpy()


def _locate_images(cells: pl.Series, folder: Path | None) -> pl.Series:
    if cells.dtype == pl.Binary:
        return cells
    start = (folder or Path()).absolute()
    names = ((cell or "").strip() for cell in cells.cast(pl.String).to_list())
    known = (None if normalized_text(name) in MISSING else name for name in names)
    paths = [name and str(start / name.replace("\\", "/")) for name in known]
    return pl.Series(paths, dtype=pl.String)
