"""Sequential minimal optimisation of one working set, whose kernel matrix is at hand.

The dual is written in signed coefficients: `beta[i]` lies between `low[i]` and `high[i]`, one of
which is 0, and the betas sum to 0. `gradient = y - K @ beta` is the intercept that would put each
row exactly on its margin. The optimum is reached when no row that can rise has a larger gradient
than a row that can fall; the largest such difference is the *gap*.

Each step raises the row with the largest gradient, and lowers the row with which that gains most
by the second-order rule of Fan, Chen and Lin.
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
_GRADIENT, _RISE_BARRIER, _FALL_BARRIER, _DIAGONAL = range(4)
_LEAST_CURVATURE = 1e-12


class Survey(NamedTuple):
    """How far a dual problem is from its optimum."""

    rising: np.ndarray  # The gradients of the rows that can rise, and else minus infinity.
    falling: np.ndarray  # Those of the rows that can fall, and else infinity.
    top: float
    bottom: float
    intercept: float

    @property
    def gap(self) -> float:
        return self.top - self.bottom

    def unsettled(self) -> np.ndarray:
        """Return which rows could take part in a step that gains."""
        return (self.rising >= self.bottom) | (self.falling <= self.top)


@dataclass(frozen=True)
class Dual:
    """The state of a dual problem. `beta` and `gradient` change as it is solved."""

    beta: np.ndarray
    gradient: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.beta[rows], self.gradient[rows], self.low[rows], self.high[rows])

    def adopt(self, part: Self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take over the betas of `rows`, and return the changes and the rows that they are in."""
        steps = part.beta - self.beta[rows]
        self.beta[rows] = part.beta
        moved = steps.nonzero()[0]
        return steps[moved], rows[moved]

    def survey(self) -> Survey:
        rising, falling = np.empty((2, len(self.beta)))
        ends = _survey(self.beta, self.gradient, self.low, self.high, rising, falling)
        return Survey(rising, falling, *ends)


@kernel
def _survey(
    beta: np.ndarray,
    gradient: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    rising: np.ndarray,
    falling: np.ndarray,
) -> tuple[float, float, float]:
    zeros = splat(0.0)
    tops, bottoms, free_sum, n_free = zeros - np.inf, zeros + np.inf, zeros, zeros
    for i in range(0, len(beta), LANES_64):
        count = len(beta) - i
        betas, values = load_part(beta, i, count), load_part(gradient, i, count)
        can_rise, can_fall = betas < load_part(high, i, count), betas > load_part(low, i, count)
        up, down = where(can_rise, values, -np.inf), where(can_fall, values, np.inf)
        store_part(rising, i, up, count)
        store_part(falling, i, down, count)
        tops, bottoms = maximum(up, tops), minimum(down, bottoms)
        free = convert(can_rise & can_fall, np.float64)
        free_sum, n_free = free_sum + free * values, n_free + free
    top, bottom = largest(tops), smallest(bottoms)
    # With no free row, the midpoint. Either way, any gradient that is not finite shows.
    middle = 0.0 if total(n_free) else (top + bottom) / 2
    return top, bottom, middle + total(free_sum) / max(total(n_free), 1)


def optimise(gram: np.ndarray, dual: Dual, tol: float, max_steps: int) -> int:
    """Change `dual.beta` until the gap is below `tol`, and return the number of steps.

    The gradient is followed in the dtype of `gram`, on a copy, so the caller must update its own.
    """
    scratch = aligned_zeros((4, gram.shape[1]), gram.dtype)
    return _optimise(gram, dual.beta, dual.gradient, dual.low, dual.high, scratch, tol, max_steps)


@inline
def _set_barriers(scratch: np.ndarray, i: int, can_rise: bool, can_fall: bool) -> None:
    write(scratch, (_RISE_BARRIER, i), 0 if can_rise else np.inf)
    write(scratch, (_FALL_BARRIER, i), 0 if can_fall else np.inf)


@inline
def _position(values: Vec, starts: Vec, best: float) -> int:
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
        write(scratch, (_RISE_BARRIER, i), np.inf)
        write(scratch, (_FALL_BARRIER, i), np.inf)
    up, down, step = 0, 0, 0.0
    for n_steps in range(max_steps):
        # Apply the last step to the gradient, and find the row to raise.
        tops, bottoms, starts = splat(-np.inf, zeros), splat(np.inf, zeros), zeros
        for j in range(0, width, lane_count(zeros)):
            change = load(gram, (up, j), zeros) - load(gram, (down, j), zeros)
            slopes = load(scratch, (_GRADIENT, j), zeros) - step * change
            store(scratch, (_GRADIENT, j), slopes)
            rising = slopes - load(scratch, (_RISE_BARRIER, j), zeros)
            starts = where(rising > tops, j, starts)
            tops = maximum(rising, tops)
            bottoms = minimum(slopes + load(scratch, (_FALL_BARRIER, j), zeros), bottoms)
        top = largest(tops)
        if not tol <= top - smallest(bottoms) < np.inf:
            return n_steps
        up = _position(tops, starts, top)

        gains, starts, own = zeros, zeros, read(scratch, (_DIAGONAL, up))
        for j in range(0, width, lane_count(zeros)):
            slopes = load(scratch, (_GRADIENT, j), zeros)
            falling = slopes + load(scratch, (_FALL_BARRIER, j), zeros)
            curvatures = load(scratch, (_DIAGONAL, j), zeros) + own - 2 * load(gram, (up, j), zeros)
            gaps = maximum(top - falling, 0)
            gain = gaps * gaps / maximum(curvatures, _LEAST_CURVATURE)
            starts = where(gain > gains, j, starts)
            gains = maximum(gain, gains)
        best = largest(gains)
        if not best > 0:
            return n_steps
        down = _position(gains, starts, best)

        curvature = own + read(scratch, (_DIAGONAL, down)) - 2.0 * read(gram, (up, down))
        step = (top - read(scratch, (_GRADIENT, down))) / max(curvature, _LEAST_CURVATURE)
        room_up, room_down = read(high, up) - read(beta, up), read(beta, down) - read(low, down)
        step = min(step, room_up, room_down)
        write(beta, up, read(high, up) if step == room_up else read(beta, up) + step)
        write(beta, down, read(low, down) if step == room_down else read(beta, down) - step)
        for i in up, down:
            _set_barriers(scratch, i, read(beta, i) < read(high, i), read(beta, i) > read(low, i))
    return max_steps
