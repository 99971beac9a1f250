"""The cells of one row, or of a wide matrix, before any Polars column is made of them.

Making a column takes microseconds, which for thousands of columns is far more than a model takes.
So a caller can use most of the cells as they are, and read only the other columns as a table.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from classwise.io.in_memory import array_names, pandas_names, read_in_memory, series_row
from classwise.io.names import cached_clean_names
from classwise.io.raw import RawTable

_PYTHON_SCALARS = frozenset([float, int, str, bool, type(None)])
_SCALARS = _PYTHON_SCALARS | {np.float64, np.float32, np.int64, np.int32, np.str_, np.bool_}


class Cells(NamedTuple):
    """A table's names, and either its one row as a list or its numbers as a matrix.

    `select` gives the source's columns at some positions, in a form that `read_in_memory` takes.
    """

    names: Sequence[str]
    values: list[Any] | np.ndarray
    select: Callable[[list[int]], Any]

    def table(self, positions: list[int]) -> RawTable:
        """Return the columns at these positions as they are in `read_table` of the source."""
        if not positions:
            n_rows = 1 if isinstance(self.values, list) else len(self.values)
            return RawTable(pl.DataFrame(height=n_rows))
        return read_in_memory(self.select(positions), [self.names[j] for j in positions])


def cells_in_memory(source: Any, expected: tuple[str, ...], max_rows: int) -> Cells | None:
    """Return the cells of a source in memory that is one row, or up to `max_rows` of numbers.

    >>> cells_in_memory({" age ": [41], "city": ["Oslo"]}, (), 1)[:2]
    (('age', 'city'), [41, 'Oslo'])
    """
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
        if type(source) in (list, tuple) and _SCALARS.issuperset(map(type, source)):
            return _row(array_names(expected, len(source)), list(source))
        return _dict_row(source, False) if isinstance(source, Mapping) else None
    if isinstance(source, Mapping):
        return _dict_row(source, True)
    if type(source) is np.ndarray and source.ndim == 2:
        return _array_cells(source, array_names(expected, source.shape[1]), max_rows)
    if not hasattr(source, "iloc"):
        return None
    if source.ndim == 2:
        return _pandas_cells(source, max_rows)
    row = series_row(source, expected)
    return None if row is None else _dict_row(row, True)


def _row(names: Sequence[str], cells: list[Any]) -> Cells:
    return Cells(names, cells, lambda positions: [{names[j]: cells[j] for j in positions}])


def _dict_row(source: Mapping, may_hold_columns: bool) -> Cells | None:
    cells = list(source.values())
    types = set(map(type, cells))
    if may_hold_columns and types == {list} and set(map(len, cells)) == {1}:
        cells = [column[0] for column in cells]
    elif may_hold_columns and types.isdisjoint(_SCALARS):
        return None
    return _row(cached_clean_names(tuple(source)), cells)


def _array_cells(array: np.ndarray, names: Sequence[str], max_rows: int) -> Cells | None:
    if len(array) == 1 and array.dtype == object:
        return _row(names, array[0].tolist())
    if array.dtype.kind not in "iuf" or array.itemsize > 8 or not _is_wide(array, max_rows):
        return None
    values = array[0].tolist() if len(array) == 1 else array
    return Cells(names, values, lambda positions: {names[j]: array[:, j] for j in positions})


def _pandas_cells(frame: Any, max_rows: int) -> Cells | None:
    if not _is_wide(frame, max_rows):
        return None
    names = cached_clean_names(pandas_names(frame))

    def select(positions: list[int]) -> Any:
        if len(frame) == 1 and _PYTHON_SCALARS.issuperset(type(values[j]) for j in positions):
            return [{names[j]: values[j] for j in positions}]
        return frame.iloc[:, positions].set_axis([names[j] for j in positions], axis=1)

    if len(frame) == 1:
        values = frame.to_numpy(object)[0].tolist()
    elif all(isinstance(one, np.dtype) and one.kind in "iuf" for one in set(frame.dtypes)):
        values = frame.to_numpy(np.float64)
    else:
        return None
    return Cells(names, values, select)


def _is_wide(table: Any, max_rows: int) -> bool:
    return 0 < len(table) <= min(max_rows, table.shape[1])
