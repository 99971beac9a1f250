"""Each class's weighted mean and variance of each feature, in one pass over the rows.

This is the shifted-data algorithm: a chunk of rows sums, in float64, the differences from its first
row of each class and their squares. An offset so cancels before anything is squared, and a constant
feature's variance is exactly zero. Chunks and batches are merged pairwise (Chan, Golub and LeVeque,
1979).
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.tile import aligned_zeros, round_up
from classwise.runtime.vector import LANES, convert, load, load_part, store

_CHUNK_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class Moments:
    """A row for each class: its weight, (n_classes, 1), and its means and variances, or zeros."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def merged(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together."""
        weights = self.weights + other.weights
        fraction = other.weights / np.where(weights > 0, weights, 1)
        delta = other.means - self.means
        variances = (1 - fraction) * (
            self.variances + fraction * delta * delta
        ) + fraction * other.variances
        return Moments(weights, self.means + fraction * delta, variances)

    def overall_variances(self) -> np.ndarray:
        """Return each column's variance over all the classes."""
        fractions = self.weights / self.weights.sum()
        deltas = self.means - self.means[fractions.argmax()]
        deltas -= (fractions * deltas).sum(axis=0)
        return (fractions * (self.variances + deltas * deltas)).sum(axis=0)


def class_moments(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int, n_jobs: int | None
) -> Moments:
    """Return the moments of `X`. A value that is not finite makes a variance NaN."""
    n_features = X.shape[1]

    def measure(start: int, stop: int) -> Moments:
        totals = np.zeros((n_classes, 1))
        buffers = aligned_zeros((3, n_classes, round_up(n_features, LANES)), np.float64)
        _add_differences(X[start:stop], y[start:stop], weights[start:stop], totals, *buffers)
        origins, sums, squares = buffers[:, :, :n_features]
        divisors = np.where(totals > 0, totals, 1)
        shifts = sums / divisors
        return Moments(totals, origins + shifts, np.maximum(squares / divisors - shifts**2, 0))

    size = max(_CHUNK_ELEMENTS // n_features, 128 * n_classes)
    return reduce(Moments.merged, for_chunks(measure, len(X), size, n_jobs))


@kernel
def _add_differences(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    origins: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    for i in range(len(X)):
        label, weight = y[i], weights[i]
        is_origin = totals[label, 0] == 0 and weight > 0
        totals[label, 0] += weight
        for j in range(0, X.shape[1], LANES):
            at, x = (label, j), convert(load_part(X, (i, j), X.shape[1] - j, LANES), np.float64)
            if is_origin:
                store(origins, at, x)
            difference = x - load(origins, at, LANES)
            weighted = weight * difference
            store(sums, at, load(sums, at, LANES) + weighted)
            store(squares, at, load(squares, at, LANES) + weighted * difference)
