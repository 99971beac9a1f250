"""Exact search of dense rows: a branch-and-bound traversal of the k-d tree by groups of queries.

Queries are sorted by their home leaf, in which they fall, and traverse the tree in groups, one
query per bit of a mask. Each scans its home leaf first, which gives it a tight bound on its k-th
distance, and skips any node whose box is beyond that bound. In many dimensions boxes prune little,
so small nodes are tested only while the tests have saved more work than they cost. At a leaf,
register tiles give quantised distances, so the distance matrix never exists. The few rows within
the bound become the query's `candidates`.

Here `query` indexes all the queries, `i` those of one call, and `q` those of one group.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.neighbors.candidates import (
    ErrorBounds,
    ExactSearch,
    empty_candidates,
    insert,
    key_limit,
    kth_bound,
    rerank,
    rerank_lanes,
)
from classwise.classifiers.neighbors.kd_tree import (
    FIRST_LEAF,
    LEAF_SIZE,
    LEFT,
    MAX_DEPTH,
    N_LEAVES,
    KDTree,
)
from classwise.classifiers.neighbors.leaf_distances import NO_LIMIT, QuantisedLeaves, fill_tile
from classwise.classifiers.neighbors.norms import Norm, accumulate, from_metric
from classwise.classifiers.neighbors.quantisation import QuantisedRows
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
GROUP_SIZE = _MASK_LANES // TILE_ROWS * TILE_ROWS

_BOX_TEST_COST = 10 * _MASK_LANES // LEAF_SIZE  # In scans of a leaf by one query.
_LARGE_NODE = 64 * _BOX_TEST_COST  # A node that would cost more to scan is always tested.


class QueryGroup(NamedTuple):
    """The state of a group's search. All but the last three have an entry for each query."""

    coordinates: np.ndarray  # (feature, query)
    packed: np.ndarray
    home_leaves: np.ndarray
    bounds: np.ndarray  # On the distance of the k-th neighbour, in quantisation steps.
    box_limits: np.ndarray  # The reduced distance beyond which a box is pruned.
    key_limits: np.ndarray  # The key beyond which a row is.
    candidates: np.ndarray
    active: np.ndarray  # The queries that scan the current leaf.
    tile: np.ndarray
    stack: np.ndarray  # (node, mask) to visit; ~leaf stands for some queries' home leaf.


def empty_group(quantised: QuantisedRows, k: int) -> QueryGroup:
    """Return the buffers that one thread needs for `traverse`."""
    n_pairs = quantised.packed.shape[1]
    return QueryGroup(
        coordinates=aligned_zeros((quantised.coordinates.shape[1], _MASK_LANES), np.float32),
        packed=np.empty((GROUP_SIZE, n_pairs), np.int32),
        home_leaves=np.empty(_MASK_LANES, np.int32),
        bounds=np.empty(GROUP_SIZE),
        box_limits=np.empty(_MASK_LANES, np.float32),
        key_limits=np.empty(GROUP_SIZE, np.int32),
        candidates=empty_candidates(GROUP_SIZE, k, n_pairs),
        active=np.empty(GROUP_SIZE, np.int64),
        tile=aligned_empty((TILE_ROWS, LEAF_SIZE), np.int32),
        stack=np.empty((MAX_DEPTH + GROUP_SIZE, 2), np.int64),
    )


@inline
def _push_node(stack: np.ndarray, height: int, node: int, mask: int) -> int:
    write(stack, (height, 0), node)
    write(stack, (height, 1), mask)
    return height + 1


@inline
def _start_group(
    quantised: QuantisedRows, home_leaves: np.ndarray, first: int, count: int, group: QueryGroup
) -> int:
    """Load `count` queries, stack the root under their home leaves, and return the height."""
    stack = group.stack
    height = _push_node(stack, 0, 0, (1 << count) - 1)
    for q in range(count):
        home = read(home_leaves, first + q)
        write(group.home_leaves, q, home)
        write(group.bounds, q, np.inf)
        write(group.box_limits, q, np.inf)
        write(group.key_limits, q, NO_LIMIT)
        for j in range(len(group.coordinates)):
            write(group.coordinates, (j, q), read(quantised.coordinates, (first + q, j)))
        for j in range(0, quantised.packed.shape[1], LANES):
            store_columns(group.packed, q, j, load_columns(quantised.packed, first + q, j))
        if read(stack, (height - 1, 0)) != ~home:
            height = _push_node(stack, height, ~home, 0)
        write(stack, (height - 1, 1), read(stack, (height - 1, 1)) | 1 << q)
    return height


@inline
def _near_box(norm: Norm, boxes: np.ndarray, node: int, group: QueryGroup) -> np.int64:
    """Return the mask of the queries that may have a neighbour in a node's box."""
    reduced = splat(np.float32(0), _MASK_LANES)
    for j in range(len(group.coordinates)):
        values = load(group.coordinates, (j, 0), _MASK_LANES)
        inside = minimum(maximum(values, read(boxes, (node, 0, j))), read(boxes, (node, 1, j)))
        reduced = accumulate(norm, reduced, values - inside)
    return ~np.int64(bits(reduced > load(group.box_limits, 0, _MASK_LANES)))


