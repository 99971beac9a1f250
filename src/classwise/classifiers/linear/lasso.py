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
_SEPARATING, _GROWTH = 0.2, 1.25  # After a step that gains this share, that factor is tried.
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
        self._scores = self._product(x) if x.any() else np.zeros((len(own), 1))

    def advance(self, tol: float) -> bool:
        """Take a step, and return whether more than `tol` may be left to gain."""
        x, slopes, dtype = self._x, self._scores.copy(), self._X.dtype
        value = self._losses(slopes) + self._penalty(x)
        gradient = np.append(self._XT @ slopes[:, 0].astype(dtype), slopes.sum()) + self._l2 * x
        at, complete = self._working_set(gradient)
        rows = np.flatnonzero(slopes)
        roots = np.sqrt(self._curvatures(slopes)[rows, 0]).astype(dtype)
        A = scaled_part(self._XT, at[:-1], rows, roots)
        model, step = Model(A, gradient[at], self._l1[at], self._l2[at]), np.zeros_like(x)
        new = minimise(model, roots, self._problem.intercept_scaling, x[at], tol * value / 20)
        step[at] = new - x[at]
        rate = gradient @ step + self._l1 @ (np.abs(x + step) - np.abs(x))
        return self._search(step, value, rate) and not (complete and -rate <= tol * value)

    def _curvatures(self, slopes: np.ndarray) -> np.ndarray:
        curvatures = self._scores.copy()
        self._losses(curvatures, second=True)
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

    def _search(self, step: np.ndarray, value: float, rate: float) -> bool:
        """Move along `step`, on which the objective has the slope `rate`, if rounding lets it."""
        change, length = self._product(step), 1.0
        for _ in range(_MAX_TRIALS if rate < 0 else 0):
            x, scores = self._x + length * step, self._scores + length * change
            fall = self._losses(scores.copy()) + self._penalty(x) - value
            if fall <= _SUFFICIENT_DECREASE * length * rate:
                self._x[:], self._scores = x, scores
                if -fall > _SEPARATING * value and isinstance(self._X, np.ndarray):
                    self._grow(value + fall)
                return True
            length /= 2
        return False

    def _grow(self, value: float) -> None:
        """Scale the parameters up while that gains. Newton's steps fall short as classes part.

        In sparse data it would put weight on rare columns that later steps must take off.
        """
        x, scores = self._x, self._scores
        while (grown := self._losses(_GROWTH * scores) + self._penalty(_GROWTH * x)) < value:
            x *= _GROWTH
            scores *= _GROWTH
            value = grown

    def _losses(self, scores: np.ndarray, second: bool = False) -> float:
        return margin_losses(self._problem.loss, scores, self._y, self._weights, second)

    def _penalty(self, x: np.ndarray) -> float:
        return float(self._l1 @ np.abs(x) + self._l2 @ x**2 / 2)

    def _product(self, x: np.ndarray) -> np.ndarray:
        scores = np.empty((len(self._y), 1))
        multiply(as_rows(self._X), x[:-1, None], x[-1:], scores)
        return scores
