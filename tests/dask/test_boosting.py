"""Boosting on Dask workers, on this machine's loopback. All the data is made up."""

import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from classwise import HistGradientBoostingClassifier, InputError
from classwise.classifiers.trees.boosting.parts import cluster, fit_parts
from classwise.dask import DaskHistGradientBoostingClassifier
from classwise.runtime import actors
from tests.classifiers.trees.boosting.test_parts import (
    assert_same_model,
    booster,
    fitted,
    loaders,
    made_up,
)

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
ROWS = made_up(n_classes=3)
STYLE = {"subsample": 0.8, "colsample_bytree": 0.8, "early_stopping": True, "max_iter": 2}


@contextmanager
def workers(n_workers, processes=False, **options):
    options = LOOPBACK | {"protocol": "tcp://", "threads_per_worker": 1} | options
    with (
        LocalCluster(n_workers=n_workers, processes=processes, **options) as local,
        Client(local, set_as_default=False) as client,
        client.as_current(),
    ):
        yield client


@pytest.fixture(scope="module")
def shared():
    with workers(3) as client:
        yield client


@pytest.fixture
def client(shared):
    with shared.as_current():
        yield shared
    assert becomes_clean(shared)


@pytest.fixture(scope="module")
def expected(shared):
    with shared.as_current():
        return fit(chunks=1000)


def estimator(**parameters):
    return DaskHistGradientBoostingClassifier(**booster(**parameters).get_params())


def fit(chunks=500):
    X, y = da.from_array(ROWS.X, (chunks, 4)), da.from_array(ROWS.y, 1300)
    return estimator(**STYLE).fit(X, y, ROWS.weight)


def becomes_clean(client):
    def held(dask_worker):
        return len(dask_worker.state.actors) + len(dask_worker.data)

    for _ in range(500):
        if not any(client.run(held).values()):
            return True
        time.sleep(0.02)
    return False


def before_call(monkeypatch, owner, name, number, act):
    """Have `act(self)` happen just before this call of a method."""
    calls, method = count(), getattr(owner, name)

    def watched(self, *arguments):
        if next(calls) == number:
            act(self)
        return method(self, *arguments)

    monkeypatch.setattr(owner, name, watched)


def close_worker(client, address=None):
    worker = next(w for w in client.cluster.workers.values() if address in (None, w.address))
    client.sync(worker.close, executor_wait=False)


def test_a_frame_gives_the_model_of_a_fit_in_memory(client):
    X = pd.DataFrame(ROWS.X, columns=list("abcdef"))
    X["d"] = X["d"].map(dict(enumerate("zyxwvutsr")))
    X.loc[:1500, "d"] = X.loc[:1500, "d"].replace("z", "y")  # Not every part has every category.
    y, weight = pd.Series(np.array(["u", "v", "w"])[ROWS.y]), pd.Series(ROWS.weight)
    frame = dd.from_pandas(X.assign(y=y, weight=weight, row=X.index), npartitions=5)
    frame = frame[~frame["row"].between(600, 1199)].astype({"d": "category"})
    local = frame.compute()
    model = estimator(categorical_features="from_dtype", class_weight={"u": 2})
    plain = HistGradientBoostingClassifier(**model.get_params())
    model.fit(frame[list(X)], frame["y"], frame["weight"])
    plain.fit(local[list(X)], local["y"], local["weight"])
    assert model.categories_ == plain.categories_ and model.classes_.tolist() == ["u", "v", "w"]
    assert model.feature_names_in_.tolist() == list(X)
    proba = model.predict_proba(frame[list(X)])
    assert isinstance(proba, da.Array)
    assert_allclose(proba.compute(), plain.predict_proba(local[list(X)]), atol=1e-5)
    assert_array_equal(model.predict(frame[list(X)]).compute(), model.predict(local[list(X)]))
    score = model.score(frame[list(X)], frame["y"], frame["weight"])
    assert_allclose(score, model.score(local[list(X)], local["y"], local["weight"]), 1e-6)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("abc")])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_are_lazy_and_need_no_cluster(client, n_classes):
    X, y = da.from_array(ROWS.X, (700, 2)), ROWS.y % n_classes
    model = pickle.loads(pickle.dumps(estimator(max_iter=1).fit(X, y)))
    local = model.to_local()
    assert type(local) is HistGradientBoostingClassifier
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        lazy, wanted = getattr(model, method)(X), getattr(local, method)(ROWS.X)
        assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
        assert_array_equal(lazy.compute(scheduler="sync"), wanted)
    assert_same_model(clone(model).fit(ROWS.X, y), clone(local).fit(ROWS.X, y))


def test_a_validation_set_stops_the_fit(client):
    X, y = da.from_array(ROWS.X, (900, -1)), da.from_array(ROWS.y > 0, 900)
    style = {"early_stopping": "auto", "learning_rate": 1, "n_iter_no_change": 2, "max_iter": 50}
    model = estimator(**style).fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])
    plain = booster(**style).fit(ROWS.X[:2000], y[:2000], X_val=ROWS.X[2000:], y_val=y[2000:])
    assert model.n_iter_ == plain.n_iter_ < 50
    assert_allclose(model.validation_score_, plain.validation_score_, 1e-3)


def test_sparse_blocks_give_the_dense_model(client):
    X = da.from_array(np.where(np.abs(ROWS.X) < 0.8, 0, ROWS.X), (1000, -1))
    model = estimator(max_iter=1).fit(X.map_blocks(sparse.csr_matrix), ROWS.y)
    assert_same_model(model, estimator(max_iter=1).fit(X, ROWS.y))


