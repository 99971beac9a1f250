"""A query's candidates in order of grid distance, which put off the exact distances.

The k-th entry, plus the rounding, bounds the true distance of the k-th neighbour, so as a rule only
the rows that are still listed at the end of a search are measured in float64. The list is settled
earlier if it fills up, or takes an outlier, whose grid distance is no upper bound. Where that
fills the ranking, the grid is too coarse for the query, whose further rows are measured at once.

An entry is a tile's value above the row's place in the leaves. Each list follows a least entry.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.neighbors.exact import powered_distance
from classwise.classifiers.neighbors.norms import Norm, from_length, to_length
from classwise.classifiers.neighbors.ranking import farthest, offer
from classwise.classifiers.neighbors.screen import from_value, to_value
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import prefetch, read, trailing_zeros
from classwise.runtime.tile import round_up
from classwise.runtime.vector import load, maximum, minimum, splat, store

BLOCK = 16
_LEAST, EMPTY, PLACE = -(2**63), 2**63 - 1, 2**32 - 1


class Slack(NamedTuple):
    """How true lengths compare with those on the grid."""

    scale: float
    factor: float  # For the rounding of float32 sums.
    rounding: float  # The most by which the grid changes the distance of two rows within it.
    in_boxes: float  # The most by which the tree's coordinates lengthen a distance.


def empty_shortlists(n_queries: int, k: int, n_words: int) -> np.ndarray:
    """Return a list for each query, with room for the rows that may tie with the k-th."""
    spare = 8 + k // 4 + n_words // 32  # In many columns, distances crowd together.
    shortlists = np.full((n_queries, 1 + round_up(k + spare, BLOCK)), EMPTY)
    shortlists[:, 0] = _LEAST
    return shortlists


@inline
def insert(shortlist: np.ndarray, value: int, place: int) -> int:
    """Put a row in its order, dropping the last, and return the value that is now last."""
    entry = np.int64(value) << 32 | place
    j = len(shortlist) - BLOCK
    while read(shortlist, j - 1) == EMPTY:
        j -= BLOCK
    while j > 0:
        before, old = load(shortlist, j - 1, BLOCK), load(shortlist, j, BLOCK)
        store(shortlist, j, minimum(old, maximum(before, entry)))
        j = j - BLOCK if read(shortlist, j - 1) > entry else 0
    return read(shortlist, len(shortlist) - 1) >> 32


@inline
def value_bound(norm: Norm, value: int, slack: Slack, square: int) -> float:
    """Return a length, in grid steps, within which the listed rows up to `value` truly lie."""
    return (to_length(norm, from_value(norm, value, square)) + slack.rounding) * slack.factor


@inline
def kth_bound(norm: Norm, shortlist: np.ndarray, k: int, slack: Slack, square: int) -> float:
    """Return a length within which k listed rows truly lie."""
    entry = read(shortlist, k)
    return np.inf if entry == EMPTY else value_bound(norm, entry >> 32, slack, square)


@inline
def tile_limit(norm: Norm, bound: float, slack: Slack, square: int) -> int:
    """Return the largest value in a tile of a row whose true length may be within `bound`."""
    return to_value(norm, from_length(norm, bound + slack.rounding), square)


@inline
def _rank(norm: Norm, exact: Any, query: int, place: int) -> None:
    """Measure the row in a place of the leaves, and offer it and its copies."""
    X, rows, next_copy, queries, rankings = exact
    row = read(rows, place)
    powered = powered_distance(norm, X, row, queries, query)
    if powered <= farthest(rankings, query):
        while offer(rankings, query, powered, row) and read(next_copy, row):
            row = read(next_copy, row)


@inline
def _ranked_bound(norm: Norm, exact: Any, slack: Slack, query: int) -> float:
    return to_length(norm, farthest(exact[4], query)) * slack.scale * slack.factor


@subroutine
def rank_lanes(norm: Norm, exact: Any, slack: Slack, query: int, first: int, mask: Any) -> float:
    """Measure the places from `first` on that are in `mask`, and return the k-th's length."""
    while mask and first + trailing_zeros(mask) < len(exact[1]):
        _rank(norm, exact, query, first + trailing_zeros(mask))
        mask &= mask - 1
    return _ranked_bound(norm, exact, slack, query)


@subroutine
def settle(
    norm: Norm, exact: Any, slack: Slack, query: int, square: int, shortlist: np.ndarray, limit: int
) -> float:
    """Measure the listed rows within `limit`, empty the list, and return the k-th's length."""
    X, rows, end = exact[0], exact[1], 1
    while end < len(shortlist) and read(shortlist, end) >> 32 <= limit:
        prefetch(X, (read(rows, read(shortlist, end) & PLACE), 0))
        end += 1
    bound = np.inf
    for i in range(1, end):
        if read(shortlist, i) >> 32 > tile_limit(norm, bound, slack, square):
            break
        _rank(norm, exact, query, read(shortlist, i) & PLACE)
        bound = _ranked_bound(norm, exact, slack, query)
    for j in range(1, len(shortlist), BLOCK):
        store(shortlist, j, splat(EMPTY, BLOCK))
    return bound
