"""Following rows down trees as both are stored, where laying them out would not pay.

A block of rows, one in each *lane*, goes down a level at a time with no branch, so the lanes' cache
misses overlap. Lane `i` has feature `f` at `values[places[f] + i * step]`. For a dense matrix those
are its own cells. A sparse block is first spread out, with a line of lanes for each feature that it
stores, and a line of zeros at place 0 for all the others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.rows import Rows, as_rows, cell, span
from classwise.classifiers.trees.walk import add_values, exceeds
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import splat, store

_BLOCK = 32
_STEPS = 3
_DENSE_ROWS_PER_TASK, _SPARSE_ROWS_PER_TASK = 5120, 768


class Followed(NamedTuple):
    """The leaf that some rows reached in each tree. It has the methods of a `Slab`."""

    starts: np.ndarray
    leaves: np.ndarray

    def find_leaves(self, leaves: np.ndarray) -> None:
        """Write the leaves, numbered within their trees."""
        leaves[:] = self.leaves

    def add_leaves(self, *arguments: Any) -> None:
        """Add the leaves of some trees to their rows' scores."""
        _add_leaves(*self, *arguments)


class Follower(NamedTuple):
    """Sends matrices down the arrays of a `TreePredictor` that has no categorical split."""

    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    missing_left: np.ndarray

    def for_each(
        self, visit: Callable[[slice, Followed], None], X: Matrix, n_jobs: int | None
    ) -> None:
        """Call `visit` for each run of rows."""
        X, n_trees = as_matrix(X, by_columns=True), len(self.starts) - 1

        def visit_run(first: int, stop: int) -> None:
            leaves = np.empty((stop - first, n_trees), np.int32)
            _follow(self, *_cells(X, first, stop), np.empty((2, _BLOCK), np.uint32), leaves)
            visit(slice(first, stop), Followed(self.starts, leaves))

        size = _DENSE_ROWS_PER_TASK if isinstance(X, np.ndarray) else _SPARSE_ROWS_PER_TASK
        for_chunks(visit_run, X.shape[0], size, n_jobs)


def _cells(X: Matrix, first: int, stop: int) -> tuple[Rows | None, np.ndarray, np.ndarray, int]:
    """Give the stored cells if the rows are sparse, and then `values`, `places` and `step`."""
    n_rows, n_features = X.shape
    if isinstance(X, np.ndarray):
        step, stride = (n_features, 1) if X.flags.c_contiguous else (1, n_rows)
        return None, X.ravel("K")[first * step :], np.arange(n_features) * stride, step
    stored = as_rows(X, first, stop)
    n_lines = min(int(stored[2][-1] - stored[2][0]), n_features) + 2
    return stored, np.empty(n_lines * _BLOCK, X.dtype), np.zeros(n_features, np.int64), 1


@kernel
def _follow(
    trees: Follower,
    stored: Rows | None,
    values: np.ndarray,
    places: np.ndarray,
    step: int,
    scratch: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for first in range(0, len(leaves), _BLOCK):
        stop, block = min(first + _BLOCK, len(leaves)), values[first * step :]
        if stored is not None:
            _spread(stored, first, stop, values, places)
            block = values
        for tree in range(leaves.shape[1]):
            _descend(trees, tree, block, places, step, scratch, leaves[first:stop])
        if stored is not None:
            for position in range(span(stored, first)[0], span(stored, stop - 1)[1]):
                write(places, cell(stored, first, position)[0], 0)


@inline
def _descend(
    trees: Follower,
    tree: int,
    values: np.ndarray,
    places: np.ndarray,
    step: int,
    scratch: np.ndarray,
    leaves: np.ndarray,
) -> None:
    root, lanes, nodes = trees.starts[tree], scratch[0], scratch[1]
    feature, threshold = trees.feature[root:], trees.threshold[root:]
    child, missing_left = trees.child[root:], trees.missing_left[root:]
    for lane in range(len(leaves)):
        lanes[lane], nodes[lane] = lane, 0
    n_lanes, found = len(leaves), leaves[:, tree]
    while n_lanes:
        for _ in range(_STEPS):
            for i in range(n_lanes):
                node, is_split = nodes[i], feature[nodes[i]] >= 0
                value = read(values, read(places, feature[node] * is_split) + lanes[i] * step)
                below = child[node] + exceeds(value, threshold[node], not missing_left[node])
                nodes[i] = node + (below - node) * is_split
        kept = 0
        for i in range(n_lanes):
            lane, node = lanes[i], nodes[i]
            lanes[uint64(kept)], nodes[uint64(kept)], found[lane] = lane, node, node
            kept += feature[node] >= 0
        n_lanes = kept


@inline
def _spread(stored: Rows, first: int, stop: int, values: np.ndarray, places: np.ndarray) -> None:
    end, zeros = _BLOCK, splat(values.dtype.type(0), _BLOCK)
    store(values, 0, zeros)
    for row in range(first, stop):
        for position in range(*span(stored, row)):
            feature, value = cell(stored, row, position)
            store(values, end, zeros)
            place = read(places, feature) or end
            write(places, feature, place)
            write(values, place + row - first, value)
            end += _BLOCK * (place == end)


@kernel
def _add_leaves(
    starts: np.ndarray,
    leaves: np.ndarray,
    first_tree: int,
    stop_tree: int,
    value_rows: np.ndarray,
    values: np.ndarray,
    n_pure: int,
    totals: np.ndarray,
) -> None:
    for tree in range(first_tree, stop_tree):
        add_values(tree, leaves[:, tree], value_rows[starts[tree] :], values, n_pure, totals)
