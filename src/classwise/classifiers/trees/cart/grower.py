"""Growing trees inside one kernel, which can pause between features and carry on.

A node is weighed, searched, and then split or made a leaf. Growth is depth first. With a limit on
leaves, searched nodes wait instead, and the one with the greatest gain is split next.
"""

import numpy as np
from numba import int64, uint32, uint64

from classwise.classifiers.trees.binning import midpoint
from classwise.classifiers.trees.cart.columns import code_range, read_codes
from classwise.classifiers.trees.cart.gain import NO_SCORE
from classwise.classifiers.trees.cart.layout import (
    UNDECIDED,
    Cells,
    Matrix,
    Record,
    Targets,
    Workspace,
)
from classwise.classifiers.trees.cart.ordering import bit_length
from classwise.classifiers.trees.cart.sampling import draw_sample
from classwise.classifiers.trees.cart.splitter import find_split, mark_sides
from classwise.classifiers.trees.predictor import LEAF
from classwise.runtime.jit import inline, kernel
from classwise.runtime.random import seed_stream
from classwise.runtime.vector import LANES, load, store_part

_CELLS_PER_CALL = 10_000_000
_LOOSEST_BOUND = 64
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
    nodes, progress.budget = work.output.nodes, _CELLS_PER_CALL
    while progress.budget >= 0:
        if progress.n_pending:
            search.index = index = work.pending[progress.n_pending - 1]
            node, root = nodes[index], nodes[progress.root]
            if not progress.paused:
                _weigh(work.sample.items[node.start : node.stop], node, search, rules, work)
                _start_search(node, root, search, rules, len(matrix.n_bins))
            if _may_split(node, search, rules):
                progress.paused = not find_split(matrix, cells, targets.labels, rules, node, work)
                if progress.paused:
                    break
            progress.n_pending -= 1
            if node.feature == LEAF or node.gain / root.cover + _EPSILON < rules.min_decrease:
                _make_leaf(node, search, rules, work)
                continue
            if rules.max_leaves:
                _hold(index, progress, work)
                continue
        elif progress.n_open:
            index = _take_best(progress, work)
            if progress.n_nodes - progress.root >= 2 * rules.max_leaves - 1:
                nodes[index].feature, nodes[index].depth = LEAF, rules.max_depth
                work.pending[0], progress.n_pending = index, 1
                continue
        else:
            work.output.starts[progress.n_trees] = progress.root = progress.n_nodes
            if progress.n_trees == len(seeds):
                return True
            _plant(targets, rules, seeds[progress.n_trees], work)
            continue
        _divide(matrix, cells, nodes[index], work)
    return False


@inline
def _plant(targets: Targets, rules: Record, seed: int, work: Workspace) -> None:
    """Draw a new tree's sample, and queue its root."""
    progress = work.progress[0]
    root = work.output.nodes[progress.root]
    seed_stream(work.sample.random, seed, int64(0))
    root.stop, root.cover = draw_sample(targets, rules, work.sample, work.classes.weights)
    root.start = root.depth = root.n_constant = 0
    root.least, root.most, root.feature = 0.0, 1.0, LEAF
    work.pending[0], progress.n_pending = progress.root, 1
    progress.n_trees += 1
    progress.n_nodes += 1


@inline
def _may_split(node: Record, search: Record, rules: Record) -> bool:
    return (
        (search.n_present > rules.n_outputs)
        & (node.depth < rules.max_depth)
        & (node.stop - node.start >= rules.min_split)
    )


@inline
def _weigh(items: np.ndarray, node: Record, search: Record, rules: Record, work: Workspace) -> None:
    """Find a node's entries, classes, cover and impurity.

    The masses are scaled by the cover that the node was given, which is only an upper bound. If
    that wasted too many bits, they are made again.
    """
    search.count_bits, bound = bit_length(len(items)), np.inf
    while node.cover < bound / _LOOSEST_BOUND:
        bound = node.cover
        room = (1 << 61 - search.count_bits) / (bound * rules.n_outputs)
        search.scale = 1.0 if rules.whole_weights else min(room, 1e300)
        node.cover = _sum_classes(items, search, work) / rules.n_outputs
        bound = 0.0 if rules.whole_weights else bound
    impurity = 0.0
    if search.n_present > rules.n_outputs:
        for label in range(search.n_present):
            share = work.classes.weights[label] / node.cover
            impurity += -share * np.log2(share + 1e-300) if rules.entropy else share * (1 - share)
    node.impurity = impurity / rules.n_outputs


