"""Choosing the top levels of each tree, which `bitvectors` evaluates for all rows at once.

A tree's *top levels* are the splits that many training rows reached, or all the splits of a small
tree. Their *exit nodes* are the nodes just below them, numbered from left to right. A split has the
exits `first:middle` on its left and `middle:stop` on its right, and is listed after its parent.

A split's *condition* is its feature, threshold and flags. Boosted trees repeat the same few, so the
first distinct conditions are *shared*: they are listed once, and evaluated once for a row.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from classwise.classifiers.trees.predict.packed import PackedTrees
from classwise.classifiers.trees.predict.traversal import TreeArrays
from classwise.runtime.jit import inline, kernel
from classwise.runtime.lookup import SHORT_TABLE
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write

MAX_EXITS = 256
MAX_TOP_NODES = 2 * MAX_EXITS - 1

# Evaluating a condition for all rows costs about as much as one step down for this share of them.
_MIN_COVER_SHARE = 1 / 40
_TREES_PER_CALL = 1 << 13
_SLOTS_PER_CONDITION, _MAX_PROBES = 4, 8
_FIBONACCI_HASH = 0x9E3779B97F4A7C15
_SPLIT = np.dtype(
    [("condition", "u4"), ("first", "u2"), ("middle", "u2"), ("stop", "u2")], align=True
)


class TopLevels(NamedTuple):
    """The top levels of some trees."""

    starts: np.ndarray  # for each tree, where its splits and its exits start
    n_exits: np.ndarray
    splits: np.ndarray
    exit_nodes: np.ndarray
    exit_values: np.ndarray  # the first value of each exit that is a leaf
    conditions: np.ndarray  # the shared ones come first
    shared: np.ndarray  # the numbers of the shared conditions, in order of feature


def find_top_levels(trees: TreeArrays, packed: PackedTrees, max_shared: int) -> TopLevels:
    """Lay out the top levels of every tree, sharing up to `max_shared` conditions."""
    capacity = np.minimum(np.diff(trees.starts) // 2 + 1, MAX_EXITS)
    size = int(capacity.sum())
    condition = [("threshold", packed.nodes.dtype["threshold"]), ("feature", "u4"), ("flags", "u4")]
    top = TopLevels(
        starts=capacity.cumsum() - capacity,
        n_exits=capacity,
        splits=np.empty(size, _SPLIT),
        exit_nodes=np.empty(size, np.int32),
        exit_values=np.zeros(size + SHORT_TABLE),
        conditions=np.empty(size, np.dtype(condition, align=True)),
        shared=np.empty(0, np.uint32),
    )
    slots = np.full(min(max_shared, size) * _SLOTS_PER_CONDITION + _MAX_PROBES, -1, np.int32)
    scratch = np.empty((4, MAX_TOP_NODES + 2), np.int64)
    n_conditions = 0

    def fill(first: int, stop: int) -> None:
        nonlocal n_conditions
        n_conditions = _fill(top, trees, packed, first, stop, scratch, slots, n_conditions)

    for_chunks(fill, len(capacity), _TREES_PER_CALL, 1)
    by_feature = top.conditions["feature"][: min(n_conditions, max_shared)].argsort()
    return top._replace(shared=by_feature.astype(np.uint32))


@kernel
def _fill(
    top: TopLevels,
    trees: TreeArrays,
    packed: PackedTrees,
    first: int,
    stop: int,
    scratch: np.ndarray,
    slots: np.ndarray,
    n_conditions: int,
) -> int:
    """Fill in the trees `first:stop`; return the number of conditions so far."""
    nodes, positions, first_exits, exit_counts = scratch[0], scratch[1], scratch[2], scratch[3]
    for tree in range(first, stop):
        root, start = trees.starts[tree], top.starts[tree]
        is_large = trees.starts[tree + 1] - root > MAX_TOP_NODES
        min_cover = trees.cover[root] * _MIN_COVER_SHARE if is_large else 0.0
        n_splits = MAX_EXITS
        while n_splits == MAX_EXITS:
            n_splits = _list_nodes(packed, root, trees.cover, min_cover, nodes, positions)
            min_cover = 2 * min_cover + 1e-300  # A tiny cover's share may have rounded to 0.
        _number_exits(positions[:n_splits], first_exits, exit_counts)
        top.n_exits[tree] = n_splits + 1
        for i in range(n_splits):
            split, at = top.splits[uint64(start + i)], uint64(positions[i])
            split.first, split.middle = first_exits[at], first_exits[2 * i + 2]
            split.stop = first_exits[at] + exit_counts[at]
            split.condition = _intern(top.conditions, n_conditions, packed, nodes[at], slots)
            n_conditions += split.condition == n_conditions
        # An exit is listed after the splits whose first exit it is, so it overwrites them.
        for position in range(2 * n_splits + 1):
            write(top.exit_nodes, start + first_exits[position], nodes[position])
        for i in range(start, start + n_splits + 1):
            node = uint64(read(top.exit_nodes, i))
            if packed.nodes[node].left == node:
                write(top.exit_values, i, read(trees.values, (trees.child[node], 0)))
    return n_conditions


@inline
def _list_nodes(
    packed: PackedTrees,
    root: int,
    cover: np.ndarray,
    min_cover: float,
    nodes: np.ndarray,
    positions: np.ndarray,
) -> int:
    """List the top levels and their exits breadth first; count the splits, up to one too many.

    Split `i` is `nodes[positions[i]]`. Its children are `nodes[2 * i + 1]` and the next.
    """
    nodes[0] = root
    position = n_splits = 0
    while position <= 2 * n_splits and n_splits < MAX_EXITS:
        node = uint64(read(nodes, position))
        left = uint64(packed.nodes[node].left)
        write(positions, n_splits, position)
        write(nodes, 2 * n_splits + 1, left)
        write(nodes, 2 * n_splits + 2, left + uint64(1))
        n_splits += (left != node) & (cover[node] >= min_cover)
        position += 1
    return n_splits


@inline
def _number_exits(positions: np.ndarray, first_exits: np.ndarray, counts: np.ndarray) -> None:
    """Find how many exits lie under each listed node, and the first of them."""
    for position in range(2 * len(positions) + 1):
        counts[position] = 1
    for i in range(len(positions) - 1, -1, -1):
        write(counts, read(positions, i), read(counts, 2 * i + 1) + read(counts, 2 * i + 2))
    first_exits[0] = 0
    for i in range(len(positions)):
        first = read(first_exits, positions[i])
        write(first_exits, 2 * i + 1, first)
        write(first_exits, 2 * i + 2, first + read(counts, 2 * i + 1))


@inline
def _intern(conditions: np.ndarray, count: int, packed: PackedTrees, index: int, slots: Any) -> int:
    """Return the number of a node's condition: a shared one, or else `count`, which it fills.

    `slots` is a hash table with linear probing. A Numba dict would allocate, and compiles slowly.
    """
    new, node = conditions[count], packed.nodes[uint64(index)]
    new.threshold, new.feature, new.flags = node.threshold, node.feature, read(packed.flags, index)
    n_slots = len(slots) - _MAX_PROBES
    key = np.float64(new.threshold).view(np.uint64)
    key ^= (key >> uint64(29)) ^ uint64(new.feature * 4 + new.flags)
    hashed = (key * uint64(_FIBONACCI_HASH)) >> uint64(32)
    first_slot = int64((hashed * uint64(n_slots)) >> uint64(32))
    for slot in range(first_slot, first_slot + _MAX_PROBES):
        number = read(slots, slot)
        if number < 0:
            if count * _SLOTS_PER_CONDITION < n_slots:
                write(slots, slot, count)
            break
        old = conditions[uint64(number)]
        same_split = (old.threshold == new.threshold) & (old.feature == new.feature)
        if same_split & (old.flags == new.flags):
            return number
    return count
