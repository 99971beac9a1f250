"""Random Fourier features (Rahimi and Recht, 2007), and linear models of them.

With m frequencies drawn as w ~ N(0, 2 gamma I), the features z(x) = [cos(w x), sin(w x)] / sqrt(m)
have E[z(x) . z(y)] = exp(-gamma |x - y|^2), the RBF kernel. scikit-learn's `RBFSampler` is not
used, since a saved model must predict without it, and alike for one row and for many.
"""

import numpy as np

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.linear.predictor import LinearPredictor
from classwise.classifiers.products import multiply
from classwise.classifiers.rows import as_rows
from classwise.runtime.pool import for_chunks
from classwise.runtime.records import record, require, require_array

_ROWS_PER_CHUNK = 256


def fourier_features(X: Matrix, frequencies: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """Return the cosines and then the sines of `X @ frequencies`, as float32 rows of length 1."""
    X, count = as_matrix(X, n_jobs), frequencies.shape[1]
    weights, no_offset = frequencies.astype(np.float64), np.zeros(count)
    features = np.empty((X.shape[0], 2 * count), np.float32)

    def fill(start: int, stop: int) -> None:
        products, chunk = np.empty((stop - start, count)), features[start:stop]
        multiply(as_rows(X, start, stop), weights, no_offset, products)
        angles = products.astype(np.float32)
        np.cos(angles, out=chunk[:, :count])
        np.sin(angles, out=chunk[:, count:])
        chunk *= count**-0.5

    for_chunks(fill, X.shape[0], _ROWS_PER_CHUNK, n_jobs)
    return features


@record("fourier")
class FourierPredictor:
    """`frequencies` is (n_features, m). Each output has a linear model of the 2 m features."""

    frequencies: np.ndarray
    outputs: tuple[LinearPredictor, ...]

    @property
    def n_features(self) -> int:
        return self.frequencies.shape[0]

    @property
    def n_classes(self) -> int:
        return sum(output.n_classes for output in self.outputs)

    def check(self) -> None:
        """Raise `ValueError` unless the linear models fit the features."""
        require_array(self.frequencies, "frequencies", np.float32, (None, None))
        require(isinstance(self.outputs, tuple) and self.outputs, "at least one output")
        for output in self.outputs:
            require(isinstance(output, LinearPredictor), "linear models")
            require(output.n_features == 2 * self.frequencies.shape[1], "a weight for each feature")

    def predict_proba(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """Return each output's probabilities, side by side."""
        return predict_together([self], X, n_jobs)[0]


def predict_together(
    predictors: list[FourierPredictor], X: Matrix, n_jobs: int | None = None
) -> list[np.ndarray]:
    """Return the probabilities of predictors that share their frequencies."""
    first = predictors[0]
    require(X.shape[1] == first.n_features, f"X to have {first.n_features} columns")
    probas = [np.empty((X.shape[0], first.n_classes)) for _ in predictors]

    def fill(start: int, stop: int) -> None:
        features = fourier_features(X[start:stop], first.frequencies, n_jobs)
        for predictor, proba in zip(predictors, probas, strict=True):
            by_output = [output.predict_proba(features, n_jobs) for output in predictor.outputs]
            proba[start:stop] = np.hstack(by_output)

    for_chunks(fill, X.shape[0], 8 * _ROWS_PER_CHUNK, n_jobs)
    return probas
