from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import classwise as cw
from classwise.classifiers.trees.predictor import LEAF
from classwise.explain.shap import tree
from classwise.explain.shap.tree import TreeShap


def goes_left(trees, node, value):
    if np.isnan(value):
        return trees.missing_left[node]
    if trees.splits_on_category[node]:
        members = np.unpackbits(trees.category_sets[int(trees.threshold[node])], bitorder="little")
        return members[int(value)]
    return value <= trees.threshold[node]


def expected_scores(trees, row, known):
    def below(root, node):
        if trees.feature[node] == LEAF:
            return trees.values[trees.child[node]]
        left = root + trees.child[node]
        if trees.feature[node] in known:
            return below(root, left + (not goes_left(trees, node, row[trees.feature[node]])))
        covers = trees.cover[left : left + 2]
        return (covers[0] * below(root, left) + covers[1] * below(root, left + 1)) / covers.sum()

    values = np.concatenate([below(root, root) for root in trees.starts[:-1]])
    return trees.base + values.reshape(-1, len(trees.base)).sum(axis=0)


def brute_force(trees, row):
    n = len(row)
    subsets = [frozenset(s) for size in range(n + 1) for s in combinations(range(n), size)]
    worth = {subset: expected_scores(trees, row, subset) for subset in subsets}
    return np.array(
        [
            sum(
                (worth[s | {i}] - worth[s]) / n / comb(n - 1, len(s)) for s in subsets if i not in s
            )
            for i in range(n)
        ]
    )


def sample(seed, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 5)).astype(np.float32)
    X[:, 4] = rng.integers(6, size=150)
    signal = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 4] % 2 + rng.normal(size=150) / 2
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, signal.argsort().argsort() * n_classes // 150


def boosted(**settings):
    return cw.HistGradientBoostingClassifier(
        max_iter=3, min_samples_leaf=3, categorical_features=[4], random_state=0, **settings
    )


MODELS = {
    "deep tree": (cw.DecisionTreeClassifier(random_state=0), 3),
    "forest": (cw.RandomForestClassifier(3, max_depth=6, random_state=0), 2),
    "boosting": (boosted(), 2),
    "a tree a class": (boosted(max_leaf_nodes=8), 3),
    "vector leaves": (boosted(multi_strategy="multi_output_tree"), 4),
    "symmetric": (boosted(symmetric=True, max_leaf_nodes=16), 2),
}


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000))
def test_equals_brute_force(name, seed):
    estimator, n_classes = MODELS[name]
    X, y = sample(seed, n_classes)
    trees = estimator.fit(X, y).predictor_
    shap, multipliers = (
        TreeShap(trees),
        np.random.default_rng(seed).normal(size=(150, len(trees.base))),
    )
    effects = shap.effects(X, multipliers)
    for row in (0, 40, 77, 149):
        np.testing.assert_allclose(
            effects[row], brute_force(trees, X[row]) @ multipliers[row], atol=1e-11
        )
    np.testing.assert_allclose(shap.expected, expected_scores(trees, X[0], ()), atol=1e-12)
    change = ((trees.scores(X) - shap.expected) * multipliers).sum(axis=1)
    np.testing.assert_allclose(effects.sum(axis=1), change, atol=1e-11)


def test_a_chain_of_many_features_adds_up():
    X = np.eye(60, dtype=np.float32).repeat(2, axis=0)
    trees = cw.DecisionTreeClassifier().fit(X, np.arange(120) // 2 % 2).predictor_
    shap = TreeShap(trees)
    effects = shap.effects(X, np.tile([0.0, 1.0], (120, 1)))
    np.testing.assert_allclose(
        effects.sum(axis=1), (trees.scores(X) - shap.expected)[:, 1], atol=1e-10
    )


def test_a_lone_leaf_has_no_effects():
    X = np.zeros((4, 2), np.float32)
    shap = TreeShap(cw.DecisionTreeClassifier().fit(X, [0, 1, 1, 1]).predictor_)
    assert shap.expected.tolist() == [0.25, 0.75]
    assert not shap.effects(X, np.ones((4, 2))).any()


def test_the_trees_may_be_cut_into_any_calls(monkeypatch):
    X, y = sample(0, 3)
    shap, multipliers = TreeShap(boosted().fit(X, y).predictor_), np.eye(3)[y]
    whole = shap.effects(X, multipliers)
    monkeypatch.setattr(tree, "_NODES_PER_CALL", 25)
    np.testing.assert_array_equal(shap.effects(X, multipliers), whole)
