"""The tops of trees, laid out for sweeping.

A tree's *crown* is the splits that many rows reach, or all of them in a small tree, and its *exits*
are the nodes just below it, numbered from left to right. A split has the exits `first:middle` on
its left and `middle:stop` on its right, and is listed after its parent.

A split's *test* is its feature, threshold and flags. Boosted trees ask the same few again and
again, so the first distinct tests are *shared*: they are listed once, and answered once for a row.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from classwise.classifiers.trees.routes import Routes
from classwise.runtime.jit import inline, kernel
from classwise.runtime.lookup import SHORT_TABLE
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write

MOST_EXITS = 256

# A test costs about as much as one step of a walk for this share of the rows.
_SWEPT_SHARE = 1 / 40
_MOST_NODES = 2 * MOST_EXITS - 1
_TREES_PER_CALL = 1 << 13
_SLOTS_PER_TEST, _MOST_PROBES = 4, 8
_SPLIT = np.dtype([("test", "u4"), ("first", "u2"), ("middle", "u2"), ("stop", "u2")], align=True)


class Crowns(NamedTuple):
    """The crowns of some trees."""

    first_exit: np.ndarray  # for each tree, where its splits and its exits start
    n_exits: np.ndarray
    splits: np.ndarray
    exits: np.ndarray  # as nodes
    exit_values: np.ndarray  # the first value of each exit that is a leaf
    tests: np.ndarray
    shared: np.ndarray  # the numbers of the shared tests, which come first, in order of feature


def find_crowns(routes: Routes, n_trees: int, most_shared: int, *arrays: np.ndarray) -> Crowns:
    """Lay out the first trees' crowns. `arrays` are a predictor's `cover`, `child` and `values`."""
    room = np.minimum(np.diff(routes.starts[: n_trees + 1]) // 2 + 1, MOST_EXITS)
    size = int(room.sum())
    test = [("threshold", routes.nodes.dtype["threshold"]), ("row", "u4"), ("flags", "u4")]
    crowns = Crowns(
        first_exit=room.cumsum() - room,
        n_exits=room,
        splits=np.empty(size, _SPLIT),
        exits=np.empty(size, np.int32),
        exit_values=np.zeros(size + SHORT_TABLE),
        tests=np.empty(size, np.dtype(test, align=True)),
        shared=np.empty(0, np.uint32),
    )
    slots = np.full(min(most_shared, size) * _SLOTS_PER_TEST + _MOST_PROBES, -1, np.int32)
    scratch, n_tests = np.empty((4, _MOST_NODES + 2), np.int64), 0

    def fill(first: int, stop: int) -> None:
        nonlocal n_tests
        n_tests = _fill(crowns, routes, first, stop, arrays, scratch, slots, n_tests)

    if n_trees:
        for_chunks(fill, n_trees, _TREES_PER_CALL, 1)
    order = crowns.tests["row"][: min(n_tests, most_shared)].argsort()
    return crowns._replace(shared=order.astype(np.uint32))


@kernel
def _fill(
    crowns: Crowns,
    routes: Routes,
    first: int,
    stop: int,
    arrays: tuple[np.ndarray, ...],
    scratch: np.ndarray,
    slots: np.ndarray,
    n_tests: int,
) -> int:
    cover, child, values = arrays
    nodes, places, firsts, sizes = scratch[0], scratch[1], scratch[2], scratch[3]
    for tree in range(first, stop):
        root, start, n_splits = routes.starts[tree], crowns.first_exit[tree], MOST_EXITS
        busy = cover[root] * _SWEPT_SHARE if routes.starts[tree + 1] - root > _MOST_NODES else 0.0
        while n_splits == MOST_EXITS:
            n_splits = _list_nodes(routes, root, cover, busy, nodes, places)
            busy = 2 * busy + 1e-300  # The cover in a file may be so small that it rounds to 0.
        _number_exits(places[:n_splits], firsts, sizes)
        crowns.n_exits[tree] = n_splits + 1
        for i in range(n_splits):
            split, place = crowns.splits[uint64(start + i)], uint64(places[i])
            split.first, split.middle = firsts[place], firsts[2 * i + 2]
            split.stop = firsts[place] + sizes[place]
            split.test = _find_test(crowns.tests, n_tests, routes, uint64(nodes[place]), slots)
            n_tests += split.test == n_tests
        for place in range(2 * n_splits + 1):  # An exit comes after the splits that it is first of.
            write(crowns.exits, start + firsts[place], nodes[place])
        for i in range(start, start + n_splits + 1):
            node = uint64(read(crowns.exits, i))
            if routes.nodes[node].left == node:
                write(crowns.exit_values, i, read(values, (child[node], 0)))
    return n_tests


@inline
def _list_nodes(
    routes: Routes, root: int, cover: np.ndarray, busy: float, nodes: np.ndarray, places: np.ndarray
) -> int:
    """List a crown and its exits level by level; count the splits, up to one too many.

    Split `i` has a cover of `busy` or more, and is `nodes[places[i]]`. Its children are
    `nodes[2 * i + 1]` and the next.
    """
    nodes[0], place, n_splits = root, 0, 0
    while place <= 2 * n_splits and n_splits < MOST_EXITS:
        node = uint64(read(nodes, place))
        left = uint64(routes.nodes[node].left)
        write(places, n_splits, place)
        write(nodes, 2 * n_splits + 1, left)
        write(nodes, 2 * n_splits + 2, left + uint64(1))
        place, n_splits = place + 1, n_splits + ((left != node) & (cover[node] >= busy))
    return n_splits


@inline
def _number_exits(places: np.ndarray, firsts: np.ndarray, sizes: np.ndarray) -> None:
    """Find the first exit under each listed node, and how many it has."""
    for place in range(2 * len(places) + 1):
        sizes[place] = 1
    for i in range(len(places) - 1, -1, -1):
        write(sizes, read(places, i), read(sizes, 2 * i + 1) + read(sizes, 2 * i + 2))
    firsts[0] = 0
    for i in range(len(places)):
        first = read(firsts, places[i])
        write(firsts, 2 * i + 1, first)
        write(firsts, 2 * i + 2, first + read(sizes, 2 * i + 1))


@inline
def _find_test(tests: np.ndarray, n_tests: int, routes: Routes, index: int, slots: Any) -> int:
    """Give the number of a node's test: a shared one from the hash table `slots`, or a new one."""
    new, node, room = tests[n_tests], routes.nodes[index], len(slots) - _MOST_PROBES
    new.threshold, new.row, new.flags = node.threshold, node.row, routes.flags[index]
    word = np.float64(new.threshold).view(np.uint64)
    word = (word ^ word >> uint64(29) ^ uint64(new.row * 4 + new.flags)) * uint64(
        0x9E3779B97F4A7C15
    )
    home = int64((word >> uint64(32)) * uint64(room) >> uint64(32))
    for slot in range(home, home + _MOST_PROBES):
        number = read(slots, slot)
        if number < 0:
            if n_tests * _SLOTS_PER_TEST < room:
                write(slots, slot, n_tests)
            break
        old = tests[uint64(number)]
        if (old.threshold == new.threshold) & (old.row == new.row) & (old.flags == new.flags):
            return number
    return n_tests
