import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import balanced_accuracy_score, log_loss

from classwise import DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier
from classwise.classifiers.trees.binning import bin_features

both_forests = pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])


def made_up(n_samples=500, **options):
    return make_classification(n_samples, 9, n_informative=5, random_state=0, **options)


@both_forests
@pytest.mark.parametrize("data", [load_digits(return_X_y=True), made_up(1800)])
def test_is_as_good_and_as_large_as_scikit_learns(kind, data):
    X, y = data
    results = []
    for forest in (kind, getattr(ensemble, kind.__name__)):
        model = forest(60, random_state=0).fit(X[::2], y[::2])
        loss = log_loss(y[1::2], 0.99 * model.predict_proba(X[1::2]) + 0.01 / (y.max() + 1))
        n_leaves = np.mean([tree.get_n_leaves() for tree in model.estimators_])
        results.append((model.score(X[1::2], y[1::2]), loss, n_leaves, model.feature_importances_))
    ours, theirs = results
    assert ours[0] > theirs[0] - 0.015
    assert ours[1:3] == pytest.approx(theirs[1:3], rel=0.06)
    assert np.corrcoef(ours[3], theirs[3])[0, 1] > 0.95


@both_forests
def test_is_the_mean_of_its_trees(kind):
    X, y = made_up(n_classes=3)
    X[::7, 2] = np.nan
    forest = kind(13, min_samples_leaf=3, ccp_alpha=0.002, random_state=0).fit(X, y)
    forest.predictor_.check()
    trees = forest.estimators_
    np.testing.assert_allclose(
        forest.predict_proba(X), np.mean([tree.predict_proba(X) for tree in trees], axis=0)
    )
    np.testing.assert_allclose(
        forest.feature_importances_, np.mean([tree.feature_importances_ for tree in trees], axis=0)
    )
    assert (forest.apply(X) == np.column_stack([tree.apply(X) for tree in trees])).all()
    passed, starts = forest.decision_path(X)
    assert (passed[:, starts[4] : starts[5]] != trees[4].decision_path(X)).nnz == 0


@both_forests
@pytest.mark.parametrize("max_bins", [4, 255, None])
def test_rows_are_predicted_along_the_path_that_they_trained(kind, max_bins):
    X, y = made_up(900)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    forest = kind(4, bootstrap=True, max_bins=max_bins, random_state=0).fit(X, y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        reached = np.asarray(tree.decision_path(X[rows]).sum(axis=0)).ravel()
        assert (reached == tree.tree_.weighted_n_node_samples).all()


def test_without_randomness_a_tree_is_the_exact_tree():
    X, y = made_up(200)
    weights = np.random.default_rng(0).uniform(1, 2, 200)
    forest = RandomForestClassifier(2, bootstrap=False, max_features=None, min_samples_leaf=15)
    tree = DecisionTreeClassifier(min_samples_leaf=15).fit(X, y, weights)
    np.testing.assert_allclose(forest.fit(X, y, weights).predict_proba(-X), tree.predict_proba(-X))


@both_forests
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_sparse_and_binned_input_give_the_same_forest(kind, n_outputs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 80)) * (rng.random((300, 80)) < np.geomspace(0.001, 0.3, 80))
    X[::40, 70] = np.nan
    y = rng.integers(0, 4, (300, n_outputs)).squeeze()
    expected = kind(8, random_state=0).fit(X, y).predict_proba(X)
    for other in (sparse.csr_array(X), sparse.csc_matrix(X), bin_features(X)):
        forest = kind(8, random_state=0).fit(other, y)
        np.testing.assert_array_equal(forest.predict_proba(sparse.csr_array(X)), expected)


def test_out_of_bag_rows_are_scored_by_the_trees_that_left_them_out():
    X, y = made_up(200, n_classes=3)
    forest = RandomForestClassifier(35, oob_score=True, random_state=0).fit(X, y)
    unseen = np.array([~np.isin(np.arange(200), rows) for rows in forest.estimators_samples_])
    votes = np.array([tree.predict_proba(X) for tree in forest.estimators_]) * unseen[:, :, None]
    expected = votes.sum(axis=0) / unseen.sum(axis=0)[:, None]
    np.testing.assert_allclose(forest.oob_decision_function_, expected)
    predicted = forest.oob_decision_function_.argmax(axis=1)
    assert forest.oob_score_ == (predicted == y).mean()
    forest.set_params(oob_score=balanced_accuracy_score).fit(X, y)
    assert forest.oob_score_ == balanced_accuracy_score(y, predicted)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest.set_params(n_estimators=2).fit(X, y)


def test_a_warm_start_ends_where_one_fit_would():
    X, y = made_up()
    forest = RandomForestClassifier(4, min_samples_leaf=3, warm_start=True, random_state=0)
    assert len(forest.fit(X, y).estimators_) == 4
    assert len(forest.set_params(n_estimators=9).fit(X, y).estimators_) == 9
    expected = RandomForestClassifier(9, min_samples_leaf=3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(forest.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(ValueError, match="classes of the first fit"):
        forest.set_params(n_estimators=12).fit(X, y + 1)
    with pytest.raises(ValueError, match="at least the 9 trees"):
        forest.set_params(n_estimators=3).fit(X, y)


def test_rows_are_drawn_in_proportion_to_their_weights():
    X, y = made_up(40)
    weights = np.arange(40) % 4
    forest = RandomForestClassifier(50, max_samples=2000, random_state=0).fit(X, y, weights)
    counts = np.bincount(np.concatenate(forest.estimators_samples_), minlength=40)
    np.testing.assert_allclose(counts / 100_000, weights / weights.sum(), rtol=0.1)


def test_balanced_subsample_balances_each_root():
    X, y = made_up(weights=[0.9])
    forest = RandomForestClassifier(5, class_weight="balanced_subsample").fit(X, y)
    np.testing.assert_allclose([tree.tree_.value[0, 0] for tree in forest.estimators_], 0.5)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([RandomForestClassifier, ExtraTreesClassifier]))
def test_monotonic_constraints_hold(seed, kind):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    y = np.sin(3 * X[:, 0]) + X[:, 0] - X[:, 1] + X[:, 2] + rng.normal(size=300) > 0
    X[rng.random(X.shape) < 0.05] = np.nan
    forest = kind(5, monotonic_cst=[1, -1, 0], random_state=seed).fit(X, y)
    before = forest.predict_proba(X)[:, 1]
    for step in ([0.3, 0, 0], [0, -0.3, 0]):
        change = forest.predict_proba(X + step)[:, 1] - before
        assert change.min() > -1e-12
        assert change.max() > 0


@both_forests
def test_a_large_offset_changes_nothing(kind):
    X, y = 1.7e9 + np.arange(40.0)[:, None], np.arange(40) >= 20
    assert pickle.loads(pickle.dumps(kind(random_state=0).fit(X, y))).score(X, y) == 1


@both_forests
def test_few_features_are_not_limited_by_bins(kind):
    X, y = np.arange(1000.0)[:, None], np.arange(1000) % 2
    assert kind(1, bootstrap=False).fit(X, y).score(X, y) == 1
