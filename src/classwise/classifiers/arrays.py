"""The one form in which matrices reach a kernel.

Numba compiles again for each dtype, layout and read-only flag, so input is brought to one of few
forms at the boundary: a read-only, C-ordered float32 or float64 array, or a canonical CSR array.
"""

from typing import Any

import numpy as np

from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks

Matrix = Any  # A dense array or a CSR array, in the form that `as_matrix` gives.

_CELLS_A_CHUNK = 1 << 20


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
    if X.flags.c_contiguous:
        return read_only(X)
    if by_columns and X.flags.f_contiguous:
        return read_only(X.T).T
    rows = np.empty(X.shape, X.dtype)
    block = max(64, (1 << 17) // max(1, X.shape[1]))  # Transposing in blocks stays in the cache.
    for_chunks(lambda a, b: np.copyto(rows[a:b], X[a:b]), len(X), block, n_jobs)
    return read_only(rows)


def _canonical_csr(X: Any) -> Matrix:
    """Return CSR with sorted, distinct columns, and int32 indices wherever they fit."""
    from scipy.sparse import csr_array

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


@kernel
def _count_non_finite(values: np.ndarray, allow_nan: bool) -> int:
    infinite = missing = 0
    for i in range(len(values)):
        infinite += abs(values[i]) == np.inf
        missing += values[i] != values[i]
    return infinite if allow_nan else infinite + missing


def is_finite(X: Matrix, allow_nan: bool = False, n_jobs: int | None = None) -> bool:
    """Return whether `X` is free of infinities, and of NaN unless that is allowed."""
    values = X.ravel("K") if isinstance(X, np.ndarray) else X.data

    def count(start: int, stop: int) -> int:
        return _count_non_finite(values[start:stop], allow_nan)

    return not any(for_chunks(count, len(values), _CELLS_A_CHUNK, n_jobs))
