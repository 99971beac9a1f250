"""Coordinate descent on the quadratic model of a loss, under an L1 penalty.

The model's Hessian is `A @ A.T`, where `A` has a row for each coefficient: its column of X, with
each cell times the root of its row's curvature. The intercept's row would be those roots. A free
intercept follows every move to its own best value, which centres the columns without filling them.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.rows import Rows, add_row, as_rows, cell, dot, span
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.random import shuffle, stream
from classwise.runtime.scalar import read, write
from classwise.runtime.tile import aligned_zeros, round_up
from classwise.runtime.vector import LANES, lane, splat

_CELLS_A_CALL = 1.5e8
_MAX_SWEEPS = 200
_LAST_GAIN = 2e-3  # Of the last sweep, as a share of all that the sweeps have gained.
_PLAIN_SWEEPS, _OVERSHOOT = 3, 1.4  # After so many sweeps, each move goes so much further.
_SPARSE_SWEEPS_AN_ORDER = 16  # The CPU learns the columns' lengths if their order stays.
_NEAR = 0.9  # A zero whose slope is under this share of the penalty sits out the later sweeps.


class Model(NamedTuple):
    """Each array has an entry for each row of `A`, and a last one for the intercept."""

    A: Rows
    gradient: np.ndarray
    l1: np.ndarray
    l2: np.ndarray


def scaled_part(XT: Matrix, columns: np.ndarray, roots: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Return `A` for these columns of X, from its transpose, and the roots of the rows it spans."""
    if isinstance(XT, np.ndarray):
        rows = np.flatnonzero(roots)
        A = XT[columns] if len(rows) == len(roots) else XT[columns][:, rows]
        A *= roots[rows]
        return read_only(A), roots[rows]
    size = int(np.sum(XT.indptr[columns + 1] - XT.indptr[columns]))
    values, rows = np.empty(size, XT.dtype), np.empty(size, XT.indices.dtype)
    starts = np.zeros(len(columns) + 1, rows.dtype)
    size = _copy_curved(as_rows(XT), columns, roots, values, rows, starts)
    return tuple(map(read_only, (values[:size], rows[:size], starts))), roots


@kernel
def _copy_curved(
    XT: Rows,
    columns: np.ndarray,
    roots: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
) -> int:
    """Fill the arrays of a sparse `A`, without rows that have no curvature; return their length."""
    count = 0
    for k in range(len(columns)):
        start, stop = span(XT, columns[k])
        for position in range(start, stop):
            i, value = cell(XT, columns[k], position)
            write(rows, count, i)
            write(values, count, value * read(roots, i))
            count += read(roots, i) > 0
        starts[k + 1] = count
    return count


def minimise(
    model: Model, roots: np.ndarray, intercept_scaling: float, x: np.ndarray, enough: float
) -> np.ndarray:
    """Return the minimum of the model about `x`; it is near enough once a sweep gains `enough`."""
    vectors = aligned_zeros((2, round_up(len(roots) + 1, LANES)), roots.dtype)
    vectors[0, : len(roots)] = roots
    dense = isinstance(model.A, np.ndarray)
    cells, period = (model.A.size, 1) if dense else (len(model.A[0]), _SPARSE_SWEEPS_AN_ORDER)
    n_sweeps = int(min(_CELLS_A_CALL / (cells + 1) + 1, _MAX_SWEEPS))
    new, order, room = x.copy(), np.arange(len(x) - 1), np.zeros((2, len(x)))
    arrays = x, new, vectors[0], vectors[1], room[0], room[1], order, stream(0)
    _descend(model, float(intercept_scaling), *arrays, n_sweeps, period, enough)
    return new


@inline
def shrink(value: float, threshold: float) -> float:
    """Return `value`, moved towards zero by `threshold` and no further."""
    return value - min(threshold, max(-threshold, value))


@subroutine
def _measure(
    model: Model, roots: np.ndarray, free: bool, overlaps: np.ndarray, diagonal: np.ndarray
) -> float:
    """Fill in each row's product with the roots, and its curvature; return the intercept's."""
    mass = 1e-300
    for i in range(len(roots)):
        mass += np.float64(roots[i]) ** 2
    for j in range(len(diagonal) - 1):
        length = overlap = 0.0
        start, stop = span(model.A, j)
        for position in range(start, stop):
            i, value = cell(model.A, j, position)
            length += np.float64(value) ** 2
            overlap += np.float64(value) * read(roots, i)
        centred = max(length - free * overlap**2 / mass, 1e-5 * length)
        overlaps[j], diagonal[j] = overlap, centred + model.l2[j] + 1e-30
    return mass


@kernel
def _descend(
    model: Model,
    intercept_scaling: float,
    x: np.ndarray,
    new: np.ndarray,
    roots: np.ndarray,
    moved: np.ndarray,
    overlaps: np.ndarray,
    diagonal: np.ndarray,
    order: np.ndarray,
    random: np.ndarray,
    n_sweeps: int,
    period: int,
    enough: float,
) -> None:
    """Move `new` from `x`. `moved` follows the step times `A`, and `overlap` that times `roots`."""
    free, last, one = intercept_scaling == np.inf, len(x) - 1, splat(moved.dtype.type(1), 1)
    mass = _measure(model, roots, free, overlaps, diagonal)
    gained = overlap = 0.0
    for sweep in range(n_sweeps):
        gain, count = 0.0, 0
        if intercept_scaling:
            curvature, old = mass + model.l2[last], new[last]
            best = x[last] - (model.gradient[last] + overlap) / curvature
            new[last] = shrink(best, model.l1[last] / curvature)
            gain += curvature * (new[last] - old) ** 2
        if sweep % period == 0:
            shuffle(random, order, len(order))
        pace = 1.0 if sweep < _PLAIN_SWEEPS else _OVERSHOOT
        for j in order:
            slope = model.gradient[j] + model.l2[j] * (new[j] - x[j])
            slope += lane(dot(model.A, j, moved), 0) + overlaps[j] * (new[last] - x[last])
            reach = pace / diagonal[j]
            value = shrink(new[j] - slope * reach, model.l1[j] * reach)
            change, new[j] = value - new[j], value
            if change:
                add_row(model.A, j, one * change, moved)
                overlap += change * overlaps[j]
                new[last] -= free * change * overlaps[j] / mass
                gain += diagonal[j] * change * change
            order[count] = j
            count += value != 0 or abs(slope) > _NEAR * model.l1[j]
        order, gained = order[:count], gained + gain
        if gain <= max(_LAST_GAIN * gained, enough):
            break
