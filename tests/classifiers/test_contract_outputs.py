"""Every classifier's outputs agree with each other, and its labels come back as they went in."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.classifiers.estimators import every_classifier, every_estimator, outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@every_classifier
@pytest.mark.parametrize(
    "names",
    [[-1, 1], ["dog", "cat"], [True, False], [7.0, 2.0, 40.0], ["NA", "None", "01", "1", "a", "A"]],
    ids=lambda names: "_".join(map(str, names)),
)
def test_labels_come_back_as_they_went_in(entry, names):
    X, y = entry.data(n_classes=len(names))
    labels = np.array(names)[y]
    model = entry.build().fit(X, labels)
    predicted = model.predict(X)
    assert_array_equal(model.classes_, sorted(names))
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 1.4 / len(names)


@every_classifier
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_estimator_and_its_predictor_agree(entry, n_classes, dtype):
    X, y = entry.data(n_classes=n_classes)
    X = X.astype(dtype)
    model = entry.build().fit(X, y)
    predictor = model.predictor_
    predictor.check()
    proba = predictor.predict_proba(X)
    assert (predictor.n_features, predictor.n_classes) == (X.shape[1], n_classes)
    assert (proba.dtype, proba.shape) == (np.float64, (len(X), n_classes))
    assert proba.min() >= 0
    assert_allclose(proba.sum(axis=1), 1, atol=1e-12)
    assert_array_equal(model.predict(X), proba.argmax(axis=1))
    if hasattr(model, "predict_proba"):
        assert_array_equal(model.predict_proba(X), proba)


@every_classifier
def test_a_class_with_one_row_has_a_column(entry):
    X, y = entry.data(n_classes=2)
    y[0] = 2
    model = entry.build().fit(X, y)
    assert model.predictor_.predict_proba(X).shape == (len(X), 3)
    assert np.isfinite(outputs(model, X)).all()


@every_classifier
def test_constant_columns_give_finite_outputs(entry):
    X, y = np.full((40, 2), 5.0), np.repeat(["a", "b"], [10, 30])
    assert np.isfinite(outputs(entry.build().fit(X, y), X)).all()


@every_estimator
def test_a_row_alone_is_the_same_as_in_any_batch(entry):
    X, y = entry.data(1500)
    model = entry.build().fit(X[:300], y[:300])
    whole = outputs(model, X)
    for rows in (
        slice(0, 1),
        slice(1499, 1500),
        slice(3, 10),
        slice(101, 400),
        slice(None, None, -1),
    ):
        assert_allclose(outputs(model, X[rows]), whole[rows], rtol=1e-5, atol=1e-5)
