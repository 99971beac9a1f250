"""`as_sklearn` gives scikit-learn's own class, with the same answers. The rows are made up."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.utils import get_tags

import classwise as cw
from classwise.classifiers.base import Estimator
from tests.classifiers.estimators import ENTRIES, every_twin

pytestmark = pytest.mark.filterwarnings(
    "error::FutureWarning",
    "error::UserWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    # scikit-learn's own GradientBoostingClassifier.apply gives this for any frame.
    "ignore:X has feature names, but DecisionTreeRegressor",
)

BY_NAME = {entry.name: entry for entry in ENTRIES}
X, y = BY_NAME["SVC"].data()
HIST = BY_NAME["HistGradientBoostingClassifier"]


def assert_same_answers(model, rows):
    twin = model.as_sklearn()
    assert type(twin).__name__ == type(model).__name__
    saved = pickle.dumps(twin)
    assert b"classwise" not in saved
    twin = pickle.loads(saved)
    for method in "predict_proba", "decision_function", "apply", "predict":
        assert hasattr(twin, method) == hasattr(model, method)
        if hasattr(model, method):
            expected, found = (np.asarray(getattr(one, method)(rows)) for one in (model, twin))
            if expected.dtype.kind == "f":
                assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
            else:
                assert_array_equal(found, expected)
    return twin


def without_tied_votes(entry):
    return entry.build(weights="distance") if "Neighbors" in entry.name else entry.build()


@every_twin
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_frame_with_named_classes(entry, n_classes):
    rows, labels = entry.data(n_classes=n_classes)
    frame = pd.DataFrame(rows).add_prefix("x")
    labels = labels if "Regressor" in entry.name else np.array(list("dbca"))[labels]
    model = without_tied_votes(entry).fit(frame[:200], labels[:200])
    twin = assert_same_answers(model, frame[200:])
    assert list(twin.feature_names_in_) == list(frame.columns)
    if hasattr(twin, "feature_importances_"):
        assert_allclose(twin.feature_importances_, model.feature_importances_, atol=1e-6)
    assert clone(twin).fit(frame, labels).score(frame, labels) > 0.5


@every_twin
@pytest.mark.parametrize("is_sparse", [False, True])
def test_float32_and_sparse_rows(entry, is_sparse):
    rows, labels = entry.data()
    rows, model = rows.astype(np.float32), without_tied_votes(entry)
    is_sparse &= get_tags(model).input_tags.sparse
    model.fit(sparse.csr_array(rows[:200]) if is_sparse else rows[:200], labels[:200])
    assert_same_answers(model, rows[200:])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LogisticRegression", {"penalty": "l1", "alpha": 5}),
        ("LogisticRegression", {"penalty": None}),
        ("SGDClassifier", {"loss": "log_loss", "average": True, "alpha": 0.1}),
        ("SGDClassifier", {"loss": "modified_huber", "alpha": 0.1}),
        ("SVC", {"kernel": "linear", "break_ties": False}),
        ("SVC", {"kernel": "poly", "coef0": 1, "class_weight": "balanced"}),
        ("SVC", {"kernel": laplacian_kernel}),
        ("SVC", {"decision_function_shape": "ovo", "break_ties": False}),
        ("KNeighborsRegressor", {"metric": "cosine", "algorithm": "kd_tree"}),
        ("DecisionTreeClassifier", {"ccp_alpha": 0.01, "class_weight": {0: 3}}),
        ("RandomForestClassifier", {"max_leaf_nodes": 5, "criterion": "entropy"}),
        ("GradientBoostingClassifier", {"init": "zero", "subsample": 0.5}),
        ("HistGradientBoostingClassifier", {"multi_strategy": "multi_output_tree"}),
        ("HistGradientBoostingClassifier", {"symmetric": True, "max_bins": 8}),
        ("MLPClassifier", {"scale_inputs": True, "dropout": 0.2, "learning_rate": "cosine"}),
        ("MLPClassifier", {"average": 0.3}),
    ],
)
def test_other_hyperparameters(name, parameters):
    assert_same_answers(BY_NAME[name].build(**parameters).fit(X[:200] + 3, y[:200]), X[200:] + 3)


def test_the_twin_of_logistic_regression_would_fit_the_same_penalty():
    model = cw.LogisticRegression(penalty="elasticnet", l1_ratio=0.5, alpha=20).fit(X, y)
    assert_allclose(clone(model.as_sklearn()).fit(X, y).coef_, model.coef_, atol=0.02)


def test_the_exponential_loss_and_a_precomputed_kernel():
    assert_same_answers(cw.GradientBoostingClassifier(loss="exponential").fit(X, y == 0), X)
    assert_same_answers(cw.SVC(kernel="precomputed").fit(X @ X.T, y), X[:50] @ X.T)


@pytest.mark.parametrize(
    "name",
    ["DecisionTreeClassifier", "ExtraTreesClassifier", "KNeighborsClassifier", "MLPClassifier"],
)
def test_several_labels(name):
    labels = np.column_stack([y == 0, X[:, 0] > 0]).astype(int)
    assert_same_answers(BY_NAME[name].build().fit(X[:200], labels[:200]), X[200:])


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier", HIST.name])
def test_missing_values(name):
    rows = np.where(X == 0, np.nan, X)
    assert_same_answers(BY_NAME[name].build().fit(rows[:200], y[:200]), rows[200:])


@pytest.mark.parametrize("name", ["RandomForestClassifier", "GradientBoostingClassifier"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_that_lie_on_a_threshold(name, dtype):
    model = BY_NAME[name].build().fit(X.round(1).astype(dtype), y)
    assert_same_answers(model, ((X * 20).round() / 20).astype(dtype))


@pytest.mark.parametrize("library", [pd, pl, None], ids=["pandas", "polars", "codes"])
def test_categories(library):
    codes = (y + np.arange(len(y)) % 2 * 3) * 9.0
    codes[::7], codes[250:260] = np.nan, 100  # The last is unseen.
    rows = np.column_stack([X[:, 0], codes, X[:, 1]])
    if library:
        colours = [None if np.isnan(code) else f"colour {code}" for code in codes]
        colours = library.Series(colours, dtype="category" if library is pd else pl.Categorical)
        rows = library.DataFrame({"a": X[:, 0], "colour": colours, "b": X[:, 1]})
    model = HIST.build(categorical_features="from_dtype" if library else [1])
    assert model.fit(rows[:200], y[:200]).feature_importances_[1] > 0.3
    assert_allclose(model.as_sklearn().predict_proba(rows), model.predict_proba(rows))


def test_categories_of_a_frame_with_numbered_columns():
    for labels in list("rgb"), [5, 300, -1]:
        rows = pd.DataFrame({0: X[:, 0], 1: pd.Categorical(np.array(labels)[y])})
        model = HIST.build().fit(rows, y)
        assert_allclose(model.as_sklearn().predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize(
    ("model", "rows", "reason"),
    [
        (cw.SVC(probability=True), X, "probability=False"),
        (cw.SVC(decision_function_shape="ovo"), X, "break ties"),
        (cw.MLPClassifier(activation="silu", max_iter=2), X, "silu"),
        (cw.MLPClassifier(n_frequencies=2, max_iter=2), X, "n_frequencies"),
        (cw.GaussianNB(var_smoothing=0), X * np.arange(8), "constant column"),
        (cw.DecisionTreeClassifier(), X + 1.7e9, "float32"),
        (cw.RandomForestClassifier(3), X * 1e-9 - 1, "float32"),
        (cw.GradientBoostingClassifier(n_estimators=2), X + 1.7e9, "float32"),
    ],
)
def test_a_model_with_no_exact_twin_says_why(model, rows, reason):
    with pytest.raises(NotFittedError):
        model.as_sklearn()
    with pytest.raises(ValueError, match=reason):
        model.fit(rows, y).as_sklearn()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_columns_with_a_value_for_each_row(form):
    rows = np.random.default_rng(0).normal(size=(600, 3))
    rows[::9, 1], labels = np.nan, rows[:, 2] > 0
    assert_same_answers(cw.DecisionTreeClassifier().fit(form(rows), labels), rows)
    with pytest.raises(ValueError, match="values of column 2"):
        cw.DecisionTreeClassifier().fit(form(rows + 1e9), labels).as_sklearn()


@pytest.mark.parametrize("name", ["SGDClassifier", "MLPClassifier", "GaussianNB"])
def test_the_twin_can_go_on_learning(name):
    assert BY_NAME[name].build().fit(X, y).as_sklearn().partial_fit(X, y).score(X, y) > 0.7


def test_subclasses():
    class Mine(cw.GaussianNB):
        pass

    class Unlike(Estimator):
        def fit(self):
            self.predictor_ = None
            return self

    assert type(Mine().fit(X, y).as_sklearn()).__name__ == "GaussianNB"
    with pytest.raises(ValueError, match="no estimator like Unlike"):
        Unlike().fit().as_sklearn()


def test_the_whole_workflow_has_no_twin():
    with pytest.raises(ValueError, match="no estimator like AutoClassifier"):
        cw.AutoClassifier().as_sklearn()


def test_the_twin_is_a_copy():
    model = cw.LogisticRegression().fit(X, y)
    model.as_sklearn().coef_[:] = 0
    assert model.coef_.all()


def test_one_module_has_scikit_learns_private_names():
    private = re.compile(r"sklearn[\w.]*(\.| import .*\b)_[a-z]|\b(twin|template)\._[a-z]")
    sources = Path(cw.__file__).parent.rglob("*.py")
    assert [p.name for p in sources if private.search(p.read_text("utf-8"))] == ["private.py"]
