"""Dual coordinate descent under an L2 penalty, for the hinge losses and the binary log loss.

The methods are those of Hsieh and others (2008), and of Yu, Huang and Lin (2011) for the log loss.
Each one-vs-rest problem minimises |w|^2 / 2 + sum(cost * loss(sign * w . x)), with a dual variable
alpha for each row and w = sum(alpha * sign * x).

An iteration is a pass over every row, then passes over the active set only (shrinking). The solver
stops when the duality gap, which bounds the suboptimality, is small beside the objective.

Under a weak penalty, similar rows of different classes raise each other's alpha only a little in
each pass. So once the gap falls slowly, each iteration starts with Nesterov's momentum, restarted
adaptively. In wide data such rows are few, so rows with a small part of the gap are shrunk too.
"""

import numpy as np

from classwise.classifiers.linear.class_groups import (
    ClassGroup,
    for_groups,
    interruptible_slices,
    rows_per_call,
)
from classwise.classifiers.linear.dual_kernels import INTERCEPT, DualState, extrapolate, run_passes
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import LinearProblem, SolverResult
from classwise.classifiers.losses import HINGE
from classwise.classifiers.rows import as_rows
from classwise.runtime.random import shuffle, stream
from classwise.runtime.tile import aligned_zeros

_PASSES_PER_ITER, _PASSES_WITH_MOMENTUM = 5, 2
_SLOW_GAP_RATIO = 0.2  # Momentum starts once an iteration leaves this fraction of the gap.
_RESTART_FALL, _RESTART_RISE = 100, 3  # It restarts once the gap has changed by these factors.
_MIN_GAP_RATIO = 0.03  # See `DualState.min_gap_ratio`.
_FEW_ROWS = 1000  # With so few rows, a pass over all costs no more than a call.
_ROW_GAP_FACTOR = 40  # One row's gap, over its cost, may be this many times the tolerance.
_MAX_LOSS_RATIO = 20  # The loss counts towards the objective up to this multiple of the penalty.


def solve_dual(
    problem: LinearProblem, norms: np.ndarray, gap: float, max_iter: int, seed: int
) -> SolverResult:
    """Minimise until the relative duality gap is within `gap`, given the rows' squared `norms`."""
    X = problem.X
    weights = np.ones(X.shape[0]) if problem.weights is None else problem.weights
    costs = (weights / problem.l2).astype(X.dtype)
    rate = _intercept_rate(problem, costs, norms)
    norms = np.maximum(norms + rate, 1e-30).astype(X.dtype)
    predictor = LinearPredictor(
        np.empty((X.shape[1], problem.n_scores)), np.empty(problem.n_scores)
    )

    def solve(group: ClassGroup) -> tuple[int, bool]:
        dual = _DualSolver(problem, group, costs, norms, rate, seed)
        n_iter, converged = 0, False
        while n_iter < max_iter and not converged:
            converged = dual.iterate(gap)
            n_iter += 1
        predictor.coef[:, group.start : group.stop] = group.unpadded(dual.state.coef, X)
        predictor.intercept[group.start : group.stop] = dual.state.sums[INTERCEPT, : group.size]
        return n_iter, converged

    n_iters, converged = zip(*for_groups(solve, X, problem.n_scores), strict=True)
    return SolverResult(predictor, max(n_iters), all(converged))


def _intercept_rate(problem: LinearProblem, costs: np.ndarray, norms: np.ndarray) -> float:
    """Return the square of the constant column whose coefficient is the intercept.

    Any up to the problem's own will do, but a large one shortens each step, and a small one needs
    more passes to move the intercept, above all where a class has little weight.
    """
    lightest = max(np.bincount(problem.y, costs, problem.n_classes).min(), 1e-30)
    return float(min(0.1 * norms.mean() + 30 / lightest, problem.intercept_scaling**2))


