"""Calibration: the step from a classifier's probabilities to ones that hold up.

    p'(k)  is proportional to  (p(k) + floor * share(k)) ^ power * share(k) ^ pull

`power` sharpens or softens, `pull` moves towards the class shares, and `floor` keeps a class that
a tree or a vote ruled out from being impossible. With two classes this is Platt scaling. `power`
is never negative, so the order of rows, and any monotonic constraint, is kept.
"""

import numpy as np

from classwise.classifiers.losses import probabilities
from classwise.runtime.outputs import split_outputs
from classwise.runtime.records import record, require, require_array

_TINY = 1e-300


def floored_log(proba: np.ndarray, shares: np.ndarray, floor: float) -> np.ndarray:
    """Return the logarithms that `power` multiplies."""
    return np.log(proba + (floor * shares + _TINY))


@record("calibration")
class Calibration:
    """The three numbers of the module's formula, and each class's share of the training rows."""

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
        require((self.shares > 0).all(), "positive class shares")
        require(np.isfinite([self.power, self.pull, self.floor]).all(), "a finite calibration")
        require(self.power >= 0 and self.floor >= 0, "a calibration that keeps the order")
