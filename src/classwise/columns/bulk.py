"""A wide model's plain numbers in new rows, or a single row's plain cells, converted in one call.

Parsing a column takes tens of microseconds, however few its rows. A column is taken here only if
parsing it alone would give the same numbers and no warning. Any other is left to be parsed alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.io.raw import RawTable

_MIN_COLUMNS = 50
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
        self._columns = columns
        self._names = [column.name for column in columns]
        self._is_plain = np.array([_is_plain(column) for column in columns], bool)
        self._always_filled = np.array([column.always_filled for column in columns], bool)
        ranges = [one.usual_range if _is_plain(one) else (0, 0) for one in columns]
        self._low, self._high = np.reshape(ranges, (-1, 2)).T.copy()
        self._found: tuple[list[str], np.ndarray] = [], np.full(len(columns), -1)

    def parse(self, raw: RawTable) -> BulkNumbers | None:
        """Return the columns that can be taken, or None if the rows are not wide enough to gain."""
        frame = raw.frame
        if frame.height == 1 and not raw.value_labels:
            return self._parse_row(frame)
        if self._is_plain.sum() < max(_MIN_COLUMNS, frame.height) or raw.value_labels:
            return None
        if (positions := self._positions(frame.columns)).min() < 0:
            return None  # A name needs matching, or a list splitting.
        types = list(map(type, frame.dtypes))
        if not _NUMERIC.issuperset(types):
            is_numeric = np.fromiter(map(_NUMERIC.__contains__, types), bool, len(types))
            frame = frame[:, np.flatnonzero(is_numeric).tolist()]
            positions = np.where(is_numeric, is_numeric.cumsum() - 1, -1)[positions]
        if not (found := self._is_plain & (positions >= 0)).any():
            return None
        if pl.Float64 not in types:  # Their common type might not hold every whole number.
            frame = frame.cast(pl.Float64)
        values = frame.to_numpy()[:, positions]
        is_usual = (values >= self._low) & (values <= self._high)
        taken = found & (is_usual | (np.isnan(values) & ~self._always_filled)).all(axis=0)
        return BulkNumbers(taken, values[:, taken])

    def _parse_row(self, frame: pl.DataFrame) -> BulkNumbers | None:
        positions = self._positions(frame.columns).tolist()
        if min(positions, default=-1) < 0:
            return None
        cells = frame.row(0)
        values = [read(cells[j]) for read, j in zip(self._readers, positions, strict=True)]
        taken = np.array([value is not None for value in values])
        return BulkNumbers(taken, np.array([[one for one in values if one is not None]], float))

    @cached_property
    def _readers(self) -> list[Callable[[Any], float | None]]:
        return [_cell_reader(column) for column in self._columns]

    def _positions(self, names: list[str]) -> np.ndarray:
        """Return where each column is in a header, or -1. The next header is likely the same."""
        if (found := self._found)[0] != names:
            position = {name: index for index, name in enumerate(names)}
            self._found = found = names, np.array([position.get(one, -1) for one in self._names])
        return found[1]


def _cell_reader(column: Column) -> Callable[[Any], float | None]:
    """Return the function from a cell to its value, or to None if it must be parsed alone."""
    blank = None if column.always_filled else math.nan
    if column.kind == "category" and not column.missing:
        codes = {None: blank} | {name: code for code, name in enumerate(column.categories)}

        def code_of(cell: Any) -> float | None:
            if type(cell) in (str, int, float, bool):
                return codes.get(column.parse_cell(cell))
            return blank if cell is None else None

        return code_of
    if not _is_plain(column):
        return lambda cell: None
    low, high = column.usual_range

    def number_of(cell: Any) -> float | None:
        if type(cell) in (float, int) and low <= cell <= high:
            return float(cell)
        return blank if cell is None else None

    return number_of


def _is_plain(column: Column) -> bool:
    is_bare = not (column.missing or column.symbols or column.unit)
    return column.kind == "number" and column.low is not None and is_bare
