from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from classwise.compare import budget
from classwise.compare.budget import Deadline, WorkBudget, after_imports

PROBLEM = SimpleNamespace(
    y=range(1_000),
    n_classes=(2,),
    validation=SimpleNamespace(rows=range(1_000)),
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
    assert (short.default_folds(1e5), long.default_folds(1e5)) == (4, 8)
    assert (short.seconds_per_fold(4, 11), long.seconds_per_fold(4, 1)) == (5, 150)
    assert (short.report_scale(PROBLEM), long.report_scale(PROBLEM)) == (0.5, 1)


def test_the_search_leaves_time_for_the_test_rows_and_the_report(time):
    deadline = Deadline(WorkBudget(60))
    time.now += 3
    ends = [
        deadline.search_end(PROBLEM, *what)
        for what in [(0, False), (500, False), (0, True), (0, True, True)]
    ]
    assert ends == pytest.approx([160, 158, 157.9, 157.9 - 6 * 0.06], abs=0.01)


@pytest.mark.parametrize(("measured", "allowed"), [(0.5, 1), (2, 2), (50, 3)])
def test_a_slow_machine_leaves_more_time_for_the_report(monkeypatch, measured, allowed):
    readings = chain([0, 0], repeat(measured * budget._PROBE_SECONDS))
    monkeypatch.setattr(budget, "clock", lambda: next(readings))
    deadline = Deadline(WorkBudget(60))
    assert deadline.search_end(PROBLEM, 0, True) == pytest.approx(60 - allowed * 2.1, abs=0.03)


def test_the_commands_imports_count_unless_they_compiled_bytecode(time):
    for seconds, end in (2, 158), (20, 157):
        with after_imports(seconds):
            assert Deadline(WorkBudget(60)).end == end
    assert Deadline(WorkBudget(60)).end == 160


def test_only_very_many_classes_are_scored_on_a_sample():
    assert WorkBudget(1).scored_rows((2,)) == 2_000_000
    assert [WorkBudget(limit).scored_rows((2_000,)) for limit in (1, 60)] == [2_000, 12_000]


def test_excluded_time_does_not_count(time):
    deadline = Deadline(WorkBudget(60))
    time.now += 70
    assert deadline.is_overrun
    deadline.exclude(20)
    assert (deadline.elapsed, deadline.end, deadline.is_overrun) == (50, 180, False)


def test_a_long_limit_buys_folds():
    assert [WorkBudget(limit).default_folds(1e4) for limit in (12, 60, 120)] == [8, 8, 16]
    assert [WorkBudget(limit).default_folds(5e5) for limit in (12, 60, 120)] == [4, 4, 8]


def test_a_long_limit_or_a_cluster_buys_a_longer_search_as_far_as_the_rows_allow():
    default, long = WorkBudget(60), WorkBudget(120)
    assert default.search_seconds(4) == long.search_seconds(0) == 2 * default.search_seconds(0)
    assert default.search_seconds(1) == default.search_seconds(0)
    assert default.patience(10_000, 4) == long.patience(10_000, 0) == 24
    assert WorkBudget(5).patience(10_000, 0) == long.patience(300, 100) == 12
