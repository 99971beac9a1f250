"""Rows rounded to a grid of 16-bit integers, on which distances are cheap and bound the true ones.

Rows are centred in float64, scaled alike in every column, and rounded, which moves each coordinate
by at most half a step. Outliers are first brought to the grid's edge: a sphere for the Euclidean
norm, and a cube for the others. That never lengthens a distance, so a row that is far on the grid
is far in truth, whatever the offset or the outliers. Two neighbouring coordinates share a word.

The tree has coordinates of its own. As a rule they are the scaled columns in float32, which still
part rows that the grid cannot tell apart. Where a few principal axes hold most of the variance of
many columns, they are the rounded row's projections on those, whose boxes prune far more.
"""

import math
from typing import NamedTuple

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks, serial_blas
from classwise.runtime.scalar import read, write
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
CELLS_A_CHUNK = 1 << 18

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

    coordinates: np.ndarray  # For the tree.
    words: np.ndarray
    squares: np.ndarray  # Of the length of the rounded row.
    outlying: np.ndarray


def fit_grid(X: np.ndarray, rows: np.ndarray, is_round: bool, n_jobs: int | None) -> Grid:
    """Return the finest grid that holds all of `rows` but for gross outliers."""
    sample = X[rows[:: -(-len(rows) // _SAMPLE)]]
    center = np.zeros(round_up(X.shape[1], LANES))
    center[: X.shape[1]] = np.sort(sample, axis=0)[len(sample) // 2]
    squares = np.empty(len(rows))
    size = max(1, 4 * CELLS_A_CHUNK // X.shape[1])
    for_chunks(lambda a, b: _measure(X, rows[a:b], center, squares[a:b]), len(rows), size, n_jobs)
    typical = np.sort(squares[:: -(-len(rows) // _SAMPLE)])[len(sample) * 7 // 8]
    extent = min(_ROOM_FOR_QUERIES * squares.max() ** 0.5, _MOST_OVER_TYPICAL * typical**0.5)
    grid = Grid(center, RADIUS / max(float(extent), 1 / _LARGEST), is_round)
    if not is_round or X.shape[1] <= _N_AXES or len(rows) < 8 * _AXES_SAMPLE:
        return grid
    return grid._replace(axes=_principal_axes(grid, X, rows))


def _principal_axes(grid: Grid, X: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    """Return axes by subspace iteration, if they hold most of the variance of other rows."""
    sample = _steps(place(grid, X, rows[:: len(rows) // _AXES_SAMPLE], 1).words)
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


def place(grid: Grid, X: np.ndarray, rows: np.ndarray, n_jobs: int | None) -> Points:
    """Return `X[rows]` on the grid."""
    count, n_features, axes = len(rows), X.shape[1], grid.axes
    points = Points(
        np.empty((count, n_features if axes is None else axes.shape[1]), np.float32),
        np.empty((count, (n_features + 1) // 2), np.int32),
        np.empty(count, np.int32),
        np.empty(count, bool),
    )

    def fill(start: int, stop: int) -> None:
        _place(X, rows, start, stop, grid.center, grid.scale, grid.is_round, points)
        if axes is not None:
            with serial_blas():
                points.coordinates[start:stop] = _steps(points.words[start:stop]) @ axes

    for_chunks(fill, count, max(1, CELLS_A_CHUNK // max(n_features, LANES)), n_jobs)
    return points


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
    start: int,
    stop: int,
    center: np.ndarray,
    scale: float,
    is_round: bool,
    points: Points,
) -> None:
    coordinates, words, squares, outlying = points
    for i in range(start, stop):
        row, square = read(rows, i), splat(np.int32(0), LANES)
        length = math.sqrt(_square(X, row, center))
        write(outlying, i, length * scale > RADIUS)
        factor = RADIUS / length if is_round and length * scale > RADIUS else scale
        for j in range(0, X.shape[1], LANES):
            values = _centred(X, row, j, center)
            narrow = convert(_clip(values * scale, _FARTHEST), np.float32)
            store_columns(coordinates, i, j, narrow)
            steps = convert(rint(_clip(convert(values * factor, np.float32), RADIUS)), np.int32)
            pairs = reinterpret(convert(steps, np.int16), np.int32)
            store_columns(words, i, j // 2, pairs)
            square += steps * steps
        write(squares, i, total(square))
