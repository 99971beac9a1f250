import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification

from classwise import DecisionTreeClassifier


def made_up(n_samples=600, n_classes=3, seed=0):
    X, y = make_classification(
        n_samples, 7, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=seed
    )
    X[:, 0] = np.round(X[:, 0])
    X[:, 1] = np.round(20 * X[:, 1])
    return X.astype(np.float32), y


def risk(Y, weights, criterion):
    """Weight times impurity, averaged over the outputs."""
    total = 0.0
    for y in Y.T:
        p = np.bincount(y, weights) / weights.sum()
        p = p[p > 0]
        total += 1 - p @ p if criterion == "gini" else -p @ np.log2(p)
    return weights.sum() * total / Y.shape[1]


def least_risk(X, Y, weights, criterion, min_leaf):
    """The risk after the best of all splits, found by trying each."""
    risks = [np.inf]
    for values in X.T:
        for threshold in np.unique(values[~np.isnan(values)]):
            for left in (values <= threshold, ~(values > threshold)):
                if min(left.sum(), (~left).sum()) >= min_leaf:
                    risks.append(sum(risk(Y[s], weights[s], criterion) for s in (left, ~left)))
    return min(risks)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    criterion=st.sampled_from(["gini", "entropy"]),
    n_classes=st.sampled_from([2, 5]),
    n_outputs=st.sampled_from([1, 1, 2]),
    min_leaf=st.sampled_from([1, 4]),
    weighting=st.sampled_from(["none", "whole", "real", "tiny"]),
    zeros=st.sampled_from([0, 0.95]),
)
def test_every_split_is_a_best_one(
    seed, criterion, n_classes, n_outputs, min_leaf, weighting, zeros
):
    rng, n = np.random.default_rng(seed), 90
    X = np.column_stack([rng.integers(-2, high, n) for high in (0, 5, 200)]).astype(float)
    X[rng.random(X.shape) < [0, 0.2, 0.1]] = np.nan
    X[rng.random(X.shape) < zeros] = 0
    Y = rng.integers(0, n_classes, (n, n_outputs))
    real = rng.random(n) + 0.01
    weights = {"none": np.ones(n), "whole": np.ceil(3 * real), "real": real, "tiny": real * 1e-40}
    weights = weights[weighting]
    model = DecisionTreeClassifier(
        criterion=criterion, min_samples_leaf=min_leaf, max_depth=4, random_state=seed
    )
    model.fit(sparse.csr_array(X) if zeros else X, Y.squeeze(), weights)
    model.predictor_.check()
    tree, reached = model.tree_, model.decision_path(X).toarray().astype(bool)
    risks, tolerance = tree.impurity * tree.weighted_n_node_samples, 1e-9 * weights.sum()
    for node, (rows, left) in enumerate(zip(reached.T, tree.children_left, strict=True)):
        assert rows.sum() == tree.n_node_samples[node]
        assert abs(risks[node] - risk(Y[rows], weights[rows], criterion)) < tolerance
        best = least_risk(X[rows], Y[rows], weights[rows], criterion, min_leaf)
        if left >= 0:
            assert abs(risks[left] + risks[left + 1] - best) < tolerance
        else:
            depth = reached[rows][0].sum() - 1
            assert depth == 4 or risks[node] == 0 or best == np.inf


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4},
        {"max_depth": 4, "criterion": "log_loss"},
        {"min_samples_leaf": 0.03},
        {"min_samples_split": 150},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 14},
        {"min_impurity_decrease": 0.004},
        {"min_impurity_decrease": 0.012, "criterion": "entropy"},
        {"ccp_alpha": 0.006},
        {"max_depth": 3, "class_weight": {0: 3.0, 1: 1.0, 2: 0.2}},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(options):
    X, y = made_up(1500)
    weights = np.random.default_rng(0).uniform(0.5, 2, 1000)  # Unequal, so that no splits tie.
    ours, theirs = (
        kind(random_state=0, **options).fit(X[:1000], y[:1000], weights)
        for kind in (DecisionTreeClassifier, sklearn_tree.DecisionTreeClassifier)
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    for name in ("threshold", "feature", "impurity", "n_node_samples", "value"):
        both = [np.sort(getattr(model.tree_, name), axis=0) for model in (ours, theirs)]
        np.testing.assert_allclose(*both, atol=1e-12)


def test_missing_values_agree_with_scikit_learn():
    X, y = made_up()
    rng = np.random.default_rng(0)
    X[(rng.random(len(X)) < 0.5) & (y == 0), 2] = np.nan
    X[rng.random(len(X)) < 0.1, 3] = np.nan
    queries = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    ours, theirs = (
        kind(max_depth=3, min_samples_leaf=20).fit(X, y).predict_proba(queries)
        for kind in (DecisionTreeClassifier, sklearn_tree.DecisionTreeClassifier)
    )
    np.testing.assert_allclose(ours, theirs)


def test_pruning_path_agrees_with_scikit_learn_and_with_refitting():
    X, y = made_up()
    # Whole weights: with others, rounding makes scikit-learn split a node that is already pure.
    weights = np.random.default_rng(0).integers(10, 40, len(y))
    ours = DecisionTreeClassifier(min_samples_leaf=12, random_state=0)
    path = ours.cost_complexity_pruning_path(X, y, weights)
    theirs = sklearn_tree.DecisionTreeClassifier(min_samples_leaf=12)
    expected = theirs.cost_complexity_pruning_path(X, y, weights)
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(path.impurities, expected.impurities)
    predictors = ours.fit(X, y, weights).pruned_predictors(path.ccp_alphas)
    assert len(predictors[-1].feature) == 1
    for alpha, predictor in zip(path.ccp_alphas, predictors, strict=True):
        predictor.check()
        refitted = ours.set_params(ccp_alpha=alpha).fit(X, y, weights)
        np.testing.assert_allclose(predictor.predict_proba(X), refitted.predict_proba(X))


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_learns_every_row(splitter):
    X, y = made_up(3000, n_classes=8)
    assert DecisionTreeClassifier(splitter=splitter, max_features=2).fit(X, y).score(X, y) == 1


def test_a_split_that_gains_nothing_is_still_made():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e-12, 0), (1e300, 0)])
def test_offset_and_scale_change_nothing(scale, shift):
    X, y = shift + scale * np.arange(40.0)[:, None], np.arange(40) >= 20
    assert pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y))).score(X, y) == 1


