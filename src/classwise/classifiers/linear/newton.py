"""The solver for smooth losses: L-BFGS, preconditioned by a subsampled Hessian.

It minimises `SmoothObjective`: the log loss or the squared hinge, plus an elastic-net penalty. The
Hessian is refreshed once the objective has fallen or a step has overshot, if the steps since the
last refresh have cost half as much as a new one. So narrow data gets Newton's method, and wide data
mostly L-BFGS. Under an L1 penalty, the same Hessian and history give a proximal quasi-Newton step
(Lee, Sun and Saunders, 2014).

An L2 penalty guarantees one finite optimum, however ill-conditioned the problem. There, each later
iteration counts many steps, as the outer iterations of a truncated Newton method do.
"""

import math

import numpy as np

from classwise.classifiers.lbfgs import LBFGS
from classwise.classifiers.linear.hessian import ApproximateHessian
from classwise.classifiers.linear.objective import SmoothObjective
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.classifiers.linear.proximal import proximal_step
from classwise.classifiers.linear.scaling import ColumnScaling, compute_scaling
from classwise.classifiers.losses import LOG
from classwise.runtime.pool import serial_blas

_OUTDATED_RATIO = 0.98  # The Hessian is outdated once the objective falls to this fraction.
_MAX_L2_FACTOR, _MIN_CURVATURE = 1e6, 1e-5
_SEPARATED = 0.1  # Below this fraction of the first objective, classes are nearly separable.
_STALE = 10  # The Hessian is refreshed at the latest after this many times its cost.
_SINGLE_STEPS = 60  # Under L2, each iteration after these takes `_STEPS_PER_ITER` steps.
_STEPS_PER_ITER = 50


def solve_newton(
    problem: LinearProblem,
    tol: float,
    max_iter: int,
    start: LinearPredictor | None = None,
    columns: ColumnScaling | None = None,
    n_done: int = 0,
) -> SolverResult:
    """Minimise until the mean gradient is within `tol`, and so is the predicted decrease.

    The count of iterations starts at `n_done`, which another solver took to reach `start`.
    """
    steps_per_iter = _STEPS_PER_ITER if problem.is_ridge else 1
    last_single = max(min(_SINGLE_STEPS, max_iter), n_done)
    max_steps = last_single - n_done + steps_per_iter * (max_iter - last_single)
    # A trial step may overflow; the line search then shortens it.
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        columns = columns or compute_scaling(problem.X, problem.free_intercept)
        objective = SmoothObjective(problem, columns)
        optimizer = LBFGS(objective, initial_point(objective, start).ravel())
        converged = _minimise(optimizer, objective, tol, max_steps)
        predictor = to_predictor(objective, optimizer.x)
    n_steps = n_done + optimizer.n_iter
    n_iter = min(n_steps, last_single + math.ceil((n_steps - last_single) / steps_per_iter))
    return SolverResult(predictor, n_iter, converged)


def to_predictor(objective: SmoothObjective, x: np.ndarray) -> LinearPredictor:
    """Return the objective's parameters as coefficients of the original columns."""
    params = objective.coefficients(x).astype(np.float64)
    coef, intercepts = params[: objective.n_features], params[objective.n_features :]
    intercept = intercepts.sum(axis=0) - objective.columns.offset @ coef
    if objective.problem.softmax:
        intercept -= intercept.mean()
    return LinearPredictor(coef, intercept)


def initial_point(objective: SmoothObjective, start: LinearPredictor | None) -> np.ndarray:
    """Return the parameters of a warm start, or else of the class shares."""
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


def _l2_inflation(decrease: float, penalty: float) -> float:
    """Return the factor for the Hessian's L2 term, where the penalty is small beside `decrease`.

    Where classes separate, a step would otherwise put weight on rare columns for next to nothing,
    which later steps take off only slowly.
    """
    return 1 + min(decrease / penalty, _MAX_L2_FACTOR) if penalty and decrease > 0 else 1.0


