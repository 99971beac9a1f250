"""`GradientBoostingClassifier` against its namesake, on made-up values that each get a bin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import load_iris, make_classification

from classwise import GradientBoostingClassifier
from classwise.classifiers.holdout import hold_out

X, y = make_classification(600, 6, n_informative=4, n_redundant=0, flip_y=0.1, random_state=0)
X = X.round(1)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 5, len(y))


def both(labels=y, weights=None, **parameters):
    kinds = GradientBoostingClassifier, ensemble.GradientBoostingClassifier
    return [kind(**{"random_state": 0} | parameters).fit(X, labels, weights) for kind in kinds]


@pytest.mark.parametrize("labels", [y, np.where(X[:, 0] > 1, 2, y)], ids=["two", "three"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"init": "zero", "learning_rate": 0.5},
        {"min_samples_split": 0.3, "max_depth": None},
        {"min_samples_leaf": 0.05},
        {"min_weight_fraction_leaf": 0.1},
        {"min_impurity_decrease": 0.004, "max_depth": None},
        {"max_leaf_nodes": 5, "max_depth": None},
    ],
    ids=str,
)
def test_the_model_is_scikit_learns(labels, parameters):
    ours, twin = both(labels, WEIGHTS, n_estimators=6, **parameters)
    assert_allclose(ours.decision_function(X), twin.decision_function(X), atol=1e-4)
    assert_allclose(ours.train_score_, twin.train_score_, rtol=1e-4)
    assert_allclose(ours.feature_importances_, twin.feature_importances_, atol=5e-3)
    assert ours.apply(X).shape == twin.apply(X).shape


def test_the_exponential_loss():
    ours, twin = both(y, WEIGHTS, n_estimators=8, loss="exponential", min_impurity_decrease=0.01)
    for method in "decision_function", "predict_proba":
        assert_allclose(getattr(ours, method)(X), getattr(twin, method)(X), atol=1e-4)
        *_, last = getattr(ours, f"staged_{method}")(X)
        assert_allclose(last, getattr(twin, method)(X), atol=1e-4)
    assert_allclose(ours.train_score_, twin.train_score_, rtol=1e-4)
    with pytest.raises(ValueError, match="two classes"):
        ours.fit(X, np.arange(len(y)) % 3)


def test_thirty_rows_are_enough():
    rows, species = load_iris(return_X_y=True)
    assert GradientBoostingClassifier().fit(rows[::5], species[::5]).score(rows, species) > 0.9


@pytest.mark.parametrize(
    ("max_features", "share"), [(1, 1 / 6), ("sqrt", 2 / 6), (0.5, 0.5), (1.0, 1)]
)
def test_max_features_is_a_count_or_a_fraction(max_features, share):
    model = GradientBoostingClassifier(
        n_estimators=400, learning_rate=1e-3, max_depth=1, max_features=max_features, random_state=0
    )
    trees = model.fit(X, X[:, 0] > 0).predictor_
    assert np.mean(trees.feature[trees.starts[:-1]] == 0) == pytest.approx(share, abs=0.06)


def test_out_of_bag_losses():
    ours, twin = both(subsample=0.5)
    for name in "train_score_", "oob_scores_":
        assert getattr(ours, name).mean() == pytest.approx(getattr(twin, name).mean(), rel=0.03)
    assert ours.oob_scores_.mean() > ours.train_score_.mean()
    assert ours.oob_improvement_.sum() == pytest.approx(twin.oob_improvement_.sum(), abs=0.12)
    assert not hasattr(ours.set_params(subsample=1.0).fit(X, y), "oob_score_")


@pytest.mark.parametrize("tol", [10.0, 0.03, 1e-4])
def test_early_stopping_on_the_same_rows_ends_at_the_same_round(tol, monkeypatch):
    held_out = hold_out(y, np.ones(len(y)), 0.4, seed=0)

    def split(*arrays, **options):
        return [array[rows] for array in arrays for rows in (~held_out, held_out)]

    monkeypatch.setattr("sklearn.ensemble._gb.train_test_split", split)
    options = {"validation_fraction": 0.4, "max_depth": 1, "learning_rate": 0.3}
    ours, twin = both(n_estimators=500, n_iter_no_change=5, tol=tol, **options)
    assert ours.n_estimators_ == len(ours.train_score_) == twin.n_estimators_ < 500


def test_a_warm_start_adds_the_same_rounds():
    whole = GradientBoostingClassifier(n_estimators=8).fit(X, y, WEIGHTS)
    model = GradientBoostingClassifier(n_estimators=3, warm_start=True).fit(X, y, WEIGHTS)
    model.set_params(n_estimators=8).fit(X, y, WEIGHTS)
    assert_allclose(model.train_score_, whole.train_score_, rtol=1e-5)


def test_missing_values_can_be_the_signal():
    rows = np.where(y[:, None], np.nan, X[:, :1])
    assert_array_equal(GradientBoostingClassifier().fit(rows, y).predict(rows), y)


def test_a_keyword_of_the_other_class_is_an_error_that_names_it():
    step = "HistGradientBoostingClassifier, and n_estimators to max_iter"
    with pytest.raises(TypeError, match=step):
        GradientBoostingClassifier(l2_regularization=1)
    with pytest.raises(ValueError, match=step):
        GradientBoostingClassifier().set_params(max_iter=5)
    with pytest.raises(TypeError, match=step):
        GradientBoostingClassifier().fit(X, y, X_val=X, y_val=y)
