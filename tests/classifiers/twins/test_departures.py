"""Each estimator has its twin's interface, but for what `docs/departures.md` lists.

A difference is listed if its name is in backticks, under a heading that names the estimator.
"""

import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence
from sklearn.utils import all_estimators

import classwise as cw
from tests.classifiers.estimators import ENTRIES, every_twin

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)

TWINS = dict(all_estimators(["classifier", "regressor"]))
PAGE = (Path(__file__).parents[3] / "docs" / "departures.md").read_text("utf-8")
SIZED_BY_THE_SOLVER = ("support_", "support_vectors_", "dual_coef_", "loss_curve_")
X, y = ENTRIES[0].data()


def listed(name):
    words = set()
    for section in PAGE.split("\n## ")[1:]:
        heading, _, text = section.partition("\n")
        if heading == "All estimators" or f"`{name}`" in heading:
            words.update(re.findall(r"`(\w+)[^`]*`", text))
    return words


def parameters(function):
    """Each parameter's default, and its position if it can be given by position."""
    return {
        name: (repr(one.default), position if one.kind == one.POSITIONAL_OR_KEYWORD else None)
        for position, (name, one) in enumerate(inspect.signature(function).parameters.items())
        if one.kind != one.VAR_KEYWORD
    }


def form(name, value):
    if isinstance(value, list):
        return "list", None if name in SIZED_BY_THE_SOLVER else len(value)
    shape = np.ndim(value) if name in SIZED_BY_THE_SOLVER else np.shape(value)
    return np.asarray(value).dtype.kind, shape


def interface(model):
    """Describe each parameter, method and fitted attribute. A key ends in the name to list."""
    found = {("__init__", name): one for name, one in parameters(type(model)).items()}
    for name in dir(model):
        if name.startswith("_") or not hasattr(model, name):
            continue
        value = getattr(model, name)
        if inspect.ismethod(value):
            found[name,] = "method"
        elif name.endswith("_"):
            found[name,] = form(name, value)
    return found


def differences(model, twin):
    ours, theirs = interface(model), interface(twin)
    for method in [key[0] for key in ours if ours[key] == theirs.get(key) == "method"]:
        for found, owner in (ours, model), (theirs, twin):
            found |= {
                (method, name): one for name, one in parameters(getattr(owner, method)).items()
            }
    pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def test_every_twin_with_a_twin_is_compared():
    assert set(cw.__all__) & set(TWINS) <= {entry.name for entry in ENTRIES if entry.has_twin}


@every_twin
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_difference_of_interface_is_listed(entry, n_classes):
    rows, labels = entry.data(60, n_classes)
    frame = pd.DataFrame(rows).add_prefix("x")
    twin = TWINS[entry.name](**entry.settings).fit(frame, labels)
    found, known = differences(entry.build().fit(frame, labels), twin), listed(entry.name)
    assert {key: pair for key, pair in found.items() if key[-1] not in known} == {}


def test_the_comparison_sees_each_kind_of_difference():
    class Changed(cw.GaussianNB):
        def __init__(self, priors=None, *, var_smoothing=1e-3):
            super().__init__(priors=priors, var_smoothing=var_smoothing)

        def predict(self, rows): ...

    model = Changed().fit(X, y)
    model.class_count_ = model.class_count_[:, None]
    del model.epsilon_
    found = {key[-1] for key in differences(model, TWINS["GaussianNB"]().fit(X, y))}
    assert found - listed("GaussianNB") >= {"priors", "var_smoothing", "rows", "class_count_"}
    assert "epsilon_" in found


@every_twin
def test_the_twins_own_parameters_are_accepted(entry):
    given, ours = TWINS[entry.name](**entry.settings).get_params(), entry.build().get_params()
    given = {name: given[name] for name in given if name in ours or name not in listed(entry.name)}
    rows, labels = entry.data(60)
    model = getattr(cw, entry.name)(**given).fit(rows, labels)
    assert hasattr(model, "predict_proba") == hasattr(TWINS[entry.name](), "predict_proba")


def test_neighbours_take_sparse_labels():
    labels = np.eye(3, dtype=int)[y]
    ours = cw.KNeighborsClassifier().fit(X, sparse.csr_array(labels))
    assert_array_equal(ours.predict(X), TWINS["KNeighborsClassifier"]().fit(X, labels).predict(X))


@pytest.mark.parametrize("labels", [y, y == 0], ids=["three", "two"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GradientBoostingClassifier", {"n_estimators": 3, "max_depth": 2}),
        ("HistGradientBoostingClassifier", {"max_iter": 3, "max_depth": 2}),
    ],
)
def test_partial_dependence_of_boosting_is_in_the_twins_unit(name, options, labels):
    rows = X.round(1)
    models = [kind(**options).fit(rows, labels) for kind in (getattr(cw, name), TWINS[name])]
    first, second = np.argsort(-models[0].feature_importances_)[:2].tolist()
    for features in [first], [second, first]:
        grid = {feature: np.linspace(-2.01, 2.02, 4) for feature in features}
        ours, twin = (partial_dependence(m, rows, features, custom_values=grid) for m in models)
        assert np.ptp(twin["average"]) > 0.01
        assert_allclose(ours["average"], twin["average"], atol=1e-4)


def test_partial_dependence_on_categories_and_of_multi_output_trees():
    frame = pd.DataFrame({"x": X[:, 0], "colour": pd.Categorical(np.array(list("rgb"))[y])})
    options = {"max_iter": 3, "multi_strategy": "multi_output_tree"}
    model = cw.HistGradientBoostingClassifier(**options).fit(frame, y)
    found = model._partial_dependence(frame.to_numpy(), np.array([0, 1]))
    assert_allclose(found.T + model.predictor_.base, model.decision_function(frame))
    curves = partial_dependence(model, frame, ["colour"], categorical_features=["colour"])
    assert_array_equal(curves["grid_values"][0][curves["average"].argmax(axis=1)], list("rgb"))
