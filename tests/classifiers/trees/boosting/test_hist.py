"""What the boosting estimator does around its trees."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from classwise import HistGradientBoostingClassifier
from classwise.classifiers.trees.binning import bin_features

X, y = make_classification(900, 8, n_informative=4, flip_y=0.1, shuffle=True, random_state=0)
TRAIN, VALIDATION = (X[:600], y[:600]), {"X_val": X[600:], "y_val": y[600:]}


def booster(**parameters):
    return HistGradientBoostingClassifier(**({"random_state": 0, "max_iter": 20} | parameters))


def test_a_large_offset_changes_nothing():
    x, labels = np.arange(40.0)[:, None], np.repeat([0, 1], 20)
    assert booster().fit(x + 1.7e9, labels).score(x + 1.7e9, labels) == 1
    moved = X * 1e-3 + 1e6
    assert_allclose(
        booster().fit(moved, y).predict_proba(moved), booster().fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_stages_are_the_shorter_fits_and_give_the_loss_curve(n_classes):
    labels = np.where(X[:, 0] > 1, n_classes - 1, y)
    model = booster().fit(X, labels)
    stages = list(model.staged_predict_proba(X))
    assert_allclose(stages[6], booster(max_iter=7).fit(X, labels).predict_proba(X))
    assert_allclose(-model.train_score_[1:], [log_loss(labels, p) for p in stages], rtol=1e-5)
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    assert_allclose(list(model.staged_decision_function(X))[-1], model.decision_function(X))
    assert model.validation_score_.size == 0


@pytest.mark.parametrize(
    ("parameters", "rounds"),
    [
        ({}, lambda best: best + 10),
        ({"patience_fraction": 2.0}, lambda best: 3 * best),
        ({"min_estimators": 150}, lambda best: 150),
        ({"early_stopping": False}, lambda best: 300),
    ],
)
def test_stopping_on_given_rows(parameters, rounds):
    model = booster(max_iter=300, **parameters).fit(*TRAIN, **VALIDATION)
    assert model.best_iteration_ == model.validation_score_.argmax() > 5
    assert model.n_iter_ == rounds(model.best_iteration_) == len(model.validation_score_) - 1


def test_validation_rows_are_weighted_and_never_learned_from():
    weights = np.linspace(0, 3, 300)
    model = booster(early_stopping=False).fit(*TRAIN, **VALIDATION, sample_weight_val=weights)
    assert_array_equal(model.predict_proba(X), booster().fit(*TRAIN).predict_proba(X))
    loss = log_loss(y[600:], model.predict_proba(X[600:]), sample_weight=weights)
    assert -model.validation_score_[-1] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(("fraction", "n_fitted"), [(0.2, 720), (100, 800)])
def test_stopping_on_a_share_of_the_rows_keeps_labels_and_rare_classes(fraction, n_fitted):
    labels = np.array(["dog", "cat", "emu"])[np.append(y[:-1], 2)]
    model = booster(max_iter=500, early_stopping=True, validation_fraction=fraction)
    assert model.fit(X, labels).n_iter_ < 500
    assert model.predictor_.cover[0] == pytest.approx(n_fitted, abs=1)
    assert model.predict(X).dtype == labels.dtype
    assert model.predictor_.base.min() > -10


def test_stopping_on_the_training_loss():
    model = booster(max_iter=500, early_stopping=True, validation_fraction=None, tol=0.05)
    assert 10 < model.fit(X, y).n_iter_ < 200


def test_a_fit_that_samples_nothing_needs_no_seed():
    first, second = (booster(random_state=None).fit(X, y).predictor_ for _ in range(2))
    assert_array_equal(first.threshold, second.threshold)


def test_weights():
    plain = booster(min_child_weight=0).fit(X, y).predict_proba(X)
    for scale in 1e-30, 1e30:
        scaled = booster(min_child_weight=0).fit(X, y, np.full(len(y), scale))
        assert_allclose(scaled.predict_proba(X), plain, atol=1e-6)
    by_class = booster(class_weight={0: 1, 1: 4}).fit(X, y)
    assert_allclose(by_class.predict_proba(X), booster().fit(X, y, 1 + 3 * y).predict_proba(X))


def test_zero_weight_rows_are_as_good_as_absent():
    rows = X.round()
    weighted = booster().fit(rows, y, np.arange(900) < 600)
    alone = booster().fit(rows[:600], y[:600])
    assert_allclose(weighted.predict_proba(rows[:600]), alone.predict_proba(rows[:600]), atol=1e-6)


def test_binned_and_sparse_input_give_the_same_model():
    rows = np.where(X > 0.5, X, 0)
    expected = booster().fit(rows[:600], y[:600], X_val=rows[600:], y_val=y[600:])
    for train in bin_features(rows[:600]), sparse.csr_array(rows[:600]):
        model = booster().fit(train, y[:600], X_val=sparse.csr_array(rows[600:]), y_val=y[600:])
        assert_array_equal(model.predict_proba(rows), expected.predict_proba(rows))
        assert_array_equal(model.validation_score_, expected.validation_score_)


def test_missing_values_can_be_the_signal_and_unseen_ones_follow_most_rows():
    x = np.where(y, np.nan, X[:, 0])[:, None]
    rows = np.hstack([x, np.full_like(x, np.nan)])
    assert booster().fit(rows, y).score(rows, y) == 1
    x = np.arange(100.0)[:, None]
    for labels in x[:, 0] < 30, x[:, 0] >= 70:
        assert not booster().fit(x, labels).predict([[np.nan]])[0]


def test_very_rare_classes_do_not_diverge():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(6000, 4)).round(1), np.zeros(6000, int)
    labels[rows[:, 0] > 1], labels[:12] = 1, np.arange(12) % 4 + 2
    model = booster(max_iter=30).fit(rows, labels)
    assert -model.train_score_[-1] < 0.01
    assert -booster(max_iter=30, max_delta_step=None).fit(rows, labels).train_score_[-1] > 0.1


def test_importances_name_the_cause():
    importances = booster().fit(X, X[:, 5] > 0).feature_importances_
    assert importances[5] > 0.99
    assert importances.sum() == pytest.approx(1)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_categories_of_a_frame_are_known_by_label(library):
    def frame(colours):
        kind = "category" if library is pd else pl.Categorical
        column = library.Series(colours, dtype=kind)
        return library.DataFrame({"size": np.zeros(len(colours)), "colour": column})

    colours = ["red", "blue", "green", "teal", None] * 40
    labels = [colour in ("red", "green") for colour in colours]
    train = frame(colours)
    model = booster(max_iter=40, max_depth=1).fit(train, labels)
    assert train.equals(frame(colours))
    assert_array_equal(model.is_categorical_, [False, True])
    assert_array_equal(model.predict(frame(["teal", "red", "pink"])), [False, True, False])
    assert_array_equal(*model.predict_proba(frame(["pink", None])))
    with pytest.raises(ValueError, match="must be one"):
        model.predict(np.zeros((1, 2)))
    with pytest.raises(ValueError, match="'colour' has 300 categories"):
        booster().fit(frame([str(i) for i in range(300)]), y[:300])


def test_constraints_and_categories_by_name():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1].round()})
    named = booster(monotonic_cst={"a": -1}, categorical_features=["b"]).fit(frame, y)
    coded = np.column_stack([frame["a"], np.unique(frame["b"], return_inverse=True)[1]])
    placed = booster(monotonic_cst=[-1, 0], categorical_features=[False, True]).fit(coded, y)
    assert_array_equal(named.predict_proba(frame), placed.predict_proba(coded))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"monotonic_cst": [1]}, {}, "each of the 8 columns"),
        ({"monotonic_cst": [2] * 8}, {}, "-1, 0 or 1"),
        ({"monotonic_cst": {"a": 1}}, {}, "'a', which is not a column"),
        ({"monotonic_cst": [1] * 8}, {"y": np.arange(900) % 3}, "two classes"),
        ({"monotonic_cst": [1], "categorical_features": [0]}, {"X": y[:, None]}, "no order"),
        ({"categorical_features": [8]}, {}, "positions from 0 to 7"),
        ({"categorical_features": [0]}, {}, "whole"),
        ({"symmetric": True, "max_leaf_nodes": None}, {}, "max_depth or max_leaf_nodes"),
        ({"early_stopping": True, "validation_fraction": 900}, {}, "cannot split"),
        ({"class_weight": {0: 0, 1: 0}}, {}, "weight"),
        ({"interaction_cst": [[0, 8]]}, {}, "positions from 0 to 7"),
        ({"interaction_cst": [0, 1]}, {}, "sets of positions"),
        ({"interaction_cst": "pairwise", "symmetric": True}, {}, "Symmetric"),
        ({}, {"X_val": X}, "together"),
        ({}, {"X_val": X[:, :3], "y_val": y}, "3 features"),
        ({}, {"X_val": X, "y_val": y + 1}, "not in the classes"),
        ({}, {"X": bin_features(X, None)}, "at most 255 bins"),
        ({}, {"X": sparse.csr_array((900, 10**7))}, "zeros included"),
    ],
)
def test_mistakes_are_refused(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        booster(**parameters).fit(**({"X": X, "y": y} | arguments))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rare_value", [1.0, np.nan])
def test_a_rare_column_counts_once_it_can_fill_a_leaf(form, rare_value):
    rows = np.zeros((200, 3))
    rows[:19, 0], rows[:20, 2] = rare_value, rare_value
    labels = np.arange(200) < 20
    model = HistGradientBoostingClassifier(max_iter=30, min_samples_leaf=20)
    model.fit(form(rows), labels, X_val=form(rows), y_val=labels)
    assert model.feature_importances_.tolist() == [0, 0, 1]
    assert (model.predict(rows) == labels).all()
    np.testing.assert_allclose(model.validation_score_, model.train_score_, rtol=1e-5)
    assert not model.set_params(min_samples_leaf=21).fit(rows, labels).feature_importances_.any()


def path_features(trees):
    """The set of features above each node."""
    above = [frozenset()] * len(trees.feature)
    for split, left in zip(*trees.splits(), strict=True):
        above[left] = above[left + 1] = above[split] | {trees.feature[split]}
    return set(above)


@pytest.mark.parametrize("constraint", ["pairwise", "no_interactions", [{0, 1}, (1, 2, 3)]])
def test_interaction_constraints_are_scikit_learns(constraint):
    rows, options = X.round(1), {"interaction_cst": constraint, "max_iter": 5, "max_leaf_nodes": 6}
    twin = ensemble.HistGradientBoostingClassifier(**options).fit(rows, y)
    assert_allclose(
        booster(**options).fit(rows, y).predict_proba(rows), twin.predict_proba(rows), 1e-4
    )


def test_interaction_constraints_hold_in_deep_trees_of_sampled_features():
    options = {"max_features": 0.5, "colsample_bytree": 0.8, "min_samples_leaf": 2}
    paths = path_features(booster(interaction_cst="pairwise", **options).fit(X, y).predictor_)
    assert max(map(len, paths)) == 2
    paths = path_features(booster(interaction_cst=[[0, 1, 2]], **options).fit(X, y).predictor_)
    assert all(path <= {0, 1, 2} or not path & {0, 1, 2} for path in paths)
    assert max(map(len, paths)) > 3
