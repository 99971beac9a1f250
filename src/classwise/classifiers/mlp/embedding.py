"""Learned periodic embeddings of numbers, as in RealMLP (Holzmüller et al., 2024).

Beside itself, a number x gives the first layer three values,

    e[d] = sum_k weight[k, d] cos(2 pi (frequency[k] x + phase[k]))

from which a network learns steps and bumps that it is slow to learn from x alone (Gorishniy et al.,
2022). The parameters have a column for each number, so a vector holds several numbers. Each cosine
has `TERM_ROWS` rows: its frequency, its phase and its three weights.
"""

import math
from typing import Any

import numpy as np

from classwise.classifiers.arrays import Matrix
from classwise.classifiers.mlp.layout import EMBEDDING_SIZE, PAD, TERM_ROWS
from classwise.runtime.jit import kernel, specialise, subroutine
from classwise.runtime.records import record, require, require_array, require_indices
from classwise.runtime.vector import Vec, load_part, rint, splat, store, store_part


@record("mlp.embedding")
class PeriodicEmbedding:
    """The embedded `columns`, and their `terms`, of shape (n_cosines, 5, n_columns)."""

    columns: np.ndarray
    terms: np.ndarray

    @classmethod
    def initial(
        cls, X: np.ndarray, n_cosines: int, scale: float, random: np.random.RandomState
    ) -> "PeriodicEmbedding | None":
        """Draw an embedding of the columns that have more than two values, if there are any."""
        is_inner = (X.min(axis=0) < X) & (X.max(axis=0) > X)
        columns = np.flatnonzero(is_inner.any(axis=0))
        terms = random.uniform(-1, 1, (n_cosines, TERM_ROWS, len(columns)))
        terms[:, 0] = random.normal(0, scale, terms[:, 0].shape)
        terms[:, 2:] /= math.sqrt(n_cosines)
        return cls(columns, terms.astype(X.dtype)) if len(columns) else None

    @property
    def width(self) -> int:
        """The number of inputs that it adds."""
        return EMBEDDING_SIZE * len(self.columns)

    @property
    def matrix(self) -> np.ndarray:
        return self.terms.reshape(-1, len(self.columns))

    def transform(self, X: Matrix) -> np.ndarray:
        """Return `X`, then each embedded column's first value, then its second and its third."""
        inputs = np.empty((X.shape[0], X.shape[1] + self.width), self.terms.dtype)
        with np.errstate(over="ignore"):  # The first layer reports it.
            inputs[:, : X.shape[1]] = X if isinstance(X, np.ndarray) else X.toarray()
        _embed_rows(inputs.take(self.columns, axis=1), self.matrix.copy(), inputs, X.shape[1])
        return inputs

    def check_against(self, n_inputs: int, dtype: np.dtype) -> None:
        """Raise `ValueError` unless it fits a first layer of so many inputs."""
        require_array(self.columns, "embedded columns", np.int64, (None,))
        require_array(self.terms, "terms", dtype, (None, TERM_ROWS, len(self.columns)))
        require(self.terms.size > 0, "no empty embedding")
        require_indices(self.columns, "embedded columns", n_inputs - self.width)


@specialise
def _cosine(turns: Any) -> Any:
    """Return cos(2 pi turns), by the Taylor series about the nearest whole turn."""
    degrees = range(16 if turns.dtype.bitwidth == 32 else 28, -1, -2)
    series = tuple((-1) ** (n // 2) * math.tau**n / math.factorial(n) for n in degrees)

    def cosine(turns: Vec) -> Vec:
        rest = turns - rint(turns)
        value = splat(series[0], turns)
        for i in range(1, len(series)):
            value = value * (rest * rest) + series[i]
        return value

    return cosine


@subroutine
def embed(numbers: np.ndarray, terms: np.ndarray, out: np.ndarray, first: int) -> None:
    """Write the embeddings of `numbers` to `out`, from column `first` on."""
    n_numbers = numbers.shape[1]
    for j in range(0, n_numbers, PAD):
        count = n_numbers - j
        for i in range(len(numbers)):
            x = load_part(numbers, (i, j), count, PAD)
            e0 = e1 = e2 = splat(0, x)
            for k in range(0, len(terms), TERM_ROWS):
                turns = load_part(terms, (k, j), count, PAD) * x
                cosine = _cosine(turns + load_part(terms, (k + 1, j), count, PAD))
                e0 += load_part(terms, (k + 2, j), count, PAD) * cosine
                e1 += load_part(terms, (k + 3, j), count, PAD) * cosine
                e2 += load_part(terms, (k + 4, j), count, PAD) * cosine
            store_part(out, (i, first + j), e0, count)
            store_part(out, (i, first + n_numbers + j), e1, count)
            store_part(out, (i, first + 2 * n_numbers + j), e2, count)


@kernel
def _embed_rows(numbers: np.ndarray, terms: np.ndarray, out: np.ndarray, first: int) -> None:
    embed(numbers, terms, out, first)


@subroutine
def embedding_gradient(
    numbers: np.ndarray, terms: np.ndarray, deltas: np.ndarray, out: np.ndarray
) -> None:
    """Set the padded rows of `out` to the gradient of `terms`, given that of the embeddings."""
    n_numbers = numbers.shape[1]
    for j in range(0, n_numbers, PAD):
        count = n_numbers - j
        for k in range(0, len(terms), TERM_ROWS):
            frequency = load_part(terms, (k, j), count, PAD)
            phase = load_part(terms, (k + 1, j), count, PAD)
            w0 = load_part(terms, (k + 2, j), count, PAD)
            w1 = load_part(terms, (k + 3, j), count, PAD)
            w2 = load_part(terms, (k + 4, j), count, PAD)
            by_frequency = by_phase = by_w0 = by_w1 = by_w2 = splat(0, phase)
            for i in range(len(numbers)):
                x = load_part(numbers, (i, j), count, PAD)
                d0 = load_part(deltas, (i, j), count, PAD)
                d1 = load_part(deltas, (i, n_numbers + j), count, PAD)
                d2 = load_part(deltas, (i, 2 * n_numbers + j), count, PAD)
                turns = frequency * x + phase
                cosine = _cosine(turns)
                by_turns = (w0 * d0 + w1 * d1 + w2 * d2) * _cosine(turns + 0.25)  # Minus the sine.
                by_frequency += by_turns * x
                by_phase += by_turns
                by_w0 += d0 * cosine
                by_w1 += d1 * cosine
                by_w2 += d2 * cosine
            store(out, (k, j), math.tau * by_frequency)
            store(out, (k + 1, j), math.tau * by_phase)
            store(out, (k + 2, j), by_w0)
            store(out, (k + 3, j), by_w1)
            store(out, (k + 4, j), by_w2)
