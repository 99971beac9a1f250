"""The peak resident memory of `classwise train` on data of many shapes, against its limit.

    python -m benchmarks.memory_limit
    python -m benchmarks.memory_limit wide classes --time-limit 30

A run that is refused is repeated with the limit that the refusal names. The data is made up. The
peak is the one that the operating system recorded, so this needs Linux or macOS.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from classwise.runtime.memory import MemoryBudget


def numbers(n_rows: int, width: int, n_classes: int = 2) -> pl.DataFrame:
    """Return normal numbers, of which up to 60 have a mean that depends on the class."""
    rng = np.random.default_rng(0)
    y, X = rng.integers(n_classes, size=n_rows), rng.standard_normal((width, n_rows))
    X[:60] += rng.normal(0, 0.2 * np.log2(n_classes), (min(60, width), n_classes))[:, y]
    columns = {f"x{i}": x for i, x in enumerate(X.round(3))}
    return pl.DataFrame(columns | {"y": np.char.add("c", y.astype(str))})


def categories(n_rows: int = 200_000) -> pl.DataFrame:
    """Return 20 columns of 3 to 50,000 codes, each of which shifts the odds."""
    rng = np.random.default_rng(0)
    odds, columns = rng.logistic(size=n_rows), {}
    for i, n_levels in enumerate(np.geomspace(3, 50_000, 20).astype(int)):
        codes = rng.integers(n_levels, size=n_rows)
        odds += rng.normal(0, 0.4, n_levels)[codes]
        columns[f"code{i}"] = "k" + pl.Series(codes).cast(pl.String)
    return pl.DataFrame(columns | {"y": odds > 0})


def texts(n_rows: int = 20_000, n_words: int = 60, n_classes: int = 20) -> pl.DataFrame:
    """Return texts with Zipf's law for their words, a tenth of which depend on the class."""
    rng = np.random.default_rng(0)
    letters = np.array([*"abcdefghijklmnopqrstuvwxyz"])
    words = pl.Series(["".join(rng.choice(letters, rng.integers(3, 9))) for _ in range(50_000)])
    y, shape = rng.integers(n_classes, size=n_rows), (n_rows, n_words)
    drawn = (rng.zipf(1.2, shape) + 500 * y[:, None] * (rng.random(shape) < 0.1)) % len(words)
    text = words.gather(drawn.ravel()).reshape(shape).arr.join(" ")
    return pl.DataFrame({"text": text, "y": np.char.add("c", y.astype(str))})


def labels(n_rows: int = 20_000, n_labels: int = 50) -> pl.DataFrame:
    """Return 40 numbers, and labels that each depend on all of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 40))
    Y = X @ rng.normal(0, 0.3, (40, n_labels)) + rng.logistic(size=(n_rows, n_labels)) > 3
    columns = {f"x{i}": x for i, x in enumerate(X.T.round(3))}
    return pl.DataFrame(columns | {f"y{i}": y.astype(np.int8) for i, y in enumerate(Y.T)})


class Shape(NamedTuple):
    make: Callable[[], pl.DataFrame]
    suffix: str
    limit: str


SHAPES = {
    "small": Shape(lambda: numbers(2_000, 20), "csv", "700MB"),
    "wide": Shape(lambda: numbers(200, 20_000), "csv", "1GB"),
    "wide-long": Shape(lambda: numbers(4_000, 5_000), "parquet", "1GB"),
    "classes": Shape(lambda: numbers(20_000, 20, 2_000), "csv", "4GB"),
    "classes-tight": Shape(lambda: numbers(20_000, 20, 2_000), "csv", "1GB"),
    "long": Shape(lambda: numbers(500_000, 28), "csv", "1GB"),
    "categories": Shape(categories, "parquet", "1GB"),
    "text": Shape(texts, "csv", "1GB"),
    "labels": Shape(labels, "parquet", "1GB"),
    "json": Shape(lambda: numbers(150_000, 28), "json", "1GB"),
    "excel": Shape(lambda: numbers(30_000, 28), "xlsx", "700MB"),
}


def write(name: str, path: Path) -> None:
    kind = "excel" if path.suffix == ".xlsx" else path.suffix[1:]
    getattr(SHAPES[name].make(), f"write_{kind}")(path)


class Finished(NamedTuple):
    status: int
    output: str
    seconds: float
    peak: int


def run_python(*arguments: Any) -> Finished:
    """Run Python, and return its peak. That starts from this process's, which must stay small."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Finished(process.returncode, log.read(), time.perf_counter() - start, peak)


def measure(name: str, folder: Path, options: list[str]) -> bool:
    """Print a shape's runs, and return whether each kept to its limit."""
    data, out, limit = folder / f"{name}.{SHAPES[name].suffix}", folder / name, SHAPES[name].limit
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(write, name, data).result()
    train = ["-m", "classwise", "train", data, "--target", "y*", "--out", out, *options]
    while True:
        run = run_python(*train, "--memory-limit", limit)
        is_kept = run.peak <= MemoryBudget.of(limit).limit
        figures = f"{name}, {limit}: peak {run.peak / 1e6:,.0f} MB in {run.seconds:.0f} s"
        if not run.status or not is_kept:
            break
        if not (least := re.search(r"--memory-limit\s+(\d\S*B)", run.output)):
            sys.exit(run.output)
        print(f"{figures}; refused", flush=True)
        limit = least[1]
    if not run.status:
        results = json.loads((out / "results.json").read_text())
        ranked = [row for row in results["leaderboard"] if row["status"] == "ok"]
        figures += (
            f"; {results['labelled_rows']:,} of {results['rows']:,} rows compared, "
            f"{len(ranked)} models ranked, best log loss {ranked[0]['score']:.3f}"
        )
    print(figures + ("" if is_kept else "; OVER THE LIMIT"), flush=True)
    return is_kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    options, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        kept = [measure(name, Path(folder), others) for name in options.shapes or SHAPES]
    sys.exit(not all(kept))


if __name__ == "__main__":
    main()
