"""Gradients and Hessians of the log loss, and their quantisation (Shi et al., 2022).

For a class of probability p, a row of weight w has g = w (p - y) and h = w p (1 - p). Scores lie
class by class, so a vector holds one class of neighbouring rows, and a softmax needs no sum across
lanes. Only each row's top score and normaliser are kept from it. A class's derivatives are found
from those when they are needed, which is always before its tree changes its scores.

A *packed gradient* is an int64 that holds, from the high bits to the low, g / gradient_scale,
h / hessian_scale and a count of one. The scales are chosen for each tree so that the sums just fit,
and rounding is stochastic, so unbiased. One addition then updates a histogram's bin, and sums are
exact in any order. Packed gradients only choose the splits; leaves' values use finer ones. For
least-squares splits (Friedman, 2001), w is packed in place of h.

The more rows share those 64 bits, the noisier the splits. So a fit in parts packs for one shard,
and adds up the shards' histograms as *wide sums*: the counts take an output of their own, the
first, and leave 31 bits for g and 30 for h.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.losses import log_loss
from classwise.classifiers.trees.boosting.layout import VECTOR_LANES
from classwise.classifiers.trees.boosting.protocol import ShardAnswers, ShardRequest
from classwise.runtime.elementary import exp, log
from classwise.runtime.jit import inline, specialise, subroutine
from classwise.runtime.scalar import read
from classwise.runtime.structs import Struct, new_struct
from classwise.runtime.tile import aligned_zeros
from classwise.runtime.vector import (
    Vec,
    convert,
    floor,
    iota,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)

CHUNK = 512
"""Rows whose floating-point sums are taken together. Shards are whole chunks."""

LEAF_PRECISION = 2.0**24
"""Leaves sum derivatives as integers too, but this much finer than packed gradients."""

MAX_GRADIENT_BITS, MAX_HESSIAN_BITS = 31, 30
"""The search for splits reads each sum as an int32."""

FIXED_POINT = 2.0**24
"""Where shards are not whole chunks, the chunks' sums are integers too, of which this is 1."""

_MAX_SUMMAND = 2.0**29  # A chunk of them just fits in fixed point.
_HEADROOM = 0.9  # of a packed field; the rest is for rounding up by chance
_MIN_SUM = 1e-9
_MIN_QUANTIZED_HESSIAN = 4  # A smaller sum is mostly rounding.
_ZERO = np.float32(0)
_MIN_SCORE = -50
_MIN_EXPONENTIAL_MARGIN = -30  # Squares of the derivatives then fit in a float32.
_NEGLIGIBLE = 1e-15  # Squares of smaller derivatives would be subnormal, which is slow.


class ScoredRows(NamedTuple):
    """Each row's label, weight and scores. Rows are padded to whole vectors, with zero weight."""

    y: np.ndarray
    weights: np.ndarray  # (2, rows): in training, in validation
    scores: np.ndarray  # (scores, rows); two classes have one score
    softmax: np.ndarray  # (2, rows): the top score, and 1 / sum(exp(score - top score))
    derivatives: np.ndarray  # (2, rows): the gradients and Hessians of one score
    in_bag: np.ndarray  # whether the tree in progress is fitted to the row
    exponential: bool  # whether two classes have the exponential loss
    first_row: int  # among all the rows of the fit, whose positions seed their random draws


