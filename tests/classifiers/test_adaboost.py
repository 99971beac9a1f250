"""AdaBoost against scikit-learn's, on made-up rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, naive_bayes, tree
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier

import classwise as cw


def made_up(n_classes):
    options = {"n_informative": 5, "n_redundant": 0, "n_classes": n_classes, "flip_y": 0.1}
    X, y = make_classification(600, 6, **options, random_state=0)
    return X.astype(np.float32), np.array(list("dbca"))[y]


BALANCED = {"max_depth": 2, "min_samples_leaf": 30, "class_weight": {"b": 1.2}}


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("own", "other"),
    [
        (None, None),
        (cw.DecisionTreeClassifier(**BALANCED), tree.DecisionTreeClassifier(**BALANCED)),
        (tree.DecisionTreeClassifier(max_depth=1),) * 2,
        (cw.GaussianNB(), naive_bayes.GaussianNB()),
    ],
    ids=["stumps", "trees", "foreign", "bayes"],
)
def test_every_round_is_the_twins(own, other, n_classes):
    X, y = made_up(n_classes)
    weights = np.random.default_rng(0).uniform(size=len(y)) * (np.arange(len(y)) % 9 > 0)
    options = {"n_estimators": 8, "learning_rate": 0.7, "random_state": 0}
    ours = cw.AdaBoostClassifier(own, **options).fit(X, y, weights)
    twin = ensemble.AdaBoostClassifier(other, **options).fit(X, y, weights)
    X, y = X[weights > 0], y[weights > 0]
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert_allclose(getattr(ours, name, 0), getattr(twin, name, 0), atol=1e-5)
    for method in "decision_function", "predict_proba":
        for model in ours, ours.as_sklearn():
            assert_allclose(getattr(model, method)(X), getattr(twin, method)(X), atol=1e-5)
        stages = [list(getattr(model, f"staged_{method}")(X)) for model in (ours, twin)]
        assert_allclose(*stages, atol=1e-5)
    assert list(ours.staged_score(X, y)) == list(twin.staged_score(X, y))


def test_a_perfect_classifier_ends_the_rounds():
    model = cw.AdaBoostClassifier(n_estimators=3).fit([[0], [1]], ["a", "b"])
    assert_array_equal([model.estimator_weights_, model.estimator_errors_], [[1, 0, 0], [0, 1, 1]])
    assert model.predict([[0], [1]]).tolist() == ["a", "b"]


def test_a_huge_learning_rate_does_not_overflow():
    X, y = made_up(2)
    assert np.isfinite(cw.AdaBoostClassifier(learning_rate=1e4).fit(X, y).predict_proba(X)).all()


def test_classifiers_that_cannot_be_boosted_are_refused():
    with pytest.raises(ValueError, match="no better than chance"):
        cw.AdaBoostClassifier(DummyClassifier(strategy="constant", constant=1)).fit(
            np.eye(3), [0, 0, 1]
        )
    with pytest.raises(ValueError, match="sample_weight"):
        cw.AdaBoostClassifier(cw.KNeighborsClassifier()).fit(*made_up(2))


def test_another_estimator_leaves_none_of_the_last_trees():
    X, y = made_up(2)
    used = cw.AdaBoostClassifier(n_estimators=3).fit(X, y).set_params(estimator=cw.GaussianNB())
    fresh = cw.AdaBoostClassifier(cw.GaussianNB(), n_estimators=3)
    assert_array_equal(used.fit(X, y).predict_proba(X), fresh.fit(X, y).predict_proba(X))
