"""The solver for coefficients of given signs: L-BFGS-B (Byrd, Lu, Nocedal and Zhu, 1995).

Standardising a column keeps its coefficient's sign, so the bounds are the same in either form.
"""

import numpy as np
from scipy.optimize import Bounds, minimize

from classwise.classifiers.linear.newton import initial_point, to_predictor
from classwise.classifiers.linear.objective import SmoothObjective
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.classifiers.linear.scaling import compute_scaling
from classwise.runtime.pool import serial_blas
from classwise.runtime.stopping import checkpoint

_STEPS_PER_ITER = 20
_OUT_OF_STEPS = 1  # SciPy's status.


def solve_bounded(
    problem: LinearProblem,
    signs: np.ndarray,
    tol: float,
    max_iter: int,
    start: LinearPredictor | None,
) -> SolverResult:
    """Minimise a two-class problem with no L1 penalty, subject to `signs * coef >= 0`."""
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        columns = compute_scaling(problem.X, problem.free_intercept)
        objective, n_rows = SmoothObjective(problem, columns), len(problem.y)

        def mean_objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            checkpoint()
            value, gradient = objective(x.astype(columns.dtype))
            return value / n_rows, gradient.astype(np.float64) / n_rows

        signs = np.pad(signs, (0, objective.shape[0] - len(signs)))  # The intercept is free.
        found = minimize(
            mean_objective,
            initial_point(objective, start).ravel().astype(np.float64),
            method="L-BFGS-B",
            jac=True,
            bounds=Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)),
            options={"gtol": tol, "ftol": 0, "maxiter": _STEPS_PER_ITER * max_iter},
        )
        predictor = to_predictor(objective, found.x)
    n_iter = -(-found.nit // _STEPS_PER_ITER)
    return SolverResult(predictor, n_iter, found.status != _OUT_OF_STEPS)
