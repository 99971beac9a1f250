"""Growing trees inside one kernel, which can pause between features and carry on.

A node is weighed, searched, and then split or made a leaf. Growth is depth first. With a limit on
leaves, searched nodes wait instead, and the one with the greatest gain is split next. Only the
nodes that wait have a whole record; a settled one goes to the store, in the form that it will keep.
"""

import numpy as np
from numba import int64, uint32, uint64

from classwise.classifiers.trees.bins import midpoint
from classwise.classifiers.trees.cart.best_first import hold, take_best
from classwise.classifiers.trees.cart.columns import bound_of, code_range, mark_rows, read_codes
from classwise.classifiers.trees.cart.gain import NO_SCORE
from classwise.classifiers.trees.cart.layout import (
    UNDECIDED,
    Cells,
    Matrix,
    Record,
    Targets,
    Workspace,
)
from classwise.classifiers.trees.cart.sampling import draw_sample
from classwise.classifiers.trees.cart.splitter import find_split, mark_sides
from classwise.classifiers.trees.cart.weighing import weigh
from classwise.classifiers.trees.predictor import LEAF
from classwise.classifiers.trees.store import Nodes
from classwise.runtime.jit import inline, kernel
from classwise.runtime.random import seed_stream
from classwise.runtime.vector import LANES, load, store_part

HEADROOM = 2
"""The most places of any array that one step takes; growth stops when fewer are left."""

_CELLS_PER_CALL = 10_000_000
_CELLS_PER_ITEM = 4  # To weigh and divide a node, which on sparse rows outlasts its search.
_EPSILON = np.finfo(float).eps


@kernel
def grow(
    matrix: Matrix,
    cells: Cells | None,
    targets: Targets,
    settings: np.ndarray,
    seeds: np.ndarray,
    work: Workspace,
    nodes: Nodes,
) -> bool:
    """Go on growing a tree for each seed, while time and room last; say whether all are done."""
    rules, progress, search, node = settings[0], work.progress[0], work.search[0], work.node[0]
    progress.budget = _CELLS_PER_CALL
    while progress.budget >= 0 and _has_room(progress, work, nodes):
        if progress.n_pending:
            if not progress.paused:
                work.node[0] = work.pending[progress.n_pending - 1]
                weigh(work.sample.items[node.start : node.stop], node, search, rules, work)
                _start_search(node, progress, search, rules, len(matrix.n_bins))
                progress.budget -= _CELLS_PER_ITEM * (node.stop - node.start)
            if _may_split(node, search, rules):
                progress.paused = not find_split(matrix, cells, targets.labels, rules, node, work)
                if progress.paused:
                    break
            progress.n_pending -= 1
            decrease = node.gain / progress.root_cover
            if node.feature == LEAF or decrease + _EPSILON < rules.min_decrease:
                _make_leaf(node, search, rules, work, nodes)
                continue
            if rules.max_leaves:
                hold(node, progress, work.open)
                continue
        elif progress.n_open and rules.max_leaves:
            take_best(work.node, progress, work.open)
            if progress.n_nodes - progress.root >= 2 * rules.max_leaves - 1:
                node.feature, node.depth = LEAF, rules.max_depth
                work.pending[0], progress.n_pending = node, 1
                continue
        else:
            nodes.starts[progress.n_trees] = progress.root = progress.n_nodes
            if progress.n_trees == len(seeds):
                return True
            _plant(targets, rules, seeds[progress.n_trees], work)
            continue
        _divide(matrix, cells, node, work)
        _store(node, rules, nodes)
        if rules.fork_size:
            _hand_back_fork(rules.fork_size, progress, work)
    return False


@inline
def _hand_back_fork(fork_size: int, progress: Record, work: Workspace) -> None:
    """Leave the two newest nodes for other threads to grow, if both are large."""
    left, right = work.pending[progress.n_pending - 1], work.pending[progress.n_pending - 2]
    if min(left.stop - left.start, right.stop - right.start) >= fork_size:
        work.open[progress.n_open], work.open[progress.n_open + 1] = left, right
        progress.n_open += 2
        progress.n_pending -= 2


@inline
def _has_room(progress: Record, work: Workspace, nodes: Nodes) -> bool:
    return (
        (progress.n_nodes + HEADROOM <= len(nodes.child))
        & (progress.n_values + HEADROOM <= len(nodes.values))
        & (progress.n_pending + HEADROOM <= len(work.pending))
        & (progress.n_open + HEADROOM <= len(work.open))
    )


@inline
def _plant(targets: Targets, rules: Record, seed: int, work: Workspace) -> None:
    """Draw a new tree's sample, and queue its root."""
    progress, root = work.progress[0], work.pending[0]
    seed_stream(work.sample.random, seed, int64(0))
    root.stop, root.cover = draw_sample(targets, rules, work.sample, work.classes.weights)
    root.start = root.depth = root.n_constant = 0
    root.index, root.least, root.most, root.feature = progress.root, 0.0, 1.0, LEAF
    progress.n_pending = 1
    progress.n_trees += 1
    progress.n_nodes += 1


