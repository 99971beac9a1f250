"""By default a model file holds no training row."""

import zipfile

import numpy as np
import pytest

import classwise as cw
from tests.made_up import numbers


def rings(n=600, seed=0):
    """Made-up rows whose class is a ring's, which no linear model can learn."""
    X = np.random.default_rng(seed).normal(size=(n, 4))
    return X, (np.hypot(X[:, 0], X[:, 1]) > 1.18).astype(int)


def train(models, **options):
    rows = numbers(*rings())
    return cw.train(rows, rows.columns[-1], models=models, folds=3, time_limit=600, **options)


def rebuilt_rows(model, path):
    """Count the training rows that stand in the file, under any scaling of each column."""
    model.save(path)
    X = rings()[0]
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    found = np.zeros(len(X), bool)
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("float"):
                runs = np.lib.stride_tricks.sliding_window_view(np.load(archive.open(name)), 4)
                for i, row in enumerate(standard):
                    found[i] |= (np.abs(runs - row).max(axis=1) < 1e-3).any()
    return found.sum()


def test_models_that_store_rows_are_ranked_but_not_chosen(tmp_path):
    run = train("logistic,bayes,knn,svm")
    rows = {row["family"]: row for row in run.leaderboard.to_dicts()}
    assert rows["svm"]["status"] == "ok"
    assert "--store-rows" in rows["svm"]["reason"]
    assert rows["svm"]["score"] < rows[run.model.trained.family]["score"]
    assert not run.model.holds_rows
    assert rebuilt_rows(run.model, tmp_path / "model") == 0
    assert any("With --store-rows" in note for note in run.notes)
    # The estimate is the chosen model's, and not the better one's.
    assert run.evaluation.metrics["log_loss"].value > rows["svm"]["high"]


def test_store_rows_is_not_offered_where_it_would_not_change_the_choice():
    run = train("tree,svm", prefer="simple")
    assert run.trained.family == "tree" and run.leaderboard["family"][0] == "svm"
    assert not any("With --store-rows" in note for note in run.notes)


def test_naming_only_such_families_allows_them(tmp_path):
    model = train("svm").model
    assert model.holds_rows
    assert rebuilt_rows(model, tmp_path / "model") > 20


def test_store_rows_allows_them():
    run = train("logistic,svm", store_rows=True)
    assert run.model.holds_rows
    assert not any("With --store-rows" in note for note in run.notes)
    with pytest.raises(cw.InputError, match="Give one"):
        train("logistic,svm", store_rows=True, shareable=True)


@pytest.mark.parametrize("prefer", ["speed", "simple"])
def test_no_preference_chooses_them(prefer):
    assert not train("logistic,knn", prefer=prefer).model.holds_rows


def test_fourier_features_learn_what_the_kernel_does(tmp_path):
    model = train("fourier").model
    X, y = rings(seed=1)
    assert (model.predict(numbers(X, y)) == y).mean() > 0.95
    assert rebuilt_rows(model, tmp_path / "model") == 0
    assert np.array_equal(
        cw.load(tmp_path / "model").predict(numbers(X, y)), model.predict(numbers(X, y))
    )
