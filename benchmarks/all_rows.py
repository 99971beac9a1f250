"""Boosting on more rows than fit in memory, against XGBoost's external-memory mode.

    python -m benchmarks.all_rows write DIR --rows 50000000
    python -m benchmarks.all_rows race DIR --rounds 12 --time-limit 3
    python -m benchmarks.all_rows train DIR --rounds 30 --time-limit 15

`write` puts made-up rows in DIR as Parquet parts: 28 columns take 113 bytes a row.

`train` has `classwise.train` compare boosting on a sample and train the best on all rows, with
`--rounds` in place of its usual most rounds, and scores both on new rows.

`race` does the same, but fixes the fit on all rows to the 28 columns as they are, and to the
hyperparameters below. XGBoost then reads the same parts through `ExtMemQuantileDMatrix`, with the
same rounds, leaves, bins, learning rate and share of rows, and grows its trees depthwise, as it
advises there. Preparing is all before the first tree, so ours includes the sample and its search.

Each side runs in a process of its own. Run `classwise warmup` first, so that no compiling is timed.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

_WIDTH, _PART_ROWS, _HELD_OUT_ROWS = 28, 1_000_000, 500_000
_DEPTH, _RATE, _L2 = 7, 0.3, 2.0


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


def _now() -> np.ndarray:
    """Return the seconds on the clock, and those of all the process's threads."""
    return np.array([time.perf_counter(), time.process_time()])


def _report(name: str, marks: list[np.ndarray], rounds: int, peak: float) -> np.ndarray:
    """Print and return the times, from marks at the start, the first tree, the last and the end."""
    start, first, last, end = marks
    times = np.array([first - start, (last - first) / rounds, end - start])
    labels = "preparing", f"each of {rounds} trees", "in all"
    spent = [f"{a} {b:.2f} s ({c:.2f} CPU)" for a, (b, c) in zip(labels, times, strict=True)]
    print(f"{name}: {', '.join(spent)}; peak {peak:,.0f} MB", flush=True)
    return times


def _fix_fit_on_all_rows(options: argparse.Namespace) -> None:
    from classwise import HistGradientBoostingClassifier
    from classwise.workflow import all_rows

    scale = all_rows.for_all_rows

    def fixed(*arguments: Any) -> Any:
        usual = scale(*arguments)
        estimator = HistGradientBoostingClassifier(
            max_leaf_nodes=1 << _DEPTH,
            learning_rate=_RATE,
            l2_regularization=_L2,
            subsample=options.subsample,
            early_stopping=False,
        )
        plain = replace(usual.view.encoding, arithmetic=0, rotation=0, repeated_numbers=False)
        view = replace(usual.view, encoding=plain)
        sweep = replace(usual.sweep, values=(options.rounds,))
        return replace(usual, estimator=estimator, view=view, sweep=sweep)

    all_rows.for_all_rows = fixed


def ours(options: argparse.Namespace) -> tuple[np.ndarray, float]:
    """Print the run's figures, and return its times and its share of rows."""
    start, first, last, rounds = _now(), dict[str, np.ndarray](), dict[str, np.ndarray](), [0]
    import classwise as cw
    from classwise.compare.all_rows import scaling

    def note(what: str, done: int, _: int) -> None:
        last[what] = _now()
        first.setdefault(what, last[what])
        rounds.append(done if what == "Boosting on all rows" else 0)

    scaling.MAX_ROUNDS = options.rounds
    if options.action == "race":
        _fix_fit_on_all_rows(options)
    with tempfile.TemporaryDirectory(dir=options.folder.parent) as out:
        limits = {"memory_limit": options.memory_limit, "time_limit": options.time_limit}
        run = cw.train(options.folder, "y", models="boosting", out=out, progress=note, **limits)
        marks = [start, first["Boosting on all rows"], last["Boosting on all rows"], _now()]
    times = _report("classwise", marks, max(rounds), _peak())
    print(f"  {(first['Boosting on all rows: encoding'] - start)[0]:.1f} s to sample and search")
    new = made_up(_HELD_OUT_ROWS, 0)
    ranked = [row for row in run.to_dict()["leaderboard"] if row["family"] == "boosting"]
    for row in ranked:
        loss = _log_loss(new["y"].to_numpy(), run.refit(row["model"]).predict_proba(new)[:, 1])
        print(f"  {row['model']}: {row['rows']:,} rows, held-out log loss {loss:.4f}")
    params = next(row["params"] for row in ranked if "all rows" in row["model"])
    print(f"  {params}", flush=True)
    return times, params["hyperparameters"]["subsample"]


def theirs(options: argparse.Namespace, subsample: float) -> np.ndarray:
    """Print XGBoost's figures, and return its times."""
    start = _now()
    import xgboost

    class Parts(xgboost.DataIter):
        def reset(self) -> None:
            self.paths = iter(sorted(options.folder.glob("*.parquet")))

        def next(self, input_data: Any) -> bool:
            if path := next(self.paths, None):
                part = pl.read_parquet(path)
                input_data(data=part.drop("y").to_numpy(order="c"), label=part["y"].to_numpy())
            return bool(path)

    params = {
        "objective": "binary:logistic",
        "tree_method": "hist",
        "grow_policy": "depthwise",
        "max_depth": _DEPTH,
        "eta": _RATE,
        "lambda": _L2,
        "subsample": subsample,
    }
    with tempfile.TemporaryDirectory(dir=options.folder.parent) as cache:
        parts = Parts(cache_prefix=str(Path(cache, "cache")))
        parts.reset()
        rows = xgboost.ExtMemQuantileDMatrix(parts, max_bin=256)
        loaded = _now()
        booster = xgboost.train(params, rows, options.rounds)
        marks = [start, loaded, _now(), _now()]
        del rows
    times = _report(f"XGBoost {xgboost.__version__}", marks, options.rounds, _peak())
    new = made_up(_HELD_OUT_ROWS, 0)
    loss = _log_loss(new["y"].to_numpy(), booster.inplace_predict(new.drop("y").to_numpy()))
    print(f"  held-out log loss {loss:.4f}\n  {params}", flush=True)
    return times


def _alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "race", "train"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--subsample", type=float, default=1.0, help="for both sides of the race")
    parser.add_argument("--memory-limit", default="2GB")
    parser.add_argument("--time-limit", type=float, default=60)
    options = parser.parse_args()
    if options.action == "write":
        write_parts(options.folder, options.rows)
        return
    times, subsample = _alone(ours, options)
    if options.action == "race":
        ratios = (_alone(theirs, options, subsample) / times)[:, 0]
        print("XGBoost over classwise: preparing {:.1f}, a tree {:.1f}, all {:.1f}".format(*ratios))


if __name__ == "__main__":
    main()
