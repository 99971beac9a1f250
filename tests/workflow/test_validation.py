"""Whole runs on made-up rows that depend on each other, and the options that set the validation."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import model_selection as splitters

import classwise as cw
from benchmarks import situations
from classwise.cli.views import show_run
from classwise.runtime import memory


def _train(situation, *, of=None, **options):
    past, new = situation(np.random.default_rng(0), **of or {})
    return cw.train(past, "label", **{"models": "knn"} | options), new


@pytest.mark.parametrize(
    ("situation", "of"),
    [
        (situations.people, {"name": "subject"}),
        (situations.oversampled, {"jitter": 0.02}),
        (situations.runs, {}),
        (situations.runs, {"dated": False}),
    ],
)
def test_random_labels_score_chance_unless_rows_are_shuffled(situation, of):
    accuracy = _train(situation, of=of)[0].evaluation.metrics["accuracy"]
    assert accuracy.low < 0.5 < accuracy.high and accuracy.value < 0.7
    shuffled = _train(situation, of=of, shuffle=True, folds=3)[0]
    assert shuffled.evaluation.metrics["accuracy"].low > 0.65


def test_an_oversampled_class_scores_chance():
    auc = _train(situations.oversampled)[0].evaluation.metrics["roc_auc"]
    assert auc.low < 0.5 < auc.high


def test_an_estimate_in_time_spans_its_periods_and_every_output_says_so(tmp_path, capsys):
    run, _ = _train(situations.changing, of={"shocks": 1.5}, models="logistic", out=tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["validation"].keys() == {"kind", "column", "reason"}
    assert (results["validation"]["kind"], results["validation"]["column"]) == ("time", "day")
    losses = [period["log_loss"] for period in results["periods"]]
    interval = run.evaluation.metrics["log_loss"]
    assert len(losses) == 8 and interval.low < min(losses) < max(losses) < interval.high
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "From period to period" in page and "Validated on later rows" in page
    show_run(run)
    assert capsys.readouterr().out.splitlines()[2].startswith("Validated on later rows, by 'day'.")


@pytest.mark.parametrize(
    ("situation", "of", "kind"),
    [
        (situations.people, {"n_people": 5_000, "name": "who", "shuffle": True}, "groups"),
        (situations.people, {"n_people": 5_000, "name": "who"}, "shuffled"),
        (situations.batches, {"n_batches": 40, "each": 1_000}, "blocks"),
        (situations.changing, {"n": 40_000, "turn": 2}, "time"),
    ],
)
def test_rows_outside_a_sample_do_not_give_the_scored_ones_away(monkeypatch, situation, of, kind):
    monkeypatch.setattr(memory, "_PROGRAM_BYTES", 692_000_000)
    run, _ = _train(situation, of=of, models="bayes", memory_limit="700MB")
    assert len(run.dataset.y) < 10_000 and run.to_dict()["validation"]["kind"] == kind
    assert any("The rows outside the sample were not streamed" in note for note in run.notes)


@pytest.mark.parametrize(
    ("splitter", "kind"),
    [
        (splitters.StratifiedKFold(3, shuffle=True, random_state=0), "shuffled"),
        (splitters.ShuffleSplit(3, test_size=0.5, random_state=0), "shuffled"),
        (splitters.KFold(3), "blocks"),
        (splitters.TimeSeriesSplit(3), "time"),
        (splitters.GroupKFold(3), "groups"),
    ],
)
def test_a_splitter_makes_the_folds(splitter, kind):
    table = situations.plain(np.random.default_rng(0), n=200)[0]
    table = table.with_columns(who=pl.int_range(200) % 10)
    group = "who" if kind == "groups" else None
    run = cw.train(table, "label", models="bayes", folds=splitter, group=group)
    expected = splitter.split(table, table["label"], table["who"] if group else None)
    folds = run.comparison.problem.validation.folds
    for fold, (train, test) in zip(folds, expected, strict=True):
        assert set(fold.train) == set(train) and set(fold.test) == set(test)
    assert run.to_dict()["validation"]["kind"] == kind


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": splitters.GroupKFold(3)}, "name their column with `group`"),
        ({"folds": splitters.PredefinedSplit(np.arange(300) % 3)}, "of the 200 labelled rows"),
        ({"folds": splitters.LeaveOneOut()}, "from 1 to 100 folds"),
        ({"folds": splitters.KFold(), "order_by": "x0"}, "each set the validation"),
        ({"shuffle": True, "group": "x0"}, "--shuffle and --group"),
    ],
)
def test_a_validation_that_cannot_be_is_refused(options, message):
    with pytest.raises(cw.InputError, match=message):
        _train(situations.plain, of={"n": 200}, **options)
