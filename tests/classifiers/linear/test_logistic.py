import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import log_softmax
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning

from classwise import LogisticRegression
from classwise.classifiers.linear import hessian
from tests.classifiers.linear.samples import documents, table

# scikit-learn's newest release retires parameters that we keep.
pytestmark = pytest.mark.filterwarnings("error", "ignore:.*was deprecated in:FutureWarning")
Reference = linear_model.LogisticRegression


def objective(model, X, y, weights=1.0):
    coef = model.coef_.astype(np.float64)
    scores = X @ coef.T + model.intercept_
    scores = np.hstack([0 * scores, scores]) if len(coef) == 1 else scores
    loss = -np.sum(weights * log_softmax(scores, axis=1)[np.arange(len(y)), y])
    penalty = (1 - model.l1_ratio) * np.sum(coef**2) / 2 + model.l1_ratio * np.abs(coef).sum()
    return loss + penalty / (1 if model.C == "deprecated" else model.C)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"C": np.inf}, {"fit_intercept": False}, {"class_weight": "balanced"}]
)
def test_coefficients_are_scikit_learns(form, n_classes, options):
    X, y, weights = table(n_classes)
    X = X[:, :6]
    ours = LogisticRegression(tol=1e-10, **options).fit(form(X), y, weights)
    reference = Reference(tol=1e-10, solver="newton-cg", **options).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, reference.coef_, atol=1e-6)
    np.testing.assert_allclose(ours.predict_proba(form(X)), reference.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_l1_reaches_scikit_learns_objective_with_exact_zeros(n_classes, l1_ratio):
    X, y, _ = table(n_classes)
    ours = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(X, y)
    reference = Reference(C=0.1, l1_ratio=l1_ratio, solver="saga", tol=1e-8, max_iter=9999).fit(
        X, y
    )
    assert objective(ours, X, y) == pytest.approx(objective(reference, X, y), rel=1e-5)
    assert np.sum(ours.coef_ == 0) >= max(np.sum(reference.coef_ == 0) - 2, 1)


@pytest.mark.parametrize(
    ("n", "d", "n_classes", "form"),
    [
        (20_000, 12, 2, np.asarray),  # A sampled Hessian.
        (400, 150, 20, np.asarray),  # One Hessian for all classes.
        (150, 2000, 3, np.asarray),  # A diagonal.
        (150, 2000, 2, sparse.csr_array),
        (150, 2000, 3, sparse.csr_array),
    ],
)
def test_float32_reaches_the_objective_with_each_preconditioner(n, d, n_classes, form):
    X, y, _ = table(n_classes, n, d)
    ours = LogisticRegression(C=0.1).fit(form(X.astype(np.float32)), y)
    reference = Reference(C=0.1, tol=1e-8, solver="newton-cg").fit(X, y)
    assert objective(ours, X, y) == pytest.approx(objective(reference, X, y), rel=1e-4)


def test_unscaled_columns_converge_by_default():
    X, y = load_breast_cancer(return_X_y=True)
    ours, reference = (
        LogisticRegression().fit(X, y),
        Reference(solver="newton-cholesky", tol=1e-9).fit(X, y),
    )
    assert objective(ours, X, y) == pytest.approx(objective(reference, X, y), rel=1e-6)


def test_penalty_names_mean_what_l1_ratio_and_c_do():
    X, y, _ = table()
    for named, plain in [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l2", "solver": "sag"}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ]:
        first, second = (LogisticRegression(**options).fit(X, y) for options in (named, plain))
        np.testing.assert_array_equal(first.coef_, second.coef_)
    with pytest.warns(UserWarning, match="overrules"):
        LogisticRegression("l2", l1_ratio=0.5).fit(X, y)
    with pytest.raises(ValueError, match="l1_ratio"):
        LogisticRegression("elasticnet", l1_ratio=None).fit(X, y)


def test_liblinear_penalises_the_intercept():
    X, y, _ = table()
    options = {"solver": "liblinear", "C": 0.01, "tol": 1e-9, "intercept_scaling": 2}
    ours, reference = LogisticRegression(**options).fit(X, y), Reference(**options).fit(X, y)
    np.testing.assert_allclose(ours.intercept_, reference.intercept_, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_timestamps_are_told_apart(form):
    X, y = form(1_700_000_000 + np.arange(40.0)[:, None]), np.repeat([0, 1], 20)
    assert LogisticRegression().fit(X, y).score(X, y) == 1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-1e9, 1e9), st.integers(-8, 8), st.sampled_from([2, 3]))
def test_without_a_penalty_shift_and_scale_change_nothing(shift, power, n_classes):
    X, y, _ = table(n_classes)
    X = np.column_stack([X[:, :5], np.full(len(X), 0.1)])
    moved = (X + shift) * 10.0**power
    plain, other = (LogisticRegression(None, tol=1e-8).fit(data, y) for data in (X, moved))
    np.testing.assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("y", [[0, 0, 1, 1], [0, 1, 1, 2]])
def test_separable_classes_end_finite_with_a_warning(dtype, y):
    X = np.array([[-2], [-1], [1], [2]], dtype)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(penalty=None).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.predict(X).tolist() == y


def test_a_warm_start_reaches_the_same_optimum_sooner():
    X, y, _ = table(4)
    X[:, 0] += 1e6
    warm = LogisticRegression(C=0.9, warm_start=True).fit(X, y).set_params(C=1.0).fit(X, y)
    cold = LogisticRegression().fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    assert objective(warm, X, y) == pytest.approx(objective(cold, X, y), rel=1e-5)
    with pytest.raises(ValueError, match="start from"):
        warm.fit(X[:, :3], y)


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        assert LogisticRegression(max_iter=1).fit(*table()).n_iter_ == [1]


def test_editing_the_coefficients_edits_the_model():
    X, y, _ = table()
    model = LogisticRegression().fit(X, y)
    model.coef_, model.intercept_ = np.ones((1, 12)), np.array([2.0])
    np.testing.assert_allclose(model.sparsify().decision_function(X), X.sum(axis=1) + 2)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_l1_converges_on_collinear_one_hot_columns(n_classes):
    X, y, _ = table(n_classes, 600)
    X = np.hstack([np.eye(5)[np.digitize(column, [-2, -1, 1, 2])] for column in X.T[:6]])
    ours = LogisticRegression(l1_ratio=1).fit(X, y)
    reference = Reference(l1_ratio=1, solver="saga", tol=1e-7, max_iter=9999, random_state=0).fit(
        X, y
    )
    assert objective(ours, X, y) == pytest.approx(objective(reference, X, y), rel=1e-5)


def test_float32_copes_with_extreme_scales_and_absurd_ones_are_refused():
    X, y, _ = table()
    X = X[:, :4]
    scaled = (X * [1e20, 1e-20, 1, 1e8]).astype(np.float32)
    plain, other = (LogisticRegression(None).fit(data, y) for data in (X, scaled))
    np.testing.assert_allclose(other.predict_proba(scaled), plain.predict_proba(X), atol=2e-3)
    with pytest.raises(ValueError, match="Column 2"):
        LogisticRegression().fit(X * [1, 1, 1e200, 1], y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [{"l1_ratio": 1}, {"l1_ratio": 0.5}, {"l1_ratio": 1, "fit_intercept": False}],
    ids=str,
)
def test_l1_on_wide_data_meets_the_kkt_conditions(form, options):
    X, y, weights = table(2, 150, 900)
    X[:, 5] += 1e4 * options.get("fit_intercept", True)
    model = LogisticRegression(C=2, tol=1e-9, **options).fit(form(X), y, weights)
    residuals, coef = 2 * weights * (model.predict_proba(X)[:, 1] - y), model.coef_[0]
    share = options["l1_ratio"]
    slopes = residuals @ (X - X.mean(axis=0) * model.fit_intercept) + (1 - share) * coef
    assert 10 < np.count_nonzero(coef) < 300
    np.testing.assert_allclose(slopes[coef != 0], -share * np.sign(coef[coef != 0]), atol=1e-3)
    assert np.abs(slopes[coef == 0]).max() < share + 1e-3
    assert abs(residuals.sum()) < 1e-3 if model.fit_intercept else model.intercept_[0] == 0


def test_l1_on_wide_data_starts_warm_even_from_far_away():
    X, y, _ = table(2, 100, 600)
    model = LogisticRegression(l1_ratio=1, warm_start=True).fit(X, y)
    best, cold = model.predict_proba(X), model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] <= 2 < cold
    model.coef_ = -300 * model.coef_
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), best, atol=1e-2)


