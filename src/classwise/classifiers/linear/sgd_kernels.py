"""The kernel of stochastic gradient descent: a step for each row, for a group of classes at once.

A step is w <- (1 - rate * l2) * w - rate * weight * loss'(z) * sign * x, and touches only the row's
stored features:

- w is stored as `scale * coef`, so the L2 penalty shrinks one number for each class.
- Its running sum, for averaging, is `sums + scale_sum * coef` (Bottou, 2012).
- The L1 penalty is cumulative: a feature gets what it has missed when it is next seen (Tsuruoka,
  Tsujii and Ananiadou, 2009).

Between calls, `scale` is 1 and `scale_sum` is 0. The passive-aggressive steps are PA-I and PA-II of
Crammer and others (2006).
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.linear.class_groups import prefetch_upcoming_row, signs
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

# The rows of a group's float64 state, with a lane per class.
# A class that has stopped has a rate factor of 0.
INTERCEPT, PENALTY, INTERCEPT_SUM, RATE_FACTOR, L1_TOTAL, POSITIVE_WEIGHT, LOSS = range(7)
# The least error so far, the epochs since it fell by `tol`, and the sum of their intercepts.
BEST_ERROR, N_STALLED, STALLED_INTERCEPT = range(7, 10)
N_STATES = 10

_MAX_GRADIENT = 1e12
_MIN_SCALE = 0.01  # Below it, the running sum would be the difference of large numbers.


class StepRule(NamedTuple):
    """What a step needs to know. The rate at time t is `rate / (t + delay) ** power`."""

    loss: int
    epsilon: float
    l2: float
    l1: float
    passive_aggressive: int  # 1 for PA-I, 2 for PA-II, else 0.
    rate: float
    delay: float
    power: float
    intercept_rate: float
    average_from: float


@inline
def _learning_rate(rule: StepRule, t: float) -> float:
    age = t + rule.delay
    if rule.power == 0:
        return rule.rate
    return rule.rate / (age if rule.power == 1 else age**rule.power)


@subroutine
def _flush_scale(
    rule: StepRule, coef: np.ndarray, sums: np.ndarray, scale: Vec, scale_sum: Vec
) -> Vec:
    """Multiply the scale into `coef`, bring `sums` up to date, and return the penalty."""
    like, penalty = splat(coef.dtype.type(0), LANES), splat(0.0, LANES)
    for j in range(0, len(coef), LANES if coef.ndim == 1 else 1):
        at = feature_index(j, coef)
        values = load(coef, at, like)
        if len(sums):
            store(sums, at, load(sums, at, like) + per_entry(scale_sum, like) * values)
        values *= per_entry(scale, like)
        store(coef, at, values)
        size = abs(convert(values, penalty))
        penalty += size * (rule.l1 + 0.5 * rule.l2 * size)
    return per_class(penalty, coef)


@subroutine
def _apply_l1(
    X: Rows, i: int, arrays: tuple[np.ndarray, ...], l1_total: Vec, scale: Vec, scale_sum: Vec
) -> None:
    """Move the row's features towards zero by their outstanding L1 penalty, clipping at zero."""
    coef, sums, l1_applied = arrays
    like = entry_zeros(X, coef)
    total = per_entry(l1_total, like)
    size, inverse = per_entry(scale, like), per_entry(1 / scale, like)
    start, stop = span(X, i)
    for position in range(start, stop, stride(X, coef)):
        at = entry(X, i, position, coef)[0]
        old, applied = load(coef, at, like), load(l1_applied, at, like)
        lowered = maximum(0, old - (total + applied) * inverse)
        raised = minimum(0, old + (total - applied) * inverse)
        new = where(total == 0, old, where(old > 0, lowered, where(old < 0, raised, 0)))
        store(coef, at, new)
        store(l1_applied, at, applied + size * (new - old))
        if len(sums):
            store(sums, at, load(sums, at, like) - per_entry(scale_sum, like) * (new - old))


