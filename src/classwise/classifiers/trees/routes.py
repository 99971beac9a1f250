"""Trees laid out for walking, in the precision of the rows.

Node numbers run through all the trees. A leaf leads to itself, whatever the value.

A tree's *crown* is the splits that many rows reach, or all of them in a small tree, and its *exits*
are the nodes just below it, from left to right. As in QuickScorer (Lucchese et al., 2015), a row
has a bit for each exit. A *sweep* of a split clears the exits on its left for all the rows that go
right, whether they reach it or not, and each row leaves by its first exit that remains. The bits
come in words, and each word lists the sweeps that touch it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from classwise.runtime.jit import inline, kernel

MISSING_RIGHT, CATEGORICAL = 1, 2
WORD = 32

# A sweep costs about as much as one step of a walk for this share of the rows.
_SWEPT_SHARE = 1 / 40
_MOST_WORDS = 8
_MOST_EXITS = _MOST_WORDS * WORD


class Routes(NamedTuple):
    """The nodes and the crowns of some trees."""

    starts: np.ndarray
    nodes: np.ndarray  # threshold, row of a dense tile and left child, side by side
    flags: np.ndarray
    category_sets: np.ndarray  # (sets, 8), in words
    first_exit: np.ndarray  # for each tree
    n_exits: np.ndarray
    exits: np.ndarray
    exit_values: np.ndarray  # the `child` of each exit
    sweeps: np.ndarray
    word_starts: np.ndarray  # (trees, words + 1): the bounds of each word's sweeps


def empty_routes(
    starts: np.ndarray, precision: np.dtype, category_sets: np.ndarray | None
) -> Routes:
    """Make room for the trees that start at these nodes."""
    test = [("threshold", precision), ("row", "u4")]
    n_exits = np.minimum(np.diff(starts) // 2 + 1, _MOST_EXITS)
    n_sweeps = n_exits * -(-n_exits // WORD)
    sets = np.array(() if category_sets is None else category_sets, np.uint8, order="C")
    return Routes(
        starts=starts.copy(),
        nodes=np.empty(starts[-1], np.dtype([*test, ("left", "u4")], align=True)),
        flags=np.empty(starts[-1], np.uint8),
        category_sets=sets.reshape(-1, 32).view("<i4").astype(np.int32),
        first_exit=n_exits.cumsum() - n_exits,
        n_exits=n_exits,
        exits=np.empty(n_exits.sum(), np.int32),
        exit_values=np.empty(n_exits.sum(), np.int32),
        sweeps=np.empty(
            n_sweeps.sum(), np.dtype([*test, ("flags", "u4"), ("kept", "u4")], align=True)
        ),
        word_starts=np.repeat((n_sweeps.cumsum() - n_sweeps)[:, None], _MOST_WORDS + 1, axis=1),
    )


def lay_out(routes: Routes, first: int, stop: int, *arrays: Any) -> None:
    """Fill in the trees `first:stop`; `arrays` are the last arguments of the kernel."""
    _lay_out(routes, first, stop, np.empty((2, _MOST_EXITS, 2), np.int64), *arrays)


@kernel
def mark_used(feature: np.ndarray, used: np.ndarray) -> None:
    """Flag each feature that a split tests; leaves flag the last place."""
    for index in range(len(feature)):
        used[feature[index]] = True


@kernel
def _lay_out(
    routes: Routes,
    first: int,
    stop: int,
    scratch: np.ndarray,
    trees: tuple[np.ndarray, ...],
    place_of: np.ndarray,
    categorical: np.ndarray,
) -> None:
    feature, threshold, child, missing_left, cover = trees
    for tree in range(first, stop):
        root, end = routes.starts[tree], routes.starts[tree + 1]
        for index in range(root, end):
            node, is_split = routes.nodes[index], feature[index] >= 0
            _set_threshold(node, threshold[index] if is_split else np.inf)
            node.row = place_of[feature[index]] * is_split
            node.left = index + (root + child[index] - index) * is_split
            flags = MISSING_RIGHT * (not missing_left[index])
            routes.flags[index] = (flags + CATEGORICAL * categorical[feature[index]]) * is_split
        exits, n_exits = routes.exits[routes.first_exit[tree] :], 0
        busy = cover[root] * _SWEPT_SHARE if end - root >= 2 * _MOST_EXITS else 0.0
        while not n_exits:
            n_exits = _find_crown(routes.nodes, root, cover, busy, exits, scratch[0], scratch[1])
            busy = 2 * busy + 1e-300  # The cover in a file may be so small that it rounds to 0.
        routes.n_exits[tree] = n_exits
        for i in range(n_exits):
            routes.exit_values[routes.first_exit[tree] + i] = child[exits[i]]
        _list_sweeps(routes, scratch[0][: n_exits - 1], routes.word_starts[tree])


@inline
def _set_threshold(node: Any, threshold: float) -> None:
    """Round down if the node's precision is lower, so that every value stays on its side."""
    node.threshold = threshold
    word = np.float32(threshold).view(np.int32)
    lowered = np.int32(word - (word >> 31 | 1)).view(np.float32)
    node.threshold = lowered if node.threshold > threshold else node.threshold


@inline
def _find_crown(
    nodes: np.ndarray,
    node: int,
    cover: np.ndarray,
    busy: float,
    exits: np.ndarray,
    splits: np.ndarray,
    stack: np.ndarray,
) -> int:
    """List the exits below the splits with a cover of `busy`; count them, or give 0 if too many.

    `splits[i]` becomes the split that lies after exit `i`, and the first exit below it.
    """
    n_exits = depth = 0
    while n_exits + depth < _MOST_EXITS:
        if nodes[node].left != node and cover[node] >= busy:
            stack[depth, 0], stack[depth, 1] = node, n_exits
            node, depth = int64(nodes[node].left), depth + 1
            continue
        exits[n_exits] = node
        if depth == 0:
            return n_exits + 1
        depth -= 1
        splits[n_exits, 0], splits[n_exits, 1] = stack[depth, 0], stack[depth, 1]
        node, n_exits = nodes[stack[depth, 0]].left + 1, n_exits + 1
    return 0


@inline
def _list_sweeps(routes: Routes, splits: np.ndarray, word_starts: np.ndarray) -> None:
    count = word_starts[0]
    for word in range(len(splits) // WORD + 1):
        for i in range(word * WORD, len(splits)):
            low, high = max(splits[i, 1] - word * WORD, 0), min(i + 1 - word * WORD, WORD)
            if low < high:
                sweep, node = routes.sweeps[count], routes.nodes[splits[i, 0]]
                sweep.threshold, sweep.row = node.threshold, node.row
                sweep.flags, sweep.kept = routes.flags[splits[i, 0]], ~((1 << high) - (1 << low))
                count += 1
        word_starts[word + 1] = count
