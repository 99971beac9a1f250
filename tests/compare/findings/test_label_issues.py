import re

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import RepeatedKFold

import classwise as cw

QUICK = {"models": "logistic", "folds": 3}
FLIPPED = [7, 150, 299]  # From 0.


def clusters(classes, n=300):
    """Return classes that lie far apart, their true labels, and labels with three mistakes."""
    k = np.arange(n) % len(classes)
    X = np.random.default_rng(0).normal(size=(n, 3)) + 8 * np.eye(3)[k]
    noisy = k.copy()
    noisy[FLIPPED] = (k[FLIPPED] + 1) % len(classes)
    return pl.from_numpy(X, orient="row"), pl.Series(classes)[k], pl.Series(classes)[noisy]


@pytest.mark.parametrize("classes", [["=no", "yes"], [3, 5, 8], [False, True]])
def test_rows_are_counted_as_in_the_table_although_some_are_left_out(classes):
    X, true, noisy = clusters(classes)
    rows = X.with_columns(y=noisy.clone().scatter([0, 1, 100], None), w=np.arange(300) != 5)
    run = cw.train(rows.cast({"w": pl.Int64}), "y", weight="w", shuffle=True, **QUICK)
    issues = run.label_issues()
    assert issues.columns == ["row", "label", "likely", "probability"]
    assert issues["probability"].is_sorted(descending=True)
    assert issues.sort("row").drop("probability").rows() == [
        (row + 1, noisy[row], true[row]) for row in FLIPPED
    ]
    for row, label, _, probability in issues.rows():
        own = run.predictions.filter(row=row)[f"probability_{label}"].item()
        assert probability == pytest.approx(1 - own, abs=1e-6)


def test_a_row_that_is_scored_twice_is_listed_once():
    X, _, noisy = clusters(["a", "b"])
    folds = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    run = cw.train(X.with_columns(y=noisy), "y", models="logistic", folds=folds)
    assert sorted(run.label_issues()["row"] - 1) == FLIPPED


def test_several_labels_name_the_one_in_doubt():
    X, true, noisy = clusters(["a", "b", "c"])
    rows = X.with_columns(cat=noisy == "c", dog=true == "a")
    run = cw.train(rows, ["cat", "dog"], keep="column_*", **QUICK)
    found = run.label_issues().sort("row").drop("probability").rows()
    assert found == [(8, "cat", "not cat"), (300, "not cat", "cat")]


def test_rows_leave_the_run_only_with_show_rows(tmp_path):
    X, _, noisy = clusters(["=no", "yes"])
    rows, options = X.with_columns(y=noisy), QUICK | {"out": tmp_path, "overwrite": True}
    # The threshold turns most decisions, and changes no label's doubt.
    run = cw.train(rows, "y", show_rows=True, threshold=0.9999, **options)
    listed = run.label_issues()["row"].to_list()
    saved = pl.read_csv(tmp_path / "label-issues.csv")
    assert saved["row"].to_list() == listed and set(saved["label"]) == {"'=no", "yes"}
    page = (tmp_path / "report.html").read_text("utf-8")
    assert list(map(int, re.findall(r"Row (\d+) is", page))) == listed

    run = cw.train(rows, "y", **options)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Of 300 labels, the model doubts 3" in page and not re.search(r"Row \d+ is", page)
    assert run.to_dict()["label_issues"] == {"labels": 300, "doubted": 3, "confident": 3}
    assert not (tmp_path / "label-issues.csv").exists()

    (own := tmp_path / "own").mkdir()
    (own / "label-issues.csv").write_text("checked by me")
    with pytest.raises(cw.InputError, match=r"already holds label-issues\.csv"):
        cw.train(rows, "y", out=own, **QUICK)
