"""Path-dependent Tree SHAP (Lundberg et al., 2018), after Linear TreeShap (Yu et al., 2022).

An absent feature sends a row down both sides of its splits, in proportion to their cover. Along a
path, let `r` (the paper's zero fraction) be the product of those proportions for one feature, and
`s` (its one fraction) be 1 if the row passes all of that feature's tests and otherwise 0. A leaf of
value `v` then gives the feature

    v * (s - r) * integral from 0 to 1 of the product, over the other features, of r + (s - r) * t

The integrand is a polynomial, so Gauss-Legendre quadrature is exact. One depth-first traversal
carries the product at each quadrature point down, and the sum over the leaves back up. A feature
that is tested again replaces its factor, and its lower edge subtracts what the upper one will add.

Rows are processed in transposed tiles, (n_features, ROWS), one row per SIMD lane. Each row weights
the scores by its own `multipliers`, so a leaf with many classes is one number per row. The stack
has a level for each edge of the path; level 0 stands for "not tested yet".

The `shap` package is not used: it imports scikit-learn and pandas, which explaining does not.
"""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.explain.cost import SECONDS_PER_OPERATION
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import aligned_empty
from classwise.runtime.vector import LANES_64, Vec, load, splat, store, where

ROWS = 4 * LANES_64

_NODES_PER_CALL = 500_000


class _ShapTrees(NamedTuple):
    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    missing_left: np.ndarray
    on_category: np.ndarray
    category_sets: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    orders: np.ndarray  # How many quadrature points each tree needs.
    points: np.ndarray  # A row for each order.
    weights: np.ndarray


class _PathStack(NamedTuple):
    node: np.ndarray
    sides_done: np.ndarray
    earlier: np.ndarray  # The level that last tested the same feature.
    last: np.ndarray  # That level now, for each feature.
    r: np.ndarray
    s: np.ndarray
    left: np.ndarray  # 1 for the rows that go left of the level's node.
    product: np.ndarray
    below: np.ndarray  # The sum of `product` times value over the leaves below, at each point.


@cache
def _gauss_legendre(order: int) -> np.ndarray:
    points, weights = np.polynomial.legendre.leggauss(order)
    return np.array([(points + 1) / 2, weights / 2])


