"""Flip 5% of each table's labels, and race `run.label_issues()` against Cleanlab to find them.

    python -m benchmarks.label_issues --data DIR

DIR holds tables/NAME.train.parquet, whose target is `label`. Cleanlab, from the `peers` group,
ranks by its default label quality score, from the 5-fold probabilities of scikit-learn's boosting
and of its logistic regression. Rows that we do not list tie for last. The exit status is 1 if
either of those has a higher mean average precision than ours.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import polars as pl
from cleanlab.rank import get_label_quality_scores
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import classwise as cw

TABLES = "loan,titanic,german_credit,pima,heart,wine_red,penguins,vehicle,car,phishing"
FLIPPED = 0.05


def flip(y: np.ndarray, seed: int) -> np.ndarray:
    """Return class indices of which a random few have moved to another class, also at random."""
    rng, n_classes, noisy = np.random.default_rng(seed), y.max() + 1, y.copy()
    rows = rng.choice(len(y), round(FLIPPED * len(y)), replace=False)
    noisy[rows] = (y[rows] + rng.integers(1, n_classes, len(rows))) % n_classes
    return noisy


def ours(X: pl.DataFrame, y: np.ndarray, options: argparse.Namespace) -> np.ndarray:
    """Return how suspect each label is."""
    settings = {"models": options.models, "time_limit": options.time_limit, "seed": options.seed}
    issues = cw.train(X.with_columns(label=y), "label", **settings).label_issues()
    suspicion = np.zeros(len(y))
    suspicion[issues["row"].to_numpy() - 1] = np.arange(issues.height, 0, -1)
    return suspicion


def cleanlab(X: pl.DataFrame, y: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return how suspect each label is by boosting, and by logistic regression."""
    words = [name for name, kind in X.schema.items() if not kind.is_numeric()]
    matrix = (X.to_dummies(words) if words else X).cast(pl.Float64).to_numpy()
    linear = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000))
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    probas = (
        cross_val_predict(model, matrix, y, cv=folds, method="predict_proba")
        for model in (HistGradientBoostingClassifier(random_state=seed), linear)
    )
    return [-get_label_quality_scores(y, proba) for proba in probas]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", default=TABLES)
    parser.add_argument("--models", help="families, by default all")
    parser.add_argument("--time-limit", type=float, default=15.0)
    parser.add_argument("--seed", type=int, default=0)
    options, results = parser.parse_args(), []
    print(f"{'table':15}{'rows':>6}{'classwise':>11}{'boosting':>11}{'logistic':>11}")
    for table in options.tables.split(","):
        frame = pl.read_parquet(options.data / "tables" / f"{table}.train.parquet")
        X, y = frame.drop("label"), np.unique(frame["label"].to_numpy(), return_inverse=True)[1]
        noisy = flip(y, options.seed)
        rankings = ours(X, noisy, options), *cleanlab(X, noisy, options.seed)
        results.append([average_precision_score(noisy != y, one) for one in rankings])
        print(f"{table:15}{len(y):6}", *(f"{one:10.3f}" for one in results[-1]), flush=True)
    means = np.mean(results, axis=0)
    print(f"{'mean':21}", *(f"{one:10.3f}" for one in means))
    return int(means[0] < means.max())


if __name__ == "__main__":
    sys.exit(main())
