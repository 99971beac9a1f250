"""The choice of a solver, by the loss, the penalty and the shape of the data."""

import numpy as np

from classwise.classifiers.linear.dual import solve_dual
from classwise.classifiers.linear.lasso import solve_lasso
from classwise.classifiers.linear.newton import solve_smooth
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import HINGE, SQUARED_HINGE

_MANY_COLUMNS = 500


def solve(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None = None, seed: int = 0
) -> Fit:
    """Minimise `problem`. The dual solver, for the hinges, takes the `seed` and no `start`."""
    n, d = problem.X.shape
    # The Hessian of such data costs far more than many passes over it.
    wide = d > _MANY_COLUMNS and (d > n or not isinstance(problem.X, np.ndarray))
    if wide and problem.l1 and not problem.softmax:
        return solve_lasso(problem, tol, max_iter, start)
    if problem.loss == HINGE or (wide and problem.loss == SQUARED_HINGE):
        return solve_dual(problem, tol, max_iter, seed)
    return solve_smooth(problem, tol, max_iter, start)
