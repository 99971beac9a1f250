"""Cutting rows into the periods of a date, the ranges of a number, or the values of a category."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl

from classwise.columns.kinds import infer_columns
from classwise.io.raw import RawTable
from classwise.numerals import distinct_digits, format_number

MAX_PERIODS = 36
_N_RANGES, _MIN_MEAN_ROWS = 10, 30
# Each unit, the longest span of dates that it is used for, and how its periods are named.
_UNITS = {
    "1h": (timedelta(hours=MAX_PERIODS - 1), "%Y-%m-%d %H:00"),
    "1d": (timedelta(31), "%Y-%m-%d"),
    "1w": (timedelta(80), "week of %Y-%m-%d"),
    "1mo": (timedelta(1_096), "%Y-%m"),
    "1q": (timedelta(3_200), "%Y Q%q"),
    "1y": (timedelta.max, "%Y"),
}


@dataclass(frozen=True, eq=False)
class Periods:
    """Each period's name, and each row's period. The first `n_dated` are in the order of time."""

    names: list[str]
    codes: np.ndarray
    n_dated: int
    notes: tuple[str, ...]


def cut_periods(cells: pl.Series, n_rows: int) -> Periods:
    """Return the periods of a column's cells. Only its first `n_rows` count for their size."""
    notes: tuple[str, ...] = ()
    if cells.dtype not in (pl.Datetime, pl.Float64) and cells.count():
        (parsed,) = infer_columns(RawTable(cells.to_frame(), typed=False), [cells.name], {})
        if parsed.column.kind in ("date", "number", "category"):
            cells, notes = parsed.values, tuple(parsed.notes)
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    is_dated = cells.dtype == pl.Datetime and cells.count() > 0
    if is_dated:
        keys, names = _of_dates(cells, n_rows)
    elif cells.dtype.is_numeric() and cells.n_unique() > MAX_PERIODS:
        keys, names = _of_numbers(cells)
    else:
        keys, names = _of_values(cells)
    codes = keys.fill_null(len(names)).to_numpy().astype(np.intp)
    return Periods([*names, "(missing)"], codes, len(names) if is_dated else 0, notes)


def _of_dates(dates: pl.Series, n_rows: int) -> tuple[pl.Series, list[str]]:
    """Cut by the shortest unit that suits the span, and leaves enough rows in a period."""
    known = dates.drop_nulls().sort()
    # A few mistyped years must not decide the unit.
    span = known[-1 - len(known) // 200] - known[len(known) // 200]
    has_times = (known != known.dt.truncate("1d")).any()
    for unit in list(_UNITS)[0 if has_times else 1 :]:
        longest, form = _UNITS[unit]
        starts = dates.dt.truncate(unit)
        distinct = starts.drop_nulls().unique().sort()
        if span <= longest and len(distinct) <= max(n_rows / _MIN_MEAN_ROWS, 12):
            break
    n_merged = max(len(distinct) - 2 * MAX_PERIODS, 0)
    names = distinct.dt.to_string(form).to_list()[n_merged:]
    if n_merged:
        names[0] = f"up to {names[0]}"
    return (starts.rank("dense").cast(pl.Int64) - 1 - n_merged).clip(0), names


def _of_numbers(numbers: pl.Series) -> tuple[pl.Series, list[str]]:
    known = np.sort(numbers.drop_nulls().to_numpy())
    edges = np.unique(known[np.arange(1, _N_RANGES) * len(known) // _N_RANGES])
    digits = distinct_digits(edges)
    texts = [format_number(edge, digits) for edge in edges]
    between = (f"{low} to under {high}" for low, high in pairwise(texts))
    keys = pl.Series(edges.searchsorted(numbers.to_numpy(), side="right"))
    names = [f"under {texts[0]}", *between, f"{texts[-1]} or more"]
    return keys.scatter(numbers.is_null().arg_true(), None), names


def _of_values(cells: pl.Series) -> tuple[pl.Series, list[str]]:
    """Give the commonest values a period each, and pool the rest."""
    cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
    sizes = cells.drop_nulls().rename("value").value_counts()
    common = sizes.sort("count", "value", descending=[True, False])["value"][:MAX_PERIODS].sort()
    names = [value if isinstance(value, str) else f"{value:z.15g}" for value in common]
    if not names:
        return pl.Series([None] * len(cells), dtype=pl.Int64), names
    keys = cells.replace_strict(
        common, range(len(names)), default=len(names), return_dtype=pl.Int64
    )
    return keys.scatter(cells.is_null().arg_true(), None), [*names, "(all others)"]
