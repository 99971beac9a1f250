from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import classwise as cw
from classwise.compare.search import precompile as precompile
from classwise.compare.search import schedule
from tests.made_up import applicants

MODELS = ["logistic", "bayes", "tree", "forest"]


def test_a_cold_search_precompiles_the_other_families_once_and_ends_the_same(monkeypatch):
    rows, rounds, tried = applicants(1_000), [], []
    options = {"models": MODELS, "folds": 3, "time_limit": 600, "jobs": 2}
    expected = cw.train(rows, "approved", **options).model.predict_proba(rows)

    def run_trial(problem, trial, real=precompile.run_trial):
        real(problem, trial)
        tried.append((trial.candidate.family, problem.table.n_rows))

    def compile_together(jobs, report):
        rounds.append([job() for job in jobs])

    monkeypatch.setattr(schedule, "compile_seconds", count().__next__)
    monkeypatch.setattr(precompile, "spare_compilers", lambda: 1)
    monkeypatch.setattr(precompile, "run_trial", run_trial)
    monkeypatch.setattr(precompile, "compile_together", compile_together)
    found = cw.train(rows, "approved", **options).model.predict_proba(rows)
    np.testing.assert_array_equal(found, expected)
    assert [len(jobs) for jobs in rounds] == [2]
    assert [family for family, _ in tried] == MODELS[1:]
    assert all(n_rows < 800 for _, n_rows in tried)


@pytest.mark.parametrize(
    ("families", "free", "n_jobs"),
    [(["logistic", "knn", "mlp", "boosting"], 2e9, 3), (["logistic"], 2e9, 0), (["mlp"], 1e9, 0)],
)
def test_only_families_of_the_run_are_compiled_ahead_and_only_with_memory_to_spare(
    monkeypatch, families, free, n_jobs
):
    monkeypatch.setattr(precompile, "compiling_ahead", lambda package, jobs: jobs())
    jobs = precompile.precompiling_ahead(families, SimpleNamespace(free=lambda: free))
    assert len(jobs) == n_jobs
    for job in jobs:
        job()
