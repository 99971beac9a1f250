"""Ensemble pruning: fewer members, weighted so as to give nearly the same probabilities.

Backward elimination drops the member that the others best stand in for, for what it costs. The
weights of the rest come from non-negative least squares on the chi-square distance to the whole
ensemble, which is the rise in log loss to second order. No label is read, so pruning cannot fit
noise, and it keeps the steadiness of the bagged selection.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from classwise.compare.validation.truth import GroundTruth

_MAX_CELLS = 100_000
_MIN_WEIGHT = 0.01
_SMALL_LOSS = 0.001  # Keeps a share of the loss finite, where the classes are separable.
_SUM_PENALTY, _RIDGE = 1e3, 1e-6


class Pruner:
    """Approximates the mean of some out-of-fold `probas` under `weights`, which are positive."""

    def __init__(
        self, truth: GroundTruth, probas: Sequence[np.ndarray], weights: np.ndarray
    ) -> None:
        rows = slice(None, None, 1 + probas[0].size // _MAX_CELLS)
        sample, stacked = truth.take(rows), np.array([proba[rows] for proba in probas], float)
        mean = np.tensordot(weights, stacked, 1)
        scale = np.sqrt(sample.weight[:, None] / (2 * sample.y.size * (mean + 1e-12)))
        deviations = ((stacked - mean) * scale).reshape(len(probas), -1)
        loss = sample.part_losses(mean).sum() + _SMALL_LOSS
        self._gram, self.weights = deviations @ deviations.T / loss, weights
        values, vectors = np.linalg.eigh(self._gram / (self._gram.trace() or 1))
        self._root = np.sqrt(values.clip(0) + _RIDGE)[:, None] * vectors.T

    def distance(self, weights: np.ndarray) -> float:
        """Return the rise in log loss under other weights, as a share of the loss."""
        change = weights - self.weights
        return float(change @ self._gram @ change)

    def project(self, weights: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Return the weights that are nearest to these, and are 0 outside the mask `kept`."""
        from scipy.optimize import nnls

        matrix = np.vstack([self._root, np.full(len(weights), _SUM_PENALTY)])
        projected = np.zeros(len(weights))
        projected[kept] = nnls(matrix[:, kept], matrix @ weights)[0]
        return projected / projected.sum()

    def path(self, costs: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the weights of fewer and fewer members, down to one."""
        weights = self._on(self.weights > 0)
        yield weights
        while (kept := weights > 0).sum() > 1:
            members = np.flatnonzero(kept)
            options = [self._on(kept & (np.arange(len(kept)) != i)) for i in members]
            rises = np.array([self.distance(one) for one in options]) - self.distance(weights)
            yield (weights := options[np.argmin(rises / costs[members])])

    def _on(self, kept: np.ndarray) -> np.ndarray:
        weights = self.project(self.weights, kept)
        is_heavy = weights >= min(_MIN_WEIGHT, weights.max())
        return weights if is_heavy[weights > 0].all() else self._on(is_heavy)
