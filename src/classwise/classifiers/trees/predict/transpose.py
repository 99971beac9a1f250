"""Copying chosen columns of a matrix into rows, a cache line at a time.

NumPy takes a column at a time, and so reads each cache line of a C-ordered matrix many times.
"""

import numpy as np
from numba import uint64

from classwise.classifiers.arrays import read_only
from classwise.runtime.jit import kernel

_ROWS_PER_PASS = 16


def copy_columns(X: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Copy `X[:, columns[j]]` to the start of `out[j]`, whatever the memory order of `X`."""
    if X.flags.c_contiguous:
        _transpose(read_only(X), columns, out)
    else:
        out[: len(columns), : len(X)] = X.T[columns]


@kernel
def _transpose(X: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    n_rows = X.shape[0]
    whole = n_rows - n_rows % _ROWS_PER_PASS
    for first in range(0, whole, _ROWS_PER_PASS):
        for j in range(len(columns)):
            column = uint64(columns[j])
            for i in range(_ROWS_PER_PASS):
                out[j, uint64(first + i)] = X[uint64(first + i), column]
    for i in range(whole, n_rows):
        for j in range(len(columns)):
            out[j, i] = X[i, columns[j]]
