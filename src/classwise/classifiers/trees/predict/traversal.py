"""The plain traversal: the definition of the leaf that a row reaches.

It reads a `TreePredictor`'s arrays as they are stored, so it needs no preparation. Every faster
path must give the same leaves.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types, uint32, uint64

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.rows import as_rows, span
from classwise.runtime.jit import inline, kernel, specialise
from classwise.runtime.scalar import read

LEAF = -1
"""The `feature` of a leaf."""

_MAX_NARROW_WIDTH = 4  # So few values a leaf are added faster a column at a time.


class TreeArrays(NamedTuple):
    """The arrays of a `TreePredictor`, as kernels take them: read-only, and none of them None."""

    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    missing_left: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    categorical: np.ndarray
    category_sets: np.ndarray


def traverse(trees: TreeArrays, X: Matrix) -> np.ndarray:
    """Return the leaf that each row reaches in each tree, counted from that tree's root."""
    leaves = np.empty((X.shape[0], len(trees.starts) - 1), np.int32)
    _traverse(trees, as_rows(as_matrix(X)), leaves)
    return leaves


@kernel
def _traverse(trees: TreeArrays, X: Any, leaves: np.ndarray) -> None:
    for tree in range(leaves.shape[1]):
        root = trees.starts[tree]
        for row in range(len(leaves)):
            node = uint64(root)
            while trees.feature[node] != LEAF:
                value = _value_at(X, row, trees.feature[node])
                left = root + trees.child[node]
                node = uint64(left if _goes_left(trees, node, value) else left + 1)
            leaves[row, tree] = node - uint64(root)


@inline
def _goes_left(trees: TreeArrays, node: int, value: float) -> bool:
    if read(trees.categorical, trees.feature[node]):
        if 0 <= value < 256 and value == int(value):
            left_codes, code = trees.category_sets[int(trees.threshold[node])], int(value)
            return (left_codes[code // 8] >> code % 8) & 1 == 1
        return trees.missing_left[node]
    return (value <= trees.threshold[node]) | (np.isnan(value) & trees.missing_left[node])


@specialise
def _value_at(X: Any, row: Any, column: Any) -> Any:
    """Return `X[row, column]` of a dense matrix or, by binary search, of a CSR matrix."""

    def search(X: Any, row: int, column: int) -> float:
        data, columns, _ = X
        low, stop = span(X, row)
        high = stop
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if read(columns, middle) < column else (low, middle)
        return data[low] if low < stop and columns[low] == column else 0.0

    if isinstance(X, types.Array):
        return lambda X, row, column: read(X, (row, column))
    return search


@kernel
def add_traversed(
    leaves: np.ndarray, trees: TreeArrays, first: int, stop: int, n_pure: int, scores: np.ndarray
) -> None:
    """Add to `scores` the values of the `leaves` that `traverse` found in trees `first:stop`."""
    for tree in range(first, stop):
        value_rows = trees.child[trees.starts[tree] :]
        add_values(tree, leaves[:, tree], value_rows, trees.values, n_pure, scores)


@inline
def add_values(
    tree: int,
    leaves: np.ndarray,
    value_rows: np.ndarray,
    values: np.ndarray,
    n_pure: int,
    scores: np.ndarray,
) -> None:
    """Add `values[value_rows[leaves]]` to a tree's scores. `values[:n_pure]` is the identity."""
    width = values.shape[1]
    if width <= _MAX_NARROW_WIDTH:
        column = uint64(tree * width % scores.shape[1])
        for k in range(width):
            for row in range(len(leaves)):
                scores[row, column + uint64(k)] += values[uint32(read(value_rows, leaves[row])), k]
        return
    for row in range(len(leaves)):
        value_row = uint32(read(value_rows, leaves[row]))
        if value_row < n_pure:
            scores[row, value_row] += 1.0
        else:
            for k in range(width):
                scores[row, k] += values[value_row, k]
