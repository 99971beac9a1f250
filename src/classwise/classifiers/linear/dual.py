"""Dual coordinate descent under an L2 penalty, for the hinges and the two-class log loss.

A round is a pass over every row, then passes over only those that are still in play. The last is
one whose duality gap, which bounds the distance from the optimum, is small beside the objective.

Under a weak penalty, rows that are alike but differ in class raise each other's multipliers only a
little in each pass. So once rounds gain slowly, each starts with Nesterov's momentum.
In wide data such rows are few and hardly disturb the others, so only they stay in play for long.
"""

import numpy as np

from classwise.classifiers.linear.dual_steps import INTERCEPT, State, push_on, repeat_passes
from classwise.classifiers.linear.groups import Group, for_groups, rows_a_call, short_runs
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import HINGE
from classwise.classifiers.rows import as_rows
from classwise.runtime.random import shuffle, stream
from classwise.runtime.tile import aligned_zeros

_PASSES_A_ROUND, _PASSES_WITH_MOMENTUM = 5, 2
_SLOW = 0.2  # The share of the gap that a round leaves when momentum starts to pay.
_FOCUS, _FEW_ROWS = 0.03, 1000  # With so few rows, a pass over all costs no more than a call.
_ONE_ROW = 40  # A row's own gap, over its cost, may be so many times the tolerance.
_MOST_LOSS = 20  # That counts towards the objective, as a multiple of the penalty.
_FALL, _RISE = 100, 3  # Momentum starts again from rest once the gap has changed so many times.


def solve_dual(problem: Problem, lengths: np.ndarray, gap: float, max_iter: int, seed: int) -> Fit:
    """Minimise until the duality gap is that share of the objective, given squared row lengths."""
    X = problem.X
    weights = np.ones(X.shape[0]) if problem.weights is None else problem.weights
    costs = (weights / problem.l2).astype(X.dtype)
    rate = _intercept_rate(problem, costs, lengths)
    lengths = np.maximum(lengths + rate, 1e-30).astype(X.dtype)
    predictor = LinearPredictor(
        np.empty((X.shape[1], problem.n_scores)), np.empty(problem.n_scores)
    )

    def solve(group: Group) -> tuple[int, bool]:
        dual = _Dual(problem, group, costs, lengths, rate, seed)
        n_iter, converged = 0, False
        while n_iter < max_iter and not converged:
            n_iter, converged = n_iter + 1, dual.round(gap)
        predictor.coef[:, group.start : group.stop] = group.unpadded(dual.state.coef, X)
        predictor.intercept[group.start : group.stop] = dual.state.sums[INTERCEPT, : group.size]
        return n_iter, converged

    n_iters, converged = zip(*for_groups(solve, X, problem.n_scores), strict=True)
    return Fit(predictor, max(n_iters), all(converged))


def _intercept_rate(problem: Problem, costs: np.ndarray, lengths: np.ndarray) -> float:
    """Return the square of the constant column whose coefficient is the intercept.

    For a free one any will do, but a large one shortens each step, and a small one needs more
    passes to carry the intercept, above all where a class has little weight.
    """
    if not problem.free_intercept:
        return problem.intercept_scaling**2.0
    lightest = max(np.bincount(problem.y, costs, problem.n_classes).min(), 1e-30)
    return float(0.1 * lengths.mean() + 30 / lightest)


class _Dual:
    """The rounds of one group of classes."""

    def __init__(
        self,
        problem: Problem,
        group: Group,
        costs: np.ndarray,
        lengths: np.ndarray,
        intercept_rate: float,
        seed: int,
    ) -> None:
        X = self._X = problem.X
        self._order, self._random = np.flatnonzero(costs), stream(seed)
        own = np.zeros(group.lanes, X.dtype)
        own[: group.size] = problem.own_factors[group.start : group.stop]
        self.state = State(
            as_rows(X),
            problem.y,
            costs,
            lengths,
            own,
            aligned_zeros((X.shape[0], group.lanes), X.dtype),
            group.block(X),
            np.zeros((2, group.lanes), X.dtype),
            group.first_class,
            group.size,
            problem.loss,
            intercept_rate,
            problem.free_intercept,
            _FOCUS if 4 * X.shape[1] > X.shape[0] > _FEW_ROWS else 0.0,
        )
        # Under the hinge, a class that no plane separates tends to a constant score. What is left
        # of its slope ranks it against other such classes, and momentum would wipe that out.
        self._may_accelerate = problem.loss != HINGE or problem.n_scores == 1
        self._before: np.ndarray | None = None
        self._gaps: list[float] = []  # Of the rounds since the momentum last started from rest.

    def round(self, tol: float) -> bool:
        """Improve the multipliers, and return whether the gap was within `tol`."""
        self._accelerate()
        rows, _, gap, size = self._passes(self._order.copy(), 0, 0.0)
        if gap <= tol * size:
            return True
        self._gaps.append(gap)
        n_passes = _PASSES_A_ROUND if self._before is None else _PASSES_WITH_MOMENTUM
        budget, enough = n_passes * len(self._order), max(gap / 10, tol * size / 2)
        while budget > 0 and gap > enough:
            rows, spent, gap, _ = self._passes(rows, budget, enough)
            budget -= spent
        return False

    def _accelerate(self) -> None:
        gaps = self._gaps
        if self._before is None:
            if self._may_accelerate and len(gaps) > 2 and gaps[-1] > _SLOW * gaps[-2]:
                self._before, self._gaps = self.state.multipliers.copy(), []
            return
        if gaps[-1] < gaps[0] / _FALL or gaps[-1] > _RISE * min(gaps):
            gaps.clear()
        for run in short_runs(self._X, self._order):
            push_on(self.state, run, self._before, len(gaps) / (len(gaps) + 3))

    def _passes(
        self, order: np.ndarray, budget: int, enough: float
    ) -> tuple[np.ndarray, int, float, float]:
        """Visit rows at random, as often as `budget` and one call allow, but at least once.

        Return the rows still in play, the steps spent, and the last pass's gap, and the size beside
        which that must be small: at most the objective.
        """
        shuffle(self._random, order, len(order))
        most = rows_a_call(self._X)
        limits = min(budget, most) if len(order) <= most else 0, enough
        totals, kept, spent = np.zeros(4), [order[:0]], 0
        for run in short_runs(self._X, order):
            count, steps = repeat_passes(self.state, run, self._random, *limits, totals)
            kept.append(run[:count])
            spent += steps
        gap, loss, penalty, worst = totals
        if self.state.loss == HINGE:  # Its gap falls too slowly to ask for more.
            return np.concatenate(kept), spent, gap, loss + penalty
        # Rows that no model gets right would hide the others, and many rows would hide one.
        size = min(loss, _MOST_LOSS * penalty) + penalty
        return np.concatenate(kept), spent, gap, min(size, abs(gap) * _ONE_ROW / (worst + 1e-300))
