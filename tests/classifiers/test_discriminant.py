"""Discriminant analysis against scikit-learn's, on made-up rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn import discriminant_analysis as twins
from sklearn.covariance import OAS
from sklearn.datasets import make_classification

from classwise import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis


def made_up(n_samples=300, n_features=6, n_classes=3, n_redundant=0):
    options = {"n_informative": 4, "n_redundant": n_redundant, "n_classes": n_classes}
    X, y = make_classification(n_samples, n_features, **options, random_state=0)
    return X * np.geomspace(0.3, 30, n_features) + 5, y


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store_covariance": True, "n_components": 1},
        {"solver": "lsqr"},
        {"solver": "lsqr", "shrinkage": "auto"},
        {"solver": "lsqr", "covariance_estimator": OAS()},
        {"solver": "eigen"},
        {"solver": "eigen", "shrinkage": 0.3},
        {"solver": "eigen", "shrinkage": "auto"},
    ],
    ids=str,
)
@pytest.mark.parametrize("has_priors", [False, True])
def test_the_linear_kind_is_its_twin(options, n_classes, has_priors):
    X, y = made_up(n_classes=n_classes)
    priors = np.random.default_rng(0).dirichlet(np.ones(n_classes)) if has_priors else None
    ours = LinearDiscriminantAnalysis(priors=priors, **options).fit(X, y)
    twin = twins.LinearDiscriminantAnalysis(priors=priors, **options).fit(X, y)
    for name in (name for name in vars(twin) if name.endswith("_") and name != "scalings_"):
        assert_allclose(getattr(ours, name), getattr(twin, name), 1e-7, 1e-9, err_msg=name)
    assert_allclose(ours.predict_log_proba(X), twin.predict_log_proba(X), atol=1e-7)
    if ours.solver != "lsqr":
        assert_allclose(np.abs(ours.transform(X)), np.abs(twin.transform(X)), atol=1e-7)
        assert_allclose(ours.as_sklearn().transform(X), ours.transform(X))


@pytest.mark.parametrize("shape", [(40, 200, 3, 0), (300, 12, 3, 5), (30_000, 8, 2, 1)], ids=str)
def test_wide_collinear_and_tall_rows_with_a_constant_column(shape):
    X, y = made_up(*shape)
    X[:, 0] = 2
    new = X + np.random.default_rng(0).normal(size=X.shape)
    expected = twins.LinearDiscriminantAnalysis().fit(X, y).decision_function(new)
    assert_allclose(
        LinearDiscriminantAnalysis().fit(X, y).decision_function(new), expected, 0, 1e-6
    )


@pytest.mark.parametrize("kind", [LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis])
def test_units_and_offsets_change_no_probability(kind):
    X, y = made_up()
    X[:, 1] += 0.3 * X[:, 5]
    moved = X * [1, 1e9, 1, 1e4, 1, 1] + [1.7e9, 0, 0, 0, 0, 0]
    expected = kind().fit(X, y).predict_proba(X)
    assert_allclose(kind().fit(moved, y).predict_proba(moved), expected, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reg_param": 0.2, "priors": [0.1, 0.2, 0.7]},
        {"solver": "eigen", "shrinkage": "auto"},
        {"solver": "eigen", "shrinkage": 0.1},
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
    ids=str,
)
def test_the_quadratic_kind_is_its_twin(options):
    X, y = made_up()
    ours = QuadraticDiscriminantAnalysis(store_covariance=True, **options).fit(X, y)
    twin = twins.QuadraticDiscriminantAnalysis(store_covariance=True, **options).fit(X, y)
    for name in "means_", "priors_", "covariance_", "scalings_":
        assert_allclose(getattr(ours, name), getattr(twin, name), 1e-7, 1e-9, err_msg=name)
    assert_allclose(np.abs(ours.rotations_), np.abs(twin.rotations_), atol=1e-7)
    assert_allclose(ours.decision_function(X), twin.decision_function(X), atol=1e-7)


def test_a_class_with_fewer_rows_than_columns_needs_regularisation():
    X, y = made_up(30, 20)
    with pytest.raises(np.linalg.LinAlgError, match="reg_param"):
        QuadraticDiscriminantAnalysis().fit(X, y)
    model = QuadraticDiscriminantAnalysis(reg_param=0.5).fit(X, y)
    for k, scores in enumerate(model.decision_function(X).T):
        covariance = (np.cov(X[y == k].T, bias=True) + np.eye(20)) / 2
        density = multivariate_normal(X[y == k].mean(axis=0), covariance).logpdf(X)
        assert_allclose(scores - 10 * np.log(2 * np.pi), density + np.log(np.mean(y == k)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shrinkage": 0.1}, "takes no shrinkage"),
        ({"solver": "lsqr", "shrinkage": 0.1, "covariance_estimator": OAS()}, "not both"),
        ({"priors": [0.5, 0.5]}, "each of the 3"),
        ({"n_components": 3}, "here 2"),
    ],
)
def test_settings_that_cannot_work_are_named(options, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        LinearDiscriminantAnalysis(**options).fit(*made_up())


def test_a_new_solver_leaves_nothing_of_the_last():
    X, y = made_up()
    model = LinearDiscriminantAnalysis().fit(X, y).set_params(solver="eigen").fit(X, y)
    assert_allclose(model.transform(X), X @ model.scalings_[:, :2])
