"""The choice of a solver, by the loss, the penalty and the shape of the data.

The first line that matches decides. scikit-learn's solvers are not used, for speed and because
these converge on unscaled columns.

    Problem                              Module          Why
    Weak L1 SVM, small and dense         interior_point  The others stop short of the optimum
    L1, no softmax, few rows a column    lasso           Reads only the working set's columns
    Hinge                                dual            The loss has no curvature
    Squared hinge, wide                  dual            Reads only the active rows
    Binary log loss on text              dual            Needs only a few passes
    Anything else                        newton          Invariant to the columns' scales
"""

from dataclasses import replace

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.dual import solve_dual
from classwise.classifiers.linear.interior_point import solve_interior_point
from classwise.classifiers.linear.lasso import solve_lasso
from classwise.classifiers.linear.newton import solve_newton
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.classifiers.linear.scaling import compute_scaling
from classwise.classifiers.losses import HINGE, LOG, SQUARED_HINGE
from classwise.classifiers.rows import squared_norms

_WIDE_FEATURES = 500
_SMALL_ELEMENTS = 1 << 16
_DUAL_MAX_LOGISTIC_ITER = 30
_DUAL_MIN_SVM_ITER = 300
_DOMINANCE_SAMPLE = 1 << 13
_INTERIOR_MAX_ELEMENTS = 1 << 20
_INTERIOR_MAX_ROWS_PER_FEATURE = 20
_INTERIOR_MAX_ITER = 60
_WEAK_L1 = 50  # C times the median column norm, from which an L1 penalty counts as weak.


def solve(
    problem: LinearProblem,
    tol: float,
    max_iter: int,
    start: LinearPredictor | None = None,
    seed: int = 0,
) -> SolverResult:
    """Minimise `problem`. `start` is a warm start, and `seed` orders the SVM's dual updates."""
    wide = _is_wide(problem.X)
    if problem.l1 and not problem.softmax:
        return _solve_l1(problem, wide, tol, max_iter, start)
    if problem.loss == HINGE:
        return solve_dual(problem, squared_norms(problem.X), tol, max_iter, seed)
    if wide and problem.loss == SQUARED_HINGE:
        dual_iter = min(max_iter, max(max_iter * 3 // 4, _DUAL_MIN_SVM_ITER))
        # The last digit is cheap under the squared hinge, and costs most of the time otherwise.
        dual = solve_dual(problem, squared_norms(problem.X), tol / 10, dual_iter, seed)
        return _finish_with_newton(dual, problem, tol, max_iter)
    if start is None and max_iter and _suits_logistic_dual(problem):
        return _solve_logistic_dual(problem, tol, max_iter)
    return solve_newton(problem, tol, max_iter, start)


def solve_path(
    problem: LinearProblem, penalties: list[tuple[float, float]], tol: float, max_iter: int
) -> list[SolverResult]:
    """Minimise the log loss for each pair of `l2` and `l1`, starting from the pair before."""
    fits: list[SolverResult] = []
    columns = compute_scaling(problem.X, problem.free_intercept)
    for l2, l1 in penalties:
        start = fits[-1].predictor if fits else None
        step = replace(problem, l2=l2, l1=l1)
        if l1:
            fits.append(solve(step, tol, max_iter, start))
        elif _suits_logistic_dual(step):  # From zero, it is faster than Newton's from the last fit.
            fits.append(solve(step, tol, max_iter))
        else:
            fits.append(solve_newton(step, tol, max_iter, start, columns))
    return fits


def _is_wide(X: Matrix) -> bool:
    """Return whether the Hessian would cost far more than many passes over the data."""
    n_samples, n_features = X.shape
    return n_features > _WIDE_FEATURES and (n_features > n_samples or not isinstance(X, np.ndarray))


def _finish_with_newton(
    first: SolverResult, problem: LinearProblem, tol: float, max_iter: int
) -> SolverResult:
    """Continue in float64 from a result that has not converged, if iterations are left."""
    if first.converged or first.n_iter == max_iter:
        return first
    precise = replace(problem, X=problem.X.astype(np.float64, copy=False))
    return solve_newton(precise, tol, max_iter, first.predictor, n_done=first.n_iter)


def _solve_l1(
    problem: LinearProblem, wide: bool, tol: float, max_iter: int, start: LinearPredictor | None
) -> SolverResult:
    if _is_nearly_linear_program(problem):
        result = solve_interior_point(problem, tol, min(max_iter, _INTERIOR_MAX_ITER))
        # Otherwise columns that differ by many powers of ten have spoiled it, even as a start.
        if result.converged or result.n_iter == max_iter:
            return result
    # With few rows per feature the Hessian is near singular, and full proximal steps are slow.
    n_samples, n_features = problem.X.shape
    small_logistic = problem.loss == LOG and n_samples * n_features <= _SMALL_ELEMENTS
    min_rows_per_feature = 6 if small_logistic else 2
    if wide or n_samples < min_rows_per_feature * n_features:
        return solve_lasso(problem, tol, max_iter, start)
    return solve_newton(problem, tol, max_iter, start)


def _is_nearly_linear_program(problem: LinearProblem) -> bool:
    """Return whether this is a small, dense SVM under a weak L1 penalty."""
    X = problem.X
    if problem.loss != SQUARED_HINGE or not isinstance(X, np.ndarray):
        return False
    if X.size > _INTERIOR_MAX_ELEMENTS or len(X) > _INTERIOR_MAX_ROWS_PER_FEATURE * X.shape[1]:
        return False
    mean_weight = 1.0 if problem.weights is None else problem.weights.mean()
    column_norm = np.median(np.einsum("ij,ij->j", X, X)) ** 0.5
    return bool(mean_weight * column_norm > _WEAK_L1 * problem.l1)


def _suits_logistic_dual(problem: LinearProblem) -> bool:
    """Return whether this is a two-class problem under L2, on data that is like text."""
    X = problem.X
    like_text = _is_wide(X) and not isinstance(X, np.ndarray) and 4 * X.shape[1] > X.shape[0]
    if not (like_text and problem.n_classes == 2 and problem.is_ridge and X.nnz):
        return False
    return bool(np.bincount(problem.y, problem.weights, 2).all()) and not _has_dominant_column(X)


def _solve_logistic_dual(problem: LinearProblem, tol: float, max_iter: int) -> SolverResult:
    """Use the dual. Where it is slow, as with conflicting labels at a high C, Newton's finishes."""
    norms = squared_norms(problem.X)
    weighted_norms = norms if problem.weights is None else problem.weights * norms
    # The gap that a gradient within `tol` leaves grows with C.
    gap = tol * min(max(weighted_norms.max() / problem.l2 / 10, 0.1), 1)
    dual_iter = min((max_iter + 1) // 2, _DUAL_MAX_LOGISTIC_ITER)
    dual = solve_dual(problem, norms, gap, dual_iter, seed=0)
    return _finish_with_newton(dual, problem, tol, max_iter)


def _has_dominant_column(X: Matrix) -> bool:
    """Return whether one column holds much of the first rows' norm, which makes them collinear."""
    sample = slice(_DOMINANCE_SAMPLE)
    squares = np.bincount(X.indices[sample], np.square(X.data[sample], dtype=np.float64))
    return bool(squares.max() > squares.sum() / 3)
