"""Products of a dense or CSR matrix A with a narrow dense matrix B.

On these shapes, many rows by a few classes, BLAS spends most of its time on packing. There are
three kernels, and each accumulates in the dtype of the result:

- `_dot_products`, for very few columns of B: one dot product for each entry of the result.
- `_tiled_product`, for a dense A: a register-tiled GEMM (Goto and van de Geijn, 2008), of several
  rows of A by a packed panel of B.
- `_row_combinations`, for a sparse A or a single row: a weighted sum of the rows of B.
"""

from typing import Any

import numpy as np
from numba import types

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.rows import Rows, cell, dot, row_length, span
from classwise.runtime.jit import inline, kernel, specialise
from classwise.runtime.scalar import prefetch
from classwise.runtime.tile import TILE_ROWS, aligned_zeros, product_tile, round_up
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    lane,
    load,
    load_part,
    splat,
    store,
    store_part,
)

_UNROLLED_LANES = 4 * LANES
_PREFETCH_DISTANCE = 6
_PANEL_BYTES = 1 << 15
_CHUNK_MULTIPLY_ADDS = 1 << 22


def rows_per_chunk(X: Matrix, n_columns: int) -> int:
    """Return how many rows of `X` to multiply by `n_columns` in one task."""
    return max(_CHUNK_MULTIPLY_ADDS // ((row_length(X) + 8) * max(n_columns, 4)), 96)


def multiply(A: Rows, B: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `A @ B + bias`. A dense `A` may be a transpose if `B` has several columns."""
    dense = isinstance(A, np.ndarray)
    if B.shape[1] == 1 or (dense and A.flags.c_contiguous and _too_narrow_for_tiles(B)):
        columns = np.ascontiguousarray(B.T)
        if dense:
            columns = np.zeros((B.shape[1], round_up(len(B), LANES)), B.dtype)
            columns[:, : len(B)] = B.T
        _dot_products(A, columns, bias, out)
    elif dense and len(A) > 1:
        _multiply_by_tiles(A, B, bias, out)
    else:
        _row_combinations(A, B, bias, out)


def _multiply_by_tiles(A: np.ndarray, B: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    if B.shape[1] > 2 * LANES and A.dtype != B.dtype:  # Once, and not again for each panel.
        A = read_only(A.astype(B.dtype))
    # A panel of two registers keeps the multipliers busy, and `LANES` of float32 fill only one.
    paired = (B.shape[1] + LANES - 1) // (2 * LANES) * 2 * LANES if B.itemsize == 4 else 0
    for start, stop, width in (0, paired, 2 * LANES), (paired, B.shape[1], LANES):
        if start < stop:
            # A transposed A needs shallow panels, so that its lines stay cached between tiles.
            depth = _PANEL_BYTES // (width * B.itemsize) if A.flags.c_contiguous else 128
            panel = aligned_zeros((min(len(B), depth), width), B.dtype)
            _tiled_product(A, B, bias, out, panel, start, stop, True if width > LANES else None)


def _too_narrow_for_tiles(B: np.ndarray) -> bool:
    """Return whether idle lanes would cost more than summing the lanes of a dot product does."""
    return B.shape[1] * (len(B) / LANES + 8) < 0.6 * len(B)


def multiply_transposed(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `A.T @ B`, for a dense `A`."""
    if B.shape[1] == 1:
        _row_combinations(B.reshape(1, -1), A, np.zeros(len(out), out.dtype), out.reshape(1, -1))
    else:
        multiply(A.T, B, np.zeros(B.shape[1], out.dtype), out)


@kernel
def _dot_products(A: Rows, columns: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for k in range(len(columns)):
            out[i, k] = bias[k] + lane(dot(A, i, columns[k]), 0)


@inline
def _combine(A: Rows, i: int, B: np.ndarray, k: int, sums: Vec, is_full: bool) -> Vec:
    """Add to `sums` a vector of each row of `B` that row `i` selects, from column `k` on."""
    start, stop = span(A, i)
    is_large = B.size * B.itemsize > _PANEL_BYTES
    for position in range(start, stop):
        j, value = cell(A, i, position)
        if is_large and k == 0:
            upcoming = cell(A, i, min(position + _PREFETCH_DISTANCE, stop - 1))[0]
            for column in range(0, min(B.shape[1], 96), 16):
                prefetch(B, (upcoming, column))
        row = load(B, (j, k), sums) if is_full else load_part(B, (j, k), B.shape[1] - k, sums)
        sums += value * convert(row, sums)
    return sums


@kernel
def _row_combinations(A: Rows, B: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for k in range(0, out.shape[1], _UNROLLED_LANES):
            count = out.shape[1] - k
            if count > LANES:
                wide = _combine(
                    A, i, B, k, load_part(bias, k, count, _UNROLLED_LANES), count >= _UNROLLED_LANES
                )
                store_part(out, (i, k), wide, count)
            else:
                narrow = _combine(A, i, B, k, load_part(bias, k, count, LANES), False)
                store_part(out, (i, k), narrow, count)


@specialise
def _panel_zeros(panel: Any, paired: Any) -> Any:
    lanes = LANES if isinstance(paired, types.NoneType) else 2 * LANES
    return lambda panel, paired: splat(panel.dtype.type(0), lanes)


@kernel
def _tiled_product(
    A: np.ndarray,
    B: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    panel: np.ndarray,
    start: int,
    stop: int,
    paired: bool | None,
) -> None:
    """Fill the columns from `start` to `stop`. The type of `paired` gives the panel's width."""
    zeros = _panel_zeros(panel, paired)
    for first in range(0, len(B), len(panel)):
        depth = min(len(panel), len(B) - first)
        part = A[:, first : first + depth]
        for k in range(start, stop, panel.shape[1]):
            count = out.shape[1] - k
            for j in range(depth):
                store(panel, (j, 0), load_part(B, (first + j, k), count, zeros))
            initial = load_part(bias, k, 0 if first else count, zeros)
            for row in range(0, len(out), TILE_ROWS):
                tile = product_tile(part, row, panel, 0, 0, depth, initial)
                # Load each row before storing the previous one, against store-forwarding stalls.
                n_rows = min(TILE_ROWS, len(out) - row)
                old = load_part(out, (row, k), count, zeros) if first else zeros
                for i in range(TILE_ROWS):
                    if i < n_rows:
                        sums = old + tile[i]
                        if first:
                            n_next = count if i + 1 < n_rows else 0
                            old = load_part(out, (row + i + 1, k), n_next, zeros)
                        store_part(out, (row + i, k), sums, count)
