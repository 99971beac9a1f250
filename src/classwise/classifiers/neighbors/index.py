"""The index of dense rows, and the division of a search among threads."""

import numpy as np

from classwise.classifiers.neighbors.copies import distinct_rows
from classwise.classifiers.neighbors.grid import along_axes, fit_grid, place, rows_a_chunk
from classwise.classifiers.neighbors.norms import Chebyshev, Euclidean, Norm
from classwise.classifiers.neighbors.ranking import Rankings, empty_rankings
from classwise.classifiers.neighbors.scan import GROUP, new_scratch, scan
from classwise.classifiers.neighbors.screen import Leaves, pack_leaves
from classwise.classifiers.neighbors.shortlist import Slack
from classwise.classifiers.neighbors.tree import (
    LEAF_SIZE,
    fit_boxes,
    grow_tree,
    leaves_and_forks,
    locate,
)
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import require
from classwise.runtime.tile import aligned_empty

_PRODUCTS_A_CHUNK = 1 << 31


class DenseIndex:
    """The rows of `X`, arranged for searching."""

    def __init__(self, X: np.ndarray, norm: Norm, n_jobs: int | None) -> None:
        require(len(X) < 2**31, "fewer than 2**31 training rows")
        self.X, self.norm = X, norm
        rows, self.next_copy = distinct_rows(X)
        self.grid = fit_grid(X, rows, isinstance(norm, Euclidean), n_jobs)
        self.tree = grow_tree(along_axes(self.grid, X, n_jobs), rows, n_jobs)
        self.leaves = self._fill_tree(n_jobs)
        self.slack = self._slack()

    def _fill_tree(self, n_jobs: int | None) -> Leaves:
        """Return the leaves and fit the boxes, from a few rows' points at a time."""
        order, (leaf_nodes, forks) = self.tree.order, leaves_and_forks(self.tree)
        leaves = Leaves(
            aligned_empty((len(leaf_nodes), (self.X.shape[1] + 1) // 2, LEAF_SIZE), np.int32),
            aligned_empty((len(leaf_nodes), LEAF_SIZE), np.int32),
            np.empty(len(order), bool),
        )

        def fill(first: int, stop: int) -> None:
            places = slice(first * LEAF_SIZE, stop * LEAF_SIZE)
            points = place(self.grid, self.X, order[places])
            leaves.outlying[places] = points.outlying
            pack_leaves(points, first, stop, leaves)
            fit_boxes(self.tree, leaf_nodes[first:stop], points.coordinates)

        for_chunks(fill, len(leaf_nodes), 1 + rows_a_chunk(self.X) // LEAF_SIZE, n_jobs)
        fit_boxes(self.tree, forks, np.empty((0, 0), np.float32))
        return leaves

    def _slack(self) -> Slack:
        n_features, p = self.X.shape[1], self.norm.p
        n_terms = 1 if isinstance(self.norm, Chebyshev) else n_features
        rounding = 1.01 * n_terms ** min(1 / p, 1)  # Half a step in every column, on both sides.
        in_boxes = 0.0 if self.grid.axes is None else rounding + 4
        return Slack(self.grid.scale ** min(p, 1), 1 + 2e-5 + 1e-7 * n_features, rounding, in_boxes)

    def nearest(self, queries: np.ndarray, k: int, n_jobs: int | None) -> Rankings:
        """Return the powered distances and the numbers of each query's `k` nearest rows."""
        n_queries = len(queries)
        homes = np.empty(n_queries, np.int32)
        locate(self.tree, along_axes(self.grid, queries, n_jobs), homes)
        order, rankings = np.argsort(homes).astype(np.int32), empty_rankings(n_queries, k)
        index = self.tree, self.leaves, self.slack
        exact = self.X, self.tree.order, self.next_copy, queries, rankings

        def search(start: int, stop: int) -> None:
            points = place(self.grid, queries, order[start:stop])
            if self.grid.is_round:
                points.words.view(np.int16)[:] *= -2
            scratch = new_scratch(points, k)
            scan(self.norm, index, exact, points, homes, order[start:stop], scratch)

        n_groups = min(_PRODUCTS_A_CHUNK // (GROUP * self.X.size), n_queries // (8 * GROUP), 16)
        least = 8 if self.X.size < 1 << 17 else 1  # Less would not pay for the hand-over.
        for_chunks(search, n_queries, GROUP * max(n_groups, least), n_jobs)
        return rankings
