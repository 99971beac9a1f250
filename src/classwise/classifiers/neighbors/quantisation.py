"""Scalar quantisation of rows to int16, whose distances are cheap and bound the true ones.

    code = round(scale * (x - center))

The scale is the same in every column, and rounding moves a coordinate by at most half a step.
Outliers are first projected onto the range of the codes: a ball for the Euclidean norm, and a cube
for the others. That never increases a distance, so a row whose code is far is truly far, whatever
the offset or the outliers. Two adjacent codes are packed in one int32.

The k-d tree's boxes have coordinates of their own. As a rule they are the first columns in float32,
which still separate rows with equal codes. Where a few principal axes hold most of the variance of
many columns, as in images, they are the codes' projections on those axes, which prune far more.
"""

import math
from typing import NamedTuple

import numpy as np

from classwise.classifiers.arrays import read_only
from classwise.classifiers.neighbors.kd_tree import MAX_BOX_FEATURES
from classwise.runtime.jit import inline, kernel
from classwise.runtime.pool import for_chunks, serial_blas
from classwise.runtime.scalar import prefetch, read, write
from classwise.runtime.tile import load_columns, round_up, store_columns
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    load,
    maximum,
    minimum,
    reinterpret,
    rint,
    splat,
    total,
)

RADIUS = 16_000  # Twice a code fits int16, and any squared distance int32.

_VALUES_PER_CHUNK = 1 << 17
_PREFETCH_DISTANCE = 8
_SAMPLE_SIZE = 64
_QUERY_HEADROOM = 1.3
_OUTLIER_RATIO = 32
# Their squares, summed over any number of columns, still fit float32 and float64.
_FLOAT32_CLIP, _FLOAT64_CLIP = 1e15, 1e149
_N_AXES = 32
_PCA_SAMPLE_SIZE = 512


class Quantiser(NamedTuple):
    center: np.ndarray  # Padded to whole vectors.
    scale: float
    is_euclidean: bool
    axes: np.ndarray | None = None


class QuantisedRows(NamedTuple):
    """Quantised rows, with one entry or row of each array per sample."""

    coordinates: np.ndarray  # For the tree's boxes.
    packed: np.ndarray
    squared_norms: np.ndarray  # Of the codes.
    is_outlier: np.ndarray


def rows_per_chunk(X: np.ndarray) -> int:
    """Return how many rows to quantise at a time, so that their codes stay in the cache."""
    return 1 + _VALUES_PER_CHUNK // max(X.shape[1], 16)


