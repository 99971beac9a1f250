"""Blocks of the kernel matrix of sparse rows, in float64, through an inverted index."""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.rows import Rows, as_rows, cell, span, squared_norm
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
    size = (X.indptr[rows + 1] - X.indptr[rows]).sum()
    starts = np.zeros(X.shape[1] + 2, np.int64)
    index = InvertedIndex(starts, np.empty(size, np.int32), np.empty(size), np.zeros(width))
    _invert(as_rows(X), rows, index)
    return index


@kernel
def _invert(X: Rows, rows: np.ndarray, index: InvertedIndex) -> None:
    """Counting sort. Filling a column moves its start to its end, which is the next's start."""
    starts = index.starts
    for row in rows:
        for position in range(*span(X, row)):
            starts[cell(X, row, position)[0] + 2] += 1
    for column in range(1, len(starts)):
        starts[column] += starts[column - 1]
    for point, row in enumerate(rows):
        index.squared_norms[point] = squared_norm(X, row, index.squared_norms)
        for position in range(*span(X, row)):
            column, value = cell(X, row, position)
            entry = starts[column + 1]
            index.points[entry], index.values[entry], starts[column + 1] = point, value, entry + 1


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
    starts, points, values, squared_norms = index
    for i, row in enumerate(rows):
        products = out[slots[i]]
        for j in range(start, stop):
            write(products, j, 0)
        for position in range(*span(X, row)):
            column, value = cell(X, row, position)
            first, end = read(starts, column), read(starts, column + 1)
            if stop - start < len(squared_norms):
                first = _lower_bound(points, first, end, start)
                end = _lower_bound(points, first, end, stop)
            for entry in range(first, end):
                j = read(points, entry)
                write(products, j, read(products, j) + value * read(values, entry))
        row_norm = squared_norm(X, row, squared_norms)
        apply_kernel(function, products[start:stop], row_norm, squared_norms[start:stop])
