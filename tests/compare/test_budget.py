from types import SimpleNamespace

import pytest

from classwise.compare import budget
from classwise.compare.budget import Deadline, WorkBudget

PROBLEM = SimpleNamespace(
    y=range(1_000),
    table=SimpleNamespace(n_rows=1_000, blocks=(), layout=SimpleNamespace(names="abc")),
)


@pytest.fixture
def time(monkeypatch):
    time = SimpleNamespace(now=100.0)
    monkeypatch.setattr(budget, "clock", lambda: time.now)
    return time


def test_the_work_budget_grows_with_the_limit_and_never_reads_the_clock(monkeypatch):
    monkeypatch.delattr(budget, "clock")
    short, long = WorkBudget(10), WorkBudget(100)
    assert (short.default_folds(1e6), long.default_folds(1e6)) == (4, 8)
    assert (short.seconds_per_fold(4, 11), long.seconds_per_fold(4, 1)) == (5, 150)
    assert (short.report_scale(PROBLEM), long.report_scale(PROBLEM)) == (0.5, 1)


def test_the_search_leaves_time_for_the_test_rows_and_the_report(time):
    deadline = Deadline(WorkBudget(60))
    time.now += 3
    assert deadline.search_end(PROBLEM, 0, has_report=False) == 160
    assert deadline.search_end(PROBLEM, 500, has_report=False) == 158
    assert deadline.search_end(PROBLEM, 0, has_report=True) == pytest.approx(157.9 - 3 * 1.5e-4)


def test_excluded_time_does_not_count(time):
    deadline = Deadline(WorkBudget(60))
    time.now += 70
    assert deadline.is_overrun
    deadline.exclude(20)
    assert (deadline.elapsed, deadline.end, deadline.is_overrun) == (50, 180, False)


def test_a_long_limit_buys_folds():
    assert [WorkBudget(limit).default_folds(1e5) for limit in (12, 60, 120)] == [8, 8, 16]
    assert WorkBudget(120).default_folds(5e6) == 8


def test_a_long_limit_or_a_cluster_buys_a_longer_search_as_far_as_the_rows_allow():
    default, long = WorkBudget(60), WorkBudget(120)
    assert default.search_seconds(4) == long.search_seconds(0) == 2 * default.search_seconds(0)
    assert default.search_seconds(1) == default.search_seconds(0)
    assert default.patience(10_000, 4) == long.patience(10_000, 0) == 24
    assert WorkBudget(5).patience(10_000, 0) == long.patience(300, 100) == 12