def test_separable_classes_with_rare_columns_converge_under_a_weak_penalty():
    X, y = load_digits(return_X_y=True)
    model = LogisticRegression(C=1e4).fit(X, y)
    reference = Reference(C=1e4, solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert objective(model, X, y) < 1.001 * objective(reference, X, y)


def test_curvature_taken_a_few_classes_at_a_time_changes_nothing(monkeypatch):
    X, y, _ = table(19, 600)
    whole = LogisticRegression().fit(X, y)
    monkeypatch.setattr(hessian, "_BATCH_ELEMENTS", 0)
    np.testing.assert_array_equal(LogisticRegression().fit(X, y).coef_, whole.coef_)


def test_alpha_is_the_inverse_of_c():
    X, y, _ = table()
    by_c = LogisticRegression(C=0.25).fit(X, y).coef_
    unset = dict.fromkeys(["C", "dual", "intercept_scaling"], "deprecated")
    for options in {}, unset | {"solver": "auto"}:
        np.testing.assert_array_equal(LogisticRegression(alpha=4, **options).fit(X, y).coef_, by_c)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(alpha=4, C=2).fit(X, y)


def test_a_warning_names_the_line_that_called_fit():
    with pytest.warns(ConvergenceWarning) as caught:
        LogisticRegression(penalty=None).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("C", "share"), [(1e-6, 1e-5), (1, 1e-5), (100, 1e-4), (1e4, 1e-3)])
