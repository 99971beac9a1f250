"""Sending rows down trees.

A slab of rows is first transposed into a tile, with one tile row for each feature that some split
uses. Every tree then takes a block of the tile's lanes in two phases:

1. The splits that many rows reach are *swept* in order: one vectorised comparison moves all the
   lanes that stand at that split. A small tree is swept whole.
2. The other lanes *walk* a level at a time. The walks are independent, so their cache misses
   overlap. Every few levels, those that have ended are dropped, without a branch.

Node numbers run through all the trees. A leaf leads to itself, whatever the value.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64

from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.scalar import prefetch

BLOCK = 512
MISSING_RIGHT, CATEGORICAL = 1, 2

# A swept split costs about as much as one step for this share of the lanes.
_SWEPT_SHARE = 1 / 20
_SMALL_TREE = 128
_FEWEST_LANES_TO_SWEEP = 8
_NARROW = 4
_STEPS = 3


class Routes(NamedTuple):
    """Trees laid out for one precision of input."""

    nodes: np.ndarray  # threshold, tile row and left child, side by side
    flags: np.ndarray
    category_sets: np.ndarray
    starts: np.ndarray
    swept: np.ndarray  # each tree's list starts at the place of its root
    n_swept: np.ndarray


class Slab(NamedTuple):
    """Some rows, ready to be sent down the trees."""

    routes: Routes
    tile: np.ndarray
    plain: bool  # no NaN among the rows, and no categorical split
    scratch: np.ndarray


def node_dtype(precision: np.dtype) -> np.dtype:
    """Give the layout of a node whose threshold is compared with values of this precision."""
    return np.dtype([("threshold", precision), ("row", "u4"), ("left", "u4")], align=True)


@kernel
def mark_used(feature: np.ndarray, used: np.ndarray) -> None:
    """Flag each feature that a split tests; leaves flag the last place."""
    for index in range(len(feature)):
        used[feature[index]] = True


@kernel
def lay_out(
    first: int,
    stop: int,
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    cover: np.ndarray,
    tile_rows: np.ndarray,
    routes: Routes,
) -> None:
    """Fill in the nodes of the trees `first:stop`, and choose their splits to sweep."""
    for tree in range(first, stop):
        root, end = routes.starts[tree], routes.starts[tree + 1]
        busy = cover[root] * _SWEPT_SHARE if end - root > _SMALL_TREE else 0.0
        swept, n_swept = routes.swept[root:], 0
        for index in range(root, end):
            node, is_split = routes.nodes[index], feature[index] >= 0
            _set_threshold(node, threshold[index] if is_split else np.inf)
            node.row = tile_rows[feature[index]] * is_split
            node.left = index + (root + child[index] - index) * is_split
            swept[n_swept] = index
            n_swept += is_split & (cover[index] >= busy)
        routes.n_swept[tree] = n_swept


@inline
def _set_threshold(node: Any, threshold: float) -> None:
    """Round down if the node's precision is lower, so that every value stays on its side."""
    node.threshold = threshold
    word = np.float32(threshold).view(np.int32)
    lowered = np.int32(word - (word >> 31 | 1)).view(np.float32)
    node.threshold = lowered if node.threshold > threshold else node.threshold


@inline
def _goes_right(value: float, threshold: float, flags: int, category_sets: np.ndarray) -> bool:
    if flags & CATEGORICAL:
        if 0 <= value < 256 and value == int(value):
            code = uint64(value)
            return (category_sets[uint64(threshold), code >> 3] >> (code & 7)) & 1 == 0
        return flags & MISSING_RIGHT != 0
    return (value > threshold) | ((value != value) & (flags & MISSING_RIGHT != 0))


@inline
def _sweep(routes: Routes, index: int, values: np.ndarray, at: np.ndarray) -> None:
    node, flags = routes.nodes[index], routes.flags[index]
    threshold, left, right = node.threshold, node.left, uint32(node.left + 1)
    if flags == 0:
        for lane in range(len(at)):
            target = right if values[lane] > threshold else left
            at[lane] = target if at[lane] == index else at[lane]
    elif flags == MISSING_RIGHT:
        for lane in range(len(at)):
            target = left if values[lane] <= threshold else right
            at[lane] = target if at[lane] == index else at[lane]
    else:
        for lane in range(len(at)):
            if at[lane] == index:
                at[lane] = left + _goes_right(values[lane], threshold, flags, routes.category_sets)


