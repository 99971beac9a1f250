"""Dual coordinate descent for the hinge and squared hinge losses under an L2 penalty.

The coefficients are a sum of rows, each times its sign and a multiplier. A step sets one row's
multipliers, a lane a class, to their best values given all the others (Hsieh and others, 2008).
A round is a pass over every row, then passes over only those that are still in play. It ends when
the duality gap, which bounds the distance from the optimum, is small beside the objective.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.linear.groups import (
    Group,
    for_groups,
    look_ahead,
    rows_a_call,
    short_runs,
    signs,
)
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.losses import SQUARED_HINGE, hinge, squared_hinge
from classwise.classifiers.rows import (
    Rows,
    add_row,
    as_rows,
    class_zeros,
    dot,
    squared_lengths,
)
from classwise.runtime.jit import inline, kernel
from classwise.runtime.random import shuffle, stream
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.tile import aligned_zeros
from classwise.runtime.vector import (
    bits,
    convert,
    iota,
    load,
    maximum,
    minimum,
    store,
    total,
    where,
)

_PASSES_A_ROUND = 5
_SLACK = 0.01  # How far beyond the margin a row must be to sit out the rest of a round.


def solve_dual(problem: Problem, tol: float, max_iter: int, seed: int) -> Fit:
    """Minimise until the duality gap is within `tol`, relative to the objective."""
    X = problem.X
    weights = np.ones(X.shape[0]) if problem.weights is None else problem.weights
    costs = (weights / problem.l2).astype(X.dtype)
    lengths = np.maximum(squared_lengths(X) + problem.intercept_scaling**2, 1e-30).astype(X.dtype)
    predictor = LinearPredictor(
        np.empty((X.shape[1], problem.n_scores)), np.empty(problem.n_scores)
    )

    # The last digit is cheap under the squared hinge, and costs most of the time under the hinge.
    gap = tol / 10 if problem.loss == SQUARED_HINGE else tol

    def solve(group: Group) -> tuple[int, bool]:
        dual = _Dual(problem, group, costs, lengths, seed)
        n_iter, converged = 0, False
        while n_iter < max_iter and not converged:
            n_iter, converged = n_iter + 1, dual.round(gap)
        predictor.coef[:, group.start : group.stop] = group.unpadded(dual.state.coef, X)
        predictor.intercept[group.start : group.stop] = dual.state.intercept[: group.size]
        return n_iter, converged

    n_iters, converged = zip(*for_groups(solve, problem.n_scores), strict=True)
    return Fit(predictor, max(n_iters), all(converged))


class _State(NamedTuple):
    """The rows, and the multipliers and coefficients of one group of classes."""

    X: Rows
    y: np.ndarray
    costs: np.ndarray
    lengths: np.ndarray
    own_weights: np.ndarray
    multipliers: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    first_class: int
    n_classes: int
    squared: bool
    intercept_rate: float


class _Dual:
    """The rounds of one group of classes."""

    def __init__(
        self, problem: Problem, group: Group, costs: np.ndarray, lengths: np.ndarray, seed: int
    ) -> None:
        X = self._X = problem.X
        self._order, self._random = np.flatnonzero(costs), stream(seed)
        own, intercept = np.zeros((2, group.lanes), X.dtype)
        own[: group.size] = problem.own_factors[group.start : group.stop]
        self.state = _State(
            as_rows(X),
            problem.y,
            costs,
            lengths,
            own,
            aligned_zeros((X.shape[0], group.lanes), X.dtype),
            group.block(X),
            intercept,
            group.first_class,
            group.size,
            problem.loss == SQUARED_HINGE,
            problem.intercept_scaling**2.0,
        )

    def round(self, tol: float) -> bool:
        """Improve the multipliers, and return whether the gap was within `tol`."""
        rows, _, gap, objective = self._passes(self._order.copy(), 0, 0.0)
        if gap <= tol * objective:
            return True
        budget, enough = _PASSES_A_ROUND * len(self._order), max(gap / 10, tol * objective / 2)
        while budget > 0 and gap > enough:
            rows, spent, gap, _ = self._passes(rows, budget, enough)
            budget -= spent
        return False

    def _passes(
        self, order: np.ndarray, budget: int, enough: float
    ) -> tuple[np.ndarray, int, float, float]:
        """Visit rows at random, as often as `budget` and one call allow, but at least once.

        Return the rows still in play, the steps spent, and the last pass's gap and objective.
        """
        shuffle(self._random, order, len(order))
        most = rows_a_call(self._X)
        limits = min(budget, most) if len(order) <= most else 0, enough
        sums, kept, spent = np.zeros(2), [order[:0]], 0
        for run in short_runs(self._X, order):
            count, steps = _repeat(self.state, run, self._random, *limits, sums)
            kept.append(run[:count])
            spent += steps
        return np.concatenate(kept), spent, sums[0], sums[1]


@kernel
def _repeat(
    state: _State,
    order: np.ndarray,
    random: np.ndarray,
    budget: int,
    enough: float,
    sums: np.ndarray,
) -> tuple[int, int]:
    """Visit `order` until the gap is `enough`; return the rows left in play, and the steps."""
    spent = 0
    while True:
        count, gap, objective = _visit(state, order)
        order, spent = order[:count], spent + len(order)
        if spent >= budget or gap <= enough or not count:
            sums[0] += gap
            sums[1] += objective
            return count, spent
        shuffle(random, order, count)


@inline
def _visit(state: _State, order: np.ndarray) -> tuple[int, float, float]:
    """Step through `order`, and move the rows still in play to its front.

    Return their number, and the sums of each row's share of the gap and of the primal objective, as
    it stands just before its step. The squared norm of the coefficients is the sum of multiplier
    times margin.
    """
    X, y, costs, lengths, own_weights, multipliers, coef = state[:7]
    zeros = class_zeros(coef)
    real = iota(np.int32, zeros) < state.n_classes
    intercept = load(state.intercept, 0, zeros)
    gaps = objectives = convert(zeros, np.float64)
    count = 0
    for step in range(len(order)):
        later = look_ahead(X, y, costs, order, step)
        prefetch(multipliers, (later, 0))
        prefetch(lengths, later)
        i = read(order, step)
        sign = signs(read(y, i), state.first_class, zeros)
        cost = maximum(1e-30, where(sign > 0, load(own_weights, 0, zeros), 1) * read(costs, i))
        ridge, limit = (0.5 / cost, zeros + np.inf) if state.squared else (zeros, cost)
        old, z = load(multipliers, (i, 0), zeros), sign * (dot(X, i, coef) + intercept)
        slope = z - 1 + ridge * old
        new = where(real, minimum(limit, maximum(0, old - slope / (read(lengths, i) + ridge))), 0)
        loss = cost * (squared_hinge(z)[0] if state.squared else hinge(z)[0])
        gaps += convert(loss + old * (slope - 0.5 * ridge * old), np.float64)
        objectives += convert(loss + 0.5 * old * z, np.float64)
        if bits(new != old):
            store(multipliers, (i, 0), new)
            change = sign * (new - old)
            add_row(X, i, change, coef)
            intercept += state.intercept_rate * change
        settled = ((new == 0) & (slope > _SLACK)) | ((new == limit) & (slope < -_SLACK))
        order[count] = i
        count += bits(real & ~settled) != 0
    store(state.intercept, 0, intercept)
    return count, total(where(real, gaps, 0)), total(where(real, objectives, 0))
