import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from classwise import HistGradientBoostingClassifier


def made_up(n_classes=2):
    X, y = make_classification(900, 8, n_informative=5, n_classes=n_classes, random_state=0)
    X[:, 0] = (3 * y + np.random.default_rng(0).integers(0, 6, 900)) % 11
    return X, y


def booster(max_iter, **parameters):
    parameters = {"random_state": 0, "max_leaf_nodes": 4, "warm_start": True} | parameters
    return HistGradientBoostingClassifier(max_iter=max_iter, **parameters)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_it_ends_where_one_fit_would(n_classes, categorical, form):
    X, y = made_up(n_classes)
    parameters = {"categorical_features": categorical, "early_stopping": True}
    model, expected = booster(3, **parameters), booster(8, **parameters).fit(X, y)
    for max_iter in (3, 3, 7, 8):
        model.set_params(max_iter=max_iter).fit(form(X), y).predictor_.check()
    assert (model.n_iter_, model.best_iteration_) == (8, expected.best_iteration_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    for name in ("train_score_", "validation_score_", "feature_importances_"):
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-5)


def test_the_same_rows_stay_held_out_without_a_seed():
    X, y = made_up()
    model = booster(5, early_stopping=True, random_state=None).fit(X, y)
    before = model.validation_score_
    assert_allclose(model.set_params(max_iter=6).fit(X, y).validation_score_[:6], before, 1e-5)


def test_new_rows_keep_the_old_trees_and_category_codes():
    X, y = made_up(3)
    frame = pd.DataFrame(X).add_prefix("x").astype({"x0": "category"})
    model = booster(4, multi_strategy="multi_output_tree").fit(frame, y)
    before, later = model.predict_proba(frame), X[:, 0] > 1
    model.set_params(max_iter=9).fit(frame[later], y[later], X_val=frame, y_val=y)
    assert_allclose(list(model.staged_predict_proba(frame))[3], before)
    assert np.isnan(model.validation_score_[:4]).all()
    assert -model.validation_score_[9] == pytest.approx(
        log_loss(y, model.predict_proba(frame)), 1e-5
    )


@pytest.mark.parametrize(
    ("parameters", "shift", "n_columns", "message"),
    [
        ({"max_iter": 1}, 0, 8, "at least the 2 "),
        ({}, 1, 8, "classes of the first fit"),
        ({}, 0, 7, "expecting 8 features"),
        ({"categorical_features": [0]}, 0, 8, "categorical_features"),
        ({"multi_strategy": "multi_output_tree"}, 0, 8, "multi_strategy"),
    ],
)
def test_it_refuses_another_problem(parameters, shift, n_columns, message):
    X, y = made_up(3)
    with pytest.raises(ValueError, match=message):
        booster(2).fit(X, y).set_params(**parameters).fit(X[:, :n_columns], y + shift)
