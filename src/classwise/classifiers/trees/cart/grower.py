"""Growing trees inside one kernel, which can pause between features and resume.

Each turn of the loop takes a node, sums its classes, searches for its split, and then partitions it
or makes it a leaf. Growth is depth first. With a limit on leaves it is best first: searched nodes
wait in a heap, and the one with the greatest gain is split next. Only waiting nodes have a whole
`NODE` record; a finished one goes to the store, in the form that it will keep.
"""

import numpy as np
from numba import int64, uint32, uint64

from classwise.classifiers.trees.bins import midpoint
from classwise.classifiers.trees.cart import best_first, columns
from classwise.classifiers.trees.cart.criterion import NO_SCORE
from classwise.classifiers.trees.cart.node_stats import compute_node_stats
from classwise.classifiers.trees.cart.sampling import draw_sample
from classwise.classifiers.trees.cart.splitter import find_split, mark_sides
from classwise.classifiers.trees.cart.state import (
    UNDECIDED,
    CartWorkspace,
    FeatureCodes,
    LabelledRows,
    SparseCodes,
)
from classwise.classifiers.trees.predictor import LEAF
from classwise.classifiers.trees.store import NodeArrays
from classwise.runtime.jit import inline, kernel
from classwise.runtime.random import seed_stream
from classwise.runtime.structs import Struct
from classwise.runtime.vector import LANES, load, store_part

HEADROOM = 2
"""The most elements of any array that one step takes; growth stops when fewer are left."""

_CELLS_PER_CALL = 10_000_000
_CELLS_PER_SAMPLE = 4  # To sum and partition a node, which on sparse rows outlasts its search.
_EPSILON = np.finfo(float).eps


@kernel
def grow(
    matrix: FeatureCodes,
    sparse: SparseCodes | None,
    rows: LabelledRows,
    param_array: np.ndarray,
    seeds: np.ndarray,
    work: CartWorkspace,
    nodes: NodeArrays,
) -> bool:
    """Grow a tree for each seed, while the budget and arrays last; return whether all are done."""
    params = param_array[0]
    progress, search, node = work.progress[0], work.search[0], work.node[0]
    progress.budget = _CELLS_PER_CALL
    while progress.budget >= 0 and _has_capacity(progress, work, nodes):
        if progress.n_pending:
            if not progress.paused:
                work.node[0] = work.pending[progress.n_pending - 1]
                compute_node_stats(node, search, params, work)
                _start_search(node, params, len(matrix.n_bins), work)
                progress.budget -= _CELLS_PER_SAMPLE * (node.stop - node.start)
            if _may_split(node, search, params):
                progress.paused = not find_split(matrix, sparse, rows.labels, params, work)
                if progress.paused:
                    break
            progress.n_pending -= 1
            decrease = node.gain / progress.root_cover
            if node.feature == LEAF or decrease + _EPSILON < params.min_decrease:
                _make_leaf(node, params, work, nodes)
                continue
            if params.max_leaves:
                best_first.push(node, progress, work.open)
                continue
        elif progress.n_open and params.max_leaves:
            best_first.pop_best(work.node, progress, work.open)
            if progress.n_nodes - progress.root >= 2 * params.max_leaves - 1:
                # The tree is full. At the depth limit, the node comes round again as a leaf.
                node.feature, node.depth = LEAF, params.max_depth
                work.pending[0], progress.n_pending = node, 1
                continue
        else:
            nodes.starts[progress.n_trees] = progress.root = progress.n_nodes
            if progress.n_trees == len(seeds):
                return True
            _start_tree(rows, params, seeds[progress.n_trees], work)
            continue
        _split_node(matrix, sparse, node, work)
        _store(node, params, nodes)
        if params.min_subtree:
            _defer_large_children(params.min_subtree, progress, work)
    return False


@inline
def _defer_large_children(min_subtree: int, progress: Struct, work: CartWorkspace) -> None:
    """Leave the two newest nodes for other threads to grow, if both are large."""
    left, right = work.pending[progress.n_pending - 1], work.pending[progress.n_pending - 2]
    if min(left.stop - left.start, right.stop - right.start) >= min_subtree:
        work.open[progress.n_open], work.open[progress.n_open + 1] = left, right
        progress.n_open += 2
        progress.n_pending -= 2


@inline
def _has_capacity(progress: Struct, work: CartWorkspace, nodes: NodeArrays) -> bool:
    return (
        (progress.n_nodes + HEADROOM <= len(nodes.child))
        & (progress.n_values + HEADROOM <= len(nodes.values))
        & (progress.n_pending + HEADROOM <= len(work.pending))
        & (progress.n_open + HEADROOM <= len(work.open))
    )


@inline
def _start_tree(rows: LabelledRows, params: Struct, seed: int, work: CartWorkspace) -> None:
    """Draw a new tree's sample, and queue its root."""
    progress, root = work.progress[0], work.pending[0]
    seed_stream(work.tree.random, seed, int64(0))
    root.stop, root.cover = draw_sample(rows, params, work.tree, work.classes.weights)
    root.start = root.depth = root.n_constant = 0
    root.index, root.lower, root.upper, root.feature = progress.root, 0.0, 1.0, LEAF
    progress.n_pending = 1
    progress.n_trees += 1
    progress.n_nodes += 1


@inline
def _store(node: Struct, params: Struct, nodes: NodeArrays) -> None:
    at = uint32(node.index)
    nodes.feature[at], nodes.child[at] = node.feature, node.child
    nodes.threshold[at], nodes.missing_left[at] = node.threshold, node.missing_left
    nodes.cover[at], nodes.impurity[at] = node.cover, node.impurity
    nodes.n_samples[at] = uint32(node.stop - node.start) // uint32(params.n_outputs)


