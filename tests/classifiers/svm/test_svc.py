import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as reference
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

from classwise import SVC

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def made_up(n_samples=300, n_classes=2, n_features=8, seed=0):
    return make_classification(
        n_samples, n_features, n_informative=5, n_classes=n_classes, flip_y=0.03, random_state=seed
    )


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gamma": "auto", "C": 20, "class_weight": {0: 3}},
        {"kernel": "linear", "C": 0.1, "class_weight": "balanced"},
        {"kernel": "poly", "degree": 2, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.005, "coef0": -0.5},
        {"decision_function_shape": "ovo"},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(options, n_classes):
    X, y = made_up(n_classes=n_classes)
    weight = np.linspace(0.5, 2, len(y))
    ours = SVC(tol=1e-8, **options).fit(X, y, weight)
    theirs = reference.SVC(tol=1e-8, **options).fit(X, y, weight)
    for name in "support_", "n_support_", "support_vectors_", "class_weight_", "shape_fit_":
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    if hasattr(theirs, "coef_"):
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


def optimality_gap(model, X, y, gamma):
    beta, signs = np.zeros(len(y)), 2.0 * y - 1
    beta[model.support_] = model.dual_coef_[0]
    assert abs(beta.sum()) < 1e-9 * len(y)
    assert (signs * beta).min() >= 0 and (signs * beta).max() <= model.C
    gradient = signs - rbf_kernel(X.astype(float), gamma=gamma) @ beta
    rising, falling = beta < np.maximum(model.C * signs, 0), beta > np.minimum(model.C * signs, 0)
    return gradient[rising].max() - gradient[falling].min()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    n_samples=st.integers(20, 2500),
    C=st.sampled_from([0.01, 1, 30, 1000]),
    gamma=st.sampled_from([0.01, 0.1, 3]),
    shrinking=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 100),
)
def test_the_solution_is_optimal(n_samples, C, gamma, shrinking, dtype, seed):
    X, y = made_up(n_samples, n_features=40, seed=seed)
    X = (X / 2).astype(dtype)
    model = SVC(C=C, gamma=gamma, shrinking=shrinking).fit(X, y)
    assert optimality_gap(model, X, y, gamma) < 1.3 * model.tol


