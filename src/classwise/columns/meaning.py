"""Refusing new cells that can be read, but may not mean what the training cells meant.

A time with no zone, or `75%` among whole numbers, would be scored without a word and be wrong.
"""

import re
from collections.abc import Iterator
from functools import cache

import polars as pl

from classwise.columns import zones
from classwise.columns.column import Column
from classwise.columns.durations import SECONDS_IN
from classwise.columns.numbers import CURRENCY_SYMBOLS
from classwise.columns.subsample import FEW_ROWS
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.messages import quote

_MAX_FRACTION = 1.5  # A column of fractions may pass 100% a little.
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum, pl.Time)

_Conflict = tuple[int, str]  # A row, and what is wrong with its cell.


class CellError(InputError):
    """A refused cell, with its row's position and its column's name."""

    row: int
    column: str
    reason: str


def refuse_other_meaning(raw: RawTable, column: Column, cells: pl.Series) -> None:
    """Raise `CellError` for the first cell whose zone, unit or scale is not that of training."""
    if column.kind not in ("number", "date"):
        return
    find = _zone_conflicts if column.kind == "date" else _number_conflicts
    for row, why in find(column, cells):
        cell = quote(str(cells[row]))
        error = CellError(f"{raw.name}, {raw.where(row)}: {cell} in column {column.name!r} {why}")
        error.row, error.column, error.reason = row, column.name, f"{cell} {why}"
        raise error


def _zone_conflicts(column: Column, cells: pl.Series) -> Iterator[_Conflict]:
    if column.zone not in (zones.UNSTATED, zones.SEVERAL):
        return
    wants_zone = column.zone == zones.SEVERAL
    if cells.dtype == pl.Datetime:
        agrees = bool(zones.find_zone(cells)) == wants_zone
        rows = [] if agrees else cells.is_not_null().arg_true().head(1).to_list()
    elif wants_zone:
        rows = sorted(set(_matching(cells, zones.TIME)) - set(_matching(cells, zones.WITH_ZONE)))
    else:
        rows = _matching(cells, zones.WITH_ZONE)
    why = (
        "has no time zone, and the training times had several. Add its offset, such as +01:00."
        if wants_zone
        else "has a time zone, and the training times had none. Give the time on their clock, "
        "without a zone."
    )
    yield from ((row, why) for row in rows)


def _number_conflicts(column: Column, cells: pl.Series) -> Iterator[_Conflict]:
    if column.low is None or column.high is None:
        return
    dtype, symbols = type(cells.dtype), column.symbols
    if dtype is pl.Duration:
        if symbols is not None and column.unit not in SECONDS_IN and cells.count():
            yield cells.is_not_null().arg_true()[0], _unlike(column, "is a duration", "no unit")
        return
    if symbols and "%" in symbols and column.unit != "%":
        yield from _bare_percentages(column, cells)
    if dtype not in _TEXT_TYPES:
        return
    for row in _matching(cells, _unfamiliar(symbols or "", column.unit in SECONDS_IN)):
        text = str(cells[row])
        if isinstance(number := column.parse_cell(text), float) and (
            why := _symbol_conflict(column, text, number)
        ):
            yield row, why


@cache
def _unfamiliar(symbols: str, is_duration: bool) -> str:
    """Return a pattern for the symbols that could change what a number means."""
    currencies = CURRENCY_SYMBOLS if set(symbols) & set(CURRENCY_SYMBOLS) else ""
    possible = "%" + currencies + ("" if is_duration else ":")
    others = "".join(symbol for symbol in possible if symbol not in symbols)
    return others and f"[{others}]"


def _symbol_conflict(column: Column, text: str, number: float) -> str | None:
    size = max(abs(column.low or 0), abs(column.high or 0))
    is_recorded = column.symbols is not None
    if "%" in text:
        fits_as_points = column.in_range(100 * number) and not column.in_range(number)
        is_other = fits_as_points or (is_recorded and size > _MAX_FRACTION)
        return _unlike(column, "is a percentage", "no % sign") if is_other else None
    if ":" in text:
        return _unlike(column, "is a time", "no unit") if is_recorded and size > 24 else None
    trained = " or ".join(symbol for symbol in column.symbols or "" if symbol in CURRENCY_SYMBOLS)
    return f"is in another currency than the training amounts, which were in {trained}. Convert it."


def _bare_percentages(column: Column, cells: pl.Series) -> Iterator[_Conflict]:
    """Find 75 where training had `75%`, which is 0.75."""
    if len(cells) <= FEW_ROWS:
        rows = list(range(len(cells)))
    elif cells.dtype == pl.String:
        rows = _matching(cells, "^[^%]+$")
    else:
        rows = column.outlier_rows(column.parse(cells)[0])
    for row in rows:
        number = column.parse_cell(cells[row])
        if not isinstance(number, float) or "%" in str(cells[row]) or number in column.special:
            continue
        if column.is_far(number) and not column.is_far(number / 100):
            remedy = f"Write {number:g}% or {number / 100:g}."
            yield row, f"has no % sign, and the training cells were percentages. {remedy}"


def _unlike(column: Column, what: str, lack: str) -> str:
    return (
        f"{what}, and the training numbers had {lack}. Write it as they were, from about "
        f"{column.describe_range(rough=True)}."
    )


def _matching(cells: pl.Series, pattern: str) -> list[int]:
    """Return the rows whose text has a pattern."""
    if not pattern or type(cells.dtype) not in _TEXT_TYPES:
        return []
    if len(cells) > FEW_ROWS:
        return cells.cast(pl.String).str.contains(pattern).arg_true().to_list()
    texts = enumerate(cells.to_list())
    return [row for row, text in texts if text is not None and re.search(pattern, str(text))]
