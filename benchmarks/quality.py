"""Measures of how fully a fitted model solved its problem, shown beside its time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks.shapes import Data

Measure = Callable[[Any, Data], float]


def log_loss(model: Any, data: Data) -> float:
    """Log loss on the test part."""
    given = model.predict_proba(data.X_test)[np.arange(len(data.y_test)), data.y_test]
    return -np.log(np.maximum(given, 1e-15), dtype=np.float64).mean()


def _scores(model: Any, data: Data) -> np.ndarray:
    return np.asarray(data.X @ model.coef_.T.astype(np.float64)) + model.intercept_


def _margins(model: Any, data: Data) -> np.ndarray:
    scores = _scores(model, data)
    positives = model.classes_[-scores.shape[1] :]
    return np.where(data.y[:, None] == positives, scores, -scores)


def _total(losses: np.ndarray, data: Data) -> float:
    return losses.sum() if data.weights is None else (data.weights @ losses).sum()


def _ridge(coefficients: np.ndarray) -> float:
    return np.square(coefficients, dtype=np.float64).sum() / 2


def logistic_objective(model: Any, data: Data) -> float:
    """The penalised log loss that logistic regression minimises."""
    scores = _scores(model, data)
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), data.y]
    return model.C * _total(losses, data) + _ridge(model.coef_)


def squared_hinge_objective(model: Any, data: Data) -> float:
    """What the linear SVM minimises; it penalises the intercept too."""
    losses = np.maximum(1 - _margins(model, data), 0) ** 2
    return model.C * _total(losses, data) + _ridge(model.coef_) + _ridge(model.intercept_)


def hinge_objective(model: Any, data: Data) -> float:
    """What SGD minimises by default."""
    losses = np.maximum(1 - _margins(model, data), 0)
    return _total(losses, data) / len(losses) + model.alpha * _ridge(model.coef_)


def leaves(model: Any, _: Data) -> float:
    """The mean number of leaves in a tree; NaN for a peer that does not tell."""
    trees = getattr(model, "estimators_", [model])
    return float(np.mean([getattr(tree, "get_n_leaves", lambda: np.nan)() for tree in trees]))


def support_vectors(model: Any, _: Data) -> float:
    """How many training rows the kernel SVM keeps."""
    return len(model.support_)


def epochs(model: Any, _: Data) -> float:
    """Passes over the training rows."""
    return model.n_iter_


def training_loss(model: Any, _: Data) -> float:
    """The MLP's loss in its last epoch."""
    return model.loss_
