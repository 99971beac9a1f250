"""Train on each table, and print its test log loss beside AutoGluon's and our own estimate.

    python -m benchmarks.accuracy --data DIR
    python -m benchmarks.accuracy --data DIR --tables others

DIR holds tables/NAME.train.parquet and NAME.test.parquet, whose target is `label`. AutoGluon's
scores are in autogluon.tsv; LightGBM, from the `peers` group, runs here at its defaults.
The exit status is 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean, geometric_mean

import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

import classwise as cw
from classwise.runtime.stopping import clock

COLUMNS = "seconds  log loss  estimate  LightGBM  AutoGluon  ratio  accuracy  estimate  chosen"
MEAN_TARGET, WORST_TARGET = 1.00, 1.15


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", default="reference", help="reference, others, or names")
    parser.add_argument("--time-limit", type=float, default=12.0)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def _tables(folder: Path, wanted: str, reference: list[str]) -> list[str]:
    present = sorted(path.name.split(".")[0] for path in folder.glob("*.train.parquet"))
    sets = {"reference": reference, "others": [t for t in present if t not in reference]}
    return sets.get(wanted, wanted.split(","))


def _lightgbm(folder: Path, table: str) -> float:
    train, test = (
        pd.read_parquet(folder / f"{table}.{part}.parquet") for part in ("train", "test")
    )
    X = pd.concat([train, test], ignore_index=True).drop(columns="label")
    X.columns = [f"column_{i}" for i in range(X.shape[1])]
    X = X.astype({name: "category" for name, kind in X.dtypes.items() if kind.kind == "O"})
    model = LGBMClassifier(verbose=-1).fit(X[: len(train)], train["label"])
    return log_loss(test["label"], model.predict_proba(X[len(train) :]), labels=model.classes_)


def main() -> int:
    options = _options()
    scores = pl.read_csv(
        Path(__file__).with_name("autogluon.tsv"), separator="\t", comment_prefix="#"
    )
    reference = dict(scores.select("table", "log_loss").iter_rows())
    folder = options.data / "tables"
    ratios, wins, gaps, accuracy_gaps = [], [], [], []
    print(f"{'table':17}{COLUMNS}")
    for table in _tables(folder, options.tables, list(reference)):
        start, train = clock(), folder / f"{table}.train.parquet"
        run = cw.train(train, "label", time_limit=options.time_limit, seed=options.seed)
        seconds = clock() - start
        test = run.model.evaluate(folder / f"{table}.test.parquet").metrics
        loss, accuracy = test["log_loss"].value, test["accuracy"].value
        expected = {name: interval.value for name, interval in run.evaluation.metrics.items()}
        gaps.append(expected["log_loss"] - loss)
        accuracy_gaps.append(expected["accuracy"] - accuracy)
        lightgbm = _lightgbm(folder, table)
        wins.append(loss < lightgbm)
        rival = f"{lightgbm:10.4f}"
        if table in reference:
            ratios.append(loss / reference[table])
            rival += f"{reference[table]:11.4f}{ratios[-1]:7.3f}"
        print(
            f"{table:17}{seconds:7.1f}{loss:10.4f}{expected['log_loss']:10.4f}{rival:28}"
            f"{accuracy:10.4f}{expected['accuracy']:10.4f}  {run.chosen}",
            flush=True,
        )
    print(f"Estimate minus test: log loss {fmean(gaps):+.4f}, accuracy {fmean(accuracy_gaps):+.4f}")
    print(f"Log loss below LightGBM's on {sum(wins)} of {len(wins)} tables")
    if not ratios:
        return 0
    mean, worst = geometric_mean(ratios), max(ratios)
    print(f"Geometric mean of the ratios {mean:.3f} (target {MEAN_TARGET:.2f})")
    print(f"Worst ratio {worst:.3f} (target {WORST_TARGET:.2f})")
    return int(mean > MEAN_TARGET or worst > WORST_TARGET)


if __name__ == "__main__":
    sys.exit(main())
