"""Rows rounded to a grid of 16-bit integers, on which distances are cheap and bound the true ones.

Rows are centred in float64, scaled alike in every column, and rounded, which moves each coordinate
by at most half a step. Outliers are first brought to the grid's edge: a sphere for the Euclidean
norm, and a cube for the others. That never lengthens a distance, so a row that is far on the grid
is far in truth, whatever the offset or the outliers. Two neighbouring coordinates share a word.

The tree's boxes have coordinates of their own. As a rule they are the first columns in float32,
which still part rows that the grid cannot tell apart. Where a few principal axes hold most of the
variance of many columns, they are the rounded row's projections on those, which prune far more.
"""

import math
from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.classifiers.neighbors.tree import BOX_COLUMNS
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks, serial_blas
from classwise.runtime.scalar import prefetch, read, write
from classwise.runtime.tile import load_columns, round_up, store_columns
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    load,
    maximum,
    minimum,
    reinterpret,
    rint,
    splat,
    total,
)

RADIUS = 16_000  # Twice a coordinate fits int16, and any squared distance int32.

_CELLS_A_CHUNK = 1 << 17
_ROWS_AHEAD = 8
_SAMPLE = 64
_ROOM_FOR_QUERIES = 1.3
_MOST_OVER_TYPICAL = 32
# Their squares, summed over any number of columns, still fit float32 and float64.
_FARTHEST, _LARGEST = 1e15, 1e149
_N_AXES = 32
_AXES_SAMPLE = 512


class Grid(NamedTuple):
    center: np.ndarray  # Padded to whole vectors.
    scale: float
    is_round: bool
    axes: np.ndarray | None = None


class Points(NamedTuple):
    """Rows on a grid."""

    coordinates: np.ndarray  # For the tree's boxes.
    words: np.ndarray
    squares: np.ndarray  # Of the length of the rounded row.
    outlying: np.ndarray


def rows_a_chunk(X: np.ndarray) -> int:
    """Return how many rows to place at a time, so that their points stay in the cache."""
    return 1 + _CELLS_A_CHUNK // max(X.shape[1], 16)


def fit_grid(X: np.ndarray, rows: np.ndarray, is_round: bool, n_jobs: int | None) -> Grid:
    """Return the finest grid that holds all of `rows` but for gross outliers."""
    sample = rows[:: -(-len(rows) // _SAMPLE)].copy()
    center = np.zeros(round_up(X.shape[1], LANES))
    center[: X.shape[1]] = np.sort(X[sample], axis=0)[len(sample) // 2]

    def lengths(chosen: np.ndarray) -> np.ndarray:
        squares = np.empty(len(chosen))
        _measure(X, chosen, center, squares)
        return np.sqrt(squares)

    size = 8 * rows_a_chunk(X)
    longest = max(for_chunks(lambda a, b: lengths(rows[a:b]).max(), len(rows), size, n_jobs))
    typical = np.sort(lengths(sample))[len(sample) * 7 // 8]
    extent = min(_ROOM_FOR_QUERIES * longest, _MOST_OVER_TYPICAL * typical)
    grid = Grid(center, RADIUS / max(float(extent), 1 / _LARGEST), is_round)
    if not is_round or X.shape[1] <= _N_AXES or len(rows) < 8 * _AXES_SAMPLE:
        return grid
    return grid._replace(axes=_principal_axes(grid, X, rows))


def _principal_axes(grid: Grid, X: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    """Return axes by subspace iteration, if they hold most of the variance of other rows."""
    sample = _steps(place(grid, X, rows[:: len(rows) // _AXES_SAMPLE].copy()).words)
    sample -= sample.mean(axis=0)
    held_out, sample = sample[::8], np.delete(sample, np.s_[::8], axis=0)
    with serial_blas():
        axes = sample[:: len(sample) // _N_AXES][:_N_AXES].T
        for _ in range(2):
            axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
        hold_most = np.sum((held_out @ axes) ** 2) > 0.7 * np.sum(held_out**2)
    return axes if hold_most else None


def _steps(words: np.ndarray) -> np.ndarray:
    return words.view(np.int16).astype(np.float32)


def place(grid: Grid, X: np.ndarray, rows: np.ndarray) -> Points:
    """Return `X[rows]` on the grid."""
    count, n_features, axes = len(rows), X.shape[1], grid.axes
    n_coordinates = min(n_features, BOX_COLUMNS) if axes is None else _N_AXES
    points = Points(
        np.empty((count, n_coordinates), np.float32),
        np.empty((count, (n_features + 1) // 2), np.int32),
        np.empty(count, np.int32),
        np.empty(count, bool),
    )
    _place(X, rows, grid.center, grid.scale, grid.is_round, points)
    if axes is not None:
        with serial_blas():
            np.matmul(_steps(points.words), axes, out=points.coordinates)
    return points


def along_axes(grid: Grid, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the columns that the tree cuts: the projections on any axes, and else `X` itself."""
    if grid.axes is None:
        return X
    projections = np.empty((len(X), _N_AXES), np.float32)

    def project(start: int, stop: int) -> None:
        projections[start:stop] = place(grid, X, np.arange(start, stop, dtype=np.int32)).coordinates

    for_chunks(project, len(X), rows_a_chunk(X), n_jobs)
    return read_only(projections)


@inline
def _clip(values: Vec, edge: float) -> Vec:
    return minimum(maximum(values, -edge), edge)


@inline
def _centred(X: np.ndarray, row: int, j: int, center: np.ndarray) -> Vec:
    values = convert(load_columns(X, row, j), np.float64)
    return _clip(values - load(center, j, LANES), _LARGEST)


@inline
def _square(X: np.ndarray, row: int, center: np.ndarray) -> float:
    squares = splat(0.0, LANES)
    for j in range(0, X.shape[1], LANES):
        values = _centred(X, row, j, center)
        squares += values * values
    return total(squares)


@kernel
def _measure(X: np.ndarray, rows: np.ndarray, center: np.ndarray, squares: np.ndarray) -> None:
    for i in range(len(rows)):
        write(squares, i, _square(X, read(rows, i), center))


@kernel
def _place(
    X: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    scale: float,
    is_round: bool,
    points: Points,
) -> None:
    coordinates, words, squares, outlying = points
    for i in range(len(rows)):
        ahead = read(rows, min(i + _ROWS_AHEAD, len(rows) - 1))
        prefetch(X, (ahead, 0))
        prefetch(X, (ahead, X.shape[1] - 1))
        row, square = read(rows, i), splat(np.int32(0), LANES)
        length = math.sqrt(_square(X, row, center))
        write(outlying, i, length * scale > RADIUS)
        factor = RADIUS / length if is_round and length * scale > RADIUS else scale
        for j in range(0, X.shape[1], LANES):
            values = _centred(X, row, j, center)
            if j < coordinates.shape[1]:
                narrow = convert(_clip(values * scale, _FARTHEST), np.float32)
                store_columns(coordinates, i, j, narrow)
            steps = convert(rint(_clip(convert(values * factor, np.float32), RADIUS)), np.int32)
            pairs = reinterpret(convert(steps, np.int16), np.int32)
            store_columns(words, i, j // 2, pairs)
            square += steps * steps
        write(squares, i, total(square))
