"""The optimisers' update of a block of weights, fused with the L2 penalty and the weight decay.

With gradient g, the updates are:

    momentum (Polyak, 1964):             m = beta_1 m - rate g;  w += m
    Nesterov (Sutskever et al., 2013):   the same m;  w += beta_1 m - rate g
    Adam (Kingma and Ba, 2015):          w -= rate m / (sqrt(v) + epsilon)

where Adam's m and v are moving averages of g and g^2, and its bias correction is part of the rate.
Weight decay is decoupled, as in AdamW (Loshchilov and Hutter, 2019).

A learned input scale (as in RealMLP; Holzmüller et al., 2024) multiplies that feature's row of
first-layer weights. Only the product is stored: the scale multiplies the row's updates, and an
update of its logarithm rescales the row. So the forward and backward passes need no code for it.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.mlp.layout import (
    N_INPUTS,
    N_UNITS,
    PAD,
    START,
    STRIDE,
    T_START,
    T_STRIDE,
)
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import Vec, lane, load, splat, sqrt, store, total, where

ADAM, MOMENTUM, NESTEROV, SUM_GRADIENTS = range(4)

# Dead units' weights and moments decay for ever, and many CPUs are slow on subnormal numbers.
_NEGLIGIBLE = 1e-18
_SCALE_RATE_FACTOR = 6.0  # The input scales' learning rate, relative to the weights'.


class Optimiser(NamedTuple):
    """An update rule and its state. Moments are laid out as the weights, then the input scales."""

    kind: int
    first_moment: np.ndarray  # Or SGD's velocity, or for L-BFGS the sum of the gradients.
    second_moment: np.ndarray
    scales: np.ndarray  # Empty unless they are learned.
    beta_1: float
    beta_2: float
    epsilon: float


def step_table(
    rates: Any, normalisers: np.ndarray, alphas: Any, decay: Any, shares: Any = 0
) -> np.ndarray:
    """Return a row of (rate, normaliser, alpha, decay, share) for each batch.

    The normaliser is one over the batch's total weight, decay is the factor of weight decay, and
    share is the new weights' part in their moving average.
    """
    table = np.empty((len(normalisers), 5))
    for column, values in enumerate((rates, normalisers, alphas, decay, shares)):
        table[:, column] = values
    return table


@inline
def _flush_to_zero(x: Vec) -> Vec:
    return where(abs(x) < _NEGLIGIBLE, 0, x)


@inline
def _update_moments(optimiser: Optimiser, offset: int, gradient: Vec, rate: float) -> Vec:
    """Update the moments at `offset`, and return the change of the parameters."""
    first_moment, beta_1 = load(optimiser.first_moment, offset, gradient), optimiser.beta_1
    if optimiser.kind == ADAM:
        first_moment = beta_1 * first_moment + (1 - beta_1) * gradient
        squares = gradient * gradient + _NEGLIGIBLE**1.5
        second_moment = optimiser.beta_2 * load(optimiser.second_moment, offset, gradient)
        second_moment += (1 - optimiser.beta_2) * squares
        store(optimiser.second_moment, offset, second_moment)
        change = -rate * first_moment / (sqrt(second_moment) + optimiser.epsilon)
    elif optimiser.kind == SUM_GRADIENTS:
        first_moment, change = first_moment + gradient, splat(0, gradient)
    else:
        first_moment = beta_1 * first_moment - rate * gradient
        look_ahead = beta_1 * first_moment - rate * gradient
        change = look_ahead if optimiser.kind == NESTEROV else first_moment
    store(optimiser.first_moment, offset, _flush_to_zero(first_moment))
    return change


@subroutine
def update(
    weights: np.ndarray,
    layer: np.ndarray,
    start: int,
    gradient: np.ndarray,
    optimiser: Optimiser,
    step: np.ndarray,
    rate_factor: float,
) -> float:
    """Update the layer's weight rows from `start` on, and return their L2 penalty before that."""
    penalty, rate, normaliser = 0.0, rate_factor * step[0], step[1]
    for i in range(len(gradient)):
        row = start + i
        offset = layer[START] + row * layer[STRIDE]
        is_bias = row >= layer[N_INPUTS]
        alpha, decay = (0.0, 1.0) if is_bias else (step[2], step[3])
        has_scale = layer[START] == 0 and row < len(optimiser.scales)
        scale = optimiser.scales[row] if has_scale else 1.0
        squares = log_scale_terms = splat(weights.dtype.type(0), PAD)
        for k in range(0, gradient.shape[1], PAD):
            w = load(weights, offset + k, PAD)
            g = (load(gradient, (i, k), PAD) + alpha * w) * normaliser
            squares += w * w
            log_scale_terms += w * g
            change = _update_moments(optimiser, offset + k, scale * g, rate)
            store(weights, offset + k, _flush_to_zero(decay * w + scale * change))
        penalty += alpha / 2 * total(squares)
        if has_scale:
            log_gradient = splat(total(log_scale_terms), 1)
            scale_rate = _SCALE_RATE_FACTOR * step[0]
            log_change = _update_moments(optimiser, len(weights) + row, log_gradient, scale_rate)
            growth = np.exp(lane(log_change, 0))
            optimiser.scales[row] *= growth
            for k in range(offset, offset + gradient.shape[1], PAD):
                store(weights, k, growth * load(weights, k, PAD))
    return penalty


@inline
def update_average(
    weights: np.ndarray, average: np.ndarray, layer: np.ndarray, start: int, stop: int, share: float
) -> None:
    """Move the layer's rows of `average` from `start` to `stop` towards those of `weights`."""
    for k in range(layer[START] + start * layer[STRIDE], layer[START] + stop * layer[STRIDE], PAD):
        old = load(average, k, PAD)
        store(average, k, _flush_to_zero(old + share * (load(weights, k, PAD) - old)))


@subroutine
def update_transposed(
    weights: np.ndarray, transposed: np.ndarray, layer: np.ndarray, start: int, stop: int
) -> None:
    """Copy the layer's weight rows from `start` to `stop` into its transposed copy."""
    stride, stop = layer[STRIDE], min(stop, layer[N_INPUTS])
    for unit in range(layer[N_UNITS]):
        source, target = layer[START] + unit, layer[T_START] + unit * layer[T_STRIDE]
        for row in range(start, stop):
            write(transposed, target + row, read(weights, source + row * stride))
