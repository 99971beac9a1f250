"""Classification trees with what training learned about each node."""

from dataclasses import dataclass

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
        """Return one of the trees, for reading: it keeps only the values that it uses."""
        nodes = slice(*self.predictor.starts[index : index + 2])
        single = self.predictor.subset(index, index + 1)
        return GrownTrees(single, self.impurity[nodes], self.n_samples[nodes])

    def importances(self) -> np.ndarray:
        """Return each feature's share of the impurity decrease, averaged over the trees."""
        trees = self.predictor
        splits, left = trees.splits()
        risk = trees.cover * self.impurity
        decrease = np.maximum(risk[splits] - risk[left] - risk[left + 1], 0)
        tree = np.searchsorted(trees.starts, splits, side="right") - 1
        share = np.divide(
            decrease, np.bincount(tree, decrease)[tree], out=decrease, where=decrease > 0
        )
        totals = np.bincount(trees.feature[splits], share, trees.n_features)
        return totals / (totals.sum() or 1.0)


def parents(trees: TreePredictor) -> np.ndarray:
    """Return each node's parent; a root has -1."""
    splits, left = trees.splits()
    parent = np.full(len(trees.feature), -1)
    parent[left] = parent[left + 1] = splits
    return parent


def node_values(trees: TreePredictor) -> np.ndarray:
    """Return the value of every node: for a split, the mean of its leaves, weighted by cover."""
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
