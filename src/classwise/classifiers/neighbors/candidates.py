"""A query's candidate neighbours, sorted by quantised distance, and their exact re-ranking.

This is filter and refine, as in the VA-file (Weber, Schek and Blott, 1998). For rows that are not
outliers, with distances in quantisation steps,

    |quantised distance - true distance| <= quantisation error

So the k-th candidate bounds the true distance of the k-th neighbour, and as a rule only those left
at the end of a search get an exact distance. They are re-ranked earlier if the list fills up, or
takes an outlier, whose quantised distance is no upper bound. Where that gives k exact neighbours,
the codes are too coarse for the query, and its further rows are re-ranked at once.

An entry is an int64: the row's key (see `leaf_distances`) in the high half, and its position in the
tree's `order` in the low half. Entry 0 of each list is a sentinel that is less than any other.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.neighbors.leaf_distances import from_key, to_key
from classwise.classifiers.neighbors.norms import Norm, from_metric, reduced_distance, to_metric
from classwise.classifiers.neighbors.top_k import TopK, kth_distance, push
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import prefetch, read, trailing_zeros
from classwise.runtime.tile import round_up
from classwise.runtime.vector import load, maximum, minimum, splat, store

_BLOCK = 16
_SENTINEL, _EMPTY, _POSITION_MASK = -(2**63), 2**63 - 1, 2**32 - 1


class ErrorBounds(NamedTuple):
    """How true distances compare with quantised ones."""

    scale: float  # Quantisation steps per unit of true distance.
    float32_factor: float  # Covers the rounding of float32 sums.
    quantisation: float  # The most that quantising changes the distance of two inliers.
    boxes: float  # The most that the tree's coordinates increase a distance.


class ExactSearch(NamedTuple):
    """What re-ranking reads, and the result that it fills."""

    X: np.ndarray
    order: np.ndarray  # The row at each position of the leaves.
    next_duplicate: np.ndarray
    queries: np.ndarray
    top_k: TopK
    errors: ErrorBounds


def empty_candidates(n_queries: int, k: int, n_pairs: int) -> np.ndarray:
    """Return a list for each query, with room for the rows that may tie with the k-th."""
    spare = 8 + k // 4 + n_pairs // 32  # In many dimensions, distances concentrate.
    candidates = np.full((n_queries, 1 + round_up(k + spare, _BLOCK)), _EMPTY)
    candidates[:, 0] = _SENTINEL
    return candidates


@inline
def insert(candidates: np.ndarray, key: int, position: int) -> int:
    """Insert a row in order, dropping the last entry, and return the key that is now last."""
    entry = np.int64(key) << 32 | position
    j = len(candidates) - _BLOCK
    while read(candidates, j - 1) == _EMPTY:
        j -= _BLOCK
    while j > 0:
        before, old = load(candidates, j - 1, _BLOCK), load(candidates, j, _BLOCK)
        store(candidates, j, minimum(old, maximum(before, entry)))
        j = j - _BLOCK if read(candidates, j - 1) > entry else 0
    return read(candidates, len(candidates) - 1) >> 32


@inline
def kth_bound(
    norm: Norm, candidates: np.ndarray, k: int, errors: ErrorBounds, squared_norm: int
) -> float:
    """Return a distance, in quantisation steps, within which k candidates truly lie."""
    entry = read(candidates, k)
    if entry == _EMPTY:
        return np.inf
    distance = to_metric(norm, from_key(norm, entry >> 32, squared_norm))
    return (distance + errors.quantisation) * errors.float32_factor


@inline
def key_limit(norm: Norm, bound: float, errors: ErrorBounds, squared_norm: int) -> int:
    """Return the largest key of a row whose true distance may be within `bound`."""
    return to_key(norm, from_metric(norm, bound + errors.quantisation), squared_norm)


@inline
def _rerank_row(norm: Norm, exact: ExactSearch, query: int, position: int) -> None:
    """Compute the exact distance of the row at `position`, and push it and its duplicates."""
    row = read(exact.order, position)
    reduced = reduced_distance(norm, exact.X, row, exact.queries, query)
    if reduced <= kth_distance(exact.top_k, query):
        while push(exact.top_k, query, reduced, row) and read(exact.next_duplicate, row):
            row = read(exact.next_duplicate, row)


@inline
def _exact_bound(norm: Norm, exact: ExactSearch, query: int) -> float:
    distance = to_metric(norm, kth_distance(exact.top_k, query))
    return distance * exact.errors.scale * exact.errors.float32_factor


@subroutine
def rerank_lanes(norm: Norm, exact: ExactSearch, query: int, first: int, mask: np.int64) -> float:
    """Re-rank the positions from `first` on that are in `mask`, and return the new bound."""
    while mask and first + trailing_zeros(mask) < len(exact.order):
        _rerank_row(norm, exact, query, first + trailing_zeros(mask))
        mask &= mask - 1
    return _exact_bound(norm, exact, query)


@subroutine
def rerank(
    norm: Norm, exact: ExactSearch, query: int, squared_norm: int, entries: np.ndarray, limit: int
) -> float:
    """Re-rank the candidates with keys within `limit`, empty the list, and return the new bound."""
    end = 1
    while end < len(entries) and read(entries, end) >> 32 <= limit:
        prefetch(exact.X, (read(exact.order, read(entries, end) & _POSITION_MASK), 0))
        end += 1
    bound = np.inf
    for i in range(1, end):
        if read(entries, i) >> 32 > key_limit(norm, bound, exact.errors, squared_norm):
            break
        _rerank_row(norm, exact, query, read(entries, i) & _POSITION_MASK)
        bound = _exact_bound(norm, exact, query)
    for j in range(1, len(entries), _BLOCK):
        store(entries, j, splat(_EMPTY, _BLOCK))
    return bound
