"""Fitting a calibration to out-of-fold predictions: temperature scaling with a prior shift.

    p'(k) = softmax(power * log p(k) + pull * log prior(k))

That is temperature scaling (Guo and others, 2017) and, for two classes, Platt scaling. The log loss
is convex in theta = (power, pull), so Newton's method finds it in a few passes. Each pass keeps the
gradient and Hessian of every part. One more step without a part's own then gives that part's
cross-fitted calibration, which scikit-learn's calibrators would need a refit for. A weak Gaussian
prior holds theta near the identity, which keeps it finite where the classes are separable.

In time, the class shares of a few periods say little about the next one's. So the shift away from
plain scaling about the priors (pull = 1 - power) is kept only as far as it stands out from its own
change between periods. A model's bias does, and a season's does not.

A part's row of `sums` holds its loss, its gradient (2 values) and its Hessian (4 values).
"""

from dataclasses import dataclass

import numpy as np

from classwise.compare.validation.truth import GroundTruth
from classwise.model.calibration import Calibration, floored_log
from classwise.runtime.jit import kernel

_IDENTITY = np.array([1.0, 0.0])
_PRIOR_PRECISION = np.diag([0.5, 2.0])
_USUAL_ROWS, _MIN_CELLS, _MAX_CELLS = 2_000, 60_000, 600_000  # The size of the fitted sample.
_FLOORS = (1e-9, 1e-4, 3e-3, 5e-2)
_MIN_SHIFT_DEVIATIONS = 2.0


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
    uncalibrated = Calibrated(proba, truth.part_losses(proba), None)
    cells = np.clip(_USUAL_ROWS * proba.shape[1], _MIN_CELLS, _MAX_CELLS)
    rows = np.arange(0, len(proba), 1 + len(proba) // max(1, cells // proba.shape[1]))
    sample = truth.take(rows)
    # A floor matters only if some true class was all but ruled out.
    floors = _FLOORS if truth.likelihoods(proba).min() < 1e-4 else _FLOORS[:1]
    fits = [_fit(proba[rows], sample, floor, truth.n_parts) for floor in floors]
    _, overall, by_part = min(fits, key=lambda fit: fit[0])
    cross_fitted = np.empty(proba.shape)
    for part, calibration in enumerate(by_part):
        inside = np.flatnonzero(truth.parts == part)
        cross_fitted[inside] = calibration.apply(proba[inside])
    calibrated = Calibrated(cross_fitted, truth.part_losses(cross_fitted), overall)
    # A probability of exactly 0 is never kept: on new rows it could give an infinite log loss.
    return calibrated if calibrated.loss < uncalibrated.loss or proba.min() == 0 else uncalibrated


def _fit(
    proba: np.ndarray, truth: GroundTruth, floor: float, n_parts: int
) -> tuple[float, Calibration, list[Calibration]]:
    """Return the loss, the calibration of all rows, and that of all but each part."""
    logs = floored_log(proba.astype(np.float64), truth.shares, floor)
    log_priors = np.log(truth.shares)
    columns, ends = truth.true_columns, np.cumsum(truth.n_classes)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        sums = np.zeros((n_parts, 7))
        _sum_parts(logs, log_priors, ends, columns, truth.weight, truth.parts, theta, sums)
        shift = theta - _IDENTITY
        return sums[:, 0].sum() + shift @ _PRIOR_PRECISION @ shift / 2, sums

    theta, scale = _IDENTITY, 1.0
    loss, sums = objective(theta)
    for _ in range(40):
        trial = _newton_step(theta, sums.sum(axis=0), scale)
        if abs(trial - theta).max() < 2e-3:
            break
        trial_loss, trial_sums = objective(trial)
        if trial_loss < loss:
            theta, loss, sums, scale = trial, trial_loss, trial_sums, 1.0
        else:
            scale /= 4
    thetas = [theta, *(_newton_step(theta, rest, 1.0) for rest in sums.sum(axis=0) - sums)]
    variance = _variance_between_parts(sums[:, 2], sums[:, 6]) if truth.in_time else 0.0
    overall, *by_part = (
        Calibration(truth.n_classes, truth.shares, power, _shrunk(pull, 1 - power, variance), floor)
        for power, pull in np.array(thetas).tolist()
    )
    return loss, overall, by_part


def _variance_between_parts(gradients: np.ndarray, curvatures: np.ndarray) -> float:
    """Return the variance of the parts' best pulls beyond chance (DerSimonian and Laird, 1986)."""
    g, h = gradients[curvatures > 1e-9], curvatures[curvatures > 1e-9]
    if len(h) < 2:
        return 0.0
    excess = (g**2 / h).sum() - g.sum() ** 2 / h.sum() - (len(h) - 1)
    return max(0.0, float(excess / (h.sum() - h @ h / h.sum())))


def _shrunk(value: float, centre: float, variance: float) -> float:
    """Return `value` moved towards `centre` by the non-negative garrote (Breiman, 1995)."""
    shift, threshold = value - centre, _MIN_SHIFT_DEVIATIONS**2 * variance
    return centre if shift**2 <= threshold else value - threshold / shift


def _newton_step(theta: np.ndarray, sums: np.ndarray, scale: float) -> np.ndarray:
    """Return `theta` after a Newton step, with `power` held at 0 if it would fall below."""
    gradient = sums[1:3] + _PRIOR_PRECISION @ (theta - _IDENTITY)
    (a, b), (_, d) = sums[3:].reshape(2, 2) + _PRIOR_PRECISION
    power = max((b * gradient[1] - d * gradient[0]) / (a * d - b * b), -theta[0])
    return theta + scale * np.array([power, -(gradient[1] + b * power) / d])


@kernel
def _sum_parts(
    logs: np.ndarray,
    log_priors: np.ndarray,
    ends: np.ndarray,
    true_columns: np.ndarray,
    weight: np.ndarray,
    parts: np.ndarray,
    theta: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row's loss, gradient and Hessian to its part's `sums`.

    With u and v a class's log probability and log prior, less those of the true class, the gradient
    is their mean under the softmax and the Hessian is their covariance.
    """
    power, pull = theta[0], theta[1]
    for i in range(len(logs)):
        out, w = sums[parts[i]], weight[i]
        start = 0
        for output in range(len(ends)):
            true = true_columns[i, output]
            max_logit = -np.inf
            for k in range(start, ends[output]):
                max_logit = max(max_logit, power * logs[i, k] + pull * log_priors[k])
            mass = mean_u = mean_v = uu = uv = vv = 0.0
            for k in range(start, ends[output]):
                e = np.exp(power * logs[i, k] + pull * log_priors[k] - max_logit)
                u, v = logs[i, k] - logs[i, true], log_priors[k] - log_priors[true]
                mass, mean_u, mean_v = mass + e, mean_u + e * u, mean_v + e * v
                uu, uv, vv = uu + e * u * u, uv + e * u * v, vv + e * v * v
            mean_u, mean_v = mean_u / mass, mean_v / mass
            log_partition = np.log(mass) + max_logit
            out[0] += w * (log_partition - power * logs[i, true] - pull * log_priors[true])
            out[1] += w * mean_u
            out[2] += w * mean_v
            out[3] += w * (uu / mass - mean_u * mean_u)
            out[4] += w * (uv / mass - mean_u * mean_v)
            out[5] = out[4]
            out[6] += w * (vv / mass - mean_v * mean_v)
            start = ends[output]
