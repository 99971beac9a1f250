"""The index of dense rows: a k-d tree over their int16 codes, searched on several threads."""

import numpy as np

from classwise.classifiers.neighbors.candidates import ErrorBounds, ExactSearch
from classwise.classifiers.neighbors.duplicates import distinct_rows
from classwise.classifiers.neighbors.kd_tree import (
    LEAF_SIZE,
    build_tree,
    find_leaves,
    fit_boxes,
    leaf_and_internal_nodes,
)
from classwise.classifiers.neighbors.leaf_distances import QuantisedLeaves, pack_leaves
from classwise.classifiers.neighbors.norms import Chebyshev, Euclidean, Norm
from classwise.classifiers.neighbors.quantisation import (
    fit_quantiser,
    quantise,
    rows_per_chunk,
    tree_coordinates,
)
from classwise.classifiers.neighbors.top_k import TopK, empty_top_k
from classwise.classifiers.neighbors.traversal import GROUP_SIZE, empty_group, traverse
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import require
from classwise.runtime.tile import aligned_empty

_PRODUCTS_PER_CHUNK = 1 << 31


class DenseIndex:
    """The rows of `X`, arranged for searching."""

    def __init__(self, X: np.ndarray, norm: Norm, n_jobs: int | None) -> None:
        require(len(X) < 2**31, "fewer than 2**31 training rows")
        self.X, self.norm = X, norm
        rows, self.duplicates = distinct_rows(X)
        self.quantiser = fit_quantiser(X, rows, isinstance(norm, Euclidean), n_jobs)
        self.tree = build_tree(tree_coordinates(self.quantiser, X, n_jobs), rows, n_jobs)
        self.leaves = self._fill_tree(n_jobs)
        self.errors = self._error_bounds()

    def _fill_tree(self, n_jobs: int | None) -> QuantisedLeaves:
        """Return the quantised leaves and fit the boxes, a chunk of rows at a time."""
        order, (leaf_nodes, internal_nodes) = self.tree.order, leaf_and_internal_nodes(self.tree)
        leaves = QuantisedLeaves(
            aligned_empty((len(leaf_nodes), (self.X.shape[1] + 1) // 2, LEAF_SIZE), np.int32),
            aligned_empty((len(leaf_nodes), LEAF_SIZE), np.int32),
            np.empty(len(order), bool),
        )

        def fill(first: int, stop: int) -> None:
            positions = slice(first * LEAF_SIZE, stop * LEAF_SIZE)
            quantised = quantise(self.quantiser, self.X, order[positions])
            leaves.is_outlier[positions] = quantised.is_outlier
            pack_leaves(quantised, first, stop, leaves)
            fit_boxes(self.tree, leaf_nodes[first:stop], quantised.coordinates)

        for_chunks(fill, len(leaf_nodes), 1 + rows_per_chunk(self.X) // LEAF_SIZE, n_jobs)
        fit_boxes(self.tree, internal_nodes, np.empty((0, 0), np.float32))
        return leaves

    def _error_bounds(self) -> ErrorBounds:
        n_features, p = self.X.shape[1], self.norm.p
        n_terms = 1 if isinstance(self.norm, Chebyshev) else n_features
        quantisation = 1.01 * n_terms ** min(1 / p, 1)  # Half a step in every column of both rows.
        boxes = 0.0 if self.quantiser.axes is None else quantisation + 4
        float32_factor = 1 + 2e-5 + 1e-7 * n_features
        return ErrorBounds(self.quantiser.scale ** min(p, 1), float32_factor, quantisation, boxes)

    def nearest(self, queries: np.ndarray, k: int, n_jobs: int | None) -> TopK:
        """Return the reduced distances and the indices of each query's `k` nearest rows."""
        n_queries = len(queries)
        home_leaves = np.empty(n_queries, np.int32)
        find_leaves(self.tree, tree_coordinates(self.quantiser, queries, n_jobs), home_leaves)
        by_leaf = np.argsort(home_leaves).astype(np.int32)
        top_k = empty_top_k(n_queries, k)
        exact = ExactSearch(self.X, self.tree.order, self.duplicates, queries, top_k, self.errors)

        def search(start: int, stop: int) -> None:
            chunk = by_leaf[start:stop]
            quantised = quantise(self.quantiser, queries, chunk)
            if self.quantiser.is_euclidean:  # See `leaf_distances`.
                quantised.packed.view(np.int16)[:] *= -2
            homes, group = home_leaves[chunk], empty_group(quantised, k)
            traverse(self.norm, self.tree, self.leaves, exact, chunk, quantised, homes, group)

        max_groups = min(_PRODUCTS_PER_CHUNK // (GROUP_SIZE * self.X.size), 16)
        n_groups = min(n_queries // (8 * GROUP_SIZE), max_groups)
        min_groups = 8 if self.X.size < 1 << 17 else 1  # Less would not repay waking a thread.
        for_chunks(search, n_queries, GROUP_SIZE * max(n_groups, min_groups), n_jobs)
        return top_k
