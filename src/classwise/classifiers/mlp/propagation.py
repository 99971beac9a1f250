"""Back-propagation: rows of a batch through the network and back, and the weights' gradient.

The forward pass leaves each unit's value and its slope, both times its dropout factor, so the
backward pass is the same for every activation. All products go through one routine on the register
tile. `layout` describes the arrays.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from classwise.classifiers.losses import LOG, margin_losses, softmax_loss
from classwise.classifiers.mlp.activations import activate
from classwise.classifiers.mlp.layout import (
    BACK_START,
    BACK_STRIDE,
    INPUTS_AT,
    N_INPUTS,
    N_UNITS,
    PAD,
    START,
    STRIDE,
    UNITS_AT,
    WIDTH,
)
from classwise.classifiers.rows import Rows, cell, prefetch_row, span
from classwise.runtime.jit import inline, specialise, subroutine
from classwise.runtime.random import scramble
from classwise.runtime.scalar import read, write
from classwise.runtime.tile import TILE_ROWS, TILE_WIDTH, load_columns, product_tile, store_columns
from classwise.runtime.vector import (
    LANES,
    Vec,
    convert,
    iota,
    lane_count,
    load,
    splat,
    store,
    where,
)
from classwise.runtime.views import matrix_at

_DEPTH = 128  # So many rows of a panel stay in the nearest cache while all the tiles use them.


class Network(NamedTuple):
    """The weights, and room for one batch's activations, (batch_size, n_columns) each."""

    layers: np.ndarray
    weights: np.ndarray
    transposed: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    deltas: np.ndarray  # The loss's gradient in each unit's input.
    activation: int
    dropout: float


class Targets(NamedTuple):
    """Class indices, (n_samples, n_outputs), and each row's weight."""

    codes: np.ndarray
    weights: np.ndarray
    smoothing: float


class Outputs(NamedTuple):
    """One thread's room for a block's output units, unpadded, as the shared losses take them."""

    cells: np.ndarray
    scores: np.ndarray  # The same memory: a row a sample for softmax, else a single column.
    labels: np.ndarray
    weights: np.ndarray


