"""Default fits of badly conditioned data end at the optimum, in rows of any weight."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning

from classwise import LinearSVC, LogisticRegression
from classwise.classifiers.linear import objective
from tests.classifiers.linear.samples import awkward_counts, exact_scores, table

pytestmark = pytest.mark.filterwarnings("error")
KINDS = ["long rows", "empty rows", "late column"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [1, 1000])
def test_logistic_probabilities_are_the_optimums(kind, n_classes, C):
    X, y, weights = awkward_counts(kind, n_classes, 200)
    own = np.eye(n_classes)[y]

    def derivatives(scores):
        p = softmax(scores, axis=1)
        hessians = p[:, :, None] * (np.eye(n_classes) - p[:, None, :]) * weights[:, None, None]
        loss = -weights @ np.sum(own * log_softmax(scores, axis=1), axis=1)
        return loss, weights[:, None] * (p - own), hessians

    # Two classes share one score, which halves each one's coefficients.
    best = exact_scores(X, derivatives, n_classes, C / 2 if n_classes == 2 else C, True)
    for rows in X, X.toarray():
        model = LogisticRegression(C=C).fit(rows, y, weights)
        np.testing.assert_allclose(model.predict_proba(X), softmax(best, axis=1), atol=0.02)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("C", [1, 1000])
def test_svm_scores_are_the_optimums(kind, C):
    X, y, weights = awkward_counts(kind, n=200)
    signs, column = 2.0 * y[:, None] - 1, weights[:, None]

    def derivatives(scores):
        violation = np.maximum(0, 1 - signs * scores)
        hessians = 2 * column * (violation > 0)
        return np.sum(column * violation**2), -2 * column * signs * violation, hessians[:, :, None]

    best = exact_scores(X, derivatives, 1, C, False)[:, 0]
    scores = LinearSVC(C=C, random_state=0).fit(X, y, weights).decision_function(X)
    np.testing.assert_allclose(scores.clip(-1, 1), best.clip(-1, 1), atol=0.04)


@pytest.mark.parametrize(("n_classes", "max_iter"), [(2, 3), (3, 61)])
def test_a_fit_that_is_cut_short_warns(n_classes, max_iter):
    X, y, weights = awkward_counts("long rows", n_classes, d=5000)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = LogisticRegression(C=1000, max_iter=max_iter).fit(X, y, weights)
    assert model.n_iter_ == [max_iter]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sparse_logistic_starts_warm_even_from_far_away(fit_intercept):
    X, y, weights = awkward_counts("late column")
    X = sparse.hstack([X, fit_intercept * (1e6 + X[:, [0]].toarray())], format="csr")
    model = LogisticRegression(C=30, tol=1e-6, fit_intercept=fit_intercept, warm_start=True)
    best = model.fit(X, y, weights).predict_proba(X)
    assert model.fit(X, y, weights).n_iter_[0] <= 1
    model.coef_, model.intercept_ = -300 * model.coef_, np.array([5.0])
    np.testing.assert_allclose(model.fit(X, y, weights).predict_proba(X), best, atol=0.005)
    assert fit_intercept or model.intercept_ == 0


def test_sparse_gradients_in_chunks_are_the_same_on_any_threads(monkeypatch):
    X, y, weights = awkward_counts("long rows", n=3000, d=800)
    whole = LogisticRegression(tol=1e-10).fit(X, y, weights)
    monkeypatch.setattr(objective, "_BLOCK_BYTES", 1)
    one, three = (LogisticRegression(tol=1e-10, n_jobs=n).fit(X, y, weights) for n in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)
    np.testing.assert_allclose(one.coef_, whole.coef_, atol=1e-4)


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearSVC])
@pytest.mark.parametrize("C", [1, 1000])
@pytest.mark.parametrize("y", [[0, 1, 1, 1, 0, 1, 1], [0, 1, 2, 1, 0, 1, 1]])
def test_identical_rows_end_at_the_commonest_class_without_a_warning(estimator, C, y):
    X = awkward_counts("late column")[0][[0] * 7] / 3
    assert estimator(C=C, random_state=0).fit(X, y).predict(X).tolist() == [1] * 7


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e12, 1e20])
def test_a_huge_column_beside_words_gives_the_fit_of_a_large_one(dtype, scale):
    X, y, _ = awkward_counts("empty rows")
    column = np.random.default_rng(0).uniform(0.1, 1, (len(y), 1)) + 0.3 * y[:, None]
    large, huge = (sparse.hstack([X, column * s], format="csr", dtype=dtype) for s in (1e3, scale))
    expected = LogisticRegression().fit(large, y).predict_proba(large)
    found = LogisticRegression().fit(huge, y).predict_proba(huge)
    np.testing.assert_allclose(found, expected, atol=0.005)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huge_columns_of_wide_data_cost_no_warning_and_few_more_steps(dtype):
    X, y, _ = table(3, 300, 150)
    large, huge = ((X * np.where(np.arange(150) < 3, s, 1)).astype(dtype) for s in (1e3, 1e25))
    first, second = (LogisticRegression().fit(rows, y) for rows in (large, huge))
    np.testing.assert_allclose(second.predict_proba(huge), first.predict_proba(large), atol=0.005)
    assert second.n_iter_ < first.n_iter_ + 4
