"""What found features add to boosting, by cross-validation on the tables' training parts.

    python -m benchmarks.found --data DIR [TABLE ...]

It prints the log loss of plain boosting, then as shares of that: boosting with found features, and
the mean of the two models' probabilities. Beside the mean is that of two plain models.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import classwise as cw
from benchmarks import made_up
from classwise.compare.trials.problem import Problem, View
from classwise.features.encode import Encoding

MADE_UP = {"two_ratios": made_up.two_ratios, "accounts": made_up.accounts, "pay": made_up.pay}
# The search's constants were set on the made-up tables and on nine others, not on these.
TABLES = (
    "heloc hmeq satellite segment wine_red student_dropout bank_full rain cardio flights shipping "
    "marketing hotel_bookings adult german_credit heart"
)
MAX_ROWS = 12_000


def problem_of(name: str, data: Path) -> Problem:
    """Return a table's rows in three folds, typed as a run types them."""
    if name in MADE_UP:
        frame = MADE_UP[name]()
    else:
        frame = pl.read_parquet(data / f"tables/{name}.train.parquet")
    frame = frame.sample(min(MAX_ROWS, len(frame)), seed=0)
    return cw.train(frame, "label", models="bayes", folds=3, shuffle=True).comparison.problem


def out_of_fold(problem: Problem, encoding: Encoding, seed: int) -> tuple[np.ndarray, float, float]:
    """Return each row's probability of its class, and a fold's features and seconds to encode."""

    def folds() -> Iterator[tuple[np.ndarray, int, float]]:
        for fold in range(len(problem.validation.folds)):
            start = time.process_time()
            encoded = problem.encoded(View(encoding), fold)
            seconds, train, test = time.process_time() - start, encoded.train, encoded.test
            assert test is not None
            model = cw.HistGradientBoostingClassifier(
                learning_rate=0.08,
                max_iter=500,
                max_leaf_nodes=int(np.clip(len(train.y) ** 0.5 / 4, 6, 96)),
                min_samples_leaf=10,
                l2_regularization=2.0,
                colsample_bytree=0.5,
                subsample=0.8,
                multi_strategy="multi_output_tree",
                n_iter_no_change=20,
                random_state=seed,
            ).fit(train.X, train.y[:, 0], X_val=test.X, y_val=test.y[:, 0])
            proba = model.predictor_.truncated(max(1, model.best_iteration_)).predict_proba(test.X)
            yield (proba * (test.y == model.classes_)).sum(axis=1), train.X.shape[1], seconds

    likelihoods, widths, seconds = zip(*folds(), strict=True)
    return np.concatenate(likelihoods), float(np.mean(widths)), float(np.median(seconds))


def loss(*likelihoods: np.ndarray) -> float:
    """Return the log loss of the mean of some models."""
    return float(-np.log(np.maximum(np.mean(likelihoods, axis=0), 1e-15)).mean())


def main() -> None:
    """Print a line for each table, and the geometric means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("tables", nargs="*", default=TABLES.split())
    arguments, shares = parser.parse_args(), []
    print("table\tplain\tfound\tmean\tmean of plain\tfeatures\tseconds a fold")
    for name in arguments.tables:
        problem = problem_of(name, arguments.data)
        plain, width, _ = out_of_fold(problem, Encoding("raw", "target"), 0)
        second = out_of_fold(problem, Encoding("raw", "target"), 1)[0]
        found, wider, seconds = out_of_fold(problem, Encoding("raw", "target", arithmetic=32), 1)
        shares.append(
            np.array([loss(found), loss(plain, found), loss(plain, second)]) / loss(plain)
        )
        figures = (f"{one:.3f}" for one in (loss(plain), *shares[-1]))
        print(name, *figures, f"{wider - width:.0f}", f"{seconds:.2f}", sep="\t", flush=True)
    print("geometric mean", "", *np.exp(np.log(shares).mean(axis=0)).round(3), sep="\t")


if __name__ == "__main__":
    main()
