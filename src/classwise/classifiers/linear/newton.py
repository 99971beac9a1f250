"""The solver for smooth losses: Newton steps while they pay, and quasi-Newton steps in between.

Every step is one of L-BFGS, preconditioned by an approximate Hessian. That is measured again once
the objective has moved or a step has overshot, if the steps since the last measurement have cost
half as much as a new one. So narrow data gets Newton's method, and wide data mostly L-BFGS. An L1
penalty uses the same Hessian and history in a proximal step.

An L2 penalty promises one finite optimum, however badly conditioned the way to it. There the later
iterations are rounds of many steps, as those of a truncated Newton method are.
"""

import math

import numpy as np

from classwise.classifiers.lbfgs import LBFGS
from classwise.classifiers.linear.columns import measure_columns
from classwise.classifiers.linear.hessian import Hessian
from classwise.classifiers.linear.objective import Objective
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem, settled_gradient
from classwise.classifiers.linear.proximal import proximal_step
from classwise.classifiers.losses import LOG
from classwise.runtime.pool import serial_blas

_MOVED = 0.98  # The share of the objective that is left when the Hessian counts as outdated.
_STIFFEST, _TRACE = 1e6, 1e-5
_SEPARATED = 0.1  # The share of the first objective below which the classes are coming apart.
_STALE = 10  # Failing that, it is measured again after this many times its cost.
_SINGLE_STEPS, _ROUND = 60, 50  # After so many steps, an iteration is a round of so many.


def solve_smooth(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None = None
) -> Fit:
    """Minimise until the mean gradient is within `tol`, and so is the gain that is left."""
    size = _ROUND if problem.is_ridge else 1
    max_steps = max_iter + (size - 1) * max(max_iter - _SINGLE_STEPS, 0)
    # A trial step may overflow; the line search then shortens it.
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        columns = measure_columns(problem.X, problem.free_intercept)
        objective = Objective(problem, columns)
        search = LBFGS(objective, _first_guess(objective, start).ravel())
        converged = _descend(search, objective, tol, max_steps)
        params = objective.coefficients(search.x).astype(np.float64)
        coef, intercepts = params[: objective.n_features], params[objective.n_features :]
        intercept = intercepts.sum(axis=0) - columns.offset @ coef
    if problem.softmax:
        intercept -= intercept.mean()
    n_iter = min(search.n_iter, _SINGLE_STEPS + math.ceil((search.n_iter - _SINGLE_STEPS) / size))
    return Fit(LinearPredictor(coef, intercept), n_iter, converged)


def _first_guess(objective: Objective, start: LinearPredictor | None) -> np.ndarray:
    problem, columns, d = objective.problem, objective.columns, objective.n_features
    x = np.zeros(objective.shape, columns.dtype)
    if start is not None:
        np.multiply(start.coef, columns.scale[:, None], out=x[:d])
        x[d:] = start.intercept + (columns.offset + columns.mean) @ start.coef
        if problem.softmax and not problem.l1:
            # The steps keep the classes' mean coefficient, whose best value under L2 is zero.
            x -= x.mean(axis=1, keepdims=True)
    elif problem.loss == LOG and problem.free_intercept:
        logs = np.log(np.bincount(problem.y, problem.weights, problem.n_classes) + 1e-9)
        x[d] = logs - logs.mean() if problem.softmax else logs[1] - logs[0]
    return x


def _stiffness(gained: float, penalty: float) -> float:
    """Return the factor for a penalty that is small beside what the last steps gained.

    Where classes separate, a step would otherwise put weight on rare columns for next to nothing,
    which later steps take off only slowly.
    """
    return 1 + min(gained / penalty, _STIFFEST) if penalty and gained > 0 else 1.0


def _is_flat(search: LBFGS, limits: np.ndarray) -> bool:
    return bool((np.abs(search.gradient.reshape(len(limits), -1)) <= limits).all())


class _Refresher:
    """Decides when the Hessian is measured again, and how."""

    def __init__(self, search: LBFGS, objective: Objective) -> None:
        self._search, self._objective = search, objective
        self.hessian, self.stiffness = Hessian(objective), 1.0
        self._measured_at, self._measured_value = -np.inf, np.inf
        self._separated = _SEPARATED * search.value if objective.problem.softmax else 0

    def update(self) -> None:
        search, hessian = self._search, self.hessian
        n_blocks, cost = hessian.affordable(search.n_iter)
        age = search.n_iter - self._measured_at
        moved = search.value < _MOVED * self._measured_value or search.step_size < 0.5
        outdated = moved or n_blocks > len(hessian.blocks)
        if age < cost / 2 or not (outdated or age >= _STALE * max(cost, 1)):
            return
        if n_blocks and search.value < self._separated:
            gained = self._measured_value - search.value
            self.stiffness = _stiffness(gained, self._objective.ridge(search.x))
        # A trace of damping keeps a direction with no curvature and no penalty solvable.
        damping = 1e-6 * min(search.value, len(self._objective.weights) * 1e-3) + 1e-30
        hessian.refresh(search.x, n_blocks, damping, self.stiffness)
        self._measured_at, self._measured_value = search.n_iter, search.value
        if outdated and n_blocks:
            search.clear_history()


def _is_settled(search: LBFGS, objective: Objective, tol: float) -> bool:
    """Return whether the gradient proves the coefficients near their best, under an L2 penalty."""
    d, penalty = objective.n_features, objective.ridge(search.x)
    gradient, l2 = search.gradient.reshape(objective.shape)[:d], objective.l2[:d, 0]
    # A huge column has next to no penalty, so there the rows are trusted for a trace of curvature.
    l2 = l2 + np.float64(_TRACE * penalty + 1e-300)
    # In the units in which the penalty is half the coefficients' squared length.
    squares = np.einsum("jk,jk->j", gradient, gradient, dtype=np.float64) @ (1 / l2)
    return bool(squares <= settled_gradient(1.0, 2 * penalty, tol))


def _descend(search: LBFGS, objective: Objective, tol: float, max_steps: int) -> bool:
    n, refresher = len(objective.weights), _Refresher(search, objective)
    # The limit is for the columns as they are, unless large values make it unreachable.
    limits = tol * n * np.maximum(objective.factor, 1) + objective.l1
    noise = float(np.finfo(search.x.dtype).eps) ** 1.5
    tall = n > 4 * objective.n_features

    def is_near(share: float) -> bool:
        # The gain can be far too low where the Hessian is a diagonal, near singular, or slow.
        trusted = len(refresher.hessian.blocks) and tall and search.n_iter <= _SINGLE_STEPS
        return _is_flat(search, limits) and bool(
            trusted or not objective.problem.is_ridge or _is_settled(search, objective, share)
        )

    while True:
        refresher.update()
        rate = None
        if objective.problem.l1:
            step, rate = proximal_step(search, objective, refresher.hessian)
        else:
            step = search.direction(refresher.hessian.solve)
        gain = -(rate or float(search.gradient @ step)) / max(search.value, tol * n, 1e-30)
        if 0 <= gain <= noise or (refresher.stiffness * gain <= tol / 100 and is_near(tol / 5)):
            return True
        if search.n_iter >= max_steps:  # The last digits are worth some steps, but not a warning.
            return gain <= tol**0.5 and is_near(10 * tol)
        if not search.advance(step, rate):
            return True
