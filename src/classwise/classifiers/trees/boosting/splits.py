"""The best split of each feature, from histograms.

A running sum down a group's lines gives the left side of every cut for sixteen features at once.
Gains are added up in a buffer over the planes, and in a symmetric tree over the leaves of a level;
a cut that breaks a limit adds nothing. Where values are missing, line 0 is tried on both sides.

Categories are first sorted by their Newton step (Fisher, 1958) and then cut like numbers. Those too
rare to rank are pooled in line 0.
"""

from typing import NamedTuple

import numpy as np

from classwise.classifiers.trees.boosting.gradients import mix
from classwise.classifiers.trees.boosting.histograms import complete
from classwise.classifiers.trees.boosting.layout import GROUP, Layout
from classwise.classifiers.trees.boosting.state import Histograms, Record, Search
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import (
    Vec,
    bits,
    convert,
    iota,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

_ZERO = np.float32(0)
_MIN_CATEGORY_ROWS = 10
_CATEGORY_SMOOTHING = 10.0
_ROUNDING = 1 + 1e-6  # A gain must exceed the rounding error of the scores that it compares.


class Terms(NamedTuple):
    """What a gain depends on, read once so that it stays in registers through a scan."""

    count_bits: int
    hessian_bits: int
    min_rows: int
    min_hessian_units: int
    gradient_unit: float
    hessian_unit: float
    l2: float
    constrained: bool
    lower: float
    upper: float


@inline
def terms_of(plan: Record, node: Record) -> Terms:
    """Return the terms on which this node may be split."""
    return Terms(
        plan.count_bits,
        plan.hessian_bits,
        plan.min_rows,
        plan.min_hessian_units,
        plan.gradient_unit,
        plan.hessian_unit,
        plan.l2,
        plan.constrained,
        node.lower,
        node.upper,
    )


@inline
def _unpack(terms: Terms, words: Vec) -> tuple[Vec, Vec, Vec]:
    """Return the gradients and the Hessians, in their units, and the counts."""
    gradient = convert(words >> (terms.count_bits + terms.hessian_bits), np.int32)
    hessian = convert(words >> terms.count_bits, np.int32) & ((1 << terms.hessian_bits) - 1)
    return gradient, hessian, convert(words, np.int32) & ((1 << terms.count_bits) - 1)


@inline
def _newton(terms: Terms, gradient: Vec, hessian: Vec) -> tuple[Vec, Vec]:
    """Return the best value that constraints allow, and twice the loss that it saves."""
    pull = convert(gradient, np.float32) * -terms.gradient_unit
    stiffness = convert(hessian, np.float32) * terms.hessian_unit + terms.l2
    value = pull / stiffness
    if terms.constrained:
        value = minimum(maximum(value, terms.lower), terms.upper)
        return value, value * (2 * pull - stiffness * value)
    return value, value * pull


@inline
def evaluate(terms: Terms, word: int, left: Vec, monotone: Vec) -> tuple[Vec, Vec]:
    """Return the gain of sending `left` of a node's `word` left, and the sides' mean value."""
    all_gradient, all_hessian, all_count = _unpack(terms, splat(word, GROUP))
    gradient, hessian, count = _unpack(terms, left)
    unsplit_score = _newton(terms, all_gradient, all_hessian)[1] * _ROUNDING
    left_value, left_score = _newton(terms, gradient, hessian)
    right_value, right_score = _newton(terms, all_gradient - gradient, all_hessian - hessian)
    allowed = minimum(count, all_count - count) >= terms.min_rows
    allowed &= minimum(hessian, all_hessian - hessian) >= terms.min_hessian_units
    if terms.constrained:
        allowed &= (right_value - left_value) * monotone >= 0
    gain = maximum(left_score + right_score - unsplit_score, 0)
    return where(allowed, gain, 0), (left_value + right_value) * 0.5


@subroutine
def rank_categories(
    plan: Record, sums: np.ndarray, column: Record, keys: np.ndarray, ranks: np.ndarray
) -> None:
    """Give each line of a categorical feature its place from 1 on, or 0 if it is too rare."""
    n_lines = column.n_bins + 1
    for line in range(n_lines):
        word = read(sums, column.cell + line * GROUP)
        gradient = (word >> (plan.count_bits + plan.hessian_bits)) * plan.gradient_unit
        hessian = ((word >> plan.count_bits) & ((1 << plan.hessian_bits) - 1)) * plan.hessian_unit
        common = word & ((1 << plan.count_bits) - 1) >= _MIN_CATEGORY_ROWS
        write(keys, line, gradient / (hessian + _CATEGORY_SMOOTHING) if common else np.inf)
    for line in range(n_lines):
        key, rank = read(keys, line), 0
        if key < np.inf:
            for other in range(n_lines):
                rival = read(keys, other)
                rank += (rival < key) | ((rival == key) & (other <= line))
        write(ranks, line, rank)


@inline
def _sort_group(
    plan: Record, layout: Layout, group: int, histogram: np.ndarray, search: Search, member: int
) -> None:
    """Copy a categorical group to `search.ranked`, its lines in the order of the first plane."""
    ranked, ranks = search.ranked[member], search.ranks[member]
    for plane in range(len(ranked)):
        for line in range(layout.groups[group].n_lines):
            store(ranked, (plane, line * GROUP), splat(0, GROUP))
    for j in range(GROUP):
        column = layout.lanes[group * GROUP + j]
        if column.n_bins:
            rank_categories(plan, histogram[0], column, search.keys[member], ranks)
            for plane in range(len(ranked)):
                for line in range(column.n_bins + 1):
                    at = (plane, read(ranks, line) * GROUP + j)
                    word = read(histogram, (plane, column.cell + line * GROUP))
                    write(ranked, at, read(ranked, at) + word)


@inline
def _add_gains(
    terms: Terms, group: Record, sums: np.ndarray, word: int, monotone: Vec, gains: np.ndarray
) -> int:
    """Return the end of the lines added to. A rare word soon leaves too few rows on the right."""
    most_left, end = (word & ((1 << terms.count_bits) - 1)) - terms.min_rows, 0
    for side in range(group.n_sides):
        left = load(sums, 0, GROUP) * side
        for line in range(1, group.n_lines):
            left += load(sums, line * GROUP, GROUP)
            if not bits(_unpack(terms, left)[2] <= most_left):
                break
            end = max(end, line + 1)
            gain = evaluate(terms, word, left, monotone)[0]
            store(gains, (side, line, 0), load(gains, (side, line, 0), GROUP) + gain)
    return end


@inline
def _take_best(
    plan: Record, group: Record, salt: int, end: int, gains: np.ndarray
) -> tuple[Vec, Vec]:
    """Return each lane's best gain and its cut, or those of a random useful cut; empty `gains`."""
    best = top = zero = splat(_ZERO, GROUP)
    best_cut = splat(np.int32(0), GROUP)
    is_random = plan.random_thresholds
    for side in range(group.n_sides):
        before, counters = (
            zero,
            iota(np.uint32, GROUP) + (salt + side * (group.n_lines - 1) * GROUP),
        )
        for line in range(1, end):
            gain = key = load(gains, (side, line, 0), GROUP)
            store(gains, (side, line, 0), zero)
            if is_random:
                # An empty bin repeats the cut before it, and must not make that one likelier.
                counters += GROUP
                draw = convert(convert(mix(counters) >> 8, np.int32), np.float32) + 1
                key, before = where((gain > 0) & (gain != before), draw, 0), gain
            better = key > top
            top, best = maximum(key, top), where(better, gain, best)
            best_cut = where(better, 2 * line + side, best_cut)
    return best, best_cut


@inline
def searched_nodes(plan: Record, which: int) -> tuple[int, int]:
    """Return the range of nodes whose open leaves will share the split of search `which`."""
    first = plan.n_nodes - plan.n_searches + which
    return 0 if plan.symmetric else first, first + 1


@subroutine
def search_groups(
    plan: Record,
    layout: Layout,
    histograms: Histograms,
    search: Search,
    tree: np.ndarray,
    task: int,
    member: int,
) -> None:
    """Finish the new histograms in this task's groups, and find each of their lanes' best cuts."""
    gains, rest = search.gains[member], tree[plan.sibling].slot if plan.sibling else -1
    for g in range(task, len(layout.groups), len(search.gains)):
        if plan.built >= 0:
            complete(layout, histograms, g, plan.built, tree[plan.built].slot, rest)
        group, monotone = layout.groups[g], load(layout.monotone, g * GROUP, GROUP)
        for which in range(plan.n_searches):
            (first, stop), end = searched_nodes(plan, which), 0
            for index in range(first, stop):
                node = tree[index]
                if node.slot < 0 or node.count < 2 * plan.min_rows:
                    continue
                histogram, cell = histograms.slots[node.slot], group.cell
                if group.categorical:
                    _sort_group(plan, layout, g, histogram, search, member)
                    histogram, cell = search.ranked[member], 0
                for plane in range(len(histogram)):
                    terms, word = terms_of(plan, node), histograms.totals[index, plane]
                    sums = histogram[plane][cell:]
                    end = max(end, _add_gains(terms, group, sums, word, monotone, gains))
            salt = plan.cut_salt + 0x632BE5AB * stop + 2 * group.cell
            best, cut = _take_best(plan, group, salt, end, gains)
            store(search.best_gains, (which, g * GROUP), best)
            store(search.best_cuts, (which, g * GROUP), cut)
