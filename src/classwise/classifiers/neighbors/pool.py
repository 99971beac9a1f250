"""Candidates in no order, which wait here for the shortlist when many neighbours are wanted.

Most rows that come within a query's limit are pushed out by later ones, and a place in a long
sorted list is costly. So they are only appended. Now and then, bisection finds a value that about k
of them are within, which lowers the limit, and the rest are dropped. Those left at the end of the
search are sorted. A pool is its number of entries, and then entries like the shortlist's.
"""

from typing import Any

import numpy as np

from classwise.classifiers.neighbors.norms import Norm
from classwise.classifiers.neighbors.shortlist import (
    BLOCK,
    EMPTY,
    PLACE,
    Slack,
    insert,
    settle,
    tile_limit,
    value_bound,
)
from classwise.classifiers.neighbors.tree import LEAF_SIZE
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import popcount, read, trailing_zeros, write
from classwise.runtime.vector import bits, largest, load, maximum, minimum, smallest, splat, store

_MANY_NEIGHBORS = 20
_MARGIN = 1 + LEAF_SIZE + BLOCK  # For the count, one more leaf, and a block that ends the entries.


def empty_pools(shortlists: np.ndarray, k: int) -> np.ndarray:
    """Return a pool for each shortlist, with no room at all if `k` is small."""
    length = shortlists.shape[1] + k // 8 + _MARGIN if k >= _MANY_NEIGHBORS else 0
    return np.zeros((len(shortlists), length), np.int64)


@inline
def is_crowded(pool: np.ndarray) -> bool:
    """Return whether another leaf might not fit."""
    return read(pool, 0) > len(pool) - _MARGIN


@inline
def append(pool: np.ndarray, values: np.ndarray, mask: Any, first: int, outlying: Any) -> Any:
    """Add the lanes of a leaf that are in `mask`, but for outliers, whose mask is returned."""
    count, outliers = read(pool, 0), np.int64(0)
    while mask and first + trailing_zeros(mask) < len(outlying):
        lane = np.int64(trailing_zeros(mask))
        is_outlier = np.int64(read(outlying, first + lane))
        write(pool, count + 1, np.int64(read(values, lane)) << 32 | first + lane)
        count, outliers = count + 1 - is_outlier, outliers | is_outlier << lane
        mask &= mask - 1
    write(pool, 0, count)
    return outliers


@inline
def _value_around(pool: np.ndarray, count: int, k: int) -> int:
    """Return a value that `k` entries are within, or a few more."""
    store(pool, count + 1, splat(read(pool, 1), BLOCK))
    lows = highs = load(pool, 1, BLOCK)
    for i in range(1, count + 1, BLOCK):
        lows, highs = minimum(lows, load(pool, i, BLOCK)), maximum(highs, load(pool, i, BLOCK))
    store(pool, count + 1, splat(EMPTY, BLOCK))
    low, high = smallest(lows) >> 32, largest(highs) >> 32
    while low < high:
        middle, within = (low + high) >> 1, np.int64(0)
        for i in range(1, count + 1, BLOCK):
            within += np.int64(popcount(bits(load(pool, i, BLOCK) <= middle << 32 | PLACE)))
        if k <= within <= k + k // 32:
            return middle
        low, high = (middle + 1, high) if within < k else (low, middle)
    return high


@subroutine
def thin(
    norm: Norm,
    exact: Any,
    slack: Slack,
    query: int,
    square: int,
    pool: np.ndarray,
    shortlist: np.ndarray,
    limit: int,
    most: int,
) -> float:
    """Drop the entries that cannot be neighbours, and return a length within which k rows lie.

    If more than `most` are left, they all move to the shortlist.
    """
    k, bound = exact[4].rows.shape[1], np.inf
    count, kept = read(pool, 0), 0
    if count >= k:
        bound = value_bound(norm, _value_around(pool, count, k), slack, square)
        limit = min(limit, tile_limit(norm, bound, slack, square))
    for i in range(1, count + 1):
        entry = read(pool, i)
        write(pool, kept + 1, entry)
        kept += entry >> 32 <= limit
    n_moved = kept if kept > most else 0
    for i in range(1, n_moved + 1):
        if insert(shortlist, read(pool, i) >> 32, read(pool, i) & PLACE) <= limit:
            bound = min(bound, settle(norm, exact, slack, query, square, shortlist, limit))
    write(pool, 0, kept - n_moved)
    return bound
