"""Held-out rows take the path of new rows. All the data is made up."""

import zipfile
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import classwise as cw
from classwise.compare.trials.problem import View
from classwise.compare.trials.trial import Candidate, Trial, run_trial
from classwise.features.encode import Encoding
from classwise.model.ensemble import Ensemble, Member

QUICK = {"folds": 2, "shuffle": True, "time_limit": 600}


def named(n, seed, common=4, rows_a_rare_name=1):
    """Blanks are 10% positive and names 85%, though 40% of names belong to this table alone."""
    random = np.random.default_rng(seed)
    kind = random.choice(3, n, p=[0.3, 0.42, 0.28])
    own = np.cumsum(kind == 2) // rows_a_rare_name
    choices = [None, np.char.add("name", random.integers(common, size=n).astype(str))]
    names = np.choose(kind, [*choices, np.char.add(f"only{seed}x", own.astype(str))])
    y = random.random(n) < np.where(kind == 0, 0.1, 0.85)
    return pl.DataFrame({"name": names.tolist(), "noise": random.normal(size=n), "y": y})


@pytest.mark.parametrize(("common", "rows_a_rare_name"), [(4, 1), (60, 1), (4, 2)])
def test_an_unseen_category_scores_like_the_rare_ones(common, rows_a_rare_name):
    families = ["logistic", "bayes", "tree", "knn"]
    rows, new = (named(1000, seed, common, rows_a_rare_name) for seed in (0, 1))
    run = cw.train(rows, "y", models=families, kind={"name": "category"}, **QUICK)
    for family in families:
        model = run.refit(family)
        proba = model.predict_proba(new)[:, 1]
        unseen = new["name"].str.starts_with("only").fill_null(False).to_numpy()
        assert proba[unseen].mean() == pytest.approx(0.85, abs=0.12), family
        blank = new["name"].is_null().to_numpy()
        assert proba[blank].mean() == pytest.approx(0.1, abs=0.15), family


@pytest.mark.parametrize("blank_share", [0.3, 0.7])
def test_an_unseen_category_is_no_blank_even_if_none_was_rare(blank_share):
    blank = np.arange(200) % 10 < 10 * blank_share
    y = blank ^ (np.random.default_rng(0).random(200) < 0.2)
    rows = pl.DataFrame({"c": [None if b else "a" for b in blank], "y": y})
    model = cw.train(rows, "y", models="logistic", **QUICK).model
    known, unseen, missing = model.predict_proba([{"c": c} for c in ("a", "b", None)])[:, 1]
    assert unseen == known < 0.5 < missing


def test_explanations_and_drift_tell_unseen_from_blank():
    model = cw.train(named(600, 0), "y", models="tree", **QUICK).model
    (found,) = model.explain({"name": "zed", "noise": 0.0})
    assert "zed (new)" in str(found) and "name is missing" not in str(found)
    new = named(600, 1)
    blanked = new.with_columns(pl.col("name").str.extract("(name.)"))
    assert [model.drift(rows)["drifted"].any() for rows in (new, blanked)] == [False, True]


def test_the_warning_says_how_an_unseen_category_is_scored():
    rows = named(200, 0).filter(~pl.col("name").str.starts_with("only").fill_null(False))
    model = cw.train(rows, "y", models="logistic", **QUICK).model
    (warning,) = model.predict_table([{"name": "zed", "noise": 0.0}])["warnings"]
    assert "new category, scored like the rare ones" in warning


def orders(n=240):
    """Every kind of column, with values that one, two or many rows have."""
    random = np.random.default_rng(0)
    size = random.normal(size=n)
    placed = [date(2020, 1, 1) + timedelta(int(day)) for day in random.integers(900, size=n)]
    wait = random.integers(30, size=n)
    words = random.zipf(1.3, (n, 6))
    return pl.DataFrame(
        {
            "size": pl.Series(size).scatter([3, 50], None),
            "count": random.zipf(2, n),
            "shop": [None if k == 2 else f"shop{k}q" for k in random.zipf(1.3, n)],
            "colour": [f"colour{k}q" for k in random.zipf(2, n)],
            "placed": placed,
            "due": [day + timedelta(int(days)) for day, days in zip(placed, wait, strict=True)],
            "note": [" ".join(f"word{k}q" for k in row) for row in words],
            "y": size + wait / 10 + random.normal(size=n) > 1.5,
        }
    )


KINDS = {"shop": "category", "colour": "category", "note": "text"}


def test_the_model_file_holds_no_text_of_a_single_row(tmp_path):
    rows = orders()
    cw.train(rows, "y", models="logistic", kind=KINDS, **QUICK).model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for column in KINDS:
        counts = rows[column].str.split(" ").list.unique().explode().drop_nulls().value_counts()
        assert counts["count"].min() == 1
        assert all((word.encode() in content) == (n > 1) for word, n in counts.rows())


ENCODINGS = [
    Encoding(),
    Encoding("quantile", "target", crosses=3, repeated_numbers=True, min_level_rows=1, reduce=3),
    Encoding("piecewise", "sparse", crosses=2),
    Encoding("robust", "onehot", arithmetic=2, rotation=2, max_onehot=8, reduce=3),
    Encoding(categories="sparse", non_negative=True),
]


def saved(run, candidate, fold, path):
    """Return a candidate's trial, and its pipeline as a model that was read from a file."""
    trial = run_trial(run.comparison.problem, Trial(candidate, fold))
    member = Member("", "", (trial.pipeline(candidate.sweep, 0, 2),))
    cw.Model(replace(run.model.trained, ensemble=Ensemble((member,), np.ones(1)))).save(path)
    return trial, cw.load(path)


def test_held_out_rows_score_as_they_would_in_a_new_file(tmp_path):
    """The fold's own pipeline agrees, and so does one from a run that never met those rows."""
    rows, options = orders(), {"models": "bayes", "kind": KINDS, **QUICK}
    run = cw.train(rows, "y", **options)
    fold = run.comparison.problem.validation.folds[0]
    rows[fold.test].drop("y").write_csv(tmp_path / "new.csv")
    blind = cw.train(rows[fold.train], "y", **options)
    for encoding in ENCODINGS:
        candidate = Candidate("", cw.LogisticRegression(tol=1e-8, max_iter=1000), View(encoding))
        trial, own = saved(run, candidate, 0, tmp_path / "own")
        _, other = saved(blind, candidate, None, tmp_path / "other")
        assert_allclose(own.predict_proba(tmp_path / "new.csv"), trial.probas[0], atol=1e-6)
        assert_allclose(other.predict_proba(tmp_path / "new.csv"), trial.probas[0], atol=2e-3)
