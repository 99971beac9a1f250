"""Times explanations: `python -m benchmarks.reasons [MODEL DATA]`.

Without arguments, TreeSHAP races XGBoost's `pred_contribs`. Both explain the same trees, which
XGBoost grows, so the values must agree too. With a model and a file, it times their reasons.
"""

import json
import sys
import time
from typing import Any

import numpy as np

import classwise as cw
from benchmarks.timing import timed
from classwise.classifiers.trees.predictor import LEAF, TreePredictor
from classwise.explain.shap.tree import TreeShap

ROWS = 1_000
# Trees, depth and columns.
SHAPES = ((300, 3, 14), (100, 6, 14), (20, 10, 50))


def copy_trees(booster: Any, n_features: int) -> TreePredictor:
    """Return XGBoost's trees in our layout. It too keeps children side by side."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]

    def joined(key: str, dtype: type) -> np.ndarray:
        return np.concatenate([tree[key] for tree in trees]).astype(dtype)

    left, cuts = joined("left_children", np.int32), joined("split_conditions", np.float32)
    return TreePredictor(
        n_features=n_features,
        n_classes=2,
        link="logistic",
        base=np.zeros(1),
        starts=np.cumsum([0, *(len(tree["left_children"]) for tree in trees)]),
        feature=np.where(left < 0, LEAF, joined("split_indices", np.int32)),
        threshold=np.nextafter(cuts, -np.inf).astype(np.float64),
        child=np.where(left < 0, np.arange(len(left), dtype=np.int32), left),
        missing_left=joined("default_left", bool),
        cover=joined("sum_hessian", np.float64),
        values=cuts.astype(np.float64)[:, None],
    )


def race(n_trees: int, depth: int, n_features: int) -> str:
    """Return a line of the table."""
    import xgboost

    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, n_features)).astype(np.float32)
    y = np.sin(2 * X).sum(axis=1) + X[:, 0] * X[:, 1] + rng.logistic(size=len(X)) > 0
    X[rng.random(X.shape) < 0.02] = np.nan
    settings = {"objective": "binary:logistic", "max_depth": depth, "eta": 0.1}
    booster = xgboost.train(settings, xgboost.DMatrix(X, y), n_trees)
    trees, rows = copy_trees(booster, n_features), X[:ROWS]
    matrix = xgboost.DMatrix(rows)
    ours, effects = timed(lambda: TreeShap(trees).effects(rows, np.ones((ROWS, 1))), 3)
    theirs, expected = timed(lambda: booster.predict(matrix, pred_contribs=True), 3)
    return (
        f"{n_trees} trees of depth {depth}: {ours:.3f} s against {theirs:.3f} s, "
        f"{theirs / ours:.1f}x; largest difference {np.abs(effects - expected[:, :-1]).max():.0e}"
    )


def time_reasons(path: str, data: str) -> None:
    """Time a freshly loaded model, so that preparing it counts."""
    rows = cw.read(data).head(ROWS)
    for count in (1, rows.height):
        times = []
        for model in (cw.load(path), cw.load(path)):
            start = time.perf_counter()
            model.predict_table(rows.head(count), reasons=3)
            times.append(time.perf_counter() - start)
        print(f"Reasons for {count:,}: {times[0]:.2f} s at first, then {times[1]:.2f} s")


if __name__ == "__main__":
    if sys.argv[1:]:
        time_reasons(*sys.argv[1:])
    else:
        for shape in SHAPES:
            print(race(*shape), flush=True)