@specialise
def _zero_vectors(C: Any) -> Any:
    """Return zeros as wide as the tile, half as wide, and one register wide."""
    wide, narrow = (lanes * 32 // C.dtype.bitwidth for lanes in (TILE_WIDTH, LANES))
    middle, real = wide // 2, np.dtype(C.dtype.name).type
    return lambda C: (splat(real(0), wide), splat(real(0), middle), splat(real(0), narrow))


@inline
def _multiply_panels(
    A: np.ndarray, B: np.ndarray, C: np.ndarray, start: int, stop: int, column: int, zeros: Vec
) -> int:
    """Sum the terms from `start` to `stop` into `C`, from `column` on while whole vectors fit.

    Return the next column.
    """
    while column + lane_count(zeros) <= C.shape[1]:
        for row in range(0, len(C), TILE_ROWS):
            tile = product_tile(A, row, B, column, start, stop, zeros)
            for i in range(TILE_ROWS):
                if row + i < len(C):
                    old = load(C, (row + i, column), zeros) if start else zeros
                    store(C, (row + i, column), old + tile[i])
        column += lane_count(zeros)
    return column


@subroutine
def _multiply(A: np.ndarray, B: np.ndarray, C: np.ndarray) -> None:
    """Set `C` to `A @ B`."""
    wide, middle, narrow = _zero_vectors(C)
    for start in range(0, len(B), _DEPTH):
        stop = min(start + _DEPTH, len(B))
        column = _multiply_panels(A, B, C, start, stop, 0, wide)
        column = _multiply_panels(A, B, C, start, stop, column, middle)
        _multiply_panels(A, B, C, start, stop, column, narrow)


@inline
def _add_scaled(target: np.ndarray, i: int, factor: float, source: np.ndarray, j: int) -> None:
    for k in range(0, target.shape[1], PAD):
        store(target, (i, k), load(target, (i, k), PAD) + factor * load(source, (j, k), PAD))


@inline
def _clear(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for k in range(0, matrix.shape[1], PAD):
            store(matrix, (i, k), splat(matrix.dtype.type(0), PAD))


@specialise
def _first_product(X: Any, rows: Any, inputs: Any, W: Any, out: Any) -> Any:
    """Set `out` to the first layer's sums. Dense rows are gathered into `inputs` on the way."""

    def dense(X: Rows, rows: np.ndarray, inputs: np.ndarray, W: Any, out: Any) -> None:
        for i in range(len(rows)):
            prefetch_row(X, read(rows, min(i + 8, len(rows) - 1)))
            row = matrix_at(inputs, (i, 0), 1, X.shape[1], 0)  # Without the column of ones.
            for k in range(0, X.shape[1], LANES):
                store_columns(row, 0, k, convert(load_columns(X, read(rows, i), k), inputs.dtype))
        _multiply(inputs, W, out)

    def sparse(X: Rows, rows: np.ndarray, inputs: np.ndarray, W: Any, out: Any) -> None:
        _clear(out)
        for i in range(len(rows)):
            _add_scaled(out, i, 1.0, W, len(W) - 1)
            start, stop = span(X, rows[i])
            for position in range(start, stop):
                j, value = cell(X, rows[i], position)
                _add_scaled(out, i, value, W, j)

    return dense if isinstance(X, types.Array) else sparse


@specialise
def _first_gradient(
    X: Any, rows: Any, inputs: Any, deltas: Any, first: Any, bias: Any, out: Any
) -> Any:
    """Set `out` to the gradient of the first layer's rows of weights from `first` on."""

    def dense(
        X: Rows, rows: np.ndarray, inputs: Any, deltas: Any, first: int, bias: int, out: Any
    ) -> None:
        _multiply(inputs.T, deltas, out)

    def sparse(
        X: Rows, rows: np.ndarray, inputs: Any, deltas: Any, first: int, bias: int, out: Any
    ) -> None:
        _clear(out)
        for i in range(len(rows)):
            start, stop = span(X, rows[i])
            for position in range(start, stop):
                j, value = cell(X, rows[i], position)
                if first <= j < first + len(out):
                    _add_scaled(out, j - first, value, deltas, i)
            if bias < first + len(out):
                _add_scaled(out, bias - first, 1.0, deltas, i)

    return dense if isinstance(X, types.Array) else sparse


@inline
def _dropout_factors(key: np.uint32, column: int, dropout: float, like: Vec) -> Vec:
    """Return 0 for the dropped units, drawn by a hash of `key` and the column."""
    word = (iota(np.uint32, PAD) + (key + column)) * 0x9E3779B1
    word = (word ^ (word >> 15)) * 0x85EBCA6B
    return where(word < np.uint32(dropout * 2.0**32), 0, splat(1 / (1 - dropout), like))


@subroutine
def _activate_rows(
    values: np.ndarray, slopes: np.ndarray, kind: int, dropout: float, seed: int
) -> None:
    for i in range(len(values)):
        key = np.uint32(scramble(np.uint64(seed + i)))
        for k in range(0, values.shape[1], PAD):
            value, slope = activate(kind, load(values, (i, k), PAD))
            if dropout > 0:
                factors = _dropout_factors(key, k, dropout, value)
                value, slope = value * factors, slope * factors
            store(values, (i, k), value)
            store(slopes, (i, k), slope)


@subroutine
def _output_loss(
    values: np.ndarray, deltas: np.ndarray, rows: np.ndarray, targets: Targets, room: Outputs
) -> float:
    """Return the rows' weighted loss, and write its gradient in the output units to `deltas`."""
    n_rows, n_units = values.shape
    softmax = room.scores.shape[1] > 1
    n_outputs = targets.codes.shape[1]
    for i in range(n_rows):
        for k in range(n_units):
            write(room.cells, i * n_units + k, read(values, (i, k)))
        for k in range(n_outputs):
            write(room.labels, i * n_outputs + k, read(targets.codes, (read(rows, i), k)))
            write(room.weights, i * n_outputs + k, read(targets.weights, read(rows, i)))
    scores = room.scores[: n_rows * n_outputs]
    if softmax:
        loss = softmax_loss(scores, room.labels, room.weights)
    else:
        loss = margin_losses(LOG, scores, room.labels, room.weights, False)
    # Smoothing moves the target towards even shares, which adds a term linear in the scores.
    even = 1 / max(room.scores.shape[1], 2)
    for i in range(n_rows):
        moved = targets.smoothing * read(room.weights, i * n_outputs)
        for k in range(n_units):
            own = read(room.labels, i) == k if softmax else read(room.labels, i * n_units + k) == 1
            shift = moved * (own - even)
            loss += shift * read(values, (i, k))
            write(deltas, (i, k), read(room.cells, i * n_units + k) + shift)
    return loss


@inline
def propagate(
    X: Rows, rows: np.ndarray, start: int, net: Network, targets: Targets, room: Outputs, seed: int
) -> float:
    """Take `rows` of X, which lie in the batch from `start` on, there and back; return the loss."""
    n_rows, stride, last = len(rows), net.values.shape[1], len(net.layers) - 1
    for index in range(last + 1):
        layer = net.layers[index]
        n_inputs, at, width = layer[N_INPUTS] + 1, layer[UNITS_AT], layer[WIDTH]
        W = matrix_at(net.weights, layer[START], n_inputs, width, layer[STRIDE])
        inputs = matrix_at(net.values, (start, layer[INPUTS_AT]), n_rows, n_inputs, stride)
        values = matrix_at(net.values, (start, at), n_rows, width, stride)
        if index == 0:
            _first_product(X, rows, inputs, W, values)
        else:
            _multiply(inputs, W, values)
        if index < last:
            slopes = matrix_at(net.slopes, (start, at), n_rows, width, stride)
            _activate_rows(values, slopes, net.activation, net.dropout, seed + (index << 54))
            for i in range(start, start + n_rows):
                write(net.values, (i, at + layer[N_UNITS]), 1)
    at, n_units = net.layers[last, UNITS_AT], net.layers[last, N_UNITS]
    scores = matrix_at(net.values, (start, at), n_rows, n_units, stride)
    loss = _output_loss(
        scores, matrix_at(net.deltas, (start, at), n_rows, n_units, stride), rows, targets, room
    )
    for index in range(last, 0, -1):
        layer, width = net.layers[index], net.layers[index - 1, WIDTH]
        at, n_units = layer[INPUTS_AT], layer[N_UNITS]
        back = matrix_at(net.transposed, layer[BACK_START], n_units, width, layer[BACK_STRIDE])
        deltas = matrix_at(net.deltas, (start, layer[UNITS_AT]), n_rows, n_units, stride)
        _multiply(deltas, back, matrix_at(net.deltas, (start, at), n_rows, width, stride))
        for i in range(start, start + n_rows):
            for k in range(at, at + width, PAD):
                delta = load(net.deltas, (i, k), PAD) * load(net.slopes, (i, k), PAD)
                store(net.deltas, (i, k), delta)
    return loss


@inline
def weight_gradient(
    X: Rows, rows: np.ndarray, net: Network, index: int, start: int, gradient: np.ndarray
) -> None:
    """Set `gradient` to the batch's sum for a layer's rows of weights from `start` on."""
    layer, stride = net.layers[index], net.values.shape[1]
    inputs = matrix_at(net.values, (0, layer[INPUTS_AT] + start), len(rows), len(gradient), stride)
    deltas = matrix_at(net.deltas, (0, layer[UNITS_AT]), len(rows), layer[WIDTH], stride)
    if index == 0:
        _first_gradient(X, rows, inputs, deltas, start, layer[N_INPUTS], gradient)
    else:
        _multiply(inputs.T, deltas, gradient)
