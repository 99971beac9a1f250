"""The twins of the tree families.

Each starts from a *template*: the scikit-learn class fitted on a few made-up rows of the right
columns and classes. That sets up whatever its version needs, and then our trees replace its own.
Nodes keep their numbers, so `apply` agrees too.
"""

import warnings
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeRegressor

from classwise.classifiers.losses import probabilities
from classwise.classifiers.trees.bins import MAX_BINS
from classwise.classifiers.trees.grown import GrownTrees
from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.classifiers.trees.structure import Tree, describe
from classwise.classifiers.twins import private

_DECIMAL_TOLERANCE = 1e-12


def complete_tree(model: Any, twin: Any) -> None:
    """Give a decision tree's twin its nodes."""
    _require_float32(model)
    template = _template(type(twin)(), model)
    _fill_from(template, twin)
    twin.tree_ = private.new_tree(template.tree_, _for_float32(model.tree_))


def complete_forest(model: Any, twin: Any) -> None:
    """Give a forest's twin its trees."""
    _require_float32(model)
    template = _template(type(twin)(n_estimators=1, bootstrap=False), model)
    _fill_from(template, twin)
    private.forget_samples(twin)
    twin.estimators_ = []
    for ours in map(model._tree, range(model.predictor_.n_trees)):
        tree = copy(template.estimators_[0])
        shared = ours.get_params().keys() & tree.get_params().keys()
        tree.set_params(**{name: getattr(ours, name) for name in shared})
        tree.max_features_ = ours.max_features_
        tree.tree_ = private.new_tree(tree.tree_, _for_float32(ours.tree_))
        twin.estimators_.append(tree)


def complete_boosting(model: Any, twin: Any) -> None:
    """Give the twin of `GradientBoostingClassifier` its prior and its trees."""
    _require_float32(model)
    prior = probabilities(model.predictor_.base[None])[0]
    unfitted = type(twin)(loss=model.loss, init=model.init, n_estimators=1)
    _fill_from(_template(unfitted, model, sample_weight=prior), twin)
    twin.estimators_ = regression_trees(model)


def regression_trees(model: Any) -> np.ndarray:
    """Return boosted trees as scikit-learn's, of (rounds, trees a round), before the shrinkage.

    A node's impurity is the part of its mean squared error that the splits below it remove.
    """
    trees = model.predictor_
    template = DecisionTreeRegressor().fit(np.zeros((1, trees.n_features)), [0.0])
    scale = model._log_odds_per_score
    unshrunk = replace(trees, values=trees.values / (scale * (model.learning_rate or 1)))
    removed = model._gains.astype(np.float64) * scale**2
    for split, left in np.transpose(trees.splits())[::-1].tolist():
        removed[split] += removed[left] + removed[left + 1]
    grown = GrownTrees(unshrunk, removed / trees.cover, trees.cover)
    result = np.empty(trees.n_trees, object)
    for index in range(trees.n_trees):
        result[index] = tree = copy(template)
        nodes = describe(grown.tree(index), np.ones(1, np.intp))
        tree.tree_ = private.new_tree(template.tree_, _for_float32(nodes))
    return result.reshape(trees.n_rounds, -1)


def complete_hist_boosting(model: Any, twin: Any) -> None:
    """Give the twin of `HistGradientBoostingClassifier` its encoder of categories and its trees."""
    trees, categorical = model.predictor_, model.is_categorical_
    unfitted = type(twin)(max_iter=1, categorical_features=categorical, early_stopping=False)
    X = None if categorical is None else _every_category(model)
    _fill_from(_template(unfitted, model, X), twin)
    converted = []
    for index in range(trees.n_trees):
        tree, gains = trees.subset(index, index + 1), model._gains[trees.starts[index] :]
        for column in range(tree.values.shape[1]):  # The twin has no multi-output trees.
            converted.append((replace(tree, values=tree.values[:, [column]]), gains))
    private.set_hist_trees(twin, trees.base, converted)


def _every_category(model: Any) -> Any:
    """Return made-up rows in which each categorical column has all its labels, or all codes."""
    n_rows = max(MAX_BINS, len(model.classes_))
    X = np.zeros((n_rows, model.n_features_in_), object)
    positions = np.flatnonzero(model.is_categorical_)
    labels = list(model.categories_.values()) or [list(range(MAX_BINS))] * len(positions)
    for position, known in zip(positions, labels, strict=True):
        if len({isinstance(label, str) for label in known}) > 1:
            raise ValueError("scikit-learn cannot encode categories that mix text and numbers.")
        X[:, position] = np.resize(np.array(known or [0], object), n_rows)
    if hasattr(model, "feature_names_in_"):
        return pl.DataFrame(X.T.tolist(), list(model.feature_names_in_), orient="col", strict=False)
    if not model.categories_:
        return X.astype(np.float64)
    import pandas as pd  # Only its frames have columns without names.

    return pd.DataFrame(X).infer_objects()


def _template(unfitted: Any, model: Any, X: Any = None, **fit_arguments: Any) -> Any:
    """Fit on rows that hold each of the model's classes; they are zeros unless given."""
    outputs = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    X = np.zeros((max(map(len, outputs)), model.n_features_in_)) if X is None else X
    y = np.column_stack([np.resize(classes, len(X)) for classes in outputs])
    with warnings.catch_warnings(action="ignore"):  # Of a class for each row.
        return unfitted.fit(X, y if len(outputs) > 1 else y[:, 0], **fit_arguments)


def _fill_from(template: Any, twin: Any) -> None:
    """Give the twin each attribute that it lacks."""
    twin.__dict__ = vars(template) | vars(twin)


def _require_float32(model: Any) -> None:
    trees: TreePredictor = model.predictor_
    if len(merged := np.intersect1d(model._float64_columns, trees.feature[trees.feature != LEAF])):
        raise ValueError(
            f"scikit-learn's {type(model).__name__} rounds X to float32, which merges the values "
            f"of column {merged[0]}. Subtract that column's offset, and fit again."
        )


def _for_float32(tree: Tree) -> Tree:
    """Move each threshold that is a short decimal, so that float32 rounds no row across it.

    The midpoint of 2.4 and 2.5 may be just under 2.45, or not. A row with that value must go the
    same way once scikit-learn has rounded it.
    """
    with np.errstate(over="ignore"):
        rounded = tree.threshold.astype(np.float32)
    distinct, inverse = np.unique(rounded, return_inverse=True)
    decimal = distinct.astype(str).astype(np.float64)[inverse]
    moved = np.where(decimal <= tree.threshold, rounded, np.nextafter(rounded, -np.inf))
    is_decimal = np.isclose(decimal, tree.threshold, rtol=_DECIMAL_TOLERANCE, atol=0)
    return replace(tree, threshold=np.where(is_decimal, moved, tree.threshold))