class TreeShap:
    """The contributions of the features to a `TreePredictor`'s scores.

    Attributes
    ----------
    expected : ndarray
        The scores when every feature is absent.
    seconds : float
        The estimated cost of one row.

    Examples
    --------
    >>> from classwise import DecisionTreeClassifier
    >>> X = np.array([[0.0, 7], [1, 7]])
    >>> shap = TreeShap(DecisionTreeClassifier().fit(X, [0, 1]).predictor_)
    >>> shap.effects(X, np.array([[0.0, 1], [0, 1]])).round(9).tolist()
    [[-0.5, 0.0], [0.5, 0.0]]
    """

    def __init__(self, trees: TreePredictor) -> None:
        n_nodes, sizes = len(trees.feature), np.diff(trees.starts)
        depth, fractions = np.zeros(n_nodes, np.int64), np.ones(n_nodes)
        structure = map(read_only, (trees.starts, trees.feature, trees.child, trees.cover))
        _node_depths(depth, fractions, *structure)
        max_depths = np.maximum.reduceat(depth, trees.starts[:-1])
        orders = (np.clip(max_depths, 1, trees.n_features) + 1) // 2
        points, weights = np.zeros((2, orders.max(initial=0) + 1, orders.max(initial=0)))
        for order in np.unique(orders).tolist():
            points[order, :order], weights[order, :order] = _gauss_legendre(order)
        sets = np.empty((0, 32), np.uint8) if trees.category_sets is None else trees.category_sets
        arrays = _ShapTrees(
            trees.starts, trees.feature, trees.threshold, trees.child, trees.missing_left,
            trees.splits_on_category, sets, trees.cover, trees.values, orders, points, weights,
        )  # fmt: skip
        self._trees = _ShapTrees._make(map(read_only, arrays))
        self._levels = int(max_depths.max(initial=0)) + 1
        leaf_operations = n_nodes * trees.values.shape[1] / 10
        self.seconds = SECONDS_PER_OPERATION * (int(sizes @ orders) + leaf_operations)
        self.expected = _expected_scores(trees, fractions)

    def effects(self, X: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        """Return (n_rows, n_features). A row sums to `multipliers @ (scores - expected)`."""
        trees, starts = self._trees, self._trees.starts
        effects = np.empty(X.shape)
        if trees.values.shape[1] > 1 and not (used := multipliers.any(axis=0)).all():
            trees = trees._replace(values=read_only(trees.values[:, used]))
            multipliers = multipliers[:, used]
        ends = starts.searchsorted(np.arange(0, starts[-1] + _NODES_PER_CALL, _NODES_PER_CALL))
        ends = ends.clip(max=len(starts) - 1).tolist()

        def explain(first: int, stop: int) -> None:
            tile, weights = _tile(X[first:stop]), _tile(multipliers[first:stop])
            out, stack = _tile(np.zeros((0, X.shape[1]))), self._stack(X.shape[1])
            for first_tree, stop_tree in pairwise(ends):
                checkpoint()
                _explain_trees(trees, first_tree, stop_tree, tile, weights, stack, out)
            effects[first:stop] = out[:, : stop - first].T

        for_chunks(explain, len(X), ROWS)
        return effects

    def _stack(self, n_features: int) -> _PathStack:
        levels, order = self._levels, self._trees.points.shape[1]
        indices = (np.zeros(size, np.int64) for size in (levels, levels, levels, n_features))
        shapes = [(levels, ROWS)] * 2 + [(levels, order, ROWS)] * 2
        vectors: Any = [aligned_empty(shape, np.float64) for shape in shapes]
        for vector in vectors:
            vector[0] = 1
        return _PathStack._make([*indices, np.ones(levels), *vectors])


def _expected_scores(trees: TreePredictor, fractions: np.ndarray) -> np.ndarray:
    """Return the scores' mean over the leaves, given each node's fraction of the cover."""
    leaves, means = np.flatnonzero(trees.feature == LEAF), []
    tree_in_round = np.arange(trees.n_trees) % trees.trees_per_round
    group = np.repeat(tree_in_round, np.diff(trees.starts))[leaves]
    for k in range(trees.trees_per_round):
        weights = np.where(group == k, fractions[leaves], 0.0)
        means.append(np.bincount(trees.child[leaves], weights, len(trees.values)) @ trees.values)
    return trees.base + np.concatenate(means)


def _tile(rows: np.ndarray) -> np.ndarray:
    tile = aligned_empty((rows.shape[1], ROWS), np.float64)
    tile[:, : len(rows)], tile[:, len(rows) :] = rows.T, 0
    return tile


@inline
def _cover_fraction(cover: np.ndarray, left: int, side: int) -> float:
    return cover[left + side] / (cover[left] + cover[left + 1])


@kernel
def _node_depths(
    depth: np.ndarray,
    fractions: np.ndarray,
    starts: np.ndarray,
    feature: np.ndarray,
    child: np.ndarray,
    cover: np.ndarray,
) -> None:
    """Find each node's depth, and the fraction of its tree's cover that reaches it."""
    for tree in range(len(starts) - 1):
        for node in range(starts[tree], starts[tree + 1]):
            if feature[node] != LEAF:
                left = starts[tree] + child[node]
                for side in range(2):
                    depth[left + side] = depth[node] + 1
                    fractions[left + side] = fractions[node] * _cover_fraction(cover, left, side)


@inline
def _evaluate_split(
    trees: _ShapTrees, node: int, tile: np.ndarray, left: np.ndarray, level: int
) -> None:
    feature, threshold = trees.feature[node], trees.threshold[node]
    missing = 1.0 if trees.missing_left[node] else 0.0
    if trees.on_category[node]:
        for row in range(ROWS):
            value = tile[feature, row]
            left[level, row] = missing
            if 0 <= value < 256 and value == int(value):
                code = int(value)
                byte = trees.category_sets[int(threshold), code >> 3]
                left[level, row] = (byte >> (code & 7)) & 1
    else:
        x = load(tile, (feature, 0), ROWS)
        unless_left = where(x > threshold, 0.0, splat(missing, x))
        store(left, (level, 0), where(x <= threshold, 1.0, unless_left))


@inline
def _leaf_value(trees: _ShapTrees, tree: int, node: int, multipliers: np.ndarray) -> Vec:
    width, value = trees.values.shape[1], splat(0.0, ROWS)
    first = tree % len(multipliers) if width == 1 else 0
    for k in range(width):
        value += trees.values[trees.child[node], k] * load(multipliers, (first + k, 0), ROWS)
    return value


@inline
def _descend(
    trees: _ShapTrees, tree: int, level: int, multipliers: np.ndarray, stack: _PathStack
) -> None:
    """Fill the next level for the next side of this level's node."""
    new = level + 1
    parent, side = stack.node[level], stack.sides_done[level]
    left, feature = trees.starts[tree] + trees.child[parent], trees.feature[parent]
    earlier, ratio = stack.last[feature], _cover_fraction(trees.cover, left, side)
    r0, s0 = stack.r[earlier], load(stack.s, (earlier, 0), ROWS)
    takes_side = abs(load(stack.left, (level, 0), ROWS) - side)
    r, s = r0 * ratio, s0 * takes_side
    stack.sides_done[level], stack.sides_done[new] = side + 1, 0
    stack.node[new], stack.earlier[new], stack.last[feature] = left + side, earlier, new
    stack.r[new] = r
    store(stack.s, (new, 0), s)
    value = splat(0.0, ROWS)
    if trees.feature[left + side] == LEAF:
        value = _leaf_value(trees, tree, left + side, multipliers)
    order = trees.orders[tree]
    for q in range(order):
        t = trees.points[order, q]
        inverse = 1 / (r0 + (1 - r0) * t)
        factor = where(s0 > 0, inverse * (r * (1 - t) + s * t), ratio)
        product = load(stack.product, (level, q, 0), ROWS) * factor
        store(stack.product, (new, q, 0), product)
        store(stack.below, (new, q, 0), product * value)


@inline
def _ascend(trees: _ShapTrees, order: int, level: int, stack: _PathStack, out: np.ndarray) -> None:
    """Credit the edge above this level's node, and pass its leaves' sum to the parent."""
    feature, earlier = trees.feature[stack.node[level - 1]], stack.earlier[level]
    r0, r = stack.r[earlier], stack.r[level]
    passed = failed = splat(0.0, ROWS)
    for q in range(order):
        t = trees.points[order, q]
        # (s - r) / (r + (s - r) * t), less the same for the earlier edge, for s of 1 and of 0.
        shared = trees.weights[order, q] / (r0 + (1 - r0) * t)
        below = load(stack.below, (level, q, 0), ROWS)
        passed += below * (shared * (r0 - r) / (r + (1 - r) * t))
        failed += below * (shared / (t - 1))
        store(stack.below, (level - 1, q, 0), load(stack.below, (level - 1, q, 0), ROWS) + below)
    credit = where(load(stack.s, (level, 0), ROWS) > 0, passed, failed)
    credit *= load(stack.s, (earlier, 0), ROWS)
    store(out, (feature, 0), load(out, (feature, 0), ROWS) + credit)
    stack.last[feature] = earlier


@kernel
def _explain_trees(
    trees: _ShapTrees,
    first: int,
    stop: int,
    tile: np.ndarray,
    multipliers: np.ndarray,
    stack: _PathStack,
    out: np.ndarray,
) -> None:
    for tree in range(first, stop):
        level = 0
        stack.node[0], stack.sides_done[0] = trees.starts[tree], 0
        while level >= 0:
            node = stack.node[level]
            if trees.feature[node] != LEAF and stack.sides_done[level] < 2:
                if stack.sides_done[level] == 0:
                    _evaluate_split(trees, node, tile, stack.left, level)
                _descend(trees, tree, level, multipliers, stack)
                level += 1
            else:
                if level:
                    _ascend(trees, trees.orders[tree], level, stack, out)
                level -= 1
