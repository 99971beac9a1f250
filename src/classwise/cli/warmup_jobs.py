"""Small made-up jobs that between them reach every kernel, in each form that input takes."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.sparse import csr_array
from sklearn.utils import get_tags

import classwise as cw
from classwise.classifiers.trees.boosting.parts import Part, fit_parts

_ROWS = 120
# Tall and wide data take different searches and solvers.
_SHAPES = ((3200, 2), (_ROWS, 40))
_VERY_WIDE = (_ROWS, 2400)
_WITH_KERNELS_FOR_VERY_WIDE = ("LogisticRegression", "LinearSVC", "KNeighborsClassifier")
# Besides each estimator's defaults, the hyperparameters that have kernels of their own.
_HYPERPARAMETERS: dict[str, list[dict[str, Any]]] = {
    "LogisticRegression": [{"l1_ratio": 1}],
    "LinearSVC": [{"loss": "hinge"}, {"penalty": "l1"}],
    "SVC": [{"probability": True}, {"kernel": "linear"}],
    "KNeighborsClassifier": [{"metric": "cosine"}, {"p": 1}, {"p": 3}, {"p": np.inf}],
    "DecisionTreeClassifier": [{"ccp_alpha": 0.01}],
    "RandomForestClassifier": [{"oob_score": True}, {"n_estimators": 2}],
    "MLPClassifier": [{"solver": "lbfgs"}],
}
# Where the defaults would refuse so few rows, or repeat the same kernels many times.
_ALWAYS: dict[str, dict[str, Any]] = {
    "QuadraticDiscriminantAnalysis": {"reg_param": 0.1},
    "AdaBoostClassifier": {"n_estimators": 5},
    "LogisticRegressionCV": {"Cs": [0.1, 1], "cv": 2},
}


def warmup_jobs() -> dict[str, Callable[[], None]]:
    """Return each job by its name: one for every estimator, then one for each kind of data."""
    estimators = [name for name, home in cw._HOMES.items() if home.startswith("classifiers.")]
    jobs: dict[str, Callable[[], None]] = {name: partial(_fit, name) for name in estimators}
    jobs["precomputed matrices"] = _fit_precomputed
    jobs["large offsets"] = _fit_offsets
    jobs["boosting in parts"] = _fit_parts
    return jobs | {"tables": _train_tables, "text": _train_text, "images": _train_images}


def _fit(name: str) -> None:
    shapes = [*_SHAPES, _VERY_WIDE] if name in _WITH_KERNELS_FOR_VERY_WIDE else [*_SHAPES]
    for hyperparameters in [{}, *_HYPERPARAMETERS.get(name, [])]:
        estimator = getattr(cw, name)(**_ALWAYS.get(name, {}), **hyperparameters)
        sparse = get_tags(estimator).input_tags.sparse and hyperparameters.get("p") != np.inf
        for X, n_classes in product(_matrices(shapes, sparse), (2, 3)):
            # Whether a solver converges on noise is of no interest.
            with warnings.catch_warnings(action="ignore"):
                estimator.fit(X, np.arange(X.shape[0]) % n_classes)
            for method in ("predict", "predict_proba"):
                if hasattr(estimator, method):
                    getattr(estimator, method)(X[:1])
                    getattr(estimator, method)(X)


def _fit_precomputed() -> None:
    for dtype in (np.float32, np.float64):
        pairs, y = np.eye(_ROWS, dtype=dtype) + 1, np.arange(_ROWS) % 2
        cw.SVC(kernel="precomputed").fit(pairs, y).predict(pairs)
        for X in (pairs, csr_array(pairs)):
            cw.KNeighborsClassifier(metric="precomputed").fit(X, y).predict(X)


def _fit_offsets() -> None:
    X = np.random.default_rng(0).uniform(100, 104, _SHAPES[1]).astype(np.float32)
    for rows, n_classes in product((X, csr_array(X)), (2, 3, 20)):
        cw.LinearSVC().fit(rows, np.arange(_ROWS) % n_classes)


def _fit_parts() -> None:
    for X in _matrices([_SHAPES[1]], sparse=False):
        part = partial(Part, X, np.arange(_ROWS) % 2)
        fit_parts(cw.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=1), [part], X, 2)


def _matrices(shapes: list[tuple[int, int]], sparse: bool) -> Iterator[Any]:
    for shape, dtype in product(shapes, (np.float32, np.float64)):
        X = np.random.default_rng(0).uniform(0, 4, shape).astype(dtype)
        yield X
        if sparse:
            # Some estimators make a fairly full matrix dense, so both kinds are needed.
            yield from (csr_array(X * (cut < X)) for cut in (3, 3.9))


def _train(table: dict[str, Any], classes: np.ndarray, **options: Any) -> None:
    rows = {**table, "class": classes}
    options.setdefault("time_limit", 5)
    run = cw.train(rows, target="class", **options)
    run.model.evaluate(rows)
    run.model.explain(rows, row=1)
    with tempfile.TemporaryDirectory() as folder:
        run.save_report(Path(folder, "report.html"))


def _train_tables() -> None:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(3, 4 * _ROWS))
    table = {
        "amount": np.exp(numbers[0]),
        "gaps": np.where(numbers[2] > 1, np.nan, numbers[1]),
        "colour": rng.choice(["red", "green", "blue"], 4 * _ROWS),
        "shop": [f"shop_{k}" for k in rng.integers(40, size=4 * _ROWS)],
    }
    for cuts in ([0], [-1, 1]):
        classes = np.digitize(numbers.sum(axis=0), cuts)
        _train(table, classes)
        # Alone and with time to spare, this family reaches every encoding on any machine.
        _train(table, classes, models="logistic", time_limit=60)
    _train(table, classes, models="tree")  # The winners above may hold no tree to explain.


def _train_text() -> None:
    rng, classes = np.random.default_rng(0), np.arange(_ROWS) % 3
    texts = [" ".join(f"word{n}" for n in 5 * k + rng.integers(30, size=8)) for k in classes]
    _train({"text": texts}, classes, kind={"text": "text"})


def _train_images() -> None:
    rng, classes = np.random.default_rng(0), np.arange(_ROWS) % 3
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{row}.png")) for row in range(_ROWS)]
        for path, k in zip(paths, classes, strict=True):
            Image.fromarray(rng.integers(200 + 5 * k, size=(16, 16, 3), dtype=np.uint8)).save(path)
        _train({"image": paths}, classes, kind={"image": "image"})
