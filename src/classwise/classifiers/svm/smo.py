"""Sequential minimal optimisation (Platt, 1998) of one working set, given its kernel matrix.

The dual is written in signed coefficients, beta = y * alpha:

    maximise  y.beta - beta.K.beta / 2   subject to  low <= beta <= high,  sum(beta) = 0

Its gradient, y - K @ beta, is the intercept that would put each row exactly on its margin. A row is
in the *up* set if its beta can increase, and in the *down* set if it can decrease. The KKT
conditions hold when no up row has a larger gradient than a down row; the largest such difference,
the maximal violation, is the *gap*.

Each step increases the up row with the largest gradient, and decreases the down row that gains most
by the second-order rule of Fan, Chen and Lin (2005).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import read, write
from classwise.runtime.tile import aligned_zeros, wide_zeros
from classwise.runtime.vector import (
    LANES_64,
    Vec,
    convert,
    iota,
    lane_count,
    largest,
    load,
    load_part,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    store_part,
    total,
    where,
)

# The rows of the scratch array. A barrier is 0 where the move is allowed, and else infinite.
_GRADIENT, _UP_BARRIER, _DOWN_BARRIER, _DIAGONAL = range(4)
_MIN_CURVATURE = 1e-12


class KKTStatus(NamedTuple):
    """How far a dual problem is from its optimum."""

    up: np.ndarray  # The gradients of the up set, and elsewhere minus infinity.
    down: np.ndarray  # Those of the down set, and elsewhere infinity.
    max_up: float
    min_down: float
    intercept: float

    @property
    def gap(self) -> float:
        return self.max_up - self.min_down

    def active(self) -> np.ndarray:
        """Return which rows are in a violating pair. Shrinking sets the others aside."""
        return (self.up >= self.min_down) | (self.down <= self.max_up)


@dataclass(frozen=True)
class DualProblem:
    """The state of a dual problem. `beta` and `gradient` change as it is solved."""

    beta: np.ndarray
    gradient: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.beta[rows], self.gradient[rows], self.low[rows], self.high[rows])

    def merge(self, subproblem: Self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Copy a subproblem's betas into `rows`, and return the changes and their rows."""
        steps = subproblem.beta - self.beta[rows]
        self.beta[rows] = subproblem.beta
        moved = steps.nonzero()[0]
        return steps[moved], rows[moved]

    def kkt_status(self) -> KKTStatus:
        up, down = np.empty((2, len(self.beta)))
        summary = _kkt_status(self.beta, self.gradient, self.low, self.high, up, down)
        return KKTStatus(up, down, *summary)


@kernel
def _kkt_status(
    beta: np.ndarray,
    gradient: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    up: np.ndarray,
    down: np.ndarray,
) -> tuple[float, float, float]:
    zeros = splat(0.0)
    maxima, minima = zeros - np.inf, zeros + np.inf
    free_sum = n_free = zeros
    for i in range(0, len(beta), LANES_64):
        count = len(beta) - i
        betas, values = load_part(beta, i, count), load_part(gradient, i, count)
        is_up, is_down = betas < load_part(high, i, count), betas > load_part(low, i, count)
        ups, downs = where(is_up, values, -np.inf), where(is_down, values, np.inf)
        store_part(up, i, ups, count)
        store_part(down, i, downs, count)
        maxima, minima = maximum(ups, maxima), minimum(downs, minima)
        free = convert(is_up & is_down, np.float64)
        free_sum, n_free = free_sum + free * values, n_free + free
    max_up, min_down = largest(maxima), smallest(minima)
    # The intercept is the free rows' mean gradient, or else the midpoint. NaN propagates to it.
    middle = 0.0 if total(n_free) else (max_up + min_down) / 2
    return max_up, min_down, middle + total(free_sum) / max(total(n_free), 1)


