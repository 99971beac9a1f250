"""Cutting a matrix into slabs of rows, each transposed into a tile for the trees to walk.

A dense tile has a row for each feature that some split uses. A sparse one has a row of zeros,
one for each such feature that the slab stores, and a spare one for the features that none uses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import read_only
from classwise.classifiers.trees import walk
from classwise.classifiers.trees.crowns import MOST_EXITS, Crowns, find_crowns
from classwise.classifiers.trees.routes import Routes, empty_routes, lay_out, mark_used
from classwise.classifiers.trees.sweep import (
    REGISTER_BITS,
    WORD,
    Sweep,
    Tile,
    answer_shared,
    empty_sweep,
)
from classwise.classifiers.trees.transpose import copy_columns
from classwise.runtime.pool import for_chunks, n_threads
from classwise.runtime.tile import aligned_empty, aligned_zeros, round_up

# A tile should stay in the second-level cache while every tree passes over it. Each slab reads all
# the trees again, though, so where those are the larger, a larger tile is the lesser cost.
_TILE_CELLS, _LARGE_TILE_CELLS = 1 << 17, 1 << 19
# Very wide rows get fewer to a slab rather than a tile beyond this.
_LARGEST_TILE_CELLS = 1 << 22
_FEWEST_SLAB_ROWS, _MOST_SLAB_ROWS = 256, 10_240
# Sweeps go faster over this many rows, which are worth a tile of this size.
_AMPLE_ROWS, _AMPLE_TILE_CELLS = 1024, 1 << 20
# Small trees are all crown, with one value a leaf. They take far less time than others, are worth
# sweeping for fewer rows, and share far more tests.
_SMALL_WALKS_PER_CALL, _WALKS_PER_CALL = 1 << 25, 1 << 23
_SMALL_FEWEST_SWEPT_ROWS, _FEWEST_SWEPT_ROWS = 20, 64
_SMALL_SHARED_BITS, _SHARED_TESTS_PER_COLUMN = 1 << 26, 16
_NODES_PER_TASK = 1 << 16
# Work is counted in cells transposed. Less than this is done sooner than it is shared.
_CELLS_PER_WALK, _LEAST_SHARED_CELLS = 16, 1 << 18
_LEAST_SHARED_ROWS = 512
# Keeps the rows of a tile from falling on the same cache sets.
_TILE_PADDING = 16


class Slabs:
    """Sends matrices down some trees, which it lays out once for each precision.

    `nodes` are a `TreePredictor`'s `feature`, `threshold`, `child` and `missing_left`.
    """

    def __init__(
        self,
        starts: np.ndarray,
        nodes: tuple[np.ndarray, ...],
        cover: np.ndarray,
        values: np.ndarray,
        categorical: np.ndarray,
        category_sets: np.ndarray | None,
    ) -> None:
        self._starts, self._nodes = starts, tuple(map(read_only, nodes))
        self._for_crowns = read_only(cover), self._nodes[2], read_only(values)
        self._categorical, self._category_sets = read_only(categorical), category_sets
        self._n_trees, self._n_nodes = len(starts) - 1, int(starts[-1])
        used = np.zeros(len(categorical) + 1, bool)
        mark_used(self._nodes[0], used)
        # Never none, since a leaf reads the first.
        self._columns = np.flatnonzero(used[:-1]) if used[:-1].any() else np.zeros(1, np.int64)
        self._in_order = np.arange(len(self._columns) + 1, dtype=np.uint32)
        self._place_of = np.full(len(categorical), len(self._columns))
        self._place_of[self._columns] = self._in_order[:-1]
        if values.shape[1] == 1 and np.diff(starts).max(initial=0) < 2 * MOST_EXITS:
            self._most_rows = self._rows_that_fit(_SMALL_WALKS_PER_CALL)
            self._fewest_swept = _SMALL_FEWEST_SWEPT_ROWS
            self._most_shared = _SMALL_SHARED_BITS // max(self._most_rows, REGISTER_BITS)
        else:
            self._most_rows = self._rows_that_fit(_WALKS_PER_CALL)
            self._fewest_swept = _FEWEST_SWEPT_ROWS
            self._most_shared = _SHARED_TESTS_PER_COLUMN * len(self._columns)
        self._layouts: dict[np.dtype, tuple[Routes, Sweep]] = {}
        self._crowns: dict[np.dtype, Crowns] = {}

    def for_each(
        self, visit: Callable[[slice, walk.Slab], None], X: Any, n_jobs: int | None
    ) -> None:
        """Call `visit` for each slab of rows."""
        n_rows, is_sparse = X.shape[0], sparse.issparse(X)
        if X.dtype not in self._layouts:
            self._layouts[X.dtype] = self._lay_out(X.dtype, n_jobs)
        routes, no_sweep = self._layouts[X.dtype]
        if n_rows >= self._fewest_swept and X.dtype not in self._crowns:
            crowns = find_crowns(routes, self._n_trees, self._most_shared, *self._for_crowns)
            self._crowns[X.dtype] = crowns
        X, make_tile = (X.tocsr(), self._sparse_tile) if is_sparse else (X, self._dense_tile)
        if n_rows * (len(self._columns) + _CELLS_PER_WALK * self._n_trees) < _LEAST_SHARED_CELLS:
            n_jobs = 1

        def visit_slab(first: int, stop: int) -> None:
            tile, sweep = make_tile(X, first, stop), no_sweep
            if tile.n_lanes >= self._fewest_swept:
                sweep = empty_sweep(self._crowns[X.dtype], tile.n_lanes)
                answer_shared(sweep, tile, routes.category_sets)
            scratch = np.empty((4, walk.BLOCK), np.uint32)
            visit(slice(first, stop), walk.Slab(routes, tile, sweep, scratch))

        for_chunks(visit_slab, n_rows, self._slab_rows(n_rows, n_jobs), n_jobs)

    def _lay_out(self, precision: np.dtype, n_jobs: int | None) -> tuple[Routes, Sweep]:
        """Give the routes, and the sweep for slabs that have too few rows for one."""
        routes = empty_routes(self._starts, precision, self._category_sets)
        arrays = self._nodes, self._place_of, self._categorical
        size = max(1, self._n_trees * _NODES_PER_TASK // max(1, self._n_nodes))
        for_chunks(lambda a, b: lay_out(routes, a, b, *arrays), self._n_trees, size, n_jobs)
        return routes, empty_sweep(find_crowns(routes, 0, 0), 0)

    def _dense_tile(self, X: Any, first: int, stop: int) -> Tile:
        values = aligned_empty((len(self._columns), self._lanes(stop - first)), X.dtype)
        copy_columns(X[first:stop], self._columns, values)
        plain = self._category_sets is None and not np.isnan(values[:, : stop - first].min())
        return Tile(values, self._in_order, stop - first, plain)

    def _sparse_tile(self, X: Any, first: int, stop: int) -> Tile:
        bounds = X.indptr[first : stop + 1]
        cells = slice(bounds[0], bounds[-1])
        places, tile_rows = self._place_of[X.indices[cells]], np.zeros_like(self._in_order)
        tile_rows[places] = tile_rows[-1] = 1  # The features that no split uses get the spare row.
        tile_rows *= tile_rows.cumsum(dtype=np.uint32)
        tile = aligned_zeros((int(tile_rows[-1]) + 1, self._lanes(stop - first)), X.dtype)
        lanes = np.repeat(np.arange(stop - first), bounds[1:] - bounds[:-1])
        np.add.at(tile.reshape(-1), tile_rows[places] * tile.shape[1] + lanes, X.data[cells])
        return Tile(tile, tile_rows, stop - first, False)

    def _rows_that_fit(self, walks: int) -> int:
        """Give the most rows for a slab that fits the cache, and whose kernel call is short."""
        cells = min(max(self._n_nodes, _TILE_CELLS), _LARGE_TILE_CELLS)
        most = min(cells // len(self._columns), walks // (self._n_trees or 1))
        ample = min(_AMPLE_ROWS, _AMPLE_TILE_CELLS // len(self._columns))
        most = min(max(most, ample, _FEWEST_SLAB_ROWS), _MOST_SLAB_ROWS)
        return max(1, min(most, _LARGEST_TILE_CELLS // len(self._columns)))

    def _slab_rows(self, n_rows: int, n_jobs: int | None) -> int:
        """Choose equal slabs that keep the threads evenly busy."""
        most = self._most_rows
        if n_rows <= most and n_rows < _LEAST_SHARED_ROWS:
            return most
        threads = n_threads(n_jobs)
        n_slabs = -(-n_rows // (most * threads)) * threads
        return min(most, round_up(-(-n_rows // n_slabs), WORD))

    def _lanes(self, n_rows: int) -> int:
        return n_rows if n_rows < self._fewest_swept else round_up(n_rows, WORD) + _TILE_PADDING
