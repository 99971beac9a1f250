"""Boosting on all rows of data that does not fit in the memory limit."""

import errno
import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import classwise as cw
from classwise.compare.all_rows import scaling
from classwise.compare.search.portfolio import Portfolio
from classwise.dataset.capacity import Capacity
from classwise.workflow import all_rows

ROWS = 30_000
QUICK = {"models": "boosting", "folds": 3, "time_limit": 600}


@pytest.fixture(autouse=True)
def _small_sample_and_search(monkeypatch):
    monkeypatch.setattr(Capacity, "rows", 2_000)
    monkeypatch.setattr(Capacity, "batch_rows", 7_000)
    monkeypatch.setattr(Portfolio, "later", lambda *_: [])
    monkeypatch.setattr(scaling, "MAX_ROUNDS", 60)


@pytest.fixture
def learned(monkeypatch):
    """The values of the first column that each fit learned from."""
    fits, fit_parts = [], all_rows.boosting.fit_parts

    def spy(estimator, loaders, *arguments, **options):
        parts = [load() for load in loaders]
        fits.append(np.concatenate([part.X[:, 0] for part in parts]))
        return fit_parts(estimator, [lambda p=p: p for p in parts], *arguments, **options)

    monkeypatch.setattr(all_rows.boosting, "fit_parts", spy)
    return fits


def made_up(n=ROWS, seed=0):
    """Return rows with much to learn. Each has its own value of `a`, exact in single precision."""
    rng = np.random.default_rng(seed)
    a, (b, c) = (rng.permutation(n) - n / 2) / 2**13 + 2**-14, rng.normal(size=(2, n))
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": _odds(a, b, c) + rng.logistic(size=n) > 0})


def _odds(a, b, c):
    return 3 * np.sin(3 * a) * np.cos(2 * b) + c


def _true_loss(rows):
    a, b, c, y = rows.to_numpy().T
    return np.logaddexp(0, (1 - 2 * y) * _odds(a, b, c)).mean()


def _all_rows(run):
    return next((one for one in run.comparison.ranked if "all rows" in one.name), None)


def _scored(run, folds=slice(None)):
    rows = [fold.test for fold in run.comparison.problem.validation.folds[folds]]
    return run.dataset.source_rows[np.concatenate(rows)]


def test_it_is_ranked_chosen_saved_and_explained(tmp_path, learned):
    rows, new = made_up().sort("y", maintain_order=True), made_up(seed=1)
    rows.write_csv(path := tmp_path / "rows.csv")
    options = {"increasing": "c", "coverage": 0.9, **QUICK}
    run = cw.train(path, "y", out=tmp_path / "run", **options)
    board = run.leaderboard.filter(family="boosting")
    assert board["rows"].to_list() == [ROWS - len(run.dataset.y), len(run.dataset.y)]
    assert run.chosen == board["model"][0] and "all rows" in run.chosen
    assert set(learned[0]) == set(rows["a"]) - set(run.dataset.frame["a"]) and len(learned) == 1

    model, sampled = cw.load(tmp_path / "run"), cw.train(path, "y", sample_only=True, **options)
    loss = model.evaluate(new).metrics["log_loss"].value
    assert not _all_rows(sampled) and loss < sampled.model.evaluate(new).metrics["log_loss"].low
    # Less the loss of the true odds on the same rows, the estimate has little noise.
    excess = run.evaluation.metrics["log_loss"].value - _true_loss(rows[_scored(run)])
    assert excess == pytest.approx(loss - _true_loss(new), abs=0.008)
    rising = pl.DataFrame({"a": 0.3, "b": 0.1, "c": np.linspace(-3, 3, 200)})
    assert (np.diff(model.predict_proba(rising)[:, 1]) >= 0).all()
    assert model.explain(new.head(1))
    leaves = [
        row["params"]["hyperparameters"]["max_leaf_nodes"]
        for row in run.to_dict()["leaderboard"][:2]
    ]
    assert leaves[0] > leaves[1]
    assert {path.name for path in run.folder.iterdir()} == {
        "model.classwise",
        "report.html",
        "results.json",
    }


def test_a_large_sample_is_scored_in_halves_and_then_learned_too(monkeypatch, learned):
    monkeypatch.setattr(Capacity, "rows", 4_000)
    rows = made_up(6_000)
    run = cw.train(rows, "y", **QUICK)
    for seen, folds in zip(learned, [slice(2), slice(2, 3)], strict=False):
        assert sorted(seen) == sorted(np.delete(rows["a"], _scored(run, folds)))
    assert sorted(learned[2]) == sorted(rows["a"]) and _all_rows(run).n_training_rows == 6_000


