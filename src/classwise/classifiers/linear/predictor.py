"""A fitted linear model: scores = X @ coef + intercept.

Scores are summed in float64 whatever the dtype of X, so a column with a large offset costs no more
accuracy than storing it did.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.products import multiply
from classwise.classifiers.rows import as_rows
from classwise.classifiers.scoring import ScoringPredictor
from classwise.runtime.records import record, require, require_array


@record("linear")
class LinearPredictor(ScoringPredictor):
    """`coef` is (n_features, n_scores). A single score is the log-odds of the second class.

    >>> predictor = LinearPredictor(np.array([[2.0], [0.0]]), np.array([-1.0]))
    >>> predictor.predict_proba(np.array([[0.5, 7.0]]))
    array([[0.5, 0.5]])
    """

    coef: np.ndarray
    intercept: np.ndarray

    is_linear = True

    @property
    def n_features(self) -> int:
        return self.coef.shape[0]

    @property
    def n_classes(self) -> int:
        return max(self.n_scores, 2)

    @property
    def n_scores(self) -> int:
        return self.coef.shape[1]

    def check(self) -> None:
        """Raise `ValueError` unless the arrays fit each other."""
        require_array(self.coef, "coef", np.float64, (None, None))
        require_array(self.intercept, "intercept", np.float64, self.coef.shape[1:])
        require(self.coef.size > 0, "at least one coefficient")

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        multiply(as_rows(X, start, stop), np.ascontiguousarray(self.coef), self.intercept, out)
