"""Where a network's numbers lie while it trains, and how a step is cut into tasks.

All weights are in one flat array. A layer has a row for each input and a last row of biases; its
inputs end in a column of ones, so the biases need no code of their own. Rows are padded with zeros
to an odd multiple of `PAD`, which gives whole vectors and spreads a column over the cache's sets.
Each layer but the first also has a transposed copy, for the backward pass.

A batch's activations are a row a sample, with the layers side by side. Sparse inputs are read where
they are, and have no columns there.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from classwise.runtime.tile import TILE_ROWS, aligned_zeros, round_up

PAD = 16  # Whole vectors on every CPU, so that a pickled model can go on training on another.

# The columns of the table of layers. Two are offsets of weights, and two of activations.
N_INPUTS, N_UNITS, WIDTH, STRIDE, START, BACK_STRIDE, BACK_START, INPUTS_AT, UNITS_AT = range(9)
PROPAGATE = -1  # In place of a layer: the task takes rows of the batch through the whole network.

_ROWS_A_TASK = 48
_SPARSE_WEIGHTS_A_TASK = 1 << 15


def _stride(count: int) -> int:
    return round_up(count, PAD) | PAD


@dataclass(frozen=True)
class Layout:
    """The table of layers, and the lengths of the arrays that it indexes."""

    layers: np.ndarray
    n_weights: int
    n_transposed: int
    n_columns: int
    dense: bool

    @classmethod
    def of(cls, sizes: list[int], dense: bool) -> "Layout":
        """Lay out a network with these numbers of inputs, hidden units and outputs."""
        layers: list[tuple[int, ...]] = []
        start = back_start = inputs_at = 0
        for n_inputs, n_units in pairwise(sizes):
            units_at = inputs_at + (round_up(n_inputs + 1, PAD) if layers or dense else 0)
            back_stride = _stride(n_inputs) if layers else 0
            forward = round_up(n_units, PAD), _stride(n_units), start
            layers.append(
                (n_inputs, n_units, *forward, back_stride, back_start, inputs_at, units_at)
            )
            start += (n_inputs + 1) * _stride(n_units)
            back_start += n_units * back_stride
            inputs_at = units_at
        return cls(np.array(layers), start, back_start, _stride(inputs_at + sizes[-1]), dense)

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
            rows = transposed[layer[BACK_START] :][: layer[N_UNITS] * layer[BACK_STRIDE]]
            rows.reshape(layer[N_UNITS], -1)[:, : layer[N_INPUTS]] = matrix[:-1].T
        return transposed

    def tasks(self, batch_size: int) -> np.ndarray:
        """Return a step's tasks, (layer, start, stop): rows of the batch, then rows of weights."""
        n_blocks = 1 if batch_size <= _ROWS_A_TASK else 2 * -(-batch_size // (2 * _ROWS_A_TASK))
        runs = [(PROPAGATE, batch_size, round_up(-(-batch_size // n_blocks), TILE_ROWS))]
        for layer, (n_inputs, _, width, *_) in enumerate(self.layers.tolist()):
            size = 0 if layer or self.dense else _SPARSE_WEIGHTS_A_TASK // width
            runs.append((layer, n_inputs + 1, max(size, _ROWS_A_TASK)))
        return np.array(
            [(kind, i, min(i + size, n)) for kind, n, size in runs for i in range(0, n, size)]
        )
