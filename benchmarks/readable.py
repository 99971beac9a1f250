"""Fit the additive model and InterpretML's Explainable Boosting Machine to each two-class table.

    python -m benchmarks.readable --data DIR
    python -m benchmarks.readable --data DIR --tables heloc,hmeq --keep interpret.json

DIR holds tables/NAME.train.parquet and NAME.test.parquet, whose target is `label`. Both models run
at their defaults on one thread, and are timed in CPU seconds. InterpretML, from the `peers` group,
needs hours for all the tables; `--keep` stores its figures, and uses those already stored.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.metrics import log_loss

import classwise as cw

SPEED_TARGET = 20

Split = tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", help="names; by default, every table with two classes")
    parser.add_argument("--keep", type=Path, help="a JSON file of InterpretML's figures")
    return parser.parse_args()


def read_split(folder: Path, table: str) -> Split:
    """Return the training rows and labels, then the test's. All but numbers are categories."""
    parts = [pd.read_parquet(folder / f"{table}.{part}.parquet") for part in ("train", "test")]
    X, n = pd.concat(parts, ignore_index=True), len(parts[0])
    y = X.pop("label")
    X = X.astype({name: float if t.kind in "biuf" else "category" for name, t in X.dtypes.items()})
    return X[:n], y[:n], X[n:], y[n:]


def pool_rare(split: Split) -> Split:
    """Blank all but the commonest training categories, of which our estimator takes 255."""
    X, y, X_test, y_test = split
    columns = X.select_dtypes("category").items()
    kept = {
        name: pd.CategoricalDtype(one.value_counts().index[:255].tolist()) for name, one in columns
    }
    return X.astype(kept), y, X_test.astype(kept), y_test


def measure(model: Any, split: Split) -> tuple[float, float]:
    """Return the test log loss, and the CPU seconds of the fit."""
    X, y, X_test, y_test = split
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    return log_loss(y_test, model.predict_proba(X_test), labels=model.classes_), seconds


def main() -> int:
    options = _options()
    folder, keep = options.data / "tables", options.keep
    by_size = sorted(folder.glob("*.train.parquet"), key=lambda path: path.stat().st_size)
    tables = options.tables.split(",") if options.tables else [p.stem[:-6] for p in by_size]
    theirs = json.loads(keep.read_text()) if keep and keep.exists() else {}
    rows = []
    print(f"{'table':16}log loss  InterpretML   seconds  InterpretML  times faster")
    for table in tables:
        split = read_split(folder, table)
        if split[1].nunique() != 2:
            continue
        if table not in theirs:
            theirs[table] = measure(ExplainableBoostingClassifier(n_jobs=1), split)
            if keep:
                keep.write_text(json.dumps(theirs))
        split = pool_rare(split)
        cw.AdditiveClassifier(max_rounds=2).fit(*split[:2])  # Loads or compiles the kernels.
        loss, seconds = measure(cw.AdditiveClassifier(n_jobs=1, random_state=0), split)
        their_loss, their_seconds = theirs[table]
        rows.append((loss, their_loss, their_seconds / seconds))
        print(
            f"{table:16}{loss:8.4f}{their_loss:13.4f}{seconds:10.2f}{their_seconds:13.1f}"
            f"{rows[-1][2]:14.0f}",
            flush=True,
        )
    losses, their_losses, speedups = zip(*rows, strict=True)
    print(f"Mean log loss {fmean(losses):.4f}; InterpretML's {fmean(their_losses):.4f}")
    print(f"Times faster: geometric mean {geometric_mean(speedups):.0f}, least {min(speedups):.0f}")
    return int(fmean(losses) > fmean(their_losses) or min(speedups) < SPEED_TARGET)


if __name__ == "__main__":
    sys.exit(main())
