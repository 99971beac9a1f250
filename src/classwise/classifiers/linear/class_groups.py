"""One-vs-rest training a row at a time, with a SIMD lane for each class.

The binary problems are independent, so each group of `LANES` classes is a task for one thread, with
coefficients that stay in its cache. A binary target is a group of one. With a few classes and long
dense rows each class is its own group too, as vectorising over features leaves fewer lanes idle.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.rows import Rows, prefetch_row, row_length
from classwise.runtime.jit import inline
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import aligned_zeros, round_up
from classwise.runtime.vector import LANES, Vec, iota, splat, where

R = TypeVar("R")

_ELEMENTS_PER_CALL = 1 << 24
_PREFETCH_DISTANCE = 12
_FEW_CLASSES = 5
_ROW_BYTES_PER_CLASS = 96  # From this length on, a group for each class is faster.


@dataclass(frozen=True)
class ClassGroup:
    """The scores `start` to `stop` of a model with `n_scores`."""

    start: int
    stop: int
    n_scores: int
    lanes: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def first_class(self) -> int:
        return 1 if self.n_scores == 1 else self.start

    def block(self, X: Matrix) -> np.ndarray:
        """Return zeroed coefficients, in the layout of `classifiers.rows`."""
        d = X.shape[1]
        return aligned_zeros(round_up(d, LANES) if self.lanes == 1 else (d, LANES), X.dtype)

    def unpadded(self, block: np.ndarray, X: Matrix) -> np.ndarray:
        """Return the view of a `block` that has the shape (n_features, size)."""
        return block.reshape(-1, self.lanes)[: X.shape[1], : self.size]


def for_groups(function: Callable[[ClassGroup], R], X: Matrix, n_scores: int) -> list[R]:
    """Return `function` of each group, in order."""
    long_rows = isinstance(X, np.ndarray) and X[:1].nbytes >= _ROW_BYTES_PER_CLASS * n_scores
    lanes = 1 if n_scores == 1 or (long_rows and n_scores <= _FEW_CLASSES) else LANES
    return for_chunks(lambda a, b: function(ClassGroup(a, b, n_scores, lanes)), n_scores, lanes)


def rows_per_call(X: Matrix) -> int:
    """Return how many steps a kernel finishes soon enough to be stopped between calls."""
    return _ELEMENTS_PER_CALL // (row_length(X) + 32) + 1


def interruptible_slices(X: Matrix, order: np.ndarray) -> Iterator[np.ndarray]:
    """Yield slices of `order` for one kernel call each, with a checkpoint before each."""
    size = rows_per_call(X)
    for start in range(0, len(order), size):
        checkpoint()
        yield order[start : start + size]


@inline
def signs(label: int, first_class: int, like: Vec) -> Vec:
    """Return 1 in the lane of a row's own class, and -1 in the others."""
    return where(iota(np.int32, like) == label - first_class, splat(1, like), -1)


@inline
def prefetch_upcoming_row(
    X: Rows, y: np.ndarray, weights: np.ndarray, order: np.ndarray, step: int
) -> int:
    """Prefetch the row that comes a few steps later, and return its index."""
    upcoming = read(order, min(step + _PREFETCH_DISTANCE, len(order) - 1))
    prefetch_row(X, upcoming)
    prefetch(y, upcoming)
    prefetch(weights, upcoming)
    return upcoming
