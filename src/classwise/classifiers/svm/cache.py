"""A least-recently-used cache of rows of the kernel matrix, as in LIBSVM.

Storing a row costs about as much as computing one from a hundred features. So for cheap rows the
cache starts disabled, and they only pass through a few slots, until so many have been asked for
again that caching pays.

Rows are subtracted in order in float64, and a cached row equals a recomputed one, so neither the
cache's size nor the number of threads changes a result.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from classwise.classifiers.svm.points import KernelPoints, padded
from classwise.runtime.tile import TILE_ROWS, aligned_empty

_MIN_SLOTS = 24
# In the units of `KernelPoints.cost`.
READ_COST, _STORE_COST = 32, 160
COSTLY = 2 * _STORE_COST  # Rows that cost more are cached from the start.


class CacheBatch(NamedTuple):
    """Rows to compute into `new_slots`, and the `steps` to subtract the rows in `slots` by.

    Without `slots`, each new row has a step, and must be subtracted before its slot comes again.
    """

    new: np.ndarray
    new_slots: np.ndarray
    slots: np.ndarray
    steps: np.ndarray


class RowCache:
    """Holds the most recently used rows, in at most `n_bytes`."""

    def __init__(self, points: KernelPoints, n_bytes: float) -> None:
        self.cost, width = points.cost, padded(len(points))
        n_slots = max(n_bytes / (width * points.dtype.itemsize), _MIN_SLOTS)
        self.row_of = np.full(int(min(n_slots, len(points))), len(points))
        self.slot_of = np.full(len(points) + 1, -1)  # The last entry is the row of an empty slot.
        self.last_use, self.clock = np.arange(-len(self.row_of), 0), 0
        self.values = aligned_empty((len(self.row_of), width), points.dtype)
        self.enabled = self.cost > COSTLY
        self.seen = np.zeros(len(points), bool)
        self.savings = 0  # The work that caching every row from the start would have saved.

    def batches(self, steps: np.ndarray, rows: np.ndarray, max_size: int) -> Iterator[CacheBatch]:
        """Split `steps @ K[rows]` into batches, each to be finished before the next is drawn."""
        self.enabled = self.enabled or self._would_pay(rows)
        size = min(len(self.values), max_size) if self.enabled else max_size
        for start in range(0, len(rows), size):
            batch, batch_steps = rows[start : start + size], steps[start : start + size]
            if self.enabled:
                new = self._allocate(batch)
                yield CacheBatch(new, self.slot_of[new], self.slot_of[batch], batch_steps)
            else:
                yield CacheBatch(batch, np.arange(len(batch)) % TILE_ROWS, batch[:0], batch_steps)

    def _would_pay(self, rows: np.ndarray) -> bool:
        n_hits = int(np.count_nonzero(self.seen[rows]))
        self.seen[rows] = True
        self.savings += n_hits * (self.cost - READ_COST) - (len(rows) - n_hits) * _STORE_COST
        return self.savings > 0

    def _allocate(self, rows: np.ndarray) -> np.ndarray:
        """Give each of `rows` a slot, and return those whose values must be computed."""
        self.clock += 1
        slots = self.slot_of[rows]
        self.last_use[slots[slots >= 0]] = self.clock
        missing = rows[slots < 0]
        evicted = np.argsort(self.last_use, kind="stable")[: len(missing)]
        self.slot_of[self.row_of[evicted]] = -1
        self.slot_of[missing], self.row_of[evicted] = evicted, missing
        self.last_use[evicted] = self.clock
        return missing
