"""All our use of scikit-learn's private names. `tests/classifiers/twins` tries a new version."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor as HistTree
from sklearn.preprocessing import LabelBinarizer

from classwise.classifiers.trees.grown import node_values
from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.classifiers.trees.structure import NO_CHILD, Tree

_SPLIT_LEAF, _SPLIT_NUMERIC = -1, 0


def new_tree(template: Any, tree: Tree) -> Any:
    """Return a `tree_` with these nodes, and the template's numbers of features and classes."""
    kind, arguments, state = template.__reduce__()
    nodes = np.zeros(tree.node_count, state["nodes"].dtype)
    nodes["left_child"], nodes["right_child"] = tree.children_left, tree.children_right
    for name in ("feature", "threshold", "impurity", "missing_go_to_left", "n_node_samples"):
        nodes[name] = getattr(tree, name)
    nodes["weighted_n_node_samples"] = tree.weighted_n_node_samples
    if "split_kind" in state["nodes"].dtype.names:  # From 1.10 on.
        nodes["split_kind"] = np.where(tree.children_left == NO_CHILD, _SPLIT_LEAF, _SPLIT_NUMERIC)
    sizes = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    result = kind(*arguments)
    result.__setstate__(sizes | {"nodes": nodes, "values": tree.value})
    return result


def forget_samples(forest: Any) -> None:
    """Make `estimators_samples_` raise, since scikit-learn would draw other rows than we did."""
    del forest._n_samples


def set_hist_trees(
    twin: Any, base: np.ndarray, trees: Sequence[tuple[TreePredictor, np.ndarray]]
) -> None:
    """Replace a histogram booster's trees. Each has one value a leaf, and comes with its gains."""
    # The twin's encoder moves the categorical columns to the front.
    categorical = twin.is_categorical_
    order = np.arange(twin.n_features_in_)
    order = order if categorical is None else np.argsort(~categorical, kind="stable")
    position = np.argsort(order)
    converted = [_hist_tree(tree, gains, position) for tree, gains in trees]
    twin.n_trees_per_iteration_ = width = len(base)
    twin._predictors = [converted[i : i + width] for i in range(0, len(converted), width)]
    twin._baseline_prediction = base[None].copy()


def _hist_tree(tree: TreePredictor, gains: np.ndarray, position: np.ndarray) -> Any:
    nodes = np.zeros(len(tree.feature), PREDICTOR_RECORD_DTYPE)
    splits, left = tree.splits()
    nodes["value"], nodes["count"] = node_values(tree)[:, 0], tree.cover
    nodes["is_leaf"], nodes["gain"] = tree.feature == LEAF, gains[: len(nodes)]
    nodes["num_threshold"], nodes["missing_go_to_left"] = tree.threshold, tree.missing_left
    nodes["feature_idx"][splits] = position[tree.feature[splits]]
    nodes["left"][splits], nodes["right"][splits] = left, left + 1
    depth = nodes["depth"]
    for split, child in zip(splits.tolist(), left.tolist(), strict=True):
        depth[child] = depth[child + 1] = depth[split] + 1
    nodes["is_categorical"] = on_category = tree.splits_on_category
    nodes["bitset_idx"][on_category] = np.arange(on_category.sum())
    bitsets = tree.arrays.category_sets[tree.threshold[on_category].astype(np.intp)].view("<u4")
    return HistTree(nodes, bitsets, bitsets)


def complete_svc(twin: Any, gamma: float, n_support: np.ndarray, training_rows: Any) -> None:
    """Lay the public attributes out for libsvm. Only a callable kernel needs `training_rows`."""
    twin._sparse = sparse.issparse(twin.support_vectors_)
    twin.support_vectors_ = twin.support_vectors_.astype(np.float64)
    sign = -1 if len(twin.classes_) == 2 else 1
    coef = sign * (twin.dual_coef_.toarray() if twin._sparse else twin.dual_coef_)
    twin._dual_coef_, twin._intercept_ = np.ascontiguousarray(coef), sign * twin.intercept_
    if twin._sparse:
        vectors = twin.support_vectors_
        vectors.indices, vectors.indptr = sparse.safely_cast_index_arrays(vectors, np.int32)
        twin._dual_coef_ = sparse.csr_array(np.ones(coef.shape))
        twin._dual_coef_.data = coef.ravel()  # libsvm reads the zeros too.
    twin._gamma, twin._n_support, twin._num_iter = gamma, n_support, twin.n_iter_
    twin._effective_probability, twin._probA, twin._probB = False, np.empty(0), np.empty(0)
    if training_rows is not None:
        twin._BaseLibSVM__Xfit = training_rows


def complete_mlp(twin: Any, is_multilabel: bool) -> None:
    """Tell a network how its outputs become labels."""
    labels = np.eye(len(twin.classes_), dtype=int) if is_multilabel else twin.classes_
    twin._label_binarizer = LabelBinarizer().fit(labels)
    twin._no_improvement_count = 0


def enable_recursion(kind: Any) -> None:
    """Make `partial_dependence`, which goes by `isinstance`, treat a booster like its twin."""
    kind._compute_partial_dependence_recursion = kind._partial_dependence
    (BaseGradientBoosting if hasattr(kind, "init") else BaseHistGradientBoosting).register(kind)


def complete_linear_discriminant(twin: Any, n_components: int) -> None:
    """Set the width of `transform`."""
    twin._max_components = twin._n_features_out = n_components
