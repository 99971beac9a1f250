"""Runs that are cut off, and go on."""

import errno
import json
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import TimeSeriesSplit

import classwise as cw
from classwise.families import FAMILIES
from tests.made_up import applicants

OPTIONS = {"models": ["logistic", "boosting"], "folds": 3, "time_limit": 600}


class CrashError(Exception):
    pass


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("classwise.workflow.result.render_report", lambda *_: "")


def _crash(folder, at="Refining", rows=None, **options):
    def progress(what, *_):
        if what.startswith(at):
            raise CrashError

    rows = applicants() if rows is None else rows
    with pytest.raises(CrashError):
        cw.train(rows, "approved", out=folder, progress=progress, **OPTIONS | options)
    return sorted(folder.glob("unfinished/*.trial"))


def _resume(folder, rows=None, **options):
    rows = applicants() if rows is None else rows
    return cw.train(rows, "approved", out=folder, resume=True, **OPTIONS | options)


def _model(folder):
    return (folder / "model.classwise").read_bytes()


def test_every_family_resumes_to_the_same_model_file(tmp_path, full_run):
    everything = {"models": None, "folds": 4}
    kept = _crash(tmp_path, **everything)
    run = _resume(tmp_path, **everything)
    assert run.to_dict()["reused_trials"] == len(kept) == len(FAMILIES) * 4
    assert run.leaderboard["model", "score"].equals(full_run.leaderboard["model", "score"])
    assert {p.name for p in tmp_path.iterdir()} == {
        "model.classwise",
        "results.json",
        "report.html",
    }
    full_run.model.save(tmp_path / "whole")
    assert _model(tmp_path) == (tmp_path / "whole").read_bytes()


def test_a_killed_command_resumes_to_the_same_model_file(tmp_path):
    applicants().write_csv(data := tmp_path / "rows.csv")
    command = [sys.executable, "-m", "classwise", "train", "rows.csv", "--target", "approved"]
    command += ["--models", "logistic,boosting", "--folds", "3", "--time-limit", "600", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(tmp_path.glob("runs/*/*/*.trial"))) < 5:
            time.sleep(0.001)
        process.kill()
    printed = subprocess.run([*command, "--resume"], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(printed.stdout)["reused_trials"] >= 3
    cw.train(data, "approved", out=tmp_path / "whole", **OPTIONS)
    assert _model(tmp_path / "runs/rows-1") == _model(tmp_path / "whole")


def test_a_trial_that_was_half_written_is_run_again(tmp_path):
    kept = _crash(tmp_path)
    kept[0].write_bytes(kept[0].read_bytes()[:-40])
    kept[1].write_bytes(b"")
    assert _resume(tmp_path, jobs=1).reused_trials == len(kept) - 2


def test_other_data_or_options_are_refused_and_the_trials_stay(tmp_path):
    kept = _crash(tmp_path)
    with pytest.raises(cw.InputError, match="--seed was not given, and is now 1"):
        _resume(tmp_path, seed=1)
    with pytest.raises(cw.InputError, match="--time-limit was 600, and is now 500"):
        _resume(tmp_path, time_limit=500)
    one_cell = applicants()
    one_cell[7, "debt"] = 1234.0
    renamed = applicants().with_columns(pl.col("approved").replace("yes", "yep"))
    for rows in (one_cell, renamed):
        with pytest.raises(cw.InputError, match="the data has changed"):
            _resume(tmp_path, rows)
    with pytest.raises(cw.InputError, match="Add --resume"):
        cw.train(applicants(), "approved", out=tmp_path)
    assert all(path.exists() for path in kept)
    assert not cw.train(one_cell, "approved", out=tmp_path, overwrite=True, **OPTIONS).reused_trials


def test_resuming_needs_a_folder_and_spares_a_finished_run(tmp_path):
    with pytest.raises(cw.InputError, match="needs `out`"):
        _resume(None)
    assert _resume(tmp_path, models="logistic").reused_trials == 0
    with pytest.raises(cw.InputError, match="has finished"):
        _resume(tmp_path, models="logistic")


def test_a_full_disk_keeps_the_earlier_model_and_can_be_resumed(tmp_path, monkeypatch):
    def fill(root, file, compress=True):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("classwise.compare.trials.journal.write_records", fill)
        cw.train(applicants(), "approved", out=tmp_path, models="bayes")
    before = _model(tmp_path), (tmp_path / "results.json").read_text()
    with monkeypatch.context() as patch, pytest.raises(cw.InputError, match="No space"):
        patch.setattr("classwise.workflow.result._write_results", fill)
        cw.train(applicants(), "approved", out=tmp_path, overwrite=True, **OPTIONS)
    assert (_model(tmp_path), (tmp_path / "results.json").read_text()) == before
    assert not list(tmp_path.glob(".*"))
    assert _resume(tmp_path).reused_trials > 6 and _model(tmp_path) != before[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"folds": TimeSeriesSplit(3)}, {"folds": TimeSeriesSplit(3, gap=40)}),
        ({"increasing": np.array(["income"])}, {"increasing": np.array(["debt"])}),
    ],
)
def test_trials_of_other_training_rows_or_constraints_are_refused(tmp_path, before, after):
    _crash(tmp_path, **before)
    with pytest.raises(cw.InputError, match="cannot be resumed"):
        _resume(tmp_path, **after)
