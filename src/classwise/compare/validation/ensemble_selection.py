"""The ensemble's weights, by greedy ensemble selection (Caruana and others, 2004).

Each step adds, with replacement, the candidate that most lowers the log loss of the mean. That
gives few members and coarse weights, and so overfits little. The loss needs only each candidate's
probability of the true class, which is kept as one float32 row, padded to whole SIMD vectors.

The selection is run once without each part. That gives the part's cross-fitted predictions, and the
mean of those weights is the ensemble that is kept. On few rows, where even that follows the noise,
it is bagged over random halves of the candidates, as in the paper.
"""

from collections.abc import Sequence

import numpy as np

from classwise.compare.validation.calibrate import Calibrated, calibrate
from classwise.compare.validation.truth import GroundTruth
from classwise.runtime.elementary import log
from classwise.runtime.jit import kernel
from classwise.runtime.pool import parallel_map
from classwise.runtime.tile import round_up
from classwise.runtime.vector import LANES, load, splat, total

_STEPS = 24
_MAX_CELLS = 100_000
_MIN_WEIGHT = 0.025
_BAGS, _MAX_BAGGED_CELLS, _MIN_BAGGED_CANDIDATES = 8, 4_000, 16


class EnsembleSelector:
    """Collects candidates' out-of-fold probabilities, and weights them."""

    def __init__(self, truth: GroundTruth, probas: Sequence[np.ndarray] = ()) -> None:
        self._truth = truth
        self._rows = np.arange(0, len(truth.y), 1 + truth.y.size // _MAX_CELLS)
        self._sample = truth.take(self._rows)
        self._likelihoods: list[np.ndarray] = []
        for proba in probas:
            self.add(proba)

    def add(self, proba: np.ndarray) -> None:
        self._likelihoods.append(_padded(self._sample.likelihoods(proba[self._rows]), 1))

    def select(self) -> tuple[np.ndarray, float]:
        """Return the greedy weights on all rows, and their loss."""
        return self._select(np.stack(self._likelihoods), self._sample.weight, _STEPS)

    def _select(
        self, likelihoods: np.ndarray, weight: np.ndarray, steps: int
    ) -> tuple[np.ndarray, float]:
        weight = _padded(np.repeat(weight, self._sample.y.shape[1]), 0)
        counts = np.zeros(len(likelihoods))
        loss = _select_greedily(likelihoods, weight, np.zeros_like(weight), counts, steps)
        return counts / steps, loss / max(float(weight.sum()), 1e-300)

    def _select_without(self, part: int) -> np.ndarray:
        likelihoods, count = np.stack(self._likelihoods), len(self._likelihoods)
        weight = self._sample.weight * (self._sample.parts != part)
        if self._sample.y.size > _MAX_BAGGED_CELLS or count < _MIN_BAGGED_CANDIDATES:
            return self._select(likelihoods, weight, _STEPS)[0]
        rng, weights = np.random.default_rng(part), np.zeros(count)
        for _ in range(_BAGS // 2):
            for half in np.array_split(rng.permutation(count), 2):
                weights[half] += self._select(likelihoods[half], weight, _STEPS // 3)[0] / _BAGS
        return weights

    def weights_by_part(self) -> np.ndarray:
        """Return for each part the candidates' weights, as chosen on the other parts."""
        return np.array(parallel_map(self._select_without, range(self._truth.n_parts)))


def blend(
    truth: GroundTruth, probas: Sequence[np.ndarray], by_part: np.ndarray
) -> tuple[np.ndarray, Calibrated]:
    """Return the mean of the parts' weights, and each part's predictions under its own."""
    mixed = np.zeros(probas[0].shape)
    for weights, proba in zip(by_part.T, probas, strict=True):
        if weights.any():
            mixed += weights[truth.parts, None] * proba
    weights = by_part.mean(axis=0)
    weights[weights < min(_MIN_WEIGHT, weights.max())] = 0
    return weights / weights.sum(), calibrate(mixed, truth)


def _padded(values: np.ndarray, filler: float) -> np.ndarray:
    padded = np.full(round_up(values.size, LANES), filler, np.float32)
    padded[: values.size] = values.ravel()
    return padded


@kernel
def _select_greedily(
    likelihoods: np.ndarray, weight: np.ndarray, summed: np.ndarray, counts: np.ndarray, steps: int
) -> float:
    """Add the best candidate to `summed` and `counts`, `steps` times. Return the summed loss."""
    best_loss = np.inf
    for step in range(steps):
        best, best_loss = 0, np.inf
        share = 1 / (step + 1)
        for candidate in range(len(likelihoods)):
            sums = splat(np.float32(0))
            for i in range(0, len(summed), LANES):
                mean = (load(summed, i) + load(likelihoods, (candidate, i))) * share
                sums -= load(weight, i) * log(mean)
            if total(sums) < best_loss:
                best, best_loss = candidate, total(sums)
        counts[best] += 1
        for i in range(len(summed)):
            summed[i] += likelihoods[best, i]
    return best_loss
