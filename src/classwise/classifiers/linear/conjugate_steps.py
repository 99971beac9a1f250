"""The kernels of the truncated Newton method. They work in float64, whatever the rows' dtype."""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.losses import log_loss
from classwise.classifiers.rows import Rows, add_row, cell, dot, span
from classwise.runtime.elementary import log
from classwise.runtime.jit import kernel
from classwise.runtime.scalar import read
from classwise.runtime.vector import (
    LANES,
    iota,
    lane,
    load,
    load_part,
    maximum,
    minimum,
    splat,
    store,
    store_part,
    total,
    where,
)

# A column's sums: of its values times the rows' slopes, and times their curvatures, and of its
# squares times the curvatures, in all rows and in those that are left out of the products.
SLOPE, FIRST, SECOND, LEFT_OUT = range(4)
N_SUMS = 4
ROUNDING = 1e-13  # Of a sum over the rows, beside the size of its terms.

_NEVER = 1e-12
_MOST_SHRUNK = 100


class System(NamedTuple):
    """The equations of a Newton step and their solution so far, with an entry a column."""

    mean: np.ndarray  # Weighted by curvature. The intercept's step is minus its product with ours.
    ridge: np.ndarray
    inverse: np.ndarray  # Of the preconditioner.
    step: np.ndarray
    residual: np.ndarray
    direction: np.ndarray


@kernel
def measure_rows(
    margins: np.ndarray,
    change: np.ndarray,
    length: float,
    weights: np.ndarray,
    expected: np.ndarray,
    chances: np.ndarray,
    curvatures: np.ndarray,
) -> tuple[float, float, float]:
    """Return the loss at `margins + length * change`, and its two derivatives in `length`.

    Fill in each row's chance of the other class, and its curvature. That is at least the secant's
    to the chance that was `expected`, so a row that was just thrown far out resists a throw back.
    """
    values = slopes = bends = splat(0.0, LANES)
    for i in range(0, len(margins), LANES):
        count = len(margins) - i
        move, weight = load_part(change, i, count, LANES), load_part(weights, i, count, LANES)
        z = load_part(margins, i, count, LANES) + length * move
        value, slope, curvature = log_loss(z)
        values += weight * value
        slopes += weight * slope * move
        bends += weight * curvature * move * move
        other = minimum(1 - _NEVER, maximum(_NEVER, load_part(expected, i, count, LANES)))
        apart = log((1 - other) / other) - z
        secant = where(abs(apart) > 1e-3, (-slope - other) / apart, 0)
        store_part(chances, i, -slope, count)
        store_part(curvatures, i, maximum(secant, curvature), count)
    return total(values), total(slopes), total(bends)


@kernel
def sum_columns(
    X: Rows,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    kept: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add these `rows` to each column's `sums`."""
    which = iota(np.int32, N_SUMS)
    for i in rows:
        factors = where(which == SLOPE, splat(read(slopes, i), N_SUMS), read(curvatures, i))
        factors = where(which == LEFT_OUT, factors * (not read(kept, i)), factors)
        start, stop = span(X, i)
        for position in range(start, stop):
            j, value = cell(X, i, position)
            values = splat(np.float64(value), N_SUMS)
            terms = factors * values * where(which >= SECOND, values, 1)
            store(sums, (j, 0), load(sums, (j, 0), N_SUMS) + terms)


@kernel
def pose(
    system: System,
    sums: np.ndarray,
    coef: np.ndarray,
    l2: float,
    slope: float,
    mass: float,
    weight: float,
) -> float:
    """Fill in the `system`, given the columns' `sums` and the intercept's `slope` and curvature.

    Return the gradient's squared length, without entries that are only the rounding of slopes
    whose sizes sum to `weight`.

    Words come together, so the diagonal overstates how stiff a common one is. Its root is a better
    preconditioner, as far as the columns' scales allow.
    """
    mean, ridge, inverse, step, residual, direction = system
    squares = 0.0
    for j in range(len(coef)):
        mean[j] = sums[j, FIRST] / mass
        centred = max(sums[j, SECOND] - mean[j] * sums[j, FIRST], 0)
        ridge[j] = l2 + centred * (sums[j, LEFT_OUT] / (sums[j, SECOND] + 1e-300))
        stiffness = 1 + centred / l2
        inverse[j] = 1 / max(np.sqrt(stiffness), stiffness / _MOST_SHRUNK)
        residual[j] = mean[j] * slope - sums[j, SLOPE] - l2 * coef[j]
        step[j], direction[j] = 0, residual[j] * inverse[j]
        square = residual[j] * residual[j]
        squares += square * (square > ROUNDING**2 * weight * sums[j, SECOND])
    return squares


@kernel
def curve(
    X: Rows, curvatures: np.ndarray, v: np.ndarray, shift: float, rows: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out` these rows' Hessian times `v` and its intercept `shift`, which comes last."""
    pulled = 0.0
    for i in rows:
        pull = (dot(X, i, v) + shift) * read(curvatures, i)
        add_row(X, i, pull, out)
        pulled += lane(pull, 0)
    out[-1] += pulled


@kernel
def conjugate_step(system: System, product: np.ndarray, size: float) -> tuple[float, float, float]:
    """Take a step of conjugate gradients, given the `product` of `curve` with the direction.

    `size` is the residual's squared length under the preconditioner. Return the new one, the plain
    one, and the intercept of the next direction.
    """
    mean, ridge, inverse, step, residual, direction = system
    pulled, curvature = product[-1], 1e-300
    for j in range(len(step)):
        product[j] += ridge[j] * direction[j] - pulled * mean[j]
        curvature += direction[j] * product[j]
    length, new_size, squares, shift = size / curvature, 0.0, 0.0, 0.0
    for j in range(len(step)):
        residual[j] -= length * product[j]
        squares += residual[j] * residual[j]
        new_size += residual[j] * residual[j] * inverse[j]
    carried = new_size / size
    for j in range(len(step)):
        step[j] += length * direction[j]
        direction[j] = residual[j] * inverse[j] + carried * direction[j]
        shift -= mean[j] * direction[j]
    return new_size, squares, shift
