"""A query's candidates in order of grid distance, which put off the exact distances.

The k-th entry, plus the rounding, bounds the true distance of the k-th neighbour, so as a rule only
the rows that are still listed at the end of a search are measured in float64. The list is settled
earlier if it fills up, or takes an outlier, whose grid distance is no upper bound.

An entry is a tile's value above the row's place in the leaves. Each list follows a least entry.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.neighbors.norms import (
    Norm,
    accumulate,
    across_lanes,
    from_length,
    to_length,
)
from classwise.classifiers.neighbors.ranking import farthest, offer
from classwise.classifiers.neighbors.screen import from_value, to_value
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.tile import (
    load_columns,
    round_up,
)
from classwise.runtime.vector import (
    LANES,
    convert,
    load,
    maximum,
    minimum,
    splat,
    store,
)

_BLOCK = 16
_LEAST, _EMPTY, _PLACE = -(2**63), 2**63 - 1, 2**32 - 1


class Slack(NamedTuple):
    """How true lengths compare with those on the grid."""

    scale: float
    factor: float  # For the rounding of float32 sums.
    rounding: float  # The most by which the grid changes the distance of two rows within it.
    in_boxes: float  # The most by which the tree's coordinates lengthen a distance.


def empty_shortlists(n_queries: int, k: int, n_words: int) -> np.ndarray:
    """Return a list for each query, with room for the rows that may tie with the k-th."""
    spare = 8 + k // 4 + n_words // 32  # In many columns, distances crowd together.
    shortlists = np.full((n_queries, 1 + round_up(k + spare, _BLOCK)), _EMPTY)
    shortlists[:, 0] = _LEAST
    return shortlists


@inline
def insert(shortlist: np.ndarray, value: int, place: int) -> int:
    """Put a row in its order, dropping the last, and return the value that is now last."""
    entry = np.int64(value) << 32 | place
    for j in range(len(shortlist) - _BLOCK, 0, -_BLOCK):
        before, old = load(shortlist, j - 1, _BLOCK), load(shortlist, j, _BLOCK)
        store(shortlist, j, minimum(old, maximum(before, entry)))
    return read(shortlist, len(shortlist) - 1) >> 32


@inline
def kth_bound(norm: Norm, shortlist: np.ndarray, k: int, slack: Slack, square: int) -> float:
    """Return a length, in grid steps, within which k listed rows truly lie."""
    if read(shortlist, k) == _EMPTY:
        return np.inf
    powered = from_value(norm, read(shortlist, k) >> 32, square)
    return (to_length(norm, powered) + slack.rounding) * slack.factor


@inline
def tile_limit(norm: Norm, bound: float, slack: Slack, square: int) -> int:
    """Return the largest value in a tile of a row whose true length may be within `bound`."""
    return to_value(norm, from_length(norm, bound + slack.rounding), square)


@subroutine
def settle(
    norm: Norm, exact: Any, slack: Slack, query: int, square: int, shortlist: np.ndarray, limit: int
) -> float:
    """Measure the listed rows within `limit`, empty the list, and return the k-th's length."""
    X, rows, next_copy, queries, rankings = exact
    end = 1
    while end < len(shortlist) and read(shortlist, end) >> 32 <= limit:
        prefetch(X, (read(rows, read(shortlist, end) & _PLACE), 0))
        end += 1
    bound = np.inf
    for i in range(1, end):
        if read(shortlist, i) >> 32 > tile_limit(norm, bound, slack, square):
            break
        row, powered = read(rows, read(shortlist, i) & _PLACE), splat(0.0, LANES)
        following = read(next_copy, row)
        for j in range(0, X.shape[1], LANES):
            x, y = load_columns(X, row, j), load_columns(queries, query, j)
            powered = accumulate(norm, powered, convert(x, np.float64) - convert(y, np.float64))
        while offer(rankings, query, across_lanes(norm, powered), row) and following:
            row, following = following, read(next_copy, following)
        bound = to_length(norm, farthest(rankings, query)) * slack.scale * slack.factor
    for j in range(1, len(shortlist), _BLOCK):
        store(shortlist, j, splat(_EMPTY, _BLOCK))
    return bound
