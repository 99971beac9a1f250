"""The nodes of the tree being grown, and the grower's operations on them.

Nodes are numbered as they are made, and a right child follows its left sibling. Leaves are split
best first; where the limit on leaves cannot bind, smallest first, which holds fewer histograms. If
the pool of histograms runs out, the leaf that would be split last gives up its own.

Monotonic constraints bound the values below a split by the mean of its two sides' values.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from classwise.classifiers.trees.boosting import splits
from classwise.classifiers.trees.boosting.gradients import LEAF_PRECISION, row_count
from classwise.classifiers.trees.boosting.layout import VECTOR_LANES
from classwise.classifiers.trees.boosting.protocol import NO_NODE, ROOT, ShardAnswers
from classwise.classifiers.trees.boosting.splits import Splitter
from classwise.runtime.jit import inline, subroutine
from classwise.runtime.random import random_unit, shuffle
from classwise.runtime.scalar import read, write
from classwise.runtime.structs import Struct, new_struct, struct_dtype
from classwise.runtime.vector import lane, splat

CLOSED, EVICTED = -1, -2
_BUFFERED_NODES = 1 << 13

# An open leaf holds its best split, if `gain` > 0, with the last histogram bin that goes left as
# `threshold`. Once the node is split, that is the last code that goes left, or its category set.
NODE = struct_dtype(
    feature=np.int32,
    threshold=np.int32,
    child=np.int32,  # the left one, or 0 for a leaf
    parent=np.int32,
    count=np.int32,
    depth=np.int32,
    slot=np.int32,  # of its histogram, or EVICTED, or CLOSED once it cannot be split
    gain=np.float32,
    lower=np.float32,  # bounds on its value
    upper=np.float32,
    missing_left=bool,
)


class TreeBuffer(NamedTuple):
    """The trees finished since the solver last emptied it."""

    size: Struct
    nodes: np.ndarray
    values: np.ndarray  # (leaves, scores a tree)
    category_sets: np.ndarray  # (categorical splits, 256): whether each code goes left


class GrowingTree(NamedTuple):
    """The tree in progress."""

    params: Struct
    quantization: Struct
    state: Struct
    nodes: np.ndarray
    features: np.ndarray  # those drawn for this tree come first
    interactions: np.ndarray  # (groups, features): a path's features must share a group, if any
    free_slots: np.ndarray  # a stack of `state.n_free` unused histograms
    random: np.ndarray
    finished: TreeBuffer


def new_tree(
    splitter: Splitter, n_scores: int, interactions: np.ndarray, random: np.ndarray
) -> GrowingTree:
    """Allocate a tree whose leaves hold `n_scores` values, and a buffer for finished ones."""
    pool, n_nodes = splitter.pool, len(splitter.pool.totals)
    free_slots = np.arange(len(pool.has_partial) - 1, len(pool.slots))
    state = new_struct(
        n_nodes=0,
        n_free=len(free_slots),
        level=0,  # of a symmetric tree
        has_new_leaves=False,  # since the last search
        noise=0.0,  # the standard deviation of what is added to the square root of a gain
    )
    capacity = _BUFFERED_NODES + n_nodes
    has_categories = splitter.layout.groups["categorical"].any()
    finished = TreeBuffer(
        size=new_struct(n_nodes=0, n_leaves=0, n_sets=0),
        nodes=np.zeros(capacity, NODE),
        values=np.empty((capacity, n_scores)),
        category_sets=np.empty((capacity if has_categories else 0, 256), np.uint8),
    )
    nodes, features = np.zeros(n_nodes, NODE), np.arange(len(splitter.layout.feature_position))
    params, quantization = splitter.params, splitter.quantization
    return GrowingTree(
        params, quantization, state, nodes, features, interactions, free_slots, random, finished
    )


@inline
def _priority(params: Struct, node: Struct) -> float:
    return -np.float64(node.count) if params.depth_first else np.float64(node.gain)


@inline
def next_leaf(tree: GrowingTree) -> int:
    """Return the leaf to split next, or NO_NODE if none has a split or the tree is full."""
    best, best_priority = NO_NODE, -math.inf
    if tree.state.n_nodes >= 2 * tree.params.max_leaves - 1:
        return best
    for index in range(tree.state.n_nodes - 1, -1, -1):
        node = tree.nodes[index]
        priority = _priority(tree.params, node)
        if (node.slot != CLOSED) & (node.gain > 0) & (priority >= best_priority):
            best, best_priority = index, priority
        if tree.params.depth_first and best != NO_NODE and index % 2 == 1:
            break  # The newest pair of siblings holds the smallest leaf.
    return best


@subroutine
def take_slot(tree: GrowingTree, spared_node: int) -> int:
    """Return a free slot of the pool, or else evict the leaf that would be split last."""
    if tree.state.n_free > 0:
        tree.state.n_free -= 1
        return read(tree.free_slots, tree.state.n_free)
    last, lowest_priority = 0, math.inf
    for index in range(tree.state.n_nodes):
        priority = _priority(tree.params, tree.nodes[index])
        if tree.nodes[index].slot >= 0 and index != spared_node and priority < lowest_priority:
            last, lowest_priority = index, priority
    slot = tree.nodes[last].slot
    tree.nodes[last].slot = EVICTED
    return slot


@inline
def _close(tree: GrowingTree, node: Struct) -> None:
    write(tree.free_slots, tree.state.n_free, node.slot)
    tree.state.n_free += 1
    node.slot = CLOSED


@inline
def _init_leaf(node: Struct, depth: int, lower: float, upper: float) -> None:
    node.child, node.gain, node.slot = 0, 0, CLOSED
    node.depth, node.lower, node.upper = depth, lower, upper


@inline
def add_root(tree: GrowingTree) -> None:
    """Start a tree of one leaf."""
    tree.state.n_nodes, tree.state.level = 1, 0
    _init_leaf(tree.nodes[ROOT], 0, -tree.params.max_step, tree.params.max_step)
    tree.nodes[ROOT].slot = take_slot(tree, int64(ROOT))


@inline
def sum_root(tree: GrowingTree, answers: ShardAnswers, totals: np.ndarray) -> None:
    """Add up the shards' packed gradients, and so count the root's rows."""
    for output in range(totals.shape[1]):
        total = 0
        for shard in range(len(answers.root_totals)):
            total += read(answers.root_totals, (shard, output))
        totals[ROOT, output] = total
    tree.nodes[ROOT].count = row_count(tree.quantization, totals[ROOT, 0])


@inline
def _fits_group(tree: GrowingTree, group: int, leaf: int, feature: int) -> bool:
    """Return whether a feature and those above a leaf are all in a group, and few enough."""
    fits, node = tree.interactions[group, feature], leaf
    n_distinct, last_other = 1, feature  # The count is right up to 3, and limits are 1 or 2.
    while fits and node != ROOT:
        node = int64(tree.nodes[node].parent)
        above = int64(tree.nodes[node].feature)
        if above != feature and above != last_other:
            n_distinct, last_other = n_distinct + 1, above
        fits = tree.interactions[group, above] and n_distinct <= tree.params.max_interacting
    return fits


@subroutine
def _put_allowed_first(tree: GrowingTree, leaf: int) -> int:
    """Move forward the features that interaction constraints allow at a leaf, and count them."""
    features, n_allowed = tree.features, 0
    for position in range(tree.params.features_per_tree):
        for group in range(len(tree.interactions)):
            if _fits_group(tree, group, leaf, features[position]):
                features[n_allowed], features[position] = features[position], features[n_allowed]
                n_allowed += 1
                break
    return n_allowed


@subroutine
def choose_splits(tree: GrowingTree, splitter: Splitter) -> None:
    """Give the leaves just searched the best split among a sample of the tree's features."""
    params, state, feature_position = tree.params, tree.state, splitter.layout.feature_position
    for search in range(splitter.job.n_searches):
        first, stop = splits.searched_nodes(params, splitter.job, search)
        features, n_drawn = tree.features[: params.features_per_tree], params.features_per_split
        if len(tree.interactions):
            features = features[: _put_allowed_first(tree, first)]
            n_drawn = math.ceil(n_drawn * len(features) / params.features_per_tree)
        if n_drawn < len(features):
            shuffle(tree.random, features, n_drawn)
        best_feature, best_gain, best_score = 0, 0.0, -math.inf
        for position in range(n_drawn):
            feature = read(features, position)
            gain = score = np.float64(
                read(splitter.best_gains, (search, read(feature_position, feature)))
            )
            if state.noise > 0 and gain > 0:
                # The sum of two uniform draws is near enough to a normal one.
                draw = (random_unit(tree.random) + random_unit(tree.random) - 1) * math.sqrt(6)
                score = math.sqrt(gain) + state.noise * draw
            if score > best_score and gain > 0:
                best_feature, best_gain, best_score = feature, gain, score
        split = read(splitter.best_splits, (search, read(feature_position, best_feature)))
        for index in range(first, stop):
            node = tree.nodes[index]
            if node.slot >= 0:
                node.feature = best_feature
                node.threshold, node.missing_left = split >> 1, split & 1
                is_allowed = node.count >= params.min_split_rows and best_gain >= params.min_gain
                node.gain = best_gain if is_allowed else 0
                if node.gain == 0:
                    _close(tree, node)
        state.level += 1
        state.has_new_leaves = False


