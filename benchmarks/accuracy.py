"""Train on each table, and print its test log loss beside AutoGluon's and our own estimate.

    python -m benchmarks.accuracy --data DIR --shuffle [--time-limit 120]
    python -m benchmarks.accuracy --data DIR --shuffle --tables others
    python -m benchmarks.accuracy --data DIR --shuffle --tables letter,soybean --validate

DIR holds tables/NAME.train.parquet and NAME.test.parquet, whose target is `label`. The reference
tables are those with AutoGluon's scores in autogluon.tsv; LightGBM, from the `peers` group, runs
here at its defaults. `--validate` scores a split of the training part and leaves the test part
unread, so use it to choose between designs. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean, geometric_mean, median

import pandas as pd
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss

import classwise as cw
from classwise.compare.validation.folds import holdout
from classwise.runtime.stopping import clock

COLUMNS = "seconds  log loss  estimate  LightGBM  AutoGluon  ratio  accuracy  estimate  chosen"
MIN_RATIO = 0.75  # Or a table that is all but solved would decide the mean.
TARGETS = {12.0: (0.95, 0.975, 1.03), 120.0: (0.935, 0.965, 1.01)}  # For each time limit.
VALIDATION_SHARE = 0.3


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", default="reference", help="reference, others, or names")
    parser.add_argument("--time-limit", type=float, default=12.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shuffle", action="store_true", help="as the test parts are random rows")
    parser.add_argument("--validate", action="store_true")
    return parser.parse_args()


def _tables(folder: Path, wanted: str, reference: list[str]) -> list[str]:
    present = sorted(path.name.split(".")[0] for path in folder.glob("*.train.parquet"))
    sets = {"reference": reference, "others": [t for t in present if t not in reference]}
    return sets.get(wanted, wanted.split(","))


def _parts(folder: Path, table: str, validate: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the rows to train on and the rows to score."""
    train = pl.read_parquet(folder / f"{table}.train.parquet")
    if not validate:
        return train, pl.read_parquet(folder / f"{table}.test.parquet")
    y = train["label"].rank("dense").to_numpy().astype(int)[:, None] - 1
    (fold,) = holdout(y, None, VALIDATION_SHARE, seed=0).folds
    return train[fold.train], train[fold.test]


def _lightgbm(train: pl.DataFrame, test: pl.DataFrame) -> float:
    X = pd.concat([train.to_pandas(), test.to_pandas()], ignore_index=True).drop(columns="label")
    X.columns = [f"column_{i}" for i in range(X.shape[1])]
    X = X.astype({name: "category" for name, kind in X.dtypes.items() if kind.kind == "O"})
    model = LGBMClassifier(verbose=-1).fit(X[: len(train)], train["label"].to_numpy())
    proba = model.predict_proba(X[len(train) :])
    return log_loss(test["label"].to_numpy(), proba, labels=model.classes_)


def summarize(ratios: list[float], time_limit: float) -> bool:
    """Print the measure, and return whether it meets the targets of this time limit, if any."""
    print(f"Log loss over AutoGluon's on {len(ratios)} tables, none counted below {MIN_RATIO}:")
    floored, is_met = [max(ratio, MIN_RATIO) for ratio in ratios], True
    values = {
        "Geometric mean": geometric_mean(floored),
        "Median": median(floored),
        "Worst": max(floored),
    }
    targets = TARGETS.get(time_limit, (None, None, None))
    for (name, value), target in zip(values.items(), targets, strict=True):
        print(f"{name:17}{value:7.3f}" + (f" (target {target})" if target else ""))
        is_met &= target is None or value <= target
    return is_met


def main() -> int:
    options = _options()
    scores = pl.read_csv(
        Path(__file__).with_name("autogluon.tsv"), separator="\t", comment_prefix="#"
    )
    reference = dict(scores.select("table", "log_loss").iter_rows())
    folder = options.data / "tables"
    given = {name: getattr(options, name) for name in ("time_limit", "seed", "shuffle")}
    ratios, wins, gaps, accuracy_gaps = [], [], [], []
    print(f"{'table':17}{COLUMNS}")
    for table in _tables(folder, options.tables, list(reference)):
        train, scored = _parts(folder, table, options.validate)
        start = clock()
        run = cw.train(train, "label", **given)
        seconds = clock() - start
        test = run.model.evaluate(scored).metrics
        loss, accuracy = test["log_loss"].value, test["accuracy"].value
        expected = {name: interval.value for name, interval in run.evaluation.metrics.items()}
        gaps.append(expected["log_loss"] - loss)
        accuracy_gaps.append(expected["accuracy"] - accuracy)
        lightgbm = _lightgbm(train, scored)
        wins.append(loss < lightgbm)
        rival = f"{lightgbm:10.4f}"
        if table in reference and not options.validate:
            ratios.append(loss / reference[table])
            rival += f"{reference[table]:11.4f}{ratios[-1]:7.3f}"
        cut = ", cut short" * run.to_dict()["time_limit_reached"]
        print(
            f"{table:17}{seconds:7.1f}{loss:10.4f}{expected['log_loss']:10.4f}{rival:28}"
            f"{accuracy:10.4f}{expected['accuracy']:10.4f}  {run.chosen}{cut}",
            flush=True,
        )
    print(f"Estimate minus test: log loss {fmean(gaps):+.4f}, accuracy {fmean(accuracy_gaps):+.4f}")
    print(f"Log loss below LightGBM's on {sum(wins)} of {len(wins)} tables")
    return int(bool(ratios) and not summarize(ratios, options.time_limit))


if __name__ == "__main__":
    sys.exit(main())
