"""The training rows and their metric: all that a search needs, as plain data."""

import math
from functools import cached_property

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.neighbors.dense import DenseIndex
from classwise.classifiers.neighbors.norms import Norm, norm_of_order, to_distances
from classwise.classifiers.neighbors.quantisation import rows_per_chunk
from classwise.classifiers.neighbors.sparse import SparseIndex, nearest_precomputed
from classwise.classifiers.neighbors.top_k import TopK
from classwise.classifiers.stored import dense_if_full, require_matrix
from classwise.runtime.pool import for_chunks, thread_budget
from classwise.runtime.records import record, require

_VALUES_PER_BATCH = 1 << 24


@record("neighbor_search")
class NeighborSearch:
    """Finds the exact nearest rows of `X`, in order of distance and then of row index.

    The index is built when a search first needs it, and is no part of the record.

    Attributes
    ----------
    X : ndarray or CSR array
    metric : {"minkowski", "cosine", "precomputed"}
    p : float or None
        The order of the Minkowski distance. None stands for infinity.

    Examples
    --------
    >>> NeighborSearch(np.array([[0.0], [3.0]])).nearest(np.array([[2.25]]), 1)
    (array([[0.75]]), array([[1]]))
    """

    X: Matrix
    metric: str = "minkowski"
    p: float | None = 2.0

    def check(self) -> None:
        """Raise `ValueError` unless the rows can be searched by the metric."""
        require_matrix(self.X, "the training rows")
        require(self.X.shape[0] > 0, "a training row")
        require(self.metric in ("minkowski", "cosine", "precomputed"), "a known metric")
        if self.p is None:
            require(isinstance(self.X, np.ndarray), "dense rows for the Chebyshev distance")
        else:
            require(isinstance(self.p, float) and 0 < self.p < math.inf, "a positive order p")

    def nearest(
        self, queries: Matrix, k: int, n_jobs: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and the indices of each query's `k` nearest rows."""
        n_samples, n_features = self.X.shape
        require(queries.shape[1] == n_features, f"X to have {n_features} columns")
        if not 1 <= k <= n_samples:
            raise ValueError(
                f"Expected n_neighbors <= n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {n_samples}."
            )
        if self.metric == "precomputed":
            return nearest_precomputed(as_matrix(queries), k, n_jobs)[:2]
        with thread_budget(n_jobs):
            if self.metric == "cosine":
                queries = _on_unit_sphere(queries, training=False)
            reduced, rows, counts = _search_index(self._index(n_jobs), queries, k, n_jobs)
        require((counts == k).all(), "X to hold no NaN")
        distances = reduced / 2 if self.metric == "cosine" else to_distances(self._norm, reduced)
        return distances, rows

    @cached_property
    def _norm(self) -> Norm:
        return norm_of_order(2 if self.metric == "cosine" else self.p or math.inf)

    def _index(self, n_jobs: int | None) -> DenseIndex | SparseIndex:
        # Not `cached_property`, whose lock in Python 3.11 is shared by all instances.
        if "index" not in vars(self):
            X = _on_unit_sphere(self.X, training=True) if self.metric == "cosine" else self.X
            X, norm = as_matrix(dense_if_full(X)), self._norm
            dense = isinstance(X, np.ndarray)
            vars(self)["index"] = DenseIndex(X, norm, n_jobs) if dense else SparseIndex(X, norm)
        return vars(self)["index"]


def _on_unit_sphere(X: Matrix, training: bool) -> Matrix:
    """Return rows whose squared distances are twice the cosine distances of those of `X`.

    A row of zeros is orthogonal to all others. It goes on an axis of its own, one for the
    training rows and one for the queries.
    """
    if isinstance(X, np.ndarray):
        unit = np.zeros((len(X), X.shape[1] + 2), X.dtype)

        def fill(start: int, stop: int) -> None:
            rows = X[start:stop].astype(np.float64)
            norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
            rows /= np.where(norms, norms, 1)[:, None]
            unit[start:stop, :-2] = rows
            unit[start:stop, -1 if training else -2] = norms == 0

        for_chunks(fill, len(X), rows_per_chunk(X))
        return unit
    from scipy.sparse import csr_array, hstack

    X = X.astype(np.float64)
    norms = np.sqrt(X.power(2).sum(axis=1)).ravel()
    X.data /= np.repeat(np.where(norms, norms, 1), np.diff(X.indptr))
    extra_axes = np.outer(norms == 0, [not training, training])
    return hstack([X, csr_array(extra_axes)], format="csr")


def _search_index(
    index: DenseIndex | SparseIndex, queries: Matrix, k: int, n_jobs: int | None
) -> TopK:
    """Search with the queries made dense or sparse, as the index is."""
    if isinstance(index, SparseIndex):
        from scipy.sparse import csr_array

        return index.nearest(as_matrix(csr_array(queries)), k, n_jobs)
    if isinstance(queries, np.ndarray):
        return index.nearest(as_matrix(queries), k, n_jobs)
    size = max(1, _VALUES_PER_BATCH // queries.shape[1])
    batches = (queries[start : start + size] for start in range(0, queries.shape[0] or 1, size))
    found = [index.nearest(as_matrix(batch.toarray()), k, n_jobs) for batch in batches]
    return TopK(*map(np.concatenate, zip(*found, strict=True)))
