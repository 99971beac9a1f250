"""Train on random labels, where the truth is chance, and see what the estimate claims.

    python -m benchmarks.honesty

The data is made up. The exit status is 1 if a target is missed.
"""

import sys
from statistics import fmean

import numpy as np
import polars as pl

import classwise as cw

SETS, ROWS = 20, 120
MOST_BIAS, LEAST_COVERED, WIDEST = 0.03, 17, 0.35


def main() -> int:
    found = []
    for seed in range(SETS):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(ROWS, rng.choice([5, 20, 100])))
        rows = pl.from_numpy(X, orient="row").with_columns(label=rng.permutation(ROWS) % 2)
        found.append(cw.train(rows, "label", seed=seed).evaluation.metrics["accuracy"])
        print(f"{X.shape[1]:4} columns: accuracy {found[-1]}", flush=True)
    mean = fmean(interval.value for interval in found)
    covered = sum(interval.low <= 0.5 <= interval.high for interval in found)
    widest = max(interval.high - interval.low for interval in found)
    print(f"Mean accuracy {mean:.3f} (target within {MOST_BIAS} of 0.5)")
    print(f"Intervals that cover chance: {covered} of {SETS} (target {LEAST_COVERED})")
    print(f"Widest interval {widest:.3f} (target {WIDEST})")
    return int(abs(mean - 0.5) > MOST_BIAS or covered < LEAST_COVERED or widest > WIDEST)


if __name__ == "__main__":
    sys.exit(main())
