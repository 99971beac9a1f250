"""Choosing a node's split.

Features are drawn without replacement until `max_features` have been seen and one of them varies.
One that is constant in a node is constant below it, so it moves to the front of the permutation,
where descendants count it as drawn without reading it. A split into two pure children ends the
search, since none can beat it.
"""

import numpy as np
from numba import int64, uint64

from classwise.classifiers.trees.cart import columns
from classwise.classifiers.trees.cart.gain import impurity_drop
from classwise.classifiers.trees.cart.layout import (
    UNDECIDED,
    Cells,
    Classes,
    Entries,
    Matrix,
    Record,
    Running,
    Sorter,
    Workspace,
)
from classwise.classifiers.trees.cart.ordering import order_entries, suits_histogram
from classwise.classifiers.trees.cart.scan import scan
from classwise.classifiers.trees.cart.tally import MOST_CUTS, tally, tally_one
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.random import random_below, random_unit
from classwise.runtime.scalar import popcount, trailing_zeros
from classwise.runtime.vector import LANES, bits, convert, iota, load, load_part, store, where

# What a feature costs before any cell is read.
_CELLS_PER_FEATURE = 8


@inline
def find_split(
    matrix: Matrix,
    cells: Cells | None,
    labels: np.ndarray,
    rules: Record,
    node: Record,
    work: Workspace,
) -> bool:
    """Write the best split, if there is one, into a node; say False if the budget ran out first."""
    features, search, progress = work.sample.features, work.search[0], work.progress[0]
    items = work.sample.items[node.start : node.stop]
    if cells is not None:
        columns.note_members(node, search, work)
    # `features[n_constant:unread]` are still to be drawn; those after them were read and vary.
    n_constant, unread = int64(node.n_constant), search.unread
    n_drawn, n_known = search.n_drawn, search.n_known
    perfect = node.cover * node.impurity * (1 - 1e-12)
    while n_constant < unread and (n_drawn < rules.max_features or unread == len(features)):
        if progress.budget < 0:
            node.n_constant, search.unread = n_constant, unread
            search.n_drawn, search.n_known = n_drawn, n_known
            return False
        n_known = n_known if n_drawn < rules.max_features else 0
        n_drawn += 1
        pick = random_below(work.sample.random, n_known + unread - n_constant) - n_known
        if pick < 0:
            n_known -= 1
            continue
        feature = int64(features[uint64(n_constant + pick)])
        if cells is not None and columns.is_worth_listing(cells, feature, len(items)):
            first = len(items)
            stop = columns.list_column(cells, feature, labels, first, search, work)
        else:
            first, stop = 0, len(items)
            columns.read_codes(matrix, cells, feature, items, work)
        progress.budget -= stop - first + _CELLS_PER_FEATURE
        varies = _try_feature(matrix, feature, first, stop, rules, node, work)
        place = uint64(unread - 1 if varies else n_constant)
        features[uint64(n_constant + pick)], features[place] = features[place], feature
        unread, n_constant = unread - varies, n_constant + (not varies)
        if node.gain >= perfect:
            break
    node.n_constant = n_constant
    return True


@inline
def _try_feature(
    matrix: Matrix,
    feature: int,
    first: int,
    stop: int,
    rules: Record,
    node: Record,
    work: Workspace,
) -> bool:
    """Take a feature's best cut, or a random one, if it is the best yet; say whether it varies."""
    search, codes, count = work.search[0], work.entries.codes[first:], stop - first
    missing = int64(matrix.n_bins[feature])
    lowest, highest = columns.code_range(codes, count, int64(-1), missing + 1)
    if lowest >= highest:
        return False
    search.direction = matrix.directions[feature]
    cut, threshold, missing_left = 0, np.nan, 0 if highest == missing else UNDECIDED
    if rules.random_cuts:
        cut, threshold, missing_left = _draw_cut(
            matrix, feature, work.sample.items[node.start :], codes, count, lowest, highest, work
        )
        lowest, highest = 0, 1
    while lowest < highest:
        search.cut = -1
        _score(first, stop, lowest, highest, rules.entropy, work)
        if search.cut >= 0:
            node.feature, node.cut = feature, cut if rules.random_cuts else search.cut
            node.threshold, node.missing_left = threshold, missing_left
            node.gain, node.middle = impurity_drop(search, rules), search.middle
        if rules.random_cuts or missing_left != 0:
            break
        # Missing values were last, so on the right. Now try them with the lowest code.
        highest, missing_left = columns.code_range(codes, count, lowest, missing)[1], 1
        for i in range(0, count, LANES):
            store(codes, i, where(load(codes, i) == missing, lowest, load(codes, i)))
    return True


