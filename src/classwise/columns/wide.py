"""The columns of plain numbers in a wide table, converted many at a time.

Deciding one column's kind takes a dozen calls to Polars, which for a few thousand rows cost far
more than the cells do. Here a group of columns is cast in one call. A column is taken only if
reading it alone would give the same, and any other is left to be read alone.
"""

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.format_inference import ParsedColumn
from classwise.columns.normalization import MISSING_OR_PLACEHOLDER
from classwise.runtime.pool import for_chunks

_MIN_COLUMNS = 50
_GROUP_CELLS = 1 << 20
_MIN_GROUP = 16
_PROBED_ROWS = 8
_LONGEST_EXACT = 1e15
_GAPS = sorted(
    {spelling for gap in MISSING_OR_PLACEHOLDER for spelling in (gap, gap.upper())}
    | {"NaN", "None"}
)
_TEXT = pl.all().str
_IS_PADDED = _TEXT.starts_with("0") & ~_TEXT.starts_with("0.") & (_TEXT.len_bytes() > 1)


def read_plain(frame: pl.DataFrame, names: list[str], mark: str | None) -> dict[str, ParsedColumn]:
    """Return the readings of some columns of plain numbers, given the table's decimal `mark`."""
    size = _GROUP_CELLS // max(1, frame.height)
    if len(names) < _MIN_COLUMNS or size < _MIN_GROUP or mark == ",":
        return {}
    dtypes = dict(zip(frame.columns, frame.dtypes, strict=True))
    texts = [name for name in names if dtypes[name] == pl.String]
    typed = [name for name in names if dtypes[name].is_integer() or dtypes[name].is_float()]
    # Where the table shows no mark, 1.234 is doubtful, so only whole numbers are taken.
    dtype = pl.Float64 if mark else pl.Int64
    # Beside typed numbers, digits that are kept as text may be a category.
    plain = typed or _numbers_at_the_top(frame[texts], dtype)

    def read(start: int, stop: int) -> list[ParsedColumn]:
        cells = frame[plain[start:stop]].rechunk()
        numbers = cells.cast(pl.Float64 if typed else dtype, strict=False).cast(pl.Float64)
        return _readings(cells, numbers)

    return {one.column.name: one for group in for_chunks(read, len(plain), size) for one in group}


def _numbers_at_the_top(cells: pl.DataFrame, dtype: type[pl.DataType]) -> list[str]:
    numbers = cells.head(_PROBED_ROWS).cast(dtype, strict=False)
    return [column.name for column in numbers if column.count()]


def _readings(cells: pl.DataFrame, numbers: pl.DataFrame) -> list[ParsedColumn]:
    matrix = numbers.to_numpy()
    low, high = np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    n_absent = np.count_nonzero(np.isnan(matrix), axis=0)
    is_plain = np.maximum(-low, high) < _LONGEST_EXACT
    if cells.dtypes[0] == pl.String:
        # Zeros in front mark a code, but only in a column that has whole numbers.
        if len(whole := np.flatnonzero((matrix == np.rint(matrix)).any(axis=0))):
            is_plain[whole] &= _count(cells[:, whole], _IS_PADDED) == 0
        if n_absent.any():
            is_plain &= n_absent == _count(cells, pl.all().is_in(_GAPS).fill_null(True))
    return [
        ParsedColumn(
            Column(values.name, "number", low=float(low[at]), high=float(high[at])),
            values.fill_nan(None) if n_absent[at] > values.null_count() else values,
        )
        for at, values in enumerate(numbers)
        if is_plain[at]
    ]


def _count(cells: pl.DataFrame, test: pl.Expr) -> np.ndarray:
    """Return how many cells of each column pass a test, which is compiled only once."""
    stacked = pl.concat(cells.get_columns(), rechunk=False).to_frame()
    passed = stacked.select(test.fill_null(False)).to_series().to_numpy()
    return np.count_nonzero(passed.reshape(cells.width, cells.height), axis=1)
