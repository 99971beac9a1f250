"""A batch of requests (see `protocol`), and one shard's answer to it.

Only the last kind of request in a batch is answered, with one array of integers:

    GRADIENTS   the four losses, and then three sums for each score, in fixed point
    LEAF_SUMS   (nodes, scores a tree, 2)
    any other   (histograms, outputs, cells) of wide sums, with the root's total in its spare cell 0
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from classwise.classifiers.trees.boosting.gradients import CHUNK
from classwise.classifiers.trees.boosting.histograms import PREFETCH_ROWS, add_wide
from classwise.classifiers.trees.boosting.protocol import (
    GRADIENTS,
    LEAF_SUMS,
    NO_NODE,
    ShardAnswers,
    ShardRequest,
)
from classwise.classifiers.trees.boosting.shard import Shards, answer
from classwise.runtime.jit import kernel
from classwise.runtime.structs import Struct, by_reference
from classwise.runtime.tile import aligned_empty


class Batch(NamedTuple):
    """Requests as they travel. Structs are bytes, since Numba knows a dtype by its identity."""

    headers: bytes
    goes_left: bytes  # 256 bits for each request
    quantization: bytes
    classes: list[int]
    leaf_values: bytes


class Requests(NamedTuple):
    """A batch, as the kernel reads it."""

    headers: np.ndarray
    goes_left: np.ndarray
    quantization: Struct
    classes: np.ndarray
    leaf_values: np.ndarray


def unpack(batch: Batch, like: ShardRequest) -> Requests:
    """Read a batch whose requests have the types and the widths of `like`."""
    leaf_values = np.frombuffer(bytearray(batch.leaf_values), np.float32)
    return Requests(
        headers=np.frombuffer(bytearray(batch.headers), like.header.dtype),
        goes_left=np.unpackbits(np.frombuffer(batch.goes_left, np.uint8)).reshape(-1, 256),
        quantization=np.frombuffer(bytearray(batch.quantization), like.quantization.dtype)[0],
        classes=np.array(batch.classes, np.int64),
        leaf_values=leaf_values.reshape(-1, len(batch.classes)),
    )


class Answerer:
    """One thread's scratch space, in which it adds up the answers of the shards that it takes."""

    def __init__(self, max_rows: int, n_scores: int, histogram_shape: tuple[int, int]) -> None:
        n_chunks = max_rows // CHUNK + 2  # Rows are padded.
        self.scratch = np.empty(n_chunks * CHUNK + PREFETCH_ROWS, np.uint32)
        self._histogram = aligned_empty(histogram_shape, np.int64)
        # Kept between batches, since Dask's workers give freed memory straight back to the system.
        self._buffer = aligned_empty((0, histogram_shape[0] + 1, histogram_shape[1]), np.int64)
        self._chunk_losses = np.zeros((n_chunks, 4), np.int64)
        self._chunk_sums = np.zeros((n_chunks, n_scores, 3), np.int64)

    def begin(self, requests: Requests) -> None:
        """Start on a batch, whose `total` may overwrite that of the last."""
        headers, (n_outputs, n_cells) = requests.headers, self._histogram.shape
        self._requests, self._kind = requests, headers["kind"][-1]
        n_histograms = int(np.count_nonzero(headers["histogram_node"] != NO_NODE))
        if n_histograms > len(self._buffer):
            self._buffer = aligned_empty((n_histograms, n_outputs + 1, n_cells), np.int64)
        self._wide = self._buffer[:n_histograms]
        self._wide.fill(0)
        n_nodes = headers["n_nodes"][-1] if self._kind == LEAF_SUMS else 0
        leaf_sums = np.zeros((1, n_nodes, len(requests.classes), 2), np.int64)
        root_totals = np.zeros((1, n_outputs), np.int64)
        self.answers = ShardAnswers(self._chunk_losses, self._chunk_sums, root_totals, leaf_sums)
        self.total = self._wide
        if self._kind == GRADIENTS:
            self.total = np.zeros(4 + self._chunk_sums[0].size, np.int64)
        elif self._kind == LEAF_SUMS:
            self.total = np.zeros_like(leaf_sums[0])

    def add(self, shard: Shards) -> None:
        """Have a shard, which must use our `scratch` and `answers`, carry out the batch."""
        _answer_all(shard, self._requests, self._histogram, self._wide)
        if self._kind == GRADIENTS:
            n_chunks = -(-len(shard.rows.y) // CHUNK)
            self.total[:4] += self._chunk_losses[:n_chunks].sum(axis=0)
            self.total[4:] += self._chunk_sums[:n_chunks].sum(axis=0).ravel()
        elif self._kind == LEAF_SUMS:
            self.total += self.answers.leaf_sums[0]


@kernel
def _answer_all(shard: Shards, batch: Requests, histogram: np.ndarray, wide: np.ndarray) -> None:
    shards, n_built = by_reference(shard), 0
    for i in range(len(batch.headers)):
        request = ShardRequest(
            batch.headers[i],
            batch.quantization,
            batch.classes,
            batch.goes_left[i],
            batch.leaf_values,
        )
        answer(shards, by_reference(request), int64(0), histogram, True)
        if request.header.histogram_node != NO_NODE:
            for output in range(len(histogram)):
                histogram[output, 0] = shards.answers.root_totals[0, output]
            add_wide(batch.quantization, histogram, wide[n_built])
            n_built += 1
