"""What a column's cells prove about its format: the decimal mark, or the order of a date.

Most cells can be parsed in one way only. Those decide the ambiguous few, such as `1,234` and
`01/02/2024`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from classwise.columns.dates import FIRST_YEAR, ORDERS, parse_date
from classwise.columns.numbers import possible_marks
from classwise.columns.subsample import FEW_ROWS

_ENOUGH_VOTES = 10
_CELLS_PER_TYPO = 50
_FIRST_ROWS, _CELLS_OF_A_KIND = 10_000, 200
_THREE_DIGITS = re.compile(r"[.,][0-9]{3}(?![0-9])")
_NOT_THOUSANDS = r"[.,]([0-9]{1,2}|[0-9]{4,})([^0-9]|$)|[.,].*[.,]|\b0[.,]|\d{4}"
_NO_YEAR_FIRST = r"^\D*\d{1,2}\D"


@dataclass(frozen=True)
class FormatEvidence:
    """The formats that parse the most cells, and some cells that are ambiguous."""

    formats: tuple[str, ...]
    ambiguous: tuple[str, ...] = ()

    @property
    def proven(self) -> str | None:
        """The format, if the cells leave no doubt. Year first is taken only where it alone fits."""
        is_clear = self.formats[1:] in ((), ("ymd",))
        return self.formats[0] if is_clear else None


def mark_evidence(cells: Iterable[str], unit: str = "") -> FormatEvidence:
    """Return what some cells show of their decimal mark.

    >>> mark_evidence(["1,234", "2,5"]), mark_evidence(["7", "8"]).proven
    (FormatEvidence(formats=(',',), ambiguous=('1,234',)), None)
    """
    votes: Counter[str] = Counter()
    not_three_digits: Counter[str] = Counter()
    ambiguous = []
    for cell in cells:
        marks = possible_marks(cell, unit)
        if len(marks) > 1:
            ambiguous.append(cell)
        elif marks:
            votes[marks] += 1
            if not _THREE_DIGITS.search(cell):
                not_three_digits[marks] += 1
            if votes == {marks: _ENOUGH_VOTES}:
                break
    # Of numbers with three decimals, a tenth would end in a zero that may be dropped. So one `2,5`
    # among a hundred such as `3,379` is a typo, and does not make them a thousand times smaller.
    for mark, count in not_three_digits.items():
        if count * _CELLS_PER_TYPO <= sum(mark in cell for cell in ambiguous):
            votes -= Counter({mark: count})
    formats = (max(sorted(votes), key=votes.__getitem__),) if votes else (".", ",")
    return FormatEvidence(formats, tuple(ambiguous))


def cells_with_marks(cells: pl.Series) -> list[str]:
    """Return some cells whose mark may stand for thousands, and then some whose mark cannot."""
    if len(cells) <= FEW_ROWS:
        return [cell for cell in cells.to_list() if cell and ("." in cell or "," in cell)]
    doubtful: list[str] = []
    decimal: list[str] = []
    # The first rows mostly have enough of both.
    for part in cells.head(_FIRST_ROWS), cells.slice(_FIRST_ROWS):
        if len(part) and min(len(doubtful), len(decimal)) < _CELLS_OF_A_KIND:
            marked = part.filter(part.str.contains("[.,]"))
            is_decimal = marked.str.contains(_NOT_THOUSANDS)
            doubtful += marked.filter(~is_decimal).head(_CELLS_OF_A_KIND - len(doubtful)).to_list()
            decimal += marked.filter(is_decimal).head(_CELLS_OF_A_KIND - len(decimal)).to_list()
    return doubtful + decimal


def representative_dates(cells: pl.Series) -> list[str]:
    """Return a few dates that cover every day, month and year of those with no year first."""
    if len(cells) <= FEW_ROWS:
        return [cell for cell in cells.to_list() if cell and re.match(_NO_YEAR_FIRST, cell)]
    distinct = cells.unique()
    dates = distinct.filter(distinct.str.contains(_NO_YEAR_FIRST))
    days = dates.str.replace(r"[ T,:]+\d+:\d\d.*", "").unique().sort()
    parts = days.str.extract_groups(r"(\d+)\D*(\d*)\D*(\d*)").struct.unnest()
    is_new = parts.select(pl.any_horizontal(pl.all().is_first_distinct())).to_series()
    return days.filter(is_new).to_list()


def parse_each_date(
    days: Iterable[str], order: str, first_year: int = FIRST_YEAR
) -> dict[str, datetime]:
    """Return the timestamp of each date that can be parsed in this order."""
    parsed = {day: parse_date(day, order, first_year) for day in days}
    return {day: timestamp for day, timestamp in parsed.items() if isinstance(timestamp, datetime)}


def order_evidence(days: list[str]) -> FormatEvidence:
    """Return what some dates show of their order.

    >>> order_evidence(["01/02/2024", "25/02/2024"])
    FormatEvidence(formats=('dmy',), ambiguous=('01/02/2024',))
    """
    parsed = {order: parse_each_date(days, order) for order in ORDERS}
    best_count = max(map(len, parsed.values()))
    month_first, day_first = parsed["mdy"], parsed["dmy"]
    ambiguous = [day for day, value in month_first.items() if day_first.get(day, value) != value]
    best = tuple(order for order in ORDERS if len(parsed[order]) == best_count)
    return FormatEvidence(best, tuple(ambiguous))
