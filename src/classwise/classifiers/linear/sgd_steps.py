"""The kernel of stochastic gradient descent: one step a row, for a group of classes at once.

A step touches only the row's stored features. The coefficients are `scale * coef`, so the L2
penalty shrinks one number a class. Their running sum, for averaging, is `sums + carried * coef`
(Bottou, 2012). The L1 penalty that a feature has missed is applied when it is next seen
(Tsuruoka and others, 2009). Between calls the scale is 1 and nothing is carried.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.linear.groups import look_ahead, signs
from classwise.classifiers.losses import margin_loss
from classwise.classifiers.rows import (
    Rows,
    add_row,
    class_zeros,
    dot,
    entry,
    entry_zeros,
    feature_index,
    per_class,
    per_entry,
    span,
    stride,
)
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.scalar import read
from classwise.runtime.vector import (
    LANES,
    Vec,
    bits,
    convert,
    largest,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

# The rows of a group's float64 state, each with a lane a class. A finished class has a pace of 0.
INTERCEPT, PENALTY, INTERCEPT_SUM, PACE, OWED, OWN_WEIGHT, LOSS = range(7)
# The least error so far, the epochs since one gained enough, and the sum of their intercepts.
BEST, WAITED, STALLED_INTERCEPT = range(7, 10)
N_STATES = 10

_STEEPEST = 1e12
_SMALLEST_SCALE = 0.01  # Below it, the running sum would be the difference of large numbers.


class StepRule(NamedTuple):
    """What a step needs to know. The rate at time t is `rate / (t + delay) ** power`."""

    loss: int
    epsilon: float
    l2: float
    l1: float
    passive: int  # 1 or 2 for the passive-aggressive steps of those names, else 0.
    rate: float
    delay: float
    power: float
    intercept_rate: float
    average_from: float


@inline
def _rate(rule: StepRule, t: float) -> float:
    age = t + rule.delay
    if rule.power == 0:
        return rule.rate
    return rule.rate / (age if rule.power == 1 else age**rule.power)


@subroutine
def _settle(rule: StepRule, coef: np.ndarray, sums: np.ndarray, scale: Vec, carried: Vec) -> Vec:
    """Multiply the scale into `coef`, add what is carried to `sums`, and return the penalty."""
    like, penalty = splat(coef.dtype.type(0), LANES), splat(0.0, LANES)
    for j in range(0, len(coef), LANES if coef.ndim == 1 else 1):
        at = feature_index(j, coef)
        values = load(coef, at, like)
        if len(sums):
            store(sums, at, load(sums, at, like) + per_entry(carried, like) * values)
        values *= per_entry(scale, like)
        store(coef, at, values)
        size = abs(convert(values, penalty))
        penalty += size * (rule.l1 + 0.5 * rule.l2 * size)
    return per_class(penalty, coef)


@subroutine
def _truncate(
    X: Rows, i: int, arrays: tuple[np.ndarray, ...], owed: Vec, scale: Vec, carried: Vec
) -> None:
    """Move the row's features towards zero by what they owe to the L1 penalty, and no further."""
    coef, sums, paid = arrays
    like = entry_zeros(X, coef)
    due, size, inverse = per_entry(owed, like), per_entry(scale, like), per_entry(1 / scale, like)
    start, stop = span(X, i)
    for position in range(start, stop, stride(X, coef)):
        at = entry(X, i, position, coef)[0]
        old, so_far = load(coef, at, like), load(paid, at, like)
        lowered = maximum(0, old - (due + so_far) * inverse)
        raised = minimum(0, old + (due - so_far) * inverse)
        new = where(due == 0, old, where(old > 0, lowered, where(old < 0, raised, 0)))
        store(coef, at, new)
        store(paid, at, so_far + size * (new - old))
        if len(sums):
            store(sums, at, load(sums, at, like) - per_entry(carried, like) * (new - old))


