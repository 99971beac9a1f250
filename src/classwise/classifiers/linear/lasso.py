"""Proximal Newton with a working set (newGLMNET: Yuan, Ho and Lin, 2012), for L1 on wide data.

For each one-vs-rest problem it minimises sum(weights * loss) + l2 / 2 * |w|^2 + l1 * |w|_1. A step
minimises the exact quadratic model of the loss, and is followed by a backtracking line search. That
needs only the rows that have curvature, and the columns whose coefficients are or may become
non-zero, which is a small part of X. The parameters are the coefficients, then the intercept.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.linear.lasso_kernels import QuadraticModel, minimise, weighted_columns
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.classifiers.linear.scaling import compute_scaling
from classwise.classifiers.losses import margin_losses
from classwise.classifiers.products import multiply
from classwise.classifiers.rows import as_rows
from classwise.runtime.pool import parallel_map, serial_blas
from classwise.runtime.stopping import checkpoint

_MIN_NEW_COLUMNS = 300
_ARMIJO = 0.01
_MAX_TRIALS = 40
_SEPARATING = 0.8  # A step that lowers the objective to this fraction suggests separable classes.
_GROWTH = 1.25  # Then the parameters are scaled up by this factor while that helps.
_MIN_CURVATURE = 1e-4  # Times the slope.


def solve_lasso(
    problem: LinearProblem, tol: float, max_iter: int, start: LinearPredictor | None = None
) -> SolverResult:
    """Minimise until a step's decrease is under a hundredth of `tol`, relative to the objective."""
    columns = compute_scaling(problem.X, problem.free_intercept)
    X = as_matrix(columns.X.astype(columns.dtype, copy=False))
    XT = as_matrix(X.T)
    x = np.zeros((problem.n_scores, problem.X.shape[1] + 1))

    def solve(score: int) -> tuple[int, bool]:
        lasso = _BinaryLasso(problem, X, XT, score, x[score])
        for n_iter in range(1, max_iter + 1):
            checkpoint()
            if not lasso.advance(tol / 100):
                return n_iter, True
        return max_iter, False

    with serial_blas():
        if start is not None:
            x[:, :-1] = start.coef.T
            if problem.intercept_scaling:
                x[:, -1] = start.intercept + columns.offset @ start.coef
        n_iters, converged = zip(*parallel_map(solve, range(problem.n_scores)), strict=True)
        coef = np.ascontiguousarray(x[:, :-1].T)
        predictor = LinearPredictor(coef, x[:, -1] - columns.offset @ coef)
    return SolverResult(predictor, max(n_iters), all(converged))


class _BinaryLasso:
    """One one-vs-rest problem. It updates the parameters `x` in place."""

    def __init__(
        self, problem: LinearProblem, X: Matrix, XT: Matrix, score: int, x: np.ndarray
    ) -> None:
        self._problem, self._X, self._XT, self._x = problem, X, XT, x
        positive, self._weights = problem.binary_subproblem(score)
        self._y = positive.astype(np.int32)
        self._l1, self._l2 = np.full(len(x), problem.l1), np.full(len(x), problem.l2)
        self._l1[-1] /= problem.intercept_scaling or 1
        self._l2[-1] /= (problem.intercept_scaling or 1) ** 2
        self._value = np.inf
        self._scores = self._slopes = np.zeros((len(positive), 1))
        self._move_if_below(x, _product(X, x[:-1], x[-1]) if x.any() else self._scores, np.inf)

    def advance(self, tol: float) -> bool:
        """Take a step, and return whether the objective may still fall by more than `tol`."""
        x, value, slopes, dtype = self._x, self._value, self._slopes, self._X.dtype
        gradient = self._l2 * x
        gradient[:-1] += _product(self._XT, slopes[:, 0], 0.0)[:, 0]
        gradient[-1] += slopes.sum()
        working, complete = self._working_set(gradient)
        roots = np.sqrt(self._curvatures(slopes)[:, 0]).astype(dtype)
        A, roots = weighted_columns(self._XT, working[:-1], roots)
        l1, l2 = self._l1[working], self._l2[working]
        scaling = float(self._problem.intercept_scaling)
        model = QuadraticModel(A, x[working], gradient[working], l1, l2, scaling)
        step = np.zeros_like(x)
        step[working] = minimise(model, roots, tol * value / 20) - model.x
        derivative = gradient @ step + self._l1 @ (np.abs(x + step) - np.abs(x))
        return self._line_search(step, derivative) and not (complete and -derivative <= tol * value)

    def _curvatures(self, slopes: np.ndarray) -> np.ndarray:
        curvatures = self._scores.copy()
        self._losses(curvatures, hessian=True)
        # The log loss of a row that is far wrong is linear, and would give an unbounded step.
        return np.maximum(curvatures, _MIN_CURVATURE * np.abs(slopes))

    def _working_set(self, gradient: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the parameters to update, and whether all that violate the KKT conditions are."""
        violation = np.where(self._x[:-1] == 0, np.abs(gradient[:-1]) - self._problem.l1, np.inf)
        working = np.flatnonzero(violation > 0)
        max_size = 2 * int(np.count_nonzero(self._x)) + _MIN_NEW_COLUMNS
        complete = len(working) <= max_size
        if not complete:
            working = np.sort(working[np.argpartition(-violation[working], max_size)[:max_size]])
        return np.append(working, len(violation)), complete

    def _line_search(self, step: np.ndarray, derivative: float) -> bool:
        """Move along `step`, given its directional `derivative`, if rounding allows."""
        change = _product(self._X, step[:-1], step[-1])
        step_size, value = 1.0, self._value
        for _ in range(_MAX_TRIALS if derivative < 0 else 0):
            bound = value + _ARMIJO * step_size * derivative
            if self._move_if_below(
                self._x + step_size * step, self._scores + step_size * change, bound
            ):
                # As classes separate, Newton's steps fall short. But in sparse data, scaling up
                # would put weight on rare columns that later steps must take off.
                scale_up = self._value < _SEPARATING * value and isinstance(self._X, np.ndarray)
                while scale_up:
                    scale_up = self._move_if_below(
                        _GROWTH * self._x, _GROWTH * self._scores, self._value
                    )
                return True
            step_size /= 2
        return False

    def _move_if_below(self, x: np.ndarray, scores: np.ndarray, bound: float) -> bool:
        """Move to `x`, which gives these `scores`, if the objective there is below `bound`."""
        slopes = scores.copy()
        value = self._losses(slopes) + float(self._l1 @ np.abs(x) + self._l2 @ x**2 / 2)
        if value < bound:
            self._x[:], self._scores, self._slopes, self._value = x, scores, slopes, value
        return value < bound

    def _losses(self, scores: np.ndarray, hessian: bool = False) -> float:
        return margin_losses(self._problem.loss, scores, self._y, self._weights, hessian)


def _product(A: Matrix, vector: np.ndarray, constant: float) -> np.ndarray:
    column = np.empty((A.shape[0], 1))
    multiply(as_rows(A), vector[:, None], np.array([constant]), column)
    return column
