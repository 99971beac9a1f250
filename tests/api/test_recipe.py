import json

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline

import classwise as cw
from classwise.io.table import read_table
from tests.made_up import applicants

ROWS, NEW = applicants(), applicants(seed=1)
FAMILIES = [
    "logistic",
    "tree",
    "boosting",
    "fourier",
    "discriminant",
    "additive",
    "scorecard",
    "linear_svm",
]


@pytest.fixture(scope="module")
def run():
    return cw.train(ROWS, "approved", models=FAMILIES, folds=2)


def uncalibrated(model, rows):
    trained = model.trained
    table = trained.extractor.extract(trained.schema.apply(read_table(rows)).frame)
    pipeline = trained.ensemble.first_pipeline
    return pipeline.predict_encoded(pipeline.encoder.transform(table))


@pytest.mark.parametrize("family", FAMILIES[:-1])
def test_a_recipe_fits_the_model_that_the_run_would_save(run, family):
    recipe = clone(run.recipe(family)).fit(ROWS.drop("approved"), ROWS["approved"])
    expected = uncalibrated(run.refit(family), NEW)
    np.testing.assert_allclose(recipe.predict_proba(NEW), expected, atol=0.02)


def test_every_row_has_a_recipe_and_params(run):
    rows = ROWS.to_pandas()
    for row in run.leaderboard.filter(status="ok").to_dicts():
        recipe = run.recipe(row["model"])
        assert isinstance(recipe, Pipeline)
        scores = cross_val_score(recipe, rows, rows["approved"], cv=2, scoring="roc_auc")
        assert scores.mean() > 0.7 or row["family"] == "baseline"
        assert json.loads(row["params"])
    summary = json.loads(json.dumps(run.to_dict(), allow_nan=False))
    logistic = next(row for row in summary["leaderboard"] if row["family"] == "logistic")
    assert logistic["model"].endswith(f"C={logistic['params']['hyperparameters']['C']:g}")
    assert all(member["params"]["encoding"]["numbers"] for member in summary["members"])


def test_a_recipe_keeps_the_constraints():
    run = cw.train(ROWS, "approved", models="logistic", increasing="debt", positive="yes", folds=2)
    recipe = run.recipe("logistic").fit(ROWS, ROWS["approved"])
    grid = NEW[[0] * 30].with_columns(debt=pl.Series(np.linspace(0, 20_000, 30)))
    assert np.diff(recipe.predict_proba(grid)[:, 1]).min() >= 0
    assert roc_auc_score(NEW["approved"], recipe.predict_proba(NEW)[:, 1]) > 0.7


def test_a_recipe_of_several_targets():
    run = cw.train(ROWS, ["approved", "region"], models="logistic", folds=2)
    recipe = run.recipe("logistic").fit(ROWS, ROWS.select("approved", "region").to_numpy())
    assert (recipe.predict(NEW)[:, 0] == NEW["approved"].to_numpy()).mean() > 0.75
