"""A wide model's plain numbers in new rows, converted in one call.

Parsing a column takes tens of microseconds, however few its rows. A column is taken here only if
parsing it alone would give the same numbers and no warning. Any other is left to be parsed alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    """The `values`, NaN if missing, of the schema columns in the mask `taken`."""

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
        self._always_filled = np.array([column.always_filled for column in columns], bool)
        ranges = [one.usual_range if _is_plain(one) else (0, 0) for one in columns]
        self._low, self._high = np.reshape(ranges, (-1, 2)).T.copy()
        self._found: tuple[list[str], np.ndarray] = [], np.full(len(columns), -1)

    def parse(self, raw: RawTable) -> BulkNumbers | None:
        """Return the columns that can be taken, or None if the rows are not wide enough to gain."""
        frame = raw.frame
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

    def _positions(self, names: list[str]) -> np.ndarray:
        """Return where each column is in a header, or -1. The next header is likely the same."""
        if (found := self._found)[0] != names:
            position = {name: index for index, name in enumerate(names)}
            self._found = found = names, np.array([position.get(one, -1) for one in self._names])
        return found[1]


def _is_plain(column: Column) -> bool:
    is_bare = not (column.missing or column.symbols or column.unit)
    return column.kind == "number" and column.low is not None and is_bare
