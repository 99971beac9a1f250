"""The leader's decisions within one tree: which leaf to split, how, and the leaves' values.

A tree grows best leaf first, or smallest first where no limit on leaves can bind, which holds the
fewest histograms. A symmetric tree gives all the leaves of a level one feature and cut; a leaf for
which that cut gains nothing waits for the next level.

Monotonic constraints bound the values below a split by the mean of its two sides' values.
"""

import math

import numpy as np

from classwise.classifiers.trees.boosting.layout import GROUP, Layout
from classwise.classifiers.trees.boosting.rows import LEAF_PRECISION
from classwise.classifiers.trees.boosting.splits import (
    evaluate,
    rank_categories,
    searched_nodes,
    terms_of,
)
from classwise.classifiers.trees.boosting.state import (
    CLOSED,
    EVICTED,
    Histograms,
    Output,
    Record,
    Search,
)
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.random import random_unit, shuffle
from classwise.runtime.scalar import read, write
from classwise.runtime.vector import lane, splat


@inline
def _priority(plan: Record, node: Record) -> float:
    return -np.float64(node.count) if plan.depth_first else np.float64(node.gain)


@subroutine
def take_slot(plan: Record, tree: np.ndarray, free: np.ndarray) -> int:
    """Return a free slot, or else that of the leaf which would be split last."""
    if plan.n_free == 0:
        last, least = 0, math.inf
        for index in range(plan.n_nodes):
            priority = _priority(plan, tree[index])
            if tree[index].slot >= 0 and index != plan.parent and priority < least:
                last, least = index, priority
        slot, tree[last].slot = tree[last].slot, EVICTED
        return slot
    plan.n_free -= 1
    return read(free, plan.n_free)


@inline
def _release_slot(plan: Record, node: Record, free: np.ndarray) -> None:
    write(free, plan.n_free, node.slot)
    plan.n_free += 1
    node.slot = CLOSED


@inline
def _open_leaf(node: Record, depth: int, lower: float, upper: float) -> None:
    node.child, node.gain, node.slot = 0, 0, CLOSED
    node.depth, node.lower, node.upper = depth, lower, upper


@inline
def plant(plan: Record, nodes: np.ndarray, free: np.ndarray) -> None:
    """Start a tree after those that are stored."""
    plan.root, plan.n_nodes, plan.level = plan.n_stored, 1, 0
    plan.built, plan.sibling, plan.n_searches = 0, 0, 1
    _open_leaf(nodes[plan.root], 0, -plan.max_step, plan.max_step)
    nodes[plan.root].slot = take_slot(plan, nodes, free)


@subroutine
def choose_splits(
    plan: Record,
    lane_of: np.ndarray,
    search: Search,
    tree: np.ndarray,
    features: np.ndarray,
    free: np.ndarray,
    random: np.ndarray,
) -> None:
    """Give the leaves just searched the best split among a sample of the tree's features."""
    for which in range(plan.n_searches):
        if plan.split_features < len(features):
            shuffle(random, features, plan.split_features)
        best, best_gain, top = 0, 0.0, -math.inf
        for position in range(plan.split_features):
            feature = read(features, position)
            gain = key = np.float64(read(search.best_gains, (which, read(lane_of, feature))))
            if plan.noise > 0 and gain > 0:
                # The sum of two uniform draws is near enough to a normal one.
                draw = (random_unit(random) + random_unit(random) - 1) * math.sqrt(6)
                key = math.sqrt(gain) + plan.noise * draw
            if key > top and gain > 0:
                best, best_gain, top = feature, gain, key
        cut = read(search.best_cuts, (which, read(lane_of, best)))
        first, stop = searched_nodes(plan, which)
        for index in range(first, stop):
            node = tree[index]
            if node.slot >= 0:
                node.feature, node.cut, node.missing_left = best, cut >> 1, cut & 1
                node.gain = best_gain if node.count >= 2 * plan.min_rows else 0
                if node.gain == 0:
                    _release_slot(plan, node, free)
        plan.level += 1


@inline
def next_leaf(plan: Record, tree: np.ndarray) -> int:
    """Return the leaf to split next, or -1 if none has a split."""
    best, top = -1, -math.inf
    for index in range(plan.n_nodes - 1, -1, -1):
        node = tree[index]
        priority = _priority(plan, node)
        if (node.slot != CLOSED) & (node.gain > 0) & (priority >= top):
            best, top = index, priority
        if plan.depth_first and best >= 0 and index % 2:
            break  # The newest pair of siblings holds the smallest leaf.
    return best


@inline
def _route(
    plan: Record, node: Record, column: Record, histogram: np.ndarray, ranks: np.ndarray
) -> int:
    """Return the sum of one plane's words that go left."""
    ranked = pooled = 0
    for line in range(column.n_bins + 1):
        rank, word = read(ranks, line), read(histogram, column.cell + line * GROUP)
        ranked += word * ((rank > 0) & (rank <= node.cut))
        pooled += word * (rank == 0)
    if pooled == 0:
        # Training shows nothing of missing values here, so they will follow most of the rows.
        node.missing_left = 2 * (ranked & ((1 << plan.count_bits) - 1)) > node.count
    return ranked + pooled * node.missing_left


