"""Choosing a node's split: the best one, or the best of random ones (Geurts et al., 2006).

Features are drawn without replacement until `max_features` have been seen and one of them varies.
One that is constant in a node is constant below it, so it moves to the front of the permutation,
where descendants count it as drawn without reading it. A split into two pure children ends the
search, since none can beat it.
"""

import numpy as np
from numba import int64, uint64

from classwise.classifiers.trees.cart import columns, unsorted_scan
from classwise.classifiers.trees.cart.criterion import impurity_decrease
from classwise.classifiers.trees.cart.sorted_scan import ScanState, scan_sorted
from classwise.classifiers.trees.cart.sorting import suits_histogram
from classwise.classifiers.trees.cart.state import (
    UNDECIDED,
    CartWorkspace,
    FeatureCodes,
    SparseCodes,
)
from classwise.runtime.jit import inline
from classwise.runtime.random import random_below, random_unit
from classwise.runtime.scalar import popcount, trailing_zeros
from classwise.runtime.structs import Struct
from classwise.runtime.vector import LANES, bits, convert, iota, load, load_part, store, where

_CELLS_PER_FEATURE = 8  # What a feature costs before any cell is read.


@inline
def find_split(
    matrix: FeatureCodes,
    sparse: SparseCodes | None,
    labels: np.ndarray,
    params: Struct,
    work: CartWorkspace,
) -> bool:
    """Write the current node's best split, if any, into it; return False if the budget ran out."""
    node, search, progress = work.node[0], work.search[0], work.progress[0]
    features, samples = work.tree.features, work.tree.samples[node.start : node.stop]
    if sparse is not None:
        columns.index_node(node, search, work)
    # `features[n_constant:unread]` are still to be drawn; those after them were read and vary.
    # `n_known` counts the inherited constant features that have not been drawn yet.
    n_constant, unread = int64(node.n_constant), int64(search.unread)
    n_drawn, n_known = int64(search.n_drawn), int64(search.n_known)
    perfect_gain = node.cover * node.impurity * (1 - 1e-12)
    while n_constant < unread and (n_drawn < params.max_features or unread == len(features)):
        if progress.budget < 0:
            node.n_constant, search.unread = n_constant, unread
            search.n_drawn, search.n_known = n_drawn, n_known
            return False
        n_known = n_known if n_drawn < params.max_features else 0
        n_drawn += 1
        pick = random_below(work.tree.random, n_known + unread - n_constant) - n_known
        if pick < 0:
            n_known -= 1
            continue
        feature = int64(features[uint64(n_constant + pick)])
        if sparse is not None and columns.is_short(sparse, feature, len(samples)):
            first = len(samples)
            stop = columns.write_entries(sparse, feature, labels, first, work)
        else:
            first, stop = 0, len(samples)
            columns.read_codes(matrix, sparse, feature, samples, work)
        progress.budget -= stop - first + _CELLS_PER_FEATURE
        varies = _try_feature(matrix, feature, first, stop, params, work)
        target = uint64(unread - 1 if varies else n_constant)
        features[uint64(n_constant + pick)], features[target] = features[target], feature
        unread, n_constant = (unread - 1, n_constant) if varies else (unread, n_constant + 1)
        if node.gain >= perfect_gain:
            break
    node.n_constant = n_constant
    return True


@inline
def _try_feature(
    matrix: FeatureCodes, feature: int, first: int, stop: int, params: Struct, work: CartWorkspace
) -> bool:
    """Keep a feature's best or random split if it is the best yet; return whether it varies."""
    node, search = work.node[0], work.search[0]
    codes, count = work.entries.codes[first:], stop - first
    missing = int64(matrix.n_bins[feature])
    lowest, highest = columns.code_range(codes, count, int64(-1), missing + 1)
    if lowest >= highest:
        return False
    search.direction = matrix.monotonic_cst[feature]
    drawn_bin, threshold = 0, np.nan  # The grower computes the threshold of a split that it keeps.
    missing_left = 0 if highest == missing else UNDECIDED
    if params.random_splits:
        drawn = _draw_split(matrix, feature, codes, count, lowest, highest, work)
        drawn_bin, threshold, missing_left = drawn
        lowest, highest = 0, 1
    while lowest < highest:
        search.split_bin = -1
        _score_splits(first, stop, lowest, highest, work)
        if search.split_bin >= 0:
            node.split_bin = drawn_bin if params.random_splits else search.split_bin
            node.feature, node.threshold, node.missing_left = feature, threshold, missing_left
            node.gain, node.middle = impurity_decrease(search, params), search.middle
        if params.random_splits or missing_left != 0:
            break
        # Missing values were last, so on the right. Now try them with the lowest code.
        highest, missing_left = columns.code_range(codes, count, lowest, missing)[1], 1
        for i in range(0, count, LANES):
            store(codes, i, where(load(codes, i) == missing, lowest, load(codes, i)))
    return True


