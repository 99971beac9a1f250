"""A wide model's plain numbers in new rows, or a single row's plain cells, converted in one call.

Parsing a column takes tens of microseconds, however few its rows. A column is taken here only if
parsing it alone would give the same numbers and no warning. Any other is left to be parsed alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.io.cells import Cells
from classwise.io.raw import RawTable

_MIN_COLUMNS = 50
_NUMPY_NUMBERS = [np.dtype(code).type for code in "dfbhilqBHI"]
_FLOAT_SIZED = frozenset([float, type(None), *_NUMPY_NUMBERS])
_LARGEST = 2**63
_NUMERIC = frozenset(
    [pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8]
)


@dataclass(frozen=True, eq=False)
class BulkNumbers:
    """The `values`, NaN if missing, of the schema columns in the mask `taken`.

    A category's value is its code.
    """

    taken: np.ndarray
    values: np.ndarray

    def filter(self, keep: np.ndarray) -> "BulkNumbers":
        """Return the rows where the mask is true."""
        return replace(self, values=self.values[keep])


class BulkParser:
    """Finds the columns of a schema that need no parsing in a table."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._names = [column.name for column in columns]
        self._is_plain = np.array([_is_plain(column) for column in columns], bool)
        self._may_be_blank = np.array([not column.always_filled for column in columns], bool)
        ranges = [one.usual_range if _is_plain(one) else (0, -1) for one in columns]
        self._low, self._high = np.reshape(ranges, (-1, 2)).T.copy()
        self._categories = {
            index: _code_reader(column)
            for index, column in enumerate(columns)
            if column.kind == "category" and not column.missing
        }
        self._found: tuple[Sequence[str], np.ndarray | None] = (), None

    def parse(self, raw: RawTable) -> BulkNumbers | None:
        """Return the columns that can be taken, or None if the rows are not wide enough to gain."""
        frame = raw.frame
        if raw.value_labels or not (frame.height == 1 or self._is_wide(frame.height)):
            return None
        if (positions := self._positions(frame.columns)) is None:
            return None
        if frame.height == 1:
            return self._parse_row(frame.row(0), positions)
        types = list(map(type, frame.dtypes))
        if not _NUMERIC.issuperset(types):
            is_numeric = np.fromiter(map(_NUMERIC.__contains__, types), bool, len(types))
            frame = frame[:, np.flatnonzero(is_numeric).tolist()]
            positions = np.where(is_numeric, is_numeric.cumsum() - 1, -1)[positions]
        if not (self._is_plain & (positions >= 0)).any():
            return None
        if pl.Float64 not in types:  # Their common type might not hold every whole number.
            frame = frame.cast(pl.Float64)
        values = frame.to_numpy()[:, positions]
        taken = self._are_usual(values) & (positions >= 0)
        return BulkNumbers(taken, values[:, taken])

    def parse_cells(self, cells: Cells) -> tuple[RawTable, BulkNumbers] | None:
        """Like `parse`, but also return a table of the schema's columns that were not taken."""
        if (positions := self._positions(cells.names)) is None:
            return None
        if isinstance(cells.values, list):
            bulk = self._parse_row(cells.values, positions)
        elif self._is_wide(len(cells.values)):
            values = cells.values[:, positions].astype(np.float64, copy=False)
            taken = self._are_usual(values)
            bulk = BulkNumbers(taken, values[:, taken])
        else:
            return None
        return cells.table(positions[~bulk.taken].tolist()), bulk

    def _is_wide(self, n_rows: int) -> bool:
        return bool(self._is_plain.sum() >= max(_MIN_COLUMNS, n_rows))

    def _are_usual(self, values: np.ndarray) -> np.ndarray:
        """Mark the plain columns that have no cell to warn of."""
        is_usual = (values >= self._low) & (values <= self._high)
        return self._is_plain & (is_usual | (np.isnan(values) & self._may_be_blank)).all(axis=0)

    def _parse_row(self, cells: Sequence[Any], positions: np.ndarray) -> BulkNumbers:
        is_floats = set(map(type, cells)) == {float}
        values = np.array(cells if is_floats else _numbers(cells), np.float64)[positions][None]
        taken = self._are_usual(values)
        for index, code_of in self._categories.items():
            if (code := code_of(cells[positions[index]])) is not None:
                values[0, index], taken[index] = code, True
        return BulkNumbers(taken, values[:, taken])

    def _positions(self, names: Sequence[str]) -> np.ndarray | None:
        """Return where each column is in a header. The next header is likely the same.

        It is None if a name needs matching, or a list splitting.
        """
        if (found := self._found)[0] != names:
            position = {name: index for index, name in enumerate(names)}
            positions = np.array([position.get(name, -1) for name in self._names], np.intp)
            self._found = found = names, positions if min(positions, default=-1) >= 0 else None
        return found[1]


def _numbers(cells: Sequence[Any]) -> list[Any]:
    """Return the cells that are numbers or None, and infinity, which no range has, for others."""
    return [
        cell
        if type(cell) in _FLOAT_SIZED or (type(cell) is int and -_LARGEST < cell < _LARGEST)
        else math.inf
        for cell in cells
    ]


def _code_reader(column: Column) -> Callable[[Any], float | None]:
    """Return the function from a cell to its code, or to None if it must be parsed alone."""
    blank = None if column.always_filled else math.nan
    codes = {None: blank} | {name: code for code, name in enumerate(column.categories)}

    def code_of(cell: Any) -> float | None:
        if type(cell) in (str, int, float, bool):
            return codes.get(column.parse_cell(cell))
        return blank if cell is None else None

    return code_of


def _is_plain(column: Column) -> bool:
    is_bare = not (column.missing or column.symbols or column.unit)
    return column.kind == "number" and column.low is not None and is_bare
