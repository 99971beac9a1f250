"""Carry additive effects from scores to probabilities, by the multipliers of DeepLIFT.

A multiplier (Shrikumar et al., 2017) is a gradient for a finite change: between a reference and a
row, the inputs' changes times their multipliers sum to exactly the output's change. Multipliers
obey the chain rule, so they are backpropagated from the explained probability through each step.
For softmax, with `L(k)` the logarithmic mean of the two values of probability `k`,

    change of p(k) = L(k) * (change of score(k) - the L-weighted mean change of the scores)
"""

from typing import Any

import numpy as np

from classwise.model.calibration import Calibration, floored_log
from classwise.runtime.outputs import split_outputs

_MAX_EFFECT = 0.99


def apply_link(predictor: Any, scores: np.ndarray) -> np.ndarray:
    """Return the probabilities of one row of a predictor's scores."""
    if _averages_probabilities(predictor):
        return scores / predictor.n_rounds
    return np.exp(_log_softmax(scores[None]))[0]


def backprop_link(
    multipliers: np.ndarray, predictor: Any, reference: np.ndarray, X: Any
) -> np.ndarray:
    """Return the multipliers of the scores, which go from `reference` to those of the rows `X`."""
    if _averages_probabilities(predictor):
        return multipliers / predictor.n_rounds
    log_start, log_end = _log_softmax(reference[None]), _log_softmax(predictor.scores(X))
    return _backprop_softmax(multipliers, log_start, log_end)[:, -len(reference) :]


def backprop_calibration(
    multipliers: np.ndarray, calibration: Calibration | None, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Return the multipliers of the uncalibrated probabilities, which go from `start` to `end`."""
    if calibration is None:
        return multipliers
    log_start, log_end = (np.log(calibration.apply(proba) + 1e-300) for proba in (start, end))
    by_output = (split_outputs(a, calibration.n_classes) for a in (multipliers, log_start, log_end))
    of_scores = np.hstack(list(map(_backprop_softmax, *by_output)))
    smoothed = (floored_log(proba, calibration.shares, calibration.floor) for proba in (start, end))
    return calibration.power * of_scores / _logarithmic_mean(*smoothed)


def rescale_to_total(effects: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Make each row of effects sum to its total, if that can be done without changing a sign.

    The positive effects are multiplied by one factor, and the negative ones divided by it.

    >>> rescale_to_total(np.array([2.0, 0.0, -2.0]), np.array(3.0)).tolist()
    [4.0, 0.0, -1.0]
    """
    gains, losses = effects.clip(min=0), effects.clip(max=0)
    gain, loss = gains.sum(axis=-1, keepdims=True), -losses.sum(axis=-1, keepdims=True)
    total = totals[..., None]
    # The new gain and loss differ by `total`, and keep their product. This is their sum.
    both = np.sqrt(total**2 + 4 * gain * loss)
    new_gain, new_loss = (both + total) / 2, (both - total) / 2
    return gains / gain.clip(1e-300) * new_gain + losses / loss.clip(1e-300) * new_loss


def bound_effects(effects: np.ndarray) -> np.ndarray:
    """Shrink effects that cancel until each is one that a probability can have. Sums are kept.

    >>> bound_effects(np.array([1.5, -0.5, -0.5])).round(3).tolist()
    [0.99, -0.245, -0.245]
    """
    sides = np.stack([effects.clip(min=0), -effects.clip(max=0)])
    sums = sides.sum(axis=-1, keepdims=True)
    largest = sides.max(axis=-1, keepdims=True, initial=_MAX_EFFECT)
    # Both sides give up the same amount, which the smaller one limits.
    excess = np.minimum((sums * (1 - _MAX_EFFECT / largest)).max(axis=0), sums.min(axis=0))
    gains, losses = sides * (1 - excess / sums.clip(1e-300))
    return gains - losses


def _averages_probabilities(predictor: Any) -> bool:
    return getattr(predictor, "link", None) == "mean"


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    """Return log-probabilities. A single score is the second class's, against 0 for the first."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    shifted = np.maximum(scores - scores.max(axis=-1, keepdims=True), -1e300)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _backprop_softmax(
    multipliers: np.ndarray, log_start: np.ndarray, log_end: np.ndarray
) -> np.ndarray:
    means = _logarithmic_mean(log_start, log_end)
    weighted = multipliers * means
    return weighted - means * (weighted.sum(axis=1) / means.sum(axis=1))[:, None]


def _logarithmic_mean(log_a: np.ndarray, log_b: np.ndarray) -> np.ndarray:
    """Return (a - b) / (log a - log b), without cancellation."""
    gap = np.maximum(np.abs(log_b - log_a), 1e-30)
    return np.exp(np.maximum(log_a, log_b)) * (-np.expm1(-gap) / gap)
