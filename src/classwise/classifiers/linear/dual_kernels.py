"""The kernels of dual coordinate descent (Hsieh and others, 2008), for a group of classes at once.

They keep the invariant coef = sum(alpha * sign * row). A step minimises the dual over one row's
alpha, which has a lane for each class, with all the other rows fixed.

A free intercept adds the constraint sum(alpha * sign) = 0. It is treated as a penalised intercept
whose penalty is recentred before each pass, which is the method of multipliers (Hestenes, 1969).
So is a penalised one, whose constraint is sum(alpha * sign) = intercept_penalty * intercept. Its
constant column can then be shorter than the problem's, which makes the rows less collinear.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.linear.class_groups import prefetch_upcoming_row, signs
from classwise.classifiers.losses import LOG, SQUARED_HINGE, hinge, log_loss, squared_hinge
from classwise.classifiers.rows import Rows, add_row, class_zeros, dot
from classwise.runtime.jit import inline, kernel
from classwise.runtime.random import shuffle
from classwise.runtime.scalar import prefetch, read
from classwise.runtime.vector import (
    Vec,
    bits,
    convert,
    iota,
    largest,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)

# The rows of `DualState.sums`. The balance is the sum of alpha * sign.
INTERCEPT, BALANCE = range(2)

_SHRINKING_MARGIN = 0.01  # How far beyond the margin a row must be to leave the active set.


class DualState(NamedTuple):
    """The rows, and the dual variables and coefficients of one group of classes."""

    X: Rows
    y: np.ndarray
    costs: np.ndarray
    norms: np.ndarray  # Squared, and including the intercept's column.
    positive_weights: np.ndarray
    alpha: np.ndarray
    coef: np.ndarray
    sums: np.ndarray
    first_class: int
    n_classes: int
    loss: int
    intercept_rate: float
    intercept_penalty: float  # 1 / intercept_scaling ** 2, which is 0 for a free intercept.
    min_gap_ratio: float  # A row is shrunk if its gap is below this times the mean so far.


@inline
def _sign_and_cost(state: DualState, i: int, like: Vec) -> tuple[Vec, Vec]:
    sign = signs(read(state.y, i), state.first_class, like)
    class_weight = where(sign > 0, load(state.positive_weights, 0, like), 1)
    return sign, maximum(1e-30, class_weight * read(state.costs, i))


@inline
def _upper_bound(loss: int, cost: Vec) -> Vec:
    return splat(np.inf, cost) if loss == SQUARED_HINGE else cost


@inline
def _hinge_step(loss: int, z: Vec, old: Vec, cost: Vec, norm: float) -> tuple[Vec, ...]:
    """Return the best alpha, the row's loss and gap, and how firmly alpha is at a bound."""
    squared, upper = loss == SQUARED_HINGE, _upper_bound(loss, cost)
    ridge = 0.5 / cost if squared else splat(0, cost)
    slope = z - 1 + ridge * old
    new = minimum(upper, maximum(0, old - slope / (norm + ridge)))
    value = cost * (squared_hinge(z)[0] if squared else hinge(z)[0])
    beyond = where(new == 0, slope, where(new == upper, -slope, 0))
    return new, value, value + old * (slope - 0.5 * ridge * old), beyond


@inline
def _log_step(z: Vec, old: Vec, cost: Vec, norm: float) -> tuple[Vec, ...]:
    """Like `_hinge_step`. Here alpha / cost tends to the probability of the other class.

    The step is Newton's with the largest curvature along its path, so it never overshoots. The
    gap is taken to second order.
    """
    value, slope, _ = log_loss(z)
    current, target = old / cost, -slope
    middle = maximum(minimum(current, target), minimum(maximum(current, target), 0.5))
    curvature, error = maximum(1e-30, middle * (1 - middle)), target - current
    new = old + cost * error / (1 + cost * norm * curvature)
    return new, cost * value, cost * error * error / (2 * curvature), splat(0, z)