@inline
def _fill_table(node: Record, n_bins: int, ranks: np.ndarray, table: np.ndarray) -> None:
    """Say for each code whether it goes left. Those past the last bin count as missing."""
    cut, pool_left = node.cut, node.missing_left
    for code in range(n_bins):
        rank = read(ranks, code + 1)
        write(table, code, rank <= cut if rank else pool_left)
    missing_left = read(ranks, 0) <= cut if read(ranks, 0) else pool_left
    for code in range(n_bins, len(table)):
        write(table, code, missing_left)
    node.missing_left = missing_left


@subroutine
def split_leaf(
    plan: Record,
    layout: Layout,
    histograms: Histograms,
    search: Search,
    tree: np.ndarray,
    tables: np.ndarray,
    free: np.ndarray,
) -> bool:
    """Give the leaf `plan.parent` its children, unless its split gains nothing."""
    node, left, totals = tree[plan.parent], plan.n_nodes, histograms.totals
    at, histogram, ranks = (
        layout.lane_of[node.feature],
        histograms.slots[node.slot],
        search.ranks[0],
    )
    column, monotone = layout.lanes[at], layout.monotone[at]
    categorical = layout.groups[at // GROUP].categorical
    if categorical:
        rank_categories(plan, histogram[0], column, search.keys[0], ranks)
    else:
        for line in range(column.n_bins + 1):
            write(ranks, line, line)
    gain = middle = 0.0
    for plane in range(len(histogram)):
        word, whole = (
            _route(plan, node, column, histogram[plane], ranks),
            totals[plan.parent, plane],
        )
        totals[left, plane], totals[left + 1, plane] = word, whole - word
        terms = terms_of(plan, node)
        gains, middles = evaluate(terms, whole, splat(word, GROUP), splat(monotone, GROUP))
        gain, middle = gain + lane(gains, 0), lane(middles, 0)
    node.gain = gain
    if gain == 0:
        if not plan.symmetric:
            _release_slot(plan, node, free)
        return False
    plan.table, plan.n_searches = plan.n_sets, 0 if plan.symmetric else 2
    _fill_table(node, column.n_bins, ranks, tables[plan.table])
    node.cut = plan.table if categorical else node.cut - 1
    plan.n_sets += categorical
    node.child, plan.n_nodes = left, left + 2
    for side in range(2):
        rising = monotone * (2 * side - 1)
        lower, upper = middle if rising > 0 else node.lower, middle if rising < 0 else node.upper
        _open_leaf(tree[left + side], node.depth + 1, lower, upper)
        tree[left + side].count = totals[left + side, 0] & ((1 << plan.count_bits) - 1)
    _hand_down_histogram(plan, tree, free)
    return True


@inline
def _hand_down_histogram(plan: Record, tree: np.ndarray, free: np.ndarray) -> None:
    """Give the new leaves slots if they may be split; otherwise `plan.built` is -1."""
    node = tree[plan.parent]
    left_is_larger = tree[node.child].count > tree[node.child + 1].count
    plan.built, plan.sibling = node.child + left_is_larger, node.child + 1 - left_is_larger
    if (
        (plan.level if plan.symmetric else node.depth + 1) >= plan.max_depth
        or plan.n_nodes >= 2 * plan.max_leaves - 1
        or tree[plan.sibling].count < 2 * plan.min_rows
    ):
        plan.built = -1
        _release_slot(plan, node, free)
    else:
        tree[plan.sibling].slot, tree[plan.built].slot = node.slot, take_slot(plan, tree, free)
        node.slot = CLOSED


@subroutine
def value_leaves(plan: Record, output: Output, sums: np.ndarray, free: np.ndarray) -> None:
    """Store the tree, with a shrunken Newton step for each leaf and score."""
    for index in range(plan.n_nodes):
        node = output.nodes[plan.root + index]
        if node.child:
            continue
        if node.slot >= 0:
            _release_slot(plan, node, free)
        for k in range(sums.shape[2]):
            gradient = hessian = 0
            for shard in range(len(sums)):
                gradient += read(sums, (shard, index, k, 0))
                hessian += read(sums, (shard, index, k, 1))
            stiffness = max(max(hessian, 1) * plan.hessian_unit / LEAF_PRECISION, plan.min_hessian)
            value = -gradient * plan.gradient_unit / LEAF_PRECISION / (stiffness + plan.l2)
            value = min(max(value, node.lower), node.upper)
            write(output.values, (plan.n_values, k), value * plan.learning_rate)
        node.cut = plan.n_values
        plan.n_values += 1
    plan.n_stored += plan.n_nodes