@kernel
def take_steps(
    X: Rows,
    y: np.ndarray,
    weights: np.ndarray,
    norms: np.ndarray,
    arrays: tuple[np.ndarray, ...],
    state: np.ndarray,
    first_class: int,
    rule: StepRule,
    order: np.ndarray,
    t: float,
) -> None:
    """Step through the rows in `order`, from the time `t`.

    `arrays` holds the coefficients, their running sum and the L1 penalty applied, in one layout;
    the last two, and the rows' squared `norms`, are empty where the rule has no use for them.
    """
    coef, sums, _ = arrays
    like = class_zeros(coef)
    intercept = load(state, (INTERCEPT, 0), like)
    intercept_sum = load(state, (INTERCEPT_SUM, 0), like)
    rate_factor = load(state, (RATE_FACTOR, 0), like)
    l1_total = load(state, (L1_TOTAL, 0), like)
    positive_weight = load(state, (POSITIVE_WEIGHT, 0), like)
    losses = load(state, (LOSS, 0), like)
    scale, scale_sum = splat(1, rate_factor), splat(0, rate_factor)
    for step in range(len(order)):
        prefetch_upcoming_row(X, y, weights, order, step)
        i = read(order, step)
        sign = signs(read(y, i), first_class, like)
        z = sign * (dot(X, i, coef) * convert(scale, like) + convert(intercept, like))
        value, slope, _ = margin_loss(rule.loss, z, rule.epsilon)
        loss, rate = convert(value, rate_factor), _learning_rate(rule, t + step) * rate_factor
        losses += loss
        scale *= maximum(1e-9, 1 - rule.l2 * rate)
        if bits(slope != 0):
            if rule.passive_aggressive == 1:
                update = minimum(rate, loss / max(norms[i], 1e-30))
            elif rule.passive_aggressive == 2:
                update = rate_factor * loss / (norms[i] + 0.5 / rule.rate)
            else:
                clipped = minimum(_MAX_GRADIENT, maximum(-_MAX_GRADIENT, -slope))
                update = rate * convert(clipped, rate)
            update *= where(sign > 0, positive_weight, -1) * read(weights, i)
            intercept += rule.intercept_rate * update
            change = convert(update, like) / convert(scale, like)
            add_row(X, i, change, coef)
            if len(sums):
                add_row(X, i, -change * convert(scale_sum, like), sums)
        if rule.l1:
            l1_total += rule.l1 * rate
            _apply_l1(X, i, arrays, where(rate_factor > 0, l1_total, 0), scale, scale_sum)
        if t + step >= rule.average_from:
            scale_sum += where(rate_factor > 0, scale, 0)
            intercept_sum += where(rate_factor > 0, intercept, 0)
        if bits(scale < _MIN_SCALE) or step == len(order) - 1:
            store(state, (PENALTY, 0), _flush_scale(rule, coef, sums, scale, scale_sum))
            scale, scale_sum = splat(1, rate_factor), splat(0, rate_factor)
    store(state, (INTERCEPT, 0), intercept)
    store(state, (INTERCEPT_SUM, 0), intercept_sum)
    store(state, (L1_TOTAL, 0), l1_total)
    store(state, (LOSS, 0), losses)


@kernel
def record_epoch(
    state: np.ndarray,
    error_weights: tuple[float, float],
    tol: float,
    coef: np.ndarray,
    stalled: np.ndarray,
) -> float:
    """Update the stopping state. An epoch's error is `error_weights` times (loss, penalty).

    Unless it is empty, `stalled` sums each class's coefficients over consecutive epochs that have
    not improved by `tol`. Return the most such epochs that a class has had.
    """
    like = class_zeros(coef)
    loss, penalty = load(state, (LOSS, 0), like), load(state, (PENALTY, 0), like)
    error = error_weights[0] * loss + error_weights[1] * penalty
    best, moving = load(state, (BEST_ERROR, 0), like), load(state, (RATE_FACTOR, 0), like) > 0
    n_stalled = where(moving & (error > best - tol), load(state, (N_STALLED, 0), like) + 1, 0)
    store(state, (BEST_ERROR, 0), minimum(best, error))
    store(state, (N_STALLED, 0), n_stalled)
    if len(stalled) and largest(n_stalled):
        earlier = where(n_stalled > 1, load(state, (STALLED_INTERCEPT, 0), like), 0)
        store(state, (STALLED_INTERCEPT, 0), earlier + load(state, (INTERCEPT, 0), like))
        continues = per_entry(n_stalled, splat(coef.dtype.type(0), LANES)) > 1
        for j in range(0, len(coef), LANES if coef.ndim == 1 else 1):
            at = feature_index(j, coef)
            store(
                stalled, at, where(continues, load(stalled, at, LANES), 0) + load(coef, at, LANES)
            )
    return largest(n_stalled)
