"""The main directions of a dense or sparse matrix, by randomised subspace iteration."""

from typing import Any

import numpy as np

from classwise.runtime.pool import for_chunks, serial_blas
from classwise.runtime.stopping import checkpoint

_EXTRA_DIRECTIONS = 16
_ROWS_A_CHUNK = 2048


def project(matrix: Any, directions: np.ndarray) -> np.ndarray:
    """Return `matrix @ directions` in float32, on the pool's threads."""
    n_rows = matrix.shape[0]
    out = np.empty((n_rows, directions.shape[1]), np.float32)

    def fill(start: int, stop: int) -> None:
        out[start:stop] = (matrix if stop - start == n_rows else matrix[start:stop]) @ directions

    with serial_blas():
        for_chunks(fill, n_rows, _ROWS_A_CHUNK)
    return out


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Return a basis of the columns' span, strongest first, without directions of mere rounding."""
    wide = vectors.astype(np.float64)
    strengths, rotation = np.linalg.eigh(wide.T @ wide)
    kept = np.flatnonzero(strengths > strengths.max(initial=0) * 1e-11)[::-1]
    return (wide @ (rotation[:, kept] / np.sqrt(strengths[kept]))).astype(np.float32)


def main_directions(sample: Any, count: int, random: np.random.Generator) -> np.ndarray:
    """Return up to `count` orthonormal columns along which the float32 rows are longest."""
    size = min(count + _EXTRA_DIRECTIONS, *sample.shape)
    with serial_blas():
        rows = random.standard_normal((sample.shape[0], size), np.float32)
        for _ in range(2):
            checkpoint()
            rows = _orthonormal(project(sample, _orthonormal(sample.T @ rows)))
        return np.ascontiguousarray(_orthonormal(sample.T @ rows)[:, :count])