def optimise(gram: np.ndarray, dual: DualProblem, tol: float, max_steps: int) -> int:
    """Change `dual.beta` until the gap is below `tol`, and return the number of steps.

    The gradient is tracked in the dtype of `gram`, on a copy, so the caller must update its own.
    """
    scratch = aligned_zeros((4, gram.shape[1]), gram.dtype)
    return _optimise(gram, dual.beta, dual.gradient, dual.low, dual.high, scratch, tol, max_steps)


@inline
def _set_barriers(scratch: np.ndarray, i: int, is_up: bool, is_down: bool) -> None:
    write(scratch, (_UP_BARRIER, i), 0 if is_up else np.inf)
    write(scratch, (_DOWN_BARRIER, i), 0 if is_down else np.inf)


@inline
def _argmax(values: Vec, starts: Vec, best: float) -> int:
    """Return where `best` is, given the start of the vector from which each lane's value came."""
    positions = starts + convert(iota(np.int32, values), values)
    return int(smallest(where(values == best, positions, 1e9)))


@kernel
def _optimise(
    gram: np.ndarray,
    beta: np.ndarray,
    gradient: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    scratch: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    zeros, width = wide_zeros(gram), gram.shape[1]
    for i in range(len(beta)):
        write(scratch, (_GRADIENT, i), read(gradient, i))
        write(scratch, (_DIAGONAL, i), read(gram, (i, i)))
        _set_barriers(scratch, i, read(beta, i) < read(high, i), read(beta, i) > read(low, i))
    for i in range(len(beta), width):
        write(scratch, (_UP_BARRIER, i), np.inf)
        write(scratch, (_DOWN_BARRIER, i), np.inf)
    up, down, step = 0, 0, 0.0
    for n_steps in range(max_steps):
        # Apply the last step to the gradient, and find the row to increase.
        maxima, minima, starts = splat(-np.inf, zeros), splat(np.inf, zeros), zeros
        for j in range(0, width, lane_count(zeros)):
            change = load(gram, (up, j), zeros) - load(gram, (down, j), zeros)
            gradients = load(scratch, (_GRADIENT, j), zeros) - step * change
            store(scratch, (_GRADIENT, j), gradients)
            ups = gradients - load(scratch, (_UP_BARRIER, j), zeros)
            starts = where(ups > maxima, j, starts)
            maxima = maximum(ups, maxima)
            minima = minimum(gradients + load(scratch, (_DOWN_BARRIER, j), zeros), minima)
        max_up = largest(maxima)
        if not tol <= max_up - smallest(minima) < np.inf:
            return n_steps
        up = _argmax(maxima, starts, max_up)

        # Find the row to decrease.
        gains = starts = zeros
        k_up = read(scratch, (_DIAGONAL, up))
        for j in range(0, width, lane_count(zeros)):
            gradients = load(scratch, (_GRADIENT, j), zeros)
            downs = gradients + load(scratch, (_DOWN_BARRIER, j), zeros)
            diagonal = load(scratch, (_DIAGONAL, j), zeros)
            curvatures = diagonal + k_up - 2 * load(gram, (up, j), zeros)
            gaps = maximum(max_up - downs, 0)
            gain = gaps * gaps / maximum(curvatures, _MIN_CURVATURE)
            starts = where(gain > gains, j, starts)
            gains = maximum(gain, gains)
        best = largest(gains)
        if not best > 0:
            return n_steps
        down = _argmax(gains, starts, best)

        # Take Newton's step along the pair, clipped to the bounds.
        curvature = k_up + read(scratch, (_DIAGONAL, down)) - 2.0 * read(gram, (up, down))
        step = (max_up - read(scratch, (_GRADIENT, down))) / max(curvature, _MIN_CURVATURE)
        room_up, room_down = read(high, up) - read(beta, up), read(beta, down) - read(low, down)
        step = min(step, room_up, room_down)
        write(beta, up, read(high, up) if step == room_up else read(beta, up) + step)
        write(beta, down, read(low, down) if step == room_down else read(beta, down) - step)
        for i in up, down:
            _set_barriers(scratch, i, read(beta, i) < read(high, i), read(beta, i) > read(low, i))
    return max_steps