def fit_quantiser(
    X: np.ndarray, rows: np.ndarray, is_euclidean: bool, n_jobs: int | None
) -> Quantiser:
    """Return the finest quantiser that covers `X[rows]` but for gross outliers."""
    sample = rows[:: math.ceil(len(rows) / _SAMPLE_SIZE)].copy()
    center = np.zeros(round_up(X.shape[1], LANES))
    center[: X.shape[1]] = np.sort(X[sample], axis=0)[len(sample) // 2]  # The median.

    def radii(chosen: np.ndarray) -> np.ndarray:
        squared_norms = np.empty(len(chosen))
        _fill_squared_norms(X, chosen, center, squared_norms)
        return np.sqrt(squared_norms)

    size = 8 * rows_per_chunk(X)
    largest_radius = max(for_chunks(lambda a, b: radii(rows[a:b]).max(), len(rows), size, n_jobs))
    typical_radius = np.sort(radii(sample))[len(sample) * 7 // 8]
    extent = min(_QUERY_HEADROOM * largest_radius, _OUTLIER_RATIO * typical_radius)
    quantiser = Quantiser(center, RADIUS / max(float(extent), 1 / _FLOAT64_CLIP), is_euclidean)
    if not is_euclidean or X.shape[1] <= _N_AXES or len(rows) < 8 * _PCA_SAMPLE_SIZE:
        return quantiser
    return quantiser._replace(axes=_principal_axes(quantiser, X, rows))


def _principal_axes(quantiser: Quantiser, X: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    """Return principal axes by subspace iteration, if they explain 70% of held-out variance."""
    sample = _unpack(quantise(quantiser, X, rows[:: len(rows) // _PCA_SAMPLE_SIZE].copy()).packed)
    sample -= sample.mean(axis=0)
    held_out, sample = sample[::8], np.delete(sample, np.s_[::8], axis=0)
    with serial_blas():
        axes = sample[:: len(sample) // _N_AXES][:_N_AXES].T
        for _ in range(2):
            axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
        explains_most = np.sum((held_out @ axes) ** 2) > 0.7 * np.sum(held_out**2)
    return axes if explains_most else None


def _unpack(packed: np.ndarray) -> np.ndarray:
    return packed.view(np.int16).astype(np.float32)


def quantise(quantiser: Quantiser, X: np.ndarray, rows: np.ndarray) -> QuantisedRows:
    """Return the codes of `X[rows]`."""
    count, n_features = len(rows), X.shape[1]
    axes = quantiser.axes
    n_coordinates = min(n_features, MAX_BOX_FEATURES) if axes is None else _N_AXES
    quantised = QuantisedRows(
        np.empty((count, n_coordinates), np.float32),
        np.empty((count, (n_features + 1) // 2), np.int32),
        np.empty(count, np.int32),
        np.empty(count, bool),
    )
    _quantise(X, rows, quantiser.center, quantiser.scale, quantiser.is_euclidean, quantised)
    if axes is not None:
        with serial_blas():
            np.matmul(_unpack(quantised.packed), axes, out=quantised.coordinates)
    return quantised


def tree_coordinates(quantiser: Quantiser, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the columns that the tree splits: the projections on any axes, and else `X` itself."""
    if quantiser.axes is None:
        return X
    projections = np.empty((len(X), _N_AXES), np.float32)

    def project(start: int, stop: int) -> None:
        rows = np.arange(start, stop, dtype=np.int32)
        projections[start:stop] = quantise(quantiser, X, rows).coordinates

    for_chunks(project, len(X), rows_per_chunk(X), n_jobs)
    return read_only(projections)


@inline
def _clip(values: Vec, limit: float) -> Vec:
    return minimum(maximum(values, -limit), limit)


@inline
def _centred(X: np.ndarray, row: int, j: int, center: np.ndarray) -> Vec:
    values = convert(load_columns(X, row, j), np.float64)
    return _clip(values - load(center, j, LANES), _FLOAT64_CLIP)


@inline
def _squared_norm(X: np.ndarray, row: int, center: np.ndarray) -> float:
    squared_norms = splat(0.0, LANES)
    for j in range(0, X.shape[1], LANES):
        values = _centred(X, row, j, center)
        squared_norms += values * values
    return total(squared_norms)


@kernel
def _fill_squared_norms(
    X: np.ndarray, rows: np.ndarray, center: np.ndarray, squared_norms: np.ndarray
) -> None:
    for i in range(len(rows)):
        write(squared_norms, i, _squared_norm(X, read(rows, i), center))


@kernel
def _quantise(
    X: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    scale: float,
    is_euclidean: bool,
    quantised: QuantisedRows,
) -> None:
    coordinates, packed, squared_norms, is_outlier = quantised
    for i in range(len(rows)):
        ahead = read(rows, min(i + _PREFETCH_DISTANCE, len(rows) - 1))
        prefetch(X, (ahead, 0))
        prefetch(X, (ahead, X.shape[1] - 1))
        row, squared_norm = read(rows, i), splat(np.int32(0), LANES)
        radius = math.sqrt(_squared_norm(X, row, center))
        write(is_outlier, i, radius * scale > RADIUS)
        factor = RADIUS / radius if is_euclidean and radius * scale > RADIUS else scale
        for j in range(0, X.shape[1], LANES):
            values = _centred(X, row, j, center)
            if j < coordinates.shape[1]:
                coordinate = convert(_clip(values * scale, _FLOAT32_CLIP), np.float32)
                store_columns(coordinates, i, j, coordinate)
            codes = convert(rint(_clip(convert(values * factor, np.float32), RADIUS)), np.int32)
            pairs = reinterpret(convert(codes, np.int16), np.int32)
            store_columns(packed, i, j // 2, pairs)
            squared_norm += codes * codes
        write(squared_norms, i, total(squared_norm))
