"""Carrying effects from scores to probabilities, so that they still add up.

Between two points, a step such as softmax has slopes with which the inputs' changes add up to
exactly the output's change. With `L` the logarithmic mean of the two values of each probability,

    change of p(k) = L(k) * (change of score(k) - the L-weighted mean change of the scores)

Slopes pass backwards from the explained probability through each step, as in the chain rule.
"""

import numpy as np

from classwise.model.calibration import Calibration, floored_log
from classwise.runtime.outputs import split_outputs


def _logarithmic_mean(log_start: np.ndarray, log_end: np.ndarray) -> np.ndarray:
    gap = np.maximum(np.abs(log_end - log_start), 1e-30)
    return np.exp(np.maximum(log_start, log_end)) * (-np.expm1(-gap) / gap)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Return the logarithms of the probabilities of scores, without underflow."""
    shifted = np.maximum(scores - scores.max(axis=-1, keepdims=True), -1e300)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def through_softmax(slopes: np.ndarray, log_start: np.ndarray, log_end: np.ndarray) -> np.ndarray:
    """Return the slopes in the scores, given those in one output's probabilities."""
    means = _logarithmic_mean(log_start, log_end)
    weighted = slopes * means
    return weighted - means * (weighted.sum(axis=1) / means.sum(axis=1))[:, None]


def through_calibration(
    slopes: np.ndarray, calibration: Calibration | None, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Return the slopes in the probabilities that go from `start` to `end` before calibration."""
    if calibration is None:
        return slopes
    logs = (np.log(calibration.apply(proba) + 1e-300) for proba in (start, end))
    outputs = (split_outputs(array, calibration.n_classes) for array in (slopes, *logs))
    inner = np.hstack([through_softmax(*output) for output in zip(*outputs, strict=True)])
    floored = (floored_log(proba, calibration.shares, calibration.floor) for proba in (start, end))
    return calibration.power * inner / _logarithmic_mean(*floored)


def stretch(effects: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Make each row of effects add up to its total, if that can be done without changing a sign.

    The positive effects are multiplied by one factor, and the negative ones divided by it.

    >>> stretch(np.array([2.0, 0.0, -2.0]), np.array(3.0)).tolist()
    [4.0, 0.0, -1.0]
    """
    ups, downs = effects.clip(min=0), effects.clip(max=0)
    up, down = ups.sum(axis=-1, keepdims=True), -downs.sum(axis=-1, keepdims=True)
    total = totals[..., None]
    size = np.sqrt(total**2 + 4 * up * down)
    return (ups / up.clip(1e-300) * (size + total) + downs / down.clip(1e-300) * (size - total)) / 2
