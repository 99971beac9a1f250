"""A fitted multi-layer perceptron. A block of rows goes through all the layers while in cache."""

import numpy as np

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.mlp.activations import ACTIVATIONS, activate
from classwise.classifiers.mlp.embedding import PeriodicEmbedding
from classwise.classifiers.products import multiply
from classwise.classifiers.rows import Rows, as_rows, row_length
from classwise.classifiers.scoring import ScoringPredictor
from classwise.runtime.jit import kernel
from classwise.runtime.records import record, require, require_array
from classwise.runtime.vector import LANES, load_part, store_part

_PRODUCTS_PER_CHUNK = 1 << 24


@record("mlp")
class MLPPredictor(ScoringPredictor):
    """Weights, (inputs, units), and biases for each layer, all float32 or all float64.

    One output unit is the log-odds of the second of two classes, and several feed a softmax. If
    `multilabel`, each unit is an output of its own, with the two classes absent and present. An
    `embedding` gives the first layer more inputs, after the features.

    >>> predictor = MLPPredictor((np.ones((1, 2)), np.ones((2, 1))), (np.zeros(2), np.zeros(1)))
    >>> predictor.predict_proba(np.array([[-3.0]]))
    array([[0.5, 0.5]])
    """

    coefs: tuple[np.ndarray, ...]
    intercepts: tuple[np.ndarray, ...]
    activation: str = "relu"
    multilabel: bool = False
    embedding: PeriodicEmbedding | None = None

    @property
    def n_features(self) -> int:
        return len(self.coefs[0]) - (self.embedding.width if self.embedding else 0)

    @property
    def n_classes(self) -> int:
        """The number of columns of `predict_proba`."""
        return 2 * self.n_scores if self.multilabel else max(self.n_scores, 2)

    @property
    def n_scores(self) -> int:
        return len(self.intercepts[-1])

    def check(self) -> None:
        """Raise `ValueError` unless each layer fits the next."""
        require(self.activation in ACTIVATIONS, "a known activation")
        require(len(self.coefs) == len(self.intercepts) > 0, "weights and biases for each layer")
        require_array(self.coefs[0], "weights", (np.float32, np.float64), (None, None))
        n_inputs, dtype = len(self.coefs[0]), self.coefs[0].dtype
        if self.embedding is not None:
            require(isinstance(self.embedding, PeriodicEmbedding), "an embedding")
            self.embedding.check_against(n_inputs, dtype)
        for coef, intercept in zip(self.coefs, self.intercepts, strict=True):
            require_array(coef, "weights", dtype, (n_inputs, None))
            require_array(intercept, "biases", dtype, coef.shape[1:])
            require(coef.size > 0, "no empty layer")
            n_inputs = coef.shape[1]

    def _rows_per_chunk(self, X: Matrix) -> int:
        products = row_length(X) * len(self.intercepts[0]) + sum(c.size for c in self.coefs[1:])
        return min(max(_PRODUCTS_PER_CHUNK // products, 96), 960)

    def _score(self, X: Matrix, start: int, stop: int, out: np.ndarray) -> None:
        rows = self.embedding.transform(X[start:stop]) if self.embedding else None
        inputs = as_rows(X, start, stop) if rows is None else read_only(rows)
        out[:] = self._forward(inputs, stop - start)
        _require_finite(out)

    def _forward(self, rows: Rows, n_rows: int) -> np.ndarray:
        for layer, (coef, intercept) in enumerate(zip(self.coefs, self.intercepts, strict=True)):
            values = np.empty((n_rows, coef.shape[1]), coef.dtype)
            multiply(rows, np.ascontiguousarray(coef), intercept, values)
            if layer == 0:  # A NaN or infinity reaches every unit, but an activation could hide it.
                _require_finite(values[:, 0])
            if layer < len(self.coefs) - 1:
                _activate_all(ACTIVATIONS.index(self.activation), values.ravel())
                rows = read_only(values)
        return values


def _require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError("The network overflowed on values this large. Scale the features.")


@kernel
def _activate_all(kind: int, values: np.ndarray) -> None:
    for k in range(0, values.size, LANES):
        count = values.size - k
        store_part(values, k, activate(kind, load_part(values, k, count, LANES))[0], count)
