"""Rows of the kernel matrix, kept within a budget, and their use to update the gradient.

Storing a row costs about as much as computing one of a hundred columns. So cheap rows are at first
computed each time and never written out, until so many have come again that keeping them pays.

Rows are subtracted one after the other in float64, and a kept row equals a recomputed one, so
neither the budget nor the number of threads changes a result.
"""

import numpy as np

from classwise.classifiers.svm.gram import subtract_rows
from classwise.classifiers.svm.points import DensePoints, Points, padded
from classwise.runtime.tile import TILE_ROWS, aligned_empty

_LEAST_SLOTS = 24
_LARGEST_BATCH = 1020
# In the units of `Points.cost`.
_READ_COST, _STORE_COST = 32, 160
DEAR = 2 * _STORE_COST  # Rows that cost more are kept from the start.


class RowCache:
    """Keeps the rows that were used last, in at most `n_bytes`."""

    def __init__(self, points: Points, n_bytes: float) -> None:
        self.points, self.width = points, padded(len(points))
        n_slots = max(n_bytes / (self.width * points.dtype.itemsize), _LEAST_SLOTS)
        self.row_of = np.full(int(min(n_slots, len(points))), len(points))
        self.slot_of = np.full(len(points) + 1, -1)  # The last entry is the row of an empty slot.
        self.last_use, self.clock = np.arange(-len(self.row_of), 0), 0
        self.values: np.ndarray | None = None
        self.seen = np.zeros(len(points), bool)
        self.gain = 0  # What keeping every row from the start would have saved.

    def subtract(self, steps: np.ndarray, rows: np.ndarray, gradient: np.ndarray) -> None:
        """Subtract `steps @ K[rows]` from `gradient`."""
        if self.values is None and self._pays(rows):
            self.values = aligned_empty((len(self.row_of), self.width), self.points.dtype)
        size = _LARGEST_BATCH if self.values is None else min(len(self.values), _LARGEST_BATCH)
        for start in range(0, len(rows), size):
            batch = steps[start : start + size], rows[start : start + size], gradient
            if self.values is None:
                self._subtract_fresh(*batch)
            else:
                self._subtract_kept(self.values, *batch)

    def _pays(self, rows: np.ndarray) -> bool:
        n_again = int(np.count_nonzero(self.seen[rows]))
        self.seen[rows] = True
        self.gain += n_again * (self.points.cost - _READ_COST) - (len(rows) - n_again) * _STORE_COST
        return self.gain > 0 or self.points.cost > DEAR

    def _subtract_fresh(self, steps: np.ndarray, rows: np.ndarray, gradient: np.ndarray) -> None:
        points = self.points
        assert isinstance(points, DensePoints)  # No others are cheap.
        new, slots = points.take(rows), np.arange(len(rows)) % TILE_ROWS
        ring = aligned_empty((TILE_ROWS, self.width), points.dtype)
        points.prepare(new)
        points.for_runs(
            lambda a, b: points.fill_and_subtract(new, ring, slots, a, b, steps, gradient),
            len(rows) * points.cost,
        )

    def _subtract_kept(
        self, values: np.ndarray, steps: np.ndarray, rows: np.ndarray, gradient: np.ndarray
    ) -> None:
        missing = self._admit(rows)
        new, new_slots, slots = self.points.take(missing), self.slot_of[missing], self.slot_of[rows]
        self.points.prepare(new)

        def update(start: int, stop: int) -> None:
            if len(missing):
                self.points.fill(new, values, new_slots, start, stop)
            subtract_rows(values, slots, steps, gradient[start:stop], start)

        self.points.for_runs(update, len(missing) * self.points.cost + len(rows) * _READ_COST)

    def _admit(self, rows: np.ndarray) -> np.ndarray:
        """Give each of `rows` a slot, and return those whose values must be computed."""
        self.clock += 1
        slots = self.slot_of[rows]
        self.last_use[slots[slots >= 0]] = self.clock
        missing = rows[slots < 0]
        freed = np.argsort(self.last_use, kind="stable")[: len(missing)]
        self.slot_of[self.row_of[freed]] = -1
        self.slot_of[missing], self.row_of[freed], self.last_use[freed] = freed, missing, self.clock
        return missing
