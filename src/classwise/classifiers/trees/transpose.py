"""Turning rows of a matrix into columns, a cache line at a time."""

import numpy as np
from numba import uint64

from classwise.classifiers.arrays import read_only
from classwise.runtime.jit import kernel

_BAND = 16


def copy_columns(X: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Copy `X[:, columns[j]]` to the start of `out[j]`, whichever way `X` lies."""
    if X.flags.c_contiguous:
        _transpose(read_only(X), columns, out)
    else:
        out[: len(columns), : len(X)] = X.T[columns]


@kernel
def _transpose(X: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    n_rows = X.shape[0]
    whole = n_rows - n_rows % _BAND
    for first in range(0, whole, _BAND):
        for j in range(len(columns)):
            column = uint64(columns[j])
            for i in range(_BAND):
                out[j, uint64(first + i)] = X[uint64(first + i), column]
    for i in range(whole, n_rows):
        for j in range(len(columns)):
            out[j, i] = X[i, columns[j]]
