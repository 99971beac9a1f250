"""A k-d tree (Bentley, 1975; Friedman, Bentley and Finkel, 1977) whose leaves are register tiles.

A node is a range of leaves, and a leaf is `LEAF_SIZE` consecutive entries of `order`. A node is
split near the mean of its most spread feature, which separates the two values of a 0/1 column, at a
multiple of `LEAF_SIZE`, so that only the last leaf has empty lanes. SciPy's and scikit-learn's
trees cannot give such leaves. The tree only speeds a search: any tree gives the same neighbours.

A node's descendants are consecutive, so subtrees are built in parallel at known positions.
"""

import math
from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import parallel_map
from classwise.runtime.scalar import read, write
from classwise.runtime.tile import TILE_WIDTH, load_columns, store_columns
from classwise.runtime.vector import (
    LANES,
    iota,
    largest,
    maximum,
    minimum,
    splat,
    where,
)

LEAF_SIZE = TILE_WIDTH
MAX_BOX_FEATURES = 256  # Boxes leave out any further ones, which cost more to test than they save.
# The columns of `nodes`. LEFT is the left child, or 0 in a leaf; the right child follows it.
FIRST_LEAF, N_LEAVES, LEFT, FEATURE = range(4)

MAX_DEPTH = 700  # A child has under 31/32 of its parent's leaves, and rows are fewer than 2**31.

_SAMPLED_PAIRS = 12
_FLOAT32_MARGIN = 3e-7  # Covers narrowing both a row and a query to float32.
_LEAVES_PER_CALL = 256


class KDTree(NamedTuple):
    order: np.ndarray  # The rows, leaf by leaf.
    nodes: np.ndarray  # Parents come before children.
    thresholds: np.ndarray  # Values below a node's threshold go left.
    boxes: np.ndarray  # Bounding boxes: (node, low or high, feature).


def build_tree(X: np.ndarray, order: np.ndarray, n_jobs: int | None) -> KDTree:
    """Return the tree over `X[order]`, rearranging `order`. Its boxes are left for `fit_boxes`."""
    n_leaves = math.ceil(len(order) / LEAF_SIZE)
    nodes = np.zeros((2 * n_leaves - 1, 4), np.int32)
    nodes[0, N_LEAVES] = n_leaves
    nodes[0, LEFT] = 1 if n_leaves > 1 else 0
    boxes = np.empty((len(nodes), 2, min(X.shape[1], MAX_BOX_FEATURES)), np.float32)
    tree = KDTree(order, nodes, np.zeros(len(nodes)), boxes)
    keys = np.empty(len(order), X.dtype)

    def split(node: int) -> list[int]:
        """Split a large node and return its children, or build a small one's whole subtree."""
        _, size, left, _ = nodes[node].tolist()
        _split_nodes(X, tree, keys, node, node + 1)
        if size > _LEAVES_PER_CALL:
            return [left, left + 1]
        _split_nodes(X, tree, keys, left, left + 2 * size - 2)
        return []

    level = [0]
    while level:
        level = [child for children in parallel_map(split, level, n_jobs) for child in children]
    return tree


