"""Sending rows down trees.

Every tree takes a tile's lanes, one for each row, in two phases:

1. Its crown is swept (see `sweep`). In a small tree, that is all.
2. Below the crown, a block of lanes *walks* a level at a time. The walks are independent, so their
   cache misses overlap. Every few levels, those that have ended are dropped, without a branch.

Where each tree adds to one score, all the trees of a score are taken together, and its lanes are
summed side by side.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64

from classwise.classifiers.trees.routes import CATEGORICAL, MISSING_RIGHT, SET_WORD, Routes
from classwise.classifiers.trees.sweep import Sweep, Tile, add_exit_values, fetch_crown, find_exits
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import prefetch, read

BLOCK = 512

_NARROW = 4
_STEPS = 3


class Slab(NamedTuple):
    """Some rows, ready to be sent down the trees."""

    routes: Routes
    tile: Tile
    sweep: Sweep  # with no lanes, if the rows are to walk all the way
    scratch: np.ndarray

    def find_leaves(self, leaves: np.ndarray) -> None:
        """Write the leaf that each row reaches in each tree, numbered within the tree."""
        _find_leaves(self, leaves)

    def add_leaves(self, *arguments: Any) -> None:
        """Add the leaves of some trees to their rows' scores."""
        _add_leaves(self, *arguments)


@inline
def exceeds(value: float, threshold: float, missing_right: bool) -> bool:
    """Say whether a number, or NaN, goes right."""
    return (value > threshold) | ((value != value) & missing_right)


@inline
def _goes_right(value: float, threshold: float, flags: int, category_sets: np.ndarray) -> bool:
    missing_right = flags & MISSING_RIGHT != 0
    if flags & CATEGORICAL:
        if 0 <= value < 256 and value == int(value):
            code = uint32(value)
            word = category_sets[uint64(threshold), code // SET_WORD]
            return word >> code % SET_WORD & 1 == 0
        return missing_right
    return exceeds(value, threshold, missing_right)


@inline
def _descend(slab: Slab, tree: int, first: int, n_lanes: int) -> None:
    """Write to `scratch[0]` the leaf of each lane from `first` on, once any crown is swept."""
    routes, _, sweep, scratch = slab
    at, lanes, after = scratch[0], scratch[1], scratch[3]
    if len(sweep.exits):
        nodes = sweep.crowns.exits[sweep.crowns.first_exit[tree] :]
        for lane in range(n_lanes):
            lanes[lane] = first + lane
            at[lane] = after[lane] = nodes[read(sweep.exits, first + lane)]
    else:
        for lane in range(n_lanes):
            lanes[lane], after[lane] = first + lane, routes.starts[tree]
    if not _is_all_crown(slab, tree):
        _walk(slab, first, n_lanes)


@inline
def _is_all_crown(slab: Slab, tree: int) -> bool:
    size = slab.routes.starts[tree + 1] - slab.routes.starts[tree]
    return len(slab.sweep.exits) > 0 and 2 * slab.sweep.crowns.n_exits[tree] - 1 == size


@inline
def _walk(slab: Slab, first: int, n_lanes: int) -> None:
    routes, (tile, tile_rows, _, plain), _, scratch = slab
    at, lanes, before, after = scratch[0], scratch[1], scratch[2], scratch[3]
    while n_lanes:
        for _ in range(_STEPS):
            before, after = after, before
            for i in range(n_lanes):
                node = routes.nodes[before[i]]
                if plain:
                    right = tile[node.row, lanes[i]] > node.threshold
                else:
                    value, flags = tile[tile_rows[node.row], lanes[i]], routes.flags[before[i]]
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
def _find_leaves(slab: Slab, leaves: np.ndarray) -> None:
    for tree in range(leaves.shape[1]):
        find_exits(slab.sweep, slab.tile, slab.routes.category_sets, tree)
        for first in range(0, len(leaves), BLOCK):
            at = slab.scratch[0, : min(BLOCK, len(leaves) - first)]
            _descend(slab, tree, first, len(at))
            for lane in range(len(at)):
                leaves[first + lane, tree] = at[lane] - slab.routes.starts[tree]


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
def _add_leaves(
    slab: Slab,
    first_tree: int,
    stop_tree: int,
    value_rows: np.ndarray,
    values: np.ndarray,
    n_pure: int,
    totals: np.ndarray,
) -> None:
    n_rows, line = len(totals), slab.sweep.sums
    is_by_score = values.shape[1] == 1 and len(line) > 0
    step, sums = (totals.shape[1], line) if is_by_score else (1, totals)
    for leader in range(first_tree, min(first_tree + step, stop_tree)):
        column = totals[:, leader % step]
        for lane in range(n_rows * is_by_score):
            line[lane, 0] = column[lane]
        for tree in range(leader, stop_tree, step):
            find_exits(slab.sweep, slab.tile, slab.routes.category_sets, tree)
            is_all_crown, following = _is_all_crown(slab, tree), min(tree + step, stop_tree - 1)
            if is_all_crown and is_by_score:
                fetch_crown(slab.sweep.crowns, following)
                add_exit_values(slab.sweep, tree, n_rows)
                continue
            for first in range(0, n_rows, BLOCK):
                at = slab.scratch[0, : min(BLOCK, n_rows - first)]
                _descend(slab, tree, first, len(at))
                if not is_all_crown and n_rows >= BLOCK:
                    _fetch_part(slab.routes, value_rows, following, first, n_rows)
                add_values(tree, at, value_rows, values, n_pure, sums[first:])
        for lane in range(n_rows * is_by_score):
            column[lane] = line[lane, 0]


@inline
def add_values(
    tree: int, at: np.ndarray, rows: np.ndarray, values: np.ndarray, n_pure: int, totals: np.ndarray
) -> None:
    """Add `values[rows[at]]` to a tree's scores. Value row `k < n_pure` is a 1 in column `k`."""
    width = values.shape[1]
    if width <= _NARROW:
        column = uint64(tree * width % totals.shape[1])
        for k in range(width):
            for lane in range(len(at)):
                totals[lane, column + uint64(k)] += values[uint32(read(rows, at[lane])), k]
        return
    for lane in range(len(at)):
        row = uint32(read(rows, at[lane]))
        if row < n_pure:
            totals[lane, row] += 1.0
        else:
            for k in range(width):
                totals[lane, k] += values[row, k]
