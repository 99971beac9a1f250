"""Limited-memory BFGS, with an optional preconditioner and L1 penalty.

The last few steps and the gradient changes that they caused lie in two ring buffers, a row a
step, in the dtype of the parameters. The two-loop recursion turns them into a search direction,
starting from the caller's approximate inverse Hessian, so a fresh and exact one makes the step
Newton's. An L1 penalty is handled orthant-wise (OWL-QN): a step moves only the parameters that
are non-zero or pushed off zero, and stops each at zero instead of crossing it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from classwise.runtime.jit import kernel
from classwise.runtime.stopping import checkpoint

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
# Maps vectors, one a row, and the mask of movable parameters to inverse Hessian products.
Preconditioner = Callable[[np.ndarray, np.ndarray | None], np.ndarray]

_HISTORY_BYTES = 64 << 20
_SUFFICIENT_DECREASE = 1e-4
_STILL_STEEP = 0.9
_MAX_TRIALS = 30
_PATIENCE = 5


@dataclass(frozen=True)
class Solution:
    """Where a minimisation ended; `converged` is false if it ran out of iterations."""

    x: np.ndarray
    value: float
    n_iter: int
    converged: bool


def minimize(objective: Objective, x0: np.ndarray, *, max_iter: int, tol: float) -> Solution:
    """Minimise `objective`, which gives a value and a new gradient array, from the flat `x0`.

    It ends when no entry of the gradient exceeds `tol`, or rounding prevents further progress.

    >>> minimize(lambda x: ((x - 3) @ (x - 3), 2 * (x - 3)), np.zeros(2), max_iter=9, tol=1e-9).x
    array([3., 3.])
    """
    search = Descent(objective, x0)
    while search.n_iter < max_iter and np.abs(search.slope).max() > tol:
        if not search.advance(search.direction()):
            break
    converged = search.n_iter < max_iter or bool(np.abs(search.slope).max() <= tol)
    return Solution(search.x, search.value, search.n_iter, converged)


class Descent:
    """A minimisation in progress, for callers with their own stopping rule or preconditioner.

    `value` includes the L1 penalty `l1 @ abs(x)`, and `slope` is the smallest subgradient.
    """

    def __init__(self, objective: Objective, x: np.ndarray, l1: np.ndarray | None = None) -> None:
        self._objective, self._l1 = objective, l1
        memory = min(max(_HISTORY_BYTES // (2 * x.nbytes), 3), 10)
        self._steps = np.empty((memory, x.size), x.dtype)
        self._changes = np.empty_like(self._steps)
        self._curvatures = np.empty(memory)
        self._n_pairs = self.n_iter = self._idle = 0
        self._rounding = 4 * float(np.finfo(x.dtype).eps)
        self._move(x, *self._evaluate(x))

    def forget(self) -> None:
        """Drop the history, because the preconditioner now knows the curvature better."""
        self._n_pairs = 0

    def direction(self, precondition: Preconditioner | None = None) -> np.ndarray:
        """Return the quasi-Newton step from the current point."""
        free = None if self._l1 is None else (self.x != 0) | (self.slope != 0) | (self._l1 == 0)
        step = -self.slope
        if self._n_pairs:
            self._recur(step, precondition, free)
        elif precondition is not None:
            step = precondition(step[None], free)[0]
        else:
            step /= max(float(np.linalg.norm(step)), 1.0)
        if free is not None:
            step *= free & ((self.x != 0) | (self._l1 == 0) | (step * self.slope < 0))
        return step

    def advance(self, step: np.ndarray) -> bool:
        """Search along `step` and move; return false once rounding prevents progress."""
        checkpoint()
        self.n_iter += 1
        found = self._search(step)
        if found is None:
            had_history = self._n_pairs > 0
            self.forget()
            return had_history
        x, value, gradient = found
        self._idle = 0 if value < self.value else self._idle + 1
        self._remember(x, gradient)
        self._move(x, value, gradient)
        return self._idle < _PATIENCE

    def _evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._objective(x)
        if self._l1 is not None:
            value += float(np.sum(self._l1 * np.abs(x), dtype=np.float64))
        return value, gradient

    def _move(self, x: np.ndarray, value: float, gradient: np.ndarray) -> None:
        self.x, self.value, self._gradient, self.slope = x, value, gradient, gradient
        if self._l1 is not None:
            pull = np.where(x == 0, np.clip(-gradient, -self._l1, self._l1), self._l1 * np.sign(x))
            self.slope = gradient + pull

    def _remember(self, x: np.ndarray, gradient: np.ndarray) -> None:
        slot = self._n_pairs % len(self._steps)
        step = np.subtract(x, self.x, out=self._steps[slot])
        change = np.subtract(gradient, self._gradient, out=self._changes[slot])
        self._curvatures[slot] = step @ change
        # A pair without positive curvature would point uphill, and it has overwritten the oldest.
        self._n_pairs = self._n_pairs + 1 if self._curvatures[slot] > 0 else 0

    def _recur(
        self, step: np.ndarray, precondition: Preconditioner | None, free: np.ndarray | None
    ) -> None:
        """Multiply `step` in place by the inverse Hessian that the history implies."""
        memory = len(self._steps)
        order = np.arange(max(self._n_pairs - memory, 0), self._n_pairs) % memory
        shares = np.zeros(memory)
        _sweep(step, self._steps, self._changes, self._curvatures, shares, order[::-1].copy())
        change = self._changes[order[-1]]
        solved, unit = step, change
        if precondition is not None:
            solved, unit = precondition(np.stack((step, change)), free)
        size = float(change @ unit)
        np.multiply(solved, float(self._curvatures[order[-1]]) / size if size > 0 else 1, out=step)
        _sweep(step, self._changes, self._steps, self._curvatures, shares, order)

    def _search(self, step: np.ndarray) -> tuple[np.ndarray, float, np.ndarray] | None:
        """Return a point along `step` that is lower and, if one is near, flatter (weak Wolfe)."""
        rate = float(self.slope @ step)
        length, found, shrunk = 1.0, None, False
        for _ in range(_MAX_TRIALS if rate < 0 else 0):
            x = self.x + (step if length == 1 else length * step)
            if self._l1 is not None:
                x *= (x * self.x >= 0) | (self._l1 == 0)
            value, gradient = self._evaluate(x)
            rise = value - self.value
            if rise <= _SUFFICIENT_DECREASE * length * rate + self._rounding * abs(self.value):
                found = x, value, gradient
                if shrunk or self._l1 is not None or gradient @ step >= _STILL_STEEP * rate:
                    break
                length *= 4
            elif found is not None:
                break
            else:
                # The minimum of the parabola through what is known; NaN takes the largest cut.
                cut = -length * rate / (2 * (rise - length * rate))
                length, shrunk = length * (min(cut, 0.5) if cut > 0.1 else 0.1), True
            checkpoint()
        return found


@kernel
def _sweep(
    vector: np.ndarray,
    probes: np.ndarray,
    updates: np.ndarray,
    curvatures: np.ndarray,
    shares: np.ndarray,
    order: np.ndarray,
) -> None:
    """Run either loop of the two-loop recursion; the first leaves its `shares` for the second."""
    for slot in order:
        total = 0.0
        for j in range(vector.size):
            total += probes[slot, j] * vector[j]
        share = total / curvatures[slot]
        factor = vector.dtype.type(shares[slot] - share)
        shares[slot] = share
        for j in range(vector.size):
            vector[j] += factor * updates[slot, j]
