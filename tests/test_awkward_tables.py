"""Tiny, degenerate and messy tables, through a trained model."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import classwise as cw
from classwise.io.writers import write_table
from examples.make_loans import clean_loans, messy_loans
from tests.made_up import applicants, numbers

EXAMPLE = Path(__file__).parents[1] / "examples" / "loans.csv"
Y = np.arange(40) % 2
X = 6 * Y[:, None] + np.random.default_rng(0).normal(size=(40, 2))
ROWS = numbers(X, Y)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS[:4], {}),
        (ROWS.with_columns(rare=pl.Series([1.5] + [None] * 39)), {"keep": "rare"}),
        (numbers(X * 1e300, Y), {}),
        (numbers(X * 1e-300, Y), {}),
        (ROWS.with_columns(w=1.0 * (np.arange(40) < 6)), {"weight": "w"}),
        (ROWS.with_columns(g=np.arange(40) % 4), {"group": "g"}),
        (ROWS.with_columns(t=100 * Y + np.arange(40)), {"order_by": "t"}),
        (ROWS, {"holdout": 0.05}),
    ],
    ids=["four", "one filled", "huge", "tiny", "zeros", "pure groups", "sorted", "two scored"],
)
def test_no_family_fails_on_a_degenerate_table(rows, options):
    run = cw.train(rows, "y", models=["logistic", "tree", "bayes", "boosting"], **options)
    assert "failed" not in run.leaderboard["status"]
    proba = run.model.predict_proba(rows)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert run.model.predict(rows).tolist() == proba.argmax(axis=1).tolist() == rows["y"].to_list()
    assert run.model.predict_proba(rows[:0]).shape == (0, 2)


def test_rows_without_weight_are_as_if_absent():
    rows = applicants(200).with_columns(w=1.0)
    ghosts = applicants(100, seed=1).with_columns(region=pl.lit("secret"), w=0.0)
    plain, padded = (
        cw.train(table, "approved", models="logistic", weight="w")
        for table in (rows, pl.concat([ghosts, rows]))
    )
    np.testing.assert_array_equal(padded.model.predict_proba(rows), plain.model.predict_proba(rows))
    assert "Left out 100 rows with a weight of 0." in padded.notes
    assert padded.predictions["row"].to_list() == list(range(101, 301))


def test_many_numbered_classes_with_few_rows_each_are_no_quantity():
    rng, y = np.random.default_rng(0), np.arange(480) % 120
    rows = numbers(30 * rng.normal(size=(120, 4))[y] + rng.normal(size=(480, 4)), y)
    assert (cw.train(rows, "y", models="bayes", folds=2).model.predict(rows) == y).mean() > 0.95
    with pytest.raises(cw.InputError, match="regression"):
        cw.train(rows.with_columns(y=rng.normal(500, 40, 480).astype(int)), "y")


def test_the_messy_loan_file_scores_as_its_clean_twin():
    fresh = clean_loans(2000, seed=5)
    messy = cw.train(EXAMPLE, "approved", models="logistic").model
    twin = cw.train(clean_loans(800, seed=1), "approved", models="logistic").model
    proba = messy.predict_proba(messy_loans(fresh, seed=6))
    np.testing.assert_allclose(proba, twin.predict_proba(fresh))
    assert roc_auc_score(fresh["approved"], proba[:, 1]) > 0.8


def test_a_file_saved_again_by_a_german_spreadsheet_predicts_the_same(tmp_path):
    table = clean_loans(120, seed=0)
    model = cw.train(table, "approved", models="logistic", folds=2).model
    settings = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%y"}
    table.write_csv(tmp_path / "a.csv", **settings)
    np.testing.assert_array_equal(
        model.predict_proba(tmp_path / "a.csv"), model.predict_proba(table)
    )


def test_a_prediction_as_an_array_logs_the_cells_that_it_could_not_read(caplog):
    table = clean_loans(120, seed=0)
    model = cw.train(table, "approved", models="logistic", folds=2).model
    model.predict(table.row(0, named=True) | {"age": "old"})
    assert "age: 'old' is not a number" in caplog.text


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_a_table_gives_the_same_predictions_in_every_format(tmp_path, suffix):
    table, path = clean_loans(120, seed=0), tmp_path / f"a.{suffix}"
    write_table([table], path)
    original, saved = (
        cw.train(source, "approved", models="logistic", folds=2).model for source in (table, path)
    )
    for model, source in ((saved, path), (saved, table), (original, path)):
        np.testing.assert_array_equal(model.predict_proba(source), original.predict_proba(table))