@inline
def _most_spread_feature(X: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """Measure spread by absolute differences in a sample, which is robust to outliers."""
    half = (stop - start) // 2
    best = splat(X.dtype.type(0), LANES)
    features = splat(np.int32(0), LANES)
    for j in range(0, X.shape[1], LANES):
        spread = splat(0, best)
        for i in range(_SAMPLED_PAIRS):
            at = start + i * half // _SAMPLED_PAIRS
            a, b = read(order, at), read(order, at + half)
            spread += abs(load_columns(X, a, j) - load_columns(X, b, j))
        features = where(spread > best, iota(np.int32, LANES) + j, features)
        best = where(spread > best, spread, best)
    return largest(where(best == largest(best), features, 0))


@inline
def _quickselect(
    keys: np.ndarray, order: np.ndarray, start: int, stop: int, target: int, guess: float
) -> None:
    """Put at `target` the key of that rank, with no larger key before it and no smaller after."""
    random_state, pivot, pivot_is_min = 0, keys.dtype.type(guess), False
    while stop - start > 1:
        end = start
        for i in range(start, stop):  # Lomuto's partition, without a branch.
            key, row = read(keys, i), read(order, i)
            write(keys, i, read(keys, end))
            write(order, i, read(order, end))
            write(keys, end, key)
            write(order, end, row)
            end += (key < pivot) | (pivot_is_min & (key == pivot))
        if pivot_is_min and (target < end or end == start):
            return
        pivot_is_min = end == start  # If so, its many copies may go next.
        if not pivot_is_min:
            start, stop = (start, end) if target < end else (end, stop)
            random_state = (random_state * 48271 + 11) % 0x7FFFFFFF
            pivot = read(keys, start + random_state % (stop - start))


@inline
def _set_node(nodes: np.ndarray, node: int, first: int, size: int, left: int) -> None:
    write(nodes, (node, FIRST_LEAF), first)
    write(nodes, (node, N_LEAVES), size)
    write(nodes, (node, LEFT), left if size > 1 else 0)


@kernel
def _split_nodes(X: np.ndarray, tree: KDTree, keys: np.ndarray, begin: int, end: int) -> None:
    order, nodes, thresholds, _ = tree
    for node in range(begin, end):
        first, size = read(nodes, (node, FIRST_LEAF)), read(nodes, (node, N_LEAVES))
        if size == 1:
            continue
        start, stop = first * LEAF_SIZE, min((first + size) * LEAF_SIZE, len(order))
        feature = _most_spread_feature(X, order, start, stop)
        mean, below = 0.0, 0
        for i in range(start, stop):
            write(keys, i, read(X, (read(order, i), feature)))
            mean += read(keys, i)
        mean /= stop - start
        for i in range(start, stop):
            below += read(keys, i) < mean
        min_leaves = 1 + size // 32  # See MAX_DEPTH.
        n_left = min(max((below + LEAF_SIZE // 2) // LEAF_SIZE, min_leaves), size - min_leaves)
        target, left = start + n_left * LEAF_SIZE, read(nodes, (node, LEFT))
        _quickselect(keys, order, start, stop, target, mean)
        # Where the split falls among equal keys, they belong on their side of the mean.
        write(thresholds, node, read(keys, target) + 1e-6 * (mean - read(keys, target)))
        write(nodes, (node, FEATURE), feature)
        _set_node(nodes, left, first, n_left, left + 2)
        _set_node(nodes, left + 1, first + n_left, size - n_left, left + 2 * n_left)


def leaf_and_internal_nodes(tree: KDTree) -> tuple[np.ndarray, np.ndarray]:
    """Return the node of each leaf, and the internal nodes with children before their parents."""
    is_leaf = tree.nodes[:, LEFT] == 0
    leaves, internal = np.flatnonzero(is_leaf), np.flatnonzero(~is_leaf)
    return leaves[np.argsort(tree.nodes[leaves, FIRST_LEAF])], internal[::-1].copy()


@kernel
def fit_boxes(tree: KDTree, chosen: np.ndarray, X: np.ndarray) -> None:
    """Set the boxes of the `chosen` nodes: internal ones, or the leaves whose rows `X` holds."""
    _, nodes, _, boxes = tree
    lows, highs = boxes[:, 0], boxes[:, 1]
    for i in range(len(chosen)):
        node, start = read(chosen, i), i * LEAF_SIZE
        left = read(nodes, (node, LEFT))
        for j in range(0, boxes.shape[2], LANES):
            if left:
                low = minimum(load_columns(lows, left, j), load_columns(lows, left + 1, j))
                high = maximum(load_columns(highs, left, j), load_columns(highs, left + 1, j))
            else:
                low = high = load_columns(X, start, j)
                for row in range(start, min(start + LEAF_SIZE, len(X))):
                    values = load_columns(X, row, j)
                    low, high = minimum(low, values), maximum(high, values)
                low, high = low - abs(low) * _FLOAT32_MARGIN, high + abs(high) * _FLOAT32_MARGIN
            store_columns(lows, node, j, low)
            store_columns(highs, node, j, high)


@kernel
def find_leaves(tree: KDTree, queries: np.ndarray, home_leaves: np.ndarray) -> None:
    """Set `home_leaves` to the leaf in which each query falls."""
    _, nodes, thresholds, _ = tree
    for query in range(len(queries)):
        node = 0
        while read(nodes, (node, LEFT)):
            value = read(queries, (query, read(nodes, (node, FEATURE))))
            node = read(nodes, (node, LEFT)) + (value >= read(thresholds, node))
        write(home_leaves, query, read(nodes, (node, FIRST_LEAF)))
