"""A k-d tree whose leaves are whole register tiles.

A node is a run of leaves, and a leaf is `LEAF_SIZE` consecutive entries of `order`. A node is cut
near the mean of its most spread column, which parts the two values of a 0/1 column, at a multiple
of `LEAF_SIZE`, so that only the last leaf has empty lanes. The tree only speeds a search: any tree
gives the same neighbours.

A node's descendants are consecutive, so subtrees grow side by side in places known beforehand.
"""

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
BOX_COLUMNS = 256  # Boxes leave out any further ones, which cost more to test than they save.
# A node's first leaf, its number of leaves, its left child (the right is next), and the cut column.
FIRST, SIZE, LEFT, COLUMN = range(4)

MOST_LEVELS = 700  # A child has under 31/32 of its parent's leaves, and rows are fewer than 2**31.

_SAMPLED_PAIRS = 12
_ROUNDING = 3e-7  # Covers narrowing both a row and a query to float32.
_LEAVES_A_CALL = 256


class Tree(NamedTuple):
    order: np.ndarray  # The rows, leaf by leaf.
    nodes: np.ndarray  # Parents come before children.
    cuts: np.ndarray  # Values below a node's cut lie to its left.
    boxes: np.ndarray  # (node, low or high, column)


def grow_tree(X: np.ndarray, order: np.ndarray, n_jobs: int | None) -> Tree:
    """Return the tree over `X[order]`, rearranging `order`. Its boxes are left for `fit_boxes`."""
    n_leaves = -(-len(order) // LEAF_SIZE)
    nodes = np.zeros((2 * n_leaves - 1, 4), np.int32)
    nodes[0] = 0, n_leaves, n_leaves > 1, 0
    boxes = np.empty((len(nodes), 2, min(X.shape[1], BOX_COLUMNS)), np.float32)
    tree, keys = Tree(order, nodes, np.zeros(len(nodes)), boxes), np.empty(len(order), X.dtype)

    def grow(node: int) -> list[int]:
        """Cut a large node and return its children, or grow the whole of a small one."""
        _, size, left, _ = nodes[node].tolist()
        _cut_nodes(X, tree, keys, node, node + 1)
        if size > _LEAVES_A_CALL:
            return [left, left + 1]
        _cut_nodes(X, tree, keys, left, left + 2 * size - 2)
        return []

    level = [0]
    while level:
        level = [child for children in parallel_map(grow, level, n_jobs) for child in children]
    return tree


@inline
def _most_spread_column(X: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """Judge by absolute differences in a sample, which a rare outlying value sways little."""
    half = (stop - start) // 2
    best = splat(X.dtype.type(0), LANES)
    columns = splat(np.int32(0), LANES)
    for j in range(0, X.shape[1], LANES):
        spread = splat(0, best)
        for i in range(_SAMPLED_PAIRS):
            at = start + i * half // _SAMPLED_PAIRS
            a, b = read(order, at), read(order, at + half)
            spread += abs(load_columns(X, a, j) - load_columns(X, b, j))
        columns = where(spread > best, iota(np.int32, LANES) + j, columns)
        best = where(spread > best, spread, best)
    return largest(where(best == largest(best), columns, 0))


@inline
def _select(
    keys: np.ndarray, order: np.ndarray, start: int, stop: int, target: int, guess: float
) -> None:
    """Put at `target` the key of that rank, with no larger key before it and no smaller after."""
    draw, pivot, is_least = 0, keys.dtype.type(guess), False
    while stop - start > 1:
        end = start
        for i in range(start, stop):  # Brings the lower keys to the front, without a branch.
            key, row = read(keys, i), read(order, i)
            write(keys, i, read(keys, end))
            write(order, i, read(order, end))
            write(keys, end, key)
            write(order, end, row)
            end += (key < pivot) | (is_least & (key == pivot))
        if is_least and (target < end or end == start):
            return
        is_least = end == start  # The least key may be a common one, so its copies go next.
        if not is_least:
            start, stop = (start, end) if target < end else (end, stop)
            draw = (draw * 48271 + 11) % 0x7FFFFFFF
            pivot = read(keys, start + draw % (stop - start))


@inline
def _set_node(nodes: np.ndarray, node: int, first: int, size: int, left: int) -> None:
    write(nodes, (node, FIRST), first)
    write(nodes, (node, SIZE), size)
    write(nodes, (node, LEFT), left if size > 1 else 0)


@kernel
def _cut_nodes(X: np.ndarray, tree: Tree, keys: np.ndarray, begin: int, end: int) -> None:
    order, nodes, cuts, _ = tree
    for node in range(begin, end):
        first, size = read(nodes, (node, FIRST)), read(nodes, (node, SIZE))
        if size == 1:
            continue
        start, stop = first * LEAF_SIZE, min((first + size) * LEAF_SIZE, len(order))
        column = _most_spread_column(X, order, start, stop)
        mean, below = 0.0, 0
        for i in range(start, stop):
            write(keys, i, read(X, (read(order, i), column)))
            mean += read(keys, i)
        mean /= stop - start
        for i in range(start, stop):
            below += read(keys, i) < mean
        least = 1 + size // 32  # See MOST_LEVELS.
        n_left = min(max((below + LEAF_SIZE // 2) // LEAF_SIZE, least), size - least)
        target, left = start + n_left * LEAF_SIZE, read(nodes, (node, LEFT))
        _select(keys, order, start, stop, target, mean)
        # Where the cut falls among equal keys, they belong on their side of the mean.
        write(cuts, node, read(keys, target) + 1e-6 * (mean - read(keys, target)))
        write(nodes, (node, COLUMN), column)
        _set_node(nodes, left, first, n_left, left + 2)
        _set_node(nodes, left + 1, first + n_left, size - n_left, left + 2 * n_left)


def leaves_and_forks(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Return the node of each leaf, and the other nodes with children before their parents."""
    leaves, forks = np.flatnonzero(tree.nodes[:, LEFT] == 0), np.flatnonzero(tree.nodes[:, LEFT])
    return leaves[np.argsort(tree.nodes[leaves, FIRST])], forks[::-1].copy()


@kernel
def fit_boxes(tree: Tree, chosen: np.ndarray, X: np.ndarray) -> None:
    """Set the boxes of the `chosen` nodes: of forks, or of the leaves whose rows `X` holds."""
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
                low, high = low - abs(low) * _ROUNDING, high + abs(high) * _ROUNDING
            store_columns(lows, node, j, low)
            store_columns(highs, node, j, high)


@kernel
def locate(tree: Tree, queries: np.ndarray, homes: np.ndarray) -> None:
    """Set `homes` to the leaf in which each query falls."""
    _, nodes, cuts, _ = tree
    for query in range(len(queries)):
        node = 0
        while read(nodes, (node, LEFT)):
            value = read(queries, (query, read(nodes, (node, COLUMN))))
            node = read(nodes, (node, LEFT)) + (value >= read(cuts, node))
        write(homes, query, read(nodes, (node, FIRST)))