@subroutine
def _descend(
    routes: Routes,
    tree: int,
    tile: np.ndarray,
    first: int,
    plain: bool,
    at: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Find the leaf for each lane from `first` on. `plain` rules out NaN and categories."""
    nodes, root, n_lanes = routes.nodes, routes.starts[tree], len(at)
    for lane in range(n_lanes):
        at[lane] = root
    if n_lanes >= _FEWEST_LANES_TO_SWEEP:
        swept = routes.swept[root : root + routes.n_swept[tree]]
        for index in swept:
            _sweep(routes, index, tile[nodes[index].row, first : first + n_lanes], at)
        if 2 * len(swept) + 1 == routes.starts[tree + 1] - root:
            return
    lanes, before, after = scratch[1], scratch[2], scratch[3]
    for lane in range(n_lanes):
        lanes[lane], after[lane] = first + lane, at[lane]
    while n_lanes:
        for _ in range(_STEPS):
            before, after = after, before
            for i in range(n_lanes):
                node = nodes[before[i]]
                value = tile[node.row, lanes[i]]
                if plain:
                    right = value > node.threshold
                else:
                    flags = routes.flags[before[i]]
                    right = _goes_right(value, node.threshold, flags, routes.category_sets)
                after[i] = node.left + right
        kept = 0
        for i in range(n_lanes):
            lane, index = lanes[i], after[i]
            at[uint64(lane - first)] = index
            lanes[uint64(kept)], after[uint64(kept)] = lane, index
            kept += index != before[i]
        n_lanes = kept


@kernel
def find_leaves(slab: Slab, leaves: np.ndarray) -> None:
    """Write the leaf that each row reaches in each tree, numbered within the tree."""
    routes, tile, plain, scratch = slab
    for tree in range(leaves.shape[1]):
        for first in range(0, len(leaves), BLOCK):
            at = scratch[0, : min(BLOCK, len(leaves) - first)]
            _descend(routes, tree, tile, first, plain, at, scratch)
            for lane in range(len(at)):
                leaves[first + lane, tree] = at[lane] - routes.starts[tree]


@inline
def _fetch_part(routes: Routes, value_rows: np.ndarray, tree: int, first: int, n_rows: int) -> None:
    """Fetch one block's share of a tree ahead, in order, which beats missing on it at random."""
    root, size = routes.starts[tree], min(routes.starts[tree + 1] - routes.starts[tree], 8 * n_rows)
    start, stop = root + size * first // n_rows, root + size * min(first + BLOCK, n_rows) // n_rows
    for index in range(start, stop, 4):
        prefetch(routes.nodes, index)
    for index in range(start, stop, 16):
        prefetch(value_rows, index)


@kernel
def add_leaves(
    slab: Slab,
    first_tree: int,
    stop_tree: int,
    value_rows: np.ndarray,
    values: np.ndarray,
    n_pure: int,
    totals: np.ndarray,
) -> None:
    """Add the leaves of some trees to `totals`. Value row `k < n_pure` is a 1 in column `k`."""
    routes, tile, plain, scratch = slab
    width = values.shape[1]
    for tree in range(first_tree, stop_tree):
        column = uint64(tree * width % totals.shape[1])
        for first in range(0, len(totals), BLOCK):
            block = totals[first : first + BLOCK]
            at = scratch[0, : len(block)]
            _descend(routes, tree, tile, first, plain, at, scratch)
            if len(totals) >= BLOCK and tree + 1 < stop_tree:
                _fetch_part(routes, value_rows, tree + 1, first, len(totals))
            if width <= _NARROW:
                for k in range(width):
                    for lane in range(len(at)):
                        row = uint32(value_rows[at[lane]])
                        block[lane, column + uint64(k)] += values[row, k]
                continue
            for lane in range(len(at)):
                row = uint32(value_rows[at[lane]])
                if row < n_pure:
                    block[lane, row] += 1.0
                else:
                    for k in range(width):
                        block[lane, k] += values[row, k]
