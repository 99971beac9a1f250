"""A fitted linear model: scores = X @ coef + intercept.

Scores are summed in float64 whatever the dtype of X, so a column with a large offset costs no more
accuracy than storing it did.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.linear.products import multiply
from classwise.classifiers.linear.rows import as_rows, row_length
from classwise.classifiers.losses import probabilities
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import record, require, require_array

_CHUNK_PRODUCTS = 1 << 22


@record("linear")
class LinearPredictor:
    """Coefficients, a column a score; a single score is the log-odds of the second of two classes.

    >>> predictor = LinearPredictor(np.array([[2.0], [0.0]]), np.array([-1.0]))
    >>> predictor.predict_proba(np.array([[0.5, 7.0]]))
    array([[0.5, 0.5]])
    """

    coef: np.ndarray
    intercept: np.ndarray

    @property
    def n_features(self) -> int:
        return self.coef.shape[0]

    @property
    def n_classes(self) -> int:
        return max(self.coef.shape[1], 2)

    def check(self) -> None:
        """Raise `ValueError` unless the arrays fit each other."""
        require_array(self.coef, "coef", np.float64, (None, None))
        require_array(self.intercept, "intercept", np.float64, self.coef.shape[1:])
        require(self.coef.size > 0, "at least one coefficient")

    def scores(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return the scores of each row, as float64."""
        require(X.shape[1] == self.n_features, f"X to have {self.n_features} columns")
        coef = np.ascontiguousarray(self.coef)
        scores = np.empty((X.shape[0], coef.shape[1]))

        def score(start: int, stop: int) -> None:
            multiply(as_rows(X, start, stop), coef, self.intercept, scores[start:stop])

        size = max(_CHUNK_PRODUCTS // (row_length(X) * max(coef.shape[1], 8)), 48)
        for_chunks(score, len(scores), size, n_jobs)
        return scores

    def predict_proba(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return the sigmoid or the softmax of the scores."""
        return probabilities(self.scores(X, n_jobs))
