"""Reading as many rows as a comparison has memory for: all, or else a stratified sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from classwise.dataset.dataset import Dataset
from classwise.dataset.labels import MAX_CLASSES, select_columns
from classwise.dataset.options import DataOptions
from classwise.dataset.reservoir import Reservoir
from classwise.io.raw import RawTable
from classwise.io.table import concatenate
from classwise.runtime.memory import MemoryBudget
from classwise.runtime.progress import Progress

# A comparison's peak memory, in bytes a row: for the row itself, for each cell in all its forms,
# for each class's probabilities from all candidates, and for the n-grams of each byte of text.
_PER_ROW, _PER_CELL, _PER_CLASS, _PER_TEXT_BYTE = 400, 80, 500, 60
_MIN_TEXT_BYTES = 40
_MIN_ROWS = 1_000
_INSPECTED_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Which rows of a source were read into memory.

    `rows` are their positions from 0, in order, and `checksum` covers the cells of all `n_rows`.
    """

    rows: np.ndarray
    n_rows: int
    checksum: int

    def locate(self, dataset: Dataset, budget: MemoryBudget) -> Dataset:
        """Return the sample's dataset, with its rows numbered as they are in the source."""
        note = (
            f"All {self.n_rows:,} rows do not fit in the memory limit of {budget}, so the models "
            f"are compared on a stratified sample of {len(self.rows):,}, which the other counts "
            "describe. A higher --memory-limit takes more."
        )
        rows = self.rows[dataset.source_rows]
        return replace(dataset, source_rows=rows, n_read=self.n_rows, notes=(note, *dataset.notes))


def read_or_sample(
    chunks: Iterator[RawTable], options: DataOptions, budget: MemoryBudget, progress: Progress
) -> tuple[RawTable, Sample | None]:
    """Join the chunks of a table, in one pass. Where there is no sample, all rows are kept."""
    buffered: list[RawTable] = []
    memory, n_rows = _MemoryEstimate(options), 0
    for chunk in chunks:
        buffered.append(chunk)
        memory.observe(chunk)
        if (n_rows := n_rows + chunk.frame.height) > memory.capacity(budget):
            break
    else:
        return concatenate(buffered), None
    reservoir, checksum = Reservoir(take_rows, concatenate), 0
    for chunk in chain(_drain(buffered), chunks):
        memory.observe(chunk)
        labels = _labels(chunk, options)
        # Rows with no label are the first to be dropped.
        blank = labels.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
        low_priority = blank & (options.blank_labels != "empty")
        reservoir.add(chunk, labels.hash_rows().to_numpy(), memory.capacity(budget), low_priority)
        checksum = hash((checksum, int(chunk.frame.hash_rows().to_numpy().sum())))
        progress(f"Sampling, at row {reservoir.n_rows:,}", 0, 0)
    raw, rows, _ = reservoir.result()
    return replace(raw, frame=raw.frame.rechunk()), Sample(rows, reservoir.n_rows, checksum)


def _labels(raw: RawTable, options: DataOptions) -> pl.DataFrame:
    """Return the target's cells, or zeros if no target is named."""
    names = select_columns(raw, options.target or raw.target or (), "--target")
    return raw.frame.select(names or pl.zeros(raw.frame.height))


def take_rows(raw: RawTable, keep: np.ndarray) -> RawTable:
    """Return the marked rows, holding nothing about the others."""
    raw = raw.filter(keep)
    lines = raw.line_numbers()
    return replace(raw, ragged={int(lines[row]): n for row, n in raw.ragged_rows().items()})


def _drain(buffered: list[RawTable]) -> Iterable[RawTable]:
    """Yield the chunks, and release each."""
    while buffered:
        yield buffered.pop(0)


class _MemoryEstimate:
    """Estimates the memory that a row takes in a comparison, from the rows seen so far."""

    def __init__(self, options: DataOptions) -> None:
        self._options = options
        self._classes: set[int] = set()
        self._rows = self._bytes = self._outputs = 0

    def observe(self, raw: RawTable) -> None:
        frame = raw.frame.head(_INSPECTED_ROWS)
        labels = _labels(replace(raw, frame=frame), self._options)
        self._outputs = labels.width
        if labels.width == 1 and len(self._classes) < MAX_CLASSES:
            self._classes.update(labels.hash_rows().unique())
        sizes = [size.item() for size in frame.select(pl.col(pl.String).str.len_bytes().sum())]
        text_bytes = sum(size for size in sizes if size > _MIN_TEXT_BYTES * frame.height)
        self._bytes += _PER_CELL * frame.width * frame.height + _PER_TEXT_BYTE * text_bytes
        self._rows += frame.height

    def capacity(self, budget: MemoryBudget) -> int:
        classes = max(2 * self._outputs, min(len(self._classes), MAX_CLASSES))
        row = _PER_ROW + _PER_CLASS * classes + self._bytes / max(1, self._rows)
        return max(_MIN_ROWS, int(budget.for_rows / row))
