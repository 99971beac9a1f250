"""Reading as many rows as a comparison has memory for: all, or else a stratified sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from classwise.dataset.capacity import Capacity, label_cells
from classwise.dataset.dataset import Dataset
from classwise.dataset.dependence.runs import Runs
from classwise.dataset.options import DataOptions
from classwise.dataset.reservoir import Reservoir
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.io.table import concatenate, read_batches, take_rows
from classwise.messages import count_of
from classwise.runtime.memory import MemoryBudget
from classwise.runtime.progress import Progress

_CELLS_BEFORE_REFUSAL = 20_000_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Which rows of a source were read into memory.

    `rows` are their positions from 0, in order, and `checksum` covers the cells of all `n_rows`.
    A later pass has room for `batch_rows` at a time, and its reader takes `reading_bytes` more.
    `has_alike_neighbours` is whether consecutive rows depend on each other in a way that the sample
    is too thin to show.
    """

    rows: np.ndarray
    n_rows: int
    checksum: int
    batch_rows: int
    reading_bytes: int
    has_alike_neighbours: bool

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
    chunks: Iterator[RawTable], options: DataOptions, capacity: Capacity, progress: Progress
) -> tuple[RawTable, Sample | None]:
    """Join the chunks of a table, in one pass. Where there is no sample, all rows are kept."""
    chunks = _observed(chunks, capacity)
    buffered: list[RawTable] = []
    for chunk in chunks:
        buffered.append(chunk)
        if capacity.n_rows > capacity.rows:
            break
    else:
        return concatenate(buffered), None
    reservoir, runs, checksum = Reservoir(take_rows, concatenate), Runs(capacity.rows), 0
    for chunk in chain.from_iterable(map(read_batches, chain(_drain(buffered), chunks))):
        labels = label_cells(chunk, options)
        # Rows with no label are the first to be dropped.
        blank = labels.select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()
        low_priority = blank & (options.blank_labels != "empty")
        reservoir.add(chunk, labels.hash_rows().to_numpy(), capacity.rows, low_priority)
        runs.add(chunk)
        checksum = hash((checksum, int(chunk.frame.hash_rows().to_numpy().sum())))
        progress(f"Sampling, at row {reservoir.n_rows:,}", 0, 0)
    raw, rows, _ = reservoir.result()
    raw = replace(raw, frame=raw.frame.rechunk())
    if len(rows) == reservoir.n_rows:
        return raw, None
    is_dependent = runs.are_dependent(options)
    passes = capacity.batch_rows, capacity.reading_bytes
    return raw, Sample(rows, reservoir.n_rows, checksum, *passes, is_dependent)


def _observed(chunks: Iterator[RawTable], capacity: Capacity) -> Iterator[RawTable]:
    """Yield the chunks, but refuse a table of which even the smallest sample would not fit."""
    for chunk in chunks:
        capacity.observe(chunk)
        if capacity.shortfall <= 0:
            yield chunk
            continue
        name, last_row = chunk.name, capacity.n_rows + _CELLS_BEFORE_REFUSAL / capacity.n_columns
        for chunk in chunks:  # The limit that it names must do for later rows and classes too.
            capacity.observe(chunk)
            if capacity.n_rows > last_row:
                break
        columns, budget = count_of(capacity.n_columns, "column"), capacity.budget
        raise InputError(
            f"{name}, with {columns} and {capacity.n_classes:,} classes, does not fit in "
            f"{budget}, even as a sample. Give {budget.raised_by(capacity.shortfall)}."
        )


def _drain(buffered: list[RawTable]) -> Iterable[RawTable]:
    """Yield the chunks, and release each."""
    while buffered:
        yield buffered.pop(0)
