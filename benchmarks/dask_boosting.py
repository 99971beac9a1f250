"""Boosting on local Dask workers, against `xgboost.dask` and `lightgbm.dask`.

    python -m benchmarks.dask_boosting --rows 5000000 --trees 100

All three fit the same made-up rows, which the workers already hold, with the same trees, leaves,
bins, learning rate and penalty. Each first fits a few rows, so that no import or compiling is
timed. The log loss is of other rows.
"""

import argparse
import time
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.metrics import log_loss

from classwise.dask import DaskHistGradientBoostingClassifier

N_COLUMNS = 28
_BLOCK_ROWS, _TEST_ROWS = 250_000, 500_000
_LIBRARIES = "classwise", "xgboost", "lightgbm"


def made_up(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return numbers, and a label that depends on them in curves and in pairs."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_COLUMNS), np.float32)
    strengths = 2 / np.arange(2, 10)
    odds = (X[:, :8] * np.sin(X[:, 8:16] + 0.5) + np.abs(X[:, 16:24]) - 0.8) @ strengths
    return X, (odds + rng.logistic(size=n_rows) > 0).astype(np.int32)


def spread_rows(client: Client, n_rows: int) -> tuple[da.Array, da.Array]:
    """Return X and y, of which each worker holds an equal share."""
    workers, blocks = sorted(client.nthreads()), []
    for index, start in enumerate(range(0, n_rows, _BLOCK_ROWS)):
        size, where = min(_BLOCK_ROWS, n_rows - start), [workers[index % len(workers)]]
        pair = client.submit(made_up, size, index + 1, workers=where)
        X, y = (client.submit(tuple.__getitem__, pair, i, workers=where) for i in (0, 1))
        wait([X, y])
        blocks.append(
            (
                da.from_delayed(X, (size, N_COLUMNS), np.float32),
                da.from_delayed(y, (size,), np.int32),
            )
        )
    return tuple(da.concatenate(own) for own in zip(*blocks, strict=True))


def new_estimator(library: str, n_trees: int, n_leaves: int) -> Any:
    if library == "classwise":
        return DaskHistGradientBoostingClassifier(
            max_iter=n_trees, max_leaf_nodes=n_leaves, l2_regularization=1.0, early_stopping=False
        )
    same = {"n_estimators": n_trees, "learning_rate": 0.1, "reg_lambda": 1.0, "max_bin": 255}
    if library == "xgboost":
        from xgboost.dask import DaskXGBClassifier

        return DaskXGBClassifier(
            tree_method="hist", grow_policy="lossguide", max_leaves=n_leaves, max_depth=0, **same
        )
    from lightgbm.dask import DaskLGBMClassifier

    return DaskLGBMClassifier(num_leaves=n_leaves, tree_learner="data", verbose=-1, **same)


def probabilities(library: str, model: Any, X: np.ndarray) -> np.ndarray:
    if library == "xgboost":
        return model.get_booster().inplace_predict(X)
    return model.to_local().predict_proba(X)[:, 1]


def clocks(client: Client) -> np.ndarray:
    """Return the time, and the CPU time of the client, the scheduler and the workers together."""
    cpu_seconds = time.process_time() + sum(client.run(time.process_time).values())
    return np.array([time.perf_counter(), cpu_seconds])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--leaves", type=int, default=31)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="of each worker")
    parser.add_argument("--libraries", nargs="+", choices=_LIBRARIES, default=_LIBRARIES)
    options = parser.parse_args()
    X_test, y_test = made_up(_TEST_ROWS, seed=0)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(
            n_workers=options.workers, threads_per_worker=options.threads, **local
        ) as cluster,
        Client(cluster) as client,
    ):
        X, y = spread_rows(client, options.rows)
        starts = range(0, options.workers * _BLOCK_ROWS, _BLOCK_ROWS)
        X_few, y_few = (da.concatenate([a[row : row + 2000] for row in starts]) for a in (X, y))
        for library in options.libraries:
            new_estimator(library, 2, options.leaves).fit(X_few, y_few)
            start = clocks(client)
            model = new_estimator(library, options.trees, options.leaves).fit(X, y)
            seconds, cpu_seconds = clocks(client) - start
            loss = log_loss(y_test, probabilities(library, model, X_test))
            times = f"{seconds:6.1f} s {cpu_seconds:6.1f} s of CPU"
            print(f"{library:10} {times}   log loss {loss:.5f}", flush=True)


if __name__ == "__main__":
    main()
