"""The choice of a solver, by the loss, the penalty and the shape of the data.

The first line that fits decides.

    Problem                              Solver     Why
    L1 SVM, weak, small and dense        interior   Nearly a linear programme
    L1, no softmax, few rows a column    lasso      Reads only the columns in play
    Hinge                                dual       The loss has no curvature
    Squared hinge, wide                  dual       Reads only the rows in play
    Two-class log loss on text, small C  dual       Needs only a few passes
    Two-class log loss on other text     conjugate  The dual's passes grow with C
    Anything else                        newton     Its Hessian makes it blind to scale
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.conjugate import solve_conjugate
from classwise.classifiers.linear.dual import solve_dual
from classwise.classifiers.linear.interior import solve_interior
from classwise.classifiers.linear.lasso import solve_lasso
from classwise.classifiers.linear.newton import solve_smooth
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import HINGE, LOG, SQUARED_HINGE
from classwise.classifiers.rows import squared_norms

Solver = Callable[[Problem, float, int, LinearPredictor | None], Fit]

_MANY_COLUMNS = 500
_HARDEST = 50  # C times a row's weight and squared length, with which the dual's passes grow.
_MOST_LOGISTIC_ROUNDS, _FEWEST_SVM_ROUNDS = 10, 300
_SAMPLE, _FEW_CELLS = 1 << 13, 1 << 16
_INTERIOR_CELLS, _INTERIOR_ROWS_A_COLUMN, _INTERIOR_STEPS = 1 << 20, 20, 60
_WEAK = 50  # C times the length of a typical column, from which L1 counts as weak.


def solve(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None = None, seed: int = 0
) -> Fit:
    """Minimise `problem`. The solvers of the hinges take the `seed` and no `start`."""
    (n, d), is_sparse = problem.X.shape, not isinstance(problem.X, np.ndarray)
    # The Hessian of such data costs far more than many passes over it.
    wide = d > _MANY_COLUMNS and (d > n or is_sparse)
    if problem.l1 and not problem.softmax:
        return _solve_l1(problem, wide, tol, max_iter, start)
    if problem.loss == HINGE:
        return solve_dual(problem, squared_norms(problem.X), tol, max_iter, seed)
    if wide and problem.loss == SQUARED_HINGE:
        rounds = min(max_iter, max(max_iter * 3 // 4, _FEWEST_SVM_ROUNDS))
        # The last digit is cheap under the squared hinge, and costs most of the time otherwise.
        first = solve_dual(problem, squared_norms(problem.X), tol / 10, rounds, seed)
        return _finish(first, solve_smooth, problem, tol, max_iter)
    like_text = wide and is_sparse and 4 * d > n
    if like_text and problem.n_classes == 2 and problem.l2:
        return _solve_sparse_logistic(problem, tol, max_iter, start)
    return solve_smooth(problem, tol, max_iter, start)


def _finish(first: Fit, solver: Solver, problem: Problem, tol: float, max_iter: int) -> Fit:
    """Go on with another solver, and in float64, where the first has found the problem hard."""
    if first.converged or first.n_iter == max_iter:
        return first
    precise = replace(problem, X=problem.X.astype(np.float64, copy=False))
    rest = solver(precise, tol, max_iter - first.n_iter, first.predictor)
    return replace(rest, n_iter=first.n_iter + rest.n_iter)


def _solve_l1(
    problem: Problem, wide: bool, tol: float, max_iter: int, start: LinearPredictor | None
) -> Fit:
    if _is_nearly_linear(problem):
        fit = solve_interior(problem, tol, min(max_iter, _INTERIOR_STEPS))
        # Otherwise columns that differ by many powers of ten have spoiled it, even as a start.
        if fit.converged or fit.n_iter == max_iter:
            return fit
    # With few rows a column the Hessian is near singular, and proximal steps on all of it crawl.
    n, d = problem.X.shape
    few_rows = n < (6 if n * d <= _FEW_CELLS and problem.loss == LOG else 2) * d
    return (solve_lasso if wide or few_rows else solve_smooth)(problem, tol, max_iter, start)


def _is_nearly_linear(problem: Problem) -> bool:
    """Return whether this is a small, dense SVM under a weak L1 penalty."""
    X, weight = problem.X, 1.0 if problem.weights is None else problem.weights.mean()
    if problem.loss != SQUARED_HINGE or not isinstance(X, np.ndarray):
        return False
    small = X.size <= _INTERIOR_CELLS and len(X) <= _INTERIOR_ROWS_A_COLUMN * X.shape[1]
    return small and weight * np.median(np.einsum("ij,ij->j", X, X)) ** 0.5 > _WEAK * problem.l1


def _solve_sparse_logistic(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None
) -> Fit:
    """Use the dual where it is quick, as on text under a fair penalty, and else Newton's method."""
    lengths = squared_norms(problem.X)
    class_weights = np.bincount(problem.y, problem.weights, 2)
    hardest = (lengths if problem.weights is None else problem.weights * lengths).max() / problem.l2
    suited = start is None and 0 < hardest <= _HARDEST and class_weights.all()
    if not (suited and max_iter) or _has_dominant_column(problem.X):
        return solve_conjugate(problem, tol, max_iter, start)
    rounds = min(-(-max_iter // 2), _MOST_LOGISTIC_ROUNDS)
    gap = tol * min(max(hardest / 10, 0.1), 1)  # What a gradient within `tol` leaves grows with C.
    first = solve_dual(problem, lengths, gap, rounds, seed=0)
    return _finish(first, solve_conjugate, problem, tol, max_iter)


def _has_dominant_column(X: Matrix) -> bool:
    """Return whether one column holds much of the first rows' length, which makes them alike."""
    squares = np.bincount(X.indices[:_SAMPLE], np.square(X.data[:_SAMPLE], dtype=np.float64))
    return bool(squares.max() > squares.sum() / 3)
