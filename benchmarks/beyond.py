"""The targets beyond the race: growth, memory, threads, a busy core, start-up and intervals.

Each check yields rows of what was measured, its value, and the bound that it must keep. All the
data is made up.
"""

import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.datasets import make_classification

import classwise as cw
from benchmarks.families import FAMILIES
from benchmarks.timing import best_seconds, run_command

EXAMPLES = Path(__file__).parent.parent / "examples"
# The larger number of rows, and the growth in time that the algorithm itself has for ten times the
# rows, with half again for falling out of the cache. The SVM is quadratic.
GROWTH = {
    "logistic": (300_000, 15),
    "linear_svm": (300_000, 15),
    "sgd": (300_000, 15),
    "gaussian_nb": (300_000, 15),
    "tree": (200_000, 19),
    "forest": (100_000, 19),
    "extra_trees": (100_000, 19),
    "boosting": (300_000, 15),
    "mlp": (100_000, 15),
    "knn": (200_000, 15),
    "svm": (40_000, 150),
}
THREADED = ("knn", "forest", "boosting", "svm")
_TURNS = 4


@dataclass(frozen=True)
class Row:
    what: str
    value: float
    unit: str
    at_most: float = np.inf
    at_least: float = 0.0

    @property
    def met(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        bound = f"at least {self.at_least:g}" if self.at_least else f"at most {self.at_most:g}"
        verdict = "met" if self.met else "MISSED"
        return f"{self.what:52}{self.value:8.2f} {self.unit:3}{bound:>14}  {verdict}"


@cache
def _data() -> tuple[np.ndarray, np.ndarray]:
    X, y = make_classification(
        300_000, 28, n_informative=16, n_clusters_per_class=6, random_state=0
    )
    return np.ascontiguousarray(X / X.std(axis=0), np.float32), y


def _work(family: str, n_rows: int, n_jobs: int = 2) -> Any:
    X, y = _data()
    model = FAMILIES[family].contenders[0].build().set_params(n_jobs=n_jobs)
    model.fit(X[:n_rows], y[:n_rows])
    if family == "knn":  # Its work is in predicting.
        model.predict(X[-10_000:])
    return model


def growth() -> Iterator[Row]:
    for family, (n_rows, bound) in GROWTH.items():
        small, large = (best_seconds(partial(_work, family, n)) for n in (n_rows // 10, n_rows))
        yield Row(f"{family}: time for ten times the rows", large / small, "x", bound)
        tracemalloc.start()
        model = _work(family, n_rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        beside = len(pickle.dumps(model)) + getattr(model, "cache_size", 0) * 2**20
        working = max(0, peak - beside) / _data()[0][:n_rows].nbytes
        yield Row(f"{family}: working memory over the input", working, "x", 2)


def _beside_a_busy_program(call: Callable[[], Any]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            return best_seconds(call)
        finally:
            rival.kill()


def _one_two_and_crowded(family: str) -> tuple[float, float, float]:
    one, two = (partial(_work, family, GROWTH[family][0], n_jobs) for n_jobs in (1, 2))
    return best_seconds(one), best_seconds(two), _beside_a_busy_program(two)


def threads() -> Iterator[Row]:
    """Time all the cases in turns, as the machine can be slow for ten seconds on end."""
    turns = [[_one_two_and_crowded(family) for family in THREADED] for _ in range(_TURNS)]
    for family, (alone, together, crowded) in zip(THREADED, np.min(turns, axis=0), strict=True):
        yield Row(f"{family}: two threads against one", alone / together, "x", at_least=1.7)
        yield Row(f"{family}: slowdown beside a busy program", crowded / together, "x", 2.2)


def start_up(loans: Path) -> Iterator[Row]:
    yield Row("classwise --help", best_seconds(partial(run_command, "--help"), 5), "s", 0.3)
    with tempfile.TemporaryDirectory() as folder:
        train = ["train", loans, "--target", "Loan_Status", "--out", folder, "--overwrite"]
        run = partial(run_command, *train, CLASSWISE_CACHE_DIR=f"{folder}/cache")
        yield Row("train on loan.csv, with an empty compile cache", best_seconds(run, 1), "s", 45)
        yield Row("train on loan.csv, compiled", best_seconds(run), "s", 10)
        yield Row(
            "predict on loan.csv",
            best_seconds(partial(run_command, "predict", folder, loans), 4),
            "s",
            1.5,
        )
    row = cw.read(EXAMPLES / "new-applications.csv").row(0, named=True)
    for family in ("logistic", "boosting"):
        model = cw.train(EXAMPLES / "loans.csv", "approved", models=family).model
        seconds = best_seconds(partial(model.predict, row), 200)
        yield Row(f"one row through a single model, {family}", 1000 * seconds, "ms", 1)


def intervals() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    proba = 1 / (1 + np.exp(1 - 2 * y + rng.normal(size=len(y))))
    predicted = (proba > 0.5).astype(int)

    def one_resample() -> None:
        rows = rng.integers(len(y), size=len(y))
        for score in (metrics.accuracy_score, metrics.f1_score, metrics.matthews_corrcoef):
            score(y[rows], predicted[rows])
        for score in (metrics.log_loss, metrics.roc_auc_score, metrics.average_precision_score):
            score(y[rows], proba[rows])

    # Ours scores 500 replicates at this size, and computes more metrics than the loop does.
    ours = best_seconds(lambda: cw.metrics.evaluate(y, predicted, proba), 3)
    loop = best_seconds(lambda: [one_resample() for _ in range(500)], 1)
    yield Row("metrics with intervals against a scikit-learn loop", loop / ours, "x", at_least=20)


def run_all(data: Path) -> bool:
    """Print every row, and say whether every target was met."""
    verdicts = []
    for check in (growth(), threads(), start_up(data / "files" / "loan.csv"), intervals()):
        for row in check:
            print(row, flush=True)
            verdicts.append(row.met)
    return all(verdicts)
