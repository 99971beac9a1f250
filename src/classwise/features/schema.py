"""The columns that a model reads, and how each is parsed: decided in training, then only applied.

Each kind has one function that parses a cell. A few rows go straight through it. For many rows,
Polars first converts the cells in their usual form, and the function sees each remaining distinct
cell once, so a row has the same value alone as in any batch.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.features.dates import FIRST_YEAR, ORDERS, looks_like_date, parse_date, quick_dates
from classwise.features.numbers import parse_number, quick_numbers
from classwise.features.words import (
    MISSING,
    UNREADABLE,
    Unreadable,
    fold,
    spell,
    spread_yes_no,
)
from classwise.readers.names import find_columns
from classwise.readers.raw import RawTable, quote
from classwise.runtime.records import record, require

KINDS = ("number", "category", "text", "date", "image")

_FEW_ROWS = 16
_MANY_LEFT = 200
_MAX_WARNINGS = 5
_EPOCH = datetime(1970, 1, 1)
_NO_ROWS = np.empty(0, np.int64)


@record("column")
class Column:
    """One input column.

    Attributes
    ----------
    name, kind : str
        The kind is one of `KINDS`.
    categories : tuple of str
        A category's training values, each in its commonest spelling.
    low, high : float or None
        The training range of a number, or of a date in seconds since 1970.
    decimal, unit : str
        A number's decimal mark, and a unit that may follow it.
    date_order : str
        "dmy", "mdy" or "ymd".
    first_year : int
        Two-digit years fall in the hundred years from this one.
    """

    name: str
    kind: str
    categories: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    decimal: str = "."
    unit: str = ""
    date_order: str = "ymd"
    first_year: int = FIRST_YEAR

    def check(self) -> None:
        """Raise `ValueError` unless the fields can be used."""
        texts = (self.name, self.unit, *self.categories)
        require(all(isinstance(text, str) for text in texts), "a column's names to be text")
        require(len(set(self.categories)) == len(self.categories), "distinct categories")
        require(self.kind in KINDS and self.decimal in (".", ","), "a known kind of column")
        require(self.date_order in ORDERS and type(self.first_year) is int, "a known date format")
        ends = (self.low, self.high)
        is_range = all(isinstance(end, int | float) and math.isfinite(end) for end in ends)
        require(is_range or ends == (None, None), "a column's range to be two numbers")

    @cached_property
    def dtype(self) -> Any:
        """The Polars type of the parsed column."""
        if self.kind == "category":
            return pl.Enum(self.categories)
        return {"number": pl.Float64, "date": pl.Datetime("us")}.get(self.kind, pl.String)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        known = {fold(category): category for category in self.categories}
        # A spreadsheet turns the code 01234 into 1234.
        bare = {key: key.lstrip("0") or "0" for key in known if key[:1] == "0" and key.isdecimal()}
        shared = Counter(bare.values())
        aliases = {short: known[key] for key, short in bare.items() if shared[short] == 1}
        return {**aliases, **spread_yes_no(known)}

    def _parse_category(self, cell: object) -> str | Unreadable | None:
        key = fold(cell)
        return self._by_key.get(key, None if key in MISSING else UNREADABLE)

    @cached_property
    def parse_cell(self) -> Callable[[object], Any]:
        """The function that reads one number, date or category, or gives `UNREADABLE`."""
        if self.kind == "number":
            return partial(parse_number, decimal=self.decimal, unit=self.unit)
        if self.kind == "date":
            return partial(parse_date, order=self.date_order, first_year=self.first_year)
        return self._parse_category

    def parse(self, cells: pl.Series, folder: Path | None = None) -> tuple[pl.Series, np.ndarray]:
        """Return the column in its type, and the rows whose cells could not be read."""
        cells = plain_cells(cells)
        if self.kind == "image":
            return _locate_images(cells, folder).alias(self.name), _NO_ROWS
        if cells.dtype == pl.Binary:
            raise InputError(f"Column {self.name!r} holds bytes. Give it as a {self.kind}.")
        if self.kind == "text":
            return cells.cast(pl.String).alias(self.name), _NO_ROWS
        if len(cells) <= _FEW_ROWS:
            return self._parse_each(cells.to_list())
        return self._parse_many(cells)

    def _parse_each(self, cells: list) -> tuple[pl.Series, np.ndarray]:
        values = [None if cell is None else self.parse_cell(cell) for cell in cells]
        unread = [row for row, value in enumerate(values) if value is UNREADABLE]
        for row in unread:
            values[row] = None
        if self.kind == "category":
            typed = pl.Series(self.name, values, pl.String).cast(self.dtype)
        else:
            typed = pl.Series(self.name, values, self.dtype)
        return typed, np.array(unread) if unread else _NO_ROWS

    def _parse_many(self, cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
        values = self._convert(cells).alias(self.name)
        rows = _left_over(cells, values)
        if self.kind == "number" and cells.dtype == pl.String and len(rows) > _MANY_LEFT:
            decorated = quick_numbers(cells.gather(rows), self.decimal, decorated=True)
            values = values.scatter(rows, decorated)
            rows = _left_over(cells, values)
        if not len(rows):
            return values, _NO_ROWS
        rest = cells.gather(rows)
        distinct = rest.unique()
        parsed, unread = self._parse_each(distinct.to_list())
        places = rest.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        # Each row takes its own converted value, or that of its distinct cell, appended below.
        source = np.arange(len(cells))
        source[rows] = len(cells) + places
        return pl.concat([values, parsed]).gather(source), rows[np.isin(places, unread)]

    def _convert(self, cells: pl.Series) -> pl.Series:
        """Convert the cells that Polars can, and leave the others null."""
        dtype = cells.dtype
        if self.kind == "category":
            return cells.cast(pl.String).cast(self.dtype, strict=False)
        if dtype == pl.String and self.kind == "number":
            return quick_numbers(cells, self.decimal, decorated=False)
        if dtype == pl.String:
            return quick_dates(cells, self.date_order)
        if self.kind == "number" and (dtype.is_numeric() or dtype == pl.Boolean):
            return cells.cast(pl.Float64)
        if self.kind == "date" and dtype in (pl.Date, pl.Datetime):
            return cells.cast(self.dtype)
        return pl.Series(dtype=self.dtype).extend_constant(None, len(cells))

    @cached_property
    def _plausible(self) -> tuple[float, float]:
        """The training range, widened on each side by half of its length."""
        if self.low is None or self.high is None:
            return -math.inf, math.inf
        margin = (self.high - self.low) / 2
        return self.low - margin, self.high + margin

    def far_rows(self, values: pl.Series) -> list[int]:
        """Return the rows of a parsed column that lie far outside the training range."""
        if self.low is None:
            return []
        low, high = self._plausible
        scale = 1e6 if self.kind == "date" else 1
        low, high = low * scale, high * scale
        physical = values.to_physical() if self.kind == "date" else values
        if len(values) == 1:
            number = physical.to_list()[0]
            return [] if number is None or low <= number <= high else [0]
        numbers = physical.to_numpy()
        return np.flatnonzero((numbers < low) | (numbers > high)).tolist()

    def describe_range(self) -> str:
        """Return the training range in the column's own terms."""
        ends = (self.low or 0.0, self.high or 0.0)
        if self.kind == "date":
            return " to ".join(str((_EPOCH + timedelta(seconds=end)).date()) for end in ends)
        return " to ".join(f"{end:,.10g}" for end in ends)


