"""Minimal cost-complexity pruning, by cutting the weakest link again and again.

A split's strength is the risk that its branch saves for each leaf that it adds. Every node knows
the weakest strength in its branch, so one cut costs a walk down and back up. One pass gives each
split the alpha at which it goes, and any pruned tree is then a selection of nodes.
"""

from dataclasses import replace

import numpy as np

from classwise.classifiers.trees.grown import GrownTrees, node_values, parents
from classwise.classifiers.trees.predictor import LEAF
from classwise.runtime.jit import inline, kernel
from classwise.runtime.stopping import checkpoint

_BRANCH = np.dtype(
    [(name, "f8") for name in ("risk", "leaf_risk", "strength", "weakest", "alpha")]
    + [(name, "i8") for name in ("parent", "left", "n_leaves")]
)


class Pruner:
    """The whole pruning sequence of some grown trees.

    Attributes
    ----------
    alphas, impurities : ndarray
        For the last tree, each alpha at which a branch goes, and its leaves' impurity after that.
    """

    def __init__(self, grown: GrownTrees) -> None:
        trees = grown.predictor
        self._grown, self._values = grown, node_values(trees)
        self._branches = branches = np.zeros(len(trees.feature), _BRANCH)
        root_cover = np.repeat(trees.cover[trees.starts[:-1]], np.diff(trees.starts))
        branches["risk"] = grown.impurity * trees.cover / root_cover
        branches["parent"] = parents(trees)
        splits, left = trees.splits()
        branches["left"][splits] = left
        for root, stop in zip(trees.starts[:-1], trees.starts[1:], strict=True):
            checkpoint()
            path = np.empty((2, stop - root))
            self.alphas, self.impurities = path[:, : _cut_links(branches, root, stop, path)]

    def pruned(self, alpha: float) -> GrownTrees:
        """Give the trees without the branches whose strength is at most `alpha`; 0 cuts none."""
        grown, trees, parent = self._grown, self._grown.predictor, self._branches["parent"]
        if alpha == 0:
            return grown
        stays_split = (trees.feature != LEAF) & (self._branches["alpha"] > alpha)
        kept = np.flatnonzero((parent < 0) | stays_split[parent])
        is_split, starts = stays_split[kept], np.searchsorted(kept, trees.starts)
        left = np.searchsorted(kept, self._branches["left"][kept])
        left -= np.repeat(starts[:-1], np.diff(starts))
        value_row = trees.n_classes + np.cumsum(~is_split) - 1
        predictor = replace(
            trees,
            starts=starts,
            feature=np.where(is_split, trees.feature[kept], LEAF),
            threshold=np.where(is_split, trees.threshold[kept], 0),
            child=np.where(is_split, left, value_row).astype(np.int32),
            missing_left=trees.missing_left[kept] & is_split,
            cover=trees.cover[kept],
            values=np.concatenate([np.eye(trees.n_classes), self._values[kept[~is_split]]]),
        )
        return GrownTrees(predictor, grown.impurity[kept], grown.n_samples[kept])


def prune(grown: GrownTrees, alpha: float) -> GrownTrees:
    """Prune at one alpha, at no cost if that is 0."""
    return Pruner(grown).pruned(alpha) if alpha else grown


@inline
def _update(branches: np.ndarray, index: int) -> None:
    """Work out a branch from its children; a `left` of 0, or a cut, makes it a leaf."""
    node = branches[index]
    if node.left == 0 or node.n_leaves == 1:
        node.leaf_risk, node.n_leaves, node.weakest = node.risk, 1, np.inf
        return
    left, right = branches[node.left], branches[node.left + 1]
    node.leaf_risk, node.n_leaves = left.leaf_risk + right.leaf_risk, left.n_leaves + right.n_leaves
    node.strength = (node.risk - node.leaf_risk) / (node.n_leaves - 1)
    node.weakest = min(node.strength, left.weakest, right.weakest)


@kernel
def _cut_links(branches: np.ndarray, root: int, stop: int, path: np.ndarray) -> int:
    """Cut one tree down to its root, noting each node's alpha; count the steps of the path."""
    for index in range(stop - 1, root - 1, -1):
        branches[index].alpha = np.inf
        _update(branches, index)
    path[0, 0], path[1, 0], n_steps = 0.0, branches[root].leaf_risk, 1
    while branches[root].n_leaves > 1:
        index, weakest = root, branches[root].weakest
        while branches[index].strength > weakest:
            left = branches[index].left
            index = left + (branches[left].weakest > weakest)
        path[0, n_steps] = branches[index].alpha = max(weakest, path[0, n_steps - 1])
        branches[index].n_leaves = 1
        while index >= 0:
            _update(branches, index)
            index = branches[index].parent
        path[1, n_steps] = branches[root].leaf_risk
        n_steps += 1
    for index in range(root + 1, stop):
        branches[index].alpha = min(branches[index].alpha, branches[branches[index].parent].alpha)
    return n_steps