def new_scored_rows(
    y: np.ndarray, weights: np.ndarray, scores: np.ndarray, exponential: bool = False
) -> ScoredRows:
    """Copy the rows into padded arrays. `scores` is (scores, rows), or else (scores, 1)."""
    # An odd number of vectors keeps the classes of one row off the same cache set.
    n_padded = (-(-len(y) // VECTOR_LANES) | 1) * VECTOR_LANES
    rows = ScoredRows(
        y=aligned_zeros(n_padded, np.int32),
        weights=aligned_zeros((2, n_padded), np.float32),
        scores=aligned_zeros((len(scores), n_padded), np.float32),
        softmax=aligned_zeros((2, n_padded if len(scores) > 1 else 0), np.float32),
        derivatives=aligned_zeros((2, n_padded), np.float32),
        in_bag=aligned_zeros(n_padded, np.uint8),
        exponential=exponential,
        first_row=0,
    )
    rows.y[: len(y)], rows.weights[:, : len(y)], rows.scores[:, : len(y)] = y, weights, scores
    return rows


def new_quantization(
    n_rows: int, least_squares: bool = False, shard_weight: float = math.inf
) -> Struct:
    """Share the bits of a packed gradient, for sums over `n_rows`. Each tree sets the rest.

    With `shard_weight`, the most that one shard's rows can weigh, the grower reads wide sums.
    """
    count_bits, is_wide = n_rows.bit_length(), shard_weight < math.inf
    hessian_bits = min((64 - count_bits) // 2, MAX_HESSIAN_BITS)
    return new_struct(
        # How a shard packs a row.
        count_bits=count_bits,
        hessian_bits=hessian_bits,
        gradient_bits=min(64 - count_bits - hessian_bits, MAX_GRADIENT_BITS),
        shard_weight=shard_weight,
        # How the grower reads a histogram. Counts are in output 0, derivatives from `first_output`.
        first_output=int(is_wide),
        gradient_shift=MAX_HESSIAN_BITS if is_wide else count_bits + hessian_bits,
        hessian_shift=0 if is_wide else count_bits,
        hessian_mask=(1 << (MAX_HESSIAN_BITS if is_wide else hessian_bits)) - 1,
        count_mask=(1 << (31 if is_wide else count_bits)) - 1,
        gradient_scale=1.0,
        hessian_scale=1.0,
        leaf_hessian_scale=1.0,
        least_squares=least_squares,
        total_weight=float(n_rows),  # since the weights have a mean of 1
        min_hessian=_MIN_QUANTIZED_HESSIAN,  # of a leaf, in units of `hessian_scale`
    )


@inline
def row_count(quantization: Struct, packed: int) -> int:
    """Return the number of rows in a sum of packed gradients."""
    return packed & quantization.count_mask


@inline
def hash32(counters: Vec) -> Vec:
    """Return 32 well-mixed bits for each lane of uint32."""
    mixed = counters * 0x9E3779B1
    mixed = (mixed ^ (mixed >> 15)) * 0x85EBCA6B
    mixed = (mixed ^ (mixed >> 13)) * 0xC2B2AE35
    return mixed ^ (mixed >> 16)


@inline
def _uniform(bits: Vec) -> Vec:
    """Return the low 16 bits as a float between 0 and 1."""
    return (convert(convert(bits & 0xFFFF, np.int32), np.float32) + 0.5) * 2.0**-16


@inline
def _flush_tiny(gradient: Vec, hessian: Vec) -> tuple[Vec, Vec]:
    return where(abs(gradient) > _NEGLIGIBLE, gradient, 0), where(hessian > _NEGLIGIBLE, hessian, 0)


@inline
def _store_pair(out: np.ndarray, i: int, pair: tuple[Vec, Vec]) -> None:
    store(out, (0, i), pair[0])
    store(out, (1, i), pair[1])


@inline
def _exponential_loss(z: Vec) -> tuple[Vec, Vec, Vec]:
    """Return AdaBoost's loss and its derivatives, for a margin `z` in log-odds."""
    loss = exp(-maximum(z * 0.5, _MIN_EXPONENTIAL_MARGIN))
    return loss, loss * -0.5, loss * 0.25


@inline
def _softmax(scores: np.ndarray, y: Vec, i: int, out: np.ndarray) -> Vec:
    """Store the top score and the normaliser of the rows from `i` on, and return their losses."""
    max_score = load(scores, (0, i), VECTOR_LANES)
    for k in range(1, len(scores)):
        max_score = maximum(max_score, load(scores, (k, i), VECTOR_LANES))
    exp_sum = true_score = splat(_ZERO, VECTOR_LANES)
    for k in range(len(scores)):
        shifted = load(scores, (k, i), VECTOR_LANES) - max_score
        exp_sum += exp(maximum(shifted, _MIN_SCORE))
        true_score = where(y == k, shifted, true_score)
    _store_pair(out, i, (max_score, 1 / exp_sum))
    return log(exp_sum) - true_score


@inline
def _derivatives(rows: ScoredRows, k: int, i: int) -> tuple[Vec, Vec]:
    """Return the gradients and Hessians of score `k`, for the rows from `i` on."""
    if len(rows.scores) == 1:
        return load(rows.derivatives, (0, i), VECTOR_LANES), load(
            rows.derivatives, (1, i), VECTOR_LANES
        )
    shifted = load(rows.scores, (k, i), VECTOR_LANES) - load(rows.softmax, (0, i), VECTOR_LANES)
    p = exp(maximum(shifted, _MIN_SCORE)) * load(rows.softmax, (1, i), VECTOR_LANES)
    weight, is_true_class = (
        load(rows.weights, (0, i), VECTOR_LANES),
        load(rows.y, i, VECTOR_LANES) == k,
    )
    return _flush_tiny(weight * where(is_true_class, p - 1, p), weight * p * (1 - p))


@inline
def store_derivatives(rows: ScoredRows, k: int, start: int, stop: int) -> None:
    """Make `rows.derivatives` those of score `k`, for the rows `start:stop`."""
    if len(rows.scores) > 1:  # A single score's are there already.
        for i in range(start, stop, VECTOR_LANES):
            _store_pair(rows.derivatives, i, _derivatives(rows, k, i))


@specialise
def _summand(sums: Any, values: Any) -> Any:
    """Return non-negative values as they are added to `sums`: rounded up, if those are integers."""
    if sums.dtype.name == "float64":
        return lambda sums, values: values
    return lambda sums, values: (
        0 - convert(floor(minimum(values, _MAX_SUMMAND) * -FIXED_POINT), np.int64)
    )


@subroutine
def compute_gradients(rows: ScoredRows, start: int, stop: int, answers: ShardAnswers) -> None:
    """Begin a round for the rows `start:stop`, and find each chunk's losses and sums."""
    y, weights, scores = rows.y, rows.weights, rows.scores
    chunk_losses, chunk_sums = answers.chunk_losses, answers.chunk_sums
    zero = _summand(chunk_sums, splat(_ZERO, VECTOR_LANES))
    for first in range(start, stop, CHUNK):
        chunk, last = first // CHUNK, min(first + CHUNK, stop)
        train_loss = validation_loss = in_bag_loss = in_bag_weight = zero
        for i in range(first, last, VECTOR_LANES):
            labels, weight = load(y, i, VECTOR_LANES), load(weights, (0, i), VECTOR_LANES)
            if len(scores) == 1:
                sign = convert(2 * labels - 1, np.float32)
                margin = sign * load(scores, (0, i), VECTOR_LANES)
                if rows.exponential:
                    loss, slope, curvature = _exponential_loss(margin)
                else:
                    loss, slope, curvature = log_loss(margin)
                derivatives = _flush_tiny(weight * sign * slope, weight * curvature)
                _store_pair(rows.derivatives, i, derivatives)
            else:
                loss = _softmax(scores, labels, i, rows.softmax)
            train_loss += _summand(chunk_losses, loss * weight)
            validation_loss += _summand(chunk_losses, loss * load(weights, (1, i), VECTOR_LANES))
            weight = where(convert(load(rows.in_bag, i, VECTOR_LANES), np.int32) > 0, weight, 0)
            in_bag_loss += _summand(chunk_losses, loss * weight)
            in_bag_weight += _summand(chunk_losses, weight)
        chunk_losses[chunk, 0], chunk_losses[chunk, 1] = total(train_loss), total(validation_loss)
        chunk_losses[chunk, 2], chunk_losses[chunk, 3] = total(in_bag_loss), total(in_bag_weight)
        for k in range(len(scores)):
            magnitudes = squares = hessians = zero
            for i in range(first, last, VECTOR_LANES):
                gradient, hessian = _derivatives(rows, k, i)
                magnitudes += _summand(chunk_sums, abs(gradient))
                squares += _summand(chunk_sums, gradient * gradient)
                hessians += _summand(chunk_sums, hessian)
            chunk_sums[chunk, k, 0], chunk_sums[chunk, k, 1] = total(magnitudes), total(squares)
            chunk_sums[chunk, k, 2] = total(hessians)


@inline
def choose_scales(request: ShardRequest, sums: np.ndarray, min_hessian: float) -> float:
    """Choose the finest scales at which no output group's sums overflow, given the chunks' sums.

    Return sum(g²) / sum(h), which is about the gain that a useless split has by chance.
    """
    quantization, classes = request.quantization, request.classes
    n_output_groups = request.header.n_output_groups
    max_gradient = max_hessian = total_hessian = _MIN_SUM
    squares = 0.0
    for output in range(n_output_groups):
        gradient = hessian = 0.0
        for position in range(output, len(classes), n_output_groups):
            for chunk in range(len(sums)):
                gradient += read(sums, (chunk, read(classes, position), 0))
                squares += read(sums, (chunk, read(classes, position), 1))
                hessian += read(sums, (chunk, read(classes, position), 2))
        max_gradient, max_hessian = max(max_gradient, gradient), max(max_hessian, hessian)
        total_hessian += hessian
    # A row's |g| is at most its weight, and its h for one class a quarter of that.
    shard_gradient = min(max_gradient, quantization.shard_weight)
    shard_hessian = min(max_hessian, quantization.shard_weight * min(len(classes) / 4, 1.0))
    quantization.gradient_scale = max(
        shard_gradient / (_HEADROOM * (1 << (quantization.gradient_bits - 1))),
        max_gradient / (_HEADROOM * (1 << (MAX_GRADIENT_BITS - 1))),
    )
    hessian_range = _HEADROOM * (1 << quantization.hessian_bits)
    quantization.hessian_scale = quantization.leaf_hessian_scale = max(
        shard_hessian / hessian_range, max_hessian / (_HEADROOM * (1 << MAX_HESSIAN_BITS))
    )
    if quantization.least_squares:
        quantization.hessian_scale = quantization.total_weight / hessian_range
    quantized = min(min_hessian / quantization.hessian_scale, 2.0**30)
    quantization.min_hessian = max(math.ceil(quantized), _MIN_QUANTIZED_HESSIAN)
    return squares / total_hessian


@subroutine
def quantize(
    request: ShardRequest, rows: ScoredRows, start: int, stop: int, packed: np.ndarray
) -> None:
    """Draw the tree's sample of the rows `start:stop`, and pack their gradients; others get 0."""
    header, quantization, classes = request.header, request.quantization, request.classes
    per_gradient, per_hessian = 1 / quantization.gradient_scale, 1 / quantization.hessian_scale
    hessian_shift = quantization.count_bits
    gradient_shift = hessian_shift + quantization.hessian_bits
    rounding_seed, subsample_seed = header.rounding_seed, header.subsample_seed
    subsample, n_output_groups = header.subsample, len(packed)
    least_squares = quantization.least_squares
    for i in range(start, stop, VECTOR_LANES):
        row_ids = iota(np.uint32, VECTOR_LANES) + (rows.first_row + i)
        weight = load(rows.weights, (0, i), VECTOR_LANES)
        sampled = weight > 0
        if subsample < 1:
            sampled &= _uniform(hash32(row_ids + subsample_seed)) < subsample
        store(rows.in_bag, i, convert(sampled, np.uint8))
        dither = hash32(row_ids + rounding_seed)
        for output in range(n_output_groups):
            gradient = hessian = splat(_ZERO, VECTOR_LANES)
            position = output
            while position < len(classes):
                class_gradient, class_hessian = _derivatives(rows, classes[position], i)
                gradient, hessian = gradient + class_gradient, hessian + class_hessian
                position += n_output_groups
            if least_squares:
                hessian = weight
            high = _round_down(gradient * per_gradient + _uniform(dither)) << gradient_shift
            middle = _round_down(hessian * per_hessian + _uniform(dither >> 16)) << hessian_shift
            store(packed, (output, i), where(sampled, high + middle + 1, 0))


@inline
def _round_down(values: Vec) -> Vec:
    return convert(convert(floor(values), np.int32), np.int64)
