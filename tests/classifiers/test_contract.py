"""What every estimator promises a scikit-learn user. Select one with `-k Name`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import has_fit_parameter

from tests.classifiers.estimators import every_classifier, every_estimator, outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def applies(check, model):
    """False where the check would skip itself, for want of a SciPy setting or of a method."""
    if check.endswith("output_format_decision_function"):
        return hasattr(model, "decision_function")
    return not check.startswith("check_array_api")


@every_estimator
def test_scikit_learns_own_checks(entry, subtests):
    for model, check in estimator_checks_generator(entry.build()):
        name = check.func.__name__
        if name not in entry.exempt and applies(name, model):
            with subtests.test(name):
                check(clone(model).set_params(**entry.by_check.get(name, {})))


@every_estimator
def test_pickled_and_cloned_models_agree(entry):
    X, y = entry.data()
    model = entry.build().fit(X, y)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), outputs(model, X))
    assert_array_equal(outputs(clone(model).fit(X, y), X), outputs(model, X))


@every_estimator
def test_a_second_fit_forgets_the_first(entry):
    X, y = entry.data(n_classes=2)
    used = entry.build().fit(*entry.data(n_classes=4, n_features=11))
    assert_array_equal(outputs(used.fit(X, y), X), outputs(entry.build().fit(X, y), X))


@every_estimator
def test_a_fit_that_fails_leaves_the_last_model_whole(entry):
    X, y = entry.data(n_classes=4, n_features=11)
    model = entry.build().fit(X, y)
    before = outputs(model, X)
    narrow, other = entry.data(n_classes=2)
    with pytest.raises(ValueError):
        model.fit(narrow, other[:-1])
    assert_array_equal(outputs(model, X), before)
    with pytest.raises(ValueError, match="features"):
        model.predict(narrow)


@every_estimator
def test_a_grid_search_over_a_pipeline(entry):
    X, y = entry.data()
    grid = {"maxabsscaler": [MaxAbsScaler(), "passthrough"]}
    search = GridSearchCV(make_pipeline(MaxAbsScaler(), entry.build()), grid, error_score="raise")
    assert search.set_params(cv=2).fit(X, y).best_score_ > 0.6


@every_estimator
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames(entry, library):
    X, y = entry.data()
    frame = library.DataFrame({f"x{j}": column for j, column in enumerate(X.T)})
    model = entry.build().fit(frame, library.Series(y))
    assert list(model.feature_names_in_) == list(frame.columns)
    assert_allclose(outputs(model, frame), outputs(entry.build().fit(X, y), X), atol=1e-6)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list(frame.columns)[::-1]])


@every_estimator
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input_agrees_with_dense_or_is_refused(entry, container):
    X, y = entry.data()
    model = entry.build()
    if not get_tags(model).input_tags.sparse:
        with pytest.raises((TypeError, ValueError), match=r"[Ss]parse"):
            model.fit(container(X), y)
        return
    dense = clone(model).fit(X, y)
    assert_allclose(outputs(dense, container(X)), outputs(dense, X), rtol=1e-4, atol=1e-4)
    assert model.fit(container(X), y).score(X, y) == pytest.approx(dense.score(X, y), abs=0.03)


@every_estimator
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_order_does_not_matter_and_inputs_are_unchanged(entry, dtype):
    X, y = entry.data()
    X = X.astype(dtype)
    weights = np.linspace(0.5, 2, len(y))
    extra = {"sample_weight": weights} if has_fit_parameter(entry.build(), "sample_weight") else {}
    found = []
    for view in X.copy(), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]:
        labels = y.copy()
        found.append(outputs(entry.build().fit(view, labels, **extra), view))
        assert_array_equal(view, X)
        assert_array_equal(labels, y)
        assert_array_equal(weights, np.linspace(0.5, 2, len(y)))
    assert_allclose(found[1:], [found[0]] * 2, atol=1e-5)


@every_estimator
def test_a_sparse_input_with_unsorted_and_repeated_cells_is_unchanged(entry):
    X, y = entry.data()
    model = entry.build().fit(X, y)
    tidy = sparse.csr_array(X[:, ::-1])
    indices = np.repeat(X.shape[1] - 1 - tidy.indices, 2)
    parts = np.repeat(tidy.data / 2, 2), indices, 2 * tidy.indptr
    untidy = sparse.csr_array(tuple(part.copy() for part in parts), shape=X.shape)
    if get_tags(model).input_tags.sparse:
        assert_allclose(outputs(model, untidy), outputs(model, X), rtol=1e-4, atol=1e-4)
        expected = outputs(clone(model).fit(sparse.csr_array(X), y), X)
        assert_allclose(outputs(model.fit(untidy, y), X), expected, atol=1e-4)
    for now, before in zip((untidy.data, untidy.indices, untidy.indptr), parts, strict=True):
        assert_array_equal(now, before)


@every_estimator
def test_changing_the_training_rows_later_does_not_change_the_model(entry):
    X, y = entry.data()
    rows, labels = X.copy(), y.copy()
    model = entry.build().fit(rows, labels)
    before = outputs(model, X)
    rows[:], labels[:] = 0, 0
    assert_array_equal(outputs(model, X), before)


@every_classifier
def test_weights_decide_between_contradicting_rows(entry):
    X, y = entry.data(n_classes=2)
    model = entry.build()
    both, labels = np.vstack([X, X]), np.concatenate([y, 1 - y])
    weights = np.repeat([1.0, 0.01], len(y))
    if not has_fit_parameter(model, "sample_weight"):
        with pytest.raises(TypeError):
            model.fit(both, labels, sample_weight=weights)
        return
    assert model.fit(both, labels, sample_weight=weights).score(X, y) > 0.7
    assert model.fit(both, labels, sample_weight=weights[::-1]).score(X, y) < 0.3


@every_estimator
def test_an_unsupported_value_of_any_parameter_is_an_error(entry):
    X, y = entry.data(60)
    accepted = []
    for name in entry.build().get_params():
        try:
            entry.build().set_params(**{name: "nonsense"}).fit(X, y)
        except (ValueError, TypeError):
            continue
        accepted.append(name)
    assert accepted == []
