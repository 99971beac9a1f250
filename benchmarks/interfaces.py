"""Time each feature through the estimator, the Python workflow and the command, small and large.

    python -m benchmarks.interfaces --data DIR

The model is boosting throughout, so that the columns compare. Training through the workflow also
validates and tunes it, within the time limit. The last line gives the kernels' share of `train`.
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

Calls = dict[str, Callable[[], Any]]


def _estimator_calls(frame: pl.DataFrame) -> Calls:
    codes = frame.drop("label").with_columns(pl.exclude(pl.Float64).rank("dense"))
    X, y = codes.cast(pl.Float32).to_numpy(order="c"), frame["label"].to_numpy()
    model = cw.HistGradientBoostingClassifier().fit(X, y)
    return {
        "train": partial(cw.HistGradientBoostingClassifier().fit, X, y),
        "predict": partial(model.predict_proba, X),
        "predict one row": partial(model.predict_proba, X[:1]),
    }


def _python_calls(file: Path, folder: Path) -> Calls:
    train = partial(cw.train, file, "label", models="boosting", time_limit=TIME_LIMIT)
    run, frame = train(out=folder / "run"), cw.read(file)
    return {
        "read": partial(cw.read, file),
        "train": train,
        "report": partial(run.save_report, folder / "report.html"),
        "load": partial(cw.load, folder / "run"),
        "predict": partial(run.model.predict_proba, frame),
        "predict one row": partial(run.model.predict_proba, frame.row(0, named=True)),
        "reasons": partial(run.model.explain, frame.head(N_REASONS_ROWS)),
        "explain one row": partial(run.model.explain, frame.head(1)),
        "evaluate": partial(run.model.evaluate, frame),
    }


def _command_calls(file: Path, folder: Path, frame: pl.DataFrame) -> Calls:
    model, one, some = folder / "run", folder / "one.csv", folder / "some.csv"
    frame.head(1).write_csv(one)
    frame.head(N_REASONS_ROWS).write_csv(some)
    choice = "--models", "boosting", "--time-limit", TIME_LIMIT
    commands = {
        "read": ("inspect", file, "--target", "label"),
        "train": (
            "train",
            file,
            "--target",
            "label",
            *choice,
            "--out",
            folder / "2",
            "--overwrite",
        ),
        "predict": ("predict", model, file),
        "predict one row": ("predict", model, one),
        "reasons": ("predict", model, some, "--reasons", 3),
        "explain one row": ("explain", model, file, "--row", 1),
        "evaluate": ("evaluate", model, file),
    }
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


def _print_table(size: str, source: Path, folder: Path) -> None:
    frame, file = pl.read_parquet(source), folder / "data.csv"
    frame.write_csv(file)
    columns = {
        "estimator": _estimator_calls(frame),
        "Python": _python_calls(file, folder),
        "command": _command_calls(file, folder, frame),
    }
    title = f"{size}, {frame.height:,} × {frame.width - 1}, ms"
    print(f"\n{title:28}" + "".join(f"{name:>12}" for name in columns))
    for feature in columns["Python"]:
        repeats = 1 if feature == "train" else 2
        cells = [
            f"{1e3 * best_seconds(calls[feature], repeats):,.2f}" if feature in calls else ""
            for calls in columns.values()
        ]
        print(f"{feature:28}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
    print(f"Kernels are {kernels_share(file):.0%} of train with every family.")


def main() -> None:
    """Print a table for each size."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder with tables/")
    data = parser.parse_args().data
    for size, name in TABLES.items():
        with tempfile.TemporaryDirectory() as folder:
            _print_table(size, data / "tables" / f"{name}.train.parquet", Path(folder))


if __name__ == "__main__":
    main()
