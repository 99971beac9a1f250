"""`LogisticRegressionCV` against scikit-learn's, on made-up rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, KFold

from classwise import LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
SETTINGS = {"Cs": [0.03, 0.3, 3], "cv": 3, "tol": 1e-8, "max_iter": 5000}


def made_up(n_classes):
    options = {"n_informative": 4, "n_redundant": 0, "n_classes": n_classes, "flip_y": 0.1}
    X, y = make_classification(150, 8, **options, random_state=0)
    return X, np.array(["no", "yes", "maybe"])[y]


def assert_same(ours, twin, name):
    if isinstance(twin, dict):
        assert list(ours) == list(twin)
        ours, twin = list(ours.values()), list(twin.values())
    assert np.shape(ours) == np.shape(twin), name
    assert_allclose(np.array(ours, float), np.array(twin, float), atol=2e-3, err_msg=name)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_legacy_attributes": False, "scoring": "neg_log_loss", "class_weight": "balanced"},
        {"l1_ratios": [0.2, 0.9], "solver": "saga", "scoring": "neg_log_loss"},
        {"l1_ratios": np.array([0.0]), "refit": False, "scoring": "balanced_accuracy"},
        {"fit_intercept": False, "scoring": lambda m, X, y, **_: np.mean(m.predict(X) == "yes")},
    ],
    ids=["default", "flat", "elastic-net", "no-refit", "callable"],
)
def test_the_paths_and_the_choice_are_the_twins(options, n_classes):
    X, y = made_up(n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"use_legacy_attributes": True} | SETTINGS | options
    ours = LogisticRegressionCV(**options).fit(X, y, weights)
    twin = linear_model.LogisticRegressionCV(**options).fit(X, y, weights)
    for name in "Cs_", "C_", "l1_ratio_", "scores_", "coef_":
        assert_same(getattr(ours, name), getattr(twin, name), name)
    assert ours.n_iter_.shape == twin.n_iter_.shape
    if ours.solver != "saga":  # It leaves the classes' intercepts with any common offset.
        assert_same(ours.coefs_paths_, twin.coefs_paths_, "coefs_paths_")
    assert ours.score(X, y) == pytest.approx(twin.score(X, y), abs=1e-3)


def test_a_class_that_a_fold_lacks_is_scored():
    X, y = made_up(3)
    order = np.argsort(y)
    options = {"Cs": 2, "cv": KFold(3), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    model = LogisticRegressionCV(**options).fit(X[order], y[order])
    assert np.isfinite(model.scores_).all() and model.coef_.shape == (3, 8)


def test_grouped_folds_and_a_binary_scorer_of_named_classes():
    X, y = made_up(2)
    folds = list(GroupKFold(2).split(X, y, np.arange(len(y)) // 5))
    model = LogisticRegressionCV(Cs=[1], cv=folds, scoring="f1").fit(X, y)
    for (train, test), score in zip(folds, model.scores_["yes"][:, 0], strict=True):
        predicted = linear_model.LogisticRegression().fit(X[train], y[train]).predict(X[test])
        assert score == pytest.approx(f1_score(y[test], predicted, pos_label="yes"))


@pytest.mark.parametrize("options", [{"Cs": [1, 0]}, {"Cs": []}, {"l1_ratios": [2]}], ids=str)
def test_a_grid_out_of_range_is_refused(options):
    with pytest.raises(ValueError, match="must hold numbers"):
        LogisticRegressionCV(**options).fit(*made_up(2))
