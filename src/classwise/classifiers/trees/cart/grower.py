"""Growing trees inside one kernel, which can pause between nodes and carry on.

A node is weighed, searched, and then split or made a leaf. Growth is depth first. With a limit on
leaves, searched nodes wait instead, and the one with the greatest gain is split next.
"""

import numpy as np
from numba import uint32, uint64

from classwise.classifiers.trees.cart.columns import read_codes
from classwise.classifiers.trees.cart.layout import (
    UNDECIDED,
    Cells,
    Classes,
    Entries,
    Matrix,
    Record,
    Targets,
    Workspace,
)
from classwise.classifiers.trees.cart.ordering import bit_length
from classwise.classifiers.trees.cart.sampling import draw_sample
from classwise.classifiers.trees.cart.scan import impurity_drop
from classwise.classifiers.trees.cart.splitter import find_split, goes_right
from classwise.classifiers.trees.predictor import LEAF
from classwise.runtime.jit import inline, kernel, subroutine
from classwise.runtime.random import seed_stream

_CELLS_PER_CALL = 10_000_000
_EPSILON = np.finfo(float).eps


@kernel
def grow(
    matrix: Matrix,
    cells: Cells | None,
    targets: Targets,
    settings: np.ndarray,
    seeds: np.ndarray,
    work: Workspace,
) -> bool:
    """Go on growing a tree for each seed, for a while; say whether all are done."""
    rules, progress, search = settings[0], work.progress[0], work.search[0]
    nodes, effort = work.output.nodes, 0
    while effort < _CELLS_PER_CALL:
        if progress.n_pending:
            progress.n_pending -= 1
            search.index = index = work.pending[progress.n_pending]
            node, root = nodes[index], nodes[progress.root]
            items = work.sample.items[node.start : node.stop]
            _weigh(items, work.sample.weights, work.entries, work.classes, node, search, rules)
            if _may_split(node, search, rules):
                search.min_weight = rules.min_weight_fraction * root.cover * rules.n_outputs
                search.min_weight *= search.scale * (1 - _EPSILON)
                effort += len(items) * find_split(matrix, cells, targets.labels, rules, node, work)
                node.gain, node.middle = impurity_drop(search, rules), search.middle
            if node.feature == LEAF or node.gain / root.cover + _EPSILON < rules.min_decrease:
                _make_leaf(node, search, rules, work)
                continue
            if rules.max_leaves:
                _hold(index, progress, work)
                continue
        elif progress.n_open:
            progress.n_open -= 1
            index = work.open[progress.n_open]
            if progress.n_nodes - progress.root >= 2 * rules.max_leaves - 1:
                nodes[index].feature, nodes[index].depth = LEAF, rules.max_depth
                work.pending[0], progress.n_pending = index, 1
                continue
        else:
            work.output.starts[progress.n_trees] = progress.root = progress.n_nodes
            if progress.n_trees == len(seeds):
                return True
            seed_stream(work.sample.random, seeds[progress.n_trees], np.int64(0))
            progress.n_trees += 1
            n_items = draw_sample(targets, rules, work.sample, work.classes.weights)
            root = nodes[progress.root]
            _reset(root, 0, n_items, 0, 0, 0.0, 1.0)
            work.pending[0], progress.n_pending = progress.root, 1
            progress.n_nodes += 1
            continue
        _divide(matrix, cells, nodes[index], work)
    return False


@inline
def _reset(
    node: Record, start: int, stop: int, depth: int, n_constant: int, least: float, most: float
) -> None:
    node.start, node.stop, node.depth, node.n_constant = start, stop, depth, n_constant
    node.least, node.most, node.feature = least, most, LEAF


@inline
def _may_split(node: Record, search: Record, rules: Record) -> bool:
    return (
        (search.n_present > rules.n_outputs)
        & (node.depth < rules.max_depth)
        & (node.stop - node.start >= rules.min_split)
    )


