"""Testing a file larger than memory on runs of consecutive rows.

Its sample is spread evenly, so it seldom holds two neighbours, and cannot show that they are alike.
Scores on it are then true, unless a model also learns from the rows in between.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.dataset.sampling import Sample, take_rows
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.io.table import concatenate

_N_RUNS, _MAX_ROWS = 24, 2_400


class Runs:
    """Evenly spaced runs of rows, gathered while the file is read for something else."""

    def __init__(self, sample: Sample) -> None:
        self._spacing = sample.n_rows // _N_RUNS
        self._length = min(_MAX_ROWS, len(sample.rows)) // _N_RUNS
        self._parts: list[RawTable] = []

    def gather(self, chunks: Iterable[RawTable]) -> Iterator[RawTable]:
        """Yield the chunks unchanged."""
        start = 0
        for chunk in chunks:
            rows = start + np.arange(chunk.frame.height)
            if (keep := rows % self._spacing < self._length).any():
                self._parts.append(take_rows(chunk, keep))
            start += len(rows)
            yield chunk

    def are_dependent(self, options: DataOptions) -> bool:
        try:
            return build_dataset(concatenate(self._parts), options).validation.kind != "shuffled"
        except InputError:  # Such as a single class, in so few rows.
            return False
