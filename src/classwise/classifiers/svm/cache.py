"""Rows of the kernel matrix, kept within a budget.

Storing a row costs about as much as computing one of a hundred columns. So cheap rows at first only
pass through a few slots, until so many have come again that keeping them pays.

Rows are subtracted one after the other in float64, and a kept row equals a recomputed one, so
neither the budget nor the number of threads changes a result.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from classwise.classifiers.svm.points import Points, padded
from classwise.runtime.tile import TILE_ROWS, aligned_empty

_LEAST_SLOTS = 24
# In the units of `Points.cost`.
READ_COST, _STORE_COST = 32, 160
DEAR = 2 * _STORE_COST  # Rows that cost more are kept from the start.


class Batch(NamedTuple):
    """Rows to compute into `new_slots`, and the `steps` to subtract the rows in `slots` by.

    Without `slots`, each new row has a step, and must be subtracted before its slot comes again.
    """

    new: np.ndarray
    new_slots: np.ndarray
    slots: np.ndarray
    steps: np.ndarray


class RowCache:
    """Keeps the rows that were used last, in at most `n_bytes`."""

    def __init__(self, points: Points, n_bytes: float) -> None:
        self.cost, width = points.cost, padded(len(points))
        n_slots = max(n_bytes / (width * points.dtype.itemsize), _LEAST_SLOTS)
        self.row_of = np.full(int(min(n_slots, len(points))), len(points))
        self.slot_of = np.full(len(points) + 1, -1)  # The last entry is the row of an empty slot.
        self.last_use, self.clock = np.arange(-len(self.row_of), 0), 0
        self.values = aligned_empty((len(self.row_of), width), points.dtype)
        self.keeps = self.cost > DEAR
        self.seen = np.zeros(len(points), bool)
        self.gain = 0  # What keeping every row from the start would have saved.

    def batches(self, steps: np.ndarray, rows: np.ndarray, most: int) -> Iterator[Batch]:
        """Cut `steps @ K[rows]` into batches of at most `most` rows, to be done one by one."""
        self.keeps = self.keeps or self._pays(rows)
        size = min(len(self.values), most) if self.keeps else most
        for start in range(0, len(rows), size):
            own, own_steps = rows[start : start + size], steps[start : start + size]
            if self.keeps:
                new = self._admit(own)
                yield Batch(new, self.slot_of[new], self.slot_of[own], own_steps)
            else:
                yield Batch(own, np.arange(len(own)) % TILE_ROWS, own[:0], own_steps)

    def _pays(self, rows: np.ndarray) -> bool:
        n_again = int(np.count_nonzero(self.seen[rows]))
        self.seen[rows] = True
        self.gain += n_again * (self.cost - READ_COST) - (len(rows) - n_again) * _STORE_COST
        return self.gain > 0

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
