"""Proximal Newton steps for an L1 penalty on wide data, one class against the rest at a time.

A step minimises the exact quadratic model of the loss (Yuan and others, 2012). That needs only the
rows that have curvature, and the columns whose coefficients are or may become non-zero, which is a
small part of X. Parameters are the coefficients, then the intercept.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.linear.columns import measure_columns
from classwise.classifiers.linear.lasso_model import Model, minimise, scaled_part
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import margin_losses
from classwise.classifiers.products import multiply
from classwise.classifiers.rows import as_rows
from classwise.runtime.pool import parallel_map, serial_blas
from classwise.runtime.stopping import checkpoint

_FEWEST_NEW_COLUMNS = 300
_SUFFICIENT_DECREASE = 0.01
_MAX_TRIALS = 40
_PARTING, _GROWTH = 0.8, 1.25  # After a step that leaves this share, that factor is tried.
_LEAST_CURVATURE = 1e-4  # Times the slope.


def solve_lasso(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None = None
) -> Fit:
    """Minimise until a step gains less than a hundredth of `tol`, relative to the objective."""
    columns = measure_columns(problem.X, problem.free_intercept)
    X = as_matrix(columns.X.astype(columns.dtype, copy=False))
    XT = as_matrix(X.T)
    x = np.zeros((problem.n_scores, problem.X.shape[1] + 1))

    def solve(score: int) -> tuple[int, bool]:
        contest = _Contest(problem, X, XT, score, x[score])
        for n_iter in range(1, max_iter + 1):
            checkpoint()
            if not contest.advance(tol / 100):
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
    return Fit(predictor, max(n_iters), all(converged))


class _Contest:
    """One class against the rest. It moves the parameters `x` in place."""

    def __init__(self, problem: Problem, X: Matrix, XT: Matrix, score: int, x: np.ndarray) -> None:
        self._problem, self._X, self._XT, self._x = problem, X, XT, x
        own = problem.y == (1 if problem.n_scores == 1 else score)
        self._y, self._weights = own.astype(np.int32), np.where(own, problem.own_factors[score], 1)
        if problem.weights is not None:
            self._weights *= problem.weights
        self._l1, self._l2 = np.full(len(x), problem.l1), np.full(len(x), problem.l2)
        self._l1[-1] /= problem.intercept_scaling or 1
        self._l2[-1] /= (problem.intercept_scaling or 1) ** 2
        self._value = np.inf
        self._scores = self._slopes = np.zeros((len(own), 1))
        self._try(x, _product(X, x[:-1], x[-1]) if x.any() else self._scores, np.inf)

    def advance(self, tol: float) -> bool:
        """Take a step, and return whether more than `tol` may be left to gain."""
        x, value, slopes, dtype = self._x, self._value, self._slopes, self._X.dtype
        gradient = self._l2 * x
        gradient[:-1] += _product(self._XT, slopes[:, 0], 0.0)[:, 0]
        gradient[-1] += slopes.sum()
        at, complete = self._working_set(gradient)
        roots = np.sqrt(self._curvatures(slopes)[:, 0]).astype(dtype)
        A, roots = scaled_part(self._XT, at[:-1], roots)
        model, step = Model(A, gradient[at], self._l1[at], self._l2[at]), np.zeros_like(x)
        new = minimise(model, roots, self._problem.intercept_scaling, x[at], tol * value / 20)
        step[at] = new - x[at]
        rate = gradient @ step + self._l1 @ (np.abs(x + step) - np.abs(x))
        return self._search(step, rate) and not (complete and -rate <= tol * value)

    def _curvatures(self, slopes: np.ndarray) -> np.ndarray:
        curvatures = self._scores.copy()
        self._losses(curvatures, hessian=True)
        # The log loss of a row that is far wrong is straight, and would ask for an endless step.
        return np.maximum(curvatures, _LEAST_CURVATURE * np.abs(slopes))

    def _working_set(self, gradient: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the parameters to move, and whether they are all of those that would."""
        excess = np.where(self._x[:-1] == 0, np.abs(gradient[:-1]) - self._problem.l1, np.inf)
        at = np.flatnonzero(excess > 0)
        room = 2 * int(np.count_nonzero(self._x)) + _FEWEST_NEW_COLUMNS
        complete = len(at) <= room
        if not complete:
            at = np.sort(at[np.argpartition(-excess[at], room)[:room]])
        return np.append(at, len(excess)), complete

    def _search(self, step: np.ndarray, rate: float) -> bool:
        """Move along `step`, on which the objective has the slope `rate`, if rounding lets it."""
        change, length, value = _product(self._X, step[:-1], step[-1]), 1.0, self._value
        for _ in range(_MAX_TRIALS if rate < 0 else 0):
            most = value + _SUFFICIENT_DECREASE * length * rate
            if self._try(self._x + length * step, self._scores + length * change, most):
                # As classes part, Newton's steps fall short. But in sparse data, growth would put
                # weight on rare columns that later steps must take off.
                grows = self._value < _PARTING * value and isinstance(self._X, np.ndarray)
                while grows:
                    grows = self._try(_GROWTH * self._x, _GROWTH * self._scores, self._value)
                return True
            length /= 2
        return False

    def _try(self, x: np.ndarray, scores: np.ndarray, most: float) -> bool:
        """Move to `x`, which gives these `scores`, unless the objective there is `most` or more."""
        slopes = scores.copy()
        value = self._losses(slopes) + float(self._l1 @ np.abs(x) + self._l2 @ x**2 / 2)
        if value < most:
            self._x[:], self._scores, self._slopes, self._value = x, scores, slopes, value
        return value < most

    def _losses(self, scores: np.ndarray, hessian: bool = False) -> float:
        return margin_losses(self._problem.loss, scores, self._y, self._weights, hessian)


def _product(A: Matrix, vector: np.ndarray, constant: float) -> np.ndarray:
    column = np.empty((A.shape[0], 1))
    multiply(as_rows(A), vector[:, None], np.array([constant]), column)
    return column
