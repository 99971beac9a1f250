"""A fitted quadratic discriminant. The linear one is a `LinearPredictor`."""

import numpy as np

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.products import multiply, rows_per_chunk
from classwise.classifiers.scoring import ScoringPredictor
from classwise.runtime.records import record, require, require_array

_MAX_DISTANCE = 1e300  # Keeps a score finite, however extreme the row.


@record("quadratic")
class QuadraticPredictor(ScoringPredictor):
    """Class k's score is `intercept[k] - |(x - means[k]) @ whitening[k]|^2 / 2`.

    >>> predictor = QuadraticPredictor(np.array([[0.0], [2.0]]), np.ones((2, 1, 1)), np.zeros(2))
    >>> predictor.predict_proba(np.array([[1.0]]))
    array([[0.5, 0.5]])
    """

    means: np.ndarray
    whitening: np.ndarray
    intercept: np.ndarray

    @property
    def n_features(self) -> int:
        return self.means.shape[1]

    @property
    def n_classes(self) -> int:
        return len(self.means)

    @property
    def n_scores(self) -> int:
        return len(self.means)

    def check(self) -> None:
        """Raise `ValueError` unless the arrays fit each other."""
        require_array(self.means, "means", np.float64, (None, None))
        require_array(self.whitening, "whitening", np.float64, (*self.means.shape, self.n_features))
        require_array(self.intercept, "intercept", np.float64, self.means.shape[:1])
        require(self.means.size > 0, "at least one class and feature")

    def _rows_per_chunk(self, X: Matrix) -> int:
        return rows_per_chunk(X, 2 * self.n_features)

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        rows = X[start:stop].astype(np.float64, copy=False)
        whitened, zeros = np.empty(rows.shape), np.zeros(self.n_features)
        for k, (mean, whitening) in enumerate(zip(self.means, self.whitening, strict=True)):
            multiply(read_only(rows - mean), np.ascontiguousarray(whitening), zeros, whitened)
            distances = np.einsum("ij,ij->i", whitened, whitened)
            out[:, k] = self.intercept[k] - np.fmin(distances, _MAX_DISTANCE) / 2
