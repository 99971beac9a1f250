"""Scoring a vector of cuts, and keeping the best one that the limits allow.

With `L` and `R` the class weights on the two sides, and `l` and `r` their totals, Gini's score is
`sum(L^2) / l + sum(R^2) / r`. With whole weights it is one rounding of an exact ratio, so equal
splits tie exactly however they were summed. A tie goes to the feature drawn first, and then to the
lowest cut.
"""

import numpy as np
from numba import uint64

from classwise.classifiers.trees.cart.layout import Record
from classwise.runtime.jit import inline
from classwise.runtime.vector import Vec, bits, convert, largest, minimum, smallest, where

NO_SCORE = -1e300


@inline
def weight_of(mass: Vec, search: Record) -> Vec:
    """Drop the count from a vector of masses."""
    # AVX2 can shift and convert only unsigned words a vector at a time.
    return convert(convert(mass, np.uint64) >> search.count_bits, np.float64)


@inline
def gini_score(left: Vec, left_squares: Vec, right_squares: Vec, search: Record) -> Vec:
    """Score cuts from their left masses, `sum(L^2)` and `sum(R^2)`."""
    on_left, on_right = weight_of(left, search), weight_of(search.total - left, search)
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
def mixing(table: np.ndarray, part: int, whole: int) -> float:
    """Give how much the sum of `x log x` changes when `whole` is cut in two."""
    if len(table):
        return table[uint64(part)] + table[uint64(whole - part)] - table[uint64(whole)]
    rest = whole - part
    return part * np.log(max(part, 1) / whole) + rest * np.log(max(rest, 1) / whole)


@inline
def impurity_drop(search: Record, rules: Record) -> float:
    """Convert the best score to the fall in weight times impurity."""
    if rules.entropy:
        drop = search.best / (np.log(2.0) * rules.n_outputs)
    else:
        drop = search.best - search.squares / (search.total >> search.count_bits)
    return max(drop, 0.0) / search.scale


@inline
def offer(cuts: Vec, scores: Vec, left: Vec, first_left: Vec, search: Record) -> None:
    """Keep the best cut in `search`. `first_left` is the first class's mass on the left."""
    if not bits(scores >= search.best):
        return
    right, counts = search.total - left, (1 << search.count_bits) - 1
    allowed = (scores >= search.best) & (left >= search.min_mass) & (right >= search.min_mass)
    allowed &= ((left & counts) >= search.min_count) & ((right & counts) >= search.min_count)
    middles = scores
    if search.direction:
        low = 1 - weight_of(first_left, search) / weight_of(left, search)
        high = 1 - weight_of(search.first - first_left, search) / weight_of(right, search)
        low, high = (low, high) if search.direction > 0 else (high, low)
        allowed &= (low >= search.least) & (low <= high) & (high <= search.most)
        middles = (low + high) / 2
    best = largest(where(allowed, scores, NO_SCORE))
    allowed &= scores == best
    cut = smallest(where(allowed, cuts, 2**31 - 1))
    if best > search.best or cut < search.cut:
        search.best, search.cut = best, cut
        if search.direction:
            search.middle = largest(where(allowed & (cuts == cut), middles, 0.0))
