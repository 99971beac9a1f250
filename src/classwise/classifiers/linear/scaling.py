"""Implicit standardisation, which makes the solvers invariant to each column's offset and scale.

Moderate offsets and all scales stay in the data, and are undone in the coefficients, so sparse data
stays sparse. Only an offset large enough to cause catastrophic cancellation is subtracted, in a
copy.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from classwise.classifiers.arrays import Matrix, as_matrix
from classwise.classifiers.rows import Rows, as_rows, cell, row_length, span
from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.scalar import read, write

_LARGE_OFFSET = 16  # In standard deviations.
_MAX_VALUE = 1e30
_CHUNK_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class ColumnScaling:
    """`X` is the data less `offset`; `(X - mean) / scale` is standardised. No scale is zero."""

    X: Matrix
    offset: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    dtype: np.dtype  # Of the solver's arithmetic.

    @cached_property
    def row_norms(self) -> np.ndarray:
        """The squared norm of each standardised row, with a 1 for the intercept."""
        precision = self.scale**-2.0
        norms = np.full(self.X.shape[0], 1 + precision @ self.mean**2)

        def measure(start: int, stop: int) -> None:
            _add_norms(as_rows(self.X, start, stop), 2 * self.mean, precision, norms[start:stop])

        for_chunks(measure, len(norms), _CHUNK_ELEMENTS // row_length(self.X) + 1)
        return norms


def compute_scaling(original: Matrix, centre: bool) -> ColumnScaling:
    """Measure a matrix in any memory order. Only a free intercept allows `centre`."""
    X = as_matrix(original)
    mean, variance = _moments(X)
    large_offset = mean**2 > _LARGE_OFFSET**2 * variance
    offset, dtype = np.zeros(X.shape[1], X.dtype), X.dtype
    if not centre:
        if variance[large_offset].any():  # The offset stays, so sums need float64's digits.
            dtype = np.dtype(np.float64)
        mean, variance = np.zeros_like(mean), variance + mean**2
    elif large_offset.any():
        # A value of the column itself, unlike its mean, leaves a constant column exactly zero.
        if sparse.issparse(X):
            offset = X[:1].toarray()[0] * large_offset
            X = X - sparse.csr_array(np.ones((X.shape[0], 1), X.dtype)) @ sparse.csr_array([offset])
        else:
            del X  # It may be a copy already, and one is enough.
            offset = original[0] * large_offset
            X = np.subtract(original, offset, order="C")
        X = as_matrix(X)
        mean, variance = _moments(X)
    return ColumnScaling(X, offset, mean, np.sqrt(np.where(variance > 1e-60, variance, 1)), dtype)


def _moments(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    n, d = X.shape

    def measure(start: int, stop: int) -> np.ndarray:
        sums = np.zeros((2, d))
        _add_sums_and_squares(as_rows(X, start, stop), stop - start, sums[0], sums[1])
        return sums

    mean, square = sum(for_chunks(measure, n, max(_CHUNK_ELEMENTS, 16 * d) // row_length(X))) / n
    if not square.max() < _MAX_VALUE**2:
        raise ValueError(f"Column {square.argmax()} of X has values beyond {_MAX_VALUE}; scale it.")
    return mean, np.maximum(square - mean**2, 0)


@kernel
def _add_sums_and_squares(X: Rows, n_rows: int, sums: np.ndarray, squares: np.ndarray) -> None:
    for i in range(n_rows):
        start, stop = span(X, i)
        for position in range(start, stop):
            j, value = cell(X, i, position)
            write(sums, j, read(sums, j) + value)
            write(squares, j, read(squares, j) + np.float64(value) * value)


@kernel
def _add_norms(X: Rows, twice_mean: np.ndarray, precision: np.ndarray, norms: np.ndarray) -> None:
    """Add what the stored values change in the squared norm of a standardised row of zeros."""
    for i in range(len(norms)):
        start, stop = span(X, i)
        change = 0.0
        for position in range(start, stop):
            j, value = cell(X, i, position)
            change += value * (value - read(twice_mean, j)) * read(precision, j)
        norms[i] += change
