"""Candidates of the tree, the forest and extra trees."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.classifiers.trees.forest import ExtraTreesClassifier, RandomForestClassifier
from classwise.compare.families.size import QUICK, ProblemSize
from classwise.compare.trials.sweeps import Pruning
from classwise.compare.trials.trial import Candidate
from classwise.features.encode import Encoding

_MAX_LEAVES = 1_500  # A tree of a forest, which bounds the model file.


def _cost(size: ProblemSize, features: float) -> float:
    """Return the seconds a row to grow one tree that looks at so many features a split."""
    return size.outputs * math.log2(size.rows + 2) * (7e-9 + 2.2e-9 * features)


def tree(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("raw", "onehot")
    for share in (QUICK, 0.1):
        view, seconds = size.affordable(encoding, share, 2 * _cost(size, size.width(encoding)))
        rows = view.max_rows or size.rows
        estimator = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=1 + min(rows // 100, 4)
        )
        alphas = tuple(float(f"{a:.2g}") for a in np.array([24, 14, 9, 6, 3]) / max(rows, 100))
        yield Candidate("", estimator, view, seconds, Pruning(alphas))


def _forest(
    size: ProblemSize,
    kind: Any,
    name: str,
    encoding: Encoding,
    share: float,
    features: float,
    leaf: int,
) -> Candidate:
    width = size.width(encoding)
    cost = _cost(size, max(width**0.5, features * width))
    view, seconds = size.affordable(encoding, share, 16 * cost)
    n_trees = int(np.clip(share * size.budget / seconds * 16, 16, 100 if share > QUICK else 40))
    estimator = kind(
        n_trees,
        criterion="entropy",
        max_features=features if features * width > width**0.5 else "sqrt",
        min_samples_leaf=max(leaf, (view.max_rows or size.rows) // (4 * _MAX_LEAVES)),
    )
    return Candidate(
        ", ".join(filter(None, [f"{n_trees} trees", name])), estimator, view, seconds * n_trees / 16
    )


def forest(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("raw", "target")
    yield _forest(size, RandomForestClassifier, "", encoding, QUICK, 0, 3)
    yield _forest(size, RandomForestClassifier, "", encoding, 0.1, 0, 1)


def extra_trees(size: ProblemSize) -> Iterator[Candidate]:
    encoding = size.encoding("raw", "target")
    yield _forest(size, ExtraTreesClassifier, "", encoding, QUICK, 0.3, 3)
    yield _forest(size, ExtraTreesClassifier, "", encoding, 0.1, 0.5, 1)
