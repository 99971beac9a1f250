"""Dual coordinate descent for the hinge and squared hinge losses under an L2 penalty.

The coefficients are a sum of rows, each times its sign and a multiplier. A step sets one row's
multipliers, a lane a class, to their best values given all the others (Hsieh and others, 2008).
A round is a pass over every row, then passes over only those that are still in play. It ends when
the duality gap, which bounds the distance from the optimum, is small beside the objective.
"""

import numpy as np

from classwise.classifiers.linear.groups import Group, for_groups, look_ahead, short_runs, signs
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.linear.problem import Fit, Problem
from classwise.classifiers.linear.rows import (
    Rows,
    add_row,
    as_rows,
    class_zeros,
    dot,
    squared_lengths,
)
from classwise.classifiers.losses import SQUARED_HINGE, hinge, squared_hinge
from classwise.runtime.jit import kernel
from classwise.runtime.random import shuffle, stream
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.tile import aligned_zeros
from classwise.runtime.vector import bits, convert, iota, load, maximum, minimum, store, where

_PASSES_A_ROUND = 3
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
        predictor.coef[:, group.start : group.stop] = group.unpadded(dual.coef, X)
        predictor.intercept[group.start : group.stop] = dual.intercept[: group.size]
        return n_iter, converged

    n_iters, converged = zip(*for_groups(solve, problem.n_scores), strict=True)
    return Fit(predictor, max(n_iters), all(converged))


class _Dual:
    """The multipliers and coefficients of one group of classes."""

    def __init__(
        self, problem: Problem, group: Group, costs: np.ndarray, lengths: np.ndarray, seed: int
    ) -> None:
        X = self._X = problem.X
        self.coef, self.intercept = group.block(X), np.zeros(group.lanes, X.dtype)
        multipliers = aligned_zeros((X.shape[0], group.lanes), X.dtype)
        self._order, self._random = np.flatnonzero(costs), stream(seed)
        own = np.zeros(group.lanes, X.dtype)
        own[: group.size] = problem.own_factors[group.start : group.stop]
        rows = as_rows(X), problem.y, costs, lengths
        self._data = *rows, own, multipliers, self.coef, self.intercept
        squared = problem.loss == SQUARED_HINGE
        self._settings = group.first_class, group.size, squared, problem.intercept_scaling**2.0
        self._lanes = group.lanes

    def round(self, tol: float) -> bool:
        """Improve the multipliers, and return whether the gap was within `tol`."""
        rows, gap, objective = self._pass(self._order)
        if gap <= tol * objective:
            return True
        budget, left = _PASSES_A_ROUND * len(self._order), gap
        while budget > 0 and left > max(gap / 10, tol * objective / 2):
            budget -= len(rows) + 200  # A call costs as much as some rows do.
            rows, left, _ = self._pass(rows)
        return False

    def _pass(self, order: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Visit rows at random; return those still in play, their gap, and their objective."""
        shuffle(self._random, order, len(order))
        sums, kept, count = np.zeros((2, self._lanes)), np.empty_like(order), 0
        for run in short_runs(self._X, order):
            count += _visit(*self._data, *self._settings, run, kept[count:], sums)
        gap, objective = sums[:, : self._settings[1]].sum(axis=1)
        return kept[:count], gap, objective


@kernel
def _visit(
    X: Rows,
    y: np.ndarray,
    costs: np.ndarray,
    lengths: np.ndarray,
    own_weights: np.ndarray,
    multipliers: np.ndarray,
    coef: np.ndarray,
    intercepts: np.ndarray,
    first_class: int,
    n_classes: int,
    squared: bool,
    intercept_rate: float,
    order: np.ndarray,
    kept: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Step through `order`; list the rows still in play in `kept`, and return their number.

    Each row's share of the gap and of the primal objective is added to `sums`, as it stands just
    before its step. The squared norm of the coefficients is the sum of multiplier times margin.
    """
    zeros = class_zeros(coef)
    real = iota(np.int32, zeros) < n_classes
    intercept = load(intercepts, 0, zeros)
    gaps, objectives = load(sums, (0, 0), zeros), load(sums, (1, 0), zeros)
    count = 0
    for step in range(len(order)):
        later = look_ahead(X, y, costs, order, step)
        prefetch(multipliers, (later, 0))
        prefetch(lengths, later)
        i = read(order, step)
        sign = signs(read(y, i), first_class, zeros)
        cost = maximum(1e-30, where(sign > 0, load(own_weights, 0, zeros), 1) * read(costs, i))
        ridge, limit = (0.5 / cost, zeros + np.inf) if squared else (zeros, cost)
        old, z = load(multipliers, (i, 0), zeros), sign * (dot(X, i, coef) + intercept)
        slope = z - 1 + ridge * old
        new = where(real, minimum(limit, maximum(0, old - slope / (read(lengths, i) + ridge))), 0)
        loss = cost * (squared_hinge(z)[0] if squared else hinge(z)[0])
        gaps += convert(loss + old * (slope - 0.5 * ridge * old), np.float64)
        objectives += convert(loss + 0.5 * old * z, np.float64)
        if bits(new != old):
            store(multipliers, (i, 0), new)
            change = sign * (new - old)
            add_row(X, i, change, coef)
            intercept += intercept_rate * change
        settled = ((new == 0) & (slope > _SLACK)) | ((new == limit) & (slope < -_SLACK))
        kept[count] = i
        count += bits(real & ~settled) != 0
    store(intercepts, 0, intercept)
    store(sums, (0, 0), gaps)
    store(sums, (1, 0), objectives)
    return count
