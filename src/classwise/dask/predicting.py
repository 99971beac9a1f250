"""Predicting Dask collections, a block at a time."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from dask import delayed
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import validate_data

from classwise.classifiers.trees.boosting.hist import HistGradientBoostingClassifier
from classwise.dask.rows import HeldRows, Tasks, by_rows
from classwise.runtime.actors import current_client
from classwise.runtime.pool import thread_budget


def predict_lazily(model: HistGradientBoostingClassifier, method: str, X: Any) -> Any:
    """Return the Dask array of a method's results, with a block for each of X's."""
    X, is_frame = by_rows(X), hasattr(X, "columns")
    no_rows = X._meta if is_frame else np.empty((0, X.shape[1]))
    validate_data(model, no_rows, reset=False, skip_check_array=True)
    n_classes = len(model.classes_)
    is_flat = method == "decision_function" and n_classes == 2
    empty = (
        model.classes_[:0] if method == "predict" else np.empty(0 if is_flat else (0, n_classes))
    )
    # As a task of its own, the model is sent once and not with every block.
    function, shared = partial(_predict_block, method, empty), delayed(model, traverse=False)
    if is_frame:
        return X.map_partitions(function, shared, meta=empty, enforce_metadata=False)
    chunks = (X.chunks[0], *((width,) for width in empty.shape[1:]))
    dropped = [1] if empty.ndim == 1 else []
    return X.map_blocks(function, shared, chunks=chunks, drop_axis=dropped, meta=empty)


def accuracy(model: HistGradientBoostingClassifier, X: Any, y: Any, weight: Any) -> float:
    """Return the weighted share of the rows whose label the model predicts."""
    predicted = predict_lazily(model, "predict", X)[:, None]
    with current_client() as client, ExitStack() as cleanup:
        tasks = Tasks(client, cleanup)
        parts = HeldRows(tasks, predicted, y, weight).parts(_count_right)
        counts = tasks.run([(part.load, *part.futures) for part in parts])
    right, total = np.reshape(counts, (-1, 2)).sum(axis=0)
    if not total > 0:
        raise ValueError("There is no row with a weight above zero to score.")
    return float(right / total)


def _predict_block(method: str, empty: np.ndarray, X: Any, model: Any) -> np.ndarray:
    with thread_budget(1):  # Dask runs as many tasks as it has threads.
        return getattr(model, method)(X) if X.shape[0] else empty


def _count_right(_: int, predicted: np.ndarray, y: Any, weight: Any) -> tuple[float, float]:
    if weight is not None and not weight.any():
        return 0, 0
    right = accuracy_score(y, predicted[:, 0], normalize=False, sample_weight=weight)
    return right, len(y) if weight is None else weight.sum()
