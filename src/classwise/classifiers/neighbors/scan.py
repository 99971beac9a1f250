"""The exact search of dense rows.

Queries are sorted by the leaf in which they fall, and walk the tree in groups, one query a bit of a
mask. Each scans its own leaf first, which gives it a tight reach, and leaves the walk at any box
beyond that reach. At a leaf, register tiles give the grid distances from six queries to all of its
rows, so the distance matrix never exists. The few rows within reach get an exact float64 distance,
nearest first.

In many dimensions boxes prune nothing, so small nodes are tested only while tests pay their way.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.classifiers.neighbors.grid import Points, fit_grid, pack_leaves, place
from classwise.classifiers.neighbors.heap import Heaps, empty_heaps, farthest, offer, sort_heap
from classwise.classifiers.neighbors.norms import (
    Euclidean,
    Norm,
    accumulate,
    across_lanes,
    widened,
)
from classwise.classifiers.neighbors.tree import FIRST, LEAF_SIZE, LEFT, SIZE, grow_tree, locate
from classwise.runtime.jit import inline, kernel, specialise
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import popcount, read, trailing_zeros, write
from classwise.runtime.tile import TILE_ROWS, aligned_zeros
from classwise.runtime.vector import (
    LANES,
    Vec,
    bits,
    convert,
    iota,
    load,
    load_part,
    maximum,
    minimum,
    pair_products,
    reinterpret,
    smallest,
    splat,
    store,
    where,
)

_MASK_LANES = 64
_GROUP = _MASK_LANES // TILE_ROWS * TILE_ROWS
_INT32_MAX = 2**31 - 1
_TEST_COST = 10 * _MASK_LANES // LEAF_SIZE  # Of one box, in scans of a leaf by one query.
_ALWAYS_TESTED = 64 * _TEST_COST
_PRODUCTS_A_CHUNK = 1 << 31


class _Scratch(NamedTuple):
    coordinates: np.ndarray  # (column, query of the group)
    reach: np.ndarray  # The powered distance, in grid units, beyond which a box is of no use.
    limits: np.ndarray  # The same for the values of a tile.
    members: np.ndarray  # The queries that scan the leaf in hand.
    tile: np.ndarray
    stack: np.ndarray  # (node, mask) to visit; ~leaf stands for some queries' own leaf.


class DenseIndex:
    """The rows of `X`, arranged for searching."""

    def __init__(self, X: np.ndarray, norm: Norm, n_jobs: int | None) -> None:
        self.X, self.norm = X, norm
        self.tree = grow_tree(X)
        self.grid = fit_grid(X, self.tree.order)
        self.leaves = pack_leaves(self.grid, X, self.tree, n_jobs)

    def nearest(self, queries: np.ndarray, k: int, n_jobs: int | None) -> Heaps:
        """Return the powered distances and the numbers of each query's `k` nearest rows."""
        n_queries = len(queries)
        homes = np.empty(n_queries, np.int64)
        locate(self.tree, queries, homes)
        order = np.argsort(homes)
        found = Heaps(np.empty((n_queries, k)), np.empty((n_queries, k), np.int64))

        def search(start: int, stop: int) -> None:
            rows = order[start:stop]
            heaps = self._search(queries, rows, homes[rows], k)
            found.distances[rows], found.rows[rows] = heaps

        n_groups = min(_PRODUCTS_A_CHUNK // (_GROUP * self.X.size), n_queries // (8 * _GROUP), 16)
        least = 8 if self.X.size < 1 << 17 else 1  # Less would not pay for the hand-over.
        for_chunks(search, n_queries, _GROUP * max(n_groups, least), n_jobs)
        return found

    def _search(self, queries: np.ndarray, rows: np.ndarray, homes: np.ndarray, k: int) -> Heaps:
        heaps, points = empty_heaps(len(rows), k), place(self.grid, queries, rows)
        scratch = _Scratch(
            aligned_zeros((self.X.shape[1], _MASK_LANES), np.float32),
            np.empty(_MASK_LANES, np.float32),
            np.empty(_MASK_LANES, np.int32),
            np.empty(_MASK_LANES, np.int64),
            np.empty((TILE_ROWS, LEAF_SIZE), np.int32),
            np.empty((len(self.tree.nodes) + _GROUP, 2), np.int64),
        )
        if isinstance(self.norm, Euclidean):
            steps = points.words.view(np.int16)
            steps *= -2
        index = self.X, self.tree, self.leaves, self.grid.scale
        _search(self.norm, index, read_only(queries[rows]), points, homes, heaps, scratch)
        return heaps


@specialise
def _empty_sums(norm: Any, squares: Any) -> Any:
    if norm.instance_class is Euclidean:
        return lambda norm, squares: squares
    return lambda norm, squares: splat(0, squares)


@specialise
def _add_word(norm: Any, sums: Any, word: Any, panel: Any) -> Any:
    """Add two coordinates of one query and of a leaf's rows to a row of the tile.

    Euclidean rows hold |x|^2 - 2 q.x exactly; the query's word has the factor -2 in it. Others hold
    the bits of a float32 powered distance, which have the same order as it.
    """

    def products(norm: Norm, sums: Vec, word: int, panel: Vec) -> Vec:
        steps = reinterpret(splat(word, panel), np.int16)
        return sums + pair_products(steps, reinterpret(panel, np.int16))

    def differences(norm: Norm, sums: Vec, word: int, panel: Vec) -> Vec:
        words = splat(word, panel)
        low = convert(panel << 16 >> 16, np.float32) - convert(words << 16 >> 16, np.float32)
        high = convert(panel >> 16, np.float32) - convert(words >> 16, np.float32)
        powered = accumulate(norm, accumulate(norm, reinterpret(sums, np.float32), low), high)
        return reinterpret(powered, np.int32)

    return products if norm.instance_class is Euclidean else differences


@specialise
def _tile_limit(norm: Any, powered: Any, square: Any) -> Any:
    """Return the value in a tile that stands for a powered distance from a query."""
    if norm.instance_class is Euclidean:
        return lambda norm, powered, square: np.int64(min(_INT32_MAX - 1, powered)) - square
    return lambda norm, powered, square: np.float32(min(np.inf, powered)).view(np.int32)


@inline
def _fill_tile(
    norm: Norm, words: np.ndarray, leaves: Any, leaf: int, first: int, at: int, scratch: _Scratch
) -> bool:
    """Scan a leaf for six members from `at` on. If any row is within a limit, keep the tile."""
    panels, members, limits, tile = leaves.panels, scratch.members, scratch.limits, scratch.tile
    q0, q1, q2 = read(members, at), read(members, at + 1), read(members, at + 2)
    q3, q4, q5 = read(members, at + 3), read(members, at + 4), read(members, at + 5)
    t0 = t1 = t2 = t3 = t4 = t5 = _empty_sums(norm, load(leaves.squares, (leaf, 0), LEAF_SIZE))
    for word in range(panels.shape[1]):
        panel = load(panels, (leaf, word, 0), LEAF_SIZE)
        t0 = _add_word(norm, t0, read(words, (first + q0, word)), panel)
        t1 = _add_word(norm, t1, read(words, (first + q1, word)), panel)
        t2 = _add_word(norm, t2, read(words, (first + q2, word)), panel)
        t3 = _add_word(norm, t3, read(words, (first + q3, word)), panel)
        t4 = _add_word(norm, t4, read(words, (first + q4, word)), panel)
        t5 = _add_word(norm, t5, read(words, (first + q5, word)), panel)
    near = (t0 <= read(limits, q0)) | (t1 <= read(limits, q1)) | (t2 <= read(limits, q2))
    near |= (t3 <= read(limits, q3)) | (t4 <= read(limits, q4)) | (t5 <= read(limits, q5))
    if not bits(near):
        return False
    store(tile, (0, 0), t0)
    store(tile, (1, 0), t1)
    store(tile, (2, 0), t2)
    store(tile, (3, 0), t3)
    store(tile, (4, 0), t4)
    store(tile, (5, 0), t5)
    return True


@inline
def _exact(norm: Norm, X: np.ndarray, row: int, queries: np.ndarray, query: int) -> float:
    powered = splat(0.0, LANES)
    for j in range(0, X.shape[1], LANES):
        x = convert(load_part(X, (row, j), X.shape[1] - j, LANES), np.float64)
        q = convert(load_part(queries, (query, j), X.shape[1] - j, LANES), np.float64)
        powered = accumulate(norm, powered, x - q)
    return across_lanes(norm, powered)


@inline
def _within_reach(norm: Norm, boxes: np.ndarray, node: int, scratch: _Scratch) -> int:
    """Return the mask of the queries that may have a neighbour in a node's box."""
    powered = splat(np.float32(0), _MASK_LANES)
    for j in range(len(scratch.coordinates)):
        q = load(scratch.coordinates, (j, 0), _MASK_LANES)
        inside = minimum(maximum(q, read(boxes, (node, 0, j))), read(boxes, (node, 1, j)))
        powered = accumulate(norm, powered, q - inside)
    return ~np.int64(bits(powered > load(scratch.reach, 0, _MASK_LANES)))


@inline
def _start_group(points: Points, homes: np.ndarray, first: int, count: int, scratch: Any) -> int:
    """Stack the root under each query's own leaf, and return the height of the stack."""
    stack, height = scratch.stack, 1
    write(stack, (0, 0), 0)
    write(stack, (0, 1), (1 << count) - 1)
    for q in range(count):
        write(scratch.reach, q, np.inf)
        write(scratch.limits, q, _INT32_MAX - 1)
        for j in range(len(scratch.coordinates)):
            write(scratch.coordinates, (j, q), read(points.coordinates, (first + q, j)))
        if read(stack, (height - 1, 0)) != ~read(homes, first + q):
            write(stack, (height, 0), ~read(homes, first + q))
            write(stack, (height, 1), 0)
            height += 1
        write(stack, (height - 1, 1), read(stack, (height - 1, 1)) | 1 << q)
    return height


@inline
def _list_members(mask: int, members: np.ndarray) -> int:
    """List the bits of `mask`, repeat the last to fill a tile, and return their number."""
    count = popcount(mask)
    for i in range(count):
        write(members, i, trailing_zeros(mask))
        mask &= mask - 1
    for i in range(count, count + -count % TILE_ROWS):
        write(members, i, read(members, count - 1))
    return count


@kernel
def _search(
    norm: Norm,
    index: Any,
    queries: np.ndarray,
    points: Points,
    homes: np.ndarray,
    heaps: Heaps,
    scratch: _Scratch,
) -> None:
    X, (order, next_copy, nodes, _), leaves, scale = index
    _, reach, limits, members, tile, stack = scratch
    scale *= 1 + 1e-5 + 1e-7 * X.shape[1]  # For the rounding of float32 sums.
    rounding = 1.05 * X.shape[1]  # A little over one step in every column.
    for first in range(0, len(queries), _GROUP):
        count = min(_GROUP, len(queries) - first)
        height = _start_group(points, homes, first, count, scratch)
        group_homes = convert(load_part(homes, first, count, _MASK_LANES), np.int32)
        middle, credit = read(homes, first + count // 2), _ALWAYS_TESTED
        while height:
            height -= 1
            node, mask = read(stack, (height, 0)), read(stack, (height, 1))
            leaf = ~node
            if node >= 0:
                size, left = read(nodes, (node, SIZE)), read(nodes, (node, LEFT))
                work = size * popcount(mask)
                if work > (_TEST_COST if credit > 0 else _ALWAYS_TESTED):
                    mask &= _within_reach(norm, leaves.boxes, node, scratch)
                    credit += (work - size * popcount(mask)) // size - _TEST_COST
                if mask and left:
                    far = left + (middle < read(nodes, (left + 1, FIRST)))
                    write(stack, (height, 0), far)
                    write(stack, (height + 1, 0), 2 * left + 1 - far)
                    write(stack, (height + 1, 1), mask)
                    write(stack, (height, 1), mask)
                    height += 2
                    continue
                leaf = read(nodes, (node, FIRST))
                mask &= ~np.int64(bits(group_homes == leaf))
                credit += 1
            n_members = _list_members(mask, members)
            for at in range(0, n_members, TILE_ROWS):
                if not _fill_tile(norm, points.words, leaves, leaf, first, at, scratch):
                    continue
                for member in range(at, min(at + TILE_ROWS, n_members)):
                    q = read(members, member)
                    values = load(tile, (member - at, 0), LEAF_SIZE)
                    while bits(values <= read(limits, q)):
                        lane = trailing_zeros(bits(values == smallest(values)))
                        values = where(iota(np.int32, LEAF_SIZE) == lane, _INT32_MAX, values)
                        if leaf * LEAF_SIZE + lane >= len(order):
                            continue
                        row = read(order, leaf * LEAF_SIZE + lane)
                        distance = _exact(norm, X, row, queries, first + q)
                        while offer(heaps, first + q, distance, row):
                            row = read(next_copy, row)
                            if not row:
                                break
                        worst = farthest(heaps, first + q)
                        write(reach, q, widened(norm, worst, scale, 0.0))
                        on_grid = widened(norm, worst, scale, rounding)
                        square = read(points.squares, first + q)
                        write(limits, q, _tile_limit(norm, on_grid, square))
    for query in range(len(queries)):
        sort_heap(heaps, query)
