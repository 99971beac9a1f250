"""Reading more rows of the source that a sample came from, but none that give away scored rows."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from classwise.columns.column import Column
from classwise.columns.schema import Schema, find_cells
from classwise.dataset.dataset import Dataset
from classwise.dataset.dependence.rows import as_numbers
from classwise.dataset.options import read_weights
from classwise.dataset.target import Target
from classwise.io.raw import RawTable


@dataclass(frozen=True, eq=False)
class Exclusion:
    """Rows of the source that a fit must not learn from.

    Attributes
    ----------
    positions
        The rows at these sorted positions.
    groups
        Those with one of these values in this column.
    copies
        Those with one of these `row_hashes`.
    after
        Those with a later time than this in this column, or with none.
    """

    positions: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    groups: tuple[Column, pl.Series] | None = None
    copies: np.ndarray | None = None
    after: tuple[Column, float] | None = None

    def with_positions(self, more: np.ndarray) -> "Exclusion":
        return replace(self, positions=np.union1d(self.positions, more))

    def allows(self, raw: RawTable, start: int) -> np.ndarray:
        """Mark the rows that are left in, but for `copies`. The first is at position `start`."""
        keep = np.ones(raw.frame.height, bool)
        first, last = np.searchsorted(self.positions, [start, start + len(keep)])
        keep[self.positions[first:last] - start] = False
        if self.groups is not None:
            column, values = self.groups
            is_scored = _parse(raw, (column,)).to_series().to_physical().is_in(values.implode())
            keep &= ~is_scored.fill_null(False).to_numpy()
        if self.after is not None:
            column, last_time = self.after
            keep &= as_numbers(_parse(raw, (column,)).to_series()) <= last_time
        return keep


def row_hashes(frame: pl.DataFrame) -> np.ndarray:
    """Return a hash of each typed row. It holds for one version of Polars."""
    return pl.DataFrame([values.to_physical() for values in frame]).hash_rows().to_numpy()


def _parse(raw: RawTable, columns: tuple[Column, ...]) -> pl.DataFrame:
    """These are rows of the training table, so they have its formats, and need no warnings."""
    found = find_cells(raw, columns)
    return pl.DataFrame([column.parse(cells, raw.folder)[0] for column, cells in found])


class LabelledRows(NamedTuple):
    """Typed inputs, with their classes, any weights, and their positions in the source."""

    frame: pl.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    positions: np.ndarray


@dataclass(frozen=True, eq=False)
class RowParser:
    """Reads rows as those of the sample were read. Weights are on the scale of the comparison's.

    It always leaves out the rows with one of the `row_hashes` in `test_rows`.
    """

    schema: Schema
    target: Target
    weight_column: str | None
    mean_weight: float
    test_rows: np.ndarray | None

    @classmethod
    def of(cls, dataset: Dataset, schema: Schema, test_rows: np.ndarray | None) -> "RowParser":
        assert dataset.target is not None
        mean_weight = 1.0 if dataset.weight is None else float(dataset.weight.mean())
        return cls(schema, dataset.target, dataset.weight_column, mean_weight, test_rows)

    def parse(
        self, raw: RawTable, start: int, exclusion: Exclusion, among: np.ndarray | bool = True
    ) -> LabelledRows | None:
        """Return the labelled rows `among` these that are not excluded, or None without any."""
        if raw.frame.is_empty():
            return None
        keep = exclusion.allows(raw, start) & among
        keep[[row for row, cells in raw.ragged_rows().items() if cells > raw.frame.width]] = False
        if not keep.any():
            return None
        raw, positions = raw.filter(keep), start + np.flatnonzero(keep)
        y, labelled = self.target.encode(raw)
        if not labelled.any():
            return None
        raw, y, positions = raw.filter(labelled), y[labelled], positions[labelled]
        frame, keep, weight = _parse(raw, self.schema.columns), np.ones(len(y), bool), None
        if self.weight_column:
            weight = read_weights(raw, self.weight_column) / self.mean_weight
            keep &= weight > 0
        if unwanted := [one for one in (exclusion.copies, self.test_rows) if one is not None]:
            keep &= ~np.isin(row_hashes(frame), np.concatenate(unwanted))
        if keep.all():
            return LabelledRows(frame, y, weight, positions)
        weight = None if weight is None else weight[keep]
        rows = LabelledRows(frame.filter(keep), y[keep], weight, positions[keep])
        return rows if keep.any() else None
