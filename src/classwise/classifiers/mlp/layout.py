"""The memory layout of a network in training, and the division of a step into tasks.

All weights are in one flat array. A layer has a row for each input and a last row of biases; its
inputs end in a column of ones, so the biases need no code of their own. Rows are padded with zeros
to an odd multiple of `PAD`, which gives whole SIMD vectors and avoids cache set conflicts. Each
layer but the first also has a transposed copy, for the backward pass.

A batch's activations have one row per sample, with the layers side by side. Sparse inputs are read
in place, and have no columns there.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from classwise.runtime.tile import TILE_ROWS, aligned_zeros, round_up

PAD = 16  # Whole vectors on every CPU, so a pickled model can continue training on another.

# The columns of the table of layers.
N_INPUTS, N_UNITS, WIDTH = range(3)  # The width is the number of units, padded.
STRIDE, START, T_STRIDE, T_START = range(3, 7)  # Of the weights, and of their transposed copy.
INPUT_COLUMN, OUTPUT_COLUMN = range(7, 9)  # In the activations.
FORWARD_BACKWARD = -1  # In a task, in place of a layer: both passes over a block of samples.

_ROWS_PER_TASK = 48
_SPARSE_WEIGHTS_PER_TASK = 1 << 15


def _stride(count: int) -> int:
    return round_up(count, PAD) | PAD


def _blocks(layer: int, n_rows: int, size: int) -> list[tuple[int, int, int]]:
    return [(layer, start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


@dataclass(frozen=True)
class NetworkLayout:
    """The table of layers, and the lengths of the arrays that it indexes."""

    layers: np.ndarray
    n_weights: int
    n_transposed: int
    n_columns: int
    dense: bool

    @classmethod
    def of(cls, sizes: list[int], dense: bool) -> "NetworkLayout":
        """Lay out a network with these numbers of inputs, hidden units and outputs."""
        layers: list[tuple[int, ...]] = []
        start = transposed_start = input_column = 0
        for n_inputs, n_units in pairwise(sizes):
            output_column = input_column + (round_up(n_inputs + 1, PAD) if layers or dense else 0)
            transposed_stride = _stride(n_inputs) if layers else 0
            shape = n_inputs, n_units, round_up(n_units, PAD)
            weight_offsets = _stride(n_units), start, transposed_stride, transposed_start
            layers.append((*shape, *weight_offsets, input_column, output_column))
            start += (n_inputs + 1) * _stride(n_units)
            transposed_start += n_units * transposed_stride
            input_column = output_column
        n_columns = _stride(input_column + sizes[-1])
        return cls(np.array(layers), start, transposed_start, n_columns, dense)

    def matrices(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return a view of each layer's weights, with the biases as the last row."""
        return [
            weights[start : start + (n_inputs + 1) * stride].reshape(-1, stride)[:, :n_units]
            for n_inputs, n_units, _, stride, start, *_ in self.layers.tolist()
        ]

    def transpose(self, weights: np.ndarray) -> np.ndarray:
        """Return the transposed copies."""
        transposed = aligned_zeros(self.n_transposed, weights.dtype)
        for layer, matrix in zip(self.layers[1:], self.matrices(weights)[1:], strict=True):
            rows = transposed[layer[T_START] :][: layer[N_UNITS] * layer[T_STRIDE]]
            rows.reshape(layer[N_UNITS], -1)[:, : layer[N_INPUTS]] = matrix[:-1].T
        return transposed

    def tasks(self, batch_size: int) -> np.ndarray:
        """Return a step's tasks as (layer, start, stop): blocks of samples, then of weight rows."""
        n_blocks = ceil(batch_size / _ROWS_PER_TASK)
        n_blocks = round_up(n_blocks, 2) if n_blocks > 1 else 1  # Two threads share them evenly.
        block_size = round_up(ceil(batch_size / n_blocks), TILE_ROWS)
        tasks = _blocks(FORWARD_BACKWARD, batch_size, block_size)
        for layer, (n_inputs, _, width, *_) in enumerate(self.layers.tolist()):
            has_sparse_input = layer == 0 and not self.dense
            size = _SPARSE_WEIGHTS_PER_TASK // width if has_sparse_input else 0
            tasks += _blocks(layer, n_inputs + 1, max(size, _ROWS_PER_TASK))
        return np.array(tasks)
