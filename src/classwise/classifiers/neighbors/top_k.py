"""Each query's k nearest rows so far, sorted by distance and then by row index.

The result does not depend on the order in which rows are pushed. They mostly come nearest first,
which makes insertion sort cheaper than a heap.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import LANES_64, load, store


class TopK(NamedTuple):
    """A row of `distances` and of `rows` for each query, filled as far as its count."""

    distances: np.ndarray
    rows: np.ndarray
    counts: np.ndarray


def empty_top_k(n_queries: int, k: int) -> TopK:
    """Return empty results with room for `k` rows per query."""
    distances, rows = np.full((n_queries, k), np.inf), np.empty((n_queries, k), np.int64)
    return TopK(distances, rows, np.zeros(n_queries, np.int64))


@inline
def kth_distance(top_k: TopK, query: int) -> float:
    """Return the distance beyond which no row can enter."""
    return read(top_k.distances, (query, top_k.distances.shape[1] - 1))


@inline
def clear(top_k: TopK, query: int) -> None:
    """Forget a query's rows."""
    write(top_k.counts, query, 0)
    write(top_k.distances, (query, top_k.distances.shape[1] - 1), np.inf)


@inline
def push(top_k: TopK, query: int, distance: float, row: int) -> bool:
    """Insert `row` unless k nearer ones are known, and return whether it was inserted."""
    distances, rows, counts = top_k
    k, position = rows.shape[1], read(counts, query)
    write(counts, query, min(position + 1, k))
    while position:
        other_distance = read(distances, (query, position - 1))
        other = read(rows, (query, position - 1))
        if (other_distance < distance) | ((other_distance == distance) & (other < row)):
            break
        if position < k:
            write(distances, (query, position), other_distance)
            write(rows, (query, position), other)
        position -= 1
        # With a large k, shift a whole vector of farther entries at a time.
        while position >= LANES_64 and read(distances, (query, position - LANES_64)) > distance:
            position -= LANES_64
            store(distances, (query, position + 1), load(distances, (query, position)))
            store(rows, (query, position + 1), load(rows, (query, position)))
    if position < k:
        write(distances, (query, position), distance)
        write(rows, (query, position), row)
    return position < k
