"""Trees laid out for walking, in the precision of the rows.

Node numbers run through all the trees. A leaf leads to itself, whatever the value.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.runtime.jit import inline, kernel

MISSING_RIGHT, CATEGORICAL = 1, 2
SET_WORD = 32


class Routes(NamedTuple):
    """The nodes of some trees."""

    starts: np.ndarray
    nodes: np.ndarray  # threshold, row of a dense tile and left child, side by side
    flags: np.ndarray
    category_sets: np.ndarray  # (sets, 8), in words


def empty_routes(
    starts: np.ndarray, precision: np.dtype, category_sets: np.ndarray | None
) -> Routes:
    """Make room for the trees that start at these nodes."""
    node = np.dtype([("threshold", precision), ("row", "u4"), ("left", "u4")], align=True)
    sets = np.array(() if category_sets is None else category_sets, np.uint8, order="C")
    return Routes(
        starts=starts.copy(),
        nodes=np.empty(starts[-1], node),
        flags=np.empty(starts[-1], np.uint8),
        category_sets=sets.reshape(-1, 32).view("<i4").astype(np.int32),
    )


@kernel
def mark_used(feature: np.ndarray, used: np.ndarray) -> None:
    """Flag each feature that a split tests; leaves flag the last place."""
    for index in range(len(feature)):
        used[feature[index]] = True


@kernel
def lay_out(
    routes: Routes,
    first: int,
    stop: int,
    trees: tuple[np.ndarray, ...],
    place_of: np.ndarray,
    categorical: np.ndarray,
) -> None:
    """Fill in the trees `first:stop`."""
    feature, threshold, child, missing_left = trees
    for tree in range(first, stop):
        root = routes.starts[tree]
        for index in range(root, routes.starts[tree + 1]):
            node, is_split = routes.nodes[index], feature[index] >= 0
            _set_threshold(node, threshold[index] if is_split else np.inf)
            node.row = place_of[feature[index]] * is_split
            node.left = index + (root + child[index] - index) * is_split
            flags = MISSING_RIGHT * (not missing_left[index])
            routes.flags[index] = (flags + CATEGORICAL * categorical[feature[index]]) * is_split


@inline
def _set_threshold(node: Any, threshold: float) -> None:
    """Round down if the node's precision is lower, so that every value stays on its side."""
    node.threshold = threshold
    word = np.float32(threshold).view(np.int32)
    lowered = np.int32(word - (word >> 31 | 1)).view(np.float32)
    node.threshold = lowered if node.threshold > threshold else node.threshold
