"""Fitted naive Bayes models. A score is the joint log probability of a row and a class.

Scores are summed in float64, and a Gaussian's mean is subtracted before anything is squared, so a
column with a large offset loses nothing.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.bayes.events import event_rows
from classwise.classifiers.products import multiply
from classwise.classifiers.scoring import ScoringPredictor
from classwise.runtime.jit import inline, kernel
from classwise.runtime.records import record, require, require_array, require_indices
from classwise.runtime.vector import LANES, Vec, convert, load, load_part, splat, total

_MAX_DISTANCE = 1e300  # Keeps a score finite, however extreme the row.


class _JointLikelihoodPredictor(ScoringPredictor):
    """Has a score for each class, even of one or two."""

    intercept: np.ndarray

    @property
    def n_classes(self) -> int:
        return len(self.intercept)

    @property
    def n_scores(self) -> int:
        return len(self.intercept)


@record("gaussian_bayes")
class GaussianPredictor(_JointLikelihoodPredictor):
    """A score is `intercept - sum(((x - means) * scales) ** 2)`, with a row for each class.

    >>> predictor = GaussianPredictor(np.array([[0.0], [2.0]]), np.ones((2, 1)), np.zeros(2))
    >>> predictor.predict_proba(np.array([[1.0]]))
    array([[0.5, 0.5]])
    """

    means: np.ndarray
    scales: np.ndarray
    intercept: np.ndarray

    @property
    def n_features(self) -> int:
        return self.means.shape[1]

    def score_terms(self, X: np.ndarray, k: int) -> np.ndarray:
        """Return each feature's term of class `k`'s score."""
        return -(((X - self.means[k]) * self.scales[k]) ** 2)

    def check(self) -> None:
        """Raise `ValueError` unless the arrays fit each other."""
        require_array(self.means, "means", np.float64, (None, None))
        require_array(self.scales, "scales", np.float64, self.means.shape)
        require_array(self.intercept, "intercept", np.float64, self.means.shape[:1])
        require(self.means.size > 0, "at least one class and feature")

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        means, scales, intercept = map(read_only, (self.means, self.scales, self.intercept))
        _gaussian_scores(X[start:stop], means, scales, intercept, out)


@record("discrete_bayes")
class DiscretePredictor(_JointLikelihoodPredictor):
    """A score is `events @ coef + intercept`; `events.event_rows` explains the other fields.

    >>> DiscretePredictor(np.log([[0.2, 0.6]]), np.zeros(2)).predict_proba(np.array([[1.0]]))
    array([[0.25, 0.75]])
    """

    coef: np.ndarray
    intercept: np.ndarray
    threshold: float | None = None
    n_categories: np.ndarray | None = None

    @property
    def n_features(self) -> int:
        return len(self.coef if self.n_categories is None else self.n_categories)

    @property
    def is_linear(self) -> bool:
        """Whether the scores are `X @ coef + intercept`."""
        return self.threshold is None and self.n_categories is None

    def check(self) -> None:
        """Raise `ValueError` unless the arrays fit each other."""
        require_array(self.coef, "coef", np.float64, (None, None))
        require_array(self.intercept, "intercept", np.float64, self.coef.shape[1:])
        require(self.coef.size > 0, "at least one class and feature")
        require(isinstance(self.threshold, float | None), "a number for the threshold")
        if self.n_categories is not None:
            require_array(self.n_categories, "n_categories", np.int64, (None,))
            require_indices(self.n_categories, "n_categories", len(self.coef) + 1, start=1)
            require(self.n_categories.sum() == len(self.coef), "a row of coef for each category")

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        events = event_rows(X, start, stop, self.threshold, self.n_categories)
        multiply(events, np.ascontiguousarray(self.coef), self.intercept, out)


@inline
def _squares(x: Vec, means: Vec, scales: Vec) -> Vec:
    z = (convert(x, np.float64) - means) * scales
    return z * z


@kernel
def _gaussian_scores(
    X: np.ndarray, means: np.ndarray, scales: np.ndarray, intercept: np.ndarray, out: np.ndarray
) -> None:
    n_tail = X.shape[1] % LANES
    n_full = X.shape[1] - n_tail
    for i in range(len(X)):
        tail = load_part(X, (i, n_full), n_tail, LANES)
        for c in range(len(means)):
            sums = splat(0.0, LANES)
            if n_tail:
                at = c, n_full
                sums = _squares(
                    tail, load_part(means, at, n_tail, LANES), load_part(scales, at, n_tail, LANES)
                )
            for j in range(0, n_full, LANES):
                x = load(X, (i, j), LANES)
                sums += _squares(x, load(means, (c, j), LANES), load(scales, (c, j), LANES))
            distance = total(sums)
            out[i, c] = intercept[c] - (distance if distance < _MAX_DISTANCE else _MAX_DISTANCE)
