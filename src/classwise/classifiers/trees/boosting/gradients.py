"""From scores to gradients, and from gradients to packed words.

Scores lie class by class, so a vector holds one class of neighbouring rows, and a softmax needs no
sum across lanes. Only each row's top score and normaliser are kept from it. A class's derivatives
are found from those when they are needed, which is always before its tree changes its scores.
"""

import numpy as np

from classwise.classifiers.losses import log_loss
from classwise.classifiers.trees.boosting.layout import GROUP
from classwise.classifiers.trees.boosting.state import CHUNK, Record, Targets
from classwise.runtime.elementary import exp, log
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.vector import (
    Vec,
    convert,
    floor,
    iota,
    load,
    maximum,
    splat,
    store,
    total,
    where,
)

_ZERO = np.float32(0)
_LEAST_SCORE = -50
_NEGLIGIBLE = 1e-15  # Squares of smaller derivatives would be subnormal, which is slow.


@inline
def mix(counters: Vec) -> Vec:
    """Return 32 well-mixed bits for each lane of uint32."""
    word = counters * 0x9E3779B1
    word = (word ^ (word >> 15)) * 0x85EBCA6B
    word = (word ^ (word >> 13)) * 0xC2B2AE35
    return word ^ (word >> 16)


@inline
def _fraction(bits: Vec) -> Vec:
    """Return the low 16 bits as a float between 0 and 1."""
    return (convert(convert(bits & 0xFFFF, np.int32), np.float32) + 0.5) * 2.0**-16


@inline
def _flushed(gradient: Vec, hessian: Vec) -> tuple[Vec, Vec]:
    return where(abs(gradient) > _NEGLIGIBLE, gradient, 0), where(hessian > _NEGLIGIBLE, hessian, 0)


@inline
def _store_pair(out: np.ndarray, i: int, pair: tuple[Vec, Vec]) -> None:
    store(out, (0, i), pair[0])
    store(out, (1, i), pair[1])


@inline
def _softmax(scores: np.ndarray, y: Vec, i: int, out: np.ndarray) -> Vec:
    """Store the top score and the normaliser of the rows from `i` on, and return their losses."""
    top = load(scores, (0, i), GROUP)
    for k in range(1, len(scores)):
        top = maximum(top, load(scores, (k, i), GROUP))
    mass = own = splat(_ZERO, GROUP)
    for k in range(len(scores)):
        shifted = load(scores, (k, i), GROUP) - top
        mass, own = mass + exp(maximum(shifted, _LEAST_SCORE)), where(y == k, shifted, own)
    _store_pair(out, i, (top, 1 / mass))
    return log(mass) - own


@inline
def _derivatives(targets: Targets, k: int, i: int) -> tuple[Vec, Vec]:
    """Return the gradients and Hessians of score `k`, for the rows from `i` on."""
    if len(targets.scores) == 1:
        return load(targets.derivatives, (0, i), GROUP), load(targets.derivatives, (1, i), GROUP)
    shifted = load(targets.scores, (k, i), GROUP) - load(targets.softmax, (0, i), GROUP)
    p = exp(maximum(shifted, _LEAST_SCORE)) * load(targets.softmax, (1, i), GROUP)
    weight, is_own = load(targets.weights, (0, i), GROUP), load(targets.y, i, GROUP) == k
    return _flushed(weight * where(is_own, p - 1, p), weight * p * (1 - p))


@inline
def store_derivatives(targets: Targets, k: int, start: int, stop: int) -> None:
    """Make `targets.derivatives` those of score `k`, for the rows `start:stop`."""
    for i in range(start, stop if len(targets.scores) > 1 else start, GROUP):
        _store_pair(targets.derivatives, i, _derivatives(targets, k, i))


@subroutine
def derive(targets: Targets, start: int, stop: int) -> None:
    """Begin a round for the rows `start:stop`, and find each chunk's losses and sums."""
    y, weights, scores, softmax, out, chunk_losses, chunk_sums, _ = targets
    zero = splat(_ZERO, GROUP)
    for first in range(start, stop, CHUNK):
        chunk, last = first // CHUNK, min(first + CHUNK, stop)
        fitted = held_out = zero
        for i in range(first, last, GROUP):
            labels, weight = load(y, i, GROUP), load(weights, (0, i), GROUP)
            if len(scores) == 1:
                sign = convert(2 * labels - 1, np.float32)
                loss, slope, curvature = log_loss(sign * load(scores, (0, i), GROUP))
                _store_pair(out, i, _flushed(weight * sign * slope, weight * curvature))
            else:
                loss = _softmax(scores, labels, i, softmax)
            fitted += loss * weight
            held_out += loss * load(weights, (1, i), GROUP)
        chunk_losses[chunk, 0], chunk_losses[chunk, 1] = total(fitted), total(held_out)
        for k in range(len(scores)):
            sizes = squares = hessians = zero
            for i in range(first, last, GROUP):
                gradient, hessian = _derivatives(targets, k, i)
                sizes, squares = sizes + abs(gradient), squares + gradient * gradient
                hessians += hessian
            chunk_sums[chunk, k, 0], chunk_sums[chunk, k, 1] = total(sizes), total(squares)
            chunk_sums[chunk, k, 2] = total(hessians)


@subroutine
def pack(
    plan: Record, targets: Targets, start: int, stop: int, words: np.ndarray, sampled: np.ndarray
) -> None:
    """Draw the tree's sample of the rows `start:stop`, and give each of them its words."""
    weights, classes = targets.weights, targets.classes
    per_gradient, per_hessian = 1 / plan.gradient_unit, 1 / plan.hessian_unit
    hessian_shift, gradient_shift = plan.count_bits, plan.count_bits + plan.hessian_bits
    rounding_salt, sample_salt, subsample = plan.rounding_salt, plan.sample_salt, plan.subsample
    n_planes = len(words)
    for i in range(start, stop, GROUP):
        rows = iota(np.uint32, GROUP) + i
        chosen = load(weights, (0, i), GROUP) > 0
        if subsample < 1:
            chosen &= _fraction(mix(rows + sample_salt)) < subsample
        store(sampled, i, convert(chosen, np.uint8))
        dither = mix(rows + rounding_salt)
        for plane in range(n_planes):
            gradient = hessian = splat(_ZERO, GROUP)
            position = plane
            while position < len(classes):
                slope, curvature = _derivatives(targets, classes[position], i)
                gradient, hessian = gradient + slope, hessian + curvature
                position += n_planes
            high = _whole(gradient * per_gradient + _fraction(dither)) << gradient_shift
            middle = _whole(hessian * per_hessian + _fraction(dither >> 16)) << hessian_shift
            store(words, (plane, i), where(chosen, high + middle + 1, 0))


@inline
def _whole(units: Vec) -> Vec:
    return convert(convert(floor(units), np.int32), np.int64)
