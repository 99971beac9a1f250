"""Shapley values of trees, for a vector of rows at a time.

An absent feature sends a row down both sides of its splits, in proportion to their cover. Along a
path, let `r` be the product of those proportions for one feature, and `s` be 1 if the row passes
all of that feature's tests and otherwise 0. A leaf of value `v` then gives the feature

    v * (s - r) * integral from 0 to 1 of the product, over the other features, of r + (s - r) * t

The integrand is a polynomial, so Gauss-Legendre points give it exactly. One walk of the tree
carries the product at each point down, and the sum over the leaves back up. A feature that is
tested again replaces its factor, and its lower edge takes back what the upper one will add.

Each row weighs the scores by its own `slopes`, so a leaf with many classes is one number a row.
The stack has a level for each edge of the path; level 0 stands for "not tested yet".
"""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.stopping import checkpoint
from classwise.runtime.tile import aligned_empty
from classwise.runtime.vector import LANES_64, Vec, load, splat, store, where

ROWS = 4 * LANES_64

_NODES_A_CALL = 500_000


class _Trees(NamedTuple):
    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    missing_left: np.ndarray
    on_category: np.ndarray
    category_sets: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    orders: np.ndarray  # How many points each tree needs.
    points: np.ndarray  # A row for each order.
    weights: np.ndarray


class _Stack(NamedTuple):
    node: np.ndarray
    sides_done: np.ndarray
    earlier: np.ndarray  # The level that last tested the same feature.
    last: np.ndarray  # That level now, for each feature.
    r: np.ndarray
    s: np.ndarray
    left: np.ndarray  # 1 for the rows that go left of the level's node.
    product: np.ndarray
    below: np.ndarray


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
    steps : int
        The work for one row: nodes times points.

    Examples
    --------
    >>> from classwise import DecisionTreeClassifier
    >>> X = np.array([[0.0, 7], [1, 7]])
    >>> shap = TreeShap(DecisionTreeClassifier().fit(X, [0, 1]).predictor_)
    >>> shap.effects(X, np.array([[0.0, 1], [0, 1]])).round(9).tolist()
    [[-0.5, 0.0], [0.5, 0.0]]
    """

    def __init__(self, trees: TreePredictor) -> None:
        depth, reach = np.zeros(len(trees.feature), np.int64), np.ones(len(trees.feature))
        shape = map(read_only, (trees.starts, trees.feature, trees.child, trees.cover))
        _survey(depth, reach, *shape)
        sizes = np.diff(trees.starts)
        deepest = np.maximum.reduceat(depth, trees.starts[:-1])
        orders = (np.clip(deepest, 1, trees.n_features) + 1) // 2
        tables = np.zeros((2, orders.max(initial=0) + 1, orders.max(initial=0)))
        for order in np.unique(orders).tolist():
            tables[:, order, :order] = _gauss_legendre(order)
        sets = np.empty((0, 32), np.uint8) if trees.category_sets is None else trees.category_sets
        nodes = trees.feature, trees.threshold, trees.child, trees.missing_left
        rest = trees.splits_on_category, sets, trees.cover, trees.values, orders, *tables
        self._trees = _Trees(*map(read_only, (trees.starts, *nodes, *rest)))
        self._levels = int(deepest.max(initial=0)) + 1
        self.steps = int(sizes @ orders)
        leaves, per_round = np.flatnonzero(trees.feature == LEAF), trees.trees_per_round
        turn = np.repeat(np.arange(trees.n_trees) % per_round, sizes)[leaves]
        mass = (
            np.bincount(trees.child[leaves], reach[leaves] * (turn == k), len(trees.values))
            for k in range(per_round)
        )
        self.expected = trees.base + np.concatenate([one @ trees.values for one in mass])

    def effects(self, X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Return (n_rows, n_features) that add up, a row, to `slopes` times the scores' change."""
        trees, effects, starts = self._trees, np.empty(X.shape), self._trees.starts
        if trees.values.shape[1] > 1 and not (used := slopes.any(axis=0)).all():
            trees, slopes = trees._replace(values=read_only(trees.values[:, used])), slopes[:, used]
        ends = starts.searchsorted(np.arange(0, starts[-1] + _NODES_A_CALL, _NODES_A_CALL))
        ends = ends.clip(max=len(starts) - 1).tolist()

        def explain(first: int, stop: int) -> None:
            tile, weights = _tile(X[first:stop]), _tile(slopes[first:stop])
            out, stack = _tile(np.zeros((0, X.shape[1]))), self._stack(X.shape[1])
            for a, b in pairwise(ends):
                checkpoint()
                _explain_trees(trees, a, b, tile, weights, stack, out)
            effects[first:stop] = out[:, : stop - first].T

        for_chunks(explain, len(X), ROWS)
        return effects

    def _stack(self, n_features: int) -> _Stack:
        levels, order = self._levels, self._trees.points.shape[1]
        places = (np.zeros(size, np.int64) for size in (levels, levels, levels, n_features))
        shapes = [(levels, ROWS)] * 2 + [(levels, order, ROWS)] * 2
        vectors: Any = [aligned_empty(shape, np.float64) for shape in shapes]
        for vector in vectors:
            vector[0] = 1
        return _Stack._make([*places, np.ones(levels), *vectors])


