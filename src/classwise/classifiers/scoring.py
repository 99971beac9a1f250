"""The base class of predictors that compute a score for each class.

Each chunk of rows is scored and turned into probabilities or class indices while it is in the
cache, on one thread.
"""

from collections.abc import Callable

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.losses import probabilities, softmax_rows
from classwise.classifiers.products import rows_per_chunk
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import require

_SHORT_ROW = 32


class ScoringPredictor:
    """A fitted model with a score for each class, or one for the second of two classes."""

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    @property
    def n_classes(self) -> int:
        raise NotImplementedError

    @property
    def n_scores(self) -> int:
        raise NotImplementedError

    def scores(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return the scores of each row, as float64."""
        X = self._checked(X, n_jobs)
        scores = np.empty((X.shape[0], self.n_scores))
        self._for_chunks(lambda a, b: self._score(X, a, b, scores[a:b]), X, n_jobs)
        return scores

    def predict_proba(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return the softmax of the scores, or the sigmoid of each that stands for two classes."""
        X = self._checked(X, n_jobs)
        proba = np.empty((X.shape[0], self.n_classes))

        def softmax(start: int, stop: int) -> None:
            self._score(X, start, stop, proba[start:stop])
            softmax_rows(proba[start:stop])

        def sigmoids(start: int, stop: int) -> None:
            scores = self._chunk_scores(X, start, stop)
            proba[start:stop] = probabilities(scores.ravel()).reshape(stop - start, -1)

        self._for_chunks(softmax if self.n_scores == self.n_classes else sigmoids, X, n_jobs)
        return proba

    def predict_indices(
        self,
        X: Matrix,
        n_jobs: int | None = None,
        check_finite: Callable[[Matrix], None] | None = None,
    ) -> np.ndarray:
        """Return each row's argmax. `check_finite` gets any chunk of X with a non-finite score."""
        X = self._checked(X, n_jobs)
        indices = np.empty(X.shape[0], np.intp)

        def argmax(start: int, stop: int) -> None:
            scores = self._chunk_scores(X, start, stop)
            if check_finite and not np.isfinite(scores[:, 0]).all():
                check_finite(as_matrix(X[start:stop]))
            indices[start:stop] = row_argmax(scores)

        self._for_chunks(argmax, X, n_jobs)
        return indices

    def _checked(self, X: Matrix, n_jobs: int | None) -> Matrix:
        require(X.shape[1] == self.n_features, f"X to have {self.n_features} columns")
        return as_matrix(X, n_jobs)

    def _for_chunks(self, work: Callable[[int, int], None], X: Matrix, n_jobs: int | None) -> None:
        for_chunks(work, X.shape[0], self._rows_per_chunk(X), n_jobs)

    def _chunk_scores(self, X: Matrix, start: int, stop: int) -> np.ndarray:
        scores = np.empty((stop - start, self.n_scores))
        self._score(X, start, stop, scores)
        return scores

    def _rows_per_chunk(self, X: Matrix) -> int:
        """Return the number of rows that are worth a task of their own, and fit in the cache."""
        return rows_per_chunk(X, self.n_scores)

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        raise NotImplementedError


def row_argmax(scores: np.ndarray) -> np.ndarray:
    """Return `scores.argmax(axis=1)`, for which NumPy is slow on short rows."""
    if scores.shape[1] > _SHORT_ROW:
        return scores.argmax(axis=1)
    indices = np.empty(len(scores), np.intp)
    _row_argmax(np.ascontiguousarray(scores), indices)
    return indices


@kernel
def _row_argmax(scores: np.ndarray, indices: np.ndarray) -> None:
    for i in range(len(scores)):
        maximum, best = scores[i, 0], 0
        for c in range(1, scores.shape[1]):
            best = c if scores[i, c] > maximum else best
            maximum = max(maximum, scores[i, c])
        indices[i] = best
