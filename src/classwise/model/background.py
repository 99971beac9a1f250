"""The background data set for SHAP values and partial dependence: synthetic, typical rows.

The rows are a nested Latin hypercube sample (Qian, 2009) of each column's marginal distribution,
so no training row is stored. A number that only one row has is rounded.
A background text is empty, and a background image has the mean features.

A cell is a float: a number, a date in seconds since 1970, a category's code, or NaN if missing.
Special codes are among the rows as often as in training, but are never among the `choices`.
"""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.schema import Schema
from classwise.features.date_parts import DATE_PARTS
from classwise.features.table import Layout, Table
from classwise.model.collinearity import collinear_columns
from classwise.model.marginals import DAY, Marginals, floor_power_of_ten, summarise
from classwise.runtime.records import record, require, require_array, require_indices

N_ROWS = 64
VARIED_KINDS = ("number", "date", "category")

_SAMPLE_ROWS = 20_000
_GROUP_CELLS = 50_000
_MAX_EDGES = 11
_MAX_ANCHORS = 10
_MAX_SHUFFLES = 1_000  # Further columns use these again.
_TEXT_LENGTHS = 2.0 ** np.arange(4, 12)
_EPOCH = datetime(1970, 1, 1)


@record("background")
class Background:
    """What is typical of each schema column.

    Attributes
    ----------
    values : float64 (N_ROWS, n_columns)
        The synthetic rows. The first 2, 4, 8, … are each a stratified sample of every column.
    choices : tuple of float64 arrays
        Values that each column takes: ascending numbers, or codes with the commonest first.
    steps : float64 (n_columns,)
        The resolution of a column's numbers; 0 if continuous; NaN if it takes only `choices`.
    gaps : bool (n_columns,)
        Whether the column was ever missing.
    means : tuple of float32 arrays
        The mean row of each block of the table; empty for a text.
    counts : tuple of int64 arrays
        The rows in each of a column's bins, which new rows are compared with. See `count_bins`.
    collinear_with : tuple of str
        The column that each nearly repeats, or "". Empty if that is not known.
    """

    values: np.ndarray
    choices: tuple[np.ndarray, ...]
    steps: np.ndarray
    gaps: np.ndarray
    means: tuple[np.ndarray, ...]
    counts: tuple[np.ndarray, ...]
    collinear_with: tuple[str, ...] = ()

    def table(self, layout: Layout) -> Table:
        """Return the synthetic rows."""
        numbers = np.empty((N_ROWS, len(layout.number_columns)))
        codes = np.empty((N_ROWS, len(layout.code_columns)), np.int32)
        widths = [block.maker.width for block in layout.blocks]
        table = Table(layout, numbers, codes, tuple(map(_background_block, self.means, widths)))
        numbers[:] = self.values[:, layout.number_columns]
        for column in np.union1d(layout.number_columns[~layout.is_plain], layout.code_columns):
            set_cells(table, column, self.values[:, column])
        return table

    def has_rare(self, column: int) -> bool:
        """Tell whether a category had rows outside its commonest values."""
        return bool(self.counts[column][-2:-1].any())

    def median(self, column: int, special: tuple[float, ...] = ()) -> float:
        """Return the median of a column of numbers or dates, without its `special` codes."""
        cells = self.values[:, column]
        cells = np.sort(cells[~np.isnan(cells) & ~np.isin(cells, special)])
        known = cells if len(cells) else self.choices[column]
        return float(known[len(known) // 2])

    def unit(self, column: int) -> float:
        """Return a round step for a column of numbers or dates, of about its standard deviation."""
        choices, step = self.choices[column], self.steps[column]
        if np.isnan(step):
            return float(np.diff(choices).min()) if len(choices) > 1 else 1.0
        scale = DAY if step == DAY else 1.0
        return max(floor_power_of_ten(float(choices.std()) / scale) * scale, float(step))

    def check_against(self, schema: Schema, layout: Layout) -> None:
        """Raise `ValueError` unless the rows can pass through the model's encoders."""
        width = len(schema.columns)
        names = self.collinear_with
        require(isinstance(names, tuple) and all(isinstance(name, str) for name in names), "names")
        require_array(self.values, "values", np.float64, (N_ROWS, width))
        require_array(self.steps, "steps", np.float64, (width,))
        require_array(self.gaps, "gaps", np.bool_, (width,))
        for choices in self.choices:
            require_array(choices, "choices", np.float64, (None,))
        require(len(self.choices) == width, "choices for each column")
        for column, levels in zip(layout.code_columns, layout.categories, strict=True):
            cells = self.values[:, column]
            codes = np.append(cells[~np.isnan(cells)], self.choices[column])
            require_indices(codes, "codes", len(levels))
        for known, choices, counts in zip(schema.columns, self.choices, self.counts, strict=True):
            require_array(counts, "counts", np.int64, (_n_bins(known, choices),))
            require(counts.min() >= 0 and counts.any(), "rows in a column's bins")
        for mean, block in zip(self.means, layout.blocks, strict=True):
            size = 0 if block.maker.kind == "text" else block.maker.width
            require_array(mean, "means", np.float32, (size,))


def _background_block(mean: np.ndarray, width: int) -> Any:
    if len(mean):
        return np.tile(mean, (N_ROWS, 1))
    from scipy.sparse import csr_array

    return csr_array((N_ROWS, width), dtype=np.uint8)


def set_cells(table: Table, column: int, cells: np.ndarray, rows: slice = slice(None)) -> None:
    """Write cells into one schema column of a table that the caller made."""
    layout = table.layout
    positions = np.flatnonzero(layout.number_columns == column)
    for index in positions:
        part = layout.number_parts[index]
        moments = (cells * 1e6).astype("datetime64[us]") if part in DATE_PARTS else None
        table.numbers[rows, index] = cells if moments is None else DATE_PARTS[part](moments)
    layout.special.split(table.numbers[rows], among=positions)
    for index in np.flatnonzero(layout.code_columns == column):
        table.codes[rows, index] = np.nan_to_num(cells, nan=-1)


def cells_of(series: pl.Series) -> np.ndarray:
    """Return a typed column of numbers, dates or categories as cells."""
    dtype = type(series.dtype)
    cells = (series if dtype is pl.Float64 else series.to_physical().cast(pl.Float64)).to_numpy()
    return np.where(np.isfinite(cells), cells / (1e6 if dtype is pl.Datetime else 1), np.nan)


def category_cells(column: Column, with_rare: bool, with_missing: bool) -> np.ndarray:
    """Return the cell of each category, and perhaps those of rare values and of missing ones."""
    codes = np.arange(len(column.levels if with_rare else column.categories), dtype=float)
    return np.append(codes, np.nan) if with_missing else codes


def value_of(column: Column, cell: float) -> Any:
    """Return a cell as the user knows it."""
    if np.isnan(cell):
        return None
    if column.kind == "category":
        return column.levels[int(cell)]
    return _EPOCH + timedelta(seconds=float(cell)) if column.kind == "date" else float(cell)


def fit_background(schema: Schema, frame: pl.DataFrame, table: Table, seed: int) -> Background:
    """Summarise the training rows."""
    random = np.random.default_rng(seed)
    width = len(schema.columns)
    rows = random.choice(table.n_rows, min(table.n_rows, _SAMPLE_ROWS), replace=False)
    values, choices = np.full((N_ROWS, width), np.nan), [np.empty(0)] * width
    steps, gaps = np.full(width, np.nan), np.array([one.has_nulls() for one in frame], bool)
    sample = frame[rows]
    series = sample.get_columns()
    is_varied = np.array([column.kind in VARIED_KINDS for column in schema.columns], bool)
    shuffles = [_nested_ranks(random) for _ in range(min(is_varied.sum(), _MAX_SHUFFLES))]
    quantiles, shuffle_of = (np.array(shuffles) + 0.5) / N_ROWS, is_varied.cumsum() - 1
    for group in _alike_columns(schema, 1 + _GROUP_CELLS // len(rows)):
        cells = np.sort([cells_of(series[index]) for index in group])
        found = _marginals(cells, schema.columns[group[0]])
        values[:, group] = found.at(quantiles[shuffle_of[group] % _MAX_SHUFFLES]).T
        steps[group] = found.steps
        for index, own in zip(group, found.choices, strict=True):
            choices[index] = own
    _draw_dates_jointly(values, schema, sample, random)
    means = tuple(
        block.mean(axis=0, dtype=np.float64).astype(np.float32)
        if isinstance(block, np.ndarray)
        else np.empty(0, np.float32)
        for block in table.blocks
    )
    counts = tuple(map(count_bins, schema.columns, choices, series))
    return Background(
        values, tuple(choices), steps, gaps, means, counts, collinear_columns(table, rows)
    )


def _alike_columns(schema: Schema, size: int) -> Iterator[list[int]]:
    """Yield the plain numbers in groups of `size`, and each other column that varies alone."""
    plain = []
    for index, column in enumerate(schema.columns):
        if column.kind == "number" and not column.special:
            plain.append(index)
        elif column.kind in VARIED_KINDS:
            yield [index]
    yield from (plain[start : start + size] for start in range(0, len(plain), size))


def _marginals(cells: np.ndarray, column: Column) -> Marginals:
    """Summarise the sorted cells of a group from `_alike_columns`, given its first column."""
    if column.kind == "category":
        codes, counts = np.unique(cells[cells < len(column.categories)], return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]]
        return Marginals(cells, np.array([cells.size]), [commonest], np.array([np.nan]))
    if not column.special:
        return summarise(cells, column.kind, N_ROWS)
    is_code = np.isin(cells[0], column.special)
    found = summarise(cells[:, ~is_code], column.kind, N_ROWS)
    with_codes = np.hstack([cells[:, is_code], found.cells])
    return found._replace(cells=with_codes, lengths=found.lengths + is_code.sum())


def _draw_dates_jointly(
    values: np.ndarray, schema: Schema, frame: pl.DataFrame, random: np.random.Generator
) -> None:
    """Redraw a date that stays near an earlier column's as that plus a typical difference."""
    dates = {i: cells_of(frame[:, i]) for i, one in enumerate(schema.columns) if one.kind == "date"}
    for position, (index, cells) in enumerate(dates.items()):
        earlier = list(dates)[max(0, position - _MAX_ANCHORS) : position]
        gaps = {other: np.sort(cells - dates[other]) for other in earlier}
        gaps = {other: gap[~np.isnan(gap)] for other, gap in gaps.items() if not np.isnan(gap[0])}
        anchor = min(gaps, key=lambda other: gaps[other].std(), default=None)
        if anchor is not None and gaps[anchor].std() < np.nanstd(cells):
            typical = summarise(gaps[anchor][None], "date", N_ROWS)
            quantiles = (_nested_ranks(random) + 0.5) / N_ROWS
            drawn = values[:, anchor] + typical.at(quantiles[None])[0]
            np.copyto(values[:, index], drawn, where=~np.isnan(drawn + values[:, index]))


def bin_edges(column: Column, choices: np.ndarray) -> np.ndarray:
    """Return the codes that have a bin of their own, or the values at which each new bin starts."""
    if column.kind == "category":
        return choices[:_MAX_EDGES]
    if column.kind == "text":
        return _TEXT_LENGTHS
    stride = math.ceil(len(choices) / _MAX_EDGES)
    # Among many values, the greatest would start a bin of about one row.
    return choices[1:] if stride <= 1 else choices[stride:-1:stride]


def count_bins(column: Column, choices: np.ndarray, series: pl.Series) -> np.ndarray:
    """Count a typed column's rows in each bin."""
    bins = bin_rows(column, choices, series)
    return np.bincount(bins, minlength=_n_bins(column, choices)).astype(np.int64)


def bin_rows(column: Column, choices: np.ndarray, series: pl.Series) -> np.ndarray:
    """Return each row's bin in a typed column. The last are for special codes, then for blanks."""
    edges, last = bin_edges(column, choices), _n_bins(column, choices) - 1
    if column.kind == "image":
        return series.is_null().to_numpy().astype(np.intp)
    cells = cells_of(series.str.len_chars() if column.kind == "text" else series)
    if column.kind == "category":
        bin_of_code = np.full(len(column.levels) + 1, len(edges))
        bin_of_code[edges.astype(np.intp)], bin_of_code[-1] = np.arange(len(edges)), last
        return bin_of_code[np.nan_to_num(cells, nan=-1).astype(np.intp)]
    bins = np.where(np.isnan(cells), last, edges.searchsorted(cells, side="right"))
    for position, code in enumerate(column.special, len(edges) + 1):
        bins[cells == code] = position
    return bins


def _n_bins(column: Column, choices: np.ndarray) -> int:
    shares_last_bin = column.kind == "category" and not column.pools_rare  # Others and blanks.
    return len(bin_edges(column, choices)) + len(column.special) + (1 if shares_last_bin else 2)


def _nested_ranks(random: np.random.Generator) -> np.ndarray:
    """Shuffle `range(N_ROWS)` so that its first 2, 4, 8, … fall in as many equal parts."""
    ranks = np.zeros(1, np.int64)
    while len(ranks) < N_ROWS:
        half = random.integers(2, size=len(ranks))
        ranks = np.concatenate([2 * ranks + half, random.permutation(2 * ranks + 1 - half)])
    return ranks
