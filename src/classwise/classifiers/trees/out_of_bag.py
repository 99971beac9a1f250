"""Predicting each training row from only the trees that did not draw it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from classwise.classifiers.trees.cart.sampling import Bag
from classwise.classifiers.trees.predictor import TreePredictor

# Bounds the table of leaves, which has a column for each tree.
_TREES_AT_ONCE = 16


def out_of_bag_proba(
    trees: TreePredictor, bags: Sequence[Bag], X: Any, n_jobs: int | None
) -> np.ndarray:
    """Return each row's out-of-bag probabilities; zeros for a row that every tree drew."""
    totals, n_votes = np.zeros((X.shape[0], trees.n_classes)), np.zeros(X.shape[0])
    for first in range(0, trees.n_trees, _TREES_AT_ONCE):
        group = trees.subset(first, min(first + _TREES_AT_ONCE, trees.n_trees))
        leaves = group.apply(X, n_jobs)
        for tree, root in enumerate(group.starts[:-1]):
            rows = np.flatnonzero(bags[first + tree].counts() == 0)
            totals[rows] += group.values[group.child[root + leaves[rows, tree]]]
            n_votes[rows] += 1
    return totals / np.maximum(n_votes, 1)[:, None]
