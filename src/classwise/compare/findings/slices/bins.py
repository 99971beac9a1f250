"""A column cut into bins at round values, and a run of those bins in words.

An edge is the roundest value between two quantiles, so that it is no single row's value.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.special_codes import name_code
from classwise.explain.formatting import format_value
from classwise.model.background import cells_of, value_of

MIN_ROWS = 30  # A smaller slice says little of the model, and much of the people in it.

_MAX_CATEGORIES = 200
_QUANTILE_ROWS = 10_000
_EDGE_DIGITS = 12  # An edge has few, but needs them all.


@dataclass(frozen=True, eq=False)
class Bins:
    """The ordered bins that `edges` start, then a bin for each case, for blanks and for the rest.

    The `cases` are categories or special codes. A text is binned by its length.
    """

    column: Column
    series: pl.Series
    edges: np.ndarray
    cases: np.ndarray

    @property
    def n_ordered(self) -> int:
        return len(self.edges) + 1

    @property
    def size(self) -> int:
        return self.n_ordered + len(self.cases) + 2

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """Return the bin of each of these rows."""
        cells = _cells(self.column, self.series.gather(rows))
        if self.column.kind == "category":
            lookup = np.full(len(self.column.levels), self.size - 1, np.uint8)
            lookup[self.cases.astype(int)] = self.n_ordered + np.arange(len(self.cases))
            codes = lookup[np.nan_to_num(cells).astype(int)]
        else:
            codes = np.zeros(len(cells), np.uint8)
            for edge in self.edges:  # With so few edges, several times quicker than a search.
                codes += (cells >= edge).view(np.uint8)
            for code, case in enumerate(self.cases, self.n_ordered):
                codes[cells == case] = code
        codes[np.isnan(cells)] = self.size - 2
        return codes

    def describe(self, start: int, stop: int, rows: np.ndarray) -> str:
        """Return the bins from `start` up to `stop` as a condition. `rows` are those in them."""
        name = self.column.name
        if start == self.size - 2:
            return f"{name} is missing"
        if start >= self.n_ordered:
            case = self.cases[start - self.n_ordered]
            is_code = self.column.kind == "number"
            return f"{name} is {name_code(case) if is_code else self._show(case)}"
        name = f"length of {name}" if self.column.kind == "text" else name
        cells = _cells(self.column, self.series.gather(rows))
        if cells.min() == cells.max():
            return f"{name} is {self._show(cells[0])}"
        low = self._show(self.edges[start - 1]) if start else None
        high = self._show(self.edges[stop - 1]) if stop < self.n_ordered else None
        if high is None:
            return f"{name} ≥ {low}" if low else f"{name} is known"
        return f"{low} ≤ {name} < {high}" if low else f"{name} < {high}"

    def _show(self, cell: float) -> str:
        if self.column.kind == "text":
            return f"{cell:,.0f} characters"
        return format_value(value_of(self.column, cell), self.column, _EDGE_DIGITS)


def fit_bins(column: Column, series: pl.Series, rows: np.ndarray, n_bins: int) -> Bins:
    """Cut a column into about `n_bins` bins of equal size, or into its common categories."""
    if column.kind == "category":
        codes = series.gather(rows).to_physical().drop_nulls().to_numpy()
        counts = np.bincount(codes, minlength=1)
        common = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
        return Bins(column, series, np.empty(0), common[counts[common] >= MIN_ROWS].astype(float))
    stride = math.ceil(len(rows) / _QUANTILE_ROWS)
    cells = _cells(column, series.gather(rows[::stride]))
    known = np.sort(cells[~np.isnan(cells) & ~np.isin(cells, column.special)])
    quantiles = np.empty(0)
    if len(known) >= MIN_ROWS:
        margin = MIN_ROWS // 3  # The extremes belong to single rows.
        quantiles = known[np.linspace(margin, len(known) - 1 - margin, n_bins).astype(int)]
    between = _roundest_date if column.kind == "date" else _roundest_number
    edges = [between(low, high) for low, high in pairwise(np.unique(quantiles).tolist())]
    return Bins(column, series, np.array(edges), np.array(column.special[:_MAX_CATEGORIES]))


def _cells(column: Column, series: pl.Series) -> np.ndarray:
    return cells_of(series.str.len_chars() if column.kind == "text" else series)


def _roundest_number(low: float, high: float) -> float:
    """Return the number with the fewest digits that is above `low` and at most `high`.

    >>> _roundest_number(48_211.0, 53_870.5), _roundest_number(0.31, 0.36), _roundest_number(-2, 3)
    (50000.0, 0.35, 0.0)
    """
    if low < 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, max(top - 15, -300), -1):
        for step in (5, 1):
            digits = math.floor(round(high / 10.0**power / step, 9)) * step
            if low < (number := float(f"{digits}e{power}")) <= high:
                return number
    return high


def _roundest_date(low: float, high: float) -> float:
    """Return the start of the longest calendar unit that begins above `low` and by `high`."""
    moment = np.datetime64(math.floor(high), "s")
    starts = (moment.astype(f"M8[{unit}]").astype("M8[s]").astype(float) for unit in "YMDhms")
    return next((float(start) for start in starts if start > low), high)
