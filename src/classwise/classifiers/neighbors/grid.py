"""Rows rounded to a grid of 16-bit integers, on which distances are cheap and bound the true ones.

Rows are centred in float64, scaled alike in every column, clipped to a box, and rounded. Clipping
never lengthens a distance, and rounding moves each coordinate by at most half a step. So a row that
is far on the grid is far in truth, whatever the offset or the outliers, and only near ones need an
exact distance. Two neighbouring coordinates share one 32-bit word.

Bounding boxes keep the unclipped coordinates in float32, and so still part rows that the grid
cannot tell apart.
"""

import math
from typing import NamedTuple

import numpy as np

from classwise.classifiers.neighbors.tree import FIRST, LEAF_SIZE, LEFT, Tree
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import prefetch, read, write
from classwise.runtime.tile import aligned_zeros, round_up
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    load,
    load_part,
    maximum,
    minimum,
    reinterpret,
    rint,
    splat,
    store,
    total,
)

_SAMPLE = 64
_CELLS_A_CHUNK = 1 << 17
_FARTHEST = 1e15  # Its square, summed over any number of columns, still fits float32.
_ROUNDING = 3e-7  # Covers narrowing both a row and a query to float32.


class Grid(NamedTuple):
    center: np.ndarray  # Padded to whole vectors.
    scale: float
    edge: float  # The largest coordinate.


class Points(NamedTuple):
    """Rows on a grid, padded to whole vectors."""

    coordinates: np.ndarray  # Neither clipped nor rounded.
    words: np.ndarray
    squares: np.ndarray  # Of the length of the rounded row.


class Leaves(NamedTuple):
    """A tree's rows on a grid, each in one lane of its leaf, and the box of each node."""

    panels: np.ndarray  # (leaf, word, lane)
    squares: np.ndarray  # (leaf, lane)
    boxes: np.ndarray  # (node, low or high, column)


def fit_grid(X: np.ndarray, rows: np.ndarray) -> Grid:
    """Return a grid that holds most of `rows`, judging by a sample."""
    n_features = X.shape[1]
    sample = X[rows[:: -(-len(rows) // _SAMPLE)]]
    center = np.zeros(round_up(n_features, LANES))
    center[:n_features] = np.sort(sample, axis=0)[len(sample) // 2]
    extents = np.sort(np.abs(sample - center[:n_features]).max(axis=1))
    extent = min(max(2 * float(extents[len(extents) * 15 // 16]), 1e-290), 1e290)
    # Any squared distance on the grid fits int32, and twice any coordinate fits int16.
    edge = float(min(math.isqrt((2**29 - 1) // n_features), 2**14 - 1))
    return Grid(center, edge / extent, edge)


def place(grid: Grid, X: np.ndarray, rows: np.ndarray) -> Points:
    """Return `X[rows]` on the grid."""
    count, width = len(rows), len(grid.center)
    points = Points(
        np.empty((count, width), np.float32),
        np.empty((count, width // 2), np.int32),
        np.empty(count, np.int32),
    )
    _place(grid, X, rows, points)
    return points


@inline
def _clip(values: Vec, edge: float) -> Vec:
    return minimum(maximum(values, -edge), edge)


@kernel
def _place(grid: Grid, X: np.ndarray, rows: np.ndarray, points: Points) -> None:
    center, scale, edge = grid
    coordinates, words, squares = points
    for i in range(len(rows)):
        row, ahead = read(rows, i), read(rows, min(i + 4, len(rows) - 1))
        square = splat(np.int32(0), LANES)
        for j in range(0, X.shape[1], LANES):
            prefetch(X, (ahead, j))
            values = convert(load_part(X, (row, j), X.shape[1] - j, LANES), np.float64)
            values = _clip((values - load(center, j, LANES)) * scale, _FARTHEST)
            narrow = convert(values, np.float32)
            store(coordinates, (i, j), narrow)
            steps = convert(rint(_clip(narrow, edge)), np.int32)
            store(words, (i, j // 2), reinterpret(convert(steps, np.int16), np.int32))
            square += steps * steps
        write(squares, i, total(square))


def pack_leaves(grid: Grid, X: np.ndarray, tree: Tree, n_jobs: int | None) -> Leaves:
    """Return the rows of `tree` on the grid. The last row fills the last leaf's empty lanes."""
    n_leaves, width = (len(tree.nodes) + 1) // 2, len(grid.center)
    leaves = Leaves(
        aligned_zeros((n_leaves, (X.shape[1] + 1) // 2, LEAF_SIZE), np.int32),
        aligned_zeros((n_leaves, LEAF_SIZE), np.int32),
        np.empty((len(tree.nodes), 2, width), np.float32),
    )
    leaf_boxes = np.empty((n_leaves, 2, width), np.float32)

    def pack(start: int, stop: int) -> None:
        points = place(grid, X, tree.order[start * LEAF_SIZE : stop * LEAF_SIZE])
        _pack(points, leaves.panels[start:stop], leaves.squares[start:stop], leaf_boxes[start:stop])

    for_chunks(pack, n_leaves, max(1, _CELLS_A_CHUNK // (width * LEAF_SIZE)), n_jobs)
    _join_boxes(tree.nodes, leaf_boxes, leaves.boxes)
    return leaves


@kernel
def _pack(points: Points, panels: np.ndarray, squares: np.ndarray, boxes: np.ndarray) -> None:
    coordinates, words, row_squares = points
    for leaf in range(len(panels)):
        start, stop = leaf * LEAF_SIZE, min((leaf + 1) * LEAF_SIZE, len(words))
        for lane in range(LEAF_SIZE):
            i = min(start + lane, stop - 1)
            write(squares, (leaf, lane), read(row_squares, i))
            for word in range(panels.shape[1]):
                write(panels, (leaf, word, lane), read(words, (i, word)))
        for j in range(0, boxes.shape[2], LANES):
            low = high = load(coordinates, (start, j))
            for i in range(start, stop):
                values = load(coordinates, (i, j))
                low, high = minimum(low, values), maximum(high, values)
            store(boxes, (leaf, 0, j), low - abs(low) * _ROUNDING)
            store(boxes, (leaf, 1, j), high + abs(high) * _ROUNDING)


@kernel
def _join_boxes(nodes: np.ndarray, leaf_boxes: np.ndarray, boxes: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        left, leaf = read(nodes, (node, LEFT)), read(nodes, (node, FIRST))
        source, a, b = (boxes, left, left + 1) if left else (leaf_boxes, leaf, leaf)
        for j in range(0, boxes.shape[2], LANES):
            store(boxes, (node, 0, j), minimum(load(source, (a, 0, j)), load(source, (b, 0, j))))
            store(boxes, (node, 1, j), maximum(load(source, (a, 1, j)), load(source, (b, 1, j))))
