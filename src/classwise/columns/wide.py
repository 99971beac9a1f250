"""The columns of plain numbers in a wide table, converted many at a time.

Deciding one column's kind takes a dozen calls to Polars, which for a few thousand rows cost far
more than the cells do. Here a group of columns is stacked into one, and cast in one call. A column
is taken only if reading it alone would give the same, and any other is left to be read alone.
"""

from itertools import compress

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.format_inference import ParsedColumn
from classwise.columns.markers import MISSING_OR_PLACEHOLDER
from classwise.runtime.pool import for_chunks

_MIN_COLUMNS = 50
_GROUP_CELLS = 1 << 20
_MIN_GROUP = 16
_MAX_EXACT = 1e15
_MARKERS = {*MISSING_OR_PLACEHOLDER, *map(str.upper, MISSING_OR_PLACEHOLDER), "NaN", "None"}
_IS_MISSING = pl.first().is_in(sorted(_MARKERS)).fill_null(True)
_TEXT = pl.first().str
_IS_PADDED = _TEXT.starts_with("0") & ~_TEXT.starts_with("0.") & (_TEXT.len_bytes() > 1)


def parse_plain_numbers(
    frame: pl.DataFrame, names: list[str], mark: str | None
) -> dict[str, ParsedColumn]:
    """Return the columns of plain numbers, parsed, given the table's decimal `mark`."""
    size = _GROUP_CELLS // max(1, frame.height)
    if len(names) < _MIN_COLUMNS or size < _MIN_GROUP or mark == "," or frame.is_empty():
        return {}
    columns = dict(zip(frame.columns, frame.get_columns(), strict=True))
    dtypes: dict[str, type[pl.DataType]] = dict(zip(columns, map(type, frame.dtypes), strict=True))
    numeric = {dtype for dtype in set(dtypes.values()) if dtype.is_integer() or dtype.is_float()}
    typed = [name for name in names if dtypes[name] in numeric]
    # Beside typed numbers, digits that are kept as text may be a category.
    plain = typed or [name for name in names if dtypes[name] is pl.String]

    def parse_group(start: int, stop: int) -> list[ParsedColumn]:
        group = plain[start:stop]
        if typed:
            numbers = _stack([columns[name].cast(pl.Float64) for name in group])
            return _plain_columns(group, numbers.fill_nan(None), None)
        cells = _stack([columns[name] for name in group])
        # Where the table shows no mark, 1.234 is ambiguous, so only whole numbers are taken.
        numbers = cells.cast(pl.Float64 if mark else pl.Int64, strict=False).cast(pl.Float64)
        return _plain_columns(group, numbers.fill_nan(None), cells)

    groups = for_chunks(parse_group, len(plain), size)
    return {parsed.column.name: parsed for group in groups for parsed in group}


def _stack(columns: list[pl.Series]) -> pl.Series:
    return pl.concat(columns, rechunk=True)


def _plain_columns(
    names: list[str], numbers: pl.Series, cells: pl.Series | None
) -> list[ParsedColumn]:
    """Cut stacked numbers into columns. `cells` are the texts that they come from, if any."""
    matrix = numbers.to_numpy().reshape(len(names), -1)
    low, high = np.fmin.reduce(matrix, axis=1), np.fmax.reduce(matrix, axis=1)
    n_missing = np.count_nonzero(np.isnan(matrix), axis=1)
    is_plain = np.maximum(-low, high) < _MAX_EXACT
    if cells is not None:
        is_plain &= _count_matches(cells, _IS_PADDED, len(names)) == 0
        if numbers.null_count() > cells.null_count():
            is_plain &= n_missing == _count_matches(cells, _IS_MISSING, len(names))
    n_rows = matrix.shape[1]
    described = zip(names, low.tolist(), high.tolist(), (n_missing == 0).tolist(), strict=True)
    return [
        ParsedColumn(
            Column(name, "number", low=low, high=high, always_filled=is_filled),
            numbers.slice(index * n_rows, n_rows).alias(name),
        )
        for index, (name, low, high, is_filled) in compress(enumerate(described), is_plain)
    ]


def _count_matches(cells: pl.Series, test: pl.Expr, n_columns: int) -> np.ndarray:
    """Return how many cells of each stacked column pass a test."""
    passed = cells.to_frame().select(test.fill_null(False)).to_series().to_numpy()
    return np.count_nonzero(passed.reshape(n_columns, -1), axis=1)
