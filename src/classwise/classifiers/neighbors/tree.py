"""A k-d tree whose leaves are whole register tiles.

A node is a run of leaves, and a leaf is `LEAF_SIZE` consecutive entries of `order`. A node is cut
near the mean of its most spread column, which parts the two values of a 0/1 column, at a multiple
of `LEAF_SIZE`, so that only the last leaf has empty lanes. The tree only speeds a search: any tree
gives the same neighbours.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import TILE_WIDTH, load_columns, round_up
from classwise.runtime.vector import (
    LANES,
    iota,
    largest,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

LEAF_SIZE = TILE_WIDTH
# A node's first leaf, its number of leaves, its left child (the right is next), and the cut column.
FIRST, SIZE, LEFT, COLUMN = range(4)

_SAMPLED_PAIRS = 12
_ROUNDING = 3e-7  # Covers narrowing both a row and a query to float32.
_WORK_A_CALL = 1 << 22


class Tree(NamedTuple):
    order: np.ndarray  # The rows, leaf by leaf.
    nodes: np.ndarray  # Parents come before children.
    cuts: np.ndarray  # Values below a node's cut lie to its left.
    boxes: np.ndarray  # (node, low or high, column)


def grow_tree(X: np.ndarray) -> Tree:
    """Return the tree over the rows of `X`, which is float32."""
    order = np.arange(len(X))
    n_leaves = -(-len(order) // LEAF_SIZE)
    nodes = np.zeros((2 * n_leaves - 1, 4), np.int64)
    nodes[0, SIZE] = n_leaves
    boxes = np.empty((len(nodes), 2, round_up(X.shape[1], LANES)), np.float32)
    tree = Tree(order, nodes, np.zeros(len(nodes)), boxes)
    keys = np.empty(len(order), X.dtype)
    node, n_nodes = 0, 1
    while node < n_nodes:
        checkpoint()
        node, n_nodes = _cut_nodes(X, tree, keys, node, n_nodes)
    _fit_boxes(X, tree)
    return tree


@inline
def _most_spread_column(X: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """Judge by absolute differences in a sample, which a rare outlying value sways little."""
    half = (stop - start) // 2
    best = splat(np.float32(0), LANES)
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
    draw, pivot, is_least = 0, np.float32(guess), False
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


@kernel
def _cut_nodes(
    X: np.ndarray, tree: Tree, keys: np.ndarray, node: int, n_nodes: int
) -> tuple[int, int]:
    """Cut nodes from `node` on for a short while, and return the next one and their number."""
    order, nodes, cuts, _ = tree
    work = 0
    while node < n_nodes and work < _WORK_A_CALL:
        first, size = read(nodes, (node, FIRST)), read(nodes, (node, SIZE))
        if size > 1:
            start, stop = first * LEAF_SIZE, min((first + size) * LEAF_SIZE, len(order))
            column = _most_spread_column(X, order, start, stop)
            mean, below = 0.0, 0
            for i in range(start, stop):
                write(keys, i, read(X, (read(order, i), column)))
                mean += read(keys, i)
            mean /= stop - start
            for i in range(start, stop):
                below += read(keys, i) < mean
            least = 1 + size // 32  # Bounds the depth.
            left = min(max((below + LEAF_SIZE // 2) // LEAF_SIZE, least), size - least)
            target = start + left * LEAF_SIZE
            _select(keys, order, start, stop, target, mean)
            # Where the cut falls among equal keys, they belong on their side of the mean.
            write(cuts, node, read(keys, target) + 1e-6 * (mean - read(keys, target)))
            write(nodes, (node, COLUMN), column)
            write(nodes, (node, LEFT), n_nodes)
            write(nodes, (n_nodes, FIRST), first)
            write(nodes, (n_nodes, SIZE), left)
            write(nodes, (n_nodes + 1, FIRST), first + left)
            write(nodes, (n_nodes + 1, SIZE), size - left)
            n_nodes += 2
            work += stop - start + X.shape[1]
        node += 1
    return node, n_nodes


@kernel
def _fit_boxes(X: np.ndarray, tree: Tree) -> None:
    order, nodes, _, boxes = tree
    for node in range(len(nodes) - 1, -1, -1):
        left, start = read(nodes, (node, LEFT)), read(nodes, (node, FIRST)) * LEAF_SIZE
        for j in range(0, X.shape[1], LANES):
            if left:
                low = minimum(load(boxes, (left, 0, j)), load(boxes, (left + 1, 0, j)))
                high = maximum(load(boxes, (left, 1, j)), load(boxes, (left + 1, 1, j)))
            else:
                low = high = load_columns(X, read(order, start), j)
                for i in range(start, min(start + LEAF_SIZE, len(order))):
                    values = load_columns(X, read(order, i), j)
                    low, high = minimum(low, values), maximum(high, values)
                low, high = low - abs(low) * _ROUNDING, high + abs(high) * _ROUNDING
            store(boxes, (node, 0, j), low)
            store(boxes, (node, 1, j), high)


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
