"""The optimisers' step on a run of a layer's weights, fused with the penalty and the decay.

A learned scale for an input multiplies its row of first-layer weights. Only the product is stored:
the scale stretches the row's steps, and a step in the scale's logarithm grows the whole row. So
neither pass through the network knows of it, and it costs sparse input nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.mlp.layout import (
    BACK_START,
    BACK_STRIDE,
    N_INPUTS,
    N_UNITS,
    PAD,
    START,
    STRIDE,
)
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import Vec, lane, load, splat, sqrt, store, total, where

ADAM, MOMENTUM, NESTEROV, SUM_GRADIENTS = range(4)

# Dead units' weights and moments shrink for ever, and many CPUs are slow on subnormal numbers.
_NEGLIGIBLE = 1e-18
_SCALE_RATE = 6.0  # Times the weights' rate.


class Optimiser(NamedTuple):
    """The rule and its state. The moments lie like the weights, and then one for each scale."""

    kind: int
    first: np.ndarray  # Adam's mean gradient, SGD's velocity, or the sum of the gradients.
    second: np.ndarray
    scales: np.ndarray  # Empty unless they are learned.
    beta_1: float
    beta_2: float
    epsilon: float


def steps(rates: Any, shares: np.ndarray, alphas: Any, kept: Any) -> np.ndarray:
    """Return the numbers that change from batch to batch, a row for each.

    A share is one over the batch's weight, and `kept` is what decoupled decay leaves of a weight.
    """
    table = np.empty((len(shares), 4))
    table[:, 0], table[:, 1], table[:, 2], table[:, 3] = rates, shares, alphas, kept
    return table


@inline
def _flush(x: Vec) -> Vec:
    return where(abs(x) < _NEGLIGIBLE, 0, x)


@inline
def _advance(optimiser: Optimiser, at: int, gradient: Vec, rate: float) -> Vec:
    """Update the moments at `at`, and return the change of the parameters."""
    first, beta_1 = load(optimiser.first, at, gradient), optimiser.beta_1
    if optimiser.kind == ADAM:
        first = beta_1 * first + (1 - beta_1) * gradient
        squares = gradient * gradient + _NEGLIGIBLE**1.5
        second = optimiser.beta_2 * load(optimiser.second, at, gradient)
        second += (1 - optimiser.beta_2) * squares
        store(optimiser.second, at, second)
        change = -rate * first / (sqrt(second) + optimiser.epsilon)
    elif optimiser.kind == SUM_GRADIENTS:
        first, change = first + gradient, splat(0, gradient)
    else:
        first = beta_1 * first - rate * gradient
        change = beta_1 * first - rate * gradient if optimiser.kind == NESTEROV else first
    store(optimiser.first, at, _flush(first))
    return change


@subroutine
def update(
    weights: np.ndarray,
    layer: np.ndarray,
    start: int,
    gradient: np.ndarray,
    optimiser: Optimiser,
    step: np.ndarray,
) -> float:
    """Move the layer's rows from `start` on, and return the penalty that they had before."""
    penalty, rate, share = 0.0, step[0], step[1]
    for i in range(len(gradient)):
        row, at = start + i, layer[START] + (start + i) * layer[STRIDE]
        alpha, kept = (step[2], step[3]) if row < layer[N_INPUTS] else (0.0, 1.0)
        scaled = layer[START] == 0 and row < len(optimiser.scales)
        scale = optimiser.scales[row] if scaled else 1.0
        squares = outward = splat(weights.dtype.type(0), PAD)
        for k in range(0, gradient.shape[1], PAD):
            w = load(weights, at + k, PAD)
            g = (load(gradient, (i, k), PAD) + alpha * w) * share
            squares += w * w
            outward += w * g
            change = _advance(optimiser, at + k, scale * g, rate)
            store(weights, at + k, _flush(kept * w + scale * change))
        penalty += alpha / 2 * total(squares)
        if scaled:
            slope = splat(total(outward), 1)
            change_of_log = _advance(optimiser, len(weights) + row, slope, _SCALE_RATE * rate)
            growth = np.exp(lane(change_of_log, 0))
            optimiser.scales[row] *= growth
            for k in range(at, at + gradient.shape[1], PAD):
                store(weights, k, growth * load(weights, k, PAD))
    return penalty


@subroutine
def transpose_rows(
    weights: np.ndarray, transposed: np.ndarray, layer: np.ndarray, start: int, stop: int
) -> None:
    """Bring the transposed copy of a run of a layer's rows up to date."""
    stride, stop = layer[STRIDE], min(stop, layer[N_INPUTS])
    for unit in range(layer[N_UNITS]):
        source, target = layer[START] + unit, layer[BACK_START] + unit * layer[BACK_STRIDE]
        for row in range(start, stop):
            write(transposed, target + row, read(weights, source + row * stride))
