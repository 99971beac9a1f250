"""Back-propagation (Rumelhart, Hinton and Williams, 1986), with dropout (Srivastava et al., 2014).

    forward:   z[l] = a[l-1] @ W[l],   a[l] = f(z[l]) * mask
    backward:  delta[l-1] = (delta[l] @ W[l].T) * f'(z[l-1]) * mask
    gradient:  a[l-1].T @ delta[l]

The forward pass stores each unit's activation and derivative, both times its dropout mask, so the
backward pass is the same for every activation. `layout` describes the arrays. The matrix products
use the register tile and not BLAS, whose sums can vary with its thread count.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from classwise.classifiers.losses import LOG, margin_losses, softmax_loss
from classwise.classifiers.mlp.activations import activate
from classwise.classifiers.mlp.embedding import embed, embedding_gradient
from classwise.classifiers.mlp.layout import (
    EMBEDDING_SIZE,
    INPUT_COLUMN,
    N_INPUTS,
    N_ROWS,
    N_UNITS,
    OUTPUT_COLUMN,
    PAD,
    START,
    STRIDE,
    T_START,
    T_STRIDE,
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

_PANEL_ROWS = 128  # This many rows of B stay in the L1 cache while all the tiles use them.


class Network(NamedTuple):
    """The weights, and buffers for one batch, each of shape (batch_size, n_columns)."""

    layers: np.ndarray  # The layout's table, whose last row is the embedding's.
    embedded: np.ndarray  # The features that it embeds.
    weights: np.ndarray
    transposed: np.ndarray
    values: np.ndarray
    derivatives: np.ndarray
    deltas: np.ndarray  # The gradient of the loss with respect to each pre-activation.
    activation: int
    dropout: float


class MLPTargets(NamedTuple):
    """Class indices of shape (n_samples, n_outputs), sample weights, and the label smoothing."""

    codes: np.ndarray
    weights: np.ndarray
    smoothing: float


class OutputBuffers(NamedTuple):
    """One thread's buffers for a block's output units, unpadded, as `losses` takes them."""

    values: np.ndarray
    scores: np.ndarray  # A view of `values`: one row per sample for softmax, else one column.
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
    for start in range(0, len(B), _PANEL_ROWS):
        stop = min(start + _PANEL_ROWS, len(B))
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


@subroutine
def _embed_inputs(net: Network, row: int, n_rows: int) -> None:
    """Add the embeddings to the inputs of the batch's samples from `row` on."""
    layer, stride = net.layers[len(net.layers) - 1], net.values.shape[1]
    numbers = matrix_at(net.values, (row, layer[INPUT_COLUMN]), n_rows, layer[N_UNITS], stride)
    inputs = matrix_at(net.values, (row, 0), n_rows, stride, stride)
    for i in range(n_rows):
        for j in range(layer[N_UNITS]):
            write(numbers, (i, j), read(inputs, (i, read(net.embedded, j))))
    terms = matrix_at(net.weights, layer[START], layer[N_ROWS], layer[N_UNITS], layer[STRIDE])
    embed(numbers, terms, inputs, layer[OUTPUT_COLUMN])


@specialise
def _first_product(X: Any, rows: Any, net: Any, first: Any, inputs: Any, W: Any, out: Any) -> Any:
    """Set `out` to the first layer's pre-activations. Dense rows are gathered into `inputs`."""

    def dense(X: Rows, rows: Any, net: Network, first: int, inputs: Any, W: Any, out: Any) -> None:
        for i in range(len(rows)):
            prefetch_row(X, read(rows, min(i + 8, len(rows) - 1)))
            row = matrix_at(inputs, (i, 0), 1, X.shape[1], 0)  # Without the column of ones.
            for k in range(0, X.shape[1], LANES):
                store_columns(row, 0, k, convert(load_columns(X, read(rows, i), k), inputs.dtype))
        if len(net.embedded):
            _embed_inputs(net, first, len(rows))
        _multiply(inputs, W, out)

    def sparse(X: Rows, rows: Any, net: Network, first: int, inputs: Any, W: Any, out: Any) -> None:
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
def _dropout_mask(key: np.uint32, column: int, dropout: float, like: Vec) -> Vec:
    """Return 0 for dropped units and 1 / (1 - dropout) for others, by a hash of key and column."""
    hashed = (iota(np.uint32, PAD) + (key + column)) * 0x9E3779B1
    hashed = (hashed ^ (hashed >> 15)) * 0x85EBCA6B
    return where(hashed < np.uint32(dropout * 2.0**32), 0, splat(1 / (1 - dropout), like))


@subroutine
def _activate_rows(
    values: np.ndarray, derivatives: np.ndarray, kind: int, dropout: float, seed: int
) -> None:
    for i in range(len(values)):
        key = np.uint32(scramble(np.uint64(seed + i)))
        for k in range(0, values.shape[1], PAD):
            value, derivative = activate(kind, load(values, (i, k), PAD))
            if dropout > 0:
                mask = _dropout_mask(key, k, dropout, value)
                value, derivative = value * mask, derivative * mask
            store(values, (i, k), value)
            store(derivatives, (i, k), derivative)


