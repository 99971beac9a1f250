"""Coordinate descent (Friedman and others, 2010) on the subproblem of a proximal Newton step.

The step d from x minimises g . d + |d @ A|^2 / 2 + l2 / 2 * |d|^2 + l1 * |x + d|_1. `A` has a row
for each coefficient: its column of X, times the square root of each sample's second derivative. The
intercept's row would be those roots. A free intercept is minimised exactly after every update,
which centres the columns implicitly, so that they stay sparse.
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

_ELEMENTS_PER_CALL = 1.5e8
_MAX_SWEEPS = 200
_MIN_RELATIVE_DECREASE = 2e-3  # Of the last sweep, as a fraction of the decrease of all sweeps.
_PLAIN_SWEEPS = 3  # Later sweeps use successive over-relaxation.
_OVER_RELAXATION = 1.4
_SPARSE_SHUFFLE_PERIOD = 16  # The branch predictor learns the columns' lengths if the order stays.
_SHRINKING = 0.9  # A zero whose slope is under this fraction of the penalty leaves the active set.


class QuadraticModel(NamedTuple):
    """The subproblem. `x`, `gradient`, `l1` and `l2` follow the rows of `A`, then the intercept."""

    A: Rows
    x: np.ndarray
    gradient: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    intercept_scaling: float


class _DescentState(NamedTuple):
    new: np.ndarray  # x + d.
    roots: np.ndarray
    score_change: np.ndarray  # d @ A, without the intercept.
    cross_terms: np.ndarray  # A @ roots: the Hessian's entries for a coefficient and the intercept.
    diagonal: np.ndarray


def weighted_columns(XT: Matrix, columns: np.ndarray, roots: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Return `A` for these columns of X, from its transpose, and the roots of the rows it spans."""
    if isinstance(XT, np.ndarray):
        rows = np.flatnonzero(roots)
        A = XT[columns] if len(rows) == len(roots) else XT[columns][:, rows]
        A *= roots[rows]
        return read_only(A), roots[rows]
    size = int(np.sum(XT.indptr[columns + 1] - XT.indptr[columns]))
    values, rows = np.empty(size, XT.dtype), np.empty(size, XT.indices.dtype)
    starts = np.zeros(len(columns) + 1, rows.dtype)
    size = _copy_weighted(as_rows(XT), columns, roots, values, rows, starts)
    return tuple(map(read_only, (values[:size], rows[:size], starts))), roots


@kernel
def _copy_weighted(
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


def minimise(model: QuadraticModel, roots: np.ndarray, tol: float) -> np.ndarray:
    """Return x + d at the model's minimum, stopping once a sweep's decrease is within `tol`."""
    padded_roots, score_change = aligned_zeros((2, round_up(len(roots) + 1, LANES)), roots.dtype)
    padded_roots[: len(roots)] = roots
    cross_terms, diagonal = np.zeros((2, len(model.x)))
    state = _DescentState(model.x.copy(), padded_roots, score_change, cross_terms, diagonal)
    dense = isinstance(model.A, np.ndarray)
    n_elements = model.A.size if dense else len(model.A[0])
    n_sweeps = int(min(_ELEMENTS_PER_CALL / (n_elements + 1) + 1, _MAX_SWEEPS))
    active, shuffle_period = np.arange(len(model.x) - 1), 1 if dense else _SPARSE_SHUFFLE_PERIOD
    _coordinate_descent(model, state, active, stream(0), n_sweeps, shuffle_period, tol)
    return state.new


@inline
def soft_threshold(value: float, threshold: float) -> float:
    """Return `value`, moved towards zero by `threshold` and no further."""
    return value - min(threshold, max(-threshold, value))


@kernel
def _coordinate_descent(
    model: QuadraticModel,
    state: _DescentState,
    active: np.ndarray,
    random: np.ndarray,
    n_sweeps: int,
    shuffle_period: int,
    tol: float,
) -> None:
    """Sweep over the shrinking `active` set until the decrease is small."""
    _fill_hessian_terms(model, state)
    total_decrease = cross_sum = 0.0  # `cross_sum` is d @ cross_terms.
    for sweep in range(n_sweeps):
        decrease = _update_intercept(model, state, cross_sum) if model.intercept_scaling else 0.0
        if sweep % shuffle_period == 0:
            shuffle(random, active, len(active))
        relaxation = 1.0 if sweep < _PLAIN_SWEEPS else _OVER_RELAXATION
        n_active = 0
        for j in active:
            slope, change = _update_coefficient(model, state, j, relaxation)
            cross_sum += change * state.cross_terms[j]
            decrease += state.diagonal[j] * change * change
            active[n_active] = j
            n_active += state.new[j] != 0 or abs(slope) > _SHRINKING * model.l1[j]
        active = active[:n_active]
        total_decrease += decrease
        if decrease <= max(_MIN_RELATIVE_DECREASE * total_decrease, tol):
            break


@subroutine
def _fill_hessian_terms(model: QuadraticModel, state: _DescentState) -> None:
    """Fill in `cross_terms` and `diagonal`, whose last entry is the intercept's, without L2."""
    intercept_curvature = 1e-300
    for i in range(len(state.roots)):
        intercept_curvature += np.float64(state.roots[i]) ** 2
    state.diagonal[-1] = intercept_curvature
    for j in range(len(state.diagonal) - 1):
        curvature = cross = 0.0
        start, stop = span(model.A, j)
        for position in range(start, stop):
            i, value = cell(model.A, j, position)
            curvature += np.float64(value) ** 2
            cross += np.float64(value) * read(state.roots, i)
        if model.intercept_scaling == np.inf:  # The curvature of the centred column.
            curvature = max(curvature - cross**2 / intercept_curvature, 1e-5 * curvature)
        state.cross_terms[j], state.diagonal[j] = cross, curvature + model.l2[j] + 1e-30


@inline
def _update_intercept(model: QuadraticModel, state: _DescentState, cross_sum: float) -> float:
    """Minimise over the intercept, and return the decrease."""
    curvature, old = state.diagonal[-1] + model.l2[-1], state.new[-1]
    unpenalised = model.x[-1] - (model.gradient[-1] + cross_sum) / curvature
    state.new[-1] = soft_threshold(unpenalised, model.l1[-1] / curvature)
    return curvature * (state.new[-1] - old) ** 2


@inline
def _update_coefficient(
    model: QuadraticModel, state: _DescentState, j: int, relaxation: float
) -> tuple[float, float]:
    """Minimise over coefficient `j`; return its slope before the update, and its change."""
    new, x, cross = state.new, model.x, state.cross_terms[j]
    slope = model.gradient[j] + model.l2[j] * (new[j] - x[j])
    slope += lane(dot(model.A, j, state.score_change), 0) + cross * (new[-1] - x[-1])
    step_size = relaxation / state.diagonal[j]
    value = soft_threshold(new[j] - slope * step_size, model.l1[j] * step_size)
    change = value - new[j]
    if change:
        new[j] = value
        add_row(model.A, j, splat(state.roots.dtype.type(1), 1) * change, state.score_change)
        if model.intercept_scaling == np.inf:
            new[-1] -= change * cross / state.diagonal[-1]
    return slope, change
