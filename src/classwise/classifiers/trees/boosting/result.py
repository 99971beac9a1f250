"""What a fit gives: the kernel's nodes as a predictor, and that fit added to an earlier one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classwise.classifiers.trees.bins import Bins
from classwise.classifiers.trees.predictor import LEAF, TreePredictor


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
        return Boosted(
            predictor=_concatenate(self.predictor, later.predictor),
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


def _concatenate(first: TreePredictor, second: TreePredictor) -> TreePredictor:
    sets = [trees.category_sets for trees in (first, second) if trees.category_sets is not None]
    n_sets = 0 if first.category_sets is None else len(first.category_sets)
    second = replace(
        second,
        starts=second.starts[1:] + first.starts[-1],
        child=second.child + np.int32(len(first.values)) * (second.feature == LEAF),
        threshold=second.threshold + n_sets * second.splits_on_category,
    )
    changes: dict[str, Any] = {
        name: np.concatenate([getattr(first, name), getattr(second, name)])
        for name in ("starts", "feature", "threshold", "child", "missing_left", "cover", "values")
    }
    categorical = second.categorical if first.categorical is None else first.categorical
    all_sets = np.concatenate(sets) if sets else None
    return replace(first, categorical=categorical, category_sets=all_sets, **changes)