def plain_cells(cells: pl.Series) -> pl.Series:
    """Return a column as numbers, booleans, dates, bytes or text, whatever its Polars type."""
    dtype = type(cells.dtype)
    if dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Time):
        return cells.cast(pl.String)
    if dtype is pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if dtype is pl.Decimal:
        return cells.cast(pl.Float64)
    if dtype is pl.List and cells.dtype == pl.List(pl.String):
        return cells.list.join(", ")
    if dtype in (pl.List, pl.Array, pl.Struct, pl.Object):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells


def _left_over(cells: pl.Series, values: pl.Series) -> np.ndarray:
    """Return the rows that are filled, but have no finite value yet."""
    is_finite = values.dtype != pl.Float64 or math.isfinite(values.sum())
    if is_finite and values.null_count() == cells.null_count():
        return _NO_ROWS
    failed = values.is_null() if is_finite else ~values.is_finite().fill_null(False)
    return (failed & cells.is_not_null()).arg_true().to_numpy()


def _locate_images(cells: pl.Series, folder: Path | None) -> pl.Series:
    if cells.dtype == pl.Binary:
        return cells
    start = (folder or Path()).absolute()
    names = ((cell or "").strip() for cell in cells.cast(pl.String).to_list())
    paths = [None if fold(name) in MISSING else start / name.replace("\\", "/") for name in names]
    return pl.Series([path and str(path) for path in paths], dtype=pl.String)


