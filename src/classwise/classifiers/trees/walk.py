"""Sending rows down trees.

Every tree takes a block of a tile's lanes, one for each row, in two phases:

1. Its crown is *swept*, many lanes at a time, with their bits in registers (see `routes`).
2. Below the crown, lanes *walk* a level at a time. The walks are independent, so their cache misses
   overlap. Every few levels, those that have ended are dropped, without a branch.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int32, int64, uint32, uint64

from classwise.classifiers.trees.routes import CATEGORICAL, MISSING_RIGHT, WORD, Routes
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.vector import (
    LANES,
    N_REGISTERS,
    Vec,
    convert,
    load,
    reinterpret,
    splat,
    store,
    where,
)

BLOCK = 512
SWEPT_LANES = N_REGISTERS // 4 * LANES
FEWEST_LANES_TO_SWEEP = 12

_NARROW = 4
_STEPS = 3


class Slab(NamedTuple):
    """Some rows, ready to be sent down the trees."""

    routes: Routes
    tile: np.ndarray
    tile_rows: np.ndarray  # for each feature in use
    plain: bool  # dense, with no NaN among the rows and no categorical split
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
            word = category_sets[uint64(threshold), code // WORD]
            return word >> code % WORD & 1 == 0
        return missing_right
    return exceeds(value, threshold, missing_right)


@subroutine
def _mark_right(
    sweep: Any, category_sets: np.ndarray, tile: np.ndarray, row: int, first: int
) -> None:
    """Put 1 in the tile's spare row for each lane whose category goes right, and otherwise 0."""
    words = category_sets[uint64(sweep.threshold)]
    for lane in range(first, first + SWEPT_LANES, LANES):
        values = load(tile, (row, lane), LANES)
        codes = convert(where((values >= 0) & (values < 256), values, 0), np.int32)
        own = splat(int32(0), LANES)
        for i in range(256 // WORD):
            own = where((codes & -WORD) == i * WORD, words[i], own)
        is_code = convert(codes, tile.dtype) == values
        right = where(is_code, ~own >> (codes & WORD - 1) & 1, sweep.flags & MISSING_RIGHT)
        store(tile, (len(tile) - 1, lane), convert(right, tile.dtype))


@inline
def _sweep(slab: Slab, sweeps: np.ndarray, first: int) -> Vec:
    """Give the bits of one word that remain for each lane from `first` on."""
    routes, tile, tile_rows, plain, _ = slab
    remain = splat(int32(-1), SWEPT_LANES)
    for sweep in sweeps:
        row, threshold = int64(sweep.row if plain else tile_rows[sweep.row]), sweep.threshold
        if not plain and sweep.flags & CATEGORICAL:
            _mark_right(sweep, routes.category_sets, tile, row, first)
            row, threshold = len(tile) - 1, tile.dtype.type(0)
        values = load(tile, (row, first), SWEPT_LANES)
        if plain or sweep.flags != MISSING_RIGHT:
            remain = where(values > threshold, remain & sweep.kept, remain)
        else:
            remain = where(values <= threshold, remain, remain & sweep.kept)
    return remain


@inline
def _find_exits(slab: Slab, tree: int, first: int, n_lanes: int) -> None:
    """Take the words from the last, whose last exit always remains, to the first."""
    routes, at = slab.routes, slab.scratch[0]
    for word in range((routes.n_exits[tree] - 1) // WORD, -1, -1):
        sweeps = routes.sweeps[routes.word_starts[tree, word] : routes.word_starts[tree, word + 1]]
        for lane in range(0, n_lanes, SWEPT_LANES):
            remain = _sweep(slab, sweeps, first + lane)
            # The exponent of the lowest bit, as a float, is its place.
            place = (
                reinterpret(convert(remain & -remain, np.float32), np.uint32) >> 23 & 255
            ) - 127
            place += routes.first_exit[tree] + word * WORD
            store(at, lane, where(remain != 0, place, load(at, lane, SWEPT_LANES)))


@inline
def _descend(slab: Slab, tree: int, first: int, n_lanes: int) -> bool:
    """Write each lane's leaf to `scratch[0]`; say whether as an exit, or else as a node."""
    routes, at, root = slab.routes, slab.scratch[0], slab.routes.starts[tree]
    is_swept = n_lanes >= FEWEST_LANES_TO_SWEEP
    if is_swept:
        _find_exits(slab, tree, first, n_lanes)
        if 2 * routes.n_exits[tree] - 1 == routes.starts[tree + 1] - root:
            return True
    lanes, after = slab.scratch[1], slab.scratch[3]
    for lane in range(n_lanes):
        lanes[lane], after[lane] = first + lane, read(routes.exits, at[lane]) if is_swept else root
    _walk(slab, first, n_lanes)
    return False


@inline
def _walk(slab: Slab, first: int, n_lanes: int) -> None:
    routes, tile, tile_rows, plain, scratch = slab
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
    routes, scratch = slab.routes, slab.scratch
    for tree in range(leaves.shape[1]):
        for first in range(0, len(leaves), BLOCK):
            at = scratch[0, : min(BLOCK, len(leaves) - first)]
            by_exit = _descend(slab, tree, first, len(at))
            for lane in range(len(at)):
                leaf = routes.exits[at[lane]] if by_exit else int32(at[lane])
                leaves[first + lane, tree] = leaf - routes.starts[tree]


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
    routes, scratch = slab.routes, slab.scratch
    for tree in range(first_tree, stop_tree):
        for first in range(0, len(totals), BLOCK):
            block = totals[first : first + BLOCK]
            at = scratch[0, : len(block)]
            by_exit = _descend(slab, tree, first, len(at))
            rows = routes.exit_values if by_exit else value_rows
            if not by_exit and len(totals) >= BLOCK and tree + 1 < stop_tree:
                _fetch_part(routes, value_rows, tree + 1, first, len(totals))
            add_values(tree, at, rows, values, n_pure, block)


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
