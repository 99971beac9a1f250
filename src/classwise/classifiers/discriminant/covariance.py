"""Covariance matrices, summed in float64 from centred rows, and their shrinkage."""

from typing import Any

import numpy as np
from sklearn.base import clone

from classwise.runtime.pool import for_chunks
from classwise.runtime.stopping import checkpoint

_BLOCK_ELEMENTS = 1 << 16
_MIN_BLOCK_ROWS = 512
_MAX_PARTS = 8  # Each holds a matrix of its own until they are added.


def rows_by_class(y: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """Return the positions of each class's rows."""
    order = np.argsort(y.astype(np.min_scalar_type(n_classes)), kind="stable")  # A radix sort.
    return np.split(order, np.bincount(y, minlength=n_classes).cumsum()[:-1])


def scatter(X: np.ndarray, means: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    """Return the mean outer product of the rows less `means`, or less their row `y` of it."""
    n_rows, n_features = X.shape
    size = max(_BLOCK_ELEMENTS // n_features, _MIN_BLOCK_ROWS)

    def part(start: int, stop: int) -> np.ndarray:
        total = np.zeros((n_features, n_features))
        for first in range(start, stop, size):
            checkpoint()
            rows = slice(first, min(first + size, stop))
            centred = X[rows].astype(np.float64)
            centred -= means if y is None else means.take(y[rows], axis=0)
            total += centred.T @ centred
        return total

    first, *others = for_chunks(part, n_rows, max(2 * size, -(-n_rows // _MAX_PARTS)))
    return sum(others, first) / n_rows


def estimate_covariance(
    X: np.ndarray, mean: np.ndarray, shrinkage: Any = None, estimator: Any = None
) -> np.ndarray:
    """Return the covariance by `estimator`, or else shrunk towards a multiple of the identity.

    With "auto", the standardised columns are shrunk by the rule of Ledoit and Wolf (2004).
    """
    if estimator is not None:
        fitted = clone(estimator, safe=False)
        fitted.fit(X)
        if not hasattr(fitted, "covariance_"):
            raise ValueError(f"{type(fitted).__name__} does not have a covariance_ attribute.")
        return np.atleast_2d(fitted.covariance_).astype(np.float64)
    covariance = scatter(X, mean)
    if shrinkage != "auto":
        return _shrunk(covariance, shrinkage or 0.0)
    scale = deviations(covariance.diagonal())
    units = np.outer(scale, scale)
    correlation, standardised = covariance / units, (X - mean) / scale
    squared_norms = np.einsum("ij,ij->i", standardised, standardised)
    noise = (np.mean(squared_norms**2) - np.sum(correlation**2)) / len(X)
    distance = np.sum((correlation - _shrunk(correlation, 1.0)) ** 2)
    return _shrunk(correlation, np.clip(noise / distance, 0, 1) if distance else 0.0) * units


def deviations(variances: np.ndarray) -> np.ndarray:
    """Return the standard deviations, with 1 for a constant column."""
    return np.sqrt(np.where(variances > 0, variances, 1))


def _shrunk(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    shrunk = (1 - shrinkage) * covariance
    shrunk.flat[:: len(shrunk) + 1] += shrinkage * covariance.diagonal().mean()
    return shrunk
