"""Probability calibration: temperature scaling (Guo et al., 2017) with a class prior term.

    p'(k)  is proportional to  (p(k) + floor * prior(k)) ^ power * prior(k) ^ pull

`power` is the inverse temperature, `pull` is the exponent of the prior, and `floor` is additive
smoothing, so that a class to which a tree or a vote gave 0 stays possible. With two classes this is
Platt scaling (1999) of the log-odds. `power` is never negative, which preserves the ranking of the
rows, and any monotonic constraint.
"""

import numpy as np

from classwise.classifiers.losses import probabilities
from classwise.runtime.outputs import split_outputs
from classwise.runtime.records import record, require, require_array

TINY = 1e-300


def floored_log(proba: np.ndarray, priors: np.ndarray, floor: float) -> np.ndarray:
    """Return the smoothed log-probabilities, which `power` multiplies."""
    return np.log(proba + (floor * priors + TINY))


@record("calibration")
class Calibration:
    """The parameters of the module's formula. `shares` holds the class priors."""

    n_classes: tuple[int, ...]
    shares: np.ndarray
    power: float = 1.0
    pull: float = 0.0
    floor: float = 0.0

    def apply(self, proba: np.ndarray) -> np.ndarray:
        """Return the calibrated probabilities."""
        scores = floored_log(proba, self.shares, self.floor)
        scores *= self.power
        scores += self.pull * np.log(self.shares)
        if len(set(self.n_classes)) == 1:
            return probabilities(scores.reshape(-1, self.n_classes[0])).reshape(scores.shape)
        return np.hstack([probabilities(part) for part in split_outputs(scores, self.n_classes)])

    def check(self) -> None:
        require(min(self.n_classes) >= 2, "at least two classes an output")
        require_array(self.shares, "shares", np.float64, (sum(self.n_classes),))
        require((self.shares > 0).all(), "positive class priors")
        require(np.isfinite([self.power, self.pull, self.floor]).all(), "a finite calibration")
        require(self.power >= 0 and self.floor >= 0, "a calibration that keeps the order")