@pytest.mark.parametrize("rare", [False, True])
def test_two_classes_of_text_end_near_the_optimum(dtype, C, share, rare):
    X, y, weights = documents()
    y = (np.arange(len(y)) < 4).astype(int) if rare else y
    ours = LogisticRegression(C=C, max_iter=300).fit(X.astype(dtype), y, weights)
    reference = Reference(C=C, tol=1e-10, solver="newton-cg").fit(X, y, weights)
    best = objective(reference, X, y, weights)
    assert objective(ours, X, y, weights) == pytest.approx(best, rel=share)


@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"solver": "liblinear", "intercept_scaling": 2}]
)
def test_two_classes_of_text_have_scikit_learns_coefficients(options):
    X, y, weights = documents()
    ours = LogisticRegression(tol=1e-14, **options).fit(X, y, weights)
    reference = Reference(tol=1e-10, **{"solver": "newton-cg"} | options).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, reference.coef_, atol=1e-6)
    np.testing.assert_allclose(ours.intercept_, reference.intercept_, atol=1e-6)


@pytest.mark.parametrize("n_before", [0, 800])
def test_an_unscaled_column_beside_text_does_not_stop_convergence(n_before):
    X, y, _ = documents(n=1000)
    X = sparse.vstack([X[:n_before], X], format="csr")
    y = np.concatenate([y[:n_before], y])
    column = np.random.default_rng(0).uniform(0, 90, (len(y), 1))
    column[:n_before] = 0  # Then the first rows do not show it.
    X = sparse.hstack([X, column], format="csr")
    ours, reference = (
        LogisticRegression().fit(X, y),
        Reference(tol=1e-10, solver="newton-cg").fit(X, y),
    )
    assert objective(ours, X, y) == pytest.approx(objective(reference, X, y), rel=1e-5)
