"""Truncated SVD by randomized subspace iteration (Halko, Martinsson and Tropp, 2011).

Unlike scikit-learn's `randomized_svd`, this can be interrupted, and its result does not depend on
the number of threads.
"""

from typing import Any

import numpy as np

from classwise.runtime.pool import for_chunks, serial_blas
from classwise.runtime.stopping import checkpoint

_OVERSAMPLES = 16
_ROWS_PER_CHUNK = 2048


def project(matrix: Any, directions: np.ndarray) -> np.ndarray:
    """Return `matrix @ directions` in float32, on the pool's threads."""
    n_rows = matrix.shape[0]
    if n_rows == 1:  # Limiting BLAS's threads takes longer than the product.
        return np.asarray(matrix @ directions, np.float32)
    out = np.empty((n_rows, directions.shape[1]), np.float32)

    def fill(start: int, stop: int) -> None:
        out[start:stop] = (matrix if stop - start == n_rows else matrix[start:stop]) @ directions

    with serial_blas():
        for_chunks(fill, n_rows, _ROWS_PER_CHUNK)
    return out


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns' numerical range, by falling singular value."""
    precise = vectors.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(precise.T @ precise)
    kept = np.flatnonzero(eigenvalues > eigenvalues.max(initial=0) * 1e-11)[::-1]
    return (precise @ (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept]))).astype(np.float32)


def randomized_svd(sample: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `count` leading right singular vectors of a float32 matrix, as columns."""
    size = min(count + _OVERSAMPLES, *sample.shape)
    with serial_blas():
        left_vectors = rng.standard_normal((sample.shape[0], size), np.float32)
        for _ in range(2):
            checkpoint()
            left_vectors = _orthonormal(project(sample, _orthonormal(sample.T @ left_vectors)))
        return np.ascontiguousarray(_orthonormal(sample.T @ left_vectors)[:, :count])