@inline
def _score(
    first: int, stop: int, lowest: int, highest: int, entropy: bool, work: Workspace
) -> None:
    """Offer the cuts of the entries `first:stop` in the cheapest way. The node's own start at 0."""
    search, entries, n_cuts = work.search[0], work.entries, highest - lowest
    n_cells = (n_cuts + 1) * search.n_present
    is_crowded = n_cuts > LANES and suits_histogram(n_cells, stop)
    if n_cuts == 1:
        tally_one(entries, first, stop, lowest, work.classes, search, entropy)
    elif first == 0 and not entropy and (is_crowded or min(stop, n_cuts) <= MOST_CUTS):
        histogram = work.sorter.histogram[: (n_cells + LANES) * is_crowded]
        tally(entries, stop, lowest, highest, histogram, work.classes, search)
    else:
        space = (entries, work.sorter, work.classes, work.running)
        _order_and_scan(first, stop, lowest, highest, space, search, entropy)


@subroutine
def _order_and_scan(
    first: int,
    stop: int,
    lowest: int,
    highest: int,
    space: tuple[Entries, Sorter, Classes, Running],
    search: Record,
    entropy: bool,
) -> None:
    entries, sorter, classes, running = space
    span = highest - lowest + 1
    count = order_entries(entries, first, stop, lowest, span, search.n_present, sorter)
    scan(sorter.keys, count, lowest, entries, classes, running, search, entropy)


@inline
def _draw_cut(
    matrix: Matrix,
    feature: int,
    items: np.ndarray,
    codes: np.ndarray,
    count: int,
    lowest: int,
    highest: int,
    work: Workspace,
) -> tuple[int, float, int]:
    """Draw a threshold within the node's values, and replace each code by its side, 0 or 1."""
    missing, missing_left = int64(matrix.n_bins[feature]), UNDECIDED
    if highest == missing:
        highest = columns.code_range(codes, count, lowest, missing)[1]
        missing_left = random_below(work.sample.random, 2) if lowest < highest else 0
    cut, threshold = lowest, np.inf
    if lowest < highest:
        share = random_unit(work.sample.random)
        low = columns.bound_of(matrix, matrix.lower, feature, lowest, items, codes)
        high = columns.bound_of(matrix, matrix.upper, feature, highest, items, codes)
        threshold = low * (1 - share) + high * share
        threshold = threshold if low <= threshold < high else low  # It may have been rounded.
        if matrix.places[feature] >= 0:
            cut = _last_bin_left(
                matrix.upper[matrix.bin_starts[feature] :], lowest, highest, threshold
            )
        else:
            cut = _last_rank_left(matrix, feature, items[:count], codes, lowest, highest, threshold)
    mark_sides(codes, count, cut, missing, missing_left)
    return cut, threshold, missing_left


@inline
def _last_rank_left(
    matrix: Matrix,
    feature: int,
    items: np.ndarray,
    codes: np.ndarray,
    left: int,
    right: int,
    threshold: float,
) -> int:
    """Give a fine column's last code at or below the threshold, which lies from `left` to `right`.

    Only a code between the two needs its value read, and each such narrows them, so few do.
    """
    for first in range(0, len(items), LANES):
        some, inside = load(codes, first), iota(np.int32) < len(items) - first
        between = int64(bits(inside & (some > left) & (some < right)))
        while between:
            i = uint64(first + trailing_zeros(uint64(between)))
            code, is_left = (
                int64(codes[i]),
                columns.value_of(matrix, feature, items[i]) <= threshold,
            )
            left, right = max(left, code * is_left), right if is_left else min(right, code)
            between &= between - 1
    return left


@inline
def _last_bin_left(upper: np.ndarray, lowest: int, highest: int, threshold: float) -> int:
    """Give the last bin before `highest` that ends at or below the threshold, or else `lowest`."""
    cut, size = lowest, highest - lowest
    while size > LANES:
        # Several probes at once, since on wide data each one misses the cache.
        step, passed = size >> 2, 0
        for probe in range(1, 4):
            passed += upper[uint64(cut + probe * step)] <= threshold
        cut, size = cut + passed * step, size - 3 * step
    below = bits(load_part(upper, cut + 1, size - 1, LANES) <= threshold)
    return cut + popcount(below & uint64((1 << size - 1) - 1))


@inline
def mark_sides(codes: np.ndarray, count: int, cut: int, missing: int, missing_left: int) -> None:
    """Replace each code by 1 if it goes right, and otherwise by 0."""
    sent_left = missing if missing_left == 1 else -1
    for i in range(0, count, LANES):
        some = load(codes, i)
        store(codes, i, convert((some > cut) & (some != sent_left), np.int32))
