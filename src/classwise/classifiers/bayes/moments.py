"""Each class's weighted mean and variance of each column, in one pass over the rows.

A chunk of rows sums, in float64, the differences from its first row of each class and their
squares. An offset so cancels before anything is squared, and a constant column's variance is
exactly zero. Chunks and batches are merged by Chan's formula.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from classwise.runtime.jit import kernel
from classwise.runtime.pool import for_chunks
from classwise.runtime.tile import aligned_zeros, round_up
from classwise.runtime.vector import LANES, convert, load, load_part, store

_CELLS_A_CHUNK = 1 << 20


@dataclass(frozen=True)
class Moments:
    """A row for each class: its weight, (n_classes, 1), and its means and variances, or zeros."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def merged(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together."""
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        gap = other.means - self.means
        variances = (1 - share) * (self.variances + share * gap * gap) + share * other.variances
        return Moments(weights, self.means + share * gap, variances)

    def overall_variances(self) -> np.ndarray:
        """Return each column's variance over all the classes."""
        shares = self.weights / self.weights.sum()
        gaps = self.means - self.means[shares.argmax()]
        gaps -= (shares * gaps).sum(axis=0)
        return (shares * (self.variances + gaps * gaps)).sum(axis=0)


def class_moments(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int, n_jobs: int | None
) -> Moments:
    """Return the moments of `X`. A value that is not finite makes a variance NaN."""
    n_features = X.shape[1]

    def measure(start: int, stop: int) -> Moments:
        totals = np.zeros((n_classes, 1))
        sums = aligned_zeros((3, n_classes, round_up(n_features, LANES)), np.float64)
        _add_differences(X[start:stop], y[start:stop], weights[start:stop], totals, *sums)
        origins, first, second = sums[:, :, :n_features]
        divisors = np.where(totals > 0, totals, 1)
        shifts = first / divisors
        return Moments(totals, origins + shifts, np.maximum(second / divisors - shifts**2, 0))

    size = max(_CELLS_A_CHUNK // n_features, 128 * n_classes)
    return reduce(Moments.merged, for_chunks(measure, len(X), size, n_jobs))


@kernel
def _add_differences(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    origins: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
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
            store(first, at, load(first, at, LANES) + weighted)
            store(second, at, load(second, at, LANES) + weighted * difference)