@inline
def _store(node: Record, rules: Record, nodes: Nodes) -> None:
    at = uint32(node.index)
    nodes.feature[at], nodes.child[at] = node.feature, node.child
    nodes.threshold[at], nodes.missing_left[at] = node.threshold, node.missing_left
    nodes.cover[at], nodes.impurity[at] = node.cover, node.impurity
    nodes.n_samples[at] = uint32(node.stop - node.start) // uint32(rules.n_outputs)


@inline
def _may_split(node: Record, search: Record, rules: Record) -> bool:
    return (
        (search.n_present > rules.n_outputs)
        & (node.depth < rules.max_depth)
        & (node.stop - node.start >= rules.min_split)
    )


@inline
def _start_search(
    node: Record, progress: Record, search: Record, rules: Record, n_features: int
) -> None:
    if node.depth == 0:
        progress.root_cover = node.cover
    least = rules.min_weight_fraction * progress.root_cover * rules.n_outputs * search.scale
    least = min(np.ceil(least * (1 - _EPSILON)), search.total >> search.count_bits)
    search.min_mass, search.min_count = int64(least) << search.count_bits, rules.min_leaf
    search.least, search.most = node.least, node.most
    search.best, node.gain = NO_SCORE / 2, -1.0
    search.unread, search.n_drawn = n_features, 0
    search.n_known = node.n_constant if rules.max_features < n_features else 0


@inline
def _make_leaf(node: Record, search: Record, rules: Record, work: Workspace, nodes: Nodes) -> None:
    """Point a pure leaf at its class's row of values, and give any other a new row."""
    progress, classes = work.progress[0], work.classes
    node.feature, node.threshold, node.missing_left = LEAF, 0.0, 0
    n_present = search.n_present
    if node.least > 0 or node.most < 1:
        second = classes.weights[n_present - 1] * classes.labels[n_present - 1] / node.cover
        second = min(max(second, node.least), node.most)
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
    _store(node, rules, nodes)


@inline
def _divide(matrix: Matrix, cells: Cells | None, node: Record, work: Workspace) -> None:
    """Part a node's items by its split."""
    feature, cut, codes = int64(node.feature), int64(node.cut), work.entries.codes
    items, missing = work.sample.items[node.start : node.stop], int64(matrix.n_bins[feature])
    read_codes(matrix, cells, feature, items, work)
    node.threshold = _threshold_of(matrix, node, items, codes)
    mark_sides(codes, len(items), cut, missing, int64(node.missing_left))
    n_left = _partition(items, codes, work.entries.masses)  # The search is done with the masses.
    if node.missing_left == UNDECIDED:
        node.missing_left = 2 * n_left > len(items)
    _queue_children(node, n_left, matrix.directions[feature], work.progress[0], work.pending)
    if cells is not None:
        smaller = work.progress[0].n_pending - 1 - (2 * n_left > len(items))
        mark_rows(work.pending[smaller], work)


@inline
def _threshold_of(matrix: Matrix, node: Record, items: np.ndarray, codes: np.ndarray) -> float:
    """Put a searched cut halfway between the node's values, and move a drawn one out of any bin."""
    feature, cut, above = int64(node.feature), int64(node.cut), int64(node.cut + 1)
    if np.isnan(node.threshold):
        above = code_range(codes, len(items), cut, int64(matrix.n_bins[feature]))[0]
        if above >= matrix.n_bins[feature]:
            return np.inf
    elif node.threshold == np.inf or matrix.places[feature] < 0:
        return node.threshold
    low = bound_of(matrix, matrix.upper, feature, cut, items, codes)
    high = bound_of(matrix, matrix.lower, feature, above, items, codes)
    return node.threshold if low <= node.threshold < high else midpoint(low, high)


@inline
def _queue_children(
    node: Record, n_left: int, direction: int, progress: Record, pending: np.ndarray
) -> None:
    node.child = progress.n_nodes - progress.root
    for side in range(2):
        child, rises = pending[progress.n_pending + 1 - side], direction * (2 * side - 1)
        child.start = node.start + n_left if side else node.start
        child.stop = node.stop if side else node.start + n_left
        child.depth, child.n_constant, child.mark = node.depth + 1, node.n_constant, node.mark
        child.index, child.feature, child.cover = progress.n_nodes + side, LEAF, node.cover
        child.least = node.middle if rises > 0 else node.least
        child.most = node.middle if rises < 0 else node.most
    progress.n_nodes += 2
    progress.n_pending += 2


@inline
def _partition(items: np.ndarray, sides: np.ndarray, spare: np.ndarray) -> int:
    """Move the left side's items to the front, keeping each side in order; count them."""
    n_right = 0
    for i in range(len(items)):
        side = sides[i]
        items[uint64(i - n_right)] = spare[uint64(n_right)] = items[i]
        n_right += side
    for i in range(0, n_right, LANES):
        store_part(items, len(items) - n_right + i, load(spare, i, LANES), n_right - i)
    return len(items) - n_right