@inline
def _may_split(node: Struct, search: Struct, params: Struct) -> bool:
    return (
        (search.n_present > params.n_outputs)
        & (node.depth < params.max_depth)
        & (node.stop - node.start >= params.min_split)
    )


@inline
def _start_search(node: Struct, params: Struct, n_features: int, work: CartWorkspace) -> None:
    progress, search = work.progress[0], work.search[0]
    if node.depth == 0:
        progress.root_cover = node.cover
    min_weight = params.min_weight_fraction * progress.root_cover * params.n_outputs * search.scale
    min_weight = min(np.ceil(min_weight * (1 - _EPSILON)), search.total >> search.count_bits)
    search.min_packed = int64(min_weight) << search.count_bits
    search.min_count, search.entropy = params.min_leaf, params.entropy
    search.lower, search.upper = node.lower, node.upper
    search.best, node.gain = NO_SCORE / 2, -1.0
    search.unread, search.n_drawn = n_features, 0
    search.n_known = node.n_constant if params.max_features < n_features else 0


@inline
def _make_leaf(node: Struct, params: Struct, work: CartWorkspace, nodes: NodeArrays) -> None:
    """Point a pure leaf at its class's row of values, and give any other a new row."""
    progress, classes = work.progress[0], work.classes
    node.feature, node.threshold, node.missing_left = LEAF, 0.0, 0
    n_present = work.search[0].n_present
    if node.lower > 0 or node.upper < 1:  # Clip the second class's probability to the bounds.
        second = classes.weights[n_present - 1] * classes.labels[n_present - 1] / node.cover
        second = min(max(second, node.lower), node.upper)
        classes.weights[0], classes.weights[1] = (1 - second) * node.cover, second * node.cover
        classes.labels[0], classes.labels[1], n_present = 0, 1, 2
    node.child = classes.labels[0] if n_present == 1 else progress.n_values
    if n_present > 1:
        shares = nodes.values[progress.n_values]
        for label in range(len(shares)):
            shares[label] = 0
        for label in range(n_present):
            shares[classes.labels[label]] = classes.weights[label] / node.cover
        progress.n_values += 1
    _store(node, params, nodes)


@inline
def _split_node(
    matrix: FeatureCodes, sparse: SparseCodes | None, node: Struct, work: CartWorkspace
) -> None:
    """Set a node's threshold, partition its samples, and queue its children."""
    feature, split_bin, codes = int64(node.feature), int64(node.split_bin), work.entries.codes
    samples, missing = work.tree.samples[node.start : node.stop], int64(matrix.n_bins[feature])
    columns.read_codes(matrix, sparse, feature, samples, work)
    node.threshold = _threshold(matrix, node, samples, codes)
    mark_sides(codes, len(samples), split_bin, missing, int64(node.missing_left))
    n_left = _partition(samples, codes, work.entries.packed)  # The search is done with them.
    left_is_larger = 2 * n_left > len(samples)
    if node.missing_left == UNDECIDED:
        node.missing_left = left_is_larger
    _queue_children(node, n_left, matrix.monotonic_cst[feature], work.progress[0], work.pending)
    if sparse is not None:
        smaller = work.progress[0].n_pending - (2 if left_is_larger else 1)
        columns.mark_rows(work.pending[smaller], work)


@inline
def _threshold(matrix: FeatureCodes, node: Struct, samples: np.ndarray, codes: np.ndarray) -> float:
    """Put a best split halfway between the node's values, and move a random one out of any bin."""
    feature, split_bin = int64(node.feature), int64(node.split_bin)
    above = split_bin + 1
    if np.isnan(node.threshold):
        above = columns.code_range(codes, len(samples), split_bin, int64(matrix.n_bins[feature]))[0]
        if above >= matrix.n_bins[feature]:
            return np.inf
    elif node.threshold == np.inf or matrix.positions[feature] < 0:
        return node.threshold
    low = columns.bin_edge(matrix, matrix.upper, feature, split_bin, samples, codes)
    high = columns.bin_edge(matrix, matrix.lower, feature, above, samples, codes)
    return node.threshold if low <= node.threshold < high else midpoint(low, high)


@inline
def _queue_children(
    node: Struct, n_left: int, direction: int, progress: Struct, pending: np.ndarray
) -> None:
    node.child = progress.n_nodes - progress.root
    for side in range(2):
        child = pending[progress.n_pending + 1 - side]  # The left child ends on top.
        rises = direction if side else -direction
        child.start = node.start + n_left if side else node.start
        child.stop = node.stop if side else node.start + n_left
        child.depth, child.n_constant, child.mark = node.depth + 1, node.n_constant, node.mark
        child.index, child.feature, child.cover = progress.n_nodes + side, LEAF, node.cover
        child.lower = node.middle if rises > 0 else node.lower
        child.upper = node.middle if rises < 0 else node.upper
    progress.n_nodes += 2
    progress.n_pending += 2


@inline
def _partition(samples: np.ndarray, sides: np.ndarray, spare: np.ndarray) -> int:
    """Move the left side's samples to the front, keeping each side in order; count them."""
    n_right = 0
    for i in range(len(samples)):
        side = sides[i]
        samples[uint64(i - n_right)] = spare[uint64(n_right)] = samples[i]
        n_right += side
    for i in range(0, n_right, LANES):
        store_part(samples, len(samples) - n_right + i, load(spare, i, LANES), n_right - i)
    return len(samples) - n_right
