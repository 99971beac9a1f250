"""Blocks of the kernel (Gram) matrix of dense rows.

    linear: x.y                          rbf: exp(-gamma (|x|^2 + |y|^2 - 2 x.y))
    poly:   (gamma x.y + coef0)^degree   sigmoid: tanh(gamma x.y + coef0)

Rows are multiplied in register tiles against packed panels, of shape (panel, feature, lane), as in
Goto and van de Geijn (2008). Unlike with BLAS, the products become kernel values while they are
still in the L1 cache. A block's rows go to chosen `slots` of the output, so they can fill the row
cache in place.
"""

from typing import NamedTuple

import numpy as np

from classwise.runtime.elementary import exp
from classwise.runtime.jit import inline, kernel
from classwise.runtime.scalar import prefetch, read, write
from classwise.runtime.tile import (
    TILE_ROWS,
    TILE_WIDTH,
    load_columns,
    product_tile,
    store_columns,
    wide_zeros,
)
from classwise.runtime.vector import (
    LANES,
    convert,
    lane_count,
    load,
    load_part,
    maximum,
    minimum,
    splat,
    store,
    store_part,
    total,
)

KERNELS = ("linear", "poly", "rbf", "sigmoid")
_LINEAR, _POLY, _RBF, _SIGMOID = range(4)
_PANEL_BLOCK_BYTES = 1 << 15
_FEATURE_BLOCK = 1024  # This many features of two panels stay in the L2 cache.


class KernelFunction(NamedTuple):
    kind: int  # An index of `KERNELS`.
    gamma: float
    coef0: float
    degree: int


@kernel
def centre_rows(
    X: np.ndarray,
    rows: np.ndarray,
    center: np.ndarray,
    limit: float,
    values: np.ndarray,
    squared_norms: np.ndarray,
) -> None:
    """Set `values` to `X[rows] - center`, clipped to `limit`, and their squared norms.

    The last row fills any further `values`.
    """
    for i in range(len(values)):
        row, squared_norm = read(rows, min(i, len(rows) - 1)), splat(0.0, LANES)
        ahead = read(rows, min(i + 2, len(rows) - 1))
        for j in range(0, X.shape[1], LANES):
            prefetch(X, (ahead, j))
            x = convert(load_columns(X, row, j), np.float64) - load_columns(center, 0, j)
            x = minimum(maximum(x, -limit), limit)
            store_columns(values, i, j, convert(x, values.dtype))
            squared_norm += x * x
        write(squared_norms, i, total(squared_norm))


def pack_panels(X: np.ndarray, panels: np.ndarray) -> None:
    """Fill the first panels with the rows of `X`, which must fill whole ones."""
    _, n_features, lanes = panels.shape
    panels[: len(X) // lanes] = X.reshape(-1, lanes, n_features).transpose(0, 2, 1)


@kernel
def subtract_rows(
    values: np.ndarray, slots: np.ndarray, steps: np.ndarray, gradient: np.ndarray, start: int
) -> None:
    """Subtract `steps @ values[slots, start:]` from `gradient`, in order and in float64."""
    for first in range(0, len(slots), TILE_ROWS):
        for j in range(0, len(gradient), TILE_WIDTH):
            sums = load_part(gradient, j, len(gradient) - j, TILE_WIDTH)
            for i in range(first, min(first + TILE_ROWS, len(slots))):
                row = load(values, (read(slots, i), start + j), TILE_WIDTH)
                sums -= read(steps, i) * convert(row, np.float64)
            store_part(gradient, j, sums, len(gradient) - j)


@kernel
def apply_kernel(
    function: KernelFunction, out: np.ndarray, squared_norm: float, squared_norms: np.ndarray
) -> None:
    """Turn one point's products with others into kernel values, given all their squared norms."""
    kind, gamma, coef0, degree = function
    lanes = load(out, 0)
    if kind == _RBF:
        for j in range(0, len(out), lane_count(lanes)):
            half_distance = (load(squared_norms, j) + squared_norm) * 0.5 - load(out, j)
            store(out, j, exp(minimum(half_distance * (-2 * gamma), 0)))
    elif kind != _LINEAR:
        for j in range(0, len(out), lane_count(lanes)):
            argument, value = load(out, j) * gamma + coef0, splat(1, lanes)
            if kind == _SIGMOID:
                value -= 2 / (exp(2 * argument) + 1)
            else:
                for _ in range(degree):
                    value *= argument
            store(out, j, value)


@inline
def _add_products(
    values: np.ndarray,
    row: int,
    panel: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
    slots: np.ndarray,
    j: int,
) -> None:
    """Add a tile's products over some columns to `out`, which those from column 0 overwrite."""
    tile = product_tile(values, row, panel, 0, start, stop, wide_zeros(out))
    for i in range(TILE_ROWS):
        if row + i < len(values):
            at = read(slots, row + i), j
            store(out, at, tile[i] + load(out, at, tile[i]) if start else tile[i])


@kernel
def fill_dense(
    function: KernelFunction,
    values: np.ndarray,
    row_norms: np.ndarray,
    panels: np.ndarray,
    squared_norms: np.ndarray,
    out: np.ndarray,
    slots: np.ndarray,
    start: int,
    stop: int,
    steps: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Write the kernel of `values` and the panels' points, and subtract any `steps` times it.

    Up to `_FEATURE_BLOCK` features, a row is subtracted at once, so its slot can be used
    again after `TILE_ROWS` rows.
    """
    _, n_features, lanes = panels.shape
    step = lanes * min(max(_PANEL_BLOCK_BYTES // (4 * TILE_WIDTH * n_features), 2), 8)
    for first in range(start, stop, step):
        end = min(first + step, stop)
        for column in range(0, n_features, _FEATURE_BLOCK):
            until = min(column + _FEATURE_BLOCK, n_features)
            for row in range(0, len(values), TILE_ROWS):
                done = slice(row, min(row + TILE_ROWS, len(values)))
                for j in range(first, end, lanes):
                    _add_products(values, row, panels[j // lanes], column, until, out, slots, j)
                if until < n_features:
                    continue
                for i in range(done.start, done.stop):
                    products = out[read(slots, i)][first:end]
                    apply_kernel(function, products, read(row_norms, i), squared_norms[first:end])
                if len(steps):
                    subtract_rows(out, slots[done], steps[done], gradient[first:end], first)
