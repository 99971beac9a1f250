"""Each query's nearest rows so far: a binary heap with the farthest at its root.

A query has one row of `distances` and one of `rows`. Entries are ordered by distance and then by
row number, so the result does not depend on the order in which rows are offered.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import read, write


class Heaps(NamedTuple):
    distances: np.ndarray
    rows: np.ndarray


def empty_heaps(n_queries: int, k: int) -> Heaps:
    """Return heaps whose every entry gives way to any row."""
    return Heaps(np.full((n_queries, k), np.inf), np.full((n_queries, k), np.iinfo(np.int64).max))


@inline
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@subroutine
def _replace_root(heaps: Heaps, query: int, size: int, distance: float, row: int) -> None:
    distances, rows = heaps
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        left, right = (query, child), (query, min(child + 1, size - 1))
        child += _precedes(
            read(distances, left), read(rows, left), read(distances, right), read(rows, right)
        )
        child_distance, child_row = read(distances, (query, child)), read(rows, (query, child))
        if _precedes(child_distance, child_row, distance, row):
            break
        write(distances, (query, parent), child_distance)
        write(rows, (query, parent), child_row)
        parent = child
    write(distances, (query, parent), distance)
    write(rows, (query, parent), row)


@inline
def farthest(heaps: Heaps, query: int) -> float:
    """Return the distance beyond which no row can enter."""
    return read(heaps.distances, (query, 0))


@inline
def offer(heaps: Heaps, query: int, distance: float, row: int) -> bool:
    """Put `row` in place of the farthest if it comes before it, and return whether it did."""
    taken = _precedes(distance, row, farthest(heaps, query), read(heaps.rows, (query, 0)))
    if taken:
        _replace_root(heaps, query, heaps.rows.shape[1], distance, row)
    return taken


@inline
def sort_heap(heaps: Heaps, query: int) -> None:
    """Turn a query's heap into a list, nearest first."""
    distances, rows = heaps
    for end in range(rows.shape[1] - 1, 0, -1):
        distance, row = read(distances, (query, end)), read(rows, (query, end))
        write(distances, (query, end), farthest(heaps, query))
        write(rows, (query, end), read(rows, (query, 0)))
        _replace_root(heaps, query, end, distance, row)
