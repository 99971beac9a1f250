"""What a fit gives: the kernel's nodes as a predictor, and that fit added to an earlier one.

The kernel's nodes are larger than a predictor's, so each batch is converted as it comes, and added
to arrays that grow in place. The trees are then never held twice.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.predictor import LEAF, TreePredictor

_APPENDED = ("starts", "feature", "threshold", "child", "missing_left", "cover", "values")
_GROWTH = 1 + 1 / 16


@dataclass(frozen=True)
class Boosted:
    """The trees, their mean losses before and after each round, and each feature's total gain."""

    predictor: TreePredictor
    train_loss: np.ndarray
    validation_loss: np.ndarray  # empty if no rows were held out
    gains: np.ndarray

    @property
    def best_round(self) -> int:
        """The number of rounds after which the watched loss was lowest."""
        watched = self.validation_loss if len(self.validation_loss) else self.train_loss
        return int(np.nanargmin(watched))

    def then(self, later: "Boosted") -> "Boosted":
        """Add the rounds of a fit that carried on from this one."""
        validation_loss = later.validation_loss
        if len(validation_loss):
            unwatched = np.full(self.predictor.n_rounds, np.nan)
            before = self.validation_loss[:-1] if len(self.validation_loss) else unwatched
            validation_loss = np.append(before, validation_loss)
        chain = Chain()
        chain.add(self.predictor)
        chain.add(later.predictor)
        return Boosted(
            predictor=chain.finish(),
            train_loss=np.append(self.train_loss[:-1], later.train_loss),
            validation_loss=validation_loss,
            gains=self.gains + later.gains,
        )


def to_predictor(
    bins: Bins, base: np.ndarray, nodes: np.ndarray, values: np.ndarray, sets: np.ndarray
) -> TreePredictor:
    """Turn the kernel's nodes, leaf values and category sets into the form that predicts."""
    child, is_leaf = nodes["child"].copy(), nodes["child"] == 0
    feature = np.where(is_leaf, np.int32(LEAF), nodes["feature"])
    by_set = bins.categorical[feature] & ~is_leaf
    by_value = np.flatnonzero(~(by_set | is_leaf))
    threshold = np.zeros(len(nodes))
    threshold[by_value] = bins.thresholds(feature[by_value], nodes["cut"][by_value])
    # Values and sets were stored in the order of their leaves and of their splits' children.
    child[is_leaf] = np.arange(len(values))
    roots = nodes["depth"] == 0
    order = np.lexsort((child[by_set], roots.cumsum()[by_set]))
    threshold[np.flatnonzero(by_set)[order]] = np.arange(len(sets))
    return TreePredictor(
        n_features=len(bins.counts),
        n_classes=max(len(base), 2),
        link="logistic" if len(base) == 1 else "softmax",
        base=base,
        starts=np.append(np.flatnonzero(roots), len(nodes)).astype(np.int64),
        feature=feature,
        threshold=threshold,
        child=child,
        missing_left=nodes["missing_left"] & ~is_leaf,
        cover=np.maximum(nodes["count"], 1.0),  # A tiny subsample can be empty.
        values=values,
        categorical=bins.categorical.copy() if len(sets) else None,
        category_sets=sets if len(sets) else None,
    )


class Chain:
    """Puts the trees of several predictors end to end. They all add to the first one's base."""

    def __init__(self) -> None:
        self._first: TreePredictor | None = None
        self._arrays: dict[str, np.ndarray] = {"starts": np.zeros(1, np.int64)}
        self._filled = Counter(starts=1)
        self._categorical: np.ndarray | None = None

    def add(self, trees: TreePredictor) -> None:
        """Copy some trees to the end."""
        filled, self._first = self._filled, self._first or trees
        shifted = replace(
            trees,
            starts=trees.starts[1:] + filled["feature"],
            child=trees.child + np.int32(filled["values"]) * (trees.feature == LEAF),
            threshold=trees.threshold + filled["category_sets"] * trees.splits_on_category,
        )
        for name in _APPENDED:
            self._append(name, getattr(shifted, name))
        if trees.category_sets is not None:
            self._append("category_sets", trees.category_sets)
            self._categorical = trees.categorical

    def finish(self) -> TreePredictor:
        """Give all the trees, once some have been added."""
        assert self._first is not None
        for name, array in self._arrays.items():
            array.resize((self._filled[name], *array.shape[1:]), refcheck=False)
        changes: dict[str, Any] = {"categorical": self._categorical, **self._arrays}
        return replace(self._first, **changes)

    def _append(self, name: str, new: np.ndarray) -> None:
        array = self._arrays.setdefault(name, new[:0].copy())
        start, self._filled[name] = self._filled[name], self._filled[name] + len(new)
        if (size := self._filled[name]) > len(array):
            array.resize((max(size, int(len(array) * _GROWTH)), *new.shape[1:]), refcheck=False)
        array[start:size] = new
