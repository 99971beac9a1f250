"""Boosting on more rows than fit in memory, against XGBoost's external-memory mode.

    python -m benchmarks.all_rows DIR --rows 50000000 --rounds 30 --time-limit 15

The made-up rows are written to DIR as Parquet parts, unless they are there: 28 columns take 113
bytes a row. `classwise.train` then compares boosting on a sample and trains the best on all rows,
with `--rounds` in place of its usual most rounds. XGBoost reads the same parts through
`ExtMemQuantileDMatrix`, with the same rounds, leaves, bins, learning rate and sampling, and grows
its trees depthwise, as it advises there. Each runs in a process of its own. Run `classwise warmup`
first, so that no compiling is timed.
"""

import argparse
import math
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

_WIDTH, _PART_ROWS, _HELD_OUT_ROWS = 28, 1_000_000, 500_000


def made_up(n: int, seed: int) -> pl.DataFrame:
    """Return uniform numbers, and a label that depends on curves, pairs and triples of them."""
    rng = np.random.default_rng(seed)
    X = rng.random((_WIDTH, n), np.float32) * 2 - 1
    odds = 2 * X[0] + np.sin(5 * X[1]) + 2 * np.sin(3 * X[2] + 3 * X[3]) * (X[4] > 0)
    odds += 3 * X[5] * X[6] * (X[0] > 0) + 2 * np.sin(4 * X[7] * X[1] + 2 * X[0]) + X[8:].mean(0)
    columns = {f"x{i}": x for i, x in enumerate(X)}
    return pl.DataFrame(columns | {"y": odds + rng.logistic(size=n) > 0})


def write_parts(folder: Path, n_rows: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, start in enumerate(range(0, n_rows, _PART_ROWS), 1):
        if not (path := folder / f"part-{number:04}.parquet").exists():
            part = made_up(min(_PART_ROWS, n_rows - start), number)
            part.write_parquet(path, compression="uncompressed", statistics=False)


def _peak() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _log_loss(y: np.ndarray, p: np.ndarray) -> float:
    return float(-np.log(np.where(y, p, 1 - p)).mean())


def ours(options: argparse.Namespace) -> dict[str, Any]:
    """Print the run's figures, and return its times and hyperparameters."""
    start, reached, rounds = time.perf_counter(), dict[str, float](), [0]
    import classwise as cw
    from classwise.compare.all_rows import scaling

    def note(what: str, _: int, total: int) -> None:
        reached.setdefault(what, time.perf_counter() - start)
        rounds.append(total if what == "Boosting on all rows" else 0)

    scaling.MAX_ROUNDS = options.rounds
    with tempfile.TemporaryDirectory(dir=options.folder.parent) as out:
        limits = {"memory_limit": options.memory_limit, "time_limit": options.time_limit}
        run = cw.train(options.folder, "y", models="boosting", out=out, progress=note, **limits)
        seconds, peak = time.perf_counter() - start, _peak()
    began, growing = reached["Boosting on all rows: encoding"], reached["Boosting on all rows"]
    fit = reached["Ranking the models"] - began
    print(
        f"classwise: {seconds:.0f} s in all, peak {peak:,.0f} MB; {began:.0f} s to sample and "
        f"search, and {fit:.0f} s on all rows, of which {growing - began:.0f} s to the first tree"
    )
    new = made_up(_HELD_OUT_ROWS, 0)
    ranked = [row for row in run.to_dict()["leaderboard"] if row["family"] == "boosting"]
    for row in ranked:
        loss = _log_loss(new["y"].to_numpy(), run.refit(row["model"]).predict_proba(new)[:, 1])
        print(f"  {row['model']}: {row['rows']:,} rows, held-out log loss {loss:.4f}", flush=True)
    params = next(row["params"] for row in ranked if "all rows" in row["model"])
    return params["hyperparameters"] | {"rounds": max(rounds), "seconds": seconds, "fit": fit}


def theirs(options: argparse.Namespace, like: dict[str, Any]) -> None:
    start = time.perf_counter()
    import xgboost

    class Parts(xgboost.DataIter):
        def reset(self) -> None:
            self.paths = iter(sorted(options.folder.glob("*.parquet")))

        def next(self, input_data: Any) -> bool:
            if path := next(self.paths, None):
                part = pl.read_parquet(path)
                input_data(data=part.drop("y").to_numpy(order="c"), label=part["y"].to_numpy())
            return bool(path)

    leaves = like["max_leaf_nodes"]
    params = {
        "objective": "binary:logistic",
        "tree_method": "hist",
        "grow_policy": "depthwise",
        "max_depth": math.ceil(math.log2(leaves)),
        "max_leaves": leaves,
        "eta": like["learning_rate"],
        "lambda": like["l2_regularization"],
        "subsample": like["subsample"],
        "colsample_bytree": like["colsample_bytree"],
        "colsample_bynode": like["max_features"],
    }
    with tempfile.TemporaryDirectory(dir=options.folder.parent) as cache:
        parts = Parts(cache_prefix=str(Path(cache, "cache")))
        parts.reset()
        rows = xgboost.ExtMemQuantileDMatrix(parts, max_bin=256)
        loaded = time.perf_counter() - start
        booster = xgboost.train(params, rows, like["rounds"])
        seconds, peak = time.perf_counter() - start, _peak()
        del rows
    new = made_up(_HELD_OUT_ROWS, 0)
    loss = _log_loss(new["y"].to_numpy(), booster.inplace_predict(new.drop("y").to_numpy()))
    print(
        f"XGBoost {xgboost.__version__}: {seconds:.0f} s, of which {loaded:.0f} s until the first "
        f"tree; peak {peak:,.0f} MB; held-out log loss {loss:.4f}\n"
        f"  {like['rounds']} rounds, {params}\n"
        f"That is {seconds / like['fit']:.1f} times the fit on all rows, and "
        f"{seconds / like['seconds']:.1f} times the whole run."
    )


def _alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--memory-limit", default="2GB")
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--write-only", action="store_true")
    options = parser.parse_args()
    _alone(write_parts, options.folder, options.rows)
    if not options.write_only:
        _alone(theirs, options, _alone(ours, options))


if __name__ == "__main__":
    main()
