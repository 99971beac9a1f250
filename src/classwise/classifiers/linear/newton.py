"""The solver for smooth losses: Newton steps while they pay, and quasi-Newton steps in between.

Every step is one of L-BFGS, preconditioned by an approximate Hessian. That is measured again once
the objective has moved and the steps since the last measurement have cost as much as a new one.
So narrow data gets Newton's method, and wide data mostly L-BFGS.
"""

import numpy as np

from classwise.classifiers.lbfgs import Descent
from classwise.classifiers.linear.columns import Columns, measure_columns
from classwise.classifiers.linear.hessian import Hessian
from classwise.classifiers.linear.objective import SmoothObjective
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import LOG
from classwise.runtime.pool import serial_blas

_MOVED = 0.98
_STALE = 10


def solve_smooth(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None = None
) -> Fit:
    """Minimise until the mean gradient is within `tol`, and so is the gain that is left."""
    # A trial step may overflow; the line search then shortens it.
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        columns = measure_columns(problem.X, problem.free_intercept)
        objective = SmoothObjective(problem, columns.X)
        l1 = np.repeat(objective.l1, problem.n_scores) if problem.l1 else None
        search = Descent(objective, _first_guess(objective, columns, start), l1)
        converged = _descend(search, objective, columns, tol, max_iter)
        params = search.x.reshape(objective.shape).astype(np.float64)
        coef, intercepts = params[: objective.n_features], params[objective.n_features :]
        intercept = intercepts.sum(axis=0) - columns.offset @ coef
    if problem.softmax:
        intercept -= intercept.mean()
    return Fit(LinearPredictor(coef, intercept), search.n_iter, converged)


def _first_guess(
    objective: SmoothObjective, columns: Columns, start: LinearPredictor | None
) -> np.ndarray:
    problem, d = objective.problem, objective.n_features
    params = np.zeros(objective.shape, columns.X.dtype)
    if start is not None:
        # The steps keep the classes' mean coefficient, whose best value under L2 is zero.
        level = start.coef.mean(axis=1, keepdims=True) if problem.softmax and not problem.l1 else 0
        params[:d] = start.coef - level
        params[d:] = start.intercept + columns.offset @ params[:d].astype(np.float64)
    elif problem.loss == LOG and problem.free_intercept:
        logs = np.log(np.bincount(problem.y, problem.weights, problem.n_classes) + 1e-9)
        params[d] = logs - logs.mean() if problem.softmax else logs[1] - logs[0]
    return params.ravel()


def _descend(
    search: Descent, objective: SmoothObjective, columns: Columns, tol: float, max_iter: int
) -> bool:
    n = len(objective.weights)
    hessian = Hessian(objective, columns)
    # A column of large values cannot have a small gradient, so its limit grows with it.
    limits = np.full((objective.shape[0], 1), tol * n)
    limits[: objective.n_features, 0] *= np.maximum(columns.scale, 1)
    noise = float(np.finfo(search.x.dtype).eps) ** 1.5
    measured_at, measured_value = -np.inf, np.inf
    while True:
        age, moved = search.n_iter - measured_at, search.value < _MOVED * measured_value
        if age >= hessian.cost * 0.5 and (moved or age >= _STALE * max(hessian.cost, 1)):
            hessian.refresh(search.x, 1e-6 * min(search.value, n * 1e-3) + 1e-30)
            measured_at, measured_value = search.n_iter, search.value
            if moved:
                search.forget()
        step = search.direction(hessian.solve)
        gain = -float(search.slope @ step) / max(search.value, tol * n, 1e-30)
        if 0 <= gain <= noise or (
            gain <= tol / 100 and (np.abs(search.slope.reshape(objective.shape)) <= limits).all()
        ):
            return True
        if search.n_iter >= max_iter:
            return False
        if not search.advance(step):
            return True