@inline
def _sum_classes(items: np.ndarray, search: Record, work: Workspace) -> float:
    """Make an entry of each item, a class at a time; give their total weight."""
    entries, classes, weights = work.entries, work.classes, work.sample.weights
    bits, scale, i, label, total = search.count_bits, search.scale, 0, 0, 0.0
    search.total = search.squares = classes.starts[0] = 0
    while i < len(items):
        present, class_weight, class_mass = items[i] >> 32, 0.0, 0
        while i < len(items) and items[uint64(i)] >> 32 == present:
            weight = weights[uint32(items[uint64(i)])]
            mass = int64(np.ceil(weight * scale)) << bits | 1
            entries.labels[uint64(i)], entries.masses[uint64(i)] = label, mass
            class_weight, class_mass, i = class_weight + weight, class_mass + mass, i + 1
        classes.labels[label], classes.starts[label + 1] = present, i
        classes.weights[label], classes.totals[label] = class_weight, class_mass
        search.total += class_mass
        search.squares += float(class_mass >> bits) ** 2
        total, label = total + class_weight, label + 1
    search.n_present, search.first = label, classes.totals[0]
    return total


@inline
def _start_search(
    node: Record, root: Record, search: Record, rules: Record, n_features: int
) -> None:
    least = rules.min_weight_fraction * root.cover * rules.n_outputs * search.scale
    least = min(np.ceil(least * (1 - _EPSILON)), search.total >> search.count_bits)
    search.min_mass, search.min_count = int64(least) << search.count_bits, rules.min_leaf
    search.least, search.most = node.least, node.most
    search.best, node.gain = NO_SCORE / 2, -1.0
    search.unread, search.n_drawn = n_features, 0
    search.n_known = node.n_constant if rules.max_features < n_features else 0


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
    """Add a node to `work.open`, a binary heap with the best split on top."""
    nodes, place = work.output.nodes, progress.n_open
    # Other branches will reorder the features before this node's children are searched.
    nodes[index].n_constant = 0
    while place and _goes_first(nodes, index, work.open[(place - 1) // 2]):
        work.open[place] = work.open[(place - 1) // 2]
        place = (place - 1) // 2
    work.open[place] = index
    progress.n_open += 1


@inline
def _take_best(progress: Record, work: Workspace) -> int:
    progress.n_open -= 1
    nodes, heap, size = work.output.nodes, work.open, progress.n_open
    best, last, place = heap[0], heap[size], 0
    while 2 * place + 1 < size:
        left, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child = right if _goes_first(nodes, heap[right], heap[left]) else left
        if _goes_first(nodes, last, heap[child]):
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return best


@inline
def _goes_first(nodes: np.ndarray, a: int, b: int) -> bool:
    return nodes[a].gain > nodes[b].gain or (nodes[a].gain == nodes[b].gain and a < b)


@inline
def _divide(matrix: Matrix, cells: Cells | None, node: Record, work: Workspace) -> None:
    """Part a node's items by its split, and queue its children, the left one first."""
    progress, feature = work.progress[0], int64(node.feature)
    items = work.sample.items[node.start : node.stop]
    codes, missing, cut = (
        work.entries.codes,
        int64(matrix.n_bins[feature]),
        int64(node.cut),
    )
    read_codes(matrix, cells, feature, items, codes)
    if np.isnan(node.threshold):
        above, offset = code_range(codes, len(items), cut, missing)[0], matrix.bin_starts[feature]
        node.threshold = np.inf
        if above < missing:
            node.threshold = midpoint(matrix.upper[offset + cut], matrix.lower[offset + above])
    mark_sides(codes, len(items), cut, missing, int64(node.missing_left))
    n_left = _partition(items, codes, work.sorter.spare)
    if node.missing_left == UNDECIDED:
        node.missing_left = 2 * n_left > len(items)
    node.child = progress.n_nodes - progress.root
    for side in range(2):
        child = work.output.nodes[progress.n_nodes + side]
        child.start = node.start + n_left if side else node.start
        child.stop = node.stop if side else node.start + n_left
        child.depth, child.n_constant = node.depth + 1, node.n_constant
        child.feature, child.cover = LEAF, node.cover
        rises = matrix.directions[feature] * (2 * side - 1)
        child.least = node.middle if rises > 0 else node.least
        child.most = node.middle if rises < 0 else node.most
        work.pending[progress.n_pending + 1 - side] = progress.n_nodes + side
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
