"""The index of dense rows, and the division of a search among threads."""

import numpy as np

from classwise.classifiers.neighbors.copies import distinct_rows
from classwise.classifiers.neighbors.grid import CELLS_A_CHUNK, Points, fit_grid, place
from classwise.classifiers.neighbors.norms import Chebyshev, Euclidean, Norm
from classwise.classifiers.neighbors.ranking import Rankings, empty_rankings
from classwise.classifiers.neighbors.scan import GROUP, new_scratch, scan
from classwise.classifiers.neighbors.screen import Leaves, pack_leaves
from classwise.classifiers.neighbors.shortlist import Slack
from classwise.classifiers.neighbors.tree import LEAF_SIZE, grow_tree, locate
from classwise.runtime.pool import for_chunks
from classwise.runtime.tile import aligned_empty

_PRODUCTS_A_CHUNK = 1 << 31


class DenseIndex:
    """The rows of `X`, arranged for searching."""

    def __init__(self, X: np.ndarray, norm: Norm, n_jobs: int | None) -> None:
        self.X, self.norm = X, norm
        rows, self.next_copy = distinct_rows(X)
        self.grid = fit_grid(X, rows, isinstance(norm, Euclidean), n_jobs)
        points = place(self.grid, X, rows, n_jobs)
        self.tree = grow_tree(points.coordinates)
        self.rows, self.outlying = rows[self.tree.order], points.outlying[self.tree.order]
        self.leaves = _leaves(points, self.tree.order, n_jobs)
        self.slack = self._slack()

    def _slack(self) -> Slack:
        n_features, p = self.X.shape[1], self.norm.p
        n_terms = 1 if isinstance(self.norm, Chebyshev) else n_features
        rounding = 1.01 * n_terms ** min(1 / p, 1)  # Half a step in every column, on both sides.
        in_boxes = 0.0 if self.grid.axes is None else rounding + 4
        return Slack(self.grid.scale ** min(p, 1), 1 + 2e-5 + 1e-7 * n_features, rounding, in_boxes)

    def nearest(self, queries: np.ndarray, k: int, n_jobs: int | None) -> Rankings:
        """Return the powered distances and the numbers of each query's `k` nearest rows."""
        n_queries = len(queries)
        points = place(self.grid, queries, np.arange(n_queries), n_jobs)
        if self.grid.is_round:
            points.words.view(np.int16)[:] *= -2
        homes = np.empty(n_queries, np.int32)
        locate(self.tree, points.coordinates, homes)
        order, rankings = np.argsort(homes), empty_rankings(n_queries, k)
        index = self.tree, self.leaves, self.outlying, self.slack
        exact = self.X, self.rows, self.next_copy, queries, rankings

        def search(start: int, stop: int) -> None:
            scratch = new_scratch(self.tree, points, k)
            scan(self.norm, index, exact, points, homes, order[start:stop], scratch)

        n_groups = min(_PRODUCTS_A_CHUNK // (GROUP * self.X.size), n_queries // (8 * GROUP), 16)
        least = 8 if self.X.size < 1 << 17 else 1  # Less would not pay for the hand-over.
        for_chunks(search, n_queries, GROUP * max(n_groups, least), n_jobs)
        return rankings


def _leaves(points: Points, order: np.ndarray, n_jobs: int | None) -> Leaves:
    n_leaves, n_words = -(-len(order) // LEAF_SIZE), points.words.shape[1]
    leaves = Leaves(
        aligned_empty((n_leaves, n_words, LEAF_SIZE), np.int32),
        aligned_empty((n_leaves, LEAF_SIZE), np.int32),
    )

    def pack(start: int, stop: int) -> None:
        pack_leaves(points.words, points.squares, order, start, stop, leaves)

    for_chunks(pack, n_leaves, max(1, CELLS_A_CHUNK // (n_words * LEAF_SIZE)), n_jobs)
    return leaves
