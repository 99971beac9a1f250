from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss

import classwise as cw
from classwise.compare.families import mlp
from classwise.compare.families.size import ProblemSize
from classwise.compare.trials.problem import EncodedRows
from tests.made_up import applicants

SMALL = ProblemSize(300, 100, (2,), 6, (), 0, 0.0, (), core_seconds=100.0)


def made_up(n_rows, seed, n_labels=None):
    """Return rows with weak signal, which a network soon overfits."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6)).astype(np.float32)
    y = (X[:, : n_labels or 1] + rng.normal(size=(n_rows, n_labels or 1)) > 0).astype(np.int32)
    return EncodedRows(X, y if n_labels else y[:, 0], rng.uniform(0.5, 1.5, n_rows))


@pytest.mark.parametrize("n_labels", [None, 3])
def test_each_value_of_the_sweep_is_what_a_fit_of_so_many_epochs_gives(n_labels):
    estimator = mlp._configured(SMALL, frequency_scale=0.15).estimator.set_params(random_state=0)
    sweep, rows = mlp.EpochsSweep((2, 5)), made_up(300, 0, n_labels)
    state = sweep.fit(clone(estimator), rows, None)
    for epochs, proba in zip(sweep.values, sweep.predict(state, rows.X), strict=True):
        alone = rows.fit(clone(estimator).set_params(max_iter=epochs)).predictor_
        assert_array_equal(proba, alone.predict_proba(rows.X))


def test_a_pilot_stops_once_the_network_overfits():
    candidate = mlp._configured(SMALL, frequency_scale=0.15, random_state=0)
    state = candidate.sweep.fit(candidate.estimator, made_up(300, 0), made_up(2000, 1))
    assert 3 <= len(state) < len(candidate.sweep.values) - 1


def test_the_pilots_loss_is_that_at_the_best_temperature():
    train, rows = made_up(300, 0), made_up(500, 1)
    model = train.fit(cw.LogisticRegression())
    logs = model.predict_log_proba(3 * rows.X)  # Overconfident.

    def loss(power):
        return log_loss(rows.y, softmax(power * logs, axis=1), sample_weight=rows.weight)

    scaled = mlp._scaled_loss(model.predictor_, model.classes_, replace(rows, X=3 * rows.X))
    assert scaled == pytest.approx(minimize_scalar(loss, (0.1, 1)).fun, rel=0.005)
    assert scaled < 0.95 * loss(1)


@pytest.mark.parametrize(("rows", "limit"), [(1_500, 1e6), (50_000, 4e6)])
def test_the_networks_of_eight_folds_leave_room_in_the_model_file(rows, limit):
    X = np.random.default_rng(0).normal(size=(20, 300)).astype(np.float32)
    for numbers, layers in product([5, 40, 150, 300], mlp._GRID["layers"][1:]):
        size = replace(SMALL, rows=rows, numbers=numbers)
        model = mlp._configured(size, layers=layers, frequency_scale=0.15).estimator
        model.set_params(max_iter=1).fit(X[:, :numbers], np.arange(20) % 2)
        assert 8 * sum(coef.nbytes for coef in model.coefs_) < limit


def test_a_periodic_network_is_saved_explained_and_repeated(tmp_path, monkeypatch):
    def table(size):
        yield mlp._configured(size, frequency_scale=0.15)

    monkeypatch.setattr(mlp, "MLP", replace(mlp.MLP, table=table, templates={}))
    rows = applicants(300)
    run = cw.train(rows, "approved", models="mlp", folds=2, time_limit=600)
    assert "periodic" in run.chosen
    run.model.save(tmp_path / "model.classwise")
    model, asked = cw.load(tmp_path / "model.classwise"), rows.drop("approved").head(20)
    assert_array_equal(model.predict_proba(asked), run.model.predict_proba(asked))
    assert len(model.explain(asked.head(2))) > 0
    recipe = run.recipe("mlp").fit(rows.drop("approved"), rows["approved"])
    assert run.chosen.endswith(f"epochs={recipe[-1].n_iter_}")
    assert np.abs(recipe.predict_proba(asked) - model.predict_proba(asked)).mean() < 0.1