@kernel
def take_steps(
    X: Rows,
    y: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    arrays: tuple[np.ndarray, ...],
    state: np.ndarray,
    first_class: int,
    rule: StepRule,
    order: np.ndarray,
    t: float,
) -> None:
    """Step through the rows in `order`, from the time `t`.

    `arrays` holds the coefficients, their running sum and the L1 penalty paid, all in one layout;
    the last two, and the rows' squared `lengths`, are empty where the rule has no use for them.
    """
    coef, sums, _ = arrays
    like = class_zeros(coef)
    intercept, pace = load(state, (INTERCEPT, 0), like), load(state, (PACE, 0), like)
    intercept_sum, owed = load(state, (INTERCEPT_SUM, 0), like), load(state, (OWED, 0), like)
    own_weight, losses = load(state, (OWN_WEIGHT, 0), like), load(state, (LOSS, 0), like)
    scale, carried = splat(1, pace), splat(0, pace)
    for step in range(len(order)):
        look_ahead(X, y, weights, order, step)
        i = read(order, step)
        sign = signs(read(y, i), first_class, like)
        z = sign * (dot(X, i, coef) * convert(scale, like) + convert(intercept, like))
        value, slope, _ = margin_loss(rule.loss, z, rule.epsilon)
        loss, rate = convert(value, pace), _rate(rule, t + step) * pace
        losses += loss
        scale *= maximum(1e-9, 1 - rule.l2 * rate)
        if bits(slope != 0):
            if rule.passive == 1:
                update = minimum(rate, loss / max(lengths[i], 1e-30))
            elif rule.passive == 2:
                update = pace * loss / (lengths[i] + 0.5 / rule.rate)
            else:
                update = rate * convert(minimum(_STEEPEST, maximum(-_STEEPEST, -slope)), pace)
            update *= where(sign > 0, own_weight, -1) * read(weights, i)
            intercept += rule.intercept_rate * update
            change = convert(update, like) / convert(scale, like)
            add_row(X, i, change, coef)
            if len(sums):
                add_row(X, i, -change * convert(carried, like), sums)
        if rule.l1:
            owed += rule.l1 * rate
            _truncate(X, i, arrays, where(pace > 0, owed, 0), scale, carried)
        if t + step >= rule.average_from:
            carried += where(pace > 0, scale, 0)
            intercept_sum += where(pace > 0, intercept, 0)
        if bits(scale < _SMALLEST_SCALE) or step == len(order) - 1:
            store(state, (PENALTY, 0), _settle(rule, coef, sums, scale, carried))
            scale, carried = splat(1, pace), splat(0, pace)
    store(state, (INTERCEPT, 0), intercept)
    store(state, (INTERCEPT_SUM, 0), intercept_sum)
    store(state, (OWED, 0), owed)
    store(state, (LOSS, 0), losses)


@kernel
def tally(
    state: np.ndarray,
    shares: tuple[float, float],
    tol: float,
    coef: np.ndarray,
    stalled: np.ndarray,
) -> float:
    """Count an epoch, whose error has these `shares` of its loss and of its penalty.

    Unless it is empty, `stalled` sums each class's coefficients over the epochs in a row that have
    not gained `tol`. Return the most such epochs that a class has had.
    """
    like = class_zeros(coef)
    error = shares[0] * load(state, (LOSS, 0), like) + shares[1] * load(state, (PENALTY, 0), like)
    best, moving = load(state, (BEST, 0), like), load(state, (PACE, 0), like) > 0
    waited = where(moving & (error > best - tol), load(state, (WAITED, 0), like) + 1, 0)
    store(state, (BEST, 0), minimum(best, error))
    store(state, (WAITED, 0), waited)
    if len(stalled) and largest(waited):
        earlier = where(waited > 1, load(state, (STALLED_INTERCEPT, 0), like), 0)
        store(state, (STALLED_INTERCEPT, 0), earlier + load(state, (INTERCEPT, 0), like))
        kept = per_entry(waited, splat(coef.dtype.type(0), LANES)) > 1
        for j in range(0, len(coef), LANES if coef.ndim == 1 else 1):
            at = feature_index(j, coef)
            store(stalled, at, where(kept, load(stalled, at, LANES), 0) + load(coef, at, LANES))
    return largest(waited)
