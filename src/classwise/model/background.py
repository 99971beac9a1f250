"""Made-up typical rows, which an explanation compares a row with.

Each column is drawn on its own, from its quantiles or its categories' shares, so no training row is
kept. A value that only one row has is rounded, or for a category left out. A typical text is empty,
and a typical image has the mean features.

A cell is a float: a number, a date in seconds since 1970, a category's code, or NaN if missing.
"""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.features.date_parts import DATE_PARTS
from classwise.features.table import Layout, Table
from classwise.runtime.records import record, require, require_array, require_indices

N_ROWS = 64
DAY = 86_400.0
VARIED_KINDS = ("number", "date", "category")

_SAMPLE_ROWS = 20_000
_FEW_VALUES, _MOST_CUTS = 24, 11
_TEXT_LENGTHS = 2.0 ** np.arange(4, 12)
_STEPS = (1000, 500, 100, 50, 10, 5, 1, 0.5, 0.1, 0.01, 0.001, 1e-4)
_EPOCH = datetime(1970, 1, 1)


@record("background")
class Background:
    """What is typical of each schema column.

    Attributes
    ----------
    values : float64 (N_ROWS, n_columns)
        The made-up rows. The first 2, 4, 8, … of them are each spread evenly over every column.
    choices : tuple of float64 arrays
        Values that each column takes: ascending numbers, or codes with the commonest first.
    steps : float64 (n_columns,)
        What all of a column's numbers are multiples of; 0 if nothing; NaN if it has only `choices`.
    gaps : bool (n_columns,)
        Whether the column was ever missing.
    means : tuple of float32 arrays
        The mean row of each block of the table; empty for a text.
    counts : tuple of int64 arrays
        The rows in each of a column's bins, which new rows are compared with. See `count_bins`.
    """

    values: np.ndarray
    choices: tuple[np.ndarray, ...]
    steps: np.ndarray
    gaps: np.ndarray
    means: tuple[np.ndarray, ...]
    counts: tuple[np.ndarray, ...]

    def table(self, layout: Layout) -> Table:
        """Return the made-up rows."""
        numbers = np.empty((N_ROWS, len(layout.number_columns)))
        codes = np.empty((N_ROWS, len(layout.code_columns)), np.int32)
        blocks = zip(self.means, layout.blocks, strict=True)
        table = Table(layout, numbers, codes, tuple(_block(m, b.maker.width) for m, b in blocks))
        for column, cells in enumerate(self.values.T):
            set_cells(table, column, cells)
        return table

    def middle(self, column: int) -> float:
        """Return the median of a column of numbers or dates."""
        cells = np.sort(self.values[~np.isnan(self.values[:, column]), column])
        known = cells if len(cells) else self.choices[column]
        return float(known[len(known) // 2])

    def unit(self, column: int) -> float:
        """Return a round change of a column of numbers or dates, of about its usual spread."""
        choices, step = self.choices[column], self.steps[column]
        if np.isnan(step):
            return float(np.diff(choices).min()) if len(choices) > 1 else 1.0
        scale = DAY if step == DAY else 1.0
        return max(_power_below(float(choices.std()) / scale) * scale, float(step))

    def check_against(self, schema: Schema, layout: Layout) -> None:
        """Raise `ValueError` unless the rows can pass through the model's encoders."""
        width = len(schema.columns)
        require_array(self.values, "values", np.float64, (N_ROWS, width))
        require_array(self.steps, "steps", np.float64, (width,))
        require_array(self.gaps, "gaps", np.bool_, (width,))
        for choices in self.choices:
            require_array(choices, "choices", np.float64, (None,))
        require(len(self.choices) == width, "choices for each column")
        for column, levels in zip(layout.code_columns, layout.categories, strict=True):
            cells = self.values[:, column]
            require_indices(
                np.append(cells[cells == cells], self.choices[column]), "codes", len(levels)
            )
        for known, choices, counts in zip(schema.columns, self.choices, self.counts, strict=True):
            require_array(counts, "counts", np.int64, (_n_bins(known, choices),))
            require(counts.min() >= 0 and counts.any(), "rows in a column's bins")
        for mean, block in zip(self.means, layout.blocks, strict=True):
            size = 0 if block.maker.kind == "text" else block.maker.width
            require_array(mean, "means", np.float32, (size,))


def _block(mean: np.ndarray, width: int) -> Any:
    if len(mean):
        return np.tile(mean, (N_ROWS, 1))
    from scipy.sparse import csr_array

    return csr_array((N_ROWS, width), dtype=np.uint8)


def set_cells(table: Table, column: int, cells: np.ndarray, rows: slice = slice(None)) -> None:
    """Write cells into one schema column of a table that the caller made."""
    layout = table.layout
    for at in np.flatnonzero(layout.number_columns == column):
        part = layout.number_parts[at]
        moments = (cells * 1e6).astype("datetime64[us]") if part else None
        table.numbers[rows, at] = cells if moments is None else DATE_PARTS[part](moments)
    for at in np.flatnonzero(layout.code_columns == column):
        table.codes[rows, at] = np.nan_to_num(cells, nan=-1)


def cells_of(series: pl.Series) -> np.ndarray:
    """Return a typed column of numbers, dates or categories as cells."""
    cells = series.to_physical().cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(cells), cells / (1e6 if series.dtype == pl.Datetime else 1), np.nan)


def value_of(column: Column, cell: float) -> Any:
    """Return a cell as the user knows it."""
    if np.isnan(cell):
        return None
    if column.kind == "category":
        return column.categories[int(cell)]
    return _EPOCH + timedelta(seconds=float(cell)) if column.kind == "date" else float(cell)


def round_to(cells: np.ndarray, step: float) -> np.ndarray:
    """Return the nearest multiples of a step, as they would be typed.

    >>> round_to(np.array([0.29, 0.74]), 0.1).tolist()
    [0.3, 0.7]
    """
    return (
        np.round(cells / step) * step if step >= 1 else np.round(cells / step) / round(1 / step, 0)
    )


def fit_background(schema: Schema, frame: pl.DataFrame, table: Table, seed: int) -> Background:
    """Summarise the training rows, one column at a time."""
    random, width = np.random.default_rng(seed), len(schema.columns)
    rows = random.choice(table.n_rows, min(table.n_rows, _SAMPLE_ROWS), replace=False)
    values, choices = np.full((N_ROWS, width), np.nan), [np.empty(0)] * width
    steps, gaps = np.full(width, np.nan), np.zeros(width, bool)
    for at, (column, series) in enumerate(zip(schema.columns, frame, strict=True)):
        gaps[at] = series.has_nulls()
        if column.kind in VARIED_KINDS:
            cells = np.sort(cells_of(series.gather(rows)))
            cells, choices[at], steps[at] = _summarise(cells, column.kind)
            values[:, at] = cells[((_nested_ranks(random) + 0.5) / N_ROWS * len(cells)).astype(int)]
    means = tuple(
        block.mean(axis=0, dtype=np.float64).astype(np.float32)
        if isinstance(block, np.ndarray)
        else np.empty(0, np.float32)
        for block in table.blocks
    )
    counts = tuple(map(count_bins, schema.columns, choices, frame[rows]))
    return Background(values, tuple(choices), steps, gaps, means, counts)


def cuts_of(column: Column, choices: np.ndarray) -> np.ndarray:
    """Return the codes that have a bin of their own, or the values at which each new bin starts."""
    if column.kind == "category":
        return choices[:_MOST_CUTS]
    if column.kind == "text":
        return _TEXT_LENGTHS
    step = -(-len(choices) // _MOST_CUTS) or 1
    # Among many, the greatest value would start a bin of about one row.
    return choices[step : None if step == 1 else -1 : step]


def count_bins(column: Column, choices: np.ndarray, series: pl.Series) -> np.ndarray:
    """Count a typed column's rows in each bin. The last is for missing cells and other codes."""
    cuts, size = cuts_of(column, choices), _n_bins(column, choices)
    if column.kind == "image":
        return np.array([series.count(), series.null_count()], np.int64)
    cells = cells_of(series.str.len_chars() if column.kind == "text" else series)
    if column.kind == "category":
        own = (cells[:, None] == cuts).sum(axis=0)
        return np.append(own, len(cells) - own.sum()).astype(np.int64)
    bins = np.where(np.isnan(cells), size - 1, cuts.searchsorted(cells, side="right"))
    return np.bincount(bins, minlength=size).astype(np.int64)


def _n_bins(column: Column, choices: np.ndarray) -> int:
    return len(cuts_of(column, choices)) + (1 if column.kind == "category" else 2)


def _summarise(cells: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray, float]:
    """Return ascending cells with those of single rows hidden, the choices, and the step."""
    known, missing = cells[~np.isnan(cells)], cells[np.isnan(cells)]
    distinct, counts = np.unique(known, return_counts=True)
    alone, shared = np.repeat(counts == 1, counts), counts > 1
    if kind == "category":
        commonest = np.argsort(-counts, kind="stable")[: shared.sum()]
        return np.append(np.where(alone, np.nan, known), missing), distinct[commonest], np.nan
    if len(distinct) <= _FEW_VALUES and alone.sum() <= 0.02 * len(known):
        return np.append(known[~alone], missing), distinct[shared], np.nan
    step = _step(distinct, (DAY, 60, 1) if kind == "date" else _STEPS)
    low, high = known[len(known) // 10], known[-1 - len(known) // 10]
    coarse = _power_below(((high - low) or np.ptp(known) or abs(low)) / 10)
    if kind == "date":
        coarse = next((unit for unit in (DAY, 3600) if unit <= coarse), 60)
    known = np.where(alone, round_to(known, max(coarse, step)), known)
    choices = np.unique(known[np.linspace(0, len(known) - 1, N_ROWS + 1).astype(int)])
    return np.append(known, missing), choices, step


def _step(distinct: np.ndarray, steps: tuple[float, ...]) -> float:
    some = distinct[:: max(1, len(distinct) // 200)]
    ratios = some / np.array(steps)[:, None]
    fits = (np.abs(ratios - np.round(ratios)) < 1e-6).all(axis=1) & (
        np.abs(ratios).max(axis=1) > 0.5
    )
    return float(steps[fits.argmax()]) if fits.any() else 0.0


def _power_below(size: float) -> float:
    return float(10 ** np.floor(np.log10(size))) if 1e-300 < size < np.inf else 1.0


def _nested_ranks(random: np.random.Generator) -> np.ndarray:
    """Shuffle `range(N_ROWS)` so that its first 2, 4, 8, … fall in as many equal parts."""
    ranks = np.zeros(1, np.int64)
    while len(ranks) < N_ROWS:
        half = random.integers(2, size=len(ranks))
        ranks = np.concatenate([2 * ranks + half, random.permutation(2 * ranks + 1 - half)])
    return ranks
