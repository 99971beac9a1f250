"""Cutting a matrix into blocks of rows that stay in the cache while every tree passes over them.

Each block is transposed. A dense one keeps the features that some split uses. A sparse one has a
line of zeros, a line for each such feature that it stores, and a spare line for all other features.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.trees.predict.bitvectors import (
    REGISTER_BITS,
    WORD_BITS,
    TransposedRows,
    allocate_bitvectors,
    evaluate_shared,
)
from classwise.classifiers.trees.predict.interleaved import BATCH_SIZE, RowBlock
from classwise.classifiers.trees.predict.packed import PackedTrees, pack_trees
from classwise.classifiers.trees.predict.top_levels import MAX_TOP_NODES, TopLevels, find_top_levels
from classwise.classifiers.trees.predict.transpose import copy_columns
from classwise.classifiers.trees.predict.traversal import TreeArrays
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks, n_threads
from classwise.runtime.tile import aligned_empty, aligned_zeros, round_up

# A block should fit the second-level cache. Each block reads all the trees again, though, so where
# those are the larger, a larger block is the lesser cost.
_BLOCK_CELLS, _LARGE_BLOCK_CELLS = 1 << 17, 1 << 19
# Very wide rows get fewer to a block rather than a block beyond this.
_MAX_BLOCK_CELLS = 1 << 22
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 256, 10_240
# Bit vectors go faster over this many rows, which are worth a block of this size.
_PREFERRED_ROWS, _PREFERRED_CELLS = 1024, 1 << 20
# Small trees lie wholly in their top levels, with one value a leaf. They take far less time than
# others, and share far more conditions.
_SMALL_TRAVERSALS_PER_CALL, _TRAVERSALS_PER_CALL = 1 << 25, 1 << 23
_SMALL_SHARED_BITS, _SHARED_CONDITIONS_PER_FEATURE = 1 << 26, 16
# Work is counted in cells transposed. Less than this is done sooner on one thread.
_CELLS_PER_TRAVERSAL, _MIN_PARALLEL_CELLS, _MIN_PARALLEL_ROWS = 16, 1 << 18, 512
# Keeps the lines of a block from falling on the same cache sets.
_PADDING = 16


class RowBlocker:
    """Prepares blocks of rows for some trees, which it lays out once for each precision."""

    def __init__(self, trees: TreeArrays) -> None:
        self._trees, self._n_trees = trees, len(trees.starts) - 1
        used = np.zeros(len(trees.categorical) + 1, bool)
        _mark_used(trees.feature, used)
        # Never none, since a leaf reads the first.
        self._columns = np.flatnonzero(used[:-1]) if used[:-1].any() else np.zeros(1, np.int64)
        self._in_order = np.arange(len(self._columns) + 1, dtype=np.uint32)
        self._feature_numbers = np.full(len(trees.categorical), len(self._columns))
        self._feature_numbers[self._columns] = self._in_order[:-1]
        if trees.values.shape[1] == 1 and np.diff(trees.starts).max(initial=0) <= MAX_TOP_NODES:
            self._max_rows = self._rows_that_fit(_SMALL_TRAVERSALS_PER_CALL)
            self._max_shared = _SMALL_SHARED_BITS // max(self._max_rows, REGISTER_BITS)
        else:
            self._max_rows = self._rows_that_fit(_TRAVERSALS_PER_CALL)
            self._max_shared = _SHARED_CONDITIONS_PER_FEATURE * len(self._columns)
        self._layouts: dict[np.dtype, tuple[PackedTrees, TopLevels]] = {}

    def for_each(
        self, visit: Callable[[slice, RowBlock], None], X: Matrix, n_jobs: int | None
    ) -> None:
        """Call `visit` with each block's range of rows and the block, on several threads."""
        if X.dtype not in self._layouts:
            packed = pack_trees(self._trees, self._feature_numbers, X.dtype, n_jobs)
            self._layouts[X.dtype] = packed, find_top_levels(self._trees, packed, self._max_shared)
        packed, top = self._layouts[X.dtype]
        transpose = self._transpose_dense
        if sparse.issparse(X):
            X, transpose = X.tocsr(), self._transpose_sparse
        work = X.shape[0] * (len(self._columns) + _CELLS_PER_TRAVERSAL * self._n_trees)
        if work < _MIN_PARALLEL_CELLS:
            n_jobs = 1

        def visit_block(first: int, stop: int) -> None:
            rows, vectors = transpose(X, first, stop), allocate_bitvectors(top, stop - first)
            evaluate_shared(vectors, rows, packed.category_sets)
            scratch = np.empty((4, BATCH_SIZE), np.uint32)
            visit(slice(first, stop), RowBlock(packed, rows, vectors, scratch))

        for_chunks(visit_block, X.shape[0], self._block_rows(X.shape[0], n_jobs), n_jobs)

    def _transpose_dense(self, X: Matrix, first: int, stop: int) -> TransposedRows:
        n_rows = stop - first
        values = aligned_empty((len(self._columns), _padded(n_rows)), X.dtype)
        copy_columns(X[first:stop], self._columns, values)
        is_plain = not len(self._trees.category_sets) and not np.isnan(values[:, :n_rows].min())
        return TransposedRows(values, self._in_order, n_rows, is_plain)

    def _transpose_sparse(self, X: Matrix, first: int, stop: int) -> TransposedRows:
        n_rows, indptr = stop - first, X.indptr[first : stop + 1]
        stored = slice(indptr[0], indptr[-1])
        features = self._feature_numbers[X.indices[stored]]
        positions = np.zeros_like(self._in_order)
        positions[features] = positions[-1] = 1  # The last stands for all unused features.
        positions *= positions.cumsum(dtype=np.uint32)
        values = aligned_zeros((int(positions[-1]) + 1, _padded(n_rows)), X.dtype)
        rows = np.repeat(np.arange(n_rows), indptr[1:] - indptr[:-1])
        np.add.at(values.reshape(-1), positions[features] * values.shape[1] + rows, X.data[stored])
        return TransposedRows(values, positions, n_rows, False)

    def _rows_that_fit(self, traversals_per_call: int) -> int:
        """Return the most rows for a block that fits the cache, and whose kernel call is short."""
        width = len(self._columns)
        cells = min(max(len(self._trees.feature), _BLOCK_CELLS), _LARGE_BLOCK_CELLS)
        n_rows = min(cells // width, traversals_per_call // max(self._n_trees, 1))
        n_rows = max(n_rows, min(_PREFERRED_ROWS, _PREFERRED_CELLS // width), _MIN_BLOCK_ROWS)
        return max(1, min(n_rows, _MAX_BLOCK_ROWS, _MAX_BLOCK_CELLS // width))

    def _block_rows(self, n_rows: int, n_jobs: int | None) -> int:
        """Choose equal blocks that keep the threads evenly busy."""
        if n_rows <= self._max_rows and n_rows < _MIN_PARALLEL_ROWS:
            return self._max_rows
        threads = n_threads(n_jobs)
        n_blocks = -(-n_rows // (self._max_rows * threads)) * threads
        return min(self._max_rows, round_up(-(-n_rows // n_blocks), WORD_BITS))


def _padded(n_rows: int) -> int:
    return round_up(n_rows, WORD_BITS) + _PADDING


@kernel
def _mark_used(feature: np.ndarray, used: np.ndarray) -> None:
    """Flag each feature that a split tests; leaves flag the last element."""
    for index in range(len(feature)):
        used[feature[index]] = True