@subroutine
def _weigh(
    items: np.ndarray,
    weights: np.ndarray,
    entries: Entries,
    classes: Classes,
    node: Record,
    search: Record,
    rules: Record,
) -> None:
    """Find a node's classes, cover and impurity and, if it may split, its labels and masses."""
    label, previous, running = -1, -1, 0.0
    for i in range(len(items)):
        changes = items[i] >> 32 != previous
        label, previous = label + changes, items[i] >> 32
        running = running * (not changes) + weights[uint32(items[i])]
        classes.labels[uint64(label)], classes.weights[uint64(label)] = previous, running
        entries.labels[i] = label
    search.n_present = label + 1
    total = impurity = 0.0
    for label in range(search.n_present):
        total += classes.weights[label]
    node.cover = total / rules.n_outputs
    for label in range(search.n_present):
        share = classes.weights[label] / node.cover
        impurity += -share * np.log2(share + 1e-300) if rules.entropy else share * (1 - share)
    node.impurity = impurity / rules.n_outputs
    if not _may_split(node, search, rules):
        return

    search.count_bits = bits = bit_length(len(items))
    search.scale = scale = 1.0 if rules.whole_weights else min(2.0 ** (61 - bits) / total, 1e300)
    mass = 0
    for i in range(len(items)):
        entries.masses[i] = max(np.int64(weights[uint32(items[i])] * scale + 0.5), 1) << bits | 1
        mass += entries.masses[i]
        classes.totals[entries.labels[i]] = mass
    search.total, search.squares, search.best, before = mass, 0.0, -1e200, 0
    for label in range(search.n_present):
        classes.totals[label], before = classes.totals[label] - before, classes.totals[label]
        search.squares += float(classes.totals[label] >> bits) ** 2


@inline
def _make_leaf(node: Record, search: Record, rules: Record, work: Workspace) -> None:
    """Point a pure leaf at its class's row of values, and give any other a new row."""
    progress, classes, output = work.progress[0], work.classes, work.output
    node.feature, node.threshold, node.missing_left = LEAF, 0.0, 0
    n_present = search.n_present
    if node.least > 0 or node.most < 1:
        second = classes.weights[n_present - 1] * classes.labels[n_present - 1] / node.cover
        second = min(max(second, node.least), node.most)
        classes.weights[0], classes.weights[1] = (1 - second) * node.cover, second * node.cover
        classes.labels[0], classes.labels[1], n_present = 0, 1, 2
    if n_present == 1:
        node.child = classes.labels[0]
        return
    node.child = rules.n_classes + progress.n_values
    for label in range(n_present):
        cell = progress.n_values * rules.n_classes + classes.labels[label]
        output.share_cells[progress.n_shares] = cell
        output.shares[progress.n_shares] = classes.weights[label] / node.cover
        progress.n_shares += 1
    progress.n_values += 1


@inline
def _hold(index: int, progress: Record, work: Workspace) -> None:
    nodes, place = work.output.nodes, progress.n_open
    # Other branches will reorder the features before this node's children are searched.
    nodes[index].n_constant = 0
    while place and nodes[work.open[place - 1]].gain >= nodes[index].gain:
        work.open[place] = work.open[place - 1]
        place -= 1
    work.open[place] = index
    progress.n_open += 1


@inline
def _divide(matrix: Matrix, cells: Cells | None, node: Record, work: Workspace) -> None:
    """Part a node's items by its split, and queue its children, the left one first."""
    progress, feature, codes = work.progress[0], np.int64(node.feature), work.entries.codes
    items = work.sample.items[node.start : node.stop]
    read_codes(matrix, cells, feature, items, codes)
    n_left = _partition(items, codes, node, matrix.n_bins[feature], work.sorter.keys)
    if node.missing_left == UNDECIDED:
        node.missing_left = 2 * n_left > len(items)
    node.child = progress.n_nodes - progress.root
    direction, boundary = matrix.directions[feature], node.start + n_left
    for side in range(2):
        start, stop = (boundary, node.stop + 0) if side else (node.start + 0, boundary)
        rises = direction * (2 * side - 1)
        least = node.middle if rises > 0 else node.least
        most = node.middle if rises < 0 else node.most
        child = work.output.nodes[progress.n_nodes + side]
        _reset(child, start, stop, node.depth + 1, node.n_constant, least, most)
        work.pending[progress.n_pending + 1 - side] = progress.n_nodes + side
    progress.n_nodes += 2
    progress.n_pending += 2


@inline
def _partition(
    items: np.ndarray, codes: np.ndarray, node: Record, missing: int, spare: np.ndarray
) -> int:
    """Move the left side's items to the front, keeping each side in order; count them."""
    cut, missing_left, n_right = node.cut, node.missing_left, 0
    for i in range(len(items)):
        items[uint64(i - n_right)] = spare[uint64(n_right)] = items[i]
        n_right += goes_right(codes[i], cut, missing, missing_left)
    right = items[len(items) - n_right :]
    for i in range(n_right):
        right[i] = spare[i]
    return len(items) - n_right
