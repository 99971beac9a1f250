"""The exact search of dense rows.

Queries are sorted by the leaf in which they fall, and walk the tree in groups, one query a bit of a
mask. Each scans its own leaf first, which gives it a tight reach, and leaves the walk at any box
beyond that reach. In many dimensions boxes prune little, so small nodes are tested only while tests
pay their way. At a leaf, register tiles give grid distances, so the distance matrix never exists.
The few rows within reach go on the query's shortlist, nearest first, or in its pool if k is large.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.neighbors.grid import Points
from classwise.classifiers.neighbors.norms import (
    Norm,
    accumulate,
    from_length,
)
from classwise.classifiers.neighbors.pool import append, empty_pools, is_crowded, thin
from classwise.classifiers.neighbors.screen import NO_LIMIT, fill_tile
from classwise.classifiers.neighbors.shortlist import (
    Slack,
    empty_shortlists,
    insert,
    kth_bound,
    rank_lanes,
    settle,
    tile_limit,
)
from classwise.classifiers.neighbors.tree import FIRST, LEAF_SIZE, LEFT, MOST_LEVELS, SIZE
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import popcount, read, trailing_zeros, write
from classwise.runtime.tile import (
    TILE_ROWS,
    aligned_empty,
    aligned_zeros,
    load_columns,
    store_columns,
)
from classwise.runtime.vector import (
    LANES,
    Vec,
    bits,
    iota,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    where,
)

_MASK_LANES = 64
GROUP = _MASK_LANES // TILE_ROWS * TILE_ROWS

_TEST_COST = 10 * _MASK_LANES // LEAF_SIZE  # Of one box, in scans of a leaf by one query.
_LARGE_NODE = 64 * _TEST_COST


class _Scratch(NamedTuple):
    """The state of one group; all but the last three have an entry for each query."""

    coordinates: np.ndarray  # (column, query)
    words: np.ndarray
    homes: np.ndarray
    bounds: np.ndarray  # On the length to the k-th neighbour, in grid steps.
    reach: np.ndarray  # The powered distance beyond which a box is of no use.
    limits: np.ndarray  # The same for the values of a tile.
    shortlists: np.ndarray
    pools: np.ndarray
    members: np.ndarray  # The queries that scan the leaf in hand.
    tile: np.ndarray
    stack: np.ndarray  # (node, mask) to visit; ~leaf stands for some queries' own leaf.


def new_scratch(points: Points, k: int) -> _Scratch:
    """Return the space that one thread needs for `scan`."""
    shortlists = empty_shortlists(GROUP, k, points.words.shape[1])
    return _Scratch(
        aligned_zeros((points.coordinates.shape[1], _MASK_LANES), np.float32),
        np.empty((GROUP, points.words.shape[1]), np.int32),
        np.empty(_MASK_LANES, np.int32),
        np.empty(GROUP),
        np.empty(_MASK_LANES, np.float32),
        np.empty(GROUP, np.int32),
        shortlists,
        empty_pools(shortlists, k),
        np.empty(GROUP, np.int64),
        aligned_empty((TILE_ROWS, LEAF_SIZE), np.int32),
        np.empty((MOST_LEVELS + GROUP, 2), np.int64),
    )


@inline
def _start_group(
    points: Points, homes: np.ndarray, order: np.ndarray, first: int, count: int, scratch: _Scratch
) -> int:
    """Stack the root under each query's own leaf, and return the height of the stack."""
    stack, height, n_words = scratch.stack, 1, points.words.shape[1]
    write(stack, (0, 0), 0)
    write(stack, (0, 1), (1 << count) - 1)
    for q in range(count):
        query = read(order, first + q)
        write(scratch.homes, q, read(homes, query))
        write(scratch.bounds, q, np.inf)
        write(scratch.reach, q, np.inf)
        write(scratch.limits, q, NO_LIMIT)
        for j in range(len(scratch.coordinates)):
            write(scratch.coordinates, (j, q), read(points.coordinates, (first + q, j)))
        for j in range(0, n_words, LANES):
            store_columns(scratch.words, q, j, load_columns(points.words, first + q, j))
        if read(stack, (height - 1, 0)) != ~read(homes, query):
            write(stack, (height, 0), ~read(homes, query))
            write(stack, (height, 1), 0)
            height += 1
        write(stack, (height - 1, 1), read(stack, (height - 1, 1)) | 1 << q)
    return height


@inline
def _within_reach(
    norm: Norm, boxes: np.ndarray, node: int, coordinates: np.ndarray, reach: np.ndarray
) -> np.int64:
    """Return the mask of the queries that may have a neighbour in a node's box."""
    powered = splat(np.float32(0), _MASK_LANES)
    for j in range(len(coordinates)):
        q = load(coordinates, (j, 0), _MASK_LANES)
        inside = minimum(maximum(q, read(boxes, (node, 0, j))), read(boxes, (node, 1, j)))
        powered = accumulate(norm, powered, q - inside)
    return ~np.int64(bits(powered > load(reach, 0, _MASK_LANES)))


@inline
def _list_members(mask: int, members: np.ndarray) -> int:
    """List the bits of `mask`, repeat the last to fill a tile, and return their number."""
    count = 0
    while mask:
        write(members, count, trailing_zeros(mask))
        count, mask = count + 1, mask & (mask - 1)
    for i in range(count, count + -count % TILE_ROWS):
        write(members, i, read(members, i - 1))
    return count


@inline
def _tighten(
    norm: Norm, slack: Slack, scratch: _Scratch, q: int, square: int, bound: float
) -> None:
    if bound < read(scratch.bounds, q):
        write(scratch.bounds, q, bound)
        write(scratch.reach, q, from_length(norm, bound + slack.in_boxes))
        write(scratch.limits, q, tile_limit(norm, bound, slack, square))