@subroutine
def _output_loss(
    values: np.ndarray,
    deltas: np.ndarray,
    rows: np.ndarray,
    targets: MLPTargets,
    buffers: OutputBuffers,
) -> float:
    """Return the weighted log loss, and write its gradient in the output units to `deltas`."""
    n_rows, n_units = values.shape
    is_softmax = buffers.scores.shape[1] > 1
    n_outputs = targets.codes.shape[1]
    for i in range(n_rows):
        for k in range(n_units):
            write(buffers.values, i * n_units + k, read(values, (i, k)))
        for k in range(n_outputs):
            write(buffers.labels, i * n_outputs + k, read(targets.codes, (read(rows, i), k)))
            write(buffers.weights, i * n_outputs + k, read(targets.weights, read(rows, i)))
    scores = buffers.scores[: n_rows * n_outputs]
    if is_softmax:
        loss = softmax_loss(scores, buffers.labels, buffers.weights)
    else:
        loss = margin_losses(LOG, scores, buffers.labels, buffers.weights, False)
    # Label smoothing mixes the target with the uniform one: a term linear in the scores.
    uniform = 1 / max(buffers.scores.shape[1], 2)
    for i in range(n_rows):
        smoothing = targets.smoothing * read(buffers.weights, i * n_outputs)
        for k in range(n_units):
            if is_softmax:
                is_target = read(buffers.labels, i) == k
            else:
                is_target = read(buffers.labels, i * n_units + k) == 1
            shift = smoothing * (is_target - uniform)
            loss += shift * read(values, (i, k))
            write(deltas, (i, k), read(buffers.values, i * n_units + k) + shift)
    return loss


@inline
def forward_backward(
    X: Rows,
    rows: np.ndarray,
    start: int,
    net: Network,
    targets: MLPTargets,
    buffers: OutputBuffers,
    seed: int,
) -> float:
    """Run both passes on `X[rows]`, at position `start` of the batch, and return the loss."""
    n_rows, stride, last = len(rows), net.values.shape[1], len(net.layers) - 2
    for index in range(last + 1):  # Forward.
        layer = net.layers[index]
        n_inputs, column, width = layer[N_INPUTS] + 1, layer[OUTPUT_COLUMN], layer[WIDTH]
        W = matrix_at(net.weights, layer[START], n_inputs, width, layer[STRIDE])
        inputs = matrix_at(net.values, (start, layer[INPUT_COLUMN]), n_rows, n_inputs, stride)
        values = matrix_at(net.values, (start, column), n_rows, width, stride)
        if index == 0:
            _first_product(X, rows, net, start, inputs, W, values)
        else:
            _multiply(inputs, W, values)
        if index < last:
            derivatives = matrix_at(net.derivatives, (start, column), n_rows, width, stride)
            _activate_rows(values, derivatives, net.activation, net.dropout, seed + (index << 54))
            for i in range(start, start + n_rows):
                write(net.values, (i, column + layer[N_UNITS]), 1)
    column, n_units = net.layers[last, OUTPUT_COLUMN], net.layers[last, N_UNITS]
    scores = matrix_at(net.values, (start, column), n_rows, n_units, stride)
    output_deltas = matrix_at(net.deltas, (start, column), n_rows, n_units, stride)
    loss = _output_loss(scores, output_deltas, rows, targets, buffers)
    for index in range(last, -1 if len(net.embedded) else 0, -1):  # Backward.
        layer, width = net.layers[index], -(-net.layers[index, N_INPUTS] // PAD) * PAD
        column, n_units = layer[INPUT_COLUMN], layer[N_UNITS]
        transposed = matrix_at(net.transposed, layer[T_START], n_units, width, layer[T_STRIDE])
        deltas = matrix_at(net.deltas, (start, layer[OUTPUT_COLUMN]), n_rows, n_units, stride)
        _multiply(deltas, transposed, matrix_at(net.deltas, (start, column), n_rows, width, stride))
        if index == 0:  # The inputs have no activation.
            break
        for i in range(start, start + n_rows):
            for k in range(column, column + width, PAD):
                delta = load(net.deltas, (i, k), PAD) * load(net.derivatives, (i, k), PAD)
                store(net.deltas, (i, k), delta)
    return loss


@inline
def weight_gradient(
    X: Rows, rows: np.ndarray, net: Network, index: int, start: int, gradient: np.ndarray
) -> None:
    """Set `gradient` to the batch's sum for the weight rows of layer `index` from `start` on."""
    layer, stride = net.layers[index], net.values.shape[1]
    column = layer[INPUT_COLUMN] + (start if index < len(net.layers) - 1 else 0)
    inputs = matrix_at(net.values, (0, column), len(rows), len(gradient), stride)
    deltas = matrix_at(net.deltas, (0, layer[OUTPUT_COLUMN]), len(rows), layer[WIDTH], stride)
    if index == 0:
        _first_gradient(X, rows, inputs, deltas, start, layer[N_INPUTS], gradient)
    elif index == len(net.layers) - 1:
        n_numbers, offset = layer[N_UNITS], layer[START] + start * layer[STRIDE]
        numbers = matrix_at(inputs, (0, 0), len(rows), n_numbers, stride)
        terms = matrix_at(net.weights, offset, len(gradient), n_numbers, layer[STRIDE])
        deltas = matrix_at(deltas, (0, 0), len(rows), EMBEDDING_SIZE * n_numbers, stride)
        embedding_gradient(numbers, terms, deltas, gradient)
    else:
        _multiply(inputs.T, deltas, gradient)
