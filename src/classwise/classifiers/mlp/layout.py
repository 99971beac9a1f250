"""The memory layout of a network in training, and the division of a step into tasks.

All weights are in one flat array. A layer has a row for each input and a last row of biases; its
inputs end in a column of ones, so the biases need no code of their own. Rows are padded with zeros
to an odd multiple of `PAD`, which gives whole SIMD vectors and avoids cache set conflicts. Each
layer whose inputs need a gradient also has a transposed copy, for the backward pass. After the
layers comes one more matrix, which may be empty: the terms of the embedding.

A batch's activations have one row per sample, with the layers side by side. Sparse inputs are read
in place, and have no columns there. The numbers to embed are copied to the end of the row.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from classwise.runtime.tile import TILE_ROWS, aligned_zeros, round_up

PAD = 16  # Whole vectors on every CPU, so a pickled model can continue training on another.

EMBEDDING_SIZE = 3  # The values that an embedded number adds.
TERM_ROWS = 2 + EMBEDDING_SIZE  # The parameters of one of its cosines.

# The columns of the table of matrices. Rows from `N_INPUTS` on have no penalty and no decay.
N_INPUTS, N_UNITS, WIDTH = range(3)  # The width is the number of units, padded.
STRIDE, START, T_STRIDE, T_START = range(3, 7)  # Of the weights, and of their transposed copy.
INPUT_COLUMN, OUTPUT_COLUMN, N_ROWS = range(7, 10)  # The columns are those of the activations.
FORWARD_BACKWARD = -1  # In a task, in place of a matrix: both passes over a block of samples.

_ROWS_PER_TASK = 48
_SPARSE_WEIGHTS_PER_TASK = 1 << 15


def _stride(count: int) -> int:
    return round_up(count, PAD) | PAD


def _blocks(layer: int, n_rows: int, size: int) -> list[tuple[int, int, int]]:
    return [(layer, start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


@dataclass(frozen=True)
class NetworkLayout:
    """The table of matrices, and the lengths of the arrays that it indexes."""

    table: np.ndarray
    n_weights: int
    n_transposed: int
    n_columns: int
    dense: bool

    @classmethod
    def of(cls, sizes: list[int], dense: bool, n_terms: int, n_numbers: int) -> "NetworkLayout":
        """Lay out layers between these `sizes`, and an embedding's matrix of this shape."""
        table: list[tuple[int, ...]] = []
        start = transposed_start = input_column = 0
        for n_inputs, n_units in pairwise(sizes):
            output_column = input_column + (round_up(n_inputs + 1, PAD) if table or dense else 0)
            transposed_stride = _stride(n_inputs) if table or n_terms else 0
            shape = n_inputs, n_units, round_up(n_units, PAD)
            weight_offsets = _stride(n_units), start, transposed_stride, transposed_start
            table.append((*shape, *weight_offsets, input_column, output_column, n_inputs + 1))
            start += (n_inputs + 1) * _stride(n_units)
            transposed_start += n_units * transposed_stride
            input_column = output_column
        end = input_column + round_up(sizes[-1], PAD)
        shape, stride = (0, n_numbers, round_up(n_numbers, PAD)), _stride(n_numbers)
        first_embedded = sizes[0] - EMBEDDING_SIZE * n_numbers
        table.append((*shape, stride, start, 0, 0, end, first_embedded, n_terms))
        start += n_terms * stride
        return cls(np.array(table), start, transposed_start, _stride(end + n_numbers), dense)

    @property
    def layers(self) -> np.ndarray:
        return self.table[:-1]

    def matrices(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return a view of each matrix. A layer's has the biases as its last row."""
        return [
            weights[start : start + n_rows * stride].reshape(-1, stride)[:, :n_units]
            for _, n_units, _, stride, start, *_, n_rows in self.table.tolist()
        ]

    def transpose(self, weights: np.ndarray) -> np.ndarray:
        """Return the transposed copies."""
        transposed = aligned_zeros(self.n_transposed, weights.dtype)
        for layer, matrix in zip(self.table, self.matrices(weights), strict=True):
            if layer[T_STRIDE]:
                rows = transposed[layer[T_START] :][: layer[N_UNITS] * layer[T_STRIDE]]
                rows.reshape(layer[N_UNITS], -1)[:, : layer[N_INPUTS]] = matrix[:-1].T
        return transposed

    def tasks(self, batch_size: int) -> np.ndarray:
        """Return a step's tasks as (layer, start, stop): blocks of samples, then of weight rows."""
        n_blocks = ceil(batch_size / _ROWS_PER_TASK)
        n_blocks = round_up(n_blocks, 2) if n_blocks > 1 else 1  # Two threads share them evenly.
        block_size = round_up(ceil(batch_size / n_blocks), TILE_ROWS)
        tasks = _blocks(FORWARD_BACKWARD, batch_size, block_size)
        for index, (width, n_rows) in enumerate(self.table[:, [WIDTH, N_ROWS]].tolist()):
            size = _ROWS_PER_TASK if index != len(self.layers) else 8 * TERM_ROWS
            if index == 0 and not self.dense:
                size = max(size, _SPARSE_WEIGHTS_PER_TASK // width)
            tasks += _blocks(index, n_rows, size)
        return np.array(tasks)
