import errno
import math
import os
from pathlib import Path

import pytest

import classwise as cw
from classwise.workflow.folder import claim_run_folder
from tests.made_up import applicants


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_runs_that_overlap_get_their_own_folders_and_leave_no_empty_one():
    with (
        claim_run_folder("loans.csv.gz", False) as first,
        claim_run_folder("loans.csv", False) as second,
    ):
        assert (first, second) == (Path("runs/loans-1"), Path("runs/loans-2"))
        (second / "results.json").touch()
    assert list(Path("runs").iterdir()) == [second]


def test_a_tilde_is_the_home_folder_and_a_bad_path_is_named(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    model = cw.train(applicants(), "approved", models="logistic", out="~/run").model
    model.save("~/copy")
    assert Path("copy").read_bytes() == Path("run/model.classwise").read_bytes()
    with pytest.raises(cw.InputError, match="absent/copy cannot be written"):
        model.save("absent/copy")


@pytest.mark.parametrize("n_written", [0, 1, 2])
def test_a_full_disk_leaves_the_earlier_run_whole(monkeypatch, n_written):
    cw.train(applicants(), "approved", models="logistic", folds=2, out="run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    run, synced = cw.train(applicants(), "approved", models="bayes", folds=2), []

    def fsync(descriptor):
        if len(synced) == n_written:
            raise OSError(errno.ENOSPC, "No space left on device")
        synced.append(descriptor)

    with monkeypatch.context() as patch, pytest.raises(cw.InputError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        run.write(Path("run"), -math.inf)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before
    run.write(Path("run"), -math.inf)
    assert all(path.read_bytes() != content for path, content in before.items())