def test_rules_name_columns_classes_and_missing_values():
    X, y = load_iris(return_X_y=True)
    model = DecisionTreeClassifier().fit(X[:, 3:], np.array(["a", "b", "c"])[y])
    assert model.rules(["width"], max_depth=2).splitlines() == [
        "if width <= 0.8: a (100%), n = 50",
        "if width > 0.8:",
        "    if width <= 1.75: b (91%), n = 54, split further",
        "    if width > 1.75: c (98%), n = 46, split further",
    ]
    assert "if x0 is missing: 1" in model.fit([[1.0], [np.nan]], [0, 1]).rules()
    with_nan = [[1.0], [2.0], [np.nan]]
    assert "if x0 <= 1.5 or missing: 0" in model.fit(with_nan, [0, 1, 0]).rules()
    assert "if x0 > 1.5 or missing: 1" in model.fit(with_nan, [0, 1, 1]).rules()
    assert "1700000000.5" in model.fit([[1.7e9], [1.7e9 + 1]], [0, 1]).rules()


@pytest.mark.parametrize(
    "options",
    [{"max_features": 1.5}, {"min_samples_split": 1}, {"monotonic_cst": [1]}, {"criterion": "mse"}],
    ids=str,
)
def test_bad_hyperparameters_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DecisionTreeClassifier(**options).fit(*made_up(50, n_classes=2))


def test_a_search_too_long_for_one_kernel_call_resumes():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (30_000, 1000), np.uint8).astype(np.float32)
    y = X[:, 7] * (rng.random(len(X)) < 0.9)
    for seed in range(4):
        assert (
            DecisionTreeClassifier(max_depth=1, random_state=seed).fit(X, y).tree_.feature[0] == 7
        )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weights_far_apart_are_all_learned(n_classes):
    X, y = made_up(n_classes=n_classes)
    weights = 10 ** np.random.default_rng(0).uniform(-30, 0, len(y))
    model = DecisionTreeClassifier(random_state=0).fit(X, y, weights)
    model.predictor_.check()
    assert model.score(X, y) == 1
    stumps = [
        kind(max_depth=1).fit(X, y, weights).tree_
        for kind in (DecisionTreeClassifier, sklearn_tree.DecisionTreeClassifier)
    ]
    ours, theirs = (tree.impurity[1:] @ tree.weighted_n_node_samples[1:] for tree in stumps)
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("limits", [{}, {"min_impurity_decrease": 2e-4, "criterion": "entropy"}])
def test_a_tree_grown_in_subtrees_is_the_tree_grown_whole(form, limits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 60)).astype(np.float32) * (rng.random((6000, 60)) < 0.7)
    y, weights = X[:, :5].sum(axis=1) + rng.normal(size=6000) > 0, rng.uniform(1, 2, 6000)
    tree = DecisionTreeClassifier(min_samples_leaf=60, max_depth=6, random_state=0, **limits)
    one, two = (clone(tree).set_params(n_jobs=n).fit(form(X), y, weights) for n in (1, 2))
    whole = tree.set_params(max_leaf_nodes=6000).fit(X, y, weights)  # A limit defers no node.
    two.predictor_.check()
    np.testing.assert_array_equal(one.tree_.threshold, two.tree_.threshold)
    np.testing.assert_allclose(two.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_allclose(two.feature_importances_, whole.feature_importances_)
    reached = np.asarray(two.decision_path(X).sum(axis=0)).ravel()
    np.testing.assert_array_equal(reached, two.tree_.n_node_samples)


@pytest.mark.parametrize("max_leaf_nodes", [None, 60])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_rare_words_give_the_tree_of_the_dense_matrix(splitter, max_leaf_nodes):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (1500, 200)) * (rng.random((1500, 200)) < np.geomspace(1e-3, 0.4, 200))
    y = (X[:, -1] + X[:, -2] > 0) ^ (rng.random(1500) < 0.2)
    model = DecisionTreeClassifier(splitter=splitter, max_leaf_nodes=max_leaf_nodes, random_state=0)
    expected, trees = model.fit(X, y).predictor_, model.fit(sparse.csr_array(X), y).predictor_
    for name in ("feature", "threshold", "cover"):
        assert (getattr(trees, name) == getattr(expected, name)).all()
