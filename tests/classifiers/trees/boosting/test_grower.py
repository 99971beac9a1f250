"""The trees that boosting grows, against scikit-learn and against brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier as Twin
from sklearn.metrics import log_loss

from classwise import HistGradientBoostingClassifier
from classwise.classifiers.trees.boosting.layout import VECTOR_LANES
from classwise.classifiers.trees.predictor import LEAF

quick = settings(max_examples=25, deadline=None, derandomize=True)
styles = st.fixed_dictionaries(
    {
        "symmetric": st.booleans(),
        "splitter": st.sampled_from(["best", "random"]),
        "random_strength": st.sampled_from([0, 1]),
        "subsample": st.sampled_from([1, 0.6]),
        "max_features": st.sampled_from([1, 0.5]),
        "max_leaf_nodes": st.sampled_from([4, 31, 1000]),
        "min_samples_leaf": st.sampled_from([1, 7]),
        "random_state": st.integers(0, 1000),
    }
)


def made_up(n_rows=600, n_features=6, n_classes=2, seed=0):
    """Columns with gaps, with a dominant value, and plain; and weights that leave no ties."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).round(1)
    X[:, 1::3] = np.maximum(X[:, 1::3], 0.5)
    scores = X[:, :4] @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    X[rng.random(n_rows) < 0.2, 0] = np.nan
    X[rng.random(n_rows) < 0.7, 2] = np.nan
    return X, scores.argmax(axis=1), rng.uniform(0.5, 2, n_rows)


def fit(X, y, weights=None, **parameters):
    model = HistGradientBoostingClassifier(**({"random_state": 0, "max_iter": 5} | parameters))
    model.fit(X, y, weights).predictor_.check()
    return model


