"""A `Model` in scikit-learn's tools, and a run's predictions beside its input. All is made up."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import inspection, metrics
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

import classwise as cw
from tests.made_up import applicants

QUICK = {"models": "logistic", "folds": 2}
ROWS = applicants().to_pandas().astype({"income": float})
X, y = ROWS.drop(columns="approved"), ROWS["approved"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "made-up.classwise"
    cw.train(ROWS, "approved", **QUICK).model.save(path)
    return cw.load(path)


@pytest.mark.parametrize(
    "names", [("no", "yes"), ("b", "Z"), (10, 9), (True, False), (2.0, -1.0)], ids=str
)
def test_scorers_agree_with_evaluate(names):
    labels = np.array(names)[(y == "yes").astype(int)]
    rows = X.assign(label=labels)
    model = cw.train(rows, "label", **QUICK).model
    expected = model.evaluate(rows).metrics
    assert model.score(X, labels) == pytest.approx(expected["accuracy"].value)
    for scorer, metric in [("roc_auc",) * 2, ("accuracy",) * 2, ("neg_log_loss", "log_loss")]:
        found = metrics.get_scorer(scorer)(model, X, labels)
        assert abs(found) == pytest.approx(expected[metric].value, abs=1e-6)


def test_scorers_of_several_classes_and_labels():
    rows = X.assign(a=(y == "yes") * 1, b=(X["noise"] > 0) * 1, c=X.index % 2)
    model, truth = cw.train(rows, [*"abc"], **QUICK).model, rows[[*"abc"]].to_numpy()
    expected = metrics.roc_auc_score(truth, model.predict_proba(X))
    assert metrics.get_scorer("roc_auc")(model, X, truth) == pytest.approx(expected)
    assert model.score(X, truth) == (model.predict(X) == truth).all(axis=1).mean()
    rows = X.assign(grade=np.array(list("cab"))[truth[:, :2].sum(axis=1)], approved=y)
    model = cw.train(rows, "grade", ignore="approved", **QUICK).model
    assert metrics.get_scorer("roc_auc_ovr")(model, X, rows["grade"]) > 0.7
    model, truth = cw.train(rows, ["grade", "approved"], **QUICK).model, rows[["grade", "approved"]]
    assert model.score(X, truth) == (model.predict(X) == truth).all(axis=1).mean()


def test_importance_and_dependence(model):
    found = inspection.permutation_importance(model, X, y, n_repeats=2, random_state=0)
    importance = dict(zip(X, found.importances_mean, strict=True))
    assert importance["income"] > 0.05 > abs(importance["noise"])
    curve = inspection.partial_dependence(model, X, ["income"], grid_resolution=3)
    means = [model.predict_proba(X.assign(income=v))[:, 1].mean() for v in curve.grid_values[0]]
    assert_allclose(curve.average[0], means)


def test_displays(model):
    def axes():
        return {"ax": Figure().subplots()}

    auc = model.evaluate(ROWS).metrics["roc_auc"].value
    assert metrics.RocCurveDisplay.from_estimator(model, X, y, **axes()).roc_auc == pytest.approx(
        auc
    )
    shown = metrics.ConfusionMatrixDisplay.from_estimator(model, X, y, **axes())
    assert shown.confusion_matrix.trace() == (model.predict(X) == y).sum()
    for display in metrics.PrecisionRecallDisplay, metrics.DetCurveDisplay, CalibrationDisplay:
        assert display.from_estimator(model, X, y, **axes()).pos_label == "yes"
    shown = inspection.PartialDependenceDisplay.from_estimator(
        model, X, ["debt", "region"], categorical_features=["region"], grid_resolution=3, **axes()
    )
    assert len(shown.pd_results) == 2
    pair = cw.train(ROWS[["income", "debt", "approved"]], "approved", **QUICK).model
    for rows in X[["debt", "income"]], X[["income", "debt"]].to_numpy():
        shown = inspection.DecisionBoundaryDisplay.from_estimator(
            pair, rows, grid_resolution=5, **axes()
        )
        assert np.ptp(shown.response) > 0.8


def test_a_frozen_model_is_calibrated_and_thresholded_but_never_fitted(model):
    with pytest.raises(TypeError, match="AutoClassifier"):
        model.fit(X, y)
    strict = FixedThresholdClassifier(FrozenEstimator(model), threshold=0.9).fit(X, y)
    assert ((strict.predict(X) == "yes") == (model.predict_proba(X)[:, 1] >= 0.9)).all()
    assert CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y).score(X, y) > 0.75


def test_loading_and_predicting_leave_scikit_learn_unimported(tmp_path):
    rows = {"x": np.random.default_rng(0).normal(size=200)}
    model = cw.train(rows | {"y": abs(rows["x"]) > 1}, "y", models="discriminant", folds=2).model
    assert "quadratic" in model.trained.name
    model.save(tmp_path / "model")
    code = "import sys, classwise; print(classwise.load(sys.argv[1]).predict({'x': [0, -3]}))"
    code += "; assert 'sklearn' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], text=True)
    assert printed.split() == ["[False", "True]"]


@pytest.mark.parametrize("form", ["pandas", "polars", "file"])
@pytest.mark.parametrize("options", [{}, {"order_by": "day"}], ids=["shuffled", "time"])
def test_predictions_join_the_input_although_rows_were_left_out(form, options, tmp_path):
    position = np.arange(len(ROWS))
    rows = ROWS.assign(approved=y.where(position % 7 > 0), w=position % 5, day=-position)
    rows.index = position[::-1] + 1000
    rows.to_csv(tmp_path / "rows.csv", index=False)
    data = {"pandas": rows, "polars": pl.from_pandas(rows), "file": tmp_path / "rows.csv"}[form]
    found = cw.train(data, "approved", weight="w", **options, **QUICK).predictions
    assert (found["row"] == found["index"] + 1).all()
    joined = rows.iloc[found["index"]]
    assert joined["approved"].tolist() == found["actual"].to_list()
    assert joined["w"].min() > 0 and len(joined) > len(rows) / 4
    joined = pl.from_pandas(rows).with_row_index().join(found, on="index")
    assert joined.height == found.height and (joined["approved"] == joined["actual"]).all()


def test_predictions_skip_a_ragged_row_and_the_copies_of_test_rows(tmp_path):
    lines = ROWS.to_csv(index=False).splitlines()
    (path := tmp_path / "rows.csv").write_text("\n".join([*lines[:9], "1,2", "", *lines[9:]]))
    found = cw.train(path, "approved", test=ROWS[20:60], **QUICK).predictions
    assert found.height <= len(ROWS) - 40
    for labels in cw.read(path)["approved"].to_numpy(), pd.read_csv(path)["approved"].to_numpy():
        assert labels[found["index"]].tolist() == found["actual"].to_list()
