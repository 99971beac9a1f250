"""Limited-memory BFGS, with an optional preconditioner.

The last few steps and the gradient changes that they caused lie in two ring buffers, a row a
step, in the dtype of the parameters. The two-loop recursion turns them into a search direction,
starting from the caller's approximate inverse Hessian, so a fresh and exact one makes the step
Newton's.
"""

from collections.abc import Callable

import numpy as np

from classwise.runtime.jit import kernel
from classwise.runtime.stopping import checkpoint

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
Preconditioner = Callable[[np.ndarray], np.ndarray]  # Gives a new array.

_HISTORY_BYTES = 32 << 20
_SUFFICIENT_DECREASE = 1e-4
_STILL_STEEP = 0.9
_MAX_TRIALS = 30
_PATIENCE = 5


class LBFGS:
    """A minimisation in progress, from the flat `x`; the caller decides when to stop.

    `objective` gives a value and a new gradient array.

    >>> search = LBFGS(lambda x: ((x - 3) @ (x - 3), 2 * (x - 3)), np.zeros(2))
    >>> while search.advance(search.direction()):
    ...     pass
    >>> search.x
    array([3., 3.])
    """

    def __init__(self, objective: Objective, x: np.ndarray) -> None:
        self._objective = objective
        memory = min(max(_HISTORY_BYTES // (2 * x.nbytes), 3), 10)
        self.steps = np.empty((memory, x.size), x.dtype)
        self.changes = np.empty_like(self.steps)
        self._curvatures = np.empty(memory)
        self._n_pairs = self.n_iter = self._idle = 0
        self.length = 1.0  # Of the last step, as a multiple of the one proposed.
        self._rounding = 4 * float(np.finfo(x.dtype).eps)
        self.x, (self.value, self.gradient) = x, objective(x)

    def history(self) -> np.ndarray:
        """Return the rows of `steps` and `changes` that are in use, oldest first."""
        return np.arange(max(self._n_pairs - len(self.steps), 0), self._n_pairs) % len(self.steps)

    def forget(self) -> None:
        """Drop the history, because the preconditioner now knows the curvature better."""
        self._n_pairs = 0

    def direction(self, precondition: Preconditioner | None = None) -> np.ndarray:
        """Return the quasi-Newton step from the current point."""
        step, order = -self.gradient, self.history()
        if not len(order):
            return precondition(step) if precondition else step / max(np.linalg.norm(step), 1)
        shares = np.zeros(len(self.steps))
        _sweep(step, self.steps, self.changes, self._curvatures, shares, order[::-1].copy())
        change = solved = self.changes[order[-1]]
        if precondition:
            step, solved = precondition(step), precondition(change)
        if (size := float(change @ solved)) > 0:
            step *= float(self._curvatures[order[-1]]) / size
        _sweep(step, self.changes, self.steps, self._curvatures, shares, order)
        return step

    def advance(self, step: np.ndarray, rate: float | None = None) -> bool:
        """Search along `step` and move; return false once rounding prevents progress.

        If the objective has a part that its gradient leaves out, give the `rate` at which it falls
        along the step. The step is then never lengthened.
        """
        self.n_iter += 1
        found = self._search(step, float(self.gradient @ step) if rate is None else rate, not rate)
        if found is None:
            had_history = self._n_pairs > 0
            self.forget()
            return had_history
        self._idle = 0 if found[1] < self.value else self._idle + 1
        self._remember(found[0], found[2])
        self.x, self.value, self.gradient = found
        return self._idle < _PATIENCE

    def _remember(self, x: np.ndarray, gradient: np.ndarray) -> None:
        slot = self._n_pairs % len(self.steps)
        step = np.subtract(x, self.x, out=self.steps[slot])
        change = np.subtract(gradient, self.gradient, out=self.changes[slot])
        self._curvatures[slot] = step @ change
        # A pair without positive curvature would point uphill, and it has overwritten the oldest.
        self._n_pairs = self._n_pairs + 1 if self._curvatures[slot] > 0 else 0

    def _search(
        self, step: np.ndarray, rate: float, lengthen: bool
    ) -> tuple[np.ndarray, float, np.ndarray] | None:
        """Return a point along `step` that is lower and, if one is near, flatter (weak Wolfe)."""
        length, found = 1.0, None
        for _ in range(_MAX_TRIALS if rate < 0 else 0):
            checkpoint()
            x = self.x + (step if length == 1 else length * step)
            value, gradient = self._objective(x)
            rise = value - self.value
            if rise <= _SUFFICIENT_DECREASE * length * rate + self._rounding * abs(self.value):
                found, self.length = (x, value, gradient), length
                if not lengthen or gradient @ step >= _STILL_STEEP * rate:
                    break
                length *= 4
            elif found is not None:
                break
            else:
                # The minimum of the parabola through what is known; NaN takes the largest cut.
                cut = -length * rate / (2 * (rise - length * rate))
                length, lengthen = length * (min(cut, 0.5) if cut > 0.1 else 0.1), False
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
