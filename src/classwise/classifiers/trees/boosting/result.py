"""Turning the kernel's nodes into a predictor.

The kernel's nodes are larger than a predictor's, so each batch is converted as it comes, and added
to arrays that grow in place. The trees are then never held twice.
"""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.boosting.plan import BoostingPlan
from classwise.classifiers.trees.boosting.workspace import BoostingWorkspace
from classwise.classifiers.trees.predictor import LEAF, TreePredictor

_APPENDED = ("starts", "feature", "threshold", "child", "missing_left", "cover", "values")
_GROWTH_FACTOR = 1 + 1 / 16


class BoostingResult(NamedTuple):
    """What a fit leaves."""

    predictor: TreePredictor
    # (4, rounds + 1): the mean losses of the training, validation, in-bag and out-of-bag rows,
    # before the new rounds and after each, with NaN where there are no such rows
    losses: np.ndarray
    gains: np.ndarray  # of each new node's split


class TreeCollector:
    """Takes the finished trees out of the kernel's buffer."""

    def __init__(self, plan: BoostingPlan, workspace: BoostingWorkspace) -> None:
        self._plan, self._workspace = plan, workspace
        self._trees, self._gains = TreeConcatenator(), [np.empty(0, np.float32)]
        if plan.warm_start:
            self._trees.add(plan.warm_start)

    def collect(self) -> None:
        """Empty the buffer."""
        size, nodes, values, category_sets = self._workspace.tree.finished
        nodes, values = nodes[: size["n_nodes"]], values[: size["n_leaves"]]
        bitsets = np.packbits(category_sets[: size["n_sets"]], axis=1, bitorder="little")
        nodes["feature"] = self._plan.features[nodes["feature"]]
        self._gains.append(np.where(nodes["child"] > 0, nodes["gain"], 0))
        self._trees.add(to_predictor(self._plan.bins, self._plan.base, nodes, values, bitsets))
        size["n_nodes"] = size["n_leaves"] = size["n_sets"] = 0

    def finish(self) -> BoostingResult:
        """Return the trees collected, and the losses so far."""
        rounds = slice(self._plan.first_round, self._workspace.progress["round"] + 1)
        losses = _mean_losses(self._workspace.losses[rounds], *self._plan.total_weights)
        return BoostingResult(self._trees.finish(), losses, np.concatenate(self._gains))


def _mean_losses(sums: np.ndarray, train_weight: float, validation_weight: float) -> np.ndarray:
    train, validation, in_bag, bag_weight = sums.T
    weights = np.array(
        np.broadcast_arrays(train_weight, validation_weight, bag_weight, train_weight - bag_weight)
    )
    losses = np.array([train, validation, in_bag, train - in_bag])
    return losses / np.where(weights > 0, weights, np.nan)


def to_predictor(
    bins: Bins, base: np.ndarray, nodes: np.ndarray, values: np.ndarray, category_sets: np.ndarray
) -> TreePredictor:
    """Turn the kernel's nodes, leaf values and category sets into a predictor."""
    child, is_leaf = nodes["child"].copy(), nodes["child"] == 0
    feature = np.where(is_leaf, np.int32(LEAF), nodes["feature"])
    threshold = np.where(is_leaf, 0.0, nodes["threshold"])  # A categorical split's is its set.
    numeric = np.flatnonzero(~(is_leaf | bins.categorical[feature]))
    threshold[numeric] = bins.thresholds(feature[numeric], nodes["threshold"][numeric])
    child[is_leaf] = np.arange(len(values))  # Values were stored in the order of their leaves.
    return TreePredictor(
        n_features=len(bins.counts),
        n_classes=max(len(base), 2),
        link="logistic" if len(base) == 1 else "softmax",
        base=base,
        starts=np.append(np.flatnonzero(nodes["depth"] == 0), len(nodes)).astype(np.int64),
        feature=feature,
        threshold=threshold,
        child=child,
        missing_left=nodes["missing_left"] & ~is_leaf,
        cover=np.maximum(nodes["count"], 1.0),  # A tiny subsample can be empty.
        values=values,
        categorical=bins.categorical.copy() if len(category_sets) else None,
        category_sets=category_sets if len(category_sets) else None,
    )


class TreeConcatenator:
    """Puts the trees of several predictors end to end. They all add to the first one's base."""

    def __init__(self) -> None:
        self._first: TreePredictor | None = None
        self._arrays: dict[str, np.ndarray] = {"starts": np.zeros(1, np.int64)}
        self._filled = Counter(starts=1)
        self._categorical: np.ndarray | None = None

    def add(self, trees: TreePredictor) -> None:
        """Copy some trees to the end."""
        self._first = self._first or trees
        value_offsets = np.where(trees.feature == LEAF, self._filled["values"], 0)
        set_offsets = np.where(trees.splits_on_category, self._filled["category_sets"], 0)
        shifted = replace(
            trees,
            starts=trees.starts[1:] + self._filled["feature"],
            child=trees.child + value_offsets.astype(trees.child.dtype),
            threshold=trees.threshold + set_offsets,
        )
        for name in _APPENDED:
            self._append(name, getattr(shifted, name))
        if trees.category_sets is not None:
            self._append("category_sets", trees.category_sets)
            self._categorical = trees.categorical

    def finish(self) -> TreePredictor:
        """Return all the trees, once some have been added."""
        assert self._first is not None
        for name, array in self._arrays.items():
            array.resize((self._filled[name], *array.shape[1:]), refcheck=False)
        changes: dict[str, Any] = {"categorical": self._categorical, **self._arrays}
        return replace(self._first, **changes)

    def _append(self, name: str, new: np.ndarray) -> None:
        array = self._arrays.setdefault(name, new[:0].copy())
        start = self._filled[name]
        stop = self._filled[name] = start + len(new)
        if stop > len(array):
            capacity = max(stop, int(len(array) * _GROWTH_FACTOR))
            array.resize((capacity, *new.shape[1:]), refcheck=False)
        array[start:stop] = new
