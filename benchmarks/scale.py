"""What a cluster gains, what a file larger than memory takes, and what keeping trials costs.

    python -m benchmarks.scale workers --rows 40000 --workers 1 2
    python -m benchmarks.scale memory --rows 20000000 --memory-limit 2GB
    python -m benchmarks.scale journal --rows 40000

The data is made up. Run `classwise warmup` first, so that no compiling is timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

import classwise as cw

_SCORES = "model", "status", "score", "low", "high"
_PIECE_ROWS = 500_000


def made_up(n: int, width: int, seed: int = 0) -> pl.DataFrame:
    """Return `width` numbers, a category, and a label that depends on them in a curved way."""
    rng = np.random.default_rng(seed)
    X, region = rng.normal(size=(width, n)).round(4), rng.integers(4, size=n)
    odds = (X[::2] * np.sin(2 * X[1::2])).sum(axis=0) * 3 / width**0.5 + X[0] + region / 2 - 1.5
    return pl.DataFrame({f"x{i}": x for i, x in enumerate(X)}).with_columns(
        region=pl.Series(["north", "east", "south", "west"]).gather(region),
        y=pl.Series(["no", "yes"]).gather((odds + rng.logistic(size=n) > 0).astype(int)),
    )


def write_csv(path: Path, n: int, width: int) -> None:
    with path.open("wb") as file:
        for start in range(0, n, _PIECE_ROWS):
            piece = made_up(min(_PIECE_ROWS, n - start), width, seed=start)
            piece.write_csv(file, include_header=not start)


def workers(options: argparse.Namespace) -> None:
    """Time one run on clusters of one-thread workers, and split its time by where it went."""
    from distributed import Client, LocalCluster, get_task_stream

    rows, first = made_up(options.rows, options.width), None
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    for count in options.workers:
        with LocalCluster(n_workers=count, **settings) as cluster, Client(cluster) as client:
            client.run(_load_kernels, options.models, options.width)
            _load_kernels(options.models, options.width)
            start, own = time.perf_counter(), time.process_time()
            with get_task_stream(client) as stream:
                run = cw.train(rows, "y", cluster=client, **_search(options))
                seconds, own = time.perf_counter() - start, time.process_time() - own
        spans = [s["stop"] - s["start"] for task in stream.data for s in task["startstops"]]
        first = first or (seconds, run.leaderboard[_SCORES])
        print(
            f"{count} workers: {seconds:.1f} s, {first[0] / seconds:.2f}x; "
            f"{len(spans)} trials of {sum(spans):.1f} s, the longest {max(spans):.2f} s; "
            f"client and scheduler {own:.1f} s of CPU; "
            f"limit reached: {run.comparison.search.limit_reached}; "
            f"same leaderboard: {first[1].equals(run.leaderboard[_SCORES])}",
            flush=True,
        )


def _search(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("models", "folds", "time_limit")}


def _load_kernels(models: str | None, width: int) -> None:
    cw.train(made_up(300, width), "y", models=models, folds=2, time_limit=600, jobs=1)


def memory(options: argparse.Namespace) -> None:
    """Report the peak memory of each command on a large file; kill one run, and resume it."""
    with tempfile.TemporaryDirectory() as name:
        data, tenth, whole, cut = (Path(name, n) for n in ("all.csv", "tenth.csv", "whole", "cut"))
        write_csv(data, options.rows, options.width)
        write_csv(tenth, options.rows // 10, options.width)
        train = ["train", data, "--target", "y", "--memory-limit", options.memory_limit]
        for key, value in _search(options).items():
            train += [f"--{key.replace('_', '-')}", value] if value else []
        _watch("train", *train, "--out", whole)
        results = json.loads((whole / "results.json").read_text())
        print(*results["notes"], sep="\n")
        print(*(f"{row['model']}: {row['score']}" for row in results["leaderboard"]), sep="\n")
        for label, path in (("a tenth", tenth), ("all", data)):
            scored = Path(name, "scored.parquet")
            _watch(f"predict {label}", "predict", whole, path, "--out", scored, "--overwrite")
            _watch(f"evaluate {label}", "evaluate", whole, path)
        trials = int(np.random.default_rng().integers(1, 40))
        _watch(f"train, killed after {trials} trials", *train, "--out", cut, kill=(cut, trials))
        _watch("resume", *train, "--out", cut, "--resume")
        resumed = json.loads((cut / "results.json").read_text())
        same = len({(run / "model.classwise").read_bytes() for run in (whole, cut)}) == 1
        limited = results["time_limit_reached"] or resumed["time_limit_reached"]
        print(f"reused {resumed['reused_trials']}; same model: {same}; limit reached: {limited}")


def _watch(label: str, *arguments: Any, kill: tuple[Path, int] | None = None) -> None:
    """Run a command, and print its time and its peak resident memory, read every 10 ms."""
    command = [sys.executable, "-m", "classwise", *map(str, arguments)]
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            if kill and len(list(kill[0].glob("*/*.trial"))) >= kill[1]:
                process.kill()
            time.sleep(0.01)
        if process.returncode and not kill:
            log.seek(0)
            sys.exit(log.read().decode())
    print(f"{label}: {time.perf_counter() - start:.0f} s, {peak / 1e6:.0f} MB", flush=True)


def journal(options: argparse.Namespace) -> None:
    """Time the comparison with its trials kept, and without."""
    rows = made_up(options.rows, options.width)
    _load_kernels(options.models, options.width)
    for keep in (False, True):
        with tempfile.TemporaryDirectory() as name:
            seconds, size = _until_ranking(rows, Path(name) if keep else None, options)
        print(
            f"trials kept: {keep}; {seconds:.2f} s until the ranking; {size / 1e6:.0f} MB on disk"
        )


def _until_ranking(
    rows: pl.DataFrame, out: Path | None, options: argparse.Namespace
) -> tuple[float, int]:
    start, found = time.perf_counter(), []

    def note(what: str, *_: int) -> None:
        if what.startswith("Ranking"):
            seconds, files = time.perf_counter() - start, out.glob("*/*") if out else ()
            found.append((seconds, sum(file.stat().st_size for file in files)))

    cw.train(rows, "y", out=out, progress=note, **_search(options))
    return found[0]


def main() -> None:
    cases = {case.__name__: case for case in (workers, memory, journal)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--width", type=int, default=4, help="an even number of columns")
    parser.add_argument("--models")
    parser.add_argument("--folds", type=int)
    parser.add_argument("--time-limit", type=float, default=600)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--memory-limit", default="2GB")
    options = parser.parse_args()
    cases[options.case](options)


if __name__ == "__main__":
    main()
