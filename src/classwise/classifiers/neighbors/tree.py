"""A k-d tree whose leaves are whole register tiles.

A node is a run of leaves, and a leaf is `LEAF_SIZE` consecutive entries of `order`. A node is cut
near the mean of its most spread column, which parts the two values of a 0/1 column, at a multiple
of `LEAF_SIZE`, so that only the last leaf has empty lanes. The tree only speeds a search: any tree
gives the same neighbours.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.scalar import read, write
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import TILE_WIDTH, round_up
from classwise.runtime.vector import (
    LANES,
    iota,
    largest,
    load,
    load_part,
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
        spread, count = splat(0, best), X.shape[1] - j
        for i in range(_SAMPLED_PAIRS):
            at = start + i * half // _SAMPLED_PAIRS
            a, b = read(order, at), read(order, at + half)
            spread += abs(load_part(X, (a, j), count, LANES) - load_part(X, (b, j), count, LANES))
        columns = where(spread > best, iota(np.int32, LANES) + j, columns)
        best = where(spread > best, spread, best)
    return largest(where(best == largest(best), columns, 0))


@subroutine
def _move_forward(
    keys: np.ndarray, order: np.ndarray, start: int, stop: int, pivot: float, equal_too: bool
) -> int:
    """Bring the keys below `pivot` to the front, without a branch, and return where they end."""
    end = start
    for i in range(start, stop):
        key, row = read(keys, i), read(order, i)
        write(keys, i, read(keys, end))
        write(order, i, read(order, end))
        write(keys, end, key)
        write(order, end, row)
        end += (key < pivot) | (equal_too & (key == pivot))
    return end


@inline
def _select(keys: np.ndarray, order: np.ndarray, start: int, stop: int, target: int) -> None:
    """Put at `target` the key of that rank, with no larger key before it and no smaller after."""
    draw = 0
    while stop - start > 1:
        draw = (draw * 48271 + 11) % 0x7FFFFFFF
        pivot = read(keys, start + draw % (stop - start))
        end = _move_forward(keys, order, start, stop, pivot, np.bool_(False))
        if end == start:  # The pivot is the least key, and may be a common one.
            end = _move_forward(keys, order, start, stop, pivot, np.bool_(True))
            if target < end or end == start:
                return
        if target < end:
            stop = end
        else:
            start = end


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
            _select(keys, order, start, stop, target)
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
                low = high = load_part(X, (read(order, start), j), X.shape[1] - j)
                for i in range(start, min(start + LEAF_SIZE, len(order))):
                    values = load_part(X, (read(order, i), j), X.shape[1] - j)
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
