"""Following rows down trees as both are stored, where laying them out would not pay.

A block of rows, one in each *lane*, goes down a level at a time with no branch, so the lanes' cache
misses overlap. Lane `i` has feature `f` at `values[places[f] + i * step]`. For a dense matrix those
are its own cells. A sparse block is first spread out, with a line of lanes for each feature that a
split tests, and a spare line at place 0 for all the others.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.rows import Rows, as_rows, cell, span
from classwise.classifiers.trees.walk import add_values, exceeds
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write

_BLOCK = 64
_STEPS = 3
_DENSE_ROWS_PER_TASK, _SPARSE_ROWS_PER_TASK = 5120, 2048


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


class Trees(NamedTuple):
    """The arrays of a `TreePredictor` that has no categorical split."""

    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    missing_left: np.ndarray


class Follower:
    """Sends matrices down some trees."""

    def __init__(self, trees: Trees, n_features: int) -> None:
        self._trees, self._n_features = trees, n_features

    def for_each(
        self, visit: Callable[[slice, Followed], None], X: Matrix, n_jobs: int | None
    ) -> None:
        """Call `visit` for each run of rows."""
        X, starts = as_matrix(X, by_columns=True), self._trees.starts

        def visit_run(first: int, stop: int) -> None:
            leaves = np.empty((stop - first, len(starts) - 1), np.int32)
            scratch = np.empty((2, _BLOCK), np.uint32)
            _follow(self._trees, *self._cells(X, first, stop), scratch, leaves)
            visit(slice(first, stop), Followed(starts, leaves))

        most = _DENSE_ROWS_PER_TASK if isinstance(X, np.ndarray) else _SPARSE_ROWS_PER_TASK
        n_runs = X.shape[0] // most + 1
        for_chunks(visit_run, X.shape[0], X.shape[0] // n_runs + 1, n_jobs)

    def _cells(self, X: Matrix, first: int, stop: int) -> tuple[Rows, np.ndarray, np.ndarray, int]:
        """Give the stored cells, or None for dense rows, and then `values`, `places` and `step`."""
        if isinstance(X, np.ndarray):
            step, stride = (X.shape[1], 1) if X.flags.c_contiguous else (1, len(X))
            return None, X.ravel("K")[first * step :], np.arange(X.shape[1]) * stride, step
        places, size = self._lines
        return as_rows(X, first, stop), np.zeros(size, X.dtype), places, 1

    @cached_property
    def _lines(self) -> tuple[np.ndarray, int]:
        """The place of each feature's line in a sparse block, and the size of all the lines."""
        used, places = np.zeros(self._n_features + 1, bool), np.zeros(self._n_features, np.int64)
        used[self._trees.feature] = True  # Leaves flag the last place.
        columns = np.flatnonzero(used[:-1])
        places[columns] = np.arange(1, len(columns) + 1) * _BLOCK
        return places, (len(columns) + 1) * _BLOCK


@kernel
def _follow(
    trees: Trees,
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
            _spread(stored, first, stop, values, places, False)
            block = values
        for tree in range(leaves.shape[1]):
            _descend(trees, tree, block, places, step, scratch, leaves[first:stop])
        if stored is not None:
            _spread(stored, first, stop, values, places, True)


@inline
def _descend(
    trees: Trees,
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
def _spread(
    stored: Rows, first: int, stop: int, values: np.ndarray, places: np.ndarray, erase: bool
) -> None:
    for row in range(first, stop):
        for position in range(*span(stored, row)):
            feature, value = cell(stored, row, position)
            write(values, read(places, feature) + row - first, 0 if erase else value)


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
