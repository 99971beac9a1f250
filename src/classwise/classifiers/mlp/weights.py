"""All that a network learns, as arrays of their natural shapes, and its random start."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.mlp.embedding import PeriodicEmbedding
from classwise.classifiers.mlp.hyperparameters import MLPHyperparameters
from classwise.classifiers.mlp.layout import NetworkLayout
from classwise.classifiers.mlp.predictor import MLPPredictor
from classwise.runtime.tile import aligned_zeros


class Weights(NamedTuple):
    """Each layer's weights and biases, and the embedding if there is one."""

    coefs: list[np.ndarray]
    intercepts: list[np.ndarray]
    embedding: PeriodicEmbedding | None = None

    @classmethod
    def initial(
        cls, X: Matrix, units: list[int], params: MLPHyperparameters, random: np.random.RandomState
    ) -> Self:
        """Draw layers of so many `units` by the uniform rule of Glorot and Bengio (2010)."""
        embedding = None
        if params.n_frequencies:
            embedding = PeriodicEmbedding.initial(
                X, params.n_frequencies, params.frequency_scale, random
            )
        n_inputs = X.shape[1] + (embedding.width if embedding else 0)
        coefs, intercepts = [], []
        for shape in pairwise([n_inputs, *units]):
            bound = np.sqrt((2 if params.activation == "logistic" else 6) / sum(shape))
            coefs.append(random.uniform(-bound, bound, shape).astype(X.dtype))
            intercepts.append(random.uniform(-bound, bound, shape[1]).astype(X.dtype))
        return cls(coefs, intercepts, embedding)

    def layout(self, dense: bool) -> NetworkLayout:
        """Return where they lie in training."""
        sizes = [len(self.coefs[0]), *map(len, self.intercepts)]
        n_terms, n_numbers = self.embedding.matrix.shape if self.embedding else (0, 0)
        return NetworkLayout.of(sizes, dense, n_terms, n_numbers)

    def flatten(self, layout: NetworkLayout) -> np.ndarray:
        """Return a copy in one array."""
        flat = aligned_zeros(layout.n_weights, self.coefs[0].dtype)
        *layers, terms = layout.matrices(flat)
        for matrix, coef, bias in zip(layers, self.coefs, self.intercepts, strict=True):
            matrix[:-1], matrix[-1] = coef, bias
        if self.embedding:
            terms[:] = self.embedding.matrix
        return flat

    def with_values(self, flat: np.ndarray, layout: NetworkLayout) -> "Weights":
        """Return weights of these shapes, copied from what `flatten` gave."""
        *layers, terms = layout.matrices(flat)
        if embedding := self.embedding:
            terms = terms.copy().reshape(embedding.terms.shape)
            embedding = PeriodicEmbedding(embedding.columns, terms)
        return Weights([m[:-1].copy() for m in layers], [m[-1].copy() for m in layers], embedding)

    def predictor(self, activation: str, multilabel: bool = False) -> MLPPredictor:
        layers = tuple(self.coefs), tuple(self.intercepts)
        return MLPPredictor(*layers, activation, multilabel, self.embedding)
