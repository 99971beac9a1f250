"""Scoring splits by Gini without sorting.

Each lane of a vector holds one split, and gets each class's weight on its left in one of two ways:

- In a tiny node, which most are, each sample adds its weight to the lanes that put it on the left.
  The splits are the codes in the node's range, or the samples' own codes if those are fewer. That
  is quadratic, but it has no branch to mispredict.
- In a node with many samples to a code, they are the prefix sums of each class's histogram.

For a single split, by either criterion, the lanes hold samples instead.
"""

import numpy as np
from numba import int32, int64

from classwise.classifiers.trees.cart import criterion
from classwise.classifiers.trees.cart.state import CartWorkspace, Entries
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

MAX_UNSORTED = 3 * LANES
"""The most splits that are worth scoring in the quadratic way."""


@inline
def scan_unsorted(
    count: int, lowest: int, highest: int, histogram: np.ndarray, work: CartWorkspace
) -> None:
    """Score every split of a node's own entries, by way of a histogram unless that is empty.

    A histogram is all zero, and has a vector more than a cell for each code and class.
    """
    entries, classes, search = work.entries, work.classes, work.search[0]
    span, lanes = highest - lowest + 1, iota(np.int32)
    n_splits = span - 1 if len(histogram) else min(count, span - 1)
    if len(histogram):
        _fill_histogram(lowest, span, histogram, work)
    for first in range(0, n_splits, LANES):
        bins = load(entries.codes, first) if n_splits < span - 1 else lanes + (lowest + first)
        left = class_left = splat(int64(0), LANES)
        left_squares = right_squares = splat(0.0, LANES)
        for label in range(search.n_present - 1, -1, -1):  # `class_left` ends as the first class's.
            if len(histogram):
                class_left = _prefix_sums(load(histogram, label * span + first, LANES))
                class_left += read(classes.left, label)
                write(classes.left, label, lane(class_left, LANES - 1))
            else:
                start, stop = read(classes.starts, label), read(classes.starts, label + 1)
                class_left = _sums_up_to(bins, entries, start, stop)
            on_left = criterion.unpack_weight(class_left, search)
            on_right = (read(classes.totals, label) >> search.count_bits) - on_left
            left += class_left
            left_squares += on_left * on_left
            right_squares += on_right * on_right
        is_split = (lanes < n_splits - first) & (bins < highest)
        scores = criterion.gini_score(left, left_squares, right_squares, search)
        scores = where(is_split, scores, criterion.NO_SCORE)
        criterion.keep_best(bins, scores, left, class_left, search)
    for cell in range(0, len(histogram) - LANES, LANES):
        store(histogram, cell, splat(int64(0), LANES))


@inline
def _fill_histogram(lowest: int, span: int, histogram: np.ndarray, work: CartWorkspace) -> None:
    entries, classes = work.entries, work.classes
    for label in range(work.search[0].n_present):
        classes.left[label] = 0
        offset = label * span - lowest
        for i in range(read(classes.starts, label), read(classes.starts, label + 1)):
            cell = read(entries.codes, i) + offset
            write(histogram, cell, read(histogram, cell) + read(entries.packed, i))


@inline
def _prefix_sums(values: Vec) -> Vec:
    values += section(values, -1, LANES)
    values += section(values, -2, LANES)
    values += section(values, -4, LANES)
    return values + section(values, -8, LANES)


@inline
def _sums_up_to(bins: Vec, entries: Entries, start: int, stop: int) -> Vec:
    """Sum, for each of the bins, the packed weights of the entries at or below it."""
    sums = splat(int64(0), LANES)
    for i in range(start, stop):
        sums += where(bins >= read(entries.codes, i), splat(read(entries.packed, i), LANES), 0)
    return sums


@inline
def score_single_split(first: int, stop: int, code: int, work: CartWorkspace) -> None:
    """Score the only split of entries that have `code` or the next. A node's own start at 0."""
    entries, classes, search = work.entries, work.classes, work.search[0]
    bits, table = search.count_bits, classes.x_log_x
    left = class_left = 0
    terms = left_squares = right_squares = 0.0
    if first:  # A sparse column's entries are not in order of label.
        _sum_by_label(code, entries, first, stop, classes.left[: search.n_present])
    for label in range(search.n_present - 1, -1, -1):
        start, end = read(classes.starts, label), read(classes.starts, label + 1)
        class_left = read(classes.left, label) if first else _sum_at(code, entries, start, end)
        class_weight = read(classes.totals, label) >> bits
        left += class_left
        left_squares += float(class_left >> bits) ** 2
        right_squares += float(class_weight - (class_left >> bits)) ** 2
        if search.entropy:
            terms += criterion.entropy_term(table, class_left >> bits, class_weight)
    lefts = splat(left, 1)
    if search.entropy:
        score = splat(terms - criterion.entropy_term(table, left >> bits, search.total >> bits), 1)
    else:
        score = criterion.gini_score(lefts, splat(left_squares, 1), splat(right_squares, 1), search)
    criterion.keep_best(splat(int32(code), 1), score, lefts, splat(class_left, 1), search)


@inline
def _sum_at(code: int, entries: Entries, start: int, stop: int) -> int:
    sums = splat(int64(0), LANES)
    for i in range(start, stop, LANES):
        counted = (load(entries.codes, i) == code) & (iota(np.int32) < stop - i)
        sums += where(counted, load(entries.packed, i, LANES), 0)
    return total(sums)


@inline
def _sum_by_label(code: int, entries: Entries, start: int, stop: int, sums: np.ndarray) -> None:
    for label in range(len(sums)):
        sums[label] = 0
    for i in range(start, stop):
        is_left = read(entries.codes, i) == code  # A branch on it would be mispredicted.
        sums[read(entries.labels, i)] += read(entries.packed, i) * is_left
