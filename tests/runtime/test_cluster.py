"""Training and predicting on real worker processes, on this machine's loopback."""

import signal
import socket
import threading
import time
from contextlib import closing

import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.naive_bayes import GaussianNB

import classwise as cw
from classwise.runtime.cluster import connect
from classwise.runtime.stopping import checkpoint
from tests.made_up import applicants

pytestmark = pytest.mark.filterwarnings("ignore:A model file holds no code")
OPTIONS = {"models": ["logistic", "boosting", "bayes"], "folds": 3, "time_limit": 600}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
SCORES = "model", "status", "score", "low", "high", "tied_with_best"


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.fixture(scope="module")
def alone():
    return cw.train(applicants(), "approved", **OPTIONS)


def _jobs(client):
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    return [name for names in plugins for name in names if name.startswith("classwise")]


def _new_threads_end(before):
    new = set(threading.enumerate()) - before
    for thread in new:
        thread.join(60)
    return not any(thread.is_alive() for thread in new)


def test_a_cluster_gives_the_same_leaderboard_and_model(client, alone, tmp_path):
    run = cw.train(applicants(), "approved", cluster=client.scheduler.address, **OPTIONS)
    assert run.leaderboard[SCORES].equals(alone.leaderboard[SCORES])
    run.model.save(tmp_path / "a")
    alone.model.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert not _jobs(client) and run.refit("bayes").trained.family == "bayes"


def test_a_folder_of_parquet_parts_is_scored_in_order(client, alone, tmp_path, monkeypatch):
    monkeypatch.setattr("classwise.model.batches._BATCH_CELLS", 1_000)
    for part in range(3):
        applicants(500, part).write_parquet(tmp_path / f"part-{part}.parquet")
    scored = alone.model.predict_table(tmp_path, cluster=client)
    assert scored.height == 1_500 and scored.equals(alone.model.predict_table(tmp_path))
    with pytest.raises(cw.InputError, match="income"):
        alone.model.predict_table(applicants().drop("income"), cluster=client)
    assert not _jobs(client)


def test_failures_and_the_time_limit_are_as_on_one_machine(client):
    class Broken(GaussianNB):
        def fit(self, X, y):
            raise RuntimeError("out of order")

    class Endless(GaussianNB):
        def fit(self, X, y):
            while True:
                checkpoint()
                time.sleep(0.01)

    def status(foreign, limit):
        models = ["bayes", foreign]
        run = cw.train(applicants(), "approved", models=models, time_limit=limit, cluster=client)
        return {row[0]: row[1:] for row in run.leaderboard["family", "status", "reason"].rows()}

    assert status(Broken(), 600)["Broken"] == ("failed", "RuntimeError: out of order")
    assert status(Endless(), 2)["Endless"][0] == "timed_out"
    assert client.submit(len, "free").result(timeout=60) == 4


def test_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr("classwise.runtime.cluster.__version__", "99.0")
    with pytest.raises(
        cw.InputError, match=rf"has classwise {cw.__version__}, and this run has 99"
    ):
        cw.train(applicants(), "approved", cluster=client)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("classwise.runtime.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        threads = set(threading.enumerate())
        with pytest.raises(cw.InputError, match=f"No Dask scheduler answers at '{address}'"):
            cw.train(applicants(), "approved", cluster=address)
        assert _new_threads_end(threads)
    with pytest.raises(cw.InputError, match="Give a scheduler's address"):
        cw.train(applicants(), "approved", cluster=8786)


def test_ctrl_c_while_connecting_leaves_no_client_behind(client, monkeypatch):
    start, threads, opened = Client.start, set(threading.enumerate()), []

    def start_then_press(self, **settings):
        start(self, **settings)
        opened.append(self)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Client, "start", start_then_press)
    with pytest.raises(KeyboardInterrupt), connect(client.scheduler.address):
        pass
    assert _new_threads_end(threads) and opened[0].status == "closed"


def test_a_killed_worker_costs_only_its_trials(client, alone):
    victims = [psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))]

    def kill_one(what, done, _):
        if what.startswith("Refining") and done == 2 and victims:
            victims.pop().kill()

    run = cw.train(applicants(), "approved", cluster=client, progress=kill_one, **OPTIONS)
    assert not victims and run.leaderboard[SCORES].equals(alone.leaderboard[SCORES])


def test_a_client_that_is_not_the_default_serves(client, alone, monkeypatch):
    monkeypatch.setattr("distributed.client.default_client", None)
    with closing(Client(client.scheduler.address, set_as_default=False)) as other:
        assert alone.model.predict_table(applicants(), cluster=other).height == 400


def test_a_scheduler_that_goes_away_is_named():
    with (
        LocalCluster(n_workers=1, processes=False, **{**LOOPBACK, "protocol": "tcp"}) as cluster,
        Client(cluster, set_as_default=False, timeout=1) as client,
        pytest.raises(cw.InputError, match="went away"),
    ):

        def close(what, done, _):
            if what.startswith("Trying") and done == 1:
                cluster.close()

        cw.train(applicants(), "approved", cluster=client, progress=close, **OPTIONS)


def test_workers_boost_on_their_own_parts_as_one_machine_does(client, tmp_path, monkeypatch):
    monkeypatch.setattr("classwise.dataset.capacity.Capacity.rows", 1_000)
    monkeypatch.setattr("classwise.compare.search.portfolio.Portfolio.later", lambda *_: [])
    monkeypatch.setattr("classwise.compare.all_rows.scaling.MAX_ROUNDS", 20)
    monkeypatch.setattr("classwise.workflow.backends._MIN_PIECE_ROWS", 2_000)
    rows = applicants(12_000)
    rows.write_parquet(folder := tmp_path / "parts", partition_by="region", row_group_size=900)
    rows.write_csv(text := tmp_path / "rows.csv")
    options = {**OPTIONS, "models": "boosting"}
    alone = cw.train(folder, "approved", **options)
    with monkeypatch.context() as patch:
        patch.setattr("classwise.workflow.backends.DiskBackend._room", None)
        shared = cw.train(folder, "approved", cluster=client, **options)
    assert any("rows, on the workers" in note for note in shared.notes) and not _jobs(client)
    assert shared.leaderboard[(*SCORES, "rows")].equals(alone.leaderboard[(*SCORES, "rows")])
    notes = " ".join(cw.train(text, "approved", cluster=client, **options).notes)
    assert "That takes Parquet files" in notes and "rows, from disk" in notes
