"""Products of a dense or CSR matrix with a narrow dense one.

These shapes, many rows by a few classes, are where BLAS spends most of its time on packing. One
column is a dot product a row. Several rows of a dense matrix go through the register tile, against
a packed panel of the narrow matrix. Any other row sums the narrow matrix's rows that it selects.
Sums are in the dtype of the result.
"""

import numpy as np

from classwise.classifiers.linear.rows import Rows, cell, dot, span
from classwise.runtime.jit import kernel
from classwise.runtime.tile import TILE_ROWS, product_tile, round_up
from classwise.runtime.vector import LANES, lane, load, load_part, splat, store, store_part

_PANEL_DEPTH = 256
_WIDE = 4 * LANES


def add_product(A: Rows, B: np.ndarray, out: np.ndarray) -> None:
    """Add `A @ B` to `out`. A dense `A` may be a transpose if `B` has several columns."""
    dense = isinstance(A, np.ndarray)
    if B.shape[1] == 1:
        column = B.ravel()
        if dense:
            column = np.zeros(round_up(len(B), LANES), B.dtype)
            column[: len(B)] = B.ravel()
        _add_dots(A, column, out.ravel())
    elif dense and len(A) > 1:
        _add_tiles(A, B, out, np.empty((_PANEL_DEPTH, LANES), B.dtype))
    else:
        _add_combinations(A, B, out)


def add_transposed_product(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Add `A.T @ B` to `out`, for a dense `A`."""
    if B.shape[1] == 1:
        _add_combinations(B.reshape(1, -1), A, out.reshape(1, -1))
    else:
        add_product(A.T, B, out)


@kernel
def _add_dots(A: Rows, column: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += lane(dot(A, i, column), 0)


@kernel
def _add_combinations(A: Rows, B: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        start, stop = span(A, i)
        for k in range(0, out.shape[1], _WIDE):
            count = out.shape[1] - k
            sums = load_part(out, (i, k), count, _WIDE)
            for position in range(start, stop):
                j, value = cell(A, i, position)
                if count >= _WIDE:
                    sums += value * load(B, (j, k), _WIDE)
                else:
                    sums += value * load_part(B, (j, k), count, _WIDE)
            store_part(out, (i, k), sums, count)


@kernel
def _add_tiles(A: np.ndarray, B: np.ndarray, out: np.ndarray, panel: np.ndarray) -> None:
    zeros = splat(out.dtype.type(0), LANES)
    for first in range(0, len(B), len(panel)):
        depth = min(len(panel), len(B) - first)
        part = A[:, first : first + depth]
        for k in range(0, out.shape[1], LANES):
            count = out.shape[1] - k
            for j in range(depth):
                store(panel, (j, 0), load_part(B, (first + j, k), count, LANES))
            for row in range(0, len(out), TILE_ROWS):
                tile = product_tile(part, row, panel, 0, 0, depth, zeros)
                for i in range(min(TILE_ROWS, len(out) - row)):
                    sums = load_part(out, (row + i, k), count, LANES) + tile[i]
                    store_part(out, (row + i, k), sums, count)