@pytest.mark.parametrize(("each", "n_fits"), [(2, 1), (300, 3)])
def test_no_row_of_a_scored_group_is_learned(monkeypatch, learned, each, n_fits):
    monkeypatch.setattr(Capacity, "rows", 1_200)
    rows = made_up().with_columns(who=pl.format("p{}", pl.int_range(pl.len()).shuffle(0) // each))
    run = cw.train(rows, "y", group="who", **QUICK)
    assert len(learned) == n_fits
    for seen, folds in zip(
        learned, [slice(3)] if each == 2 else [slice(2), slice(2, 3)], strict=False
    ):
        others = rows.filter(~pl.col("who").is_in(rows["who"][_scored(run, folds)].implode()))
        assert set(seen) == set(others["a"])


def test_no_copy_of_a_scored_row_is_learned(learned):
    rows = pl.concat([made_up(10_000)] * 3).sample(fraction=1, shuffle=True, seed=0)
    run = cw.train(rows, "y", **QUICK)
    assert not set(learned[0]) & set(rows["a"][_scored(run, slice(2))]) and len(learned[2]) == ROWS


def test_in_time_only_earlier_rows_are_learned_until_the_last_fit(learned):
    day = pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(pl.len()).shuffle(0) // 30)
    rows = made_up().with_columns(day=day)
    run = cw.train(rows, "y", order_by="day", **QUICK)
    for fold, seen in enumerate(learned[:3]):
        days = rows.filter(pl.col("a").is_in(seen.astype(float)))["day"]
        assert days.max() < rows["day"][_scored(run, slice(fold, fold + 1))].min()
        assert len(seen) == (rows["day"] <= days.max()).sum() > 0.4 * ROWS
    assert len(learned[3]) == ROWS == _all_rows(run).n_training_rows


def test_target_statistics_give_away_no_label():
    """Codes of few rows each, and labels that nothing predicts."""
    codes = pl.format("k{}", pl.int_range(pl.len()).shuffle(1) % 300)
    rows = made_up().select("a", pl.col("y").shuffle(0), code=codes)
    run = cw.train(rows, "y", keep="code", metric="roc_auc", **QUICK)
    model = _all_rows(run)
    assert model.low < 0.5 < model.high
    flipped = rows.with_columns(
        y=pl.col("y") ^ pl.int_range(pl.len()).is_in(run.dataset.source_rows[:40])
    )
    statistics = model.cv_results[0].final.encoder.parts[-1].values
    with pytest.MonkeyPatch.context() as patch:  # The same sample, whatever its labels.
        patch.setattr("classwise.dataset.sampling.label_cells", lambda raw, _: rows.select("y"))
        again = _all_rows(cw.train(flipped, "y", keep="code", **QUICK))
    assert np.array_equal(again.cv_results[0].final.encoder.parts[-1].values, statistics)


def test_weights_count_and_several_labels_are_learned():
    rows = made_up().with_columns(z=pl.col("b") > 0, w=1 + 8 * pl.col("y"))
    run = cw.train(rows, ["y", "z"], weight="w", **QUICK)
    assert "all rows" in run.chosen
    proba = run.model.predict_proba(rows)
    assert np.average(proba[:, 0], weights=rows["w"]) == pytest.approx(0.9, abs=0.02)
    assert ((proba[:, 1] > 0.5) == rows["z"].to_numpy()).mean() > 0.99


def test_ctrl_c_keeps_the_samples_model_and_leaves_no_files(tmp_path):
    def interrupt(what, done, _):
        if what == "Boosting on all rows" and done:
            raise KeyboardInterrupt

    run = cw.train(made_up(), "y", out=tmp_path, progress=interrupt, **QUICK)
    assert run.interrupted and not _all_rows(run) and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("is_foreseen", [True, False])
def test_a_full_disk_keeps_the_samples_model(monkeypatch, is_foreseen):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    if is_foreseen:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000))
    else:
        monkeypatch.setattr(all_rows.boosting, "fit_parts", fail)
    run = cw.train(made_up(), "y", **QUICK)
    assert not _all_rows(run) and any("--out" in note and "disk" in note for note in run.notes)


def test_a_resumed_run_does_not_fit_again(tmp_path, learned):
    def crash(what, *_):
        if what.startswith("Ranking"):
            raise MemoryError

    rows = made_up()
    whole = cw.train(rows, "y", **QUICK)
    with pytest.raises(MemoryError):
        cw.train(rows, "y", out=tmp_path, progress=crash, **QUICK)
    (stale := tmp_path / "unfinished" / "shards-of-a-killed-fit").mkdir()
    (stale / "0-0").touch()
    resumed = cw.train(rows, "y", out=tmp_path, resume=True, **QUICK)
    assert len(learned) == 2 and resumed.leaderboard["rows"].equals(whole.leaderboard["rows"])
    assert not stale.parent.exists()
    assert (resumed.model.predict_proba(rows) == whole.model.predict_proba(rows)).all()


@pytest.mark.parametrize("are_some_sampled", [False, True])
def test_no_copy_of_a_test_row_is_learned(learned, are_some_sampled):
    rows = made_up()
    sampled = cw.train(rows, "y", sample_only=True, models="bayes").dataset.source_rows
    copied = np.setdiff1d(np.arange(300), [] if are_some_sampled else sampled)
    run = cw.train(rows, "y", test=rows[copied], **QUICK | {"models": ["boosting", "bayes"]})
    assert set(learned[0]) == set(np.delete(rows["a"], np.union1d(sampled, copied)))
    streamed = next(one for one in run.comparison.search.results if "streamed" in one.member.name)
    assert streamed.candidate.streamed_rows == len(learned[0])


def test_its_trees_are_planned_to_fit_in_the_size_that_was_asked_for(tmp_path):
    run = cw.train(made_up(), "y", max_size="25kB", **QUICK)
    run.model.save(path := tmp_path / "model")
    assert "all rows" in run.chosen and path.stat().st_size <= 25_000
