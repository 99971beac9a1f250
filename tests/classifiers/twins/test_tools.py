"""The tools that take only scikit-learn's own classes, given `as_sklearn()`."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.tree import export_text, plot_tree

import classwise as cw
from tests.classifiers.estimators import ENTRIES, every_twin_classifier, outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BY_NAME = {entry.name: entry for entry in ENTRIES}
FORESTS = ["DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"]
BOOSTERS = ["GradientBoostingClassifier", "HistGradientBoostingClassifier"]


@pytest.mark.parametrize("name", FORESTS + BOOSTERS)
def test_shap_values_add_up_to_our_output(name):
    shap = pytest.importorskip("shap")
    X, y = BY_NAME[name].data(n_classes=2)
    X[:, 3] = 0
    model = BY_NAME[name].build().fit(X, y)
    explanation = shap.TreeExplainer(model.as_sklearn())(X[:20])
    expected = model.predict_proba(X[:20]) if name in FORESTS else model.decision_function(X[:20])
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, expected, atol=1e-6)
    assert not explanation.values[:, 3].any()


@every_twin_classifier
@pytest.mark.parametrize("n_classes", [2, 3])
def test_onnx_predicts_our_classes(entry, n_classes):
    # skl2onnx 1.20 imports a class that scikit-learn 1.10 has removed.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    X, y = entry.data(n_classes=n_classes)
    X = X.astype(np.int64 if entry.name == "CategoricalNB" else np.float32)
    model = entry.build()
    if entry.name == "KNeighborsClassifier":
        model.set_params(n_neighbors=1)  # No vote is tied.
    twin = model.fit(X[:200], y[:200]).as_sklearn()
    has_proba = hasattr(model, "predict_proba")

    def run(fitted):
        graph = skl2onnx.to_onnx(fitted, X[:1], options={"zipmap": False} if has_proba else None)
        session = runtime.InferenceSession(
            graph.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        return session.run(None, {"X": X[200:]})

    labels, scores = run(twin)
    assert_array_equal(labels.ravel(), model.predict(X[200:]))
    if entry.name == "LinearDiscriminantAnalysis" and n_classes == 2:
        # skl2onnx doubles the log-odds, also of a model that scikit-learn has fitted.
        assert_allclose(scores, run(clone(twin).fit(X[:200], y[:200]))[1], atol=1e-4)
    elif has_proba:
        assert_allclose(scores, model.predict_proba(X[200:]), atol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # MLflow's, of its file store.
@pytest.mark.parametrize("name", ["LogisticRegression", "RandomForestClassifier"])
def test_mlflow_logs_and_loads_the_model(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow")
    X, y = BY_NAME[name].data()
    model = BY_NAME[name].build().fit(X, y)
    with mlflow.start_run():
        # Naming the requirements saves the new process in which MLflow would find them.
        logged = mlflow.sklearn.log_model(
            model.as_sklearn(),
            name="model",
            pip_requirements=["scikit-learn"],
            skops_trusted_types=["sklearn.tree._tree.Tree"],
        )
    assert_allclose(outputs(mlflow.sklearn.load_model(logged.model_uri), X), outputs(model, X))


STEPS = np.arange(12.0)[:, None], np.repeat(["low", "middle", "high"], [3, 4, 5])


def test_export_text():
    text = export_text(cw.DecisionTreeClassifier().fit(*STEPS).as_sklearn(), feature_names=["x"])
    lines = [line.strip("|- ") for line in text.splitlines()]
    assert lines[:5] == ["x <= 6.50", "x <= 2.50", "class: low", "x >  2.50", "class: middle"]
    assert lines[5:] == ["x >  6.50", "class: high"]


def test_plot_tree():
    forest = cw.RandomForestClassifier(2, bootstrap=False).fit(*STEPS).as_sklearn()
    boosted = cw.GradientBoostingClassifier(n_estimators=1).fit(*STEPS)
    trees = (
        cw.DecisionTreeClassifier().fit(*STEPS).as_sklearn(),
        forest[1],
        boosted.estimators_[0, 0],
    )
    for tree in trees:
        root = plot_tree(tree, feature_names=["x"], ax=FigureCanvasAgg(Figure()).figure.subplots())[
            0
        ].get_text()
        assert "x <= 6.5" in root
        assert "samples = 12" in root