class _DualSolver:
    """The iterations of one group of classes."""

    def __init__(
        self,
        problem: LinearProblem,
        group: ClassGroup,
        costs: np.ndarray,
        norms: np.ndarray,
        intercept_rate: float,
        seed: int,
    ) -> None:
        X = self._X = problem.X
        self._order, self._random = np.flatnonzero(costs), stream(seed)
        positive_weights = np.zeros(group.lanes, X.dtype)
        positive_weights[: group.size] = problem.positive_weights[group.start : group.stop]
        self.state = DualState(
            X=as_rows(X),
            y=problem.y,
            costs=costs,
            norms=norms,
            positive_weights=positive_weights,
            alpha=aligned_zeros((X.shape[0], group.lanes), X.dtype),
            coef=group.block(X),
            sums=np.zeros((2, group.lanes), X.dtype),
            first_class=group.first_class,
            n_classes=group.size,
            loss=problem.loss,
            intercept_rate=intercept_rate,
            intercept_penalty=(problem.intercept_scaling or np.inf) ** -2.0,
            min_gap_ratio=_MIN_GAP_RATIO if 4 * X.shape[1] > X.shape[0] > _FEW_ROWS else 0.0,
        )
        # Under the hinge, a class that no hyperplane separates tends to a constant score.
        # What is left of its slope ranks it among such classes, and momentum would erase that.
        self._may_accelerate = problem.loss != HINGE or problem.n_scores == 1
        self._previous: np.ndarray | None = None
        self._gaps: list[float] = []  # Of the iterations since the last restart.

    def iterate(self, tol: float) -> bool:
        """Run one iteration, and return whether the gap was within `tol`."""
        self._accelerate()
        rows, _, gap, size = self._passes(self._order.copy(), 0, 0.0)
        if gap <= tol * size:
            return True
        self._gaps.append(gap)
        n_passes = _PASSES_PER_ITER if self._previous is None else _PASSES_WITH_MOMENTUM
        budget = n_passes * len(self._order)
        target_gap = max(gap / 10, tol * size / 2)
        while budget > 0 and gap > target_gap:
            rows, n_steps, gap, _ = self._passes(rows, budget, target_gap)
            budget -= n_steps
        return False

    def _accelerate(self) -> None:
        gaps = self._gaps
        if self._previous is None:
            if self._may_accelerate and len(gaps) > 2 and gaps[-1] > _SLOW_GAP_RATIO * gaps[-2]:
                self._previous, self._gaps = self.state.alpha.copy(), []
            return
        if gaps[-1] < gaps[0] / _RESTART_FALL or gaps[-1] > _RESTART_RISE * min(gaps):
            gaps.clear()
        for rows in interruptible_slices(self._X, self._order):
            extrapolate(self.state, rows, self._previous, len(gaps) / (len(gaps) + 3))

    def _passes(
        self, order: np.ndarray, budget: int, target_gap: float
    ) -> tuple[np.ndarray, int, float, float]:
        """Visit rows at random, as often as `budget` and one call allow, but at least once.

        Return the active rows, the number of steps, the last pass's gap, and the scale that the
        gap is relative to, which is at most the objective.
        """
        shuffle(self._random, order, len(order))
        max_rows = rows_per_call(self._X)
        # Passes repeat inside the kernel only if one call covers every row.
        budget = min(budget, max_rows) if len(order) <= max_rows else 0
        totals, kept, n_steps = np.zeros(4), [order[:0]], 0
        for rows in interruptible_slices(self._X, order):
            count, steps = run_passes(self.state, rows, self._random, budget, target_gap, totals)
            kept.append(rows[:count])
            n_steps += steps
        gap, loss, penalty, max_row_gap = totals
        if self.state.loss == HINGE:  # Its gap falls too slowly to ask for more.
            return np.concatenate(kept), n_steps, gap, loss + penalty
        # Misclassified rows would dominate the objective, and a sum would hide one row's error.
        size = min(loss, _MAX_LOSS_RATIO * penalty) + penalty
        return (
            np.concatenate(kept),
            n_steps,
            gap,
            min(size, abs(gap) * _ROW_GAP_FACTOR / (max_row_gap + 1e-300)),
        )
