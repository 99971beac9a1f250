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


def _penalty(coefficients: np.ndarray, l1_ratio: float) -> float:
    return l1_ratio * np.abs(coefficients, dtype=np.float64).sum() + (1 - l1_ratio) * _ridge(
        coefficients
    )


def logistic_objective(model: Any, data: Data) -> float:
    """The penalised log loss that logistic regression minimises."""
    scores = _scores(model, data)
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), data.y]
    return model.C * _total(losses, data) + _penalty(model.coef_, model.l1_ratio)


def linear_svm_objective(model: Any, data: Data) -> float:
    """What the linear SVM minimises; it penalises the intercept too."""
    losses = np.maximum(1 - _margins(model, data), 0) ** (1 if model.loss == "hinge" else 2)
    weights = np.append(model.coef_, model.intercept_)
    return model.C * _total(losses, data) + _penalty(weights, model.penalty == "l1")


def sgd_objective(model: Any, data: Data) -> float:
    """What SGD minimises, with the hinge or the log loss."""
    margins = _margins(model, data)
    losses = np.maximum(1 - margins, 0) if model.loss == "hinge" else np.logaddexp(0, -margins)
    l1_ratio = {"l2": 0, "l1": 1, "elasticnet": model.l1_ratio}[model.penalty]
    return _total(losses, data) / len(losses) + model.alpha * _penalty(model.coef_, l1_ratio)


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
