"""Testing a file larger than memory on runs of consecutive rows.

Its sample is spread evenly, so it seldom holds two neighbours, and cannot show that they are alike.
Scores on it are then true, unless a model also learns from the rows in between.
"""

import numpy as np

from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.errors import InputError
from classwise.io.raw import RawTable
from classwise.io.table import concatenate, take_rows

_N_RUNS, _MAX_LENGTH = 24, 100


class Runs:
    """Evenly spaced runs, of `max_rows` in all. Every other one goes when there are too many."""

    def __init__(self, max_rows: int) -> None:
        self._length = self._spacing = max(1, min(_MAX_LENGTH, max_rows // (2 * _N_RUNS)))
        self._parts: list[tuple[RawTable, np.ndarray]] = []
        self._n_rows = 0

    def add(self, chunk: RawTable) -> None:
        rows = self._n_rows + np.arange(chunk.frame.height)
        self._n_rows += len(rows)
        parts, self._parts = [*self._parts, (chunk, rows)], []
        while self._n_rows > 2 * _N_RUNS * self._spacing:
            self._spacing *= 2
        for raw, rows in parts:
            if (keep := rows % self._spacing < self._length).any():
                self._parts.append((take_rows(raw, keep), rows[keep]))

    def are_dependent(self, options: DataOptions) -> bool:
        try:
            runs = build_dataset(concatenate([raw for raw, _ in self._parts]), options)
        except InputError:  # Such as a single class, in so few rows.
            return False
        return runs.validation.kind != "shuffled"
