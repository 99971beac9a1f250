"""Sets of rows between which kernel values can be computed, for training and predicting alike.

`KernelPoints` write the kernel values between other points and a range of their own. Dense points
are centred and cast to the working dtype, sparse points stay as they are, and precomputed points
read the user's matrix. Each packs its rows when first asked, and that is the only copy of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.rows import as_rows
from classwise.classifiers.svm.gram import KernelFunction, centre_rows, fill_dense, pack_panels
from classwise.classifiers.svm.sparse import InvertedIndex, fill_sparse, invert
from classwise.runtime.pool import for_chunks
from classwise.runtime.tile import TILE_WIDTH, aligned_empty, round_up

_VALUES_PER_CHUNK = 1 << 18
_VALUES_PER_BAND = 1 << 21
_WORK_PER_CHUNK = 1 << 26

_EMPTY = np.zeros(0)
_FLOAT32_CLIP = 1e15  # A sum of such squares is still finite.


def padded(count: int) -> int:
    """Return the columns that a block for `count` points needs. The extra ones hold no meaning."""
    return round_up(count, TILE_WIDTH)


def even_chunk_size(count: int, n_chunks: int) -> int:
    """Return the padded size that splits `count` points into one chunk, or an even number."""
    n_chunks = round_up(n_chunks, 2) if n_chunks > 1 else 1
    return padded(max(math.ceil(count / n_chunks), 1))


@dataclass(frozen=True)
class KernelPoints:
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
        """Pack what `fill` needs, so that threads do not each do so."""

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        """Set `out[slots[i], j]` to the kernel of `others[i]` and point `j`, for a range of `j`.

        `start` and `stop` are multiples of `TILE_WIDTH`.
        """
        raise NotImplementedError

    def kernel_block(self, others: Self) -> np.ndarray:
        """Return the whole block, with a row for each of `others`."""
        out = aligned_empty((len(others), padded(len(self))), self.dtype)
        self.fill(others, out, np.arange(len(others)), 0, out.shape[1])
        return out

    def gram(self) -> np.ndarray:
        """Return the block of these points against themselves.

        It is made in bands of rows. What lies right of the diagonal is copied from later bands.
        """
        out = aligned_empty((len(self), padded(len(self))), self.dtype)
        size = 1 + _VALUES_PER_BAND // self.cost
        for start in range(0, len(self), size):
            stop = min(start + size, len(self))
            slots = np.arange(start, stop)
            others = self.take(slots)
            self.prepare(others)
            fill = partial(self.fill, others, out, slots)
            self.for_column_ranges(fill, len(slots) * self.cost, stop)
            out[:start, start:stop] = out[start:stop, :start].T
            out[:start, len(self) :] = 0
        return out

    def for_column_ranges(
        self, function: Callable[[int, int], None], work_per_point: int, count: int = 0
    ) -> None:
        """Call `function` in parallel on ranges of all points, or of the first `count`."""
        width = padded(count or len(self))
        n_chunks = 1 + width * work_per_point // _WORK_PER_CHUNK
        for_chunks(function, width, even_chunk_size(width, n_chunks))


@dataclass(frozen=True)
class PrecomputedPoints(KernelPoints):
    """`X` is the matrix of kernel values, and `rows` are the points' indices in it."""

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        columns = self.rows[start:stop]
        out[slots, start : start + len(columns)] = self.X[np.ix_(others.rows, columns)]
        out[slots, start + len(columns) : stop] = 0


@dataclass(frozen=True)
class DensePoints(KernelPoints):
    function: KernelFunction
    center: np.ndarray

    @property
    def cost(self) -> int:
        return self.X.shape[1] + 32

    @cached_property
    def as_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred rows, and their squared norms."""
        values = np.empty((len(self), self.X.shape[1]), self.dtype)
        norms = np.empty(len(self), self.dtype)

        def pack(start: int, stop: int) -> None:
            self.centre_rows(slice(start, stop), values[start:stop], norms[start:stop])

        self._in_chunks(pack, len(self))
        return values, norms

    @cached_property
    def as_panels(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred points in panels, and their squared norms."""
        width = padded(len(self))
        panels, norms = self.empty_panels(width), np.empty(width, self.dtype)

        def pack(start: int, stop: int) -> None:
            values = np.empty((stop - start, self.X.shape[1]), self.dtype)
            self.centre_rows(slice(start, stop), values, norms[start:stop])
            pack_panels(values, panels[start // panels.shape[2] :])

        self._in_chunks(pack, width)
        return panels, norms

    def empty_panels(self, width: int) -> np.ndarray:
        """Return room for a padded number of points."""
        lanes = TILE_WIDTH * 4 // self.dtype.itemsize
        return aligned_empty((width // lanes, self.X.shape[1], lanes), self.dtype)

    def centre_rows(
        self, chosen: slice | np.ndarray, values: np.ndarray, norms: np.ndarray
    ) -> None:
        """Write the chosen points, centred, and their squared norms; the last fills any rest."""
        limit = _FLOAT32_CLIP if self.dtype == np.float32 else np.inf
        centre_rows(self.X, self.rows[chosen], self.center[None], limit, values, norms)

    def _in_chunks(self, function: Callable[[int, int], None], count: int) -> None:
        for_chunks(function, count, padded(1 + _VALUES_PER_CHUNK // self.X.shape[1]))

    def prepare(self, others: Self) -> None:
        _ = self.as_panels, others.as_rows

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        operands = *others.as_rows, *self.as_panels
        fill_dense(self.function, *operands, out, slots, start, stop, _EMPTY, _EMPTY)


@dataclass(frozen=True)
class SparsePoints(KernelPoints):
    function: KernelFunction

    @cached_property
    def _as_index(self) -> InvertedIndex:
        return invert(self.X, self.rows, padded(len(self)))

    def prepare(self, others: Self) -> None:
        _ = self._as_index

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        operands = as_rows(others.X), others.rows, self._as_index
        fill_sparse(self.function, *operands, out, slots, start, stop)


def points_of(X: Matrix, function: KernelFunction, center: np.ndarray, dtype: Any) -> KernelPoints:
    """Return all rows of `X`. Sparse rows cannot be centred, and so are kept in float64."""
    rows = np.arange(X.shape[0])
    if not isinstance(X, np.ndarray):
        return SparsePoints(X, rows, np.dtype(np.float64), function)
    return DensePoints(X, rows, np.dtype(dtype), function, center)
