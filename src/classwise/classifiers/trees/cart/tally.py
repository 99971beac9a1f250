"""Scoring cuts by Gini without ordering anything.

Each lane of a vector holds a cut, and gets each class's mass on its left in one of two ways:

- In a tiny node, which most are, each item adds its mass to the lanes that put it on the left. The
  cuts are the codes in the node's range, or the items' own codes if those are fewer. That is
  quadratic, but it has no branch to mispredict.
- In a node with many items to a code, each class has a histogram, which is summed across the lanes.

For a single cut, by either criterion, the lanes hold items instead.
"""

import numpy as np
from numba import int32, int64, uint64

from classwise.classifiers.trees.cart.gain import NO_SCORE, gini_score, mixing, offer, weight_of
from classwise.classifiers.trees.cart.layout import Classes, Entries, Record
from classwise.runtime.jit import inline
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import (
    LANES,
    Vec,
    iota,
    lane,
    load,
    section,
    splat,
    store,
    total,
    where,
)

MOST_CUTS = 3 * LANES

_ONE = 1


@inline
def tally(
    entries: Entries,
    count: int,
    lowest: int,
    highest: int,
    histogram: np.ndarray,
    classes: Classes,
    search: Record,
) -> None:
    """Offer every cut of a node's own entries, by way of a histogram unless that is empty.

    A histogram is all zero, and has a vector more than a cell for each code and class.
    """
    codes, masses, span = entries.codes, entries.masses, highest - lowest + 1
    lanes, n_cuts = iota(np.int32), span - 1 if len(histogram) else min(count, span - 1)
    if len(histogram):
        _fill(entries, lowest, span, histogram, classes, search.n_present)
    for first in range(0, n_cuts, LANES):
        cuts = load(codes, first) if n_cuts < span - 1 else lanes + (lowest + first)
        left = part = splat(int64(0), LANES)
        left_squares = right_squares = splat(0.0, LANES)
        for label in range(search.n_present - 1, -1, -1):
            if len(histogram):
                part = _running_sums(load(histogram, label * span + first, LANES))
                part += read(classes.left, label)
                write(classes.left, label, lane(part, LANES - 1))
            else:
                start, stop = read(classes.starts, label), read(classes.starts, label + 1)
                part = _masses_up_to(cuts, codes, masses, start, stop)
            on_left = weight_of(part, search)
            on_right = (read(classes.totals, label) >> search.count_bits) - on_left
            left += part
            left_squares += on_left * on_left
            right_squares += on_right * on_right
        is_cut = (lanes < n_cuts - first) & (cuts < highest)
        scores = where(is_cut, gini_score(left, left_squares, right_squares, search), NO_SCORE)
        offer(cuts, scores, left, part, search)
    for cell in range(0, len(histogram) - LANES, LANES):
        store(histogram, cell, splat(int64(0), LANES))


@inline
def _fill(
    entries: Entries, lowest: int, span: int, histogram: np.ndarray, classes: Classes, n_labels: int
) -> None:
    for label in range(n_labels):
        classes.left[label], offset = 0, label * span - lowest
        for i in range(read(classes.starts, label), read(classes.starts, label + 1)):
            cell = read(entries.codes, i) + offset
            write(histogram, cell, read(histogram, cell) + read(entries.masses, i))


@inline
def _running_sums(masses: Vec) -> Vec:
    masses += section(masses, -1, LANES)
    masses += section(masses, -2, LANES)
    masses += section(masses, -4, LANES)
    return masses + section(masses, -8, LANES)


@inline
def tally_one(
    entries: Entries,
    first: int,
    stop: int,
    cut: int,
    classes: Classes,
    search: Record,
    entropy: bool,
) -> None:
    """Offer the only cut of some entries with just two codes. The node's own start at 0."""
    bits, left, part, terms, left_squares, right_squares = search.count_bits, 0, 0, 0.0, 0.0, 0.0
    if first:
        _sum_by_label(cut, entries, first, stop, classes.left[: search.n_present])
    for label in range(search.n_present - 1, -1, -1):
        start, end = read(classes.starts, label), read(classes.starts, label + 1)
        part = (
            read(classes.left, label)
            if first
            else _mass_at(cut, entries.codes, entries.masses, start, end)
        )
        whole = read(classes.totals, label) >> bits
        left += part
        left_squares += float(part >> bits) ** 2
        right_squares += float(whole - (part >> bits)) ** 2
        if entropy:
            terms += mixing(classes.x_log_x, part >> bits, whole)
    lefts = splat(left, _ONE)
    if entropy:
        score = splat(terms - mixing(classes.x_log_x, left >> bits, search.total >> bits), _ONE)
    else:
        score = gini_score(lefts, splat(left_squares, _ONE), splat(right_squares, _ONE), search)
    offer(splat(int32(cut), _ONE), score, lefts, splat(part, _ONE), search)


@inline
def _masses_up_to(cuts: Vec, codes: np.ndarray, masses: np.ndarray, start: int, stop: int) -> Vec:
    sums = splat(int64(0), LANES)
    for i in range(start, stop):
        sums += where(cuts >= codes[uint64(i)], splat(masses[uint64(i)], LANES), 0)
    return sums


@inline
def _mass_at(code: int, codes: np.ndarray, masses: np.ndarray, start: int, stop: int) -> int:
    sums = splat(int64(0), LANES)
    for i in range(start, stop, LANES):
        counted = (load(codes, i) == code) & (iota(np.int32) < stop - i)
        sums += where(counted, load(masses, i, LANES), 0)
    return total(sums)


@inline
def _sum_by_label(code: int, entries: Entries, start: int, stop: int, sums: np.ndarray) -> None:
    for label in range(len(sums)):
        sums[label] = 0
    for i in range(start, stop):
        label = read(entries.labels, i)
        sums[label] += read(entries.masses, i) * (read(entries.codes, i) == code)
