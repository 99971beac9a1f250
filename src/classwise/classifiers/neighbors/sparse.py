"""The exact search of sparse rows, and of distances that are given.

A powered distance is the sum of both rows' own powered lengths, corrected in the columns that they
share. An inverted index, the rows of each column, finds those corrections. The sum can cancel, so
it only screens: a row that may be near is measured directly.
"""

from typing import Any

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.neighbors.norms import Norm, accumulate
from classwise.classifiers.neighbors.ranking import Rankings, empty_rankings, farthest, offer
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, trailing_zeros, write
from classwise.runtime.tile import round_up
from classwise.runtime.vector import LANES, bits, lane, load, splat, store

_Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]  # Values, indices and offsets.

_WORK_A_CHUNK = 1 << 22
_CANCELLATION = 1e-11


def _parts(X: Matrix) -> _Compressed:
    return X.data, X.indices, X.indptr


def _in_chunks(search: Any, n_queries: int, k: int, work: int, n_jobs: int | None) -> Rankings:
    rankings = empty_rankings(n_queries, k)
    size = max(1, _WORK_A_CHUNK // work)
    for_chunks(lambda start, stop: search(start, stop, rankings), n_queries, size, n_jobs)
    return rankings


class SparseIndex:
    """The rows of a CSR matrix, arranged for searching by any norm but Chebyshev's."""

    def __init__(self, X: Matrix, norm: Norm) -> None:
        self.X, self.norm, self.columns = X, norm, X.tocsc()
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        terms = np.abs(X.data, dtype=np.float64) ** norm.p
        self.lengths = np.bincount(rows, terms, round_up(X.shape[0], LANES)).astype(np.float64)

    def nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> Rankings:
        """Return the powered distances and the numbers of each query's `k` nearest rows."""
        index = _parts(self.X), _parts(self.columns), self.lengths

        def search(start: int, stop: int, rankings: Rankings) -> None:
            shared = np.zeros(len(self.lengths))
            _search(self.norm, index, _parts(queries), start, stop, shared, rankings)

        return _in_chunks(search, queries.shape[0], k, self.X.shape[0] + self.X.nnz // 8, n_jobs)


@inline
def _term(norm: Norm, difference: float) -> float:
    return lane(accumulate(norm, splat(0.0, 1), splat(np.float64(difference), 1)), 0)


@inline
def _exact(norm: Norm, X: _Compressed, row: int, queries: _Compressed, query: int) -> float:
    a, a_stop, b, b_stop = X[2][row], X[2][row + 1], queries[2][query], queries[2][query + 1]
    powered = 0.0
    while a < a_stop or b < b_stop:
        from_row = b == b_stop or (a < a_stop and read(X[1], a) <= read(queries[1], b))
        from_query = a == a_stop or (b < b_stop and read(queries[1], b) <= read(X[1], a))
        x = np.float64(read(X[0], a)) if from_row else 0.0
        powered += _term(norm, x - read(queries[0], b) if from_query else x)
        a, b = a + from_row, b + from_query
    return powered


@kernel
def _search(
    norm: Norm,
    index: Any,
    queries: _Compressed,
    start: int,
    stop: int,
    shared: np.ndarray,
    rankings: Rankings,
) -> None:
    X, (values, rows, offsets), lengths = index
    for query in range(start, stop):
        length = 0.0
        for at in range(queries[2][query], queries[2][query + 1]):
            q, column = np.float64(read(queries[0], at)), read(queries[1], at)
            own = _term(norm, q)
            length += own
            for entry in range(read(offsets, column), read(offsets, column + 1)):
                x, row = read(values, entry), read(rows, entry)
                write(shared, row, read(shared, row) + (_term(norm, x - q) - _term(norm, x) - own))
        for first in range(0, len(shared), LANES):
            least = (load(lengths, first, LANES) + length) * (1 - _CANCELLATION)
            least += load(shared, first, LANES)
            store(shared, first, splat(0.0, LANES))
            near = np.int64(bits(~(least > farthest(rankings, query))))
            while near:
                row = first + trailing_zeros(near)
                if row < len(X[2]) - 1:
                    offer(rankings, query, _exact(norm, X, row, queries, query), row)
                near &= near - 1


def nearest_given(distances: Matrix, k: int, n_jobs: int | None) -> Rankings:
    """Return the `k` least entries of each row. In a sparse matrix, only stored entries count."""
    n_queries, n_samples = distances.shape
    if isinstance(distances, np.ndarray):
        parts = distances.reshape(-1), None, np.arange(n_queries + 1) * n_samples
    else:
        parts = distances.data, distances.indices, distances.indptr
    if (stored := np.diff(parts[2]).min()) < k:
        raise ValueError(
            f"{k} neighbors per sample are required, but some samples have only {stored}."
        )
    if parts[0].min() < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")
    return _in_chunks(lambda *chunk: _select(*parts, *chunk), n_queries, k, n_samples, n_jobs)


@kernel
def _select(
    values: np.ndarray, columns: Any, offsets: np.ndarray, start: int, stop: int, rankings: Rankings
) -> None:
    for query in range(start, stop):
        for at in range(offsets[query], offsets[query + 1]):
            row = at - offsets[query] if columns is None else read(columns, at)
            offer(rankings, query, read(values, at), row)
