"""Choosing a node's split.

Features are drawn without replacement until `max_features` have been seen and one of them varies.
One that is constant in a node is constant below it, so it moves to the front of the permutation,
where descendants count it as drawn without reading it.
"""

import numpy as np
from numba import uint32

from classwise.classifiers.trees.binning import midpoint
from classwise.classifiers.trees.cart import columns
from classwise.classifiers.trees.cart.layout import UNDECIDED, Cells, Matrix, Record, Workspace
from classwise.classifiers.trees.cart.ordering import order_entries
from classwise.classifiers.trees.cart.scan import scan
from classwise.runtime.jit import inline
from classwise.runtime.random import random_below, random_unit


@inline
def find_split(
    matrix: Matrix,
    cells: Cells | None,
    labels: np.ndarray,
    rules: Record,
    node: Record,
    work: Workspace,
) -> int:
    """Write the best split, if there is one, into a weighed node; count the features read."""
    features, search = work.sample.features, work.search[0]
    items = work.sample.items[node.start : node.stop]
    if cells is not None:
        columns.note_members(items, search, work)
    # `features[n_constant:unread]` are still to be drawn; those after them were read and vary.
    n_constant, unread, n_drawn = node.n_constant + 0, len(features), 0
    n_known = n_constant if rules.max_features < len(features) else 0
    while n_constant < unread and (n_drawn < rules.max_features or unread == len(features)):
        n_known = n_known if n_drawn < rules.max_features else 0
        n_drawn += 1
        pick = random_below(work.sample.random, n_known + unread - n_constant) - n_known
        if pick < 0:
            n_known -= 1
            continue
        feature = np.int64(features[n_constant + pick])
        if cells is not None and columns.is_worth_listing(cells, feature, len(items)):
            first = len(items)
            stop, lowest, highest = columns.list_column(cells, feature, labels, first, search, work)
        else:
            first, stop = 0, len(items)
            lowest, highest = columns.read_codes(matrix, cells, feature, items, work.entries.codes)
        place = unread - 1 if lowest < highest else n_constant
        features[n_constant + pick], features[place] = features[place], feature
        if lowest < highest:
            unread -= 1
            _try_feature(matrix, feature, first, stop, lowest, highest, rules, node, work)
        else:
            n_constant += 1
    node.n_constant = n_constant
    return n_drawn


@inline
def _try_feature(
    matrix: Matrix,
    feature: int,
    first: int,
    stop: int,
    lowest: int,
    highest: int,
    rules: Record,
    node: Record,
    work: Workspace,
) -> None:
    """Take this feature's best cut, or a random one, if it beats the node's split so far."""
    search, entries, keys = work.search[0], work.entries, work.sorter.keys
    missing, offset = matrix.n_bins[feature], matrix.offsets[feature]
    lower, upper = matrix.lower[offset:], matrix.upper[offset:]
    search.direction = matrix.directions[feature]
    cut, threshold, missing_left = 0, 0.0, 0 if highest == missing else UNDECIDED
    if rules.random_cuts:
        codes = entries.codes[first:stop]
        cut, threshold, missing_left = _draw_cut(
            codes, lowest, highest, missing, lower, upper, work
        )
        lowest, highest = 0, 1
    count = order_entries(
        entries, first, stop, lowest, highest - lowest + 1, search.n_present, work.sorter
    )
    start = len(keys) // 2
    while True:
        run = keys[start : start + count]
        found = scan(run, entries.labels, entries.masses, work.classes, node, search, rules)
        if found >= 0:
            if not rules.random_cuts:
                cut, above = lowest + (run[found] >> 32), lowest + (run[found + 1] >> 32)
                threshold = np.inf if above == missing else midpoint(upper[cut], lower[above])
            node.feature, node.cut = feature, cut
            node.threshold, node.missing_left = threshold, missing_left
        if rules.random_cuts or missing_left != 0:
            return
        start, missing_left = _move_missing_first(keys, start, count), 1


@inline
def _move_missing_first(keys: np.ndarray, start: int, count: int) -> int:
    """Move the last code's keys before the rest, merged with the first code; give the new start."""
    missing = keys[start + count - 1] >> 32
    while keys[start + count - 1] >> 32 == missing:
        keys[start - 1] = uint32(keys[start + count - 1])
        start -= 1
    return start


@inline
def _draw_cut(
    codes: np.ndarray,
    lowest: int,
    highest: int,
    missing: int,
    lower: np.ndarray,
    upper: np.ndarray,
    work: Workspace,
) -> tuple[int, float, int]:
    """Draw a threshold within the node's values, and replace each code by its side, 0 or 1."""
    missing_left = UNDECIDED
    if highest == missing:
        highest = lowest
        for code in codes:
            highest = max(highest, code if code != missing else 0)
        missing_left = random_below(work.sample.random, 2) if lowest < highest else 0
    cut, threshold = lowest, np.inf
    if lowest < highest:
        share = random_unit(work.sample.random)
        threshold = lower[lowest] * (1 - share) + upper[highest] * share
        size = highest - lowest
        while size > 1:
            cut += (size >> 1) * (upper[cut + (size >> 1)] <= threshold)
            size -= size >> 1
        if not upper[cut] <= threshold < lower[cut + 1]:  # A bin cannot be parted.
            threshold = midpoint(upper[cut], lower[cut + 1])
    for i in range(len(codes)):
        codes[i] = goes_right(codes[i], cut, missing, missing_left)
    return cut, threshold, missing_left


@inline
def goes_right(code: int, cut: int, missing: int, missing_left: int) -> bool:
    """Give the side of a code; the missing code is above every cut."""
    return (code > cut) & ((code != missing) | (missing_left != 1))
