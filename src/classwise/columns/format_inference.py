"""A parsed training column, with its range and notes, and inferring the format of its dates."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import polars as pl

from classwise.columns import format_evidence, zones
from classwise.columns.column import NO_ROWS, Column, unparsed_rows
from classwise.columns.dates import choose_century, parse_dates_in_bulk
from classwise.columns.format_evidence import mark_evidence, order_evidence, parse_each_date
from classwise.columns.subsample import systematic_sample
from classwise.io.raw import RawTable
from classwise.messages import count_of, list_some, quote

# Dollars and pounds are written with a decimal point.
_DOLLARS = re.compile(r"[^\dR]*[$£]")
_MAX_WORDS = 20


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A column's description, its parsed values, and what the user should know about them.

    `unreadable` and `formatted` are positions of rows. The latter hold more than a plain number.
    """

    column: Column
    values: pl.Series
    notes: tuple[str, ...] = ()
    unreadable: np.ndarray = field(default_factory=lambda: NO_ROWS)
    formatted: np.ndarray = field(default_factory=lambda: NO_ROWS)


def find_decimal_mark(cells: list[str], unit: str = "") -> tuple[str | None, str | None]:
    """Return the decimal mark that the cells show, and a cell that either mark could read."""
    evidence = mark_evidence(cells, unit)
    in_dollars = any(map(_DOLLARS.match, evidence.ambiguous))
    return evidence.proven or ("." if in_dollars else None), next(iter(evidence.ambiguous), None)


def infer_dates(
    cells: pl.Series, order: str, table_order: Callable[[], str], table_mark: str | None
) -> ParsedColumn:
    """Parse in the given `order`, or the column's own, or else that of its table."""
    others, days = cells, []
    if is_text := cells.dtype == pl.String:
        # Dates with the year first and no zone are the same in any format, and show nothing of it.
        standard = parse_dates_in_bulk(cells, "", None).alias(cells.name)
        rows = unparsed_rows(cells, standard)
        others = cells.gather(rows)
        days = format_evidence.representative_dates(others)
    orders, ambiguous = ([order], None) if order else _likely_orders(days, table_order, table_mark)
    zone, notes = zones.find_zone(others) and zones.find_zone(cells), []
    column = Column(cells.name, "date", date_order=orders[0], zone=zone or zones.DAYS_ONLY)
    # With the first year 100, the two-digit years are those under 200.
    shifted = parse_each_date(days, orders[0], first_year=100).values()
    years = [day.year - 100 for day in shifted if day.year < 200]
    column = replace(column, first_year=choose_century(years, date.today().year))
    values, unreadable = column.parse(others)
    if is_text:
        values, unreadable = standard.scatter(rows, values), rows[unreadable]
    if not zone and zones.has_times(values):
        column = replace(column, zone=zones.UNSTATED)
    if not years and values.count():
        # New rows may come with two-digit years, which then fall around the training dates.
        low, high = np.quantile(systematic_sample(values, 1000).dt.year(), [0.01, 0.99])
        column = replace(column, first_year=int(low + high) // 2 - 49)
    if ambiguous:
        notes.append(
            f"Column {cells.name!r}: {quote(ambiguous)} could be written in another order, and is "
            f"read as '{column.parse_cell(ambiguous):%d %B %Y}'. For the other reading, set "
            f"--kind {kind_option(cells.name, 'date:' + orders[1])}."
        )
    return ParsedColumn(column, values, tuple(notes), unreadable)


def _likely_orders(
    days: list[str], table_order: Callable[[], str], table_mark: str | None
) -> tuple[list[str], str | None]:
    """Return the orders that parse the most dates, likeliest first, and an ambiguous date."""
    evidence = order_evidence(days)
    orders = list(evidence.formats)
    if evidence.ambiguous and not evidence.proven:
        if (shown := table_order()) in orders:
            return [shown], None
        # Firsts of months are likelier than the first twelve days of every January.
        month_first, day_first = (_n_distinct(days, order, "day") == 1 for order in ("mdy", "dmy"))
        if day_first or (not month_first and ("." in days[0] or table_mark == ",")):
            orders = ["dmy", "mdy"]
        return orders, evidence.ambiguous[0]
    if not evidence.proven:
        return [""], None
    # 24-01-25 can have its year at either end. Most columns have fewer years than days.
    if len(orders) > 1 and _n_distinct(days, "ymd", "year") < _n_distinct(days, orders[0], "year"):
        return orders, next(iter(parse_each_date(days, orders[0])))
    return orders, None


def _n_distinct(days: list[str], order: str, part: str) -> int:
    return len({getattr(timestamp, part) for timestamp in parse_each_date(days, order).values()})


def kind_option(name: str, kind: str) -> str:
    """Return the value of `--kind` for a column, as a shell needs it."""
    return f"{name}={kind}" if name.isidentifier() else f'"{name}={kind}"'


def _words_for_missing(unreadable: pl.Series) -> tuple[str, ...]:
    """Return the words, such as "refused", that several rows have in place of a value."""
    if unreadable.dtype != pl.String:
        return ()
    words = unreadable.filter(~unreadable.str.contains("[0-9]")).str.strip_chars()
    return tuple(words.filter(words.is_duplicated()).unique().sort().head(_MAX_WORDS))


def with_range_and_notes(parsed: ParsedColumn, cells: pl.Series, raw: RawTable) -> ParsedColumn:
    """Record the training range, and report the cells that could not be read."""
    column, notes, unreadable = parsed.column, parsed.notes, parsed.unreadable
    numbers = parsed.values.to_physical()
    if numbers.count():
        scale = 1e6 if column.kind == "date" else 1
        low, high = (float(end) / scale for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]
        column = replace(column, low=low, high=high)
    if len(unreadable):
        column = replace(column, missing=_words_for_missing(cells.gather(unreadable)))
        shown = [f"{quote(cells[row])} at {raw.where(row)}" for row in unreadable[:3].tolist()]
        notes += (
            f"Column {column.name!r} has {count_of(len(unreadable), 'cell')} with no "
            f"{column.kind}, read as missing: {list_some(shown)}.",
        )
    return ParsedColumn(column, parsed.values, notes)
