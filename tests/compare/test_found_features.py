"""A run names the found features that it relies on, and explains them in the user's columns."""

import json

import numpy as np
import polars as pl
import pytest

import classwise as cw
from classwise.compare.findings.found import found_features
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.trials.cross_validation import cross_validate
from classwise.compare.trials.problem import View
from classwise.compare.trials.trial import Candidate, run_on_threads
from classwise.features.encode import Encoding
from classwise.model.ensemble import Ensemble
from tests.model.make_fixtures import wages


def test_a_run_names_the_ratio_that_decides(tmp_path):
    rng = np.random.default_rng(0)
    values = np.exp(rng.normal(0, 2, 900) + rng.normal(0, 0.4, (4, 900)))
    rows = pl.DataFrame(dict(zip(["debt", "income", "rent", "savings"], values, strict=True)))
    y = values[0] / values[1] > 1.3
    data = rows.with_columns(late=y)
    run = cw.train(data, "late", models="boosting", folds=3, time_limit=20, out=tmp_path / "run")

    first = json.loads((tmp_path / "run/results.json").read_bytes())["found_features"][0]
    assert first["formula"] == "debt ÷ income" and first["columns"] == ["debt", "income"]
    assert first["rise"]["low"] > 0.3
    assert "debt divided by income" in (tmp_path / "run/report.html").read_text("utf-8")
    assert set(run.importance()["column"][:2]) == {"debt", "income"}
    assert (cw.load(tmp_path / "run").predict(rows) == y).mean() > 0.98
    assert (
        run.recipe("boosting").fit(rows[:600], y[:600]).predict(rows[600:]) == y[600:]
    ).mean() > 0.97


def test_a_sparse_matrix_gives_the_rises_of_a_dense_one():
    problem = cw.train(wages(), "short", models="bayes", folds=2, shuffle=True).comparison.problem
    rises = []
    for categories in ("onehot", "sparse"):
        view = View(Encoding(categories=categories, arithmetic=4))
        candidate = Candidate("", cw.LogisticRegression(tol=1e-8), view)
        result = cross_validate(problem, candidate, run_on_threads)
        chosen = RankedModel(problem, "", "logistic", (result,), np.ones(1), result.predictions)
        found = found_features(chosen, Ensemble((result.member,), np.ones(1)))
        rises.append({one.columns: one.rise.value for one in found})
    assert set(rises[0]) >= {("pay", "rent"), ("pay", "trade")}
    assert rises[1] == pytest.approx(rises[0], rel=0.05)
