"""Give the default model's size, its time for one row, and what its bounds cost in log loss.

    python -m benchmarks.model_size --data DIR [--tables letter,adult] [--time-limit 12]
    python -m benchmarks.model_size --data DIR --validate --pipelines

DIR holds tables/NAME.train.parquet and NAME.test.parquet, whose target is `label`. Each table is
searched once, with the clock left out. The bounded model is the run's own, and the unbounded one is
what `--max-size none` makes of the same search. `--validate` scores a split of the training part,
so use it to choose between designs. `--pipelines` gives each member's measured and estimated time.
The exit status is 1 if a target is missed.
"""

import argparse
import logging
import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

import classwise as cw
from classwise.compare.budget import Deadline
from classwise.compare.comparison import rank_and_choose
from classwise.compare.leaderboard.bounds import Bounds
from classwise.compare.leaderboard.latency import row_seconds
from classwise.compare.validation.folds import holdout
from classwise.model.ensemble import Ensemble
from classwise.model.file import stored_size

HEADER = (
    "table                rows      MB  members  fits      ms  log loss"
    " | unbounded MB  fits      ms  log loss |   cost"
)
MAX_COST, MAX_SECONDS = 0.003, 0.001
SMALL_LOSS = 0.01  # A cost is a share of at least this, or a solved table would decide the mean.


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", help="names; by default all")
    parser.add_argument("--time-limit", type=float, default=12.0)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--pipelines", action="store_true")
    parser.add_argument("--save", type=Path, help="a folder for the bounded models")
    return parser.parse_args()


def _parts(folder: Path, table: str, validate: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    train = pl.read_parquet(folder / f"{table}.train.parquet")
    if not validate:
        return train, pl.read_parquet(folder / f"{table}.test.parquet")
    y = train["label"].rank("dense").to_numpy().astype(int)[:, None] - 1
    (fold,) = holdout(y, None, 0.25, seed=0).folds
    return train[fold.train], train[fold.test]


def _unbounded(run: Any) -> cw.Model:
    old = run.comparison
    bounds = Bounds.of(old.problem, math.inf, ())
    new = rank_and_choose(old.search, run.metric, old.plan, old.options, bounds)
    ensemble, decision = new.build(new.chosen)
    return cw.Model(replace(run.trained, ensemble=ensemble, decision=decision))


def _seconds(predict: Callable[[Any], object], rows: Sequence[Any]) -> float:
    """Return the median time of a call, each on another row."""
    times = []
    for row in rows:
        start = time.perf_counter()
        predict(row)
        times.append(time.perf_counter() - start)
    return median(times)


def _measure(model: cw.Model, scored: pl.DataFrame, n_timed: int) -> tuple[int, int, float, float]:
    """Return a model's bytes, pipelines, seconds for one row, and log loss."""
    outcome = model.outcome(scored)[0]
    likelihoods = np.take_along_axis(outcome.proba, outcome.y, axis=1)
    loss = float(-np.log(likelihoods.clip(1e-15)).mean())
    seconds = _seconds(model.predict_proba, scored.drop("label").head(n_timed).to_dicts())
    return stored_size(model.trained), len(model.trained.ensemble.parts()), seconds, loss


def _show_pipelines(run: Any) -> None:
    rows = [run.comparison.problem.table.take(slice(i, i + 1)) for i in range(50)]
    for member in run.trained.ensemble.members:
        alone = Ensemble((replace(member, pipelines=member.pipelines[:1]),), np.ones(1))
        measured, estimated = _seconds(alone.predict_proba, rows), row_seconds(member.pipelines[0])
        print(f"    {1e6 * measured:5.0f} µs, estimated {1e6 * estimated:5.0f}  {member.name}")


def main() -> int:
    options = _options()
    logging.getLogger("classwise").addHandler(logging.NullHandler())
    folder = options.data / "tables"
    present = sorted(path.name.split(".")[0] for path in folder.glob("*.train.parquet"))
    costs, times, too_large = [], [], []
    print(HEADER)
    for table in options.tables.split(",") if options.tables else present:
        train, scored = _parts(folder, table, options.validate)
        with patch.object(Deadline, "search_end", return_value=math.inf):
            run = cw.train(train, "label", time_limit=options.time_limit, shuffle=True)
        size, n_fits, seconds, loss = _measure(run.model, scored, 200)
        whole_size, n_whole, whole_seconds, whole_loss = _measure(_unbounded(run), scored, 20)
        costs.append((loss - whole_loss) / max(whole_loss, SMALL_LOSS))
        times.append(seconds)
        too_large += [table] * (size > run.comparison.bounds.max_bytes)
        print(
            f"{table:17}{train.height:8}{size / 1e6:8.2f}{len(run.trained.ensemble.members):9}"
            f"{n_fits:6}{1e3 * seconds:8.2f}{loss:10.4f} |{whole_size / 1e6:13.2f}{n_whole:6}"
            f"{1e3 * whole_seconds:8.2f}{whole_loss:10.4f} |{costs[-1]:+7.2%}",
            flush=True,
        )
        if options.pipelines:
            _show_pipelines(run)
        if options.save:
            run.model.save(options.save / f"{table}.classwise")
    print(f"Cost in log loss: mean {fmean(costs):+.2%}, median {median(costs):+.2%}")
    print(f"One row: median {1e3 * median(times):.2f} ms, slowest {1e3 * max(times):.2f} ms")
    print(f"Over their bound: {', '.join(too_large) or 'none'}")
    return int(bool(too_large) or fmean(costs) > MAX_COST or max(times) > MAX_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
