"""The columns of plain numbers in a wide table, converted many at a time.

Deciding one column's kind takes a dozen calls to Polars, which for a few thousand rows cost far
more than the cells do. Here a group of columns is cast in one call. A column is taken only if
reading it alone would give the same, and any other is left to be read alone. This reads
a file of 7,000 columns over four times as fast.
"""

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.format_inference import ParsedColumn
from classwise.columns.markers import MISSING_OR_PLACEHOLDER
from classwise.runtime.pool import for_chunks

_MIN_COLUMNS = 50
_GROUP_CELLS = 1 << 20
_MIN_GROUP = 16
_SAMPLE_ROWS = 8
_MAX_EXACT = 1e15
_MARKERS = {*MISSING_OR_PLACEHOLDER, *map(str.upper, MISSING_OR_PLACEHOLDER), "NaN", "None"}
_IS_MISSING = pl.all().is_in(sorted(_MARKERS)).fill_null(True)
_TEXT = pl.all().str
_IS_PADDED = _TEXT.starts_with("0") & ~_TEXT.starts_with("0.") & (_TEXT.len_bytes() > 1)


def parse_plain_numbers(
    frame: pl.DataFrame, names: list[str], mark: str | None
) -> dict[str, ParsedColumn]:
    """Return the columns of plain numbers, parsed, given the table's decimal `mark`."""
    size = _GROUP_CELLS // max(1, frame.height)
    if len(names) < _MIN_COLUMNS or size < _MIN_GROUP or mark == ",":
        return {}
    dtypes = dict(zip(frame.columns, frame.dtypes, strict=True))
    texts = [name for name in names if dtypes[name] == pl.String]
    typed = [name for name in names if dtypes[name].is_integer() or dtypes[name].is_float()]
    # Where the table shows no mark, 1.234 is ambiguous, so only whole numbers are taken.
    dtype = pl.Float64 if mark else pl.Int64
    # Beside typed numbers, digits that are kept as text may be a category.
    plain = typed or _starting_with_numbers(frame[texts], dtype)

    def parse_group(start: int, stop: int) -> list[ParsedColumn]:
        cells = frame[plain[start:stop]].rechunk()
        numbers = cells.cast(pl.Float64 if typed else dtype, strict=False).cast(pl.Float64)
        return _plain_columns(cells, numbers)

    groups = for_chunks(parse_group, len(plain), size)
    return {parsed.column.name: parsed for group in groups for parsed in group}


def _starting_with_numbers(cells: pl.DataFrame, dtype: type[pl.DataType]) -> list[str]:
    numbers = cells.head(_SAMPLE_ROWS).cast(dtype, strict=False)
    return [column.name for column in numbers if column.count()]


def _plain_columns(cells: pl.DataFrame, numbers: pl.DataFrame) -> list[ParsedColumn]:
    matrix = numbers.to_numpy()
    low, high = np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    n_missing = np.count_nonzero(np.isnan(matrix), axis=0)
    is_plain = np.maximum(-low, high) < _MAX_EXACT
    if cells.dtypes[0] == pl.String:
        # Zeros in front mark a code, but only among whole numbers, or where none has one digit.
        has_short = np.array(["." in (cell or "")[:2] for cell in cells.row(0)]) | (low < 0)
        may_be_code = (matrix == np.rint(matrix)).any(axis=0) | ~has_short
        if len(codes := np.flatnonzero(may_be_code)):
            is_plain[codes] &= _count_matches(cells[:, codes], _IS_PADDED) == 0
        if n_missing.any():
            is_plain &= n_missing == _count_matches(cells, _IS_MISSING)
    return [
        ParsedColumn(
            Column(
                values.name,
                "number",
                low=float(low[index]),
                high=float(high[index]),
                always_filled=not n_missing[index],
            ),
            values.fill_nan(None) if n_missing[index] > values.null_count() else values,
        )
        for index, values in enumerate(numbers)
        if is_plain[index]
    ]


def _count_matches(cells: pl.DataFrame, test: pl.Expr) -> np.ndarray:
    """Return how many cells of each column pass a test, which is compiled only once."""
    stacked = pl.concat(cells.get_columns(), rechunk=False).to_frame()
    passed = stacked.select(test.fill_null(False)).to_series().to_numpy()
    return np.count_nonzero(passed.reshape(cells.width, cells.height), axis=1)
