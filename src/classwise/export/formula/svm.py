"""A kernel SVM: its margins, and their pairwise coupling as in `classifiers.svm.voting`."""

from typing import Any

import numpy as np

from classwise.classifiers.svm.voting import MAX_LOG_ODDS, TIE_BREAK_FACTOR, pair_table
from classwise.export.backend import Matrix, Unexportable, hstack
from classwise.export.formula.features import Features


def svm_probabilities(predictor: Any, features: Features) -> Matrix:
    """Return the coupled probabilities, among which the vote's winner is the highest."""
    backend, n_classes = features.backend, predictor.n_classes
    margins = _margins(predictor, features)
    first, second = (np.eye(n_classes)[side] for side in np.triu_indices(n_classes, 1))
    ratios = (margins * predictor.slopes).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS).apply("exp")
    sides = np.vstack([first, second])
    proba = 1.0 / backend.product(hstack([1.0 / ratios, ratios]), sides, np.ones(n_classes))
    proba /= backend.total(proba)
    votes = backend.product((margins >= 0.0).where(1.0, 0.0), first - second, second.sum(axis=0))
    if predictor.break_ties:
        sums = backend.product(margins, first - second, np.zeros(n_classes))
        votes += sums / ((sums.apply("abs") + 1) * 3)
    has_won = backend.argmax(votes).apply("equal", np.arange(n_classes))
    is_ahead = proba >= backend.total(has_won.where(proba, 0.0))
    count = backend.total(is_ahead.where(1.0, 0.0))
    mean = backend.total(is_ahead.where(proba, 0.0)) / count
    promoted = (count >= 2.0).where(mean * TIE_BREAK_FACTOR, mean)
    return has_won.where(promoted, is_ahead.where(mean, proba))


def _margins(predictor: Any, features: Features) -> Matrix:
    if predictor.kernel != "rbf":
        raise Unexportable(f"its SVM has a {predictor.kernel} kernel, and only RBF is supported")
    backend, X, vectors = features.backend, features.values - predictor.center, predictor.vectors
    vectors = (vectors if isinstance(vectors, np.ndarray) else vectors.toarray()) - predictor.center
    distances = backend.product(X, -2 * vectors.T, np.square(vectors).sum(axis=1))
    distances += backend.total(X.apply("square"))
    # Stopping at exp(-300) keeps a product with a small coefficient from underflowing.
    values = (distances * -predictor.gamma).apply("maximum", -300.0).apply("exp")
    weights = np.zeros((len(vectors), len(predictor.intercept)))
    pairs = np.repeat(pair_table(predictor.n_classes), predictor.n_support, axis=0)
    np.put_along_axis(weights, pairs, predictor.dual_coef.T, axis=1)
    return backend.product(values, weights, predictor.intercept)
