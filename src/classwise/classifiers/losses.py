"""The losses that classifiers minimise, and the step from scores to probabilities.

A binary loss is a function of the margin z = sign * score, where the sign is 1 for the positive
class and -1 for the other. Each takes a vector of margins and returns the loss with its first and
second derivatives; the compiler drops those that a caller does not use. Scores are C-ordered, of
shape (n_samples, n_scores), and a single column stands for two classes. The softmax subtracts each
row's maximum first, so that it cannot overflow.
"""

import numpy as np

from classwise.runtime.elementary import exp, log1p
from classwise.runtime.jit import inline, kernel
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    iota,
    lane,
    largest,
    load_part,
    maximum,
    minimum,
    splat,
    store_part,
    total,
    where,
)

LOG, HINGE, SQUARED_HINGE, MODIFIED_HUBER, PERCEPTRON = range(5)
SQUARED_ERROR, HUBER, INSENSITIVE, SQUARED_INSENSITIVE = range(5, 9)


@inline
def sigmoid(x: Vec) -> Vec:
    """Return 1 / (1 + e^-x), accurately in both tails."""
    small = exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


@inline
def log_loss(z: Vec) -> tuple[Vec, Vec, Vec]:
    """Return log(1 + e^-z) and its derivatives."""
    small = exp(-abs(z))
    large = 1 / (1 + small)
    return log1p(small) + maximum(0, -z), where(z < 0, -1, -small) * large, small * large * large


@inline
def hinge(z: Vec) -> tuple[Vec, Vec, Vec]:
    """Return max(0, 1 - z) and its derivatives; at z = 1 the subgradient is -1."""
    zero = splat(0, z)
    return maximum(0, 1 - z), where(z <= 1, -1, zero), zero


@inline
def squared_hinge(z: Vec) -> tuple[Vec, Vec, Vec]:
    """Return max(0, 1 - z)^2 and its derivatives."""
    violation = maximum(0, 1 - z)
    return violation * violation, -2 * violation, where(z < 1, 2, splat(0, z))


@inline
def _huber(excess: Vec, width: float) -> tuple[Vec, Vec, Vec]:
    """Return half the square of `excess`, continued as a line past `width`, and its derivatives."""
    inner = minimum(width, maximum(-width, excess))
    return inner * (excess - 0.5 * inner), inner, where(abs(excess) < width, 1, splat(0, excess))


@inline
def modified_huber(z: Vec) -> tuple[Vec, Vec, Vec]:
    """Return the squared hinge, continued as a line below z = -1, and its derivatives."""
    value, slope, curvature = _huber(minimum(0, z - 1), 2.0)
    return 2 * value, 2 * slope, where(z < 1, 2 * curvature, 0)


@inline
def margin_loss(kind: int, z: Vec, epsilon: float) -> tuple[Vec, Vec, Vec]:
    """Return the loss numbered `kind`. Those from regression treat the sign as their target."""
    if kind in (HINGE, PERCEPTRON):
        return hinge(z if kind == HINGE else z + 1)
    if kind == LOG:
        return log_loss(z)
    if kind == SQUARED_HINGE:
        return squared_hinge(z)
    if kind == MODIFIED_HUBER:
        return modified_huber(z)
    if kind in (SQUARED_ERROR, HUBER):
        return _huber(z - 1, epsilon if kind == HUBER else np.inf)
    inside = 1 + epsilon - abs(z - 1)
    value, slope, curvature = hinge(inside) if kind == INSENSITIVE else squared_hinge(inside)
    return value, where(z < 1, slope, -slope), curvature


@kernel
def margin_losses(
    kind: int,
    scores: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    hessian: bool = False,
    positive_weights: np.ndarray | None = None,
) -> float:
    """Return the weighted sum of `LOG` or `SQUARED_HINGE` losses, one-vs-rest.

    The scores are overwritten with its gradient, or if `hessian`, with the diagonal of its Hessian.
    With several scores, `positive_weights[k]` scales the weights of class k's rows in score k only.
    """
    binary = scores.shape[1] == 1
    n_outer, length = (1, scores.shape[0]) if binary else scores.shape
    ones = splat(scores.dtype.type(1), LANES)
    sums = splat(0.0, LANES)
    for i in range(n_outer):
        for k in range(0, length, LANES):
            at, count = (k, 0) if binary else (i, k), length - k
            if binary:
                sign = where(load_part(y, k, count, LANES) == 1, ones, -1)
                weight = load_part(weights, k, count, LANES)
            else:
                sign = where(iota(np.int32, LANES) == y[i] - k, ones, -1)
                weight = where(iota(np.int32, LANES) < count, ones * weights[i], 0)
                if positive_weights is not None:
                    weight *= where(sign > 0, ones * positive_weights[y[i]], 1)
            z = sign * load_part(scores, at, count, LANES)
            value, slope, curvature = log_loss(z) if kind == LOG else squared_hinge(z)
            sums += convert(weight * value, np.float64)
            store_part(scores, at, weight * (curvature if hessian else sign * slope), count)
    return total(sums)


