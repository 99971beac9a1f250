"""A truncated Newton method, for two-class logistic regression under L2 on wide, sparse data.

Conjugate gradients solve each step roughly (Lin and others, 2008). They read only the rows that
have curvature, which under a weak penalty are the few near the boundary; the others count by their
diagonal. The intercept follows every move to its own best value, which centres the columns without
filling them. A margin is a row's score, signed so that it is positive on the right side.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.columns import measure_columns
from classwise.classifiers.linear.conjugate_steps import (
    N_SUMS,
    ROUNDING,
    System,
    conjugate_step,
    curve,
    measure_rows,
    pose,
    sum_columns,
)
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem, settled_gradient
from classwise.classifiers.products import multiply
from classwise.classifiers.rows import as_rows, row_length, squared_norms
from classwise.runtime.pool import for_chunks, serial_blas

_LEFT = 0.3  # The share of the residual at which a step counts as solved.
_FEW_PRODUCTS, _MOST_PRODUCTS = 25, 250
_NEGLIGIBLE = 0.2  # A row's curvature along itself, beside both the penalty's and the mean row's.
_CHUNK_CELLS = 1 << 17
_FLAT = 0.1  # The share of the slope at which the search along a step ends.
_GUESSES, _MAX_TRIALS = 3, 60


def solve_conjugate(
    problem: Problem, tol: float, max_iter: int, start: LinearPredictor | None = None
) -> Fit:
    """Minimise until the gradient is within `tol`, and proves the coefficients near their best."""
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        columns = measure_columns(problem.X, problem.free_intercept)
        newton, n_iter = _Newton(problem, columns.X), 0
        if start is not None:
            newton.move_to(start.coef[:, 0], (start.intercept + columns.offset @ start.coef)[0])
        while not (converged := newton.measure(tol)) and n_iter < max_iter:
            n_iter += 1
            if converged := not newton.advance():
                break
        coef = newton.coef[:, None]
        intercept = newton.intercept - columns.offset @ coef
    return Fit(LinearPredictor(coef, intercept), n_iter, converged)


class _Newton:
    """A minimisation in progress. Each `advance` needs a `measure` before it."""

    def __init__(self, problem: Problem, X: Matrix) -> None:
        self._X, self._l2, (n, d) = X, problem.l2, X.shape
        self._weights = np.ones(n) if problem.weights is None else problem.weights
        self._signs = 2.0 * problem.y - 1
        self._lengths = np.minimum(squared_norms(X), np.finfo(X.dtype).max)
        self._weighted = np.flatnonzero(self._weights)
        self._scaling = problem.intercept_scaling
        self._intercept_l2 = problem.l2 / self._scaling**2 if self._scaling else 0.0
        self._chunk = max(_CHUNK_CELLS, 8 * d) // row_length(X) + 1
        self._n_products = 0  # The most that a step has needed.
        self._system = System(*np.zeros((len(System._fields), d)))
        self._chances, self._curvatures = np.empty(n), np.empty(n)
        logs = np.log(np.bincount(problem.y, self._weights, 2) + 1e-9)
        self.move_to(np.zeros(d), problem.free_intercept * (logs[1] - logs[0]))

    def move_to(self, coef: np.ndarray, intercept: float) -> None:
        self.coef, self.intercept = coef.astype(np.float64), intercept * bool(self._scaling)
        self._margins = self._margins_of(self.coef, self.intercept)
        self._loss = self._along(self._margins, 0.0, 1 / (1 + np.exp(self._margins)))[0]

    def measure(self, tol: float) -> bool:
        """Pose the next step, and return whether there is no need for it."""
        slopes = -self._signs * self._weights * self._chances
        self._weighted_curvatures = curvatures = self._weights * self._curvatures
        sway = curvatures * self._lengths
        self._kept = sway > _NEGLIGIBLE * min(self._l2, sway.mean())
        add = partial(sum_columns, as_rows(self._X), slopes, curvatures, self._kept)
        sums = self._sum(add, self._weighted, (len(self.coef), N_SUMS))
        slope, weight = slopes.sum() + self._intercept_l2 * self.intercept, np.abs(slopes).sum()
        mass = curvatures.sum() + self._intercept_l2 + 1e-300 if self._scaling else np.inf
        squares = pose(self._system, sums, self.coef, self._l2, slope, mass, weight)
        self._shift = -slope / mass
        # Few products mean fair conditioning, where the bound is nearly met and a digit is cheap.
        share = tol / 10 if self._n_products <= _FEW_PRODUCTS else tol
        settled = settled_gradient(self._l2, float(self.coef @ self.coef), share)
        self._enough = min(settled, (tol * self._weights.sum() / 4) ** 2)
        if abs(slope) > ROUNDING * weight:
            squares -= self._l2 * slope * self._shift
        return bool(squares <= self._enough)

    def advance(self) -> bool:
        """Take a step, and return whether rounding still allowed one."""
        step, shift = self._solve()
        change = self._margins_of(step, shift)
        pull = self._l2 * (self.coef @ step) + self._intercept_l2 * self.intercept * shift
        bend = self._l2 * (step @ step) + self._intercept_l2 * shift**2
        if length := self._search(change, pull, bend):
            self._margins += length * change
            self.coef += length * step
            self.intercept += length * shift
        return bool(length)

    def _solve(self) -> tuple[np.ndarray, float]:
        """Return the step of the coefficients, and of the intercept."""
        system, rows = self._system, np.flatnonzero(self._kept)
        add = partial(curve, as_rows(self._X), self._weighted_curvatures, system.direction)
        size, shift = system.residual @ system.direction, -(system.mean @ system.direction)
        target = _LEFT**2 * size
        for count in range(_MOST_PRODUCTS if size else 0):
            self._n_products = max(self._n_products, count + 1)
            product = self._sum(partial(add, shift), rows, (len(self.coef) + 1,))
            size, squares, shift = conjugate_step(system, product, size)
            if size <= target or squares <= 0.8 * self._enough:
                break
        return system.step, self._shift - system.mean @ system.step

    def _search(self, change: np.ndarray, pull: float, bend: float) -> float:
        """Return the best length, or 0, for a step on which the penalty has these derivatives."""
        expected = self._chances - self._curvatures * change
        rate = pull - (self._weights * self._chances) @ change
        length, low, high = 1.0, 0.0, np.inf
        for trial in range(_MAX_TRIALS if rate < 0 else 0):
            loss, slope, curvature = self._along(change, length, expected)
            slope += pull + length * bend
            rise = loss - self._loss + length * (pull + length * bend / 2)
            if abs(slope) <= -_FLAT * rate and (slope <= 0 or rise <= 1e-13 * loss):
                self._loss = loss
                return length
            low, high = (length, high) if slope < 0 else (low, length)
            guess = length - slope / (curvature + bend + 1e-300)
            # Newton's guesses can swing between the two ends for ever, so later trials halve.
            trusted = high == np.inf or (trial < _GUESSES and low < guess < high)
            length = min(guess, 4 * length) if trusted else (low + high) / 2
        return 0.0

    def _along(self, change: np.ndarray, length: float, expected: np.ndarray) -> tuple[float, ...]:
        results = self._chances, self._curvatures
        return measure_rows(self._margins, change, length, self._weights, expected, *results)

    def _margins_of(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        scores, bias = np.full((len(self._signs), 1), intercept), np.array([intercept])

        def score(start: int, stop: int) -> None:
            multiply(as_rows(self._X, start, stop), coef[:, None], bias, scores[start:stop])

        if coef.any():
            for_chunks(score, len(scores), self._even_chunk(len(scores)))
        return self._signs * scores[:, 0]

    def _sum(
        self, add: Callable[..., None], rows: np.ndarray, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Return what `add(rows, out)` adds up, from a few runs of `rows` side by side."""

        def part(start: int, stop: int) -> np.ndarray:
            add(rows[start:stop], out := np.zeros(shape))
            return out

        parts = for_chunks(part, len(rows) or 1, self._even_chunk(len(rows)))
        return sum(parts[1:], parts[0])

    def _even_chunk(self, n_rows: int) -> int:
        """Return the size of a run of rows: that of all, or of an even number of equal parts."""
        return n_rows // (2 * round(n_rows / self._chunk / 2) or 1) + 1
