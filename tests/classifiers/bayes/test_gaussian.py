from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.datasets import load_digits, load_iris

from classwise import GaussianNB

X, y = load_iris(return_X_y=True)


@pytest.mark.parametrize("load", [load_iris, load_digits])
@pytest.mark.parametrize("smoothing", [1e-9, 0.01])
def test_agrees_with_scikit_learn(load, smoothing):
    X, y = load(return_X_y=True)
    kinds = GaussianNB, naive_bayes.GaussianNB
    ours, theirs = (kind(var_smoothing=smoothing).fit(X, y) for kind in kinds)
    for name in "theta_", "var_", "epsilon_", "class_prior_", "class_count_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10, atol=1e-13)
    for method in "predict_joint_log_proba", "predict_log_proba", "predict_proba", "predict":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-9, 1e-9)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 6), st.sampled_from([0, 1.7e9]), st.integers(0, 99))
def test_batches_with_weights_give_the_weighted_moments(n_features, n_batches, offset, seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(60, n_features)) + offset, np.arange(60) // 20
    weights = random.integers(0, 4, 60) + np.arange(60) % 2
    model = GaussianNB(var_smoothing=0)
    for rows in np.array_split(np.arange(60), n_batches):
        model.partial_fit(X[rows], y[rows], [0, 1, 2], weights[rows])
    for label in range(3):
        rows = np.repeat(X[y == label] - offset, weights[y == label], axis=0)
        assert_allclose(model.theta_[label] - offset, rows.mean(axis=0), atol=1e-6)
        assert_allclose(model.var_[label], rows.var(axis=0), rtol=1e-5)


def test_many_chunks_of_float32_keep_their_precision():
    X = (np.random.default_rng(0).normal(size=(150_000, 17)) + 1e4).astype(np.float32)
    y = np.arange(len(X)) >= 100_000
    one, three = (GaussianNB(var_smoothing=0, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_allclose(one.var_[1], X[y].var(axis=0, dtype=np.float64), rtol=1e-9)
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_a_huge_column_does_not_drown_a_small_one():
    X = [[0, 0], [0.1, 1e9], [1, 0], [1.1, 1e9]]
    assert GaussianNB().fit(X, list("aabb")).predict_proba(X)[0, 0] > 0.99


@pytest.mark.parametrize(("scale", "offset"), [(1e9, 0), (1e-9, 0), (1, 1.7e9)])
def test_a_columns_units_do_not_matter(scale, offset):
    moved = X * [scale, 1, 1, 1] + [offset, 0, 0, 0]
    expected = GaussianNB().fit(X, y).predict_proba(X)
    assert_allclose(GaussianNB().fit(moved, y).predict_proba(moved), expected, atol=1e-4)


@pytest.mark.parametrize("value", [5, 0.1])
def test_constant_columns_leave_the_priors(value):
    model = GaussianNB().fit([[value]] * 4, list("abbb"))
    assert_allclose(model.predict_proba([[value], [1e12]]), [[0.25, 0.75]] * 2)


def test_probabilities_are_never_nan():
    model = GaussianNB(var_smoothing=0).partial_fit([[0], [0], [1]], [0, 0, 1], classes=[0, 1, 2])
    proba = model.predict_proba([[0], [0.9], [1e200]])
    assert_allclose(proba[:2], np.eye(3)[:2])
    assert_allclose(proba.sum(axis=1), 1)


def test_a_refused_batch_leaves_the_model_as_it_was():
    model = GaussianNB().fit(X, y)
    for value, message in (np.nan, "NaN"), (np.inf, "infinity"), (1e200, "overflow"):
        with pytest.raises(ValueError, match=message):
            model.partial_fit([[value] * 4], [0])
    assert_allclose(model.partial_fit(X, y).var_, GaussianNB().fit(X, y).var_)


def test_priors():
    kinds = GaussianNB, naive_bayes.GaussianNB
    ours, theirs = (kind(priors=[0.1, 0.2, 0.7]).fit(X, y) for kind in kinds)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    for priors in [0.5, 0.5], [0.5, 0.5, 0.5], [-1, 1, 1]:
        with pytest.raises(ValueError, match=r"[Pp]riors"):
            GaussianNB(priors=priors).fit(X, y)


def test_a_damaged_predictor_is_refused():
    good = GaussianNB().fit(X, y).predictor_
    for change in {"scales": good.scales[:, 1:]}, {"intercept": good.intercept[1:]}:
        with pytest.raises(ValueError, match="expected"):
            replace(good, **change).check()