@pytest.mark.parametrize("shape", [(3000, 2, 10), (8000, 3, 10), (2500, 2, 300)])
def test_neither_the_cache_nor_the_threads_change_the_result(shape):
    X, y = made_up(*shape)
    expected = SVC(C=10).fit(X, y).decision_function(X)
    for options in {"cache_size": 0.01}, {"cache_size": 5, "n_jobs": 1}, {"n_jobs": 3}:
        assert_array_equal(SVC(C=10, **options).fit(X, y).decision_function(X), expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_samples", [200, 1300])
def test_sparse_rows_agree_with_scikit_learn(kernel, n_samples):
    X = sparse.random_array((n_samples, 300), density=0.03, rng=0, format="csr")
    y = X[:, :100].sum(axis=1) > X[:, 100:200].sum(axis=1)
    ours, theirs = (kind(kernel=kernel, tol=1e-6).fit(X, y) for kind in (SVC, reference.SVC))
    for queries in X, X.toarray():
        assert_allclose(ours.decision_function(queries), theirs.decision_function(X), atol=1e-4)
    assert sparse.issparse(ours.support_vectors_) and sparse.issparse(ours.dual_coef_)
    if kernel == "linear":
        assert_allclose(dense(ours.coef_), dense(theirs.coef_), atol=1e-4)


@pytest.mark.parametrize("n_samples, n_classes", [(200, 3), (1200, 2)])
def test_precomputed_and_callable_kernels(n_samples, n_classes):
    X, y = made_up(n_samples, n_classes)
    expected = SVC(gamma="auto", tol=1e-6).fit(X, y).decision_function(X[:50])
    given = SVC(kernel="precomputed", tol=1e-6).fit(rbf_kernel(X), y)
    assert_allclose(given.decision_function(rbf_kernel(X[:50], X)), expected, atol=1e-4)
    called = SVC(kernel=rbf_kernel, tol=1e-6).fit(X, y)
    assert_allclose(called.decision_function(X[:50]), expected, atol=1e-4)
    assert cross_val_score(given, rbf_kernel(X), y, cv=2).mean() > 0.5


@pytest.mark.parametrize("shape", [(700, 900), (1100, 400), (1000, 2100)])
def test_many_columns(shape):
    X, y = made_up(shape[0], n_features=shape[1])
    assert optimality_gap(SVC(gamma=1e-3).fit(X, y), X, y, 1e-3) < 1.3e-3


def test_margins_over_several_blocks_of_columns():
    X, y = made_up(101, n_features=2100)
    model = SVC(gamma=1e-4).fit(X, y)
    expected = rbf_kernel(X, model.support_vectors_, gamma=1e-4) @ model.dual_coef_[0]
    for count in 3, len(X):
        assert_allclose(model.decision_function(X[:count]), expected[:count] + model.intercept_)


def test_the_working_memory_is_in_proportion_to_the_rows():
    X, y = made_up(3000, n_features=1000)
    X = X.astype(np.float32)
    SVC().fit(X[:700], y[:700]).predict(X[:99])  # Compiling takes memory too.
    tracemalloc.start()
    model = SVC(cache_size=1, n_jobs=2).fit(X, y)
    model.predict(X[:99])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - model.support_vectors_.nbytes - 2**20 < 1.6 * X.nbytes


def test_a_kernel_of_strings():
    def shared_letters(first, second):
        return [[len(set(a) & set(b)) for b in second] for a in first]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert_array_equal(model.predict(["ab", "zy"]), [0, 1])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_shifting_a_column_does_not_hurt(kernel):
    X, y = made_up(1200)
    X -= X.mean(axis=0)
    shifted = X + 1.7e9 * np.eye(8)[0]
    expected = SVC(kernel=kernel).fit(X, y).decision_function(X)
    assert_allclose(
        SVC(kernel=kernel).fit(shifted, y).decision_function(shifted), expected, atol=0.02
    )


def test_a_narrow_kernel_on_unscaled_float32_rows():
    X = np.float32(np.arange(60)[:, None] * 1000 + [0, 1]).reshape(-1, 1)
    y = np.arange(120) % 2
    assert SVC(gamma=1, C=10).fit(X, y).score(X, y) == 1


def test_badly_scaled_data_ends_with_advice():
    with pytest.warns(ConvergenceWarning, match="Scale"):
        model = SVC(kernel="linear").fit(1e5 * np.arange(8)[:, None], [0, 1] * 4)
    assert model.fit_status_ == 1


def test_max_iter_is_kept():
    with pytest.warns(ConvergenceWarning):
        assert SVC(max_iter=7).fit(*made_up(2000)).n_iter_ == 7


def test_a_kernel_that_overflows_is_an_error():
    X, y = made_up(50)
    with pytest.raises(ValueError, match="not finite"):
        SVC(kernel="poly", gamma=1e200).fit(X, y)


def test_rows_of_no_weight_are_left_out():
    X, y = made_up(n_classes=3)
    kept = (y != 1) & (np.arange(len(y)) % 4 > 0)
    weighted = SVC(gamma=0.1, tol=1e-6).fit(X, y, kept)
    removed = SVC(gamma=0.1, tol=1e-6).fit(X[kept], y[kept])
    assert_array_equal(weighted.support_, np.flatnonzero(kept)[removed.support_])
    assert_array_equal(weighted.predict(X), removed.predict(X))
    with pytest.raises(ValueError, match="2 classes"):
        SVC().fit(X, y, y == 0)


def test_probabilities_of_two_rows():
    model = SVC(probability=True).fit([[0], [10]], [0, 1])
    assert_array_equal(model.predict([[0], [10]]), [0, 1])
    assert_array_equal(model.predict_proba([[0], [10]]).argmax(axis=1), [0, 1])
    assert not hasattr(SVC(), "predict_proba")


@pytest.mark.parametrize("n_classes", [2, 7])
def test_probabilities_agree_with_the_vote_and_are_calibrated(n_classes):
    X, y = made_up(4000, n_classes)
    model = SVC(probability=True, C=30).fit(X[:1000], y[:1000])
    X, y = X[1000:], y[1000:]
    proba = model.predict_proba(X)
    assert_array_equal(proba.argmax(axis=1), model._labels_from_scores(model.decision_function(X)))
    slopes = model.predictor_.slopes
    others = [replace(model.predictor_, slopes=f * slopes) for f in np.geomspace(0.1, 10, 21)]
    assert log_loss(y, proba) < 1.03 * min(log_loss(y, p.predict_proba(X)) for p in others)


def test_separate_classes_get_a_steeper_slope_than_overlapping_ones():
    y = np.arange(600) % 3
    X = np.random.default_rng(0).normal(size=(600, 2)) + np.array([0, 1, 9])[y, None]
    overlapping, *separate = SVC().fit(X, y).predictor_.slopes
    assert min(separate) > 2 * overlapping


def test_tied_votes_do_not_depend_on_the_names_of_the_classes():
    X, y = made_up(600, 7)
    queries = 3 * np.random.default_rng(0).normal(size=(500, 8))
    options = {"kernel": "linear", "C": 0.1, "tol": 1e-7}
    predicted = SVC(**options).fit(X, y).predict(queries)
    assert_array_equal(SVC(**options).fit(X, -y).predict(queries), -predicted)
    by_order = SVC(break_ties=False, **options).fit(X, y).predict(queries)
    assert_array_equal(by_order, reference.SVC(**options).fit(X, y).predict(queries))
    assert (by_order != predicted).any()


@pytest.mark.parametrize(
    "change",
    [
        {"kernel": "other"},
        {"kernel": "precomputed"},
        {"degree": 10**9},
        {"gamma": np.nan},
        {"n_support": np.int32([1, 1, 1])},
        {"intercept": np.zeros(2)},
        {"slopes": np.ones(2)},
        {"center": np.zeros(5)},
        {"vectors": None},
    ],
    ids=str,
)
def test_a_damaged_record_is_refused(change):
    with pytest.raises(ValueError, match="expected"):
        replace(SVC().fit(*load_iris(return_X_y=True)).predictor_, **change).check()


@pytest.mark.parametrize("n_features", [50, 2_000_000])
def test_a_linear_kernel_on_sparse_rows_however_many_weights_it_has(n_features):
    X, y = made_up(200, 3)
    wide = sparse.hstack([sparse.csr_array((200, n_features)), X], format="csr")
    ours, theirs = (kind(kernel="linear", tol=1e-6) for kind in (SVC, reference.SVC))
    expected = theirs.fit(X, y).decision_function(X)
    assert_allclose(ours.fit(wide, y).decision_function(wide), expected, atol=1e-3)
