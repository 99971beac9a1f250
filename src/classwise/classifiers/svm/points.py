"""Sets of rows between which kernel values can be computed, for training and predicting alike.

`Points` write the kernel values between other points and a run of their own. Dense points are
centred and narrowed to the working dtype, sparse points stay as they are, and given points read a
matrix that the user computed. Each lays itself out for `gram` when first asked.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.svm.gram import (
    KernelFunction,
    fill_dense,
    fill_sparse,
    narrow,
    transpose,
)
from classwise.runtime.pool import for_chunks
from classwise.runtime.tile import (
    TILE_WIDTH,
    aligned_empty,
    round_up,
)

_CELLS_A_CHUNK = 1 << 19
_WORK_A_RUN = 1 << 25
_NOTHING = np.zeros(0)
_LARGEST_FLOAT32 = 1e15  # A sum of such squares is still finite.


def padded(count: int) -> int:
    """Return the columns that a block for `count` points needs. The extra ones hold no meaning."""
    return round_up(count, TILE_WIDTH)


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
        """Return the block of these points against themselves."""
        out = aligned_empty((len(self), padded(len(self))), self.dtype)
        slots = np.arange(len(self))
        self.prepare(self)
        self.for_runs(lambda a, b: self.fill(self, out, slots, a, b), len(self) * self.cost)
        return out

    def for_runs(self, function: Callable[[int, int], None], work_a_point: int) -> None:
        """Share runs of the points among threads, as `start` and `stop` for `fill`."""
        width = padded(len(self))
        n_runs = 1 + width * work_a_point // _WORK_A_RUN
        n_runs = round_up(n_runs, 2) if n_runs > 1 else 1
        for_chunks(function, width, padded(-(-width // n_runs)))


@dataclass(frozen=True)
class GivenPoints(Points):
    """`X` is the matrix of kernel values, and `rows` are the points' places along its side."""

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        own = self.rows[start:stop]
        out[slots, start : start + len(own)] = self.X[np.ix_(others.rows, own)]
        out[slots, start + len(own) : stop] = 0


@dataclass(frozen=True)
class DensePoints(Points):
    """`X` is centred already, and of the working dtype."""

    function: KernelFunction
    squares: np.ndarray  # Of every row of `X`.

    @property
    def cost(self) -> int:
        return self.X.shape[1] + 32

    @cached_property
    def _as_rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.X.take(self.rows, axis=0), self.squares[self.rows]

    @cached_property
    def _as_panels(self) -> tuple[np.ndarray, np.ndarray]:
        lanes, width = TILE_WIDTH * 4 // self.dtype.itemsize, padded(len(self))
        panels = aligned_empty((width // lanes, self.X.shape[1], lanes), self.dtype)
        squares = np.empty(width, self.dtype)

        def lay_out(start: int, stop: int) -> None:
            transpose(self.X, self.squares, self.rows, start, stop, panels, squares)

        for_chunks(lay_out, width, padded(1 + _CELLS_A_CHUNK // self.X.shape[1]))
        return panels, squares

    def prepare(self, others: Self) -> None:
        _ = self._as_panels, others._as_rows

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        self.fill_and_subtract(others, out, slots, start, stop, _NOTHING, _NOTHING)

    def fill_and_subtract(
        self,
        others: Self,
        out: np.ndarray,
        slots: np.ndarray,
        start: int,
        stop: int,
        steps: np.ndarray,
        gradient: np.ndarray,
    ) -> None:
        """Like `fill`, and subtract each row times its step from `gradient` as soon as it is made.

        A slot can so be used again after `TILE_ROWS` rows.
        """
        operands = *others._as_rows, *self._as_panels
        fill_dense(self.function, *operands, out, slots, start, stop, steps, gradient)


@dataclass(frozen=True)
class SparsePoints(Points):
    function: KernelFunction
    squares: np.ndarray  # Of every row of `X`.

    @cached_property
    def _as_index(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        index, squares = self.X[self.rows].tocsc(), np.zeros(padded(len(self)))
        squares[: len(self)] = self.squares[self.rows]
        return (index.data, index.indices, index.indptr), squares

    def prepare(self, others: Self) -> None:
        _ = self._as_index

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        rows = others.X.data, others.X.indices, others.X.indptr, others.rows, others.squares
        fill_sparse(self.function, rows, *self._as_index, out, slots, start, stop)


def points_of(X: Matrix, function: KernelFunction, center: np.ndarray, dtype: Any) -> Points:
    """Return all rows of `X`. Sparse rows cannot be centred, and so are kept in float64."""
    rows = np.arange(X.shape[0])
    if not isinstance(X, np.ndarray):
        return SparsePoints(X, rows, np.dtype(np.float64), function, sparse_squares(X))
    values, squares = np.empty(X.shape, dtype), np.empty(len(X), dtype)
    largest = _LARGEST_FLOAT32 if dtype == np.float32 else np.inf

    def convert(start: int, stop: int) -> None:
        narrow(X[start:stop], center[None], largest, values[start:stop], squares[start:stop])

    for_chunks(convert, len(X), max(TILE_WIDTH, _CELLS_A_CHUNK // X.shape[1]))
    return DensePoints(values, rows, values.dtype, function, squares)


def sparse_squares(X: Matrix) -> np.ndarray:
    """Return the squared length of each row of a CSR matrix."""
    return X.astype(np.float64).power(2).sum(axis=1).ravel()
