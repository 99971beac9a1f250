"""Reading a training column as numbers or as dates: its format, its range and its slips."""

import re
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.dates import choose_century
from classwise.columns.format_evidence import (
    cells_with_marks,
    mark_evidence,
    order_evidence,
    read_days,
    telling_days,
)
from classwise.columns.normalization import systematic_sample
from classwise.columns.numbers import shared_unit
from classwise.io.raw import RawTable
from classwise.messages import count_of, list_some, quote

# Dollars and pounds are written with a decimal point.
_DOLLARS = re.compile(r"[^\dR]*[$£]")


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A column's description, its parsed values, and what the user should know about them."""

    column: Column
    values: pl.Series
    notes: tuple[str, ...] = ()


Attempt = tuple[ParsedColumn, np.ndarray]  # With the rows whose cells could not be read.


def find_decimal_mark(cells: list[str], unit: str = "") -> tuple[str | None, str | None]:
    """Return the decimal mark that the cells show, and a cell that either mark could read."""
    evidence = mark_evidence(cells, unit)
    in_dollars = any(map(_DOLLARS.match, evidence.doubtful))
    return evidence.proven or ("." if in_dollars else None), next(iter(evidence.doubtful), None)


def read_numbers(
    cells: pl.Series, sample: list[str], mark: str | None, usual_mark: str | None
) -> Attempt:
    """Read with the given decimal `mark`, or the column's own, or else that of its table."""
    unit, doubtful, notes = shared_unit(sample), None, []
    if mark is None:
        mark, doubtful = find_decimal_mark(sample, unit)
    if cells.dtype == pl.String and (doubtful or (mark is None and usual_mark == ",")):
        mark, doubtful = find_decimal_mark(cells_with_marks(cells), unit)
    column = Column(cells.name, "number", decimal=mark or usual_mark or ".", unit=unit)
    if doubtful and not mark and (usual_mark != "." or "," in doubtful):
        other = "point" if column.decimal == "," else "comma"
        notes.append(
            f"Column {cells.name!r}: {quote(doubtful)} could have a decimal point or comma, and is "
            f"read as '{column.parse_cell(doubtful):.10g}'. For the other reading, set "
            f"--kind {_option(cells.name, 'number:' + other)}."
        )
    values, unread = column.parse(cells)
    return ParsedColumn(column, values, tuple(notes)), unread


def read_dates(cells: pl.Series, order: str, usual_order: str, usual_mark: str | None) -> Attempt:
    """Read in the given `order`, or the column's own, or else that of its table."""
    days = telling_days(cells) if cells.dtype == pl.String else []
    orders, doubtful = ([order], None) if order else _likely_orders(days, usual_order, usual_mark)
    column, notes = Column(cells.name, "date", date_order=orders[0]), []
    # Read with the first year 100, the two-digit years are those under 200.
    years = [day.year - 100 for day in read_days(days, orders[0], 100).values() if day.year < 200]
    column = replace(column, first_year=choose_century(years, date.today().year))
    values, unread = column.parse(cells)
    if not years and values.count():
        # New rows may come with two-digit years, which then fall around the training dates.
        low, high = np.quantile(systematic_sample(values, 1000).dt.year(), [0.01, 0.99])
        column = replace(column, first_year=int(low + high) // 2 - 49)
    if doubtful:
        notes.append(
            f"Column {cells.name!r}: {quote(doubtful)} could be written in another order, and is "
            f"read as '{column.parse_cell(doubtful):%d %B %Y}'. For the other reading, set "
            f"--kind {_option(cells.name, 'date:' + orders[1])}."
        )
    return ParsedColumn(column, values, tuple(notes)), unread


def _likely_orders(
    days: list[str], usual_order: str, usual_mark: str | None
) -> tuple[list[str], str | None]:
    """Return the orders that read the most days, likeliest first, and a day on which two differ."""
    evidence = order_evidence(days)
    orders = list(evidence.formats)
    if evidence.doubtful and not evidence.proven:
        if usual_order in orders:
            return [usual_order], None
        # Firsts of months are likelier than the first twelve days of every January.
        month_first, day_first = (_n_different(days, order, "day") == 1 for order in ("mdy", "dmy"))
        if day_first or (not month_first and ("." in days[0] or usual_mark == ",")):
            orders = ["dmy", "mdy"]
        return orders, evidence.doubtful[0]
    if not evidence.proven:
        return [""], None
    # 24-01-25 can have its year at either end. Most columns have fewer years than days.
    if len(orders) > 1 and _n_different(days, "ymd", "year") < _n_different(
        days, orders[0], "year"
    ):
        return orders, next(iter(read_days(days, orders[0])))
    return orders, None


def _n_different(days: list[str], order: str, part: str) -> int:
    return len({getattr(moment, part) for moment in read_days(days, order).values()})


def _option(name: str, kind: str) -> str:
    return f"{name}={kind}" if name.isidentifier() else f'"{name}={kind}"'


def finish(attempt: Attempt, cells: pl.Series, raw: RawTable) -> ParsedColumn:
    """Record the training range, and report the cells that could not be read."""
    reading, unread = attempt
    column, numbers, notes = reading.column, reading.values.to_physical(), reading.notes
    if numbers.count():
        scale = 1e6 if column.kind == "date" else 1
        low, high = (float(end) / scale for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]
        column = replace(column, low=low, high=high)
    if len(unread):
        shown = [f"{quote(cells[row])} at {raw.where(row)}" for row in unread[:3].tolist()]
        notes += (
            f"Column {column.name!r} has {count_of(len(unread), 'cell')} with no "
            f"{column.kind}, read as missing: {list_some(shown)}.",
        )
    return ParsedColumn(column, reading.values, notes)
