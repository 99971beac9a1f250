"""A primal-dual interior-point method (Mehrotra, 1992) for the L1-penalised squared hinge.

For each one-vs-rest problem it minimises costs @ max(0, 1 - A @ w)^2 + |w|_1, where `A` is X with
the intercept's column, each row times its sign. Under a weak penalty that is nearly a linear
programme: many rows lie just inside the margin, about as many coefficients are non-zero, and
active-set methods change a few members of both sets a step, and stop short of the optimum. This
takes some fifteen predictor-corrector steps whatever the scales, each with one Cholesky factor.

The KKT conditions are a linear complementarity problem: x >= 0, slack = M x + q >= 0 and
x * slack = 0. Here x is (w+, w-, alpha): the positive and negative parts of w, and the rows' dual
variables. Their slacks are 1 - alpha @ A, 1 + alpha @ A and A @ w - 1 + alpha / (2 * costs).
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.runtime.pool import parallel_map, serial_blas
from classwise.runtime.stopping import checkpoint

_FRACTION_TO_BOUNDARY = 0.99
_MIN_GAP = 1e-10  # Rounding spoils the factor soon after.


def solve_interior_point(problem: LinearProblem, tol: float, max_iter: int) -> SolverResult:
    """Minimise until the duality gap is a hundredth of `tol`, relative to the objective."""
    n, d = problem.X.shape
    gap = max(tol / 100, _MIN_GAP)
    constant = np.full(n, float(problem.intercept_scaling))

    def solve(score: int) -> tuple[np.ndarray, int, bool]:
        positive, weights = problem.binary_subproblem(score)
        costs = weights / problem.l1
        if not costs.any():
            return np.zeros(d + 1), 0, True
        A = np.column_stack([problem.X, constant])[costs > 0]
        A[~positive[costs > 0]] *= -1
        path = _CentralPath(A, costs[costs > 0])
        n_iter = 0
        with np.errstate(all="ignore"):
            while not (converged := path.gap() <= gap) and n_iter < max_iter:
                checkpoint()
                n_iter += 1
                if not path.advance():
                    break
            return path.coefficients(), n_iter, converged

    with serial_blas():
        params, n_iters, converged = zip(*parallel_map(solve, range(problem.n_scores)), strict=True)
    coef = np.column_stack(params)
    predictor = LinearPredictor(coef[:d], coef[d] * problem.intercept_scaling)
    return SolverResult(predictor, max(n_iters), all(converged))


class _CentralPath:
    """The iterate of one binary problem."""

    def __init__(self, A: np.ndarray, costs: np.ndarray) -> None:
        n, d = A.shape
        self._A, self._costs, self._ridge = A, costs, 0.5 / costs
        self._parts = slice(d), slice(d, 2 * d), slice(2 * d, None)
        size = 1 / np.sqrt(np.einsum("ij,ij->", A, A) / A.size + 1e-300)
        self._x, self._slack = np.full(2 * d + n, size), np.ones(2 * d + n)
        self._q = np.append(np.ones(2 * d), -np.ones(n))

    def coefficients(self) -> np.ndarray:
        """Return the coefficients, with exact zeros where a part is smaller than its slack."""
        plus, minus, _ = self._parts
        sizes = self._x[: minus.stop]
        kept = np.where(sizes > self._slack[: minus.stop] * sizes.mean(), sizes, 0)
        return kept[plus] - kept[minus]

    def gap(self) -> float:
        """Return the relative duality gap of `coefficients`."""
        w, alpha = self.coefficients(), self._x[self._parts[2]]
        primal = self._costs @ np.maximum(1 - self._A @ w, 0) ** 2 + np.abs(w).sum()
        feasible = alpha / max(np.abs(alpha @ self._A).max(), 1)
        return float(1 - feasible @ (1 - self._ridge * feasible / 2) / primal)

    def advance(self) -> bool:
        """Take a predictor-corrector step, and return whether rounding still allowed one."""
        x, slack = self._x, self._slack
        residual, barrier = self._q + self._times_m(x) - slack, slack / x
        if (solve := self._factorise(barrier)) is None:
            return False

        def direction(change: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            """Return the steps for this `change` of x * slack, and their feasible length."""
            step = solve(change / x - residual)
            slack_step = change / x - barrier * step
            steepest = max(-(step / x).min(), -(slack_step / slack).min())
            return step, slack_step, 1 / max(steepest, _FRACTION_TO_BOUNDARY)

        products = x * slack
        step, slack_step, length = direction(-products)
        centring = ((x + length * step) @ (slack + length * slack_step) / products.sum()) ** 3
        corrector = centring * products.mean() - products - step * slack_step
        step, slack_step, length = direction(corrector)
        x += _FRACTION_TO_BOUNDARY * length * step
        slack += _FRACTION_TO_BOUNDARY * length * slack_step
        return True

    def _times_m(self, x: np.ndarray) -> np.ndarray:
        """Return M x."""
        plus, minus, rows = self._parts
        correlation = x[rows] @ self._A
        return np.concatenate(
            [-correlation, correlation, self._A @ (x[plus] - x[minus]) + self._ridge * x[rows]]
        )

    def _factorise(self, barrier: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
        """Return a solver for M + diag(barrier), by the smaller Schur complement, or None."""
        A = self._A
        plus, minus, rows = self._parts
        coef_scale = 1 / barrier[plus] + 1 / barrier[minus]
        row_scale = barrier[rows] + self._ridge
        wide = len(row_scale) <= len(coef_scale)
        scaled = A * np.sqrt(coef_scale) if wide else A.T / np.sqrt(row_scale)
        system = scaled @ scaled.T
        system.ravel()[:: len(system) + 1] += row_scale if wide else 1 / coef_scale
        factor, failed = dpotrf(system.T, lower=True, overwrite_a=True, clean=False)

        def solve(target: np.ndarray) -> np.ndarray:
            coef_term = target[plus] / barrier[plus] - target[minus] / barrier[minus]
            if wide:
                alpha = dpotrs(factor, target[rows] - A @ coef_term, 1)[0]
                correlation = alpha @ A
            else:
                w = dpotrs(factor, coef_term / coef_scale + (target[rows] / row_scale) @ A, 1)[0]
                alpha = (target[rows] - A @ w) / row_scale
                correlation = (w - coef_term) / coef_scale
            w_plus = (target[plus] + correlation) / barrier[plus]
            w_minus = (target[minus] - correlation) / barrier[minus]
            return np.concatenate([w_plus, w_minus, alpha])

        return None if failed else solve
