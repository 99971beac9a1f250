"""Boosting steps for all the bags at once: each bag is one lane of a vector.

A step makes one pass over the rows, which adds the last step's update to their scores and sums
their gradients and Hessians in the next term's cells. Each bag then chooses its own cuts. In a
histogram's last dimension, the bags' gradients are followed by their Hessians.
"""

from typing import Any

import numpy as np

from classwise.runtime.elementary import exp
from classwise.runtime.jit import kernel, subroutine
from classwise.runtime.scalar import read
from classwise.runtime.vector import Vec, convert, load, maximum, splat, store, total, where

BAGS = 16
GREEDY = -1  # In a schedule, the term whose last step gained most.

_ZERO = np.float32(0)
_NO_SIGN: Any = np.int64(0)  # A literal 0 would compile the stump a second time.
_GOLDEN = np.float32((5**0.5 - 1) / 2)
_MAX_SCORE = 30.0  # Past this, products of probabilities would be denormal, which is slow.


@subroutine
def _sum_gradients(
    last_cells: np.ndarray,
    cells: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    in_bag: np.ndarray,
    update: np.ndarray,
    scores: np.ndarray,
    odds: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Apply `update`, and add each row's negative gradient and Hessian to its cell."""
    n_scores, zero = scores.shape[1], splat(_ZERO, BAGS)
    for i in range(len(y) if n_scores == 1 else 0):
        score = load(scores, (i, 0, 0), BAGS) + load(update, (0, read(last_cells, i), 0), BAGS)
        store(scores, (i, 0, 0), score)
        p = 1 / (1 + exp(-maximum(score, -_MAX_SCORE)))
        w, cell = convert(load(in_bag, (i, 0), BAGS), zero) * read(weight, i), read(cells, i)
        residual = np.float32(read(y, i)) - p
        store(histogram, (0, cell, 0), load(histogram, (0, cell, 0), BAGS) + w * residual)
        store(histogram, (0, cell, BAGS), load(histogram, (0, cell, BAGS), BAGS) + w * p * (1 - p))
    for i in range(len(y) if n_scores > 1 else 0):
        highest, normaliser = zero - np.inf, zero
        for k in range(n_scores):
            score = load(scores, (i, k, 0), BAGS) + load(update, (k, read(last_cells, i), 0), BAGS)
            store(scores, (i, k, 0), score)
            highest = maximum(highest, score)
        for k in range(n_scores):
            power = exp(maximum(load(scores, (i, k, 0), BAGS) - highest, -_MAX_SCORE))
            store(odds, (k, 0), power)
            normaliser += power
        w, cell = convert(load(in_bag, (i, 0), BAGS), zero) * read(weight, i), read(cells, i)
        normaliser = 1 / normaliser
        for k in range(n_scores):
            p = load(odds, (k, 0), BAGS) * normaliser
            residual, variance = np.float32(read(y, i) == k) - p, p * (1 - p)
            store(histogram, (k, cell, 0), load(histogram, (k, cell, 0), BAGS) + w * residual)
            store(histogram, (k, cell, BAGS), load(histogram, (k, cell, BAGS), BAGS) + w * variance)


@subroutine
def _fit_stump(
    histogram: np.ndarray,
    n_bins: int,
    sign: int,
    n_cuts: int,
    draw: Vec,
    l2: np.float32,
    out: np.ndarray,
) -> Vec:
    """Write the Newton step of the best of `n_cuts` evenly spaced cuts, and return its gain.

    `draw` places the first cut. A cut that goes against `sign` is not taken.
    """
    G = H = left_G = left_H = cut = splat(_ZERO, BAGS)
    for b in range(n_bins):
        G += load(histogram, (b, 0), BAGS)
        H += load(histogram, (b, BAGS), BAGS)
    low = high = G / (H + l2)
    best, spacing = G * low, np.float32((n_bins - 1) / n_cuts)
    next_cut = draw * spacing
    for b in range(n_bins - 1):
        left_G += load(histogram, (b, 0), BAGS)
        left_H += load(histogram, (b, BAGS), BAGS)
        left, right = left_G / (left_H + l2), (G - left_G) / (maximum(H - left_H, 0) + l2)
        gain = where((right - left) * np.float32(sign) < 0, 0, left_G * left + (G - left_G) * right)
        is_tried = next_cut < np.float32(b + 1)
        next_cut = where(is_tried, next_cut + spacing, next_cut)
        is_best = where(is_tried, gain, 0) > best
        best, cut = where(is_best, gain, best), where(is_best, np.float32(b), cut)
        low, high = where(is_best, left, low), where(is_best, right, high)
    for b in range(min(n_bins, len(out))):
        store(out, (b, 0), where(cut < np.float32(b), high, low))
    return best


@subroutine
def _fit_pair(
    histogram: np.ndarray,
    shape: tuple[int, int],
    strides: tuple[int, int],
    n_cuts: int,
    draw: Vec,
    l2: np.float32,
    sides: np.ndarray,
    out: np.ndarray,
) -> Vec:
    """Write the step of a tree that cuts the first axis, and then the second on each side."""
    (n_first, n_second), (stride, step) = shape, strides
    best = cut = zero = splat(_ZERO, BAGS)
    spacing = np.float32((n_first - 1) / n_cuts)
    next_cut = draw * spacing
    for b in range(n_second):
        for part in range(0, 2 * BAGS, BAGS):
            whole = zero
            for a in range(n_first):
                whole += load(histogram, (a * stride + b * step, part), BAGS)
            store(sides, (0, b, part), zero)
            store(sides, (1, b, part), whole)
    for a in range(n_first):
        # Bin `a` moves to the left side. The last turn moves back those beyond each bag's best cut.
        is_last = a == n_first - 1
        for moved in range(0 if is_last else a, a if is_last else a + 1):
            share = where(cut < np.float32(moved), zero - 1, zero) if is_last else zero + 1
            for b in range(n_second):
                for part in range(0, 2 * BAGS, BAGS):
                    sums = share * load(histogram, (moved * stride + b * step, part), BAGS)
                    store(sides, (0, b, part), load(sides, (0, b, part), BAGS) + sums)
                    store(sides, (1, b, part), load(sides, (1, b, part), BAGS) - sums)
        gain = zero
        for side in range(2):
            steps = sides[2 + side, : n_second * is_last]
            gain += _fit_stump(sides[side], n_second, _NO_SIGN, n_cuts, draw, l2, steps)
        is_tried = next_cut < np.float32(a + 1)
        next_cut = where(is_tried, next_cut + spacing, next_cut)
        if not is_last:
            is_best = where(is_tried, gain, 0) > best
            best, cut = where(is_best, gain, best), where(is_best, np.float32(a), cut)
    for a in range(n_first):
        for b in range(n_second):
            left, right = load(sides, (2, b, 0), BAGS), load(sides, (3, b, 0), BAGS)
            store(out, (a * stride + b * step, 0), where(cut < np.float32(a), right, left))
    return best


@kernel
def boost(
    schedule: np.ndarray,
    draws: np.ndarray,
    n_cuts: int,
    last: int,
    learning_rate: np.float32,
    l2: np.float32,
    level_l2: np.float32,
    layouts: np.ndarray,
    cells: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    in_bag: np.ndarray,
    scores: np.ndarray,
    tables: np.ndarray,
    update: np.ndarray,
    gains: np.ndarray,
    odds: np.ndarray,
    histogram: np.ndarray,
    sides: np.ndarray,
) -> int:
    """Take a step for each term of `schedule`, and return the last, which `scores` still lack.

    A row of `layouts` holds a term's start in `tables`, its number of cells, how many of them are
    ordered, its monotonic sign, and for a pair the length of its second axis. An unordered cell
    takes a Newton step of its own. `draws` place each term's cuts, and advance by the golden
    ratio, which spreads them more evenly than chance would. `histogram` is zero before and after.
    """
    zero = splat(_ZERO, BAGS)
    for step in range(len(schedule)):
        term = schedule[step]
        if term == GREEDY:
            term = 0
            for other in range(len(gains)):
                term = other if gains[other] > gains[term] else term
        draw = load(draws, (term, 0), BAGS) + _GOLDEN
        draw = where(draw < 1, draw, draw - 1)
        store(draws, (term, 0), draw)
        _sum_gradients(cells[last], cells[term], y, weight, in_bag, update, scores, odds, histogram)
        start, n_cells, n_ordered = layouts[term, 0], layouts[term, 1], layouts[term, 2]
        sign, width, gain = layouts[term, 3], layouts[term, 4], zero
        for k in range(len(histogram)):
            sums, out = histogram[k], update[k]
            if width:
                shape, strides = (n_cells // width, width), (width, 1)
                if draws[term, 0] < 0.5:
                    shape, strides = (width, n_cells // width), (1, width)
                gain += _fit_pair(sums, shape, strides, n_cuts, draw, l2, sides, out)
            else:
                gain += _fit_stump(sums, n_ordered, sign, n_cuts, draw, l2, out)
            for cell in range(n_cells):
                change = load(out, (cell, 0), BAGS)
                if cell >= n_ordered:
                    G, H = load(sums, (cell, 0), BAGS), load(sums, (cell, BAGS), BAGS)
                    change = G / (H + level_l2)
                    gain += G * change
                change *= learning_rate
                store(out, (cell, 0), change)
                store(
                    tables, (k, start + cell, 0), load(tables, (k, start + cell, 0), BAGS) + change
                )
                store(sums, (cell, 0), zero)
                store(sums, (cell, BAGS), zero)
        gains[term], last = total(gain), term
    return last
