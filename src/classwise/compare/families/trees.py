"""Candidates of the decision tree, the random forest and extra trees."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.classifiers.trees.forest import ExtraTreesClassifier, RandomForestClassifier
from classwise.compare.families.search_space import SearchSpace, Template, fit_jointly
from classwise.compare.families.size import QUICK_SHARE, ProblemSize, significant
from classwise.compare.trials.problem import EncodedRows
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import Candidate

_MIN_TREES = 16
_READABLE_LEAVES = 32
# These bound the model file: the leaves of one tree, and the class probabilities in all the leaves
# of a multi-output forest.
_MAX_LEAVES, _MAX_LEAF_VALUES = 1_500, 2_000_000


class PruningPath(ParameterSweep):
    """Values of `ccp_alpha`, from the strongest down, all pruned from one grown tree."""

    parameter, keyword = "pruning", "ccp_alpha"

    def fit(self, estimator: Any, train: EncodedRows, validation: EncodedRows | None) -> Any:
        return tuple(train.fit(estimator).pruned_predictors(self.values))


def _row_seconds(size: ProblemSize, n_features: float) -> float:
    """Return the seconds per row to grow one tree that tries so many features at each split."""
    return size.outputs * math.log2(size.rows + 2) * (7e-9 + 2.2e-9 * n_features)


def _tree(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("raw", "onehot")
    row_seconds = 2 * _row_seconds(size, size.width(encoding))
    for share in (QUICK_SHARE, 0.1):
        view, seconds = size.affordable(encoding, share, row_seconds)
        rows = view.max_rows or size.rows
        min_leaf = 1 + min(rows // 100, 4)
        estimator = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=min_leaf)
        if size.interpretable:
            estimator.set_params(max_leaf_nodes=_READABLE_LEAVES)
        alphas = tuple(significant(total / max(rows, 100), 2) for total in (24, 14, 9, 6, 3))
        yield Candidate("", estimator, view, seconds, PruningPath(alphas))


def _forest(
    forest: Any,
    size: ProblemSize,
    fraction: float,
    min_leaf: int,
    derived: bool = False,
    share: float = 0.1,
    max_trees: int = 100,
) -> Candidate:
    """Return a forest whose splits try this `fraction` of the features, or at least the root."""
    derived &= size.numbers > 1
    encoding = size.encoding("raw", "target", rotation=12 * derived)
    width = size.width(encoding)
    row_seconds = _row_seconds(size, max(width**0.5, fraction * width))
    view, seconds = size.affordable(encoding, share, _MIN_TREES * row_seconds)
    n_trees = int(np.clip(share * size.core_seconds / seconds * _MIN_TREES, _MIN_TREES, max_trees))
    estimator = forest(
        n_trees,
        criterion="entropy",
        max_features=fraction if fraction * width > width**0.5 else "sqrt",
        min_samples_leaf=max(min_leaf, (view.max_rows or size.rows) // (4 * _MAX_LEAVES)),
    )
    name = f"{n_trees} trees{', rotated' * derived}"
    return Candidate(name, estimator, view, seconds * n_trees / _MIN_TREES)


def _forests(
    forest: Any, feature_fractions: tuple[float, float], size: ProblemSize
) -> Iterator[Candidate]:
    yield _forest(forest, size, feature_fractions[0], 3, share=QUICK_SHARE, max_trees=40)
    yield _forest(forest, size, feature_fractions[1], 1)


def _multilabel_forests(
    forest: Any, feature_fraction: float, size: ProblemSize
) -> Iterator[Candidate]:
    encoding = size.encoding("raw", "target")
    width, n_values = size.width(encoding), sum(size.n_classes)
    n_features = min(max(width**0.5, feature_fraction * width), 2 * width**0.5)
    row_seconds = size.outputs * np.log2(size.rows + 2) * (1e-8 + 2e-9 * n_features)
    for share in (2 * QUICK_SHARE, 0.12):
        view, seconds = size.affordable(encoding, share, _MIN_TREES * row_seconds)
        rows = view.max_rows or size.rows
        max_trees = np.clip(share * size.core_seconds / seconds * _MIN_TREES, _MIN_TREES, 200)
        # Leaves of one or two rows are worth more than further trees, once there are a few dozen.
        min_leaf = max(1, round(min(max_trees, 50) * rows * n_values / 1.5 / _MAX_LEAF_VALUES))
        n_trees = int(min(max_trees, 1.5 * min_leaf * _MAX_LEAF_VALUES / (rows * n_values)))
        max_features = min(1.0, n_features / width)
        estimator = forest(n_trees, max_features=max_features, min_samples_leaf=min_leaf)
        yield Candidate(f"{n_trees} trees", estimator, view, seconds * n_trees / _MIN_TREES)


TREE = SearchSpace(_tree, multi_output=fit_jointly)
FOREST = SearchSpace(
    partial(_forests, RandomForestClassifier, (0.0, 0.0)),
    multilabel=partial(_multilabel_forests, RandomForestClassifier, 0.0),
    multi_output=fit_jointly,
    templates={
        "trees": Template(
            partial(_forest, RandomForestClassifier),
            {"fraction": [0.0], "min_leaf": [1, 5], "derived": [False, True]},
        )
    },
)
EXTRA_TREES = SearchSpace(
    partial(_forests, ExtraTreesClassifier, (0.3, 0.5)),
    multilabel=partial(_multilabel_forests, ExtraTreesClassifier, 0.25),
    multi_output=fit_jointly,
    templates={
        "trees": Template(
            partial(_forest, ExtraTreesClassifier),
            {"fraction": [0.0, 0.7], "min_leaf": [1, 4], "derived": [False, True]},
        )
    },
)
