"""The choice of a solver, by the loss, the penalty and the shape of the data."""

from dataclasses import replace

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.dual import solve_dual
from classwise.classifiers.linear.lasso import solve_lasso
from classwise.classifiers.linear.newton import solve_smooth
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import HINGE, SQUARED_HINGE
from classwise.classifiers.rows import squared_lengths

_MANY_COLUMNS = 500
_HARDEST = 3000  # C times a row's squared length, with which the dual's passes grow.
_MOST_ROUNDS = 100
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
    if problem.loss == HINGE or (wide and problem.loss == SQUARED_HINGE):
        # The last digit is cheap under the squared hinge, and costs most of the time otherwise.
        gap = tol / 10 if problem.loss == SQUARED_HINGE else tol
        return solve_dual(problem, squared_lengths(problem.X), gap, max_iter, seed)
    like_text = wide and is_sparse and 4 * d > n
    if like_text and problem.n_classes == 2 and problem.l2 and start is None:
        return _solve_sparse_logistic(problem, tol, max_iter)
    return solve_smooth(problem, tol, max_iter, start)


def _solve_sparse_logistic(problem: Problem, tol: float, max_iter: int) -> Fit:
    """Use the dual where it is quick, as on text, and finish its work where it proves slow."""
    lengths = squared_lengths(problem.X)
    class_weights = np.bincount(problem.y, problem.weights, 2)
    C = class_weights.sum() / len(lengths) / problem.l2
    suited = 0 < C * float(lengths.mean()) <= _HARDEST and not _has_dominant_column(problem.X)
    if not (suited and max_iter and class_weights.all()):
        return solve_smooth(problem, tol, max_iter)
    gap = tol * min(max(C / 10, 0.1), 1)  # What a gradient within `tol` leaves grows with C.
    first = solve_dual(problem, lengths, gap, min(-(-max_iter * 3 // 4), _MOST_ROUNDS), seed=0)
    if first.converged:
        return first
    rest = solve_smooth(problem, tol, max_iter - first.n_iter, first.predictor)
    return replace(rest, n_iter=first.n_iter + rest.n_iter)


def _has_dominant_column(X: Matrix) -> bool:
    """Return whether one column holds much of the first rows' length, which makes them alike."""
    squares = np.bincount(X.indices[:_SAMPLE], np.square(X.data[:_SAMPLE], dtype=np.float64))
    return bool(squares.max() > squares.sum() / 3)
