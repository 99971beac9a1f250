"""Sets of rows between which kernel values can be computed, for training and predicting alike.

`Points` write the kernel values between other points and a run of their own. Dense points are
centred and narrowed to the working dtype, sparse points stay as they are, and given points read a
matrix that the user computed. Each lays itself out for `gram` when first asked, and that is the
only copy of its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.rows import as_rows
from classwise.classifiers.svm.gram import KernelFunction, fill_dense, narrow, transpose
from classwise.classifiers.svm.sparse import Index, fill_sparse, index_of
from classwise.runtime.pool import for_chunks
from classwise.runtime.tile import TILE_WIDTH, aligned_empty, round_up

_CELLS_A_CHUNK = 1 << 18
_CELLS_A_BATCH = 1 << 21
_WORK_A_RUN = 1 << 26
_BAND = 3 * TILE_WIDTH
_WORTH_MIRRORING = 500  # The cost of a value.
_NOTHING = np.zeros(0)
_LARGEST_FLOAT32 = 1e15  # A sum of such squares is still finite.


def padded(count: int) -> int:
    """Return the columns that a block for `count` points needs. The extra ones hold no meaning."""
    return round_up(count, TILE_WIDTH)


def even_runs(count: int, n_runs: int) -> int:
    """Return the length that cuts `count` points into one run, or an even number of like runs."""
    return padded(max(-(-count // (round_up(n_runs, 2) if n_runs > 1 else 1)), 1))


@dataclass(frozen=True)
class Points:
    """The rows `rows` of `X`."""

    X: Matrix
    rows: np.ndarray
    dtype: np.dtype

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def cost(self) -> int:
        """The work of one kernel value, in multiply-adds of a register tile."""
        return 400

    def take(self, chosen: np.ndarray) -> Self:
        return replace(self, rows=self.rows[chosen])

    def prepare(self, others: Self) -> None:
        """Lay out what `fill` needs, so that threads do not each do so."""

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        """Set `out[slots[i], j]` to the kernel of `others[i]` and our point `j`, for a run of `j`.

        `start` and `stop` are multiples of `TILE_WIDTH`.
        """
        raise NotImplementedError

    def against(self, others: Self) -> np.ndarray:
        """Return the whole block, with a row for each of `others`."""
        out = aligned_empty((len(others), padded(len(self))), self.dtype)
        self.fill(others, out, np.arange(len(others)), 0, out.shape[1])
        return out

    def gram(self) -> np.ndarray:
        """Return the block of these points against themselves.

        It is made in bands of rows. What lies right of the diagonal is copied from later bands.
        """
        out = aligned_empty((len(self), padded(len(self))), self.dtype)
        most = _BAND if self.cost > _WORTH_MIRRORING else len(self)
        size = min(most, 1 + _CELLS_A_BATCH // self.cost)
        for start in range(0, len(self), size):
            stop = min(start + size, len(self))
            others = self.take(slots := np.arange(start, stop))
            self.prepare(others)
            self.for_runs(partial(self.fill, others, out, slots), len(slots) * self.cost, stop)
            out[:start, start:stop] = out[start:stop, :start].T
            out[:start, len(self) :] = 0
        return out

    def for_runs(
        self, function: Callable[[int, int], None], work_a_point: int, count: int = 0
    ) -> None:
        """Share runs of all points, or the first `count`, among threads, as `fill` takes them."""
        width = padded(count or len(self))
        for_chunks(function, width, even_runs(width, 1 + width * work_a_point // _WORK_A_RUN))


@dataclass(frozen=True)
class GivenPoints(Points):
    """`X` is the matrix of kernel values, and `rows` are the points' places along its side."""

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        own = self.rows[start:stop]
        out[slots, start : start + len(own)] = self.X[np.ix_(others.rows, own)]
        out[slots, start + len(own) : stop] = 0


@dataclass(frozen=True)
class DensePoints(Points):
    function: KernelFunction
    center: np.ndarray

    @property
    def cost(self) -> int:
        return self.X.shape[1] + 32

    @cached_property
    def as_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred rows, and their squared lengths."""
        values = np.empty((len(self), self.X.shape[1]), self.dtype)
        squares = np.empty(len(self), self.dtype)
        self._in_chunks(lambda a, b: self.narrow(slice(a, b), values[a:b], squares[a:b]), len(self))
        return values, squares

    @cached_property
    def as_panels(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred points in panels, and their squared lengths."""
        width = padded(len(self))
        panels, squares = self.empty_panels(width), np.empty(width, self.dtype)

        def lay_out(start: int, stop: int) -> None:
            values = np.empty((stop - start, self.X.shape[1]), self.dtype)
            self.narrow(slice(start, stop), values, squares[start:stop])
            transpose(values, panels[start // panels.shape[2] :])

        self._in_chunks(lay_out, width)
        return panels, squares

    def empty_panels(self, width: int) -> np.ndarray:
        """Return room for a padded number of points."""
        lanes = TILE_WIDTH * 4 // self.dtype.itemsize
        return aligned_empty((width // lanes, self.X.shape[1], lanes), self.dtype)

    def narrow(self, chosen: slice | np.ndarray, values: np.ndarray, squares: np.ndarray) -> None:
        """Write the chosen points, centred, and their squared lengths; the last fills any rest."""
        largest = _LARGEST_FLOAT32 if self.dtype == np.float32 else np.inf
        narrow(self.X, self.rows[chosen], self.center[None], largest, values, squares)

    def _in_chunks(self, function: Callable[[int, int], None], count: int) -> None:
        for_chunks(function, count, padded(1 + _CELLS_A_CHUNK // self.X.shape[1]))

    def prepare(self, others: Self) -> None:
        _ = self.as_panels, others.as_rows

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        operands = *others.as_rows, *self.as_panels
        fill_dense(self.function, *operands, out, slots, start, stop, _NOTHING, _NOTHING)


@dataclass(frozen=True)
class SparsePoints(Points):
    function: KernelFunction

    @cached_property
    def _as_index(self) -> Index:
        return index_of(self.X, self.rows, padded(len(self)))

    def prepare(self, others: Self) -> None:
        _ = self._as_index

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        operands = as_rows(others.X), others.rows, self._as_index
        fill_sparse(self.function, *operands, out, slots, start, stop)


def points_of(X: Matrix, function: KernelFunction, center: np.ndarray, dtype: Any) -> Points:
    """Return all rows of `X`. Sparse rows cannot be centred, and so are kept in float64."""
    rows = np.arange(X.shape[0])
    if not isinstance(X, np.ndarray):
        return SparsePoints(X, rows, np.dtype(np.float64), function)
    return DensePoints(X, rows, np.dtype(dtype), function, center)
