"""Is the estimate true of new rows? Made-up situations with a known truth, and real futures.

    python -m benchmarks.honesty [--data DIR] [--models NAMES] [--seed N] [--shuffle]
    python -m benchmarks.honesty --choices 25

The first trains on each situation, and looks for the scores on new rows in the reported intervals.
The second only chooses the validation, on that many tables of each. With `--data`, real tables are
split into past and future too. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import classwise as cw
from benchmarks.situations import SITUATIONS
from classwise.dataset.dataset import build_dataset
from classwise.dataset.options import DataOptions
from classwise.io.raw import RawTable

METRICS = ("accuracy", "log_loss", "roc_auc")
LEAST_COVERED, MOST_MISTAKEN = 0.9, 0.05
FUTURE_SHARE = 0.1
# Each file's target, its date (None if only the file's order tells), and what is known too late.
REAL = {
    "rain.csv.zip": ("RainTomorrow", "Date", ["RISK_MM"]),
    "bank-full.csv": ("y", None, []),
    "airline-tweets.csv": (
        "airline_sentiment",
        "tweet_created",
        ["^negativereason.*$", "^airline_sentiment_.*$"],
    ),
}


def real_tables(folder: Path) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    """Yield each file's name, its earlier rows in the file's order, and its latest rows."""
    for name, (target, date, late) in REAL.items():
        table = cw.read(folder / "files" / name).drop(late).rename({target: "label"})
        when = pl.col(date).rank("min") if date else pl.int_range(pl.len())
        is_past = when < (1 - FUTURE_SHARE) * pl.len()
        yield name, table.filter(is_past), table.filter(~is_past)


def covered(name: str, past: pl.DataFrame, new: pl.DataFrame, **options: object) -> list[bool]:
    """Train, print a line, and return whether each interval holds the score on the new rows."""
    run = cw.train(past, "label", **options)
    truth = run.model.evaluate(new).metrics
    line, inside = f"{name:28}{run.to_dict()['validation']['kind']:9}", []
    for metric in METRICS:
        claim, true = run.evaluation.metrics[metric], truth[metric].value
        inside.append(claim.low <= true <= claim.high)
        line += f" {metric} {claim} true {true:.3f}{' ' if inside[-1] else '!'}"
    print(line, flush=True)
    return inside


def check_intervals(data: Path | None, seed: int, **options: object) -> bool:
    found = [
        covered(name, *situation(np.random.default_rng([seed, i])), **options)
        for i, (name, (situation, _)) in enumerate(SITUATIONS.items())
    ]
    found += [covered(*table, **options) for table in real_tables(data)] if data else []
    for metric, count in zip(METRICS, np.sum(found, axis=0), strict=True):
        print(f"{metric}: {count} of {len(found)} intervals hold the true score")
    print(f"Together {np.mean(found):.1%} (target {LEAST_COVERED:.0%})")
    return bool(np.mean(found) >= LEAST_COVERED)


def check_choices(repeats: int, seed: int) -> bool:
    independent, dependent = list[bool](), list[bool]()
    for i, (name, (situation, right)) in enumerate(SITUATIONS.items()):
        tables = (situation(np.random.default_rng([seed + n, i]))[0] for n in range(repeats))
        datasets = (build_dataset(RawTable(table), DataOptions("label")) for table in tables)
        kinds = [dataset.validation.kind for dataset in datasets]
        (independent if right == "shuffled" else dependent).extend(k != "shuffled" for k in kinds)
        print(f"{name:28}{right:9}{dict(Counter(kinds))}", flush=True)
    print(f"Dependence found in {sum(dependent)} of {len(dependent)} tables that have it,")
    print(f"and in {sum(independent)} of {len(independent)} others (target {MOST_MISTAKEN:.0%})")
    return bool(np.mean(independent) <= MOST_MISTAKEN)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--models")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shuffle", action="store_true")
    parser.add_argument("--choices", type=int)
    args = parser.parse_args()
    if args.choices:
        return int(not check_choices(args.choices, args.seed))
    return int(not check_intervals(args.data, args.seed, models=args.models, shuffle=args.shuffle))


if __name__ == "__main__":
    sys.exit(main())