@inline
def _take_rows(
    norm: Norm,
    index: Any,
    exact: Any,
    points: Points,
    scratch: _Scratch,
    query: int,
    point: int,
    leaf: int,
    values: Vec,
) -> None:
    """Take a leaf's rows that are within the limit of `query`, and lower that."""
    outlying, slack, rankings, q = index[1].outlying, index[2], exact[4], point % GROUP
    k, square = rankings.rows.shape[1], read(points.squares, point)
    while bits(values <= read(scratch.limits, q)):
        if read(rankings.counts, query) == k:
            near = np.int64(bits(values <= read(scratch.limits, q)))
            bound = rank_lanes(norm, exact, slack, query, leaf * LEAF_SIZE, near)
            _tighten(norm, slack, scratch, q, square, bound)
            return
        value, limit, shortlist = smallest(values), read(scratch.limits, q), scratch.shortlists[q]
        lane = trailing_zeros(bits(values == value))
        values = where(iota(np.int32, LEAF_SIZE) == lane, NO_LIMIT + 1, values)
        place = leaf * LEAF_SIZE + lane
        if place >= len(outlying):
            continue
        is_full = insert(shortlist, value, place) <= limit
        if is_full | read(outlying, place) | read(points.outlying, point):
            bound = settle(norm, exact, slack, query, square, shortlist, limit)
        else:
            bound = kth_bound(norm, shortlist, k, slack, square)
        _tighten(norm, slack, scratch, q, square, bound)


@inline
def _pool_rows(
    norm: Norm,
    index: Any,
    exact: Any,
    scratch: _Scratch,
    query: int,
    q: int,
    square: int,
    leaf: int,
    values: np.ndarray,
) -> None:
    """Like `_take_rows`, by way of the pool. Outliers bound nothing there, so are measured."""
    slack, pool, limit, first = (
        index[2],
        scratch.pools[q],
        read(scratch.limits, q),
        leaf * LEAF_SIZE,
    )
    near, bound = np.int64(bits(load(values, 0, LEAF_SIZE) <= limit)), np.inf
    outliers = append(pool, values, near, first, index[1].outlying)
    if outliers:
        bound = rank_lanes(norm, exact, slack, query, first, outliers)
    if is_crowded(pool):
        shortlist = scratch.shortlists[q]
        most = len(shortlist) - 1
        bound = min(bound, thin(norm, exact, slack, query, square, pool, shortlist, limit, most))
    _tighten(norm, slack, scratch, q, square, bound)


@kernel
def scan(
    norm: Norm,
    index: Any,
    exact: Any,
    points: Points,
    homes: np.ndarray,
    order: np.ndarray,
    scratch: _Scratch,
) -> None:
    """Fill the rankings of the queries `order`, which is sorted by `homes`, from their `points`.

    `index` is the tree, its leaves, and the slack.
    `exact` is X, the row in each place, each row's next copy, the queries, and their rankings.
    """
    (_, nodes, _, boxes), leaves, slack = index
    coordinates, words, group_homes, _, reach, limits = scratch[:6]
    shortlists, pools, members, tile, stack = scratch[6:]
    pooled, counts, k = pools.shape[1] > 0, exact[4].counts, exact[4].rows.shape[1]
    test_cost = 1 + _TEST_COST * len(coordinates) // (2 * words.shape[1])
    for first in range(0, len(order), GROUP):
        count = min(GROUP, len(order) - first)
        height = _start_group(points, homes, order, first, count, scratch)
        middle, credit = read(group_homes, count // 2), _LARGE_NODE
        while height:
            height -= 1
            node, mask = read(stack, (height, 0)), read(stack, (height, 1))
            leaf = ~node
            if node >= 0:
                size, left = read(nodes, (node, SIZE)), read(nodes, (node, LEFT))
                n_before = popcount(mask)
                if size * n_before > (test_cost if credit > 0 else _LARGE_NODE):
                    mask &= _within_reach(norm, boxes, node, coordinates, reach)
                    credit += n_before - popcount(mask) - test_cost
                if mask and left:
                    far = left + (middle < read(nodes, (left + 1, FIRST)))
                    write(stack, (height, 0), far)
                    write(stack, (height, 1), mask)
                    write(stack, (height + 1, 0), 2 * left + 1 - far)
                    write(stack, (height + 1, 1), mask)
                    height += 2
                    continue
                leaf, credit = read(nodes, (node, FIRST)), credit + 1
                mask &= ~np.int64(bits(load(group_homes, 0, _MASK_LANES) == leaf))
            n_members = _list_members(mask, members)
            for at in range(0, n_members, TILE_ROWS):
                if not fill_tile(norm, words, limits, members, at, leaves, leaf, tile):
                    continue
                for member in range(at, min(at + TILE_ROWS, n_members)):
                    q, row = read(members, member), tile[member - at]
                    point, query = first + q, read(order, first + q)
                    # A full ranking, like an outlying query, shows the grid to be of little use.
                    if pooled and read(counts, query) < k and not read(points.outlying, point):
                        square = read(points.squares, point)
                        _pool_rows(norm, index, exact, scratch, query, q, square, leaf, row)
                    else:
                        values = load(row, 0, LEAF_SIZE)
                        _take_rows(norm, index, exact, points, scratch, query, point, leaf, values)
        for q in range(count):
            query, square = read(order, first + q), read(points.squares, first + q)
            limit, none = read(limits, q), int(np.int64(0))  # A literal would be compiled apart.
            if pooled:
                thin(norm, exact, slack, query, square, pools[q], shortlists[q], limit, none)
            settle(norm, exact, slack, query, square, shortlists[q], limit)
