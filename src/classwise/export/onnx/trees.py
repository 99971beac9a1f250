"""Trees as the attributes of `TreeEnsembleRegressor`.

Its successor, `TreeEnsemble`, has one value a leaf, so a tree of many classes would be repeated for
each. ONNX Runtime is quickest if every node is a `<=` that a missing value fails. So a split that
sends missing values left tests the negated number, and a set of categories becomes a chain of
tests, one for each run of adjacent cells that go the same way.
"""

from typing import Any

import numpy as np
from onnx import numpy_helper

from classwise.classifiers.trees.predict.traversal import LEAF
from classwise.classifiers.trees.predictor import TreePredictor

N_ORDERS = 8
_ROUNDS = 5


def order_cells(sets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `N_ORDERS` orders of a category's cells, and the one with fewest runs for each set.

    As in k-means, sets choose an order, and then an order follows its sets' principal component.
    """
    centred = (sets - sets.mean(axis=1, keepdims=True)) * np.sqrt(weights)[:, None]
    orders = np.tile(np.arange(sets.shape[1]), (N_ORDERS, 1))
    chosen = np.arange(len(sets)) % N_ORDERS
    for _ in range(_ROUNDS):
        for k in np.unique(chosen):
            own = centred[chosen == k]
            component = own[0]
            for _ in range(_ROUNDS):
                component = own.T @ (own @ component)
                component /= np.abs(component).max() or 1
            orders[k] = np.argsort(component, kind="stable")
        chosen = np.argmin([np.diff(sets[:, order]).sum(axis=1) for order in orders], axis=0)
    return orders, chosen


def tree_attributes(
    predictor: TreePredictor,
    feature_ids: np.ndarray,
    cuts: np.ndarray,
    sets: dict[int, np.ndarray],
    values: np.ndarray,
    base: np.ndarray,
) -> dict[str, Any]:
    """Return the attributes of trees whose leaves hold rows of `values`.

    `feature_ids` has each node's input, which must be negated if it is a number's `missing_left`.
    """
    sizes, is_leaf = np.diff(predictor.starts), predictor.feature == LEAF
    tree = np.repeat(np.arange(len(sizes)), sizes)
    node = np.arange(len(tree)) - predictor.starts[tree]
    negated = predictor.missing_left & ~is_leaf
    true, false = (np.where(is_leaf, 0, predictor.child + side) for side in (negated, ~negated))
    with np.errstate(over="ignore"):
        cuts = np.where(negated, np.nextafter(-cuts, -np.inf), cuts)
    links, next_node = [], sizes.tolist()
    for split, goes_left in sets.items():
        ends = np.flatnonzero(np.diff(goes_left)).tolist() or [len(goes_left)]
        left, side, own = int(predictor.child[split]), int(not goes_left[0]), int(tree[split])
        ids = [int(node[split]), *range(next_node[own], next_node[own] + len(ends) - 1)]
        next_node[own] += len(ends) - 1
        ids.append(left + (side + len(ends)) % 2)
        cuts[split], true[split], false[split] = ends[0], left + side, ids[1]
        links += [
            (split, ids[k], ends[k], left + (side + k) % 2, ids[k + 1]) for k in range(1, len(ends))
        ]
    origins, *added = np.array(links, np.int64).reshape(-1, 5).T
    origin = np.append(np.arange(len(tree)), origins)
    order = np.argsort(tree[origin], kind="stable")
    pairs = zip((node, cuts, true, false), added, strict=True)
    all_ids, cuts, true, false = (np.append(old, new)[order] for old, new in pairs)
    origin, leaves = origin[order], np.flatnonzero(is_leaf)
    weights = values[predictor.child[leaves]].astype(np.float64)
    rows, targets = np.nonzero((weights != 0) | (weights.shape[1] == 1))
    return {
        "n_targets": len(base),
        "base_values_as_tensor": numpy_helper.from_array(base),
        "nodes_treeids": tree[origin].tolist(),
        "nodes_nodeids": all_ids.tolist(),
        "nodes_modes": np.where(is_leaf[origin], b"LEAF", b"BRANCH_LEQ").tolist(),
        "nodes_featureids": feature_ids[origin].tolist(),
        "nodes_values_as_tensor": numpy_helper.from_array(cuts),
        "nodes_truenodeids": true.tolist(),
        "nodes_falsenodeids": false.tolist(),
        "target_treeids": tree[leaves[rows]].tolist(),
        "target_nodeids": node[leaves[rows]].tolist(),
        "target_ids": ((tree[leaves[rows]] * weights.shape[1] + targets) % len(base)).tolist(),
        "target_weights_as_tensor": numpy_helper.from_array(weights[rows, targets]),
    }
