"""The register tile: the GEMM micro-kernel (Goto and van de Geijn, 2008) of every matrix product.

A tile is `TILE_ROWS` rows of the product by one wide vector of columns. It stays in registers while
the shared dimension is summed, and is handed to the caller, who can compare, activate or
exponentiate it before anything is written to memory, which BLAS cannot. `TILE_WIDTH` float32
columns fill the registers; narrower vectors work too.
"""

import math
from typing import Any

import numpy as np

from classwise.runtime.jit import inline, specialise
from classwise.runtime.scalar import read
from classwise.runtime.vector import (
    LANES,
    N_REGISTERS,
    REGISTER_BYTES,
    Vec,
    lane_count,
    load,
    load_part,
    splat,
    store,
    store_part,
)

TILE_ROWS = 6
TILE_WIDTH = LANES * N_REGISTERS // 8


@inline
def product_tile(
    A: np.ndarray, row: int, B: np.ndarray, column: int, start: int, stop: int, initial: Vec
) -> tuple[Vec, ...]:
    """Return `initial + A[row:row + 6, start:stop] @ B[start:stop, column:column + lanes]`.

    The result has one vector a row, of the dtype and length of `initial`. `A` may have any dtype
    and strides, so a transpose will do; past its end, its last row is repeated. `B` has the
    dtype of `initial` and contiguous rows.
    """
    last = A.shape[0] - 1
    r1, r2, r3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
    r4, r5 = min(row + 4, last), min(row + 5, last)
    t0 = t1 = t2 = t3 = t4 = t5 = initial
    for k in range(start, stop):
        b = load(B, (k, column), initial)
        t0 += read(A, (row, k)) * b
        t1 += read(A, (r1, k)) * b
        t2 += read(A, (r2, k)) * b
        t3 += read(A, (r3, k)) * b
        t4 += read(A, (r4, k)) * b
        t5 += read(A, (r5, k)) * b
    return t0, t1, t2, t3, t4, t5


def round_up(count: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that holds `count`."""
    return -(-count // multiple) * multiple


def _aligned(allocate: Any, shape: int | tuple[int, ...], dtype: type | np.dtype) -> np.ndarray:
    n_bytes = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    buffer = allocate(n_bytes + REGISTER_BYTES, np.uint8)
    skip = -buffer.ctypes.data % REGISTER_BYTES
    return buffer[skip : skip + n_bytes].view(dtype).reshape(shape)


def aligned_zeros(shape: int | tuple[int, ...], dtype: type | np.dtype) -> np.ndarray:
    """Return zeros that start on a register boundary, so that no load spans two cache lines."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: int | tuple[int, ...], dtype: type | np.dtype) -> np.ndarray:
    """Like `aligned_zeros`, but leave the values unset."""
    return _aligned(np.empty, shape, dtype)


@specialise
def wide_zeros(array: Any) -> Any:
    """Return the widest vector of an array's dtype for which a register tile has room."""
    lanes = TILE_WIDTH * 32 // array.dtype.bitwidth
    return lambda array: splat(array.dtype.type(0), lanes)


@inline
def load_columns(X: np.ndarray, row: int, column: int) -> Vec:
    """Return `LANES` cells of a row, with zeros past its end.

    Only the last load is masked, as some CPUs do not prefetch for masked loads.
    """
    count = X.shape[1] - column
    if count >= LANES:
        return load(X, (row, column), LANES)
    return load_part(X, (row, column), count, LANES)


@inline
def store_columns(X: np.ndarray, row: int, column: int, values: Vec) -> None:
    """Write as many of `values` as the row has room for."""
    count = X.shape[1] - column
    if count >= lane_count(values):
        store(X, (row, column), values)
    else:
        store_part(X, (row, column), values, count)
