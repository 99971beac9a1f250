"""Classification trees with what training learned about each node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks

_NODE_FIELDS = ("feature", "threshold", "child", "missing_left", "cover")
_NODES_PER_TASK = 1 << 17


@dataclass(frozen=True, eq=False)
class GrownTrees:
    """A predictor, and each node's impurity and number of distinct training rows.

    The predictor's values start with a row for each class, which the pure leaves share.
    """

    predictor: TreePredictor
    impurity: np.ndarray
    n_samples: np.ndarray

    def tree(self, index: int) -> "GrownTrees":
        """Give one of the trees, for reading: it keeps only the values that it uses."""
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


def join(parts: Sequence[GrownTrees], n_jobs: int | None = None) -> GrownTrees:
    """Put the trees of several parts into one."""
    if len(parts) == 1:
        return parts[0]
    trees, n_classes = [part.predictor for part in parts], parts[0].predictor.n_classes
    starts, n_nodes, n_values = [np.zeros(1, np.int64)], [0], [0]
    for part in trees:
        starts.append(part.starts[1:] + n_nodes[-1])
        n_nodes.append(n_nodes[-1] + len(part.child))
        n_values.append(n_values[-1] + len(part.values) - n_classes)
    arrays = {name: np.empty(n_nodes[-1], getattr(trees[0], name).dtype) for name in _NODE_FIELDS}
    values = np.eye(n_classes + n_values[-1], n_classes)
    impurity, n_samples = np.empty(n_nodes[-1]), np.empty(n_nodes[-1], np.int32)

    def copy(first: int, stop: int) -> None:
        for i in range(first, stop):
            part, nodes = trees[i], slice(n_nodes[i], n_nodes[i + 1])
            for name, array in arrays.items():
                array[nodes] = getattr(part, name)
            impurity[nodes], n_samples[nodes] = parts[i].impurity, parts[i].n_samples
            if len(part.values) > n_classes:
                values[n_classes:][n_values[i] : n_values[i + 1]] = part.values[n_classes:]
                has_own_row = (part.feature == LEAF) & (part.child >= n_classes)
                arrays["child"][nodes] += has_own_row * np.int32(n_values[i])

    for_chunks(copy, len(parts), max(1, len(parts) * _NODES_PER_TASK // n_nodes[-1]), n_jobs)
    changes: dict[str, Any] = {"starts": np.concatenate(starts), "values": values, **arrays}
    return GrownTrees(replace(trees[0], **changes), impurity, n_samples)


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
