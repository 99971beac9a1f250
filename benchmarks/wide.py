"""A default run on made-up genes, against scikit-learn's L1 logistic and screening first.

    python -m benchmarks.wide [--columns 20000] [--time-limit 30]

The peers choose their penalty, and how many columns to keep, by cross-validation.
"""

import argparse
import logging
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import classwise as cw
from benchmarks.made_up import genes

PEERS = {
    "L1 logistic": (LogisticRegression(l1_ratio=1, solver="liblinear"), {"C": [0.1, 1, 10]}),
    "screening first": (
        Pipeline([("screen", SelectKBest()), ("model", LogisticRegression())]),
        {"screen__k": [25, 50, 100], "model__C": [0.1, 1]},
    ),
}


def main() -> None:
    """Print each model's test log loss and accuracy, and our times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=20_000)
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    train, test = genes(200, 0, arguments.columns), genes(600, 1, arguments.columns)
    rows, y = test.drop("label"), test["label"].to_numpy()

    def show(name: str, proba: np.ndarray) -> None:
        accuracy = (proba.argmax(axis=1) == y).mean()
        print(f"{name}: log loss {log_loss(y, proba):.3f}, accuracy {accuracy:.3f}")

    with tempfile.TemporaryDirectory() as folder:
        train.write_csv(path := Path(folder, "genes.csv"))
        start, cpu = time.perf_counter(), time.process_time()
        run = cw.train(path, "label", time_limit=arguments.time_limit, out=Path(folder, "run"))
        print(f"{time.perf_counter() - start:.1f} s, {time.process_time() - cpu:.1f} s of CPU")
    print(run.model.trained.name, *run.notes, sep="\n")
    show("classwise", run.model.predict_proba(rows))
    one = rows.head(1)
    forms = {"Polars": one, "dict": one.row(0, named=True), "NumPy": one.to_numpy()}
    for form, row in (forms | {"pandas": one.to_pandas()}).items():
        seconds = min(timeit.repeat(partial(run.model.predict_proba, row), number=1, repeat=4))
        print(f"one row from {form}: {1000 * seconds:.0f} ms", flush=True)
    for name, (model, grid) in () if arguments.no_peers else PEERS.items():
        search = GridSearchCV(model, grid, scoring="neg_log_loss")
        search.fit(train.drop("label").to_numpy(), train["label"].to_numpy())
        show(name, search.predict_proba(rows.to_numpy()))


if __name__ == "__main__":
    main()
