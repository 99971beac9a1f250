"""How many rows a comparison has memory for, from the rows that were read so far."""

from typing import NamedTuple

import polars as pl

from classwise.dataset.labels import MAX_CLASSES, select_columns
from classwise.dataset.options import DataOptions
from classwise.dataset.reservoir import MIN_PER_STRATUM
from classwise.io.folders import IMAGE_SUFFIXES
from classwise.io.raw import RawTable
from classwise.runtime.memory import MemoryBudget


class _RowCosts(NamedTuple):
    """A run's bytes for each row, and in it for each cell, class, byte of text and image."""

    row: int
    cell: int
    output_class: int
    text_byte: int
    image: int


# With room for every candidate, and with only enough to read, rank and report a few small ones.
_AMPLE = _RowCosts(400, 80, 500, 60, 120_000)
_LEAN = _RowCosts(400, 40, 100, 60, 60_000)
_PER_COLUMN = 10_000  # In Polars' buffers, the schema, the encoders and the saved model.
_PER_CONFUSION = 70  # Of each pair of classes, in results.json.
_MIN_TEXT_BYTES = 40
_MIN_ROWS, _FAIR_ROWS = 200, 1_000
_MAX_BATCH_ROWS = 65_000
_INSPECTED_ROWS = 2_000


def bytes_to_finish(n_rows: int, n_columns: int, n_classes: int) -> int:
    """Return what ranking, saving and the report add to the memory that the search leaves."""
    fixed = 60_000_000 + 6_000 * n_columns + _PER_CONFUSION * n_classes**2
    return fixed + n_rows * (400 + 16 * n_columns + 56 * n_classes)


def label_cells(raw: RawTable, options: DataOptions) -> pl.DataFrame:
    """Return the target's cells, or zeros if no target is named."""
    names = select_columns(raw, options.target or raw.target or (), "--target")
    # Indexing needs no query plan, which takes a second on 80,000 columns.
    return raw.frame[list(names)] if names else pl.select(pl.zeros(raw.frame.height))


class Capacity:
    """Estimates a comparison's memory. Reading the source takes `reading_bytes` beside it."""

    def __init__(self, options: DataOptions, budget: MemoryBudget, reading_bytes: int) -> None:
        self._options, self.budget, self.reading_bytes = options, budget, reading_bytes
        self._classes: set[int] = set()
        self.n_rows = self.n_columns = 0
        self._n_inspected = self._text_bytes = self._images = self._n_outputs = 0

    def observe(self, raw: RawTable) -> None:
        self.n_rows += raw.frame.height
        self.n_columns = raw.frame.width
        labels = label_cells(raw, self._options)
        self._n_outputs = labels.width
        if labels.width == 1 and len(self._classes) < MAX_CLASSES:
            self._classes.update(labels.hash_rows().unique().head(MAX_CLASSES))
        step = 1 + raw.frame.height // _INSPECTED_ROWS
        frame = raw.frame if step == 1 else raw.frame.gather_every(step)
        self._n_inspected += frame.height
        for cells in frame if frame.height else ():
            if cells.dtype == pl.Binary or _are_images(cells):
                self._images += len(cells)
            elif cells.dtype == pl.List or cells.dtype == pl.Array:  # A number is 8 bytes.
                self._text_bytes += int(cells.estimated_size() * _AMPLE.cell / 8 / _AMPLE.text_byte)
            elif cells.dtype == pl.String and cells.estimated_size() > _MIN_TEXT_BYTES * len(cells):
                self._text_bytes += int(cells.str.len_bytes().sum())

    @property
    def n_classes(self) -> int:
        return max(2 * self._n_outputs, min(len(self._classes), MAX_CLASSES))

    @property
    def rows(self) -> int:
        """The rows that leave room for every candidate, or else a fair number, if they fit."""
        fixed = self._fixed_bytes
        ample = (self.budget.for_rows - fixed) / self._row_bytes(_AMPLE)
        lean = (self.budget.room - fixed) / self._row_bytes(_LEAN)
        return int(max(ample, min(lean, _FAIR_ROWS), self._least_rows))

    @property
    def batch_rows(self) -> int:
        """The rows to parse and encode at a time, in a later pass."""
        row_bytes = self._row_bytes(_AMPLE._replace(output_class=8))
        return int(min(max(self.budget.for_batch / row_bytes, 1), _MAX_BATCH_ROWS))

    @property
    def shortfall(self) -> float:
        """By how much the smallest comparison of the rows so far would break the limit."""
        rows = min(self.n_rows, self._least_rows)
        return self._fixed_bytes + rows * self._row_bytes(_LEAN) - self.budget.room

    @property
    def _least_rows(self) -> int:
        return max(_MIN_ROWS, MIN_PER_STRATUM * len(self._classes))

    @property
    def _fixed_bytes(self) -> int:
        confusions = _PER_CONFUSION * min(len(self._classes), MAX_CLASSES) ** 2
        return self.reading_bytes + _PER_COLUMN * self.n_columns + confusions

    def _row_bytes(self, costs: _RowCosts) -> float:
        seen = costs.text_byte * self._text_bytes + costs.image * self._images
        shape = costs.row + costs.cell * self.n_columns + costs.output_class * self.n_classes
        return shape + seen / max(1, self._n_inspected)


def _are_images(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and (cells[0] or "").lower().endswith(IMAGE_SUFFIXES)
