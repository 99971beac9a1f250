"""Texts, images and several labels, from training to predicting."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import classwise as cw
from classwise.compare.families.boosting import RoundsSweep
from classwise.compare.families.search_space import search_space
from classwise.compare.families.size import ProblemSize
from classwise.compare.trials import sweeps
from classwise.compare.trials.trial import Refit
from classwise.errors import InputError
from classwise.families import FAMILIES
from tests.made_up_documents import dogs, messages, news, write_photos

FLAGS = ["is_money", "is_sport", "is_weather"]
QUICKLY = {"folds": 3, "time_limit": 600}


def flagged_dogs():
    return dogs().select(
        "weight", "ear", husky=pl.col("breed") == "husky", large=pl.col("size") == "large"
    )


@pytest.mark.parametrize(
    ("rows", "target"),
    [
        (messages(), "label"),
        (news().drop("topics"), FLAGS),
        (flagged_dogs(), ["husky", "large"]),
        (dogs(), ["breed", "size"]),
    ],
    ids=["text", "labels of text", "labels", "targets"],
)
def test_every_family_learns_and_survives_the_model_file(rows, target, tmp_path):
    run = cw.train(rows, target, **QUICKLY)
    scores = dict(run.leaderboard.select("family", "score").iter_rows())
    assert run.comparison.unranked["scorecard"][0] == "skipped"  # It needs a table and two classes.
    for family in sorted(set(FAMILIES) - {"scorecard"}):
        assert scores[family] < 0.7 * scores["baseline"], family
        model = run.refit(family)
        model.save(tmp_path / "model.classwise")
        loaded = cw.load(tmp_path / "model.classwise")
        assert loaded.predict_table(rows).equals(model.predict_table(rows)), family


def test_empty_texts_and_unseen_words_get_an_undecided_answer():
    blanks = pl.DataFrame({"message": ["", None], "label": ["spam", "ham"]})
    model = cw.train(pl.concat([messages(), blanks]), "label", models="logistic", **QUICKLY).model
    proba = model.predict_proba({"message": ["", None, "жжж qqq", "win cash qqq"]})
    assert_allclose(proba[:3], proba[[0, 0, 0]])
    assert 0.1 < proba[0, 1] < 0.9 < proba[3, 1]


def test_a_row_of_zeros_is_the_empty_set():
    rows = news().drop("topics")
    run = cw.train(rows, FLAGS, models="logistic", **QUICKLY)
    assert len(run.predictions) == len(rows)
    assert run.model.predict({"text": ["we saw the and again"]}).tolist() == [[0, 0, 0]]


def test_a_blank_cell_is_unlabelled_unless_it_is_said_to_be_empty():
    rows, options = news().select("text", "topics"), {"models": "logistic", **QUICKLY}
    blank = int((rows["topics"] == "").sum())
    run = cw.train(rows, "topics", label_separator=";", **options)
    assert len(run.predictions) == len(rows) - blank
    assert any(f"Left out {blank} unlabelled rows" in note for note in run.notes)
    run = cw.train(rows, "topics", label_separator=";", blank_labels="empty", **options)
    assert len(run.predictions) == len(rows)
    assert run.model.predict({"text": ["we saw the and again"]}).sum() == 0


@pytest.mark.parametrize("family", ["logistic", "mlp", "forest", "knn", "boosting"])
def test_a_label_seen_once_is_kept_and_harms_no_other(family):
    rows = flagged_dogs().with_columns(rare=pl.int_range(pl.len()) == 7)
    run = cw.train(rows, ["husky", "rare", "large"], models=family, **QUICKLY)
    assert run.model.classes_.tolist() == ["husky", "rare", "large"]
    assert run.model.predict({"weight": [33], "ear": [4]}).tolist() == [[1, 0, 1]]


def test_boosting_bins_a_fold_once_for_all_labels(monkeypatch):
    rows, target = flagged_dogs(), ["husky", "large"]
    shared = cw.train(rows, target, models="boosting", **QUICKLY).model.predict_proba(rows)
    monkeypatch.setattr(RoundsSweep, "prepare", sweeps.ParameterSweep.prepare)
    apart = cw.train(rows, target, models="boosting", **QUICKLY).model.predict_proba(rows)
    assert_allclose(shared, apart)


def test_a_model_sampled_in_the_folds_is_refitted_on_more_rows():
    large = ProblemSize(10**6, 10**5, (2,), 0, (), 1, 100.0, (), core_seconds=1.0)
    sampled = next(search_space("linear_svm").candidates(large))
    assert sampled.for_refit().view.max_rows == 4 * sampled.view.max_rows

    comparison = cw.train(dogs(), "size", models="knn", **QUICKLY).comparison
    knn = comparison.find("knn")
    view = replace(knn.cv_results[0].candidate.view, max_rows=30)
    candidate = replace(knn.cv_results[0].candidate, view=view, refit=Refit(120, 4.0))
    entry = replace(knn.cv_results[0], candidate=candidate)
    (member,) = comparison.build(replace(knn, cv_results=(entry,)))[0].members
    assert len(member.pipelines[0].heads[0].predictor.y) == pytest.approx(120, abs=2)


def test_a_broken_image_is_left_out_of_training_and_warned_of_in_predicting(tmp_path, caplog):
    photos = write_photos(tmp_path / "photos")
    (photos / "dots/0.png").write_bytes(b"broken")
    steps = []
    run = cw.train(photos, progress=lambda *step: steps.append(step), **QUICKLY)
    assert ("Reading images", 40, 40) in steps
    assert sorted(run.predictions["row"]) == list(range(2, 41))
    assert "failed" not in run.leaderboard["status"]
    assert any("Left out 1 row" in note and "0.png' is not a PNG" in note for note in run.notes)
    assert not any("--embed" in note for note in run.notes)

    scored = run.model.predict_table(photos)
    assert "0.png' is not a PNG" in scored["warnings"][0] and "0.png" in caplog.text
    assert set(scored["warnings"][1:]) == {""}
    assert (scored["prediction"] == scored["label"])[1:].all()


def test_paths_that_are_mostly_wrong_are_refused(tmp_path):
    paths = [str(path) for path in write_photos(tmp_path).glob("dots/*.png")][:4]
    rows = {"image": paths + [f"absent{i}.png" for i in range(6)], "label": [*"ab"] * 5}
    with pytest.raises(InputError, match=r"6 rows of 10 .*absent0\.png.*Check the paths"):
        cw.train(rows, "label", kind={"image": "image"})


def test_images_that_the_built_in_features_cannot_tell_apart_suggest_an_encoder(tmp_path):
    run = cw.train(write_photos(tmp_path, ("cats", "dogs")), models="svm", **QUICKLY)
    assert any("--embed" in note for note in run.notes)
    assert np.isfinite(run.evaluation.metrics["log_loss"].value)
