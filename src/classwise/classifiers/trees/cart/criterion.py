"""Scoring a vector of splits, and keeping the best one that the constraints allow.

With `L` and `R` the class weights on the two sides, and `l` and `r` their totals, the scores are

    Gini:     sum(L^2) / l + sum(R^2) / r
    entropy:  sum(h(L, L + R)) - h(l, l + r),  where h is `entropy_term`

and the highest score is the greatest decrease in impurity. With integer weights, equal splits tie
exactly however they were summed. A tie goes to the feature drawn first, and then to the lowest bin.
"""

import numpy as np
from numba import uint64

from classwise.runtime.jit import inline
from classwise.runtime.structs import Struct
from classwise.runtime.vector import Vec, bits, convert, largest, minimum, smallest, where

NO_SCORE = -1e300


@inline
def unpack_weight(packed: Vec, search: Struct) -> Vec:
    """Drop the count from a vector of packed weights."""
    # AVX2 can shift and convert only unsigned words a vector at a time.
    return convert(convert(packed, np.uint64) >> search.count_bits, np.float64)


@inline
def gini_score(left: Vec, left_squares: Vec, right_squares: Vec, search: Struct) -> Vec:
    """Score splits from their left packed weights, `sum(L^2)` and `sum(R^2)`."""
    on_left, on_right = unpack_weight(left, search), unpack_weight(search.total - left, search)
    # A sum kept by subtraction is mostly rounding once the right side is very light.
    right_squares = minimum(right_squares, on_right * on_right)
    return (left_squares * on_right + right_squares * on_left) / (on_left * on_right)


def x_log_x_table(largest: int) -> np.ndarray:
    """Tabulate `x log x`, rounded so that sums of it are exact and equal splits tie exactly."""
    x = np.arange(largest + 1.0)
    table = x * np.log(np.maximum(x, 1))
    headroom = 2.0 ** (np.frexp(table[-1])[1] + 2)
    return (table + headroom) - headroom


@inline
def entropy_term(table: np.ndarray, part: int, whole: int) -> float:
    """Return `f(part) + f(whole - part) - f(whole)`, where `f(x) = x log x`."""
    if len(table):
        return table[uint64(part)] + table[uint64(whole - part)] - table[uint64(whole)]
    rest = whole - part
    return part * np.log(max(part, 1) / whole) + rest * np.log(max(rest, 1) / whole)


@inline
def impurity_decrease(search: Struct, params: Struct) -> float:
    """Convert the best score to the decrease in weight times impurity."""
    if params.entropy:
        decrease = search.best / (np.log(2.0) * params.n_outputs)
    else:
        decrease = search.best - search.squares / (search.total >> search.count_bits)
    return max(decrease, 0.0) / search.scale


@inline
def keep_best(bins: Vec, scores: Vec, left: Vec, first_left: Vec, search: Struct) -> None:
    """Keep the best split in `search`. `left` and the first class's `first_left` are packed."""
    if not bits(scores >= search.best):
        return
    right, count_mask = search.total - left, (1 << search.count_bits) - 1
    allowed = (scores >= search.best) & (left >= search.min_packed) & (right >= search.min_packed)
    allowed &= ((left & count_mask) >= search.min_count) & (
        (right & count_mask) >= search.min_count
    )
    middles = scores
    if search.direction:  # The second class's probability must be monotonic, and within bounds.
        first_right = search.first_total - first_left
        low = 1 - unpack_weight(first_left, search) / unpack_weight(left, search)
        high = 1 - unpack_weight(first_right, search) / unpack_weight(right, search)
        low, high = (low, high) if search.direction > 0 else (high, low)
        allowed &= (low >= search.lower) & (low <= high) & (high <= search.upper)
        middles = (low + high) / 2
    best = largest(where(allowed, scores, NO_SCORE))
    allowed &= scores == best
    split_bin = smallest(where(allowed, bins, 2**31 - 1))
    if best > search.best or split_bin < search.split_bin:
        search.best, search.split_bin = best, split_bin
        if search.direction:
            search.middle = largest(where(allowed & (bins == split_bin), middles, 0.0))
