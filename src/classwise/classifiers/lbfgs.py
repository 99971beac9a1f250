"""Limited-memory BFGS (Liu and Nocedal, 1989), with an optional preconditioner.

The direction is -H g, where H is the BFGS update of an initial inverse Hessian by the last few
pairs (s, y) of a step and the change in gradient that it caused. The two-loop recursion computes it
(Nocedal and Wright, 2006, algorithm 7.4). The preconditioner is the initial inverse Hessian, so an
exact one gives Newton's step. The line search satisfies the weak Wolfe conditions.

The pairs lie in two ring buffers, `steps` and `changes`, with a row for each, in the dtype of the
parameters. SciPy's L-BFGS-B is not used, as it has neither float32 nor a preconditioner.
"""

from collections.abc import Callable

import numpy as np

from classwise.runtime.jit import kernel
from classwise.runtime.stopping import checkpoint

ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]
Preconditioner = Callable[[np.ndarray], np.ndarray]  # Gives a new array.

_HISTORY_BYTES = 32 << 20
_ARMIJO = 1e-4
_WOLFE_CURVATURE = 0.9
_MAX_TRIALS = 30
_PATIENCE = 5


class LBFGS:
    """A minimisation in progress, from the flat `x`; the caller decides when to stop.

    `objective` gives a value and a new gradient array.

    >>> optimizer = LBFGS(lambda x: ((x - 3) @ (x - 3), 2 * (x - 3)), np.zeros(2))
    >>> while optimizer.advance(optimizer.direction()):
    ...     pass
    >>> optimizer.x
    array([3., 3.])
    """

    def __init__(self, objective: ValueAndGradient, x: np.ndarray) -> None:
        self._objective = objective
        memory = min(max(_HISTORY_BYTES // (2 * x.nbytes), 3), 10)
        self.steps = np.empty((memory, x.size), x.dtype)
        self.changes = np.empty_like(self.steps)
        self._curvatures = np.empty(memory)  # s . y of each pair.
        self._n_pairs = self.n_iter = self._n_stalled = 0
        self.step_size = 1.0  # The last step, as a multiple of the proposed direction.
        self._rounding = 4 * float(np.finfo(x.dtype).eps)
        self.x = x
        self.value, self.gradient = objective(x)

    def history(self) -> np.ndarray:
        """Return the rows of `steps` and `changes` that are in use, oldest first."""
        return np.arange(max(self._n_pairs - len(self.steps), 0), self._n_pairs) % len(self.steps)

    def clear_history(self) -> None:
        """Drop the history, because the preconditioner now knows the curvature better."""
        self._n_pairs = 0

    def direction(self, precondition: Preconditioner | None = None) -> np.ndarray:
        """Return the quasi-Newton step from the current point."""
        step, order = -self.gradient, self.history()
        if not len(order):
            return precondition(step) if precondition else step / max(np.linalg.norm(step), 1)
        alphas = np.zeros(len(self.steps))
        _two_loop_pass(step, self.steps, self.changes, self._curvatures, alphas, order[::-1].copy())
        change = solved = self.changes[order[-1]]
        if precondition:
            step, solved = precondition(step), precondition(change)
        if (size := float(change @ solved)) > 0:
            step *= float(self._curvatures[order[-1]]) / size
        _two_loop_pass(step, self.changes, self.steps, self._curvatures, alphas, order)
        return step

    def advance(self, step: np.ndarray, slope: float | None = None) -> bool:
        """Search along `step` and move; return false once rounding prevents progress.

        If the objective has a part that its gradient leaves out, such as an L1 penalty, give its
        directional derivative as `slope`. The step is then never extended.
        """
        self.n_iter += 1
        may_extend = not slope
        if slope is None:
            slope = float(self.gradient @ step)
        found = self._line_search(step, slope, may_extend) if slope < 0 else None
        if found is None:
            had_history = self._n_pairs > 0
            self.clear_history()
            return had_history
        x, value, gradient = found
        self._n_stalled = 0 if value < self.value else self._n_stalled + 1
        self._store_pair(x, gradient)
        self.x, self.value, self.gradient = found
        return self._n_stalled < _PATIENCE

    def _store_pair(self, x: np.ndarray, gradient: np.ndarray) -> None:
        slot = self._n_pairs % len(self.steps)
        step = np.subtract(x, self.x, out=self.steps[slot])
        change = np.subtract(gradient, self.gradient, out=self.changes[slot])
        self._curvatures[slot] = step @ change
        # A pair without positive curvature would point uphill, and it has overwritten the oldest.
        self._n_pairs = self._n_pairs + 1 if self._curvatures[slot] > 0 else 0

    def _line_search(
        self, step: np.ndarray, slope: float, may_extend: bool
    ) -> tuple[np.ndarray, float, np.ndarray] | None:
        """Return a point along `step` with sufficient decrease and, if near, a flatter slope."""
        step_size, found = 1.0, None
        for _ in range(_MAX_TRIALS):
            checkpoint()
            x = self.x + (step if step_size == 1 else step_size * step)
            value, gradient = self._objective(x)
            increase = value - self.value
            if increase <= _ARMIJO * step_size * slope + self._rounding * abs(self.value):
                found, self.step_size = (x, value, gradient), step_size
                if not may_extend or gradient @ step >= _WOLFE_CURVATURE * slope:
                    break
                step_size *= 4
            elif found is not None:
                break
            else:
                # Backtrack by quadratic interpolation; NaN gives the shortest step.
                ratio = -step_size * slope / (2 * (increase - step_size * slope))
                step_size *= min(ratio, 0.5) if ratio > 0.1 else 0.1
                may_extend = False
        return found


@kernel
def _two_loop_pass(
    vector: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    curvatures: np.ndarray,
    alphas: np.ndarray,
    order: np.ndarray,
) -> None:
    """Run either loop of the two-loop recursion; the first leaves its `alphas` for the second."""
    for slot in order:
        total = 0.0
        for j in range(vector.size):
            total += left[slot, j] * vector[j]
        alpha = total / curvatures[slot]
        factor = vector.dtype.type(alphas[slot] - alpha)
        alphas[slot] = alpha
        for j in range(vector.size):
            vector[j] += factor * right[slot, j]