@inline
def _score_splits(first: int, stop: int, lowest: int, highest: int, work: CartWorkspace) -> None:
    """Score the splits of the entries `first:stop` in the cheapest way. A node's own start at 0."""
    search, n_splits = work.search[0], highest - lowest
    n_cells = (n_splits + 1) * search.n_present
    use_histogram = n_splits > LANES and suits_histogram(n_cells, stop)
    is_tiny = min(stop, n_splits) <= unsorted_scan.MAX_UNSORTED
    if n_splits == 1:
        unsorted_scan.score_single_split(first, stop, lowest, work)
    elif first == 0 and not search.entropy and (use_histogram or is_tiny):
        histogram = work.buffers.histogram[: n_cells + LANES if use_histogram else 0]
        unsorted_scan.scan_unsorted(stop, lowest, highest, histogram, work)
    else:
        scan = ScanState(work.entries, work.buffers, work.classes, search)
        scan_sorted(first, stop, lowest, highest, scan)


@inline
def _draw_split(
    matrix: FeatureCodes,
    feature: int,
    codes: np.ndarray,
    count: int,
    lowest: int,
    highest: int,
    work: CartWorkspace,
) -> tuple[int, float, int]:
    """Draw a threshold within the node's values, and replace each code by its side, 0 or 1."""
    samples = work.tree.samples[work.node[0].start :]
    missing, missing_left = int64(matrix.n_bins[feature]), UNDECIDED
    if highest == missing:
        highest = columns.code_range(codes, count, lowest, missing)[1]
        missing_left = random_below(work.tree.random, 2) if lowest < highest else 0
    last, threshold = lowest, np.inf
    if lowest < highest:
        share = random_unit(work.tree.random)
        low = columns.bin_edge(matrix, matrix.lower, feature, lowest, samples, codes)
        high = columns.bin_edge(matrix, matrix.upper, feature, highest, samples, codes)
        threshold = low * (1 - share) + high * share
        threshold = threshold if low <= threshold < high else low  # It may have been rounded.
        if matrix.positions[feature] >= 0:
            edges = matrix.upper[matrix.bin_starts[feature] :]
            last = _last_bin(edges, lowest, highest, threshold)
        else:
            last = _last_rank(matrix, feature, samples[:count], codes, lowest, highest, threshold)
    mark_sides(codes, count, last, missing, missing_left)
    return last, threshold, missing_left


@inline
def _last_rank(
    matrix: FeatureCodes,
    feature: int,
    samples: np.ndarray,
    codes: np.ndarray,
    left: int,
    right: int,
    threshold: float,
) -> int:
    """Return a ranked column's last code at or below the threshold, between `left` and `right`.

    Only a code between the two needs its value read, and each such narrows them, so few do.
    """
    for first in range(0, len(samples), LANES):
        some, inside = load(codes, first), iota(np.int32) < len(samples) - first
        between = int64(bits(inside & (some > left) & (some < right)))
        while between:
            i = uint64(first + trailing_zeros(uint64(between)))
            is_left = columns.value_of(matrix, feature, samples[i]) <= threshold
            left = max(left, int64(codes[i]) * is_left)  # A branch would be mispredicted.
            right = right if is_left else min(right, int64(codes[i]))
            between &= between - 1
    return left


@inline
def _last_bin(upper: np.ndarray, lowest: int, highest: int, threshold: float) -> int:
    """Return the last bin before `highest` that ends at or below the threshold, or `lowest`."""
    last, size = lowest, highest - lowest
    while size > LANES:
        # Several probes at once, since on wide data each one misses the cache.
        step, n_passed = size >> 2, 0
        for probe in range(1, 4):
            n_passed += upper[uint64(last + probe * step)] <= threshold
        last, size = last + n_passed * step, size - 3 * step
    below = bits(load_part(upper, last + 1, size - 1, LANES) <= threshold)
    return last + popcount(below & uint64((1 << (size - 1)) - 1))


@inline
def mark_sides(codes: np.ndarray, count: int, last: int, missing: int, missing_left: int) -> None:
    """Replace each code by 0 if it goes left, as those up to `last` do, and otherwise by 1."""
    also_left = missing if missing_left == 1 else -1
    for i in range(0, count, LANES):
        some = load(codes, i)
        store(codes, i, convert((some > last) & (some != also_left), np.int32))