@subroutine
def add_children(tree: GrowingTree, splitter: Splitter, parent: int, goes_left: np.ndarray) -> bool:
    """Apply a leaf's best split, and fill in `goes_left`. Return False if it gains nothing here."""
    pool, finished = splitter.pool, tree.finished
    node, left, totals = tree.nodes[parent], tree.state.n_nodes, pool.totals
    layout, histogram, ranks = splitter.layout, pool.slots[node.slot], splitter.ranks[0]
    lane_index = layout.feature_position[node.feature]
    column, monotone = layout.lanes[lane_index], layout.monotone[lane_index]
    is_categorical = layout.groups[lane_index // VECTOR_LANES].categorical
    if is_categorical:
        splits.rank_categories(tree.quantization, histogram, column, splitter.keys[0], ranks)
    else:
        for bin_index in range(column.n_codes + 1):
            write(ranks, bin_index, bin_index)

    params = splits.gain_params(tree.params, tree.quantization, node)
    signs = splat(monotone, VECTOR_LANES)
    gain = mean_value = 0.0
    for output in range(len(histogram)):
        below, missing = _sums_below(node, column, histogram[output], ranks)
        if output == 0 and missing == 0:
            # Training shows nothing of missing values here, so they will follow most of the rows.
            node.missing_left = 2 * row_count(tree.quantization, below) > node.count
        total, left_sum = totals[parent, output], below + missing if node.missing_left else below
        totals[left, output], totals[left + 1, output] = left_sum, total - left_sum
        if output >= tree.quantization.first_output:
            left_rows = splat(np.int32(row_count(tree.quantization, totals[left, 0])), VECTOR_LANES)
            left_sums = splat(left_sum, VECTOR_LANES)
            gains, means = splits.split_gain(params, total, left_sums, left_rows, signs)
            gain += lane(gains, 0)
            mean_value = lane(means, 0)
    node.gain = gain
    if gain == 0:
        if not tree.params.symmetric:
            _close(tree, node)
        return False

    _fill_goes_left(node, column.n_codes, ranks, goes_left)
    node.threshold = finished.size.n_sets if is_categorical else node.threshold - 1
    if is_categorical:
        for code in range(len(goes_left)):
            write(finished.category_sets, (finished.size.n_sets, code), read(goes_left, code))
        finished.size.n_sets += 1
    node.child = left
    tree.state.n_nodes, tree.state.has_new_leaves = left + 2, True
    for child in range(left, left + 2):
        direction = -monotone if child == left else monotone
        lower = mean_value if direction > 0 else node.lower
        upper = mean_value if direction < 0 else node.upper
        _init_leaf(tree.nodes[child], node.depth + 1, lower, upper)
        tree.nodes[child].parent = parent
        tree.nodes[child].count = row_count(tree.quantization, totals[child, 0])
    return True


@inline
def _sums_below(
    node: Struct, column: Struct, sums: np.ndarray, ranks: np.ndarray
) -> tuple[int, int]:
    """Return the sum of the bins up to the threshold, and that of the missing ones, of rank 0."""
    below = missing = 0
    for bin_index in range(column.n_codes + 1):
        rank, packed = read(ranks, bin_index), read(sums, column.cell + bin_index * VECTOR_LANES)
        below += packed if (rank > 0) & (rank <= node.threshold) else 0
        missing += packed if rank == 0 else 0
    return below, missing


@inline
def _fill_goes_left(node: Struct, n_codes: int, ranks: np.ndarray, goes_left: np.ndarray) -> None:
    """Say for each code whether it goes left. Those from `n_codes` on count as missing."""
    threshold, unranked_left = node.threshold, node.missing_left
    for code in range(n_codes):
        rank = read(ranks, code + 1)
        write(goes_left, code, rank <= threshold if rank > 0 else unranked_left)
    missing_left = read(ranks, 0) <= threshold if read(ranks, 0) > 0 else unranked_left
    for code in range(n_codes, len(goes_left)):
        write(goes_left, code, missing_left)
    node.missing_left = missing_left


@inline
def assign_histograms(tree: GrowingTree, parent: int) -> int:
    """Give the smaller child a new slot and the larger its parent's, and return the smaller.

    If neither can be split, they need no histograms, and the result is NO_NODE.
    """
    params, nodes, node = tree.params, tree.nodes, tree.nodes[parent]
    smaller, larger = int64(node.child), node.child + 1
    if nodes[smaller].count > nodes[larger].count:
        smaller, larger = larger, smaller
    depth = tree.state.level if params.symmetric else node.depth + 1
    is_full = tree.state.n_nodes >= 2 * params.max_leaves - 1
    if is_full or depth >= params.max_depth or nodes[larger].count < params.min_split_rows:
        _close(tree, node)
        return NO_NODE
    nodes[smaller].slot = take_slot(tree, parent)
    nodes[larger].slot, node.slot = node.slot, CLOSED
    return smaller


@subroutine
def store_tree(tree: GrowingTree, answers: ShardAnswers, leaf_values: np.ndarray) -> None:
    """Give each leaf and score a shrunken Newton step, and append the tree to the buffer."""
    params, scales = tree.params, tree.quantization
    sums, size = answers.leaf_sums, tree.finished.size
    for index in range(tree.state.n_nodes):
        node = tree.finished.nodes[size.n_nodes + index] = tree.nodes[index]
        if node.child:
            continue
        if node.slot >= 0:
            _close(tree, node)
        for k in range(sums.shape[2]):
            gradient_sum = hessian_sum = 0
            for shard in range(len(sums)):
                gradient_sum += read(sums, (shard, index, k, 0))
                hessian_sum += read(sums, (shard, index, k, 1))
            hessian = max(hessian_sum, 1) * scales.leaf_hessian_scale / LEAF_PRECISION
            if not scales.least_squares:  # There the limit is on the weight.
                hessian = max(hessian, params.min_hessian)
            step = -gradient_sum * scales.gradient_scale / LEAF_PRECISION / (hessian + params.l2)
            value = min(max(step, node.lower), node.upper) * params.learning_rate
            write(leaf_values, (index, k), value)
            write(tree.finished.values, (size.n_leaves, k), value)
        size.n_leaves += 1
    size.n_nodes += tree.state.n_nodes
