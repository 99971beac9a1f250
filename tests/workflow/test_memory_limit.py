"""`--memory-limit`: what is cut to keep to it, and what is refused."""

import re

import pytest

import classwise as cw
from benchmarks.memory_limit import numbers
from classwise.compare.memory.gate import MemoryGate, TooLargeError
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.trials.trial import Trial
from classwise.runtime import memory
from classwise.runtime.memory import MemoryBudget


def _named_limit(error):
    return re.search(r"--memory-limit (\S+GB)", str(error))[1]


def _leave_free(monkeypatch, n_bytes):
    monkeypatch.setattr(MemoryBudget, "free", lambda _: n_bytes)


def test_a_family_that_cannot_fit_is_left_out_and_named(monkeypatch):
    _leave_free(monkeypatch, 150_000_000)
    run = cw.train(numbers(600, 20, 100), "y", models="bayes,additive", folds=2)
    row = run.leaderboard.filter(family="additive").row(0, named=True)
    assert row["status"] == "skipped" and _named_limit(row["reason"])
    assert any("of additive was left out" in note for note in run.notes)


@pytest.fixture(scope="module")
def boosted():
    run = cw.train(numbers(30_000, 30), "y", models="boosting", folds=4, time_limit=1)
    return run.comparison.problem, Portfolio(run.comparison.problem, run.comparison.options).quick[
        0
    ]


def test_fewer_trials_run_at_once_when_memory_is_short(monkeypatch, boosted):
    (problem, candidate), batches = boosted, []
    monkeypatch.setattr("classwise.compare.memory.gate.n_threads", lambda: 4)
    gate = MemoryGate(MemoryBudget(10**9), problem, lambda _, some: batches.append(some) or some)
    trials, peak = [Trial(candidate, fold) for fold in range(4)], gate._footprint(candidate).peak
    for share, sizes in [(9, [4]), (3.1, [3, 1]), (1.1, [1, 1, 1, 1])]:
        _leave_free(monkeypatch, share * peak)
        batches.clear()
        assert gate(problem, trials) == trials and list(map(len, batches)) == sizes
    _leave_free(monkeypatch, 0.9 * peak)
    with pytest.raises(TooLargeError):
        gate(problem, trials)


def test_a_candidate_is_made_smaller_before_it_is_left_out(monkeypatch, boosted):
    problem, candidate = boosted
    gate = MemoryGate(MemoryBudget(10**9), problem, None)
    gate._to_finish = 0
    assert gate.admit(candidate) is candidate and not gate.reduced
    _leave_free(monkeypatch, gate._bytes_to_validate(candidate) - 1)
    smaller = gate.admit(candidate)
    assert smaller.sweep.values[-1] == candidate.sweep.values[-1] and gate.reduced == ["boosting"]
    assert (smaller.sweep, smaller.view) != (candidate.sweep, candidate.view)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_a_refusal_names_a_limit_that_does(monkeypatch, tmp_path, suffix):
    """Many classes, of which a sorted file shows few at first; and a file that is read whole."""
    monkeypatch.setattr(memory, "_PROGRAM_BYTES", 699_000_000)
    monkeypatch.setattr("classwise.io.decoding.BLOCK_BYTES", 5_000)
    rows = numbers(3_000, 2, 450 if suffix == "csv" else 2).sort("y")
    getattr(rows, f"write_{suffix}")(path := tmp_path / f"rows.{suffix}")
    options = {"models": "bayes", "folds": 2, "sample_only": True}
    with pytest.raises(
        cw.InputError, match="450 classes" if suffix == "csv" else "Reading"
    ) as error:
        cw.train(path, "y", memory_limit="700MB", **options)
    assert cw.train(path, "y", memory_limit=_named_limit(error.value), **options).model
