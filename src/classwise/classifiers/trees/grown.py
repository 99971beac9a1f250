"""Classification trees with what training learned about each node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.runtime.jit import kernel


@dataclass(frozen=True, eq=False)
class GrownTrees:
    """A predictor, and each node's impurity and number of distinct training rows.

    The predictor's values start with a row for each class, which the pure leaves share.
    """

    predictor: TreePredictor
    impurity: np.ndarray
    n_samples: np.ndarray

    def tree(self, index: int) -> "GrownTrees":
        """Give one of the trees, for reading only: its values are just those that it uses."""
        nodes = slice(*self.predictor.starts[index : index + 2])
        single = self.predictor.subset(index, index + 1)
        return GrownTrees(single, self.impurity[nodes], self.n_samples[nodes])

    def importances(self) -> np.ndarray:
        """Give each feature's share of the fall in impurity, averaged over the trees."""
        trees = self.predictor
        splits, left = trees.splits()
        risk = trees.cover * self.impurity
        fall = np.maximum(risk[splits] - risk[left] - risk[left + 1], 0)
        tree = np.searchsorted(trees.starts, splits, side="right") - 1
        share = np.divide(fall, np.bincount(tree, fall)[tree], out=fall, where=fall > 0)
        totals = np.bincount(trees.feature[splits], share, trees.n_features)
        return totals / (totals.sum() or 1.0)


def join(parts: Sequence[GrownTrees]) -> GrownTrees:
    """Put the trees of several parts into one."""
    if len(parts) == 1:
        return parts[0]
    trees = [part.predictor for part in parts]
    n_classes, n_nodes, n_values = trees[0].n_classes, 0, 0
    starts, children = [np.zeros(1, np.int64)], []
    for part in trees:
        starts.append(part.starts[1:] + n_nodes)
        has_own_row = (part.feature == LEAF) & (part.child >= n_classes)
        children.append(part.child + has_own_row * np.int32(n_values))
        n_nodes, n_values = n_nodes + len(part.child), n_values + len(part.values) - n_classes
    predictor = replace(
        trees[0],
        starts=np.concatenate(starts),
        feature=np.concatenate([part.feature for part in trees]),
        threshold=np.concatenate([part.threshold for part in trees]),
        child=np.concatenate(children),
        missing_left=np.concatenate([part.missing_left for part in trees]),
        cover=np.concatenate([part.cover for part in trees]),
        values=np.concatenate([trees[0].values, *(part.values[n_classes:] for part in trees[1:])]),
    )
    impurity = np.concatenate([part.impurity for part in parts])
    return GrownTrees(predictor, impurity, np.concatenate([part.n_samples for part in parts]))


def parents(trees: TreePredictor) -> np.ndarray:
    """Give each node's parent; a root has -1."""
    splits, left = trees.splits()
    parent = np.full(len(trees.feature), -1)
    parent[left] = parent[left + 1] = splits
    return parent


def node_values(trees: TreePredictor) -> np.ndarray:
    """Give the value of every node: for a split, the mean of its leaves, weighted by cover."""
    values = trees.values[np.where(trees.feature == LEAF, trees.child, 0)]
    _average_upward(*trees.splits(), trees.cover, values)
    return values


@kernel
def _average_upward(
    splits: np.ndarray, lefts: np.ndarray, cover: np.ndarray, values: np.ndarray
) -> None:
    for i in range(len(splits) - 1, -1, -1):
        left, right = lefts[i], lefts[i] + 1
        for k in range(values.shape[1]):
            total = cover[left] * values[left, k] + cover[right] * values[right, k]
            values[splits[i], k] = total / (cover[left] + cover[right])