@pytest.mark.parametrize(("n_workers", "chunks"), [(1, 3000), (2, 333)])
def test_workers_and_chunks_never_change_the_model(expected, n_workers, chunks):
    assert 0.05 < 1 - expected.predictor_.cover[0] / 3000 / 0.8 < 0.15  # Rows were held out.
    with workers(n_workers, threads_per_worker=2):
        assert_same_model(fit(chunks), expected)


def test_answers_may_pass_through_workers_the_scheduler_and_files(client, expected, monkeypatch):
    monkeypatch.setattr(actors, "FAN_OUT", 1)
    monkeypatch.setattr(cluster, "_SHARE_OF_MEMORY", 1e-12)
    assert_same_model(fit(), expected)
    monkeypatch.setattr(client, "direct_to_workers", False)
    assert_same_model(fit(), expected)


def test_loaders_give_the_model_of_one_machine(client):
    model = fit_parts(booster(max_iter=1), loaders(ROWS, [0, 900]), ROWS.X, 3, client=client)
    assert_same_model(model, fitted(ROWS, max_iter=1))


@pytest.mark.parametrize(
    ("owner", "method", "number"),
    [
        (actors.Actors, "submit", 2),
        (cluster.WorkerStores, "start", 0),
        (cluster.WorkerStores, "ask", 30),
    ],
)
def test_a_worker_may_leave_at_any_stage(expected, monkeypatch, owner, method, number):
    with workers(2) as client:
        before_call(monkeypatch, owner, method, number, lambda _: close_worker(client))
        assert_same_model(fit(), expected)
        assert len(client.nthreads()) == 1 and becomes_clean(client)


def test_a_killed_process_costs_only_time(expected, monkeypatch):
    with workers(2, processes=True) as client:
        pids = client.run(os.getpid)

        def kill(stores):
            psutil.Process(pids[stores._addresses[0]]).kill()

        before_call(monkeypatch, cluster.WorkerStores, "ask", 41, kill)
        assert_same_model(fit(), expected)
        assert not pids.keys() <= client.nthreads().keys()


def test_a_task_that_dask_runs_twice_adds_its_rows_once(client, expected, monkeypatch):
    add = cluster.ShardStore.add
    monkeypatch.setattr(cluster.ShardStore, "add", lambda *given: add(*given) and add(*given))
    assert_same_model(fit(), expected)


def test_a_lost_worker_with_no_rows_starts_the_wait_for_an_answer_anew(client, monkeypatch):
    stores, failures = cluster.WorkerStores(client, [], None, None), count()
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(stores._actors, "refresh", lambda: {"an idle worker"})
    monkeypatch.setattr(stores, "_load_missing_parts", lambda: None)
    monkeypatch.setattr(stores._actors, "add_up", lambda *_: answer())

    def answer():
        if next(failures) < 2:
            raise actors.NoAnswerError
        return "total"

    assert stores.ask(None) == "total"


def test_rows_that_come_back_changed_are_refused(monkeypatch):
    X = da.zeros((3000, 6), chunks=(500, 6)).map_blocks(lambda x: np.random.rand(*x.shape))
    with workers(2) as client:

        def lose_all(_):
            for worker in list(client.cluster.workers.values()):
                close_worker(client, worker.address)
            client.cluster.scale(3)

        before_call(monkeypatch, cluster.WorkerStores, "ask", 3, lose_all)
        with pytest.raises(InputError, match="came out differently"):
            estimator(categorical_features=None).fit(X, ROWS.y)


def test_ctrl_c_leaves_the_cluster_clean(client, monkeypatch):
    monkeypatch.setattr(cluster, "_SHARE_OF_MEMORY", 1e-12)
    files = []

    def list_files():
        return client.run(lambda dask_worker: set(Path(dask_worker.local_directory).iterdir()))

    def interrupt(_):
        files.append(list_files())
        signal.raise_signal(signal.SIGINT)

    before = list_files()
    before_call(monkeypatch, actors.Actors, "_start", 20, interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:  # Its traceback holds the fit's variables.
        fit()
    assert becomes_clean(client) and kept.traceback
    assert files != [before] and list_files() == before


def test_two_fits_and_a_fit_in_a_task_share_a_cluster(client, expected):
    def fit_there(chunks):
        with client.as_current():
            return fit(chunks)

    with ThreadPoolExecutor(2) as pool:
        in_task = client.submit(fit)
        for model in [*pool.map(fit_there, [500, 500]), in_task.result()]:
            assert_same_model(model, expected)
    in_task.release()


X, Y = da.from_array(ROWS.X, (1000, -1)), da.from_array(ROWS.y, 1000)
FRAME = pd.DataFrame({"a": ROWS.X[:, 2], "y": ROWS.y})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X[:, 0], Y), "2 dimensions"),
        ((X, Y[:-1]), "X has 3,000 rows, and y has 2,999"),
        ((X, Y, np.ones(5)), "sample_weight has 5"),
        ((X, None), "requires y"),
        ((X, Y.to_delayed()[0]), "not a Delayed"),
        ((X, X), "one column"),
        ((X[:0], Y[:0]), "There are 0 rows"),
        ((X, 0 * Y), "only one class"),
        ((X, X[:, 0]), "NaN"),
        ((X, X[:, 2]), "continuous"),
        ((X, Y, -Y), "numbers from 0"),
        ((X, Y, 0), "No training row"),
        ((da.where(X > 3, np.inf, X), Y), "infinity"),
        ((dd.from_pandas(FRAME[["a"]].assign(b="text"), 2), Y), "could not convert"),
        ((dd.from_pandas(FRAME[["a"]], 1), dd.from_pandas(FRAME.y[::-1], 1, sort=False)), "orders"),
    ],
)
def test_bad_input_is_refused(client, data, message):
    model = estimator(categorical_features=None)
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    assert not hasattr(model, "classes_")
