"""Taking a block of rows from a tree's top levels to its leaves, and adding up their values.

Below the top levels, a batch of rows goes down one level at a time with no branch, so that the
rows' cache misses overlap: VPred (Asadi, Lin and de Vries, 2014). Every few levels, the rows that
have reached a leaf are dropped from the batch.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from classwise.classifiers.trees.predict.bitvectors import (
    BitVectors,
    TransposedRows,
    add_exit_values,
    find_exits,
    prefetch_top_levels,
)
from classwise.classifiers.trees.predict.packed import (
    CATEGORICAL,
    MISSING_RIGHT,
    SET_WORD_BITS,
    PackedTrees,
)
from classwise.classifiers.trees.predict.traversal import TreeArrays, add_values
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import prefetch, read

BATCH_SIZE = 512
_LEVELS_PER_PASS = 3


class RowBlock(NamedTuple):
    """Some rows, ready to be sent down the trees."""

    packed: PackedTrees
    rows: TransposedRows
    vectors: BitVectors
    scratch: np.ndarray  # (4, BATCH_SIZE)


@kernel
def find_leaves(block: RowBlock, leaves: np.ndarray) -> None:
    """Write the leaf that each row reaches in each tree, counted from that tree's root."""
    for tree in range(leaves.shape[1]):
        find_exits(block.vectors, block.rows, block.packed.category_sets, tree)
        for first in range(0, len(leaves), BATCH_SIZE):
            found = block.scratch[0, : min(BATCH_SIZE, len(leaves) - first)]
            _descend(block, tree, first, len(found))
            for i in range(len(found)):
                leaves[first + i, tree] = found[i] - block.packed.starts[tree]


@kernel
def add_leaves(
    block: RowBlock, trees: TreeArrays, first: int, stop: int, n_pure: int, scores: np.ndarray
) -> None:
    """Add to `scores` the values of the leaves that the rows reach in trees `first:stop`.

    Where each tree adds to one score, all the trees of a score are taken together, and their sums
    are kept contiguous so that they add as vectors.
    """
    n_rows, one_score = len(scores), block.vectors.sums
    is_by_score = trees.values.shape[1] == 1
    step, sums = (scores.shape[1], one_score) if is_by_score else (1, scores)
    for first_of_score in range(first, min(first + step, stop)):
        column = scores[:, first_of_score % step]
        for row in range(n_rows if is_by_score else 0):
            one_score[row, 0] = column[row]
        for tree in range(first_of_score, stop, step):
            find_exits(block.vectors, block.rows, block.packed.category_sets, tree)
            exits_are_leaves = _exits_are_leaves(block, tree)
            next_tree = min(tree + step, stop - 1)
            if exits_are_leaves and is_by_score:
                prefetch_top_levels(block.vectors.top, next_tree)
                add_exit_values(block.vectors, tree, n_rows)
                continue
            for start in range(0, n_rows, BATCH_SIZE):
                found = block.scratch[0, : min(BATCH_SIZE, n_rows - start)]
                _descend(block, tree, start, len(found))
                if not exits_are_leaves and n_rows >= BATCH_SIZE:
                    _prefetch_part(block.packed, trees.child, next_tree, start, n_rows)
                add_values(tree, found, trees.child, trees.values, n_pure, sums[start:])
        for row in range(n_rows if is_by_score else 0):
            column[row] = one_score[row, 0]


@inline
def _exits_are_leaves(block: RowBlock, tree: int) -> bool:
    n_nodes = block.packed.starts[tree + 1] - block.packed.starts[tree]
    return 2 * block.vectors.top.n_exits[tree] - 1 == n_nodes


@inline
def _descend(block: RowBlock, tree: int, first: int, n_active: int) -> None:
    """Write to `scratch[0]` the leaves of a batch from row `first` on, given the rows' exits."""
    packed, (values, positions, _, is_plain), vectors, scratch = block
    found, active, before, after = scratch[0], scratch[1], scratch[2], scratch[3]
    exit_nodes = vectors.top.exit_nodes[vectors.top.starts[tree] :]
    for i in range(n_active):
        active[i] = first + i
        found[i] = after[i] = exit_nodes[read(vectors.exits, first + i)]
    if _exits_are_leaves(block, tree):
        return
    while n_active:
        for _ in range(_LEVELS_PER_PASS):
            before, after = after, before
            for i in range(n_active):
                node = packed.nodes[before[i]]
                if is_plain:
                    right = values[node.feature, active[i]] > node.threshold
                else:
                    value = values[positions[node.feature], active[i]]
                    right = _goes_right(value, node.threshold, packed.flags[before[i]], packed)
                after[i] = node.left + right
        n_kept = 0
        for i in range(n_active):
            row, index = active[i], after[i]
            found[uint64(row - first)] = index
            active[uint64(n_kept)], after[uint64(n_kept)] = row, index
            n_kept += index != before[i]  # Only a leaf leads to itself.
        n_active = n_kept


@inline
def _goes_right(value: float, threshold: float, flags: int, packed: PackedTrees) -> bool:
    missing_right = flags & MISSING_RIGHT != 0
    if flags & CATEGORICAL:
        if 0 <= value < 256 and value == int(value):
            code = uint32(value)
            word = packed.category_sets[uint64(threshold), code // SET_WORD_BITS]
            return (word >> code % SET_WORD_BITS) & 1 == 0
        return missing_right
    return (value > threshold) | (np.isnan(value) & missing_right)


@inline
def _prefetch_part(
    packed: PackedTrees, value_rows: np.ndarray, tree: int, first: int, n_rows: int
) -> None:
    """Fetch one batch's share of a tree ahead, in order, which beats missing on it at random."""
    root = packed.starts[tree]
    size = min(packed.starts[tree + 1] - root, 8 * n_rows)
    start = root + size * first // n_rows
    stop = root + size * min(first + BATCH_SIZE, n_rows) // n_rows
    for index in range(start, stop, 4):
        prefetch(packed.nodes, index)
    for index in range(start, stop, 16):
        prefetch(value_rows, index)
