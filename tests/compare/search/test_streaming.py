"""Data that does not fit in the memory limit."""

import numpy as np
import polars as pl
import pytest

import classwise as cw
from classwise.runtime import memory
from tests.made_up import applicants

ROWS = 40_000
SMALL = {"memory_limit": "700MB", "time_limit": 600}


@pytest.fixture(autouse=True)
def _little_room(monkeypatch):
    monkeypatch.setattr(memory, "_PROGRAM_BYTES", 692_000_000)
    monkeypatch.setattr("classwise.io.decoding.BLOCK_BYTES", 100_000)


def _rows(run):
    return dict(run.leaderboard["family", "rows"].rows())


def _streamed(run):
    entries = run.comparison.search.results
    return {entry.member.family: entry for entry in entries if entry.candidate.streamed_rows}


def test_a_file_sorted_by_its_label_is_sampled_and_streamed(tmp_path):
    rows = applicants(ROWS).sort("approved")
    rows[ROWS - 1, "approved"] = "rare"
    rows[5, "approved"] = None
    rows.write_csv(path := tmp_path / "rows.csv")
    run = cw.train(path, "approved", models=["logistic", "sgd", "bayes", "mlp"], folds=3, **SMALL)
    results, held = run.to_dict(), run.dataset.frame.height
    assert results["rows"] == ROWS and 1_000 < held < ROWS / 10
    assert run.model.classes_.tolist() == ["no", "rare", "yes"]
    share = (rows["approved"] == "yes").mean()
    assert results["classes"]["yes"] / held == pytest.approx(share, abs=0.005)
    assert run.dataset.frame["income"].equals(rows["income"][run.dataset.source_rows])
    assert f"stratified sample of {held:,}" in run.notes[0] and _rows(run)["logistic"] == held

    streamed, best = _streamed(run), run.leaderboard["score"][0]
    assert set(streamed) == {"sgd", "bayes", "mlp"}
    for entry in streamed.values():
        assert "streamed, 39,999 rows" in entry.member.name
        assert entry.predictions.loss < 1.06 * best


def test_a_streamed_model_has_learned_each_row_once(tmp_path):
    rows = applicants(ROWS).with_columns(w=1.0 + pl.int_range(pl.len()) % 2).drop("region")
    rows.write_parquet(path := tmp_path / "rows.parquet")
    run = cw.train(path, "approved", models="bayes", weight="w", **SMALL)
    candidate, problem = _streamed(run)["bayes"].candidate, run.comparison.problem
    assert candidate.streamed_rows + len(problem.y) == ROWS
    learned = candidate.sweep.learned.class_count_ + np.bincount(problem.y[:, 0], problem.weight)
    weights = rows.group_by("approved").agg(pl.col("w").sum()).sort("approved")["w"]
    assert learned == pytest.approx(weights.to_numpy() / run.dataset.weight.mean())


def test_random_labels_stay_at_chance():
    rows = applicants(ROWS).with_columns(pl.col("approved").shuffle(0))
    run = cw.train(rows, "approved", models=["sgd", "mlp"], folds=3, **SMALL)
    auc = run.evaluation.metrics["roc_auc"]
    assert len(_streamed(run)) == 2 and auc.low < 0.5 < auc.high


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"group": "key"}, "in their groups"),
        ({"order_by": "key"}, "later than"),
        ({"target": ["approved", "region"]}, "a single target"),
    ],
)
def test_rows_that_would_leak_are_not_streamed(options, why):
    rows = applicants(ROWS).with_columns(key=pl.int_range(pl.len()) // 200)
    run = cw.train(rows, models="bayes", **{"target": "approved"} | options | SMALL)
    assert not _streamed(run) and why in " ".join(run.notes)


def test_a_family_that_fails_to_stream_is_still_compared(monkeypatch):
    def diverge(*_, **__):
        raise ValueError("it diverged")

    monkeypatch.setattr(cw.SGDClassifier, "partial_fit", diverge)
    run = cw.train(applicants(ROWS), "approved", models=["sgd", "bayes"], **SMALL)
    assert set(_streamed(run)) == {"bayes"} and _rows(run)["sgd"] == run.dataset.frame.height
    assert "Streaming failed for sgd: it diverged" in run.notes


def test_text_streams_too():
    words = pl.when(pl.col("approved") == "yes").then(pl.lit("a fine")).otherwise(pl.lit("a poor"))
    note = pl.format("{} case from the {} office, number {}", words, "region", "debt")
    rows = applicants(6_000).select("approved", note=note)
    run = cw.train(
        rows, "approved", models=["sgd", "bayes"], keep="note", kind="note=text", **SMALL
    )
    assert [entry.predictions.loss < 0.05 for entry in _streamed(run).values()] == [True, True]


def test_a_streamed_run_resumes_unless_any_row_changed(tmp_path):
    def crash(what, *_):
        if what.startswith("Ranking"):
            raise MemoryError

    rows, options = applicants(ROWS), {"models": ["sgd", "bayes"], "folds": 3, **SMALL}
    whole = cw.train(rows, "approved", **options)
    with pytest.raises(MemoryError):
        cw.train(rows, "approved", out=tmp_path, progress=crash, **options)
    changed = rows.clone()
    changed[int(np.setdiff1d(np.arange(ROWS), whole.dataset.source_rows)[0]), "debt"] = 1.0
    with pytest.raises(cw.InputError, match="the data has changed"):
        cw.train(changed, "approved", out=tmp_path, resume=True, **options)
    assert cw.train(rows, "approved", out=tmp_path, resume=True, **options).reused_trials >= 12
    assert (cw.load(tmp_path).predict_proba(rows) == whole.model.predict_proba(rows)).all()
