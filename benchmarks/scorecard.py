"""Fit the scorecard and OptBinning's to five credit tables: test AUC, bins and seconds.

    python -m benchmarks.scorecard --data DIR
    python -m benchmarks.scorecard --data DIR --folds 5

DIR holds tables/NAME.train.parquet and NAME.test.parquet, whose target is `label`. Both run at
their defaults on one thread, are told the same special codes, and take their best of 3 fits. Bins
count if they hold a training row. `--folds` cross-validates the training rows in place of the test.
The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import classwise as cw
from benchmarks.readable import Split, read_split
from benchmarks.timing import best_seconds

TABLES = "german_credit,hmeq,heloc,credit_default,give_me_credit"
SPEED_TARGET = 5


def special_codes(table: str, X: pd.DataFrame) -> dict[str, list[int]]:
    """Return each column's codes, as the table's publisher lists them."""
    return {name: [-9, -8, -7] for name in X} if table == "heloc" else {}


def ours(X: pd.DataFrame, codes: dict[str, list[int]]) -> Any:
    return cw.ScorecardClassifier(special_codes=codes, n_jobs=1)


def theirs(X: pd.DataFrame, codes: dict[str, list[int]]) -> Any:
    each_alone = {
        name: {"special_codes": {str(code): [code] for code in listed}}
        for name, listed in codes.items()
    }
    process = BinningProcess(
        list(X),
        categorical_variables=list(X.select_dtypes("category")),
        binning_fit_params=each_alone,
    )
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    return Scorecard(process, LogisticRegression(max_iter=1000), "pdo_odds", scale)


def measure(model: Any, split: Split) -> tuple[float, int, float]:
    """Return the test AUC, the number of bins, and the seconds of the fit."""
    X, y, X_test, y_test = split
    is_theirs = isinstance(model, Scorecard)
    # By default OptBinning gives blanks and codes no evidence, which would hold it back.
    options = dict.fromkeys(["metric_special", "metric_missing"] * is_theirs, "empirical")
    seconds = best_seconds(lambda: model.fit(X, y, **options), repeats=3)
    rows = model.table("detailed")["Count"] if is_theirs else model.scorecard()["rows"]
    return roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]), (rows > 0).sum(), seconds


def splits(folder: Path, table: str, n_folds: int | None) -> Iterator[Split]:
    """Yield the training and test rows, or folds of the training rows, with labels of 0 and 1."""
    X, y, X_test, y_test = read_split(folder, table)
    y, y_test = ((labels == max(y)).astype(int) for labels in (y, y_test))
    if not n_folds:
        yield X, y, X_test, y_test
        return
    for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=0).split(X, y):
        yield X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", default=TABLES)
    parser.add_argument("--folds", type=int)
    options = parser.parse_args()
    warm = pd.DataFrame({"x": np.arange(100.0)})
    for build in ours, theirs:  # Loads the kernels and the solver.
        build(warm, {}).fit(warm, np.arange(100) // 10 % 2)
    missed = False
    print(f"{'table':16}   AUC  OptBinning  bins  OptBinning  seconds  OptBinning  times faster")
    for table in options.tables.split(","):
        found = [
            [
                measure(build(split[0], special_codes(table, split[0])), split)
                for build in (ours, theirs)
            ]
            for split in splits(options.data / "tables", table, options.folds)
        ]
        (auc, bins, seconds), (their_auc, their_bins, their_seconds) = np.mean(found, axis=0)
        speedup = their_seconds / seconds
        missed |= bool(auc < their_auc or bins > their_bins or speedup < SPEED_TARGET)
        print(
            f"{table:16}{auc:6.4f}{their_auc:12.4f}{bins:6.0f}{their_bins:12.0f}"
            f"{seconds:9.3f}{their_seconds:12.3f}{speedup:14.1f}",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
