"""Fitting a calibration to out-of-fold predictions.

The log loss is convex in `power` and `pull`, so Newton's method finds them in a few passes. Each
pass keeps the gradient and Hessian of every part; one more step without a part's own then gives
that part's cross-fitted calibration. A weak prior holds both near "no change", which keeps them
finite where the classes are separable.
"""

from dataclasses import dataclass, replace

import numpy as np

from classwise.compare.validation.truth import GroundTruth
from classwise.model.calibration import Calibration, floored_log
from classwise.runtime.jit import kernel

_UNCHANGED = np.array([1.0, 0.0])
_PRIOR = np.diag([0.5, 2.0])
_MAX_CELLS = 60_000
_MIN_ROWS = 2_000
_FLOORS = (1e-9, 1e-4, 3e-3, 5e-2)


@dataclass(frozen=True, eq=False)
class Calibrated:
    """Cross-fitted probabilities with their losses, and the calibration to use on new rows."""

    proba: np.ndarray
    part_losses: np.ndarray
    calibration: Calibration | None

    @property
    def loss(self) -> float:
        return float(self.part_losses.sum())


def calibrate(proba: np.ndarray, truth: GroundTruth) -> Calibrated:
    """Return `proba` calibrated if that lowers the cross-fitted log loss, and else as it is."""
    unchanged = Calibrated(proba, truth.part_losses(proba), None)
    rows = np.arange(0, len(proba), 1 + len(proba) // max(_MIN_ROWS, _MAX_CELLS // proba.shape[1]))
    sample = truth.take(rows)
    # A floor matters only if some true class was all but ruled out.
    floors = _FLOORS if truth.likelihoods(proba).min() < 1e-4 else _FLOORS[:1]
    fits = [_fit(proba[rows], sample, floor, truth.n_parts) for floor in floors]
    _, overall, by_part = min(fits, key=lambda fit: fit[0])
    crossed = np.empty(proba.shape)
    for part, calibration in enumerate(by_part):
        inside = np.flatnonzero(truth.parts == part)
        crossed[inside] = calibration.apply(proba[inside])
    calibrated = Calibrated(crossed, truth.part_losses(crossed), overall)
    # A probability of exactly 0 is never kept: on new rows it is an infinite loss in waiting.
    return calibrated if calibrated.loss < unchanged.loss or proba.min() == 0 else unchanged


def _fit(
    proba: np.ndarray, truth: GroundTruth, floor: float, n_parts: int
) -> tuple[float, Calibration, list[Calibration]]:
    """Return the loss, the calibration of all rows, and that of all but each part."""
    logs = floored_log(proba.astype(np.float64), truth.shares, floor)
    ends = np.cumsum(truth.n_classes)

    def measure(theta: np.ndarray) -> tuple[float, np.ndarray]:
        sums = np.zeros((n_parts, 7))
        _sum_parts(
            logs, np.log(truth.shares), ends, truth.cells, truth.weight, truth.parts, theta, sums
        )
        return sums[:, 0].sum() + (theta - _UNCHANGED) @ _PRIOR @ (theta - _UNCHANGED) / 2, sums

    theta, scale = _UNCHANGED, 1.0
    loss, sums = measure(theta)
    for _ in range(40):
        trial = _step(theta, sums.sum(axis=0), scale)
        if abs(trial - theta).max() < 2e-3:
            break
        trial_loss, trial_sums = measure(trial)
        if trial_loss < loss:
            theta, loss, sums, scale = trial, trial_loss, trial_sums, 1.0
        else:
            scale /= 4
    overall = Calibration(truth.n_classes, truth.shares, float(theta[0]), float(theta[1]), floor)
    rests = (_step(theta, rest, 1.0) for rest in sums.sum(axis=0) - sums)
    return loss, overall, [replace(overall, power=float(a), pull=float(b)) for a, b in rests]


def _step(theta: np.ndarray, sums: np.ndarray, scale: float) -> np.ndarray:
    """Return `theta` after a Newton step, with `power` held at 0 if it would fall below."""
    gradient = sums[1:3] + _PRIOR @ (theta - _UNCHANGED)
    (a, b), (_, d) = sums[3:].reshape(2, 2) + _PRIOR
    power = max((b * gradient[1] - d * gradient[0]) / (a * d - b * b), -theta[0])
    return theta + scale * np.array([power, -(gradient[1] + b * power) / d])


@kernel
def _sum_parts(
    logs: np.ndarray,
    log_shares: np.ndarray,
    ends: np.ndarray,
    cells: np.ndarray,
    weight: np.ndarray,
    parts: np.ndarray,
    theta: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row's loss, gradient and Hessian to its part's `sums`."""
    for i in range(len(logs)):
        start, out, w = 0, sums[parts[i]], weight[i]
        for output in range(len(ends)):
            true, top = cells[i, output], -np.inf
            for k in range(start, ends[output]):
                top = max(top, theta[0] * logs[i, k] + theta[1] * log_shares[k])
            mass = mean_u = mean_v = uu = uv = vv = 0.0
            for k in range(start, ends[output]):
                e = np.exp(theta[0] * logs[i, k] + theta[1] * log_shares[k] - top)
                u, v = logs[i, k] - logs[i, true], log_shares[k] - log_shares[true]
                mass, mean_u, mean_v = mass + e, mean_u + e * u, mean_v + e * v
                uu, uv, vv = uu + e * u * u, uv + e * u * v, vv + e * v * v
            mean_u, mean_v = mean_u / mass, mean_v / mass
            out[0] += w * (
                np.log(mass) + top - theta[0] * logs[i, true] - theta[1] * log_shares[true]
            )
            out[1] += w * mean_u
            out[2] += w * mean_v
            out[3] += w * (uu / mass - mean_u * mean_u)
            out[4] += w * (uv / mass - mean_u * mean_v)
            out[6] += w * (vv / mass - mean_v * mean_v)
            out[5] = out[4]
            start = ends[output]
