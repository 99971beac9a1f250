"""Blocks of kernel values, for training and for predicting alike.

A set of `Points` can write the kernel values between other points and a run of its own. Dense
points are centred, narrowed to the working dtype and laid out in panels, (panel, column, lane), for
the register tile. Sparse points use an inverted index. Either way the products become kernel values
while they are still in the nearest cache. Given points read a matrix that the user computed.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.runtime.elementary import exp
from classwise.runtime.jit import kernel
from classwise.runtime.scalar import read, write
from classwise.runtime.tile import (
    TILE_ROWS,
    TILE_WIDTH,
    aligned_empty,
    product_tile,
    round_up,
    wide_zeros,
)
from classwise.runtime.vector import (
    LANES,
    convert,
    lane_count,
    load,
    load_part,
    maximum,
    minimum,
    splat,
    store,
    store_part,
    total,
)

KERNELS = ("linear", "poly", "rbf", "sigmoid")
_LINEAR, _POLY, _RBF, _SIGMOID = range(4)
_PANEL_BYTES_AT_ONCE = 1 << 15
_LARGEST_FLOAT32 = 1e15  # A sum of such squares is still finite.


class KernelFunction(NamedTuple):
    kind: int  # An index of `KERNELS`.
    gamma: float
    coef0: float
    degree: int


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
        return 256

    def take(self, chosen: np.ndarray | slice) -> Self:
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
    def _narrowed(self) -> tuple[np.ndarray, np.ndarray]:
        values = np.empty((len(self), self.X.shape[1]), self.dtype)
        squares = np.zeros(padded(len(self)), self.dtype)
        largest = _LARGEST_FLOAT32 if self.dtype == np.float32 else np.inf
        _narrow(self.X, self.rows, self.center, largest, values, squares)
        return values, squares

    @cached_property
    def _panels(self) -> np.ndarray:
        lanes = TILE_WIDTH * 4 // self.dtype.itemsize
        panels = aligned_empty((padded(len(self)) // lanes, self.X.shape[1], lanes), self.dtype)
        _transpose(self._narrowed[0], panels)
        return panels

    def prepare(self, others: Self) -> None:
        _ = self._panels, others._narrowed

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        own = self._panels, self._narrowed[1]
        _fill_dense(self.function, *others._narrowed, *own, out, slots, start, stop)


@dataclass(frozen=True)
class SparsePoints(Points):
    function: KernelFunction
    squares: np.ndarray  # Of every row of `X`.
    _indexes: dict[tuple[int, int], Any] = field(default_factory=dict, init=False)

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.append(self.squares[self.rows], np.zeros(padded(len(self)) - len(self)))

    def fill(self, others: Self, out: np.ndarray, slots: np.ndarray, start: int, stop: int) -> None:
        if (start, stop) not in self._indexes:
            index = self.X[self.rows[start:stop]].tocsc()
            self._indexes[start, stop] = index.data, index.indices, index.indptr
        rows = others.X.data, others.X.indices, others.X.indptr, others.rows, others._squares
        own = self._indexes[start, stop], self._squares
        _fill_sparse(self.function, rows, *own, out, slots, start, stop)


def points_of(X: Matrix, function: KernelFunction, center: np.ndarray, dtype: Any) -> Points:
    """Return all rows of `X`. Sparse rows cannot be centred, and so are kept in float64."""
    rows = np.arange(X.shape[0])
    if isinstance(X, np.ndarray):
        return DensePoints(X, rows, np.dtype(dtype), function, center)
    return SparsePoints(X, rows, np.dtype(np.float64), function, sparse_squares(X))


def sparse_squares(X: Matrix) -> np.ndarray:
    """Return the squared length of each row of a CSR matrix."""
    return X.astype(np.float64).power(2).sum(axis=1).ravel()


@kernel
def _narrow(
    X: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    largest: float,
    values: np.ndarray,
    squares: np.ndarray,
) -> None:
    for i in range(len(rows)):
        square = splat(0.0, LANES)
        for j in range(0, X.shape[1], LANES):
            count = X.shape[1] - j
            x = convert(load_part(X, (read(rows, i), j), count, LANES), np.float64)
            x = minimum(maximum(x - load_part(center, j, count, LANES), -largest), largest)
            store_part(values, (i, j), convert(x, values.dtype), count)
            square += x * x
        write(squares, i, total(square))


@kernel
def _transpose(values: np.ndarray, panels: np.ndarray) -> None:
    """Fill the panels, a few lanes at a time so that both sides stay in the cache."""
    n_panels, n_features, lanes = panels.shape
    last = len(values) - 1
    for panel in range(n_panels):
        for first in range(0, lanes, 4):
            for j in range(n_features):
                for lane in range(first, first + 4):
                    row = min(panel * lanes + lane, last)
                    write(panels, (panel, j, lane), read(values, (row, j)))


@kernel
def _apply(function: KernelFunction, out: np.ndarray, square: float, squares: np.ndarray) -> None:
    """Turn one point's products with others into kernel values, given all their squared lengths."""
    kind, gamma, coef0, degree = function
    lanes = load(out, 0)
    if kind == _RBF:
        for j in range(0, len(out), lane_count(lanes)):
            half_distance = (load(squares, j) + square) * 0.5 - load(out, j)
            store(out, j, exp(minimum(half_distance * (-2 * gamma), 0)))
    elif kind != _LINEAR:
        for j in range(0, len(out), lane_count(lanes)):
            argument, value = load(out, j) * gamma + coef0, splat(1, lanes)
            if kind == _SIGMOID:
                value -= 2 / (exp(2 * argument) + 1)
            else:
                for _ in range(degree):
                    value *= argument
            store(out, j, value)


@kernel
def _fill_dense(
    function: KernelFunction,
    values: np.ndarray,
    value_squares: np.ndarray,
    panels: np.ndarray,
    squares: np.ndarray,
    out: np.ndarray,
    slots: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, n_features, lanes = panels.shape
    step = lanes * min(max(_PANEL_BYTES_AT_ONCE // (4 * TILE_WIDTH * n_features), 2), 8)
    for first in range(start, stop, step):
        end = min(first + step, stop)
        for row in range(0, len(values), TILE_ROWS):
            count = min(TILE_ROWS, len(values) - row)
            for j in range(first, end, lanes):
                panel = panels[j // lanes]
                tile = product_tile(values, row, panel, 0, 0, n_features, wide_zeros(out))
                for i in range(TILE_ROWS):  # Past the end, the tile repeats its last row.
                    store(out, (read(slots, row + min(i, count - 1)), j), tile[i])
            for i in range(row, row + count):
                products = out[read(slots, i)][first:end]
                _apply(function, products, read(value_squares, i), squares[first:end])


@kernel
def _fill_sparse(
    function: KernelFunction,
    others: Any,
    index: Any,
    squares: np.ndarray,
    out: np.ndarray,
    slots: np.ndarray,
    start: int,
    stop: int,
) -> None:
    values, columns, offsets, rows, row_squares = others
    own_values, own_rows, own_offsets = index
    for i in range(len(rows)):
        products = out[slots[i]][start:stop]
        for j in range(len(products)):
            write(products, j, 0)
        for at in range(offsets[rows[i]], offsets[rows[i] + 1]):
            value, column = np.float64(read(values, at)), read(columns, at)
            for entry in range(read(own_offsets, column), read(own_offsets, column + 1)):
                j = read(own_rows, entry)
                write(products, j, read(products, j) + value * read(own_values, entry))
        _apply(function, products, row_squares[i], squares[start:stop])
