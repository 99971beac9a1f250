"""The kernels of dual coordinate descent, for a group of classes at once.

The coefficients are a sum of rows, each times its sign and a multiplier. A step moves one row's
multipliers, a lane a class, to their best values given all the others (Hsieh and others, 2008).

A free intercept needs the signed multipliers to sum to zero. It is treated as a penalised one whose
penalty is centred anew before each pass, which is the method of multipliers.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.linear.groups import look_ahead, signs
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

# The rows of `State.sums`. The balance is the sum of the signed multipliers.
INTERCEPT, BALANCE = range(2)

_SLACK = 0.01  # How far beyond the margin a row must be to sit out the rest of a round.


class State(NamedTuple):
    """The rows, and the multipliers and coefficients of one group of classes."""

    X: Rows
    y: np.ndarray
    costs: np.ndarray
    lengths: np.ndarray  # Squared, with the intercept's rate.
    own_weights: np.ndarray
    multipliers: np.ndarray
    coef: np.ndarray
    sums: np.ndarray
    first_class: int
    n_classes: int
    loss: int
    intercept_rate: float
    free_intercept: bool
    focus: float  # A row leaves play if its share of the gap is below this times the mean so far.


@inline
def _sign_and_cost(state: State, i: int, like: Vec) -> tuple[Vec, Vec]:
    sign = signs(read(state.y, i), state.first_class, like)
    own = where(sign > 0, load(state.own_weights, 0, like), 1)
    return sign, maximum(1e-30, own * read(state.costs, i))


@inline
def _limit(loss: int, cost: Vec) -> Vec:
    return splat(np.inf, cost) if loss == SQUARED_HINGE else cost


@inline
def _hinge_step(loss: int, z: Vec, old: Vec, cost: Vec, length: float) -> tuple[Vec, ...]:
    """Return the best multiplier, the row's loss, its share of the gap, and how far out it is."""
    squared, limit = loss == SQUARED_HINGE, _limit(loss, cost)
    ridge = 0.5 / cost if squared else splat(0, cost)
    slope = z - 1 + ridge * old
    new = minimum(limit, maximum(0, old - slope / (length + ridge)))
    value = cost * (squared_hinge(z)[0] if squared else hinge(z)[0])
    beyond = where(new == 0, slope, where(new == limit, -slope, 0))
    return new, value, value + old * (slope - 0.5 * ridge * old), beyond


@inline
def _log_step(z: Vec, old: Vec, cost: Vec, length: float) -> tuple[Vec, ...]:
    """Like `_hinge_step`. A multiplier's share of its cost tends to the chance of the other class.

    The step is Newton's with the most curvature that lies on its way, so it never overshoots. The
    gap is taken to second order.
    """
    value, slope, _ = log_loss(z)
    share, target = old / cost, -slope
    middle = maximum(minimum(share, target), minimum(maximum(share, target), 0.5))
    curvature, error = maximum(1e-30, middle * (1 - middle)), target - share
    new = old + cost * error / (1 + cost * length * curvature)
    return new, cost * value, cost * error * error / (2 * curvature), splat(0, z)


@kernel
def repeat_passes(
    state: State,
    order: np.ndarray,
    random: np.ndarray,
    budget: int,
    enough: float,
    totals: np.ndarray,
) -> tuple[int, int]:
    """Visit `order` until the gap is `enough`; return the rows left in play, and the steps."""
    spent = 0
    while True:
        count, gap, loss, penalty, worst = _visit(state, order)
        order, spent = order[:count], spent + len(order)
        if spent >= budget or gap <= enough or not count:
            totals[0] += gap
            totals[1] += loss
            totals[2] += penalty
            totals[3] = max(totals[3], worst)
            return count, spent
        shuffle(random, order, count)


@inline
def _visit(state: State, order: np.ndarray) -> tuple[int, float, float, float, float]:
    """Step through `order`, and move the rows still in play to its front.

    Return their number, and the sums of each row's share of the gap, the loss and the penalty, as
    they stand just before its step; then the largest share of the gap over its row's cost. The
    squared norm of the coefficients is the sum of multiplier times margin.
    """
    X, y, costs, lengths, _, multipliers, coef, sums = state[:8]
    zeros = class_zeros(coef)
    real, balance = iota(np.int32, zeros) < state.n_classes, load(sums, (BALANCE, 0), zeros)
    intercept = load(sums, (INTERCEPT, 0), zeros)
    intercept += state.free_intercept * state.intercept_rate * balance
    gaps = losses = norms = convert(zeros, np.float64)
    count, worst = 0, zeros
    for step in range(len(order)):
        later = look_ahead(X, y, costs, order, step)
        prefetch(multipliers, (later, 0))
        prefetch(lengths, later)
        i = read(order, step)
        sign, cost = _sign_and_cost(state, i, zeros)
        old, z = load(multipliers, (i, 0), zeros), sign * (dot(X, i, coef) + intercept)
        if state.loss == LOG:
            new, loss, gap, beyond = _log_step(z, old, cost, read(lengths, i))
        else:
            new, loss, gap, beyond = _hinge_step(state.loss, z, old, cost, read(lengths, i))
        gaps += convert(gap, np.float64)
        worst = maximum(gap / cost, worst)
        losses += convert(loss, np.float64)
        norms += convert(old * z, np.float64)
        new = where(real, new, 0)
        if bits(new != old):
            store(multipliers, (i, 0), new)
            change = sign * (new - old)
            add_row(X, i, change, coef)
            intercept, balance = intercept + state.intercept_rate * change, balance + change
        order[count] = i
        pressing = convert(gap, gaps) * step >= state.focus * gaps
        count += bits(real & (beyond <= _SLACK) & (pressing | (state.focus == 0))) != 0
    store(sums, (INTERCEPT, 0), intercept)
    store(sums, (BALANCE, 0), balance)
    gaps, losses, worst = where(real, gaps, 0), where(real, losses, 0), where(real, worst, 0)
    return count, total(gaps), total(losses), total(norms) / 2, largest(worst)


@kernel
def push_on(state: State, rows: np.ndarray, before: np.ndarray, momentum: float) -> None:
    """Move the multipliers on by `momentum` times their change since `before`, which catches up."""
    multipliers, sums, moved = state.multipliers, state.sums, class_zeros(state.coef)
    for i in rows:
        sign, cost = _sign_and_cost(state, i, moved)
        old = load(multipliers, (i, 0), moved)
        new = old + momentum * (old - load(before, (i, 0), moved))
        new = minimum(_limit(state.loss, cost), maximum(0, new))
        store(before, (i, 0), old)
        if bits(new != old):
            store(multipliers, (i, 0), new)
            add_row(state.X, i, sign * (new - old), state.coef)
            moved += sign * (new - old)
    store(sums, (INTERCEPT, 0), load(sums, (INTERCEPT, 0), moved) + state.intercept_rate * moved)
    store(sums, (BALANCE, 0), load(sums, (BALANCE, 0), moved) + moved)
