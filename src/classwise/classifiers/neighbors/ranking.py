"""Each query's nearest rows so far, in order of distance and then of row number.

The result does not depend on the order in which rows are offered. They mostly come nearest first,
which makes insertion from the end cheaper than a heap.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import LANES_64, load, store


class Rankings(NamedTuple):
    """A row of `distances` and of `rows` for each query, filled as far as its count."""

    distances: np.ndarray
    rows: np.ndarray
    counts: np.ndarray


def empty_rankings(n_queries: int, k: int) -> Rankings:
    """Return rankings with room for `k` rows each."""
    distances, rows = np.full((n_queries, k), np.inf), np.empty((n_queries, k), np.int64)
    return Rankings(distances, rows, np.zeros(n_queries, np.int64))


@inline
def farthest(rankings: Rankings, query: int) -> float:
    """Return the distance beyond which no row can enter."""
    return read(rankings.distances, (query, rankings.distances.shape[1] - 1))


@inline
def offer(rankings: Rankings, query: int, distance: float, row: int) -> bool:
    """Insert `row` unless the ranking is full of nearer ones, and return whether it went in."""
    distances, rows, counts = rankings
    k, place = rows.shape[1], read(counts, query)
    write(counts, query, min(place + 1, k))
    while place:
        other_distance, other = read(distances, (query, place - 1)), read(rows, (query, place - 1))
        if (other_distance < distance) | ((other_distance == distance) & (other < row)):
            break
        if place < k:
            write(distances, (query, place), other_distance)
            write(rows, (query, place), other)
        place -= 1
        while place >= LANES_64 and read(distances, (query, place - LANES_64)) > distance:
            place -= LANES_64
            store(distances, (query, place + 1), load(distances, (query, place)))
            store(rows, (query, place + 1), load(rows, (query, place)))
    if place < k:
        write(distances, (query, place), distance)
        write(rows, (query, place), row)
    return place < k