class _HessianSchedule:
    """Decides when the Hessian is refreshed, and with how many blocks."""

    def __init__(self, optimizer: LBFGS, objective: SmoothObjective) -> None:
        self._optimizer, self._objective = optimizer, objective
        self.hessian, self.l2_factor = ApproximateHessian(objective), 1.0
        self._refreshed_at, self._refreshed_value = -np.inf, np.inf
        self._separated = _SEPARATED * optimizer.value if objective.problem.softmax else 0

    def update(self) -> None:
        optimizer, hessian = self._optimizer, self.hessian
        n_blocks, cost = hessian.affordable(optimizer.n_iter)
        age = optimizer.n_iter - self._refreshed_at
        moved = (
            optimizer.value < _OUTDATED_RATIO * self._refreshed_value or optimizer.step_size < 0.5
        )
        outdated = moved or n_blocks > len(hessian.blocks)
        if age < cost / 2 or not (outdated or age >= _STALE * max(cost, 1)):
            return
        if n_blocks and optimizer.value < self._separated:
            decrease = self._refreshed_value - optimizer.value
            self.l2_factor = _l2_inflation(decrease, self._objective.l2_penalty(optimizer.x))
        # A little damping keeps a direction with no curvature and no penalty solvable.
        damping = 1e-6 * min(optimizer.value, len(self._objective.weights) * 1e-3) + 1e-30
        hessian.refresh(optimizer.x, n_blocks, damping, self.l2_factor)
        self._refreshed_at, self._refreshed_value = optimizer.n_iter, optimizer.value
        if outdated and n_blocks:
            optimizer.clear_history()


def _is_near_optimum(optimizer: LBFGS, objective: SmoothObjective, tol: float) -> bool:
    """Return whether the coefficients are within `sqrt(10 * tol)` of the optimum, in relative norm.

    By strong convexity their distance is at most |gradient| / l2, whatever the conditioning. A
    relative decrease of the objective would not do, as heavy or misclassified rows dominate it.
    """
    d, penalty = objective.n_features, objective.l2_penalty(optimizer.x)
    gradient = optimizer.gradient.reshape(objective.shape)[:d]
    # A column of huge values has next to no penalty, so the loss is assumed to add some curvature.
    l2 = objective.l2[:d, 0] + np.float64(_MIN_CURVATURE * penalty + 1e-300)
    # In the units in which the penalty is half the coefficients' squared norm.
    squared_distance = np.einsum("jk,jk->j", gradient, gradient, dtype=np.float64) @ (1 / l2)
    return bool(squared_distance <= 10 * tol * (2 * penalty))


def _minimise(optimizer: LBFGS, objective: SmoothObjective, tol: float, max_steps: int) -> bool:
    """Take steps until a stopping rule holds, and return whether the fit has converged."""
    n = len(objective.weights)
    schedule = _HessianSchedule(optimizer, objective)
    # The limit is for the unstandardised columns, unless large values make it unreachable.
    limits = tol * n * np.maximum(objective.inverse_scale, 1) + objective.l1
    rounding = float(np.finfo(optimizer.x.dtype).eps) ** 1.5
    tall = n > 4 * objective.n_features

    def gradient_is_small(distance_tol: float) -> bool:
        if not (np.abs(optimizer.gradient.reshape(objective.shape)) <= limits).all():
            return False
        # A diagonal or near-singular Hessian can predict far too small a decrease.
        reliable = len(schedule.hessian.blocks) and tall and optimizer.n_iter <= _SINGLE_STEPS
        if reliable or not objective.problem.is_ridge:
            return True
        return _is_near_optimum(optimizer, objective, distance_tol)

    while True:
        schedule.update()
        slope = None
        if objective.problem.l1:
            step, slope = proximal_step(optimizer, objective, schedule.hessian)
        else:
            step = optimizer.direction(schedule.hessian.solve)
        # The Newton decrement, relative to the objective.
        decrease = -(slope or float(optimizer.gradient @ step))
        decrease /= max(optimizer.value, tol * n, 1e-30)
        if 0 <= decrease <= rounding:
            return True
        if schedule.l2_factor * decrease <= tol / 100 and gradient_is_small(tol / 5):
            return True
        if optimizer.n_iter >= max_steps:  # The last digits are worth some steps, but no warning.
            return decrease <= tol**0.5 and gradient_is_small(10 * tol)
        if not optimizer.advance(step, slope):
            return True
