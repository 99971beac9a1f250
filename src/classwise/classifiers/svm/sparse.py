"""Blocks of the kernel matrix of sparse rows, in float64, through an inverted index."""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.rows import Rows, cell, span, squared_norm, squared_norms
from classwise.classifiers.svm.gram import KernelFunction, apply_kernel
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, write


class InvertedIndex(NamedTuple):
    """Column `j` has the entries `starts[j]:starts[j + 1]`, in the order of their points."""

    starts: np.ndarray
    points: np.ndarray
    values: np.ndarray
    squared_norms: np.ndarray


def invert(X: Matrix, rows: np.ndarray, width: int) -> InvertedIndex:
    """Return the index of some rows of a CSR matrix, with empty points up to `width`."""
    chosen = as_matrix(X[rows])
    columns = chosen.tocsc()
    norms = np.zeros(width)
    norms[: len(rows)] = squared_norms(chosen, np.float64)
    starts, points = columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False)
    return InvertedIndex(starts, points, columns.data.astype(np.float64, copy=False), norms)


@inline
def _lower_bound(values: np.ndarray, low: int, high: int, target: int) -> int:
    while low < high and read(values, low) < target:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if read(values, middle) < target else (low, middle)
    return low


@kernel
def fill_sparse(
    function: KernelFunction,
    X: Rows,
    rows: np.ndarray,
    index: InvertedIndex,
    out: np.ndarray,
    slots: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the kernel of some rows of `X` and a range of the points of `index`."""
    starts, points, values, norms = index
    for i, row in enumerate(rows):
        products = out[slots[i]]
        for j in range(start, stop):
            write(products, j, 0)
        for position in range(*span(X, row)):
            column, value = cell(X, row, position)
            first, end = read(starts, column), read(starts, column + 1)
            if stop - start < len(norms):
                first = _lower_bound(points, first, end, start)
                end = _lower_bound(points, first, end, stop)
            for entry in range(first, end):
                j = read(points, entry)
                write(products, j, read(products, j) + value * read(values, entry))
        row_norm = squared_norm(X, row, norms)
        apply_kernel(function, products[start:stop], row_norm, norms[start:stop])
