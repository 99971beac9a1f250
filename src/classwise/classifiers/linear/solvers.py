"""The choice of a solver, by the loss, the penalty and the shape of the data."""

from dataclasses import replace

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.conjugate import solve_conjugate
from classwise.classifiers.linear.dual import solve_dual
from classwise.classifiers.linear.lasso import solve_lasso
from classwise.classifiers.linear.newton import solve_smooth
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import HINGE, SQUARED_HINGE
from classwise.classifiers.rows import squared_lengths

_MANY_COLUMNS = 500
_HARDEST = 50  # C times a row's weight and squared length, with which the dual's passes grow.
_MOST_LOGISTIC_ROUNDS, _FEWEST_SVM_ROUNDS = 10, 300
_SAMPLE = 1 << 13


def solve(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None = None, seed: int = 0
) -> Fit:
    """Minimise `problem`. The dual solver of the hinges takes the `seed` and no `start`."""
    (n, d), is_sparse = problem.X.shape, not isinstance(problem.X, np.ndarray)
    # The Hessian of such data costs far more than many passes over it.
    wide = d > _MANY_COLUMNS and (d > n or is_sparse)
    # With few rows a column the Hessian is near singular, and proximal steps on all of it crawl.
    if (wide or 2 * d > n) and problem.l1 and not problem.softmax:
        return solve_lasso(problem, tol, max_iter, start)
    if problem.loss == HINGE:
        return solve_dual(problem, squared_lengths(problem.X), tol, max_iter, seed)
    if wide and problem.loss == SQUARED_HINGE:
        return _solve_wide_svm(problem, tol, max_iter, seed)
    if wide and is_sparse and problem.n_classes == 2 and problem.l2:
        return _solve_sparse_logistic(problem, tol, max_iter, start)
    return solve_smooth(problem, tol, max_iter, start)


def _solve_wide_svm(problem: Problem, tol: float, max_iter: int, seed: int) -> Fit:
    """Use the dual, and finish its work where rows that are alike keep it from settling."""
    rounds = min(max_iter, max(max_iter // 2, _FEWEST_SVM_ROUNDS))
    # The last digit is cheap under the squared hinge, and costs most of the time otherwise.
    first = solve_dual(problem, squared_lengths(problem.X), tol / 10, rounds, seed)
    if first.converged or rounds == max_iter:
        return first
    precise = replace(problem, X=problem.X.astype(np.float64, copy=False))
    rest = solve_smooth(precise, tol, max_iter - rounds, first.predictor)
    return replace(rest, n_iter=rounds + rest.n_iter)


def _solve_sparse_logistic(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None
) -> Fit:
    """Use the dual where it is quick, as on text under a fair penalty, and else Newton's method."""
    (n, d), lengths = problem.X.shape, squared_lengths(problem.X)
    class_weights = np.bincount(problem.y, problem.weights, 2)
    hardest = (lengths if problem.weights is None else problem.weights * lengths).max() / problem.l2
    suited = start is None and 4 * d > n and 0 < hardest <= _HARDEST and class_weights.all()
    if not (suited and max_iter) or _has_dominant_column(problem.X):
        return solve_conjugate(problem, tol, max_iter, start)
    rounds = min(-(-max_iter // 2), _MOST_LOGISTIC_ROUNDS)
    gap = tol * min(max(hardest / 10, 0.1), 1)  # What a gradient within `tol` leaves grows with C.
    first = solve_dual(problem, lengths, gap, rounds, seed=0)
    if first.converged:
        return first
    rest = solve_conjugate(problem, tol, max_iter - first.n_iter, first.predictor)
    return replace(rest, n_iter=first.n_iter + rest.n_iter)


def _has_dominant_column(X: Matrix) -> bool:
    """Return whether one column holds much of the first rows' length, which makes them alike."""
    squares = np.bincount(X.indices[:_SAMPLE], np.square(X.data[:_SAMPLE], dtype=np.float64))
    return bool(squares.max() > squares.sum() / 3)