@inline
def _shifted_exp(scores: np.ndarray, i: int, k: int, row_max: float) -> Vec:
    return exp(load_part(scores, (i, k), scores.shape[1] - k, LANES) - row_max)


@inline
def _max_and_sum_exp(scores: np.ndarray, i: int, skip: int) -> tuple[float, float]:
    """Return the maximum of row `i`, and its sum of e^(score - max) without the column `skip`."""
    width, columns = scores.shape[1], iota(np.int32, LANES)
    maxima = splat(scores[i, 0], LANES)
    for k in range(0, width, LANES):
        part = load_part(scores, (i, k), width - k, LANES)
        maxima = maximum(where(columns < width - k, part, maxima), maxima)
    row_max, sums = largest(maxima), splat(0, maxima)
    for k in range(0, width, LANES):
        sums += where(
            (columns < width - k) & (columns != skip - k), _shifted_exp(scores, i, k, row_max), 0
        )
    return row_max, total(sums)


@inline
def _write_shifted_exp(
    scores: np.ndarray, first: int, count: int, maxima: Vec, factors: Vec
) -> None:
    """Replace `count` rows by factor * e^(score - max), from lanes of `factors` and `maxima`."""
    for k in range(0, scores.shape[1], LANES):
        # Each row is loaded before the previous one is stored, to avoid a store-forwarding stall.
        next_values = _shifted_exp(scores, first, k, lane(maxima, 0))
        for r in range(count):
            values, next_row = next_values * lane(factors, r), min(r + 1, count - 1)
            next_values = _shifted_exp(scores, first + next_row, k, lane(maxima, next_row))
            store_part(scores, (first + r, k), values, scores.shape[1] - k)


@kernel
def softmax_rows(scores: np.ndarray) -> None:
    """Replace each row of scores by its probabilities."""
    for first in range(0, len(scores), LANES):
        count = min(LANES, len(scores) - first)
        maxima = sums = splat(scores.dtype.type(1), LANES)
        for r in range(count):
            row_max, row_sum = _max_and_sum_exp(scores, first + r, -1)
            this_lane = iota(np.int32, LANES) == r
            maxima, sums = where(this_lane, row_max, maxima), where(this_lane, row_sum, sums)
        _write_shifted_exp(scores, first, count, maxima, 1 / sums)


@kernel
def softmax_loss(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted sum of multinomial log losses; overwrite the scores with its gradient."""
    sums = splat(0.0, LANES)
    for first in range(0, len(scores), LANES):
        count = min(LANES, len(scores) - first)
        maxima = others = deficit = splat(scores.dtype.type(0), LANES)
        for r in range(count):
            # Summing the other classes separately keeps a small loss and its gradient accurate.
            row_max, row_sum = _max_and_sum_exp(scores, first + r, y[first + r])
            this_lane = iota(np.int32, LANES) == r
            maxima, others = where(this_lane, row_max, maxima), where(this_lane, row_sum, others)
            deficit = where(this_lane, row_max - scores[first + r, y[first + r]], deficit)
        true_class, weight = exp(-deficit), load_part(weights, first, count, LANES)
        sums += convert(weight * (log1p((true_class - 1) + others) + deficit), np.float64)
        factors = weight / (true_class + others)
        _write_shifted_exp(scores, first, count, maxima, factors)
        for r in range(count):
            scores[first + r, y[first + r]] = -lane(others * factors, r)
    return total(sums)


@kernel
def sigmoids(values: np.ndarray) -> None:
    """Replace each of the flat `values` by its sigmoid."""
    for k in range(0, values.size, LANES):
        count = values.size - k
        store_part(values, k, sigmoid(load_part(values, k, count, LANES)), count)


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Return a float64 column for each class: the sigmoid of one score, or the softmax of several.

    >>> probabilities(np.log([3.0]))
    array([[0.25, 0.75]])
    >>> probabilities(np.log([[1.0, 1.0, 2.0]]))
    array([[0.25, 0.25, 0.5 ]])
    """
    if scores.ndim == 2 and scores.shape[1] > 1:
        result = np.array(scores, np.float64, order="C")
        softmax_rows(result)
    else:
        result = np.empty((len(scores), 2))
        result[:, 1] = scores.ravel()
        np.negative(result[:, 1], out=result[:, 0])
        sigmoids(result.ravel())
    return result
