"""The choices that the training data makes for the kernel: its centre, gamma and precision."""

from dataclasses import dataclass

import numpy as np

from classwise.classifiers.arrays import Matrix, read_only
from classwise.classifiers.rows import squared_norms
from classwise.classifiers.svm.gram import KERNELS, KernelFunction
from classwise.classifiers.svm.points import KernelPoints, PrecomputedPoints, points_of
from classwise.runtime.pool import for_chunks

_OFFSET_DOMINATES = 30
_MIN_FLOAT32_ROWS = 1000
_FLOAT32_ERROR = 1e-7


@dataclass(frozen=True)
class KernelSetup:
    """The training rows as they were given, and as `points`, measured from `center`."""

    X: Matrix
    kernel: str
    function: KernelFunction
    center: np.ndarray
    points: KernelPoints


def set_up_kernel(
    X: Matrix, kernel: str, gamma: float | str, coef0: float, degree: int, accuracy: float
) -> KernelSetup:
    """Return the training points, in float32 if its errors are well below `accuracy`.

    The RBF kernel, and the dual of the linear one, are the same about any centre. Measuring from
    the mean keeps them accurate when a column has a large offset.
    """
    n_samples, n_features = X.shape
    origin = read_only(np.zeros(n_features))
    if kernel == "precomputed":
        precomputed = PrecomputedPoints(X, np.arange(n_samples), np.dtype(np.float64))
        return KernelSetup(X, kernel, KernelFunction(0, 0.0, coef0, degree), origin, precomputed)
    mean, norms, variance = _moments(X)
    if isinstance(gamma, str):
        scale = _inverse_variance(kernel, mean, variance) if gamma == "scale" else 1
        gamma = scale / n_features
    function = KernelFunction(KERNELS.index(kernel), float(gamma), coef0, degree)
    centred = kernel in ("rbf", "linear") and isinstance(X, np.ndarray)
    center = read_only(mean) if centred else origin
    norms = norms if centred else norms + mean @ mean
    wants_float32 = X.dtype == np.float32 or n_samples > _MIN_FLOAT32_ROWS
    single = wants_float32 and _fits_float32(kernel, function, norms, accuracy)
    points = points_of(X, function, center, np.float32 if single else np.float64)
    return KernelSetup(X, kernel, function, center, points)


def _moments(X: Matrix) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the mean row, squared norms (from it, if X is dense) and the columns' variance."""
    n_samples, n_features = X.shape
    if not isinstance(X, np.ndarray):
        mean = np.bincount(X.indices, X.data, n_features) / n_samples
        norms = squared_norms(X, np.float64)
        return mean, norms, max(norms.mean() - mean @ mean, 0) / n_features
    size = max(1, (1 << 17) // n_features)
    sums = for_chunks(lambda a, b: X[a:b].sum(axis=0, dtype=np.float64), n_samples, size)
    mean = np.sum(sums, axis=0) / n_samples

    def centred_norms(start: int, stop: int) -> np.ndarray:
        rows = X[start:stop] - mean
        return np.einsum("ij,ij->i", rows, rows)

    norms = np.concatenate(for_chunks(centred_norms, n_samples, size))
    return mean, norms, norms.mean() / n_features


def _inverse_variance(kernel: str, mean: np.ndarray, variance: float) -> float:
    """Return one over the variance of all values, less any great offsets between the columns.

    Those mean nothing to the RBF kernel, but would make it so wide that all rows look alike.
    """
    offsets = float(mean.var())
    if kernel != "rbf" or offsets < _OFFSET_DOMINATES * variance:
        variance += offsets
    return 1 / variance if variance > 1e-300 else 1.0


def _fits_float32(
    kernel: str, function: KernelFunction, norms: np.ndarray, accuracy: float
) -> bool:
    if not 1e-20 < norms.max() < 1e20:
        return False
    sizes = norms if kernel == "linear" else function.gamma * norms
    if kernel == "poly":
        with np.errstate(over="ignore"):
            sizes = (sizes + abs(function.coef0)) ** function.degree
    # A few outlying rows may be rougher, as their errors touch little but themselves.
    return bool(_FLOAT32_ERROR * max(1, sizes.mean(), sizes.max() / 1000) < accuracy)
