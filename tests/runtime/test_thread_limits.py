import threading

import pytest
from joblib import parallel_config
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from classwise import RandomForestClassifier
from classwise.runtime import pool
from classwise.runtime.pool import n_threads, parallel_map


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(pool, "usable_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(8, "openmp"):
        yield


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("1", 1), (" 3 ", 3), ("4,2", 4), ("64", 8), ("", 8), ("0", 8), ("-1", 8), ("all", 8)],
)
def test_omp_num_threads_limits_the_default(eight_cores, monkeypatch, setting, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert n_threads() == n_threads(-1) == expected
    assert n_threads(-2) == max(1, expected - 1)
    assert n_threads(5) == 5


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_limits_the_default_inside_its_block(eight_cores, user_api):
    with threadpool_limits(3, user_api):
        assert parallel_map(lambda _: n_threads(), range(20)) == [3] * 20
        assert n_threads(5) == 5
    assert n_threads() == 8


def test_a_limit_on_blas_alone_leaves_the_default(eight_cores):
    with threadpool_limits(1, "blas"):
        assert n_threads() == 8


def test_the_workers_of_a_grid_search_keep_to_their_share():
    def pool_threads(estimator, X, y):
        return sum(thread.name == "classwise" for thread in threading.enumerate())

    forest = RandomForestClassifier(8)
    search = GridSearchCV(forest, {"max_depth": [2]}, scoring=pool_threads, cv=2, n_jobs=2)
    with parallel_config("loky", inner_max_num_threads=1):
        assert search.fit(*make_classification(random_state=0)).best_score_ == 0