@kernel
def run_passes(
    state: DualState,
    order: np.ndarray,
    random: np.ndarray,
    budget: int,
    target_gap: float,
    totals: np.ndarray,
) -> tuple[int, int]:
    """Pass over `order` until `target_gap` or `budget`; return the active count and the steps.

    The last pass's gap, loss, penalty and largest row gap are accumulated in `totals`.
    """
    n_steps = 0
    while True:
        count, gap, loss, penalty, max_row_gap = _one_pass(state, order)
        order, n_steps = order[:count], n_steps + len(order)
        if n_steps >= budget or gap <= target_gap or not count:
            totals[0] += gap
            totals[1] += loss
            totals[2] += penalty
            totals[3] = max(totals[3], max_row_gap)
            return count, n_steps
        shuffle(random, order, count)


@inline
def _one_pass(state: DualState, order: np.ndarray) -> tuple[int, float, float, float, float]:
    """Step through `order`, and move the active rows to its front.

    Return their number, and the sums of the rows' gaps, losses and penalties, as they stand just
    before each step; then the largest gap of a row over its cost. The squared norm of the
    coefficients is the sum of alpha times margin.
    """
    X, y, costs, norms, _, alpha, coef, sums = state[:8]
    zeros = class_zeros(coef)
    is_class = iota(np.int32, zeros) < state.n_classes  # The other lanes are padding.
    balance = load(sums, (BALANCE, 0), zeros)
    intercept = load(sums, (INTERCEPT, 0), zeros)
    intercept += state.intercept_rate * (balance - state.intercept_penalty * intercept)
    gaps = losses = coef_norms = convert(zeros, np.float64)
    count, max_row_gap = 0, zeros
    for step in range(len(order)):
        upcoming = prefetch_upcoming_row(X, y, costs, order, step)
        prefetch(alpha, (upcoming, 0))
        prefetch(norms, upcoming)
        i = read(order, step)
        sign, cost = _sign_and_cost(state, i, zeros)
        old = load(alpha, (i, 0), zeros)
        z = sign * (dot(X, i, coef) + intercept)
        if state.loss == LOG:
            new, loss, gap, beyond = _log_step(z, old, cost, read(norms, i))
        else:
            new, loss, gap, beyond = _hinge_step(state.loss, z, old, cost, read(norms, i))
        gaps += convert(gap, np.float64)
        max_row_gap = maximum(gap / cost, max_row_gap)
        losses += convert(loss, np.float64)
        coef_norms += convert(old * z, np.float64)
        new = where(is_class, new, 0)
        if bits(new != old):
            store(alpha, (i, 0), new)
            change = sign * (new - old)
            add_row(X, i, change, coef)
            intercept, balance = intercept + state.intercept_rate * change, balance + change
        order[count] = i
        has_large_gap = convert(gap, gaps) * step >= state.min_gap_ratio * gaps
        active = (beyond <= _SHRINKING_MARGIN) & (has_large_gap | (state.min_gap_ratio == 0))
        count += bits(is_class & active) != 0
    store(sums, (INTERCEPT, 0), intercept)
    store(sums, (BALANCE, 0), balance)
    gap_sum, loss_sum = total(where(is_class, gaps, 0)), total(where(is_class, losses, 0))
    return count, gap_sum, loss_sum, total(coef_norms) / 2, largest(where(is_class, max_row_gap, 0))


@kernel
def extrapolate(state: DualState, rows: np.ndarray, previous: np.ndarray, momentum: float) -> None:
    """Add `momentum * (alpha - previous)` to alpha, and store its old value in `previous`."""
    alpha, sums, moved = state.alpha, state.sums, class_zeros(state.coef)
    for i in rows:
        sign, cost = _sign_and_cost(state, i, moved)
        old = load(alpha, (i, 0), moved)
        new = old + momentum * (old - load(previous, (i, 0), moved))
        new = minimum(_upper_bound(state.loss, cost), maximum(0, new))
        store(previous, (i, 0), old)
        if bits(new != old):
            store(alpha, (i, 0), new)
            add_row(state.X, i, sign * (new - old), state.coef)
            moved += sign * (new - old)
    store(sums, (INTERCEPT, 0), load(sums, (INTERCEPT, 0), moved) + state.intercept_rate * moved)
    store(sums, (BALANCE, 0), load(sums, (BALANCE, 0), moved) + moved)
