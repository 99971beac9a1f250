"""Products of a dense or CSR matrix with a narrow dense one.

These shapes, many rows by a few classes, are where BLAS spends most of its time on packing. Very
few columns are a dot product each. With more, several rows of a dense matrix go through the
register tile, against a packed panel of the narrow matrix, and any other row sums the narrow
matrix's rows that it selects. Sums are in the dtype of the result.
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

_WIDE = 4 * LANES
_AHEAD = 6
_PANEL_BYTES = 1 << 15
_RUN_PRODUCTS = 1 << 22


def rows_per_chunk(X: Matrix, n_columns: int) -> int:
    """Return how many rows of `X` to multiply by `n_columns` in one task."""
    return max(_RUN_PRODUCTS // ((row_length(X) + 8) * max(n_columns, 4)), 96)


def multiply(A: Rows, B: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `A @ B + bias`. A dense `A` may be a transpose if `B` has several columns."""
    dense = isinstance(A, np.ndarray)
    if B.shape[1] == 1 or (dense and A.flags.c_contiguous and _too_narrow_for_tiles(B)):
        columns = np.ascontiguousarray(B.T)
        if dense:
            columns = np.zeros((B.shape[1], round_up(len(B), LANES)), B.dtype)
            columns[:, : len(B)] = B.T
        _dots(A, columns, bias, out)
    elif dense and len(A) > 1:
        _multiply_by_tiles(A, B, bias, out)
    else:
        _combinations(A, B, bias, out)


def _multiply_by_tiles(A: np.ndarray, B: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    if B.shape[1] > 2 * LANES and A.dtype != B.dtype:  # Once, and not again for each panel.
        A = read_only(A.astype(B.dtype))
    # A panel of two registers keeps the multipliers busy, and `LANES` of float32 fill only one.
    paired = (B.shape[1] + LANES - 1) // (2 * LANES) * 2 * LANES if B.itemsize == 4 else 0
    for start, stop, width in (0, paired, 2 * LANES), (paired, B.shape[1], LANES):
        if start < stop:
            # Rows are best read whole; a transpose's lines must last from one tile to the next.
            depth = _PANEL_BYTES // (width * B.itemsize) if A.flags.c_contiguous else 128
            panel = aligned_zeros((min(len(B), depth), width), B.dtype)
            _tiles(A, B, bias, out, panel, start, stop, True if width > LANES else None)


def _too_narrow_for_tiles(B: np.ndarray) -> bool:
    """Return whether idle lanes would cost more than summing the lanes of a dot product does."""
    return B.shape[1] * (len(B) / LANES + 8) < 0.6 * len(B)


def multiply_transposed(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `A.T @ B`, for a dense `A`."""
    if B.shape[1] == 1:
        _combinations(B.reshape(1, -1), A, np.zeros(len(out), out.dtype), out.reshape(1, -1))
    else:
        multiply(A.T, B, np.zeros(B.shape[1], out.dtype), out)


@kernel
def _dots(A: Rows, columns: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for k in range(len(columns)):
            out[i, k] = bias[k] + lane(dot(A, i, columns[k]), 0)


@inline
def _combine(A: Rows, i: int, B: np.ndarray, k: int, sums: Vec, whole: bool) -> Vec:
    """Add to `sums` a vector of each row of `B` that row `i` selects, from column `k` on."""
    (start, stop), is_large = span(A, i), B.size * B.itemsize > _PANEL_BYTES
    for position in range(start, stop):
        j, value = cell(A, i, position)
        if is_large and k == 0:
            later = cell(A, i, min(position + _AHEAD, stop - 1))[0]
            for column in range(0, min(B.shape[1], 96), 16):
                prefetch(B, (later, column))
        row = load(B, (j, k), sums) if whole else load_part(B, (j, k), B.shape[1] - k, sums)
        sums += value * convert(row, sums)
    return sums


@kernel
def _combinations(A: Rows, B: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for k in range(0, out.shape[1], _WIDE):
            count = out.shape[1] - k
            if count > LANES:
                wide = _combine(A, i, B, k, load_part(bias, k, count, _WIDE), count >= _WIDE)
                store_part(out, (i, k), wide, count)
            else:
                narrow = _combine(A, i, B, k, load_part(bias, k, count, LANES), False)
                store_part(out, (i, k), narrow, count)


@specialise
def _panel_zeros(panel: Any, paired: Any) -> Any:
    lanes = LANES if isinstance(paired, types.NoneType) else 2 * LANES
    return lambda panel, paired: splat(panel.dtype.type(0), lanes)


@kernel
def _tiles(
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
                # Each row is read before the one above is written, which it would have to wait for.
                n_rows, n_old = min(TILE_ROWS, len(out) - row), count if first else 0
                old = load_part(out, (row, k), n_old, zeros) if first else zeros
                for i in range(TILE_ROWS):
                    if i < n_rows:
                        sums = old + tile[i]
                        if first:
                            old = load_part(out, (row + i + 1, k), n_old * (i + 1 < n_rows), zeros)
                        store_part(out, (row + i, k), sums, count)
