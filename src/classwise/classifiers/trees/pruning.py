"""Minimal cost-complexity pruning, by weakest-link cutting (Breiman et al., 1984, chapter 3).

With `R` the weighted impurity, a split `t` whose branch is `T` has the effective alpha

    (R(t) - R(leaves of T)) / (number of leaves of T - 1)

and the split with the least is pruned first. Every node knows the least in its branch, so one step
costs a path down and back up. One pass gives each split the `ccp_alpha` at which it is pruned, and
any pruned tree is then a selection of nodes.
"""

from dataclasses import replace

import numpy as np

from classwise.classifiers.trees.grown import GrownTrees, node_values, parents
from classwise.classifiers.trees.predictor import LEAF
from classwise.runtime.jit import inline, kernel
from classwise.runtime.stopping import checkpoint

_BRANCH = np.dtype(
    [(name, "f8") for name in ("risk", "leaf_risk", "alpha", "min_alpha", "pruned_at")]
    + [(name, "i8") for name in ("parent", "left", "n_leaves")]
)


class Pruner:
    """The whole pruning sequence of some grown trees.

    Attributes
    ----------
    alphas, impurities : ndarray
        For the last tree, each alpha at which a branch is pruned, and the leaves' impurity then.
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
            self.alphas, self.impurities = path[:, : _prune_to_root(branches, root, stop, path)]

    def pruned(self, alpha: float) -> GrownTrees:
        """Return the trees without the branches of effective alpha up to `alpha`; 0 keeps all."""
        grown, trees, parent = self._grown, self._grown.predictor, self._branches["parent"]
        if alpha == 0:
            return grown
        stays_split = (trees.feature != LEAF) & (self._branches["pruned_at"] > alpha)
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
    """Compute a branch from its children; a `left` of 0, or pruning, makes it a leaf."""
    node = branches[index]
    if node.left == 0 or node.n_leaves == 1:
        node.leaf_risk, node.n_leaves, node.min_alpha = node.risk, 1, np.inf
        return
    left, right = branches[node.left], branches[node.left + 1]
    node.leaf_risk, node.n_leaves = left.leaf_risk + right.leaf_risk, left.n_leaves + right.n_leaves
    node.alpha = (node.risk - node.leaf_risk) / (node.n_leaves - 1)
    node.min_alpha = min(node.alpha, left.min_alpha, right.min_alpha)


@kernel
def _prune_to_root(branches: np.ndarray, root: int, stop: int, path: np.ndarray) -> int:
    """Prune one tree to its root, filling in `pruned_at`; count the steps of the path."""
    for index in range(stop - 1, root - 1, -1):
        branches[index].pruned_at = np.inf
        _update(branches, index)
    path[0, 0], path[1, 0], n_steps = 0.0, branches[root].leaf_risk, 1
    while branches[root].n_leaves > 1:
        index, weakest = root, branches[root].min_alpha
        while branches[index].alpha > weakest:
            left = branches[index].left
            index = left + 1 if branches[left].min_alpha > weakest else left
        path[0, n_steps] = branches[index].pruned_at = max(weakest, path[0, n_steps - 1])
        branches[index].n_leaves = 1
        while index >= 0:
            _update(branches, index)
            index = branches[index].parent
        path[1, n_steps] = branches[root].leaf_risk
        n_steps += 1
    for index in range(root + 1, stop):
        node = branches[index]
        node.pruned_at = min(node.pruned_at, branches[node.parent].pruned_at)
    return n_steps
