"""The one form in which matrices reach a kernel.

Numba compiles again for each dtype, layout and read-only flag, so input is brought to one of few
forms at the boundary: a read-only, C-ordered float32 or float64 array, or a canonical CSR array.
"""

from typing import Any

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.tile import aligned_empty, round_up
from classwise.runtime.vector import (
    LANES,
    Vec,
    interleave,
    load,
    load_part,
    section,
    splat,
    store,
    total,
    where,
)

Matrix = Any  # A dense array or a CSR array, in the form that `as_matrix` gives.

_CHUNK_ELEMENTS = 1 << 20
_TILE = 8  # The transpose works on tiles of this many rows and columns.
_BLOCK_ROWS = 64  # Rows that are filled together, so that their cache lines are written whole.
_UNROLLED_LANES = 4 * LANES


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a C-ordered view that cannot be written, copying only if the order calls for it."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def as_matrix(X: Any, n_jobs: int | None = None, by_columns: bool = False) -> Matrix:
    """Return a float array or sparse matrix in the kernels' form, leaving `X` as it is.

    With `by_columns`, an array in Fortran order stays so, which saves a copy.
    """
    if not isinstance(X, np.ndarray):
        return _canonical_csr(X)
    if by_columns and X.flags.f_contiguous:
        return read_only(X.T).T
    if X.flags.c_contiguous or not X.flags.f_contiguous or min(X.shape) < _TILE:
        return read_only(X)
    # A tiled, threaded transpose: NumPy's own copy to C order runs on one thread.
    columns, rows = read_only(X.T), aligned_empty(X.shape, X.dtype)
    size = round_up(_CHUNK_ELEMENTS // X.shape[1] + 1, _BLOCK_ROWS)
    for_chunks(lambda start, stop: _transpose(columns, start, stop, rows), len(X), size, n_jobs)
    return read_only(rows)


@inline
def _interleave_columns(columns: np.ndarray, i: int, j: int) -> Vec:
    """Return every second column of the tile at row `i` and column `j`, in row-major order."""
    return interleave(
        interleave(load(columns, (j, i), _TILE), load(columns, (j + 4, i), _TILE)),
        interleave(load(columns, (j + 2, i), _TILE), load(columns, (j + 6, i), _TILE)),
    )


@kernel
def _transpose(columns: np.ndarray, start: int, stop: int, rows: np.ndarray) -> None:
    """Fill `rows` from `start` to `stop`. A tile that would cross an edge is shifted back."""
    for block in range(start, stop, _BLOCK_ROWS):
        for column in range(0, len(columns), _TILE):
            for row in range(block, min(block + _BLOCK_ROWS, stop), _TILE):
                i, j = min(row, len(rows) - _TILE), min(column, len(columns) - _TILE)
                tile = interleave(
                    _interleave_columns(columns, i, j), _interleave_columns(columns, i, j + 1)
                )
                store(rows, (i, j), section(tile, 0, _TILE))
                store(rows, (i + 1, j), section(tile, 8, _TILE))
                store(rows, (i + 2, j), section(tile, 16, _TILE))
                store(rows, (i + 3, j), section(tile, 24, _TILE))
                store(rows, (i + 4, j), section(tile, 32, _TILE))
                store(rows, (i + 5, j), section(tile, 40, _TILE))
                store(rows, (i + 6, j), section(tile, 48, _TILE))
                store(rows, (i + 7, j), section(tile, 56, _TILE))


def _canonical_csr(X: Any) -> Matrix:
    """Return CSR with sorted, distinct columns, and int32 indices wherever they fit."""
    from scipy.sparse import csr_array

    if isinstance(X, csr_array) and X.indices.dtype == np.int32 and _is_canonical(X):
        return X
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    index = np.int32 if max(X.nnz, *X.shape) < 2**31 else np.int64
    parts = X.data, X.indices.astype(index, copy=False), X.indptr.astype(index, copy=False)
    canonical = csr_array(parts, shape=X.shape)
    canonical.data, canonical.indices, canonical.indptr = map(read_only, parts)
    canonical.has_canonical_format = True
    return canonical


def _is_canonical(X: Any) -> bool:
    flags = [part.flags for part in (X.data, X.indices, X.indptr)]
    return all(f.c_contiguous and not f.writeable for f in flags) and X.has_canonical_format


@kernel
def _all_finite(values: np.ndarray, allow_nan: bool) -> bool:
    zero_or_nan = splat(values.dtype.type(0), _UNROLLED_LANES)
    for i in range(0, len(values), _UNROLLED_LANES):
        count = len(values) - i
        x = (
            load(values, i, _UNROLLED_LANES)
            if count >= _UNROLLED_LANES
            else load_part(values, i, count, _UNROLLED_LANES)
        )
        zero_or_nan += 0 * (where(x == x, x, 0) if allow_nan else x)  # Infinity times zero is NaN.
    return total(zero_or_nan) == 0


def is_finite(X: Matrix, allow_nan: bool = False, n_jobs: int | None = None) -> bool:
    """Return whether `X` is free of infinities, and of NaN unless that is allowed."""
    values = X.ravel("K") if isinstance(X, np.ndarray) else X.data

    def check(start: int, stop: int) -> bool:
        return _all_finite(values[start:stop], allow_nan)

    return all(for_chunks(check, len(values), _CHUNK_ELEMENTS, n_jobs))
