import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from classwise import LinearSVC, LogisticRegression
from tests.classifiers.linear.samples import documents, margins, table

pytestmark = pytest.mark.filterwarnings("error")


def objective(model, X, y, weights):
    losses = np.maximum(0, 1 - margins(model, X, y)) ** (1 if model.loss == "hinge" else 2)
    coef = np.column_stack([model.coef_, model.intercept_ / np.full(1, model.intercept_scaling)])
    penalty = np.sum(coef**2) / 2 if model.penalty == "l2" else np.abs(coef).sum()
    return model.C * np.sum(weights @ losses) + penalty


def reference(**options):
    return svm.LinearSVC(tol=1e-7, max_iter=10**6, random_state=0, **options)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "d"), [(2, 12), (3, 12), (2, 600), (19, 600)])
@pytest.mark.parametrize(
    "options", [{"intercept_scaling": 3}, {"loss": "hinge"}, {"penalty": "l1"}], ids=str
)
def test_reaches_scikit_learns_objective(form, n_classes, d, options):
    X, y, weights = table(n_classes, 120, d)
    ours = LinearSVC(C=0.05, random_state=0, **options).fit(form(X.astype(np.float32)), y, weights)
    best = objective(reference(C=0.05, **options).fit(X, y, weights), X, y, weights)
    assert objective(ours, X, y, weights) == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{"class_weight": {0: 5, 1: 0.3}}, {"fit_intercept": False}])
def test_coefficients_are_scikit_learns(loss, n_classes, options):
    X, y, _ = table(n_classes, 100)
    ours = LinearSVC(loss=loss, C=0.02, tol=1e-9, random_state=0, **options).fit(X, y)
    theirs = reference(loss=loss, C=0.02, **options).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_running_out_of_iterations_warns(loss):
    with pytest.warns(ConvergenceWarning, match="scale the columns"):
        assert LinearSVC(loss=loss, max_iter=1).fit(*table()).n_iter_ == 1


@pytest.mark.parametrize(
    "options", [{"penalty": "l1", "loss": "hinge"}, {"multi_class": "crammer_singer"}]
)
def test_unsupported_parameters_are_errors(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LinearSVC(**options).fit(*table())


def test_l1_on_wide_data_weighs_each_class_in_its_own_binary_problem():
    X, y, _ = table(3, 90, 600)
    options = {"penalty": "l1", "C": 0.02, "class_weight": {0: 4, 1: 0.5}, "intercept_scaling": 9}
    ours = LinearSVC(tol=1e-9, **options).fit(sparse.csr_array(X), y)
    for k, factor in enumerate([4, 0.5, 1]):
        theirs = reference(**options | {"class_weight": {True: factor}}).fit(X, y == k)
        np.testing.assert_allclose(ours.coef_[k], theirs.coef_[0], atol=1e-4)
        assert ours.intercept_[k] == pytest.approx(theirs.intercept_[0], abs=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_momentum_settles_rows_that_contradict_each_other(loss, n_classes):
    X, y, weights = documents(n_classes)
    ours = LinearSVC(loss=loss, C=100, max_iter=200, random_state=0).fit(X, y, weights)
    best = objective(reference(loss=loss, C=100).fit(X, y, weights), X, y, weights)
    assert objective(ours, X, y, weights) == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("n_classes", [2, 3, 40])
@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array])
def test_float32_columns_with_a_large_offset_get_the_fit_of_float64(form, n_classes):
    X = table(2, 400)[0].astype(np.float32) + 1000
    y = np.argsort(np.argsort(X[:, 0] + X[:, 5])) * n_classes // len(X)
    narrow, wide = (LinearSVC().fit(form(rows), y) for rows in (X, X.astype(np.float64)))
    np.testing.assert_allclose(narrow.decision_function(X), wide.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("estimator", [LinearSVC, LogisticRegression])
def test_fortran_columns_with_a_large_offset_are_copied_once(estimator):
    X = np.asfortranarray(np.random.default_rng(0).normal(100, 1, (60_000, 28)), np.float32)
    y = X[:, 0] + X[:, 1].round() > 200 + X[::-1, 2] % 1
    estimator().fit(X, y)
    tracemalloc.start()
    estimator(n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


def test_l1_converges_on_a_few_long_unscaled_rows():
    X, y, _ = table(2, 100, 480)
    X, weights = 30 * X, np.ones(len(y))
    ours = LinearSVC(penalty="l1", max_iter=100).fit(X, y)
    best = objective(reference(penalty="l1").fit(X, y), X, y, weights)
    assert objective(ours, X, y, weights) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("n", "d", "n_classes"), [(60, 150, 2), (80, 80, 3), (300, 40, 3)])
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"intercept_scaling": 9}], ids=str
)
def test_weak_l1_meets_the_kkt_conditions(n, d, n_classes, options):
    X, y, weights = table(n_classes, n, d)
    X = np.column_stack([X * np.geomspace(3, 300, d), np.zeros(n)])
    usual, model = (
        LinearSVC(penalty="l1", tol=tol, **options).fit(X, y, weights) for tol in (1e-4, 1e-13)
    )
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    residuals = 2 * weights[:, None] * signs * np.maximum(0, 1 - margins(model, X, y))
    # Scaled to be dual feasible, the residuals give a lower bound on the objective.
    A = np.column_stack([X, np.full(n, model.fit_intercept * model.intercept_scaling)])
    multipliers = np.abs(residuals) / np.maximum(np.abs(A.T @ residuals).max(axis=0), 1)
    bound = np.sum(multipliers - multipliers**2 / (4 * np.maximum(weights, 1)[:, None]))
    assert objective(model, X, y, weights) == pytest.approx(bound, rel=5e-3)
    assert not model.coef_[np.abs(X.T @ residuals).T < 0.9].any()
    best = objective(model, X, y, weights)
    assert objective(usual, X, y, weights) == pytest.approx(best, rel=1e-5)
    assert usual.n_iter_ < 30


def test_weak_l1_copes_with_columns_of_any_scale():
    X, y, weights = table(2, 100, 30)
    X *= 30
    scaled = X * np.where(np.arange(30) < 3, 1e20, 1)
    plain, other = (LinearSVC(penalty="l1").fit(rows, y, weights) for rows in (X, scaled))
    assert objective(other, scaled, y, weights) < objective(plain, X, y, weights)