@inline
def _list_active(mask: int, active: np.ndarray) -> int:
    """List the bits of `mask`, repeat the last to fill a tile, and return their number."""
    count = 0
    while mask:
        write(active, count, trailing_zeros(mask))
        count, mask = count + 1, mask & (mask - 1)
    for i in range(count, count + -count % TILE_ROWS):
        write(active, i, read(active, i - 1))
    return count


@inline
def _tighten(
    norm: Norm, errors: ErrorBounds, group: QueryGroup, q: int, squared_norm: int, bound: float
) -> None:
    if bound < read(group.bounds, q):
        write(group.bounds, q, bound)
        write(group.box_limits, q, from_metric(norm, bound + errors.boxes))
        write(group.key_limits, q, key_limit(norm, bound, errors, squared_norm))


@inline
def _collect_candidates(
    norm: Norm,
    leaves: QuantisedLeaves,
    exact: ExactSearch,
    quantised: QuantisedRows,
    group: QueryGroup,
    query: int,
    i: int,
    leaf: int,
    keys: Vec,
) -> None:
    """Take a leaf's rows that are within a query's limit, nearest first, and lower that limit."""
    q, k = i % GROUP_SIZE, exact.top_k.rows.shape[1]
    squared_norm = read(quantised.squared_norms, i)
    while bits(keys <= read(group.key_limits, q)):
        limit, candidates = read(group.key_limits, q), group.candidates[q]
        if read(exact.top_k.counts, query) == k:  # The codes are too coarse for this query.
            near = np.int64(bits(keys <= limit))
            bound = rerank_lanes(norm, exact, query, leaf * LEAF_SIZE, near)
            _tighten(norm, exact.errors, group, q, squared_norm, bound)
            return
        key = smallest(keys)
        lane = trailing_zeros(bits(keys == key))
        keys = where(iota(np.int32, LEAF_SIZE) == lane, NO_LIMIT + 1, keys)
        position = leaf * LEAF_SIZE + lane
        if position >= len(exact.order):  # Padding in the last leaf.
            continue
        is_full = insert(candidates, key, position) <= limit
        if is_full | read(leaves.is_outlier, position) | read(quantised.is_outlier, i):
            bound = rerank(norm, exact, query, squared_norm, candidates, limit)
        else:
            bound = kth_bound(norm, candidates, k, exact.errors, squared_norm)
        _tighten(norm, exact.errors, group, q, squared_norm, bound)


@kernel
def traverse(
    norm: Norm,
    tree: KDTree,
    leaves: QuantisedLeaves,
    exact: ExactSearch,
    queries: np.ndarray,
    quantised: QuantisedRows,
    home_leaves: np.ndarray,
    group: QueryGroup,
) -> None:
    """Fill `exact.top_k` for the indices `queries`, given their codes and sorted home leaves."""
    nodes, stack, limits = tree.nodes, group.stack, group.key_limits
    active, tile = group.active, group.tile
    test_cost = 1 + _BOX_TEST_COST * len(group.coordinates) // (2 * group.packed.shape[1])
    for first in range(0, len(queries), GROUP_SIZE):
        count = min(GROUP_SIZE, len(queries) - first)
        height = _start_group(quantised, home_leaves, first, count, group)
        median_leaf = read(group.home_leaves, count // 2)
        work_saved = _LARGE_NODE
        while height:
            height -= 1
            node, mask = read(stack, (height, 0)), read(stack, (height, 1))
            leaf = ~node
            if node >= 0:
                n_leaves, left = read(nodes, (node, N_LEAVES)), read(nodes, (node, LEFT))
                n_before = popcount(mask)
                if n_leaves * n_before > (test_cost if work_saved > 0 else _LARGE_NODE):
                    mask &= _near_box(norm, tree.boxes, node, group)
                    work_saved += n_before - popcount(mask) - test_cost
                if mask and left:
                    left_is_nearer = median_leaf < read(nodes, (left + 1, FIRST_LEAF))
                    near, far = (left, left + 1) if left_is_nearer else (left + 1, left)
                    height = _push_node(stack, height, far, mask)
                    height = _push_node(stack, height, near, mask)
                    continue
                leaf = read(nodes, (node, FIRST_LEAF))
                work_saved += 1  # So that box tests are tried again now and then.
                mask &= ~np.int64(bits(load(group.home_leaves, 0, _MASK_LANES) == leaf))
            n_active = _list_active(mask, active)
            for start in range(0, n_active, TILE_ROWS):
                if not fill_tile(norm, group.packed, limits, active, start, leaves, leaf, tile):
                    continue
                for row in range(min(TILE_ROWS, n_active - start)):
                    i = first + read(active, start + row)
                    query, keys = read(queries, i), load(tile, (row, 0), LEAF_SIZE)
                    _collect_candidates(norm, leaves, exact, quantised, group, query, i, leaf, keys)
        for q in range(count):
            query, squared_norm = read(queries, first + q), read(quantised.squared_norms, first + q)
            rerank(norm, exact, query, squared_norm, group.candidates[q], read(limits, q))