@dataclass(frozen=True, eq=False)
class Typed:
    """Rows in the schema's columns and types, and a warning for each row ('' if it has none)."""

    frame: pl.DataFrame
    warnings: list[str]


@record("schema")
class Schema:
    """The columns that a model uses, in order."""

    columns: tuple[Column, ...]

    def check(self) -> None:
        """Raise `ValueError` unless these are distinct columns."""
        require(all(isinstance(column, Column) for column in self.columns), "a list of columns")
        require(len(set(self.names)) == len(self.columns), "distinct column names")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns' names."""
        return tuple(column.name for column in self.columns)

    def apply(self, raw: RawTable) -> Typed:
        """Find each column by name and parse it as in training.

        A number is Float64, a date Datetime, a category an Enum of the training values, text a
        String, and an image its absolute path or its bytes. What cannot be read becomes null, and
        is named in its row's warning.

        >>> schema = Schema((Column("income", "number", low=20_000.0, high=90_000.0),))
        >>> typed = schema.apply(RawTable(pl.DataFrame({"Income": ["$54,321", "lots"]})))
        >>> typed.frame["income"].to_list(), typed.warnings
        ([54321.0, None], ['', "income: 'lots' is not a number"])
        """
        problems = {
            row: [f"the row has {cells} cells, not {raw.frame.width}"]
            for row, cells in raw.misfit_rows().items()
        }
        columns = []
        found = find_columns(raw, self.names, "which the model needs")
        for column, name in zip(self.columns, found, strict=True):
            cells = raw.frame.get_column(name)
            values, unread = column.parse(cells, raw.folder)
            columns.append(values)
            for row, problem in _problems(column, cells, values, unread):
                problems.setdefault(row, []).append(problem)
        warnings = [""] * raw.frame.height
        for row, texts in problems.items():
            more = [f"and {len(texts) - _MAX_WARNINGS} more"] * (len(texts) > _MAX_WARNINGS)
            warnings[row] = "; ".join(texts[:_MAX_WARNINGS] + more)
        return Typed(pl.DataFrame(columns), warnings)


def _problems(
    column: Column, cells: pl.Series, values: pl.Series, unread: np.ndarray
) -> list[tuple[int, str]]:
    problems = []
    if len(unread):
        for row, cell in zip(unread.tolist(), cells.gather(unread).to_list(), strict=True):
            problems.append((row, f"{column.name}: {quote(cell)} is {_flaw(column, cell)}"))
    for row in _shrunken_rows(column, cells, values):
        doubt = f"is read as {values[row]:g}; if {column.decimal!r} marks thousands, remove it"
        problems.append((row, f"{column.name}: {quote(cells[row])} {doubt}"))
    if far := column.far_rows(values):
        what = f"far outside the training range, {column.describe_range()}"
        for row, cell in zip(far, cells.gather(far).to_list(), strict=True):
            problems.append((row, f"{column.name}: {spell(cell)} is {what}"))
    return problems


def _flaw(column: Column, cell: object) -> str:
    if column.kind == "date" and looks_like_date(str(cell)):
        return "not in the trained format; use year-month-day"
    return "a new category" if column.kind == "category" else f"not a {column.kind}"


def _shrunken_rows(column: Column, cells: pl.Series, values: pl.Series) -> list[int]:
    """Return the rows, such as 5.849, that fit the training range only as thousands."""
    low, high = column.low or 0, column.high or 0
    if column.kind != "number" or low <= 1 or high < 1000 or cells.dtype != pl.String:
        return []
    numbers = values.to_numpy()
    rows = np.flatnonzero((numbers < low) & (low <= 1000 * numbers) & (1000 * numbers <= 2 * high))
    if not len(rows):
        return []
    is_grouped = cells.gather(rows).str.contains(rf"[1-9]\d*[{column.decimal}]\d{{3}}\b")
    return rows[is_grouped.to_numpy()].tolist()
