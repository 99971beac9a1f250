"""An interior-point method for the squared hinge under a weak L1 penalty, on small dense data.

That problem is nearly a linear programme: many rows lie just inside the margin, about as many
coefficients are not zero, and methods that guess both sets change a few members a step. This one
takes some fifteen steps whatever the scales (Mehrotra, 1992), each with one Cholesky factor.

`A` is X with the intercept's column, each row times its sign. The unknowns `x` are the positive
parts of the coefficients, their negative parts, and a multiplier a row. Each has a slack, and
their products go to zero together: the penalty less and plus the column's pull, and how far the
row lies beyond the margin once its multiplier has paid for any shortfall.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.runtime.pool import parallel_map, serial_blas
from classwise.runtime.stopping import checkpoint

_TO_THE_WALL = 0.99
_LEAST_GAP = 1e-10  # Rounding spoils the factor soon after.


def solve_interior(problem: Problem, tol: float, max_iter: int) -> Fit:
    """Minimise until the duality gap is a hundredth of `tol`, relative to the objective."""
    (n, d), gap = problem.X.shape, max(tol / 100, _LEAST_GAP)
    weights = np.ones(n) if problem.weights is None else problem.weights
    constant = np.full(n, float(problem.intercept_scaling))

    def solve(score: int) -> tuple[np.ndarray, int, bool]:
        own = problem.y == (1 if problem.n_scores == 1 else score)
        costs = weights * np.where(own, problem.own_factors[score], 1) / problem.l1
        if not costs.any():
            return np.zeros(d + 1), 0, True
        A = np.column_stack([problem.X, constant])[costs > 0]
        A[~own[costs > 0]] *= -1
        path = _Path(A, costs[costs > 0])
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
    return Fit(predictor, max(n_iters), all(converged))


class _Path:
    """Minimises `costs @ max(0, 1 - A @ w) ** 2 + |w|_1`."""

    def __init__(self, A: np.ndarray, costs: np.ndarray) -> None:
        self._A, self._costs, self._ridge, (n, d) = A, costs, 0.5 / costs, A.shape
        self._parts = slice(d), slice(d, 2 * d), slice(2 * d, None)
        size = 1 / np.sqrt(np.einsum("ij,ij->", A, A) / A.size + 1e-300)
        self._x, self._slack = np.full(2 * d + n, size), np.ones(2 * d + n)
        self._constant = np.append(np.ones(2 * d), -np.ones(n))

    def coefficients(self) -> np.ndarray:
        """Return the coefficients, with exact zeros where a part is smaller than its slack."""
        up, down, _ = self._parts
        sizes = self._x[: down.stop]
        kept = np.where(sizes > self._slack[: down.stop] * sizes.mean(), sizes, 0)
        return kept[up] - kept[down]

    def gap(self) -> float:
        """Return the share of the objective that `coefficients` may be above the least."""
        w, multipliers = self.coefficients(), self._x[self._parts[2]]
        primal = self._costs @ np.maximum(1 - self._A @ w, 0) ** 2 + np.abs(w).sum()
        feasible = multipliers / max(np.abs(multipliers @ self._A).max(), 1)
        return float(1 - feasible @ (1 - self._ridge * feasible / 2) / primal)

    def advance(self) -> bool:
        """Take a step, and return whether rounding still allowed one."""
        x, slack = self._x, self._slack
        error, stiffness = self._constant + self._image(x) - slack, slack / x
        if (solve := self._solver(stiffness)) is None:
            return False

        def direction(change: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            """Return the steps that `change` the products so, and the length that meets a wall."""
            step = solve(change / x - error)
            slack_step = change / x - stiffness * step
            return (
                step,
                slack_step,
                1 / max(-(step / x).min(), -(slack_step / slack).min(), _TO_THE_WALL),
            )

        products = x * slack
        step, slack_step, length = direction(-products)
        left = (x + length * step) @ (slack + length * slack_step) / products.sum()
        step, slack_step, length = direction(
            left**3 * products.mean() - products - step * slack_step
        )
        x += _TO_THE_WALL * length * step
        slack += _TO_THE_WALL * length * slack_step
        return True

    def _image(self, x: np.ndarray) -> np.ndarray:
        """Return the part of the slacks that is linear in `x`."""
        up, down, rows = self._parts
        pull = x[rows] @ self._A
        return np.concatenate([-pull, pull, self._A @ (x[up] - x[down]) + self._ridge * x[rows]])

    def _solver(self, stiffness: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
        """Return the inverse of `_image` plus a diagonal, by a system of the smaller side."""
        A, (up, down, rows) = self._A, self._parts
        freedom, give = 1 / stiffness[up] + 1 / stiffness[down], stiffness[rows] + self._ridge
        wide = len(give) <= len(freedom)
        scaled = A * np.sqrt(freedom) if wide else A.T / np.sqrt(give)
        system = scaled @ scaled.T
        system.ravel()[:: len(system) + 1] += give if wide else 1 / freedom
        root, failed = dpotrf(system.T, lower=True, overwrite_a=True, clean=False)

        def solve(target: np.ndarray) -> np.ndarray:
            moved = target[up] / stiffness[up] - target[down] / stiffness[down]
            if wide:
                multipliers = dpotrs(root, target[rows] - A @ moved, 1)[0]
                pull = multipliers @ A
            else:
                w = dpotrs(root, moved / freedom + (target[rows] / give) @ A, 1)[0]
                multipliers, pull = (target[rows] - A @ w) / give, (w - moved) / freedom
            parts = (target[up] + pull) / stiffness[up], (target[down] - pull) / stiffness[down]
            return np.concatenate([*parts, multipliers])

        return None if failed else solve
