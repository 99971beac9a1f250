"""Cutting a matrix into slabs of rows, each transposed into a tile for the trees to walk.

A dense tile has a row for each feature that some split uses. A sparse one has a row of zeros, and
one for each such feature that the slab stores. Both end with a spare row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import read_only
from classwise.classifiers.trees import walk
from classwise.classifiers.trees.routes import Routes, empty_routes, lay_out, mark_used
from classwise.classifiers.trees.transpose import copy_columns
from classwise.runtime.pool import for_chunks, n_threads
from classwise.runtime.tile import aligned_empty, aligned_zeros

# A tile should stay in the second-level cache while every tree passes over it. Each slab reads all
# the trees again, though, so where those are the larger, a larger tile is the lesser cost.
_TILE_CELLS, _LARGE_TILE_CELLS = 1 << 17, 1 << 19
# Very wide rows get fewer to a slab rather than a tile beyond this.
_LARGEST_TILE_CELLS = 1 << 22
_FEWEST_SLAB_ROWS, _MOST_SLAB_ROWS = 256, 10_240
_WALKS_PER_CALL = 1 << 23
_NODES_PER_TASK = 1 << 16
# Work is counted in cells transposed. Less than this is done sooner than it is shared.
_CELLS_PER_WALK, _LEAST_SHARED_CELLS = 16, 1 << 18
# Keeps the rows of a tile from falling on the same cache sets.
_TILE_PADDING = 16


class Slabs:
    """Sends matrices down some trees, which it lays out once for each precision.

    `nodes` are a `TreePredictor`'s `feature`, `threshold`, `child`, `missing_left` and `cover`.
    """

    def __init__(
        self,
        starts: np.ndarray,
        nodes: tuple[np.ndarray, ...],
        categorical: np.ndarray,
        category_sets: np.ndarray | None,
    ) -> None:
        self._starts, self._nodes = starts, tuple(map(read_only, nodes))
        self._categorical, self._category_sets = read_only(categorical), category_sets
        self._n_trees, self._n_nodes = len(starts) - 1, int(starts[-1])
        used = np.zeros(len(categorical) + 1, bool)
        mark_used(self._nodes[0], used)
        # Never none, since a leaf reads the first.
        self._columns = np.flatnonzero(used[:-1]) if used[:-1].any() else np.zeros(1, np.int64)
        self._in_order = np.arange(len(self._columns) + 1, dtype=np.uint32)
        self._place_of = np.full(len(categorical), len(self._columns))
        self._place_of[self._columns] = self._in_order[:-1]
        self._routes: dict[np.dtype, Routes] = {}

    def for_each(
        self, visit: Callable[[slice, walk.Slab], None], X: Any, n_jobs: int | None
    ) -> None:
        """Call `visit` for each slab of rows."""
        n_rows = X.shape[0]
        if X.dtype not in self._routes:
            self._routes[X.dtype] = self._lay_out(X.dtype, n_jobs)
        routes, is_sparse = self._routes[X.dtype], sparse.issparse(X)
        X, make_tile = (X.tocsr(), self._sparse_tile) if is_sparse else (X, self._dense_tile)
        if n_rows * (len(self._columns) + _CELLS_PER_WALK * self._n_trees) < _LEAST_SHARED_CELLS:
            n_jobs = 1

        def visit_slab(first: int, stop: int) -> None:
            tile, tile_rows, plain = make_tile(X, first, stop)
            scratch = np.empty((4, walk.BLOCK), np.uint32)
            plain = plain and len(routes.category_sets) == 0
            visit(slice(first, stop), walk.Slab(routes, tile, tile_rows, plain, scratch))

        for_chunks(visit_slab, n_rows, self._slab_rows(n_rows, n_jobs), n_jobs)

    def _lay_out(self, precision: np.dtype, n_jobs: int | None) -> Routes:
        routes = empty_routes(self._starts, precision, self._category_sets)
        arrays = self._nodes, self._place_of, self._categorical
        size = max(1, self._n_trees * _NODES_PER_TASK // max(1, self._n_nodes))
        for_chunks(lambda a, b: lay_out(routes, a, b, *arrays), self._n_trees, size, n_jobs)
        return routes

    def _dense_tile(self, X: Any, first: int, stop: int) -> tuple[np.ndarray, np.ndarray, bool]:
        tile = aligned_empty((len(self._columns) + 1, _lanes(stop - first)), X.dtype)
        copy_columns(X[first:stop], self._columns, tile)
        return tile, self._in_order, not np.isnan(tile[:-1, : stop - first].min())

    def _sparse_tile(self, X: Any, first: int, stop: int) -> tuple[np.ndarray, np.ndarray, bool]:
        bounds = X.indptr[first : stop + 1]
        cells = slice(bounds[0], bounds[-1])
        places, tile_rows = self._place_of[X.indices[cells]], np.zeros_like(self._in_order)
        tile_rows[places] = tile_rows[-1] = 1  # The features that no split uses get the spare row.
        tile_rows *= tile_rows.cumsum(dtype=np.uint32)
        tile = aligned_zeros((int(tile_rows[-1]) + 1, _lanes(stop - first)), X.dtype)
        lanes = np.repeat(np.arange(stop - first), bounds[1:] - bounds[:-1])
        np.add.at(tile.reshape(-1), tile_rows[places] * tile.shape[1] + lanes, X.data[cells])
        return tile, tile_rows, False

    def _slab_rows(self, n_rows: int, n_jobs: int | None) -> int:
        """Choose equal slabs that fit the cache, and that keep the threads evenly busy."""
        cells = min(max(self._n_nodes, _TILE_CELLS), _LARGE_TILE_CELLS)
        most = min(cells // len(self._columns), _WALKS_PER_CALL // (self._n_trees or 1))
        most = min(max(most, _FEWEST_SLAB_ROWS), _MOST_SLAB_ROWS)
        most = max(1, min(most, _LARGEST_TILE_CELLS // len(self._columns)))
        if n_rows <= most and n_rows < 2 * _FEWEST_SLAB_ROWS:
            return most
        threads = n_threads(n_jobs)
        n_slabs = -(-n_rows // (most * threads)) * threads
        return min(most, -(-n_rows // (n_slabs * _TILE_PADDING)) * _TILE_PADDING)


def _lanes(n_rows: int) -> int:
    if n_rows < walk.FEWEST_LANES_TO_SWEEP:
        return n_rows
    return n_rows + -n_rows % walk.SWEPT_LANES + _TILE_PADDING
