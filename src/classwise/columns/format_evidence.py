"""What the cells of a column prove about its format: the decimal mark, or the order of a date.

Most cells can be read in one way only. Those settle the few, such as `1,234` and `01/02/2024`,
that can be read in two.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from classwise.columns.dates import FIRST_YEAR, ORDERS, parse_date
from classwise.columns.normalization import FEW_ROWS
from classwise.columns.numbers import possible_marks

_ENOUGH_VOTES = 10
_CELLS_A_SLIP = 50
_THREE_DIGITS = re.compile(r"[.,][0-9]{3}(?![0-9])")
_NOT_THOUSANDS = r"[.,]([0-9]{1,2}|[0-9]{4,})([^0-9]|$)|[.,].*[.,]|\b0[.,]|\d{4}"
_NO_YEAR_FIRST = r"^\D*\d{1,2}\D"


@dataclass(frozen=True)
class Evidence:
    """The formats that read the most cells, and some cells that have two readings."""

    formats: tuple[str, ...]
    doubtful: tuple[str, ...] = ()

    @property
    def proven(self) -> str | None:
        """The format, if the cells leave no doubt. Year first is taken only where it alone fits."""
        is_clear = self.formats[1:] in ((), ("ymd",))
        return self.formats[0] if is_clear else None


def mark_evidence(cells: Iterable[str], unit: str = "") -> Evidence:
    """Return what some cells show of their decimal mark.

    >>> mark_evidence(["1,234", "2,5"]), mark_evidence(["7", "8"]).proven
    (Evidence(formats=(',',), doubtful=('1,234',)), None)
    """
    votes: Counter[str] = Counter()
    uneven: Counter[str] = Counter()
    doubtful = []
    for cell in cells:
        marks = possible_marks(cell, unit)
        if len(marks) > 1:
            doubtful.append(cell)
        elif marks:
            votes[marks] += 1
            uneven[marks] += not _THREE_DIGITS.search(cell)
            if votes == {marks: _ENOUGH_VOTES}:
                break
    # Of numbers with three decimals, a tenth would end in a zero that may be dropped. So one `2,5`
    # among a hundred such as `3,379` is a slip, and does not make them a thousand times smaller.
    for mark, count in uneven.items():
        if count * _CELLS_A_SLIP <= sum(mark in cell for cell in doubtful):
            votes -= Counter({mark: count})
    formats = (max(sorted(votes), key=votes.__getitem__),) if votes else (".", ",")
    return Evidence(formats, tuple(doubtful))


def cells_with_marks(cells: pl.Series) -> list[str]:
    """Return some cells whose mark may stand for thousands, and then some whose mark cannot."""
    if len(cells) <= FEW_ROWS:
        return [cell for cell in cells.to_list() if cell and ("." in cell or "," in cell)]
    marked = cells.filter(cells.str.contains("[.,]"))
    if marked.is_empty():
        return []
    telling = marked.str.contains(_NOT_THOUSANDS)
    return [cell for some in (~telling, telling) for cell in marked.filter(some).head(200)]


def telling_days(cells: pl.Series) -> list[str]:
    """Return a few dates that show every day, month and year of those that start with no year."""
    if len(cells) <= FEW_ROWS:
        return [cell for cell in cells.to_list() if cell and re.match(_NO_YEAR_FIRST, cell)]
    dates = cells.filter(cells.str.contains(_NO_YEAR_FIRST))
    days = dates.str.replace(r"[ T,:]+\d+:\d\d.*", "").unique().sort()
    parts = days.str.extract_groups(r"(\d+)\D*(\d*)\D*(\d*)").struct.unnest()
    is_new = parts.select(pl.any_horizontal(pl.all().is_first_distinct())).to_series()
    return days.filter(is_new).to_list()


def read_days(days: Iterable[str], order: str, first_year: int = FIRST_YEAR) -> dict[str, datetime]:
    """Return the moment of each day that can be read in this order."""
    moments = {day: parse_date(day, order, first_year) for day in days}
    return {day: moment for day, moment in moments.items() if isinstance(moment, datetime)}


def order_evidence(days: list[str]) -> Evidence:
    """Return what some dates show of their order.

    >>> order_evidence(["01/02/2024", "25/02/2024"])
    Evidence(formats=('dmy',), doubtful=('01/02/2024',))
    """
    read = {order: read_days(days, order) for order in ORDERS}
    most = max(map(len, read.values()))
    doubtful = [
        day for day, moment in read["mdy"].items() if read["dmy"].get(day, moment) != moment
    ]
    return Evidence(tuple(order for order in ORDERS if len(read[order]) == most), tuple(doubtful))
