"""Rows of the kernel matrix, kept within a budget, and their use to update the gradient.

Rows are subtracted one after the other in float64, and a kept row equals a recomputed one, so
neither the budget nor the number of threads changes a result.
"""

import numpy as np

from classwise.classifiers.svm.gram import Points, padded
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read
from classwise.runtime.tile import TILE_WIDTH, aligned_empty
from classwise.runtime.vector import convert, load, load_part, store_part

_LEAST_SLOTS = 24
_COLUMNS_A_CHUNK = 16 * TILE_WIDTH


class RowCache:
    """Keeps the rows that were used last, in at most `n_bytes`."""

    def __init__(self, points: Points, n_bytes: float) -> None:
        self.points = points
        width = padded(len(points))
        n_slots = int(
            min(max(n_bytes / (width * points.dtype.itemsize), _LEAST_SLOTS), len(points))
        )
        self.values = aligned_empty((n_slots, width), points.dtype)
        self.slot_of = np.full(len(points) + 1, -1)  # The last entry is the row of an empty slot.
        self.row_of = np.full(n_slots, len(points))
        self.last_use = np.arange(-n_slots, 0)
        self.clock = 0

    def subtract(self, steps: np.ndarray, rows: np.ndarray, gradient: np.ndarray) -> None:
        """Subtract `steps @ K[rows]` from `gradient`."""
        size = min(len(self.values), 1024)
        for start in range(0, len(rows), size):
            self._subtract_batch(steps[start : start + size], rows[start : start + size], gradient)

    def _subtract_batch(self, steps: np.ndarray, rows: np.ndarray, gradient: np.ndarray) -> None:
        missing = self._admit(rows)
        new, new_slots, slots = self.points.take(missing), self.slot_of[missing], self.slot_of[rows]
        self.points.prepare(new)

        def update(start: int, stop: int) -> None:
            if len(missing):
                self.points.fill(new, self.values, new_slots, start, stop)
            subtract_rows(self.values, slots, steps, gradient[start:stop], start)

        for_chunks(update, self.values.shape[1], _COLUMNS_A_CHUNK)

    def _admit(self, rows: np.ndarray) -> np.ndarray:
        """Give each of `rows` a slot, and return those whose values must be computed."""
        self.clock += 1
        slots = self.slot_of[rows]
        self.last_use[slots[slots >= 0]] = self.clock
        missing = rows[slots < 0]
        freed = np.argsort(self.last_use)[: len(missing)]
        self.slot_of[self.row_of[freed]] = -1
        self.slot_of[missing], self.row_of[freed], self.last_use[freed] = freed, missing, self.clock
        return missing


@kernel
def subtract_rows(
    values: np.ndarray, slots: np.ndarray, steps: np.ndarray, gradient: np.ndarray, start: int
) -> None:
    """Subtract `steps @ values[slots, start:]` from `gradient`, a few rows at a time."""
    for first in range(0, len(slots), 8):
        for j in range(0, len(gradient), TILE_WIDTH):
            sums = load_part(gradient, j, len(gradient) - j, TILE_WIDTH)
            for i in range(first, min(first + 8, len(slots))):
                row = load(values, (read(slots, i), start + j), TILE_WIDTH)
                sums -= read(steps, i) * convert(row, np.float64)
            store_part(gradient, j, sums, len(gradient) - j)
