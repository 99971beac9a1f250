"""Exact search of sparse rows through an inverted index, and of precomputed distances.

    |x - q|^p = |x|^p + |q|^p + sum over shared columns of (|x_j - q_j|^p - |x_j|^p - |q_j|^p)

The inverted index, a CSC copy of the rows, finds the shared columns. The sum can lose precision by
cancellation, so it only gives bounds: a row whose lower bound is within the k least upper bounds
gets its distance computed directly.
"""

from typing import Any

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.neighbors.norms import Norm, accumulate
from classwise.classifiers.neighbors.top_k import TopK, clear, empty_top_k, kth_distance, push
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, trailing_zeros, write
from classwise.runtime.tile import round_up
from classwise.runtime.vector import LANES, bits, lane, load, splat, store

_CompressedArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # data, indices, indptr

_WORK_PER_CHUNK = 1 << 22
_CANCELLATION_MARGIN = 1e-11


def _arrays(X: Matrix) -> _CompressedArrays:
    return X.data, X.indices, X.indptr


def _in_chunks(search: Any, n_queries: int, k: int, work: int, n_jobs: int | None) -> TopK:
    top_k = empty_top_k(n_queries, k)
    size = max(1, _WORK_PER_CHUNK // work)
    for_chunks(lambda start, stop: search(start, stop, top_k), n_queries, size, n_jobs)
    return top_k


class SparseIndex:
    """The rows of a CSR matrix, arranged for searching by any norm but Chebyshev's."""

    def __init__(self, X: Matrix, norm: Norm) -> None:
        self.X, self.norm, self.columns = X, norm, X.tocsc()
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        terms = np.abs(X.data, dtype=np.float64) ** norm.p
        self.row_norms = np.bincount(rows, terms, round_up(X.shape[0], LANES)).astype(np.float64)

    def nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> TopK:
        """Return the reduced distances and the indices of each query's `k` nearest rows."""
        index = _arrays(self.X), _arrays(self.columns), self.row_norms

        def search(start: int, stop: int, top_k: TopK) -> None:
            n_rows = len(self.row_norms)
            buffers = np.zeros(n_rows), np.empty(n_rows, np.int64), np.empty(n_rows)
            _search(self.norm, index, _arrays(queries), start, stop, buffers, top_k)

        return _in_chunks(search, queries.shape[0], k, self.X.shape[0] + self.X.nnz // 8, n_jobs)


@inline
def _term(norm: Norm, difference: float) -> float:
    return lane(accumulate(norm, splat(0.0, 1), splat(np.float64(difference), 1)), 0)


@inline
def _reduced_distance(
    norm: Norm, X: _CompressedArrays, row: int, queries: _CompressedArrays, query: int
) -> float:
    """Merge the two rows' sorted columns."""
    (x_data, x_indices, x_indptr), (q_data, q_indices, q_indptr) = X, queries
    a, a_stop = x_indptr[row], x_indptr[row + 1]
    b, b_stop = q_indptr[query], q_indptr[query + 1]
    reduced = 0.0
    while a < a_stop or b < b_stop:
        from_row = b == b_stop or (a < a_stop and read(x_indices, a) <= read(q_indices, b))
        from_query = a == a_stop or (b < b_stop and read(q_indices, b) <= read(x_indices, a))
        x = np.float64(read(x_data, a)) if from_row else 0.0
        reduced += _term(norm, x - read(q_data, b) if from_query else x)
        a, b = a + from_row, b + from_query
    return reduced


@kernel
def _search(
    norm: Norm,
    index: Any,
    queries: _CompressedArrays,
    start: int,
    stop: int,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray],
    top_k: TopK,
) -> None:
    X, (values, rows, offsets), row_norms = index
    q_data, q_indices, q_indptr = queries
    corrections, candidates, lower_bounds = buffers
    for query in range(start, stop):
        query_norm = 0.0
        for at in range(q_indptr[query], q_indptr[query + 1]):
            q, column = np.float64(read(q_data, at)), read(q_indices, at)
            query_term = _term(norm, q)
            query_norm += query_term
            for entry in range(read(offsets, column), read(offsets, column + 1)):
                x, row = read(values, entry), read(rows, entry)
                correction = _term(norm, x - q) - _term(norm, x) - query_term
                write(corrections, row, read(corrections, row) + correction)
        n_candidates = 0
        for first in range(0, len(corrections), LANES):
            norms = load(row_norms, first, LANES) + query_norm
            lower = norms * (1 - _CANCELLATION_MARGIN) + load(corrections, first, LANES)
            near = np.int64(bits(~(lower > kth_distance(top_k, query))))
            while near:
                row = first + trailing_zeros(near)
                if row < len(X[2]) - 1:
                    both = read(row_norms, row) + query_norm
                    estimate, margin = both + read(corrections, row), both * _CANCELLATION_MARGIN
                    push(top_k, query, estimate + margin if both < np.inf else np.inf, row)
                    write(candidates, n_candidates, row)
                    write(lower_bounds, n_candidates, estimate - margin)
                    n_candidates += 1
                near &= near - 1
            store(corrections, first, splat(0.0, LANES))
        upper_bound = kth_distance(top_k, query)
        clear(top_k, query)
        for at in range(n_candidates):
            if not read(lower_bounds, at) > upper_bound:  # After an overflow, it is NaN.
                row = read(candidates, at)
                push(top_k, query, _reduced_distance(norm, X, row, queries, query), row)


def nearest_precomputed(distances: Matrix, k: int, n_jobs: int | None) -> TopK:
    """Return the `k` smallest entries of each row. Of a sparse matrix, only stored ones count."""
    n_queries, n_samples = distances.shape
    if isinstance(distances, np.ndarray):
        arrays = distances.reshape(-1), None, np.arange(n_queries + 1) * n_samples
    else:
        arrays = distances.data, distances.indices, distances.indptr
    if (stored := np.diff(arrays[2]).min()) < k:
        raise ValueError(
            f"{k} neighbors per sample are required, but some samples have only {stored}."
        )
    if arrays[0].min() < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")
    return _in_chunks(
        lambda *chunk: _select_smallest(*arrays, *chunk), n_queries, k, n_samples, n_jobs
    )


@kernel
def _select_smallest(
    values: np.ndarray, columns: Any, offsets: np.ndarray, start: int, stop: int, top_k: TopK
) -> None:
    for query in range(start, stop):
        for at in range(offsets[query], offsets[query + 1]):
            row = at - offsets[query] if columns is None else read(columns, at)
            push(top_k, query, read(values, at), row)
