"""Time each feature through the estimator, the Python workflow and the command, small and large.

    python -m benchmarks.interfaces --data DIR
    python -m benchmarks.interfaces --data DIR --size large monitor "export SQL"

The model is boosting unless a row names another, so that the columns compare. Training through the
workflow also validates and tunes it, within the time limit. The last line gives the kernels' share
of `train`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl
from numba.core.registry import CPUDispatcher

import classwise as cw
from benchmarks.timing import best_seconds, run_command

TABLES = {"small": "pima", "large": "hotel_bookings"}
TIME_LIMIT = 10
N_REASONS_ROWS = 1_000
READABLE = {"additive": cw.AdditiveClassifier, "scorecard": cw.ScorecardClassifier}

Calls = dict[str, Callable[[], Any]]


def _estimator_calls(frame: pl.DataFrame) -> Calls:
    codes = frame.drop("label").with_columns(pl.exclude(pl.Float64).rank("dense"))
    X, y = codes.cast(pl.Float32).to_numpy(order="c"), frame["label"].to_numpy()
    model = cw.HistGradientBoostingClassifier().fit(X, y)
    calls: Calls = {
        "train": partial(cw.HistGradientBoostingClassifier().fit, X, y),
        "predict": partial(model.predict_proba, X),
        "predict one row": partial(model.predict_proba, X[:1]),
    }
    for family, estimator in READABLE.items():
        fitted = estimator().fit(X[:N_REASONS_ROWS], y[:N_REASONS_ROWS])  # Loads the kernels.
        calls[f"train {family}"] = partial(fitted.fit, X, y)
        calls[f"predict {family}"] = partial(fitted.predict_proba, X)
    return calls


def _python_calls(file: Path, folder: Path) -> Calls:
    train = partial(cw.train, target="label", models="boosting", time_limit=TIME_LIMIT)
    run, frame = train(file, out=folder / "run"), cw.read(file)
    other = folder / "other.classwise"
    train(frame.sample(N_REASONS_ROWS // 2, seed=0), models="logistic").model.save(other)
    calls: Calls = {
        "read": partial(cw.read, file),
        "train": partial(train, file),
        "report": partial(run.save_report, folder / "report.html"),
        "load": partial(cw.load, folder / "run"),
        "predict": partial(run.model.predict_proba, frame),
        "predict one row": partial(run.model.predict_proba, frame.row(0, named=True)),
        "reasons": partial(run.model.explain, frame.head(N_REASONS_ROWS)),
        "explain one row": partial(run.model.explain, frame.head(1)),
        "evaluate": partial(run.model.evaluate, frame),
        "evaluate against": partial(run.model.evaluate, frame, against=other),
        "monitor": partial(run.model.monitor, frame),
        "export ONNX": partial(run.model.export, folder / "1.onnx"),
        "export SQL": partial(run.model.export, folder / "1.sql", dialect="duckdb", table="t"),
    }
    models = {}

    def train_alone(family: str) -> None:
        models[family] = train(file, models=family).model

    for family in READABLE:
        calls[f"train {family}"] = partial(train_alone, family)
        calls[f"predict {family}"] = lambda family=family: models[family].predict_proba(frame)
    return calls


def _command_calls(file: Path, folder: Path, frame: pl.DataFrame) -> Calls:
    model, one, some = folder / "run", folder / "one.csv", folder / "some.csv"
    frame.head(1).write_csv(one)
    frame.head(N_REASONS_ROWS).write_csv(some)
    train = "train", file, "--target", "label", "--time-limit", TIME_LIMIT, "--overwrite"
    export = "export", model, "--overwrite", "--out"
    commands: dict[str, tuple[Any, ...]] = {
        "read": ("inspect", file, "--target", "label"),
        "train": (*train, "--models", "boosting", "--out", folder / "boosting"),
        "predict": ("predict", model, file),
        "predict one row": ("predict", model, one),
        "reasons": ("predict", model, some, "--reasons", 3),
        "explain one row": ("explain", model, file, "--row", 1),
        "evaluate": ("evaluate", model, file),
        "evaluate against": ("evaluate", model, file, "--against", folder / "other.classwise"),
        "monitor": ("monitor", model, file),
        "export ONNX": (*export, folder / "2.onnx"),
        "export SQL": (*export, folder / "2.sql", "--dialect", "duckdb", "--table", "t"),
    }
    for family in READABLE:
        commands[f"train {family}"] = (*train, "--models", family, "--out", folder / family)
        commands[f"predict {family}"] = ("predict", folder / family, file)
    return {feature: partial(run_command, *words) for feature, words in commands.items()}


def kernels_share(file: Path) -> float:
    """The part of `train`'s processor time that is spent in kernels. One thread, so none spins."""
    call, inside = CPUDispatcher.__call__, []

    def timed(*arguments: Any, **keywords: Any) -> Any:
        start = time.thread_time()
        result = call(*arguments, **keywords)
        inside.append(time.thread_time() - start)
        return result

    train = partial(cw.train, file, "label", time_limit=2 * TIME_LIMIT, jobs=1)
    train(time_limit=TIME_LIMIT)  # Loading the kernels is not their work.
    with patch.object(CPUDispatcher, "__call__", timed):
        start = time.process_time()
        train()
        return sum(inside) / (time.process_time() - start)


def _print_table(size: str, source: Path, folder: Path, features: list[str]) -> None:
    frame, file = pl.read_parquet(source), folder / "data.csv"
    frame.write_csv(file)
    columns = {
        "estimator": _estimator_calls(frame),
        "Python": _python_calls(file, folder),
        "command": _command_calls(file, folder, frame),
    }
    title = f"{size}, {frame.height:,} × {frame.width - 1}, ms"
    print(f"\n{title:28}" + "".join(f"{name:>12}" for name in columns))
    for feature in features or columns["Python"]:
        repeats = 1 if feature.startswith("train") else 2
        cells = [
            f"{1e3 * best_seconds(calls[feature], repeats):,.2f}" if feature in calls else ""
            for calls in columns.values()
        ]
        print(f"{feature:28}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
    if not features:
        print(f"Kernels are {kernels_share(file):.0%} of train with every family.")


def main() -> None:
    """Print a table for each size."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder with tables/")
    parser.add_argument("--size", choices=TABLES)
    parser.add_argument("features", nargs="*", help="rows; a family's train before its predict")
    options = parser.parse_args()
    for size in [options.size] if options.size else TABLES:
        source = options.data / "tables" / f"{TABLES[size]}.train.parquet"
        with tempfile.TemporaryDirectory() as folder:
            _print_table(size, source, Path(folder), options.features)


if __name__ == "__main__":
    main()
