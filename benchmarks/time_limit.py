"""The seconds that `classwise train` takes on data of many shapes, against its time limit.

    python -m benchmarks.time_limit
    python -m benchmarks.time_limit wide --time-limit 30

The data is made up. The time is that of the whole command, from starting Python to its exit. Run
this twice on a new machine, since compiling is outside the limit. The exit status is 1 if a run is
late by more than a tenth of its limit and 2 s.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import situations
from benchmarks.memory_limit import categories, labels, numbers, texts
from benchmarks.timing import run_command


def _table(situation: Callable[..., situations.Tables], **options: float) -> pl.DataFrame:
    return situation(np.random.default_rng(0), **options)[0].rename({"label": "y"})


def _rare_class(n_rows: int = 200_000) -> pl.DataFrame:
    """Return 28 numbers, with one row in 500 of the second class."""
    is_kept = (pl.col("y") == "c0") | (pl.int_range(pl.len()) % 500 == 0)
    return numbers(2 * n_rows, 28).filter(is_kept)


def _leak(n_rows: int = 100_000) -> pl.DataFrame:
    """Return 20 numbers, and one more that nearly gives the label."""
    return numbers(n_rows, 20).with_columns(hint=pl.col("x0") + 5 * (pl.col("y") == "c1"))


SHAPES: dict[str, Callable[[], pl.DataFrame]] = {
    "small": lambda: numbers(2_000, 20),
    "wide": lambda: numbers(200, 20_000),
    "wider": lambda: numbers(200, 80_000),
    "classes": lambda: numbers(20_000, 20, 2_000),
    "some-classes": lambda: numbers(50_000, 20, 100),
    "long": lambda: numbers(500_000, 28),
    "categories": categories,
    "dated": lambda: _table(situations.changing, n=150_000, turn=1.5, n_people=2_000),
    "grouped": lambda: _table(situations.people, n_people=12_000, strength=1.0),
    "text": texts,
    "rare": _rare_class,
    "leak": _leak,
    "labels": labels,
}


def measure(name: str, folder: Path, limit: float, options: list[str]) -> bool:
    """Print a shape's run, and return whether it kept to the limit."""
    data, out = folder / f"{name}.csv", folder / name
    if not data.exists():
        SHAPES[name]().write_csv(data)
    arguments = "--target", "y*", "--time-limit", limit, "--out", out, "--overwrite", *options
    start = time.perf_counter()
    run_command("train", data, *arguments)
    seconds = time.perf_counter() - start
    results = json.loads((out / "results.json").read_text("utf-8"))
    page = (out / "report.html").read_text("utf-8")
    ranked = [row for row in results["leaderboard"] if row["status"] == "ok"]
    n_late = sum(len(one.split(",")) for one in re.findall(r"keep the time limit: (.*?)\.", page))
    figures = (
        f"{name}: {seconds:.1f} s of {limit:g}; {len(ranked)} models ranked, best log loss "
        f"{ranked[0]['score']:.3f}; {page.count('<h3>')} parts, {n_late} on smaller samples"
    )
    if not (is_kept := seconds <= limit + max(2, limit / 10)):
        is_reported = any("over the time limit" in note for note in results["notes"])
        figures += "; LATE, with a note" if is_reported else "; LATE, WITH NO NOTE"
    print(figures, flush=True)
    return is_kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("--keep-in", type=Path, help="a folder in which to keep the data and runs")
    options, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep_in or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        kept = [
            measure(one, folder, options.time_limit, others) for one in options.shapes or SHAPES
        ]
    sys.exit(not all(kept))


if __name__ == "__main__":
    main()