def depths(tree):
    depth = np.zeros(len(tree.feature), int)
    for node in np.flatnonzero(tree.feature != LEAF):
        depth[tree.child[node] : tree.child[node] + 2] = depth[node] + 1
    return depth


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_leaf_nodes": 8},
        {"max_leaf_nodes": None, "max_depth": 3, "l2_regularization": 3.0},
        {"max_leaf_nodes": None, "min_samples_leaf": 60, "learning_rate": 0.5},
    ],
)
def test_the_trees_are_scikit_learns(n_classes, parameters):
    X, y, weights = made_up(n_classes=n_classes)
    twin = Twin(max_iter=5, **parameters).fit(X, y, weights)
    found = fit(X, y, weights, **parameters).decision_function(X)
    assert_allclose(found, twin.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("n_features", [40, 400])
def test_columns_in_many_groups_and_blocks(n_features):
    X, y, weights = made_up(1500, n_features)
    X[:, 5:] = np.random.default_rng(1).integers(250, size=(1500, n_features - 5))
    X[:, 7::2] *= X[:, 7::2] > 200
    X[:, -2] += 60 * y
    X[:, -2] %= 250
    twin = Twin(max_iter=2, max_leaf_nodes=6).fit(X, y, weights)
    found = fit(X, y, weights, max_iter=2, max_leaf_nodes=6).decision_function(X)
    assert_allclose(found, twin.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_split_may_leave_just_the_fewest_rows(sign):
    X, y = np.tile(sign * np.arange(1.0, 41)[:, None], VECTOR_LANES), np.arange(40) >= 35
    model = fit(X, y, max_iter=1, min_samples_leaf=5)
    assert sorted(model.predictor_.cover) == [5, 35, 40]


def first_derivatives(y, weights):
    """The gradients and Hessians of each class's score at the class shares."""
    shares = np.bincount(y, weights) / weights.sum()
    onehot = np.eye(len(shares))[y]
    return weights[:, None] * (shares - onehot), np.outer(weights, shares * (1 - shares))


def score(gradients, hessians, leaves):
    sums = [(gradients[leaves == k].sum(0), hessians[leaves == k].sum(0)) for k in set(leaves)]
    return sum((g**2 / h).sum() for g, h in sums)


def every_split(X):
    for column in X.T:
        for value in np.unique(column[~np.isnan(column)]):
            yield column <= value
            yield ~(column > value)


@quick
@given(
    seed=st.integers(0, 1000),
    n_classes=st.integers(2, 4),
    copies=st.sampled_from([1, VECTOR_LANES]),
)
def test_each_level_of_a_symmetric_multi_output_tree_is_the_best(seed, n_classes, copies):
    X, y, weights = made_up(120, 4, n_classes, seed)
    wide = np.repeat(X, copies, axis=1)  # A group of like columns ends each node's scan early.
    y[:n_classes] = range(n_classes)
    derivatives, above = first_derivatives(y, weights), np.zeros(len(y), int)
    for depth in 1, 2, 3:
        options = {"symmetric": True, "multi_strategy": "multi_output_tree", "max_depth": depth}
        model = fit(wide, y, weights, max_iter=1, min_samples_leaf=1, **options)
        leaves = model.predictor_.apply(wide)[:, 0]
        best = max(score(*derivatives, 2 * above + split) for split in every_split(X))
        assert score(*derivatives, leaves) == pytest.approx(best, rel=1e-4)
        above = leaves


@quick
@given(seed=st.integers(0, 1000))
def test_a_categorical_split_is_the_best_subset(seed):
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(7), 80)
    y = (rng.random(len(codes)) < rng.random(7)[codes]).astype(int)
    X = np.where(codes == 6, np.nan, 30.0 * codes)[:, None]
    model = fit(X, y, max_iter=1, max_depth=1, categorical_features=[0])
    derivatives = first_derivatives(y, np.ones(len(y)))
    subsets = itertools.product([0, 1], repeat=7)
    best = max(score(*derivatives, np.array(subset)[codes]) for subset in subsets)
    assert score(*derivatives, model.predictor_.apply(X)[:, 0]) == pytest.approx(best, rel=1e-4)


def test_a_sketched_tree_takes_a_newton_step_for_every_class():
    X, y, weights = made_up(2000, n_classes=9)
    options = {"multi_strategy": "multi_output_tree", "sketch_size": 2, "l2_regularization": 2}
    model = fit(X, y, weights, max_iter=1, max_delta_step=None, **options)
    gradients, hessians = first_derivatives(y, weights)
    same_leaf = model.predictor_.apply(X) == model.predictor_.apply(X).T
    steps = -(same_leaf @ gradients) / (same_leaf @ hessians + 2)
    expected = softmax(np.log(np.bincount(y, weights)) + 0.1 * steps, axis=1)
    assert model.n_trees_per_iteration_ == 1
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@quick
@given(style=styles, n_classes=st.integers(2, 6), vector=st.booleans(), depth=st.integers(1, 9))
def test_limits_hold_and_the_predictor_has_the_losses_of_training(style, n_classes, vector, depth):
    X, y, weights = made_up(500, n_classes=n_classes, seed=style["random_state"])
    X[:, 3], y[:n_classes] = np.abs(X[:, 3] * 8).round(), range(n_classes)
    strategy = "multi_output_tree" if vector else "one_output_per_tree"
    model = HistGradientBoostingClassifier(
        max_iter=4, max_depth=depth, multi_strategy=strategy, categorical_features=[3], **style
    )
    X[400:, 3:] += 0.05 * (np.arange(100) % 2)[:, None]  # between bins, and not a category
    model.set_params(l2_regularization=1)
    model.fit(X[:400], y[:400], weights[:400], X_val=X[400:], y_val=y[400:])
    model.predictor_.check()
    proba, labels = model.predict_proba(X), range(n_classes)
    trained = log_loss(y[:400], proba[:400], sample_weight=weights[:400])
    assert -model.train_score_[-1] == pytest.approx(trained, rel=1e-4)
    held_out = log_loss(y[400:], proba[400:], labels=labels)
    assert -model.validation_score_[-1] == pytest.approx(held_out, rel=1e-4)
    for t, leaves in enumerate(model.predictor_.apply(X[:400]).T):
        tree = model.predictor_.subset(t, t + 1)
        is_leaf = tree.feature == LEAF
        assert depths(tree).max() <= depth
        assert is_leaf.sum() <= style["max_leaf_nodes"]
        assert tree.cover.min() >= style["min_samples_leaf"]
        if style["subsample"] == 1:
            assert_array_equal(np.bincount(leaves), tree.cover * is_leaf)
        else:
            assert 190 < tree.cover[0] < 290


@quick
@given(style=styles, signs=st.lists(st.sampled_from([-1, 0, 1]), min_size=6, max_size=6))
def test_monotonic_constraints_hold_everywhere(style, signs):
    X, y, weights = made_up(seed=style["random_state"])
    model = fit(X, y, weights, max_iter=12, learning_rate=0.5, monotonic_cst=signs, **style)
    for column in np.flatnonzero(signs):
        rows = np.repeat(X[:40], 60, axis=0)
        rows[:, column] = np.tile(np.linspace(-3, 3, 60), 40)
        steps = np.diff(model.decision_function(rows).reshape(40, 60))
        assert (signs[column] * steps >= 0).all()


def test_a_constraint_that_the_data_obeys_costs_little():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    y = X[:, 0] > X[:, 1]
    assert fit(X, y, max_iter=30, monotonic_cst=[1, -1]).score(X, y) > 0.97
    assert fit(X, y, max_iter=30, monotonic_cst=[-1, 1]).score(X, y) < 0.55


def test_min_child_weight_and_max_delta_step():
    X, y, weights = made_up()
    model = fit(X, y, weights, max_iter=1, min_samples_leaf=1, min_child_weight=12)
    sums = np.bincount(model.predictor_.apply(X)[:, 0], first_derivatives(y, weights)[1][:, 1])
    assert 12 <= sums[sums > 0].min() < 15
    assert np.abs(fit(X, y, max_delta_step=0.5).predictor_.values).max() == pytest.approx(0.05)


def test_columns_are_drawn_for_each_tree_or_split():
    X, y, _ = made_up(n_features=12)

    def columns_a_tree(**parameters):
        trees = fit(X, y, max_iter=30, **parameters).predictor_
        assert len(set(trees.feature)) == 13
        return max(len(set(part) - {LEAF}) for part in np.split(trees.feature, trees.starts[1:]))

    assert columns_a_tree(colsample_bytree=0.25) == 3
    assert columns_a_tree(max_features=0.25) > 6


@pytest.mark.parametrize(
    "noise", [{"splitter": "random"}, {"random_strength": 5}, {"max_features": 0.5}]
)
def test_noise_varies_the_first_split(noise):
    X, y, _ = made_up()

    def first_splits(**parameters):
        trees = (fit(X, y, random_state=seed, **parameters).predictor_ for seed in range(20))
        return {(tree.feature[0], tree.threshold[0]) for tree in trees}

    assert len(first_splits()) == 1
    assert len(first_splits(**noise)) > 2


@pytest.mark.parametrize(
    "parameters",
    [
        {"subsample": 0.7, "max_features": 0.5, "random_strength": 1, "splitter": "random"},
        {"symmetric": True, "multi_strategy": "multi_output_tree", "categorical_features": [3]},
    ],
)
def test_any_number_of_threads_grows_the_same_trees(parameters):
    X, y, weights = made_up(20_000, 40, 3)
    X[:, 3] = np.abs(X[:, 3] * 8).round()
    X[:, 4:] += np.random.default_rng(0).random((20_000, 36))
    one, *others = (fit(X, y, weights, n_jobs=n_jobs, **parameters) for n_jobs in (1, 2, 5))
    for other in others:
        assert_array_equal(other.predictor_.threshold, one.predictor_.threshold)
        assert_array_equal(other.predictor_.values, one.predictor_.values)
        assert_array_equal(other.validation_score_, one.validation_score_)


def test_more_trees_than_the_kernels_buffer_holds():
    X, y, _ = made_up()
    X[:, 3] = np.abs(X[:, 3] * 4).round()
    model = fit(X, y, max_iter=700, learning_rate=0.01, categorical_features=[3])
    assert len(model.predictor_.feature) > 20_000
    assert -model.train_score_[-1] == pytest.approx(log_loss(y, model.predict_proba(X)), rel=1e-4)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_leaf_nodes": None},
        {"multi_strategy": "multi_output_tree", "subsample": 0.7, "max_features": 0.5},
        {"categorical_features": [0], "splitter": "random", "random_strength": 1.0},
    ],
)
def test_histograms_that_are_built_again_change_nothing(monkeypatch, options, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 20))
    X[:, 0], X[:, 1] = rng.integers(12, size=6000), X[:, 1] > 1
    y = np.digitize(X[:, 0] % 3 + X[:, 1:6].sum(axis=1), [0, 2])
    model = HistGradientBoostingClassifier(max_iter=3, random_state=0, n_jobs=n_jobs, **options)
    expected = model.fit(X, y).decision_function(X)
    monkeypatch.setattr("classwise.classifiers.trees.boosting.plan.POOL_BYTES", 0)
    np.testing.assert_array_equal(model.fit(X, y).decision_function(X), expected)
