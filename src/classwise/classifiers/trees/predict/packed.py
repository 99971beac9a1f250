"""Nodes packed so that one step down a tree reads one record, in the precision of the rows.

Node numbers run through all the trees. A leaf is its own left child and has an infinite threshold,
so a row that has arrived can take further steps without moving, and no step needs a branch.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.trees.predict.traversal import LEAF, TreeArrays
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks

MISSING_RIGHT, CATEGORICAL = 1, 2
"""The bits of a node's `flags`."""

SET_WORD_BITS = 32
_NODES_PER_TASK = 1 << 16


class PackedTrees(NamedTuple):
    """The nodes of some trees. Features are numbered among those that some split uses."""

    starts: np.ndarray
    nodes: np.ndarray  # records of threshold, feature and left child
    flags: np.ndarray
    category_sets: np.ndarray  # the codes that go left, as 8 words a set


def pack_trees(
    trees: TreeArrays, feature_numbers: np.ndarray, precision: np.dtype, n_jobs: int | None
) -> PackedTrees:
    """Pack all the trees, given each column's number among the features in use."""
    n_trees, n_nodes = len(trees.starts) - 1, len(trees.feature)
    node = np.dtype([("threshold", precision), ("feature", "u4"), ("left", "u4")], align=True)
    sets = trees.category_sets.view("<i4").astype(np.int32)
    packed = PackedTrees(trees.starts, np.empty(n_nodes, node), np.empty(n_nodes, np.uint8), sets)
    size = max(1, n_trees * _NODES_PER_TASK // max(1, n_nodes))
    for_chunks(lambda a, b: _pack(trees, a, b, feature_numbers, packed), n_trees, size, n_jobs)
    return packed


@kernel
def _pack(
    trees: TreeArrays, first: int, stop: int, feature_numbers: np.ndarray, packed: PackedTrees
) -> None:
    for tree in range(first, stop):
        root = trees.starts[tree]
        for index in range(root, trees.starts[tree + 1]):
            node, feature = packed.nodes[index], trees.feature[index]
            # Multiplying by `is_split` avoids a branch that would be mispredicted half the time.
            is_split = feature != LEAF
            _set_threshold(node, trees.threshold[index] if is_split else np.inf)
            node.feature = feature_numbers[feature] * is_split
            node.left = index + (root + trees.child[index] - index) * is_split
            flags = 0 if trees.missing_left[index] else MISSING_RIGHT
            flags |= CATEGORICAL if trees.categorical[feature] else 0
            packed.flags[index] = flags * is_split


@inline
def _set_threshold(node: Any, threshold: float) -> None:
    """Round down if the node's precision is lower, so that every value stays on its side."""
    node.threshold = threshold
    word = np.float32(threshold).view(np.int32)
    sign = word >> 31 | 1
    next_below = np.int32(word - sign).view(np.float32)
    node.threshold = next_below if node.threshold > threshold else node.threshold