def _tile(rows: np.ndarray) -> np.ndarray:
    tile = aligned_empty((rows.shape[1], ROWS), np.float64)
    tile[:, : len(rows)], tile[:, len(rows) :] = rows.T, 0
    return tile


@inline
def _proportion(cover: np.ndarray, left: int, side: int) -> float:
    return cover[left + side] / (cover[left] + cover[left + 1])


@kernel
def _survey(
    depth: np.ndarray,
    reach: np.ndarray,
    starts: np.ndarray,
    feature: np.ndarray,
    child: np.ndarray,
    cover: np.ndarray,
) -> None:
    """Find each node's depth, and the share of its tree's cover that reaches it."""
    for tree in range(len(starts) - 1):
        for node in range(starts[tree], starts[tree + 1]):
            if feature[node] != LEAF:
                left = starts[tree] + child[node]
                for side in range(2):
                    depth[left + side] = depth[node] + 1
                    reach[left + side] = reach[node] * _proportion(cover, left, side)


@inline
def _test(trees: _Trees, node: int, tile: np.ndarray, left: np.ndarray, level: int) -> None:
    feature, cut = trees.feature[node], trees.threshold[node]
    missing = 1.0 if trees.missing_left[node] else 0.0
    if trees.on_category[node]:
        for row in range(ROWS):
            value = tile[feature, row]
            left[level, row] = missing
            if 0 <= value < 256 and value == int(value):
                code = int(value)
                left[level, row] = (trees.category_sets[int(cut), code >> 3] >> (code & 7)) & 1
    else:
        x = load(tile, (feature, 0), ROWS)
        store(left, (level, 0), where(x <= cut, 1.0, where(x > cut, 0.0, splat(missing, x))))


@inline
def _leaf_value(trees: _Trees, tree: int, node: int, slopes: np.ndarray) -> Vec:
    width, value = trees.values.shape[1], splat(0.0, ROWS)
    first = tree % len(slopes) if width == 1 else 0
    for k in range(width):
        value += trees.values[trees.child[node], k] * load(slopes, (first + k, 0), ROWS)
    return value


@inline
def _descend(trees: _Trees, tree: int, level: int, slopes: np.ndarray, stack: _Stack) -> None:
    """Fill the next level for the next side of this level's node."""
    parent, side, new = stack.node[level], stack.sides_done[level], level + 1
    left, feature = trees.starts[tree] + trees.child[parent], trees.feature[parent]
    earlier, ratio = stack.last[feature], _proportion(trees.cover, left, side)
    r0, s0 = stack.r[earlier], load(stack.s, (earlier, 0), ROWS)
    r, s = r0 * ratio, s0 * abs(load(stack.left, (level, 0), ROWS) - side)
    stack.sides_done[level], stack.sides_done[new] = side + 1, 0
    stack.node[new], stack.earlier[new], stack.last[feature] = left + side, earlier, new
    stack.r[new] = r
    store(stack.s, (new, 0), s)
    value = splat(0.0, ROWS)
    if trees.feature[left + side] == LEAF:
        value = _leaf_value(trees, tree, left + side, slopes)
    order = trees.orders[tree]
    for q in range(order):
        t = trees.points[order, q]
        undo = 1 / (r0 + (1 - r0) * t)
        factor = where(s0 > 0, undo * (r * (1 - t) + s * t), ratio)
        product = load(stack.product, (level, q, 0), ROWS) * factor
        store(stack.product, (new, q, 0), product)
        store(stack.below, (new, q, 0), product * value)


@inline
def _ascend(trees: _Trees, order: int, level: int, stack: _Stack, out: np.ndarray) -> None:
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
    trees: _Trees,
    first: int,
    stop: int,
    tile: np.ndarray,
    slopes: np.ndarray,
    stack: _Stack,
    out: np.ndarray,
) -> None:
    for tree in range(first, stop):
        level, stack.node[0], stack.sides_done[0] = 0, trees.starts[tree], 0
        while level >= 0:
            node = stack.node[level]
            if trees.feature[node] != LEAF and stack.sides_done[level] < 2:
                if stack.sides_done[level] == 0:
                    _test(trees, node, tile, stack.left, level)
                _descend(trees, tree, level, slopes, stack)
                level += 1
            else:
                if level:
                    _ascend(trees, trees.orders[tree], level, stack, out)
                level -= 1
